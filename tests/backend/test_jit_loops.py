"""The passes that reorder loops and share memory keep the plain function's result."""

import math
import re

import numpy as np
import pytest

import transpile as tp
from support.kernels import agree, agree_natively, assert_same, complex_step
from transpile_runtime.native.threads import thread_count

pytest.importorskip("llvmlite")
pytestmark = pytest.mark.filterwarnings("error")
slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setenv("TRANSPILE_NUM_THREADS", "3")
    thread_count.cache_clear()
    yield
    thread_count.cache_clear()


# Examples side by side


def knocked_out(x, noise):
    total = 0.0 * x
    for z in noise:
        x = x * np.exp(0.2 * z)
        if x.real > 1.5:
            return 0.1 * total
        total += x
    return total * x


def nested(x, noise):
    steps = 0
    while x.real < 3:
        y = x
        while y.real < 2 + noise[0]:
            y = y * 1.3 + 0.1
        x, steps = x + 0.2 * np.sqrt(y), steps + 1
    return x * steps


def sometimes(x, noise):
    if noise[0] > 0:
        for z in noise:
            x = np.sin(x) + z
    elif noise[1] > 0:
        while x.real < 4:
            x = x * x + 0.5
    return x


def uneven(x, noise):
    count = int(abs(noise[0]) * 4)
    for k in range(count):
        x = np.cos(x) + k
    for k in range(count, 9):
        x = np.tanh(x * k)
    for k in range(5, count, -1):
        x = x * 0.5 + k
    return x


def with_a_state(x, noise):
    state = np.array([x, 0.5 * x, 1 + 0 * x]) * noise[:3]
    while np.sum(state.real**2) < 30:
        state = 1.2 * state + 0.1 * np.sin(state[::-1]) + 0.3
    return np.sum(state)


EXAMPLES = [knocked_out, *(pytest.param(f, marks=slow) for f in (sometimes, with_a_state))]


@pytest.mark.parametrize("f", [nested, uneven, *EXAMPLES])
def test_examples_in_lanes_take_their_own_paths(f, rng):
    batched = tp.jit(tp.vmap(f))
    for n in (777, 1, 0, 33):
        xs, noise = 0.1 + rng.random(n), rng.normal(size=(n, 6))
        assert_same(batched(xs, noise), np.array([f(*pair) for pair in zip(xs, noise)], float))
    assert "for lane in" in tp.source(batched)


@pytest.mark.parametrize("f", [*(pytest.param(f, marks=slow) for f in (nested, uneven)), *EXAMPLES])
def test_examples_in_lanes_keep_their_own_tapes(f, rng):
    def total(x, noise):
        return np.sum(tp.vmap(f, (None, 0))(x, noise))

    noise = rng.normal(size=(300, 6))
    expected = sum(complex_step(f, 0.7, row) for row in noise)
    assert_same(tp.jit(tp.grad(total))(0.7, noise), expected, 1e-10)


def test_a_lane_that_python_would_raise_for_makes_the_kernel_decline():
    def descend(x):
        x = float(x)
        while x < 5:
            x = 2 * x + math.sqrt(x)
        return x

    xs = np.linspace(0.1, 1, 100)
    assert_same(tp.jit(tp.vmap(descend))(xs), np.array([descend(x) for x in xs]))
    xs[37] = -1
    with pytest.raises(ValueError):
        tp.jit(tp.vmap(descend))(xs)


# The user's own loops on threads


def pair_energies(x):
    own, total = np.zeros(len(x)), 0.0
    for i in range(len(x) - 1, 2, -1):
        for j in range(i):
            energy = math.exp(-((x[i] - x[j]) ** 2))
            own[i] += energy
            total += energy
    return own, total


