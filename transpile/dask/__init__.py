"""Dask arrays on a mapped axis."""
