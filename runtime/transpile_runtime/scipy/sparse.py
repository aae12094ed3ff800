"""Working with `scipy.sparse` matrices, and with the positions of a matrix's entries."""

from __future__ import annotations

import itertools
import warnings
from typing import Any

import numpy as np

from transpile_runtime.labels import as_operand


def sparse_product(matrix: Any, x: Any, transposed: bool = False) -> Any:
    """`matrix @ x`, or `matrix.T @ x`."""
    if np.result_type(matrix.dtype, x.dtype) != x.dtype:
        raise TypeError(f"this {matrix.dtype} sparse matrix must be an argument or a global")
    return (matrix.T if transposed else matrix) @ x


def sparse_operation(matrix: Any, name: str, dtype: Any = None) -> Any:
    """An attribute of the matrix, or a copy of it. `dtype` only records what it holds."""
    return matrix.copy() if name == "copy" else getattr(matrix, name)


def as_matrix(x: Any) -> Any:
    """An operand of `@` from unknown code: a copy of a sparse matrix, or else an array."""
    return x.copy() if hasattr(x, "tocsr") else as_operand(x)


def sparse_entries(matrix: Any, dtype: Any = None) -> Any:
    """The stored values, their rows, their columns, and the two sizes."""
    from scipy.sparse import coo_array

    found = coo_array(matrix)
    rows, columns = found.row.astype(np.intp), found.col.astype(np.intp)
    return np.array(found.data, dtype), rows, columns, *map(int, found.shape)


def sparse_matrix(name: str, values: Any, rows: Any, columns: Any, shape: Any) -> Any:
    """A matrix of the class with this name."""
    import scipy.sparse

    return getattr(scipy.sparse, name)(scipy.sparse.coo_array((values, (rows, columns)), shape))


class _Singular:
    def solve(self, b: Any, trans: str) -> Any:
        return np.full_like(b, np.nan)


def sparse_factors(matrix: Any, dtype: Any, lenient: bool = False) -> Any:
    """The LU factors, from a matrix or from its values, rows, columns and shape.

    If `lenient`, a singular matrix gives a warning and then NaNs, as in `spsolve`.
    """
    from scipy.sparse import csc_array
    from scipy.sparse.linalg import MatrixRankWarning, splu

    if type(matrix) is tuple:
        matrix = sparse_matrix("csc_array", *matrix)
        matrix.eliminate_zeros()
    try:
        return splu(csc_array(matrix, dtype=dtype, copy=True))
    except RuntimeError:
        if not lenient:
            raise
        warnings.warn("Matrix is exactly singular", MatrixRankWarning, stacklevel=2)
        return _Singular()


def solve_factored(factors: Any, b: Any, *entries: Any, transposed: bool = False) -> Any:
    """The solution of `A @ x == b` or `A.T @ x == b`. `entries` are there for the derivative."""
    return factors.solve(b, "T" if transposed else "N") if b.size else b.copy()


def as_solution(x: Any, info: int, b: Any, *entries: Any) -> Any:
    """What an iteration has found for `A @ x == b`. The rest is there for the derivative."""
    return x.copy()


def merge_entries(major: Any, minor: Any) -> Any:
    """The distinct pairs of indices in order, after the place of each given pair among them."""
    width = np.max(minor, initial=0) + 1
    keys, places = np.unique(major * width + minor, return_inverse=True)
    return places, keys // width, keys % width


def equal_pairs(left: Any, right: Any) -> Any:
    """Every `i` and `j` for which `left[i] == right[j]`."""
    order = np.argsort(right, kind="stable")
    first, last = (np.searchsorted(right[order], left, side) for side in ("left", "right"))
    counts = last - first
    i = np.repeat(np.arange(len(left)), counts)
    return i, order[np.arange(len(i)) + (last - np.cumsum(counts))[i]]


def within(index: Any, size: int) -> Any:
    """Indices counted from the start of an axis, which they must not leave."""
    if isinstance(index, np.ndarray):
        if np.any((index < -size) | (index >= size)):
            raise IndexError("index out of range")
        return np.where(index < 0, index + np.intp(size), index).astype(np.intp)
    return range(size)[index]


# A matrix that is filled piece by piece has a dict, from each row and column to a slot in a list
# of values. Slot 0 holds the zero that all other elements are.


def entry_slots(rows: Any, columns: Any) -> dict[Any, int]:
    return dict(zip(zip(rows.tolist(), columns.tolist()), itertools.count(1)))


def entry_slot(slots: dict[Any, int], i: int, j: int, claim: bool = False) -> int:
    return slots.setdefault((i, j), len(slots) + 1) if claim else slots.get((i, j), 0)


def slot_positions(slots: dict[Any, int]) -> Any:
    """The rows and the columns, in the order of their slots."""
    both = np.fromiter(itertools.chain.from_iterable(slots), np.intp, 2 * len(slots))
    return both[::2].copy(), both[1::2].copy()


def block_slots(slots: dict[Any, int], rows: Any, columns: Any) -> Any:
    """The slots in use where these rows and columns cross, and where each lies in that block."""
    if len(rows) * len(columns) <= len(slots):
        pairs = itertools.product(rows.tolist(), columns.tolist())
        found = np.array([slots.get(pair, 0) for pair in pairs], np.intp)
        return found[found > 0], *np.nonzero(found.reshape(len(rows), len(columns)))
    all_rows, all_columns = slot_positions(slots)
    i, in_rows = equal_pairs(rows, all_rows)
    j, in_both = equal_pairs(columns, all_columns[in_rows])
    return in_rows[in_both] + 1, i[in_both], j
