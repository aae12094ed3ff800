"""Value and gradient of a GARCH(1, 1) likelihood with Student's errors, on 20,000 returns."""

import math

import numpy as np


def negative_log_likelihood(params, returns):
    mean, omega, alpha, beta, degrees = params
    constant = math.lgamma((degrees + 1) / 2) - math.lgamma(degrees / 2)
    constant -= 0.5 * math.log(math.pi * (degrees - 2))
    variance, total = omega / (1 - alpha - beta), 0.0
    for observed in returns:
        shock = (observed - mean) ** 2
        total += 0.5 * math.log(variance) - constant
        total += (degrees + 1) / 2 * math.log1p(shock / (variance * (degrees - 2)))
        variance = omega + alpha * shock + beta * variance
    return total


primal = negative_log_likelihood


def inputs(rng, n=20_000):
    return np.array([0.01, 0.05, 0.1, 0.85, 7.0]), rng.standard_t(7, n)


def with_transpile(tp, *args):
    return tp.value_and_grad(negative_log_likelihood), args


def with_jax(*args):
    import jax
    import jax.numpy as jnp
    from jax.scipy.special import gammaln

    def likelihood(params, returns):
        """Only the variances are in the scan."""
        mean, omega, alpha, beta, degrees = params
        constant = gammaln((degrees + 1) / 2) - gammaln(degrees / 2)
        constant -= 0.5 * jnp.log(jnp.pi * (degrees - 2))
        shocks = (returns - mean) ** 2

        def step(variance, shock):
            return omega + alpha * shock + beta * variance, variance

        variances = jax.lax.scan(step, omega / (1 - alpha - beta), shocks)[1]
        tails = (degrees + 1) / 2 * jnp.log1p(shocks / (variances * (degrees - 2)))
        return jnp.sum(0.5 * jnp.log(variances) - constant + tails)

    yield "scan", jax.value_and_grad(likelihood), args
