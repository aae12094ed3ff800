"""Bessel functions of any order, and their kin: Airy, Struve and Kelvin functions."""

from __future__ import annotations

import cmath
import math
from typing import Any

import numpy as np
from scipy import special

import transpile_runtime as rt
from transpile.definitions.scipy.special.slopes import (
    for_reals,
    runtime_op,
    set_last_slopes,
    set_slopes,
)
from transpile.ir import Op
from transpile.ops.elementwise import TIMES, elementwise, operand
from transpile.ops.registry import is_static, models, static


def _difference(function, v, z):
    return (function(v - 1, z) - function(v + 1, z)) / 2


def _mean(function, v, z):
    return (function(v - 1, z) + function(v + 1, z)) / 2


def _struve_source(v, x):
    return (x / 2) ** v * special.rgamma(v + 1.5) / (2 * math.sqrt(math.pi))


def _kelvin_bend(x):
    """The second derivative of `ber + 1j * bei`, in a form that holds at 0."""
    return 1j * _difference(special.jv, 1, x * cmath.exp(0.75j * math.pi))


def _scaled_airy(x, out):
    ai, aip, bi, bip = out
    root = np.sqrt(np.where(x > 0, x, 0))
    return aip + root * ai, x * ai + root * aip, bip - root * bi, x * bi - root * bip


set_last_slopes(
    {
        special.jv: lambda v, z, out: _difference(special.jv, v, z),
        special.yv: lambda v, z, out: _difference(special.yv, v, z),
        special.yn: lambda n, x, out: _difference(special.yn, n, x),
        special.iv: lambda v, z, out: _mean(special.iv, v, z),
        special.kn: lambda n, x, out: -_mean(special.kn, n, x),
        special.hankel1: lambda v, z, out: _difference(special.hankel1, v, z),
        special.hankel2: lambda v, z, out: _difference(special.hankel2, v, z),
        special.jve: for_reals(lambda v, x, out: _difference(special.jve, v, x)),
        special.yve: for_reals(lambda v, x, out: _difference(special.yve, v, x)),
        special.ive: for_reals(lambda v, x, out: _mean(special.ive, v, x) - np.sign(x) * out),
        special.hankel1e: lambda v, z, out: _difference(special.hankel1e, v, z) - 1j * out,
        special.hankel2e: lambda v, z, out: _difference(special.hankel2e, v, z) + 1j * out,
        special.struve: lambda v, x, out: _difference(special.struve, v, x) + _struve_source(v, x),
        special.modstruve: lambda v, x, out: _mean(special.modstruve, v, x) + _struve_source(v, x),
        special.itstruve0: lambda x, out: special.struve(0, x),
        special.itmodstruve0: lambda x, out: special.modstruve(0, x),
        special.airy: lambda z, out: (out[1], z * out[0], out[3], z * out[2]),
        special.airye: for_reals(_scaled_airy),
        special.itj0y0: lambda x, out: (special.j0(x), special.y0(x)),
        special.iti0k0: lambda x, out: (special.i0(x), special.k0(x)),
        special.ber: lambda x, out: special.berp(x),
        special.bei: lambda x, out: special.beip(x),
        special.ker: lambda x, out: special.kerp(x),
        special.kei: lambda x, out: special.keip(x),
        special.berp: lambda x, out: np.real(_kelvin_bend(x)),
        special.beip: lambda x, out: np.imag(_kelvin_bend(x)),
        special.kerp: lambda x, out: -special.kei(x) - out / x,
        special.keip: lambda x, out: special.ker(x) - out / x,
        special.kelvin: lambda x, out: (out[2], out[3], _kelvin_bend(x), 1j * out[1] - out[3] / x),
    }
)

KVE_BY_ORDER: Op = runtime_op(
    rt.kve_by_order,
    None,
    lambda k, v, x, out: KVE_BY_ORDER(k + 1, v, x),
    lambda k, v, x, out: out - (KVE_BY_ORDER(k, v - 1, x) + KVE_BY_ORDER(k, v + 1, x)) / 2,
)
set_slopes(
    special.kv,
    for_reals(lambda v, x, out: KVE_BY_ORDER(1, v, x) * np.exp(-x)),
    lambda v, z, out: -_mean(special.kv, v, z),
)
set_slopes(
    special.kve,
    for_reals(lambda v, x, out: KVE_BY_ORDER(1, v, x)),
    lambda v, z, out: out - _mean(special.kve, v, z),
)


def _define_derivative(function: Any, base: Any, down: int, up: int) -> None:
    """Each derivative is the mean of the orders below and above, with these signs."""

    @models(function)
    def derivative(v, z, n=1):
        z, n = operand(z), static(n)
        v = np.asarray(v) if n else operand(v)  # which widens float32, as in SciPy
        if n < 0 or n != int(n):
            raise ValueError("n must be a non-negative integer")
        weights = [math.comb(int(n), k) * down ** (n - k) * up**k for k in range(int(n) + 1)]
        first, *rest = [w * base(v - n + 2 * k, z) for k, w in enumerate(weights)]
        return sum(rest, first) / 2**n


_define_derivative(special.jvp, special.jv, 1, -1)
_define_derivative(special.yvp, special.yv, 1, -1)
_define_derivative(special.h1vp, special.hankel1, 1, -1)
_define_derivative(special.h2vp, special.hankel2, 1, -1)
_define_derivative(special.ivp, special.iv, 1, 1)
_define_derivative(special.kvp, special.kv, -1, -1)


def _define_spherical(function: Any, down: int, up: int) -> None:
    op = elementwise(f"special.{function.__name__}", function)

    def slope(n, z, out=None):
        below = TIMES(down * n, op(abs(n - 1), z))
        return (below + up * (n + 1) * op(n + 1, z)) / (2 * n + 1)

    set_slopes(op, None, slope)

    @models(function)
    def spherical(n, z, derivative=False):
        n = int(n) if is_static(n) and np.isscalar(n) else np.asarray(n, int)
        z = operand(z)
        return slope(n, z).astype(op(n, z).dtype) if static(derivative) else op(n, z)


_define_spherical(special.spherical_jn, 1, -1)
_define_spherical(special.spherical_yn, 1, -1)
_define_spherical(special.spherical_in, 1, 1)
_define_spherical(special.spherical_kn, -1, -1)
