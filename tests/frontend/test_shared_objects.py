"""Writes and stores reach the very arrays that they do in Python."""

import functools
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose

import transpile as tp

X = np.array([0.3, 0.7, 1.1])


def test_a_write_to_an_item_that_the_data_picks():
    rows, step = [np.zeros(3), np.zeros(3)], 2

    def f(x):
        if x[0] < 0:
            rows[0] = 2 * x
        rows[step % 2][1] += 5.0
        return x[0]

    tp.grad(f)(X)
    assert_allclose(rows, [[0, 5, 0], [0, 0, 0]])


def test_a_method_of_an_array_that_a_branch_has_stored_twice():
    rows = [np.zeros(3), np.zeros(3)]

    def f(x):
        if x[0] > 0:
            rows[0] = rows[1] = np.cumsum(x)
        rows[1].fill(4.0)
        return x[0]

    tp.grad(f)(X)
    assert rows[0] is rows[1] and np.all(rows[0] == 4)


def test_a_gradient_reads_an_array_of_rank_0_as_it_was():
    level = np.array(1.5)

    def f(x):
        total = np.sum(x * level)
        np.add(level, 1.0, out=level)
        return total

    assert_allclose(tp.grad(f)(X), 1.5)
    _, pullback = tp.vjp(lambda x, a: x * a, X, level)
    level += 1
    assert_allclose(pullback(np.ones(3))[0], 2.5)


def test_jit_returns_the_very_item_of_a_list():
    rows = [np.zeros(3), np.ones(3)]
    assert tp.jit(lambda rows, k: rows[k])(rows, 1) is rows[1]


def test_a_stored_row_is_a_view_of_the_batch():
    log, batch = [], np.zeros((2, 3))

    def f(x):
        x += 1
        log.append(x)
        return x.sum()

    assert_allclose(tp.vmap(f)(batch), 3)
    batch *= 2
    assert_allclose(log, np.full((2, 3), 2))


@pytest.mark.parametrize("convert", [np.asarray, np.ravel, np.atleast_1d])
@pytest.mark.parametrize("transform", [tp.jit, tp.grad])
def test_a_write_to_an_array_from_unread_code(transform, convert):
    held = np.zeros(3)
    get = eval("lambda: held", {"held": held})

    def f(x):
        a = convert(get())
        a[0] = 7.0
        return np.sum(a * x)

    transform(f)(X)
    assert held[0] == 7


def test_a_gradient_leaves_an_argument_that_a_growing_list_holds():
    rows, x = [np.zeros(3)], X.copy()

    def f(x):
        first = x[0] ** 2
        rows.append(x[::-1])
        rows[-1] *= 2
        return first

    assert_allclose(tp.grad(f)(x), [0.6, 0, 0])
    assert_allclose(x, X)


def test_jit_makes_no_write_that_follows_an_error_in_what_is_logged():
    log, state = [], types.SimpleNamespace(level=np.ones(3))

    def f(x):
        log.append(np.max(x[x > 5]))
        state.level *= 2

    with pytest.raises(ValueError):
        tp.jit(f)(X)
    assert not log and np.all(state.level == 1)


class Averager:
    def __init__(self):
        self.total = np.zeros(3)

    def __call__(self, x):
        self.total += x
        return np.sum(self.total**2)


@pytest.mark.parametrize(
    "bind",
    [lambda a: a, lambda a: a.__call__, lambda a: functools.partial(Averager.__call__, a)],
    ids=["callable", "method", "partial"],
)
@pytest.mark.parametrize(
    "slope",
    [
        lambda f: tp.grad(f)(X),
        lambda f: tp.jit(tp.grad(f))(X),
        lambda f: tp.jacfwd(f)(X),
        lambda f: tp.vjp(f, X)[1](1.0)[0],
    ],
    ids=["grad", "jit", "jacfwd", "vjp"],
)
def test_a_derivative_keeps_the_writes_to_what_the_function_holds(bind, slope):
    averager = Averager()
    for calls in (1, 2):
        assert_allclose(slope(bind(averager)), 2 * calls * X)
        assert_allclose(averager.total, calls * X)


def test_an_example_logs_one_array_in_every_iteration():
    log = []

    def f(x):
        doubled = 2 * x
        for _ in range(int(x[0])):
            log.append(doubled)
        return x[0]

    tp.vmap(f)(np.array([[2.0, 1.0], [1.0, 5.0], [3.0, 7.0]]))
    assert len(log) == 6
    assert len(set(map(id, log))) == 3


def test_a_method_that_writes_inside_try_is_batched():
    def f(x):
        averager = Averager()
        try:
            averager(x)
        except ValueError:
            return averager.total[0]
        return averager.total @ x

    assert_allclose(tp.vmap(f)(np.outer([1, 2], X)), [X @ X, 4 * X @ X])


def test_an_argument_that_a_handler_replaces_is_batched():
    def f(x, y):
        for row in [x, 2 * x]:
            try:
                row[1] = row[int(3 * row[2])]
                np.add.at(y, [0, 0, 2], row)
            except IndexError:
                y = y + row
        return y.sum()

    plain, batched = ([np.outer([0.2, 0.6, 1.0], X), np.ones((3, 3))] for _ in range(2))
    assert_allclose(tp.vmap(f)(*batched), [f(*example) for example in zip(*plain)])
    assert_allclose(batched, plain)


def test_a_handler_does_not_catch_a_refusal():
    clear = eval("lambda a: a.fill(0.0)")

    def f(x):
        y = 2 * x
        try:
            clear(y)
        except TypeError:
            return x[0]
        return x[1]

    with pytest.raises(tp.TranspileError, match="changed an argument") as caught:
        tp.grad(f)(X)
    assert isinstance(caught.value, TypeError)
    assert_allclose(tp.vmap(f)(np.outer([1, 2], X)), [0.7, 1.4])
