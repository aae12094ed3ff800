"""Ties, zeros, infinities and thrown-away elements, against closed forms."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from scipy import special, stats

import transpile as tp

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
INF, NAN = np.inf, np.nan
GAPS = np.array([1.0, NAN, 3.0])

CASES = {
    "maximum shares a tie": (lambda x: np.maximum(x[0], x[1]), [2, 2], [0.5, 0.5]),
    "min shares a tie": (lambda x: np.min(x), [1, 5, 1, 1], [1 / 3, 0, 1 / 3, 1 / 3]),
    "clip shares at its bounds": (
        lambda x: np.clip(x, 0, 1).sum(),
        [0, 1, 0.5, 2],
        [0.5, 0.5, 1, 0],
    ),
    "running maximum": (lambda x: np.maximum.accumulate(x).sum(), [1, 1, 0], [2, 1, 0]),
    "abs at 0": (lambda x: np.abs(x).sum(), [0, -1], [0, -1]),
    "hypot at 0": (lambda x: np.hypot(x[0], x[1]), [0, 0], [0, 0]),
    "norm at 0": (lambda x: np.linalg.norm(x) + np.linalg.norm(x, 3), [0, 0], [0, 0]),
    "matrix norms at 0": (
        lambda a: np.linalg.norm(a, 2) + np.linalg.norm(a, "nuc"),
        np.zeros((2, 2)),
        0,
    ),
    "std of equal numbers": (lambda x: np.std(x), [1, 1], [0, 0]),
    "power 0 at 0": (lambda x: np.sum(x ** np.arange(3)), [0, 0, 0], [0, 1, 0]),
    "0 to a power": (lambda y: np.sum(0.0**y), [0.5, 2], [0, 0]),
    "vander at 0": (lambda x: np.vander(x, 3).sum(), [0, 1], [1, 3]),
    "prod with a zero": (lambda x: np.prod(x), [2, 0, 3], [0, 6, 0]),
    "prod with two zeros": (lambda x: np.prod(x), [0, 0, 3], [0, 0, 0]),
    "prod that underflows": (lambda x: np.prod(x) * 1e200, [1e-200, 1e-200], [1, 1]),
    "cumprod with zeros": (lambda x: np.cumprod(x).sum(), [2, 0, 3, 0], [1, 8, 0, 0]),
    "singular det": (lambda a: np.linalg.det(a), [[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
    "det of zeros": (lambda a: np.linalg.det(a), np.zeros((3, 3)), 0),
    "logaddexp with -inf": (lambda x: np.logaddexp(x[0], x[1]), [-INF, 1], [0, 1]),
    "logsumexp with -inf": (lambda x: special.logsumexp(x), [-INF, 800, 800], [0, 0.5, 0.5]),
    "sinc at 0": (lambda x: np.sinc(x).sum(), [0], [0]),
    "i1 and j1 at 0": (lambda x: special.i1(x[0]) + special.j1(x[1]), [0, 0], [0.5, 0.5]),
    "xlogy at 0": (lambda y: special.xlogy(0, y).sum(), [0, 1], [0, 0]),
    "cholesky reads below": (lambda a: np.linalg.cholesky(a)[1, 0], np.eye(2), [[0, 0], [1, 0]]),
    "equal eigenvalues": (lambda a: np.linalg.eigh(a)[0].sum(), np.eye(2), np.eye(2)),
    "select": (lambda x: np.select([x > 0], [np.sqrt(x)], x).sum(), [-1, 0, 4], [1, 1, 0.25]),
    "nanmean": (lambda x: np.nanmean(x * GAPS), [1, 1, 1], [0.5, 0, 1.5]),
    "nanmax": (lambda x: np.nanmax(x * GAPS), [1, 1, 1], [0, 0, 3]),
    "nanstd": (lambda x: np.nanstd(x * GAPS), [1, 1, 1], [-0.5, 0, 1.5]),
    "nanmedian": (lambda x: np.nanmedian(x * GAPS), [1, 1, 1], [0.5, 0, 1.5]),
    "nan_to_num": (lambda x: np.nan_to_num(np.sqrt(x)).sum(), [-1, 4], [0, 0.25]),
    "triu": (lambda a: np.triu(np.sqrt(a), 1).sum(), [[0, 4], [0, 0]], [[0, 0.25], [0, 0]]),
    "trace": (lambda a: np.trace(np.sqrt(a)), 4 * np.eye(2), np.eye(2) / 4),
    "median": (lambda x: np.median(np.sqrt(x)), [0, 4, 9], [0, 0.25, 0]),
    "outside a support": (lambda s: np.sum(stats.gamma.pdf(-1.0, 2, scale=s)), [1], [0]),
    "interp at a knot": (lambda y: np.interp(2.0, [0, 1, 2], y), [5, 6, 7], [0, 0, 1]),
}


@pytest.mark.parametrize("name", CASES)
def test_slope(name):
    function, x, expected = CASES[name]
    x = np.array(x, float)
    np.testing.assert_allclose(tp.grad(function)(x), expected, atol=1e-12)
    slope = tp.jvp(function, (x,), (np.ones_like(x),))[1]
    np.testing.assert_allclose(slope, np.sum(expected), atol=1e-12)


def test_hessian_of_a_product_with_zeros():
    hessian = tp.hessian(np.prod)(np.array([0.0, 0.0, 3.0]))
    np.testing.assert_array_equal(hessian, [[0, 3, 0], [3, 0, 0], [0, 0, 0]])


def test_hessian_of_a_singular_determinant():
    hessian = tp.hessian(np.linalg.det)(np.zeros((2, 2))).reshape(4, 4)
    np.testing.assert_allclose(hessian, np.diag([1.0, -1, -1, 1])[::-1], atol=1e-15)


@pytest.mark.parametrize(
    "square",
    [
        lambda x: np.linalg.norm(x) ** 2,
        lambda x: np.square(np.linalg.norm(x)),
        lambda x: np.sum(np.abs(x) ** 2.0),
        lambda x: np.abs(x[0] + 1j * x[1]) ** 2,
        lambda x: np.hypot(x[0], x[1]) * np.hypot(x[0], x[1]),
    ],
)
def test_a_squared_length_is_smooth_at_zero(square):
    np.testing.assert_array_equal(tp.hessian(square)(np.zeros(2)), 2 * np.eye(2))


def test_curvature_of_sinc_at_zero():
    assert tp.grad(tp.grad(np.sinc))(0.0) == pytest.approx(-(np.pi**2) / 3)


def test_long_cumprod_that_underflows():
    x = np.full(3000, 0.5)
    gradient = tp.grad(lambda x: np.cumprod(x).sum())(x)
    np.testing.assert_allclose(gradient[:500], 2 * 0.5 ** np.arange(500))


def test_expm_with_a_large_cotangent():
    gradient = tp.grad(lambda a: 1e30 * np.trace(scipy.linalg.expm(a)))(np.diag([1.0, -2.0]))
    np.testing.assert_allclose(gradient, 1e30 * np.diag(np.exp([1, -2])), rtol=1e-13)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.pad(x, 1, lambda *args: None).sum(),
        lambda x: np.linalg.qr(x[:, None], "raw")[0].sum(),
        lambda x: special.jv(x, 1.0).sum(),
        lambda x: x.view(np.int64).view(float).sum(),
    ],
)
def test_what_is_not_handled_is_refused(function):
    with pytest.raises(tp.TranspileError, match="test_op_kinks.py"):
        tp.grad(function)(np.array([1.0, 2.0, 3.0]))


SHARED = scipy.sparse.csr_array(np.eye(2))


def changes_its_own(x):
    matrix = scipy.sparse.csr_array(np.eye(2))
    before = matrix @ x
    matrix[0, 0] = 5.0
    return np.sum(before + 10 * (matrix @ x))


def sets_an_element(x):
    before = SHARED @ x
    SHARED[0, 0] = 5.0
    return np.sum(before)


def scales_the_data(x):
    before = SHARED.T @ x
    SHARED.data[:] = 2.0
    return np.sum(before)


def test_a_sparse_matrix_that_is_changed_after_its_use():
    np.testing.assert_array_equal(tp.grad(changes_its_own)(np.ones(2)), [51, 11])


@pytest.mark.parametrize("function", [sets_an_element, scales_the_data])
def test_a_global_sparse_matrix_that_is_changed_after_its_use(function, monkeypatch):
    monkeypatch.setitem(globals(), "SHARED", scipy.sparse.csr_array(np.eye(2)))
    np.testing.assert_array_equal(tp.grad(function)(np.ones(2)), [1, 1])
    assert SHARED[0, 0] > 1
