"""Averages, spreads, quantiles and histograms, with and without NaN."""

from __future__ import annotations

import builtins
import math
from typing import Any

import numpy as np

from transpile.definitions.numpy.rearranging import at_least
from transpile.definitions.numpy.ufunc_methods import add_at
from transpile.ops.common import (
    cast,
    conj,
    inexact,
    is_foreign,
    keep_axes,
    kind,
    last,
    merge_axes,
    squared,
)
from transpile.ops.elementwise import CAST
from transpile.ops.reductions import count
from transpile.ops.registry import (
    compile_time,
    defines,
    is_one,
    is_static,
    models,
    static,
    unsupported,
)
from transpile.ops.scalar_math import ROOT
from transpile.ops.shapes import axes_of


@defines(np.var)
def var(
    a, axis=None, dtype=None, *, ddof=0, keepdims=False, where=True, mean=None, correction=None
):
    if dtype is not None and kind(dtype) != kind(inexact(a).dtype):
        unsupported("a `dtype` of another kind is not supported here.", "Convert the array first.")
    a, axis = inexact(np.asarray(a, dtype)), static(axis)
    ddof = ddof if correction is None else correction
    if mean is None:
        mean = np.mean(a, axis, keepdims=axis is not None, where=where)
    if where is not True:
        n = np.sum(np.broadcast_to(where, a.shape), axis, keepdims=keepdims)
        total = np.sum(squared(np.where(where, a - mean, 0)), axis, keepdims=keepdims)
        return total / CAST(np.maximum(n - ddof, 0), total.dtype)
    n = count(a, axis)
    total = np.sum(squared(a - mean), axis, keepdims=keepdims)
    return total / (n if is_static(ddof) and ddof == 0 else max(n - ddof, 0))


@defines(np.std)
def std(a, axis=None, dtype=None, **options):
    return ROOT(var(a, axis, dtype, **options))


@defines(np.ptp)
def ptp(a, axis=None, *, keepdims=False):
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


def _spread_weights(weights, a, axis):
    """Weights that have only the reduced axes, made to broadcast against the array."""
    if weights.ndim == a.ndim and isinstance(axis, tuple) and len(axis) == a.ndim:
        if weights.shape != a.shape:
            weights = np.moveaxis(weights, tuple(range(a.ndim)), axis)
    if weights.ndim == a.ndim:
        if weights.shape != a.shape:
            raise TypeError("Axis must be specified when shapes of a and weights differ.")
        return weights
    if axis is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    axes = axes_of(axis, a.ndim)
    if weights.shape != tuple([a.shape[k] for k in axes]):
        raise ValueError(
            "Shape of weights must be consistent with shape of a along specified axis."
        )
    return np.moveaxis(at_least(weights, a.ndim), tuple(range(-len(axes), 0)), axes)


@models(np.average)
def average(a, axis=None, weights=None, returned=False, *, keepdims=False):
    a, axis = inexact(a), static(axis)
    if weights is None:
        mean = np.mean(a, axis, keepdims=keepdims)
        total = CAST(count(a, axis), mean.dtype)
    else:
        weights = _spread_weights(np.asarray(weights), a, axis)
        total = np.sum(weights, axis, np.result_type(a, weights), keepdims=keepdims)
        if np.any(total == 0):
            raise ZeroDivisionError("Weights sum to zero, can't be normalized")
        mean = np.sum(a * weights, axis, keepdims=keepdims) / total
    return (mean, np.full(mean.shape, total)[()]) if static(returned) else mean


@models(np.cov)
def cov(m, y=None, rowvar=True, bias=False, ddof=None, fweights=None, aweights=None, *, dtype=None):
    given = [np.asarray(x) for x in ([m] if y is None else [m, y])]
    dtype = np.result_type(*given, np.float64) if dtype is None else dtype
    rows = [x.T if x.ndim == 2 and not static(rowvar) else at_least(x, 2) for x in given]
    x = np.asarray(rows[0] if y is None else np.concatenate(rows), dtype)
    ddof = (0 if static(bias) else 1) if ddof is None else ddof
    if fweights is None and aweights is None:
        x = x - np.mean(x, axis=1, keepdims=True)
        c = x @ conj(x).T / max(x.shape[1] - ddof, 0)
    else:
        reliability = 1 if aweights is None else np.asarray(aweights, float)
        w = reliability * (1 if fweights is None else np.asarray(fweights, float))
        total = np.sum(w)
        x = x - (x @ w)[:, None] / total
        c = x @ conj(x * w).T / np.maximum(total - ddof * np.sum(w * reliability) / total, 0)
    if y is not None:
        return c
    return c[0, 0] if given[0].ndim < 2 or is_one(len(x)) else c


