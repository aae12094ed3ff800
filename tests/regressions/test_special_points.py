"""Derivatives at zeros, ties and gaps, and with operands of narrow dtypes."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import transpile as tp
from support.python_checks import differences

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def huber(r):
    error = np.abs(r)
    inner = np.minimum(error, 1.0)
    return np.sum(0.5 * inner**2 + (error - inner))


def matern(r):
    d = np.abs(r)
    return np.sum((1 + d + d * d / 3) * np.exp(-d))


@pytest.mark.parametrize(
    ("f", "curvature"),
    [
        (huber, 1),
        (matern, -1 / 3),
        (lambda r: np.sum(np.abs(r) + np.log1p(np.exp(-2 * np.abs(r)))), 1),
        (lambda r: np.sum(np.clip(np.abs(r), 0, 1) ** 2), 2),
        (lambda r: np.sum(np.maximum(r - r[1], 0) ** 2 + np.maximum(r[1] - r, 0) ** 2), 2),
    ],
)
def test_every_second_derivative_agrees_at_a_kink(f, curvature):
    x, v = np.zeros(2), np.array([1.0, 0.0])
    found = [tp.hessian(f)(x)[0, 0], tp.hvp(f)(x, v)[0], tp.jacrev(tp.grad(f))(x)[0, 0]]
    assert_allclose(found, curvature)


@pytest.mark.parametrize(
    ("f", "slope"),
    [
        (lambda x: np.sign(x) * np.log1p(np.abs(x)), 1),
        (lambda x: np.sign(x) * np.log1p(np.abs(x / -2)), 0.5),
        (lambda x: np.sign(x) * np.log1p(np.fabs(x)), 1),
        (lambda x: math.copysign(math.log1p(abs(x)), x), 1),
    ],
)
@pytest.mark.parametrize("zero", [0.0, np.float64(0)])
def test_an_odd_function_has_its_slope_at_zero(f, slope, zero):
    assert tp.value_and_grad(f)(zero) == (0, slope)


def test_an_odd_product_keeps_its_nan():
    assert np.isnan(tp.value_and_grad(lambda x: np.sign(x) * np.log(np.abs(x)))(np.float64(0))[0])


@pytest.mark.parametrize(
    ("f", "data"),
    [
        (lambda x, y: np.arctan2(y, x), np.uint16([3, 200])),
        (lambda x, y: np.arctan2(y, x), np.array([True, False])),
        (lambda x, y: y**x, np.uint8([3, 255])),
        (lambda x, y: special.xlogy(x, y), np.uint8([3, 255])),
        (lambda x, y: special.jv(y, x), np.uint8([0, 2])),
        (lambda x, y: special.eval_hermite(y, x), np.uint16([0, 2])),
        (lambda x, y: (y ** (1j * x)).real, np.array([-2.0, 3.0])),
    ],
)
def test_a_slope_is_computed_in_the_dtype_of_the_result(f, data):
    x = np.array([0.7, 1.9])
    expected = (f(x + 1e-6, data) - f(x - 1e-6, data)) / 2e-6
    assert_allclose(tp.grad(lambda x: np.sum(f(x, data)))(x), expected, rtol=1e-7, atol=1e-9)


def draining(h):
    for _ in range(len(h) + 3):
        h = np.maximum(h - 0.2 * np.sqrt(h), 0)
    return h.sum()


def clamped_on_one_side(x):
    if x.sum() > 0:
        x = np.maximum(x - 1, 0)
    return np.sqrt(x).sum()


TIMES = np.array([0.0, 1.0, 2.0])
LAGGED = np.array([[1.0, np.nan], [1, 2], [3, 4]])


def overwritten(b):
    residual = LAGGED @ b
    residual[0] = 0
    return residual @ residual


def popped(x):
    roots = [np.sqrt(v - 1) for v in x[::-1]]
    roots.pop()
    return np.sum(np.array(roots))


@pytest.mark.parametrize(
    "f",
    [
        draining,
        clamped_on_one_side,
        lambda p: np.sqrt(2 * p[1] * TIMES).sum(),
        lambda p: np.exp(-((TIMES / p[1]) ** 0.6)).sum(),
        lambda b: np.sum((LAGGED @ b)[1:] ** 2),
        lambda b: np.sum(np.where(TIMES > 0, LAGGED @ b, 0) ** 2),
        overwritten,
        popped,
    ],
)
def test_a_constant_element_spoils_no_derivative(f):
    x = np.array([0.02, 2.0])
    expected = differences(f, x)
    assert_allclose(tp.grad(f)(x), expected, rtol=1e-6)
    assert_allclose(tp.jvp(f, (x,), (np.ones(2),))[1], expected.sum(), rtol=1e-6)


def test_vectors_in_a_batched_product_do_not_broadcast():
    with pytest.raises(ValueError, match="length"):
        tp.vmap(lambda a, b: a @ b)(np.ones((2, 1)), np.ones((2, 3)))


@pytest.mark.parametrize(
    ("f", "args"),
    [
        (lambda x, top: x[0] * len(np.arange(top + 1)), [np.uint8(255)]),
        (lambda x, a, b: np.mean(np.ones(a - b) * x[0]), [np.uint8(2), np.uint8(5)]),
        (lambda x, k: x[0] if k - 1 < k else x[1], [np.uint32(0)]),
    ],
)
def test_a_narrow_integer_wraps_in_a_size_too(f, args):
    x = np.array([1.0, 2.0])
    assert tp.value_and_grad(f)(x, *args)[0] == f(x, *args)
