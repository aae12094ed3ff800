"""Far tails, equal eigenvalues, and smooth points that are written with a kink."""

import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose

import transpile as tp

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
both_modes = pytest.mark.parametrize("jac", [tp.jacrev, tp.jacfwd], ids=["rev", "fwd"])
all_modes = pytest.mark.parametrize(
    "jac", [tp.jacrev, tp.jacfwd, lambda f: tp.jit(tp.jacrev(f))], ids=["rev", "fwd", "jit"]
)


def central(f, x, h=1e-6):
    x = np.asarray(x, float)
    steps = h * np.eye(x.size).reshape(x.size, *x.shape)
    columns = np.stack([(np.asarray(f(x + s)) - f(x - s)) / (2 * h) for s in steps], axis=-1)
    return columns.reshape(columns.shape[:-1] + x.shape)


def right_or_refused(compute, expected, **tolerances):
    """Accept the true derivative or a deliberate error, but no other number."""
    try:
        found = compute()
    except (tp.TranspileError, RuntimeError):
        return
    assert_allclose(found, expected, **tolerances)


def turned(values, seed=0):
    """A symmetric matrix with these eigenvalues, in a basis that is not the standard one."""
    q = np.linalg.qr(np.random.default_rng(seed).normal(size=(len(values),) * 2))[0]
    return (q * values) @ q.T


WEIGHTS = np.array([[0.3, -1.1, 0.6], [0.9, 0.4, -0.7], [0.2, 1.3, -0.5]])


@all_modes
def test_tanh_slope_in_the_tail(jac):
    x = np.array([10.0, 18.0, 25.0])
    assert_allclose(jac(lambda x: np.sum(np.tanh(x)))(x), np.cosh(x) ** -2.0, rtol=1e-6)


@all_modes
def test_expit_slope_is_even(jac):
    x = np.array([-40.0, 30.0, 40.0])
    found = jac(lambda x: np.sum(scipy.special.expit(x)))(x)
    assert_allclose(found, 0.25 / np.cosh(x / 2) ** 2, rtol=1e-6)


@all_modes
@pytest.mark.parametrize("x", [np.float32(-1e9), 1e17])
def test_logaddexp_of_equal_huge_numbers(jac, x):
    assert_allclose(jac(lambda x: np.logaddexp(x, x))(x), 1.0, rtol=1e-6)


@both_modes
def test_normal_logcdf_deep_in_the_tail(jac):
    x = np.array([-50.0, -1e4, -1e9])
    found = jac(lambda x: np.sum(scipy.stats.norm.logcdf(x)))(x)
    assert_allclose(found, -x - 1 / x + 2 / x**3, rtol=1e-8)


def test_hessian_of_a_gaussian_kernel_of_a_distance_at_zero():

    def kernel(x, y):
        distance = np.linalg.norm(x - y)
        return np.exp(-0.5 * (distance / 2.0) ** 2)

    assert_allclose(tp.hessian(kernel)(np.ones(2), np.ones(2)), -np.eye(2) / 4)


def test_hessian_of_a_p_norm_penalty_at_zero():

    def penalty(x, p=2):
        return np.sum(np.abs(x) ** p)

    assert_allclose(tp.hessian(penalty)(np.zeros(2)), 2 * np.eye(2))


def test_hand_written_softplus_curvature_at_zero():
    second = tp.grad(tp.grad(lambda z: np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))))
    right_or_refused(lambda: second(0.0), 0.25)


def root_by_eigh(a):
    values, vectors = np.linalg.eigh((a + a.T) / 2)
    return np.sum(WEIGHTS * ((vectors * np.sqrt(values)) @ vectors.T))


@both_modes
def test_matrix_root_by_eigh_where_eigenvalues_agree_to_rounding(jac):
    a = turned([2.0, 2.0, 5.0])
    right_or_refused(lambda: jac(root_by_eigh)(a), central(root_by_eigh, a), atol=1e-7)


@both_modes
def test_matrix_root_by_eigh_at_the_identity(jac):
    assert_allclose(jac(root_by_eigh)(np.eye(3)), (WEIGHTS + WEIGHTS.T) / 4, atol=1e-9)


@pytest.mark.parametrize("c", [np.eye(3), turned([1.0, 1.0, 2.0])], ids=["rest", "uniaxial"])
def test_stiffness_from_principal_stretches(c):

    def energy(c):
        return np.sum(np.linalg.eigvalsh((c + c.T) / 2) ** 2)

    v = WEIGHTS + WEIGHTS.T
    assert_allclose(tp.hvp(energy)(c, v), 2 * v, atol=1e-8)


def test_a_sum_that_starts_from_zero_clears_the_sign_of_zero():
    def angle(rows):
        total = 0
        for row in rows:
            total = total + row
        return np.arctan2(total, -1.0)

    rows = -np.zeros((2, 1))
    assert tp.jit(angle)(rows) == angle(rows) == np.pi
    assert tp.value_and_grad(lambda x: np.arctan2(0 + x, -1.0))(-0.0)[0] == np.pi
