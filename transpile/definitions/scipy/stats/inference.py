"""Correlation, regression, t-tests and kernel density estimates, with the objects they return."""

from __future__ import annotations

import math
import operator

import numpy as np
from scipy import special, stats

from transpile.api.custom import stop_gradient
from transpile.definitions.scipy.stats.descriptive import sample
from transpile.definitions.stand_ins import is_fixed
from transpile.ops.common import merge_axes, only
from transpile.ops.registry import OBJECT_METHODS, as_written, defines, static, unsupported


def _only_if_varying(*arrays):
    """A call that nothing differentiated or batched reaches stays as it is."""
    if is_fixed(*arrays):
        unsupported("the arguments were taken for constants.")


class Result:
    """It unpacks into its first `length` fields. `call` makes SciPy's own, for all else."""

    _stands_for = object

    def __init__(self, call, length, **fields):
        self._call, self._items = call, tuple(fields.values())[:length]
        for name, value in fields.items():
            setattr(self, name, value)

    def _recipe(self):
        function, samples, options = self._call
        return operator.getitem, (as_written(function, object, *samples, **options),), 0

    def __iter__(self):
        return iter(self._items)

    def __getitem__(self, index):
        return self._items[index]

    def __len__(self):
        return len(self._items)


def _call(function, *samples, **options):
    """For samples whose observations are on the last axis."""
    if max([np.ndim(a) for a in samples]) > 1:
        options["axis"] = -1
    return function, [np.array(a) for a in samples], options


def _p_value(t, df, alternative):
    only("alternative", alternative, "two-sided", "less", "greater")
    if static(alternative) == "two-sided":
        return (2 * special.stdtr(df, -abs(t))).astype(t.dtype)
    return special.stdtr(df, t if static(alternative) == "less" else -t).astype(t.dtype)


def _along(a, axis, nan_policy="propagate"):
    """The sample, with its observations on the last axis."""
    return merge_axes(sample(a, nan_policy), static(axis))


def _pair(x, y, axis, nan_policy="propagate"):
    x, y = sample(x, nan_policy), sample(y, nan_policy)
    if static(axis) is not None and x.ndim != y.ndim:
        rank = max(x.ndim, y.ndim)
        x, y = x[(None,) * (rank - x.ndim)], y[(None,) * (rank - y.ndim)]
    _only_if_varying(x, y)
    return _along(x, axis), _along(y, axis)


def _second_moments(x, y):
    if x.shape[-1] != y.shape[-1] or x.shape[-1] < 2:
        raise ValueError("`x` and `y` must have the same length, of at least 2")
    x, y = x - np.mean(x, -1, keepdims=True), y - np.mean(y, -1, keepdims=True)
    return np.mean(x**2, -1), np.mean(x * y, -1), np.mean(y**2, -1)


def _is_constant(x):
    return np.all(x == x[..., :1], axis=-1)


def _correlation(x, y):
    """Each is centred, to keep its digits, and scaled, so that its squares stay in range."""
    x, y = x - np.mean(x, -1, keepdims=True), y - np.mean(y, -1, keepdims=True)
    x, y = (v / stop_gradient(np.max(abs(v), -1, keepdims=True, initial=0)) for v in (x, y))
    xx, xy, yy = _second_moments(x, y)
    r = xy / (np.sqrt(xx) * np.sqrt(yy))
    return np.where(abs(r) > 1, np.sign(r), r)[()]


def _correlation_p_value(r, n, alternative):
    perfect = abs(r) == 1
    t = r * np.sqrt((n - 2) / np.where(perfect, 1, (1 - r) * (1 + r)))
    return _p_value(np.where(perfect, np.sign(r) * np.inf, t), n - 2, alternative)


@defines(stats.pearsonr)
def pearsonr(x, y, *, alternative="two-sided", axis=0):
    x, y = _pair(x, y, axis)
    r = np.where(_is_constant(x) | _is_constant(y), np.nan, _correlation(x, y))
    p = np.where(x.shape[-1] == 2, 1 + 0 * r, _correlation_p_value(r, x.shape[-1], alternative))
    call = _call(stats.pearsonr, x, y, alternative=alternative)
    return Result(call, 2, statistic=r[()], pvalue=p[()], correlation=r[()])


@defines(stats.linregress)
def linregress(x, y, alternative="two-sided", *, axis=0, nan_policy="propagate"):
    x, y = _pair(x, y, axis, nan_policy)
    x, y = np.asarray(x, float), np.asarray(y, float)
    (xx, xy, yy), n = _second_moments(x, y), x.shape[-1]
    if np.any(_is_constant(x)):
        raise ValueError("Cannot calculate a linear regression if all x values are identical")
    slope, r, middle = xy / xx, _correlation(x, y), np.mean(x, -1)
    p = np.where(n == 2, _is_constant(y), _correlation_p_value(r, n, alternative))[()]
    error = np.where(n == 2, 0, np.sqrt((1 - r**2) * yy / xx / max(n - 2, 1)))[()]
    intercept = np.mean(y, -1) - slope * middle
    fields = dict(slope=slope, intercept=intercept, rvalue=r, pvalue=p, stderr=error)
    call = _call(stats.linregress, x, y, alternative=alternative)
    return Result(call, 5, **fields, intercept_stderr=error * np.sqrt(xx + middle**2))


def _t_test(call, difference, variance, df, alternative):
    t = difference / np.sqrt(variance)
    p = _p_value(t, df, alternative)
    return Result(call, 2, statistic=t, pvalue=p, df=np.broadcast_to(df, np.shape(t))[()])


def _one_sample(call, a, alternative):
    n = a.shape[-1]
    return _t_test(call, np.mean(a, -1), np.var(a, -1, ddof=1) / n, n - 1, alternative)


