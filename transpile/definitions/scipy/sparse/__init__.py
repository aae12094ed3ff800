"""Definitions for `scipy.sparse`."""
