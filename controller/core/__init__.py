"""The engine: no I/O and no clock."""
