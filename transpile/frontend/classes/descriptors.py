"""The hooks by which a class decides how its instances are made, read and written."""

from __future__ import annotations

import types
from collections.abc import Sequence

from transpile.frontend import prelude
from transpile.frontend.calling import calls
from transpile.frontend.classes import array_classes, objects, subclasses
from transpile.frontend.state import libraries
from transpile.frontend.state.machine import Machine, Thrown
from transpile.frontend.state.values import (
    Fields,
    Keywords,
    Partial,
    Value,
    is_cell,
)
from transpile.guards import paths
from transpile.ir import Block
from transpile.ir.control import RAISE


def has_own(cls: type, name: str) -> bool:
    """Whether a class has chosen this special method, and not inherited a built-in one."""
    found = paths.member(cls, name)
    if subclasses.is_inherited(found):
        return bool(found.__name__ != name)  # as in `__setattr__ = dict.__setitem__`
    return isinstance(getattr(found, "__func__", found), types.FunctionType)


def is_descriptor(real: object) -> bool:
    """Whether this is a descriptor of the user's that is no plain object, such as a property."""
    return hasattr(type(real), "__get__") and not libraries.is_library(type(real))


def overrides_instance(cls: Value, name: str) -> bool:
    """Whether the member is a data descriptor, which comes before the instance's own attribute."""
    found = paths.member(objects.real_of(cls), name)
    is_data = hasattr(type(found), "__set__") or hasattr(type(found), "__delete__")
    return is_data and not isinstance(found, types.MemberDescriptorType)


def hides_instance(cls: Value, name: str) -> bool:
    """The same for reading, in which a descriptor without `__get__` has no part."""
    found = paths.member(objects.real_of(cls), name)
    return overrides_instance(cls, name) and hasattr(type(found), "__get__")


def run(m: Machine, descriptor: Value, name: str, *args: Value) -> Value:
    """`__get__`, `__set__` or `__delete__` of a descriptor whose class is written in Python."""
    method = objects.bind(m, descriptor, objects.class_of(m, descriptor), name)
    return calls.call(m, method, args)


def bound(m: Machine, function: Value, owner: Value, cls: Value = None) -> Value:
    """`function.__get__(owner)`"""
    if not callable(objects.real_of(function)):
        m.refuse("`__get__` of this descriptor is not supported.", "Read the attribute.")
    return function if owner is None else Partial(function, (owner,))


def find_quietly(m: Machine, owner: Value, name: str) -> Value:
    """An attribute, or `NOTHING` if there is none or the look-up raises `AttributeError`."""
    rollback, count = m.checkpoint(), len(m.nodes)
    try:
        found = objects.find(m, owner, name)
        written = Block((), tuple(m.nodes[count:]), ())
        if not is_cell(owner, "object") or all(node.op is not RAISE for node in written.walk()):
            return prelude.NOTHING if found is objects.MISSING else found
    except Thrown:
        pass
    rollback()
    return calls.call(m, prelude.attribute_or_nothing, [owner, name])


def blank(m: Machine, cls: Value, /, *args: Value, **kwargs: Value) -> Value:
    """`object.__new__(cls)`"""
    real = objects.real_of(cls)
    if array_classes.is_class(real):
        return calls.call_intrinsic(m, array_classes.new, [cls, *args], kwargs)
    if not isinstance(real, type) or not libraries.is_python_class(real):
        m.refuse("this class cannot be instantiated here.", "Make the object outside.")
    if getattr(real, "__abstractmethods__", None):
        m.throw(TypeError(f"Can't instantiate abstract class {real.__name__}"))
    return m.cell("object", Fields.of(subclasses.first_fields(m, real)), cls)


def construct(m: Machine, cls: Value, args: Sequence[Value], kwargs: Keywords) -> Value:
    """`type.__call__(cls, ...)`"""
    real = objects.real_of(cls)
    if has_own(real, "__new__"):
        made = m.resolve(calls.call(m, objects.bind(m, None, cls, "__new__"), [cls, *args], kwargs))
    else:
        made = blank(m, cls, *args, **kwargs)
    actual = made.cls if is_cell(made, "object") else objects.class_of(m, made)
    if actual is None:
        m.refuse(f"`{real.__name__}.__new__` returns an unknown object.", "Make it outside.")
    if issubclass(objects.real_of(actual), real):
        calls.call(m, objects.bind(m, made, actual, "__init__"), args, kwargs)
    return made
