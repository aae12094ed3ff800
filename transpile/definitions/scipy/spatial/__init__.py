"""Definitions for `scipy.spatial`."""
