"""Calls with unusual forms of value, which return as the plain function does."""

import json
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import transpile as tp

X = np.array([1.3, -2.2, 3.7])
BATCH = np.array([[-1.0, 2, 3, -4, 5], [1, -2, 3, 4, 0.5]])


def check_gradient(f, x, step=1e-6):
    x = np.array(x, float)[()]
    v = np.cos(np.arange(x.size)).reshape(x.shape)
    slope = (f(x + step * v) - f(x - step * v)) / (2 * step)
    assert_allclose(np.sum(tp.grad(f)(x) * v), slope, rtol=1e-3, atol=1e-6)


def check_batch(f, batch):
    assert_allclose(tp.vmap(f)(batch.copy()), [f(row) for row in batch.copy()])


def test_masked_write_to_an_array_of_rank_zero():

    def f(x):
        z = np.asarray(x[0])
        z[z < 0] = 0
        return z * 1

    check_batch(f, BATCH)


def test_tuple_result_with_a_call_that_is_kept_as_written():
    flat, total = tp.vmap(lambda x: (x.flatten("K"), x.sum()))(BATCH)
    assert_allclose(flat, BATCH)
    assert_allclose(total, BATCH.sum(axis=1))


def test_tolist_of_an_array_from_unknown_code():

    def f(x):
        weights = np.asarray(json.loads("[1, 2, 3]"))
        return x[0] * sum(weights.tolist())

    check_gradient(f, X)


def test_write_to_a_result_of_broadcast_arrays():

    def f(x):
        a, _ = np.broadcast_arrays(1 * x, x)
        a[1] = 2
        return a @ x

    check_gradient(f, X)


def test_a_large_python_int_is_exact_under_vmap():
    check_batch(lambda x: (int(x) * 6364136223846793005 + 1) ** 2 % 2147483647, np.array([3.0, 25]))


def test_a_python_int_that_outgrows_the_batch_raises():
    with pytest.raises(OverflowError):
        tp.vmap(lambda x: float(math.factorial(int(x))))(np.array([3.0, 25.0]))


@pytest.mark.slow
def test_dict_of_three_thousand_floats_as_the_argument():
    params = {f"k{i}": 1.0 for i in range(3000)}
    assert tp.grad(lambda p: sum(v * v for v in p.values()))(params)["k7"] == 2.0


@pytest.mark.parametrize(
    "parts",
    [
        lambda k: tuple(k[k > 0]),
        lambda k: np.diag_indices(2, k[3]),
        lambda k: np.unravel_index(3, k[k > 1]),
        lambda k: np.indices(k[k > 1]).shape,
    ],
)
def test_the_data_decides_how_many_results_a_kept_call_has(parts):
    k = np.arange(5)
    assert tp.grad(lambda x: x * len(parts(k)))(1.0) == len(parts(k))


def test_a_bound_of_a_slice_that_is_none_on_one_path():
    g = tp.grad(lambda x: np.sum(x[(2 if x[0] > 0 else None) :] ** 2))
    np.testing.assert_array_equal(g(np.ones(3)), [0, 0, 2])
    np.testing.assert_array_equal(g(-np.ones(3)), [-2, -2, -2])
