"""The functions that the frontend carries out itself, because they concern the form of values."""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import operator
import typing
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.frontend import prelude
from transpile.frontend.calling import calls, memoised
from transpile.frontend.classes import assigning, descriptors, objects, special_methods
from transpile.frontend.flow import control
from transpile.frontend.model import (
    arrays,
    containers,
    dynamic_lists,
    indexing,
    operators,
    static,
    trees,
)
from transpile.frontend.outside import library_objects, opaque, tables, unknown_calls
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
    Frozen,
    Intrinsic,
    Lazy,
    Partial,
    Stream,
    Value,
    is_array,
    is_cell,
    is_constant,
    is_lazy,
    is_number,
    is_unknown,
)
from transpile.frontend.syntax import contexts, iteration, sequences
from transpile.ir import Array, ListOf, Op, Opaque, Var, expect
from transpile.ir.types import INT, PYTHON_NUMBERS, join
from transpile.ops import python, registry
from transpile.ops.elementwise import COMPLEX, TO_PYTHON
from transpile.ops.shapes import SHAPE

INTRINSICS |= trees.INTRINSICS
METHODS = {
    ("list", "append"): Intrinsic(lambda m, xs, x: containers.append(m, xs, x)),
    ("list", "pop"): Intrinsic(lambda m, xs, index=-1: containers.pop(m, xs, index)),
}
CLASSES = {
    **dict.fromkeys(["iter", "count", "repeat", "cycle"], type(iter(()))),
    "flat": np.flatiter,
    "method": type([].append),
    "reversed": reversed,
    "range": range,
    "zip": zip,
    "enumerate": enumerate,
    "defaultdict": collections.defaultdict,
}


for _name in (*operators.UFUNCS, "matmul", "pos"):
    _function = getattr(operator, _name)
    if _name in operators.REFLECTED:
        INTRINSICS[_function] = lambda m, a, b, name=_name: operators.compare(m, name, a, b)
    elif _name in ("neg", "pos", "invert", "abs"):
        INTRINSICS[_function] = lambda m, a, name=_name: operators.unary(m, name, a)
    else:
        INTRINSICS[_function] = lambda m, a, b, /, *, name=_name: operators.binary(m, name, a, b)
        INTRINSICS[getattr(operator, f"i{_name.rstrip('_')}")] = lambda m, a, b, name=_name: (
            operators.in_place(m, name, a, b)
        )

