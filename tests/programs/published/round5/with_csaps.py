"""Smoothing splines, through csaps."""

import numpy as np
from csaps import CubicSmoothingSpline, csaps

from programs.published import near, normal

SITES = np.array([0.0, 0.7, 1.5, 2.1, 3.0, 4.2])
BETWEEN = np.array([0.4, 1.8, 3.5])
FITTED = CubicSmoothingSpline(SITES, np.sin(SITES), smooth=0.8)


@normal(6)
def csaps_values(y):
    return np.sum(csaps(SITES, y, BETWEEN, smooth=0.8) ** 2)


@near(0.8)
def csaps_smoothing(p):
    return np.sum(csaps(SITES, np.sin(SITES), BETWEEN, smooth=p[0]) ** 2)


@normal(6)
def csaps_weights(w):
    return np.sum(csaps(SITES, np.sin(SITES), BETWEEN, weights=np.exp(0.3 * w), smooth=0.8) ** 2)


@near(0.4, 1.8, 3.5)
def csaps_evaluation(x):
    return np.sum(FITTED(x) ** 2)


@normal(2, 6)
def csaps_curve(y):
    return np.sum(CubicSmoothingSpline(SITES, y, smooth=0.8)(BETWEEN, nu=1) ** 2)
