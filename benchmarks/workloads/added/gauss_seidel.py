"""Gradient through 10 Gauss-Seidel sweeps on 64 x 64 cells, in the source and the absorption.

Each cell reads the cells written just before it. JAX is also given the rewrite by anti-diagonals.
"""

import numpy as np

SWEEPS = 10


def misfit(params, target):
    source, absorption = params
    n, m = source.shape
    u = np.zeros((n, m))
    for _ in range(SWEEPS):
        for i in range(1, n - 1):
            for j in range(1, m - 1):
                around = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
                u[i, j] = (around + source[i, j]) / (4.0 + absorption[i, j])
    return np.sum((u - target) ** 2)


primal = misfit


def inputs(rng, n=64):
    return (rng.normal(size=(n, n)), rng.random((n, n))), rng.normal(size=(n, n))


def with_transpile(tp, *args):
    return tp.grad(misfit), args


def with_jax(*args):
    import jax
    import jax.numpy as jnp
    from jax.lax import fori_loop, scan

    def nested(params, target):
        source, scale = params[0][1:-1, 1:-1], 1 / (4.0 + params[1][1:-1, 1:-1])

        def cell(left, given):
            value = (left + given[0]) * given[1]
            return value, value

        def row(above, given):
            new = scan(cell, 0.0, (above + given[0], given[1]))[1]
            return new, new

        def sweep(_, u):
            old = jnp.pad(u[1:], ((0, 1), (0, 0))) + jnp.pad(u[:, 1:], ((0, 0), (0, 1)))
            return scan(row, jnp.zeros(u.shape[1]), (old + source, scale))[1]

        u = fori_loop(0, SWEEPS, sweep, jnp.zeros_like(source))
        return jnp.sum((jnp.pad(u, 1) - target) ** 2)

    def wavefront(params, target):
        n, m = params[0][1:-1, 1:-1].shape

        def skewed(a):  # cell (i, j) moves to (i + j, i)
            return jnp.pad(a, ((0, 0), (0, n))).ravel()[:-n].reshape(n, n + m - 1).T

        source, scale = skewed(params[0][1:-1, 1:-1]), skewed(1 / (4.0 + params[1][1:-1, 1:-1]))

        def diagonal(last, given):
            new = (last + jnp.pad(last[:-1], (1, 0)) + given[0]) * given[1]
            return new, new

        def sweep(_, u):
            old = jnp.pad(u[1:], ((0, 1), (0, 0))) + jnp.pad(u[1:, 1:], ((0, 1), (0, 1)))
            return scan(diagonal, jnp.zeros(n), (old + source, scale))[1]

        u = fori_loop(0, SWEEPS, sweep, jnp.zeros_like(source))
        u = jnp.pad(u.T.ravel(), (0, n)).reshape(n, n + m)[:, :m]
        return jnp.sum((jnp.pad(u, 1) - target) ** 2)

    yield "nested scan", jax.grad(nested), args
    yield "wavefront", jax.grad(wavefront), args
