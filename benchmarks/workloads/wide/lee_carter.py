"""Dense Hessian of the Lee-Carter mortality model: 160 parameters, 60 ages by 40 years."""

import numpy as np

from .. import using


def poisson_deviance(theta, deaths, exposure):
    ages = deaths.shape[0]
    level, response, trend = np.split(theta, [ages, 2 * ages])
    log_rate = level[:, None] + np.outer(response, trend)
    fit = np.sum(exposure * np.exp(log_rate) - deaths * log_rate)
    roughness = np.sum(np.diff(level, 2) ** 2) + np.sum(np.diff(response, 2) ** 2)
    identification = (response.sum() - 1) ** 2 + trend.sum() ** 2
    return fit + 100 * roughness + 1000 * identification


primal = poisson_deviance


def inputs(rng, ages=60, years=40):
    level, response = np.linspace(-7, -2, ages), rng.dirichlet(np.full(ages, 20.0))
    trend = np.linspace(15, -15, years) + rng.normal(size=years)
    exposure = rng.uniform(1e4, 1e5, (ages, years))
    deaths = rng.poisson(exposure * np.exp(level[:, None] + np.outer(response, trend)))
    return np.concatenate([level, response, trend]), deaths.astype(float), exposure


def with_transpile(tp, *args):
    return tp.hessian(poisson_deviance), args


def with_jax(*args):
    import jax

    loss = using(jax.numpy, poisson_deviance)
    yield "hessian", jax.hessian(loss), args
    yield "jacrev twice", jax.jacrev(jax.jacrev(loss)), args
