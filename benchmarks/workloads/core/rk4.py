"""Gradient in the rates of a Lotka-Volterra fit, through 2000 steps of RK4: tiny arrays."""

import numpy as np

from .. import torch_grad, using

DT = 0.005


def lotka_volterra(y, rates):
    meetings = y[0] * y[1]
    return np.array([rates[0] * y[0] - rates[1] * meetings, rates[2] * meetings - rates[3] * y[1]])


def rk4_step(f, y, rates):
    k1 = f(y, rates)
    k2 = f(y + 0.5 * DT * k1, rates)
    k3 = f(y + 0.5 * DT * k2, rates)
    k4 = f(y + DT * k3, rates)
    return y + DT / 6.0 * (k1 + 2.0 * k2 + 2.0 * k3 + k4)


def fit_loss(rates, y0, observed):
    y = y0
    loss = 0.0
    for target in observed:
        y = rk4_step(lotka_volterra, y, rates)
        loss += np.sum((y - target) ** 2)
    return loss


primal = fit_loss


def inputs(rng, steps=2000):
    return np.array([1.5, 1.0, 1.0, 3.0]), np.array([1.0, 1.0]), rng.uniform(1, 3, (steps, 2))


def with_transpile(tp, *args):
    return tp.grad(fit_loss), args


def with_jax(*args):
    import jax
    import jax.numpy as jnp

    def trajectory(advance, y0, length):
        def step(y, _):
            y = advance(y)
            return y, y

        step = jax.checkpoint(step, prevent_cse=False)  # recomputing is faster than storing
        return jax.lax.scan(step, y0, length=length)[1]

    def over_arrays(rates, y0, observed):
        f = using(jnp, lotka_volterra)
        ys = trajectory(lambda y: rk4_step(f, y, rates), y0, len(observed))
        return jnp.sum((ys - observed) ** 2)

    def over_scalars(rates, y0, observed):
        a, b, c, d = rates

        def f(prey, predators):
            meetings = prey * predators
            return a * prey - b * meetings, c * meetings - d * predators

        def advance(y):
            k1 = f(*y)
            k2 = f(*(y[i] + 0.5 * DT * k1[i] for i in (0, 1)))
            k3 = f(*(y[i] + 0.5 * DT * k2[i] for i in (0, 1)))
            k4 = f(*(y[i] + DT * k3[i] for i in (0, 1)))
            return [y[i] + DT / 6.0 * (k1[i] + 2.0 * k2[i] + 2.0 * k3[i] + k4[i]) for i in (0, 1)]

        ys = trajectory(advance, list(y0), len(observed))
        return jnp.sum((jnp.stack(ys, axis=1) - observed) ** 2)

    yield "scan over arrays", jax.grad(over_arrays), args
    yield "scan over scalars", jax.grad(over_scalars), args


def vector_form(xp, flip):
    """The same function in the fewest operations, for the eager peers."""

    def loss(rates, y0, observed):
        growth = xp.stack([rates[0], -rates[3]])
        coupling = xp.stack([-rates[1], rates[2]])
        ys = [y0]
        for _ in range(len(observed)):
            ys.append(rk4_step(lambda y, _: y * (growth + coupling * flip(y)), ys[-1], None))
        return xp.sum((xp.stack(ys[1:]) - observed) ** 2)

    return loss


def with_torch(*args):
    import torch

    yield "eager", torch_grad(vector_form(torch, lambda y: y.flip(0))), args


def with_autograd(*args):
    import autograd.numpy

    yield "grad", autograd.grad(vector_form(autograd.numpy, lambda y: y[::-1])), args
