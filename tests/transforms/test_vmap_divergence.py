"""Examples that take different paths, or whose arrays differ in size."""

import math

import numpy as np
import pytest

import transpile as tp
from support.batching import check, check_gradients

XS = np.random.default_rng(0).normal(size=(7, 5))
W = np.random.default_rng(1).normal(size=(5, 5)) / 2


def guarded_log(x, w):
    if x[0] > 0:
        return np.log(x[0]) * np.sum(w @ x)
    return np.sum(np.sqrt(-x[0]) * w[0])


def shrink(x, w):
    steps = 0
    while np.sum(x**2) > 0.5:
        x = 0.6 * np.tanh(w @ x)
        steps += 1
    return np.sum(x) * steps


def first_large(x, w):
    seen = 0.0
    for i in range(len(x)):
        if x[i] < -1:
            continue
        if x[i] > 0.8:
            return seen * w[i, i]
        seen += x[i] ** 2
    return -seen


def counted_down(x, w):
    total = 0.0
    for i in range(np.argmax(x), -1, -2):
        total = np.sin(total) + x[i] * w[i, 0]
    return total


def nested_loops(x, w):
    y = x.copy()
    for i in range(1, len(y)):
        j = i
        while j > 0 and y[j - 1] > y[j]:
            y[j - 1], y[j] = y[j], y[j - 1] * w[i, j]
            j -= 1
    return y @ w[0]


def halve(x, w):
    return np.sum(x) if np.abs(x).max() < 0.4 else np.sin(halve(x / 2, w)) * w[0, 1] + x[0]


def two_calls(x, w):
    def area(a, b):
        if b - a < 0.5:
            return (b - a) * np.cos(a * w[0, 0])
        return area(a, (a + b) / 2) + area((a + b) / 2, b)

    return area(x[0], x[0] + abs(x[1]) * 2)


def kept_in_a_list(x, w):
    kept = [x[:2]]
    for value in x:
        if value > 0:
            kept.append(np.sin(kept[-1]) * value * w[0, :2])
    return np.sum(np.array(kept) ** 2) + kept.pop()[0] * len(kept)


def starts_as_none(x, w):
    best = None
    for row in w:
        if best is None or row @ x > best @ x:
            best = row * x
    return best @ x


def selected_elements(x, w):
    large = x[x > -0.3]
    y = x * w[0]
    y[x > -0.3] = np.exp(large - np.max(large, initial=0.0))
    return y @ y + len(large) * np.sum(np.cumsum(large) * np.arange(len(large)))


def windows(x, w):
    k = np.argmax(x)
    joined = np.concatenate([x[k:], 2 * x[:k:2], w[k]])
    return np.sum(np.tanh(w[: k + 1] @ x) * x[: k + 1]) + joined[1:] @ joined[:-1]


def sizes_by_branch(x, w):
    y = x[:2] if x[0] > 0 else w[0] * x
    return np.sum(y**2) / len(y)


def grows(x, w):
    y = x[:1]
    while np.sum(y**2) < 3 and len(y) < 9:
        y = np.concatenate([y, np.cos(y) * w[0, 0]])
    return np.sum(y)


def patches(x, w):
    i = np.argmax(x[:4])
    return np.sum(w[i : i + 2, i : i + 2] * x[:2]) + np.sum(np.tanh(w[:, : i + 1] @ x[: i + 1]))


def swapped_buffers(x, w):
    a, b = x.copy(), w[0].copy()
    while a[0] ** 2 < 4:
        a[1] += b[0]
        a, b = b + 1, a
        if a[2] > 0:
            a, b = b, a
            b[3] *= 2
        a[0] += 1
    return a @ b


def inner_map(x, w):
    def climb(row, limit):
        h = row
        while np.sum(h**2) < limit:
            h = 1.7 * h + 0.1 * x
        return h @ x

    return np.sum(tp.vmap(climb, (0, None))(w, 2 + x[0] ** 2) ** 2)


@pytest.mark.parametrize(
    "f",
    [
        *(guarded_log, shrink, first_large, counted_down, nested_loops, halve, two_calls),
        *(kept_in_a_list, starts_as_none, selected_elements, windows, sizes_by_branch, grows),
        *(patches, swapped_buffers, inner_map),
    ],
)
def test_value_and_gradients(f):
    check_gradients(f, XS, W)
    assert tp.vmap(f, (0, None))(XS[:0], W).shape == (0,)
    assert tp.vmap(tp.grad(f), (0, None))(XS[:0], W).shape == (0, 5)


