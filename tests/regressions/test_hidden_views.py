"""Views that unread code or the data picks, and tracebacks through helpers."""

import traceback

import numpy as np
import pytest
from numpy.testing import assert_allclose

import transpile as tp


def test_a_strided_view_that_would_miss_a_later_write_is_refused():

    def cubes(x):
        squares = np.zeros(3)
        window = np.lib.stride_tricks.as_strided(squares, (3,))
        squares[:] = x * x
        return np.sum(window * x)

    x = np.array([0.5, 1.0, 2.0])
    with pytest.raises(tp.TranspileError, match="may be the same object"):
        tp.grad(cubes)(x)


def test_a_traceback_under_vmap_reaches_the_helper_that_failed():

    def pick(row, column):
        return row[column]

    def doubled(row, column):
        return 2 * pick(row, column)

    with pytest.raises(IndexError) as caught:
        tp.vmap(doubled, (0, None))(np.ones((2, 3)), 7)
    assert "return row[column]" in "".join(traceback.format_exception(caught.value))


def test_a_gradient_leaves_an_argument_that_a_loop_writes_through_a_chosen_view():

    def damp(first, second, level):
        turn = 0
        while turn < 3 and level < 0.5:
            turn += 1
            chosen = [first, second[::-1]][turn % 2]
            chosen *= np.cos(second)

    def f(x, weights, levels):
        damp(weights[:], weights[:], levels[0])
        return np.sum(x * weights)

    weights = np.array([0.3, 0.5, 0.7])
    tp.grad(f)(np.ones(3), weights, np.zeros(2))
    assert_allclose(weights, [0.3, 0.5, 0.7])
