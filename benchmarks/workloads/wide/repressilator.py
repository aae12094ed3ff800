"""Gradient through `odeint` of a gene oscillator's misfit: 6 states, 4 rates and 60 readings."""

from functools import partial

import numpy as np
import scipy.integrate

from .. import using

AGREEMENT = 1e-5  # the two solvers take different steps, and use different adjoints


def kinetics(y, t, rates):
    strength, leak, decay, hill = rates
    mrna, protein = y[:3], y[3:]
    transcription = strength / (1 + np.roll(protein, 1) ** hill) + leak
    return np.concatenate([transcription - mrna, decay * (mrna - protein)])


def misfit(odeint, log_rates, y0, times, fluorescence):
    path = odeint(kinetics, y0, times, np.exp(log_rates))
    return np.sum((np.log(path[:, 3]) - np.log(fluorescence)) ** 2)


def primal(*args):
    return misfit(lambda f, y0, t, rates: scipy.integrate.odeint(f, y0, t, (rates,)), *args)


def inputs(rng, readings=60):
    times = np.linspace(0, 30, readings)
    return np.log([50.0, 0.1, 0.8, 2.2]), rng.uniform(1, 10, 6), times, rng.uniform(1, 20, readings)


def with_transpile(tp, *args):
    return tp.grad(partial(misfit, tp.odeint)), args


def with_jax(*args):
    import jax
    from jax.experimental.ode import odeint

    yield "odeint", jax.grad(partial(using(jax.numpy, misfit), odeint)), args
