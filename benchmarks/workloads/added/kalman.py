"""Gradient of a Kalman filter's log likelihood: 500 steps, 4 states, 2 observed. Tiny matrices."""

from functools import partial

import numpy as np


def log_likelihood(params, h, observations):
    a, q, r = params
    mean = np.zeros(len(a))
    cov = np.eye(len(a))
    total = 0.0
    for y in observations:
        mean = a @ mean
        cov = a @ cov @ a.T + q
        innovation = y - h @ mean
        s = h @ cov @ h.T + r
        precision = np.linalg.inv(s)
        gain = cov @ h.T @ precision
        mean = mean + gain @ innovation
        cov = cov - gain @ h @ cov
        total -= 0.5 * (innovation @ precision @ innovation + np.log(np.linalg.det(s)))
    return total


primal = log_likelihood


def inputs(rng, steps=500):
    a = 0.95 * np.eye(4) + 0.1 * np.eye(4, k=2)
    params = a, np.diag(rng.uniform(0.05, 0.1, 4)), np.diag(rng.uniform(0.3, 0.5, 2))
    return params, np.eye(2, 4), np.cumsum(0.3 * rng.normal(size=(steps, 2)), axis=0)


def with_transpile(tp, *args):
    return tp.grad(log_likelihood), args


def with_jax(*args):
    import jax
    import jax.numpy as jnp

    def by_lapack(s):
        return jnp.linalg.inv(s), jnp.linalg.det(s)

    def by_formula(s):
        det = s[0, 0] * s[1, 1] - s[0, 1] * s[1, 0]
        return jnp.array([[s[1, 1], -s[0, 1]], [-s[1, 0], s[0, 0]]]) / det, det

    def fusable_product(a, b):
        return jnp.sum(a * b, axis=-1) if b.ndim == 1 else jnp.sum(a[:, :, None] * b, axis=1)

    def likelihood(params, h, observations, invert, dot):
        a, q, r = params

        def step(state, y):
            mean, cov = dot(a, state[0]), dot(dot(a, state[1]), a.T) + q
            innovation, cross = y - dot(h, mean), dot(cov, h.T)
            precision, det = invert(dot(h, cross) + r)
            gain = dot(cross, precision)
            state = mean + dot(gain, innovation), cov - dot(gain, dot(h, cov))
            return state, dot(innovation, dot(precision, innovation)) + jnp.log(det)

        start = jnp.zeros(len(a)), jnp.eye(len(a))
        return -0.5 * jnp.sum(jax.lax.scan(step, start, observations)[1])

    for label, invert, dot in (
        ("scan", by_lapack, jnp.matmul),
        ("scan, inverse by formula", by_formula, jnp.matmul),
        ("scan, no library calls", by_formula, fusable_product),
    ):
        yield label, jax.grad(partial(likelihood, invert=invert, dot=dot)), args
