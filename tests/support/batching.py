"""The oracle of the batching tests: a Python loop over the examples."""

import copy
import warnings

import numpy as np

import transpile as tp


def looped(f, in_axes, *args):
    """The leaves of each example's result."""
    size = next(
        len(a) if axis == 0 else a.shape[axis] for a, axis in zip(args, in_axes) if axis is not None
    )

    def part(a, axis, k):
        return a if axis is None else a[k] if axis == 0 else np.moveaxis(a, axis, 0)[k]

    args = copy.deepcopy(args)
    rows = [f(*(part(a, axis, k) for a, axis in zip(args, in_axes))) for k in range(size)]
    return [tp.tree.leaves(row) for row in rows]


def check(f, *args, in_axes=None, loops=False, rtol=1e-11, reference=None):
    """`vmap(f)` equals the loop, gives no warning, and loops over examples only if expected to."""
    in_axes = in_axes or (0,) * len(args)
    want = looped(reference or f, in_axes, *args)
    g = tp.vmap(f, in_axes)
    with warnings.catch_warnings(action="error"):
        got = g(*copy.deepcopy(args))
    for batch, rows in zip(got if type(got) is tuple else [got], zip(*want), strict=True):
        for a, b in zip(batch, rows, strict=True):
            np.testing.assert_allclose(a, b, rtol=rtol, atol=rtol, strict=True)
    assert ("once per example" in str(tp.explain(g, *args))) == loops, tp.source(g, *args)
    return got


def differences(f, x, *rest):
    slopes = np.zeros(np.shape(x))
    for at in np.ndindex(slopes.shape):
        step = np.zeros(slopes.shape)
        step[at] = 1e-6
        slopes[at] = (f(x + step, *rest) - f(x - step, *rest)) / 2e-6
    return slopes


def check_gradients(f, xs, *rest, loops=False):
    """Both orders of `grad` and `vmap`, for a mapped first argument and shared others."""
    axes = (0, *[None] * len(rest))
    check(f, xs, *rest, in_axes=axes, loops=loops)
    want = [differences(f, x, *rest) for x in xs]
    weights = np.linspace(1, 2, len(xs))
    total = lambda *args: weights @ tp.vmap(f, axes)(*args)
    with warnings.catch_warnings(action="error"):
        inside = tp.vmap(tp.grad(f), axes)(xs, *rest)
        outside, *shared = tp.grad(total, tuple(range(len(axes))))(xs, *rest)
    for a, b, slope, weight in zip(inside, outside, want, weights, strict=True):
        np.testing.assert_allclose(a, slope, rtol=1e-6, atol=1e-6)
        np.testing.assert_allclose(b, weight * slope, rtol=1e-6, atol=1e-6)
    for k, got in enumerate(shared):
        plain = lambda w: weights @ [f(x + 0, *rest[:k], w, *rest[k + 1 :]) for x in xs]
        np.testing.assert_allclose(got, differences(plain, rest[k]), rtol=1e-6, atol=1e-6)
