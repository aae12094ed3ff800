"""The likelihood of returns whose variance has a memory."""

import numpy as np
from scipy.special import expit, gammaln


def constrain(raw):
    persistence = expit(raw[1])
    share = expit(raw[2])
    return np.exp(raw[0]), persistence * share, persistence * (1 - share), 2 + np.exp(raw[3])


def variances(returns, omega, alpha, beta):
    out = np.empty(len(returns))
    out[0] = returns.var()
    for t in range(1, len(returns)):
        out[t] = omega + alpha * returns[t - 1] ** 2 + beta * out[t - 1]
    return out


def student_log_density(x, variance, nu):
    constant = gammaln((nu + 1) / 2) - gammaln(nu / 2) - 0.5 * np.log(np.pi * (nu - 2))
    return constant - 0.5 * np.log(variance) - (nu + 1) / 2 * np.log1p(x**2 / (variance * (nu - 2)))


def negative_log_likelihood(raw, returns):
    omega, alpha, beta, nu = constrain(raw)
    return -np.sum(student_log_density(returns, variances(returns, omega, alpha, beta), nu))


RETURNS = np.random.default_rng(0).normal(size=12)
CALL = (negative_log_likelihood, (np.array([-2.0, 2.0, -1.0, 1.0]), RETURNS))
