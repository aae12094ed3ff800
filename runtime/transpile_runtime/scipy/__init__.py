"""Helpers for the derivatives of SciPy's functions."""
