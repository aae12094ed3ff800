"""Libraries' objects, exceptions and classes that change while the function runs."""

import argparse
import functools
import math
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy import interpolate, optimize, sparse, stats
from scipy.spatial.transform import Rotation

import transpile as tp
from support.python_checks import close, differences

CHANGES = []


def given(make):
    def record(function):
        CHANGES.append(pytest.param(function, make, id=function.__name__))
        return function

    return record


@given(lambda: sparse.lil_array(np.ones((2, 2))))
def sparse_element(x, a):
    before = a @ x
    a[0, 1] = 4.0
    return before @ (a @ x)


@given(lambda: sparse.csr_array(np.ones((2, 2))))
def sparse_diagonal_in_a_loop(x, a):
    for k in range(3):
        x = np.sin(a.T @ x)
        a.setdiag(k + 2.0)
    return x.sum()


@given(lambda: stats.gaussian_kde([0.0, 1.0, 3.0]))
def bandwidth(x, density):
    before = density(x)
    density.set_bandwidth(2.0)
    return before @ density(x)


@given(lambda: interpolate.CubicSpline([-2, -1, 0.0], [0, 1, 0.0]))
def extended_spline(x, spline):
    spline.extend(np.ones((4, 1)), np.array([3.0]))
    return spline(x).sum()


@given(lambda: np.poly1d([1.0, 2.0, 3.0]))
def coefficients(x, polynomial):
    first = polynomial(x)
    polynomial[1] = 7.0
    second = polynomial(x)
    polynomial[3] = 5.0
    return np.sum(first * second * polynomial(x))


@given(lambda: pd.DataFrame({"a": [1.0, 2.0]}))
def columns(x, table):
    table["w"] = table["a"] * 2
    del table["a"]
    return x @ table.w.to_numpy() * (2 if hasattr(table, "a") else 3)


@given(lambda: optimize.OptimizeResult(a=1.0))
def item_as_attribute(x, result):
    result["c"] = 3.0
    return x.sum() * result.c


@given(lambda: argparse.Namespace(a=1.0))
def attribute_by_vars(x, options):
    vars(options).update(b=3.0)
    return x.sum() * getattr(options, "b", 1.0)


def with_transpose():
    a = sparse.csr_array([[1.0, 2.0], [0.0, 3.0]])
    return a, a.T


@given(with_transpose)
def stored_transpose(x, pair):
    before = pair[1] @ x
    pair[0][0, 1] = 9.0
    return before @ (pair[1] @ x)


def with_data():
    a = sparse.csr_array(np.eye(2))
    return a, a.data


@given(with_data)
def data_of_a_matrix(x, pair):
    before = pair[0] @ x
    pair[1][:] = 5.0
    return before @ (pair[0] @ x)


def with_field():
    records = np.ones(2, [("mass", float), ("charge", float)])
    return records, records["mass"]


@given(with_field)
def field_of_records(x, pair):
    before = pair[1] @ x
    pair[0]["mass"] *= 2
    return before + pair[1] @ x**2


@given(lambda: stats.norm(loc=1.0))
def keywords_of_a_distribution(x, distribution):
    distribution.kwds["loc"] = 3.0
    return distribution.logpdf(x).sum()


@given(lambda: Rotation.from_euler("z", [[0.0], [1.0]]))
def one_of_several_rotations(x, turns):
    before = turns.apply(np.append(x, 1))
    turns[0] = turns[1] * turns[1]
    return np.sum(before * turns.apply(np.append(x, 1)) ** 2)


class Failure(Exception):
    def __init__(self, state):
        self.state = state


@given(lambda: np.ones(2))
def write_through_an_exception(x, weights):
    try:
        raise Failure(weights)
    except Failure as failure:
        failure.state += 1
    return x @ weights


@given(lambda: 1.0)
def write_behind_an_exception(x, first):
    history = [first]
    try:
        raise ValueError(history)
    except ValueError as error:
        history.append(2.0)
        return x.sum() * len(error.args[0])


@given(lambda: None)
def exception_that_is_never_raised(x, _):
    weights = np.zeros(2)
    failure = Failure(weights)
    weights += 1
    return failure.state @ x


class Shown:
    count = 1.0

    def __repr__(self):
        self.count += 1
        return "shown"


@given(Shown)
def text_of_an_exception(x, shown):
    try:
        raise ValueError(shown)
    except ValueError as error:
        str(error)
    return x.sum() * shown.count


@pytest.mark.parametrize("f, make", CHANGES)
def test_a_change_is_seen(f, make):
    x = np.array([0.7, 1.2])
    value, gradient = tp.value_and_grad(f)(x, make())
    assert value == pytest.approx(f(x, make()), rel=1e-12)
    close(gradient, differences(lambda x: f(x, make()), x))
    assert tp.jit(f)(x, make()) == pytest.approx(value, rel=1e-12)


