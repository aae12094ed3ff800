"""Lists of lists, recursion and complex numbers run as native code."""

import math
import warnings

import numpy as np
import pytest

import transpile as tp
from support.kernels import agree, agree_natively, assert_same, complex_step

pytest.importorskip("llvmlite")
pytestmark = pytest.mark.filterwarnings("error")
slow = pytest.mark.slow

# Lists of lists


def table(weight, n):
    cells = [[weight] * n for _ in range(n)]
    for i in range(1, n):
        for j in range(1, n):
            cells[i][j] = weight * cells[i - 1][j] + (1 - weight) * np.sin(cells[i][j - 1])
    return cells[-1][-1]


def paths(weight, n):
    cells = [[1.0] * n for _ in range(n)]
    for i in range(1, n):
        for j in range(1, n):
            cells[i][j] = weight * cells[i - 1][j] + (1 - weight) * math.sin(cells[i][j - 1])
    return cells[-1][-1]


def test_a_table_of_pythons_floats():
    agree_natively(tp.grad(paths), 0.4, 6)
    slope = (paths(0.4 + 1e-6, 6) - paths(0.4 - 1e-6, 6)) / 2e-6
    assert tp.jit(tp.grad(paths))(0.4, 6) == pytest.approx(slope, rel=1e-7)


def pascal(weight, n):
    rows = [[weight]]
    for i in range(1, n):
        inner = [rows[-1][j - 1] * weight + rows[-1][j] for j in range(1, i)]
        rows.append([weight, *inner, weight])
    return rows


