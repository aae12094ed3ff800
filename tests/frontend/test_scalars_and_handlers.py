"""Numbers, arrays of rank 0 and handlers, as published libraries use them."""

import math
import types

import numpy as np
import pytest
import scipy.interpolate
import scipy.ndimage
import scipy.spatial
import scipy.stats

import transpile as tp

X = np.array([0.3, 0.7, 1.1])


def check_grad(f, x=X):
    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    want = np.reshape([(f(x + h) - f(x - h)) / 2e-6 for h in steps], x.shape)
    np.testing.assert_allclose(tp.grad(f)(x), want, rtol=1e-6, atol=1e-7)


def check_vmap(f, x=X):
    batch = np.stack([x, x + 0.4])
    np.testing.assert_allclose(tp.vmap(f)(batch), [f(row) for row in batch])


@pytest.mark.parametrize("check", [check_grad, check_vmap])
def test_false_mask_on_a_zero_dimensional_array(check):
    def f(x):
        y = np.array(x[0] ** 2)
        y[y > 5.0] = 5.0
        return float(y)

    check(f)


class Field:
    def __set_name__(self, owner, name):
        self.key = "_" + name

    def __get__(self, instance, owner=None):
        return getattr(instance, self.key)

    def __set__(self, instance, value):
        setattr(instance, self.key, 2 * value)


class Doubling:
    rate = Field()

    def __init__(self, rate):
        self.rate = rate


def test_descriptor_of_ones_own():
    def f(x):
        return np.sum(Doubling(x).rate ** 2)

    check_grad(f)


def is_positive_definite(matrix):
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True


@pytest.mark.parametrize("check", [check_grad, check_vmap])
def test_call_made_only_to_see_whether_it_raises(check):
    def f(x):
        return np.sum(x**2) if is_positive_definite(np.diag(x - 0.5)) else np.sum(x**3)

    check(f)


@pytest.mark.parametrize("check", [check_grad, check_vmap])
def test_none_as_nan_does_not_enter_a_handler(check):
    def f(x, ceiling=None):
        try:
            ceiling = np.asarray(ceiling, dtype=float)
        except TypeError:
            ceiling = 0.5
        return np.sum(np.fmin(x, ceiling) ** 2)

    check(f)


@pytest.mark.parametrize("check", [check_grad, check_vmap])
def test_python_zero_from_max_raises_on_division(check):
    def f(x):
        excess = max(x[0] - 0.5, 0.0)
        try:
            ratio = 1.0 / excess
        except ZeroDivisionError:
            ratio = 2.0
        return min(ratio, 50.0) * x[1]

    check(f)


def test_type_of_a_float_that_is_numpy_on_the_other_path():
    def f(x):
        a = x[0] if x[0] > 0.5 else math.sin(x[0])
        return a * (2.0 if type(a) is float else 3.0)

    check_grad(f)


def test_python_bool_has_no_any():
    def f(x):
        a = float(x[0])
        try:
            return a * (a > 0).any()
        except AttributeError:
            return a**2

    check_grad(f)


def test_zero_dimensional_result_is_not_a_scalar():
    def f(x):
        a = np.where(x[0] > 0, x[0], 0.0)
        return a**2 if np.isscalar(a) else a**3

    check_grad(f)


def test_root_of_a_negative_python_float_is_complex():
    def f(x):
        return ((float(x[0]) - 0.5) ** 0.5).imag + x[1]

    check_grad(f)


def test_placeholder_array_of_none():
    def f(x):
        state = types.SimpleNamespace(last=np.array([[None] * 2]).T, gain=2.0)
        return state.gain * np.sum(x**2)

    check_grad(f)


def test_bit_length_of_a_size():
    def f(x):
        return np.sum(np.abs(np.fft.fft(x, 2 ** (len(x) - 1).bit_length())) ** 2)

    check_grad(f)


def test_masked_write_into_a_zero_dimensional_where():
    def f(x):
        y = np.where(x[0] < 1, x[0] ** 2, x[0])
        y[x[0] >= 2] = 0
        return float(y)

    check_grad(f)


def test_scalar_read_through_a_mask():
    def f(x):
        return np.sum(x[0][x[0] < 5] ** 2)

    check_grad(f)


def test_smallest_integer_found_from_infinity():
    def f(x):
        size = float("inf")
        for k in range(len(x), 2 * len(x)):
            size = min(size, 2 * k)
        return np.sum(np.abs(np.fft.fft(x, size)) ** 2)

    check_grad(f)


def test_result_type_of_an_unknown_object_that_may_be_a_tuple():
    def widest(dtype):
        if isinstance(dtype, tuple):
            return np.result_type(*(widest(d) for d in dtype))
        return np.dtype(dtype)

    def f(x):
        smooth = scipy.ndimage.gaussian_filter(x, 1.0, output=None)
        return np.sum(smooth.astype(widest(smooth.dtype)) ** 2)

    check_grad(f)


def test_list_of_indices_and_nan():
    def f(x):
        slots = []
        for k in range(len(x)):
            slots.append(np.nan if k == 0 else k - 1)
        terms = [x[0], x[1] ** 2]
        return sum(terms[k] for k in slots if not np.isnan(k))

    check_grad(f)


def test_a_python_float_on_one_path_keeps_single_precision():
    def f(s, floor):
        out = np.float32(s) + max(floor, 0.5)
        return out + out * s

    for floor in np.array([0.0, 2.0]):
        found, expected = tp.jit(f)(0.25, floor), f(0.25, floor)
        assert (found, found.dtype) == (expected, expected.dtype)
