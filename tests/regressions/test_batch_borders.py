"""Batches that share memory, ragged ones that are written to, and numbers that do not fit."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import transpile as tp


def writes_both(a, b):
    a[0] = 10.0
    b[-1] += 20.0
    return b[0]


def increments(x):
    x += 1
    return x.sum()


def centres(row, first):
    row -= first
    return row.sum()


@pytest.mark.parametrize(
    ("f", "arguments", "in_axes"),
    [
        (writes_both, lambda a: (a, a[:]), (0, 0)),
        (writes_both, lambda a: (a[1:], a[:-1]), (0, 0)),
        (centres, lambda a: (a, a[0]), (0, None)),
        (increments, lambda a: (sliding_window_view(a.ravel(), 2, writeable=True),), (0,)),
    ],
)
def test_examples_that_share_memory_run_in_turn(f, arguments, in_axes):
    mine, theirs = np.arange(6.0).reshape(3, 2), np.arange(6.0).reshape(3, 2)
    given = arguments(theirs)
    expected = [
        f(*(x if axis is None else x[k] for x, axis in zip(given, in_axes)))
        for k in range(len(given[0]))
    ]
    assert_array_equal(tp.vmap(f, in_axes)(*arguments(mine)), expected)
    assert_array_equal(mine, theirs)


@pytest.mark.parametrize("shared", [False, True])
def test_a_written_ragged_may_not_be_given_twice(shared):
    rows = tp.ragged([[1.0, 2.0], [3.0]])

    def f(a, b):
        a[0] = 10.0
        return b[0]

    with pytest.raises(tp.TranspileError, match="shares memory"):
        tp.vmap(f, (0, None))(rows, rows[0]) if shared else tp.vmap(f)(rows, rows)
    assert rows[0][0] == 1


@pytest.mark.parametrize("transform", [tp.grad, tp.jit])
def test_a_row_sees_what_a_batch_writes(transform):
    def f(w, rows):
        row = rows[0]
        tp.vmap(increments)(rows)
        return w * row.sum()

    assert transform(f)(1.0, tp.ragged([[1.0, 2.0], [3.0]])) == 5


def test_a_ragged_keeps_a_write_that_precedes_an_exception():
    def f(x):
        x[0] = 7.0
        if x[-1] > 4:
            raise ValueError("too large")
        return x[0]

    rows = tp.ragged([[2.0, 5.0]])
    with pytest.raises(ValueError, match="too large"):
        tp.vmap(f)(rows)
    assert rows[0][0] == 7


def test_a_sparsity_pattern_follows_a_ragged():
    def f(x, neighbours):
        return np.array([np.sum(x[row] ** 2) for row in neighbours])

    g, x = tp.jacobian(f, sparse=True), np.array([1.0, 2.0, 3.0])
    for rows in ([[0], [1, 2]], [[2], [0, 1]], [[0, 1], [2]]):
        expected = [[2 * v * (k in row) for k, v in enumerate(x)] for row in rows]
        assert_allclose(g(x, tp.ragged(rows)).toarray(), expected)


def stored(dtype, number):
    v = np.zeros(1, dtype)
    v[0] = number
    return v


@pytest.mark.parametrize(
    ("f", "error"),
    [
        (lambda u, k: u + int(k), OverflowError),
        (lambda u, k: np.uint8(int(k)), OverflowError),
        (lambda u, k: stored(np.uint8, int(k)), OverflowError),
        (lambda u, k: stored(int, k * np.nan), ValueError),
        (lambda u, k: stored(float, complex(k, 1)), TypeError),
    ],
)
def test_a_number_that_does_not_fit_its_dtype(f, error):
    u, k = np.array([1, 2], np.uint8), np.array([3, 300])
    with pytest.raises(error):
        f(u[1], k[1])
    with pytest.raises(error):
        tp.vmap(f)(u, k)


def test_a_large_unsigned_integer_does_not_turn_negative():
    g = tp.vmap(lambda u: int(u) / 2**64)
    assert g(np.array([2**62], np.uint64)) == 0.25
    with pytest.raises(OverflowError):
        g(np.array([2**63], np.uint64))


def test_a_ragged_product_does_not_broadcast():
    matrices = tp.ragged([np.ones((2, 1)), np.ones((1, 1))])
    with pytest.raises(ValueError):
        tp.vmap(lambda a, v: a @ v)(matrices, np.ones((2, 3)))
