"""Instances of classes that derive from `dict` or `list`.

Such an object has a plain dict or list under the key `ITEMS`, on which the inherited methods work.
"""

from __future__ import annotations

import numpy as np

import transpile_runtime as rt
from transpile.frontend import prelude
from transpile.frontend.calling import calls
from transpile.frontend.classes import array_classes, objects
from transpile.frontend.outside import opaque
from transpile.frontend.state import libraries
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import Cell, Fields, Intrinsic, Partial, Unread, Value
from transpile.ir import Operand
from transpile.ir.types import OBJECT
from transpile.ops import python

ITEMS = "<items>"  # which no attribute is called
CHANGING = frozenset(
    "__init__ __setitem__ __delitem__ __iadd__ __imul__ __ior__ append clear extend insert "
    "move_to_end pop popitem remove reverse setdefault sort update".split()
)


def base_of(cls: type) -> type | None:
    return next((base for base in cls.__mro__ if base in libraries.CONTAINERS), None)


def first_fields(m: Machine, cls: type) -> dict[str, Value]:
    """What a new instance holds before `__init__` runs."""
    if (base := base_of(cls)) is None:
        return {}
    if base is list:
        return {ITEMS: m.cell("list", ())}
    return {ITEMS: m.cell("dict", Fields.of({}), None if base is dict else base)}


def given_fields(step: int, cls: type) -> dict[str, Value]:
    """The like for one of the caller's objects. Its items are read from a copy."""
    has_items = base_of(cls) or issubclass(cls, np.ndarray)
    return {ITEMS: Unread(step, "contents", None)} if has_items else {}


def is_inherited(member: object) -> bool:
    return getattr(member, "__objclass__", None) in libraries.CONTAINERS


def bound(owner: Value, name: str) -> Value:
    return Partial(Intrinsic(call_inherited), (name, owner))


def call_inherited(m: Machine, name: str, owner: Cell, /, *args: Value, **kwargs: Value) -> Value:
    """`dict.name(owner, ...)` or `list.name(owner, ...)`"""
    if owner.step is not None and name in CHANGING:
        m.retry(Strategy.ESCAPE.at(owner.site))
    held = items_of(m, owner)
    if (
        name == "__getitem__"
        and held is not owner
        and objects.has_member(m, owner.cls, "__missing__")
    ):
        return calls.call(m, prelude.item_or_missing, [owner, held, *args])
    if name in prelude.INHERITED:
        result = calls.call(m, prelude.INHERITED[name], [held, *args], kwargs)
    else:
        result = calls.call(m, objects.get(m, held, name), args, kwargs)
    return owner if result is held else result


def items_of(m: Machine, value: Value) -> Value:
    """The plain dict or list inside such an object. Any other value is returned as it is."""
    value = m.resolve(value)
    if type(value) is Cell and value.kind == "object" and ITEMS in m.fields(value).keys:
        return m.force(m.fields(value).items()[ITEMS])
    return value


def filled(m: Machine, cell: Cell, fields: dict[Operand, Operand]) -> Operand:
    """The real object, given operands for all that it holds."""
    if array_classes.is_instance(cell):
        return array_classes.made_real(m, cell, fields)
    base = base_of(objects.real_of(cell.cls))
    assert base is not None
    attributes = {name: value for name, value in fields.items() if name != ITEMS}
    parts = [opaque.reify(m, cell.cls), opaque.reify(m, base), fields[ITEMS], attributes]
    return opaque.call(m, python.EFFECT, rt.container_instance, parts, OBJECT)
