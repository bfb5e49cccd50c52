"""Applies a link's rate at an end user."""
