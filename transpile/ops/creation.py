"""Making arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from transpile.ir import Array, Op, array_type, sizes
from transpile.ir.types import promote
from transpile.ops.elementwise import CAST
from transpile.ops.registry import compile_time, defines, method, static, unsupported
from transpile.ops.shapes import BROADCAST_TO, as_shape


def _c_order(order: Any) -> None:
    if static(order) == "F":
        unsupported("arrays in Fortran order are not supported.", "Leave out order='F'.")


@defines(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Any:
    if static(order) == "F":
        return np.copy(BROADCAST_TO(np.asarray(fill_value, dtype), as_shape(shape)).T).T
    return np.copy(BROADCAST_TO(np.asarray(fill_value, dtype), as_shape(shape)))


@defines(np.zeros, np.empty)  # zeros keep what is never written from making warnings
def zeros(shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    return full(shape, 0, float if dtype is None else dtype, order)


@defines(np.ones)
def ones(shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    return full(shape, 1, float if dtype is None else dtype, order)


@defines(np.full_like)
def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: Any = True,
    shape: Any = None,
) -> Any:
    _c_order(order)
    a = np.asarray(a)
    value = np.asarray(fill_value, a.dtype if dtype is None else dtype)
    return BROADCAST_TO(value, a.shape if shape is None else as_shape(shape))


@defines(np.zeros_like, np.empty_like)
def zeros_like(
    a: Any, dtype: Any = None, order: Any = "K", subok: Any = True, shape: Any = None
) -> Any:
    return full_like(a, 0, dtype, order, subok, shape)


@defines(np.ones_like)
def ones_like(
    a: Any, dtype: Any = None, order: Any = "K", subok: Any = True, shape: Any = None
) -> Any:
    return full_like(a, 1, dtype, order, subok, shape)


@compile_time
def always_copies(copy: object) -> bool:
    """What the argument `copy` says. NumPy also takes an enum, in which 2 means "if needed"."""
    return getattr(copy, "value", copy) == 1


@defines(np.array, aliasing=True)
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: Any = True,
    order: Any = "K",
    subok: Any = False,
    ndmin: Any = 0,
) -> Any:
    a = np.asarray(object, dtype)
    if static(ndmin) and a.ndim < ndmin:
        a = a[(None,) * (static(ndmin) - a.ndim)]
    return np.copy(a, order) if always_copies(copy) else np.asarray(a, order=order)


@method("copy")
def copy(a: Any, order: Any = "C") -> Any:
    return np.copy(a, order)


@method("fill")
def fill(a: Any, value: Any) -> None:
    a[...] = value


def _infer_arange(*args: Any) -> Array:
    return Array(promote(*(Array(array_type(a).dtype, 0) for a in (0, *args))), 1)


def _arange_shape(facts: Any, *args: Any) -> Any:
    start, stop, step = map(facts.value, (0, *args, 1) if len(args) == 1 else (*args, 1)[:3])
    known = start is not None and stop is not None and step == 1
    return (sizes.clamp(stop - start) if known else None,)


# arange(stop) or arange(start, stop[, step]). Only its length depends on `stop`.
ARANGE = Op("np.arange", np.arange, _infer_arange, _arange_shape)
ARANGE.jvp = (
    lambda t, out, first, *rest: np.full(len(out), t if rest else 0 * t),
    lambda t, out, *args: np.zeros_like(out),
    lambda t, out, *args: t * np.arange(len(out)),
)


@defines(np.arange)
def arange(start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    if step is not None and stop is None:
        start, stop = 0, start
    if step is not None:
        made = ARANGE(0 if start is None else start, stop, step)
    elif start is None or stop is None:
        made = ARANGE(stop if start is None else start)
    else:
        made = ARANGE(start, stop)
    if dtype is None:
        return made
    if np.dtype(dtype).kind in "iu" and made.dtype.kind == "f":  # NumPy rounds the first step
        ends = CAST(made[:2], np.dtype(dtype))
        return ends[:1] + (ends[-1:] - ends[:1]) * CAST(ARANGE(len(made)), ends.dtype)
    return CAST(made, np.dtype(dtype))
