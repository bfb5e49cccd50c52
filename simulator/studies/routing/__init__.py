"""Adaptive routing for the network behind the headend: Q-routing and its family."""
