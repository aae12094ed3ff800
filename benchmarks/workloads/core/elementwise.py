"""Value and gradient of a sum over 10**6 elements with exp, log and tanh: fusion and SIMD."""

import numpy as np

from .. import torch_grad, using


def mish_loss(x, y):
    mish = x * np.tanh(np.log(1.0 + np.exp(x)))
    return np.sum((mish - y) ** 2)


primal = mish_loss


def inputs(rng, n=10**6):
    return rng.normal(size=n), rng.normal(size=n)


def with_transpile(tp, *args):
    return tp.value_and_grad(mish_loss), args


def with_jax(*args):
    import jax

    yield "grad", jax.value_and_grad(using(jax.numpy, mish_loss)), args


def with_torch(*args):
    import torch
    from torch.nn.functional import mish, mse_loss

    yield "eager", torch_grad(using(torch, mish_loss), value=True), args
    yield "F.mish", torch_grad(lambda x, y: mse_loss(mish(x), y, reduction="sum"), value=True), args


def with_autograd(*args):
    import autograd.numpy

    yield "grad", autograd.value_and_grad(using(autograd.numpy, mish_loss)), args
