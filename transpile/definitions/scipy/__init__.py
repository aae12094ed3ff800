"""Definitions for SciPy."""
