"""Optimal transport, through POT."""

import numpy as np
import ot

from programs.published import near, normal

TARGET = np.array([[0.0, 0.0], [1.0, 0.2], [0.3, 1.1], [1.2, 1.3]])
EVEN = np.full(4, 0.25)


@normal(4, 2)
def pot_sinkhorn(x):
    return ot.sinkhorn2(EVEN, EVEN, ot.dist(x, TARGET), 2.0, stopThr=1e-14)


@normal(5)
def pot_wasserstein_1d(x):
    return ot.wasserstein_1d(x, TARGET[:, 0], p=2)


@normal(4, 2)
def pot_sliced_distance(x):
    return ot.sliced_wasserstein_distance(x, TARGET, projections=np.eye(2))


@near(1.5, 0.3, 0.8)
def pot_bures_distance(p):
    covariance = np.array([[p[0], p[1]], [p[1], p[2]]])
    return ot.gaussian.bures_wasserstein_distance(p[:2], np.zeros(2), covariance, np.eye(2))


@normal(5)
def pot_simplex_projection(x):
    return np.sum(ot.utils.proj_simplex(0.2 * x) ** 2)
