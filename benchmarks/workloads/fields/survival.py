"""Hessian of Cox's partial likelihood for 5000 patients with 20 covariates."""

import numpy as np

from .. import using


def partial_likelihood(beta, covariates, died):
    """The patients are in order of falling survival time."""
    risk = covariates @ beta
    at_risk = np.cumsum(np.exp(risk))
    return -np.sum(died * (risk - np.log(at_risk))) + 0.5 * np.sum(beta**2)


primal = partial_likelihood


def inputs(rng, patients=5000, covariates=20):
    died = (rng.random(patients) < 0.7).astype(float)
    return 0.1 * rng.normal(size=covariates), rng.normal(size=(patients, covariates)), died


def with_transpile(tp, *args):
    return tp.hessian(partial_likelihood), args


def with_jax(*args):
    import jax

    yield "as written", jax.hessian(using(jax.numpy, partial_likelihood)), args
