"""Definitions for `scipy.interpolate`."""
