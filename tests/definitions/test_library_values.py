"""Awkward calls whose value, error and derivative must be those of NumPy and SciPy."""

import functools
import math
import tracemalloc
import warnings

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose
from scipy import integrate, interpolate, linalg, ndimage, signal, sparse, special, stats
from scipy.spatial import distance

import transpile as tp
from support.one_point import check_batch, check_gradient, check_jit, differences

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
X = np.array([1.3, -2.2, 3.7])
BATCH = np.stack([X, 0.7 * X + 0.1])
GAPPED = np.array([[1.0, np.nan], [1.0, 2.0]])
log_density = stats.norm.logpdf


def check_value(f, x, rtol=1e-9, atol=0.0):
    """Beside a derivative it is the library's own. In a batch it is that of our definition."""
    x = np.asarray(x)
    assert_allclose(tp.jvp(f, (x,), (np.ones_like(x),))[0], f(x), rtol, atol)
    assert_allclose(tp.vmap(f)(x[None])[0], f(x), rtol, atol)


def test_numpy_code_calls_the_library_and_a_batch_does_not():
    def f(x):
        return np.sum(stats.gamma.logpdf(slope := np.gradient(x), 2.0) ** 2 * slope)

    plain, batched = tp.source(tp.grad(f), X**2), tp.source(tp.vmap(tp.grad(f)), BATCH**2)
    for call in (" = np.gradient(x)", "scipy.stats.gamma.logpdf("):
        assert call in plain
        assert call not in batched


def test_a_custom_rule_may_apply_a_linear_model_to_its_tangent():
    f = tp.custom_jvp(lambda x: np.gradient(x))
    f.defjvp(lambda primals, tangents: (f(*primals), np.gradient(*tangents)))
    check_gradient(lambda x: np.sum(f(x) ** 2), X)


def test_an_argument_that_the_library_may_overwrite_is_kept():
    value, _ = tp.value_and_grad(lambda x: np.median(x, overwrite_input=True) + x[0])(X)
    assert value == np.median(X) + X[0]


def test_a_subclass_of_a_distribution_is_not_taken_for_its_base():
    class Wide(type(stats.norm)):
        def _pdf(self, x):
            return np.exp(-abs(x)) / 2

    wide = Wide(name="wide")
    assert tp.grad(lambda x: wide.pdf(x))(1.0) == pytest.approx(-np.exp(-1) / 2)


def test_an_interp1d_spline_through_a_gap():
    curve = interpolate.interp1d(np.arange(6.0), [5, 7, np.nan, 6, 8, 9], "cubic")
    check_value(lambda x: curve(x), [0.5, 4.5])


def test_polyfit_over_calendar_years():
    years = np.arange(1960.0, 2024)
    y = 400 + 0.01 * np.random.default_rng(0).normal(size=64)
    check_value(lambda y: np.polyval(np.polyfit(years, y, 5), years), y, 0, 2e-5)


def test_the_characteristic_polynomial_of_a_stiff_matrix():
    a = np.diag([1e-3, 1e-2, 0.1, 1, 10, 100, 1e3])
    check_value(lambda a: np.poly(a), a, 1e-6)


def test_zero_roots_come_last():
    check_value(lambda p: np.roots(np.append(p, [0, 0])), [0.6, 0.5, 1.5])


def test_a_distribution_with_its_own_support():
    half = type(stats.norm)(a=0.0, name="half")
    check_value(lambda x: half.pdf(x), [-1.0, 1.0])


def test_the_density_of_t_with_very_many_degrees_of_freedom():
    check_value(lambda df: stats.t.logpdf(1.0, df), 6e14, 1e-6)


def test_logsumexp_with_one_dominant_term():
    pytest.importorskip("scipy", minversion="1.15")
    check_value(lambda a: special.logsumexp(a), [0.0, -40.0])


def test_the_norm_of_scipy_does_not_overflow():
    check_value(lambda x: linalg.norm(x), np.array([3e20, 4e20], np.float32), 1e-6)


def test_interp_at_a_knot_beside_a_gap():
    knots = np.arange(4.0)
    check_value(lambda y: np.interp([0.0, 1.0], knots, y), [1, 2, np.nan, 4])


