"""Rewrites of single nodes. Each gives the node's value in a simpler form, or `None`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from transpile.ir import Array, Builder, Node, Op, Operand, Var, array_type, sizes, type_of
from transpile.ir.nodes import frozen
from transpile.ir.types import INT
from transpile.ops.elementwise import (
    ADD,
    CAST,
    DIVIDE,
    MULTIPLY,
    NEGATIVE,
    NOT,
    OVER,
    POWER,
    SUBTRACT,
    TIMES,
    TO_PYTHON,
    WHERE,
)
from transpile.ops.indexing import ADD_AT, GETITEM, LAST_WRITES, SETITEM, is_integer, may_repeat
from transpile.ops.lists import APPEND, LIST_GET, NEW_LIST, POP, STACK_LIST
from transpile.ops.products import MATMUL
from transpile.ops.python import CONSTANT_CALL, Named
from transpile.ops.reductions import SUM
from transpile.ops.registry import OPS
from transpile.ops.shapes import (
    BROADCAST_TO,
    COPY,
    DIM,
    LIKE,
    RESHAPE,
    SHAPE,
    STACK,
    TRANSPOSE,
    UNBROADCAST,
    axes_of,
)
from transpile.ops.sizes import materialize

if TYPE_CHECKING:
    from transpile.optimize.simplifier import Simplifier

RULES: dict[Op, list[Callable[..., Operand]]] = defaultdict(list)


def rule(*ops: Op) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        for op in ops:
            RULES[op].append(function)
        return function

    return register


def rewrite(s: Simplifier, node: Node) -> Operand:
    if node.op.elementwise and not node.origin.backward and _has_unknown_dtype(node):
        return None  # `x * 1.0` may be what makes floats of integers
    general = [_on_integers] * (node.op.value is not None and node.result.type == INT)
    general += [_on_constants, _through_broadcast] * (
        node.op.elementwise and len(node.results) == 1
    )
    for attempt in (*RULES.get(node.op, ()), *general):
        found = attempt(s, node, *node.args)
        if found is not None and (
            type(found) is tuple or (found := _retyped(s, found, node)) is not None
        ):
            return found
    return None


def _has_unknown_dtype(node: Node) -> bool:
    return any(isinstance(v.type, Array) and v.type.dtype is None for v in node.results)


def _retyped(s: Simplifier, x: Operand, node: Node) -> Operand:
    have, want = type_of(x), node.result.type
    if have == want or not isinstance(want, Array) or node.op is COPY:
        return x
    if not isinstance(have, Array) or have.rank != want.rank or want.dtype is None or want.weak:
        return None
    return None if node.op is CAST else s.emit(CAST, x, want.dtype)


def is_value(x: Operand, number: float) -> bool:
    return type(x) is not Var and isinstance(type_of(x), Array) and bool(x == number)


def _shape_source(s: Simplifier, x: Operand) -> Operand:
    """The first array that has this one's shape for a reason that holds at any rank."""
    while type(x) is Var and (node := s.definers.get(x)) is not None:
        if node.op in (BROADCAST_TO, UNBROADCAST, LIKE) and (
            given := s.definer(node.args[1], SHAPE)
        ):
            x = given.args[0]
            continue
        arrays = (
            {_shape_source(s, v) for v in node.operands if getattr(v.type, "rank", 0) != 0}
            if node.op.elementwise
            else ()
        )
        return arrays.pop() if len(arrays) == 1 else x
    return x


def _has_shape(s: Simplifier, x: Operand, shape: Any) -> bool:
    if type(shape) is Var:
        given = s.definer(shape, SHAPE)
        return given is not None and _shape_source(s, given.args[0]) is _shape_source(s, x)
    return s.facts.shape(x) == tuple(map(s.facts.value, shape))


def _same_shape(s: Simplifier, x: Operand, y: Operand) -> bool:
    if s.facts.shape(x) is None:
        return _shape_source(s, x) is _shape_source(s, y)
    return s.facts.shape(x) == s.facts.shape(y)


