"""Entropic transport between two clouds of points."""

import numpy as np


def squared_distances(x, y):
    norms = np.sum(x**2, axis=1)[:, None] + np.sum(y**2, axis=1)
    return norms - 2 * x @ y.T


def transport_plan(cost, epsilon, iterations):
    kernel = np.exp(-cost / epsilon)
    n, m = cost.shape
    u, v = np.ones(n), np.ones(m)
    for _ in range(iterations):
        u = 1 / (n * (kernel @ v))
        v = 1 / (m * (kernel.T @ u))
    return u[:, None] * kernel * v


def distance(x, y):
    cost = squared_distances(x, y)
    return np.sum(transport_plan(cost, 0.5, 20) * cost)


rng = np.random.default_rng(0)
CALL = (distance, (rng.random((4, 2)), rng.random((5, 2))))
