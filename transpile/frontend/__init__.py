"""Reads Python and writes IR: an abstract interpreter that removes objects and mutation."""

# These fill the table of intrinsics. The first uses the rest of the package while it is imported.
from transpile.frontend.model import (  # noqa: F401
    builtins,
    dicts,
    dtypes,
    layouts,
    reflection,
    sets,
    signatures,
)
