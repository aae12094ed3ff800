"""Norms of vectors and matrices. Each has the slope 0 at the origin."""

from __future__ import annotations

import numpy as np

from transpile.ops.common import floating, inexact, keep_axes, squared
from transpile.ops.elementwise import CAST
from transpile.ops.registry import defines, models, static
from transpile.ops.scalar_math import ROOT
from transpile.ops.shapes import axes_of


@defines(np.linalg.vector_norm)
def vector_norm(x, /, *, axis=None, keepdims=False, ord=2):
    x = floating(x)
    if isinstance(ord, str):
        raise ValueError(f"Invalid norm order '{ord}' for vectors")
    if ord is None or ord == 2:
        return ROOT(np.sum(squared(x), axis, keepdims=keepdims))
    if ord == np.inf:
        return np.max(abs(x), axis, keepdims=keepdims, initial=0)
    if ord == -np.inf:
        return np.min(abs(x), axis, keepdims=keepdims)
    if ord == 0:
        return CAST(np.sum(x != 0, axis, keepdims=keepdims), x.real.dtype)
    if ord == 1:
        return np.sum(abs(x), axis, keepdims=keepdims)
    total = np.sum(abs(x) ** ord, axis, keepdims=keepdims)
    return np.where(total == 0, 0, np.where(total == 0, 1, total) ** (1 / ord))[()]


@defines(np.linalg.matrix_norm)
def matrix_norm(x, /, *, keepdims=False, ord="fro"):
    x, ord = floating(x), static(ord)
    if ord in (None, "fro", "f"):
        return vector_norm(x, axis=None if x.ndim == 2 else (-2, -1), keepdims=keepdims)
    if ord in (2, -2, "nuc"):
        lengths = np.linalg.svdvals(x)
    elif ord in (1, -1, np.inf, -np.inf):
        lengths = np.sum(abs(x), axis=-2 if abs(ord) == 1 else -1)
    else:
        raise ValueError("Invalid norm order for matrices.")
    if ord == "nuc":
        out = np.sum(np.where(lengths == 0, 0, lengths), axis=-1)
    else:
        out = np.max(lengths, axis=-1, initial=0) if ord > 0 else np.min(lengths, axis=-1)
    return keep_axes(np.where(out == 0, 0, out)[()], x, (-2, -1), keepdims)


@defines(np.linalg.norm)
def norm(x, ord=None, axis=None, keepdims=False):
    x, axis = floating(x), static(axis)
    if ord is None:
        return vector_norm(x, axis=axis, keepdims=keepdims)
    axes = axes_of(axis, x.ndim)
    if len(axes) == 1:
        return vector_norm(x, axis=axis, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    return keep_axes(matrix_norm(np.moveaxis(x, axes, (-2, -1)), ord=ord), x, axes, keepdims)


@models(np.linalg.cond)
def cond(x, p=None):
    x, p = floating(x), static(p)
    if p in (None, 2, -2):
        s = np.linalg.svdvals(x)
        ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    else:
        singular = np.linalg.slogdet(x).sign == 0
        regular = np.where(singular[..., None, None], np.eye(x.shape[-1], dtype=bool), x)
        ratio = matrix_norm(x, ord=p) * matrix_norm(np.linalg.inv(regular), ord=p)
        ratio = np.where(singular, np.nan, ratio)
    return np.where(np.isnan(ratio) & ~np.any(np.isnan(x), axis=(-2, -1)), np.inf, ratio)[()]


@defines(np.linalg.matrix_rank)
def matrix_rank(A, tol=None, hermitian=False, *, rtol=None):
    a = inexact(A)
    if a.ndim < 2:
        return int(np.any(a != 0))
    s = np.linalg.svd(a, compute_uv=False, hermitian=hermitian)
    if tol is None:
        rtol = max(a.shape[-2:]) * np.finfo(s.dtype).eps if rtol is None else rtol
        tol = np.max(s, axis=-1, initial=0) * rtol
    return np.sum(s > np.asarray(tol)[..., None], axis=-1)