INTRINSICS |= {
    abs: INTRINSICS[operator.abs],
    len: lambda m, x: containers.length(m, x),
    slice: lambda m, *parts: slice(*parts),
    setattr: lambda m, x, name, value: assigning.put(m, x, static.static(m, name), value),
    object.__setattr__: lambda m, x, name, value: assigning.plain_put(m, x, name, value),
    object.__getattribute__: lambda m, x, name: objects.plain_get(m, x, name),
    object.__new__: lambda m, cls: descriptors.blank(m, cls),
    delattr: lambda m, x, name: assigning.delete(m, x, static.static(m, name)),
    operator.delitem: lambda m, x, index: containers.delitem(m, x, index),
    super: lambda m, cls, x: Lazy("super", (x, cls)),
    vars: lambda m, *x: objects.get(m, x[0], "__dict__") if x else calls.call(m, locals, []),
    operator.getitem: lambda m, x, index: containers.getitem(m, x, index),
    operator.setitem: lambda m, x, index, value: containers.setitem(m, x, index, value),
    operator.contains: lambda m, x, item: containers.contains(m, x, item),
    operator.index: lambda m, x: indexing.as_integer(m, x),
    operator.truth: lambda m, x: operators.truth(m, x),
    operator.not_: lambda m, x: control.negate(m, operators.truth(m, x)),
    operator.is_: lambda m, a, b: operators.identical(m, a, b),
    typing.cast: lambda m, kind, x: x,
    functools.partial: lambda m, f, /, *args, **kwargs: Partial(f, args, Fields.of(kwargs)),
    functools.cache: lambda m, f: memoised.decorated(m, f),
    functools.lru_cache: lambda m, maxsize=0, typed=False: (
        Intrinsic(memoised.decorated) if is_constant(maxsize) else memoised.decorated(m, maxsize)
    ),
    functools.wraps: lambda m, f: Intrinsic(lambda m, wrapper: replace(wrapper, wrapped=f)),
    contextlib.nullcontext: lambda m, enter_result=None: Lazy("nullcontext", (enter_result,)),
    contextlib.contextmanager: lambda m, f: Partial(Intrinsic(contexts.from_generator), (f,)),
    contextlib.suppress: lambda m, *classes: Lazy("suppress", classes),
    np.errstate: lambda m, **modes: Lazy("errstate", tuple(static.static(m, tuple(modes.items())))),
    registry.static: lambda m, x: static.adopt(m, static.static(m, x)),
    registry.class_of: lambda m, x: objects.known_class(m, m.resolve(x)),
    registry.if_static: static.if_static,
    registry.is_discontiguous: lambda m, a: indexing.is_discontiguous(m, a),
    registry.is_one: static.is_one,
    registry.is_static: lambda m, x: is_constant(m.resolve(x)),
    registry.as_written: lambda m, *args, **kwargs: unknown_calls.declared(
        m, False, *args, **kwargs
    ),
    registry.as_constant: lambda m, *args, **kwargs: unknown_calls.declared(
        m, True, *args, **kwargs
    ),
    registry.is_stand_in: lambda m, x: objects.is_stand_in(m.resolve(x)),
    registry.may_change: lambda m, x: library_objects.may_change(m, m.resolve(x)),
    registry.sharing: lambda m, made, original: arrays.sharing(m, made, original),
    registry.unsupported: lambda m, reason, remedy="": m.refuse(reason, remedy or "Do without it."),
    prelude.refill: lambda m, xs, new: containers.resize(m, xs, m.get(new)),
    prelude.constant_order: lambda m, *args: calls.fold(m, prelude.constant_order, args),
}


@intrinsic(pow)
def _pow(m: Machine, base: Value, exp: Value, mod: Value = None) -> Value:
    if mod is None:
        return operators.binary(m, "pow", base, exp)
    operands = [indexing.as_integer(m, x) for x in (base, exp, mod)]
    if is_constant(tuple(operands)):
        return calls.fold(m, pow, operands)
    return opaque.call(m, python.CONSTANT_CALL, pow, operands, INT)


@intrinsic(prelude.extreme_of)
def _extreme_of(
    m: Machine, pairwise: Op, beats: Callable[[Any, Any], bool], best: Value, item: Value
) -> Value:
    if is_constant(best) and is_constant(item):
        return item if beats(item, best) else best
    types = arrays.type_of(best), arrays.type_of(item)
    apart = widening.join_request(Strategy.EXACT_BRANCH.at(m.site), *types)
    if apart in m.strategies:
        wins = operators.truth(m, calls.call(m, beats, [item, best]))
        return control.branch(m, wins, lambda: item, lambda: best)
    kind: Any = join(*types)
    result = arrays.apply(m, pairwise, *(dynamic_lists.convert(m, x, kind) for x in (best, item)))
    widening.merged(m, expect(Var, result), (best, item), apart)
    return result


@intrinsic(prelude.key_columns)
def _key_columns(m: Machine, keys: Cell) -> Value:
    if is_unknown(keys):
        return None
    held = m.listed(keys)
    items = [held.pattern] if isinstance(held, Columns) else list(held)
    if items and type(items[0]) is Frozen and items[0].kind == dynamic_lists.ROW:
        items = [items[0].content]
    rows = [item if type(item) is tuple else (item,) for item in items]

    def is_real(leaf: Value) -> bool:
        kind = arrays.type_of(leaf) if type(leaf) is Var or is_number(leaf) else None
        kind = kind.item if isinstance(kind, ListOf) else kind
        return isinstance(kind, Array) and kind.rank == 0 and kind.kind in "bif"

    if len(set(map(len, rows))) != 1 or not rows[0] or not all(is_real(x) for r in rows for x in r):
        return None
    if isinstance(held, Columns):
        columns: Iterable[Value] = (dynamic_lists.of_list(m, column) for column in rows[0])
    else:
        columns = zip(*rows, strict=True)
    return tuple(calls.call(m, np.array, [column]) for column in columns)


