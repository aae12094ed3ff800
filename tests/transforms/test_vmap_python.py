"""Python's numbers, positions, broadcasting and scans under `vmap`, against the plain loop."""

import math
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import transpile as tp

BATCH = np.array([[-1.0, 2, 3, -4, 5], [1, -2, 3, 4, 0.5]])
PADDED = np.array([[2.0, 7.0, 1.0, np.nan], [8.0, np.nan, np.nan, np.nan], [np.nan] * 4])
LENGTHS = np.array([3, 1, 0])


def check_batch(f, *batches):
    assert_allclose(tp.vmap(f)(*batches), [f(*row) for row in zip(*batches)], rtol=1e-14)


@pytest.mark.parametrize(
    "f",
    [
        lambda a: a[np.where(a > 0)[0][0]],
        lambda a: np.mean(a[np.where(a > 0)]),
        lambda a: len(np.nonzero(a > 0)[0]),
        lambda a: a.nonzero()[0][-1],
    ],
)
def test_positions_in_a_vector(f):
    check_batch(f, BATCH)
    assert " in range(" not in tp.source(tp.vmap(f), BATCH)


def generated(x):
    state = int(x)
    for _ in range(int(x) % 7):
        state = (state * 6364136223846793005 + 1442695040888963407) % 2**63
    return state >> 20


def beyond_a_sentinel(x):
    best = sys.maxsize if x > 10 else 0
    return (best + 1) // 2**40


@pytest.mark.parametrize(
    "f",
    [
        lambda x: (int(x) * 6364136223846793005 + 1) ** 2 % 2147483647,
        lambda x: int(x) * int(x) * int(x) % 1000003,
        lambda x: float(-(int(x) ** 5)) + (int(x) << 70 > 2**80),
        lambda x: (-int(x) * 2**41 - 2**62) % 2**64 // 2**32,
        generated,
        beyond_a_sentinel,
    ],
)
def test_python_ints_do_not_wrap(f):
    check_batch(f, np.array([3e6, 5.0]))


def test_a_counter_needs_no_exact_arithmetic():
    def halvings(x):
        count = 0
        while x > 1:
            x, count = x / 2, count + 1
        return 2 * count + 1

    check_batch(halvings, np.array([3.0, 100.0]))
    assert "exact" not in tp.source(tp.vmap(halvings), np.ones(2))


@pytest.mark.parametrize(
    ("f", "error"),
    [
        (lambda x: math.exp(x), OverflowError),
        (lambda x: math.cosh(-x), OverflowError),
        (lambda x: float(x) ** 200, OverflowError),
        (lambda x: 10.0 ** float(x), OverflowError),
        (lambda x: math.pow(-x, 0.5), ValueError),
        (lambda x: math.sin(x * math.inf), ValueError),
        (lambda x: math.fmod(1, x - 1), ValueError),
        (lambda x: 1 << -int(x), ValueError),
    ],
)
def test_python_numbers_raise_as_in_the_loop(f, error):
    for run in (lambda xs: [f(x) for x in xs]), tp.vmap(f):
        with pytest.raises(error):
            run(np.array([1.0, 1000.0]))


def test_the_edge_of_the_range_of_exp():
    check_batch(lambda x: math.exp(x), np.array([709.782712893384, np.inf, -np.inf]))
    check_batch(lambda x: math.sinh(x), np.array([710.4758600739439, -np.inf]))


def test_a_root_that_is_complex_for_some_examples_is_refused():
    assert_allclose(tp.vmap(lambda x: abs(float(x) ** 0.5))(np.array([1.0, -4.0])), [1, 2])
    root = tp.vmap(lambda x: float(x) ** 0.5)
    assert_allclose(root(np.array([1.0, 4.0])), [1, 2])
    with pytest.raises(tp.TranspileError, match="complex"):
        root(np.array([1.0, -4.0]))


def stretched(y, other):
    if y[0] > 0:
        y = y + np.ones(3)
    return y.sum()


def stretched_in_a_loop(y, other):
    while y.sum() < 0:
        y = y + other**2
    return y.sum() * len(y)


@pytest.mark.parametrize("f", [stretched, stretched_in_a_loop])
def test_a_variable_that_only_some_examples_broadcast(f):
    check_batch(f, BATCH[:, :3], BATCH[:, :3])
    check_batch(f, BATCH[:, :1], BATCH[:, :3])
    slopes = tp.grad(lambda ys: tp.vmap(f)(ys, BATCH[:, :3]).sum())(BATCH[:, :1])
    assert_allclose(slopes, [tp.grad(f)(row[:1], row[:3]) for row in BATCH])


@pytest.mark.parametrize("nothing", [(), None, {}])
def test_a_ragged_batch_of_scans_with_no_outputs(nothing):
    def decayed(xs):
        return tp.scan(lambda level, x: (0.5 * level + x, nothing), 0.0, xs)[0]

    batched = tp.vmap(tp.mask(decayed, ["n"], ""))
    assert_allclose(batched([PADDED], {"n": LENGTHS}), [5.0, 8.0, 0.0])
    slopes = tp.grad(lambda padded: batched([padded], {"n": LENGTHS}).sum())(PADDED)
    assert_allclose(slopes, [[0.25, 0.5, 1, 0], [1, 0, 0, 0], [0, 0, 0, 0]])


@pytest.mark.parametrize("reverse", [False, True])
def test_a_ragged_batch_of_scans_with_outputs(reverse):
    def states(xs):
        def step(h, x):
            h = np.tanh(h[::-1] + x)
            return h, {"state": h, "extra": None}

        return tp.scan(step, np.array([0.1, 0.2]), xs, reverse=reverse)[1]["state"]

    masked = tp.mask(states, ["n"], "(n, _)")
    expected = [masked([row], {"n": n}) for row, n in zip(PADDED, LENGTHS)]
    assert_allclose(tp.vmap(masked)([PADDED], {"n": LENGTHS}), expected)


def test_a_new_length_for_a_masked_scan_generates_no_code():
    compiled = tp.jit(tp.mask(lambda xs: tp.scan(lambda c, x: (c + x, ()), 0, xs)[0], ["n"], ""))
    digits = np.array([4, 1, 6, 2, 9])
    assert compiled([digits], {"n": 2}) == 5
    before = tp.cache_info()
    assert [compiled([digits], {"n": n}) for n in (3, 5)] == [11, 22]
    assert (tp.cache_info().misses, tp.cache_info().hits) == (before.misses, before.hits)
