"""Gradient of an RNN over 64 sequences whose lengths are skewed (log-normal)."""

from functools import partial

import numpy as np

from .. import torch_grad


def sequence_loss(params, xs, target):
    w_x, w_h, b = params
    h = np.zeros(len(b))
    for x in xs:
        h = np.tanh(w_x @ x + w_h @ h + b)
    return np.sum((h - target) ** 2)


def primal(params, sequences, targets):
    return sum(sequence_loss(params, xs, t) for xs, t in zip(sequences, targets, strict=True))


def inputs(rng, batch=64, n_in=16, n=32):
    lengths = np.ceil(rng.lognormal(3.0, 1.0, batch)).astype(int)
    params = tuple(0.15 * rng.normal(size=s) for s in ((n, n_in), (n, n), n))
    return params, [rng.normal(size=(t, n_in)) for t in lengths], rng.normal(size=(batch, n))


def with_transpile(tp, params, sequences, targets):
    losses = tp.vmap(sequence_loss, in_axes=(None, 0, 0))

    def batch_loss(params, sequences, targets):
        return np.sum(losses(params, sequences, targets))

    return tp.grad(batch_loss), (params, tp.ragged(sequences), targets)


def padded(params, sequences, targets):
    """The arguments with time first, zeros after each sequence's end, and a mask."""
    lengths = np.array([len(xs) for xs in sequences])
    live = np.arange(lengths.max())[:, None] < lengths
    xs = np.zeros((*live.shape, sequences[0].shape[1]))
    for i, sequence in enumerate(sequences):
        xs[: len(sequence), i] = sequence
    return params, xs, live[:, :, None], targets


def with_jax(*args):
    import jax
    import jax.numpy as jnp

    def loss(params, xs, live, targets, hoist):
        w_x, w_h, b = params

        def step(h, given):
            x, live = given
            drive = x if hoist else x @ w_x.T + b
            return jnp.where(live, jnp.tanh(drive + h @ w_h.T), h), None

        h, _ = jax.lax.scan(step, jnp.zeros_like(targets), (xs @ w_x.T + b if hoist else xs, live))
        return jnp.sum((h - targets) ** 2)

    yield "masked scan", jax.grad(partial(loss, hoist=False)), padded(*args)
    yield "masked scan, hoisted", jax.grad(partial(loss, hoist=True)), padded(*args)


def with_torch(params, sequences, targets):
    import torch

    packed = torch.nn.utils.rnn.pack_sequence([torch.from_numpy(xs) for xs in sequences], False)

    def loss(params, targets):
        """Through the native operation behind `nn.RNN`, on a packed batch."""
        weights = [*params, torch.zeros_like(params[2])]
        h0 = torch.zeros_like(targets)[None]
        _, h = torch.rnn_tanh(*packed[:2], h0, weights, True, 1, 0.0, True, False)
        return ((h[0, packed.unsorted_indices] - targets) ** 2).sum()

    yield "packed nn.RNN", torch_grad(loss), (params, targets)


def with_autograd(*args):
    import autograd
    import autograd.numpy as anp

    def loss(params, xs, live, targets):
        w_x, w_h, b = params
        w_x, w_h, h = w_x.T, w_h.T, np.zeros_like(targets)
        for x, mask in zip(xs, live, strict=True):
            h = anp.where(mask, anp.tanh(anp.dot(x, w_x) + anp.dot(h, w_h) + b), h)
        return anp.sum((h - targets) ** 2)

    yield "masked loop", autograd.grad(loss), padded(*args)
