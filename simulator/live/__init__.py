"""Simulated users on a real broker, and the auditor that judges the daemon from the wire."""
