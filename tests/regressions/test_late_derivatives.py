"""Derivatives that are worked out after the data that they need has been written to."""

import io
import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import integrate, sparse

import transpile as tp

WEIGHTS = np.array([1.0, 2.0])
LAYERS = [np.full(2, 2.0), np.full(2, 3.0)]


def squared(x):
    for _ in range(3):
        x = x * x
    return x


def by_a_copy(x):
    weights = WEIGHTS.copy()
    for _ in range(3):
        x = x * weights
        weights *= 2
    return x


def by_layers(x):
    for layer in LAYERS:
        x = x * layer
    return x


@pytest.mark.parametrize("wrap", [lambda g: g, tp.jit], ids=["plain", "jit"])
@pytest.mark.parametrize(
    "f, slopes", [(squared, [8, 8]), (by_a_copy, [8, 64]), (by_layers, [6, 6])]
)
def test_a_pullback_keeps_the_arrays_on_its_tapes(f, slopes, wrap, monkeypatch):
    monkeypatch.setitem(globals(), "WEIGHTS", WEIGHTS.copy())
    monkeypatch.setitem(globals(), "LAYERS", [layer.copy() for layer in LAYERS])
    x = np.ones(2)
    y, back = wrap(tp.vjp(f))(x)
    for array in (x, y, WEIGHTS, *LAYERS):
        array *= 10
    np.testing.assert_array_equal(back(np.ones(2))[0], slopes)


def test_a_matrix_that_a_backward_rule_reads():
    def f(k, matrix, adjoint):
        y = tp.odeint(lambda y, t: -k * (matrix @ y), np.ones(1), np.arange(2.0), adjoint=adjoint)
        matrix.data *= 2
        return y[-1, 0]

    slope = tp.grad(f)(0.1, sparse.csr_array(np.eye(1)), "discrete")
    assert slope == pytest.approx(-math.exp(-0.1))
    with pytest.raises(tp.TranspileError, match="a backward rule will read"):
        tp.grad(f)(0.1, sparse.csr_array(np.eye(1)), "continuous")


def test_a_matrix_whose_size_is_logged_has_not_changed():
    matrix, log = sparse.csr_array(np.eye(2)), io.StringIO()

    def f(u):
        for _ in range(len(u)):
            u = solve(lambda t, y: -(matrix @ y), u)
            print(matrix.nnz, file=log)
        return u.sum()

    np.testing.assert_allclose(tp.grad(f)(np.ones(2)), math.exp(-2))
    assert log.getvalue().split() == ["2", "2"]


def solve(field, y):
    return integrate.solve_ivp(field, (0, 1), y, rtol=1e-10, atol=1e-12).y[:, -1]


def test_a_solve_after_which_an_array_changes():
    def f(k):
        rate, y = np.ones(1), np.ones(1)
        for _ in range(3):
            y = solve(lambda t, y: -rate * y * k, y)
            rate[0] += 1
        return y[0]

    assert tp.grad(f)(0.1) == pytest.approx(-6 * math.exp(-0.6))


def test_a_solve_after_which_an_array_changes_before_the_pullback():
    rate = np.ones(1)
    _, back = tp.vjp(lambda k: solve(lambda t, y: -rate * y * k, np.ones(1))[0], 0.1)
    rate *= 2
    assert back(1.0)[0] == pytest.approx(-math.exp(-0.1))


def test_a_solve_after_which_an_unknown_object_changes():
    def f(k, system):
        y = solve(lambda t, y: -(system.matrix @ y) * k, np.ones(2))
        system.matrix.data *= 2
        return y.sum()

    with pytest.raises(tp.TranspileError, match="has changed since the solve"):
        tp.grad(f)(0.1, SimpleNamespace(matrix=sparse.csr_array(np.eye(2))))


WORK = np.zeros(1)


@tp.custom_vjp
def buffered_exp(a):
    return np.exp(a)


def exp_into_work(a):
    np.exp(a, out=WORK)
    return WORK.copy(), {"slope": WORK}


buffered_exp.defvjp(exp_into_work, lambda saved, g: (g * saved["slope"],))


def test_a_rule_saves_a_work_array_that_its_next_call_overwrites():
    gradient = tp.grad(lambda x: buffered_exp(buffered_exp(x)).sum())
    np.testing.assert_allclose(gradient(np.zeros(1)), [np.e])
