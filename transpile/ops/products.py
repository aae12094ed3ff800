"""The matrix product, and the products that are one."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.ir import Array, Op, array_type
from transpile.ir.types import ANY_ARRAY, promote
from transpile.ops.elementwise import CAST
from transpile.ops.registry import defines, is_static
from transpile.ops.shapes import UNBROADCAST


def _infer(a: Any, b: Any) -> Array:
    a, b = array_type(a), array_type(b)
    if 0 in (a.rank, b.rank):
        raise ValueError("matmul: an input operand does not have enough dimensions")
    dtype = promote(a, b)
    if dtype is not None and dtype.kind == "V":
        dtype = (np.ones(1, a.dtype) @ np.ones(1, b.dtype)).dtype
    if a.rank is None or b.rank is None:
        return Array(dtype, None)
    return Array(dtype, max(a.rank, b.rank, 2) - (a.rank == 1) - (b.rank == 1))


def _shape(facts: Any, a: Any, b: Any) -> Any:
    a, b = facts.shape(a), facts.shape(b)
    facts.equate(a[-1], b[0] if len(b) == 1 else b[-2])
    return (*facts.broadcast(a[:-2], b[:-2]), *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))


def _rows(a: Any) -> Any:
    """A stack of matrices as one tall matrix."""
    return a if a.ndim == 2 else a.reshape(math.prod(a.shape[:-1]), a.shape[-1])


def _left(g: Any, out: Any, a: Any, b: Any) -> Any:
    if not is_static(a.ndim) or not is_static(b.ndim):
        return MATMUL_LEFT(g, a, b)
    if b.ndim == 1:
        return g * b if a.ndim == 1 else g[..., None] * b
    if b.ndim == 2:
        return b @ g if a.ndim == 1 else g @ b.T
    return UNBROADCAST((b @ g[..., None])[..., 0] if a.ndim == 1 else g @ b.mT, a.shape)


def _right(g: Any, out: Any, a: Any, b: Any) -> Any:
    if not is_static(a.ndim) or not is_static(b.ndim):
        return MATMUL_RIGHT(g, a, b)
    if a.ndim == 1:
        return g * a if b.ndim == 1 else a[:, None] * (g if b.ndim == 2 else g[..., None, :])
    if b.ndim == 1:
        return (g if a.ndim == 2 else g.ravel()) @ _rows(a)
    return _rows(a).T @ _rows(g) if b.ndim == 2 else UNBROADCAST(a.mT @ g, b.shape)


def _batch(mapped: Any, a: Any, b: Any) -> Any:
    left, right = a.ndim - mapped[0], b.ndim - mapped[1]
    if not mapped[1] and right <= 2:
        return a @ b
    if not mapped[0] and right == 1 and left <= 2:
        return b @ a.T
    if left == 1 and right == 1:
        if a.shape[-1] != b.shape[-1]:
            raise ValueError("the vectors of a product differ in length")
        return np.sum(a * b, axis=-1)
    a = a[..., None, :] if left == 1 else a
    b = b[..., None] if right == 1 else b
    rank = max(left, right, 2) + 1
    a = a[:, *[None] * (rank - a.ndim)] if mapped[0] else a
    b = b[:, *[None] * (rank - b.ndim)] if mapped[1] else b
    out = a @ b
    return out[..., 0, :] if left == 1 else out[..., 0] if right == 1 else out


MATMUL = Op(
    "np.matmul",
    np.matmul,
    _infer,
    _shape,
    jvp=(lambda t, out, a, b: t @ b, lambda t, out, a, b: a @ t),
    vjp=(_left, _right),
    factors=(0, 1),
    batch=_batch,
)
# The two cotangents of `a @ b`, where a rank is known only at run time.
MATMUL_LEFT: Op = Op(
    "rt.matmul_left",
    rt.matmul_left,
    lambda g, a, b: Array(array_type(g).dtype, array_type(a).rank),
    jvp=(
        lambda t, out, g, a, b: MATMUL_LEFT(t, a, b),
        lambda t, out, g, a, b: np.zeros_like(out),
        lambda t, out, g, a, b: MATMUL_LEFT(g, a, t),
    ),
    vjp=(
        lambda c, out, g, a, b: c @ b,
        lambda c, out, g, a, b: np.zeros_like(a),
        lambda c, out, g, a, b: MATMUL_RIGHT(g, c, b),
    ),
)
MATMUL_RIGHT: Op = Op(
    "rt.matmul_right",
    rt.matmul_right,
    lambda g, a, b: Array(array_type(g).dtype, array_type(b).rank),
    jvp=(
        lambda t, out, g, a, b: MATMUL_RIGHT(t, a, b),
        lambda t, out, g, a, b: MATMUL_RIGHT(g, t, b),
        lambda t, out, g, a, b: np.zeros_like(out),
    ),
    vjp=(
        lambda c, out, g, a, b: a @ c,
        lambda c, out, g, a, b: MATMUL_LEFT(g, a, c),
        lambda c, out, g, a, b: np.zeros_like(b),
    ),
)


@defines(np.matmul, np.linalg.matmul)
def matmul(a: Any, b: Any, /, *, dtype: Any = None) -> Any:
    return MATMUL(np.asarray(a, dtype), np.asarray(b, dtype))


# An operand of `@` that comes from unknown code, and may be a sparse matrix.
AS_MATRIX = Op("rt.as_matrix", rt.as_matrix, lambda x: ANY_ARRAY, effect=True)


def unknown_times(a: Any, b: Any) -> Any:
    return MATMUL(AS_MATRIX(a), np.asarray(b))


def times_unknown(a: Any, b: Any) -> Any:
    return MATMUL(np.asarray(a), AS_MATRIX(b))


def dotted(a: Any, b: Any) -> Any:
    """`a @ b` in the dtype that `np.dot` gives. For bfloat16, `@` gives float32."""
    product = a @ b
    narrow = (
        is_static(a.dtype) and is_static(b.dtype) and a.dtype.kind == "V" and a.dtype == b.dtype
    )
    return CAST(product, a.dtype) if narrow else product


@defines(np.dot)
def dot(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    return dotted(a, b) if b.ndim <= 2 else np.tensordot(a, b, (-1, -2))