@models(np.corrcoef)
def corrcoef(x, y=None, rowvar=True, *, dtype=None):
    c = cov(x, y, rowvar, dtype=dtype)
    if c.ndim == 0:
        return c / c
    deviation = np.sqrt(np.diag(c).real)
    r = c / deviation[:, None] / deviation
    return r if np.iscomplexobj(r) else np.where(abs(r) > 1, np.sign(r), r)


def _present(a, where):
    if is_foreign(a):
        return where
    return ~np.isnan(a) if where is True else ~np.isnan(a) & where


def _skipping(function: Any) -> Any:
    def without_nan(a, axis=None, dtype=None, *, where=True, **options):
        return function(a, axis, dtype, where=_present(np.asarray(a), where), **options)

    return without_nan


for _plain in (np.sum, np.prod, np.mean, np.var, np.std):
    models(getattr(np, f"nan{_plain.__name__}"))(_skipping(_plain))


def _define_extreme(value: Any, position: Any, worst: float) -> None:
    def filled(a):
        return np.where(np.isnan(a), a.dtype.type(worst), a) if kind(a.dtype) in "fc" else a

    @defines(getattr(np, f"nan{value.__name__}"))
    def extreme(a, axis=None, *, keepdims=False, initial=None, where=True):
        a = np.asarray(a)
        if initial is not None or where is not True:
            return value(filled(a), axis, keepdims=keepdims, initial=initial, where=where)
        best = value(filled(a), axis, keepdims=keepdims)
        if kind(a.dtype) in "bi":
            return best
        return np.where(np.all(np.isnan(a), axis, keepdims=keepdims), a.dtype.type(np.nan), best)[
            ()
        ]

    @defines(getattr(np, f"nan{position.__name__}"))
    def extreme_position(a, axis=None, *, keepdims=False):
        a = np.asarray(a)
        if np.any(np.all(np.isnan(a), axis)):
            raise ValueError("All-NaN slice encountered")
        return position(filled(a), axis, keepdims=keepdims)


_define_extreme(np.max, np.argmax, -np.inf)
_define_extreme(np.min, np.argmin, np.inf)


@compile_time
def _plotting_position(method: str) -> tuple[float, float] | None:
    """The constants (alpha, beta) of Hyndman and Fan, for the methods that interpolate."""
    return {
        "interpolated_inverted_cdf": (0, 1),
        "hazen": (0.5, 0.5),
        "weibull": (0, 0),
        "median_unbiased": (1 / 3, 1 / 3),
        "normal_unbiased": (3 / 8, 3 / 8),
    }.get(method)


def _rank_of(q, n, method):
    """The position of a quantile among n sorted values. A fraction interpolates."""
    at = q * (n - 1)
    if method == "linear":
        return at
    if method in ("lower", "higher", "nearest"):
        return (
            np.floor(at)
            if method == "lower"
            else np.ceil(at)
            if method == "higher"
            else np.rint(at)
        )
    if method in ("midpoint", "median"):
        return (np.floor(at) + np.ceil(at)) / 2
    if method == "inverted_cdf":
        at = np.ceil(q * n) - 1
    elif method == "averaged_inverted_cdf":
        at = (np.ceil(q * n) + np.floor(q * n) - 1) / 2
    elif method == "closest_observation":
        at = np.rint(q * n) - 1
    elif _plotting_position(method) is None:
        raise ValueError(f"{method!r} is not a valid method")
    else:
        alpha, beta = _plotting_position(method)
        at = q * n + alpha + q * (1 - alpha - beta) - 1
    return np.clip(at, 0, n - 1)


def _quantile(a, q, axis, method, keepdims, skip_nan):
    a, method = np.asarray(a), static(method)
    rows = np.sort(merge_axes(a, axis))
    n = rows.shape[-1]
    q = q if np.ndim(q) == 0 else np.asarray(q)
    if kind(np.result_type(q)) == "b":
        unsupported("`q` must be a number.")
    outside = (q < 0) | (q > 1) | (q != q)
    if np.any(outside) if np.ndim(q) else outside:
        raise ValueError("Quantiles must be in the range [0, 1], and percentiles in [0, 100]")
    if skip_nan:
        n = np.maximum(np.sum(~np.isnan(rows), axis=-1), 1)
    at = _rank_of(q[..., *[None] * (rows.ndim - 1)] if np.ndim(q) else q, n, method)
    others = [np.arange(m)[:, *[None] * (rows.ndim - 2 - k)] for k, m in enumerate(rows.shape[:-1])]
    below = CAST(np.floor(at), np.dtype(int))
    if method in ("lower", "higher", "nearest", "inverted_cdf", "closest_observation"):
        out = rows[*others, below]
    else:
        rows = inexact(rows)
        low, high = rows[*others, below], rows[*others, np.minimum(below + 1, n - 1)]
        fraction = CAST(at - below, np.result_type(rows, q))
        if method == "median":  # a mean, in which an infinity does not meet itself in a difference
            out = np.where(fraction == 0, low, low / 2 + high / 2)[()]
        else:
            out = low + fraction * (high - low)
    if not skip_nan and kind(a.dtype) == "f":
        out = np.where(np.isnan(rows[last(rows, -1)]), out.dtype.type(np.nan), out)[()]
    return keep_axes(out, a, axis, keepdims)


