"""Passes that keep a block's meaning and make it shorter or faster."""

from transpile.optimize.simplifier import simplify

__all__ = ["simplify"]
