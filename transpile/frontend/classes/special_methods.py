"""Operators and protocols, by the special methods of a class."""

from __future__ import annotations

import operator
import types

from transpile.frontend import prelude
from transpile.frontend.calling import calls
from transpile.frontend.classes import (
    array_classes,
    descriptors,
    objects,
    subclasses,
)
from transpile.frontend.model import (
    operators,
)
from transpile.frontend.outside import opaque
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import (
    Cell,
    External,
    Record,
    Ref,
    Value,
    is_cell,
)
from transpile.guards import paths
from transpile.ir import Var


def _real_has(owner: Value, name: str) -> bool:
    real = objects.stands_for(owner) if type(owner) is Cell else None
    return real is not None and paths.member(real, name) is not objects.MISSING


def overrides(m: Machine, value: Value, name: str) -> bool:
    """Whether this is a named tuple whose class has a method `__name__` of its own."""
    if type(value) is not Record or not descriptors.has_own(
        objects.real_of(value.cls), f"__{name}__"
    ):
        return False
    return objects.has_member(m, value.cls, f"__{name}__")


def defines(m: Machine, value: Value, name: str) -> bool:
    """The same for any object, whose class may also have inherited the method."""
    if is_cell(value, "object"):
        return objects.has_member(m, value.cls, f"__{name}__")
    return overrides(m, value, name)


def special(m: Machine, owner: Value, name: str, *args: Value) -> Value:
    """Call the method `__name__` of an object's class."""

    method: Value = objects.MISSING
    if is_cell(owner, "object") or type(owner) is Record:
        method = objects.bind(m, owner, owner.cls, f"__{name}__")
    if method is objects.MISSING and _real_has(owner, f"__{name}__"):
        method = objects.get(m, owner, f"__{name}__")
    if method is objects.MISSING and is_cell(owner, "object") and owner.cls in prelude.STAND_INS:
        if hasattr(prelude.STAND_INS[owner.cls], f"__{name}__"):
            m.resorts.append(Strategy.ESCAPE.at(owner.site))
            what = opaque.describe(m, owner)
            m.refuse(f"`__{name}__` of {what} is not supported.", "Use its items or parts.")
    if method is objects.MISSING:
        m.throw(TypeError(f"{opaque.describe(m, owner)} does not support `__{name}__`"))
    return calls.call(m, method, args)


def _goes_first(m: Machine, right: Value, left: Value, reflected: str) -> bool:
    """Whether the right operand is of a subclass that has its own reflected method."""
    if not (is_cell(right, "object") and is_cell(left, "object")):
        return False
    child, parent = objects.real_of(right.cls), objects.real_of(left.cls)
    if not (isinstance(child, type) and isinstance(parent, type)) or child is parent:
        return False
    if not issubclass(child, parent):
        return False
    own, inherited = (objects.member(m, v.cls, f"__{reflected}__")[0] for v in (right, left))
    return own is not inherited or reflected in operators.REFLECTED


def _is_taken_apart_by_numpy(m: Machine, right: Value, reflected: str) -> bool:
    """Whether an array's operator makes an array of the user's object, and does not defer to it."""
    if not (is_cell(right, "object") or type(right) is Record) or type(right.cls) is not External:
        return False
    if array_classes.is_instance(right):
        return False
    if not objects.has_member(m, right.cls, f"__{reflected}__") or any(
        objects.has_member(m, right.cls, name) for name in ("__array_ufunc__", "__array_priority__")
    ):
        return False
    if type(right) is Record or objects.has_member(m, right.cls, "__array__"):
        return True
    if isinstance(objects.member(m, right.cls, f"__{reflected}__")[0], types.FunctionType):
        m.refuse(
            f"NumPy applies this operator to {opaque.describe(m, right)} element by element.",
            "Set `__array_ufunc__ = None` in its class, so that its own method gets the array.",
        )
    return False


def overloaded(m: Machine, name: str, a: Value, b: Value) -> Value:
    """An operator by the methods of its operands' classes, or `NotImplemented`."""
    plain = name.rstrip("_")
    turns = [(a, plain, b), (b, operators.REFLECTED.get(name, f"r{plain}"), a)]
    if _goes_first(m, b, a, turns[1][1]):
        turns.reverse()
    elif type(a) is Ref and a.type.rank != 0 and _is_taken_apart_by_numpy(m, b, turns[1][1]):
        return NotImplemented
    for owner, method, other in turns:
        found = (
            objects.library_method(m, owner, f"__{method}__")
            if type(owner) in (External, Var)
            else None
        )
        if found is not None:
            return calls.call(m, found, [other])
        if not (is_cell(owner, "object") or type(owner) is Record):
            continue
        if name == "ne" and not isinstance(
            objects.member(m, owner.cls, "__ne__")[0], types.FunctionType
        ):
            equal = overloaded(m, "eq", a, b)
            return equal if equal is NotImplemented else calls.call(m, prelude.negation, [equal])
        member = objects.member(m, owner.cls, f"__{method}__")[0]
        if subclasses.is_inherited(member):
            held = [subclasses.items_of(m, side) for side in (a, b)]
            return calls.call(m, getattr(operator, name), held)
        is_builtin = isinstance(member, types.WrapperDescriptorType | types.MethodDescriptorType)
        if member is not objects.MISSING and (array_classes.is_instance(owner) or not is_builtin):
            if (result := special(m, owner, method, other)) is not NotImplemented:
                return result
        elif _real_has(owner, f"__{method}__"):
            return opaque.operate(m, getattr(operator, name), [a, b])
    return NotImplemented
