"""Products and solves with a `scipy.sparse` matrix, which counts as a constant."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.sparse

import transpile_runtime as rt
from transpile.ir import Op
from transpile.ops.common import same_type
from transpile.ops.registry import OBJECT_METHODS, unsupported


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


def dense_operand(matrix, x):
    x = np.asarray(x)
    if x.ndim not in (1, 2):
        unsupported("a sparse matrix is supported with a dense vector or matrix.", "Reshape it.")
    return np.asarray(x, np.result_type(matrix.dtype, x))


def _left(self, x):
    return PRODUCT(self, dense_operand(self, x))


def _right(self, x):
    return PRODUCT(self, dense_operand(self, x).T, transposed=True).T


for _cls in (scipy.sparse.sparray, scipy.sparse.spmatrix):
    OBJECT_METHODS[_cls, "__matmul__"] = OBJECT_METHODS[_cls, "dot"] = _left
    OBJECT_METHODS[_cls, "__rmatmul__"] = _right
OBJECT_METHODS[scipy.sparse.spmatrix, "__mul__"] = _left
OBJECT_METHODS[scipy.sparse.spmatrix, "__rmul__"] = _right
