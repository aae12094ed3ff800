"""Definitions for `scipy.optimize`."""
