"""Turning a cache entry into a module that runs without this library, for `export`."""
