"""Densities and distribution functions of `scipy.stats`, frozen or not."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special, stats

from transpile.ops.common import only
from transpile.ops.registry import OBJECT_METHODS, defines, is_static, load, static
from transpile.ops.special import t_log_density

load("scipy.special")
HALF_LOG_TWO_PI = math.log(2 * math.pi) / 2


def _masked(test, value, otherwise):
    return value if is_static(test) and test else np.where(test, value, otherwise)[()]


def _number(x):
    return x if is_static(x) and np.isscalar(x) else np.asarray(x, float)


def _arguments(names, args, keywords):
    """The parameters in order, as a distribution's methods take them."""
    given = {"loc": 0, "scale": 1, **dict(zip(names, args)), **keywords}
    missing = [name for name in names if name not in given]
    stray = [name for name in keywords if name not in names[len(args) :]]
    if missing or stray or len(args) > len(names):
        raise TypeError(f"this distribution has the parameters {', '.join(names)}")
    return [_number(given[name]) for name in names]


def _positive(*parameters):
    valid = True
    for parameter in parameters:
        if not (is_static(parameter) and parameter > 0):
            valid = parameter > 0 if valid is True else valid & (parameter > 0)
    return valid


class Frozen:
    """A distribution and its parameters, where the transformed function freezes one."""

    def __init__(self, dist, args, kwds):
        self.dist, self.args, self.kwds = dist, args, kwds

    def rvs(self, size=None, random_state=None):
        return self.dist.rvs(*self.args, size=size, random_state=random_state, **self.kwds)


def _passing_on(name: str) -> Any:
    return lambda self, *x: getattr(self.dist, name)(*x, *self.args, **self.kwds)


_EVALUATED = "pdf logpdf pmf logpmf cdf logcdf sf logsf ppf isf".split()
for _name in (*_EVALUATED, *"mean median var std entropy interval moment support".split()):
    setattr(Frozen, _name, _passing_on(_name))
for _name in _EVALUATED:
    OBJECT_METHODS[stats.distributions.rv_frozen, _name] = _passing_on(_name)


def _register(dist: Any, methods: dict[str, Any]) -> None:
    methods["__call__"] = methods["freeze"] = lambda self, *args, **kwds: Frozen(self, args, kwds)
    OBJECT_METHODS.update({(type(dist), name): method for name, method in methods.items()})


def _with_logs(functions: dict[str, Any]) -> dict[str, Any]:
    def logarithm(function: Any) -> Any:
        return lambda *args: np.log(function(*args))

    logs = {f"log{name}": logarithm(functions[name]) for name in ("cdf", "sf") if name in functions}
    return logs | functions


# What each function is below and above the support.
_BEYOND = {
    "cdf": (0.0, 1.0),
    "sf": (1.0, 0.0),
    "logcdf": (-np.inf, 0.0),
    "logsf": (0.0, -np.inf),
    "pdf": (0.0, 0.0),
    "logpdf": (-np.inf, -np.inf),
}


def _continuous(
    dist: Any, logpdf: Any, valid: Any = _positive, ppf: Any = None, **functions: Any
) -> None:
    """Each function is that of the standard form, of `z` and the shape parameters."""
    names = (*(dist.shapes.split(", ") if dist.shapes else ()), "loc", "scale")
    low, high = float(dist.a), float(dist.b)
    closed = bool(dist._support_mask(np.array(low), *[1] * dist.numargs))

    def evaluate(name: str, function: Any) -> Any:
        density, (under, over) = name.endswith("pdf"), _BEYOND[name]

        def method(self, x, *args, **kwds):
            *shapes, loc, scale = _arguments(names, args, kwds)
            z = (np.asarray(x, float) - loc) / scale
            below = z < low if density and closed else z <= low
            above = z > high if density else z >= high
            z = z if low == -np.inf else np.where(below, 0.5, z)
            z = z if high == np.inf else np.where(above, 0.5, z)
            out = function(z, *shapes)
            if density:
                out = out / scale if name == "pdf" else out - np.log(scale)
            out = out if low == -np.inf else np.where(below, under, out)[()]
            out = out if high == np.inf else np.where(above, over, out)[()]
            return _masked(_positive(scale), _masked(valid(*shapes), out, np.nan), np.nan)

        return method

    def quantile(self, q, *args, **kwds):
        *shapes, loc, scale = _arguments(names, args, kwds)
        out = loc + scale * ppf(np.asarray(q, float), *shapes)
        return _masked(_positive(scale), _masked(valid(*shapes), out, np.nan), np.nan)

    functions.update(logpdf=logpdf, pdf=lambda *args: np.exp(logpdf(*args)))
    methods = {name: evaluate(name, function) for name, function in _with_logs(functions).items()}
    _register(dist, methods if ppf is None else {**methods, "ppf": quantile})


