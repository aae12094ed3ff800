"""Globals, builtins and the variables of closures."""

from __future__ import annotations

import builtins as python_builtins
import sys
from typing import Any

from transpile.frontend import (
    opaque,
    static,
)
from transpile.frontend.machine import Machine
from transpile.frontend.values import (
    UNBOUND,
    Cell,
    Value,
)
from transpile.ops import python


def read_global(m: Machine, module: Any, name: str) -> Value:
    """A global, or `UNBOUND`. `module` is one of ours by name, or the step of the user's."""
    if isinstance(module, str):
        return static.adopt(m, vars(sys.modules[module]).get(name, UNBOUND))
    return m.inputs.live(module, "item", name, m.get(m.inputs.slot(module, "item", name, name)))


def write_global(m: Machine, module: Any, name: str, value: Value) -> None:
    write_variable(m, m.inputs.slot(module, "item", name, name), value)


def write_variable(m: Machine, cell: Cell, value: Value) -> None:
    if cell.step is not None and m.inputs.is_live(cell.step, cell.cls[2]):
        parent, kind, key = cell.cls
        operands = [m.inputs.variable(parent), key, opaque.stored(m, value)]
        opaque.call(
            m, python.UNKNOWN, dict.__setitem__ if kind == "item" else setattr, operands, None
        )
    else:
        m.set(cell, value)


def look_up(m: Machine, name: str) -> Value:
    """A name that is no variable of the function."""
    value = read_global(m, m.frame.module, name)
    if value is UNBOUND and (value := getattr(python_builtins, name, UNBOUND)) is UNBOUND:
        m.throw(NameError(f"name {name!r} is not defined"))
    return value
