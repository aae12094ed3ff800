"""Branches, loops and joins, whatever syntax they came from."""
