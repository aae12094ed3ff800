"""Solving with a sparse matrix. One factorisation serves the value and all its derivatives."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.sparse import linalg

import transpile_runtime as rt
from transpile.definitions.scipy.sparse.building import defines_sparse, eye, tril_or_triu
from transpile.definitions.scipy.sparse.matrices import entries
from transpile.definitions.scipy.sparse.operands import form, is_sparse
from transpile.definitions.scipy.sparse.primitives import entries_product, on_columns
from transpile.ir import Op, Opaque
from transpile.ops.common import conj, constant, inexact, only, same_shape, same_type
from transpile.ops.registry import (
    DEFERRED,
    OBJECT_METHODS,
    Deferred,
    as_constant,
    is_one,
    is_static,
    static,
    unsupported,
)

FACTORS = constant("rt.sparse_factors", rt.sparse_factors, infer=lambda *args, **_: Opaque())


def _values_tangent(t, x, factors, b, values, rows, columns, transposed=False):
    i, j = (columns, rows) if transposed else (rows, columns)
    change = entries_product(t, i, j, len(x), x)
    return -SOLVE(factors, change, values, rows, columns, transposed=transposed)


def _right_tangent(t, x, factors, b, *matrix, **options):
    return SOLVE(factors, t, *matrix, **options)


def _right_cotangent(g, x, factors, b, *matrix, transposed=False):
    return SOLVE(factors, g, *matrix, transposed=not transposed)


def _values_cotangent(g, x, factors, b, values, rows, columns, transposed=False):
    d_b = SOLVE(factors, g, values, rows, columns, transposed=not transposed)
    terms = d_b[columns] * x[rows] if transposed else d_b[rows] * x[columns]
    return -(terms if x.ndim == 1 else np.sum(terms, axis=1))


def _solve_batch(mapped, factors, b, *matrix, **options):
    return on_columns(lambda columns: SOLVE(factors, columns, *matrix, **options), b)


# solve_factored(factors, b, values, rows, columns). The entries are left out if they are not known.
SOLVE: Op = Op(
    "rt.solve_factored",
    rt.solve_factored,
    lambda factors, b, *matrix, **options: same_type(b),
    lambda facts, factors, b, *matrix, **options: facts.shape(b),
    jvp=(None, _right_tangent, _values_tangent),
    vjp=(None, _right_cotangent, _values_cotangent),
    batch=_solve_batch,
)


def _solved(factors, b, matrix, trans):
    only("trans", trans, "N", "T", "H")
    if b.ndim not in (1, 2):
        raise ValueError("the right-hand side must be a vector or a matrix")
    if static(trans) == "H":
        return conj(SOLVE(factors, conj(b), *matrix, transposed=True))
    return SOLVE(factors, b, *matrix, transposed=static(trans) == "T")


class Factors:
    """What `splu` returns."""

    def __init__(self, A, dtype, lenient=False):
        values, rows, columns = A._triple()
        self._matrix, self.shape = (np.array(values, dtype), rows, columns), A.shape
        self._factors = FACTORS((*self._matrix, A.shape), np.dtype(dtype), lenient=lenient)

    def recipe(self):
        return rt.sparse_factors, (*self._matrix, self.shape), self._matrix[0].dtype

    def __getattr__(self, name):
        unsupported(f"`.{name}` of these factors has no derivative.", "Use .solve.")

    def solve(self, rhs, trans="N"):
        rhs, dtype = np.asarray(rhs), self._matrix[0].dtype
        if np.result_type(rhs, dtype) != dtype:
            raise TypeError("the right-hand side cannot be cast to the dtype of the factors")
        return _solved(self._factors, np.asarray(rhs, dtype), self._matrix, trans)


class Solver(Factors):
    """What `factorized` returns."""

    __call__ = Factors.solve

    def recipe(self):
        return linalg.factorized, self._source

    def __init__(self, A):
        Factors.__init__(self, A, _inexact_dtype(A))
        self._source = A.tocsc(copy=True)


def _inexact_dtype(A):
    return inexact(np.zeros(0, A.dtype)).dtype


@defines_sparse(linalg.splu)
def splu(A, permc_spec=None):
    A = entries(A)
    return Factors(A, _inexact_dtype(A))


defines_sparse(linalg.factorized)(lambda A: Solver(entries(A)))
DEFERRED[Factors] = DEFERRED[Solver] = Deferred("the factors of a sparse matrix")


def _given_solve(self, rhs, trans="N"):
    """With factors that were found outside the function."""
    dtype = static(self.L.dtype)
    return _solved(self, np.asarray(rhs, np.result_type(dtype, rhs)), (), trans)


OBJECT_METHODS[linalg.SuperLU, "solve"] = _given_solve


def _solution(A, b, lenient=False):
    dtype = np.result_type(_inexact_dtype(A), b)
    return Factors(A, dtype, lenient).solve(b)


@defines_sparse(linalg.spsolve)
def spsolve(A, b, permc_spec=None, use_umfpack=True):
    if is_sparse(b):
        unsupported("spsolve is supported for a dense right-hand side.", "Use b.toarray().")
    b = b.A if form(b) == "np.matrix" else np.asarray(b)
    x = _solution(entries(A), b, lenient=True)
    is_column = b.ndim == 2 and is_one(b.shape[1])
    if not is_static(is_column):
        if is_column:
            raise ValueError("spsolve gives a vector for a single column; pass b[:, 0]")
        return x
    return x[:, 0] if is_column else x


@defines_sparse(linalg.inv)
def inv(A):
    A = entries(A)
    return A._like(*entries(_solution(A, np.eye(A.shape[0], dtype=A.dtype)))._triple(), A.shape)


@defines_sparse(linalg.spsolve_triangular)
def spsolve_triangular(A, b, lower=True, overwrite_A=False, overwrite_b=False, unit_diagonal=False):
    A, unit = entries(A), int(static(unit_diagonal))
    part = tril_or_triu(A, -unit if static(lower) else unit, static(lower))
    part = part + eye(A.shape[0], dtype=A.dtype) if unit else part
    return _solution(part, np.asarray(b))


def _implicitly(rule):
    """The rule of a direct solve, for the solution that an iteration has reached."""

    def apply(t, out, x, info, b, values, rows, columns):
        if info != 0:
            raise RuntimeError("an iterative solve that has not converged has no derivative")
        factors = FACTORS((values, rows, columns, (len(x), len(x))), x.dtype)
        return rule(t, out, factors, b, values, rows, columns)

    return apply


CONVERGED = Op(
    "rt.as_solution",
    rt.as_solution,
    same_type,
    same_shape,
    jvp=(None, None, _implicitly(_right_tangent), _implicitly(_values_tangent)),
    vjp=(None, None, _implicitly(_right_cotangent), _implicitly(_values_cotangent)),
)


def _iterative(function: Any) -> None:
    @defines_sparse(function)
    def solve(A, b, x0=None, *, callback=None, **options):
        if callback is not None or form(A) == "unknown":
            unsupported("this needs a matrix and no callback.", "Use a sparse or a dense matrix.")
        given, A = A, entries(A)
        dtype = np.result_type(_inexact_dtype(A), np.asarray(b))
        values, rows, columns = A._triple()
        x, info = as_constant(function, [(dtype, 1), (int, 0)], given, b, x0, **options)
        b = np.ravel(np.asarray(b, dtype))
        return CONVERGED(x, info, b, np.asarray(values, dtype), rows, columns), int(info)


for _function in (linalg.cg, linalg.gmres, linalg.bicgstab):
    _iterative(_function)


@defines_sparse(linalg.norm)
def norm(x, ord=None):
    only("ord", ord, None, "fro")
    return np.linalg.norm(entries(x)._merged()._values)


@defines_sparse(linalg.expm_multiply)
def expm_multiply(A, B):
    """Taylor's series, in steps so short that 25 terms reach rounding."""
    A, B = entries(A), np.asarray(B)
    values, rows, columns = A._triple()
    x = np.asarray(B, np.result_type(_inexact_dtype(A), B))
    sums = entries_product(abs(values), rows, columns, len(x), np.ones(A.shape[1]))
    steps = int(np.max(sums, initial=0) / 2) + 1
    for _ in range(steps):
        term = x
        for k in range(1, 25):
            term = entries_product(values, rows, columns, len(x), term) / (k * steps)
            x = x + term
    return x
