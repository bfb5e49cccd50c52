"""Runs a strategy on traffic and scores it: the product, its rivals, and the bound."""
