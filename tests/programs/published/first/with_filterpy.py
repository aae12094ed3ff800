"""State estimation, through filterpy as it is published."""

import numpy as np
from filterpy import kalman, stats
from filterpy.common import Q_discrete_white_noise
from filterpy.gh import GHFilter

from programs.published import case

READINGS = np.array([0.9, 2.1, 2.8, 4.3, 4.9, 6.2])


def noise(rng):
    return (rng.uniform(0.3, 1.0, 2),)


@case(args=noise)
def filterpy_kalman_class_likelihood(v):
    kf = kalman.KalmanFilter(dim_x=2, dim_z=1)
    kf.F = np.array([[1.0, 1.0], [0.0, 1.0]])
    kf.H = np.array([[1.0, 0.0]])
    kf.Q = Q_discrete_white_noise(dim=2, dt=1.0, var=v[0])
    kf.R = np.array([[v[1]]])
    total = 0.0
    for z in READINGS:
        kf.predict()
        kf.update(z)
        total += kf.log_likelihood
    return total


@case(args=noise)
def filterpy_kalman_functions(v):
    F = np.array([[1.0, 1.0], [0.0, 1.0]])
    H = np.array([[1.0, 0.0]])
    x, P = np.zeros(2), np.eye(2)
    for z in READINGS:
        x, P = kalman.predict(x, P, F, v[0] * np.eye(2))
        x, P = kalman.update(x, P, z, v[1], H)
    return np.sum(x**2) + np.trace(P)


def swing(x, dt):
    return np.array([x[0] + dt * x[1], x[1] - dt * np.sin(x[0])])


def position(x):
    return x[:1]


@case(args=noise)
def filterpy_unscented_filter(v):
    points = kalman.MerweScaledSigmaPoints(2, alpha=0.5, beta=2.0, kappa=1.0)
    ukf = kalman.UnscentedKalmanFilter(
        dim_x=2, dim_z=1, dt=0.2, hx=position, fx=swing, points=points
    )
    ukf.Q = v[0] * np.eye(2)
    ukf.R = v[1] * np.eye(1)
    for z in READINGS[:3]:
        ukf.predict()
        ukf.update(np.array([z]))
    return np.sum(ukf.x**2)


@case(args=lambda rng: (rng.uniform(0.2, 0.6, 2),))
def filterpy_gh_filter_gains(gains):
    f = GHFilter(x=0.0, dx=1.0, dt=1.0, g=gains[0], h=gains[1])
    return np.sum((f.batch_filter(READINGS)[1:, 0] - np.arange(1, 7)) ** 2)


@case(args=lambda rng: (rng.normal(size=2),))
def filterpy_mahalanobis(x):
    return stats.mahalanobis(x, [1.0, 2.0], [[2.0, 0.3], [0.3, 1.0]])