def sum_to(b: Builder, x: Operand, have: Any, want: Any) -> Operand:
    """`x` summed from one shape to another, if the axes that were stretched are known."""
    if want == ():
        return x if array_type(x).rank == 0 else b.emit(SUM, x)
    if (dtype := array_type(x).dtype) is not None and dtype.itemsize == 2 and have != want:
        return None  # NumPy's sum over rows would stall in half precision
    if have is None or want is None or len(have) < len(want):
        return None
    extra = len(have) - len(want)
    if any(m != n and n != 1 for m, n in zip(have[extra:], want, strict=True)):
        return None
    ones = tuple(k for k, n in enumerate(want) if n != have[extra + k])
    if extra:
        x = b.emit(SUM, x, axis=0 if extra == 1 else tuple(range(extra)))
    return b.emit(SUM, x, axis=ones[0] if len(ones) == 1 else ones, keepdims=True) if ones else x


def _on_integers(s: Simplifier, node: Node, *args: Operand) -> Operand:
    value = s.facts.value(node.result)
    if isinstance(value, int):
        return value
    return next((x for x in args if type_of(x) == INT and s.facts.value(x) == value), None)


def _on_constants(s: Simplifier, node: Node, *args: Operand) -> Operand:
    if node.operands or node.op.function is None:
        return None
    try:
        with np.errstate(all="raise"):
            value = node.op(*args)
    except (ArithmeticError, ValueError, TypeError):
        return None
    value = value[()] if isinstance(value, np.ndarray) else value
    readable = len(str(value)) <= 9 or node.op in (CAST, TO_PYTHON, NEGATIVE)
    return value if readable and type_of(value) == node.result.type else None


def _through_broadcast(s: Simplifier, node: Node, *args: Operand) -> Operand:
    """Work on the small array, and leave the stretching to NumPy or until afterwards."""
    for k, x in enumerate(args):
        if (inner := s.definer(x, BROADCAST_TO)) is None or array_type(inner.args[0]).weak:
            continue
        small = [*args[:k], inner.args[0], *args[k + 1 :]]
        others = [a for j, a in enumerate(args) if j != k and getattr(type_of(a), "rank", 0) != 0]
        if not others:
            return s.emit(BROADCAST_TO, s.emit(node.op, *small), inner.args[1])
        shapes = [s.facts.shape(a) for a in small]
        known = None not in shapes and s.facts.broadcast(*shapes) == s.facts.shape(node.result)
        if known or any(_has_shape(s, a, inner.args[1]) for a in others):
            return s.emit(node.op, *small)
    return None


@rule(COPY)
def _copy(s: Simplifier, node: Node, x: Operand) -> Operand:
    return x


@rule(DIM)
def _size(s: Simplifier, node: Node, x: Var, axis: int) -> Operand:
    """A size by its first cause, so that no array is computed only to be measured."""
    size = (s.facts.shape(x) or {axis: None})[axis]
    if size is None or sizes.is_undefined(size):
        return None
    for v in sizes.variables_of(size):
        if s.mapping.get(v, v) is x:
            return None
    return materialize(s, size) if len(sizes.variables_of(size)) <= 6 else None


@rule(SHAPE)
def _shape(s: Simplifier, node: Node, x: Var) -> Operand:
    source = _shape_source(s, x)
    return None if source is x else s.emit(SHAPE, source)


@rule(
    OPS[np.equal],
    OPS[np.not_equal],
    OPS[np.less],
    OPS[np.greater],
    OPS[np.less_equal],
    OPS[np.greater_equal],
)
def _compare_sizes(s: Simplifier, node: Node, a: Operand, b: Operand) -> Operand:
    m, n = s.facts.value(a), s.facts.value(b)
    if m is None or n is None or not isinstance(m - n, int):
        return None
    return node.op(m - n, 0)


@rule(ADD)
def _add(s: Simplifier, node: Node, a: Operand, b: Operand) -> Operand:
    for zero, x in ((a, b), (b, a)):
        clears_sign = array_type(x).kind in "fc" and not node.origin.backward  # of -0.0
        if is_value(zero, 0) and not clears_sign:
            return x
    if array_type(node.result).kind in "fc":
        if a is b and node.origin.backward:
            return s.emit(MULTIPLY, 2, a)
        for x, y in ((a, b), (b, a)):
            if inner := s.definer(y, NEGATIVE):
                return s.emit(SUBTRACT, x, inner.args[0]) if array_type(y).kind in "fc" else None
    return None


@rule(SUBTRACT)
def _subtract(s: Simplifier, node: Node, a: Operand, b: Operand) -> Operand:
    if is_value(b, 0):
        return a
    inner = s.definer(b, NEGATIVE)
    return s.emit(ADD, a, inner.args[0]) if inner and array_type(b).kind in "fc" else None


