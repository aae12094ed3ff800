"""Products, reductions and recurrences that NumPy has no single call for."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from transpile_runtime.arrays import times


def einsum(spec: str, *arrays: Any, shape: tuple[int, ...] | None = None) -> Any:
    """`np.einsum`, by matrix products where the arrays are large enough to repay the planning.

    The result is summed where `shape` has a 1, and broadcast where it has a 1 itself.
    """
    optimize = math.prod(getattr(a, "size", 1) for a in arrays) > 50_000
    if optimize:
        sizes: dict[str, int] = {}
        for term, a in zip(spec.partition("->")[0].split(","), arrays):
            for label, n in zip(term, np.shape(a)):
                sizes[label] = max(n, sizes.get(label, 0))
        optimize = math.prod(sizes.values()) > max(50_000, *(4 * np.size(a) for a in arrays))
    if optimize:  # its partial sums would be in each operand's own dtype
        arrays = tuple(np.asarray(a, np.result_type(*arrays)) for a in arrays)
    out = np.einsum(spec, *arrays, optimize=optimize)[()]
    if shape is None or out.shape == shape:
        return out
    summed = tuple(k for k, n in enumerate(shape) if n == 1)
    return np.broadcast_to(out.sum(axis=summed, keepdims=True), shape).copy()


def maximum_at(a: Any, places: Any, values: Any) -> Any:
    np.maximum.at(out := a.copy(), places, values)
    return out


def minimum_at(a: Any, places: Any, values: Any) -> Any:
    np.minimum.at(out := a.copy(), places, values)
    return out


def finite_max(a: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """The maximum, or 0 where that is not finite."""
    peak = np.max(a, axis, keepdims=keepdims, initial=-np.inf)
    return np.where(np.isfinite(peak), peak, 0)[()]


def product_of_others(a: Any, axis: int | tuple[int, ...] | None = None) -> Any:
    """For each element, the product of the others along the axes."""
    a = np.asanyarray(a) if np.isscalar(a) else a
    with np.errstate(all="ignore"):
        product = np.prod(a, axis=axis, keepdims=True)
    if _safe_divisors(product):
        return product / a
    axes = tuple(range(a.ndim)) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    last = tuple(range(-len(axes), 0))
    moved = np.moveaxis(a, axes, last)
    kept = moved.shape[: a.ndim - len(axes)]
    rows = moved.reshape(*kept, math.prod(moved.shape[len(kept) :]))
    others = np.ones_like(rows)
    others[..., 1:] = np.cumprod(rows[..., :-1], axis=-1)
    others[..., :-1] *= np.cumprod(rows[..., :0:-1], axis=-1)[..., ::-1]
    return np.moveaxis(others.reshape(moved.shape), last, axes)


def _safe_divisors(x: Any) -> bool:
    """Whether all are so far from underflow and overflow that a division loses nothing."""
    if x.dtype.kind not in "fc" or x.dtype.itemsize < 4:
        return False
    size, limit = abs(x), np.finfo(x.dtype).max ** 0.25
    return bool(((size > 1 / limit) & (size < limit)).all())


def recurrence(factor: Any, term: Any, axis: int) -> Any:
    """Along the axis, `y[0] = term[0]` and `y[i] = factor[i - 1] * y[i - 1] + term[i]`."""
    factor = np.moveaxis(factor, axis, 0)
    y = np.moveaxis(term, axis, 0).astype(np.result_type(factor, term))
    with np.errstate(all="ignore"):
        growth = np.cumprod(factor, axis=0)
    if _safe_divisors(growth):
        y[1:] = growth * (y[:1] + np.cumsum(y[1:] / growth, axis=0))
        return np.moveaxis(y, 0, axis)
    reach = 1  # each pass doubles the number of terms that every element holds
    while reach < len(y):
        y[reach:] += times(factor, y[:-reach])
        factor, reach = times(factor[reach:], factor[:-reach]), 2 * reach
    return np.moveaxis(y, 0, axis)


def convolve(a: Any, v: Any, mode: str) -> Any:
    """`np.convolve` along the last axis, for stacks of signals that broadcast."""
    if (dtype := np.result_type(a, v)).kind == "V":  # `einsum` has no bfloat16
        return convolve(a.astype(np.float32), v.astype(np.float32), mode).astype(dtype)
    if v.shape[-1] > a.shape[-1]:
        a, v = v, a
    n = v.shape[-1]
    if mode == "full" and not np.isfinite(v).all():  # such a tap must not meet any padding
        shape = (*np.broadcast_shapes(a.shape[:-1], v.shape[:-1]), a.shape[-1] + n - 1)
        out = np.zeros(shape, np.result_type(a, v))
        for k in range(n):
            out[..., k : k + a.shape[-1]] += a * v[..., k, None]
        return out
    if mode == "full":
        a = np.pad(a, [(0, 0)] * (a.ndim - 1) + [(n - 1, n - 1)])
    windows = np.lib.stride_tricks.sliding_window_view(a, n, axis=-1)
    return np.einsum("...ij,...j->...i", windows, v[..., ::-1].copy())


def correlate(a: Any, kernel: Any, skip_zeros: bool) -> Any:
    """The correlation wherever a small kernel fits. With `skip_zeros`, these leave a NaN out."""
    out = _blank_correlation(a, kernel)
    for tap in np.ndindex(kernel.shape):
        shifted = a[tuple(slice(k, k + n) for k, n in zip(tap, out.shape))]
        out += times(shifted, kernel[tap]) if skip_zeros else shifted * kernel[tap]
    return out


def window_sums(a: Any, kernel: Any) -> Any:
    """The correlation for a kernel that fits in only a few places. Its zeros leave a NaN out."""
    out = _blank_correlation(a, kernel)
    for place in np.ndindex(out.shape):
        window = a[tuple(slice(k, k + n) for k, n in zip(place, kernel.shape))]
        out[place] = np.sum(times(window, kernel))
    return out


def _blank_correlation(a: Any, kernel: Any) -> Any:
    shape = tuple(n - k + 1 for n, k in zip(a.shape, kernel.shape))
    return np.zeros_like(a, np.result_type(a, kernel), "C", shape=shape)


def fsum(a: Any) -> Any:
    """`math.fsum` along the last axis."""
    rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
    return np.array([math.fsum(row) for row in rows.tolist()]).reshape(a.shape[:-1])[()]


def least_squares(a: Any, b: Any, rcond: Any) -> Any:
    return np.linalg.lstsq(a, b, rcond)[0]


def nearly_singular(a: Any) -> Any:
    """For each matrix, whether derivatives of its determinant are better taken from its minors."""
    if a.shape[-1] > 32 or a.size == 0:
        return np.linalg.slogdet(a)[0] == 0
    s = np.linalg.svd(np.where(np.isfinite(a), a, 0), compute_uv=False)
    return s[..., -1] <= s[..., 0] * np.finfo(s.dtype).eps ** 0.4


def cofactors(a: Any) -> Any:
    """The derivative of the determinant of each matrix, singular or not."""
    det = np.linalg.det(a)
    if (abs(det) > np.finfo(det.dtype).tiny ** 0.5).all() or not np.isfinite(a).all():
        return det[..., None, None] * np.linalg.inv(a).swapaxes(-1, -2)
    u, s, vh = np.linalg.svd(a)
    phase = np.linalg.det(u) * np.linalg.det(vh)
    return phase[..., None, None] * np.conj((u * product_of_others(s, -1)[..., None, :]) @ vh)
