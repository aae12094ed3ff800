"""The log density of a hierarchical regression, written with `scipy.stats`."""

import numpy as np
from scipy import stats


def log_prior(p, tau, sigma):
    lp = stats.norm.logpdf(p["mu"], 0, 5) + stats.norm.logpdf(p["beta"], 0, 5)
    lp += stats.halfcauchy.logpdf(tau, scale=2) + p["log_tau"]
    lp += stats.halfnorm.logpdf(sigma, scale=2) + p["log_sigma"]
    return lp + stats.norm.logpdf(p["z"]).sum()


def log_likelihood(p, tau, sigma, group, x, y):
    intercept = p["mu"] + tau * p["z"]
    return stats.t.logpdf(y, 4, intercept[group] + p["beta"] * x, sigma).sum()


def log_density(p, group, x, y):
    tau, sigma = np.exp(p["log_tau"]), np.exp(p["log_sigma"])
    return log_prior(p, tau, sigma) + log_likelihood(p, tau, sigma, group, x, y)


CALL = (
    log_density,
    (
        {
            "mu": 1.0,
            "beta": -0.5,
            "log_tau": -1.0,
            "log_sigma": -0.3,
            "z": np.array([0.1, -0.2, 0.3]),
        },
        np.array([0, 1, 2, 1, 0]),
        np.array([0.0, 1.0, 1.0, 0.0, 1.0]),
        np.array([1.2, 0.3, 0.9, 1.1, 0.4]),
    ),
)