@rule(MULTIPLY)
def _multiply(s: Simplifier, node: Node, a: Operand, b: Operand) -> Operand:
    for x, y in ((a, b), (b, a)):
        if is_value(x, 1):
            return y
        if not node.origin.backward or array_type(y).kind not in "fc":
            continue
        if isinstance(x, int | float | np.floating) and x < 0:
            return s.emit(NEGATIVE, s.emit(MULTIPLY, -x, y))
        inner = s.definer(y, MULTIPLY) if type(x) is not Var else None
        if inner and inner.operands == inner.args[1:] and inner.origin.backward:
            return s.emit(MULTIPLY, s.emit(MULTIPLY, x, inner.args[0]), inner.args[1])
        if isinstance(x, np.floating) and x.dtype == np.float64 and type_of(y) == node.result.type:
            return s.emit(MULTIPLY, float(x), y)
    return None


@rule(MULTIPLY, TIMES)
def _halved_and_doubled(s: Simplifier, node: Node, g: Operand, slope: Operand) -> Operand:
    """`d / r * x` for `0.5 * d / r * (2 * x)`, which is the cotangent of a norm."""
    doubled = s.definer(slope, MULTIPLY) if node.origin.backward else None
    if doubled is None or not is_value(doubled.args[0], 2) or not doubled.origin.backward:
        return None
    if type_of(doubled.args[1]) != type_of(slope) or (whole := _twice_of(s, g)) is None:
        return None
    return s.emit(node.op, whole, doubled.args[1])


def _twice_of(s: Simplifier, x: Operand) -> Operand:
    """`2 * x`, if that only takes leaving out a half."""
    made = s.definer(x, MULTIPLY, DIVIDE, OVER, GETITEM, BROADCAST_TO, NEGATIVE)
    if made is None or not made.origin.backward:
        return None
    if made.op is MULTIPLY:
        half, whole = made.args
        return whole if is_value(half, 0.5) and type_of(whole) == type_of(x) else None
    first = made.args[0]
    whole = type(first)(1) if is_value(first, 0.5) else _twice_of(s, first)
    return None if whole is None else s.emit(made.op, whole, *made.args[1:])


@rule(MULTIPLY, TIMES)
def _scale_the_smaller(s: Simplifier, node: Node, g: Operand, slope: Operand) -> Operand:
    """`2 * g * x` for `g * (2 * x)`, where `g` is stretched over `x`."""
    inner = s.definer(slope, MULTIPLY)
    if not (
        inner and inner.origin.backward and type(g) is Var and inner.operands == inner.args[1:]
    ):
        return None
    factor, x = inner.args
    small, large = s.facts.shape(g), s.facts.shape(x)
    if (
        None in (small, large)
        or type_of(x) != node.result.type
        or not array_type(g).has(x.type.dtype)
    ):
        return None
    stretched = sum(n != 1 for n in small) < sum(n != 1 for n in large)
    plain = array_type(g).kind == "f" and 1 < abs(factor) < 10  # so that it hardly overflows
    return s.emit(node.op, s.emit(MULTIPLY, factor, g), x) if stretched and plain else None


@rule(MULTIPLY, DIVIDE, TIMES, OVER, MATMUL)
def _sign_outwards(s: Simplifier, node: Node, a: Operand, b: Operand) -> Operand:
    """So that a sum can absorb the sign."""
    for k, x in enumerate((a, b)):
        if (
            node.origin.backward
            and (inner := s.definer(x, NEGATIVE))
            and array_type(x).kind in "fc"
        ):
            return s.emit(
                NEGATIVE, s.emit(node.op, *((inner.args[0], b) if k == 0 else (a, inner.args[0])))
            )
    return None


@rule(DIVIDE, POWER)
def _by_one(s: Simplifier, node: Node, a: Operand, b: Operand) -> Operand:
    if node.op is POWER and is_value(b, 0) and array_type(node.result).rank == 0:
        return 1
    return a if is_value(b, 1) else None


@rule(TIMES, OVER)
def _unguarded(s: Simplifier, node: Node, a: Operand, b: Operand) -> Operand:
    """A finite constant other than zero needs no guard, and gives the other side none."""
    if any(type(x) is not Var and x != 0 and np.isfinite(np.asarray(x)) for x in (a, b)):
        strong = not (array_type(a).weak and array_type(b).weak)
        return s.emit(MULTIPLY if node.op is TIMES else DIVIDE, a, b) if strong else None
    return 0 if is_value(a, 0) or (node.op is TIMES and is_value(b, 0)) else None