def dependent_rows(x):
    last, kept = np.zeros(len(x)), [0.5]
    for i in range(1, len(x)):
        for j in range(len(x)):
            last[i] += math.sin(last[i - 1] + x[j]) / len(x)
    for i in range(len(x)):
        level = kept[-1]
        for j in range(len(x)):
            level = math.cos(level + x[j] * i / 1000)
        kept.append(level)
    return last, kept[-1]


@pytest.mark.parametrize("f, is_shared", [(pair_energies, True), (dependent_rows, False)])
def test_a_loop_is_shared_only_if_its_turns_are_independent(f, is_shared, rng):
    x = rng.normal(size=300)
    agree_natively(f, x, tolerance=1e-10)
    agree(f, x[:2])
    assert ("nt.shared" in tp.source(tp.jit(f), x)) == is_shared


def test_a_compensated_sum_keeps_its_order():
    def kahan(x):
        total, lost = 0.0, 0.0
        for term in x:
            corrected = term - lost
            larger = total + corrected
            lost, total = (larger - total) - corrected, larger
        return total

    x = np.array([1.0] + [1e-17] * 999)
    assert tp.jit(kahan)(x) == kahan(x) > 1


# Contractions


@pytest.mark.parametrize(
    "spec",
    [
        "bqhd,bkhd->bhqk",
        *(pytest.param(s, marks=slow) for s in ("ij,kj->ki", "abij,jic->cba", "aib,aj->jbai")),
    ],
)
def test_a_contraction_is_a_stack_of_products(spec, rng):
    def loss(a, b):
        return np.sum(np.sin(np.einsum(spec, a, b)))

    sizes = dict(zip("bqhdkijac", (2, 7, 3, 9, 8, 5, 6, 4, 11)))
    a, b = (rng.normal(size=[sizes[c] for c in term]) for term in spec.split("->")[0].split(","))
    agree_natively(tp.grad(loss, (0, 1)), a, b, tolerance=1e-10)
    direction = rng.normal(size=a.shape)
    slope = np.sum(tp.jit(tp.grad(loss, (0, 1)))(a, b)[0] * direction)
    assert slope == pytest.approx(loss(a + 1e-30j * direction, b).imag * 1e30)


def test_a_contraction_broadcasts_an_axis_of_one(rng):
    def loss(a, b):
        return np.sum(np.sin(np.einsum("bij,bjk->bik", a, b)))

    agree(tp.grad(loss, (0, 1)), rng.normal(size=(1, 3, 4)), rng.normal(size=(5, 4, 2)))


# SciPy's routines


def test_special_functions_are_called_in_c(rng):
    special = pytest.importorskip("scipy.special")

    def chain(x, counts):
        total = 0.0
        for k in counts:
            x = 0.5 + special.digamma(2 + x) * special.i0e(x) + special.betainc(x, 2.0, 0.3)
            total += math.lgamma(k + x) - special.gammaln(k + 1) + math.gamma(x) + math.erf(x)
        return total

    agree_natively(chain, 0.7, rng.integers(0, 9, 30))
    with pytest.raises(ValueError):
        tp.jit(lambda x, n: sum(math.lgamma(x - k) for k in range(n)))(2.0, 4)


@pytest.mark.parametrize("n", [3, 30])
def test_triangular_systems(n, rng):
    linalg = pytest.importorskip("scipy.linalg")

    def sweeps(a, b):
        for _ in range(2):
            b = linalg.solve_triangular(a, b, lower=True) + linalg.solve_triangular(a.T, b)
            b = linalg.solve_triangular(a.T, b[:, 0], lower=True)[:, None] + b
            b = linalg.solve_triangular(a, b[:, 1])[:, None] * b
        return b

    a, b = np.eye(n) + rng.normal(size=(n, n)) / n, rng.normal(size=(n, 4))
    agree_natively(sweeps, a, b, tolerance=1e-10)
    a[1, 1] = 0
    with pytest.raises(np.linalg.LinAlgError):
        tp.jit(sweeps)(a, b)


# What the user reads


