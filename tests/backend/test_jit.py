"""`jit` gives what the plain function gives, and does so in a kernel."""

import math

import numpy as np
import pytest

import transpile as tp
from support.kernels import agree, assert_same
from transpile_runtime.native import calls as native

pytest.importorskip("llvmlite")
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def declined(monkeypatch):
    """The calls that a kernel has handed back to NumPy."""
    calls, quietly = [], native.quietly
    monkeypatch.setattr(native, "quietly", lambda *args: calls.append(args) or quietly(*args))
    return calls


def overlapping(x):
    for _ in range(3):
        x[1:] += x[:-1]
        x[:-1] = x[1:]
        x[::-1] *= x
        x /= np.max(np.abs(x))
    return x


def leapfrog(x):
    before, now = x.copy(), 2 * x
    for _ in range(5):
        before[1:-1] = 2 * now[1:-1] - before[1:-1] + 0.1 * (now[2:] + now[:-2])
        before, now = now, before
    return before, now


def windows(x):
    total = 0.0
    for i in range(-12, 12):
        total += np.sum(x[i : i + 3]) + 2 * np.sum(x[i::-2]) + 3 * np.sum(x[5:i:-1] ** 2)
    return total


def rolls(x):
    grid = x[:, None] * x[:5]
    for k in range(-13, 13):
        x = x + np.sin(np.roll(x, k)) + np.roll(x, 1) / 8 - np.roll(x, -3) / 9
        grid = np.roll(grid, (k, 2), (0, 1)) / 2 + np.roll(grid, -1, 0) * np.cos(
            np.roll(grid, k, 1)
        )
        x, grid = np.tanh(x), np.tanh(grid)
    return x, grid, np.roll(grid, 7) + np.roll(grid, 5, 1) + np.roll(grid, -5, 1)


def growing(x):
    kept, y = [], x[:1]
    while len(y) < 9:
        y = np.concatenate([y, np.tanh(y) + x[len(kept)]])
        kept.append(y[::2] * 2)
    return y, kept


def masks(x):
    y = x.copy()
    for k in range(3):
        y[y > 0.5] = 0.1 * k
        y[y < 0] *= -x[y < 0]
        y[np.array([0, 0, -1])] += x[:3]
    return y, x[x > 0] * 2, np.argmax(y), np.any(y > 1)


def branches(x):
    y, best = np.zeros(2), x[:1]
    for i in range(len(x)):
        if x[i] > 0:
            y[i % 2] += x[i]
            best = x[:i] + 1
        elif x[i] < -2:
            break
        else:
            y = y[::-1] * 0.5
    return y, best


def rows_outlive_writes(x):
    a = x[:, None] * x
    for i in range(1, len(x)):
        old = a[i].copy()
        a[i] = a[i - 1] * 0.5
        if old[0] > 0:
            a[0, i] += 1
        for j in range(i):
            a[j] -= 0.1 * old
    return a


def reductions(x):
    a = (x[:, None] * x[:4]).reshape(2, -1, 2)
    peak = a.max(axis=1, keepdims=True)
    return np.exp(a - peak).sum(axis=(0, 2)), a.argmin(axis=0), a.T.mean(axis=-1), (a > 0).sum()


def small_systems(x):
    a, total = np.outer(x[:3], x[3:6]) + np.diag(x[5:8]), 0.0
    for k in range(3):
        s = a @ a.T + np.eye(3)
        total += np.linalg.det(a) + np.linalg.slogdet(a)[1] + np.linalg.cholesky(s).sum()
        a = np.linalg.inv(a) + np.linalg.solve(s, x[k : k + 3])
    return total, a


def uncompiled_steps(x):
    for _ in range(3):
        x = np.sort(x) * np.cumsum(x) / 9 + np.unique(np.sign(x)).sum()
    return x


def narrow_types(x):
    y, n = x.astype(np.float32), (x * 50).astype(np.int8)
    for _ in range(3):
        y = np.tanh(y * 0.1 + 1) ** 2
        n = n * 3 + (n >> 1) - n // 7
    return y, n, y.sum(), n.sum()


def special_values(x):
    z = np.concatenate([x, np.array([np.nan, np.inf, -np.inf, 0.0])])
    powers = np.maximum(z, 0) ** 0.5, z**1.5, z**-2.5
    return np.log(z) / z, powers, z.max(), z.argmax(), np.sign(z), z % 0.3