def _symmetric(dist: Any, logpdf: Any, cdf: Any, logcdf: Any = None, ppf: Any = None) -> None:
    log = logcdf or (lambda *args: np.log(cdf(*args)))
    mirrored = dict(sf=lambda z, *s: cdf(-z, *s), logsf=lambda z, *s: log(-z, *s))
    _continuous(dist, logpdf, cdf=cdf, logcdf=log, ppf=ppf, **mirrored)


def _gamma(z, a):
    return special.xlogy(a - 1, z) - z - special.gammaln(a)


def _laplace_cdf(z):
    tail = np.exp(np.where(z > 0, -z, z)) / 2
    return np.where(z > 0, 1 - tail, tail)[()]


def _lognormal(z, s):
    return -(np.log(z) ** 2) / (2 * s**2) - np.log(s * z) - HALF_LOG_TWO_PI


_symmetric(
    stats.norm,
    lambda z: -(z**2) / 2 - HALF_LOG_TWO_PI,
    special.ndtr,
    special.log_ndtr,
    special.ndtri,
)
_symmetric(
    stats.t,
    t_log_density,
    lambda z, df: special.stdtr(df, z),
    ppf=lambda q, df: special.stdtrit(df, q),
)
_symmetric(
    stats.cauchy,
    lambda z: -math.log(math.pi) - np.log1p(z**2),
    lambda z: np.arctan2(1, -z) / math.pi,
)
_symmetric(
    stats.laplace,
    lambda z: -abs(z) - math.log(2),
    _laplace_cdf,
    lambda z: np.where(z < 0, z - math.log(2), np.log(_laplace_cdf(np.where(z < 0, 0, z))))[()],
)
_symmetric(
    stats.logistic,
    lambda z: special.log_expit(z) + special.log_expit(-z),
    special.expit,
    special.log_expit,
    special.logit,
)
_continuous(
    stats.gamma,
    _gamma,
    cdf=lambda z, a: special.gammainc(a, z),
    sf=lambda z, a: special.gammaincc(a, z),
    ppf=lambda q, a: special.gammaincinv(a, q),
)
_continuous(
    stats.chi2,
    lambda z, df: _gamma(z / 2, df / 2) - math.log(2),
    cdf=lambda z, df: special.chdtr(df, z),
    sf=lambda z, df: special.chdtrc(df, z),
)
_continuous(
    stats.invgamma,
    lambda z, a: -(a + 1) * np.log(z) - special.gammaln(a) - 1 / z,
    cdf=lambda z, a: special.gammaincc(a, 1 / z),
    sf=lambda z, a: special.gammainc(a, 1 / z),
)
_continuous(
    stats.beta,
    lambda z, a, b: special.xlogy(a - 1, z) + special.xlog1py(b - 1, -z) - special.betaln(a, b),
    cdf=lambda z, a, b: special.betainc(a, b, z),
    sf=lambda z, a, b: special.betaincc(a, b, z),
    ppf=lambda q, a, b: special.betaincinv(a, b, q),
)
_continuous(
    stats.expon,
    lambda z: -z,
    cdf=lambda z: -np.expm1(-z),
    sf=lambda z: np.exp(-z),
    logsf=lambda z: -z,
)
_continuous(
    stats.lognorm,
    _lognormal,
    cdf=lambda z, s: special.ndtr(np.log(z) / s),
    sf=lambda z, s: special.ndtr(-np.log(z) / s),
    logcdf=lambda z, s: special.log_ndtr(np.log(z) / s),
    logsf=lambda z, s: special.log_ndtr(-np.log(z) / s),
    ppf=lambda q, s: np.exp(s * special.ndtri(q)),
)
_continuous(stats.uniform, lambda z: 0 * z, cdf=lambda z: z, sf=lambda z: 1 - z)
_continuous(
    stats.halfnorm,
    lambda z: math.log(2) - HALF_LOG_TWO_PI - z**2 / 2,
    cdf=lambda z: special.erf(z / math.sqrt(2)),
    sf=lambda z: special.erfc(z / math.sqrt(2)),
)
_continuous(
    stats.halfcauchy,
    lambda z: math.log(2 / math.pi) - np.log1p(z**2),
    cdf=lambda z: 2 / math.pi * np.arctan(z),
    sf=lambda z: 2 / math.pi * np.arctan2(1, z),
)
_continuous(
    stats.weibull_min,
    lambda z, c: np.log(c) + special.xlogy(c - 1, z) - z**c,
    cdf=lambda z, c: -np.expm1(-(z**c)),
    sf=lambda z, c: np.exp(-(z**c)),
    logsf=lambda z, c: -(z**c),
)
_continuous(
    stats.gumbel_r,
    lambda z: -z - np.exp(-z),
    cdf=lambda z: np.exp(-np.exp(-z)),
    logcdf=lambda z: -np.exp(-z),
    sf=lambda z: -np.expm1(-np.exp(-z)),
)


