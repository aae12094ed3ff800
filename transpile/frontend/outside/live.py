"""Attributes and variables of the caller's that are read or written where the program does it."""

from __future__ import annotations

import inspect
import operator
import types
from typing import Any

import transpile_runtime as rt
from transpile.frontend.classes import objects
from transpile.frontend.model import containers
from transpile.frontend.outside import opaque
from transpile.frontend.state import libraries
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import (
    UNBOUND,
    Cell,
    Escaped,
    External,
    Fields,
    Ref,
    Value,
    is_array,
)
from transpile.guards import paths
from transpile.ir import Array, Operand, Var, expect, type_of
from transpile.ir.types import OBJECT
from transpile.ops import python


def read(m: Machine, parent: int, kind: str, key: Any, value: Value) -> Value:
    """A value from one of the caller's objects, read again now if it may have changed."""
    is_stored = m.tried(Strategy.LIVE, (m.inputs.route(parent), key))
    if not (is_stored or m.inputs.may_change(parent)) or key in ("__name__", "__package__"):
        return value
    is_data = value is None or type(value) in (Var, Ref, bool, str)
    if not (is_data or is_stored or _may_be_replaced(m, value)):
        return value
    function = operator.getitem if kind == "item" else getattr
    current = opaque.look(m, function, [m.inputs.variable(parent), opaque.reify(m, key)], OBJECT)
    if not (is_data or is_stored):  # the code has been written for this very object
        before = m.inputs.as_object(m.inputs.step(parent, kind, key))
        require_kept(m, current, before, str(key))
        return value
    if type(value) is Ref and value.cell.step is not None:
        m.request(Strategy.ESCAPE.at(value.cell.site))
    if m.tried(Strategy.UNTYPED, (m.inputs.route(parent), key)):
        return current
    if type(value) is Ref:
        cell = m.cell("array", Escaped(value.type, current))
        cell.site = None  # it is not made here
        return Ref(cell, (), value.type)
    if type(value) is Var and isinstance(value.type, Array) and m.inputs.may_change(parent):
        return opaque.snapshot(m, current, value.type)
    return current


def content(m: Machine, cell: Cell) -> Any:
    """All that a list, a dict or an object holds now."""
    held = containers.content(m, cell)
    if cell.kind != "object" or cell.step is None:
        return held
    fields = held.items().items()
    return Fields.of({key: read(m, cell.step, "attribute", key, value) for key, value in fields})


def require_kept(m: Machine, now: Operand, before: Operand, name: str) -> None:
    """Check at run time that something is still what the code was written for."""
    opaque.call(m, python.SINK, rt.require_kept, [now, before, name], None)


def _may_be_replaced(m: Machine, value: Value) -> bool:
    """Whether unread code may have run by now, and put something else in this one's place."""
    if value is UNBOUND or isinstance(objects.real_of(value), types.ModuleType):
        return False
    return m.inputs.has_unread_writes or bool(m.loop_began) or m.shared_before >= 0


def require_member(m: Machine, cls: External, name: str, member: object) -> None:
    """The code is written for the method or property that a class has now, or inherits."""
    if m.inputs.may_change(cls.step) and _may_be_replaced(m, cls):
        bases = m.inputs.step(cls.step, "attribute", "__mro__")
        place = next(k for k, base in enumerate(cls.real.__mro__) if vars(base).get(name) is member)
        if libraries.is_library(cls.real.__mro__[place]):
            return
        is_nearest = paths.member(cls.real, name) is member
        holder = cls.step if is_nearest else m.inputs.step(bases, "item", place)
        find = getattr if type(member) is types.FunctionType else inspect.getattr_static
        now = opaque.look(m, find, [m.inputs.variable(holder), name], OBJECT)
        before = m.inputs.as_object(m.inputs.step(holder, "member", name))
        require_kept(m, now, before, name)


def require_unpatched(m: Machine, module: types.ModuleType, name: str) -> None:
    """The code is written for what a library's module holds now."""
    may_be_patched = m.tried(Strategy.PATCHED) and not m.in_library and name in vars(module)
    if may_be_patched and _may_be_replaced(m, None):
        step = m.inputs.step(-1, "module", module.__name__)
        now = opaque.look(m, getattr, [m.inputs.variable(step), name], OBJECT)
        require_kept(m, now, m.inputs.as_object(m.inputs.step(step, "attribute", name)), name)


def require_absent(m: Machine, parent: int, name: str) -> None:
    """The code is written for an object that lacks this attribute, even after unread code."""
    if m.inputs.may_change(parent) and _may_be_replaced(m, None):
        there = opaque.look(m, hasattr, [m.inputs.variable(parent), name], OBJECT)
        require_kept(m, there, False, name)


def current(m: Machine, slot: Cell, value: Value) -> Value:
    """`read`, for what one of the caller's variables holds."""
    parent, kind, key = slot.cls
    return read(m, parent, kind, key, value)


def is_live(m: Machine, holder: Cell, key: Any, value: Value) -> bool:
    """Whether a store there is made at once, as it is where examples share the object."""
    parent = holder.step
    assert parent is not None
    place = m.inputs.route(parent), key
    if m.shared_before >= 0 or m.inputs.may_change(parent):
        m.retry(Strategy.LIVE.at(place))
    if not m.tried(Strategy.LIVE, place):
        return False
    content = m.inputs.fill(holder)
    old = m.force(
        content if holder.kind == "variable" else expect(Fields, content).items().get(key)
    )
    if is_array(old) and _form(old) != _form(value):
        m.retry(Strategy.UNTYPED.at(place))
    return True


def _form(value: Value) -> object:
    """What a snapshot of it checks. A Python number passes for NumPy's."""
    if not is_array(value):
        return None
    kind = value.type if type(value) is Ref else type_of(value)
    return type(value) is Ref, kind.dtype, kind.rank  # type: ignore[union-attr]
