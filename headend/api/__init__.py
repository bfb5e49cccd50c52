"""The Python API. `headend/__init__.py` lists its names, and the command line calls it."""
