"""The forward algorithm for a hidden Markov model with normal emissions."""

import numpy as np
from scipy.special import logsumexp


def normalise(logits):
    return logits - logsumexp(logits, axis=-1, keepdims=True)


def emission(params, y):
    z = (y - params["means"]) / np.exp(params["log_scales"])
    return -0.5 * z**2 - params["log_scales"] - 0.5 * np.log(2 * np.pi)


def advance(log_alpha, log_transition, log_emission):
    predicted = logsumexp(log_alpha[:, None] + log_transition, axis=0)
    return predicted + log_emission


def negative_log_likelihood(params, ys):
    log_transition = normalise(params["transition"])
    log_alpha = normalise(params["initial"]) + emission(params, ys[0])
    for y in ys[1:]:
        log_alpha = advance(log_alpha, log_transition, emission(params, y))
    return -logsumexp(log_alpha)


rng = np.random.default_rng(0)
PARAMS = {
    "initial": rng.normal(size=3),
    "transition": rng.normal(size=(3, 3)),
    "means": rng.normal(size=3),
    "log_scales": np.zeros(3),
}
CALL = (negative_log_likelihood, (PARAMS, rng.normal(size=8)))
