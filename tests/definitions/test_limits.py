"""Equal eigenvalues and singular values, and smooth points that are written with a kink."""

import math

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import transpile as tp
from support.differences import gradient

slow = pytest.mark.slow
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
WEIGHTS = np.array([[0.3, -1.1, 0.6], [0.9, 0.4, -0.7], [0.2, 1.3, -0.5]])
TALL = np.cos(np.arange(8.0) ** 2).reshape(4, 2)
EYE = np.eye(3)


def turned(*values):
    """A symmetric matrix with these eigenvalues, in a basis that is not the standard one."""
    q = np.linalg.qr(WEIGHTS)[0]
    return (q * np.array(values)) @ q.T


def of_matrix(g, a, eigh=np.linalg.eigh):
    values, vectors = eigh((a + a.T) / 2)
    return (vectors * g(values)) @ vectors.T


def root(a):
    return np.sum(WEIGHTS * of_matrix(np.sqrt, a))


def projector(a):
    lower = np.linalg.eigh(a + a.T)[1][:, :2]
    return np.sum(WEIGHTS * (lower @ lower.T))


def polar(a):
    u, _, vh = np.linalg.svd(a)
    return np.sum(WEIGHTS * (u @ vh))


def shrunk(a):
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return np.sum(np.sin(u @ np.diag(np.tanh(s)) @ vh + TALL))


def exponential(a):
    w, v = np.linalg.eig(a)
    return np.sum(WEIGHTS * np.real(v @ np.diag(np.exp(w)) @ np.linalg.inv(v)))


def modes(a):
    w, v = scipy.linalg.eigh(2 * EYE + 0 * a, a + a.T)
    return np.sum(WEIGHTS * ((v * np.cos(w)) @ v.T))


def spare(factor):
    def f(a):
        rest = factor(a)[0][:, 2:]
        return np.sum(rest @ rest.T * np.arange(16.0).reshape(4, 4))

    return f


def in_a_loop(a):
    total = 0.0
    while total < 5:
        total += 2 + root(a) ** 2
    return total


def ring(hopping):
    """A symmetry keeps the values equal, so even the twice-decomposed matrix has a derivative."""
    return root(of_matrix(np.exp, hopping[0] * (1 - EYE)))


@tp.custom_jvp
def cubed(a):
    return np.frombuffer((a**3).tobytes()).reshape(a.shape)


cubed.defjvp(lambda primals, tangents: (cubed(*primals), 3 * primals[0] ** 2 * tangents[0]))


def after_a_solver(a):
    return root(a * scipy.optimize.brentq(lambda x: x**3 - a[0, 1] - 2, 0, 2))


def phases(a):
    v = scipy.linalg.eig(a, EYE + 0.1 * WEIGHTS.T)[1]
    return np.sum(np.abs(v) ** 4)


SMOOTH = {
    "root": (root, turned(2, 2, 5)),
    "root at rest": (root, EYE),
    "nearly equal": (root, turned(2, 2 + 1e-9, 5)),
    "just apart": (root, turned(2, 2 + 1e-7, 5)),
    "logarithm whose cotangent is 0": (lambda a: of_matrix(np.log, a)[0, 1], EYE),
    "projector": (projector, turned(1, 1, 3)),
    "one vector beside a pair": (
        lambda a: np.sum(np.linalg.eigh(a)[1][:, -1] ** 4),
        turned(1, 1, 3),
    ),
    "polar": (polar, np.linalg.qr(WEIGHTS)[0]),
    "zero singular values": (shrunk, np.zeros((4, 2))),
    "rank one": (shrunk, np.outer([1.0, 0, 0, 2], [1.0, 0])),
    "scipy": (lambda a: of_matrix(np.exp, a, scipy.linalg.eigh)[0, 2], EYE),
    "generalised": (modes, turned(1, 1, 3)),
    "spare columns of svd": (spare(np.linalg.svd), TALL),
    "spare columns of qr": (spare(scipy.linalg.qr), TALL),
    "loop": (in_a_loop, EYE),
    "batch": (lambda a: np.sum(tp.vmap(root)(a)), np.stack([EYE, turned(1, 2, 3)])),
    "rules around it": (
        lambda a: np.sum(cubed(of_matrix(np.exp, cubed(a) + a) + WEIGHTS)),
        EYE / 2,
    ),
    "after a solver": (after_a_solver, EYE),
    "symmetry": (ring, np.array([0.7])),
    "phases": (phases, WEIGHTS - WEIGHTS.T + 0.2 * WEIGHTS),
}


