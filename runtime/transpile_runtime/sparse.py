"""Working with `scipy.sparse` matrices, which generated code treats as constants."""

from __future__ import annotations

from typing import Any

import numpy as np

from transpile_runtime.objects import as_array


def sparse_product(matrix: Any, x: Any, transposed: bool = False) -> Any:
    """`matrix @ x`, or `matrix.T @ x`."""
    if np.result_type(matrix.dtype, x.dtype) != x.dtype:
        raise TypeError(f"this {matrix.dtype} sparse matrix must be an argument or a global")
    return (matrix.T if transposed else matrix) @ x


def sparse_solve(matrix: Any, b: Any, transposed: bool = False) -> Any:
    """The solution of `matrix @ x == b`, or of `matrix.T @ x == b`."""
    from scipy.sparse.linalg import splu

    return splu(matrix.astype(b.dtype).tocsc()).solve(b, "T" if transposed else "N")


def sparse_operation(a: Any, symbol: str, b: Any) -> Any:
    return a @ b if symbol == "@" else a * b if symbol == "*" else a.dot(b)


def sparse_transpose(matrix: Any) -> Any:
    return matrix.T


def as_matrix(x: Any) -> Any:
    """An operand of `@` from unknown code: a sparse matrix as it is, or else an array."""
    return x if type(x).__module__.startswith("scipy.sparse") else as_array(x)
