"""SciPy's and NumPy's objects, where the transformed function makes them or lets them out."""

import numpy as np
import pytest
from numpy.polynomial import Polynomial, polynomial
from scipy import interpolate, signal, stats
from scipy.spatial.transform import Rotation

import transpile as tp
from support.op_table.checks import check_modes

KNOTS = np.linspace(0, 3, 7)
VALUES = np.cos(2 * KNOTS)


def test_a_member_with_no_rule_runs_on_constants():
    def f(x):
        spline = interpolate.CubicSpline(KNOTS, VALUES)
        assert isinstance(spline, interpolate.PPoly)
        return spline(x) * spline.roots(extrapolate=False)[0]

    check_modes(f, (np.array(0.7),), 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "f",
    [
        lambda y: interpolate.CubicSpline(KNOTS, y).roots()[0],
        lambda y: interpolate.UnivariateSpline(KNOTS, y, s=0.5)(1.0),
        lambda y: Rotation.from_rotvec(y[:6].reshape(2, 3)).mean().magnitude(),
        lambda y: (Polynomial(y) // Polynomial([1, 1]))(2.0),
        lambda y: signal.cheby1(2, y[0], 0.3)[0][0],
    ],
)
def test_a_member_with_no_rule_is_refused_on_differentiated_data(f):
    with pytest.raises(tp.TranspileError, match="test_stand_ins"):
        tp.grad(f)(VALUES)


@pytest.mark.slow
def test_an_object_that_is_returned_is_real():
    spline = tp.jit(lambda y: interpolate.PchipInterpolator(KNOTS, y))(VALUES)
    assert type(spline) is interpolate.PchipInterpolator
    np.testing.assert_allclose(spline(0.7), interpolate.pchip_interpolate(KNOTS, VALUES, 0.7))


class Doubled(interpolate.CubicSpline):
    def __call__(self, x):
        return 2 * super().__call__(x)


def test_the_method_of_a_subclass_is_not_mistaken_for_the_library_s():
    doubled = Doubled(KNOTS, VALUES)
    with pytest.raises(tp.TranspileError):
        tp.grad(lambda x: doubled(x))(0.7)


@pytest.mark.parametrize("cls", [np.poly1d, Polynomial])
def test_coefficients_that_are_zero_have_a_derivative(cls):
    slopes = tp.grad(lambda c: cls(c)(2.0))(np.zeros(3))
    np.testing.assert_array_equal(np.sort(slopes), [1, 2, 4])


@pytest.mark.slow
def test_rotations_are_smooth_at_the_identity():
    def round_trip(v):
        return Rotation.from_matrix(Rotation.from_rotvec(v).as_matrix()).as_rotvec()

    np.testing.assert_allclose(tp.jacrev(round_trip)(np.zeros(3)), np.eye(3), atol=1e-14)


def test_an_element_read_with_an_ellipsis_survives_a_write():
    def f(x):
        a = np.ones(3) * x
        a[..., 1] = x[0] ** 2
        return np.sum(a**2)

    check_modes(f, (np.array([0.5, 2.0, 3.0]),), 1e-6)


def test_a_write_to_a_global_object_is_not_hidden_from_its_methods():
    grid = interpolate.RegularGridInterpolator((KNOTS,), VALUES.copy())

    def f(x):
        grid.values[:] = 5.0
        return grid([1.2])[0] * x

    with pytest.raises(tp.TranspileError, match="is written to"):
        tp.grad(f)(1.0)


def test_a_tuple_of_one_array_of_indices():
    slopes = tp.grad(lambda x: len(signal.argrelmax(x)[0]) * x[0])(np.array([0.0, 1, 0, 1, 0]))
    assert slopes[0] == 2


def poly1d_shares_its_coefficients(x):
    c = 1 * x
    p = np.poly1d(c)
    c[1] = 5.0
    p.coeffs[2] *= x[0]
    return p(2.0)


def a_series_is_given_coefficients(x):
    p = Polynomial([1.0])
    p.coef = 1 * x
    p.coef[0] = 3.0
    return p(2.0)


def a_system_shares_its_matrices(x):
    a = -x[0] * np.eye(2)
    system = signal.StateSpace(a, np.ones((2, 1)), np.ones((1, 2)), np.zeros((1, 1)))
    a[0, 1] = x[1]
    return system.step(T=KNOTS)[1]


def freezing_keeps_the_covariance_and_shares_the_mean(x):
    mean, cov = 1 * x[:2], x[0] * np.eye(2)
    frozen = stats.multivariate_normal(mean, cov)
    mean += 1
    cov += np.eye(2)
    return frozen.logpdf(x[2:])


def a_density_estimate_ignores_an_assigned_covariance(x):
    kde = stats.gaussian_kde(x)
    kde.covariance = 4 * kde.covariance
    return kde(1.0)


def a_derivative_has_its_own_coefficients(x):
    spline = interpolate.CubicSpline(KNOTS[:4], x)
    same = spline.derivative(0)
    spline.c[:] = 0
    return same(0.3)


def zeros_at_the_top_are_dropped(x):
    a, b = np.append(x[:2], 1), np.append(x[2:], 1)
    p = Polynomial(a) - Polynomial(b)
    return polynomial.polysub(a, b), polynomial.polymul(a, [1, 0]), p.coef, p.degree() * p(2.0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "f",
    [
        poly1d_shares_its_coefficients,
        a_series_is_given_coefficients,
        a_system_shares_its_matrices,
        freezing_keeps_the_covariance_and_shares_the_mean,
        a_density_estimate_ignores_an_assigned_covariance,
        a_derivative_has_its_own_coefficients,
    ],
)
def test_state_is_kept_as_the_library_keeps_it(f):
    check_modes(f, (np.array([0.7, 1.3, 0.4, 2.0]),), 1e-6)


def test_a_dropped_coefficient_must_not_move():
    """Forward mode sees that it does not. Reverse mode cannot."""
    f, x, v = zeros_at_the_top_are_dropped, np.array([0.7, 1.3, 0.4, 2.0]), np.arange(4.0)
    for slope, after, before in zip(tp.jvp(f, (x,), (v,))[1], f(x + 1e-3 * v), f(x - 1e-3 * v)):
        np.testing.assert_allclose(slope, (after - before) / 2e-3, atol=1e-9)
    with pytest.raises(RuntimeError, match="drops it along with its derivative"):
        tp.grad(lambda x: np.sum(f(x)[0]))(x)


@pytest.mark.parametrize("transform", [tp.grad, tp.jacfwd])
def test_the_derivative_of_a_dropped_coefficient_is_not_zero(transform):
    c = np.array([1.0, 0.0])
    through_objects = transform(lambda c: (Polynomial(c) * Polynomial([1, 1]))(2.0))
    np.testing.assert_array_equal(through_objects(c), [3, 6])
    through_arrays = transform(lambda c: np.polyval(np.polymul(c[::-1], [1, 1]), 2.0))
    with pytest.raises(RuntimeError, match="derivative"):
        through_arrays(c)


def writes_to_a_member_with_no_rule(x):
    system = signal.lti([1.0], [1.0, 1, 2])
    system.num[0] = 3.0
    return signal.lsim(system, x * KNOTS, KNOTS)[1][-1]


def assigns_the_mean(x):
    frozen = stats.multivariate_normal(np.zeros(2), np.eye(2))
    frozen.mean = x * np.ones(2)
    return frozen.logpdf(np.ones(2))


def scales_a_member_with_no_rule(x):
    system = signal.lti([1.0], [1.0, 1, 2])
    numerator = system.num
    numerator *= 3.0
    return signal.lsim(system, x * KNOTS, KNOTS)[1][-1]


def writes_to_values_that_a_spline_may_share(x):
    y = x * VALUES
    spline = interpolate.make_interp_spline(KNOTS, y, 1)
    y[1] = 0
    return spline(0.3)


@pytest.mark.parametrize(
    "f",
    [
        writes_to_a_member_with_no_rule,
        scales_a_member_with_no_rule,
        writes_to_values_that_a_spline_may_share,
        assigns_the_mean,
    ],
)
def test_a_change_is_not_lost(f):
    with pytest.raises(tp.TranspileError, match="test_stand_ins"):
        tp.grad(f)(0.5)


def test_a_frozen_distribution_leaves_as_scipys_own():
    def f(x):
        frozen = stats.multivariate_normal(x, np.eye(2))
        return frozen.logpdf(np.ones(2)), frozen

    x = np.zeros(2)
    assert tp.grad(f, has_aux=True)(x)[1].logpdf(np.ones(2)) == f(x)[0]
