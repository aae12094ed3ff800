"""Volatility models, through arch."""

import numpy as np
from arch.covariance.kernel import Bartlett
from arch.univariate import GARCH, GeneralizedError, SkewStudent, StudentsT

from programs.published import near, normal

SHOCKS = np.array([0.3, -1.1, 0.6, 0.2, -0.4, 1.5, -0.7])
VARIANCES = np.linspace(0.8, 1.4, 7)


@near(6.0)
def arch_student_likelihood(p):
    return StudentsT().loglikelihood(p, SHOCKS, VARIANCES)


@near(6.0, 0.2)
def arch_skewed_likelihood(p):
    return SkewStudent().loglikelihood(p, SHOCKS, VARIANCES)


@near(1.5)
def arch_generalized_error(p):
    return np.sum(GeneralizedError().cdf(SHOCKS, p) ** 2)


@normal(9, 2)
def arch_long_run_covariance(x):
    return np.sum(Bartlett(x, bandwidth=2).cov.long_run)


@normal(9)
def arch_backcast(x):
    return GARCH().backcast(x)
