"""The common metrics of `scipy.spatial.distance`."""

from __future__ import annotations

import math

import numpy as np
from scipy.spatial import distance

from transpile.ops.common import inexact, only
from transpile.ops.registry import defines, static

_ORDERS = {"euclidean": 2, "cityblock": 1, "chebyshev": np.inf}


def _distance(u, v, metric, p=2):
    only("metric", metric, *_ORDERS, "sqeuclidean", "minkowski", "cosine")
    metric = static(metric)
    if metric == "sqeuclidean":
        return np.sum((u - v) ** 2, axis=-1)
    if metric == "cosine":
        lengths = np.linalg.norm(u, axis=-1) * np.linalg.norm(v, axis=-1)
        return 1 - np.sum(u * v, axis=-1) / lengths
    return np.linalg.norm(u - v, _ORDERS.get(metric, p), -1)


@defines(distance.cdist)
def cdist(XA, XB, metric="euclidean", *, p=2):
    a, b = np.asarray(XA, float), np.asarray(XB, float)
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[1]:
        raise ValueError("XA and XB must be matrices with the same number of columns")
    return _distance(a[:, None], b, metric, p)


@defines(distance.pdist)
def pdist(X, metric="euclidean", *, p=2):
    x = np.asarray(X, float)
    if x.ndim != 2:
        raise ValueError("A 2-dimensional array must be passed.")
    i, j = np.triu_indices(len(x), 1)
    return _distance(x[i], x[j], metric, p)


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


for _name in (*_ORDERS, "sqeuclidean", "cosine"):
    _define_metric(_name)
