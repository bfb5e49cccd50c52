"""Reads operators' logs of stays."""
