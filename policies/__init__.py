"""A link's terms, the decision, tables and their file, and the methods that make tables."""
