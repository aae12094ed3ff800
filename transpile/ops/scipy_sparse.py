"""Products and solves with a `scipy.sparse` matrix, which counts as a constant."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.sparse

import transpile_runtime as rt
from transpile.ir import Array, Op, Opaque, type_of
from transpile.ops.common import same_type
from transpile.ops.registry import (
    OBJECT_ATTRIBUTES,
    OBJECT_METHODS,
    is_static,
    on_operands,
    unsupported,
)


def sparse_op(name: str, function: Any) -> Op:
    """The op of `function(matrix, x, transposed=False)`, for a vector or matrix `x`."""

    def batch(mapped, matrix, x, transposed=False):
        if x.ndim == 2:
            return op(matrix, x.T, transposed=transposed).T
        columns = np.moveaxis(x, 1, 0).reshape(x.shape[1], math.prod(x.shape[::2]))
        out = op(matrix, columns, transposed=transposed)
        return np.moveaxis(out.reshape(len(out), *x.shape[::2]), 0, 1)

    def cotangent(g, out, matrix, x, transposed=False):
        return op(matrix, g, transposed=not transposed)

    op: Op = Op(
        name,
        function,
        lambda matrix, x, transposed=False: same_type(x),
        jvp=(None, lambda t, out, matrix, x, **options: op(matrix, t, **options)),
        vjp=(None, cotangent),
        batch=batch,
    )
    return op


PRODUCT = sparse_op("rt.sparse_product", rt.sparse_product)


@on_operands
def _is_dense(x: Any) -> bool:
    return isinstance(type_of(x), Array) or type(x) in (list, tuple)


def dense_operand(matrix, x):
    """`x` in the dtype of the product. A matrix that is made in the function counts as float64."""
    if not _is_dense(x) or np.ndim(x) not in (1, 2):
        unsupported("a sparse matrix is supported with a dense vector or matrix.", "Reshape it.")
    x = np.asarray(x)
    return np.asarray(x, np.result_type(matrix.dtype if is_static(matrix.dtype) else float, x))


# Arithmetic that is not a product with a dense array stays as written, and has no derivative.
_OPERATION = Op("rt.sparse_operation", rt.sparse_operation, lambda *args: Opaque())


def _product(symbol: str, left: bool) -> Any:
    def product(self, x):
        if not _is_dense(x) or np.ndim(x) == 0:
            return _OPERATION(self, symbol, x) if left else _OPERATION(x, symbol, self)
        if left:
            return PRODUCT(self, dense_operand(self, x))
        return PRODUCT(self, dense_operand(self, x).T, transposed=True).T

    return product


def _transposing(cls: type) -> Any:
    op = Op("rt.sparse_transpose", rt.sparse_transpose, lambda matrix: Opaque(cls))
    return lambda self: op(self)


for _cls in (scipy.sparse.sparray, scipy.sparse.spmatrix):
    OBJECT_ATTRIBUTES[_cls, "T"] = _transposing(_cls)
    OBJECT_METHODS[_cls, "__matmul__"] = _product("@", True)
    OBJECT_METHODS[_cls, "__rmatmul__"] = _product("@", False)
    OBJECT_METHODS[_cls, "dot"] = _product("dot", True)
OBJECT_METHODS[scipy.sparse.spmatrix, "__mul__"] = _product("*", True)
OBJECT_METHODS[scipy.sparse.spmatrix, "__rmul__"] = _product("*", False)
