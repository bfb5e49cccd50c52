"""Fits a policy to an operator's log."""
