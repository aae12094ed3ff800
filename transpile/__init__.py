"""Readable derivative and batched source code for plain NumPy functions."""

from transpile import tree
from transpile.api.derivatives import grad, hvp, jvp, value_and_grad, vjp
from transpile.api.inspection import explain, source
from transpile.api.jit import jit
from transpile.api.ragged import Ragged, ragged
from transpile.api.vmap import vmap
from transpile.cache.store import cache_info, clear_cache
from transpile.errors import ShapeError, TranspileError

__all__ = [
    "Ragged",
    "ShapeError",
    "TranspileError",
    "cache_info",
    "clear_cache",
    "explain",
    "grad",
    "hvp",
    "jit",
    "jvp",
    "ragged",
    "source",
    "tree",
    "value_and_grad",
    "vjp",
    "vmap",
]
