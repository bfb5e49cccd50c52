"""The command line: each command parses, calls one function below it, and prints."""