@pytest.mark.parametrize("derivative", [tp.grad, pytest.param(tp.jacfwd, marks=slow)])
@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n in ("root", "polar") else slow) for n in SMOOTH]
)
def test_a_smooth_function_of_vectors_that_are_not_determined(name, derivative):
    f, a = SMOOTH[name]
    assert_allclose(derivative(f)(a), gradient(f, a), atol=2e-7)


@slow
def test_equal_values_of_a_general_matrix():
    assert_allclose(tp.grad(exponential)(0.5 * EYE), np.exp(0.5) * WEIGHTS)


@slow
def test_the_limit_is_taken_for_each_example_and_under_jit():
    batch = np.stack([EYE, turned(1, 2, 3), turned(2, 2, 5)])
    expected = [gradient(root, a) for a in batch]
    assert_allclose(tp.vmap(tp.grad(root))(batch), expected, atol=1e-7)
    assert_allclose(tp.jit(tp.grad(root))(EYE), expected[0], atol=1e-7)


@slow
def test_effects_happen_once_at_a_limit():
    def f(a, rng, seen):
        total = 0.0
        while len(seen) < 2:
            seen.append(1)
            total += rng.uniform() * root(a)
        return total

    rng, seen = np.random.default_rng(0), []
    draws = np.random.default_rng(0).uniform(size=3)
    assert_allclose(tp.grad(f)(EYE, rng, seen), draws[:2].sum() * (WEIGHTS + WEIGHTS.T) / 4)
    assert (seen, rng.uniform()) == ([1, 1], draws[2])


def hencky(c):
    return np.sum((of_matrix(np.log, c) - 0 * c) ** 2 * WEIGHTS**2)


NOT_FOUND = {
    "one vector of a pair": lambda: tp.grad(lambda a: np.linalg.eigh(a)[1][0, 0] ** 2)(
        turned(1, 1, 3)
    ),
    "a spare column": lambda: tp.jacfwd(lambda a: np.linalg.svd(a)[0])(TALL),
    "a defective matrix": lambda: tp.grad(lambda a: np.sum(np.linalg.eigvals(a).real ** 2))(
        np.triu(1 + 0 * EYE)
    ),
    "one limit after another": lambda: tp.grad(lambda a: root(of_matrix(np.sqrt, a)))(EYE),
    "second order": lambda: tp.hvp(hencky)(EYE, WEIGHTS),
    "third order at a kink": lambda: tp.grad(tp.grad(tp.grad(softplus)))(0.0),
}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=slow if k else ()) for k, n in enumerate(NOT_FOUND)]
)
def test_no_number_is_given_where_the_limit_cannot_be_found(name):
    with pytest.raises(RuntimeError, match="derivative"):
        NOT_FOUND[name]()


def along(f, x, v, step=1e-3):
    return (f(x + step * v) - 2 * f(x) + f(x - step * v)) / step**2


SPECTRAL = {
    "stretches at rest": (lambda c: np.sum(np.log(np.linalg.eigvalsh(c + c.T) / 2) ** 2), EYE),
    "uniaxial": (lambda c: np.sum(np.linalg.eigvalsh(c + c.T) ** 3), turned(1, 1, 2)),
    "largest": (lambda c: np.linalg.eigvalsh(c + c.T)[-1], turned(1, 1, 2)),
    "nuclear norm": (lambda a: np.linalg.norm(a, "nuc"), EYE),
    "vector beside a pair": (lambda a: np.sum(np.linalg.eigh(a + a.T + 1)[1][:, -1] ** 4), 0 * EYE),
    "projector": (projector, turned(1, 1, 3)),
}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=slow if k else ()) for k, n in enumerate(SPECTRAL)]
)
def test_curvature_at_equal_values(name):
    f, a = SPECTRAL[name]
    assert_allclose(np.sum(tp.hvp(f)(a, WEIGHTS) * WEIGHTS), along(f, a, WEIGHTS), rtol=1e-4)


def softplus(z):
    return np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))


def filled(x):
    lengths = np.zeros(len(x))
    for i in range(len(x)):
        lengths[i] = np.hypot(x[i], x[i - 1])
    return np.sum(np.cos(lengths))


def matern(x):
    r = np.linalg.norm(x) * 5**0.5
    return (1 + r + r * r / 3) * np.exp(-r)


def pairs(x):
    points = np.stack([x, 2 * x, x + 1])
    return np.sum(np.exp(-((np.linalg.norm(points[:, None] - points, axis=-1) / 2) ** 2)))


