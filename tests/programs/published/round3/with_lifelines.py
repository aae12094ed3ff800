"""Survival models, through lifelines."""

import lifelines
import numpy as np
from lifelines import utils

from programs.published import near, normal

TIMES = np.array([0.5, 1.2, 2.0, 3.1, 4.4])
SEEN = np.array([True, False, True, True, False])
WEIBULL = lifelines.WeibullFitter()
LOG_NORMAL = lifelines.LogNormalFitter()
LOG_LOGISTIC = lifelines.LogLogisticFitter()


@near(2.0, 1.3)
def lifelines_hazard(p):
    return np.sum(WEIBULL._cumulative_hazard(p, TIMES))


@near(2.0, 1.3)
def lifelines_likelihood(p):
    return WEIBULL._negative_log_likelihood_right_censoring(
        p, (TIMES, None), SEEN, np.zeros(5), np.ones(5)
    )


@near(0.5, 1.3)
def lifelines_log_normal(p):
    return np.sum(LOG_NORMAL._log_hazard(p, TIMES))


@near(2.0, 1.3)
def lifelines_survival(p):
    return np.sum(LOG_LOGISTIC._survival_function(p, TIMES))


@normal(5, 2)
def lifelines_normalised(x):
    return np.sum(utils.normalize(x) ** 3)
