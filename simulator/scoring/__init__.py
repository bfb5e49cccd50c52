"""Runs a controller on traffic and scores it: the product, its rivals, and the bound."""
