"""SciPy's solvers with many parameters or unknowns, against closed forms."""

import tracemalloc

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from scipy import integrate, optimize

import transpile as tp

slow = pytest.mark.slow
N = 20
LAPLACIAN = 30 * (np.eye(N, k=1) + np.eye(N, k=-1) - 2 * np.eye(N))
RATES, START = 1 + np.sin(np.arange(N)), np.cos(np.arange(N))
TIMES = np.array([0.0, 0.01, 0.3, 1.0])
WEIGHTS = np.sin(np.arange(N * len(TIMES))).reshape(N, -1)


def exact(rates, start):
    states = [scipy.linalg.expm(t * (LAPLACIAN - np.diag(rates))) @ start for t in TIMES]
    return np.sum(WEIGHTS * np.transpose(states))


def slopes_by_complex_steps(f, x):
    return [f(x + 1e-30j * e).imag * 1e30 for e in np.eye(len(x))]


def solved(rates, start, method):
    def slope(t, y):
        return LAPLACIAN @ y - rates * y

    if method == "odeint":
        return np.sum(WEIGHTS * integrate.odeint(slope, start, TIMES, tfirst=True).T)
    found = integrate.solve_ivp(slope, (0, 1), start, method, TIMES, rtol=1e-8, atol=1e-10)
    return np.sum(WEIGHTS * found.y)


@pytest.mark.parametrize(
    "method", ["BDF", *(pytest.param(m, marks=slow) for m in ("RK45", "DOP853", "LSODA", "odeint"))]
)
def test_the_adjoint_of_many_parameters(method):
    by_rates, by_start = tp.grad(solved, (0, 1))(RATES, START, method)
    assert_allclose(by_rates, slopes_by_complex_steps(lambda r: exact(r, START), RATES), atol=2e-7)
    assert_allclose(by_start, slopes_by_complex_steps(lambda y: exact(RATES, y), START), atol=1e-6)


@slow
@pytest.mark.parametrize("method", ["RK45", "Radau"])
def test_one_direction_among_many_parameters_to_second_order(method):
    def along(h):
        return exact(RATES + h * START + 1e-30j * START, START).imag * 1e30

    def f(rates):
        return solved(rates, START, method)

    assert_allclose(tp.jvp(f, (RATES,), (START,))[1], along(0), atol=1e-7)
    assert_allclose(tp.hvp(f)(RATES, START) @ START, (along(1e-4) - along(-1e-4)) / 2e-4, atol=1e-6)


@slow
@pytest.mark.parametrize("method", ["RK45", "BDF"])
@pytest.mark.parametrize("sign", [1, -1])
def test_many_forces_on_a_state_at_rest(method, sign):
    frequencies = np.arange(1.0, 31.0)

    def end(forces, t0):
        def slope(t, y):
            return forces @ np.cos(frequencies * t) - sign * y

        return integrate.solve_ivp(slope, (t0, sign * 2), [0.0], method, rtol=1e-7).y[0, -1]

    waves = np.cos(2 * frequencies) + frequencies * np.sin(2 * frequencies) - np.exp(-2)
    found = tp.grad(end, (0, 1))
    assert_allclose(found(np.zeros(30), 0.0)[0], sign * waves / (1 + frequencies**2), atol=2e-6)
    assert_allclose(found(np.ones(30), 0.0)[1], -30 * np.exp(-2), rtol=1e-5)


@slow
def test_a_root_of_a_sparse_system_takes_memory_like_its_jacobian():
    n = 3000

    def total(load):
        def residual(u):
            padded = np.concatenate([[0.0], u, [0.0]])
            return 3 * u - padded[:-2] - padded[2:] + 0.1 * u**3 - load

        return np.sum(optimize.root(residual, np.zeros_like(load), method="df-sane", tol=1e-12).x)

    g, load = tp.grad(total), np.full(n, 1.1)
    g(load)
    tracemalloc.start()
    found = g(load)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(found[50:-50], 1 / 1.3, rtol=1e-8)  # far from the ends u is 1
    assert peak < n * n


@slow
def test_a_sparse_minimum_within_bounds():
    def best(target):
        def energy(u):
            return np.sum((u - target) ** 2) + 0.1 * np.sum(np.diff(u) ** 2)

        bounds = optimize.Bounds(0, np.inf)
        return optimize.minimize(energy, np.ones_like(target), bounds=bounds, tol=1e-12).x

    target = np.concatenate([np.ones(60), -np.ones(60)])
    slopes = tp.jvp(best, (target,), (np.ones(120),))[1]
    assert_allclose(slopes[:40], 1, rtol=1e-8)
    assert_allclose(slopes[60:], 0, atol=1e-12)
