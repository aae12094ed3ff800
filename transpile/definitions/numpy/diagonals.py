"""Diagonals and triangles of matrices."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from transpile.ir import Array, Op, array_type, sizes
from transpile.ops.common import (
    cast,
    constant,
    flat,
    last,
    only,
    shifted,
    unless_float,
    unless_zero,
)
from transpile.ops.elementwise import CAST
from transpile.ops.registry import defines, is_static, static
from transpile.ops.sampling import sampled
from transpile.ops.shapes import axis_of


def _pattern(function: Any, test: Any) -> Op:
    """The op of `np.eye` or `np.tri`."""

    def shape(facts: Any, N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Any:
        return facts.value(N), facts.value(N if M is None else M)

    def expand(N, M=None, k=0, dtype=None):
        found = test(np.arange(N)[:, None] + k, np.arange(N if M is None else M))
        return CAST(found, np.dtype(dtype))

    def infer(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Array:
        return Array(np.dtype(dtype) if isinstance(dtype, np.dtype | None) else None, 2)

    op = constant(f"np.{function.__name__}", function, infer=infer, shape=shape, expand=expand)

    @defines(function, aliasing=True)  # always the op, whose shape is known
    def pattern(N, M=None, k=0, dtype=None, order="C"):
        only("order", order, "C")
        dtype = unless_float(dtype)
        if M is None:
            return op(N, k=unless_zero(k), dtype=dtype)
        return op(N, M, k=unless_zero(k), dtype=dtype)

    return op


EYE, TRI = _pattern(np.eye, np.equal), _pattern(np.tri, np.greater_equal)


@defines(np.identity, aliasing=True)
def identity(n, dtype=None):
    return np.eye(n, dtype=dtype)


def _below(m, k):
    return np.tri(m.shape[-1] if m.ndim == 1 else m.shape[-2], m.shape[-1], k, bool)


@defines(np.tril)
def tril(m, k=0):
    m = np.asarray(m)
    return np.where(_below(m, k), m, False if m.dtype == bool else 0)


@defines(np.triu)
def triu(m, k=0):
    m = np.asarray(m)
    return np.where(_below(m, k - 1), False if m.dtype == bool else 0, m)


def _positions(rows, columns, offset):
    """The index of a diagonal."""
    if is_static(offset) and offset == 0:
        i = np.arange(min(rows, columns))
        return i, i
    i = np.arange(max(-offset, 0), min(rows, columns - offset))
    return i, i + offset


def _read(a, offset=0, axis1=0, axis2=1):
    a = np.moveaxis(a, (axis1, axis2), (-2, -1))
    return a[last(a, *_positions(a.shape[-2], a.shape[-1], offset))]


def _put(a, new, offset=0, axis1=0, axis2=1):
    a = np.copy(np.moveaxis(a, (axis1, axis2), (-2, -1)))
    a[last(a, *_positions(a.shape[-2], a.shape[-1], offset))] = new
    return np.moveaxis(a, (-2, -1), (axis1, axis2))


def _diagonal_shape(facts: Any, a: Any, offset: Any = 0, axis1: int = 0, axis2: int = 1) -> Any:
    shape, k = facts.shape(a), facts.value(offset)
    rows, columns = shape[axis1] - sizes.clamp(-k), shape[axis2] - sizes.clamp(k)
    length = rows - sizes.clamp(rows - columns)
    length = length if k == 0 else sizes.clamp(length)
    return (*(n for i, n in enumerate(shape) if i not in (axis1, axis2)), length)


def _diagonal_batch(mapped, a, offset=0, axis1=0, axis2=1):
    return DIAGONAL(a, offset, shifted(axis1), shifted(axis2))


def _diagonal_type(a: Any, *args: Any) -> Array:
    given = array_type(a)
    return Array(given.dtype, None if given.rank is None else given.rank - 1)


# diagonal(a[, offset, axis1, axis2]). The offset is a constant, and the axes count from 0.
DIAGONAL: Op = Op(
    "np.diagonal",
    np.diagonal,
    _diagonal_type,
    _diagonal_shape,
    linear=(0,),
    vjp=(lambda g, out, a, *args: _put(np.zeros(a.shape, g.dtype), g, *args),),
    discards=(0,),
    batch=_diagonal_batch,
    expand=_read,
    view=True,
    read_only=True,
)
WRITABLE_DIAGONAL = dataclasses.replace(DIAGONAL, read_only=False, put=_put)  # as `einsum` gives it


@defines(np.diagonal, aliasing=True)
def diagonal(a, offset=0, axis1=0, axis2=1):
    a = np.asarray(a)
    if a.ndim < 2:
        raise ValueError("diag requires an array of at least two dimensions")
    axis1, axis2 = axis_of(axis1, a.ndim), axis_of(axis2, a.ndim)
    if not is_static(offset):
        return _read(a, offset, axis1, axis2)
    return DIAGONAL(a) if (offset, axis1, axis2) == (0, 0, 1) else DIAGONAL(a, offset, axis1, axis2)


@defines(np.linalg.diagonal, aliasing=True)
def diagonal_of_each(x, /, *, offset=0):
    return diagonal(x, offset, -2, -1)


TRACE = Op(
    "np.trace",
    np.trace,
    sampled(np.trace),
    lambda facts, a: (),
    linear=(0,),
    vjp=(lambda g, out, a: np.where(np.eye(len(a), a.shape[1], dtype=bool), g, 0),),
    discards=(0,),
    batch=lambda mapped, a: np.sum(DIAGONAL(a, 0, 1, 2), axis=-1),
    expand=lambda a: np.sum(_read(a)),
)


@defines(np.trace)
def trace(a, offset=0, axis1=0, axis2=1, dtype=None):
    if np.ndim(a) == 2 and is_static(offset) and offset == 0:
        return cast(TRACE(np.asarray(a, dtype)), dtype)
    d = diagonal(a, offset, axis1, axis2)
    return np.sum(d, None if d.ndim == 1 else -1, dtype)


@defines(np.linalg.trace)
def trace_of_each(x, /, *, offset=0, dtype=None):
    return trace(x, offset, -2, -1, dtype)


def _matrices(v, k=0):
    """A matrix for each vector along the last axis."""
    if not (is_static(k) and k == 0):
        v = np.pad(v, [(0, 0)] * (v.ndim - 1) + [(max(-k, 0), max(k, 0))])
    on_it = np.eye(v.shape[-1], k=k, dtype=bool)
    return np.where(on_it, v[..., None], False if v.dtype == bool else 0)


DIAG = Op(
    "np.diag",
    np.diag,
    lambda v, k=0: Array(array_type(v).dtype, 2),
    lambda facts, v, k=0: (facts.shape(v)[0] + abs(k),) * 2,
    linear=(0,),
    vjp=(lambda g, out, v, k=0: diagonal(g, k),),
    batch=lambda mapped, v, k=0: _matrices(v, k),
    expand=_matrices,
)


@defines(np.diag, aliasing=True)
def diag(v, k=0):
    v = np.asarray(v)
    if v.ndim == 1:
        return DIAG(v, k=unless_zero(k)) if is_static(k) else _matrices(v, k)
    if v.ndim != 2:
        raise ValueError("Input must be 1- or 2-d.")
    return diagonal(v, k)


@defines(np.diagflat)
def diagflat(v, k=0):
    return diag(flat(v), k)


@defines(np.fill_diagonal, aliasing=True)
def fill_diagonal(a, val, wrap=False):
    if a.ndim < 2:
        raise ValueError("array must be at least 2-d")
    if a.ndim > 2 and min(a.shape) != max(a.shape):
        raise ValueError("All dimensions of input must be of equal length")
    if static(wrap) and a.ndim == 2:
        flat = np.arange(0, a.size, a.shape[1] + 1)
        index = (flat // a.shape[1], flat % a.shape[1])
    else:
        index = (np.arange(min(a.shape)),) * a.ndim
    if np.size(val):
        a[index] = val if np.ndim(val) == 0 else np.resize(val, len(index[0]))
