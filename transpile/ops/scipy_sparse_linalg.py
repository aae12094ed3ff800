"""Solving with a constant `scipy.sparse` matrix."""

from __future__ import annotations

import scipy.sparse.linalg

import transpile_runtime as rt
from transpile.ops.common import inexact
from transpile.ops.registry import defines, unsupported
from transpile.ops.scipy_sparse import dense_operand, settled, sparse_op

SOLVE = sparse_op("rt.sparse_solve", rt.sparse_solve)


@defines(scipy.sparse.linalg.spsolve)
def spsolve(A, b):
    b = dense_operand(A, inexact(b))
    if b.ndim != 1:
        unsupported("spsolve is supported for one vector at a time.", "Use tp.vmap.")
    return SOLVE(settled(A), b)
