"""The continuous distributions that rest on the incomplete gamma and beta functions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special, stats

from transpile.definitions.scipy.special.distributions import f_log_density, noncentral_density
from transpile.definitions.scipy.stats.distributions import continuous


def _gamma_entropy(a):
    return a + special.gammaln(a) + (1 - a) * special.digamma(a)


def _power_of_gamma(dist: Any, form: Any, power: int = 1) -> None:
    """`z**power / unit` has the gamma distribution of shape `a`, and `form` gives `a, unit`."""

    def at_point(function: Any) -> Any:
        def method(z, *shapes):
            a, unit = form(*shapes)
            return function(a, z**power / unit)

        return method

    def inverse(function: Any) -> Any:
        def method(q, *shapes):
            a, unit = form(*shapes)
            return (unit * function(a, q)) ** (1 / power)

        return method

    def logpdf(z, *shapes):
        a, unit = form(*shapes)
        constant = special.gammaln(a) + a * np.log(unit) - math.log(abs(power))
        return special.xlogy(a * power - 1, z) - z**power / unit - constant

    def moment(order, a, unit):
        step = order / power
        return np.where(a + step > 0, unit**step * special.poch(a, step), np.inf)

    def var(*shapes):
        a, unit = [np.asarray(x, float) for x in form(*shapes)]
        if power == 1:
            return a * unit**2
        if power == -1:
            return np.where(a > 2, 1 / (unit * (a - 1)) ** 2 / (a - 2), np.inf)
        return moment(2, a, unit) - moment(1, a, unit) ** 2

    def entropy(*shapes):
        a, unit = form(*shapes)
        stretch = (1 / power - 1) * special.digamma(a) + np.log(unit) / power
        return _gamma_entropy(a) + stretch - math.log(abs(power))

    order = 1 if power > 0 else -1
    cdf, sf = map(at_point, (special.gammainc, special.gammaincc)[::order])
    ppf, isf = map(inverse, (special.gammaincinv, special.gammainccinv)[::order])
    summaries = dict(mean=lambda *shapes: moment(1, *form(*shapes)), var=var, entropy=entropy)
    continuous(dist, logpdf=logpdf, cdf=cdf, sf=sf, ppf=ppf, isf=isf, **summaries)


for _dist in (stats.gamma, stats.erlang):
    continuous(
        _dist,
        logpdf=lambda z, a: special.xlogy(a - 1, z) - z - special.gammaln(a),
        cdf=lambda z, a: special.gammainc(a, z),
        sf=lambda z, a: special.gammaincc(a, z),
        ppf=lambda q, a: special.gammaincinv(a, q),
        isf=lambda q, a: special.gammainccinv(a, q),
        mean=lambda a: a,
        var=lambda a: a,
        entropy=_gamma_entropy,
    )
_power_of_gamma(stats.chi2, lambda df: (df / 2, 2))
_power_of_gamma(stats.invgamma, lambda a: (a, 1), -1)
_power_of_gamma(stats.levy, lambda: (0.5, 2), -1)
_power_of_gamma(stats.chi, lambda df: (df / 2, 2), 2)
_power_of_gamma(stats.maxwell, lambda: (1.5, 2), 2)
_power_of_gamma(stats.nakagami, lambda nu: (nu, 1 / nu), 2)


def _beta_entropy(a, b):
    both = (a + b - 2) * special.digamma(a + b)
    return special.betaln(a, b) - (a - 1) * special.digamma(a) - (b - 1) * special.digamma(b) + both


continuous(
    stats.beta,
    logpdf=lambda z, a, b: (
        special.xlogy(a - 1, z) + special.xlog1py(b - 1, -z) - special.betaln(a, b)
    ),
    cdf=lambda z, a, b: special.betainc(a, b, z),
    sf=lambda z, a, b: special.betaincc(a, b, z),
    ppf=lambda q, a, b: special.betaincinv(a, b, q),
    isf=lambda q, a, b: special.betainccinv(a, b, q),
    mean=lambda a, b: a / (a + b),
    var=lambda a, b: a * b / ((a + b) ** 2 * (a + b + 1)),
    entropy=_beta_entropy,
)


def _f_entropy(m, n):
    a, b = m / 2, n / 2
    own = (1 - a) * special.digamma(a) - (1 + b) * special.digamma(b)
    return np.log(n / m) + special.betaln(a, b) + own + (a + b) * special.digamma(a + b)


continuous(
    stats.f,
    logpdf=f_log_density,
    cdf=lambda z, m, n: special.fdtr(m, n, z),
    sf=lambda z, m, n: special.fdtrc(m, n, z),
    ppf=lambda q, m, n: (
        n / m * special.betaincinv(m / 2, n / 2, q) / special.betainccinv(n / 2, m / 2, q)
    ),
    isf=lambda q, m, n: (
        n / m * special.betainccinv(m / 2, n / 2, q) / special.betaincinv(n / 2, m / 2, q)
    ),
    mean=lambda m, n: np.where(n > 2, n / (n - 2), np.inf),
    var=lambda m, n: np.where(n > 4, 2 * n**2 * (m + n - 2) / (m * (n - 2) ** 2 * (n - 4)), np.inf),
    entropy=_f_entropy,
)
continuous(
    stats.betaprime,
    logpdf=lambda z, a, b: special.xlogy(a - 1, z) - (a + b) * np.log1p(z) - special.betaln(a, b),
    cdf=lambda z, a, b: special.betainc(a, b, z / (1 + z)),
    sf=lambda z, a, b: special.betainc(b, a, 1 / (1 + z)),
    mean=lambda a, b: np.where(b > 1, a / (b - 1), np.inf),
)
continuous(
    stats.loggamma,
    logpdf=lambda z, c: c * z - np.exp(z) - special.gammaln(c),
    mean=special.digamma,
    var=lambda c: special.polygamma(1, c),
)


def _generalized_gamma(z, a, c, above):
    lower, upper = special.gammainc(a, z**c), special.gammaincc(a, z**c)
    return np.where((c > 0) == above, upper, lower)


continuous(
    stats.gengamma,
    lambda a, c: (a > 0) & (c != 0),
    logpdf=lambda z, a, c: np.log(abs(c)) + special.xlogy(c * a - 1, z) - z**c - special.gammaln(a),
    cdf=lambda z, a, c: _generalized_gamma(z, a, c, False),
    sf=lambda z, a, c: _generalized_gamma(z, a, c, True),
)
continuous(
    stats.gennorm,
    logpdf=lambda z, beta: np.log(beta / 2) - special.gammaln(1 / beta) - abs(z) ** beta,
    var=lambda beta: special.poch(1 / beta, 2 / beta),
    entropy=lambda beta: 1 / beta - np.log(beta / 2) + special.gammaln(1 / beta),
)
continuous(
    stats.ncx2,
    lambda df, nc: (df > 0) & (nc >= 0),
    pdf=noncentral_density,
    cdf=special.chndtr,
    mean=lambda df, nc: df + nc,
    var=lambda df, nc: 2 * df + 4 * nc,
)
