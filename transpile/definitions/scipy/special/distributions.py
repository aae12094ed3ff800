"""The distribution functions of `scipy.special`, their complements and their inverses."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

import transpile_runtime as rt
from transpile.definitions.scipy.special.slopes import runtime_op, set_slopes
from transpile.ir import Op
from transpile.ops.elementwise import OVER
from transpile.ops.registry import is_static

NORMAL_DF = 1e30  # Student's distribution is the normal one from here on, to rounding


def _gamma_density(a, x):
    x = np.where(x == np.inf, 1e30, x)  # so that the density is 0, not NaN
    return np.exp(special.xlogy(a - 1, x) - x - special.gammaln(a))


def _beta_density(a, b, x):
    return np.exp(special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b))


def t_log_density(x, df):
    if not (is_static(df) and df < NORMAL_DF):
        df = np.where(df > NORMAL_DF, NORMAL_DF, df)
    scale = np.log(special.poch(df / 2, 0.5) / np.sqrt(df * math.pi))
    return scale - (df + 1) / 2 * np.log1p(x**2 / df)


def _weighted(density, *factors):
    """A density times powers of scores, which are infinite where it vanishes."""
    out = density
    for score, power in factors:
        out = out * score**power if power else out
    return np.where(density == 0, 0, out)


def _gamma_tail_by_shape(k, a, x, out):
    higher = GAMMA_TAIL(k + 1, a, x)
    return higher - k * special.polygamma(1, a) * GAMMA_TAIL(k - 1, a, x) if k else higher


GAMMA_TAIL: Op = runtime_op(
    rt.gamma_tail,
    None,
    _gamma_tail_by_shape,
    lambda k, a, x, out: _weighted(_gamma_density(a, x), (np.log(x) - special.digamma(a), k)),
)


def _beta_tail_by_shape(first: bool) -> Any:
    def slope(j, k, a, b, x, out):
        both = special.polygamma(1, a + b)
        own = both - special.polygamma(1, a if first else b)
        total = BETA_TAIL(j + 1, k, a, b, x) if first else BETA_TAIL(j, k + 1, a, b, x)
        if j:
            total = total + j * (own if first else both) * BETA_TAIL(j - 1, k, a, b, x)
        if k:
            total = total + k * (both if first else own) * BETA_TAIL(j, k - 1, a, b, x)
        return total

    return slope


def _beta_integrand(j, k, a, b, x, out):
    both = special.digamma(a + b)
    by_a, by_b = np.log(x) - special.digamma(a) + both, np.log1p(-x) - special.digamma(b) + both
    return _weighted(_beta_density(a, b, x), (by_a, j), (by_b, k))


BETA_TAIL: Op = runtime_op(
    rt.beta_tail, None, None, _beta_tail_by_shape(True), _beta_tail_by_shape(False), _beta_integrand
)


def _student_integrand(k, df, t, out=None):
    score = special.digamma((df + 1) / 2) - special.digamma(df / 2) - np.log1p(t**2 / df)
    return _weighted(np.exp(t_log_density(t, df)), (score, k))


def _student_tail_by_df(k, df, t, out=None):
    total = STUDENT_TAIL(k + 1, df, t) - _weighted(_student_integrand(k, df, t), (t / df, 1))
    if k:
        bend = special.polygamma(1, (df + 1) / 2) - special.polygamma(1, df / 2)
        total = total + k * bend * STUDENT_TAIL(k - 1, df, t)
    return total / 2


STUDENT_TAIL: Op = runtime_op(rt.student_tail, None, _student_tail_by_df, _student_integrand)


def _negated(slope: Any) -> Any:
    return slope and (lambda *args: -slope(*args))


def _direct(ufunc: Any, slopes: Any) -> None:
    set_slopes(ufunc, *[slope and (lambda *args, s=slope: s(*args[:-1])) for slope in slopes])


def _inverse(ufunc: Any, slopes: Any, at: int) -> None:
    """By the implicit function theorem. The probability takes the place of argument `at`."""

    def implicit(k: int) -> Any:
        def slope(*args):
            point = (*args[:at], args[-1], *args[at + 1 : -1])
            density = slopes[at](*point)
            return 1 / density if k == at else -OVER(slopes[k](*point), density)

        return slope

    set_slopes(ufunc, *[slope and implicit(k) for k, slope in enumerate(slopes)])


def _family(names: str, *slopes: Any, at: int = -1) -> None:
    """The slopes of a cdf serve it, its inverse, its complement and the inverse of that."""
    cdf, ppf, sf, isf = (getattr(special, name, None) for name in names.split())
    for direct, inverse, signed in (cdf, ppf, slopes), (sf, isf, [*map(_negated, slopes)]):
        if direct:
            _direct(direct, signed)
        if inverse:
            _inverse(inverse, signed, at % len(slopes))


_family(
    "gammainc gammaincinv gammaincc gammainccinv", lambda a, x: GAMMA_TAIL(1, a, x), _gamma_density
)
_family(
    "betainc betaincinv betaincc betainccinv",
    lambda a, b, x: BETA_TAIL(1, 0, a, b, x),
    lambda a, b, x: BETA_TAIL(0, 1, a, b, x),
    _beta_density,
)
_family(
    "stdtr stdtrit - -",
    lambda df, t: _student_tail_by_df(0, df, t),
    lambda df, t: np.exp(t_log_density(t, df)),
)
_family(
    "chdtr - chdtrc chdtri",
    lambda df, x: GAMMA_TAIL(1, df / 2, x / 2) / 2,
    lambda df, x: _gamma_density(df / 2, x / 2) / 2,
)
_family(
    "gdtr gdtrix gdtrc -",
    lambda rate, a, x: a / rate * _gamma_density(a + 1, rate * x),
    lambda rate, a, x: GAMMA_TAIL(1, a, rate * x),
    lambda rate, a, x: rate * _gamma_density(a, rate * x),
)


def f_log_density(x, m, n):
    powers = special.xlogy(m / 2 - 1, x) - (m + n) / 2 * np.log1p(m * x / n)
    return powers + m / 2 * np.log(m / n) - special.betaln(m / 2, n / 2)


def _f_by_degrees(j, k, m, n, x):
    """The share of the beta function's own parameter, and that of its argument."""
    moved = np.where(x == 0, 0, x * np.exp(f_log_density(x, m, n)))
    below, above = m * x / (m * x + n), n / (m * x + n)  # the smaller has kept its digits
    tail = np.where(
        below < above, BETA_TAIL(j, k, m / 2, n / 2, below), -BETA_TAIL(k, j, n / 2, m / 2, above)
    )
    return tail / 2 + moved / (m if j else -n)


