"""Gradient of an LSTM with 32 hidden units over one sequence of 200 steps: many small products."""

from functools import partial

import numpy as np

from .. import torch_grad, using


def sigmoid(x):
    return 1.0 / (1.0 + np.exp(-x))


def lstm_loss(params, xs, ys):
    w_x, w_h, b = params
    n = w_h.shape[1]
    h = np.zeros(n)
    c = np.zeros(n)
    loss = 0.0
    for x, y in zip(xs, ys, strict=True):
        z = w_x @ x + w_h @ h + b
        c = sigmoid(z[n : 2 * n]) * c + sigmoid(z[:n]) * np.tanh(z[2 * n : 3 * n])
        h = sigmoid(z[3 * n :]) * np.tanh(c)
        loss += np.sum((h - y) ** 2)
    return loss


primal = lstm_loss


def inputs(rng, steps=200, n_in=16, n=32):
    params = tuple(0.2 * rng.normal(size=s) for s in ((4 * n, n_in), (4 * n, n), 4 * n))
    return params, rng.normal(size=(steps, n_in)), rng.normal(size=(steps, n))


def with_transpile(tp, *args):
    return tp.grad(lstm_loss), args


def with_jax(*args):
    import jax
    import jax.numpy as jnp

    def loss(params, xs, ys, unroll):
        w_x, w_h, b = params

        def step(state, drive):
            h, c = state
            i, f, g, o = jnp.split(drive + w_h @ h, 4)
            c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        zero = jnp.zeros(w_h.shape[1])
        _, hs = jax.lax.scan(step, (zero, zero), xs @ w_x.T + b, unroll=unroll)
        return jnp.sum((hs - ys) ** 2)

    for unroll in (1, 4):
        yield f"scan, unroll {unroll}", jax.grad(partial(loss, unroll=unroll)), args


def with_torch(*args):
    import torch

    def loss(params, xs, ys):
        """Through the native operation behind `nn.LSTM`."""
        zero = xs.new_zeros(1, 1, ys.shape[1])
        weights = [*params, torch.zeros_like(params[2])]
        hs, _, _ = torch.lstm(xs[:, None], (zero, zero), weights, True, 1, 0.0, True, False, False)
        return ((hs[:, 0] - ys) ** 2).sum()

    yield "nn.LSTM", torch_grad(loss), args


def with_autograd(*args):
    import autograd.numpy

    yield "grad", autograd.grad(using(autograd.numpy, lstm_loss)), args