def _define_quantile(function: Any, whole: int, skip_nan: bool) -> None:
    @models(function)
    def quantile(a, q, axis=None, *, overwrite_input=False, method="linear", keepdims=False):
        q = np.asarray(q) if isinstance(q, list | tuple | range) else q
        return _quantile(a, q if whole == 1 else q / whole, axis, method, keepdims, skip_nan)


_define_quantile(np.quantile, 1, False)
_define_quantile(np.nanquantile, 1, True)
_define_quantile(np.percentile, 100, False)
_define_quantile(np.nanpercentile, 100, True)


@models(np.median)
def median(a, axis=None, *, overwrite_input=False, keepdims=False):
    a = inexact(a)
    rows = np.sort(merge_axes(a, axis))
    n = rows.shape[-1]
    if n == 0:
        middle = np.full(rows.shape[:-1], np.nan, a.dtype)
    else:
        middle = rows[last(rows, (n - 1) // 2)] / 2 + rows[last(rows, n // 2)] / 2
        middle = np.where(np.isnan(rows[last(rows, -1)]), a.dtype.type(np.nan), middle)
    return keep_axes(middle[()], a, axis, keepdims)


@models(np.nanmedian)
def nanmedian(a, axis=None, *, overwrite_input=False, keepdims=False):
    return _quantile(a, 0.5, axis, "median", keepdims, True)


@models(np.histogram_bin_edges)
def bin_edges(a, bins=10, range=None, weights=None):
    if isinstance(bins, str):
        unsupported("an estimated number of bins is not supported.", "Pass a number, or the edges.")
    if np.ndim(bins):
        edges = np.asarray(bins)
        if np.any(edges[:-1] > edges[1:]):
            raise ValueError("`bins` must increase monotonically, when an array")
        return edges
    a = inexact(a)
    if range is not None:
        low, high = range
    elif a.size:
        low, high = np.min(a), np.max(a)
    else:
        low, high = a.dtype.type(0), a.dtype.type(1)
    if not (np.isfinite(low) and np.isfinite(high) and low <= high):
        raise ValueError("the range of a histogram must be finite, and increase")
    margin = 0.5 * bool(low == high)
    return np.linspace(low - margin, high + margin, bins + 1, dtype=np.result_type(low, high, a))


def _histogram(columns, edges, weights, density):
    inside, index = True, []
    for x, bounds in zip(columns, edges):
        inside = inside & (x >= bounds[0]) & (x <= bounds[-1])
        index.append(np.searchsorted(bounds[1:-1], x, "right"))
    amounts = CAST(inside, np.dtype(int)) if weights is None else np.where(inside, weights, 0)
    counts = np.zeros(tuple([len(bounds) - 1 for bounds in edges]), amounts.dtype)
    add_at(counts, tuple(index), amounts)
    if not static(density):
        return counts
    widths = np.meshgrid(*[np.diff(bounds) for bounds in edges], sparse=True, indexing="ij")
    return counts / math.prod([cast(width, float) for width in widths]) / np.sum(counts)


@models(np.histogram)
def histogram(a, bins=10, range=None, density=None, weights=None):
    edges = bin_edges(a, bins, range)
    weights = None if weights is None else np.ravel(weights)
    if weights is not None and weights.dtype == bool:
        unsupported("boolean weights are not supported.", "Convert them to integers.")
    return _histogram([np.ravel(a)], [edges], weights, density), edges


@models(np.histogramdd)
def histogramdd(sample, bins=10, range=None, density=None, weights=None):
    if not isinstance(sample, tuple | list):
        if not isinstance(bins, tuple | list):
            unsupported(
                "the rank of this histogram depends on a size.",
                "Give `bins` one entry for each axis.",
            )
        if sample.shape[1] != len(bins):
            raise ValueError(
                "The dimension of bins must be equal to the dimension of the sample x."
            )
        sample = [sample[:, k] for k in builtins.range(len(bins))]
    columns = [np.asarray(x) for x in sample]
    bins = bins if isinstance(bins, tuple | list) or np.ndim(bins) else [bins] * len(columns)
    ranges = [None] * len(columns) if range is None else range
    edges = [bin_edges(x, bins[k], ranges[k]) for k, x in enumerate(columns)]
    weights = None if weights is None else np.asarray(weights, float)
    return cast(_histogram(columns, edges, weights, density), float), edges


@models(np.histogram2d)
def histogram2d(x, y, bins=10, range=None, density=None, weights=None):
    shared = not isinstance(bins, tuple | list) and np.ndim(bins) == 0 or len(bins) != 2
    counts, edges = histogramdd([x, y], [bins, bins] if shared else bins, range, density, weights)
    return counts, edges[0], edges[1]
