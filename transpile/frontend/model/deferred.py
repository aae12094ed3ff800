"""Objects that stay a library's own while nothing varying reaches them, and else get stand-ins.

What this needs to know of such a class, its definitions give in `registry.DEFERRED`.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.frontend.calling import calls, ranks
from transpile.frontend.classes import objects, special_methods
from transpile.frontend.model import arrays
from transpile.frontend.outside import opaque, unknown_calls
from transpile.frontend.state import libraries
from transpile.frontend.state.machine import Machine, Refusal, Thrown
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import (
    Cell,
    Choice,
    Columns,
    External,
    Keywords,
    Lazy,
    Ref,
    Value,
    decompose,
    is_array,
    is_cell,
    is_lazy,
    is_opaque,
)
from transpile.ir import Array, Opaque, Type, Var, expect
from transpile.ir.types import ANY_ARRAY, OBJECT
from transpile.ops import python, registry
from transpile.ops.registry import DEFERRED, Deferred

FARTHEST = 8  # steps back from a value, in search of a `np.matrix`


def of_stand_in(value: Value) -> Deferred | None:
    return DEFERRED.get(value.cls) if is_cell(value, "object") else None


def of_real(value: Value) -> Deferred | None:
    """The description of a value that is known to be the library's own object."""
    cls = type(value.real) if type(value) is External else _class_of_variable(value)
    if cls is None:
        return None
    libraries.load_rules(cls)
    return registry.deferred(cls)


def of_vague(value: Value) -> Deferred | None:
    """The description of a value whose exact class is known only at run time."""
    return of_stand_in(value) or DEFERRED.get(_class_of_variable(value))


def _class_of_variable(value: Value) -> Any:
    return getattr(value.type, "cls", None) if type(value) is Var else None


def _varies(m: Machine, value: Value) -> bool:
    value = m.force(value)
    if type(value) is Var:
        return not value.fixed
    if type(value) is Ref:
        return _varies(m, (m.get(value.cell), value.path))
    if type(value) is Cell:
        return bool(of_stand_in(value)) or _varies(m, m.get(value))
    if type(value) is Columns:
        return _varies(m, value.pattern)
    if type(value) is Choice:
        return _varies(m, m.resolve(value))
    if getattr(value, "cls", None) in DEFERRED:
        return True
    parts = decompose(value)
    return parts is not None and any(_varies(m, part) for part in parts[1])


def _real_type(m: Machine, value: Value) -> Type:
    """The type of what the library returns, where its definition gives this."""
    if is_array(value):
        return Array(arrays.type_of(value).dtype, arrays.type_of(value).rank)
    if (kind := of_stand_in(value)) is None or kind.real_type is None:
        return OBJECT

    def attribute(name: str) -> Any:
        found = objects.get(m, value, name)
        return None if type(found) is Var else found

    return kind.real_type(attribute, m.tried(Strategy.EXPOSED))


def _arrays_in(m: Machine, value: Value) -> Iterator[Cell]:
    """The arrays that a value is a view of, or that a stand-in's attributes are."""
    if type(value) is Ref:
        yield value.cell
    elif (
        parts := decompose(m.heap[expect(Cell, value)] if of_stand_in(value) else value)
    ) is not None:
        for part in parts[1]:
            yield from _arrays_in(m, part)


def call(m: Machine, function: Value, definition: Any, args: Any, kwargs: Keywords) -> Value:
    """A function or a method, by its definition if anything varies and else as it is written."""
    if m.in_library or _varies(m, (*args, *kwargs.values())):
        by_rank = not any(is_opaque(a) and a.type == OBJECT for a in args)  # it may be no array
        return ranks.call(m, definition, args, kwargs, by_rank)
    name = function.parts[1] if is_lazy(function, "method") else ""
    rollback, began, request = m.checkpoint(), m.moment(), Strategy.STAND_IN.at(m.origin.place)
    viewers = owner.viewers if name and (owner := of_real(args[0])) else ()
    kind: Type = OBJECT
    written = len(m.writes)
    try:
        result = calls.call(m, definition, args, kwargs)
        if any(w.cell.born < began and w.cell.kind == "array" for w in m.writes[written:]):
            return result  # the call as it is written would get a copy of that array
        made = of_stand_in(result)
        is_wanted = request in m.strategies or m.tried(Strategy.STAND_IN, None)
        if made and (is_wanted or made.real_type is None):
            return result
        if is_array(result) and definition in registry.INLINED_FOR_ARRAYS:
            return result
        kind = _real_type(m, result)
        for cell in _arrays_in(m, result) if made else ():
            if cell.born < began:
                cell.on_write += (request,)
                m.sharing_makers.add(request.place)
    except (Refusal, Thrown):
        pass
    rollback()
    if name.startswith("__"):
        plain = name.strip("_")
        function = getattr(operator, plain, None) or getattr(operator, plain[1:])
        args = args if hasattr(operator, plain) else args[::-1]
    args = args[1:] if is_lazy(function, "method") else args
    op = python.EFFECT if m.tried(Strategy.EXPOSED) or kind == OBJECT else python.CALL
    m.trusts_objects |= op is python.CALL and isinstance(kind, Opaque)
    value = unknown_calls.typed(m, op, function, args, kwargs, kind)
    if type(value) is Ref and name in viewers:
        value.cell.on_write += (request,)
        if request in m.strategies:
            real = unknown_calls.typed(m, op, function, args, kwargs, OBJECT)
            opaque.call(m, python.SINK, rt.require_no_view, [real, name], None)
    return value