@intrinsic(rt.sorted_order)
def _sorted_order(m: Machine, keys: Value, reverse: Value) -> Value:
    operands, kind = opaque.reify(m, (keys, reverse)), Array(np.dtype(np.intp), 1)
    return arrays.wrap(m, opaque.call(m, python.CONSTANT_CALL, rt.sorted_order, operands, kind))


@intrinsic(prelude.rounded)
def _rounded(m: Machine, x: Value, digits: Value) -> Value:
    x = scalar(m, x)
    if is_constant(x) and is_constant(digits):
        return calls.fold(m, round, [x, digits])
    return opaque.call(m, python.CONSTANT_CALL, round, [x, digits], arrays.type_of(x))


# Numbers


def scalar(m: Machine, x: Value) -> Value:
    """A value where Python wants one number."""
    if is_unknown(x):
        return opaque.operate(m, float, [x], PYTHON_NUMBERS[float])
    if is_cell(x, "object") or special_methods.overrides(m, x, "float"):
        return special_methods.special(m, x, "float")
    if not is_array(x):
        m.throw(TypeError(f"must be a real number, not {opaque.describe(m, x)}"))
    rank = arrays.type_of(x).rank
    return arrays.read(m, x if rank == 0 else calls.call(m, prelude.only_element, [x, TypeError]))


def _number(cls: type, m: Machine, x: Value = 0) -> Value:
    if is_constant(x):
        return calls.fold(m, cls, [x])
    if cls is bool:
        x = operators.truth(m, x)
    elif is_unknown(x):
        return opaque.operate(m, cls, [x], PYTHON_NUMBERS[cls])
    elif special_methods.defines(m, x, cls.__name__):
        x = special_methods.special(m, x, cls.__name__)
    x = scalar(m, x)
    if type(x) is not Var:
        return cls(x)
    return x if x.type == PYTHON_NUMBERS[cls] else m.emit(TO_PYTHON, x, cls)


INTRINSICS |= {cls: functools.partial(_number, cls) for cls in (bool, int, float)}


@intrinsic(complex)
def _complex(m: Machine, real: Value = 0, imag: Value = None) -> Value:
    if is_constant(real) and is_constant(imag):
        return calls.fold(m, complex, [real] if imag is None else [real, imag])
    if all(is_array(x) and arrays.type_of(x).kind in "bif" for x in (real, imag)):
        return m.emit(COMPLEX, _number(float, m, real), _number(float, m, imag))
    if imag is not None:
        real = operators.binary(m, "add", real, operators.binary(m, "mul", 1j, imag))
    return _number(complex, m, real)


# Iterators and containers


@intrinsic(range)
def _range(m: Machine, *args: Value) -> Value:
    bounds = [dynamic_lists.convert(m, indexing.as_integer(m, arg), INT) for arg in args]
    if all(type(bound) is int for bound in bounds):
        return calls.fold(m, range, bounds)
    return Lazy("range", (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3])


def _iterator(m: Machine, kind: str, *parts: Value) -> Lazy:
    return Lazy(kind, (m.variable(0), *parts))


def _iterable(m: Machine, x: Value) -> Value:
    """The value, after the check that Python makes as soon as it asks for an iterator."""
    x = tables.as_items(m, m.resolve(x))
    if is_array(x) and arrays.type_of(x).rank is None:
        calls.call(m, prelude.check_iterable, [x])
    elif is_array(x) or is_constant(x) or is_cell(x, "object") or type(x) is Closure:
        if not can_iterate(m, x):
            m.throw(TypeError(f"{opaque.describe(m, x)} is not iterable"))
    return x