@pytest.mark.slow
@pytest.mark.parametrize("f", [shrink, nested_loops, halve, kept_in_a_list, windows, inner_map])
def test_second_derivatives(f):
    def total(xs):
        return np.sum(tp.vmap(f, (0, None))(xs, W))

    v = np.cos(3 * XS)
    bent = lambda x, v, a, b: f(x + 1e-4 * (a * v + b), W) * a * b
    want = [sum(bent(x, u, a, b) for a in (1, -1) for b in (1, -1)) / 4e-8 for x, u in zip(XS, v)]
    inside = tp.vmap(tp.hvp(f), (0, 0, None))(XS, v, W)
    twice_reversed = tp.grad(lambda xs: np.sum(tp.grad(total)(xs) * v))(XS)
    for got in (inside, tp.hvp(total)(XS, v), twice_reversed):
        np.testing.assert_allclose(got.sum(axis=1), want, rtol=1e-4, atol=1e-5)


def recurrent(xs, w):
    h = np.zeros(len(w))
    for x in xs:
        h = np.tanh(w @ h + x)
    return np.sum(h**2)


def pooled(xs, w):
    scores = np.tanh(xs @ w)
    weights = np.exp(scores - scores.max(axis=0))
    return np.sum(weights / weights.sum(axis=0) * xs) + xs[-1, 0] * xs[::2].mean()


def smoothed(xs, w):
    out = np.zeros_like(xs)
    for t in range(1, len(xs)):
        out[t] = np.sin(out[t - 1] + xs[t] * w[0])
    return np.sum(out)


def attention(xs, w):
    return np.sum(np.exp(xs @ w @ xs.T / 9) @ xs)


def summary(xs, w):
    x = xs[:, 0]
    spread = x.std() + np.sum(np.diff(x) ** 2) + np.sort(x) @ np.arange(len(x)) + np.prod(x)
    return spread + np.einsum("ti,ij,tj->", xs, w, xs)


def map_over_rows(xs, w):
    return np.sum(tp.vmap(lambda x: np.sum(w @ x) if x[0] > 0 else x[1] ** 2)(xs))


def sequences(*lengths):
    rng = np.random.default_rng(2)
    return tp.ragged([rng.normal(size=(n, 5)) for n in lengths])


@pytest.mark.parametrize("f", [recurrent, pooled, smoothed, attention, summary, map_over_rows])
def test_ragged_input(f):
    check_gradients(f, sequences(3, 2, 4, 0 if f in (recurrent, smoothed) else 2), W)


def test_ragged_values_between_transforms():
    def f(x):
        pieces = tp.vmap(np.sin)(tp.ragged([x[:2], x[2:]]))
        return np.prod(tp.vmap(np.sum)(pieces))

    x = XS[0]
    sums = np.repeat([np.sin(x[2:]).sum(), np.sin(x[:2]).sum()], [2, 3])
    np.testing.assert_allclose(tp.grad(f)(x), sums * np.cos(x))


def test_a_state_that_keeps_its_size_stays_dense():
    def score(xs, width):
        h, total = np.zeros(width), 0.0
        for x in xs:
            h = np.tanh(W @ h + XS[0] * x[0] + XS[1])
            total += XS[2] @ h
        return total

    check(score, sequences(2, 3), 5, in_axes=(0, None))
    assert "rt.take" not in tp.source(tp.vmap(tp.grad(score), (0, None)), sequences(2, 3), 5)


def test_a_shared_gradient_is_summed_by_a_matrix_product():
    g = tp.grad(lambda w, xs: np.sum(tp.vmap(recurrent, (0, None))(xs, w)))
    source = tp.source(g, W, sequences(2, 3))
    assert ".T @" in source and ":, :, None" not in source


