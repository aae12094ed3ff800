"""Weighted sums of neighbours, in an array of any rank."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from transpile.definitions.stand_ins import steps
from transpile.ops.elementwise import TIMES

# weight * x, in which a weight of zero leaves a NaN out. The slopes are those of any product.
WEIGHTED = replace(TIMES, partials=lambda weight, x, out: (x, weight), jvp=None, discards=())


def _add_shifted(out, a, kernel, window, skip_zeros):
    if kernel.ndim == 0:
        out += WEIGHTED(kernel, a[window]) if skip_zeros else kernel * a[window]
        return
    for k in range(len(kernel)):
        _add_shifted(out, a, kernel[k], (*window, slice(k, k + out.shape[len(window)])), skip_zeros)


def centred(size, late):
    """The padding that keeps an axis as long as it is. An even kernel has two middles."""
    before = (size - late) // 2
    return before, size - 1 - before


def extended(a, widths, mode, fill):
    if mode == "constant":
        return np.pad(a, widths, constant_values=fill)
    return np.pad(a, widths, mode)


def neighbourhoods(a, sizes, mode, fill):
    """For each element, the box of these sizes around it, flattened on a last axis."""
    padded = extended(a, [centred(size, 0) for size in sizes], mode, fill)
    boxes = np.lib.stride_tricks.sliding_window_view(padded, tuple(sizes))
    return boxes.reshape(*a.shape, math.prod(sizes))


def per_axis(value, rank):
    """An option that is given once, or once for each axis."""
    if isinstance(value, tuple | list) or (value is not None and np.ndim(value)):
        if len(value) != rank:
            raise RuntimeError("sequence argument must have length equal to input rank")
        return [value[k] for k in steps(rank)]
    return [value] * rank


def per_point(x, y):
    """An array with an element for each point, shaped to broadcast over the values `y` at them."""
    return x if x.ndim == y.ndim else x[..., *[None] * (y.ndim - x.ndim)]


def blend(values, stencils):
    """A weighted sum of grid values for each point. A stencil is an axis's indices and weights."""
    rank, index, weight = len(stencils), [], 1
    for axis, (indices, weights) in enumerate(stencils):
        spread = (..., *[None] * axis, slice(None), *[None] * (rank - 1 - axis))
        index.append(indices[spread])
        weight = weight * weights[spread]
    near = values[tuple(index)]
    return np.sum(per_point(weight, near) * near, axis=steps(weight.ndim - rank, weight.ndim))


def correlate_inside(a, kernel, skip_zeros=False):
    """The correlation wherever the kernel fits, as a sum of shifted copies of the array."""
    if a.ndim != kernel.ndim:
        raise ValueError("the array and the kernel must have the same number of dimensions")
    if a.ndim == 1 and not skip_zeros:
        return np.convolve(a, kernel[::-1], "valid")
    shape = tuple([n - k + 1 for n, k in zip(a.shape, kernel.shape)])
    out = np.zeros(shape, np.result_type(a, kernel))
    _add_shifted(out, a, kernel, (), skip_zeros)
    return out