def without_matrix(m: Machine, value: Value) -> Value:
    """The value as a plain array, if it is a `np.matrix` or is computed from one."""
    if (kind := of_stand_in(value)) and kind.array:
        return objects.get(m, value, kind.array)
    if _class_of_variable(value) is np.matrix:
        return unknown_calls.typed(
            m, python.EFFECT, np.array, [value], {}, Array(arrays.type_of(value).holds, 2)
        )
    return (
        unknown_calls.typed(m, python.EFFECT, np.array, [value], {}, ANY_ARRAY)
        if _from_matrix(m, value)
        else value
    )


def _from_matrix(m: Machine, value: Value) -> bool:
    sources = {value} if is_opaque(value) else set()
    for _ in range(FARTHEST):
        sources = {v for s in sources if s in m.definers for v in m.definers[s].operands}
        sources = set(filter(is_opaque, sources))
        if np.matrix in map(_class_of_variable, sources):
            return True
    return False


def in_place(m: Machine, kind: Deferred, name: str, a: Value, b: Value) -> Value:
    """`a += b` and the like, where `a` is the library's own object."""
    if _varies(m, b):
        _make_stand_in(m, a)
        if kind.rebinds(objects.real_of(a), name):
            return special_methods.overloaded(m, name, a, b)
    rollback = m.checkpoint()
    made: Type = OBJECT
    if type(result := special_methods.overloaded(m, name, a, b)) is Var and of_real(result):
        same = result.type == getattr(a, "type", None)
        made = result.type if same else Opaque(result.type.cls)  # type: ignore[union-attr]
    rollback()
    operands = [opaque.reify(m, a), opaque.reify(m, b)]
    before_write(m, a, [b])
    return opaque.call(m, python.UNKNOWN, getattr(operator, f"i{name}"), operands, made)


def _makers(m: Machine, value: Value) -> Iterator[Any]:
    """The places that made an object, and those that it may share its values with."""
    if type(value) is Var and of_vague(value):
        node = m.definers.get(value)
        for source in node.operands if node else ():
            yield from _makers(m, source)
        yield node.origin.place if node else None


def _make_stand_in(m: Machine, value: Value) -> None:
    for place in _makers(m, value):
        m.retry(Strategy.STAND_IN.at(place))


def before_call(m: Machine, function: Value, args: Sequence[Value]) -> None:
    """A method is about to be called as it is written."""
    owner, name = expect(Lazy, function).parts
    if name == "at" and args:  # of a ufunc
        before_write(m, args[0], args)
    elif (kind := of_real(owner)) and name in kind.writers:
        before_write(m, owner, args)


def before_write(m: Machine, target: Value, values: Sequence[Value]) -> None:
    """Unknown code is about to put values into a target, which may be part of such an object."""
    if is_lazy(target, "method"):
        target = target.parts[0]
    while type(target) is Var and not of_real(target) and target in m.definers:
        node = m.definers[target]
        if node.op not in python.CALLS or getattr(node.args[0], "path", "") != "getattr":
            return
        target = node.args[1]
    if (kind := of_real(target)) is None:
        return
    if not m.sharing_makers.isdisjoint(_makers(m, target)):
        _make_stand_in(m, target)
    if _varies(m, tuple(values)):
        _make_stand_in(m, target)
        m.refuse(
            f"a value that varies is written to {kind.noun} that is an argument or a global.",
            "Change a copy that the function makes.",
        )
