"""Column types, how they are inferred, and how cases become arrays."""
