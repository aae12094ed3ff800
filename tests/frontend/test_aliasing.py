"""Names that may or may not be one array, depending on the path taken."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import transpile as tp
from support.differences import gradient

X = np.array([0.3, -1.2, 0.8, 1.5, 0.1])


def swap_with_the_argument(u, steps):
    new = u.copy()
    for _ in range(steps):
        new[1:-1] = np.sin(u[2:] + u[:-2])
        u, new = new, u
    return np.sum(u**2)


def swap_while_the_data_says_so(u, steps):
    first = u
    new = np.zeros_like(u)
    while steps > 0 and u[1] < 2:
        new[:] = 1.1 * u + u[::-1] ** 2
        u, new = new, u
        steps -= 1
    return u @ first


def written_only_in_the_first_step(u, steps):
    first = u
    for _ in range(steps):
        u[0] *= u[1]
        u = np.cos(u)
    return u @ first


def one_new_array_or_two(u, steps):
    if steps % 2:
        u = other = np.sin(u)
    else:
        u, other = np.cos(u), 2 * u
    other[0] *= u[1]
    return u @ other


def view_that_an_inner_loop_replaces(u, steps):
    u = u.copy()
    part = u[:-1]
    for _ in range(steps):
        for _ in range(int(2 * abs(u[0]))):
            u[1] -= u[0]
            part = np.sin(part)
        u[0] += 0.3
    return np.sum(part * u[1:])


def one_element_as_a_view(u, steps):
    u = u.copy()
    first, last = u[..., 0], u[1:][..., -1]
    for _ in range(steps):
        u[0] = np.sin(u[0] + last)
        last *= first
    return first * u[-1] + math.sin(last)


def window_that_moves_to_another_array(u, steps):
    window, other = u[1:], np.exp(u)
    for k in range(steps):
        window[0] += u[2] ** 2
        if k == 1:
            window = other[:-1]
    return np.sum(u * other)


PROGRAMS = [
    swap_with_the_argument,
    swap_while_the_data_says_so,
    written_only_in_the_first_step,
    one_new_array_or_two,
    one_element_as_a_view,
    view_that_an_inner_loop_replaces,
    window_that_moves_to_another_array,
]


@pytest.mark.parametrize("f", PROGRAMS)
def test_gradient_for_any_number_of_steps_with_one_piece_of_code(f):
    g = tp.grad(f)
    g(X, 1)
    misses = tp.cache_info().misses
    for steps in range(5):
        assert_allclose(g(X, steps), gradient(f, X, steps), rtol=1e-6, atol=1e-8)
    assert tp.cache_info().misses == misses


@pytest.mark.parametrize("f", PROGRAMS)
def test_vmap_leaves_the_argument_as_the_function_does(f):
    for steps in range(4):
        batch = np.stack([X, -X])
        expected = batch.copy()
        assert_allclose(tp.vmap(f, (0, None))(batch, steps), [f(row, steps) for row in expected])
        assert_allclose(batch, expected)


def test_gradients_of_zero_dimensional_arrays_are_separate():
    first, second = tp.grad(lambda a, b: np.sin(a + b), (0, 1))(np.array(1.0), np.array(2.0))
    first += 1
    assert_allclose([first, second], [np.cos(3) + 1, np.cos(3)])


def test_length_of_a_list_is_taken_before_the_list_grows():
    def f(x):
        items = [x[0]]
        for v in x:
            before = len(items) + 1
            items.append(v * v)
            items.append(v * (len(items) - before))
            items[before - 1] *= 2
        return sum(items)

    assert_allclose(tp.grad(f)(X), gradient(f, X), rtol=1e-6)


def test_a_list_of_rows_keeps_its_values_while_a_loop_writes_to_their_array():
    def f(x):
        x = 2 * x
        x += np.array([np.sin(row) * x[1] for row in x[::-1]])
        return np.sum(x[1:] ** 2) + np.sum(x) ** 2

    x = np.arange(1.0, 9).reshape(4, 2) / 5
    assert_allclose(tp.grad(f)(x), gradient(f, x), rtol=1e-6)


def renamed_in_a_branch(x, s):
    a = np.array([x[1], x[0], s, s]) if s > 0 else x
    if s < -1:
        b = x + 1.1
    else:
        np.add.at(x, [0, 1, 1], s)
        b = a
    return np.sum(np.sin(a)) + np.sum(np.cos(b))


def renamed_before_a_loop(x, s):
    a = np.array([x[1], x[0], s, s]) if s > 0 else x
    x[0] += s
    b = a
    for k in range(2):
        if s < k - 2:
            b = x[k:] * np.sum(b)
        x[1] *= 0.5
    return np.sum(np.sin(a)) + np.sum(np.cos(b))


def pick(v, x, s, depth):
    if depth == 0:
        return v
    if s < -1:
        return pick(x[1:] * 2, x, s, depth - 1)
    return pick(v, x, s, depth - 1)


def renamed_by_recursion(x, s):
    a = np.array([x[1], x[0], s, s]) if s > 0 else x
    x[0] += s
    return np.sum(np.sin(a)) + np.sum(np.cos(pick(a, x, s, x.size)))


@pytest.mark.parametrize("f", [renamed_in_a_branch, renamed_before_a_loop, renamed_by_recursion])
def test_a_possible_alias_that_meets_an_array_of_another_size(f):
    for s in (1.0, -0.5, -1.5, -3.0):
        assert_allclose(tp.grad(f)(X, s), gradient(f, X, s), rtol=1e-6, atol=1e-8)
