"""The configuration file, and the policy files that it names."""
