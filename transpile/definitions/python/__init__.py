"""Definitions for the standard library that need SciPy."""