def test_interp_on_a_table_that_starts_at_minus_infinity():
    check_value(lambda x: np.interp(x, [-np.inf, 0, 1], [1.0, 1.0, 2.0]), -0.5)


def test_a_gap_stays_local_in_resample_poly():
    x = np.where(np.arange(200) == 5, np.nan, 1.0)
    check_value(lambda x: signal.resample_poly(x, 1, 2)[50:], x)


def test_simpson_with_a_repeated_abscissa():
    x = np.array([0.0, 1, 2, 2, 3, 4, 5])
    check_value(lambda y: integrate.simpson(y, x=x), np.arange(7.0))


def test_a_cosine_distance_is_not_negative():
    a = np.random.default_rng(1).normal(size=(20, 4))
    check_value(lambda a: np.sqrt(np.diag(distance.cdist(a, 3 * a, "cosine"))), a, 0, 1e-7)


def test_t_with_infinite_degrees_of_freedom():
    check_value(lambda x: stats.t.logpdf(x, np.inf), 0.5)


def test_a_far_upper_quantile():
    check_value(lambda q: stats.johnsonsu.isf(q, 2.5, 2.2), 1e-18)


def test_average_with_weights_for_transposed_axes():
    w = np.arange(6.0).reshape(3, 2)
    check_value(lambda a: np.average(a, (1, 0), w), np.arange(6.0).reshape(2, 3))


def test_check_finite_false_lets_the_unused_corners_be_nan():
    bands = np.array([[np.nan, 1, 1], [4, 4, 4], [1, 1, np.nan]])
    check_value(lambda b: linalg.solve_banded((1, 1), bands, b, check_finite=False), np.ones(3))


def test_gaussian_laplace_along_some_axes():
    pytest.importorskip("scipy", minversion="1.15")
    a = np.arange(20.0).reshape(5, 4) ** 2
    check_value(lambda a: ndimage.gaussian_laplace(a, 1.0, axes=(1,)), a)


def test_a_multivariate_normal_in_one_dimension():
    check_value(lambda x: stats.multivariate_normal.pdf(x, [1.0], [[2.0]]), np.arange(3.0))


def test_the_condition_number_of_a_singular_matrix():
    with warnings.catch_warnings(action="ignore"):
        check_value(lambda a: np.linalg.cond(a, 1), np.diag([1.0, 0.0]))


def test_the_density_of_vonmises_line():
    check_value(lambda x: stats.vonmises_line.pdf(x, 2.0), 0.5)


def test_a_frozen_multivariate_t():
    frozen = stats.multivariate_t([1.0, 2.0], np.eye(2), df=4)
    check_value(lambda x: frozen.logpdf(x), np.zeros(2))


def test_check_finite_reaches_the_handler():

    def f(x):
        try:
            y = linalg.solve(np.diag(x) * np.inf, x)
        except ValueError:
            y = x
        return np.sum(y)

    with np.errstate(all="ignore"):
        check_gradient(f, X)


def test_solveh_banded_rejects_an_indefinite_matrix():
    bands = np.array([[0.0, 5, 5], [1, 1, 1]])
    with pytest.raises(np.linalg.LinAlgError):
        tp.value_and_grad(lambda a: linalg.solveh_banded(a, np.ones(3)).sum())(bands)


def test_first_matrix_power_is_the_matrix_itself():

    def f(x):
        a = np.outer(x, x)
        np.linalg.matrix_power(a, 1)[0, 0] = 0
        return np.sum(a)

    check_gradient(f, X)


def test_mean_of_nanosecond_timestamps():
    times = 1_700_000_000 * 10**9 + np.arange(10) * 10**9
    assert_allclose(tp.grad(lambda w: w * np.mean(times))(1.0), np.mean(times))


def test_convolve_does_not_multiply_its_padding():
    with np.errstate(all="ignore"):
        check_batch(lambda x: np.convolve(x, [np.inf, 1, 1], "same"), BATCH)


def test_fsum_is_exact():
    check_jit(lambda a: math.fsum(a), np.array([1e16, 1, -1e16]))


def test_density_of_one_point_in_a_matrix_is_a_number():
    density = tp.jit(lambda x: stats.multivariate_normal.logpdf(x, np.zeros(2), np.eye(2)))
    assert np.shape(density(np.ones((1, 2)))) == ()