@pytest.mark.parametrize(
    "f",
    [
        *(overlapping, leapfrog, windows, growing, masks, branches, reductions),
        *(rows_outlive_writes, narrow_types, special_values, rolls),
        *(pytest.param(f, marks=pytest.mark.slow) for f in (small_systems, uncompiled_steps)),
    ],
)
def test_a_kernel_gives_the_plain_result(f, rng, declined):
    for n in (8, 11):
        agree(f, rng.normal(size=n))
    assert "nt.kernel" in str(tp.source(tp.jit(f), np.ones(8)))
    assert not declined


def determinants(a):
    total = 0.0
    for k in range(1, 3):
        total += np.linalg.det(k * a)
    return total, np.linalg.slogdet(2 * a)[1], np.linalg.solve(2 * a, a[0])


@pytest.mark.parametrize(
    "pivots",
    [
        np.array([1e200, 1e200, 1e-200, 1e-200]),
        np.array([1e-200, 1e-120, 1e200, 1e120]),
        np.float32([1e30, 1e30, 1e-30, 1e-30]),
    ],
)
def test_a_determinant_whose_pivots_cancel(pivots):
    got, expected = tp.jit(determinants)(np.diag(pivots)), determinants(np.diag(pivots))
    for pair in zip(got, expected):
        np.testing.assert_allclose(*pair, rtol=1e-5, strict=True)
    assert "nt.eliminate" in tp.source(tp.jit(determinants), np.diag(pivots))


def periodic_steps(x):
    for _ in range(2):
        x = np.roll(x, 2) - np.roll(x, -3, axis=1) + np.roll(x, -2, axis=0)
    return x, np.diff(x) * 2 + 1, np.sum(np.diff(x, axis=0) ** 2)


@pytest.mark.parametrize("shape", [(5, 6), (1, 1), (2, 3), (0, 4), (4, 0)])
def test_rolls_and_differences_of_arrays_shorter_than_the_shift(shape, rng):
    agree(periodic_steps, rng.normal(size=shape))


def test_a_contraction_of_gathered_rows_is_one_loop(rng, declined):
    def scores(u, v, i, j):
        return np.tanh(np.einsum("nk,nk->n", u[i], v[j]))

    args = *rng.normal(size=(2, 9, 5)), *rng.integers(-9, 9, size=(2, 3000))
    agree(scores, *args)
    assert "nt.call" not in tp.source(tp.jit(scores), *args)
    assert not declined
    args[2][-1] = 9
    with pytest.raises(IndexError):
        tp.jit(scores)(*args)


@pytest.mark.parametrize("flag, slope", [(1.0, 12.0), (-1.0, 0.0)])
def test_a_step_left_to_numpy_whose_sizes_the_kernel_does_not_know(flag, slope):
    def f(x, flag):
        y = 2 * x
        y[flag > 0] += 1
        return np.sum(y[flag > 0] ** 2) + np.sum(np.sin(x))

    assert_same(tp.jit(tp.grad(f))(np.ones(3), flag), np.full(3, slope + math.cos(1)))


def weighted(a, b):
    return np.sum(np.exp(a) * b, axis=0) + 1


def test_inputs_of_any_layout_and_size(rng, declined):
    a = rng.normal(size=(6, 4))
    frozen = a.copy()
    frozen.flags.writeable = False
    unaligned = np.frombuffer(b"\0" + a.tobytes(), offset=1).reshape(a.shape)
    for b in (np.asfortranarray(a), a[::-1], frozen, unaligned, np.broadcast_to(a[0], a.shape)):
        assert_same(tp.jit(weighted)(a, b), weighted(a, b))
    agree(weighted, a[:0], a[:0])
    assert not declined
    agree(weighted, a, a[:, :1])
    with pytest.raises(ValueError, match="broadcast"):
        tp.jit(weighted)(a, a[:, :3])


def layer(x, bias, count):
    for _ in range(3):
        x = np.tanh(x + bias)
    return np.sum(x[:count] ** 2) + np.sum(x[:100])


def test_a_kernel_covers_the_case_of_its_first_call(rng, declined):
    x, bias, f = rng.normal(size=(5, 3)), rng.normal(size=(1, 3)), tp.jit(tp.grad(layer, 1))
    expected = [[layer(x, bias + 1e-30j * step, -2).imag * 1e30 for step in np.eye(3)]]
    assert_same(f(x, bias, -2), np.array(expected))
    assert not declined
    assert_same(f(x, np.repeat(bias, 5, 0), -2).sum(0, keepdims=True), np.array(expected))


def orbit(a, x, steps):
    for _ in range(steps):
        x = np.tanh(a @ x @ a.T + np.log1p(x * x))
    return x


