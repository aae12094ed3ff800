"""Means of no items, empty arrays, and programs that count what Python does for them."""

import functools
import warnings

import numpy as np
import pytest

import transpile as tp

X = np.array([1.0, 2.0])
WITH_VALUES = {
    "value_and_grad": lambda f, x: tp.value_and_grad(f)(x)[0],
    "jvp": lambda f, x: tp.jvp(f, (x,), (x,))[0],
    "vmap": lambda f, x: tp.vmap(f)(x[None])[0],
    "jit": lambda f, x: tp.jit(f)(x),
}
each_transform = pytest.mark.parametrize("run", WITH_VALUES.values(), ids=WITH_VALUES)


def mean_of_list(x):
    large = [v for v in x if v > 10]
    return sum(large) / len(large)


def mean_by_counter(x):
    total, count = 0.0, 0
    for v in x:
        if v > 10:
            total += v
            count += 1
    return total / count


def mean_of_tail(x):
    total = 0.0
    for v in x[2:]:
        total += v
    return total / (len(x) - 2)


@each_transform
@pytest.mark.parametrize("f", [mean_of_list, mean_by_counter, mean_of_tail])
def test_the_mean_of_no_items_raises(f, run):
    full = np.array([1.0, 2.0, 11.0, 14.0])
    assert run(f, full) == f(full) == 12.5
    with pytest.raises(ZeroDivisionError):
        run(f, X)


def test_a_mean_keeps_float32():
    x = np.array([1.0, 11.0, 14.0], np.float32)
    value, gradient = tp.value_and_grad(mean_by_counter)(x)
    assert value.dtype == np.float32
    np.testing.assert_array_equal(gradient, np.array([0, 0.5, 0.5], np.float32), strict=True)


def pad_nothing(x):
    return np.pad(x[:0], 1, mode="edge").sum()


def put_into_nothing(x):
    y = x[:0].copy()
    np.put(y, [0], x[:1])
    return y.sum()


@each_transform
@pytest.mark.parametrize(
    ("f", "error"), [(pad_nothing, ValueError), (put_into_nothing, IndexError)]
)
def test_an_empty_array_raises_as_in_numpy(f, error, run):
    with pytest.raises(error):
        f(X)
    with pytest.raises(error):
        run(f, X)


def test_the_modulus_of_an_earlier_root_has_a_slope():
    def f(a):
        root = a**0.5
        return abs(root)

    assert tp.grad(f)(-4.0) == pytest.approx(-0.25)
    assert tp.grad(f)(4.0) == pytest.approx(0.25)


@functools.cache
def doubled(n):
    return 2.0 * n


def counts_hits(x):
    return x.sum() * doubled(3) * doubled(3) + doubled.cache_info().hits


@pytest.mark.parametrize("name", ["value_and_grad", "jit"])
def test_a_cache_counts_the_calls(name):
    doubled.cache_clear()
    assert [WITH_VALUES[name](counts_hits, X) for _ in range(2)] == [109, 111]


def test_a_warning_is_recorded_once():
    def f(x):
        with warnings.catch_warnings(record=True) as seen:
            warnings.simplefilter("always")
            y = np.log(x - 1)
        return y[1] + len(seen)

    assert tp.value_and_grad(f)(X)[0] == f(X) == 1
