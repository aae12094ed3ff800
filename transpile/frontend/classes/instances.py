"""Making instances: of plain classes, dataclasses, named tuples and exceptions."""

from __future__ import annotations

import collections
import dataclasses
import enum
import threading
import types
from collections.abc import Sequence
from typing import Any, TypeGuard

from transpile import structure
from transpile.frontend.calling import calls
from transpile.frontend.classes import (
    array_classes,
    assigning,
    descriptors,
    objects,
    special_methods,
)
from transpile.frontend.flow import control
from transpile.frontend.model import containers, operators, static
from transpile.frontend.outside import identities, opaque, unknown_calls
from transpile.frontend.state import libraries
from transpile.frontend.state.intrinsics import intrinsic
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import Cell, External, Fields, Record, Value, is_cell
from transpile.ir import Opaque
from transpile.ir.types import OBJECT
from transpile.ops import python


def record(m: Machine, cls: Value, args: Sequence[Value], kwargs: dict[str, Value]) -> Record:
    real = objects.real_of(cls)
    given = dict(zip(real._fields, args, strict=False))
    if len(args) > len(real._fields) or not kwargs.keys() <= set(real._fields[len(args) :]):
        m.throw(TypeError(f"{real.__name__}() got unexpected arguments"))
    given |= kwargs
    for name in real._fields:
        if name not in given and name not in real._field_defaults:
            m.throw(TypeError(f"{real.__name__}() is missing the argument {name!r}"))
        if name not in given:
            given[name] = containers.getitem(m, objects.get(m, cls, "_field_defaults"), name)
    return Record(cls, tuple(given[name] for name in real._fields))


def can_instantiate(real: Any) -> bool:
    if structure.is_namedtuple(real):
        return "__new__" not in vars(real) or "_fields" in vars(real)
    if array_classes.is_class(real):
        return True
    return libraries.is_plain_class(real) and real is not threading.local


def instantiate(m: Machine, cls: Value, args: Sequence[Value], kwargs: dict[str, Value]) -> Value:
    real = objects.real_of(cls)
    if structure.is_namedtuple(real):
        return record(m, cls, args, kwargs)
    if real is types.SimpleNamespace:
        return opaque.escaped(m, m.cell("object", Fields.of(kwargs), cls))
    start = m.moment()
    if descriptors.has_own(type(real), "__call__"):
        made = calls.call(
            m, objects.bind(m, cls, objects.class_of(m, cls), "__call__"), args, kwargs
        )
    else:
        made = descriptors.construct(m, cls, args, kwargs)
    if is_cell(made, "object") and made.born > start:
        return control.splitting(m, lambda: opaque.escaped(m, made))
    return made


def is_generated(function: Any) -> bool:
    """Whether this is a method that `dataclasses` wrote, which has no source."""
    code = getattr(function, "__code__", None)
    return (
        code is not None and code.co_filename == "<string>" and "__create_fn__" in code.co_qualname
    )


def generated_method(
    m: Machine, function: External, owner: Cell, /, *args: Value, **kwargs: Value
) -> Value:
    name, cls = function.real.__name__, objects.real_of(owner.cls)
    holder = next((c for c in cls.__mro__ if vars(c).get(name) is function.real), cls)
    if name != "__init__":
        names = [f.name for f in dataclasses.fields(holder) if f.compare]
        if name not in ("__eq__", "__lt__", "__le__", "__gt__", "__ge__"):
            return unknown_calls.keep(m, function, [owner, *args], kwargs)
        if getattr(args[0], "cls", None) is not owner.cls:
            return NotImplemented
        rows = [tuple(objects.get(m, side, n) for n in names) for side in (owner, args[0])]
        return operators.compare(m, name.strip("_"), *rows)
    signature = calls.signature(m, function).replace
    given = calls.fold(m, signature().bind, [owner, *args], kwargs, raw=True).arguments
    table = m.inputs.step(owner.cls.step, "member", "__dataclass_fields__")
    extra = []
    for name, field in holder.__dataclass_fields__.items():
        if name not in given and field._field_type is not dataclasses._FIELD_CLASSVAR:  # type: ignore[attr-defined]
            step = m.inputs.step(table, "item", name)
            if field.default_factory is not dataclasses.MISSING:
                given[name] = calls.call(
                    m, m.inputs.child(step, "attribute", "default_factory"), []
                )
            elif field.init:
                given[name] = _default(m, function, name)
            elif field.default is not dataclasses.MISSING:
                given[name] = m.inputs.child(step, "attribute", "default", name)
        if name in given and field._field_type is dataclasses._FIELD_INITVAR:  # type: ignore[attr-defined]
            extra.append(given[name])
        elif name in given:
            put = assigning.plain_put if holder.__dataclass_params__.frozen else assigning.put
            put(m, owner, name, given[name])
    if "__post_init__" in function.real.__code__.co_names:
        special_methods.special(m, owner, "post_init", *extra)
    return None


def _default(m: Machine, function: External, name: str) -> Value:
    """The default that a generated `__init__` has now for a parameter."""
    code = function.real.__code__
    positional = code.co_varnames[: code.co_argcount]
    if name in positional:
        where, key = "__defaults__", positional.index(name) - len(positional)
    else:
        where, key = "__kwdefaults__", name
    return m.inputs.child(m.inputs.step(function.step, "attribute", where), "item", key, name)


def make_exception(
    m: Machine, cls: Value, args: Sequence[Value], kwargs: dict[str, Value]
) -> Value:
    """It holds copies of its arrays and objects, unless the program may look into it."""
    given = (*args, *kwargs.values())
    if not m.in_library and any(type(part) is Cell for part in identities.reachable(m, given)):
        m.exceptions_hold_objects = True
        if m.tried(Strategy.CAUGHT) or not (m.is_raising or m.in_package):
            return unknown_calls.keep(m, cls, args, kwargs)
    operands = [opaque.reify(m, arg) for arg in args]
    keywords = {key: opaque.reify(m, value) for key, value in kwargs.items()}
    kind = Opaque(objects.real_of(cls)) if type(cls) is not External else OBJECT
    return opaque.call(m, python.CALL, cls, operands, kind, keywords)


def is_enum(value: Value) -> TypeGuard[External]:
    return type(value) is External and isinstance(value.real, enum.EnumMeta)


def members(m: Machine, cls: External) -> tuple[Value, ...]:
    return tuple(m.inputs.child(cls.step, "attribute", member.name) for member in cls.real)


@intrinsic(collections.namedtuple)
def _namedtuple(m: Machine, /, *args: Value, **kwargs: Value) -> type:
    """Like a class that is defined inside the function, it is made at compile time."""
    options = {key: static.static(m, value) for key, value in kwargs.items()}
    given = [static.static(m, arg) for arg in args]
    made: Any = calls.fold(m, collections.namedtuple, given, options, raw=True)
    made.__module__, made.__local__ = "__main__", True
    return made
