"""Kalman filters, through pykalman."""

import numpy as np
import pykalman
from pykalman import utils
from pykalman.sqrt import CholeskyKalmanFilter

from programs.published import near, normal

SEEN = np.array([[0.1, 0.3], [0.5, 0.2], [0.9, 0.8], [1.4, 0.7]])
DRIFT = np.array([[1.0, 0.1], [0.0, 1.0]])


def tracker(p, cls=pykalman.KalmanFilter):
    return cls(
        transition_matrices=DRIFT,
        observation_matrices=np.eye(2),
        transition_covariance=p[0] * np.eye(2),
        observation_covariance=p[1] * np.eye(2),
    )


@near(0.2, 0.5)
def pykalman_likelihood(p):
    return tracker(p).loglikelihood(SEEN)


@near(0.2, 0.5)
def pykalman_smoother(p):
    return np.sum(tracker(p).smooth(SEEN)[0] ** 2)


@near(0.2, 0.5)
def pykalman_one_update(p):
    return np.sum(tracker(p).filter_update(np.zeros(2), np.eye(2), SEEN[0])[0])


@near(0.2, 0.5)
def pykalman_square_root_filter(p):
    return np.sum(tracker(p, CholeskyKalmanFilter).filter(SEEN)[0] ** 2)


@normal(1, 2)
def pykalman_density(mean):
    return np.sum(utils.log_multivariate_normal_density(SEEN, mean, np.eye(2)[None]))
