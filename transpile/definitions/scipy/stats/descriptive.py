"""The functions of `scipy.stats` that describe a sample."""

from __future__ import annotations

import math

import numpy as np
from scipy import special, stats

from transpile.definitions.numpy.rearranging import at_least
from transpile.ops.common import inexact, merge_axes, only
from transpile.ops.registry import CONSTANTS, models, static, unsupported

# These see their arguments only through ranks.
CONSTANTS.update([stats.rankdata, stats.spearmanr, stats.kendalltau, stats.percentileofscore])
# Older versions of SciPy normalise `pk` before they stretch its axes.
_BROADCASTS_FIRST = bool(stats.entropy([1, 3], np.ones((2, 2)))[0] == 0)


def sample(a, nan_policy="propagate"):
    only("nan_policy", nan_policy, "propagate")
    a = inexact(a)
    if np.iscomplexobj(a):
        unsupported("a complex sample is not supported.")
    return a if a.ndim else a[None]


def count(a, axis):
    if axis is None:
        return a.size
    return math.prod([a.shape[k] for k in axis]) if isinstance(axis, tuple) else a.shape[axis]


@models(stats.entropy)
def entropy(pk, qk=None, base=None, axis=0):
    axis = static(axis)
    if qk is not None and axis is not None:
        spread, qk = np.broadcast_arrays(pk, qk)
        pk = spread if _BROADCASTS_FIRST else at_least(pk, qk.ndim)
    p = np.asarray(pk) / np.sum(pk, axis, keepdims=True)
    if qk is None:
        terms = special.entr(p)
    else:
        terms = special.rel_entr(p, np.asarray(qk) / np.sum(qk, axis, keepdims=True))
    return np.sum(terms, axis) / (1 if base is None else math.log(base))


@models(stats.zmap)
def zmap(scores, compare, axis=0, ddof=0, nan_policy="propagate"):
    omit, axis, compare = static(nan_policy) == "omit", static(axis), inexact(compare)
    only("nan_policy", nan_policy, "propagate", "omit")
    mean = (np.nanmean if omit else np.mean)(compare, axis, keepdims=True)
    spread = (np.nanstd if omit else np.std)(compare, axis, ddof=ddof, keepdims=True)
    return (np.asarray(scores) - mean) / spread


@models(stats.zscore)
def zscore(a, axis=0, ddof=0, nan_policy="propagate"):
    a = inexact(a)
    same = np.max(a, static(axis), keepdims=True, initial=-np.inf) == np.min(
        a, static(axis), keepdims=True, initial=np.inf
    )
    return np.where(same, np.nan, zmap(a, a, axis, ddof, nan_policy))


def _central(a, order, axis, keepdims):
    return np.mean((a - np.mean(a, axis, keepdims=True)) ** order, axis, keepdims=keepdims)


@models(stats.moment)
def moment(a, order=1, axis=0, nan_policy="propagate", *, center=None, keepdims=False):
    a, axis = sample(a, nan_policy), static(axis)
    if np.any(np.asarray(order) % 1 != 0):
        raise ValueError("All elements of `order` must be integral.")
    offsets = a - (np.mean(a, axis, keepdims=True) if center is None else center)
    if np.ndim(order) == 0:
        out = np.mean(offsets**order, axis, keepdims=keepdims)
        return np.where((order == 1) & (center is None), 0 * out, out)[()]
    return np.stack(
        [moment(a, k, axis, center=center, keepdims=keepdims) for k in static(tuple(order))]
    )


def _standardized(a, order, axis, keepdims):
    """NaN where the spread is lost in the rounding of the mean."""
    variance = _central(a, 2, axis, keepdims)
    lost = variance <= (np.finfo(a.dtype).eps * np.mean(a, axis, keepdims=keepdims)) ** 2
    return np.where(lost, np.nan, _central(a, order, axis, keepdims) / variance ** (order / 2))[()]


@models(stats.skew)
def skew(a, axis=0, bias=True, nan_policy="propagate", *, keepdims=False):
    a, axis = sample(a, nan_policy), static(axis)
    out, n = _standardized(a, 3, axis, keepdims), count(a, axis)
    return out if static(bias) or n < 3 else math.sqrt(n * (n - 1)) / (n - 2) * out


@models(stats.kurtosis)
def kurtosis(a, axis=0, fisher=True, bias=True, nan_policy="propagate", *, keepdims=False):
    a, axis = sample(a, nan_policy), static(axis)
    out, n = _standardized(a, 4, axis, keepdims), count(a, axis)
    if not static(bias) and n > 3:
        out = (n - 1) / ((n - 2) * (n - 3)) * ((n + 1) * out - 3 * (n - 1)) + 3
    return out - 3 if static(fisher) else out


def _weighted_mean(a, axis, weights, keepdims):
    if weights is None:
        return np.mean(a, static(axis), keepdims=keepdims)
    a, weights = np.broadcast_arrays(a, np.asarray(weights))
    total = np.sum(weights, static(axis), keepdims=keepdims)
    return np.sum(a * weights, static(axis), keepdims=keepdims) / total


@models(stats.gmean)
def gmean(a, axis=0, dtype=None, weights=None, *, nan_policy="propagate", keepdims=False):
    only("dtype", dtype, None)
    return np.exp(_weighted_mean(np.log(sample(a, nan_policy)), axis, weights, keepdims))


@models(stats.hmean)
def hmean(a, axis=0, *, weights=None, nan_policy="propagate", keepdims=False):
    a = sample(a, nan_policy)
    return 1 / _weighted_mean(np.where(a < 0, np.nan, 1 / a), axis, weights, keepdims)


