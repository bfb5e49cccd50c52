"""Simulates per-user links, and trains their table."""