KINKED = {
    "kernel": lambda x: np.exp(-0.5 * (np.linalg.norm(x) / 2.0) ** 2),
    "power": lambda x, p=2: np.sum(np.abs(x) ** p),
    "cube": lambda x: np.sum(np.abs(x) ** 3 + x**2),
    "softplus": lambda x: np.sum(softplus(x)),
    "squared softplus of two scales": lambda x: np.sum(
        (np.maximum(-x, 0) + np.log1p(np.exp(-np.abs(3 * x))) / 3) ** 2
    ),
    "two lengths": lambda x: np.linalg.norm(x) * np.linalg.norm(2 * x),
    "log cosh": lambda x: np.sum(np.abs(x) + np.log1p(np.exp(-2 * np.abs(x)))),
    "product": lambda x: np.abs(x) @ np.abs(x),
    "complex": lambda x: np.cos(np.abs(x[0] + 1j * x[1])),
    "loop": filled,
    "matern": matern,
    "pairs": pairs,
    "math": lambda x: math.cos(math.hypot(x[0], x[1])) + math.cosh(math.fabs(x[2])),
    "extremes": lambda x: np.sum(
        np.maximum(x, 0) + np.log1p(np.exp(np.minimum(x, 0) - np.maximum(x, 0)))
    ),
    "both sides": lambda x: np.sum(np.maximum(x, 0) ** 2 + np.maximum(-x, 0) ** 2),
    "odd": lambda x: np.sum((np.sign(x) * np.log1p(np.abs(x))) ** 2),
    "deviation": lambda x: np.cosh(np.std(x)),
    "rotation": lambda x: Rotation.from_rotvec(x).magnitude() ** 2,
}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=slow if k > 3 else ()) for k, n in enumerate(KINKED)]
)
def test_curvature_at_a_smooth_point_that_is_written_with_a_kink(name):
    f, x, v = KINKED[name], np.zeros(3), WEIGHTS[0]
    assert_allclose(v @ tp.hessian(f)(x) @ v, along(f, x, v, 1e-5), rtol=1e-3)


@slow
@pytest.mark.parametrize("outer", [tp.grad, tp.jacfwd])
@pytest.mark.parametrize("inner", [tp.grad, tp.jacfwd])
def test_every_order_of_modes_at_a_kink(outer, inner):
    second = outer(inner(lambda z: softplus(z) * np.exp(z)))
    assert_allclose(second(0.0), np.log(2) + 1.25)


@slow
def test_a_length_that_stays_zero_does_no_harm_at_third_order():
    def f(x):
        points = np.stack([x, 3 * x])
        return np.sum(np.exp(-np.abs(points[:, None] - points)))

    assert_allclose(tp.grad(tp.grad(tp.grad(f)))(0.5), -16 / np.e)


@pytest.mark.parametrize(
    ("f", "slope"),
    [
        (lambda x: np.sign(x) * np.log1p(np.abs(x)), 1),
        (lambda x: -3 * np.sign(x) * np.minimum(np.abs(x), 2), -3),
        (lambda x: np.copysign(np.expm1(2 * np.abs(x)), x), 2),
        (lambda x: (1 + np.abs(x)) * np.sign(x), 0),
    ],
)
def test_an_odd_function_that_is_written_with_sign_and_abs(f, slope):
    x = np.array([-0.0, 0.0, -0.5, 0.3])
    value, found = tp.jvp(f, (x,), (np.ones(4),))
    assert_allclose(value, f(x))
    assert_allclose(found[:2], slope)
    assert_allclose(found[2:], (f(x + 1e-6) - f(x - 1e-6))[2:] / 2e-6, rtol=1e-7)


def test_a_true_kink_keeps_its_conventions():
    def f(x):
        return np.sum(np.abs(x)) + np.linalg.norm(x) + x @ x

    assert_allclose(tp.hessian(f)(np.zeros(2)), 2 * np.eye(2))
    assert "at_a_kink" not in tp.source(tp.hessian(lambda x: np.abs(np.sin(x)).sum()), np.ones(2))


@slow
@pytest.mark.parametrize(
    "solve",
    [
        lambda a: np.linalg.pinv(a, rcond=0.3) @ np.arange(3.0),
        lambda a: np.linalg.lstsq(a, np.arange(3.0), rcond=0.3)[0],
        lambda a: scipy.linalg.pinv(a, atol=0.8) @ np.arange(3.0),
    ],
)
def test_singular_values_that_are_cut_off_but_not_zero(solve):
    def f(a):
        return np.sum(solve(a))

    a = turned(0.3, 2, 3) + 0.1 * WEIGHTS
    assert_allclose(tp.grad(f)(a), gradient(f, a), atol=1e-7)