@models(stats.sem)
def sem(a, axis=0, ddof=1, nan_policy="propagate", *, keepdims=False):
    a, axis = sample(a, nan_policy), static(axis)
    return np.std(a, axis, ddof=ddof, keepdims=keepdims) / math.sqrt(count(a, axis))


@models(stats.variation)
def variation(a, axis=0, nan_policy="propagate", ddof=0, *, keepdims=False):
    a, axis = sample(a, nan_policy), static(axis)
    return np.std(a, axis, ddof=ddof, keepdims=keepdims) / np.mean(a, axis, keepdims=keepdims)


QUARTILE = float(special.ndtri(0.75))


def _unit(scale, normal):
    if not isinstance(scale, str):
        return scale
    only("scale", scale, "normal")
    return normal


@models(stats.iqr)
def iqr(
    x,
    axis=None,
    rng=(25, 75),
    scale=1.0,
    nan_policy="propagate",
    interpolation="linear",
    keepdims=False,
):
    x, (first, second) = sample(x, nan_policy), rng
    low, high = [
        np.percentile(x, q, static(axis), method=static(interpolation), keepdims=keepdims)
        for q in (min(first, second), max(first, second))
    ]
    return (high - low) / _unit(scale, 2 * QUARTILE)


@models(stats.median_abs_deviation)
def median_abs_deviation(x, axis=0, center=None, scale=1.0, nan_policy="propagate"):
    x, axis = sample(x, nan_policy), static(axis)
    x, axis = (x.ravel(), 0) if axis is None else (x, axis)
    middle = np.median(x, axis) if center is None else center(x, axis=axis)
    return np.median(abs(x - np.expand_dims(middle, axis)), axis) / _unit(scale, QUARTILE)


@models(stats.trim_mean)
def trim_mean(a, proportiontocut, axis=0):
    a, axis = sample(a), static(axis)
    a = np.sort(np.moveaxis(merge_axes(a, axis), -1, 0), axis=0)
    cut = int(proportiontocut * len(a))
    if 2 * cut > len(a):
        raise ValueError("Proportion too big.")
    return np.where(np.isnan(a[-1]), np.nan, np.mean(a[cut : len(a) - cut], axis=0))[()]


def _resultant(samples, high, low, axis, nan_policy, keepdims):
    """The mean sine and cosine, and the size of a radian in the sample's units."""
    radian = (high - low) / (2 * math.pi)
    angles, axis = sample(samples, nan_policy) / radian, static(axis)
    sin, cos = [np.mean(f(angles), axis, keepdims=keepdims) for f in (np.sin, np.cos)]
    return sin, cos, radian


@models(stats.circmean)
def circmean(
    samples, high=2 * math.pi, low=0, axis=None, nan_policy="propagate", *, keepdims=False
):
    sin, cos, radian = _resultant(samples, high, low, axis, nan_policy, keepdims)
    return (np.arctan2(sin, cos) * radian - low) % (high - low) + low


@models(stats.circvar)
def circvar(samples, high=2 * math.pi, low=0, axis=None, nan_policy="propagate", *, keepdims=False):
    sin, cos, _ = _resultant(samples, high, low, axis, nan_policy, keepdims)
    return 1 - np.minimum(np.hypot(sin, cos), 1)


@models(stats.circstd)
def circstd(
    samples,
    high=2 * math.pi,
    low=0,
    axis=None,
    nan_policy="propagate",
    *,
    normalize=False,
    keepdims=False,
):
    sin, cos, radian = _resultant(samples, high, low, axis, nan_policy, keepdims)
    out = np.sqrt(-2 * np.log(np.minimum(np.hypot(sin, cos), 1)))
    return out if static(normalize) else out * radian


def _given_power(lmbda):
    if lmbda is None:
        unsupported("the search for the best power is not supported.", "Pass lmbda.")
    return lmbda


@models(stats.boxcox)
def boxcox(x, lmbda=None):
    return special.boxcox(np.asarray(x), _given_power(lmbda))


@models(stats.yeojohnson)
def yeojohnson(x, lmbda=None):
    x, lmbda = inexact(x), _given_power(lmbda)
    size = special.boxcox1p(np.where(x < 0, -x, x), np.where(x < 0, 2 - lmbda, lmbda))
    return np.where(x < 0, -size, size).astype(x.dtype)


def _cdf_gaps(u, v, u_weights, v_weights):
    """The difference of two empirical cdfs between neighbouring values, and their distances."""
    u, v = np.asarray(u, float), np.asarray(v, float)
    a = np.ones(len(u)) if u_weights is None else np.asarray(u_weights, float)
    b = np.ones(len(v)) if v_weights is None else np.asarray(v_weights, float)
    if len(a) != len(u) or len(b) != len(v) or not len(u) * len(v):
        raise ValueError("a distribution needs values, and one weight for each")
    if np.any(a < 0) or np.any(b < 0):
        raise ValueError("All weights must be non-negative.")
    if not (0 < np.sum(a) < np.inf and 0 < np.sum(b) < np.inf):
        raise ValueError("Weight array-like sum must be positive and finite.")
    values, steps = np.concatenate([u, v]), np.concatenate([a / np.sum(a), -b / np.sum(b)])
    order = np.argsort(values)
    return np.cumsum(steps[order])[:-1], np.diff(values[order])


@models(stats.wasserstein_distance)
def wasserstein_distance(u_values, v_values, u_weights=None, v_weights=None):
    gaps, widths = _cdf_gaps(u_values, v_values, u_weights, v_weights)
    return np.sum(abs(gaps) * widths)


@models(stats.energy_distance)
def energy_distance(u_values, v_values, u_weights=None, v_weights=None):
    gaps, widths = _cdf_gaps(u_values, v_values, u_weights, v_weights)
    return np.sqrt(2 * np.sum(gaps**2 * widths))
