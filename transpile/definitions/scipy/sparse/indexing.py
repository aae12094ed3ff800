"""Reading and writing by index, in what stands in for a sparse matrix."""

from __future__ import annotations

import numpy as np

from transpile.definitions.scipy.sparse import matrices
from transpile.definitions.scipy.sparse.operands import DenseMatrix, dense
from transpile.definitions.scipy.sparse.primitives import WITHIN
from transpile.ops.common import kind
from transpile.ops.registry import is_static, unsupported


def _positions(index, size):
    if isinstance(index, slice):
        return np.arange(size)[index]
    index = index if np.ndim(index) == 0 else dense(index)
    if kind(np.result_type(index)) != "b":
        return WITHIN(index, size)
    if np.ndim(index) != 1:
        unsupported("a sparse matrix takes a mask for one axis at a time.", "Use np.nonzero.")
    return np.arange(size)[index]


def _split(matrix, key):
    """The rows, the columns, and whether each row is meant with each column."""
    if not isinstance(key, tuple):
        key = key, slice(None)
    if len(key) != 2 or any(part is None or part is Ellipsis for part in key):
        unsupported("this index of a sparse matrix is not supported.", "Give rows and columns.")
    i, j = _positions(key[0], matrix.shape[0]), _positions(key[1], matrix.shape[1])
    if isinstance(key[0], slice) or isinstance(key[1], slice) or 0 in (np.ndim(i), np.ndim(j)):
        if max(np.ndim(i), np.ndim(j)) > 1:
            unsupported("this index of a sparse matrix is not supported.", "Use vectors.")
        return i, j, True
    return i, j, i.ndim == 2 and i.shape[1] == 1 and (j.ndim == 1 or j.shape[0] == 1)


def get(matrix, key):
    i, j, crossed = _split(matrix, key)
    if np.ndim(i) == 0 and np.ndim(j) == 0:
        return matrix._element(i, j)
    is_vector = np.ndim(i) < 2 and np.ndim(j) < 2 and not crossed
    by_elements = matrix._format in ("lil", "dok")
    if matrix._is_array and (0 in (np.ndim(i), np.ndim(j)) or (is_vector and by_elements)):
        unsupported("a sparse array of one dimension is not supported.", "Index as in A[[i], :].")
    if crossed:
        i, j = np.ravel(i), np.ravel(j)
        found = matrix._like(*matrix._block(i, j), (len(i), len(j)))
    else:
        i, j = np.broadcast_arrays(i, j)
        values = matrix._elements(i.ravel(), j.ravel())
        if is_vector and not by_elements:
            return values if matrix._is_array else DenseMatrix(values[None])
        block = matrices.entries(values.reshape(i.shape))
        found = matrix._like(*block._triple(), block.shape)
    if by_elements:
        found._format = matrix._format
    return found


def put(matrix, key, value):
    i, j, crossed = _split(matrix, key)
    is_zero = is_static(value) and np.ndim(value) == 0 and value == 0
    value = dense(value)
    if np.ndim(i) == 0 and np.ndim(j) == 0:
        matrix._put_element(i, j, value.reshape(()))
    elif is_zero and crossed:
        matrix._clear(np.ravel(i), np.ravel(j))
    else:
        i, j = np.broadcast_arrays(np.ravel(i)[:, None] if crossed and np.ndim(i) == 1 else i, j)
        if value.size == i.size and _long_axes(value) == _long_axes(i):
            values = value.flatten()
        else:
            values = np.broadcast_to(value, np.atleast_2d(i).shape).flatten()
        matrix._put(i.ravel(), j.ravel(), values)


def _long_axes(x):
    """What decides whether two shapes of one size are equal but for axes of length 1."""
    n, m = np.atleast_2d(x).shape
    return n if n > 1 and m > 1 else 1
