"""Writes and stores reach the very arrays that they do in Python."""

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
