"""Likelihoods, robust norms and time series, through statsmodels as it is published."""

import numpy as np
import statsmodels.api as sm
from statsmodels.tsa.stattools import acf

from programs.published import case

_rng = np.random.default_rng(0)
X = sm.add_constant(_rng.normal(size=(20, 2)))
COUNTS = _rng.poisson(2.0, 20)
AMOUNTS = _rng.gamma(2.0, 1.0, 20)
LOGIT = sm.Logit((COUNTS > 1).astype(float), X)
NEGATIVE_BINOMIAL = sm.NegativeBinomial(COUNTS, X)
GAMMA = sm.GLM(AMOUNTS, X, family=sm.families.Gamma(sm.families.links.Log()))


def coefficients(rng):
    return (rng.normal(scale=0.3, size=3),)


@case(args=coefficients)
def statsmodels_logit_likelihood(beta):
    return LOGIT.loglike(beta)


@case(args=lambda rng: (rng.uniform(0.1, 0.5, 4),))
def statsmodels_negative_binomial_likelihood(params):
    return NEGATIVE_BINOMIAL.loglike(params)


@case(args=coefficients)
def statsmodels_gamma_glm_likelihood(beta):
    return GAMMA.loglike(beta, scale=0.5)


@case(args=coefficients)
def statsmodels_huber_loss(beta):
    return np.sum(sm.robust.norms.HuberT().rho(AMOUNTS - X @ beta))


@case(args=lambda rng: (rng.normal(size=20),))
def statsmodels_autocorrelation(series):
    return np.sum(acf(series, nlags=4) ** 2)


@case(args=lambda rng: (rng.normal(size=20),))
def statsmodels_least_squares_fit(y):
    return sm.OLS(y, X).fit().rsquared
