"""Gradient of 100 in-place steps of the heat equation on 128 x 128 cells.

It is taken in the initial field and in each cell's diffusivity, so every step needs a tape.
"""

import numpy as np

from .. import torch_grad

STEPS = 100


def laplacian(u):
    return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4.0 * u[1:-1, 1:-1]


def heat_loss(params, target):
    u0, kappa = params
    u = u0.copy()
    for _ in range(STEPS):
        u[1:-1, 1:-1] += kappa * laplacian(u)
    return np.sum((u - target) ** 2)


primal = heat_loss


def inputs(rng, n=128):
    return (rng.random((n, n)), rng.uniform(0.1, 0.2, (n - 2, n - 2))), rng.random((n, n))


def with_transpile(tp, *args):
    return tp.grad(heat_loss), args


def with_jax(*args):
    import jax
    import jax.numpy as jnp

    def loss_with(step):
        def loss(params, target):
            u0, kappa = params
            u = jax.lax.fori_loop(0, STEPS, lambda _, u: step(u, kappa), u0)
            return jnp.sum((u - target) ** 2)

        return loss

    def update(u, kappa):
        return u.at[1:-1, 1:-1].add(kappa * laplacian(u))

    def pad(u, kappa):
        return u + jnp.pad(kappa * laplacian(u), 1)

    yield "at[].add", jax.grad(loss_with(update)), args
    yield "pad", jax.grad(loss_with(pad)), args


def with_torch(*args):
    def loss(params, target):
        u0, kappa = params
        u = u0.clone()
        for _ in range(STEPS):
            u[1:-1, 1:-1] += kappa * laplacian(u)
        return ((u - target) ** 2).sum()

    yield "eager", torch_grad(loss), args


def with_autograd(*args):
    import autograd
    import autograd.numpy as anp

    def loss(params, target):
        u, kappa = params
        for _ in range(STEPS):
            u = u + anp.pad(kappa * laplacian(u), 1, "constant")
        return anp.sum((u - target) ** 2)

    yield "pad", autograd.grad(loss), args