def middle_of_pascal(weight, n):
    return pascal(weight, n)[-1][n // 2]


def rebuilt_at_each_step(weight, n):
    state = [weight * k for k in range(n)]
    for _ in range(n):
        state = [sum([np.cos(a * b) for a in state]) / n for b in state]
    return sum(state)


@pytest.mark.parametrize(
    "f", [table, rebuilt_at_each_step, pytest.param(middle_of_pascal, marks=slow)]
)
def test_gradients_through_lists_of_lists(f):
    for n in (5, 7):
        assert_same(tp.jit(tp.grad(f))(0.4, n), complex_step(f, 0.4, n)[()])
    agree_natively(tp.grad(f), 0.4, 6)


def test_a_list_of_lists_of_unlike_lengths_is_returned():
    agree_natively(pascal, 0.5, 6)
    assert type(tp.jit(pascal)(0.5, 6)[3][1]) is float


def triangles(weight, n):
    kept = []
    for k in range(1, n):
        kept.append(pascal(weight, k))
    return kept[-1][-1][1] + len(kept[1])


@slow
def test_lists_too_irregular_for_a_kernel_are_left_to_python():
    agree(triangles, 0.5, 6)


def descent(offset):
    def potential(x):
        return sum(1 / np.sqrt(np.sum((x - c) ** 2)) for c in np.array([[3.0, offset], [4.0, 0.0]]))

    x = np.zeros(2)
    for _ in range(5):
        x = x + tp.grad(potential)(x)
    return x[0] * x[1]


@slow
def test_a_gradient_of_a_loop_of_gradients():
    slope = (descent(1 + 1e-6) - descent(1 - 1e-6)) / 2e-6
    assert tp.jit(tp.grad(descent))(1.0) == pytest.approx(slope, rel=1e-6)
    agree_natively(tp.grad(descent), 1.0)


# Recursion


def by_minors(a, row, free):
    if row == len(a):
        return 1.0
    total, sign = 0.0, 1.0
    for column in range(len(a)):
        if free[column]:
            free[column] = False
            total += sign * a[row, column] * by_minors(a, row + 1, free)
            free[column] = True
            sign = -sign
    return total


def determinant(a):
    return by_minors(a, 0, np.ones(len(a), bool))


def test_a_board_and_tapes_are_handed_down_a_recursion(rng):
    a = rng.normal(size=(5, 5))
    assert_same(tp.jit(tp.grad(determinant))(a), np.linalg.det(a) * np.linalg.inv(a).T)
    agree_natively(tp.grad(determinant), a)


def halves(x):
    if len(x) == 1:
        return x[0]
    middle = len(x) // 2
    return np.sin(halves(x[:middle])) + x[middle] * halves(x[middle:])


def haar(x):
    if len(x) < 2:
        return x.copy()
    sums, differences = x[::2] + x[1::2], x[::2] - x[1::2]
    return np.concatenate([haar(sums), haar(differences) * sums])


def branching(x):
    if x[0] > 4:
        return x * 0.5
    left = branching(x + 1)
    right = branching(x * 1.5 + 1)
    return np.cos(left) * right + x


def turn(a, b, depth):
    if depth <= 0:
        return a * 1, b * 1
    c, d = turn(b, a * 0.5, depth - 1)
    return d + a, c * 2


def swapping(x):
    return turn(x, x * x, int(x[0] * 3) + 3)


@pytest.mark.parametrize(
    "f", [halves, branching, pytest.param(haar, marks=slow), pytest.param(swapping, marks=slow)]
)
def test_each_call_keeps_its_own_arrays(f, rng):
    for n in (16, 128):
        agree_natively(f, rng.random(n))


@slow
@pytest.mark.parametrize("f", [halves, haar, branching])
def test_gradients_of_recursions_on_arrays(f, rng):
    def total(x):
        return np.sum(f(x))

    agree(tp.grad(total), rng.random(8))


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def test_each_example_has_its_own_recursion():
    ns = np.arange(3000) % 15
    expected = np.array([fibonacci(n) for n in range(15)])[ns]
    assert_same(tp.jit(tp.vmap(fibonacci))(ns), expected)


def test_a_recursion_without_end_is_a_recursion_error():
    def down(x):
        return x if x < 0 else 1 + down(x + 1)

    with pytest.raises(RecursionError):
        tp.jit(down)(1.0)


# Complex numbers


def functions(z, w):
    return (
        *(z * w, z / w, z - 2.5 * w, -z, z**2, z**-3, z**w, z**0.5, 1 / z, np.conj(z), z == w),
        *(np.exp(z), np.log(z), np.sqrt(z), np.sin(z), np.cos(z), np.tan(z), np.sinh(z)),
        *(np.cosh(z), np.tanh(z), abs(z), z.real * w.imag, np.isfinite(z), np.sum(z * w)),
    )


@pytest.mark.parametrize("dtype", [np.complex128, pytest.param(np.complex64, marks=slow)])
def test_complex_functions(dtype, rng):
    z, w = (rng.normal(size=(2, 60, 2)) @ [1, 1j]).astype(dtype)
    z[:7] = -2, complex(-2, -0.0), 3j, -3j, 1 + 1e-9j, 30 + 1j, 1e-5
    agree_natively(functions, z, w)


@slow
@pytest.mark.parametrize("special", [0, math.inf, complex(1, math.nan), complex(-math.inf, 1), 800])
def test_complex_functions_at_special_points(special):
    agree(functions, np.array([special, 1j]), np.array([2, special], complex))


def reflectance(thicknesses, indices):
    amplitude = 0j
    for thickness, index in zip(thicknesses, indices):
        step = (index - 1) / (index + 1)
        turned = amplitude * np.exp(2j * index * thickness)
        amplitude = (step + turned) / (1 + step * turned)
    return abs(amplitude) ** 2


def test_a_gradient_through_complex_numbers(rng):
    x, indices, direction = rng.random(9), 1 + rng.random(9), rng.normal(size=9)
    ahead, behind = (reflectance(x + step * direction, indices) for step in (1e-6, -1e-6))
    slope = tp.jit(tp.grad(reflectance))(x, indices) @ direction
    assert slope == pytest.approx((ahead - behind) / 2e-6, rel=1e-6)
    agree_natively(tp.grad(reflectance), x, indices)


def propagate(u, state, phase):
    for _ in range(3):
        state = (u @ state) * phase + np.vdot(u[0], u @ u[1])
    return state, phase * phase


@pytest.mark.parametrize("n", [2, 20])
def test_complex_products(n, rng):
    u = rng.normal(size=(n, n, 2)) @ [1, 1j] / n
    agree_natively(propagate, u, u.T.copy(), 0.6 + 0.8j)


def test_pythons_complex_numbers_raise_as_in_python():
    def spiral(z, n):
        for k in range(n):
            z = 1 / (z - k)
        return z

    assert type(tp.jit(spiral)(1j, 3)) is complex
    with pytest.raises(ZeroDivisionError):
        tp.jit(spiral)(1 + 0j, 3)


# Stacks of small matrices


def factorised(a, b):
    spread = a @ a.mT + np.eye(a.shape[-1])
    results = (
        np.linalg.det(a),
        np.linalg.inv(a),
        np.linalg.solve(a, b),
        np.linalg.solve(a, b[0, :, 0]),
    )
    return results, tuple(np.linalg.slogdet(a)), np.linalg.cholesky(spread)


@pytest.mark.parametrize("n", [3, *(pytest.param(n, marks=slow) for n in (1, 2, 6))])
def test_stacks_of_small_systems(n, rng):
    a, b = rng.normal(size=(2, 60, n, n)), rng.normal(size=(60, n, 2))
    a[0, 0] *= np.geomspace(1e-20, 1e20, n)
    a[0, 1] = 1 + 1e-3 * a[0, 1]
    agree_natively(factorised, a[:, 1:], b[1:], tolerance=1e-9)
    agree(lambda a: np.linalg.det(2 * a) + 1, a)
    a[1, 5] = 0
    with pytest.raises(np.linalg.LinAlgError):
        tp.jit(factorised)(a, b)


# `try`, and loops beside Python


def tried_at_each_step(x, table, n):
    for i in range(n):
        try:
            table[i]
            x = x + math.log(x)
        except ValueError:
            x = 2.0
        except IndexError:
            x = x / 2
    return x


def tried_as_a_whole(x, table, n):
    try:
        for i in range(n):
            x = x + math.log(x) + table[i]
    except (ValueError, IndexError):
        return -1.0
    return x


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("f", [tried_at_each_step, tried_as_a_whole])
def test_try_is_native_until_something_raises(f):
    table = np.zeros(5)
    for x, n in [(1.5, 5), (0.5, 5), (1.5, 8)]:
        agree(f, x, table, n)
    driver = tp.source(tp.jit(f), 1.5, table, 5).split("\n\n\n")[1]
    assert "_native(" in driver and "try:" not in driver and "for " not in driver


def test_try_catches_floating_point_errors_that_the_caller_has_asked_for():
    def total(x):
        try:
            return np.sum(2 * np.log(x) + 1)
        except (FloatingPointError, RuntimeWarning):
            return -1.0

    with np.errstate(all="raise"):
        assert tp.jit(total)(-np.ones(3)) == -1
    with warnings.catch_warnings(action="error"):
        assert tp.jit(total)(-np.ones(3)) == -1
    with warnings.catch_warnings(action="ignore"):
        assert np.isnan(tp.jit(total)(-np.ones(3)))


def epochs(x, n):
    for epoch in range(n):
        for k in range(epoch):
            for _ in range(2):
                x = np.sin(x) + (x * x if k % 2 else x) / 4
        print(epoch)
    return np.sum(x)


def test_a_loop_that_fills_a_tape_beside_a_print_is_native(capsys):
    g, x = tp.jit(tp.grad(epochs)), np.array([0.3, -0.8])
    found = g(x, 4)
    assert capsys.readouterr().out == "0\n1\n2\n3\n"
    assert_same(found, complex_step(epochs, x, 4))
    assert "np.sin" not in tp.source(g).split("\n\n\n")[1].replace("# x = np.sin", "")
