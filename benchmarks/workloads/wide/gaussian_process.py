"""Value and gradient of a Gaussian process's marginal likelihood: 300 points, 5 length scales."""

import numpy as np
from scipy.linalg import cho_solve

from .. import using


def squared_distances(z):
    norms = np.sum(z**2, axis=1)
    return norms[:, None] + norms[None, :] - 2 * z @ z.T


def negative_log_evidence(theta, x, y):
    signal, noise, lengths = np.exp(theta[0]), np.exp(theta[1]), np.exp(theta[2:])
    n = len(y)
    covariance = signal**2 * np.exp(-0.5 * squared_distances(x / lengths)) + noise**2 * np.eye(n)
    factor = np.linalg.cholesky(covariance)
    alpha = cho_solve((factor, True), y)
    return 0.5 * y @ alpha + np.sum(np.log(np.diag(factor))) + 0.5 * n * np.log(2 * np.pi)


primal = negative_log_evidence


def inputs(rng, n=300, d=5):
    x = rng.normal(size=(n, d))
    theta = np.concatenate([[0.0, -1.5], rng.normal(0.3, 0.2, d)])
    return theta, x, np.sin(x.sum(axis=1)) + 0.2 * rng.normal(size=n)


def with_transpile(tp, *args):
    return tp.value_and_grad(negative_log_evidence), args


def with_jax(*args):
    import jax
    import jax.scipy.linalg

    loss = using(jax.numpy, negative_log_evidence, cho_solve=jax.scipy.linalg.cho_solve)
    yield "as written", jax.value_and_grad(loss), args
