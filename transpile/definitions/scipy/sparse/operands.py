"""Telling apart what a sparse matrix meets, and a stand-in for `np.matrix`."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from scipy.sparse import sparray, spmatrix

from transpile.ir import Opaque
from transpile.ops.registry import DEFERRED, Deferred, class_of, compile_time, unsupported

COMPARISONS = ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__")


@compile_time
def _form(cls: Any) -> str:
    if cls in (np.ndarray, list, tuple, range):
        return "dense"
    if cls is not None and issubclass(cls, sparray | spmatrix):
        return "scipy"
    return "np.matrix" if cls is DenseMatrix else "entries" if cls in DEFERRED else "unknown"


def form(x):
    return _form(class_of(x))


def is_sparse(x):
    return form(x) in ("entries", "scipy")


def dense(x):
    if form(x) == "unknown":
        unsupported(
            "this operand of a sparse matrix comes from code that is not transformed.",
            "Convert it with np.asarray or scipy.sparse.csr_array.",
        )
    return x.A if form(x) == "np.matrix" else x.toarray() if is_sparse(x) else np.asarray(x)


def is_scalar(x):
    return form(x) == "dense" and np.ndim(x) == 0


def _elementwise(function):
    return lambda self, other: DenseMatrix(
        function(self.A, other if is_scalar(other) else dense(other))
    )


def _in_place(function):
    def update(self, other):
        self.A[...] = function(self, other).A
        return self

    return update


def lacking(name):
    """A special method that is refused, where Python would otherwise fall back on its own."""
    return lambda self, *others: self.__getattr__(name)


class DenseMatrix:
    """The `np.matrix` that some methods of the classes named `*_matrix` return."""

    ndim = 2

    def __init__(self, array):
        self.A = array

    def recipe(self):
        return np.asmatrix, self.A

    def __getattr__(self, name):
        unsupported(f"`.{name}` of a np.matrix is not supported.", "Convert it with np.asarray.")

    def __getitem__(self, key):
        if not isinstance(key, tuple) or np.ndim(self.A[key]):
            self.__getattr__("__getitem__")
        return self.A[key]

    def __setitem__(self, key, value):
        if form(key) != "np.matrix" and (not isinstance(key, tuple) or np.ndim(self.A[key])):
            self.__getattr__("__setitem__")
        self.A[key if isinstance(key, tuple) else key.A] = dense(value)

    __iter__ = lacking("__iter__")

    def __bool__(self):
        return bool(self.A)

    A1 = property(lambda self: self.A.ravel())
    T = property(lambda self: DenseMatrix(self.A.T))
    shape = property(lambda self: self.A.shape)
    dtype = property(lambda self: self.A.dtype)

    def flatten(self):
        return DenseMatrix(self.A.flatten()[None])

    ravel = flatten

    def sum(self, axis=None):
        return np.sum(self.A) if axis is None else DenseMatrix(self.A.sum(axis, keepdims=True))

    def __neg__(self):
        return DenseMatrix(-self.A)

    def __matmul__(self, other):
        return DenseMatrix(np.atleast_2d(self.A @ dense(other)))

    def __rmatmul__(self, other):
        return DenseMatrix(np.atleast_2d(dense(other) @ self.A))

    def __mul__(self, other):
        return DenseMatrix(self.A * other) if is_scalar(other) else self.__getattr__("__mul__")

    __rmul__ = __mul__
    __add__ = __radd__ = _elementwise(np.add)
    __sub__, __rsub__ = _elementwise(np.subtract), _elementwise(lambda a, b: b - a)
    __truediv__, __rtruediv__ = _elementwise(np.divide), _elementwise(lambda a, b: b / a)
    __iadd__, __isub__ = _in_place(__add__), _in_place(__sub__)
    __imul__, __itruediv__ = _in_place(__mul__), _in_place(__truediv__)
    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = [
        _elementwise(getattr(operator, name)) for name in COMPARISONS
    ]


DEFERRED[DenseMatrix] = Deferred(
    "a np.matrix",
    "Convert it with np.asarray.",
    lambda attribute, exposed: Opaque(np.matrix, attribute("dtype")),
    array="A",
)
