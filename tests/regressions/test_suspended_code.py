"""Generators that wait, and blocks that an exception leaves."""

import contextlib
import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import transpile as tp
from support.python_checks import POINTS, Programs, every_mode

program = Programs()


def weighted(x, scale):
    return zip(x, (v * scale for v in x))


@program
def generator_kept_by_a_call(x):
    return sum(a * b for a, b in weighted(x, x[0]))


@program
def generators_made_in_a_comprehension(x):
    return sum(sum(terms) for terms in [(v * k for v in x) for k in (1.0, 2.0)])


@contextlib.contextmanager
def strict():
    with np.errstate(all="raise"):
        yield


@program
def error_state_of_a_manager(x):
    try:
        with strict():
            y = np.log(x - 100)
    except FloatingPointError:
        y = 2 * x
    return y.sum()


@program
def fallback_inside_suppress(x):
    root, floor, is_robust = x[0], x[1], True
    with contextlib.suppress(ValueError):
        if is_robust:
            root = floor
        root = math.sqrt(x[0] - 100)
    return root


def report():
    raise


@program
def raised_again_by_a_helper(x):
    try:
        try:
            return math.sqrt(x[0] - 100)
        except ValueError:
            report()
    except ValueError:
        return x[1]


@program
def deleted_twice(x):
    y = x[0]
    del y
    try:
        del y  # noqa: F821
    except UnboundLocalError:
        return x[1]
    return x[2]


@program
def first_items_of_an_endless_iterator(x):
    counter = itertools.count(1)
    return x[:2] @ np.fromiter(counter, float, 2) * next(counter)


@program
def text_of_a_list_that_then_changes(x):
    stack = [1, 2]
    return x[0] * len(f"{stack} {stack.pop()}")


@every_mode
@program.each()
def test_as_python(program, check):
    check(program, POINTS)


def nonzero_roots(x):
    for v in x:
        try:
            if v != 0:
                yield math.sqrt(v)
        except ValueError:
            continue


def quiet_roots(x):
    for v in x:
        with contextlib.suppress(ValueError):
            yield math.sqrt(v)


@pytest.mark.parametrize("roots", [nonzero_roots, quiet_roots])
def test_a_generator_catches_its_own_exceptions_alone(roots):
    def f(x):
        for root in roots(x):
            if root > 3:
                raise ValueError("too large")
        return x @ x

    assert_allclose(tp.grad(f)(np.array([1.0, -1, 4])), [2, -2, 8])
    with pytest.raises(ValueError, match="too large"):
        tp.grad(f)(np.array([1.0, 16]))


def test_a_started_iterator_does_not_miss_new_items():
    def f(x):
        work = [x[0], x[1]]
        items = iter(work)
        total = next(items)
        for v in items:
            if len(work) < 3:
                work.append(2 * v)
            total += v
        return total

    with pytest.raises(tp.TranspileError, match="changes the length"):
        tp.grad(f)(np.ones(2))


def test_a_write_that_raises_is_not_undone():
    def f(x):
        y = x.copy()
        with contextlib.suppress(FloatingPointError), np.errstate(all="raise"):
            y /= np.maximum(x, 0)
        return y[1]

    assert tp.jit(f)(np.array([-1.0, 0.5])) == 1
    with pytest.raises(tp.TranspileError, match="test_suspended_code"):
        tp.grad(f)(np.array([-1.0, 0.5]))
