"""A function that writes to its argument and returns it gives the written array."""

import numpy as np
from numpy.testing import assert_allclose

import transpile as tp


def running_total(u):
    for i in range(1, len(u)):
        u[i] += u[i - 1]
    return u


def test_jvp_value_of_a_function_that_returns_its_written_argument():
    value, _ = tp.jvp(running_total, (np.array([1.0, 2.0, 4.0]),), (np.ones(3),))
    assert_allclose(value, [1.0, 3.0, 7.0])


def test_vjp_value_of_a_function_that_returns_its_written_argument():
    value, _ = tp.vjp(running_total, np.array([1.0, 2.0, 4.0]))
    assert_allclose(value, [1.0, 3.0, 7.0])


def test_gradient_through_the_vjp_value_of_a_written_argument():
    gradient = tp.grad(lambda u: np.sum(tp.vjp(running_total, u)[0]))(np.ones(3))
    assert_allclose(gradient, [3.0, 2.0, 1.0])
