"""Calls of the functions that the user has given a substitute with `tp.define`."""

from __future__ import annotations

import types
from collections.abc import Sequence

from transpile import substitutes
from transpile.frontend.calling import calls, library_calls
from transpile.frontend.classes import objects
from transpile.frontend.outside import opaque
from transpile.frontend.state import libraries
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.values import (
    Cell,
    External,
    Intrinsic,
    Keywords,
    Partial,
    Value,
    is_array,
    is_constant,
    is_lazy,
)
from transpile.guards import paths
from transpile.ir import expect
from transpile.ops import registry


def watch(m: Machine) -> None:
    """Tie the code to the targets that there are now, so that no later one is hidden."""
    m.inputs.observe(m.inputs.step(-1, "self"), "targets")


def find(m: Machine, function: Value) -> tuple[int, tuple[Value, ...]] | None:
    """The position of a callee's substitute, and the arguments that go before those of the call."""
    if not m.reads_program or not substitutes.TARGETS:
        return None
    found = _find(m, function)
    return None if found is None or found[0] in m.substituted else found


def _find(m: Machine, function: Value) -> tuple[int, tuple[Value, ...]] | None:
    if (method := _method(function)) is not None:
        return _of_method(m, *method)
    if isinstance(function, External | Cell) and function.step is not None:
        k = m.inputs.observe(function.step, "target")
    elif is_constant(function) and not (m.in_definition and _has_rules(function)):
        k = substitutes.position(function)
    else:
        k = None
    return None if k is None else (k, ())


def _has_rules(function: object) -> bool:
    """Our definitions keep the meaning of what they are built from."""
    libraries.load_rules(function)
    return any(function is known for known in (*registry.OPS, *registry.DEFINITIONS))


def _method(function: Value) -> tuple[Value, str] | None:
    """The owner and the name, if this is a method of a library's object."""
    if is_lazy(function, "method"):
        return function.parts[0], function.parts[1]
    if type(function) is Partial and function.function == Intrinsic(library_calls.defined_method):
        _, name, owner = function.args[:3]
        return (owner, expect(str, name)) if len(function.args) == 3 else None
    return None


def _of_method(m: Machine, owner: Value, name: str) -> tuple[int, tuple[Value, ...]] | None:
    if is_array(owner) or m.in_definition:
        return None
    if type(owner) is External:
        k = m.inputs.observe(m.inputs.step(owner.step, "attribute", name), "target")
    else:
        k = substitutes.position(getattr(owner, name)) if is_constant(owner) else None
    if k is not None:
        return k, ()
    cls = objects.real_of(objects.class_of(m, owner))
    member = paths.member(cls, name) if cls else None
    is_plain = isinstance(member, types.FunctionType | types.MethodDescriptorType)
    k = substitutes.position(member) if is_plain else None
    return None if k is None else (k, (owner,))


def call(m: Machine, position: int, args: Sequence[Value], kwargs: Keywords) -> Value:
    substitute = m.inputs.child(-1, "substitute", position)
    name = getattr(substitutes.SUBSTITUTES[position], "__name__", "your function")
    target = opaque.describe(m, substitutes.TARGETS[position])
    m.notes[m.origin.place, "defined", f"`{name}` is read in the place of {target}"] = None
    m.substituted.append(position)
    try:
        return calls.call(m, substitute, args, kwargs)
    finally:
        m.substituted.pop()
