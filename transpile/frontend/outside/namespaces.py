"""Globals, builtins and the variables of closures."""

from __future__ import annotations

import builtins as python_builtins
import importlib
import operator
import sys
from typing import Any

from transpile.frontend import prelude
from transpile.frontend.calling import calls
from transpile.frontend.model import static
from transpile.frontend.outside import identities, live, opaque
from transpile.frontend.state import libraries
from transpile.frontend.state.intrinsics import intrinsic
from transpile.frontend.state.machine import Frame, Machine
from transpile.frontend.state.values import UNBOUND, Cell, Fields, Value


def find_cell(m: Machine, name: str) -> Cell | None:
    frame: Frame | None = m.frame
    while frame is not None:
        if name in frame.cells:
            return frame.cells[name]
        frame = frame.parent
    return None


def read_global(m: Machine, module: Any, name: str) -> Value:
    """A global, or `UNBOUND`. `module` is one of ours by name, or the step of the user's."""
    if isinstance(module, str):
        return static.adopt(m, vars(sys.modules[module]).get(name, UNBOUND))
    return live.read(m, module, "item", name, m.get(m.inputs.slot(module, "item", name, name)))


def write_global(m: Machine, module: Any, name: str, value: Value) -> None:
    write_variable(m, m.inputs.slot(module, "item", name, name), value)


def write_variable(m: Machine, cell: Cell, value: Value) -> None:
    is_switch = cell.step is not None and m.inputs.is_switch(cell, value)
    is_callers = cell.step is not None and not is_switch
    if is_callers and live.is_live(m, cell, cell.cls[2], value):
        parent, kind, key = cell.cls
        operands = [m.inputs.variable(parent), key, identities.publish(m, value)]
        opaque.put(m, operator.setitem if kind == "item" else setattr, operands)
    else:
        m.set(cell, value)


def look_up(m: Machine, name: str) -> Value:
    """A name that is no variable of the function."""
    value = read_global(m, m.frame.module, name)
    if value is UNBOUND and (value := getattr(python_builtins, name, UNBOUND)) is UNBOUND:
        m.throw(NameError(f"name {name!r} is not defined"))
    return value


def as_object(m: Machine, step: int) -> Cell:
    """One of the caller's large dicts, such as `globals()`, whose keys are looked at one by one."""
    made = m.cell("object", Fields.of({"step": step}), prelude.Namespace)
    made.site = m.inputs.route(step)
    return made


@intrinsic(globals)
def _globals(m: Machine) -> Cell:
    return as_object(m, m.frame.module)


@intrinsic(prelude.read_name)
def _read_name(m: Machine, step: int, name: Value) -> Value:
    name = static.static(m, name, "this name")
    value = read_global(m, step, name) if type(name) is str else UNBOUND
    return prelude.NOTHING if m.resolve(value) is UNBOUND else value


@intrinsic(prelude.write_name)
def _write_name(m: Machine, step: int, name: Value, value: Value) -> None:
    write_global(m, step, static.static(m, name, "this name"), value)


@intrinsic(importlib.import_module)
def import_module(m: Machine, name: Value, package: Value = None) -> Value:
    given = static.static(m, (name, package), "the name of this module")
    real = calls.fold(m, importlib.import_module, given)
    return real if libraries.is_known(real) else m.inputs.child(-1, "module", real.__name__)