class Base:
    factor = property(lambda self: 2.0)
    static = staticmethod(lambda x: 2 * x)

    def method(self, x):
        return 2 * x


class Derived(Base):
    def method(self, x):
        return super().method(x)


def patched_property(x):
    with mock.patch.object(Base, "factor", property(lambda self: 7.0)):
        return Derived().factor * x


def patched_static(x):
    with mock.patch.object(Base, "static", abs):
        return Base.static(x)


def patched_method(x):
    with mock.patch.object(Base, "method", lambda self, x: 7 * x):
        return Derived().method(x)


def patched_sine(x):
    with mock.patch.object(np, "sin", np.cos):
        return np.sin(x)


def patched_pi(x):
    with mock.patch("math.pi", 3.0):
        return math.pi * x


@pytest.mark.parametrize(
    "f", [patched_property, patched_static, patched_method, patched_sine, patched_pi]
)
def test_a_patched_member_is_refused(f):
    with pytest.raises(tp.TranspileError, match="has replaced"):
        tp.grad(f)(1.0)
    assert tp.jit(f)(1.0) == f(1.0)


@pytest.mark.parametrize("make", [np.ones, lambda n: [1.0] * n], ids=["array", "list"])
def test_a_write_to_what_an_inner_cache_holds_is_not_lost(make):
    def f(x):
        buffer = functools.cache(lambda n: make(n))
        buffer(2)[0] += 1
        return x * buffer(2)[0]

    with pytest.raises(tp.TranspileError, match="memoised"):
        tp.grad(f)(1.0)
    assert tp.jit(f)(1.0) == 2


def test_a_view_is_taken_only_of_the_array_that_a_branch_stored():
    table = {"u": np.ones(3)}

    def f(x, y):
        if x[1] > 0:
            table["u"] = y = table["u"] + x
        table["w"] = y[:]
        return x, y

    for sign, expected in [(1, 2), (-1, 5)]:
        aux = tp.vjp(f, sign * np.ones(3), np.full(3, 5.0), has_aux=True)[2]
        np.testing.assert_array_equal([aux, table["w"]], np.full((2, 3), expected))


def logarithms(x, counts):
    out = np.zeros((len(x), 2))
    for i in range(len(x)):
        try:
            out[i, 0] = math.log(x[i])
            out[i + 1] = x[i]
            counts[i] = math.inf if x[i] > 1 else 3.0
        except (ValueError, IndexError, OverflowError):
            out[i, 1] -= x[i] ** 2
    return np.sum(out**2) * counts.sum()


def test_a_write_inside_try_fails_as_it_would_and_copies_no_array():
    def f(x):
        return logarithms(x, np.ones(len(x), int))

    x = np.array([0.5, -1.0, 2.0, 0.7, 0.9])
    value, gradient = tp.value_and_grad(f)(x)
    assert value == pytest.approx(f(x)) == tp.jit(f)(x)
    close(gradient, differences(f, x))
    assert not {"out.copy()", "counts.copy()"} & set(tp.source(tp.grad(f), x).split())


def test_an_array_of_unknown_type_keeps_its_dtype_under_augmented_assignment():
    box = argparse.Namespace()
    rows = [np.ones(3), np.ones(3, np.float32)]

    def f(x):
        chosen = np.where(x > 0, rows[-1], 0.25)
        chosen += rows[0] / 3
        rows.extend([rows[1]])
        box.chosen = chosen
        return x @ chosen

    gradient = tp.grad(f)(np.ones(3))
    assert box.chosen.dtype == np.float32
    np.testing.assert_array_equal(gradient, np.full(3, np.float32(4 / 3)))


class Recorder:
    """Its containers are left to Python, since they grow."""

    def __init__(self):
        self.rows, self.logs = [np.ones(2), np.ones(2)], [[1.0]]

    def row_changed_in_place(self, x):
        first = self.rows[0]
        self.rows[0] += x
        self.rows.extend([np.ones(2)])
        return np.sin(first) @ x

    def row_changed_in_an_earlier_turn(self, x):
        first, second, total = self.rows[0], self.rows[0], 0.0
        self.rows.extend([np.ones(2)])
        for _ in range(len(x)):
            total = total + np.sin(first) @ x
            second[0] = x[0]
        return total

    def log_read_back(self, x):
        log = self.logs[0]
        self.logs.extend([[]])
        log.append(x[0])
        return np.sum(np.asarray(log)) * x[1]

    def row_beside_a_log(self, x):
        first, log = self.rows[0], self.logs[0]
        self.rows.extend([np.ones(2)])
        self.logs.extend([[]])
        for _ in range(len(x)):
            x = np.sin(x * first)
            log.append(x[0])
        return x.sum()


