"""Gradient of a 784-256-256-10 classifier on a batch of 256: bound by matrix products."""

import numpy as np

from .. import dense_layers, torch_grad, using


def mlp_loss(params, x, targets):
    w1, b1, w2, b2, w3, b3 = params
    h1 = np.maximum(x @ w1 + b1, 0.0)
    h2 = np.maximum(h1 @ w2 + b2, 0.0)
    logits = h2 @ w3 + b3
    shifted = logits - np.max(logits, axis=1, keepdims=True)
    log_probs = shifted - np.log(np.sum(np.exp(shifted), axis=1, keepdims=True))
    return -np.sum(log_probs * targets) / x.shape[0]


primal = mlp_loss


def inputs(rng, n=256):
    targets = np.eye(10)[rng.integers(10, size=n)]
    return dense_layers(rng, (784, 256, 256, 10)), rng.normal(size=(n, 784)), targets


def with_transpile(tp, *args):
    return tp.grad(mlp_loss), args


def with_jax(*args):
    import jax

    def loss(params, x, targets):
        w1, b1, w2, b2, w3, b3 = params
        logits = jax.nn.relu(jax.nn.relu(x @ w1 + b1) @ w2 + b2) @ w3 + b3
        return -(jax.nn.log_softmax(logits) * targets).sum() / len(x)

    yield "jax.nn", jax.grad(loss), args


def with_torch(*args):
    import torch

    def loss(params, x, targets):
        w1, b1, w2, b2, w3, b3 = params
        h = torch.addmm(b2, torch.addmm(b1, x, w1).relu_(), w2).relu_()
        return torch.nn.functional.cross_entropy(torch.addmm(b3, h, w3), targets)

    yield "eager", torch_grad(loss), args


def with_autograd(*args):
    import autograd.numpy

    yield "grad", autograd.grad(using(autograd.numpy, mlp_loss)), args
