"""Loops and inputs for which a shortcut of `jit` would give another answer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import transpile as tp


def discounted(rewards, gamma):
    out = np.zeros(len(rewards))
    for i in range(len(rewards)):
        weight, total = 1.0, 0.0
        for j in range(i, len(rewards)):
            total += weight * rewards[j]
            weight *= gamma
        out[i] = total
    return out


def smoothed(x, steps):
    a = x[x > 0]
    for _ in range(2):
        b = a * 0.0
        for _ in range(steps):
            for i in range(1, len(a) - 1):
                b[i] = 0.5 * (a[i + 1] + a[i - 1])
            a, b = b, a
    return a


def cycled(a, depth, steps):
    if depth == 0:
        return a
    b = np.zeros(len(a))
    for _ in range(steps):
        for i in range(1, len(a) - 1):
            b[i] = 0.5 * (a[i + 1] + a[i - 1])
        a, b = b, a
    return cycled(cycled(a, depth - 1, steps), depth - 1, steps)


def scaled(x, k):
    w = 10**k * np.arange(len(x))
    print(end="")
    return w * x + 1


def rooted(x, k):
    w = k**0.5 * x
    print(end="")
    return w * x + 1


def series(n):
    factorials = [1]
    for i in range(1, n):
        factorials.append(factorials[-1] * i)
    print(end="")
    total = 0.0
    for v in factorials:
        total += 1 / v
    return total


def count_above(a, limit):
    count = 0
    for i in range(len(a)):
        count += int(a[i]) > limit
    return count


@pytest.mark.parametrize(
    ("f", "args"),
    [
        (discounted, (np.arange(1.0, 41), 0.5)),
        (smoothed, (np.arange(6.0), 1)),
        (lambda x, depth, steps: cycled(2 * x, depth, steps), (np.arange(6.0), np.int64(2), 1)),
        (scaled, (np.ones(4), -2)),
        (rooted, (np.ones(2), -4.0)),
        (series, (25,)),
        (lambda x, shape: np.exp(2 * x).reshape(shape) + 1, (np.zeros(4), (-1, 2))),
        (count_above, (np.array([2**53 + 1]), 2.0**53)),
    ],
)
def test_jit_gives_the_plain_answer(f, args):
    assert_allclose(tp.jit(f)(*args), f(*args), rtol=1e-13)


def test_examples_whose_backward_loops_begin_apart():
    def geometric(x, k):
        y = 0.0
        for _ in range(k):
            y = y * 0.5 + x
        return y

    k = np.array([1, 2, 3, 4])
    assert_allclose(tp.jit(tp.vmap(tp.grad(geometric)))(np.ones(4), k), 2 - 2 * 0.5**k)


def test_each_example_keeps_its_own_count():
    def f(x):
        state = np.zeros(2)
        for _ in range(3):
            x = x + 1.0
            while x > 1.0:
                state[0] += 1.0
                x = x * 0.5 - 0.01 * state[0]
        return x

    x = np.array([0.1, 50.0])
    assert_allclose(tp.jit(tp.vmap(f))(x), [f(v) for v in x])


def windows(x, width):
    if len(x) < width:
        raise KeyError("too short")
    out = np.zeros(len(x) - width + 1)
    for i in range(len(out)):
        out[i] = x[i : i + width].sum()
    return out


def narrowed(x):
    a = np.zeros(2, np.int32)
    for i in range(2):
        a[i] = x[i]
    return a


@pytest.mark.parametrize(
    ("f", "args", "error"),
    [(windows, (np.ones(2), 5), KeyError), (narrowed, (np.array([1, 2**40]),), OverflowError)],
)
def test_jit_raises_the_plain_error(f, args, error):
    with pytest.raises(error):
        f(*args)
    with pytest.raises(error):
        tp.jit(f)(*args)


def test_a_product_that_does_not_fit_stays_behind_its_check():
    def f(x, w, log):
        total = 0.0
        for i in range(3):
            log.append(i)
            if len(w) != len(x):
                raise KeyError("size")
            total += np.exp(w @ x)[i]
        return total

    log = []
    with pytest.raises(KeyError):
        tp.jit(f)(np.ones(3), np.ones((4, 4)), log)
    assert log == [0]


def test_the_two_sides_of_a_branch_keep_their_own_numbers():
    def f(x):
        c = np.array([1.0, 0.5])
        if x > 0:
            for _ in range(3):
                c[0] *= 2.0
                x = np.sin(x * c[0])
        else:
            for _ in range(3):
                c[0] *= 0.5
                x = np.cos(x * c[0])
        return x

    x = np.tile([0.3, -0.3], 1000)
    assert_allclose(tp.jit(tp.vmap(f))(x)[:2], [f(0.3), f(-0.3)])


@pytest.mark.parametrize("transform", [tp.jit, lambda f: lambda *args: tp.vjp(f, *args)[0]])
@pytest.mark.parametrize(
    ("spec", "shapes", "dtype"),
    [
        ("ni,nj,n->ij", [(3, 2), (3, 2), (3,)], np.uint8),
        ("i,i,i->i", [(2,), (2,), (2,)], np.uint8),
        ("ij,jk->k", [(100, 100), (100, 100)], bool),
    ],
)
def test_einsum_computes_in_the_widest_dtype(transform, spec, shapes, dtype):
    narrow = [np.full(shape, 200).astype(dtype) for shape in shapes[:-1]]

    def f(x):
        return np.einsum(spec, *narrow, x)

    x = np.full(shapes[-1], 2.0)
    assert_allclose(transform(f)(x), f(x))
