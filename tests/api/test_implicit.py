"""`tp.implicit`, and the warning that points to it."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import transpile as tp

slow = pytest.mark.slow


def bisected(a):
    low, high = 0.0, 10.0
    for _ in range(50):
        middle = (low + high) / 2
        if middle**3 < a:
            low = middle
        else:
            high = middle
    return low


def cube_root(a):
    return tp.implicit(lambda x: x**3 - a, bisected(a))


def test_a_root_by_bisection():
    assert cube_root(2.0) == bisected(2.0)
    assert type(cube_root(2.0)) is float
    value, slope = tp.value_and_grad(cube_root)(2.0)
    assert value == bisected(2.0)
    assert_allclose(slope, 2 ** (-2 / 3) / 3)


@slow
def test_to_third_order_in_a_batch_and_under_jit():
    a = np.array([0.5, 2.0])
    assert_allclose(tp.vmap(tp.grad(tp.jacfwd(tp.grad(cube_root))))(a), 10 / 27 * a ** (-8 / 3))
    assert_allclose(tp.jit(tp.vmap(tp.grad(cube_root)))(a), a ** (-2 / 3) / 3)
    assert " in range(len(" not in tp.source(tp.vmap(tp.grad(cube_root)), a)


def test_the_iteration_is_not_differentiated():
    def root(a):
        x = a
        while abs(x * x - a) > 1e-12 * a:
            x = (x + a / x) / 2
        return tp.implicit(lambda x: x * x - a, x)

    assert_allclose(tp.grad(root)(1.0), 0.5)


@slow
def test_a_system_as_a_tree():
    def corner(radius):
        def residual(point):
            return point["x"] ** 2 + np.sum(point["rest"] ** 2) - radius**2, point["rest"] - point[
                "x"
            ]

        side = float(radius) / 3**0.5
        return tp.implicit(residual, {"x": side, "rest": np.full(2, side, np.float32)})["rest"]

    value, slope = tp.jvp(corner, (2.0,), (1.0,))
    assert value.dtype == slope.dtype == np.float32
    assert_allclose(slope, 3**-0.5, rtol=1e-6)


def test_many_separate_equations_need_no_matrix():
    def total(a):
        return np.sum(tp.implicit(lambda x: x * x - a, np.sqrt(a)))

    a = np.linspace(1, 2, 200_000).reshape(2, -1)
    assert_allclose(tp.grad(total)(a), 0.5 / np.sqrt(a))


@pytest.mark.parametrize("run", [lambda f: f, tp.grad])
@pytest.mark.parametrize("x", [1.41, np.nan, np.array([2**0.5, 1.0])])
def test_what_is_no_root_raises(run, x):
    with pytest.raises(RuntimeError, match="no root"):
        run(lambda a: np.sum(tp.implicit(lambda x: x * x - a, x)))(2.0)


@slow
@pytest.mark.parametrize(
    "f",
    [
        lambda a: tp.implicit(lambda x: (x > a) - 0.5, a),
        lambda a: tp.implicit(lambda x: x + (x > a) - 0.5 - a, a),
        lambda a: tp.implicit(lambda x: [x[0] + x[1] - a] * 2, np.ones(2))[0],
    ],
)
def test_a_jump_or_a_singular_jacobian_raises(f):
    with pytest.raises(RuntimeError, match="no derivative"):
        tp.grad(f)(2.0)


def test_bad_arguments():
    with pytest.raises(TypeError, match="function first"):
        tp.implicit(1.0, np.sin)
    with pytest.raises(TypeError, match="real numbers"):
        tp.implicit(np.sin, 0j)
    with pytest.raises(ValueError, match="2 unknown"):
        tp.implicit(np.sum, np.zeros(2))


@pytest.mark.parametrize("derivative", [tp.grad, tp.jacfwd])
def test_a_zero_that_comes_from_comparisons_warns_at_each_call(derivative):
    for _ in range(2):
        with pytest.warns(
            UserWarning, match=r"(?s)test_implicit.py:\d+.*middle\*\*3 < a.*tp.implicit"
        ):
            assert derivative(bisected)(2.0) == 0


def checked(a):
    assert a > 0
    return 1.0


@pytest.mark.parametrize(
    "g",
    [
        tp.grad(cube_root),
        tp.grad(checked),
        tp.grad(lambda a: a if a > 0 else 0.0),
        tp.grad(tp.grad(lambda a: a if a > 0 else 0.0)),
        tp.grad(lambda a: bisected(tp.stop_gradient(a))),
    ],
)
def test_other_derivatives_do_not_warn(g):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        g(2.0)


def golden_section(a):
    low, high = 0.0, 3 * a
    while high - low > 1e-9:
        left, right = high - 0.618 * (high - low), low + 0.618 * (high - low)
        if (left**2 - a) ** 2 < (right**2 - a) ** 2:
            high = right
        else:
            low = left
    return low


def bisected_together(a):
    low, high = np.zeros(2), np.full(2, 1 + a)
    for _ in range(50):
        middle = (low + high) / 2
        above = middle ** np.array([2, 3]) > a
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    return np.sum(low)


@pytest.mark.parametrize("f", [lambda a: a * bisected(a), golden_section, bisected_together])
def test_a_search_warns_though_its_argument_has_another_way_to_the_result(f):
    with pytest.warns(UserWarning, match=r"(?s)test_implicit.py:\d+.*steers.*tp.implicit"):
        tp.grad(f)(2.0)


def bouncing(g):
    y, v = 1.0, 0.0
    for _ in range(30):
        y, v = y + 0.1 * v, v - 0.1 * g
        if y < 0.01 * g:
            v = -v
    return y


def relaxed(a):
    x, before, bound = a, 2 * a, 1e-9 * a
    while abs(x - before) > bound:
        x, before = (x + before) / 2, x
    return x


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "f",
    [bouncing, relaxed, lambda a: a * tp.implicit(lambda x: x**3 - a, bisected(a))],
)
def test_other_loops_with_tests_do_not_warn(f):
    tp.check_grads(f, (2.0,))


def test_a_loop_with_a_test_inside_a_recursion():
    def tree(x, depth):
        low, high = x, 2 * x
        for _ in range(depth):
            if low < high:
                low, high = high - low, high + tree(x / 2, depth - 1)
        return low + high

    tp.check_grads(lambda x: tree(x, int(x)), (2.5,))
