"""Reads operators' logs of stays. `reader` lists the steps: table, columns, stays, checks."""
