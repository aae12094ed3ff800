"""Gradient of a Gaussian mixture's log posterior, as in ADBench: 1000 points, d = 10, k = 25.

Terms that do not depend on the parameters are left out.
"""

import numpy as np

from .. import torch_grad


def logsumexp(a):
    top = np.max(a, axis=0)
    return top + np.log(np.sum(np.exp(a - top), axis=0))


def gmm_log_posterior(params, x):
    alpha, mu, log_diag, lower = params
    k, d = mu.shape
    rows, cols = np.tril_indices(d, -1)
    q = np.zeros((k, d, d))
    q[:, rows, cols] = lower
    q[:, np.arange(d), np.arange(d)] = np.exp(log_diag)
    z = (x - mu[:, None, :]) @ q.transpose(0, 2, 1)
    log_det = np.sum(log_diag, axis=1)
    scores = (alpha + log_det)[:, None] - 0.5 * np.sum(z**2, axis=2)
    prior = np.sum(log_det) - 0.5 * np.sum(q**2)
    return np.sum(logsumexp(scores)) - len(x) * logsumexp(alpha) + prior


primal = gmm_log_posterior


def inputs(rng, n=1000, d=10, k=25):
    shapes = k, (k, d), (k, d), (k, d * (d - 1) // 2)
    return tuple(0.3 * rng.normal(size=shape) for shape in shapes), rng.normal(size=(n, d))


def with_transpile(tp, *args):
    return tp.grad(gmm_log_posterior), args


def functional(xp, logsumexp, points_last):
    """The same function with no writes, with the points on the last axis or the one before."""

    def log_posterior(params, x):
        alpha, mu, log_diag, lower = params
        d = mu.shape[1]
        where = np.diag(np.arange(1, d + 1))
        where[np.tril_indices(d, -1)] = d + 1 + np.arange(lower.shape[1])
        q = xp.concatenate([0.0 * alpha[:, None], xp.exp(log_diag), lower], axis=1)[:, where]
        if points_last:
            distance = xp.sum((q @ (x.T - mu[:, :, None])) ** 2, axis=1)
        else:
            distance = xp.sum(((x - mu[:, None, :]) @ xp.swapaxes(q, 1, 2)) ** 2, axis=2)
        log_det = xp.sum(log_diag, axis=1)
        scores = (alpha + log_det)[:, None] - 0.5 * distance
        prior = xp.sum(log_det) - 0.5 * xp.sum(q**2)
        return xp.sum(logsumexp(scores, 0)) - len(x) * logsumexp(alpha, 0) + prior

    return log_posterior


LAYOUTS = {"points first": False, "points last": True}


def with_jax(*args):
    import jax

    for label, last in LAYOUTS.items():
        yield label, jax.grad(functional(jax.numpy, jax.nn.logsumexp, last)), args


def with_torch(*args):
    import torch

    for label, last in LAYOUTS.items():
        yield label, torch_grad(functional(torch, torch.logsumexp, last)), args


def with_autograd(*args):
    import autograd.numpy
    from autograd.scipy.special import logsumexp

    for label, last in LAYOUTS.items():
        yield label, autograd.grad(functional(autograd.numpy, logsumexp, last)), args
