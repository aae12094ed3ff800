"""The normal distribution, those made from it, and the other symmetric ones."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special, stats

from transpile.definitions.scipy.special.distributions import t_log_density
from transpile.definitions.scipy.stats.distributions import continuous, symmetric

HALF_LOG_TWO_PI = math.log(2 * math.pi) / 2
LOG_TWO, ROOT_TWO = math.log(2), math.sqrt(2)


def _normal(z):
    return -(z**2) / 2 - HALF_LOG_TWO_PI


symmetric(
    stats.norm,
    special.ndtr,
    special.ndtri,
    special.log_ndtr,
    logpdf=_normal,
    var=lambda: 1.0,
    entropy=lambda: HALF_LOG_TWO_PI + 0.5,
)


def _t_entropy(df):
    df = np.minimum(df, 1e8)  # beyond this the terms cancel, and the normal entropy is as near
    step = special.digamma((df + 1) / 2) - special.digamma(df / 2)
    return (df + 1) / 2 * step + np.log(df) / 2 + special.betaln(df / 2, 0.5)


def _t_quantile(q, df):
    return np.where(q == 0, -np.inf, np.where(q == 1, np.inf, special.stdtrit(df, q)))[()]


symmetric(
    stats.t,
    lambda z, df: special.stdtr(df, z),
    _t_quantile,
    logpdf=t_log_density,
    mean=lambda df: np.where(df > 1, 0, np.inf),
    var=lambda df: np.where(df > 2, 1 + 2 / (df - 2), np.where(df > 1, np.inf, np.nan)),
    entropy=_t_entropy,
)
symmetric(
    stats.cauchy,
    lambda z: np.arctan2(1, -z) / math.pi,
    lambda q: np.sin(math.pi * (q - 0.5)) / np.sin(math.pi * np.where(q > 0.5, 1 - q, q)),
    logpdf=lambda z: -math.log(math.pi) - np.log1p(z**2),
    mean=lambda: np.nan,
    var=lambda: np.nan,
    entropy=lambda: math.log(4 * math.pi),
)


def _laplace_cdf(z):
    tail = np.exp(np.where(z > 0, -z, z)) / 2
    return np.where(z > 0, 1 - tail, tail)[()]


symmetric(
    stats.laplace,
    _laplace_cdf,
    lambda q: np.where(q > 0.5, -np.log(2 - 2 * q), np.log(2 * q))[()],
    lambda z: np.where(z < 0, z - LOG_TWO, np.log(_laplace_cdf(np.where(z < 0, 0, z))))[()],
    logpdf=lambda z: -abs(z) - LOG_TWO,
    var=lambda: 2.0,
    entropy=lambda: 1 + LOG_TWO,
)
symmetric(
    stats.logistic,
    special.expit,
    special.logit,
    special.log_expit,
    logpdf=lambda z: special.log_expit(z) + special.log_expit(-z),
    var=lambda: math.pi**2 / 3,
    entropy=lambda: 2.0,
)
continuous(
    stats.lognorm,
    logpdf=lambda z, s: _normal(np.log(z) / s) - np.log(s * z),
    cdf=lambda z, s: special.ndtr(np.log(z) / s),
    sf=lambda z, s: special.ndtr(-np.log(z) / s),
    logcdf=lambda z, s: special.log_ndtr(np.log(z) / s),
    logsf=lambda z, s: special.log_ndtr(-np.log(z) / s),
    ppf=lambda q, s: np.exp(s * special.ndtri(q)),
    isf=lambda q, s: np.exp(-s * special.ndtri(q)),
    mean=lambda s: np.exp(s**2 / 2),
    var=lambda s: np.exp(s**2) * np.expm1(s**2),
    entropy=lambda s: HALF_LOG_TWO_PI + 0.5 + np.log(s),
)
continuous(
    stats.halfnorm,
    logpdf=lambda z: LOG_TWO + _normal(z),
    cdf=lambda z: special.erf(z / ROOT_TWO),
    sf=lambda z: special.erfc(z / ROOT_TWO),
    logsf=lambda z: LOG_TWO + special.log_ndtr(-z),
    ppf=lambda q: ROOT_TWO * special.erfinv(q),
    isf=lambda q: ROOT_TWO * special.erfcinv(q),
    mean=lambda: math.sqrt(2 / math.pi),
    var=lambda: 1 - 2 / math.pi,
    entropy=lambda: HALF_LOG_TWO_PI + 0.5 - LOG_TWO,
)
continuous(
    stats.halfcauchy,
    logpdf=lambda z: math.log(2 / math.pi) - np.log1p(z**2),
    cdf=lambda z: 2 / math.pi * np.arctan(z),
    sf=lambda z: 2 / math.pi * np.arctan2(1, z),
    ppf=lambda q: np.sin(math.pi / 2 * q) / np.sin(math.pi / 2 * (1 - q)),
    isf=lambda q: np.sin(math.pi / 2 * (1 - q)) / np.sin(math.pi / 2 * q),
    mean=lambda: np.inf,
    var=lambda: np.inf,
    entropy=lambda: math.log(2 * math.pi),
)


def _finite(bound):
    """An infinite bound has no slope."""
    return np.where(np.isinf(bound), 0, bound)


def _log_below(bound):
    at_infinity = np.where(bound > 0, 0, -np.inf)
    return np.where(np.isinf(bound), at_infinity, special.log_ndtr(_finite(bound)))


def _log_mass(a, b):
    """Of the normal distribution from `a` to `b`, mirrored to the side where nothing cancels."""
    low, high = _log_below(np.where(a > 0, -b, a)), _log_below(np.where(a > 0, -a, b))
    return high + np.log(-np.expm1(low - high))


def _truncated_quantile(q, rest, a, b):
    """`rest` is `1 - q`."""
    mass = _log_mass(a, b)
    left, right = _log_below(a), _log_below(-b)
    left, right = np.logaddexp(left, np.log(q) + mass), np.logaddexp(right, np.log(rest) + mass)
    z = np.where(left < right, 1, -1) * special.ndtri_exp(np.where(left < right, left, right))
    return np.where(q == 0, a, np.where(rest == 0, b, z))[()]


def _edge_moment(power, a, b):
    """`z**power` times the truncated density, at `a` less at `b`."""
    at_a, at_b = [
        np.where(
            np.isinf(z), 0, _finite(z) ** power * np.exp(_normal(_finite(z)) - _log_mass(a, b))
        )
        for z in (a, b)
    ]
    return at_a - at_b


continuous(
    stats.truncnorm,
    lambda a, b: a < b,
    lambda a, b: (a, b, np.where(np.isinf(a), _finite(b) - 1, a + np.minimum(b - a, 2) / 2)),
    logpdf=lambda z, a, b: _normal(z) - _log_mass(a, b),
    logcdf=lambda z, a, b: _log_mass(a, z) - _log_mass(a, b),
    logsf=lambda z, a, b: _log_mass(z, b) - _log_mass(a, b),
    ppf=lambda q, a, b: _truncated_quantile(q, 1 - q, a, b),
    isf=lambda q, a, b: _truncated_quantile(1 - q, q, a, b),
    mean=lambda a, b: _edge_moment(0, a, b),
    var=lambda a, b: 1 + _edge_moment(1, a, b) - _edge_moment(0, a, b) ** 2,
)

NODES, WEIGHTS = (tuple(column.tolist()) for column in special.roots_laguerre(24))


def _skew_cdf(z, a):
    """In the short tail the two terms cancel. There Owen's integral is taken from its far end."""
    short = (z < 0) & (_finite(z) * a < -3)
    h, slant = np.where(short, z, -1)[..., None], np.where(short, a, 1)[..., None]
    t = np.sqrt(slant**2 + 2 * np.array(NODES) / h**2)
    terms = np.exp(-(h**2) * (1 + slant**2) / 2) / (math.pi * h**2 * t * (1 + t**2))
    return np.where(short, terms @ np.array(WEIGHTS), special.ndtr(z) - 2 * special.owens_t(z, a))[
        ()
    ]


