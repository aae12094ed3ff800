"""Functions that compute indices. They are defined so that they batch, and keep their sizes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from transpile.definitions.numpy.rearranging import at_least
from transpile.definitions.numpy.selecting import bounded
from transpile.ir import Array, array_type
from transpile.ops.common import constant, flat, only, same_shape, vector_on
from transpile.ops.registry import defines, static
from transpile.ops.shapes import as_shape


@defines(np.diag_indices)
def diag_indices(n, ndim=2):
    return (np.arange(n),) * static(ndim)


@defines(np.diag_indices_from)
def diag_indices_from(arr):
    if min(arr.shape) != max(arr.shape):
        raise ValueError("All dimensions of input must be of equal length")
    return diag_indices(len(arr), arr.ndim)


defines(np.tril_indices_from)(lambda arr, k=0: np.tril_indices(len(arr), k, arr.shape[1]))
defines(np.triu_indices_from)(lambda arr, k=0: np.triu_indices(len(arr), k, arr.shape[1]))


@defines(np.ix_)
def ix_(*args):
    lines = [np.asarray(x) for x in args]
    lines = [np.flatnonzero(x) if x.dtype == bool else np.asarray(x, int) for x in lines]
    return tuple([at_least(vector_on(x, k, len(args)), len(args)) for k, x in enumerate(lines)])


@defines(np.unravel_index)
def unravel_index(indices, shape, order="C"):
    only("order", order, "C", "F")
    rest, shape, parts = np.asarray(indices), as_shape(shape), []
    if np.any((rest < 0) | (rest >= math.prod(shape))):
        raise ValueError("index is out of bounds for an array of this shape")
    for n in shape[::-1] if static(order) == "C" else shape:
        parts.append(rest % n)
        rest = rest // n
    return tuple(parts[::-1] if static(order) == "C" else parts)


@defines(np.ravel_multi_index)
def ravel_multi_index(multi_index, dims, mode="raise", order="C"):
    only("mode", mode, "raise", "wrap", "clip")
    only("order", order, "C", "F")
    dims, position = as_shape(dims), np.intp(0)
    if len(multi_index) != len(dims):
        raise ValueError("multi_index must have one entry for each dimension")
    for k in range(len(dims)) if static(order) == "C" else range(len(dims) - 1, -1, -1):
        i = bounded(multi_index[k], dims[k], mode)
        if np.any((i < 0) | (i >= dims[k])):
            raise ValueError("invalid entry in coordinates array")
        position = position * dims[k] + i
    return position


def _isin_batch(mapped, element, test):
    if not mapped[1]:
        return ISIN(element, test)
    rank = element.ndim - mapped[0]
    return np.any(element[..., None] == test[:, *[None] * rank], axis=-1)


ISIN: Any = constant(
    "np.isin",
    np.isin,
    infer=lambda element, test: Array(np.dtype(bool), array_type(element).rank),
    shape=same_shape,
    batch=_isin_batch,
)


@defines(np.isin)
def isin(element, test_elements, assume_unique=False, invert=False, *, kind=None):
    found = ISIN(np.asarray(element), flat(test_elements))
    return ~found if static(invert) else found
