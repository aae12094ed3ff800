"""Scores for forecasts, through properscoring."""

import numpy as np
import properscoring

from programs.published import near, normal

SEEN = np.array([0.3, -0.8, 1.1])


@near(0.2, 1.3)
def properscoring_gaussian(p):
    return np.sum(properscoring.crps_gaussian(SEEN, p[0], p[1]))


@normal(3, 4)
def properscoring_ensemble(members):
    return np.sum(properscoring.crps_ensemble(SEEN, members))


@near(0.2, 0.7, 0.6)
def properscoring_brier(p):
    return np.sum(properscoring.brier_score(np.array([0, 1, 1]), p))


@normal(3, 4)
def properscoring_weighted_ensemble(w):
    members = np.linspace(-1.0, 1.5, 12).reshape(3, 4)
    return np.sum(properscoring.crps_ensemble(SEEN, members, weights=np.exp(w)))


@near(0.2, 1.3)
def properscoring_gaussian_slopes(p):
    return np.sum(properscoring.crps_gaussian(SEEN, p[0], p[1], grad=True)[1])
