"""Working with `scipy.sparse` matrices, which generated code treats as constants."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from transpile_runtime.objects import as_array

_OPERATORS = {
    "@": operator.matmul,
    "*": operator.mul,
    "/": operator.truediv,
    "+": operator.add,
    "-": operator.sub,
}


def sparse_product(matrix: Any, x: Any, transposed: bool = False) -> Any:
    """`matrix @ x`, or `matrix.T @ x`."""
    if np.result_type(matrix.dtype, x.dtype) != x.dtype:
        raise TypeError(f"this {matrix.dtype} sparse matrix must be an argument or a global")
    return (matrix.T if transposed else matrix) @ x


def sparse_solve(matrix: Any, b: Any, transposed: bool = False) -> Any:
    """The solution of `matrix @ x == b`, or of `matrix.T @ x == b`."""
    from scipy.sparse.linalg import splu

    return splu(matrix.astype(b.dtype).tocsc()).solve(b, "T" if transposed else "N")


def sparse_operation(a: Any, name: str, *others: Any) -> Any:
    """An operator by its symbol, or the attribute `T`, or a method."""
    if name in _OPERATORS:
        return _OPERATORS[name](a, *others)
    return a.T if name == "T" else getattr(a, name)(*others)


def as_matrix(x: Any) -> Any:
    """An operand of `@` from unknown code: a copy of a sparse matrix, or else an array."""
    return x.copy() if type(x).__module__.startswith("scipy.sparse") else as_array(x)
