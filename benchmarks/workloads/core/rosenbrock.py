"""Gradient of the Rosenbrock function at n = 10: the cost of a call."""

import numpy as np

from .. import torch_grad, using


def rosenbrock(x):
    return np.sum(100.0 * (x[1:] - x[:-1] ** 2) ** 2 + (1.0 - x[:-1]) ** 2)


primal = rosenbrock


def inputs(rng, n=10):
    return (rng.normal(size=n),)


def with_transpile(tp, *args):
    return tp.grad(rosenbrock), args


def with_jax(*args):
    import jax

    yield "grad", jax.grad(using(jax.numpy, rosenbrock)), args


def with_torch(*args):
    import torch

    yield "eager", torch_grad(using(torch, rosenbrock)), args


def with_autograd(*args):
    import autograd.numpy

    yield "grad", autograd.grad(using(autograd.numpy, rosenbrock)), args
