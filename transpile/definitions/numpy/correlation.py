"""Correlation in any number of dimensions, on which SciPy's filters are built."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.ir import Array, Op, array_type
from transpile.ir.types import promote
from transpile.ops.elementwise import TIMES

# weight * x, in which a weight of zero leaves a NaN out. The slopes are those of any product.
WEIGHTED = replace(TIMES, partials=lambda weight, x, out: (x, weight), jvp=None, discards=())


def correlate_inside(a, kernel, skip_zeros=False):
    """The correlation wherever the kernel fits."""
    if a.ndim != kernel.ndim:
        raise ValueError("the array and the kernel must have the same number of dimensions")
    if a.ndim == 0:
        return WEIGHTED(kernel, a) if skip_zeros else kernel * a
    if a.ndim == 1 and not skip_zeros:
        return np.convolve(a, kernel[::-1], "valid")
    return CORRELATE(a, kernel, skip_zeros)


def _zeros_for(a, kernel):
    shape = tuple([n - k + 1 for n, k in zip(a.shape, kernel.shape)])
    return np.zeros(shape, np.result_type(a, kernel))


def _by_taps(a, kernel, skip_zeros):
    out = _zeros_for(a, kernel)
    _add_shifted(out, a, kernel, (), skip_zeros)
    return out


def _add_shifted(out, a, kernel, window, skip_zeros):
    if kernel.ndim == 0:
        out += WEIGHTED(kernel, a[window]) if skip_zeros else kernel * a[window]
        return
    for k in range(len(kernel)):
        _add_shifted(out, a, kernel[k], (*window, slice(k, k + out.shape[len(window)])), skip_zeros)


def _by_windows(a, kernel):
    out = _zeros_for(a, kernel)
    _sum_windows(out, a, kernel, ())
    return out


def _sum_windows(out, a, kernel, index):
    if len(index) == out.ndim:
        window = tuple([slice(k, k + n) for k, n in zip(index, kernel.shape)])
        out[index] = np.sum(WEIGHTED(kernel, a[window]))
        return
    for k in range(out.shape[len(index)]):
        _sum_windows(out, a, kernel, (*index, k))


def _spread(large, small, skip_zeros):
    """The full convolution, which is the cotangent of a correlation's array."""
    padded = np.pad(large, [(k - 1, k - 1) for k in small.shape])
    return CORRELATE(padded, np.flip(small), skip_zeros)


def _infer(a: Any, kernel: Any, skip_zeros: bool = True) -> Array:
    return Array(promote(array_type(a), array_type(kernel)), array_type(a).rank)


def _shape(facts: Any, a: Any, kernel: Any, skip_zeros: bool = True) -> Any:
    return tuple(n - k + 1 for n, k in zip(facts.shape(a), facts.shape(kernel), strict=True))


# correlate(a, kernel, skip_zeros), for a small kernel.
CORRELATE: Op = Op(
    "rt.correlate",
    rt.correlate,
    _infer,
    _shape,
    jvp=(
        lambda t, out, a, kernel, skip_zeros: CORRELATE(t, kernel, skip_zeros),
        lambda t, out, a, kernel, skip_zeros: CORRELATE(a, t, True),
    ),
    vjp=(
        lambda g, out, a, kernel, skip_zeros: _spread(g, kernel, skip_zeros),
        lambda g, out, a, kernel, skip_zeros: WINDOW_SUMS(a, g),
    ),
    factors=(0, 1),
    expand=_by_taps,
)
# window_sums(a, kernel): the same with `skip_zeros`, for a kernel that is nearly as large as `a`.
WINDOW_SUMS: Op = Op(
    "rt.window_sums",
    rt.window_sums,
    _infer,
    _shape,
    jvp=(
        lambda t, out, a, kernel: WINDOW_SUMS(t, kernel),
        lambda t, out, a, kernel: WINDOW_SUMS(a, t),
    ),
    vjp=(
        lambda g, out, a, kernel: _spread(kernel, g, True),
        lambda g, out, a, kernel: CORRELATE(a, g, True),
    ),
    factors=(0, 1),
    expand=_by_windows,
)