@rule(NEGATIVE, NOT)
def _twice(s: Simplifier, node: Node, x: Operand) -> Operand:
    inner = s.definer(x, node.op)
    return inner.args[0] if inner and array_type(inner.args[0]).kind == array_type(x).kind else None


@rule(CAST, TO_PYTHON)
def _cast(s: Simplifier, node: Node, x: Operand, kind: Any) -> Operand:
    if type_of(x) == node.result.type and array_type(x).dtype is not None:
        return x
    inner = s.definer(x, CAST, TO_PYTHON)
    if inner and inner.op is node.op and inner.args[1] is kind:
        return x
    if array_type(node.result).kind in "iu" and not array_type(node.result).has(np.int64):
        return None  # Python's integer raises where NumPy's wraps around
    lossless = inner and array_type(x).has(array_type(inner.args[0]).dtype)
    return s.emit(node.op, inner.args[0], kind) if lossless else None


@rule(CAST)
def _cast_constants(s: Simplifier, node: Node, x: Operand, dtype: Any) -> Operand:
    """`np.array([1.0, 0.0])` for `np.array([1, 0]).astype(float)`."""
    inner = s.definer(x, STACK)
    if inner is None or inner.operands or array_type(node.result).kind != "f":
        return None
    if array_type(x).kind not in "bi" or dtype != np.float64:
        return None
    return s.emit(STACK, [float(item) for item in inner.args[0]])


@rule(WHERE)
def _where(s: Simplifier, node: Node, test: Operand, a: Operand, b: Operand) -> Operand:
    filled = s.definer(test, BROADCAST_TO)
    truth = filled.args[0] if filled else test
    if type(truth) is Var:
        return None
    chosen, shape = a if truth else b, s.facts.shape(node.result)
    if _same_shape(s, chosen, node.result):
        return chosen
    if not filled or shape is None or (dtype := array_type(node.result).dtype) is None:
        return None
    if any(sizes.is_undefined(n) or node.result in sizes.variables_of(n) for n in shape):
        return None
    whole = tuple(materialize(s, n) for n in shape)
    return s.emit(BROADCAST_TO, s.emit(CAST, chosen, dtype), whole)


@rule(BROADCAST_TO, UNBROADCAST, RESHAPE, LIKE)
def _no_change(s: Simplifier, node: Node, x: Operand, shape: Any, *name: str) -> Operand:
    is_flat = node.op is RESHAPE and array_type(x).rank == 1 and frozen(shape) == frozen((-1,))
    if is_flat or _has_shape(s, x, shape):
        return x
    if node.op in (BROADCAST_TO, RESHAPE) and (inner := s.definer(x, node.op)):
        return s.emit(node.op, inner.args[0], shape)
    inner = s.definer(x, BROADCAST_TO)
    if (
        node.op is RESHAPE
        and node.origin.backward
        and inner
        and array_type(inner.args[0]).rank == 0
        and all(type(n) is Var or n >= 0 for n in ([] if type(shape) is Var else shape))
    ):
        return s.emit(BROADCAST_TO, inner.args[0], shape)
    return None


@rule(UNBROADCAST)
def _unbroadcast(s: Simplifier, node: Node, x: Operand, shape: Any) -> Operand:
    if type(shape) is Var:
        return None
    if inner := s.definer(x, NEGATIVE):
        return s.emit(NEGATIVE, s.emit(UNBROADCAST, inner.args[0], shape))
    if inner := s.definer(x, UNBROADCAST):
        return s.emit(UNBROADCAST, inner.args[0], shape)
    return sum_to(s, x, s.facts.shape(x), tuple(map(s.facts.value, shape)))


@rule(SUM)
def _sum(s: Simplifier, node: Node, x: Operand) -> Operand:
    if node.origin.backward and (inner := s.definer(x, NEGATIVE)):
        return s.emit(NEGATIVE, s.emit(SUM, inner.args[0], **node.kwargs))
    inner = s.definer(x, BROADCAST_TO) if node.origin.backward and not node.kwargs else None
    if inner and array_type(inner.args[0]).rank == 0 and type(inner.args[1]) is tuple:
        return reduce(lambda total, n: s.emit(MULTIPLY, total, n), inner.args[1], inner.args[0])
    return x if array_type(x).rank == 0 or node.kwargs.get("axis") == () else None


