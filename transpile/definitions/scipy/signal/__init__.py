"""Definitions for `scipy.signal`."""