def test_a_size_that_may_vary_gives_a_ragged():
    for x in (XS, np.ones((2, 3))):
        assert type(check(lambda x: x[x > 0], x)) is type(sequences())
    assert check(lambda xs: np.tanh(xs @ W), sequences(2, 0, 1)).lengths.tolist() == [2, 0, 1]
    assert type(check(lambda a, b: a if a[0] > 0 else b, XS, -XS)) is np.ndarray
    with pytest.raises(tp.ShapeError, match="axis 1"):
        tp.vmap(lambda xs: xs.T)(sequences(2, 3))


def test_writes_to_a_ragged_reach_the_caller():
    def double_first(xs):
        xs[0] *= 2

    given, before = sequences(2, 1), sequences(2, 1)
    tp.vmap(double_first)(given)
    np.testing.assert_array_equal(given.data, before.data * [[2], [1], [2]])


def test_a_path_that_no_example_takes_is_not_run():
    def f(x, table, i):
        if x > 100:
            while table[i] > 0:
                x = x + 1
        return x

    check(f, XS[0], np.ones(2), 9, in_axes=(0, None, None))


def test_an_index_is_checked_against_its_own_example():
    with pytest.raises(IndexError, match="index 2 is out of bounds for axis 0 with size 2"):
        tp.vmap(lambda xs: xs[2])(sequences(2, 5))


def test_an_example_that_raises():
    def f(x):
        if x < 0:
            raise ValueError(f"{x} is negative")
        return np.sqrt(x)

    check(f, np.array([1.0, 4.0]))
    with pytest.raises(ValueError, match="-2.0 is negative"):
        tp.vmap(f)(np.array([1.0, -2.0]))


def test_python_numbers_stay_weak():
    def f(x):
        scale, n = 0.5, 0
        while scale < x[0]:
            scale, n = scale * 2, n + 1
        return x * scale + n, (x[0] > 0).item() + (x[1] > 0).item()

    check(f, XS.astype(np.float32), rtol=1e-6)


def power_of_three(n):
    total = 1
    while total < n:
        total *= 3 if n > 0 else 2
    return total


@pytest.mark.parametrize(
    ("f", "error"),
    [
        (lambda x: math.sqrt(x - 1), ValueError),
        (lambda x: 1 / float(x), ZeroDivisionError),
        (lambda x: power_of_three(x * 1e30), OverflowError),
    ],
)
def test_python_numbers_raise_where_arrays_would_be_wrong(f, error):
    with pytest.raises(error):
        tp.vmap(f)(np.array([0.0, 2.0]))


def test_effects_happen_once_for_each_example_that_gets_there(capsys):
    def f(x):
        print("start")
        if x > 0:
            print(f"{x:.0f}")
        return 2 * x

    assert tp.vmap(f)(np.array([1.0, -2.0, 3.0])).tolist() == [2, -4, 6]
    assert sorted(capsys.readouterr().out.split()) == ["1", "3", "start", "start", "start"]


def test_draws_are_independent_unless_seeded():
    rng = np.random.default_rng(0)
    assert len(set(tp.vmap(lambda x: x + rng.normal())(np.zeros(4)))) == 4

    def seeded(x):
        np.random.seed(3)
        return x + np.random.rand()

    check(seeded, XS[0], loops=True)


def test_new_sizes_generate_no_code():
    g = tp.vmap(tp.grad(recurrent, 1), (0, None))
    g(sequences(2, 3), W)
    before = tp.cache_info().misses
    assert g(sequences(4, 0, 9), W).shape == (3, 5, 5)
    assert tp.cache_info().misses == before


@pytest.mark.parametrize("times", [0, 1, 3])
def test_some_examples_resize_an_array_under_a_test_that_all_share(times):
    def in_a_branch(x, times):
        if x[0] > 0:
            x = np.sin(np.tile(x, times) if times != 1 else x)
        return np.sum(np.cos(x + np.arange(x.size)))

    def in_a_loop(x, times):
        if x[0] > 0:
            x = x.copy()
            for _ in range(times):
                x[0] *= 2
                x = x[1:] if len(x) > 1 else x[:0]
        return np.sum(np.cos(x + np.arange(x.size)))

    xs = np.array([[0.3, -1.2, 0.8], [-0.5, 0.4, 2.1], [1.4, 0.7, 0.2]])
    for f in (in_a_branch, in_a_loop):
        expected = [f(x, times) for x in xs]
        np.testing.assert_allclose(tp.vmap(f, (0, None))(xs, times), expected)
