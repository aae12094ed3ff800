"""Gradient of 3 rounds of message passing with attention: 2000 nodes, 20,000 edges, width 16."""

import numpy as np

from .. import using


def gathered(values, receivers, count):
    total = np.zeros((count, values.shape[1]))
    np.add.at(total, receivers, values)
    return total


def node_loss(weights, h, senders, receivers, target):
    for w in weights:
        message = h @ w
        score = np.exp(np.tanh(np.sum(message[senders] * h[receivers], axis=1, keepdims=True)))
        mixed = gathered(score * message[senders], receivers, len(h))
        h = np.tanh(h + mixed / (1 + gathered(score, receivers, len(h))))
    return np.mean((h - target) ** 2)


primal = node_loss


def inputs(rng, nodes=2000, edges=20_000, width=16):
    weights, (h, target) = (
        rng.normal(size=(3, width, width)) / 4,
        rng.normal(size=(2, nodes, width)),
    )
    return weights, h, *rng.integers(0, nodes, (2, edges)), target


def with_transpile(tp, *args):
    return tp.grad(node_loss), args


def with_jax(*args):
    import jax

    yield "segment_sum", jax.grad(using(jax.numpy, node_loss, gathered=jax.ops.segment_sum)), args