continuous(
    stats.skewnorm,
    np.isfinite,
    logpdf=lambda z, a: LOG_TWO + _normal(z) + special.log_ndtr(a * z),
    cdf=_skew_cdf,
    sf=lambda z, a: _skew_cdf(-z, -a),
    mean=lambda a: math.sqrt(2 / math.pi) * a / np.hypot(1, a),
    var=lambda a: 1 - 2 / math.pi * a**2 / (1 + a**2),
)


continuous(
    stats.johnsonsu,
    lambda a, b: (b > 0) & ~np.isnan(a),
    logpdf=lambda z, a, b: np.log(b / np.hypot(1, z)) + _normal(a + b * np.arcsinh(z)),
    cdf=lambda z, a, b: special.ndtr(a + b * np.arcsinh(z)),
    sf=lambda z, a, b: special.ndtr(-a - b * np.arcsinh(z)),
    ppf=lambda q, a, b: np.sinh((special.ndtri(q) - a) / b),
    isf=lambda q, a, b: np.sinh((-special.ndtri(q) - a) / b),
    mean=lambda a, b: -np.exp(0.5 / b**2) * np.sinh(a / b),
)
continuous(
    stats.foldnorm,
    lambda c: c >= 0,
    logpdf=lambda z, c: np.logaddexp(_normal(z - c), _normal(z + c)),
    cdf=lambda z, c: special.ndtr(z - c) - special.ndtr(-z - c),
    sf=lambda z, c: special.ndtr(c - z) + special.ndtr(-z - c),
)


