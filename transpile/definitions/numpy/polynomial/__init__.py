"""Definitions for NumPy's polynomials."""
