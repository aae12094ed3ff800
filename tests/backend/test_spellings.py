"""Things that generated code says as the source does, each with its derivative checked."""

import ast
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import transpile as tp
from support.differences import gradient

X = np.array([0.7, -1.3, 0.4, 1.9])


def source_of(f, x=X):
    """The gradient's code, without comments, once it has proved right."""
    vector, unravel = tp.tree.ravel(x)
    expected = gradient(lambda v: f(unravel(v)), vector)
    assert_allclose(tp.tree.ravel(tp.grad(f)(x))[0], expected, rtol=1e-6, atol=1e-8)
    return ast.unparse(ast.parse(tp.source(tp.grad(f), x)))


def test_a_field_that_is_seldom_used_is_read_where_it_is_used():
    code = source_of(lambda p: np.sin(p["phase"]) + p["offset"], {"phase": 0.3, "offset": 2.0})
    assert "np.cos(p['phase'])" in code


def test_a_pullback_does_not_read_a_field_again():
    p = {"phase": 0.3}
    _, pullback = tp.vjp(lambda p: np.sin(p["phase"]), p)
    p["phase"] = 1.0
    assert pullback(1.0)[0]["phase"] == pytest.approx(np.cos(0.3))


def test_a_loop_that_surely_starts_keeps_its_condition():
    def f(x):
        t = 0.0
        while t < 0.5:
            x, t = np.sin(x), t + 0.2
        return x.sum()

    assert "while t < 0.5:" in source_of(f)


def test_a_first_test_that_differs_is_not_taken_for_the_later_ones():
    def f(x):
        t, limit = 2.0, 3.0
        while t < limit:
            x, t, limit = np.sin(x), t / 4, 0.1
        return x.sum()

    assert "while t < 0.1" not in source_of(f)


@pytest.mark.parametrize("picked", [[0, 2], [1, 1]])
def test_adding_through_an_index_array_is_one_statement(picked):
    index = np.array(picked)

    def f(x):
        y = 2 * x
        y[index] += x[:2]
        return np.sum(y**2)

    code = source_of(f)
    assert "y[index] += " in code
    assert "np.add.at" not in code


def test_adding_through_an_index_array_checks_shapes_and_dtypes():
    def f(x, y, term):
        y = y.copy()
        y[np.array([0])] += term
        return np.sum(x * y)

    with pytest.raises(ValueError, match="shape"):
        tp.grad(f)(X, np.ones(4), np.ones(2))
    with pytest.raises(TypeError, match="Cannot cast"):
        tp.grad(f)(X, np.ones(4, int), np.ones(1))


def test_a_slice_of_a_list_is_unpacked():
    def f(theta):
        a, b = theta[:2]
        return a * np.sin(b) + theta[-1]

    assert "for " not in source_of(f, [0.5, 0.7, 0.9])


def test_the_largest_item_of_a_list_needs_no_tape():
    def f(x):
        return max([np.sin(3 * item) for item in x])

    assert source_of(f).count("tape = []") <= 1


def test_the_slope_of_a_norm_is_not_halved_and_doubled():
    code = source_of(lambda x: np.exp(np.linalg.norm(x)))
    assert "0.5" not in code
    assert "norm = " in code


def test_a_cotangent_without_its_sign_says_so():
    def f(x):
        y = np.sin(x) * np.cos(x)
        return np.sum(x / y)

    assert re.search(r"\bminus_d_y = ", source_of(f))


def test_a_generator_that_the_function_makes_does_not_keep_the_guards():
    def f(x):
        noise = np.random.default_rng(0).normal(size=4)
        for _ in range(3):
            x = np.where(x > 0, np.sqrt(abs(x)), noise * x)
        return x.sum()

    assert "rt.times" not in source_of(f)


def test_the_callers_generator_is_drawn_from_once():
    def f(x, rng):
        noise = np.random.default_rng(rng).normal(size=2)
        for _ in range(3):
            with np.errstate(all="ignore"):
                x = np.where(x > 0, np.sqrt(x), noise * x)
        return x.sum()

    ours, plain = np.random.default_rng(1), np.random.default_rng(1)
    assert np.isfinite(tp.grad(f)(-np.ones(2), ours)).all()
    f(-np.ones(2), plain)
    assert ours.random() == plain.random()


@pytest.mark.parametrize("start", [0, 2.5])
def test_a_sum_of_arrays_that_starts_from_a_number(start):
    def f(x, weights):
        total, product = start, 1
        for weight in weights:
            total += np.sin(weight * x)
            product = product * np.cos(weight * x)
        return np.sum(total**2 + product * x)

    for weights in (np.array([0.5, 2.0]), np.array([])):
        value, slope = tp.value_and_grad(f)(X, weights)
        assert value == pytest.approx(f(X, weights))
        assert_allclose(slope, gradient(lambda x: f(x, weights), X), rtol=1e-6)
        assert tp.jit(f)(X, weights) == pytest.approx(value)


def test_such_a_sum_needs_no_flag():
    assert "_is_" not in source_of(lambda x: np.sum(sum(np.sin(c * x) for c in x) ** 2))
