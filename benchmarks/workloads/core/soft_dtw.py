"""Gradient of soft dynamic time warping between two series of 64 samples: a scalar loop nest
in which each cell reads the cells written just before it.

The peers are given the rewrite that their users make, one anti-diagonal at a time.
"""

import numpy as np

from .. import torch_grad

GAMMA = 0.5
FAR = 1e9


def softmin(a, b, c):
    low = min(a, b, c)
    total = np.exp((low - a) / GAMMA) + np.exp((low - b) / GAMMA) + np.exp((low - c) / GAMMA)
    return low - GAMMA * np.log(total)


def soft_dtw(x, y):
    n, m = len(x), len(y)
    r = np.full((n + 1, m + 1), FAR)
    r[0, 0] = 0.0
    for i in range(1, n + 1):
        for j in range(1, m + 1):
            cost = (x[i - 1] - y[j - 1]) ** 2
            r[i, j] = cost + softmin(r[i - 1, j - 1], r[i - 1, j], r[i, j - 1])
    return r[n, m]


primal = soft_dtw


def inputs(rng, n=64):
    return rng.normal(size=n), rng.normal(size=n)


def with_transpile(tp, *args):
    return tp.grad(soft_dtw), args


def wavefront(xp, logsumexp, fold):
    """The same function by anti-diagonals; `fold(step, state, rows)` is the peer's loop."""

    def distance(x, y):
        n, m = len(x), len(y)
        j = np.arange(n + m - 1)[:, None] - np.arange(n)
        outside = xp.asarray(FAR * ((j < 0) | (j >= m)))
        costs = (x - y[j.clip(0, m - 1)]) ** 2 + outside
        far = xp.asarray(np.full(n + 1, FAR))

        def step(state, cost):
            before, last = state
            options = xp.stack([before[:-1], last[:-1], last[1:]])
            return last, xp.concatenate([far[:1], cost - GAMMA * logsumexp(options / -GAMMA, 0)])

        start = xp.concatenate([0.0 * far[:1], far[1:]])
        return fold(step, (start, far), costs)[1][-1]

    return distance


def python_fold(step, state, rows):
    for row in rows:
        state = step(state, row)
    return state


def with_jax(*args):
    import jax
    import jax.numpy as jnp
    from jax.lax import scan

    def fold(step, state, rows):
        return scan(lambda state, row: (step(state, row), None), state, rows)[0]

    def nested(x, y):
        def cell(left, given):
            cost, diagonal, up = given
            low = jax.lax.stop_gradient(jnp.minimum(jnp.minimum(diagonal, up), left))
            total = sum(jnp.exp((low - r) / GAMMA) for r in (diagonal, up, left))
            r = cost + low - GAMMA * jnp.log(total)
            return r, r

        def row(above, costs):
            _, r = scan(cell, FAR, (costs, above[:-1], above[1:]))
            return jnp.concatenate([jnp.array([FAR]), r]), None

        top = jnp.full(len(y) + 1, FAR).at[0].set(0.0)
        return scan(row, top, (x[:, None] - y) ** 2)[0][-1]

    yield "wavefront", jax.grad(wavefront(jnp, jax.nn.logsumexp, fold)), args
    yield "nested scan", jax.grad(nested), args


def with_torch(*args):
    import torch

    yield "wavefront", torch_grad(wavefront(torch, torch.logsumexp, python_fold)), args


def with_autograd(*args):
    import autograd
    import autograd.numpy as anp
    from autograd.tracer import getval

    def logsumexp(a, axis):
        top = np.max(getval(a), axis)
        return top + anp.log(anp.sum(anp.exp(a - top), axis))

    yield "wavefront", autograd.grad(wavefront(anp, logsumexp, python_fold)), args
