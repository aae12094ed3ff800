"""Running generated code on CuPy arrays."""
