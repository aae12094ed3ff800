"""Each array op as views and loop nests. A rule takes the lowering, the node and its arguments."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from transpile.backend.loops import indexing, nests, scalars
from transpile.backend.loops.formulas import Number
from transpile.backend.loops.indexing import as_size
from transpile.backend.loops.nests import BOOL, FLOAT, INT, Apply, Index
from transpile.backend.loops.scalars import cast
from transpile.backend.loops.speculation import LARGEST, is_global, quotient
from transpile.backend.loops.views import Unsupported, View, constant, filled, over, test
from transpile.backend.python.recurrences import EACH_ROW
from transpile.definitions.numpy import rearranging
from transpile.ir import Array, Node, Op, array_type, sizes
from transpile.ir.sizes import Size
from transpile.ops import creation, products, reductions, shapes
from transpile.ops import indexing as index_ops
from transpile.ops.elementwise import POWER

if TYPE_CHECKING:
    from transpile.backend.loops.lowering import Lowering

RULES: dict[Op, Callable[..., Any]] = {}
CHEAP = {"add", "subtract", "multiply", "negative", "square", "times"}
FEW = 64  # a product with two or three fixed sizes that multiply to no more is written as loops


def rule(*ops: Op) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        RULES.update(dict.fromkeys(ops, function))
        return function

    return register


def converted(w: Lowering, view: View, dtype: Any) -> View:
    if view.dtype == dtype:
        return view
    return w.build(dtype, view.shape, lambda at: cast(w, view.at(at), Array(view.dtype, 0), dtype))


def elementwise(w: Lowering, node: Node, *args: Any) -> View:
    given = args[:1] if scalars.function_of(node.op) == "cast" else args
    if not all(isinstance(arg, View) for arg in given) or node.kwargs:
        raise Unsupported("these arguments")
    types, result = [array_type(arg) for arg in node.args[: len(given)]], array_type(node.result)
    if len(given) < len(args) and given[0].dtype == result.dtype:
        return given[0]  # type: ignore[no-any-return]
    shape = w.common_shape(*(view.shape for view in given))
    views = [view.broadcast(shape) for view in given]

    def element(at: Index) -> Any:
        return scalars.evaluate(w, node.op, [view.at(at) for view in views], types, result)

    # With one array behind it, this is cheaper to compute where it is used than to store.
    squares = node.op is POWER and type(node.args[1]) is int and node.args[1] == 2
    buffers = {view.buffer for view in given if view.shape}
    cheap = (scalars.function_of(node.op) in CHEAP or squares) and result.kind == "f"
    depth = 1 + max(view.computed for view in given)
    if cheap and depth <= 3 and len(buffers) == 1 and node.result in w.used_once:
        if all(view.shape in ((), shape) for view in given):
            return View(shape, result.dtype, element, buffers.pop(), computed=depth)
    # So is a table of smaller arrays that nothing writes, however often it is used.
    are_constant = all(buffer is not None and buffer.role == "input" for buffer in buffers)
    if cheap and depth == 1 and buffers and are_constant and w.simd:
        if all(
            view.shape.count(1) - len(view.shape) > shape.count(1) - len(shape) for view in given
        ):
            return View(shape, result.dtype, element, computed=depth)
    return w.build(result.dtype, shape, element)


@rule(index_ops.GETITEM)
def getitem(w: Lowering, node: Node, a: View, index: Any) -> View:
    return indexing.read(w, a, index)


@rule(index_ops.SETITEM, index_ops.ADD_AT)
def setitem(w: Lowering, node: Node, a: View, index: Any, value: View) -> View:
    add = node.op is index_ops.ADD_AT
    if not isinstance(value, View) or (add and a.dtype == BOOL):
        raise Unsupported("this value")
    a = w.writable(a)

    def apart(x: Any) -> Any:
        return w.copy(x) if isinstance(x, View) and x.buffer and x.buffer is a.buffer else x

    indexing.write(w, a, tuple(map(apart, index)), apart(value), array_type(node.args[2]), add)
    return a


@rule(shapes.DIM)
def dim(w: Lowering, node: Node, x: Any, axis: View) -> View:
    return filled((x[-1] if isinstance(x, tuple) else x).shape[axis.value], INT)


@rule(shapes.BROADCAST_SIZE)
def broadcast_size(w: Lowering, node: Node, m: View, n: View) -> View:
    usual, other = (m.value, n.value) if is_global(m.value) else (n.value, m.value)
    if usual == 1 or is_global(other) or not is_global(usual):
        return filled(w.meet(usual, other), INT)
    choices = w.choices.get(other, {other})
    if all(map(is_global, choices)):
        for size in choices:
            usual = w.meet(usual, size)
    else:
        w.require(test("bitwise_or", test("equal", other, usual), test("equal", other, 1)))
    return filled(usual, INT)


@rule(shapes.SLICE_LENGTH)
def slice_length(w: Lowering, node: Node, *args: Any) -> View:
    return filled(indexing.span(w, *(x and as_size(w, x) for x in args))[2], INT)


@rule(index_ops.POSITION)
def position(w: Lowering, node: Node, *args: Any) -> View:
    start, step, length = indexing.span(w, *(x and as_size(w, x) for x in args[:-1]))
    return filled(start + step * indexing.checked(w, as_size(w, args[-1]), length), INT)


@rule(shapes.COPY)
def identity(w: Lowering, node: Node, x: Any) -> Any:
    return x


@rule(shapes.LIKE)
def like(w: Lowering, node: Node, x: View, shape: Any, name: str) -> View:
    if len(x.shape) != len(shape):
        raise Unsupported("another rank")
    for n, wanted in zip(x.shape, shape, strict=True):
        w.equate(n, as_size(w, wanted))
    return x


def checked_shape(w: Lowering, shape: Any, free: Any = None) -> Index:
    result = tuple(as_size(w, n) for n in shape)
    for n in result:
        if n != free:
            w.speculation.take_natural(n)
            w.at_least(n)
    if not w.speculation.fits(math.prod(result)):
        estimate = Number(1.0, FLOAT)
        for n in result:
            estimate *= Number(cast(w, n, Array(INT, 0), FLOAT), FLOAT)
        w.require((abs(estimate) < LARGEST).expr)
    # A length that is not global is spelt as `arange` spells it, so that their loops merge.
    return tuple(n if is_global(n) or w.speculation.proves(n) else sizes.clamp(n) for n in result)


@rule(shapes.BROADCAST_TO)
def broadcast_to(w: Lowering, node: Node, x: View, shape: Any) -> View:
    if len(x.shape) > len(shape):
        raise Unsupported("too many axes")
    return w.stretch(x, checked_shape(w, shape))


@rule(shapes.UNBROADCAST)
def unbroadcast(w: Lowering, node: Node, x: View, shape: Any) -> View:
    wanted = tuple(as_size(w, n) for n in shape)
    if len(wanted) > len(x.shape):
        x = x.broadcast(wanted[: len(wanted) - len(x.shape)] + x.shape)
    extra = len(x.shape) - len(wanted)
    axes = list(range(extra))
    for k, n in enumerate(wanted, extra):
        if x.shape[k] != 1 and w.speculation.stretches(n, x.shape[k]):
            axes.append(k)
        else:
            w.equate(x.shape[k], n)
    if not axes:
        return x
    total = _sum(w, x, axes, x.dtype)
    kept = [k for k in range(len(x.shape)) if k not in axes]
    result = [1 if k in axes else x.shape[k] for k in range(extra, len(x.shape))]
    return total.reindexed(result, lambda at: [at[k - extra] for k in kept]) if result else total


def reshaped(w: Lowering, x: View, shape: Index) -> View:
    """For a shape with as many elements."""
    axes = [k for k, n in enumerate(shape) if n != 1]
    if shape == x.shape:
        return x
    if [shape[k] for k in axes] == [n for n in x.shape if n != 1]:

        def index(at: Index) -> list[Size]:
            rest = iter(axes)
            return [0 if n == 1 else at[next(rest)] for n in x.shape]

        view = x.reindexed(shape, index)
        return view if shape else w.copy(view)
    if not x.shape:
        return x.broadcast(shape)
    x = x if x.dense else w.copy(x)
    assert x.buffer is not None
    return over(x.buffer, shape) if shape else w.copy(over(x.buffer, ()))


@rule(shapes.RESHAPE)
def reshape(w: Lowering, node: Node, x: View, shape: Any) -> View:
    wanted = checked_shape(w, shape, free=-1)
    if wanted.count(-1) > 1 or 0 in wanted:
        raise Unsupported("this shape")
    if -1 in wanted:
        rest = -math.prod(wanted)
        w.at_least(rest, 1)
        free = sizes.exact_quotient(x.size, rest)
        if free is None or free * rest != x.size:
            free = quotient(x.size, sizes.clamp(rest - 1) + 1)
        wanted = tuple(free if n == -1 else n for n in wanted)
    w.equate(x.size, math.prod(wanted))
    return reshaped(w, x, wanted)


@rule(shapes.TRANSPOSE)
def transpose(w: Lowering, node: Node, x: View, _: Any) -> View:
    axes = node.args[1]
    back = [axes.index(k) for k in range(len(axes))]
    return x.reindexed([x.shape[k] for k in axes], lambda at: [at[k] for k in back])


def _part(x: View, axis: int, start: Size, count: Size) -> View:
    shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
    return x.reindexed(shape, lambda at: (*at[:axis], at[axis] + start, *at[axis + 1 :]))


@rule(shapes.STACK, shapes.CONCATENATE)
def join(w: Lowering, node: Node, arrays: Any) -> View:
    if not all(isinstance(a, View) for a in arrays):
        raise Unsupported("these arguments")
    kind = array_type(node.result)
    axis = node.kwargs.get("axis", 0) % (kind.rank or 1)
    if node.op is shapes.STACK:
        arrays = [reshaped(w, a, (*a.shape[:axis], 1, *a.shape[axis:])) for a in arrays]
    shape = list(arrays[0].shape)
    for a in arrays[1:]:
        pairs = enumerate(zip(shape, a.shape, strict=True))
        shape = [m + n if k == axis else w.equate(m, n) for k, (m, n) in pairs]
    result, start = w.empty(kind.dtype, tuple(shape)), 0
    for a in arrays:
        w.copy_into(_part(result, axis, start, a.shape[axis]), converted(w, a, kind.dtype))
        start += a.shape[axis]
    return result


@rule(rearranging.ROLL)
def roll(w: Lowering, node: Node, a: View, shift: View) -> View:
    axis, k = node.kwargs.get("axis", 0), as_size(w, shift)
    n = a.shape[axis]
    if type(k) is int and w.likely(n - abs(k)):
        k = n + k if k < 0 else k
    else:
        k = w.natural(Apply("remainder", (k, sizes.clamp(n - 1) + 1), INT), "shift")

    def source(at: Index) -> Any:
        return a.at((*at[:axis], indexing.checked(w, at[axis] - k, n), *at[axis + 1 :]))

    if axis < len(a.shape) - 1 or not w.simd:
        return w.build(a.dtype, a.shape, source)
    result = w.empty(a.dtype, a.shape)  # two plain copies vectorise, where a wrapped index does not
    for count, old, new in ((n - k, 0, k), (k, n - k, 0)):
        w.copy_into(_part(result, axis, new, count), _part(a, axis, old, count))
    return result


@rule(creation.ARANGE)
def arange(w: Lowering, node: Node, *args: View) -> View:
    given = [as_size(w, x) for x in args]
    start, stop, step = (0, *given, 1) if len(given) == 1 else (*given, 1)[:3]
    if type(step) is not int or not step or array_type(node.result).dtype != INT:
        raise Unsupported("this range")
    extent = stop - start if step > 0 else start - stop
    w.speculation.take_natural(extent)
    extent = extent if w.likely(extent) else sizes.clamp(extent)
    length = extent if abs(step) == 1 else quotient(extent + abs(step) - 1, abs(step))
    return View((length,), INT, lambda at: start + step * at[0])


def _fold(w: Lowering, x: View, axes: Any, start: Any, dtype: Any, step: Any) -> View:
    """Call `step(result, its index, x's index)` for each element of `x`."""
    kept = [k for k in range(len(x.shape)) if k not in axes]
    result = w.empty(dtype, tuple(x.shape[k] for k in kept))
    w.copy_into(result, filled(constant(start, dtype), dtype, result.shape))
    w.nest(x.shape, lambda at: step(result, tuple(at[k] for k in kept), at))
    return result


def _sum(w: Lowering, x: View, axes: Any, dtype: Any) -> View:
    # NumPy sums pairwise along the last axis, which one running float32 could not match.
    wide = dtype if dtype.kind in "fc" else INT
    if wide != INT and len(x.shape) - 1 in axes:
        wide = np.result_type(dtype, FLOAT)

    def step(result: View, place: Index, at: Index) -> None:
        w.store(result, place, cast(w, x.at(at), Array(x.dtype, 0), wide), add=True)

    return converted(w, _fold(w, x, axes, 0, wide, step), dtype)


def _extreme(w: Lowering, x: View, axes: Any, largest: bool, find: bool) -> View:
    if x.dtype.kind == "c":
        raise Unsupported("the order of complex numbers")
    if x.dtype == BOOL:
        return converted(
            w, _extreme(w, converted(w, x, INT), axes, largest, find), INT if find else BOOL
        )
    for k in axes:
        w.at_least(x.shape[k], 1)
    ends = (
        (-math.inf, math.inf)
        if x.dtype.kind == "f"
        else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    )
    if find:
        found = w.empty(INT, tuple(n for k, n in enumerate(x.shape) if k not in axes))
        w.copy_into(found, filled(0, INT, found.shape))

    def step(best: View, place: Index, at: Index) -> None:
        old, new = Number(best.at(place), x.dtype), Number(x.at(at), x.dtype)
        if find:
            better = (new > old if largest else new < old) | (new.isnan() & old.equals(old))
            here = nests.position(tuple(at[k] for k in axes), tuple(x.shape[k] for k in axes))
            w.store(found, place, Apply("where", (better.expr, here, found.at(place)), INT))
        w.store(best, place, old.apply("maximum" if largest else "minimum", new).expr)

    best = _fold(w, x, axes, ends[not largest], x.dtype, step)
    return found if find else best


@rule(
    *(reductions.SUM, reductions.ANY, reductions.ALL),
    *(reductions.AMAX, reductions.AMIN, reductions.ARGMAX, reductions.ARGMIN),
)
def reduce(w: Lowering, node: Node, x: View) -> View:
    op, dtype = node.op, array_type(node.result).dtype
    axes = sorted(shapes.axes_of(node.kwargs.get("axis"), len(x.shape)))
    if op is reductions.SUM:
        result = _sum(w, x, axes, dtype)
    elif op in (reductions.ANY, reductions.ALL):

        def step(result: View, place: Index, at: Index) -> None:
            element = cast(w, x.at(at), Array(x.dtype, 0), BOOL)
            name = "bitwise_or" if op is reductions.ANY else "bitwise_and"
            w.store(result, place, test(name, result.at(place), element))

        result = _fold(w, x, axes, op is reductions.ALL, BOOL, step)
    else:
        largest = op in (reductions.AMAX, reductions.ARGMAX)
        result = _extreme(w, x, axes, largest, op in (reductions.ARGMAX, reductions.ARGMIN))
    if node.kwargs.get("keepdims"):
        return reshaped(w, result, tuple(1 if k in axes else n for k, n in enumerate(x.shape)))
    return result


def _by_columns(x: View) -> bool:
    """Whether a matrix is next to itself in memory down its columns, and not along its rows."""
    if x.buffer is None or x.computed or len(x.shape) < 2:
        return False
    strides = x.strided().strides
    return strides[-2] == 1 and strides[-1] != 1


@rule(products.MATMUL, EACH_ROW)
def matmul(w: Lowering, node: Node, a: View, b: View, *_: View) -> View:
    return multiplied(w, a, b, array_type(node.result).dtype)


def multiplied(w: Lowering, a: View, b: View, dtype: Any) -> View:
    if dtype is None or not (dtype == INT or dtype.kind in "fc"):
        raise Unsupported("a product of this dtype")
    a, b = converted(w, a, dtype), converted(w, b, dtype)
    has_rows, has_columns = len(a.shape) > 1, len(b.shape) > 1
    inner = w.equate(a.shape[-1], b.shape[-1 - has_columns])
    batch = w.common_shape(a.shape[:-2], b.shape[:-2])
    extents = {
        "i": a.shape[-2] if has_rows else 1,
        "j": b.shape[-1] if has_columns else 1,
        "k": inner,
    }
    left, right = "ik"[not has_rows :], "kj"[: 1 + has_columns]
    outer = ("i" if has_rows else "") + ("j" if has_columns else "")
    total_dtype = dtype if outer or dtype == INT else np.result_type(dtype, FLOAT)
    result = w.empty(total_dtype, (*batch, *(extents[c] for c in outer)))
    if has_columns and not _by_columns(b):
        order = "kij" if _by_columns(a) else "ikj"
    else:
        order = "jki" if _by_columns(a) else "ijk"

    def step(at: Index) -> None:
        front, named = at[: len(batch)], dict(zip(order, at[len(batch) :], strict=True))
        factors = (
            x.broadcast((*batch, *x.shape[-len(axes) :])).at((*front, *(named[c] for c in axes)))
            for x, axes in ((a, left), (b, right))
        )
        term = cast(w, Apply("multiply", tuple(factors), dtype), Array(dtype, 0), total_dtype)
        w.store(result, (*front, *(named[c] for c in outer)), term, add=True)

    domain = (*batch, *(extents[c] for c in order))
    fixed = [n for n in extents.values() if type(n) is int]
    if 1 in fixed or dtype == INT or (len(fixed) > 1 and math.prod(fixed) <= FEW):
        w.copy_into(result, filled(constant(0, total_dtype), total_dtype, result.shape))
        w.nest(domain, step)
        return converted(w, result, dtype)
    product = result
    if len(b.shape) == 2 and batch and a.dense:  # one tall matrix
        rows = math.prod(a.shape[:-1])
        a, product = reshaped(w, a, (rows, inner)), reshaped(w, result, (rows, b.shape[1]))
        batch = ()
    stacks = [w.in_memory(x).broadcast((*batch, *x.shape[-2:])) for x in (a, b, product)]

    def multiply(at: Index) -> None:
        *factors, out = (x.reindexed(x.shape[-2:], lambda ij: at + ij).strided() for x in stacks)
        w.add(nests.Request("matmul", None, tuple(factors), (out,)))

    w.nest(batch, multiply)
    return result
