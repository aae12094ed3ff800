"""Small helpers that the definitions and rules of several families share."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from transpile.ir import Array, ListOf, Op, array_type, type_of
from transpile.ir.types import kind_of
from transpile.ops.elementwise import CAST
from transpile.ops.registry import compile_time, is_static, on_operands, static, unsupported
from transpile.ops.sampling import sampled
from transpile.ops.shapes import BROADCAST_TO, axes_of, axis_of


def constant(name: str, function: Callable[..., Any], **rules: Any) -> Op:
    """An op whose derivative is zero."""
    rules.setdefault("infer", sampled(function))
    return Op(name, function, constant=True, **rules)


def same_type(a: Any, *args: Any, **kwargs: Any) -> Array:
    return Array(array_type(a).dtype, array_type(a).rank)


def same_shape(facts: Any, a: Any, *args: Any, **kwargs: Any) -> Any:
    return facts.shape(a)


@compile_time
def kind(dtype: Any) -> str:
    """One of "b", "i", "f" and "c"."""
    return kind_of(np.dtype(dtype))


@on_operands
def is_dense(x: Any) -> bool:
    """Whether this is a number, an array or a list, and no other object."""
    return isinstance(type_of(x), Array | ListOf) or type(x) in (list, tuple)


def inexact(a):
    """As an array of floats or complex numbers."""
    a = np.asarray(a)
    return CAST(a, np.dtype(float)) if is_static(a.dtype) and kind(a.dtype) in "bi" else a


def is_foreign(a):
    """Whether the dtype is bfloat16, which NumPy's own functions do not take for a float."""
    return is_static(a.dtype) and a.dtype.kind == "V"


def floating(a):
    """As an array of what NumPy takes for floats or complex numbers."""
    a = inexact(a)
    return CAST(a, np.dtype(float)) if is_foreign(a) else a


def cast(a, dtype):
    return a if dtype is None else CAST(a, np.dtype(dtype))


def conj(a):
    """The conjugate. For real numbers it generates no code."""
    return a if is_static(np.result_type(a)) and not np.iscomplexobj(a) else np.conj(a)


def adjoint(a):
    """The conjugate transpose of each matrix."""
    return conj(a).mT


def squared(a):
    """`abs(a) ** 2`, smooth at 0."""
    return a.real**2 + a.imag**2 if np.iscomplexobj(a) else a**2


def shifted(axis):
    """The number of an example's axis in a batch."""
    return axis if axis < 0 else axis + 1


def lift(mapped, a, rank):
    """A batch whose examples have this rank, by new leading axes. A shared array stays as it is."""
    return a[:, *[None] * (rank + 1 - a.ndim)] if mapped and a.ndim <= rank else a


def aligned(mapped, arrays):
    """Arrays whose examples broadcast together, made so that their batches do."""
    rank = max([np.ndim(a) - m for m, a in zip(mapped, arrays)])
    return [lift(m, a, rank) for m, a in zip(mapped, arrays)]


def batched(mapped, a, size):
    return a if mapped else BROADCAST_TO(a, (size, *np.shape(a)))


def vector_on(v, axis, rank):
    """A vector, shaped to broadcast along one axis of an array of this rank."""
    after = rank - 1 - axis_of(axis, rank)
    return v[:, *[None] * after] if after else v


def with_size(shape, axis, size):
    axis = axis_of(axis, len(shape))
    return (*shape[:axis], size, *shape[axis + 1 :])


def flat(a):
    a = np.asarray(a)
    return a if a.ndim == 1 else a.ravel()


def last(a, *index):
    """An index for the last axes, with `...` only where there are others."""
    return index if a.ndim == len(index) else (..., *index)


def unless_float(dtype):
    """A dtype as a keyword of an op, where the default is left out."""
    return (
        None
        if dtype is None or (is_static(dtype) and np.dtype(dtype) == float)
        else np.dtype(dtype)
    )


def flat_axis(a, axis):
    """The array and its axis, where no axis means all the elements in a row."""
    a = np.asarray(a)
    if axis is None or a.ndim == 0:
        return flat(a), 0
    return a, axis_of(axis, a.ndim)


def merge_axes(a, axis):
    """The array with these axes made into one, which comes last."""
    axes = axes_of(axis, a.ndim)
    rest = [k for k in range(a.ndim) if k not in axes]
    moved = np.transpose(a, (*rest, *axes))
    if len(axes) == 1:
        return moved
    return moved.reshape(*[a.shape[k] for k in rest], math.prod([a.shape[k] for k in axes]))


def keep_axes(reduced, a, axis, keepdims):
    """A reduction of `a` with its axes put back, if that is asked for. It may have leading ones."""
    if not static(keepdims) or a.ndim == 0:
        return reduced
    return np.expand_dims(reduced, tuple([k - a.ndim for k in axes_of(axis, a.ndim)]))


def only(name, value, *allowed):
    """Refuse every value of an option but these."""
    if static(value) not in allowed:
        unsupported(f"{_keyword(name, value)} is not supported.", f"Pass {name}={allowed[0]!r}.")


@compile_time
def _keyword(name: str, value: object) -> str:
    return f"{name}={value!r}"


def unless_zero(k):
    """An offset as a keyword of an op, where 0 is left out."""
    return None if is_static(k) and k == 0 else k
