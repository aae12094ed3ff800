"""Plain code leaves out the guards for zeros and poles, and nobody can tell but by reading it."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import transpile as tp
from support.python_checks import differences


def guarded(x):
    return np.where(x > 1, np.sqrt(x * x + 1) * np.sin(x) / x * np.exp(x) * np.cos(x), 0).sum()


def test_a_handler_does_not_catch_an_invalid_operation():
    def f(x):
        try:
            y = np.log(x - 2.5)
        except:  # noqa: E722
            y = x * 100
        return guarded(y + 3)

    x = np.array([3.0, 2.0])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        value, gradient = tp.value_and_grad(f)(x)
        assert_allclose(value, f(x))
        assert_allclose(gradient, differences(f, x), rtol=1e-6)


@pytest.mark.parametrize("raises", [False, True])
def test_an_effect_after_an_inner_gradient_happens_once(raises):
    log = []

    def f(x):
        slope = tp.grad(guarded)(x)
        log.append("step")
        if raises and slope[0] < 100:
            raise ValueError("too flat")
        return np.log(slope - 100).sum()

    x = np.array([[3.0, 2.0]])
    with pytest.raises(ValueError, match="too flat") if raises else pytest.warns(RuntimeWarning):
        tp.vmap(f)(x)
    assert log == ["step"]


def power_law(p, t):
    return np.sum((p[0] * t) ** p[1])


def test_a_power_has_the_textbook_slope_until_its_base_is_zero():
    g, p, t = tp.grad(power_law), np.array([2.0, 1.5]), np.array([1.0, 3.0])
    expected = [1.5 * np.sum((2 * t) ** 0.5 * t), np.sum((2 * t) ** 1.5 * np.log(2 * t))]
    assert "where" not in tp.source(g, p, t)
    assert_allclose(g(p, t), expected)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_allclose(g(p, np.append(t, 0.0)), expected)


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda x: np.linalg.norm(x), np.zeros(3)),
        (lambda x: np.linalg.norm(x), np.full(3, 1e-200)),
        (lambda x: np.hypot(x[0], x[1]), np.zeros(2)),
        (lambda x: np.sum(x[:2] ** (len(x) - 3)), np.zeros(3)),
        (lambda x: np.exp(special.logsumexp(x)), np.full(2, -np.inf)),
    ],
)
def test_the_slope_at_a_pole_is_zero_and_gives_no_warning(f, x):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_allclose(tp.grad(f)(x), 0)


def test_a_pole_under_the_errstate_of_the_program():
    def f(x):
        with np.errstate(all="ignore"):
            return np.linalg.norm(x) + np.hypot(x[0], x[1])

    assert_allclose(tp.grad(f)(np.zeros(2)), 0)
