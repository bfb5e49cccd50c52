"""Links, the token bucket, tables and their file, and the methods that make tables."""