def test_other_sizes_than_the_unrolled_ones_need_one_compilation(rng, declined, monkeypatch):
    from transpile_runtime.native import compiler

    agree(orbit, 0.3 * rng.normal(size=(3, 3)), np.ones((3, 3)), 60)
    agree(orbit, 0.3 * rng.normal(size=(4, 4)), np.ones((4, 4)), 60)
    monkeypatch.delattr(compiler, "compile_object")
    for n in (1, 2, 3, 7, 40):
        agree(orbit, rng.normal(size=(n, n)) / n, np.ones((n, n)), 5)
    assert not declined


def test_a_kernel_that_fails_to_compile_runs_in_numpy_with_a_warning(monkeypatch):
    monkeypatch.setattr("transpile_runtime.native.code.load", lambda *args: 1 / 0)
    with pytest.warns(RuntimeWarning, match="runs in NumPy"):
        assert tp.jit(lambda x: np.sum(2 * x + 5))(np.ones(3)) == 21


def chain(x):
    y = np.log(1 + np.exp(x))
    return np.tanh(y) * y, np.sum(np.sin(y)), (np.arange(len(x)) % 5) ** (x > 0)


@pytest.mark.parametrize("n", [0, 63, 129, 50_001])
def test_a_chain_of_functions_at_the_ends_of_blocks_and_chunks(n, rng, declined):
    agree(chain, rng.normal(size=n))
    assert not declined


def gather(x, index, k):
    total = 0.0
    for i in range(len(index)):
        x[index[i]] += 1
        total += x[i + k]
    return total


@pytest.mark.parametrize(
    "index, k", [([0, 4], 0), ([-5], 0), ([1 << 60], 0), ([0, 1], 3), ([0], -5)]
)
def test_a_bad_index_is_an_index_error(index, k):
    with pytest.raises(IndexError):
        tp.jit(gather)(np.ones(4), np.array(index), k)
    agree(gather, np.arange(4.0), np.array([-4, 3]), -3)


def python_numbers(a, n):
    total, product = 0.0, 1
    for k in range(1, n):
        product *= k
        total += math.log(a) / (a - k)
        if total > 100:
            raise OverflowError(f"too large at {k}")
    return total, product


def test_python_numbers_keep_their_meaning(declined):
    f = tp.jit(python_numbers)
    assert f(0.5, 10) == pytest.approx(python_numbers(0.5, 10)) and not declined
    assert [type(x) for x in f(0.5, 10)] == [float, int]
    assert f(0.5, 30)[1] == math.factorial(29)
    with pytest.raises(ZeroDivisionError):
        f(2.0, 4)
    with pytest.raises(ValueError):
        f(-1.0, 4)
    with pytest.raises(OverflowError, match="too large at 2"):
        f(2.0001, 4)


def chatty(x):
    for k in range(2):
        print(k)
        for i in range(1, len(x)):
            x[i] += x[i - 1]
    return x


def test_an_effect_runs_once_and_leaves_inner_loops_compiled(capsys):
    np.testing.assert_array_equal(tp.jit(chatty)(np.ones(3)), [1, 3, 6])
    assert capsys.readouterr().out == "0\n1\n"
    assert "nt.kernel" in str(tp.source(tp.jit(chatty), np.ones(3)))


def product(a, b):
    return np.tanh(a @ b.T) * 2 + 1, a.mT @ a, a[:, ::-1, ::2] @ b[:, ::2].T


@pytest.mark.parametrize("n", [1, 3, 9, 60])
def test_products_on_both_sides_of_the_switch_to_blas(n, rng, declined):
    agree(product, rng.normal(size=(2, n, n + 1)), rng.normal(size=(n + 2, n + 1)))
    assert not declined


def test_tapes_keep_their_contents_while_they_grow(rng, declined):
    def f(x):
        a, b = 0.5, 0.25
        for k in range(len(x)):
            a, b = np.sin(a + b * x[k]), np.cos(a) * 0.01 + b
        return a + b

    def by_complex_step(x):
        return f(x[:, None] + 1e-30j * np.eye(len(x))).imag / 1e-30

    gradient = tp.jit(tp.grad(f))
    for n in (20, 700, 21, 1500):
        x = rng.normal(size=n) * 0.1
        np.testing.assert_allclose(gradient(x), by_complex_step(x), rtol=1e-9, atol=1e-13)
    assert not declined


def test_a_long_float32_sum_is_accurate():
    x = np.full(1 << 22, 0.1, np.float32)
    assert tp.jit(lambda x: np.sum(x * x))(x) == pytest.approx(0.01 * len(x), rel=1e-6)


