"""Factorisations of small matrices in kernels, where a call of LAPACK costs more than the work.

Each matrix is given as (pointer, offset, shape, strides), is dense, and is overwritten.
"""

from __future__ import annotations

import numpy as np

from transpile_runtime.native.arithmetic import copysign, log, sqrt
from transpile_runtime.native.primitives import (
    Outlined,
    add_product,
    is_known,
    rarely,
    stack,
    where,
)
from transpile_runtime.native.values import Value

MODERATE = 1e100  # a product of two numbers between this and its reciprocal keeps all its digits
CANCELLATION = 64  # how much larger than a determinant its terms may be, for a closed form


def _is_moderate(x: Value) -> Value:
    return abs(x) > 1 / MODERATE and abs(x) < MODERATE


def eliminate(operands: Value) -> None:
    """For (a, b, det), solve `a @ x == b` with partial pivoting.

    The determinant is `det[0] * exp(det[1])`. If `a` is singular, `det[0]` is 0.
    """
    a, b, det = operands[0][0], operands[1][0], operands[2][0]
    n, m = operands[1][2]
    if is_known(n) and (n == 2 or n == 3) and is_known(m):
        _by_cofactors(a, b, det, n, m)
    else:
        _by_pivots(a, b, det, n, m)


def _by_cofactors(a: Value, b: Value, det: Value, n: int, m: int) -> None:
    """With no branches, unless that would lose digits."""
    cofactors, column = stack(n * n, np.float64), stack(n, np.float64)
    total, terms = 0.0, 0.0
    for i in range(n):
        for j in range(n):
            down, across = where(i == n - 1, 0, i + 1), where(j == n - 1, 0, j + 1)
            if n == 2:
                first, second = where(i == j, a[down * n + across], -a[down * n + across]), 0.0
            else:
                up, back = where(i == 0, n - 1, i - 1), where(j == 0, n - 1, j - 1)
                first = a[down * n + across] * a[up * n + back]
                second = a[down * n + back] * a[up * n + across]
            cofactors[i * n + j] = first - second
            if i == 0:
                total += a[j] * (first - second)
                terms += abs(a[j]) * (abs(first) + abs(second))
    scaled = True
    for k in range(n * n):
        scaled &= abs(a[k]) < MODERATE
    if rarely(not (scaled and _is_moderate(total) and terms < CANCELLATION * abs(total))):
        _by_pivots_elsewhere(a, b, det, n, m)
        return
    det[0], det[1] = total, 0
    for j in range(m):
        for i in range(n):
            column[i] = b[i * m + j]
        for i in range(n):
            entry = 0.0
            for k in range(n):
                entry = add_product(entry, cofactors[k * n + i], column[k])
            b[i * m + j] = entry * (1 / total)


@Outlined
def _by_pivots_elsewhere(a: Value, b: Value, det: Value, n: Value, m: Value) -> None:
    _by_pivots(a, b, det, n, m)


def _by_pivots(a: Value, b: Value, det: Value, n: Value, m: Value) -> None:
    det[0], det[1] = 1, 0
    for k in range(n):
        best = k
        for i in range(k + 1, n):
            best = where(abs(a[i * n + k]) > abs(a[best * n + k]), i, best)
        pivot = a[best * n + k]
        share = where(best == k, pivot, -pivot)
        if rarely(not (_is_moderate(pivot) and _is_moderate(det[0]))):
            if pivot == 0:
                det[0], det[1] = det[0] * 0, 0
                return
            det[1] += log(abs(pivot)) + log(abs(det[0]))
            det[0], share = copysign(1, det[0]), copysign(1, share)
        det[0] *= share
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


def cholesky(operands: Value) -> None:
    """For (a, least), the lower factor. `a` is positive definite if `least[0]` ends above 0."""
    a, least = operands[0][0], operands[1][0]
    n = operands[0][2][0]
    least[0] = 1
    for i in range(n):
        for j in range(i + 1):
            rest = a[i * n + j]
            for k in range(j):
                rest -= a[i * n + k] * a[j * n + k]
            if j < i:
                a[i * n + j], a[j * n + i] = rest / a[j * n + j], 0
            else:
                a[i * n + i], least[0] = sqrt(rest), min(least[0], rest)
