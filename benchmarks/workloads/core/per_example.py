"""`vmap(grad(loss))`: a gradient for each of 256 examples of a 32-64-10 network."""

import numpy as np

from .. import dense_layers, using


def example_loss(params, x, y):
    w1, b1, w2, b2 = params
    h = np.tanh(x @ w1 + b1)
    return np.sum((h @ w2 + b2 - y) ** 2)


def primal(params, xs, ys):
    return np.array([example_loss(params, x, y) for x, y in zip(xs, ys, strict=True)])


def inputs(rng, n=256):
    return dense_layers(rng, (32, 64, 10)), rng.normal(size=(n, 32)), rng.normal(size=(n, 10))


def with_transpile(tp, *args):
    return tp.vmap(tp.grad(example_loss), in_axes=(None, 0, 0)), args


def with_jax(*args):
    import jax

    yield "vmap", jax.vmap(jax.grad(using(jax.numpy, example_loss)), (None, 0, 0)), args


def with_torch(*args):
    import torch
    from torch.func import grad, vmap

    yield "torch.func", vmap(grad(using(torch, example_loss)), (None, 0, 0)), args


def with_autograd(*args):
    import autograd
    import autograd.numpy as anp

    def summed_loss(copies, xs, ys):
        w1, b1, w2, b2 = copies
        h = anp.tanh(xs[:, None] @ w1 + b1[:, None])
        return anp.sum(((h @ w2)[:, 0] + b2 - ys) ** 2)

    def gradients(params, xs, ys):
        """Autograd has no vmap: give each example its own view of the parameters."""
        copies = tuple(np.broadcast_to(p, (len(xs), *p.shape)) for p in params)
        return autograd.grad(summed_loss)(copies, xs, ys)

    yield "broadcast parameters", gradients, args
