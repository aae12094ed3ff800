"""Definitions for `scipy.integrate`."""