def test_empty_batch_keeps_the_shape_of_an_example():
    assert tp.vmap(lambda a: np.linalg.eigvals(a))(np.zeros((0, 3, 3))).shape == (0, 3)


def test_f_distribution_far_in_the_tail():
    check_gradient(lambda d: stats.f.logsf(6e17, 29.0, d), 1.0)


def test_gradient_of_a_half_precision_bias():
    rows = np.zeros((5000, 2), np.float16)
    assert_allclose(tp.grad(lambda b: np.sum(rows + b))(np.zeros(2, np.float16)), 5000)


def test_entropy_with_an_impossible_outcome():
    with np.errstate(all="ignore"):
        check_gradient(lambda x: stats.entropy(x * [0, 1, 1]), np.array([1.0, 2.0, 3.0]))


def test_normal_cdf_at_infinite_bin_edges_in_forward_mode():

    def f(scale):
        return np.sum(stats.norm.cdf([-np.inf, 1.0, np.inf], 0.5, scale))

    with np.errstate(all="ignore"):
        assert_allclose(tp.jvp(f, (2.0,), (1.0,))[1], differences(f, 2.0), rtol=1e-5)


def test_adding_zero_clears_a_negative_zero():
    check_gradient(lambda x: np.sum(np.sqrt(np.conj(x + 0j) + 0).imag), X)


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="NumPy itself raises")
def test_clip_of_unsigned_integers_with_a_negative_bound():
    check_batch(lambda a: np.clip(a, -1, 300), np.array([[200, 3]], np.uint8))


@pytest.mark.parametrize(
    "f",
    [
        stats.norm.logpdf,
        stats.norm(0.0, 1.0).logpdf,
        functools.partial(stats.norm.logpdf, scale=1.0),
        lambda x: log_density(x),
        lambda x, density=stats.norm.logpdf: density(x),
    ],
    ids=["direct", "frozen", "partial", "global", "default"],
)
def test_distribution_method_held_as_a_function(f):
    assert_allclose(tp.grad(f)(0.3), -0.3)


def test_entropy_of_a_multivariate_normal():
    gradient = tp.grad(lambda v: stats.multivariate_normal.entropy(np.zeros(2), np.diag(v)))
    assert_allclose(gradient(np.array([2.0, 5.0])), [0.25, 0.1])


def test_multivariate_normal_with_a_constant_singular_covariance():

    def f(t):
        point, covariance = np.array([t, 0.0]), np.diag([2.0, 0.0])
        return stats.multivariate_normal.logpdf(point, np.zeros(2), covariance, allow_singular=True)

    assert_allclose(tp.grad(f)(0.6), -0.3)


@pytest.mark.parametrize("power", [-0.2, 0.3])
def test_the_slope_of_boxcox_with_a_zero_in_the_data(power):
    check_gradient(lambda p: np.sum(np.exp(special.boxcox(np.arange(3.0), p))), power)


def test_the_principal_value_of_elliprj():
    check_gradient(lambda v: special.elliprj(*v), np.array([1.0, 2.0, 3.0, -1.0]))


def test_roots_beside_those_that_are_zero():
    check_gradient(lambda p: np.sum(abs(np.roots(np.append(p, [0, 0]))[:2])), X)


def test_the_slope_of_a_stiff_characteristic_polynomial():
    w = np.array([1e-3, 1e-2, 0.1, 1, 10, 100, 1e3])
    assert_allclose(tp.grad(lambda w: np.poly(np.diag(w))[-1])(w), -1 / w)


