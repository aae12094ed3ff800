"""Running Python's statements and expressions."""