def decay(x, rate):
    for _ in range(20):
        x = x - rate * x * x
    return np.sum(x)


def test_a_gradient_agrees_with_the_complex_step(rng, declined):
    x = rng.random(7)
    expected = [decay(x + 1e-30j * step, 0.1).imag * 1e30 for step in np.eye(7)]
    first = tp.jit(tp.grad(decay))(x, 0.1)
    tp.jit(tp.grad(decay))(2 * x, 0.2)  # reuses the tape, and must leave the first result alone
    np.testing.assert_allclose(first, expected, rtol=1e-12)
    assert not declined


@pytest.mark.parametrize("steps", [[5, 0, 1], [0, 3]])
def test_a_wide_recurrence_sums_its_outer_products_after_the_loop(steps, rng):
    def loss(weights, xs):
        h = np.zeros(len(weights))
        for x in xs:
            h = np.tanh(weights @ h + x)
        return np.sum(h**2)

    weights, g = rng.normal(size=(16, 16)) / 4, tp.jit(tp.grad(loss))
    for xs in (rng.normal(size=(n, 16)) for n in steps):
        direction = rng.normal(size=weights.shape)
        expected = np.imag(loss(weights + 1e-20j * direction, xs)) * 1e20
        assert np.sum(g(weights, xs) * direction) == pytest.approx(expected, rel=1e-10)
    assert "nt.matmul" in tp.source(g)


def fed(weights, xs, ys):
    left, right, inner = weights
    h, loss = np.zeros(len(inner)), 0.0
    for x, y in zip(xs, ys):
        h = np.tanh(left @ x + x @ right + inner @ h)
        loss += np.sum((h - y) ** 2)
    return loss


@pytest.mark.parametrize("compile", [tp.jit, lambda g: g], ids=["jit", "numpy"])
def test_products_with_the_inputs_of_a_recurrence_come_before_it(compile, rng):
    weights = [rng.normal(size=shape) / 4 for shape in ((16, 17), (17, 16), (16, 16))]
    directions = [rng.normal(size=w.shape) for w in weights]
    moved = [w + 1e-20j * d for w, d in zip(weights, directions)]
    g = compile(tp.grad(fed))
    for shape, count in [((5, 17), 5), ((6, 17), 2), ((2, 17), 6), ((0, 3), 4), ((4, 3), 0)]:
        xs, ys = rng.normal(size=shape), rng.normal(size=(count, 16))
        got = sum(np.sum(a * d) for a, d in zip(g(weights, xs, ys), directions))
        assert got == pytest.approx(np.imag(fed(moved, xs, ys)) * 1e20, rel=1e-10)
    source = tp.source(g, weights, np.ones((5, 17)), np.ones((5, 16)))
    lines = [line.strip() for line in source.splitlines() if "#" not in line]
    before = lines[: next(k for k, line in enumerate(lines) if "tanh(" in line)]
    products = [
        line for line in before if line.startswith("nt.matmul") or "xs" in line and "@" in line
    ]
    assert len(products) >= 2 and not any("left @ x" in line for line in lines)
    with pytest.raises(ValueError, match="matmul"):
        g(weights, np.ones((2, 3)), np.ones((2, 16)))


def swapped_and_then_written(x, steps):
    new = np.sin(x)
    for _ in range(steps):
        new, x = x, new
    new[2] += 1.2
    return new.sum()


def chosen_and_then_written(x, steps):
    target = x if steps > 1 else np.sin(x)
    target *= 2
    return steps


@pytest.mark.parametrize("f", [swapped_and_then_written, chosen_and_then_written])
def test_a_write_under_another_name_reaches_the_argument(f):
    for steps in range(4):
        agree(f, np.arange(4.0), steps)


def test_a_float_that_comes_back_as_numpys_needs_no_new_machine_code(monkeypatch):
    from transpile_runtime.native import compiler

    def step(x, rate):
        return x - rate * np.sin(x), rate * np.mean(x * x)

    compiled = tp.jit(step)
    x, rate = compiled(np.ones(3), 0.5)
    monkeypatch.delattr(compiler, "optimize")
    assert_same(compiled(x, rate), step(x, rate))


def test_a_loop_that_stays_in_python_updates_its_array_in_place(capsys):
    def sweep(x):
        a, total = x + 1, 0.0
        for t in range(len(a)):
            print(t)
            total += np.sum(np.sin(a[t]) ** 2)
            a[t] = 0
        return total, a

    x = np.arange(6.0).reshape(3, 2)
    compiled = tp.jit(sweep)
    assert_same(compiled(x), sweep(x))
    assert ".copy()" not in tp.source(compiled, x)