@rule(SUM)
def _sum_of_one(s: Simplifier, node: Node, x: Operand) -> Operand:
    shape = s.facts.shape(x)
    if not shape or not node.origin.backward or array_type(x).kind not in "fc":
        return None
    axes = axes_of(node.kwargs.get("axis"), len(shape))
    if any(shape[k] != 1 for k in axes):
        return None
    index = tuple(0 if k in axes else slice(None) for k in range(max(axes, default=-1) + 1))
    return x if node.kwargs.get("keepdims") else s.emit(GETITEM, x, index)


@rule(SUM)
def _sum_before_product(s: Simplifier, node: Node, x: Operand) -> Operand:
    """The sum of the rows of `a @ b` is the sum of the rows of `a`, times `b`."""
    inner = s.definer(x, MATMUL)
    if not (inner and inner.origin.backward and node.kwargs.get("keepdims")):
        return None
    (a, b), rank = inner.args, array_type(x).rank
    if type_of(a) != type_of(x) or (array_type(b).rank or 0) < 2 or array_type(x).kind not in "fc":
        return None
    if rank is None or rank < 2 or node.kwargs.get("axis") != rank - 2:
        return None
    return s.emit(MATMUL, s.emit(SUM, a, **node.kwargs), b)


@rule(TRANSPOSE)
def _transpose(s: Simplifier, node: Node, x: Operand, axes: Any) -> Operand:
    if axes is not None and axes == tuple(range(len(axes))):
        return x
    inner = s.definer(x, TRANSPOSE)
    if inner is None or axes is None or inner.args[1] is None:
        return None
    return s.emit(TRANSPOSE, inner.args[0], tuple(inner.args[1][k] for k in axes))


def is_everything(index: Any) -> bool:
    return all(
        part is ... or (type(part) is slice and frozen(part) == frozen(slice(None)))
        for part in index
    )


@rule(GETITEM)
def _getitem(s: Simplifier, node: Node, a: Operand, index: Any) -> Operand:
    if is_everything(index):
        return a
    inner = s.definer(a, STACK, BROADCAST_TO)
    is_typed = array_type(a).dtype is not None  # otherwise stacking may have promoted the item
    if inner and inner.op is STACK and is_typed and not inner.kwargs and type(index[0]) is int:
        items = inner.args[0]
        if -len(items) <= index[0] < len(items) and all(
            p is ... or p is None or type(p) is slice or is_integer(p) for p in index
        ):
            item = items[index[0]]
            return s.emit(GETITEM, item, index[1:]) if array_type(item).rank else item
    if (
        inner
        and inner.op is BROADCAST_TO
        and node.origin.backward
        and array_type(inner.args[0]).rank == 0
    ):
        shape = s.facts.shape(node.result)
        if shape is not None and not any(
            sizes.is_undefined(n) or node.result in sizes.variables_of(n) for n in shape
        ):
            return s.emit(BROADCAST_TO, inner.args[0], tuple(materialize(s, n) for n in shape))
    return None


@rule(GETITEM)
def _item_of_row(s: Simplifier, node: Node, a: Operand, index: Any) -> Operand:
    inner = s.definer(a, GETITEM) if node.origin.backward else None
    if inner and inner.origin.backward and all(type(k) is int for k in (*inner.args[1], *index)):
        return s.emit(GETITEM, inner.args[0], (*inner.args[1], *index))
    return None


@rule(GETITEM)
def _sign_past_new_axes(s: Simplifier, node: Node, a: Operand, index: Any) -> Operand:
    inner = s.definer(a, NEGATIVE) if node.origin.backward else None
    if inner and inner.origin.backward and is_everything([k for k in index if k is not None]):
        return s.emit(NEGATIVE, s.emit(GETITEM, inner.args[0], index))
    return None


def _whole_shape(s: Simplifier, a: Var) -> Operand:
    rank = array_type(a).rank
    return s.emit(SHAPE, a) if rank is None else tuple(s.emit(DIM, a, k) for k in range(rank))


