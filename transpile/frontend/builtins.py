"""The functions that the frontend carries out itself, because they concern the form of values."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import itertools
import numbers
import operator
import typing
from collections.abc import Callable
from typing import Any

import numpy as np

from transpile.frontend import (
    arrays,
    calls,
    columns,
    containers,
    control,
    iteration,
    objects,
    opaque,
    operators,
    prelude,
    static,
    trees,
)
from transpile.frontend.machine import Machine
from transpile.frontend.values import (
    Cell,
    Closure,
    External,
    Fields,
    Intrinsic,
    Lazy,
    Partial,
    Record,
    Ref,
    Stream,
    Value,
    is_array,
    is_cell,
    is_constant,
    is_opaque,
)
from transpile.ir import Opaque, Var
from transpile.ir.types import BOOL, OBJECT, PYTHON_NUMBERS, ZEROS, is_numeric, join
from transpile.ops import python, registry
from transpile.ops.elementwise import DTYPE, TO_PYTHON
from transpile.ops.shapes import COPY

INTRINSICS: dict[Any, Callable[..., Value]] = dict(trees.INTRINSICS)
METHODS = {
    ("list", "append"): Intrinsic(lambda m, xs, x: containers.append(m, xs, x)),
    ("list", "pop"): Intrinsic(lambda m, xs, index=-1: containers.pop(m, xs, index)),
}
CLASSES = {
    "range": range,
    "zip": zip,
    "enumerate": enumerate,
    "defaultdict": collections.defaultdict,
}
# NumPy functions of dtypes, which are simply called when their arguments are constants.
FOLDED = {
    np.issubdtype,
    np.finfo,
    np.iinfo,
    np.promote_types,
    np.can_cast,
    np.isdtype,
    np.broadcast_shapes,
}
NOTHING = prelude.NOTHING


def intrinsic(*functions: Any) -> Callable[[Any], Any]:
    return prelude.entry(INTRINSICS, *functions)


def _unknown(value: Value) -> bool:
    return is_opaque(value) or type(value) is External


for _name in (*operators.UFUNCS, "matmul", "pos"):
    _function = getattr(operator, _name)
    if _name in operators.REFLECTED:
        INTRINSICS[_function] = lambda m, a, b, name=_name: operators.compare(m, name, a, b)
    elif _name in ("neg", "pos", "invert", "abs"):
        INTRINSICS[_function] = lambda m, a, name=_name: operators.unary(m, name, a)
    else:
        INTRINSICS[_function] = lambda m, a, b, name=_name: operators.binary(m, name, a, b)
        INTRINSICS[getattr(operator, f"i{_name.rstrip('_')}")] = lambda m, a, b, name=_name: (
            operators.in_place(m, name, a, b)
        )

INTRINSICS |= {
    abs: INTRINSICS[operator.abs],
    pow: INTRINSICS[operator.pow],
    len: lambda m, x: containers.length(m, x),
    slice: lambda m, *parts: slice(*parts),
    setattr: lambda m, x, name, value: objects.put(m, x, static.static(m, name), value),
    object.__setattr__: lambda m, x, name, value: objects.store(
        m, x, static.static(m, name), value
    ),
    super: lambda m, cls, x: Lazy("super", (x, cls)),
    vars: lambda m, x: objects.get(m, x, "__dict__"),
    operator.getitem: lambda m, x, index: containers.getitem(m, x, index),
    operator.setitem: lambda m, x, index, value: containers.setitem(m, x, index, value),
    operator.contains: lambda m, x, item: containers.contains(m, x, item),
    operator.index: lambda m, x: arrays.as_integer(m, x),
    operator.truth: lambda m, x: operators.truth(m, x),
    operator.not_: lambda m, x: control.negate(m, operators.truth(m, x)),
    operator.is_: lambda m, a, b: operators.identical(m, a, b),
    typing.cast: lambda m, kind, x: x,
    functools.partial: lambda m, f, /, *args, **kwargs: Partial(f, args, Fields.of(kwargs)),
    functools.cache: lambda m, f: f,
    functools.lru_cache: lambda m, maxsize=0, typed=False: (
        Intrinsic(lambda m, f: f) if is_constant(maxsize) else maxsize
    ),
    functools.wraps: lambda m, f: Intrinsic(
        lambda m, wrapper: dataclasses.replace(wrapper, wrapped=f)
    ),
    contextlib.nullcontext: lambda m: Lazy("errstate", ()),
    np.errstate: lambda m, **modes: Lazy("errstate", tuple(static.static(m, tuple(modes.items())))),
    registry.static: lambda m, x: static.adopt(m, static.static(m, x)),
    registry.is_static: lambda m, x: is_constant(m.resolve(x)),
    registry.unsupported: lambda m, reason, remedy="": m.refuse(reason, remedy or "Do without it."),
    prelude.refill: lambda m, xs, new: containers.resize(m, xs, m.get(new)),
    prelude.constant_order: lambda m, *args: calls.fold(m, prelude.constant_order, args),
}


@intrinsic(prelude.unify)
def _unify(m: Machine, a: Value, b: Value) -> Value:
    if is_constant(a) and is_constant(b):
        return a, b
    kind: Any = join(arrays.type_of(a), arrays.type_of(b))
    return columns.convert(m, a, kind), columns.convert(m, b, kind)


@intrinsic(prelude.rounded)
def _rounded(m: Machine, x: Value, digits: Value) -> Value:
    x = scalar(m, x)
    if is_constant(x) and is_constant(digits):
        return calls.fold(m, round, [x, digits])
    return opaque.call(m, python.CONSTANT_CALL, round, [x, digits], arrays.type_of(x))


# Numbers


def scalar(m: Machine, x: Value) -> Value:
    """A value where Python wants one number."""
    if _unknown(x):
        return opaque.operate(m, float, [x], PYTHON_NUMBERS[float])
    if is_cell(x, "object"):
        return objects.special(m, x, "float")
    if not is_array(x):
        m.throw(TypeError(f"must be a real number, not {opaque.describe(m, x)}"))
    rank = arrays.type_of(x).rank
    return arrays.read(m, x if rank == 0 else calls.call(m, prelude.only_element, [x]))


def _number(cls: type, m: Machine, x: Value = 0) -> Value:
    if is_constant(x):
        return calls.fold(m, cls, [x])
    if cls is bool:
        x = operators.truth(m, x)
    elif _unknown(x):
        return opaque.operate(m, cls, [x], PYTHON_NUMBERS[cls])
    x = scalar(m, x)
    if type(x) is not Var:
        return cls(x)
    return x if x.type == PYTHON_NUMBERS[cls] else m.emit(TO_PYTHON, x, cls)


INTRINSICS |= {cls: functools.partial(_number, cls) for cls in (bool, int, float)}


@intrinsic(complex)
def _complex(m: Machine, real: Value = 0, imag: Value = None) -> Value:
    if is_constant(real) and is_constant(imag):
        return calls.fold(m, complex, [real] if imag is None else [real, imag])
    if imag is not None:
        real = operators.binary(m, "add", real, operators.binary(m, "mul", 1j, imag))
    return _number(complex, m, real)


# Iterators and containers


@intrinsic(range)
def _range(m: Machine, *args: Value) -> Value:
    bounds = [columns.convert(m, arrays.as_integer(m, arg), arrays.INT) for arg in args]
    if all(type(bound) is int for bound in bounds):
        return calls.fold(m, range, bounds)
    return Lazy("range", (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3])


def _iterator(m: Machine, kind: str, *parts: Value) -> Lazy:
    return Lazy(kind, (m.variable(0), *parts))


INTRINSICS |= {
    zip: lambda m, *parts, strict=False: _iterator(m, "zip", static.static(m, strict), *parts),
    enumerate: lambda m, iterable, start=0: _iterator(m, "enumerate", iterable, start),
    reversed: lambda m, x: _iterator(m, "reversed", x),
    itertools.count: lambda m, start=0, step=1: _iterator(m, "count", start, step),
    itertools.repeat: lambda m, x, times=None: _iterator(m, "repeat", x, times),
}


@intrinsic(iter)
def _iter(m: Machine, x: Value) -> Value:
    if _unknown(x):
        return opaque.operate(m, iter, [x])
    is_iterator = type(x) is Stream or (type(x) is Lazy and x.kind in iteration.ITERATORS)
    return x if is_iterator else _iterator(m, "iter", x)


@intrinsic(next)
def _next(m: Machine, it: Value, default: Value = NOTHING) -> Value:
    if _unknown(it):
        return opaque.operate(m, next, [it] if default is NOTHING else [it, default])
    if type(it) is not Lazy:
        return calls.call(m, prelude.first_item, [it, default])
    position, items = m.get(it.parts[0]), iteration.of_iterator(m, it)

    def take() -> Value:
        m.set(it.parts[0], operators.binary(m, "add", position, 1))
        return items.get(position)

    more = True if items.length is None else operators.compare(m, "lt", position, items.length)
    return control.branch(m, more, take, lambda: calls.call(m, prelude.first_item, [(), default]))


@intrinsic(list)
def _list(m: Machine, x: Value = ()) -> Value:
    if _unknown(x):
        return opaque.operate(m, list, [x], Opaque(list))
    made = containers.new_list(m)
    iteration.each(m, x, lambda item: containers.append(m, made, item), few=64)
    return made


@intrinsic(tuple)
def _tuple(m: Machine, x: Value = ()) -> Value:
    if _unknown(x):
        is_shape = getattr(m.definers.get(x), "op", None) is arrays.SHAPE
        return x if is_shape else opaque.operate(m, tuple, [x], Opaque(tuple))
    return tuple(containers.items(m, x))


@intrinsic(set, frozenset)
def _set(m: Machine, x: Value = None) -> Value:
    if x is not None and not _unknown(x) and type(x) is not Ref:
        made = columns.map_items(m, x, lambda item: item)
        if type(held := m.get(made)) is tuple and is_constant(held) and m.in_library:
            return frozenset(held)
        x = made
    return opaque.call(
        m, python.EFFECT, set, [] if x is None else [opaque.reify(m, x)], Opaque(set)
    )


def _dict(cls: Any, m: Machine, source: Value = (), /, **more: Value) -> Value:
    made = containers.new_dict(m, {}, cls)
    calls.call(m, prelude.DICT["update"], [made, source], more)
    return made


INTRINSICS |= {
    dict: functools.partial(_dict, None),
    collections.OrderedDict: functools.partial(_dict, collections.OrderedDict),
    collections.defaultdict: lambda m, make=None, *rest: _dict(
        Lazy("defaultdict", (make,)), m, *rest
    ),
}


@intrinsic(prelude.copied)
def _copied(m: Machine, x: Value, deep: bool, seen: Any = None) -> Value:
    seen, x = {} if seen is None else seen, m.resolve(x)

    def inner(part: Value) -> Value:
        return _copied(m, part, deep, seen) if deep else part

    if _unknown(x) and not callable(objects.real_of(x)):
        m.refuse("this object cannot be copied here.", "Copy it outside the function.")
    if type(x) is tuple or type(x) is Record:
        items = tuple(map(inner, containers.items(m, x)))
        return items if type(x) is tuple else Record(x.cls, items)
    key = x.cell if type(x) is Ref and not x.path else x
    if type(x) is Ref and key not in seen:
        seen[key] = _copy(m, x)
    elif is_cell(x, "list") and key not in seen:
        seen[key] = columns.map_items(m, x, inner)
    elif type(x) is Cell and key not in seen:
        held = containers.content(m, x)
        seen[key] = m.cell(x.kind, Fields(held.keys, tuple(map(inner, held.values))), x.cls)
    return seen[key] if type(x) in (Ref, Cell) else x


# Classes


@intrinsic(type)
def _type(m: Machine, x: Value) -> Value:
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
        if cls is not None:
            return calls.fold(m, issubclass, [objects.real_of(cls), real])
        if is_array(x) and not any(
            issubclass(c, real) for c in (np.ndarray, np.float64, np.int64, float, int)
        ):
            return False
    return opaque.call(m, python.CONSTANT_CALL, isinstance, opaque.reify(m, (x, classes)), BOOL)


@intrinsic(issubclass)
def _issubclass(m: Machine, cls: Value, classes: Value) -> Value:
    with contextlib.suppress(static.NotStatic):
        return calls.fold(m, issubclass, _real_classes(m, (cls, classes)))
    return opaque.call(m, python.CONSTANT_CALL, issubclass, opaque.reify(m, (cls, classes)), BOOL)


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
        or (type(x) is Lazy and x.kind == "method")
    )


@intrinsic(getattr)
def _getattr(m: Machine, x: Value, name: Value, default: Value = NOTHING) -> Value:
    if default is NOTHING:
        return objects.get(m, x, static.static(m, name))
    if is_opaque(x):
        return opaque.operate(m, getattr, [x, name, default])
    found = objects.find(m, x, static.static(m, name))
    return default if found is objects.MISSING else found


@intrinsic(hasattr)
def _hasattr(m: Machine, x: Value, name: Value) -> Value:
    name = static.static(m, name)
    if is_opaque(x):
        return opaque.operate(m, hasattr, [x, name], BOOL)
    if (
        is_array(x) or type(x) is tuple or type(x) is Cell and x.kind != "object"
    ) and objects.class_of(m, x):
        return hasattr(objects.class_of(m, x), name)
    return objects.find(m, x, name) is not objects.MISSING


@intrinsic(dataclasses.replace)
def _replace(m: Machine, x: Value, /, **changes: Value) -> Value:
    names = [
        f.name
        for f in calls.fold(m, dataclasses.fields, [objects.real_of(x.cls)], raw=True)
        if f.init
    ]
    return calls.call(m, x.cls, [], {name: objects.get(m, x, name) for name in names} | changes)


def _field_values(m: Machine, x: Value) -> dict[str, Value]:
    fields = calls.fold(m, dataclasses.fields, [objects.real_of(objects.class_of(m, x))], raw=True)
    values = {f.name: _copied(m, objects.get(m, x, f.name), True) for f in fields}
    if any(is_cell(v, "object") for v in values.values()):
        m.refuse("nested dataclasses cannot be converted here.", "Read the fields by name.")
    return values


INTRINSICS |= {
    dataclasses.asdict: lambda m, x: containers.new_dict(m, _field_values(m, x)),
    dataclasses.astuple: lambda m, x: tuple(_field_values(m, x).values()),
}


# NumPy


@intrinsic(np.dtype)
def _dtype(m: Machine, x: Value) -> Value:
    return x if is_opaque(x) else calls.fold(m, np.dtype, [static.static(m, x, "this dtype")])


@intrinsic(np.asarray, np.asanyarray)
def _asarray(
    m: Machine, a: Value, dtype: Value = None, order: Value = None, *, copy: Value = None
) -> Value:
    dtype = None if dtype is None else _dtype(m, dtype)
    if isinstance(dtype, np.dtype) and not is_numeric(dtype):
        m.refuse(f"arrays of dtype {dtype} are not supported.", "Use a numeric dtype.")
    if order == "F":
        m.refuse("order='F' is not supported here.", "Leave it out.")
    made = arrays.asarray(m, a, dtype)
    if static.static(m, copy):
        return _copy(m, made, order or "K")
    return _contiguous(m, made) if order == "C" else made


@intrinsic(np.ascontiguousarray)
def _contiguous(m: Machine, a: Value, dtype: Value = None) -> Value:
    made = calls.call(m, np.atleast_1d, [_asarray(m, a, dtype)])
    if arrays.layout_of(made) == arrays.DENSE and made.type.rank != 1:
        return made
    return arrays.detach(m, made, None)


@intrinsic(np.copy)
def _copy(m: Machine, a: Value, order: Value = "K", subok: Value = False) -> Value:
    a, order = arrays.asarray(m, a), static.static(m, order)
    if type(a) is not Ref:
        return a if m.in_library and not m.frame.definition.name == "array" else arrays.fresh(m, a)
    layout = (
        arrays.DENSE
        if order == "C" or any(v.op is arrays.BROADCAST_TO for v in a.path)
        else arrays.layout_of(a)
    )
    content = arrays.read(m, a)
    return arrays.fresh(m, m.emit(COPY, content), None if order == "F" else layout)


def _dtype_stand_in(m: Machine, x: Value) -> Any:
    if not is_array(x) and (
        type(x) in (tuple, Cell) or is_opaque(x) and x.type != Opaque(np.dtype)
    ):
        x = arrays.asarray(m, x)
    if not is_array(x):
        return x
    kind = arrays.type_of(x)
    if kind.dtype is None:
        return m.emit(DTYPE, arrays.read(m, x))
    return ZEROS[kind.kind] if kind.weak else kind.dtype


@intrinsic(np.result_type)
def _result_type(m: Machine, *args: Value) -> Value:
    parts = [_dtype_stand_in(m, arg) for arg in args]
    if any(type(part) is Var for part in parts):
        return opaque.call(
            m, python.CONSTANT_CALL, np.result_type, opaque.reify(m, tuple(parts)), Opaque(np.dtype)
        )
    try:
        return np.result_type(*parts)
    except TypeError:  # bfloat16 promotes in arithmetic only
        return calls.fold(
            m,
            lambda: (
                sum(
                    (p if isinstance(p, numbers.Number) else np.zeros((), p) for p in parts), False
                ).dtype
            ),
            [],
        )


@intrinsic(np.iscomplexobj)
def _iscomplexobj(m: Machine, x: Value) -> Value:
    x = arrays.as_operand(m, x)
    if arrays.type_of(x).dtype is None:
        return opaque.call(m, python.CONSTANT_CALL, np.iscomplexobj, [arrays.read(m, x)], BOOL)
    return arrays.type_of(x).kind == "c"


INTRINSICS |= {
    np.isrealobj: lambda m, x: control.negate(m, _iscomplexobj(m, x)),
    np.isscalar: lambda m, x: _isinstance(m, x, (np.generic, numbers.Number, str, bytes)),
    np.iterable: lambda m, x: _hasattr(m, x, "__iter__"),
}
