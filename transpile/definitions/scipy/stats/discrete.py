"""The discrete distributions of `scipy.stats`."""

from __future__ import annotations

import numpy as np
from scipy import special, stats

from transpile.definitions.scipy.stats.distributions import discrete, positive


def _is_count(n):
    return (n >= 0) & (n == np.floor(n))


def _log_ways(n, k):
    return special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)


def _log_waits(k, n):
    return special.gammaln(n + k) - special.gammaln(k + 1) - special.gammaln(n)


def _mass(log_rest, p, successes, failures=None):
    """`exp(log_rest) * p**successes * (1 - p)**failures`, with its slope where a factor is 0."""
    log = log_rest + special.xlogy(successes, np.where(p == 0, 1, p))
    vanishing = np.where(p == 0, p, 1) ** successes
    if failures is None:
        return np.exp(log) * vanishing
    log = log + special.xlog1py(failures, -np.where(p == 1, 0, p))
    return np.exp(log) * vanishing * np.where(p == 1, 1 - p, 1) ** failures


discrete(
    stats.poisson,
    lambda mu: mu >= 0,
    logpmf=lambda k, mu: special.xlogy(k, mu) - special.gammaln(k + 1) - mu,
    pmf=lambda k, mu: _mass(-special.gammaln(k + 1) - mu, mu, k),
    cdf=lambda k, mu: special.gammaincc(k + 1, mu),
    sf=lambda k, mu: special.gammainc(k + 1, mu),
    mean=lambda mu: mu,
    var=lambda mu: mu,
)
discrete(
    stats.binom,
    lambda n, p: _is_count(n) & (p >= 0) & (p <= 1),
    lambda n, p: (0, n),
    logpmf=lambda k, n, p: _log_ways(n, k) + special.xlogy(k, p) + special.xlog1py(n - k, -p),
    pmf=lambda k, n, p: _mass(_log_ways(n, k), p, k, n - k),
    cdf=lambda k, n, p: special.betaincc(k + 1, n - k, p),
    sf=lambda k, n, p: special.betainc(k + 1, n - k, p),
    mean=lambda n, p: n * p,
    var=lambda n, p: n * p * (1 - p),
)
discrete(
    stats.bernoulli,
    lambda p: (p >= 0) & (p <= 1),
    lambda p: (0, 1),
    logpmf=lambda k, p: special.xlogy(k, p) + special.xlog1py(1 - k, -p),
    pmf=lambda k, p: k * p + (1 - k) * (1 - p),
    cdf=lambda k, p: 1 - p + k,  # `k` is 0, or NaN
    sf=lambda k, p: p + k,
    mean=lambda p: p,
    var=lambda p: p * (1 - p),
    entropy=lambda p: special.entr(p) + special.entr(1 - p),
)
discrete(
    stats.nbinom,
    lambda n, p: (n > 0) & (p > 0) & (p <= 1),
    logpmf=lambda k, n, p: _log_waits(k, n) + n * np.log(p) + special.xlog1py(k, -p),
    pmf=lambda k, n, p: _mass(_log_waits(k, n), p, n, k),
    cdf=lambda k, n, p: special.betainc(n, k + 1, p),
    sf=lambda k, n, p: special.betaincc(n, k + 1, p),
    mean=lambda n, p: n * (1 - p) / p,
    var=lambda n, p: n * (1 - p) / p**2,
)
discrete(
    stats.geom,
    lambda p: (p > 0) & (p <= 1),
    logpmf=lambda k, p: special.xlog1py(k - 1, -p) + np.log(p),
    pmf=lambda k, p: _mass(0, p, 1, k - 1),
    cdf=lambda k, p: -np.expm1(k * np.log1p(-p)),
    logsf=lambda k, p: k * np.log1p(-p),
    mean=lambda p: 1 / p,
    var=lambda p: (1 - p) / p**2,
    entropy=lambda p: -np.log(p) - special.xlog1py(1 - p, -p) / p,
)
discrete(
    stats.betabinom,
    lambda n, a, b: _is_count(n) & positive(a, b),
    lambda n, a, b: (0, n),
    logpmf=lambda k, n, a, b: (
        _log_ways(n, k) + special.betaln(k + a, n - k + b) - special.betaln(a, b)
    ),
    mean=lambda n, a, b: n * a / (a + b),
    var=lambda n, a, b: n * a * b * (a + b + n) / ((a + b) ** 2 * (a + b + 1)),
)
discrete(
    stats.hypergeom,
    lambda M, n, N: _is_count(M) & _is_count(n) & _is_count(N) & (M > 0) & (n <= M) & (N <= M),
    lambda M, n, N: (np.maximum(N + n - M, 0), np.minimum(n, N)),
    logpmf=lambda k, M, n, N: _log_ways(n, k) + _log_ways(M - n, N - k) - _log_ways(M, N),
    mean=lambda M, n, N: n * N / M,
    var=lambda M, n, N: n * N * (M - n) * (M - N) / (M**2 * (M - 1)),
)


def _skellam(k, up, down):
    bessel = special.ive(abs(k), 2 * np.sqrt(up * down))
    return k / 2 * np.log(up / down) - (np.sqrt(up) - np.sqrt(down)) ** 2 + np.log(bessel)


def _skellam_cdf(k, up, down):
    below = special.chndtr(2 * down, np.maximum(-2 * k, 2), 2 * up)
    return np.where(k < 0, below, 1 - special.chndtr(2 * up, np.maximum(2 * k + 2, 2), 2 * down))


discrete(
    stats.skellam,
    logpmf=_skellam,
    cdf=_skellam_cdf,
    sf=lambda k, up, down: _skellam_cdf(-k - 1, down, up),
    mean=lambda up, down: up - down,
    var=lambda up, down: up + down,
)
discrete(
    stats.zipf,
    lambda a: a > 1,
    logpmf=lambda k, a: -a * np.log(k) - np.log(special.zeta(a, 1)),
    sf=lambda k, a: special.zeta(a, k + 1) / special.zeta(a, 1),
    cdf=lambda k, a: 1 - special.zeta(a, k + 1) / special.zeta(a, 1),
)
discrete(
    stats.logser,
    lambda p: (p > 0) & (p < 1),
    logpmf=lambda k, p: k * np.log(p) - np.log(-k * np.log1p(-p)),
    mean=lambda p: p / ((p - 1) * np.log1p(-p)),
)
