"""Metrics, health checks and the status page. All are read-only."""
