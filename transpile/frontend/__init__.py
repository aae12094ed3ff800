"""Reads Python and writes IR: an abstract interpreter that removes objects and mutation."""

# These fill the table of intrinsics. The first uses the rest of the package while it is imported.
from transpile.frontend.classes import reflection, signatures  # noqa: F401
from transpile.frontend.model import builtins, dicts, dtypes, layouts, sets  # noqa: F401