def _lagged(z, k):
    """The logarithm of what an exponential delay takes from the normal cdf."""
    return (0.5 / k - z) / k + special.log_ndtr(z - 1 / k)


continuous(
    stats.exponnorm,
    logpdf=lambda z, k: _lagged(z, k) - np.log(k),
    cdf=lambda z, k: special.ndtr(z) - np.exp(_lagged(z, k)),
    sf=lambda z, k: special.ndtr(-z) + np.exp(_lagged(z, k)),
    mean=lambda k: k,
    var=lambda k: 1 + k**2,
)


def _passage(z, mu, side):
    """The logarithms of the direct and the reflected term in the time of first passage."""
    direct = special.log_ndtr(side * (z / mu - 1) / np.sqrt(z))
    return direct, 2 / mu + special.log_ndtr(-(z / mu + 1) / np.sqrt(z))


def _not_yet_passed(z, mu):
    direct, reflected = _passage(z, mu, -1)
    return direct + np.log1p(-np.exp(reflected - direct))


_INVERSE_GAUSSIAN: dict[str, Any] = dict(
    logpdf=lambda z, mu: -HALF_LOG_TWO_PI - 1.5 * np.log(z) - (z / mu - 1) ** 2 / (2 * z),
    logcdf=lambda z, mu: np.logaddexp(*_passage(z, mu, 1)),
    logsf=_not_yet_passed,
    mean=lambda mu: mu,
    var=lambda mu: mu**3,
)
continuous(stats.invgauss, **_INVERSE_GAUSSIAN)
continuous(
    stats.wald, **{name: lambda *z, f=f: f(*z, 1.0) for name, f in _INVERSE_GAUSSIAN.items()}
)


def _rice_mean(b):
    return math.sqrt(math.pi / 2) * special.hyp1f1(-0.5, 1, -(b**2) / 2)


# `abs` cancels the kink that `i0e` has at 0.
continuous(
    stats.rice,
    lambda b: b >= 0,
    logpdf=lambda z, b: np.log(z * special.i0e(z * b)) - (z**2 + b**2) / 2 + abs(z * b),
    cdf=lambda z, b: special.chndtr(z**2, 2, b**2),
    sf=lambda z, b: 1 - special.chndtr(z**2, 2, b**2),
    ppf=lambda q, b: np.where(q == 1, np.inf, np.sqrt(special.chndtrix(q, 2, b**2)))[()],
    isf=lambda q, b: np.where(q == 0, np.inf, np.sqrt(special.chndtrix(1 - q, 2, b**2)))[()],
    mean=_rice_mean,
    var=lambda b: 2 + b**2 - _rice_mean(b) ** 2,
)


continuous(
    stats.vonmises,
    lambda kappa: kappa >= 0,
    logpdf=lambda z, k: k * special.cosm1(z) + (k - abs(k)) - np.log(2 * math.pi * special.i0e(k)),
)
