"""Definitions for `scipy.stats`."""
