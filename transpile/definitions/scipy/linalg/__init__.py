"""Definitions for `scipy.linalg`."""
