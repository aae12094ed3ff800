"""Lists of lists and deques: one item is read, written or taken at the cost of one item."""

import ast
import collections
import copy
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import transpile as tp
from support.differences import gradient

X = np.array([0.3, -0.7, 1.1, 0.4, 0.9])


def filled(x):
    table = [[0.0] * len(x) for _ in x]
    for i in range(1, len(x)):
        for j in range(1, len(x)):
            table[i][j] = np.tanh(table[i - 1][j] + table[i][j - 1] * x[i] + x[j])
    return table[-1][-1]


def rows_that_are_kept(x):
    table = [[a * b for b in x] for a in x]
    history = []
    for i in range(len(x)):
        history.append(list(table[0]))
        table[0][i] += table[-1][i] ** 2
        table[-1][-1] *= x[i]
    return sum(sum(row) ** 2 for row in history) + table[-1][-1]


def a_row_read_before_the_write(x):
    table = [[a + b for b in x] for a in x]
    total = 0.0
    for i in range(len(x)):
        before = table[i][:]
        table[i][i] = table[i][0] * x[i]
        total += before[i] * table[i][i]
    return total


def an_earlier_table(x):
    table = [[a * b for b in x] for a in x]
    total = 0.0
    for i in range(1, len(x)):
        old = [row[:] for row in table]
        table[i][i], table[0][i] = np.sin(table[0][i]), table[i - 1][i - 1]
        total += old[i][i] * table[i][i] + old[0][i]
    return total


def growing(x):
    table = []
    for i in range(len(x)):
        table.append([x[j] for j in range(i + 1)])
        for j in range(1, i + 1):
            table[i][j] = table[i][j - 1] * table[i - 1][j - 1] + x[j]
    return table[-1][-1]


def drained(x):
    queue, total = collections.deque(), 0.0
    for value in x:
        queue.append(value)
    while queue:
        total = np.sin(total) + queue.popleft()
    return total


def a_queue_used_at_both_ends(x):
    queue, total = collections.deque(x), 0.0
    for k in range(30 * len(x)):
        queue.append(np.sin(queue.popleft() + 0.1 * queue[0] - 0.1 * queue[-1]))
        if k % 140 == 139:
            queue.appendleft(queue.pop())
        total += queue[1] * len(queue)
    return total + sum(k * value for k, value in enumerate(queue))


TABLES = [filled, rows_that_are_kept, a_row_read_before_the_write, an_earlier_table, growing]


@pytest.mark.parametrize("f", [*TABLES, drained, a_queue_used_at_both_ends])
def test_value_and_gradient(f):
    value, slope = tp.value_and_grad(f)(X)
    assert value == pytest.approx(f(X), rel=1e-12)
    assert_allclose(slope, gradient(f, X), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize(
    "f", [filled, *(pytest.param(f, marks=pytest.mark.slow) for f in TABLES[1:])]
)
def test_under_further_transforms(f):
    batch = np.stack([X, X[::-1]])
    assert_allclose(tp.vmap(tp.grad(f))(batch), [gradient(f, x) for x in batch], 1e-5, 1e-7)
    curvature = gradient(lambda x: tp.grad(f)(x) @ X, X)
    assert_allclose(tp.hvp(f)(X, X), curvature, 1e-5, 1e-6)
    assert_allclose(tp.grad(lambda x: tp.grad(f)(x) @ X)(X), curvature, 1e-5, 1e-6)


def test_the_callers_table_is_left_as_it_was():
    def f(table, n):
        total = 0.0
        for i in range(n):
            rows = [row[:] for row in table]
            rows[i][i] *= rows[0][i]
            total += rows[i][i]
        return total

    table = [[1.0, 2.0], [3.0, 4.0]]
    given = copy.deepcopy(table)
    assert tp.grad(f)(given, 2) == [[2.0, 4.0], [0.0, 2.0]]
    assert given == table


def test_a_step_of_a_table_touches_no_whole_row():
    loops = [n for n in ast.walk(ast.parse(tp.source(tp.grad(filled), X))) if type(n) is ast.For]
    steps = [ast.unparse(n) for n in loops if "tape" in ast.unparse(n)]
    assert steps and not any(re.search("copy|zeros|add_lists", step) for step in steps)


def test_popleft_moves_the_other_items_only_now_and_then():
    tree = ast.parse(tp.source(tp.grad(drained), X))
    (loop,) = (n for n in ast.walk(tree) if type(n) is ast.While)
    always = [s for s in loop.body if type(s) is not ast.If]
    assert not any(type(n) in (ast.For, ast.ListComp) for s in always for n in ast.walk(s))


def test_an_empty_deque_has_nothing_to_pop():
    def f(x):
        queue = collections.deque(x)
        for _ in range(len(x)):
            queue.popleft()
        return queue.pop()

    with pytest.raises(IndexError):
        tp.grad(f)(X)


@pytest.mark.parametrize("first", [0.5, np.float64(0.5)], ids=["alike", "converted"])
def test_a_loop_over_many_named_values_lists_them_once(first):
    def total(values):
        return sum(np.sin(v) for v in values.values())

    values = {"first": first} | {f"rate_{k}": k / 100 for k in range(100)}
    g = tp.grad(total)
    assert_allclose(list(g(values).values()), np.cos(list(values.values())), rtol=1e-12)
    nodes = ast.walk(ast.parse(tp.source(g)))
    loops = [n for n in nodes if isinstance(n, ast.For | ast.ListComp)]
    assert loops and not any("rate_7" in ast.unparse(loop) for loop in loops)
