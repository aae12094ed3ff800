"""Features that a solver meets, and that the solve for its derivative could pass by."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import odeint, quad, quad_vec, solve_ivp
from scipy.optimize import brentq

import transpile as tp

KNOTS = [0, 3, 3.1, 3.2, 10]


@pytest.mark.parametrize(
    ("f", "p", "slope"),
    [
        (lambda p: quad(lambda z: np.interp(z, KNOTS, np.array([1, 1, p, 2, 2])), 0, 10), 1.5, 0.1),
        (lambda p: quad(lambda x: np.clip((x - p) / 0.2, 0, 1), 0, 10), 4.0, -1),
        (lambda p: quad_vec(lambda x: np.clip((x - p) / 0.2, 0, 1), 0, 10), 4.0, -1),
        (lambda a: quad(lambda x: (1 - np.cos(x)) / x**2, a, 1), 0.0, -0.5),
        (lambda a: quad(lambda x: (np.exp(x) - 1) / x, a, 1), 0.0, -1),
        (lambda a: quad(lambda x: np.exp(-1e6 * x), a, 1e-3), 0.0, -1),
    ],
)
def test_the_derivative_of_an_integral(f, p, slope):
    assert_allclose(tp.grad(lambda p: f(p)[0])(p), slope, rtol=1e-6)


def infusion(dose):
    def field(t, y):
        return -0.1 * y + (dose if 3 < t < 5 else 0.0)

    return solve_ivp(field, (0, 50), [0.0], t_eval=[6.0]).y[0, -1]


def bolus(dose):
    def field(y, t):
        return -0.1 * y + (dose if 5 <= t <= 5.1 else 0.0)

    return odeint(field, 0.0, [0, 5, 5.05, 5.1, 10], tcrit=[5, 5.05, 5.1])[-1, 0]


@pytest.mark.parametrize(("f", "start", "stop", "end"), [(infusion, 3, 5, 6), (bolus, 5, 5.1, 10)])
def test_a_pulse_after_a_state_at_rest(f, start, stop, end):
    exact = 10 * (np.exp(0.1 * (stop - end)) - np.exp(0.1 * (start - end)))
    assert_allclose(tp.grad(f)(2.0), exact, rtol=1e-5)


def sliding(y, mu):
    return np.array([y[1], -y[0] - mu * y[1] / np.abs(y[1])])


@pytest.mark.parametrize(
    "f",
    [
        lambda mu: solve_ivp(lambda t, y: sliding(y, mu), (0, 3), [0.0, 1.0]).y[0, -1],
        lambda mu: tp.odeint(lambda y, t: sliding(y, mu), np.array([0.0, 1]), [0.0, 3])[-1, 0],
        lambda p: quad(lambda x: (x - p) / abs(x - p), 0, 1)[0],
        lambda p: quad(lambda x: np.arctan2(x - p, -1.0), 0, 1)[0],
        lambda p: quad(lambda x: np.exp(x) * (1.0 if x > p else 1.001), 0, 3, points=[p])[0],
        lambda p: quad(lambda x: 100 * x + (0.0 if x > p else 0.1), 0, 0.2)[0],
    ],
)
def test_a_moving_jump_is_found(f):
    with pytest.raises(RuntimeError, match="jumps"):
        tp.grad(f)(0.1)


def test_a_weak_coupling_is_not_taken_for_none():
    def pressure(density):
        root = np.array([density, 4e-21 * density])
        return tp.implicit(lambda x: np.array([x[0] - density, x[1] - 4e-21 * x[0]]), root)[1]

    assert_allclose(tp.grad(pressure)(2.5e25), 4e-21)


@pytest.mark.parametrize(
    "solve", [lambda p: brentq(lambda x: x * x - p, 0, 3), lambda p: quad(lambda x: x * p, 0, 3)[0]]
)
def test_a_solver_returns_a_python_float(solve):
    def f(p):
        return np.ones(2, np.float32) * solve(p)

    assert tp.jvp(f, (2.0,), (1.0,))[0].dtype == f(2.0).dtype == np.float32


def test_a_small_stiff_system_with_tight_tolerances():
    def f(rates):
        path = odeint(lambda y, t: -rates.sum() * y, [1.0], [0, 1.0], rtol=1e-13, atol=1e-15)
        return path[-1, 0]

    assert_allclose(tp.grad(f)(np.full(20, 0.05)), -np.exp(-1), rtol=1e-10)
