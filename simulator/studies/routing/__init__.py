"""Adaptive routing for the network behind the headend: Q-routing and its family.

An `experiment` turns a user's options into `scenario`s, and `study` does a `run` of each algorithm
on each. A run calls the compiled `loop`, whose `rules` update the nodes' `tables`.
"""
