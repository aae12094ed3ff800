"""The classes and functions of `scipy.sparse` that make a matrix."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from transpile.definitions.scipy.sparse.matrices import FORMATS, Sparse, entries
from transpile.definitions.scipy.sparse.operands import dense, form, is_sparse
from transpile.ops.common import inexact
from transpile.ops.registry import DEFERRING, class_of, defines, sharing, static, unsupported


def defines_sparse(*functions: Any) -> Any:
    """As `defines`, but a call that nothing varying reaches stays as it is written."""

    def register(definition: Any) -> Any:
        DEFERRING.add(definition)
        return defines(*functions, aliasing=True)(definition)

    return register


def _sizes(shape):
    n, m = shape
    return int(n), int(m)


def _indices(index):
    return np.array(index, np.intp)


def _from_triple(values, rows, columns, shape):
    values, rows, columns = np.asarray(values), _indices(rows), _indices(columns)
    n, m = _sizes((np.max(rows) + 1, np.max(columns) + 1) if shape is None else shape)
    if values.ndim != 1 or rows.shape != values.shape or columns.shape != values.shape:
        raise ValueError("all index and data arrays must be vectors of the same length")
    if np.any((rows < 0) | (rows >= n) | (columns < 0) | (columns >= m)):
        raise ValueError("an index exceeds the matrix dimensions")
    return Sparse(values, rows, columns, (n, m), False, "coo", True)


def _from_compressed(values, indices, pointers, shape):
    pointers = _indices(pointers)
    rows = np.repeat(np.arange(len(pointers) - 1), np.diff(pointers))
    columns = _indices(indices)[: len(rows)]
    shape = (len(pointers) - 1, np.max(columns) + 1) if shape is None else shape
    if shape[0] != len(pointers) - 1:
        raise ValueError("the index pointer does not have the size of the matrix")
    made = _from_triple(np.asarray(values)[: len(rows)], rows, columns, shape)
    made._format, made._columns = "csr", sharing(made._columns, indices)
    return made


def _from_diagonals(data, offsets, shape):
    """`data[k, j]` lies in column `j` of the diagonal `offsets[k]`."""
    data, (n, m) = np.atleast_2d(dense(data)), _sizes(shape)
    offsets, columns = np.ravel(_indices(offsets)), np.arange(data.shape[1])
    if len(offsets) != len(data):
        raise ValueError("the number of diagonals does not match the number of offsets")
    rows = columns - offsets[:, None]
    k, j = np.nonzero((rows >= 0) & (rows < n) & (columns < m))
    return Sparse(sharing(data[k, j], data), rows[k, j], j, (n, m), False, "dia")


def _converted(format, source, shape, dtype):
    if form(source) != "dense" or not isinstance(source, tuple):
        if form(source) == "dense" and np.ndim(source) != 2:
            return entries(source), False
        return entries(source), True
    if len(source) == 3 and format in ("csr", "csc"):
        if format == "csr":
            return _from_compressed(*source, shape), True
        return _from_compressed(*source, None if shape is None else shape[::-1]).T, True
    if len(source) != 2 or format == "bsr":
        unsupported("this way to make a sparse matrix is not supported.", "Use the COO format.")
    if class_of(source[0]) not in (list, tuple) and np.ndim(source[0]) == 0:
        none = np.zeros(0, np.intp)
        values = np.zeros(0, float if dtype is None else dtype)
        return Sparse(values, none, none, _sizes(source), False, "coo"), True
    if format == "dia":
        return _from_diagonals(*source, shape), True
    values, (rows, columns) = source
    return _from_triple(values, rows, columns, shape), True


def _finished(matrix, is_array, format, dtype=None):
    """A new stand-in with the same entries, of this class."""
    values, rows, columns = matrix._triple()
    values = values if dtype is None else np.asarray(values, dtype)
    old = None if matrix._format in ("lil", "dok") else matrix._format
    made = Sparse(values, rows, columns, matrix.shape, is_array, old, matrix._stored)
    return made.asformat(format)


def _constructor(format: str, is_array: bool) -> Any:
    def construct(arg1, shape=None, dtype=None, copy=False):
        made, has_two_axes = _converted(format, arg1, shape, dtype)
        if is_array and not has_two_axes:
            unsupported("a sparse array must have two dimensions here.", "Reshape the input.")
        if shape is not None and _sizes(shape) != made.shape:
            raise ValueError("inconsistent shapes")
        return _finished(made.copy() if static(copy) else made, is_array, format, dtype)

    return construct


for _format in FORMATS:
    defines_sparse(getattr(sparse, f"{_format}_matrix"))(_constructor(_format, False))
    defines_sparse(getattr(sparse, f"{_format}_array"))(_constructor(_format, True))


def _diags(diagonals, offsets, shape, format, dtype, is_array):
    if np.ndim(offsets) == 0:
        diagonals, offsets = [diagonals], [offsets]
    if len(diagonals) != len(offsets):
        raise ValueError("Different number of diagonals and offsets.")
    lines = [np.atleast_1d(np.asarray(diagonal)) for diagonal in diagonals]
    n, m = _sizes((len(lines[0]) + abs(offsets[0]),) * 2 if shape is None else shape)
    values, rows, columns = [], [], []
    for line, k in zip(lines, offsets):
        length = min(n + int(k), m - int(k), n, m)
        if length < 0 or line.ndim != 1:
            raise ValueError("a diagonal is no vector, or lies outside the matrix")
        values.append(np.broadcast_to(np.ravel(line)[:length], (length,)))
        rows.append(np.arange(length) + max(-int(k), 0))
        columns.append(np.arange(length) + max(int(k), 0))
    joined = np.concatenate(values)
    joined = inexact(joined) if dtype is NotImplemented else np.asarray(joined, dtype)
    made = Sparse(joined, np.concatenate(rows), np.concatenate(columns), (n, m), is_array, "dia")
    return made.asformat(format)


@defines_sparse(sparse.diags)
def diags(diagonals, offsets=0, shape=None, format=None, dtype=NotImplemented):
    return _diags(diagonals, offsets, shape, format, dtype, False)


@defines_sparse(sparse.diags_array)
def diags_array(diagonals, /, *, offsets=0, shape=None, format=None, dtype=NotImplemented):
    return _diags(diagonals, offsets, shape, format, dtype, True)


@defines_sparse(sparse.spdiags)
def spdiags(data, diags, m=None, n=None, format=None):
    shape = (len(data[0]),) * 2 if m is None else m if n is None else (m, n)
    return _from_diagonals(data, diags, shape).asformat(format)


@defines_sparse(sparse.eye)
def eye(m, n=None, k=0, dtype=float, format=None):
    return _diags(1.0, k, (m, m if n is None else n), format, dtype, False)


@defines_sparse(sparse.eye_array)
def eye_array(m, n=None, *, k=0, dtype=float, format=None):
    return _diags(1.0, k, (m, m if n is None else n), format, dtype, True)


defines_sparse(sparse.identity)(lambda n, dtype=float, format=None: eye(n, n, 0, dtype, format))


@defines_sparse(sparse.kron)
def kron(A, B, format=None):
    A, B = entries(A), entries(B)
    (a, a_rows, a_columns), (b, b_rows, b_columns), (n, m) = A._triple(), B._triple(), B.shape
    rows, columns = a_rows[:, None] * n + b_rows, a_columns[:, None] * m + b_columns
    shape, is_array = (A.shape[0] * n, A.shape[1] * m), A._is_array or B._is_array
    made = Sparse(
        A._times(a[:, None], b, B).ravel(), rows.ravel(), columns.ravel(), shape, is_array, None
    )
    return made.asformat(format)


@defines_sparse(sparse.kronsum)
def kronsum(A, B, format=None):
    A, B = entries(A), entries(B)
    dtype = np.result_type(A.dtype, B.dtype)
    total = kron(eye(B.shape[0], dtype=dtype), A) + kron(B, eye(A.shape[0], dtype=dtype))
    return _finished(total, A._is_array or B._is_array, format)


def _placed(blocks, shape, format, dtype, is_array=False):
    """One matrix from (block, first row, first column)."""
    values, rows, columns = [], [], []
    for block, i, j in blocks:
        triple = block._triple()
        values.append(triple[0])
        rows.append(triple[1] + i)
        columns.append(triple[2] + j)
    is_array = is_array or blocks[0][0]._is_array or any(b._is_array for b, _, _ in blocks)
    values, rows, columns = [np.concatenate(parts) for parts in (values, rows, columns)]
    return Sparse(np.asarray(values, dtype), rows, columns, shape, is_array, None).asformat(format)


def _grid(blocks, format, dtype, is_array=False):
    heights, widths = np.zeros(len(blocks), int), np.zeros(len(blocks[0]), int)
    found = []
    for i, line in enumerate(blocks):
        for j, block in enumerate(line):
            if block is not None:
                found.append((entries(block), i, j))
    for block, i, j in found:
        if heights[i] not in (0, block.shape[0]) or widths[j] not in (0, block.shape[1]):
            raise ValueError("the blocks have incompatible dimensions")
        heights[i], widths[j] = block.shape
    tops, lefts = np.cumsum(heights) - heights, np.cumsum(widths) - widths
    placed = [(block, tops[i], lefts[j]) for block, i, j in found]
    return _placed(placed, _sizes((heights.sum(), widths.sum())), format, dtype, is_array)


defines_sparse(sparse.bmat)(lambda blocks, format=None, dtype=None: _grid(blocks, format, dtype))


@defines_sparse(sparse.block_array)
def block_array(blocks, *, format=None, dtype=None):
    return _grid(blocks, format, dtype, True)


@defines_sparse(sparse.hstack)
def hstack(blocks, format=None, dtype=None):
    return _grid([blocks], format, dtype)


@defines_sparse(sparse.vstack)
def vstack(blocks, format=None, dtype=None):
    return _grid([[block] for block in blocks], format, dtype)


@defines_sparse(sparse.block_diag)
def block_diag(mats, format=None, dtype=None):
    placed, i, j = [], 0, 0
    for matrix in mats:
        block = entries(matrix)
        placed.append((block, i, j))
        i, j = i + block.shape[0], j + block.shape[1]
    return _placed(placed, (i, j), format, dtype)


def tril_or_triu(A, k, lower):
    A = entries(A)
    made = Sparse(*A._triple(), A.shape, A._is_array, "coo")
    made._keep(made._columns - made._rows <= k if lower else made._columns - made._rows >= k)
    return made


defines_sparse(sparse.triu)(lambda A, k=0, format=None: tril_or_triu(A, k, False).asformat(format))
defines_sparse(sparse.tril)(lambda A, k=0, format=None: tril_or_triu(A, k, True).asformat(format))


@defines(sparse.issparse)
def issparse(x):
    if class_of(x) is None:
        unsupported("the class of this value is not known.")
    return is_sparse(x)
