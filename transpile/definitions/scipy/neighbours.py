"""Weighted sums of neighbours, in an array of any rank."""

from __future__ import annotations

import math

import numpy as np

from transpile.definitions.stand_ins import steps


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
