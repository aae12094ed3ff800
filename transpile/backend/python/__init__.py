"""The backend that prints array code over NumPy."""
