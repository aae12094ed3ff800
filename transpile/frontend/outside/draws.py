"""Draws that pick among the items of an array or a list.

A generator takes the same course for the positions as for the items. So it is given those, and the
items are then read like any others, with their derivatives and their identities.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from transpile.frontend import prelude
from transpile.frontend.calling import calls
from transpile.frontend.model import operators
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.values import Keywords, Ref, Value, is_cell
from transpile.packages import package_of


def by_position(
    m: Machine, function: Value, real: Any, args: Sequence[Value], kwargs: Keywords
) -> Value:
    """The result of such a draw, or `NOTHING` if this is none. `real` is the library's function."""
    name, items = getattr(real, "__name__", ""), args[0] if args else None
    if package_of(getattr(real, "__self__", real)) == "numpy":
        is_array = type(items) is Ref and bool(items.type.rank) and operators.varies(m, items)
        if (
            name in ("choice", "permutation")
            and is_array
            and "axis" not in kwargs
            and len(args) < 5
        ):
            return calls.call(m, prelude.drawn_rows, [function, *args], kwargs)
    elif name == "choice" and len(args) == 1 and (type(items) is Ref or is_cell(items, "list")):
        return calls.call(m, prelude.drawn_item, [function, items])
    return prelude.NOTHING
