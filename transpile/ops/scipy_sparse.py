"""Products and solves with a `scipy.sparse` matrix, which counts as a constant."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.sparse

import transpile_runtime as rt
from transpile.ir import Op, Opaque, array_type, type_of
from transpile.ops.common import is_dense, same_type
from transpile.ops.registry import (
    OBJECT_ATTRIBUTES,
    OBJECT_METHODS,
    is_static,
    on_operands,
    unsupported,
)

_BASES = (scipy.sparse.sparray, scipy.sparse.spmatrix)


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
    """`x` in the dtype of the product. A matrix that is made in the function counts as float64."""
    if not is_dense(x) or np.ndim(x) not in (1, 2):
        unsupported("a sparse matrix is supported with a dense vector or matrix.", "Reshape it.")
    x = np.asarray(x)
    return np.asarray(x, np.result_type(matrix.dtype if is_static(matrix.dtype) else float, x))


def _sparse_class(x: Any) -> Any:
    cls = getattr(type_of(x), "cls", None)
    return next((base for base in _BASES if cls and issubclass(cls, base)), None)


def _operation_type(a: Any, name: str, *others: Any) -> Opaque:
    """The class is kept where it is sure, so that a later product is known for one."""
    classes = {_sparse_class(x) for x in (a, *others) if name in "+-" or array_type(x).rank != 0}
    quotient = name == "/" and array_type(others[0]).rank != 0
    return Opaque(classes.pop() if len(classes) == 1 and not quotient else None)


# Whatever is not a product with a dense array stays as written, and has no derivative.
# It is an effect, to keep its place among the writes to the matrix.
OPERATION = Op("rt.sparse_operation", rt.sparse_operation, _operation_type, effect=True)
# The transpose of an argument or a global has a type of its own, so that it needs no copy either.
_TRANSPOSES = {
    base: type(base.__name__, (base,), {"__module__": base.__module__}) for base in _BASES
}
TRANSPOSED = Op(
    "rt.sparse_operation",
    rt.sparse_operation,
    lambda a, name: Opaque(_TRANSPOSES[_sparse_class(a)]),
)


@on_operands
def _is_transposed_input(matrix: Any) -> bool:
    return getattr(type_of(matrix), "cls", None) in _TRANSPOSES.values()


def settled(matrix):
    """The matrix as it is now. One that the function made may be written to after this use."""
    is_input = _is_transposed_input(matrix) or is_static(matrix.dtype)
    return matrix if is_input else OPERATION(matrix, "copy")


def _operator(symbol: str, left: bool, multiplies: bool) -> Any:
    def apply(self, x):
        if not (multiplies and is_dense(x) and np.ndim(x)):
            return OPERATION(self, symbol, x) if left else OPERATION(x, symbol, self)
        if left:
            return PRODUCT(settled(self), dense_operand(self, x))
        return PRODUCT(settled(self), dense_operand(self, x).T, transposed=True).T

    return apply


def _transposed(self):
    return (TRANSPOSED if is_static(self.dtype) else OPERATION)(self, "T")


def _unary(name: str) -> Any:
    return lambda self: OPERATION(self, name)


for _cls in _BASES:
    for _name, _symbol in dict(matmul="@", mul="*", truediv="/", add="+", sub="-").items():
        _multiplies = _symbol == "@" or (_symbol == "*" and _cls is scipy.sparse.spmatrix)
        OBJECT_METHODS[_cls, f"__{_name}__"] = _operator(_symbol, True, _multiplies)
        OBJECT_METHODS[_cls, f"__r{_name}__"] = _operator(_symbol, False, _multiplies)
    OBJECT_METHODS[_cls, "dot"] = _operator("dot", True, True)
    OBJECT_METHODS.update({(_cls, name): _unary(name) for name in ("tocsr", "tocsc", "transpose")})
    OBJECT_ATTRIBUTES[_cls, "T"] = _transposed
