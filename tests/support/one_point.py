"""Checks of one transform of a function of one array or number, at one point or batch."""

import numpy as np
from numpy.testing import assert_allclose

import transpile as tp
from support.differences import gradient


def differences(f, x, step=1e-6):
    return gradient(lambda moved: f(moved[()]), np.array(x, float), step=step)


def check_gradient(f, x):
    value, slope = tp.value_and_grad(f)(x)
    assert_allclose(value, f(np.array(x)[()]), rtol=1e-9, equal_nan=False)
    assert_allclose(slope, differences(f, x), rtol=1e-4, atol=1e-6, equal_nan=False)


def check_batch(f, batch):
    assert_allclose(tp.vmap(f)(batch.copy()), [f(row) for row in batch.copy()], rtol=1e-9)


def check_jit(f, x):
    assert_allclose(tp.jit(f)(x.copy()), f(x.copy()), rtol=1e-9)
