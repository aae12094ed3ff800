"""The common metrics of `scipy.spatial.distance`."""

from __future__ import annotations

import math

import numpy as np
from scipy.spatial import distance

from transpile.api.custom import checkpoint
from transpile.definitions.numpy.rearranging import finite
from transpile.definitions.scipy.linalg.basic import length
from transpile.ops.common import inexact, only
from transpile.ops.registry import defines, is_static, models, static

BLOCK = 2**16  # differences that are held at one time
_METRICS = """euclidean cityblock chebyshev sqeuclidean cosine correlation canberra braycurtis
    jensenshannon""".split()


def _entropy_from(p, middle):
    return np.sum(p * np.log(np.where(p == 0, 1, p) / np.where(p == 0, 1, middle)), axis=-1)


def _root(squares):
    """With the slope 0 at 0, as for a norm."""
    return np.where(squares == 0, 0, np.sqrt(np.where(squares == 0, 1, squares)))[()]


def _shares(u, v):
    return abs(u - v) / np.where((u == 0) & (v == 0), 1, abs(u) + abs(v))


def _distance(u, v, metric, p=2, V=None, VI=None):
    only("metric", metric, *_METRICS, "minkowski", "mahalanobis", "seuclidean")
    metric = static(metric)
    if metric == "sqeuclidean":
        return np.sum((u - v) ** 2, axis=-1)
    if metric == "cityblock":
        return np.sum(abs(u - v), axis=-1)
    if metric == "chebyshev":
        return np.max(abs(u - v), axis=-1, initial=0)
    if metric == "correlation":
        return _distance(u - u.mean(-1, keepdims=True), v - v.mean(-1, keepdims=True), "cosine")
    if metric == "cosine":
        lengths = np.linalg.norm(u, axis=-1) * np.linalg.norm(v, axis=-1)
        cosine = np.sum(u * v, axis=-1) / lengths
        return np.where(abs(cosine) > 1, 1 - np.sign(cosine), 1 - cosine)[()]
    if metric == "canberra":
        return np.sum(_shares(u, v), axis=-1)
    if metric == "braycurtis":
        return np.sum(abs(u - v), axis=-1) / np.sum(abs(u + v), axis=-1)
    if metric == "jensenshannon":
        u, v = u / u.sum(-1, keepdims=True), v / v.sum(-1, keepdims=True)
        return _root((_entropy_from(u, (u + v) / 2) + _entropy_from(v, (u + v) / 2)) / 2)
    if metric == "mahalanobis":
        return _root(np.sum((u - v) @ np.asarray(VI) * (u - v), axis=-1))
    if metric == "seuclidean":
        return _root(np.sum((u - v) ** 2 / np.asarray(V), axis=-1))
    return np.linalg.norm(u - v, 2 if metric == "euclidean" else p, -1)


def _scales(points, metric, V, VI):
    """What a metric estimates from the points, unless it is given."""
    if metric == "seuclidean" and V is None:
        V = np.var(np.concatenate(points), axis=0, ddof=1)
    if metric == "mahalanobis" and VI is None:
        centred = np.concatenate(points) - np.mean(np.concatenate(points), axis=0)
        VI = np.linalg.inv(centred.T @ centred / (len(centred) - 1))
    return V, VI


def _in_blocks(rows, shape, width):
    """`rows(start, stop)` needs `width` numbers for each of its results. None of them is stored."""
    out = np.zeros(shape)
    count = max(BLOCK // max(width * math.prod(shape[1:]), 1), 1)
    for start in range(0, shape[0], count):
        out[start : start + count] = checkpoint(rows)(start, start + count)
    return out


@models(distance.cdist)
def cdist(XA, XB, metric="euclidean", *, p=2, V=None, VI=None):
    a, b = np.asarray(XA, float), np.asarray(XB, float)
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[1]:
        raise ValueError("XA and XB must be matrices with the same number of columns")
    V, VI = _scales([a, b], metric, V, VI)

    def rows(start, stop):
        return _distance(a[start:stop, None], b, metric, p, V, VI)

    return _in_blocks(rows, (len(a), len(b)), a.shape[1])


@models(distance.pdist)
def pdist(X, metric="euclidean", *, p=2, V=None, VI=None):
    x = np.asarray(X, float)
    if x.ndim != 2:
        raise ValueError("A 2-dimensional array must be passed.")
    i, j = np.triu_indices(len(x), 1)
    V, VI = _scales([x], metric, V, VI)

    def pairs(start, stop):
        return _distance(x[i[start:stop]], x[j[start:stop]], metric, p, V, VI)

    return _in_blocks(pairs, (len(i),), x.shape[1])


@defines(distance.squareform)
def squareform(X, *, checks=True):
    x = np.asarray(X)
    if x.ndim == 2:
        if checks and (np.any(x != x.T) or np.any(np.diagonal(x) != 0)):
            raise ValueError("Distance matrix 'X' must be symmetric, with a diagonal of zeros.")
        return x[np.triu_indices(len(x), 1)]
    n = int(math.sqrt(2 * len(x))) + 1
    if n * (n - 1) != 2 * len(x):
        raise ValueError("Incompatible vector size. It must be a binomial coefficient n choose 2.")
    square, (i, j) = np.zeros((n, n), x.dtype), np.triu_indices(n, 1)
    square[i, j] = square[j, i] = x
    return square


def _define_metric(name: str) -> None:
    models(getattr(distance, name))(lambda u, v: _distance(inexact(u), inexact(v), name))


for _name in "sqeuclidean", "cosine", "correlation", "braycurtis":
    _define_metric(_name)
models(distance.cityblock)(lambda u, v: _distance(np.asarray(u), np.asarray(v), "cityblock"))
models(distance.chebyshev)(lambda u, v: _distance(np.asarray(u), np.asarray(v), "chebyshev"))
models(distance.canberra)(lambda u, v: np.nansum(_shares(inexact(u), inexact(v)), axis=-1))


@models(distance.minkowski)
def minkowski(u, v, p=2):
    offsets = finite(inexact(u) - inexact(v))
    return float(length(offsets)) if is_static(p) and p == 2 else np.linalg.norm(offsets, p)


models(distance.euclidean)(lambda u, v: minkowski(u, v))
models(distance.seuclidean)(
    lambda u, v, V: minkowski(np.sqrt(1 / inexact(V)) * np.subtract(u, v), 0)
)


@models(distance.mahalanobis)
def mahalanobis(u, v, VI):
    return _distance(inexact(u), inexact(v), "mahalanobis", VI=np.atleast_2d(VI))


@models(distance.jensenshannon)
def jensenshannon(p, q, base=None, *, axis=0):
    p, q = np.moveaxis(inexact(p), axis, -1), np.moveaxis(inexact(q), axis, -1)
    return _distance(p, q, "jensenshannon") / (1 if base is None else math.sqrt(math.log(base)))
