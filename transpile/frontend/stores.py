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
    Fields,
    Ref,
    Value,
)
from transpile.ir import Operand, Var
from transpile.ir.types import OBJECT
from transpile.ops import python


def write_back(m: Machine, final: bool) -> None:
    """Store what the program has done to the caller's arrays, attributes, items and variables."""
    inputs, stores = m.inputs, []
    for cell in list(inputs.dirty):
        before, content = inputs.fill(cell), m.get(cell)
        if content is before or content is inputs.cells[cell] or type(content) is Escaped:
            continue
        if cell.kind == "array":
            if final and cell not in trees.arrays_in(m, tuple(m.protected)):
                stores.append((operator.setitem, [before, ..., content]))
        elif cell.kind == "variable":
            parent, kind, key = cell.cls
            function = operator.setitem if kind == "item" else setattr
            stores.append((function, [inputs.variable(parent), key, _outside(m, content)]))
        else:
            stores += _changed_fields(m, cell, before, content)
    if len(stores) > 1:  # a value may be a view of an array that an earlier store overwrites
        for _, operands in stores:
            if type(operands[-1]) is Var and getattr(operands[-1].type, "rank", 0):
                operands[-1] = m.node(python.LITERAL, [operands[-1]], [OBJECT])[0]
    for function, operands in stores:
        opaque.call(m, python.STORE, function, operands, None)


def _changed_fields(m: Machine, cell: Cell, before: Fields, content: Fields) -> list[Any]:
    owner, old, new = m.inputs.variable(cell.step), before.items(), content.items()
    put, remove = (
        (operator.setitem, operator.delitem)
        if cell.kind == "dict"
        else (object.__setattr__, delattr)
    )
    return [
        *((remove, [owner, key]) for key in old if key not in new),
        *(
            (put, [owner, key, _outside(m, v)])
            for key, v in new.items()
            if v is not old.get(key, UNBOUND)
        ),
    ]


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