def mixed(a, half):
    b = np.linalg.inv(a + 1) * 2
    for _ in range(3):
        b = np.sort(b) * np.exp(b)
    for _ in range(3):
        half = half * 2
    return b, half


def test_explain_names_the_users_calls_and_the_real_cause():
    report = str(tp.explain(tp.jit(mixed), np.eye(3), np.ones(2, np.float16)))
    assert "calls LAPACK for `np.linalg.inv(a + 1)`" in report
    assert "calls NumPy or SciPy for `np.sort(b)` at each step" in report
    assert "`half`, which is of dtype float16" in report
    assert "fused" not in report.partition("np.sort(b) * np.exp(b)")[2].partition("\n\n")[0]


def test_the_source_starts_with_the_driver_and_ends_with_the_fallback():
    source = tp.source(tp.jit(pair_energies), np.ones(9))
    suffixes = re.findall(r"^def pair_energies_(\w+)", source, re.MULTILINE)
    assert suffixes == ["jit", "native", "kernel", "numpy"]


# Memory


def test_a_buffer_takes_the_memory_of_a_dead_one(rng):
    def smooth(x):
        first = np.roll(np.sin(x), 1)
        second = np.roll(first * x, 2)
        third = np.roll(np.cos(second), 3)
        return np.roll(third + first, 4) * 2

    agree_natively(smooth, rng.normal(size=100))
    source = tp.source(tp.jit(smooth))
    assert source.count("nt.scratch") < source.count("np.roll") + 3


def test_a_table_of_indices_follows_the_size_of_each_call(rng):
    def upper(x):
        for _ in range(2):
            x = x + np.sum(np.outer(x, x)[np.triu_indices(len(x), 1)]) / 100
        return x

    for n in (5, 5, 7, 5):
        agree(upper, rng.normal(size=n))


def test_nothing_inside_try_is_dropped():
    def largest(x):
        try:
            np.max(2 * x[x > 1] + 1)
        except ValueError:
            return -1.0
        return 1.0

    assert tp.jit(largest)(np.zeros(3)) == -1


def test_the_rows_of_a_jacobian_skip_the_terms_that_are_zero(rng):
    def flows(angle, weights):
        return np.sin(angle[:, None] - angle) * weights @ angle

    angle, weights = rng.normal(size=40), rng.normal(size=(40, 40))
    jacobian = tp.jit(tp.jacrev(flows))
    by_complex_step = [flows(angle + 1e-30j * e, weights).imag / 1e-30 for e in np.eye(40)]
    np.testing.assert_allclose(jacobian(angle, weights), np.transpose(by_complex_step), atol=1e-12)
    assert "!= 0.0:" in tp.source(jacobian)


def mixture(x, centres):
    scores = -np.abs(x[:, None] - centres)
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.tanh(weights.T[::-1]), np.log(weights / weights.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_functions_of_many_short_rows(dtype, rng):
    f = tp.jit(mixture)
    for rows, columns in [(50, 3), (1, 3), (0, 3), (7, 1), (9, 40)]:
        args = rng.normal(size=rows).astype(dtype), rng.normal(size=columns).astype(dtype)
        assert_same(f(*args), mixture(*args))


def reacted(rate, u):
    u = u.copy()
    for _ in range(20):
        flux = rate * (u[1:] - u[:-1])
        u[1:-1] += (flux[1:] - flux[:-1]) * (1 - u[1:-1] ** 2) * (u[1:-1] + 2) / 10
    return np.sum(u**2)


def test_a_loop_saves_its_state_and_not_what_arithmetic_makes_of_it(rng):
    args = rng.uniform(size=29), rng.uniform(size=30)
    f = tp.jit(tp.grad(reacted))
    expected = complex_step(lambda rate: reacted(rate, args[1] + 0j), args[0])
    np.testing.assert_allclose(f(*args), expected, rtol=1e-10)
    assert len(re.findall(r"tape\w* = nt", tp.source(f, *args))) == 1
