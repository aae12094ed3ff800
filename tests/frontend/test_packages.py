"""The source of installed packages, which gets last resorts that the user's code does not."""

import math

import numpy as np
import pytest
from scipy import signal, stats

import transpile as tp
from programs import small_package
from support.python_checks import POINTS, X, check_grad, close, differences, every_mode
from transpile import packages
from transpile.frontend.model import dtypes

WITH_CONSTANT = np.column_stack([np.ones(4), np.arange(4.0)])
WITHOUT_CONSTANT = WITH_CONSTANT + np.eye(4, 2)


@pytest.fixture(autouse=True)
def installed(monkeypatch):
    folders = (*packages._installed_folders(), small_package.__file__)
    monkeypatch.setattr(packages, "_installed_folders", lambda: folders)


@every_mode
@pytest.mark.parametrize("program", small_package.PROGRAMS, ids=lambda f: f.__name__)
def test_program(program, check):
    check(lambda x: program(x), POINTS)


@every_mode
def test_changed_set_of_constants_picks_a_namespace(check):
    check(lambda x: small_package.by_backend(x, X), POINTS)


def test_code_for_fixed_sizes_serves_only_those():
    check_grad(lambda x: small_package.labelled(x), [X, X[:2], X[:3], X])


def test_code_for_held_data_notices_a_change_in_place():
    design = WITH_CONSTANT.copy()

    def score(y):
        return small_package.Fit(design, y).score()

    gradient = tp.grad(score)
    for contents in (WITH_CONSTANT, WITHOUT_CONSTANT, WITH_CONSTANT):
        design[:] = contents
        close(gradient(X), differences(score, X))


def test_code_for_data_in_an_argument_serves_only_that():
    gradient = tp.grad(lambda y, design: small_package.Fit(design, y).score())
    close(gradient(X, WITH_CONSTANT), 2 * (X - X.mean()))
    close(gradient(X, WITHOUT_CONSTANT), 2 * X)


def test_view_of_an_array_whose_shape_was_assigned_is_refused():
    with pytest.raises(tp.TranspileError, match="may be the same object"):
        tp.grad(small_package.reshaped_beside_a_view)(X)


def test_fault_inside_a_package_is_a_refusal_at_its_line(monkeypatch):
    monkeypatch.delenv("TRANSPILE_VERIFY", raising=False)
    monkeypatch.setattr(dtypes, "is_opaque", lambda x: int(None))
    with pytest.raises(tp.TranspileError, match=r"(?s)in viewed.*fault of its own"):
        tp.grad(lambda x: small_package.viewed(x) + 1)(X)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: stats.gennorm(1 + x[0] ** 2, scale=2.0).cdf(x).sum(),
        lambda x: stats.exponweib.logpdf(x**2, 1 + x[0] ** 2, 2.0, scale=1 + x[1] ** 2).sum(),
        lambda x: stats.boltzmann.logpmf(2, x[0] ** 2, 9),
    ],
    ids=["frozen", "continuous", "discrete"],
)
def test_distribution_without_a_definition_is_read(f):
    check_grad(f, POINTS)


def test_vmap_of_a_kept_call_with_unlike_results():
    cutoffs = np.array([0.2, 0.3])
    found = tp.vmap(lambda cutoff: signal.butter(2, cutoff, output="zpk"))(cutoffs)
    wanted = zip(*(signal.butter(2, cutoff, output="zpk") for cutoff in cutoffs))
    for part, rows in zip(found, wanted, strict=True):
        np.testing.assert_allclose(part, np.array(rows), strict=True)


def test_recursion_through_its_own_derivative_is_refused():
    @tp.grad
    def power(x):
        return x * x if x < 1 else power(x / 2) * x

    with pytest.raises(tp.TranspileError, match="calls its own derivative"):
        power(5.0)


def test_wrapper_that_replaces_the_argument_at_a_captured_position():
    def doubling(f, position):
        def wrapped(*args):
            args = list(args)
            args[position] = 2 * args[position]
            return f(*args)

        return wrapped

    form = doubling(lambda v, m: v @ m @ v, 1)
    close(tp.grad(form)(np.array([1.0, 2.0]), np.eye(2)), [4.0, 8.0])


class Lazy:
    def wrap(self, f, scale):
        __scale = scale

        def wrapper(*args, __power=2):
            return __scale * f(*args) ** __power

        return wrapper


def test_private_names_of_parameters_and_cells():
    check_grad(Lazy().wrap(np.sum, 3.0), POINTS)


def test_arrays_of_text_and_of_records_beside_the_arithmetic():
    record = np.dtype([("count", "i4"), ("scale", "f8", (2,))])

    def f(x):
        header, modes = np.zeros((), record), np.array(["S"] * len(x))
        header["count"] = len(modes)
        return np.sum(x**2) * header["count"]

    check_grad(f, POINTS)


def test_item_of_an_array_that_may_be_complex():
    check_grad(lambda x: np.sort(np.roots([1, x[0], -5]).real).item(0), POINTS)


@every_mode
def test_remainders_and_exponents_of_python_floats(check):
    def f(x):
        mantissa, exponent = math.frexp(x[2])
        parts = math.remainder(7 * x[0], x[1]) + math.modf(x[3])[0] * math.remainder(5.0, 2.0)
        return parts**2 + math.ldexp(mantissa, 2) * exponent

    check(f, POINTS)