@pytest.mark.parametrize(
    ("f", "shape"),
    [
        (lambda a: distance.cdist(a, a[::-1] + 1), (300, 300)),
        (lambda a: distance.pdist(a, "cityblock"), (300, 300)),
        (lambda c: linalg.solve_toeplitz(np.append(1e4, c[1:]), c), (2000,)),
    ],
    ids=["cdist", "pdist", "solve_toeplitz"],
)
def test_a_gradient_holds_no_array_far_larger_than_its_function_does(f, shape, rng):
    x, gradient = rng.random(shape), tp.grad(lambda x: np.sum(f(x) ** 2))
    gradient(x[:2])
    tracemalloc.start()
    gradient(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 * (x.nbytes + f(x).nbytes)


def test_sliding_windows_see_later_writes():

    def f(x):
        y = np.zeros(5)
        y[:2] = x[:2]
        windows = sliding_window_view(y, 2)
        for i in range(3):
            y[i + 2] = windows[i] @ x[1:]
        return y[-1]

    check_gradient(f, X)


@pytest.mark.parametrize(
    "f",
    [
        lambda w: np.nansum(GAPPED @ w),
        lambda w: np.nansum(np.einsum("ij,j->i", GAPPED, w)),
        lambda w: np.nanmean(np.convolve([1, 2, np.nan, 3, 4], w, "valid")),
        lambda w: np.nansum(np.prod(GAPPED * w, axis=1)),
    ],
    ids=["matmul", "einsum", "convolve", "prod"],
)
def test_row_that_is_thrown_away_adds_nothing(f):
    check_gradient(f, np.array([1.0, 2.0]))


def test_sigmoid_written_out_for_a_large_negative_input():
    with np.errstate(all="ignore"):
        check_gradient(lambda x: 1 / (1 + np.exp(-x)), -800.0)


def test_a_sigmoid_written_out_in_forward_mode():
    assert tp.jvp(lambda x: 1 / (1 + np.exp(-x)) ** 2, (-800.0,), (1.0,))[1] == 0


def test_a_gap_that_is_used_spoils_the_gradient():
    gradient = tp.grad(lambda w, kept: np.sum((GAPPED @ w)[kept]))
    assert_allclose(gradient(np.ones(2), np.array([False, True])), [1, 2])
    assert np.isnan(gradient(np.ones(2), np.array([True, True]))[1])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) >= "2.5.0", reason="NumPy has dropped it")
def test_cross_in_the_plane():
    check_gradient(lambda x: np.cross(x, x**2) + np.sum(np.cross(x, X) ** 2), X[:2])


@pytest.mark.filterwarnings("ignore::scipy.sparse.linalg.MatrixRankWarning")
def test_spsolve_of_a_singular_matrix_gives_nans():
    check_value(lambda d: sparse.linalg.spsolve(sparse.diags(d, format="csc"), X), [1.0, 0.0, 2.0])


@pytest.mark.parametrize("function", [np.linalg.norm, np.gradient, np.nansum, np.nan_to_num])
def test_numpy_does_not_take_bfloat16_for_a_float(function):
    x = np.array([1, np.nan, 2, 4, 3], ml_dtypes.bfloat16)
    found, expected = tp.vmap(function)(x[None])[0], function(x)
    assert found.dtype == expected.dtype
    assert_allclose(found.astype(float), expected.astype(float))


def test_a_pullback_is_unaffected_by_a_write_to_a_sparse_matrix():
    matrix = sparse.csr_array(np.eye(3))
    _, pullback = tp.vjp(lambda x: matrix @ x**2, X)
    matrix.data *= 2
    assert_allclose(pullback(np.ones(3))[0], 2 * X)


def test_a_correlation_keeps_its_digits_at_a_large_offset():
    x, y = 1e12 + np.array([0.3, -1.2, 0.8, 1.9]), np.array([1.0, 0.2, -0.4, 0.3])
    r, _ = tp.value_and_grad(lambda x: stats.pearsonr(x, y).statistic)(x)
    assert_allclose(r, np.corrcoef(x - 1e12, y)[0, 1], rtol=1e-12)


@pytest.mark.parametrize(
    "function", [ndimage.gaussian_laplace, ndimage.gaussian_gradient_magnitude]
)
def test_gaussian_derivatives_with_a_mode_for_each_axis(function, rng):
    check_value(lambda a: function(a, 1.0, mode=("wrap", "nearest")), rng.normal(size=(5, 6)))


def test_a_grid_gives_nan_at_a_point_that_has_one():
    def f(points):
        grid = [np.arange(2.0)] * 2
        return interpolate.interpn(grid, np.eye(2), points, bounds_error=False, fill_value=0)

    points = np.array([[[np.nan, 5.0], [0.5, 0.25]]])
    assert_allclose(tp.vmap(f)(points), [[np.nan, 0.5]])