def can_iterate(m: Machine, x: Value) -> bool:
    if is_array(x):
        return bool(arrays.type_of(x).rank)
    cls = x.cls if is_cell(x, "object") and not objects.is_stand_in(x) else objects.class_of(m, x)
    return any(objects.has_member(m, cls, name) for name in ("__iter__", "__getitem__"))


def _length_now(m: Machine, x: Value) -> Value:
    """`reversed` starts at the end that a list has when it is called."""
    return containers.length(m, x) if is_cell(m.resolve(x), "list") else None


_ITERATORS: dict[Any, Any] = {
    zip: lambda m, *parts, strict=False: _iterator(
        m, "zip", static.static(m, strict), *(_iterable(m, part) for part in parts)
    ),
    enumerate: lambda m, iterable, start=0: _iterator(
        m, "enumerate", _iterable(m, iterable), start
    ),
    itertools.cycle: lambda m, x: _iterator(m, "cycle", iteration.gathered(m, x)),
    itertools.count: lambda m, start=0, step=1: _iterator(m, "count", start, step),
    itertools.repeat: lambda m, x, times=None: _iterator(m, "repeat", x, times),
}
INTRINSICS |= _ITERATORS


@intrinsic(reversed)
def _reversed(m: Machine, x: Value) -> Value:
    if iteration.is_unknown_iterable(x):  # a Series, for one, goes by its labels
        return opaque.operate(m, reversed, [x])
    if special_methods.defines(m, x, "reversed"):
        return special_methods.special(m, x, "reversed")
    return _iterator(m, "reversed", x, _length_now(m, x))


@intrinsic(iter)
def _iter(m: Machine, x: Value) -> Value:
    if iteration.is_unknown_iterable(x):
        return opaque.operate(m, iter, [x])
    if special_methods.defines(m, x, "iter"):
        return special_methods.special(m, x, "iter")
    is_iterator = type(x) is Stream or is_lazy(x, *iteration.ITERATORS)
    return x if is_iterator else _iterator(m, "iter", _iterable(m, x))


@intrinsic(next)
def _next(m: Machine, it: Value, default: Value = NOTHING) -> Value:
    if is_unknown(it):
        return opaque.operate(m, next, [it] if default is NOTHING else [it, default])
    if is_cell(it, "object") and default is NOTHING:
        return special_methods.special(m, it, "next")
    if type(it) is not Lazy:
        return calls.call(m, prelude.first_item, [it, default])
    if not is_lazy(it, *iteration.ITERATORS):
        m.refuse("`next` of this is not supported.", "Use `iter(a.ravel())` for `a.flat`.", True)
    position, items = m.get(it.parts[0]), sequences.of_iterator(m, it)

    def take() -> Value:
        m.set(it.parts[0], operators.binary(m, "add", position, 1))
        return items.get(position)

    more = True if items.length is None else operators.compare(m, "lt", position, items.length)
    return control.branch(m, more, take, lambda: calls.call(m, prelude.first_item, [(), default]))


@intrinsic(list)
def _list(m: Machine, x: Value = ()) -> Value:
    if iteration.is_unknown_iterable(x):
        return opaque.operate(m, list, [x], Opaque(list))
    made, held = containers.new_list(m), m.get(x) if is_cell(x, "list") else None
    if type(made) is Cell and type(held) is Columns and not dynamic_lists.holds_objects(held):
        m.heap[made] = replace(held, items=m.cell("items", None), version=object())
        return made
    iteration.each(m, x, lambda item: containers.append(m, made, item), few=64)
    return made


@intrinsic(tuple)
def _tuple(m: Machine, x: Value = ()) -> Value:
    if is_unknown(x):
        is_shape = getattr(m.definers.get(x), "op", None) is SHAPE
        return x if is_shape else opaque.operate(m, tuple, [x], Opaque(tuple))
    return tuple(containers.items(m, x))
