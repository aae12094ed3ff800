"""The compiler's entry points. `api.transformed.compiler` imports this on the first cache miss."""

import types

from transpile.driver.pipeline import generate
from transpile.driver.shape_checks import prove

__all__ = ["blocks", "generate", "prove"]


def blocks() -> types.ModuleType:
    """`vmap` over Dask arrays. Dask is optional, so only a call that has some imports this."""
    from transpile.dask import blocks

    return blocks
