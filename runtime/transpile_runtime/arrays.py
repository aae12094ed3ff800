"""The array helpers that derivative code calls."""

from __future__ import annotations

import math
from copy import copy as shallow_copy
from typing import Any

import numpy as np


def unbroadcast(g: Any, shape: tuple[int, ...]) -> Any:
    """Sum `g` over the axes along which an array of this shape was broadcast."""
    have = getattr(g, "shape", ())
    if have == shape:
        return g
    if 0 in have:  # it may be the placeholder for a value that this path lacks
        return np.zeros_like(g, shape=shape)[()]
    extra = len(have) - len(shape)
    if extra < 0:
        return unbroadcast(g, shape[-extra:]) * np.ones(shape, np.result_type(g))
    axes = (*range(extra), *(extra + k for k, n in enumerate(shape) if n != have[extra + k]))
    if g.dtype.itemsize == 2:  # a running sum in half precision stalls at 2048
        return g.sum(axis=axes, dtype=np.float32).astype(g.dtype).reshape(shape)[()]
    return g.sum(axis=axes).reshape(shape)[()]


def or_zero(x: Any) -> Any:
    """`x`, or if it is the placeholder for a value that this path lacks, a zero to broadcast."""
    return x if x.size else np.zeros_like(x, shape=(1,) * x.ndim)


def broadcast_size(first: int, *others: int) -> int:
    """The size of an axis along which some arrays broadcast."""
    for size in others:
        if first == 1:
            first = size
    return first


def slice_length(n: int, start: int | None, stop: int | None, step: int | None) -> int:
    return len(range(n)[start:stop:step])


def position(n: int, start: int | None, stop: int | None, step: int | None, i: int) -> int:
    """Where element `i` of a slice lies in the whole."""
    return range(n)[start:stop:step][i]


def cast(x: Any, dtype: Any) -> Any:
    """`x` with that dtype. A complex number that becomes real loses its imaginary part."""
    if np.iscomplexobj(x) and np.dtype(dtype).kind not in "cb":
        x = x.real
    return (x if hasattr(x, "astype") else np.asarray(x)).astype(dtype)[()]


def in_place_result(result: Any, target: Any) -> Any:
    """What `target += ...` and the like leave: an array keeps its dtype, and a number need not."""
    if np.ndim(target) == 0:
        return result
    return result.astype(target.dtype, casting="same_kind", copy=False)


def copy(x: Any) -> Any:
    """A writable copy of an array or a list. Numbers need none."""
    if isinstance(x, dict):  # the method would lose the class of a result of SciPy's
        return shallow_copy(x)
    return x.copy() if hasattr(x, "copy") else x


def times(a: Any, b: Any) -> Any:
    """`a * b`, where a zero wins over an infinity or a NaN."""
    if isinstance(b, float):
        if isinstance(a, float):
            return a * b if a and b else np.float64(0)
        if b and math.isfinite(b):
            return a * b
    with np.errstate(invalid="ignore"):
        product = np.multiply(a, b)
    if np.count_nonzero(np.isnan(product)):
        return np.where((a == 0) | (b == 0), 0, product)[()]
    return product


def over(a: Any, b: Any) -> Any:
    """`a / b`, and zero wherever `a` is zero."""
    if isinstance(b, float):
        if isinstance(a, float):
            return (a if type(a) is np.float64 else np.float64(a)) / b if a else np.float64(0)
        if b and math.isfinite(b):
            return np.divide(a, b)
    with np.errstate(invalid="ignore"):
        quotient = np.divide(a, b)
    if np.count_nonzero(np.isnan(quotient)):
        return np.where(a == 0, 0, quotient)[()]
    return quotient


def refuse_nan(*values: Any) -> None:
    """Check what was computed with `*` and `/` in place of `times` and `over`."""
    for x in values:
        if isinstance(x, list | tuple | dict):
            refuse_nan(*(x.values() if isinstance(x, dict) else x))
        elif x != x if isinstance(x, float) else np.count_nonzero(x != x):
            raise FloatingPointError("a derivative is NaN, perhaps only for want of a guard")


def where_larger(g: Any, x: Any, y: Any) -> Any:
    """`g` where `x > y`, half of it on a tie, and zero elsewhere."""
    kept, ties = times(g, x > y), x == y
    return np.where(ties, g / 2, kept)[()] if np.count_nonzero(ties) else kept


def shared(g: Any, ties: Any, axis: Any = None) -> Any:
    """`g` in equal parts among the ties along an axis, and zero elsewhere."""
    count = ties.sum(axis=axis, keepdims=axis is not None)
    return np.where(ties, g / count.astype(np.result_type(g)), 0)


def diff_transposed(g: Any, shape: tuple[int, ...], axis: int = 0) -> Any:
    """The cotangent of `x` in `np.diff(x, axis=axis)`, where `x` has this shape."""
    total, before = np.zeros_like(g, shape=shape), (slice(None),) * axis
    total[(*before, slice(1, None))] = g
    total[(*before, slice(None, -1))] -= g
    return total


def last_writes(shape: tuple[int, ...], index: Any) -> Any:
    """Which of the values in `a[index] = values` stay, where the index repeats."""
    slots = np.empty(shape, np.intp)
    taken = slots[index]
    slots[index] = turn = np.arange(taken.size).reshape(taken.shape)
    return slots[index] == turn


def matmul_left(g: Any, a: Any, b: Any) -> Any:
    """The cotangent of `a` in `a @ b`, for any ranks."""
    if b.ndim == 2:
        return g @ b.T
    if b.ndim == 1:
        return np.expand_dims(g, -1) * b
    g = np.expand_dims(g, -2) if a.ndim == 1 else g
    return unbroadcast(g @ b.swapaxes(-1, -2), a.shape)


def matmul_right(g: Any, a: Any, b: Any) -> Any:
    """The cotangent of `b` in `a @ b`, for any ranks."""
    if a.ndim == 2:
        return a.T @ g
    if b.ndim == 1:
        return unbroadcast(np.expand_dims(g, -1) * a, b.shape)
    if a.ndim == 1:
        return a[:, None] * np.expand_dims(g, -2)
    return unbroadcast(a.swapaxes(-1, -2) @ g, b.shape)


def zeros_like_list(items: Any) -> list[Any]:
    return [zeros_like_list(x) if isinstance(x, list) else np.zeros_like(x)[()] for x in items]


def add_lists(xs: Any, ys: Any) -> list[Any]:
    return [add_lists(x, y) if isinstance(x, list) else x + y for x, y in zip(xs, ys, strict=True)]


def like(x: Any, shape: tuple[int, ...], name: str) -> Any:
    """`x`, which must have this shape."""
    if np.shape(x) != shape:
        raise ValueError(f"{name} has shape {np.shape(x)}, where {shape} is needed")
    return x


def copy_items(items: Any) -> Any:
    """A list that shares no memory with anything."""
    if not isinstance(items, list):
        return copy(items)
    return [copy_items(x) if isinstance(x, list | np.ndarray) else x for x in items]


def require_scalar(x: Any) -> None:
    """Check the result of a function under `grad`, where its type was not known beforehand."""
    if np.ndim(x) or np.iscomplexobj(x):
        raise TypeError(
            f"grad needs a function whose result is a real scalar, not {np.result_type(x)} of "
            f"shape {np.shape(x)}. Use tp.jacobian or tp.vjp for other results."
        )
