"""Loops, recursion and lists that the reverse pass has to retrace, to second order."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import transpile as tp
from support.differences import gradient

X = np.array([0.3, -1.2, 0.8, 1.5, 0.1, -0.6, 0.9])


def backwards_with_a_stride_and_a_break(x):
    total = 1.0
    for i in reversed(range(1, len(x), 2)):
        total = total * np.cos(x[i]) + x[i - 1]
        if x[i] > 1:
            break
    for i in range(len(x) - 1, 0, -3):
        total *= x[i]
        if total < 0:
            break
    return total


def pairwise(x):
    if len(x) == 1:
        return x[0]
    half = len(x) // 2
    return np.sin(pairwise(x[:half])) * pairwise(x[half:]) + x[0]


def even(x, k):
    return x[0] if k == 0 else x[k] * odd(x, k - 1)


def odd(x, k):
    return x[1] if k == 0 else np.sin(x[k] + even(x, k - 1))


def mutual_recursion(x):
    return even(x, len(x) - 1)


def recursion_that_writes_to_a_shared_array(x):
    y, count = x.copy(), 0.0

    def visit(k):
        nonlocal count
        if k < len(y):
            y[k] *= np.cos(y[(k - 1) // 2])
            for child in (2 * k + 1, 2 * k + 2):
                visit(child)
            count += y[k] ** 2

    visit(0)
    return count * y.sum()


def recursion_inside_a_loop_inside_recursion(x):
    def paths(k):
        total = x[k]
        for j in range(k - 1):
            total = total + 0.3 * np.tanh(paths(j)) * x[j]
        return total

    return sum(paths(k) for k in range(len(x)))


def stack_of_pairs(x):
    stack, total = [(0, x[0])], 0.0
    while stack:
        k, weight = stack.pop()
        total += weight * x[k]
        if 2 * k + 2 < len(x):
            stack.append((2 * k + 1, np.sin(weight)))
            stack.append((2 * k + 2, weight * x[k]))
    return total


def table_of_lists(x):
    n = len(x)
    table = [[0.0] * n for _ in range(n)]
    for i in range(n):
        table[i][0] = x[i]
        for j in range(1, i + 1):
            table[i][j] = np.sin(table[i][j - 1]) * table[i - 1][j - 1]
    return table[n - 1][n - 1] + table[-1][1]


def rows_of_a_list_written_in_place(x):
    rows = [x * k for k in range(1, len(x))]
    for row in rows:
        row[0] = row[1] * row[2]
    rows[-1] += rows[0] ** 2
    return np.sum(np.array(rows) ** 2) / 100


def number_that_becomes_an_array(x):
    total = 0
    for v in x:
        if v > 0:
            total = total + v * x
    return np.sum(np.sin(total))


def array_that_grows(x):
    y = x[:1]
    while len(y) < len(x):
        y = np.append(np.sin(y), y.sum() * x[len(y)])
    return y @ x


def constant_changed_after_its_use(x):
    weights, index, total = np.ones(len(x)), np.arange(len(x)), 0.0
    for k in range(3):
        total += np.sum(weights * x[index] ** 2)
        weights[k] = 5.0
        index[k] = 6 - k
    return total


def size_from_a_list_built_under_tests_that_fold(x):
    q = np.array([0.1, 0.2])
    for _ in range(3):
        frames = [np.identity(2)]
        for length, angle in zip((x[0], x[1]), q):
            frames.append(frames[-1] * length * angle)
        q += np.sum(x[2] * np.ones(len(np.array(frames)) - 1))
    return q @ x[:2]


def size_of_an_array_that_the_first_step_may_stretch(x):
    states = [np.full(len(x), x[0]), np.full(len(x), x[1])]
    while states[0][0] ** 2 < 50:
        for k in range(2):
            bands = np.zeros((2, states[k].size))
            bands[0] = 1.5 + np.sin(x[1:].sum()) ** 2
            states[k] = (bands[0] + np.diff(np.append(x, 0)) ** 2) * states[k]
    return np.log(np.sum(states[0] ** 2 + states[1] ** 2))


PROGRAMS = [
    size_from_a_list_built_under_tests_that_fold,
    size_of_an_array_that_the_first_step_may_stretch,
    backwards_with_a_stride_and_a_break,
    pairwise,
    mutual_recursion,
    recursion_that_writes_to_a_shared_array,
    recursion_inside_a_loop_inside_recursion,
    stack_of_pairs,
    table_of_lists,
    rows_of_a_list_written_in_place,
    number_that_becomes_an_array,
    array_that_grows,
    constant_changed_after_its_use,
]
V = np.cos(np.arange(7.0))


@pytest.mark.parametrize("f", PROGRAMS)
def test_first_order(f):
    for x in (X, -np.abs(X)):
        expected = gradient(f, x)
        assert_allclose(tp.grad(f)(x), expected, rtol=1e-6, atol=1e-8)
        assert_allclose(tp.jvp(f, (x,), (V,)), (f(x), expected @ V), rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("f", PROGRAMS)
def test_second_order(f):
    h = 1e-4
    expected = (gradient(f, X + h * V, step=h) - gradient(f, X - h * V, step=h)) / (2 * h)
    assert_allclose(tp.hvp(f)(X, V), expected, rtol=1e-4, atol=1e-5)
    assert_allclose(tp.grad(lambda x: tp.grad(f)(x) @ V)(X), expected, rtol=1e-4, atol=1e-5)


def test_a_list_of_unknown_length_with_unlike_items_is_refused():
    def f(x):
        kept = [x[0]]
        if x[1] < 0:
            kept.append(x[2] if x[3] > 0 else None)
        return kept[0] * len(kept)

    with pytest.raises(tp.TranspileError, match="not all of one kind"):
        tp.grad(f)(X)