def _discrete(dist: Any, logpmf: Any, valid: Any, largest: Any = None, **functions: Any) -> None:
    """The support is the integers from 0 to `largest(*shapes)`."""
    names = (*dist.shapes.split(", "), "loc")

    def log_mass(self, k, *args, **kwds):
        *shapes, loc = _arguments(names, args, kwds)
        k = np.floor(whole := np.asarray(k, float) - loc)
        outside = (k < 0) | (k < whole)
        outside = outside if largest is None else outside | (k > largest(*shapes))
        out = np.where(outside, -np.inf, logpmf(np.where(outside, 0, k), *shapes))
        return _masked(valid(*shapes), out[()], np.nan)

    def evaluate(name: str, function: Any) -> Any:
        under, over = _BEYOND[name]

        def method(self, k, *args, **kwds):
            *shapes, loc = _arguments(names, args, kwds)
            k = np.floor(np.asarray(k, float) - loc)
            below, above = k < 0, k >= (np.inf if largest is None else largest(*shapes))
            out = function(np.where(below | above, 0, k), *shapes)
            out = np.where(below, under, np.where(above, over, out))
            return _masked(valid(*shapes), out[()], np.nan)

        return method

    methods = {name: evaluate(name, function) for name, function in _with_logs(functions).items()}
    methods.update(logpmf=log_mass, pmf=lambda *args, **kwds: np.exp(log_mass(*args, **kwds)))
    _register(dist, methods)


def _binomial(k, n, p):
    ways = special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)
    return ways + special.xlogy(k, p) + special.xlog1py(n - k, -p)


def _negative_binomial(k, n, p):
    ways = special.gammaln(n + k) - special.gammaln(k + 1) - special.gammaln(n)
    return ways + n * np.log(p) + special.xlog1py(k, -p)


_discrete(
    stats.poisson,
    lambda k, mu: special.xlogy(k, mu) - special.gammaln(k + 1) - mu,
    lambda mu: mu >= 0,
    cdf=lambda k, mu: special.gammaincc(k + 1, mu),
    sf=lambda k, mu: special.gammainc(k + 1, mu),
)
_discrete(
    stats.binom,
    _binomial,
    lambda n, p: (n >= 0) & (n == np.floor(n)) & (p >= 0) & (p <= 1),
    lambda n, p: n,
    cdf=lambda k, n, p: special.betaincc(k + 1, n - k, p),
    sf=lambda k, n, p: special.betainc(k + 1, n - k, p),
)
_discrete(
    stats.bernoulli,
    lambda k, p: special.xlogy(k, p) + special.xlog1py(1 - k, -p),
    lambda p: (p >= 0) & (p <= 1),
    lambda p: 1,
    cdf=lambda k, p: 1 - p,
    sf=lambda k, p: p,
)
_discrete(
    stats.nbinom,
    _negative_binomial,
    lambda n, p: (n > 0) & (p > 0) & (p <= 1),
    cdf=lambda k, n, p: special.betainc(n, k + 1, p),
    sf=lambda k, n, p: special.betaincc(n, k + 1, p),
)


