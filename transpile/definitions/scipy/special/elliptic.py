"""Incomplete and symmetric elliptic integrals, and Jacobi's functions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

import transpile_runtime as rt
from transpile.definitions.scipy.special.slopes import for_reals, runtime_op, set_slopes
from transpile.ir import Op
from transpile.ops.elementwise import TIMES


def _delta_squared(phi, m):
    return 1 - m * np.sin(phi) ** 2


MOMENT: Op = runtime_op(
    rt.elliptic_moment,
    None,
    None,
    lambda k, p, phi, m, out: np.sin(phi) ** (2 * k) / _delta_squared(phi, m) ** p,
    lambda k, p, phi, m, out: p * MOMENT(k + 1, p + 1, phi, m),
)
set_slopes(
    special.ellipkinc,
    lambda phi, m, out: 1 / np.sqrt(_delta_squared(phi, m)),
    lambda phi, m, out: MOMENT(1, 1.5, phi, m) / 2,
)
set_slopes(
    special.ellipeinc,
    lambda phi, m, out: np.sqrt(_delta_squared(phi, m)),
    lambda phi, m, out: -MOMENT(1, 0.5, phi, m) / 2,
)


def _jacobi_by_argument(u, m, out):
    sn, cn, dn, _ = out
    return cn * dn, -sn * dn, -m * sn * cn, dn


def _jacobi_by_parameter(u, m, out):
    sn, cn, dn, phi = out
    turn = -dn * MOMENT(1, 1.5, phi, m) / 2
    return cn * turn, -sn * turn, -sn * (sn / 2 + m * cn * turn) / dn, turn


set_slopes(special.ellipj, _jacobi_by_argument, _jacobi_by_parameter)
set_slopes(special.ellipkm1, lambda p, out: -special.elliprd(0, 1, p) / 6)
set_slopes(
    special.agm,
    lambda a, b, out: 2 / (3 * math.pi) * out**2 * abs(a) * special.elliprd(0, b**2, a**2),
    lambda a, b, out: 2 / (3 * math.pi) * out**2 * abs(b) * special.elliprd(0, a**2, b**2),
)


def _raised(k, powers, points):
    """The slope of `rt.carlson` in one of its points."""
    higher = [power + (j == k) for j, power in enumerate(powers)]
    return -powers[k] * CARLSON[len(powers)](*higher, *points)


def _carlson_op(count: int) -> Op:
    def slope(k: int) -> Any:
        return lambda *args: _raised(k, args[:count], args[count:-1])

    return runtime_op(rt.carlson, *[None] * count, *map(slope, range(count)))


CARLSON = {count: _carlson_op(count) for count in (3, 4)}


def _symmetric(ufunc: Any, slope: Any) -> None:
    """From the slope in the last of three arguments that can be exchanged."""
    set_slopes(
        ufunc,
        lambda x, y, z, out: slope(y, z, x),
        lambda x, y, z, out: slope(z, x, y),
        lambda x, y, z, out: slope(x, y, z),
    )


def _second_kind(k: int) -> Any:
    return for_reals(lambda x, y, z, out: 1.5 * _raised(k, (0.5, 0.5, 1.5), (x, y, z)))


def _principal_by_point(k, points, p, out):
    """By partial fractions, in which nothing cancels since `p` is negative."""
    others = [point for j, point in enumerate(points) if j != k]
    return (special.elliprd(*others, points[k]) - out) / (2 * (points[k] - p))


def _third_kind(k: int) -> Any:
    """For a negative `p` the function is a principal value, of the degree -3/2."""

    def slope(x, y, z, p, out):
        points, below = (x, y, z), p < 0
        regular = 1.5 * _raised(k, (0.5, 0.5, 0.5, 1.0), (*points, np.where(below, 1, p)))
        p = np.where(below, p, -1)
        if k < 3:
            return np.where(below, _principal_by_point(k, points, p, out), regular)
        moved = [TIMES(points[j], _principal_by_point(j, points, p, out)) for j in (0, 1, 2)]
        return np.where(below, -(1.5 * out + sum(moved)) / p, regular)

    return for_reals(slope)


def _degenerate_by_first(x, y, out):
    """For a negative `y` the function is a principal value."""
    below = np.real(y) < 0
    regular = -special.elliprd(np.where(below, 1, y), np.where(below, 1, y), x) / 6
    return np.where(below, (1 / np.sqrt(x) - out) / (2 * np.where(below, x - y, 1)), regular)


def _degenerate_by_second(x, y, out):
    return -(out / 2 + TIMES(x, _degenerate_by_first(x, y, out))) / y  # it has the degree -1/2


_symmetric(special.elliprf, lambda x, y, z: -special.elliprd(x, y, z) / 6)
_symmetric(
    special.elliprg,
    lambda x, y, z: (special.elliprf(x, y, z) - TIMES(z, special.elliprd(x, y, z)) / 3) / 4,
)
set_slopes(special.elliprd, *map(_second_kind, range(3)))
set_slopes(special.elliprj, *map(_third_kind, range(4)))
set_slopes(special.elliprc, _degenerate_by_first, _degenerate_by_second)