@pytest.mark.parametrize("name", [name for name in vars(Recorder) if not name.startswith("_")])
def test_what_was_written_to_an_unknown_object_is_not_read_back_as_a_constant(name):
    f, x = getattr(Recorder, name), np.array([0.7, 1.2])
    close(tp.grad(f, 1)(Recorder(), x), differences(lambda x: f(Recorder(), x), x))


def test_a_write_by_way_of_an_unknown_list_is_not_missed():
    rows, state = [np.ones(2)], np.ones(2)

    def f(x):
        state[...] -= x
        rows.insert(0, state)
        rows[0][...] = x
        return state.sum()

    with pytest.raises(tp.TranspileError, match="test_changed_objects.py"):
        tp.grad(f)(np.ones(2))


SHARING = {
    "sparse": (lambda v: sparse.csr_array((v, [0, 1], [0, 1, 2])), lambda a: sum(a @ np.ones(2))),
    "table": (lambda v: pd.DataFrame({"u": v}, copy=False), lambda table: table.u.sum()),
}


@pytest.mark.parametrize("make, read", SHARING.values(), ids=SHARING)
def test_a_derivative_does_not_vanish_into_shared_memory(make, read):
    values = np.ones(2)
    holder = make(values)

    def f(x):
        values[:] = x
        return read(holder)

    assert tp.jit(f)(np.array([3.0, 4.0])) == 7
    with pytest.raises(tp.TranspileError, match="test_changed_objects.py"):
        tp.grad(f)(np.ones(2))


def test_error_settings_hold_under_jit():
    def f(x):
        old = np.seterr(all="raise")
        try:
            return np.log(x).sum()
        except FloatingPointError:
            return x @ x
        finally:
            np.seterr(**old)

    before = np.geterr()
    assert tp.jit(f)(np.array([1.0, -1.0])) == 2
    assert np.geterr() == before


def test_a_linear_operator_is_refused():
    operator = sparse.linalg.aslinearoperator(np.eye(2))
    with pytest.raises(tp.TranspileError, match="LinearOperator"):
        tp.grad(lambda x: np.sum(operator @ x))(np.ones(2))


def test_a_write_to_a_cached_array_under_vmap():
    weights = functools.cache(lambda n: np.ones(n))

    def f(x):
        w = weights(len(x))
        w[0] += 1
        return w @ x

    np.testing.assert_array_equal(tp.vmap(f)(np.ones((2, 2))), [3, 4])


def diagonals(k):
    data = np.ones((1, 2)) * k
    matrix = sparse.spdiags(data, [0], 2, 2)
    data[0, 0] = 5.0
    return np.sum(matrix @ np.ones(2))


def diagonal(k):
    matrix = sparse.diags(k * np.ones(2))
    matrix.diagonal()[0] = 5.0
    return np.sum(matrix @ np.ones(2))


def indices(k):
    columns = np.array([0, 1], np.int32)
    matrix = sparse.csr_array((k * np.ones(2), columns, np.arange(3, dtype=np.int32)))
    columns[:] = 0
    return np.sum(matrix @ np.array([1.0, 10.0]))


def points(k):
    places = np.array([[0.0], [1.0], [3.0]])
    surface = interpolate.RBFInterpolator(places, k * np.array([1.0, 3.0, 2.0]))
    places += 0.2
    return surface([[0.3]])[0]


@pytest.mark.parametrize("f", [diagonals, diagonal, indices, points])
def test_a_write_to_an_array_that_scipy_keeps_is_not_lost(f):
    with pytest.raises(tp.TranspileError, match="has been written to"):
        tp.grad(f)(1.0)
    if f is not diagonal:
        assert tp.jit(f)(1.0) == pytest.approx(f(1.0))


def test_the_diagonal_of_a_constant_matrix_is_written_to_only_if_it_is_a_copy():
    def f(x, matrix):
        scales = matrix.diagonal()
        scales[scales == 0] = 5.0
        return np.sum(matrix @ x / scales)

    matrix = sparse.diags([0.0, 2.0])
    np.testing.assert_array_equal(tp.grad(f)(np.ones(2), matrix.tocsr()), [0, 1])
    for call in (lambda: tp.grad(f)(np.ones(2), matrix), lambda: tp.jit(diagonal)(1.0)):
        with pytest.raises(tp.TranspileError, match="gives a view here"):
            call()


def test_such_an_array_may_be_filled_again_for_the_next_matrix():
    def f(x):
        data = np.ones((1, 2))
        for _ in range(len(x)):
            data[0] = np.sin(x)
            x = sparse.spdiags(data, [0], 2, 2) @ x
        return x.sum()

    x = np.array([0.7, 1.2])
    close(tp.grad(f)(x), differences(f, x))


def test_an_interpolant_that_keeps_its_values():
    def f(y):
        return interpolate.interp1d(np.arange(4.0), y, copy=False, assume_sorted=True)([1.3]).sum()

    close(tp.grad(f)(np.arange(4.0)), [0, 0.7, 0.3, 0])
