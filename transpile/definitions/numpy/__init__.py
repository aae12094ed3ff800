"""Definitions for NumPy."""
