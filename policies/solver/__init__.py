"""Optimal tables, by policy iteration."""
