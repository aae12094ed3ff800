"""Draws that pick among the items of an array or a list.

A generator takes the same course for the positions as for the items. So it is given those, and the
items are then read like any others, with their derivatives and their identities.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from transpile.frontend import prelude
from transpile.frontend.calling import calls
from transpile.frontend.outside import identities
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.values import Keywords, Ref, Value, is_cell
from transpile.packages import package_of

BEFORE_AXIS = {"choice": 4, "permutation": 1}  # the arguments that come before `axis`


def by_position(
    m: Machine, function: Value, real: Any, args: Sequence[Value], kwargs: Keywords
) -> Value:
    """The result of such a draw, or `NOTHING` if this is none. `real` is the library's function."""
    name, items = getattr(real, "__name__", ""), args[0] if args else None
    owner = getattr(real, "__self__", real)
    if package_of(owner) == "numpy":
        rank = items.type.rank if type(items) is Ref else int(is_cell(items, "list"))
        # A `RandomState` chooses only from a vector.
        takes_rows = rank == 1 or name == "permutation" or isinstance(owner, np.random.Generator)
        has_axis = "axis" in kwargs or len(args) > BEFORE_AXIS.get(name, 0)
        if rank and takes_rows and not has_axis and _holds_data(m, items):
            return calls.call(m, prelude.drawn_rows, [function, *args], kwargs)
    elif name == "choice" and len(args) == 1 and (type(items) is Ref or is_cell(items, "list")):
        return calls.call(m, prelude.drawn_item, [function, items])
    return prelude.NOTHING


def _holds_data(m: Machine, items: Value) -> bool:
    """Whether these are numbers that a transform may reach."""
    if not m.reads_program:
        return False
    has_objects = any(
        getattr(part, "kind", "") in ("dict", "object") for part in identities.reachable(m, items)
    )
    return not has_objects and bool(identities.varying_in(m, items))
