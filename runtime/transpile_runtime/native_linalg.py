"""Factorisations of small matrices in kernels, where a call of LAPACK costs more than the work.

Each matrix is given as (pointer, offset, shape, strides), is dense, and is overwritten.
"""

from typing import Any

from numba.extending import register_jitable

from transpile_runtime.native_intrinsics import sqrt  # type: ignore[attr-defined]

_helper = register_jitable(_nrt=False, error_model="numpy")


@_helper
def eliminate(operands: Any) -> None:
    """For (a, b, det), solve `a @ x == b` with partial pivoting. If `a` is singular, det is 0."""
    a, b, det = operands[0][0], operands[1][0], operands[2][0]
    n, m = operands[1][2]
    det[0] = 1
    for k in range(n):
        best = k
        for i in range(k + 1, n):
            if abs(a[i * n + k]) > abs(a[best * n + k]):
                best = i
        pivot = a[best * n + k]
        det[0] *= pivot if best == k else -pivot
        if pivot == 0:
            return
        if best != k:
            for j in range(n):
                a[k * n + j], a[best * n + j] = a[best * n + j], a[k * n + j]
            for j in range(m):
                b[k * m + j], b[best * m + j] = b[best * m + j], b[k * m + j]
        for i in range(k + 1, n):
            factor = a[i * n + k] / pivot
            for j in range(k + 1, n):
                a[i * n + j] -= factor * a[k * n + j]
            for j in range(m):
                b[i * m + j] -= factor * b[k * m + j]
    for k in range(n - 1, -1, -1):
        for j in range(m):
            rest = b[k * m + j]
            for i in range(k + 1, n):
                rest -= a[k * n + i] * b[i * m + j]
            b[k * m + j] = rest / a[k * n + k]


@_helper
def cholesky(operands: Any) -> None:
    """For (a, least), the lower factor. `a` is positive definite if `least` ends above 0."""
    a, least = operands[0][0], operands[1][0]
    n = operands[0][2][0]
    least[0] = 1
    for i in range(n):
        for j in range(n):
            rest = a[i * n + j]
            for k in range(min(i, j)):
                rest -= a[i * n + k] * a[j * n + k]
            if j == i and not rest > 0:
                least[0] = 0
            a[i * n + j] = rest / a[j * n + j] if j < i else sqrt(rest) if j == i else 0
