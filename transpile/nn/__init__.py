"""Activation functions, `one_hot`, and the `initializers` of weights."""

from transpile.library.activations import (
    SELU,
    elu,
    gelu,
    hard_tanh,
    leaky_relu,
    log_sigmoid,
    log_softmax,
    logsumexp,
    one_hot,
    relu,
    selu,
    sigmoid,
    silu,
    softmax,
    softplus,
)
from transpile.nn import initializers

__all__ = [
    "SELU",
    "elu",
    "gelu",
    "hard_tanh",
    "initializers",
    "leaky_relu",
    "log_sigmoid",
    "log_softmax",
    "logsumexp",
    "one_hot",
    "relu",
    "selu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
]
