"""Bringing the caller's objects up to date with what the program has done to them."""

from __future__ import annotations

import operator
from typing import Any

from transpile.frontend import (
    control,
    opaque,
    trees,
)
from transpile.frontend.machine import Machine
from transpile.frontend.values import (
    UNBOUND,
    Cell,
    Choice,
    Escaped,
    Poison,
    Ref,
    Unread,
    Value,
    is_constant,
    is_number,
)
from transpile.ir import Operand, Var
from transpile.ir.types import OBJECT
from transpile.ops import python


def write_back(m: Machine, final: bool) -> None:
    """Store what the program has done to the caller's arrays, attributes, items and variables."""
    inputs, stores = m.inputs, []
    # A write under another name may have reached these. Reading one settles that, or refuses.
    doubtful = [c for c in inputs.cells if final and type(m.heap[c]) is Poison]
    protected = trees.arrays_in(m, tuple(m.protected)) if doubtful else ()
    for cell in [*inputs.dirty, *(c for c in doubtful if c not in protected)]:
        before, content = inputs.fill(cell), m.get(cell)
        if type(content) is Escaped or (content is before and cell.kind != "variable"):
            continue
        if cell.kind == "array":
            if final and cell not in trees.arrays_in(m, tuple(m.protected)):
                stores.append((operator.setitem, [before, ..., content]))
        else:
            now = {cell.cls[2]: content} if cell.kind == "variable" else content.items()
            changes = _changes(cell, before, content)
            for key in {**changes, **now}:
                if (cell, key) in inputs.late and (key in changes or type(now[key]) is not Unread):
                    stores.append(_store(m, cell, key, now.get(key, UNBOUND)))
    if len(stores) > 1:  # a value may be a view of an array that an earlier store overwrites
        for _, operands in stores:
            if type(operands[-1]) is Var and getattr(operands[-1].type, "rank", None):
                operands[-1] = m.node(python.LITERAL, [operands[-1]], [OBJECT])[0]
    for function, operands in stores:
        opaque.call(m, python.STORE, function, operands, None)


def write_early(m: Machine, cell: Cell, content: Value) -> None:
    """Outside loops, store counters and flags at once, so that no later exception loses them."""
    for key, value in _changes(cell, m.get(cell), content).items():
        is_plain = is_constant(value) or (is_number(value) and value.fixed)
        if is_plain and not m.loop_began and (cell, key) not in m.inputs.late:
            opaque.call(m, python.STORE, *_store(m, cell, key, value), None)
        else:
            m.inputs.late.add((cell, key))


def _changes(cell: Cell, before: Value, after: Value) -> dict[Any, Value]:
    """The new value of each field that differs. One that is gone is `UNBOUND`."""
    if cell.kind == "variable":
        return {cell.cls[2]: after}
    old, new = before.items(), after.items()
    gone = {key: UNBOUND for key in old if key not in new}
    return gone | {key: v for key, v in new.items() if v is not old.get(key, UNBOUND)}


def _store(m: Machine, cell: Cell, key: Any, value: Value) -> tuple[Any, list[Any]]:
    owner = m.inputs.variable(cell.step)
    is_item = cell.kind == "dict" or (cell.kind == "variable" and cell.cls[1] == "item")
    if value is UNBOUND:
        return operator.delitem if is_item else delattr, [owner, key]
    by_name = object.__setattr__ if cell.kind == "object" else setattr
    return operator.setitem if is_item else by_name, [owner, key, _outside(m, value)]


def _outside(m: Machine, value: Value) -> Operand:
    value = m.narrow(value)
    if type(value) is Choice:
        return control.branch(
            m,
            value.flag,
            *(
                lambda part=part: m.node(python.LITERAL, [_outside(m, part)], [OBJECT])[0]
                for part in (value.first, value.second)
            ),
        )
    if type(value) is Ref and not value.path and value.cell.step is not None:
        return m.inputs.variable(value.cell.step)
    return opaque.stored(m, value)
