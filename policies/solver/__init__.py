"""Optimal tables, by policy iteration.

`model` states the problem, and `iteration` solves it with `evaluation` and `sweeps`. `training`
makes a link's policy that way, and `builtin` the built-in tables.
"""
