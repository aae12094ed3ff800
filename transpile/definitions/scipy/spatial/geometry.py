"""Neighbours, hulls and triangulations. SciPy finds the indices, which are constant."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import spatial

from transpile.definitions.stand_ins import stand_in, stands_for
from transpile.ops.common import only
from transpile.ops.registry import as_constant, defines, is_stand_in, models, static


@models(spatial.minkowski_distance)
def minkowski_distance(x, y, p=2):
    return np.linalg.norm(np.asarray(y, float) - np.asarray(x, float), p, -1)


@models(spatial.distance_matrix)
def distance_matrix(x, y, p=2, threshold=1000000):
    return minkowski_distance(np.asarray(x)[:, None], y, p)


def _search(owner, name, results, *args, **options):
    real = owner._real if is_stand_in(owner) else owner
    return as_constant((real, name), results, *args, **options)


@stands_for(spatial.cKDTree, spatial.KDTree)
class Tree:
    def __init__(self, data, boxsize, real):
        self.data, self.boxsize, self._real = data, boxsize, real
        self.n, self.m = data.shape

    def _recipe(self):
        return type(self), self.data, 16, True, False, True, self.boxsize

    def query(self, x, k=1, eps=0, p=2, distance_upper_bound=np.inf, workers=1):
        x, data = np.asarray(x, float), self.data
        several = isinstance(k, list | tuple) or np.ndim(k) > 0 or static(k == 1) is False
        results = [(float, x.ndim - 1 + several), (int, x.ndim - 1 + several)]
        _, index = _search(self, "query", results, x, k, eps, p, distance_upper_bound, workers)
        gaps = (x[..., None, :] if several else x) - data[np.minimum(index, len(data) - 1)]
        if self.boxsize is not None:
            gaps = gaps - self.boxsize * np.rint(gaps / np.where(self.boxsize, self.boxsize, 1))
        return np.where(index < len(data), np.linalg.norm(gaps, p, -1), np.inf)[()], index

    def query_pairs(self, r, p=2.0, eps=0, output_type="set"):
        results = (int, 2) if output_type == "ndarray" else set
        return _search(self, "query_pairs", results, r, p, eps, output_type)

    def query_ball_point(self, x, r, *args, **options):
        return _search(self, "query_ball_point", object, x, r, *args, **options)


def _define_tree(cls: Any) -> None:
    @defines(cls)
    def tree(data, *args, boxsize=None, **options):
        only("the number of positional arguments", len(args) + 1, 1, 2)
        data, boxsize = np.asarray(data, float), None if boxsize is None else np.array(boxsize)
        real = as_constant(cls, object, np.array(data), *args, boxsize=boxsize, **options)
        return stand_in(cls)(data, boxsize, real)


_define_tree(spatial.cKDTree)
_define_tree(spatial.KDTree)


class _Simplices:
    def __init__(self, points, options):
        self.points, self._options = np.array(points, float), options
        self._real = as_constant(type(self), object, self.points, qhull_options=options)
        self.simplices = as_constant(getattr, (np.intc, 2), self._real, "simplices")

    @property
    def neighbors(self):
        return as_constant(getattr, (np.intc, 2), self._real, "neighbors")


@stands_for(spatial.ConvexHull)
class Hull(_Simplices):
    def _recipe(self):
        return spatial.ConvexHull, self.points, False, self._options

    @property
    def vertices(self):
        return as_constant(getattr, (np.intc, 1), self._real, "vertices")

    @property
    def volume(self):
        cones = self.points[self.simplices] - np.mean(self.points, axis=0)
        return np.sum(abs(np.linalg.det(cones))) / math.factorial(self.points.shape[1])

    @property
    def area(self):
        edges = self.points[self.simplices[:, 1:]] - self.points[self.simplices[:, :1]]
        squares = np.linalg.det(edges @ edges.mT)
        sizes = np.where(squares > 0, np.sqrt(np.where(squares > 0, squares, 1)), 0)
        return np.sum(sizes) / math.factorial(self.points.shape[1] - 1)


@stands_for(spatial.Delaunay)
class Triangulation(_Simplices):
    def _recipe(self):
        return spatial.Delaunay, self.points, False, False, self._options

    def find_simplex(self, xi, bruteforce=False, tol=None):
        return _search(self, "find_simplex", (np.intc, np.ndim(xi) - 1), xi, bruteforce, tol)


@defines(spatial.ConvexHull)
def convex_hull(points, *, qhull_options=None):
    return stand_in(spatial.ConvexHull)(points, qhull_options)


@defines(spatial.Delaunay)
def delaunay(points, *, qhull_options=None):
    return stand_in(spatial.Delaunay)(points, qhull_options)