def _normal_log_density(x, mean, cov):
    x, cov = np.asarray(x, float), np.asarray(cov, float)
    if cov.ndim == 0 and (mean is None or np.ndim(mean) == 0):
        x = x[..., 0] if x.ndim > 1 else x
        return stats.norm.logpdf(x, 0 if mean is None else mean, np.sqrt(cov))
    size = len(cov) if mean is None else np.size(mean)
    if x.ndim == 0 or x.shape[-1] != size:
        raise ValueError("the last axis of `x` must have the distribution's number of dimensions")
    offsets = x if mean is None else x - np.asarray(mean)
    if cov.ndim < 2:
        return np.sum(stats.norm.logpdf(offsets, 0, np.sqrt(cov)), axis=-1)
    factor = np.linalg.cholesky(cov)
    white = offsets @ np.linalg.inv(factor).T
    constant = np.sum(np.log(np.diag(factor))) + size * HALF_LOG_TWO_PI
    return -np.sum(white**2, axis=-1) / 2 - constant


def _multivariate_normal(self, x, mean=None, cov=1, allow_singular=False):
    only("allow_singular", allow_singular, False)
    return _normal_log_density(x, mean, cov)


def _dirichlet(self, x, alpha):
    x, alpha = np.asarray(x, float), np.asarray(alpha, float)
    if len(x) == len(alpha) - 1:
        x = np.concatenate([x, 1 - np.sum(x, axis=0, keepdims=True)])
    if len(x) != len(alpha) or np.any(alpha <= 0):
        raise ValueError("`alpha` must be positive, and have one entry for each row of `x`")
    if np.any((x < 0) | (x > 1)) or np.any(abs(np.sum(x, axis=0) - 1) > 10e-10):
        raise ValueError("The input vector 'x' must lie within the normal simplex.")
    log_beta = np.sum(special.gammaln(alpha)) - special.gammaln(np.sum(alpha))
    return np.sum(special.xlogy(alpha - 1, x.T), axis=-1).T - log_beta


class FrozenNormal:
    def __init__(self, mean=None, cov=1, allow_singular=False):
        self.mean, self.cov, self.allow_singular = mean, cov, allow_singular

    def logpdf(self, x):
        return _multivariate_normal(None, x, self.mean, self.cov, self.allow_singular)

    def pdf(self, x):
        return np.exp(self.logpdf(x))

    def rvs(self, size=1, random_state=None):
        return stats.multivariate_normal.rvs(self.mean, self.cov, size, random_state)


class FrozenDirichlet:
    def __init__(self, alpha):
        self.alpha = alpha

    def logpdf(self, x):
        return _dirichlet(None, x, self.alpha)

    def pdf(self, x):
        return np.exp(self.logpdf(x))

    def rvs(self, size=1, random_state=None):
        return stats.dirichlet.rvs(self.alpha, size, random_state)


def _multivariate(dist: Any, logpdf: Any, frozen: Any, example: Any) -> None:
    OBJECT_METHODS[type(dist), "logpdf"] = logpdf
    OBJECT_METHODS[type(dist), "pdf"] = lambda *args, **kwds: np.exp(logpdf(*args, **kwds))
    OBJECT_METHODS[type(dist), "__call__"] = lambda self, *args, **kwds: frozen(*args, **kwds)
    OBJECT_METHODS[type(example), "logpdf"] = frozen.logpdf
    OBJECT_METHODS[type(example), "pdf"] = frozen.pdf


_multivariate(
    stats.multivariate_normal, _multivariate_normal, FrozenNormal, stats.multivariate_normal()
)
_multivariate(stats.dirichlet, _dirichlet, FrozenDirichlet, stats.dirichlet([1, 1]))


@defines(stats.entropy)
def entropy(pk, qk=None, base=None, axis=0):
    axis = static(axis)
    p = np.asarray(pk) / np.sum(pk, axis, keepdims=True)
    if qk is None:
        terms = special.entr(p)
    else:
        terms = special.rel_entr(p, np.asarray(qk) / np.sum(qk, axis, keepdims=True))
    return np.sum(terms, axis) / (1 if base is None else math.log(base))
