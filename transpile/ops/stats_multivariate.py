"""The densities of the multivariate distributions of `scipy.stats`."""

from __future__ import annotations

import copy
import math
from typing import Any

import numpy as np
from scipy import special, stats

from transpile.ops.common import only
from transpile.ops.registry import OBJECT_METHODS, as_written, compile_time, unsupported
from transpile.ops.stats_normal import HALF_LOG_TWO_PI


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


def _multivariate_normal(x, mean=None, cov=1, allow_singular=False):
    only("allow_singular", allow_singular, False)
    return _normal_log_density(x, mean, cov)


def _dirichlet(x, alpha):
    x, alpha = np.asarray(x, float), np.asarray(alpha, float)
    if len(x) == len(alpha) - 1:
        x = np.concatenate([x, 1 - np.sum(x, axis=0, keepdims=True)])
    if len(x) != len(alpha) or np.any(alpha <= 0):
        raise ValueError("`alpha` must be positive, and have one entry for each row of `x`")
    if np.any((x < 0) | (x > 1)) or np.any(abs(np.sum(x, axis=0) - 1) > 10e-10):
        raise ValueError("The input vector 'x' must lie within the normal simplex.")
    log_beta = np.sum(special.gammaln(alpha)) - special.gammaln(np.sum(alpha))
    return np.sum(special.xlogy(alpha - 1, x.T), axis=-1).T - log_beta


def _half_log_det(factor):
    return np.sum(np.log(np.diagonal(factor, axis1=-2, axis2=-1)), axis=-1)


def _as_matrix(scale, size=1):
    scale = np.asarray(scale, float)
    return scale if scale.ndim == 2 else scale * np.eye(len(scale) if scale.ndim else size)


def _multivariate_t(x, loc=None, shape=1, df=1, allow_singular=False):
    only("allow_singular", allow_singular, False)
    x, shape = np.asarray(x, float), _as_matrix(shape, 1 if loc is None else np.size(loc))
    size, factor = len(shape), np.linalg.cholesky(shape)
    if x.ndim == 0 or x.shape[-1] != size:
        raise ValueError("the last axis of `x` must have the distribution's number of dimensions")
    if df <= 0:
        raise ValueError("'df' must be greater than zero.")
    white = (x if loc is None else x - np.asarray(loc)) @ np.linalg.inv(factor).T
    distance, nu = np.sum(white**2, axis=-1), np.where(df == np.inf, 1, df)
    constant = (
        special.gammaln((nu + size) / 2) - special.gammaln(nu / 2) - size / 2 * np.log(nu / 2)
    )
    heavy = constant - (nu + size) / 2 * np.log1p(distance / nu)
    kernel = np.where(df == np.inf, -distance / 2, heavy)
    return kernel - size * HALF_LOG_TWO_PI - _half_log_det(factor)


def _matrix_factors(x, df, scale):
    """Cholesky factors of the points, which SciPy stacks on the last axis, and of the scale."""
    x, scale = np.asarray(x, float), _as_matrix(scale)
    if x.ndim == 1:
        unsupported("a vector is not supported as `x`.", "Pass a matrix, or a stack of them.")
    x = np.moveaxis(x, 2, 0) if x.ndim == 3 else np.atleast_2d(x)
    if x.shape[-2:] != scale.shape:
        raise ValueError("the first two axes of `x` must have the shape of `scale`")
    constant = df * len(scale) / 2 * math.log(2) + special.multigammaln(df / 2, len(scale))
    return np.linalg.cholesky(x), np.linalg.cholesky(scale), constant


def _wishart(x, df, scale):
    x, scale, constant = _matrix_factors(x, df, scale)
    trace = np.sum((np.linalg.inv(scale) @ x) ** 2, axis=(-2, -1))
    return (
        (df - len(scale) - 1) * _half_log_det(x) - df * _half_log_det(scale) - trace / 2 - constant
    )


def _inverse_wishart(x, df, scale):
    x, scale, constant = _matrix_factors(x, df, scale)
    trace = np.sum((np.linalg.inv(x) @ scale) ** 2, axis=(-2, -1))
    return (
        df * _half_log_det(scale) - (df + len(scale) + 1) * _half_log_det(x) - trace / 2 - constant
    )


