"""Simulated users on a real broker, and the auditor that judges the daemon from the wire.

A `workload` says when users come and go. The `runner` plays each as a `user`, which a `meter`
measures and a `view` shows. `demo` does that against a `child_daemon`.
"""
