"""The continuous distributions whose cdf is elementary: lifetimes, extremes and bounded ones."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special, stats

from transpile.definitions.scipy.stats.distributions import continuous

EULER = float(np.euler_gamma)


def _by_hazard(dist: Any, total: Any, inverse: Any, rising: bool = True, **others: Any) -> None:
    """`exp(-total)` is the survival function if `total` is rising, and else the cdf."""
    kept, lost, to_kept, to_lost = ("sf cdf isf ppf" if rising else "cdf sf ppf isf").split()
    functions = {
        f"log{kept}": lambda *args: -total(*args),
        lost: lambda *args: -np.expm1(-total(*args)),
        to_kept: lambda q, *shapes: inverse(0 - np.log(q), *shapes),
        to_lost: lambda q, *shapes: inverse(-np.log1p(-q), *shapes),
    }
    continuous(dist, **functions, **others)


_by_hazard(
    stats.expon,
    lambda z: z,
    lambda h: h,
    logpdf=lambda z: -z,
    mean=lambda: 1.0,
    var=lambda: 1.0,
    entropy=lambda: 1.0,
)
_by_hazard(
    stats.weibull_min,
    lambda z, c: z**c,
    lambda h, c: h ** (1 / c),
    logpdf=lambda z, c: np.log(c) + special.xlogy(c - 1, z) - z**c,
    mean=lambda c: special.gamma(1 + 1 / c),
    var=lambda c: special.gamma(1 + 2 / c) - special.gamma(1 + 1 / c) ** 2,
    entropy=lambda c: EULER * (1 - 1 / c) - np.log(c) + 1,
)
_by_hazard(
    stats.invweibull,
    lambda z, c: z**-c,
    lambda h, c: h ** (-1 / c),
    False,
    logpdf=lambda z, c: np.log(c) - (c + 1) * np.log(z) - z**-c,
    entropy=lambda c: EULER * (1 + 1 / c) - np.log(c) + 1,
)
_by_hazard(
    stats.rayleigh,
    lambda z: z**2 / 2,
    lambda h: np.sqrt(2 * h),
    logpdf=lambda z: np.log(z) - z**2 / 2,
    mean=lambda: math.sqrt(math.pi / 2),
    var=lambda: 2 - math.pi / 2,
    entropy=lambda: 1 + (EULER - math.log(2)) / 2,
)
_by_hazard(
    stats.gompertz,
    lambda z, c: c * np.expm1(z),
    lambda h, c: np.log1p(h / c),
    logpdf=lambda z, c: np.log(c) + z - c * np.expm1(z),
    mean=lambda c: special.hyperu(1, 1, c),
    entropy=lambda c: 1 - np.log(c) - special.hyperu(1, 1, c),
)
_GUMBEL: dict[str, Any] = dict(var=lambda: math.pi**2 / 6, entropy=lambda: EULER + 1)
_by_hazard(
    stats.gumbel_r,
    lambda z: np.exp(-z),
    lambda h: -np.log(h),
    False,
    logpdf=lambda z: -z - np.exp(-z),
    mean=lambda: EULER,
    **_GUMBEL,
)
_by_hazard(
    stats.gumbel_l, np.exp, np.log, logpdf=lambda z: z - np.exp(z), mean=lambda: -EULER, **_GUMBEL
)
_PARETO: dict[str, Any] = dict(
    var=lambda b: np.where(b > 2, b / ((b - 1) ** 2 * (b - 2)), np.inf),
    entropy=lambda b: 1 + 1 / b - np.log(b),
)
_by_hazard(
    stats.pareto,
    lambda z, b: b * np.log(z),
    lambda h, b: np.exp(h / b),
    logpdf=lambda z, b: np.log(b) - (b + 1) * np.log(z),
    mean=lambda b: np.where(b > 1, b / (b - 1), np.inf),
    **_PARETO,
)
_by_hazard(
    stats.lomax,
    lambda z, c: c * np.log1p(z),
    lambda h, c: np.expm1(h / c),
    logpdf=lambda z, c: np.log(c) - (c + 1) * np.log1p(z),
    entropy=_PARETO["entropy"],
)
_by_hazard(
    stats.burr12,
    lambda z, c, d: d * np.log1p(z**c),
    lambda h, c, d: np.expm1(h / d) ** (1 / c),
    logpdf=lambda z, c, d: np.log(c * d) + special.xlogy(c - 1, z) - (d + 1) * np.log1p(z**c),
)
_by_hazard(
    stats.powerlaw,
    lambda z, a: -a * np.log(z),
    lambda h, a: np.exp(-h / a),
    False,
    logpdf=lambda z, a: np.where((z == 0) & (a < 1), -np.inf, np.log(a) + special.xlogy(a - 1, z)),
    mean=lambda a: a / (a + 1),
    var=lambda a: a / ((a + 2) * (a + 1) ** 2),
    entropy=lambda a: 1 - 1 / a - np.log(a),
)


def _bent_log(z, c):
    """`log1p(c * z) / c`, smooth at `c == 0`."""
    return z / special.exprel(np.log1p(c * z))


def _bent_exp(h, c):
    """Its inverse."""
    limit = np.where(
        c == 0, h, np.expm1(np.where(c * np.sign(h) > 0, np.inf, -np.inf)) / _nonzero(c)
    )
    finite = np.where(np.isinf(h), 0, h)
    return np.where(np.isinf(h), limit, finite * special.exprel(c * finite))[()]


def _nonzero(c):
    return np.where(c == 0, 1, c)


def _bent_density(z, c):
    """The logarithm of `(1 + c * z) ** (-1 / c - 1)`, also where the base is 0."""
    at_end = c * z == -1
    inner = np.where(at_end, 0, z)
    return np.where(at_end, special.xlogy(z - 1, 0), -_bent_log(inner, c) - np.log1p(c * inner))[()]


_by_hazard(
    stats.genpareto,
    _bent_log,
    _bent_exp,
    valid=np.isfinite,
    support=lambda c: (0.0, np.where(c < 0, -1 / _nonzero(c), np.inf), 0.5 / (1 + abs(c))),
    logpdf=_bent_density,
    mean=lambda c: np.where(c < 1, 1 / (1 - c), np.inf),
    var=lambda c: np.where(c < 0.5, 1 / ((1 - c) ** 2 * (1 - 2 * c)), np.nan),
    entropy=lambda c: 1 + c,
)

_SERIES = tuple(float((-1) ** k * special.zeta(k) / k) for k in range(18, 1, -1))


def _gamma_bend(c):
    """`(gammaln(1 + c) + EULER * c) / c**2`, smooth at 0."""
    far = np.where(abs(c) < 0.1, 1, c)
    direct = (special.gammaln(1 + far) + EULER * far) / far**2
    return np.where(abs(c) < 0.1, np.polyval(np.array(_SERIES), c), direct)


def _extreme_variance(c):
    spread = _bent_exp(4 * _gamma_bend(2 * c) - 2 * _gamma_bend(c), c**2)
    return np.where(c < -0.5, np.nan, special.gamma(1 + c) ** 2 * spread)


def _extreme_density(z, c):
    at_start = (c < 0) & (c * z == 1)
    z = np.where(at_start, 0, z)
    return np.where(at_start, -np.inf, _bent_density(z, -c) - np.exp(-_bent_log(z, -c)))[()]


_by_hazard(
    stats.genextreme,
    lambda z, c: np.exp(-_bent_log(z, -c)),
    lambda h, c: _bent_exp(-np.log(h), -c),
    False,
    valid=np.isfinite,
    support=lambda c: (
        np.where(c < 0, 1 / _nonzero(c), -np.inf),
        np.where(c > 0, 1 / _nonzero(c), np.inf),
        0.0,
    ),
    logpdf=_extreme_density,
    mean=lambda c: np.where(c < -1, np.nan, -_bent_exp(c * _gamma_bend(c) - EULER, c)),
    var=_extreme_variance,
    entropy=lambda c: EULER * (1 - c) + 1,
)


def _fisk_moment(order, c):
    return np.where(c > order, 1 / np.sinc(order / c), np.nan)


continuous(
    stats.fisk,
    logpdf=lambda z, c: np.log(c) + special.xlogy(c - 1, z) + 2 * special.log_expit(-c * np.log(z)),
    logcdf=lambda z, c: special.log_expit(c * np.log(z)),
    logsf=lambda z, c: special.log_expit(-c * np.log(z)),
    ppf=lambda q, c: np.exp(special.logit(q) / c),
    isf=lambda q, c: np.exp(-special.logit(q) / c),
    mean=lambda c: _fisk_moment(1, c),
    var=lambda c: _fisk_moment(2, c) - _fisk_moment(1, c) ** 2,
    entropy=lambda c: 2 - np.log(c),
)
continuous(
    stats.uniform,
    logpdf=lambda z: 0 * z,
    cdf=lambda z: z,
    sf=lambda z: 1 - z,
    ppf=lambda q: q,
    isf=lambda q: 1 - q,
    mean=lambda: 0.5,
    var=lambda: 1 / 12,
    entropy=lambda: 0.0,
)
continuous(
    stats.loguniform,
    lambda a, b: (a > 0) & (b > a),
    lambda a, b: (a, b, (a + b) / 2),
    pdf=lambda z, a, b: 1 / (z * np.log(b / a)),
    cdf=lambda z, a, b: np.log(z / a) / np.log(b / a),
    sf=lambda z, a, b: np.log(b / z) / np.log(b / a),
    ppf=lambda q, a, b: a * (b / a) ** q,
    isf=lambda q, a, b: b * (a / b) ** q,
    mean=lambda a, b: (b - a) / np.log(b / a),
    var=lambda a, b: (b - a) / np.log(b / a) * ((a + b) / 2 - (b - a) / np.log(b / a)),
    entropy=lambda a, b: np.log(a * b) / 2 + np.log(np.log(b / a)),
)
continuous(
    stats.truncexpon,
    support=lambda b: (0.0, b, np.minimum(b / 2, 1)),
    logpdf=lambda z, b: -z - np.log(-np.expm1(-b)),
    cdf=lambda z, b: np.expm1(-z) / np.expm1(-b),
    sf=lambda z, b: np.exp(-z) * np.expm1(z - b) / np.expm1(-b),
    ppf=lambda q, b: -np.log1p(q * np.expm1(-b)),
    isf=lambda q, b: -np.log(np.exp(-b) - q * np.expm1(-b)),
    mean=lambda b: 1 - 1 / special.exprel(b),
)


def _nearer_end(z, c):
    """Whether the point is left of the peak, its distance from that end, and the side's width."""
    left = (z < c) | (c == 1)
    return left, np.where(left, z, 1 - z), np.where(left, c, 1 - c)


def _triangle_pdf(z, c):
    _, distance, width = _nearer_end(z, c)
    return 2 * distance / width


def _triangle_cdf(z, c):
    left, distance, width = _nearer_end(z, c)
    return np.where(left, distance**2 / width, 1 - distance**2 / width)


def _triangle_ppf(q, c):
    left, area, width = _nearer_end(q, c)
    return np.where(left, np.sqrt(area * width), 1 - np.sqrt(area * width))[()]


continuous(
    stats.triang,
    lambda c: (c >= 0) & (c <= 1),
    pdf=_triangle_pdf,
    cdf=_triangle_cdf,
    sf=lambda z, c: _triangle_cdf(1 - z, 1 - c),
    ppf=_triangle_ppf,
    isf=lambda q, c: 1 - _triangle_ppf(q, 1 - c),
    mean=lambda c: (1 + c) / 3,
    var=lambda c: (1 - c + c**2) / 18,
    entropy=lambda c: 0.5 - math.log(2),
)
