"""Checks of a plain function of one array against finite differences and a loop."""

import numpy as np
import pytest

import transpile as tp

# The rows take different paths through most programs, and stay away from ties and integers.
POINTS = np.array([[0.31, -1.27, 0.83, 1.94], [-0.58, 0.45, 2.13, -1.61], [1.42, 0.69, 0.17, 1.11]])
X = POINTS[0]


def slope(f, x, direction, step=1e-6):
    return (f(x + step * direction) - f(x - step * direction)) / (2 * step)


def differences(f, x):
    basis = np.eye(x.size).reshape(x.size, *x.shape)
    return np.reshape([slope(f, x, e) for e in basis], x.shape)


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=2e-5, atol=1e-7 * np.max(np.abs(expected)))


def check_grad(f, points):
    g = tp.value_and_grad(f)
    for x in points:
        value, gradient = g(x.copy())
        np.testing.assert_allclose(value, f(x.copy()), rtol=1e-9)
        close(gradient, differences(f, x))


def check_jvp(f, points):
    for x in points:
        direction = np.cos(np.arange(x.size)).reshape(x.shape)
        value, tangent = tp.jvp(f, (x.copy(),), (direction,))
        np.testing.assert_allclose(value, f(x.copy()), rtol=1e-9)
        close(tangent, slope(f, x, direction))


def check_vmap(f, points):
    np.testing.assert_allclose(tp.vmap(f)(points.copy()), [f(x.copy()) for x in points], rtol=1e-9)


def check_vmap_grad(f, points):
    for gradient, x in zip(tp.vmap(tp.grad(f))(points.copy()), points):
        close(gradient, differences(f, x))


def check_jit_grad(f, points):
    g = tp.jit(tp.grad(f))
    for x in points:
        close(g(x.copy()), differences(f, x))


_MODES = [
    pytest.param(check_grad, id="grad"),
    pytest.param(check_jvp, id="jvp", marks=pytest.mark.slow),
    pytest.param(check_vmap, id="vmap", marks=pytest.mark.slow),
    pytest.param(check_vmap_grad, id="vmap_grad", marks=pytest.mark.slow),
]
every_mode = pytest.mark.parametrize("check", _MODES)


class Programs(list):
    """The functions of a test module, collected by using this as a decorator."""

    def __call__(self, function):
        self.append(function)
        return function

    def each(self):
        return pytest.mark.parametrize("program", self, ids=lambda f: f.__name__)


def right_or_refused(f):
    try:
        check_grad(f, POINTS)
    except tp.TranspileError as error:
        assert f.__code__.co_filename.rpartition("/")[2] in str(error)
