"""The builtins that look at the class and the attributes of a value, or copy it."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from transpile.frontend import prelude
from transpile.frontend.calling import calls
from transpile.frontend.classes import descriptors, objects, special_methods, subclasses
from transpile.frontend.flow import control
from transpile.frontend.model import containers, dicts, dtypes, dynamic_lists, static, trees
from transpile.frontend.outside import identities, library_objects, live, opaque, unknown_calls
from transpile.frontend.prelude import NOTHING
from transpile.frontend.state import widening
from transpile.frontend.state.intrinsics import INTRINSICS, intrinsic
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import (
    Cell,
    Closure,
    Columns,
    Fields,
    Intrinsic,
    Lazy,
    Marker,
    Partial,
    Record,
    Ref,
    Value,
    is_array,
    is_cell,
    is_lazy,
    is_number,
    is_opaque,
    is_unknown,
)
from transpile.frontend.syntax import exceptions, iteration
from transpile.ir import Var
from transpile.ir.types import BOOL, INT, OBJECT
from transpile.ops import python
from transpile.ops.lists import NEW_LIST

PICKLING = ("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__")  # which `copy` obeys


@intrinsic(prelude.double_of)
def _double_of(m: Machine, x: Value) -> Value:
    return x if is_unknown(x := m.resolve(x)) else _copied(m, x, True)


@intrinsic(prelude.is_number)
def _is_number(m: Machine, x: Value) -> Value:
    return is_number(m.resolve(x))


@intrinsic(prelude.copied)
def _copied(m: Machine, x: Value, deep: bool, seen: Any = None) -> Value:
    seen, x = {} if seen is None else seen, m.resolve(x)

    def inner(part: Value) -> Value:
        return _copied(m, part, deep, seen) if deep else part

    if is_unknown(x) and not callable(objects.real_of(x)) and not containers.is_text(x):
        m.refuse("this object cannot be copied here.", "Copy it outside the function.")
    if type(x) is tuple or type(x) is Record:
        items = tuple(map(inner, containers.items(m, x)))
        return Record(x.cls, items) if type(x) is Record else items
    if type(x) is Partial and deep and x.args:  # a bound method goes with its object
        return Partial(x.function, tuple(map(inner, x.args)), x.keywords)
    if is_lazy(x, *iteration.ITERATORS):
        return Lazy(x.kind, (m.variable(m.get(x.parts[0])), *map(inner, x.parts[1:])))
    hook = "__deepcopy__" if deep else "__copy__"
    if is_cell(x, "object") and x not in seen and objects.has_member(m, x.cls, hook):
        seen[x] = special_methods.special(
            m, x, hook.strip("_"), *([dicts.new(m, {})] if deep else [])
        )
    elif is_cell(x, "object") and any(
        descriptors.has_own(objects.real_of(x.cls), name) for name in PICKLING
    ):
        m.refuse(f"{opaque.describe(m, x)} has its own way of being copied.", f"Define `{hook}`.")
    key = x.cell if type(x) is Ref and not x.path else x
    if type(x) is Ref and key not in seen:
        seen[key] = dtypes.copy(m, x)
    elif is_cell(x, "list") and key not in seen:
        seen[key] = _copied_list(m, x, inner)
    elif type(x) is Cell and key not in seen:
        held = live.content(m, x)
        seen[key] = m.cell(x.kind, held, x.cls)  # what it holds may lead back to it
        fields = {name: inner(value) for name, value in held.items().items()}
        if not deep and x.kind == "object" and subclasses.ITEMS in fields:
            fields[subclasses.ITEMS] = _copied(m, fields[subclasses.ITEMS], False)
        m.heap.add(seen[key], Fields.of(fields))
    return seen[key] if type(x) in (Ref, Cell) else x


def _copied_list(m: Machine, items: Cell, inner: Callable[[Value], Value]) -> Cell:
    held = m.get(items)
    if type(held) is Columns:
        node = m.definers.get(dynamic_lists.leaves(held.pattern)[0])
        if node is not None and node.op is NEW_LIST and not node.args[0]:
            return m.cell("list", dynamic_lists.from_items(m, (), None, held))
    made = dynamic_lists.map_items(m, items, inner)
    made.site = items.site if held == () else made.site  # what is learnt of it holds for both
    return made


@intrinsic(type)
def _type(m: Machine, x: Value) -> Value:
    is_nd = type(x) is Ref and x.type.rank not in (0, None)  # whatever its dtype
    widening.tell(m, x, lambda narrower, _: not is_nd, steers=True)
    return objects.class_of(m, x) or opaque.call(
        m, python.CONSTANT_CALL, type, [opaque.reify(m, x)], OBJECT
    )


def _real_classes(m: Machine, classes: Value) -> Any:
    if type(classes) is tuple:
        return tuple(_real_classes(m, cls) for cls in classes)
    if type(classes) is Var:
        raise static.NotStatic
    return objects.real_of(classes)


@intrinsic(isinstance)
def _isinstance(m: Machine, x: Value, classes: Value) -> Value:
    cls = objects.class_of(m, x)
    with contextlib.suppress(static.NotStatic):
        real = _real_classes(m, classes)
        if cls is frozenset and issubclass(set, real) != issubclass(frozenset, real):
            m.retry(Strategy.REAL_SETS.at())  # it may stand for a set
        if _looks_at_instances(real):
            raise static.NotStatic
        if cls is not None:
            found = calls.fold(m, issubclass, [objects.real_of(cls), real])
            widening.tell(
                m, x, lambda other, _: _is_there(x, other, real) != found, not m.in_library
            )
            return found
        if is_array(x) and not any(
            issubclass(c, real) for c in (np.ndarray, np.float64, np.int64, float, int)
        ):
            return False
    return opaque.call(m, python.CONSTANT_CALL, isinstance, opaque.reify(m, (x, classes)), BOOL)


def _looks_at_instances(classes: Any) -> bool:
    """Whether a metaclass may answer `isinstance` in another way than `issubclass`."""
    if type(classes) is tuple:
        return any(map(_looks_at_instances, classes))
    own = (vars(meta) for meta in type(classes).__mro__)
    return any("__instancecheck__" in names and "__subclasscheck__" not in names for names in own)


def _is_there(x: Value, narrower: widening.Narrower, classes: Any) -> bool:
    """`isinstance(x, classes)` on a path where `x` has a narrower type."""
    is_boxed = type(x) is Ref and not narrower.is_unboxed
    return issubclass(np.ndarray if is_boxed else objects.number_class(narrower.type), classes)


@intrinsic(issubclass)
def _issubclass(m: Machine, cls: Value, classes: Value) -> Value:
    with contextlib.suppress(static.NotStatic):
        return calls.fold(m, issubclass, _real_classes(m, (cls, classes)))
    return opaque.call(m, python.CONSTANT_CALL, issubclass, opaque.reify(m, (cls, classes)), BOOL)


@intrinsic(id)
def _id(m: Machine, x: Value) -> Value:
    cell = getattr(x, "cell", x)
    if type(cell) is Cell and not m.in_package and not identities.is_visible(m, cell):
        m.refuse("an object that the function makes has no `id` here.", "Compare with `is`.")
    return opaque.call(m, python.CONSTANT_CALL, id, [identities.publish(m, x, False)], INT)


@intrinsic(callable)
def _callable(m: Machine, x: Value) -> Value:
    if is_opaque(x):
        return opaque.call(m, python.CONSTANT_CALL, callable, [x], BOOL)
    if is_cell(x, "object"):
        return objects.has_member(m, x.cls, "__call__")
    return (
        type(x) in (Closure, Partial, Intrinsic)
        or hasattr(x, "call")
        or callable(objects.real_of(x))
        or is_lazy(x, "method")
    )


def _has_unknown_attributes(m: Machine, x: Value) -> bool:
    return is_opaque(x) or (not m.in_library and library_objects.may_change(m, x))


@intrinsic(getattr)
def _getattr(m: Machine, x: Value, name: Value, default: Value = NOTHING) -> Value:
    if default is NOTHING:
        return objects.get(m, x, static.static(m, name))
    if _has_unknown_attributes(m, x):
        return opaque.operate(m, getattr, [x, name, default])
    found = m.narrow(descriptors.find_quietly(m, x, static.static(m, name)))
    return control.splitting(m, lambda: default if m.resolve(found) is NOTHING else found)


@intrinsic(hasattr)
def _hasattr(m: Machine, x: Value, name: Value) -> Value:
    name = static.static(m, name)
    if _has_unknown_attributes(m, x):
        return opaque.operate(m, hasattr, [x, name], BOOL)
    if (
        is_array(x) or type(x) is tuple or type(x) is Cell and x.kind != "object"
    ) and objects.class_of(m, x):
        return objects.has_member(m, objects.class_of(m, x), name)
    found = descriptors.find_quietly(m, x, name)
    return control.splitting(m, lambda: m.resolve(found) is not NOTHING)


@intrinsic(dataclasses.replace)
def _replace(m: Machine, x: Value, /, **changes: Value) -> Value:
    same = {field.name: objects.get(m, x, field.name) for field in _fields(m, x) if field.init}
    return calls.call(m, objects.class_of(m, x), [], same | changes)


def _fields(m: Machine, x: Value) -> Any:
    cls = x if isinstance(objects.real_of(x), type) else objects.class_of(m, x)
    return calls.fold(m, dataclasses.fields, [objects.real_of(cls)], raw=True)


def _holds_dataclass(m: Machine, value: Value) -> bool:
    node = trees.level(m, m.resolve(value), open_lists=True)
    if node is None or dataclasses.is_dataclass(node.kind):
        return node is not None
    return any(_holds_dataclass(m, item) for item in node.items)


def _field_values(m: Machine, x: Value) -> dict[str, Value]:
    fields = _fields(m, x)
    values = {f.name: _copied(m, objects.get(m, x, f.name), True) for f in fields}
    if any(map(functools.partial(_holds_dataclass, m), values.values())):
        m.refuse("nested dataclasses cannot be converted here.", "Read the fields by name.")
    return values


INTRINSICS |= {
    dataclasses.fields: _fields,
    dataclasses.asdict: lambda m, x: dicts.new(m, _field_values(m, x)),
    dataclasses.astuple: lambda m, x: tuple(_field_values(m, x).values()),
}


def _sees_the_frame(name: str) -> Callable[..., Value]:
    def run(m: Machine, *args: Value) -> Value:
        if len(args) > 1 and args[1] is not None:  # it is given its own namespace
            return unknown_calls.keep(m, vars(sys.modules["builtins"])[name], args, {})
        m.refuse(f"`{name}` reaches variables by their names at run time.", "Pass them in a dict.")

    return run


@intrinsic(locals)
def _locals(m: Machine) -> Value:
    found = {name: m.get(cell) for name, cell in m.frame.cells.items()}
    return dicts.new(m, {name: v for name, v in found.items() if type(v) is not Marker})


INTRINSICS |= {f: _sees_the_frame(f.__name__) for f in (eval, exec)}


@intrinsic(sys.exception)
def _exception(m: Machine) -> Value:
    """In generated code, a handler runs after its `except` clause has ended."""
    if m.frame.handling is None:
        m.refuse("the exception that a caller handles is not known here.", "Pass it in.")
    return exceptions.exposed(m, m.frame.handling)


@intrinsic(sys.exc_info)
def _exc_info(m: Machine) -> Value:
    error = _exception(m)
    real = opaque.reify(m, error)
    return calls.call(m, type, [error]), error, opaque.operate(m, getattr, [real, "__traceback__"])
