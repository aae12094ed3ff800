"""Gradient of a fit of Hodgkin and Huxley's conductances: 64 cells, 1000 steps each."""

from functools import partial

import numpy as np

from .. import using

DT = 0.01


def step(state, conductances, current):
    v, m, h, n = state
    sodium, potassium, leak = conductances
    flow = sodium * m**3 * h * (v - 50) + potassium * n**4 * (v + 77) + leak * (v + 54.4)
    dm = 0.1 * (v + 40) / (1 - np.exp(-(v + 40) / 10)) * (1 - m) - 4 * np.exp(-(v + 65) / 18) * m
    dh = 0.07 * np.exp(-(v + 65) / 20) * (1 - h) - h / (1 + np.exp(-(v + 35) / 10))
    dn = 0.01 * (v + 55) / (1 - np.exp(-(v + 55) / 10)) * (1 - n)
    dn -= 0.125 * np.exp(-(v + 65) / 80) * n
    return v + DT * (current - flow), m + DT * dm, h + DT * dh, n + DT * dn


def misfit(conductances, current, trace):
    state, total = (-65.0, 0.05, 0.6, 0.32), 0.0
    for recorded in trace:
        state = step(state, conductances, current)
        total += (state[0] - recorded) ** 2
    return total / len(trace)


def primal(conductances, currents, traces):
    return np.mean([misfit(conductances, *cell) for cell in zip(currents, traces)])


def inputs(rng, cells=64, steps=1000):
    traces = rng.normal(-60, 5, (cells, steps))
    return np.array([120.0, 36.0, 0.3]), rng.uniform(0, 15, cells), traces


def with_transpile(tp, *args):
    def loss(conductances, currents, traces):
        return np.mean(tp.vmap(misfit, in_axes=(None, 0, 0))(conductances, currents, traces))

    return tp.grad(loss), args


def with_jax(conductances, currents, traces):
    import jax
    import jax.numpy as jnp

    def loss(wrap, conductances, currents, traces):
        """`traces` has its steps first."""

        def advance(state, recorded):
            state = using(jnp, step)(state, conductances, currents)
            return state, jnp.mean((state[0] - recorded) ** 2)

        start = tuple(jnp.full(len(currents), x) for x in (-65.0, 0.05, 0.6, 0.32))
        return jnp.mean(jax.lax.scan(wrap(advance), start, traces)[1])

    given = conductances, currents, traces.T.copy()
    yield "scan", jax.grad(partial(loss, lambda advance: advance)), given
    yield "checkpoint", jax.grad(partial(loss, jax.checkpoint)), given
