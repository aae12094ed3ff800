"""Differences on grids, through findiff."""

import findiff
import numpy as np
from findiff import Diff

from programs.published import normal

SLOPE = Diff(0, 0.5, acc=4)


@normal(9)
def findiff_slope(u):
    return np.sum(SLOPE(u) ** 2)


@normal(6, 6)
def findiff_laplacian(u):
    return np.sum(findiff.Laplacian(h=[0.5, 0.4])(u) ** 2)


@normal(8)
def findiff_operator_with_coefficients(u):
    return np.sum((Diff(0, 0.5) ** 2 + np.linspace(1.0, 2.0, 8) * Diff(0, 0.5))(u) ** 2)


@normal(7)
def findiff_periodic(u):
    return np.sum(Diff(0, 0.5, periodic=True)(u) ** 2)


@normal(2, 5, 5)
def findiff_divergence(v):
    return np.sum(findiff.Divergence(h=[0.5, 0.4])(v) ** 2)