_family(
    "fdtr fdtri fdtrc -",
    lambda m, n, x: _f_by_degrees(1, 0, m, n, x),
    lambda m, n, x: _f_by_degrees(0, 1, m, n, x),
    lambda m, n, x: np.exp(f_log_density(x, m, n)),
)


def _binomial_slope(k, n, p):
    k, n = np.floor(k), np.floor(n)
    return np.where(k < n, -_beta_density(k + 1, np.maximum(n - k, 1), p), 0)


_family("pdtr pdtri pdtrc -", None, lambda k, m: -_gamma_density(np.floor(k) + 1, m))
_family("bdtr bdtri bdtrc -", None, None, _binomial_slope)
_family(
    "nbdtr nbdtri nbdtrc -",
    None,
    None,
    lambda k, n, p: _beta_density(np.floor(n), np.floor(k) + 1, p),
)


def noncentral_density(x, df, nc):
    small = nc * x < 1
    series = special.hyp0f1(df / 2, np.where(small, nc * x, 0) / 4)
    central = _gamma_density(df / 2, x / 2) * np.exp(-nc / 2) * series
    r, s = np.sqrt(np.where(small, 1, x)), np.sqrt(np.where(small, 1, nc))
    bessel = special.ive(df / 2 - 1, r * s) * (r / s) ** (df / 2 - 1)
    return np.where(small, central, np.exp(-((r - s) ** 2) / 2) * bessel) / 2


_family(
    "chndtr chndtrix - -",
    noncentral_density,
    None,
    lambda x, df, nc: -noncentral_density(x, df + 2, nc),
    at=0,
)
set_slopes(
    special.owens_t,
    lambda h, a, out: -np.exp(-(h**2) / 2) * special.erf(a * h / 2**0.5) / math.sqrt(8 * math.pi),
    lambda h, a, out: np.exp(-(h**2) * (1 + a**2) / 2) / (2 * math.pi * (1 + a**2)),
)
