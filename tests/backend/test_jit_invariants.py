"""Work that `jit` does once: before a loop, or for all calls."""

import math

import numpy as np
import pytest
from scipy import ndimage, signal

import transpile as tp

pytest.importorskip("llvmlite")

X = np.array([0.3, 1.2, 0.7])


def decay(rates, times):
    y = np.ones(3)
    for t in times:
        y = y * np.exp(-np.sqrt(rates)) + t
    return np.sum(y)


def test_an_invariant_leaves_the_loop_and_keeps_its_derivative():
    g, times = tp.jit(tp.grad(decay)), np.arange(4.0)
    steps = [decay(X + 1e-30j * unit, times).imag / 1e-30 for unit in np.eye(3)]
    np.testing.assert_allclose(g(X, times), steps, rtol=1e-12)
    fallback = tp.source(g).partition("def decay_numpy")[2]
    assert fallback.index("np.exp") < fallback.index("    for ")
    assert fallback.count("= np.exp") == 1


def test_a_loop_that_does_not_run_computes_nothing():
    def f(a, times):
        total = a[0, 0]
        for t in times:
            total = total + t * np.linalg.inv(a)[0, 0] + np.sqrt(a[0, 1] - 1)
        return total

    g = tp.jit(tp.value_and_grad(f))
    assert g(np.array([[2.0, 2.0], [0.0, 1.0]]), np.ones(2))[0] == pytest.approx(5)
    value, slopes = g(np.zeros((2, 2)), np.ones(0))
    assert value == 0
    np.testing.assert_array_equal(slopes, [[1, 0], [0, 0]])


def test_a_check_in_the_loop_comes_before_what_it_guards():
    def f(scale, n):
        total = 0.0
        for i in range(n):
            if scale <= 0:
                raise KeyError("scale")
            total += i * math.log(scale)
        return total

    g = tp.jit(f)
    assert g(2.0, 3) == pytest.approx(f(2.0, 3))
    with pytest.raises(KeyError):
        g(-2.0, 3)


def test_an_invariant_that_is_written_to_starts_afresh_in_each_iteration():
    def f(x, n):
        total = 0.0
        for i in range(n):
            y = np.exp(x)
            y[i] = 0
            total += np.sum(y)
        return total

    np.testing.assert_allclose(tp.jit(tp.grad(f))(X, 3), 2 * np.exp(X))


def test_a_table_is_kept_for_each_size_and_is_the_callers_own():
    def f(x):
        nodes, weights = np.polynomial.legendre.leggauss(len(x))
        window = np.hanning(len(x))
        window[0] += x[0]
        return np.sum(np.exp(x * nodes) * weights * window), weights

    g = tp.jit(f)
    for x in (X, X, np.ones(5), X):
        for got, expected in zip(g(x), f(x), strict=True):
            np.testing.assert_allclose(got, expected)
        g(x)[1][:] = 0
    assert "rt.tabulated" in tp.source(g)


@pytest.mark.parametrize("dtype, width", [(np.float64, 5), (np.float64, 45), (np.float32, 77)])
def test_correlation_of_images(dtype, width):
    rng = np.random.default_rng(0)
    image, taps = rng.normal(size=(6, width)).astype(dtype), rng.normal(size=(2, 3)).astype(dtype)
    weights = rng.normal(size=(5, width - 2)).astype(dtype)

    def f(image, taps):
        return np.sum(weights * signal.correlate2d(image, taps, "valid"))

    expected = signal.convolve2d(weights, taps), signal.correlate2d(image, weights, "valid")
    for g in (tp.grad(f, (0, 1)), tp.jit(tp.grad(f, (0, 1)))):
        for got, wanted in zip(g(image, taps), expected, strict=True):
            np.testing.assert_allclose(got, wanted, atol=200 * np.finfo(dtype).eps, strict=True)


def test_a_weight_of_zero_leaves_a_nan_out():
    image, taps = np.ones((4, 40)), np.array([[0.0, 1.0, 0.0], [1.0, 2.0, 0.0], [0.0, 0.0, 0.0]])
    image[2, 20] = np.nan

    def f(taps):
        return ndimage.correlate(image, taps)

    np.testing.assert_array_equal(tp.jit(f)(taps), f(taps))
    slopes = tp.jit(tp.grad(lambda taps: np.sum(f(taps)[:, :10])))(taps)
    np.testing.assert_array_equal(slopes, np.full((3, 3), 40))
