"""Passes that keep a block's meaning and make it shorter or faster."""

from transpile.optimize import lengths  # noqa: F401  (it registers rules)
from transpile.optimize.simplifier import simplify

__all__ = ["simplify"]
