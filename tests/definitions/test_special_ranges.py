"""The derivatives of special functions far from the middle of their range, against mpmath."""

import itertools

import numpy as np
import pytest
from scipy import special

import transpile as tp

mp = pytest.importorskip("mpmath")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def upper_gamma(a, x):
    return mp.gammainc(a, x, regularized=True) if x > a else -mp.gammainc(a, 0, x, regularized=True)


def lower_beta(a, b, x):
    mirrored = x > a / (a + b)
    a, b, x = (b, a, 1 - x) if mirrored else (a, b, x)
    return (-1 if mirrored else 1) * mp.betainc(a, b, 0, x, regularized=True)


def student(df, t):
    return -mp.sign(t) * mp.betainc(df / 2, 0.5, 0, df / (df + t**2), regularized=True) / 2


def voigt(x, sigma, gamma):
    z = (x + 1j * gamma) / (sigma * mp.sqrt(2))
    return (mp.exp(-(z**2)) * mp.erfc(-1j * z)).real / (sigma * mp.sqrt(2 * mp.pi))


def grid(*axes):
    return list(itertools.product(*axes))


# The reference may differ from the function by a constant on each side, to keep its digits.
CASES = {
    special.gammaincc: (
        upper_gamma,
        [*grid([1e-3, 0.3, 4.5, 60.5], [1e-9, 0.02, 1.1, 55, 300]), (1e4 + 0.5, 1.01e4)],
    ),
    special.betainc: (
        lower_beta,
        grid([0.01, 2.3, 150.5], [0.02, 1.5, 90.5], [1e-2, 0.6, 0.999]),
    ),
    special.stdtr: (student, grid([0.3, 4.5, 200.5], [-40, -1.5, 1e-3, 3])),
    special.kv: (mp.besselk, grid([-2.2, 0.01, 1.5, 20.5], [1e-6, 0.3, 9, 400])),
    special.ellipkinc: (mp.ellipf, grid([-7, 0.01, np.pi / 2, 2], [-30, 1e-9, 0.6, 0.9999])),
    special.ellipeinc: (mp.ellipe, [*grid([-7, 0.3, np.pi / 2], [-30, 0.6]), (0.5, 3)]),
    special.elliprd: (mp.elliprd, [(1, 1, 1), (1e-6, 2, 1e5), (1e9, 3e8, 2e9)]),
    special.elliprj: (mp.elliprj, [(1, 1, 1, 1), (1e-3, 2, 50, 0.1)]),
    special.elliprc: (mp.elliprc, [(1, 1), (0.1, 30), (2, -3)]),
    special.zeta: (mp.zeta, grid([1.001, 2.5, 40], [0.01, 1, 7.5])),
    special.voigt_profile: (voigt, grid([0.1, 6, 9.9, 10.1, 3e3], [1], [1e-4, 0.5, 30])),
}


@pytest.mark.slow
@pytest.mark.parametrize("function", CASES, ids=lambda f: f.__name__)
def test_gradient_and_hessian(function):
    reference, points = CASES[function]
    gradient, hessian = tp.grad(lambda p: function(*p)), tp.hessian(lambda p: function(*p))
    steps = np.eye(len(points[0]), dtype=int)
    for point in np.array(points, float):
        with mp.workdps(30):
            first = [float(mp.diff(reference, point, k).real) for k in steps.tolist()]
            orders = (steps[:, None] + steps).reshape(-1, len(steps)).tolist()
            second = np.array([float(mp.diff(reference, point, k).real) for k in orders])
        np.testing.assert_allclose(gradient(point), first, rtol=1e-9, err_msg=str(point))
        floor = 1e-12 * abs(second).max()
        np.testing.assert_allclose(hessian(point).ravel(), second, 1e-7, floor, err_msg=str(point))


def masked_matern(nu):
    r = np.array([0.0, 1.0])
    return np.sum(np.where(r > 0, special.kv(nu, nu * r), 1))


EXACT = {
    "Legendre at the pole": (lambda x: special.lpmv(0, 3, x) + special.lpmv(2, 3, x), 1.0, 6 - 30),
    "a negative degree": (lambda x: special.eval_legendre(-3, x), 0.5, 1.5),
    "the degree 0": (lambda x: np.sum(special.eval_jacobi(np.arange(2), 0, 0, x)), 0.3, 1),
    "a Lorentzian": (lambda x: special.voigt_profile(x, 0.0, 1.0), 1.0, -0.5 / np.pi),
    "the sine integral at 0": (lambda x: special.sici(x)[0], 0.0, 1),
    "the middle of t": (lambda df: special.stdtr(df, 0.0), 3.0, 0),
    "a masked pole": (masked_matern, 1.5, float(mp.diff(lambda v: mp.besselk(v, v), 1.5))),
}


@pytest.mark.parametrize("name", EXACT)
def test_special_points(name):
    function, x, slope = EXACT[name]
    np.testing.assert_allclose(tp.grad(function)(x), slope, rtol=1e-12)
