"""Functions under `functools.cache` whose arguments are known only at run time."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import transpile as tp

slow = functools.partial(pytest.param, marks=pytest.mark.slow)
# Without the memory, none of these would ever end on so many elements.
X = np.linspace(0.2, 0.7, 70)


def chain(x):
    @functools.cache
    def value(i):
        return x[i] if i < 2 else 0.5 * value(i - 1) * x[i] + 0.4 * value(i - 2)

    return value(len(x) - 1) + sum(value(i) for i in range(0, len(x), 7))


@functools.cache
def node(step, ups, last, growth, spot):
    if step == last:
        return np.sin(spot * growth ** (2 * ups - step))
    later = node(step + 1, ups + 1, last, growth, spot), node(step + 1, ups, last, growth, spot)
    return (later[0] + later[1] * growth) / (1 + growth)


def binomial_tree(x):
    return node(0, 0, len(x), 1 + x[0] / 10, x[1])


def pairs(x):
    @functools.cache
    def state(place):
        i, j = place
        if i == 0 or j == 0:
            return x[i + j], x[:2] * 1
        (a, u), (b, v) = state((i - 1, j)), state((i, j - 1))
        return (a * v[0] + b) / 2, (u + v * a) / 2

    return state((len(x) // 3, len(x) // 3))[0]


def by_complex_steps(f, x):
    return np.array([f(x + 1e-30j * e).imag * 1e30 for e in np.eye(len(x))])


@pytest.mark.parametrize("f", [chain, binomial_tree, slow(pairs)])
@pytest.mark.parametrize("wrap", [lambda g: g, slow(tp.jit)])
def test_a_recursion_computes_each_result_once(f, wrap):
    value, gradient = wrap(tp.value_and_grad(f))(X)
    assert_allclose(value, f(X), rtol=1e-12)
    assert_allclose(gradient, by_complex_steps(f, X), rtol=1e-10, atol=1e-25)
    node.cache_clear()


@pytest.mark.slow
def test_a_memoised_recursion_under_other_transforms():
    expected = by_complex_steps(chain, X)
    assert_allclose(tp.jacfwd(chain)(X), expected, rtol=1e-10)
    assert_allclose(tp.grad(chain, memory="10MB")(X), expected, rtol=1e-10)
    assert_allclose(tp.vmap(tp.grad(chain))(np.stack([X[::-1], X]))[1], expected, rtol=1e-10)
    slopes = [by_complex_steps(chain, X + h * X) for h in (1e-5, -1e-5)]
    assert_allclose(tp.hvp(chain)(X, X), (slopes[0] - slopes[1]) / 2e-5, atol=1e-8)


def test_equal_floats_keep_their_own_derivatives():
    def f(x):
        @functools.cache
        def power(n, *, a):
            return a if n < 2 else (power(n - 1, a=a) * a + power(n - 2, a=a)) / 2

        return power(len(x), a=x[0]) + 2 * power(len(x), a=x[1])

    x = np.full(70, 0.9)
    assert_allclose(tp.grad(f)(x), by_complex_steps(f, x), rtol=1e-10)


def test_a_draw_is_made_once_for_each_key():
    def f(x, groups):
        rng = np.random.default_rng(3)

        @functools.cache
        def effect(group):
            return rng.normal()

        return sum(effect(group) * value**2 for group, value in zip(groups, x))

    groups = np.array([4, 1, 4, 4, 0, 1])
    expected = by_complex_steps(lambda x: f(x, groups), X[:6])
    assert_allclose(tp.grad(f)(X[:6], groups), expected, rtol=1e-12)
