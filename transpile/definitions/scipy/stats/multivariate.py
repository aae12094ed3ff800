"""The densities of the multivariate distributions of `scipy.stats`."""

from __future__ import annotations

import copy
import math
from typing import Any

import numpy as np
from scipy import special, stats

from transpile.definitions.numpy.linalg.systems import from_triangle
from transpile.definitions.scipy.special.distributions import NORMAL_DF
from transpile.definitions.scipy.stats.normal import HALF_LOG_TWO_PI
from transpile.ops.common import only
from transpile.ops.registry import (
    MODELS,
    OBJECT_METHODS,
    as_written,
    compile_time,
    is_one,
    static,
    unsupported,
)


def _squeezed(densities):
    """SciPy drops every axis of size 1."""
    return np.squeeze(densities)[()]


def _points(x, size):
    """With the components on the last axis. In one dimension a vector holds many points."""
    x = np.asarray(x, float)
    if x.ndim == 0 or (x.ndim == 1 and is_one(size)):
        x = x[..., None]
    if x.shape[-1] != size:
        raise ValueError("the last axis of `x` must have the distribution's number of dimensions")
    return x


def _covariance(mean, cov):
    """The number of dimensions, and the covariance as a matrix or as its diagonal."""
    cov = np.asarray(cov, float)
    size = np.size(mean) if mean is not None else len(cov) if cov.ndim else 1
    size = len(mean) if mean is not None and np.ndim(mean) == 1 else size
    return size, cov if cov.ndim else np.full(size, cov)


def _degenerate(cov):
    """The pseudo-inverse, the rank, the log of the pseudo-determinant, and SciPy's tolerance."""
    cov = from_triangle(cov, True) if cov.ndim == 2 else np.diag(cov)
    spectrum, relative = np.linalg.eigvalsh(cov), 1e6 * np.finfo(float).eps
    least = relative * np.max(abs(spectrum))
    if spectrum[0] < -least:
        raise ValueError("The input matrix must be symmetric positive semidefinite.")
    kept = spectrum > least
    log_det = np.sum(np.log(np.where(kept, spectrum, 1)))
    return cov, np.linalg.pinv(cov, relative), np.sum(kept), log_det, 1e3 * least


def _multivariate_normal(x, mean=None, cov=1, allow_singular=False):
    size, cov = _covariance(mean, cov)
    offsets = _points(x, size) if mean is None else _points(x, size) - np.asarray(mean)
    if static(allow_singular):
        cov, inverse, rank, log_det, tolerance = _degenerate(cov)
        pulled = offsets @ inverse
        inside = (rank == size) | (np.linalg.norm(offsets - pulled @ cov, axis=-1) < tolerance)
        density = -(np.sum(pulled * offsets, axis=-1) + log_det) / 2 - rank * HALF_LOG_TWO_PI
        return _squeezed(np.where(inside, density, -np.inf))
    if cov.ndim == 1:
        return _squeezed(np.sum(stats.norm.logpdf(offsets, 0, np.sqrt(cov)), axis=-1))
    factor = np.linalg.cholesky(cov)
    white = offsets @ np.linalg.inv(factor).T
    return _squeezed(
        -np.sum(white**2, axis=-1) / 2 - _half_log_det(factor) - size * HALF_LOG_TWO_PI
    )


def _normal_entropy(self, mean=None, cov=1):
    _, _, rank, log_det, _ = _degenerate(_covariance(mean, cov)[1])
    return rank * (HALF_LOG_TWO_PI + 0.5) + log_det / 2


def _dirichlet(x, alpha):
    x, alpha = np.asarray(x, float), np.asarray(alpha, float)
    if len(x) == len(alpha) - 1:
        x = np.concatenate([x, 1 - np.sum(x, axis=0, keepdims=True)])
    if len(x) != len(alpha) or np.any(alpha <= 0):
        raise ValueError("`alpha` must be positive, and have one entry for each row of `x`")
    if np.any((x < 0) | (x > 1)) or np.any(abs(np.sum(x, axis=0) - 1) > 10e-10):
        raise ValueError("The input vector 'x' must lie within the normal simplex.")
    log_beta = np.sum(special.gammaln(alpha)) - special.gammaln(np.sum(alpha))
    return _squeezed(np.sum(special.xlogy(alpha - 1, x.T), axis=-1).T - log_beta)