def _multinomial(x, n, p):
    x, n, p = np.asarray(x, float), np.trunc(np.asarray(n, float)), np.asarray(p, float)
    if x.ndim == 0 or x.shape[-1] != p.shape[-1]:
        raise ValueError("`x` must have one entry for each of `p`")
    last, rest = p[..., -1:], 1 - np.sum(p[..., :-1], axis=-1, keepdims=True)
    # The last probability is what the others leave, unless the subtraction would lose its digits.
    last = np.where((last < 1e-4) & (abs(rest - last) < 2e-15), last, rest)
    p, counts = np.concatenate([p[..., :-1], last], axis=-1), np.maximum(np.floor(x), 0)
    terms = special.xlogy(counts, p) - special.gammaln(counts + 1)
    possible = np.all(counts == x, axis=-1) & (np.sum(counts, axis=-1) == n)
    out = np.where(possible, special.gammaln(n + 1) + np.sum(terms, axis=-1), -np.inf)
    return np.where((n < 0) | np.any((p < 0) | (p > 1), axis=-1), np.nan, out)[()]


@compile_time
def _rank(parameter: str) -> int:
    """That with which a frozen distribution keeps it."""
    return {"df": 0, "n": 0, "cov": 2, "shape": 2, "scale": 2}.get(parameter, 1)


def _kept(name, value):
    """SciPy shares an array that is the centre, and factors or copies all else when it freezes."""
    if not isinstance(value, np.ndarray | list):
        return value
    return np.asarray(value) if name in ("mean", "loc", "alpha") else np.array(value)


class Frozen:
    """A distribution and its parameters, where the transformed function freezes one."""

    _stands_for = object

    def __init__(self, dist, parameters, options):
        self._dist, self._options = dist, options
        self._parameters = {name: _kept(name, value) for name, value in parameters.items()}

    def _recipe(self):
        given = {**self._parameters, **self._options}
        return copy.copy, as_written(type(self._dist).__call__, object, self._dist, **given)

    def __getattr__(self, name):
        given = {**self._parameters, **self._options}
        if name in ("pdf", "logpdf", "pmf", "logpmf"):
            return lambda x: getattr(self._dist, name)(x, **given)
        if name == "rvs":
            return lambda size=1, random_state=None: self._dist.rvs(
                **self._parameters, size=size, random_state=random_state
            )
        if name in given and np.ndim(given[name]) == _rank(name):
            return np.asarray(given[name]) if _rank(name) else given[name]
        return getattr(type(self._dist).__call__(self._dist, **given), name)  # SciPy's own


def _multivariate(dist: Any, name: str, function: Any, fields: str, *example: Any) -> None:
    """`fields` name the parameters, and the attributes in which a frozen one keeps them."""
    names, frozen = tuple(fields.split()), type(dist(*example))

    def of_frozen(self, x):
        return function(x, *[getattr(self, field) for field in names])

    def freeze(self, *args, seed=None, **kwds):
        only("seed", seed, None)
        if len(args) > len(names):
            raise TypeError(f"this distribution has the parameters {', '.join(names)}")
        given = {**dict(zip(names, args)), **kwds}
        options = {key: given[key] for key in given if key == "allow_singular"}
        return Frozen(self, {key: given[key] for key in given if key not in options}, options)

    OBJECT_METHODS[type(dist), f"log{name}"] = lambda self, *args, **kwds: function(*args, **kwds)
    OBJECT_METHODS[type(dist), name] = lambda self, *args, **kwds: np.exp(function(*args, **kwds))
    OBJECT_METHODS[type(dist), "__call__"] = freeze
    OBJECT_METHODS[frozen, f"log{name}"] = of_frozen
    OBJECT_METHODS[frozen, name] = lambda self, x: np.exp(of_frozen(self, x))


_multivariate(stats.multivariate_normal, "pdf", _multivariate_normal, "mean cov allow_singular")
_multivariate(stats.multivariate_t, "pdf", _multivariate_t, "loc shape df allow_singular")
_multivariate(stats.dirichlet, "pdf", _dirichlet, "alpha", [1, 1])
_multivariate(stats.wishart, "pdf", _wishart, "df scale", 1, 1)
_multivariate(stats.invwishart, "pdf", _inverse_wishart, "df scale", 1, 1)
_multivariate(stats.multinomial, "pmf", _multinomial, "n p", 1, [0.5, 0.5])
