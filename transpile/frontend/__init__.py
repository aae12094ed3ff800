"""Reads Python and writes IR: an abstract interpreter that removes objects and mutation."""

# The modules call each other. This one uses the rest while it is imported, so it goes first.
import transpile.frontend.builtins  # noqa: F401