def _half_log_det(factor):
    return np.sum(np.log(np.diagonal(factor, axis1=-2, axis2=-1)), axis=-1)


def _as_matrix(scale):
    scale = np.asarray(scale, float)
    return scale if scale.ndim == 2 else scale * np.eye(len(scale) if scale.ndim else 1)


def _multivariate_t(x, loc=None, shape=1, df=1, allow_singular=False):
    only("allow_singular", allow_singular, False)
    size, shape = _covariance(loc, shape)
    x, factor = _points(x, size), np.linalg.cholesky(_as_matrix(shape))
    if df <= 0:
        raise ValueError("'df' must be greater than zero.")
    white = (x if loc is None else x - np.asarray(loc)) @ np.linalg.inv(factor).T
    distance, nu = np.sum(white**2, axis=-1), np.where(df > NORMAL_DF, NORMAL_DF, df)
    constant = special.gammaln(size / 2) - special.betaln(nu / 2, size / 2)
    kernel = constant - size / 2 * np.log(nu / 2) - (nu + size) / 2 * np.log1p(distance / nu)
    return _squeezed(kernel - size * HALF_LOG_TWO_PI - _half_log_det(factor))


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
    return _squeezed(
        (df - len(scale) - 1) * _half_log_det(x) - df * _half_log_det(scale) - trace / 2 - constant
    )


def _inverse_wishart(x, df, scale):
    x, scale, constant = _matrix_factors(x, df, scale)
    trace = np.sum((np.linalg.inv(x) @ scale) ** 2, axis=(-2, -1))
    return _squeezed(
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


class FrozenMultivariate:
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
        if name == "entropy" and self._dist is stats.multivariate_normal:
            return lambda: self._dist.entropy(**self._parameters)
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
    kept = tuple(field for field in names if hasattr(dist(*example), field))

    def of_frozen(self, x):
        return function(x, *[getattr(self, field) for field in kept])

    def freeze(self, *args, seed=None, **kwds):
        only("seed", seed, None)
        if len(args) > len(names):
            raise TypeError(f"this distribution has the parameters {', '.join(names)}")
        given = {**dict(zip(names, args)), **kwds}
        options = {key: given[key] for key in given if key == "allow_singular"}
        return FrozenMultivariate(
            self, {key: given[key] for key in given if key not in options}, options
        )

    OBJECT_METHODS[type(dist), f"log{name}"] = lambda self, *args, **kwds: function(*args, **kwds)
    OBJECT_METHODS[type(dist), name] = lambda self, *args, **kwds: np.exp(function(*args, **kwds))
    MODELS.update(OBJECT_METHODS[type(dist), key] for key in (name, f"log{name}"))
    OBJECT_METHODS[type(dist), "__call__"] = freeze
    OBJECT_METHODS[frozen, f"log{name}"] = of_frozen
    OBJECT_METHODS[frozen, name] = lambda self, x: np.exp(of_frozen(self, x))


_multivariate(stats.multivariate_normal, "pdf", _multivariate_normal, "mean cov allow_singular")
_multivariate(stats.multivariate_t, "pdf", _multivariate_t, "loc shape df allow_singular")
_multivariate(stats.dirichlet, "pdf", _dirichlet, "alpha", [1, 1])
_multivariate(stats.wishart, "pdf", _wishart, "df scale", 1, 1)
_multivariate(stats.invwishart, "pdf", _inverse_wishart, "df scale", 1, 1)
_multivariate(stats.multinomial, "pmf", _multinomial, "n p", 1, [0.5, 0.5])
OBJECT_METHODS[type(stats.multivariate_normal), "entropy"] = _normal_entropy
MODELS.add(_normal_entropy)
