"""The meaning of Python's and NumPy's objects."""
