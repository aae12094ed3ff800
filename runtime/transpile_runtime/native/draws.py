"""Routines for a generator's methods. Each takes the address of NumPy's `bitgen_t` first."""

from __future__ import annotations

import numpy as np

from transpile_runtime.native.primitives import call_c, library, stack
from transpile_runtime.native.values import Value

BINOMIAL_WORDS = 32  # room for NumPy's `binomial_t`, in which it keeps constants for the next draw


def draw(generator: Value, method: str, args: tuple[Value, ...]) -> Value:
    """One number, as `getattr(generator, method)(*args)` gives it."""
    if method == "random":
        return call_c(library("random_standard_uniform"), np.float64, generator)
    if method == "uniform":
        return call_c(library("random_uniform"), np.float64, generator, args[0], args[1] - args[0])
    if method == "integers":
        span = args[1] - 1 - args[0]
        return call_c(library("random_bounded_uint64"), np.int64, generator, args[0], span, 0, 0)
    if method == "binomial":
        constants = stack(BINOMIAL_WORDS, np.int64)
        constants[0] = 0
        return call_c(library("random_binomial"), np.int64, generator, args[1], args[0], constants)
    if method == "poisson" or method == "geometric":
        return call_c(library("random_" + method), np.int64, generator, args)
    return call_c(library("random_" + method), np.float64, generator, args)
