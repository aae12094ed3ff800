"""Gradient of an optimal transport cost between two sets of 128 points, through 30 iterations."""

import numpy as np
from scipy.special import logsumexp

EPSILON = 0.1
STEPS = 30


def transport_cost(x, y):
    cost = np.sum((x[:, None] - y[None]) ** 2, axis=-1)
    f, g = np.zeros(len(x)), np.zeros(len(y))
    for _ in range(STEPS):
        f = -EPSILON * (logsumexp((g - cost) / EPSILON, axis=1) - np.log(len(y)))
        g = -EPSILON * (logsumexp((f[:, None] - cost) / EPSILON, axis=0) - np.log(len(x)))
    return np.mean(f) + np.mean(g)


primal = transport_cost


def inputs(rng, n=128):
    return rng.random((n, 2)), rng.random((n, 2)) + 0.3


def with_transpile(tp, *args):
    return tp.grad(transport_cost), args


def with_jax(*args):
    import jax
    import jax.numpy as jnp

    def cost_of(x, y):
        cost = jnp.sum((x[:, None] - y[None]) ** 2, axis=-1)

        def step(_, potentials):
            f = jax.nn.logsumexp((potentials[1] - cost) / EPSILON, axis=1)
            f = -EPSILON * (f - np.log(len(y)))
            g = jax.nn.logsumexp((f[:, None] - cost) / EPSILON, axis=0)
            return f, -EPSILON * (g - np.log(len(x)))

        f, g = jax.lax.fori_loop(0, STEPS, step, (jnp.zeros(len(x)), jnp.zeros(len(y))))
        return jnp.mean(f) + jnp.mean(g)

    yield "fori_loop", jax.grad(cost_of), args
