"""Definitions for `scipy.ndimage`."""
