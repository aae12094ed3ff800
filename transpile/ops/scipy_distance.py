"""The common metrics of `scipy.spatial.distance`."""

from __future__ import annotations

import math

import numpy as np
from scipy.spatial import distance

from transpile.ops.common import inexact, only
from transpile.ops.registry import defines, static

_ORDERS = {"euclidean": 2, "cityblock": 1, "chebyshev": np.inf}
_METRICS = (*_ORDERS, *"sqeuclidean cosine correlation canberra braycurtis jensenshannon".split())


def _entropy_from(p, middle):
    return np.sum(p * np.log(np.where(p == 0, 1, p) / np.where(p == 0, 1, middle)), axis=-1)


def _root(squares):
    """With the slope 0 at 0, as for a norm."""
    return np.where(squares == 0, 0, np.sqrt(np.where(squares == 0, 1, squares)))[()]


def _distance(u, v, metric, p=2, V=None, VI=None):
    only("metric", metric, *_METRICS, "minkowski", "mahalanobis", "seuclidean")
    metric = static(metric)
    if metric == "sqeuclidean":
        return np.sum((u - v) ** 2, axis=-1)
    if metric == "correlation":
        return _distance(u - u.mean(-1, keepdims=True), v - v.mean(-1, keepdims=True), "cosine")
    if metric == "cosine":
        lengths = np.linalg.norm(u, axis=-1) * np.linalg.norm(v, axis=-1)
        return 1 - np.sum(u * v, axis=-1) / lengths
    if metric == "canberra":
        return np.sum(abs(u - v) / np.where((u == 0) & (v == 0), 1, abs(u) + abs(v)), axis=-1)
    if metric == "braycurtis":
        return np.sum(abs(u - v), axis=-1) / np.sum(abs(u + v), axis=-1)
    if metric == "jensenshannon":
        u, v = u / u.sum(-1, keepdims=True), v / v.sum(-1, keepdims=True)
        return _root((_entropy_from(u, (u + v) / 2) + _entropy_from(v, (u + v) / 2)) / 2)
    if metric == "mahalanobis":
        return _root(np.sum((u - v) @ np.asarray(VI) * (u - v), axis=-1))
    if metric == "seuclidean":
        return _root(np.sum((u - v) ** 2 / np.asarray(V), axis=-1))
    return np.linalg.norm(u - v, _ORDERS.get(metric, p), -1)


def _scales(points, metric, V, VI):
    """What a metric estimates from the points, unless it is given."""
    if metric == "seuclidean" and V is None:
        V = np.var(np.concatenate(points), axis=0, ddof=1)
    if metric == "mahalanobis" and VI is None:
        centred = np.concatenate(points) - np.mean(np.concatenate(points), axis=0)
        VI = np.linalg.inv(centred.T @ centred / (len(centred) - 1))
    return V, VI


@defines(distance.cdist)
def cdist(XA, XB, metric="euclidean", *, p=2, V=None, VI=None):
    a, b = np.asarray(XA, float), np.asarray(XB, float)
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[1]:
        raise ValueError("XA and XB must be matrices with the same number of columns")
    return _distance(a[:, None], b, metric, p, *_scales([a, b], metric, V, VI))


@defines(distance.pdist)
def pdist(X, metric="euclidean", *, p=2, V=None, VI=None):
    x = np.asarray(X, float)
    if x.ndim != 2:
        raise ValueError("A 2-dimensional array must be passed.")
    i, j = np.triu_indices(len(x), 1)
    return _distance(x[i], x[j], metric, p, *_scales([x], metric, V, VI))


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
    defines(getattr(distance, name))(lambda u, v: _distance(inexact(u), inexact(v), name))


for _name in _METRICS[:-1]:
    _define_metric(_name)
defines(distance.minkowski)(lambda u, v, p=2: _distance(inexact(u), inexact(v), "minkowski", p))
defines(distance.seuclidean)(lambda u, v, V: _distance(inexact(u), inexact(v), "seuclidean", V=V))


@defines(distance.mahalanobis)
def mahalanobis(u, v, VI):
    return _distance(inexact(u), inexact(v), "mahalanobis", VI=np.atleast_2d(VI))


@defines(distance.jensenshannon)
def jensenshannon(p, q, base=None, *, axis=0):
    p, q = np.moveaxis(inexact(p), axis, -1), np.moveaxis(inexact(q), axis, -1)
    return _distance(p, q, "jensenshannon") / (1 if base is None else math.sqrt(math.log(base)))