def fits_in_place(node: Node) -> bool:
    """`a[:] = a + b` drops leading axes of size 1, where `a += b` raises."""
    ranks = array_type(node.args[0]).rank, array_type(node.result).rank
    return None in ranks or ranks[0] == ranks[1]


@rule(SETITEM)
def _setitem(s: Simplifier, node: Node, a: Var, index: Any, value: Operand) -> Operand:
    everything, dtype = is_everything(index), array_type(a).dtype
    inner = s.definer(value, ADD, SUBTRACT)
    if inner and array_type(value).has(dtype) and not may_repeat(index) and fits_in_place(inner):
        if (everything and inner.args[0] is a) or _is_read(s, inner.args[0], a, index):
            if inner.op is ADD or array_type(inner.args[1]).kind in "fc":
                step = inner.args[1] if inner.op is ADD else s.emit(NEGATIVE, inner.args[1])
                return s.emit(ADD_AT, a, index, step)
    if (
        everything
        and dtype is not None
        and (array_type(value).rank == 0 or _same_shape(s, a, value))
    ):
        if array_type(value).kind != "c" or array_type(a).kind == "c":
            return s.emit(BROADCAST_TO, s.emit(CAST, value, dtype), _whole_shape(s, a))
    return None


@rule(ADD_AT)
def _add_at(s: Simplifier, node: Node, a: Var, index: Any, value: Operand) -> Operand:
    if node.origin.backward and (is_value(value, 0) or _is_zeros(s, value)):
        return a
    inner = s.definer(value, BROADCAST_TO)
    if inner and node.origin.backward:
        return s.emit(ADD_AT, a, index, inner.args[0])
    if is_everything(index) and (
        array_type(a).rank == 0 or _is_zeros(s, a) and _same_shape(s, a, value)
    ):
        return s.emit(ADD, a, value)
    return None


@rule(ADD_AT)
def _add_to_cleared(s: Simplifier, node: Node, a: Var, index: Any, value: Operand) -> Operand:
    """The cotangent of `a[index] *= x` and the like is cleared there, and then added to."""
    cleared = s.definer(a, SETITEM) if node.origin.backward else None
    if not cleared or not is_value(cleared.args[2], 0) or frozen(cleared.args[1]) != frozen(index):
        return None
    whole, chosen = cleared.args[0], s.definer(value, WHERE)
    if not may_repeat(index):
        return whole if _is_read(s, value, whole, index) else s.emit(SETITEM, whole, index, value)
    last = chosen and s.definer(chosen.args[0], LAST_WRITES)
    if last and frozen(last.args[1]) == frozen(index) and is_value(chosen.args[2], 0):
        return whole if _is_read(s, chosen.args[1], whole, index) else None
    return None


def _is_read(s: Simplifier, x: Operand, whole: Operand, index: Any) -> bool:
    """Whether it is `whole[index]`."""
    read = s.definer(x, GETITEM)
    return read is not None and read.args[0] is whole and frozen(read.args[1]) == frozen(index)


def _is_zeros(s: Simplifier, x: Operand) -> bool:
    inner = s.definer(x, BROADCAST_TO)
    return inner is not None and is_value(inner.args[0], 0)


@rule(POP)
def _pop(s: Simplifier, node: Node, xs: Var) -> Operand:
    inner = s.definer(xs, APPEND)
    return inner.args if inner else None


@rule(LIST_GET, STACK_LIST)
def _known_list(s: Simplifier, node: Node, xs: Var, *index: Operand) -> Operand:
    inner = s.definer(xs, NEW_LIST)
    items = inner.args[0] if inner else []
    if not index:
        return s.emit(STACK, items) if items else None
    return (
        items[index[0]] if type(index[0]) is int and -len(items) <= index[0] < len(items) else None
    )


@rule(CONSTANT_CALL)
def _positions(s: Simplifier, node: Node, function: Operand, *args: Operand) -> Operand:
    """`np.nonzero(a)[0]`, where that is the only item, is `np.flatnonzero(a)`."""
    whole = s.definer(args[0], CONSTANT_CALL) if len(args) == 2 else None
    if (
        whole is None
        or function != Named("operator", "getitem")
        or whole.args[0] != Named("numpy", "nonzero")
    ):
        return None
    if array_type(whole.args[1]).rank != 1 or args[1] != 0:
        return None
    call = Named("numpy", "flatnonzero"), whole.args[1]
    return s.node(CONSTANT_CALL, call, [node.result.twin()])[0]
