"""Definitions for `numpy.linalg`."""
