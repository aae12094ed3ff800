"""Value and gradient of a mixed logit's simulated likelihood: 400 people, 8 choices, 50 draws."""

import numpy as np

from .. import using


def negative_log_likelihood(params, attributes, chosen, draws):
    mean, spread = params
    tastes = mean + spread * draws
    utility = np.einsum("ptak,prk->ptar", attributes, tastes)
    weights = np.exp(utility - utility.max(axis=2, keepdims=True))
    shares = weights / weights.sum(axis=2, keepdims=True)
    picked = np.sum(shares * chosen[..., None], axis=2)
    return -np.sum(np.log(np.mean(np.prod(picked, axis=1), axis=1)))


primal = negative_log_likelihood


def inputs(rng, people=400, tasks=8, options=4, traits=6, draws=50):
    params = rng.normal(size=traits), 0.5 + rng.random(traits)
    chosen = np.eye(options)[rng.integers(options, size=(people, tasks))]
    attributes = 0.5 * rng.normal(size=(people, tasks, options, traits))
    return params, attributes, chosen, rng.normal(size=(people, draws, traits))


def with_transpile(tp, *args):
    return tp.value_and_grad(negative_log_likelihood), args


def with_jax(*args):
    import jax

    yield "as written", jax.value_and_grad(using(jax.numpy, negative_log_likelihood)), args
