"""Covariance matrices as a manifold, through pyRiemann."""

import numpy as np
from pyriemann import classification, estimation, tangentspace
from pyriemann.utils import distance, mean

from programs.published import normal


def matrices(x):
    return x @ x.swapaxes(-1, -2) + np.eye(2)


SPACE = tangentspace.TangentSpace().fit(matrices(np.random.default_rng(0).normal(size=(3, 2, 2))))


@normal(2, 2, 2)
def pyriemann_distance(x):
    return distance.distance(*matrices(x), metric="riemann")


@normal(3, 2, 2)
def pyriemann_mean(x):
    return np.sum(mean.mean_riemann(matrices(x), tol=1e-13))


@normal(2, 2, 2)
def pyriemann_class_distances(x):
    known = matrices(np.linspace(-1.0, 2.0, 16).reshape(4, 2, 2))
    return np.sum(classification.MDM().fit(known, np.array([0, 0, 1, 1])).transform(matrices(x)))


@normal(2, 2, 2)
def pyriemann_tangent_space(x):
    return np.sum(SPACE.transform(matrices(x)))


@normal(2, 2, 6)
def pyriemann_covariances(x):
    return np.sum(estimation.Covariances("oas").fit_transform(x) ** 2)