@defines(stats.ttest_1samp)
def ttest_1samp(a, popmean, axis=0, nan_policy="propagate", alternative="two-sided"):
    if np.ndim(popmean) == 0:
        _only_if_varying(sample(a), popmean)
        a = _along(a, axis, nan_policy)
    else:
        a, popmean = _pair(a, popmean, axis, nan_policy)
        if popmean.shape[-1] != 1:
            raise ValueError("`popmean.shape[axis]` must equal 1.")
    call = _call(stats.ttest_1samp, a, popmean, alternative=alternative)
    return _one_sample(call, a - popmean, alternative)


@defines(stats.ttest_rel)
def ttest_rel(a, b, axis=0, nan_policy="propagate", alternative="two-sided"):
    a, b = _pair(a, b, axis, nan_policy)
    if a.shape[-1] != b.shape[-1]:
        raise ValueError("the samples must have the same length")
    return _one_sample(_call(stats.ttest_rel, a, b, alternative=alternative), a - b, alternative)


@defines(stats.ttest_ind)
def ttest_ind(a, b, *, axis=0, equal_var=True, nan_policy="propagate", alternative="two-sided"):
    a, b = _pair(a, b, axis, nan_policy)
    call = _call(stats.ttest_ind, a, b, equal_var=equal_var, alternative=alternative)
    m, n, difference = a.shape[-1], b.shape[-1], np.mean(a, -1) - np.mean(b, -1)
    if static(equal_var):
        pooled = (m * np.var(a, -1) + n * np.var(b, -1)) / (m + n - 2)
        return _t_test(call, difference, pooled * (m + n) / (m * n), m + n - 2.0, alternative)
    u, v = np.var(a, -1, ddof=1) / m, np.var(b, -1, ddof=1) / n
    df = (u + v) ** 2 / (u**2 / (m - 1) + v**2 / (n - 1))
    return _t_test(call, difference, u + v, np.where(np.isnan(df), 1, df), alternative)


def _kernel_exponents(kde, points):
    """The logarithm of each kernel (columns) at each point (rows)."""
    data, factor = _matrix(kde.dataset), _matrix(kde.cho_cov)
    points = np.atleast_2d(np.asarray(points, float))
    if len(points) != len(data) and points.shape != (1, len(data)):
        raise ValueError("the points and the dataset differ in dimension")
    whiten = np.linalg.inv(factor)
    offsets = (whiten @ points.reshape(len(data), -1))[:, :, None] - (whiten @ data)[:, None, :]
    constant = np.sum(np.log(np.diag(factor))) + len(data) * math.log(2 * math.pi) / 2
    return -np.sum(offsets**2, axis=0) / 2 - constant


def _matrix(a):
    return np.asarray(a, float).reshape(len(a), -1)


def _weights(kde):
    return np.asarray(kde.weights, float).reshape(-1)


class KernelDensity:
    """`gaussian_kde`, where the transformed function makes one."""

    _stands_for = stats.gaussian_kde

    def __init__(self, dataset, bw_method, weights):
        self.dataset = dataset
        self.d, self.n = dataset.shape
        weights = np.ones(self.n) if weights is None else weights
        self.weights = weights / np.sum(weights)
        self.neff = 1 / np.sum(self.weights**2)
        self.covariance_factor = self.scotts_factor
        self.set_bandwidth(bw_method)

    def _recipe(self):
        return stats.gaussian_kde, self.dataset, float(self.factor), self.weights

    def scotts_factor(self):
        return self.neff ** (-1 / (self.d + 4))

    def silverman_factor(self):
        return (self.neff * (self.d + 2) / 4) ** (-1 / (self.d + 4))

    def set_bandwidth(self, bw_method=None):
        if isinstance(bw_method, str):
            only("bw_method", bw_method, "scott", "silverman")
            scott = static(bw_method) == "scott"
            self.covariance_factor = self.scotts_factor if scott else self.silverman_factor
        elif bw_method is not None:
            self.covariance_factor = lambda: bw_method(self) if callable(bw_method) else bw_method
        self._compute_covariance()

    def _compute_covariance(self):
        self.factor = self.covariance_factor()
        centred = self.dataset - (self.dataset @ self.weights)[:, None]
        spread = (centred * self.weights) @ centred.T / (1 - 1 / self.neff)
        self.covariance = self.factor**2 * spread
        self.cho_cov = self.factor * np.linalg.cholesky(spread)

    def evaluate(self, points):
        return np.exp(_kernel_exponents(self, points)) @ _weights(self)

    def pdf(self, x):
        return np.exp(_kernel_exponents(self, x)) @ _weights(self)

    def logpdf(self, x):
        return special.logsumexp(_kernel_exponents(self, x), axis=1, b=_weights(self))

    def integrate_box_1d(self, low, high):
        data = _matrix(self.dataset)
        if len(data) != 1:
            raise ValueError("integrate_box_1d() only handles 1D pdfs")
        width = np.sqrt(_matrix(self.covariance)[0, 0])
        return (_below(high, data[0], width) - _below(low, data[0], width)) @ _weights(self)

    __call__ = evaluate


def _below(bound, centres, width):
    finite = np.where(np.isinf(bound), 0, bound)
    return np.where(np.isinf(bound), bound > 0, special.ndtr((finite - centres) / width))


for _name in ("evaluate", "__call__", "pdf", "logpdf", "integrate_box_1d"):
    OBJECT_METHODS[stats.gaussian_kde, _name] = getattr(KernelDensity, _name)


@defines(stats.gaussian_kde)
def gaussian_kde(dataset, bw_method=None, weights=None):
    weights = None if weights is None else np.array(weights, float)
    return KernelDensity(np.atleast_2d(np.asarray(dataset, float)), bw_method, weights)
