"""Orthogonal polynomials, Legendre functions and spherical harmonics."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from transpile.definitions.scipy.special.slopes import set_last_slopes, set_slopes
from transpile.ir import Op
from transpile.ops.common import inexact, is_dense, only
from transpile.ops.elementwise import TIMES, elementwise, operand
from transpile.ops.registry import OBJECT_METHODS, as_written, defines, is_static, unsupported


def _signed(n):
    """A degree from which 1 can be taken."""
    return n.astype(int) if not is_static(n) and np.result_type(n).kind == "u" else n


def _gegenbauer(n, alpha, x):
    """0 for the negative whole degrees, whatever their dtype."""
    none = (n < 0) & (n % 1 == 0)
    if is_static(none):
        return 0 * x if none else special.eval_gegenbauer(n, alpha, x)
    return np.where(none, 0, special.eval_gegenbauer(np.where(none, 0, n), alpha, x))


def _reflected(n, about):
    """The larger of two degrees whose sum is `about`."""
    return max(n, about - n) if is_static(n) else np.maximum(_signed(n), about - _signed(n))


def _legendre(n, x):
    return _gegenbauer(_reflected(n, -1) - 1, 1.5, x)


def _first_kind(n, x):
    return n * special.eval_chebyu(_signed(n) - 1, x)


def _second_kind(n, x):
    return (4 * (n >= -1) - 2) * _gegenbauer(_reflected(n, -2) - 1, 2.0, x)


def _jacobi(n, a, b, x):
    return TIMES(
        (n != 0) * (n + a + b + 1) / 2, special.eval_jacobi(_signed(n) - 1, a + 1, b + 1, x)
    )


def _laguerre(n, alpha, x):
    return -TIMES(n != 0, special.eval_genlaguerre(_signed(n) - 1, alpha + 1, x))


def _associated_legendre(m, v, x, out):
    """Through Gegenbauer functions, which keep the slope finite at the poles where it is."""
    order, v, sine = abs(_signed(m)), _reflected(v, -1), 1 - x**2
    scale = (-2.0) ** order * special.poch(0.5, order)
    scale = scale * np.where(m < 0, (-1.0) ** order / special.poch(v - order + 1, 2 * order), 1)
    inner = (2 * order + 1) * sine ** (order / 2) * _gegenbauer(v - order - 1, order + 1.5, x)
    outer = TIMES(order * x * _gegenbauer(v - order, order + 0.5, x), sine ** (order / 2 - 1))
    return scale * (inner - outer)


set_last_slopes(
    {
        special.eval_legendre: lambda n, x, out: _legendre(n, x),
        special.eval_sh_legendre: lambda n, x, out: 2 * _legendre(n, 2 * x - 1),
        special.eval_gegenbauer: lambda n, alpha, x, out: (
            2 * alpha * _gegenbauer(_signed(n) - 1, alpha + 1, x)
        ),
        special.eval_chebyt: lambda n, x, out: _first_kind(n, x),
        special.eval_chebyc: lambda n, x, out: _first_kind(n, x / 2),
        special.eval_sh_chebyt: lambda n, x, out: 2 * _first_kind(n, 2 * x - 1),
        special.eval_chebyu: lambda n, x, out: _second_kind(n, x),
        special.eval_chebys: lambda n, x, out: _second_kind(n, x / 2) / 2,
        special.eval_sh_chebyu: lambda n, x, out: 2 * _second_kind(n, 2 * x - 1),
        special.eval_jacobi: lambda n, a, b, x, out: _jacobi(n, a, b, x),
        special.eval_sh_jacobi: lambda n, p, q, x, out: TIMES(
            2 * _jacobi(n, p - q, q - 1, 2 * x - 1), 1 / special.binom(2 * n + p - 1, n)
        ),
        special.eval_laguerre: lambda n, x, out: _laguerre(n, 0.0, x),
        special.eval_genlaguerre: lambda n, alpha, x, out: _laguerre(n, alpha, x),
        special.eval_hermite: lambda n, x, out: 2 * n * special.eval_hermite(abs(n - 1), x),
        special.eval_hermitenorm: lambda n, x, out: n * special.eval_hermitenorm(abs(n - 1), x),
        special.lpmv: _associated_legendre,
    }
)


def _by_polar_angle(harmonic, n, m, polar, azimuth):
    """By the ladder operators. SciPy folds the angle into [0, pi]."""
    up = np.sqrt(abs((n - m) * (n + m + 1))) * harmonic(n, m + 1, polar, azimuth)
    down = np.sqrt(abs((n + m) * (n - m + 1))) * harmonic(n, m - 1, polar, azimuth)
    turn = np.exp(1j * azimuth)
    return np.where(np.sin(polar) < 0, -0.5, 0.5) * (up / turn - down * turn)


if hasattr(special, "sph_harm_y"):
    HARMONIC: Op = set_slopes(
        elementwise("special.sph_harm_y", special.sph_harm_y),
        None,
        None,
        lambda n, m, theta, phi, out: _by_polar_angle(HARMONIC, n, m, theta, phi),
        lambda n, m, theta, phi, out: 1j * m * out,
    )

    @defines(special.sph_harm_y)
    def sph_harm_y(n, m, theta, phi, *, diff_n=0):
        only("diff_n", diff_n, 0)
        return HARMONIC(operand(n), operand(m), operand(theta), operand(phi))


def _older_harmonic(n, m, polar, azimuth):
    return np.where(abs(m) > n, 0, special.sph_harm(m, n, azimuth, polar))


if isinstance(vars(special).get("sph_harm"), np.ufunc):
    set_slopes(
        special.sph_harm,
        None,
        None,
        lambda m, n, theta, phi, out: 1j * m * out,
        lambda m, n, theta, phi, out: _by_polar_angle(_older_harmonic, n, m, phi, theta),
    )

ORTHOGONAL = type(special.legendre(0))


def _call_orthogonal(self, x):
    """As a product over its roots, since the sum over its coefficients cancels at high degrees."""
    if not is_dense(x):
        unsupported("an orthogonal polynomial is supported on numbers and arrays.")
    x, roots = inexact(x), np.asarray(self.weights, float).reshape(-1, 3)[:, 0]
    leading = np.asarray(self.coeffs, float).reshape(-1)[0]
    return leading * np.prod(x[..., None] - roots, axis=-1)


OBJECT_METHODS[ORTHOGONAL, "__call__"] = _call_orthogonal


def _define_family(function: Any) -> None:
    """The call stays as it is. This only tells the frontend the class of the result."""
    defines(function)(lambda *args, **kwargs: as_written(function, ORTHOGONAL, *args, **kwargs))


FAMILIES = (
    "legendre chebyt chebyu chebyc chebys jacobi laguerre genlaguerre hermite hermitenorm "
    "gegenbauer sh_legendre sh_chebyt sh_chebyu sh_jacobi"
).split()
for _name in FAMILIES:
    _define_family(getattr(special, _name))
