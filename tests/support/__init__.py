"""Oracles, checks and test doubles."""
