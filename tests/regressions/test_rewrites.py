"""Programs in which a shorter or quicker spelling of the generated code would show."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import transpile as tp
from support.python_checks import POINTS, X, check_grad, check_jvp

W = np.random.default_rng(0).normal(size=(3, 4, 4)) / 2
ORDER = np.arange(4)


def passes(v, n):
    if v > 0:
        return True
    return n > 5


def counts_flags(x):
    return x[0] * (passes(x[0], len(x)) + passes(x[2], len(x)))


def subtracts_flags(x):
    both = bool(x[0] > 0) and bool(x[2] > 0)
    return x[1] * (both - (bool(x[1] > 0) or bool(x[3] > 0)) + 3)


def layer(h, w):
    z = w @ h
    a = np.tanh(z)
    b = a * np.sin(z) + h
    c = b / np.sqrt(1 + b * b)
    return np.exp(-c * c) * c + 0.1 * a


def replaces_one_of_like_results(x):
    h_0 = layer(x, W[0])
    h_1 = layer(x, W[1])
    h_2 = layer(x, W[2])
    hs = [h_0, h_1, h_2]
    hs[int(x[0] > 0)] = x
    return np.sum(h_0 * h_1 * h_2) + np.sum(np.array(hs) ** 2)


def writes_with_a_leading_axis(x):
    a, b = np.stack([x, x]), np.sin(x)[None]
    a[0] = a[0] * b
    y = x.copy()
    y[:] = y + b
    return a.sum() + y @ y


@pytest.mark.parametrize(
    "f", [counts_flags, subtracts_flags, replaces_one_of_like_results, writes_with_a_leading_axis]
)
def test_values_and_derivatives(f):
    check_grad(f, POINTS)
    check_jvp(f, POINTS)


def test_a_tuple_of_like_results_stays_a_tuple():
    def f(x):
        saved_0 = layer(x, W[0])
        saved_1 = layer(x, W[1])
        saved_2 = layer(x, W[2])
        return x.sum(), (saved_0, saved_1, saved_2)

    aux = tp.grad(f, has_aux=True)(X)[1]
    assert type(aux) is tuple
    assert_allclose(aux, f(X)[1])


def test_a_local_generator_shuffles_a_global_once():
    def f(x):
        np.random.default_rng(0).shuffle(ORDER)
        return np.linalg.norm(x)

    expected = ORDER.copy()
    np.random.default_rng(0).shuffle(expected)
    tp.grad(f)(np.zeros(3))
    assert_array_equal(ORDER, expected)


def test_the_square_of_hypot_has_the_wider_dtype():
    def f(x, small):
        return np.sum(np.hypot(small, x) ** 2)

    small = np.full(4, 300, np.float16)
    assert_allclose(tp.value_and_grad(f)(X, small)[0], f(X, small), rtol=1e-14)


def test_a_loop_that_does_not_run_converts_no_integer():
    def f(x, k, n):
        total = x[0]
        for _ in range(n):
            total = total + np.sum(k * (n - 1))
        return total

    assert tp.value_and_grad(f)(X, np.ones(2, np.uint8), 0)[0] == X[0]


def test_an_outer_product_reports_an_overflow():
    def f(x):
        return np.sum(x[:, :, None] * x[:, None])

    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        tp.value_and_grad(f)(np.full((2, 2), 1e200))


def test_an_unsigned_exponent_of_zero():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        found = tp.grad(lambda x, y: np.sum(x**y))(np.array([30.0, 2]), np.array([0, 2], np.uint8))
    assert_allclose(found, [0, 4])


@pytest.mark.parametrize("transform", [tp.grad, tp.jit])
def test_numpy_integers_wrap_around(transform):
    assert transform(lambda x, k: x * np.int64(k).astype(np.uint8))(1.0, 300) == 44
