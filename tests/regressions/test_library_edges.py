"""NumPy's and SciPy's functions at the ends of their ranges, and with unusual arguments."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import interpolate, ndimage, sparse, special, stats

import transpile as tp
from support.python_checks import check_grad

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

LINKS = np.array([[0, 1.0, 0], [2, 0, 0], [0, 0, 0]])
DISTANCES = np.array([[0, 1.0, 2], [1, 0, 4], [2, 4, 0]])
COUNTS = np.arange(4)


def random_walk(x):
    weights = sparse.csr_matrix(x[0] * LINKS + x[1] * LINKS**2)
    return (sparse.diags(1 / np.asarray(weights.sum(1)).ravel()) @ weights).sum() * x[2]


def shared_with_coo(x):
    matrix = sparse.csr_matrix((x, ([0, 1, 2], [1, 2, 0])))
    entries = matrix.tocoo()
    entries.data *= 2
    return matrix.sum()


def filled_by_toarray(x):
    out = np.zeros((3, 3))
    sparse.csr_matrix(LINKS).toarray(None, out)
    return x @ out @ x


def filled_with_distances(x):
    out = np.zeros(3)
    ndimage.distance_transform_edt([0, 1, 1], return_distances=True, distances=out)
    return x @ out


@pytest.mark.parametrize(
    "f",
    [
        random_walk,
        shared_with_coo,
        filled_by_toarray,
        filled_with_distances,
        lambda x: sparse.csr_matrix(x[0] * LINKS).multiply(1 / DISTANCES).sum(),
        lambda x: np.sum(sparse.csr_matrix(x[0] * LINKS) @ np.array([1, 2, np.nan])),
        lambda x: np.interp(800.0, [1000, 850, 700], x),
        lambda x: np.sum(special.binom(x[0], COUNTS)),
        lambda x: np.sum(special.binom(2, x + 1)),
        lambda x: np.sum(special.rgamma(2 - x)),
        lambda x: special.poch(-x[0], x[2]),
        lambda x: interpolate.BSpline([0, 0, 0, 1, 2, 4, 4, 4, 4], np.tile(x, 2), 2)(4.0) + x[0],
        lambda x: np.sum(ndimage.laplace(np.outer(x, x), mode=["wrap", "nearest"]) ** 2),
        lambda x: np.sum(ndimage.uniform_filter(np.outer(x, x), size=(3, 0)) ** 2),
        lambda x: np.sum(np.poly1d(x).deriv().coeffs),
        lambda x: np.polyadd(np.poly1d(x), [1, 2])(2.0) * np.polymul(np.poly1d(x), x)(0.5),
        lambda x: np.sum(np.piecewise(x, np.array([x < 1.5, x > 2.5]), [np.sin, np.cos])),
        lambda x: np.roll(np.outer(x, x**2), (1,), axis=(0, 1))[0, 1],
        lambda x: np.sum(np.take(x, [])) + x[0],
    ],
)
def test_as_the_library(f):
    check_grad(f, [np.array([1.0, 2, 3])])


@pytest.mark.parametrize(
    ("f", "at", "slope"),
    [
        (lambda p: COUNTS @ stats.binom.pmf(COUNTS, 3, p), 0.0, 3),
        (lambda p: COUNTS @ stats.binom.pmf(COUNTS, 3, p), 1.0, 3),
        (lambda mu: stats.poisson.pmf(1, mu), 0.0, 1),
        (lambda p: stats.bernoulli.pmf(1, p), 0.0, 1),
        (lambda p: stats.geom.pmf(2, p), 1.0, -1),
        (lambda p: stats.nbinom.pmf(1, 2, p), 1.0, -2),
    ],
)
def test_a_probability_that_vanishes_at_a_bound_has_a_slope(f, at, slope):
    assert_allclose(tp.grad(f)(at), slope)


def test_a_sparse_row_is_not_taken_for_a_whole_matrix():
    with pytest.raises(tp.TranspileError, match="broadcast"):
        tp.grad(lambda x: sparse.csr_matrix(x[None]).multiply(np.ones((3, 3))).sum())(np.ones(3))
