"""Paths from a call to what its code depends on, and the tests made on them."""
