"""Definitions for `scipy.special`."""
