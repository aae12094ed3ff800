"""What must hold for every row. The oracles are the plain call, its differences and a loop."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pytest

import transpile as tp
from support.op_table.rows import Row

STEP = 1e-6


def leaves(tree: Any) -> list[Any]:
    if isinstance(tree, tuple | list):
        return [leaf for part in tree for leaf in leaves(part)]
    return [tree]


def varies(x: Any) -> bool:
    return x is not None and np.asarray(x).dtype.kind in "fcV"


def assert_same(actual: Any, expected: Any, tolerance: float, dtypes: bool = True) -> None:
    for a, e in zip(leaves(actual), leaves(expected), strict=True):
        a, e = np.asarray(a), np.asarray(e)
        assert a.shape == e.shape, (a.shape, e.shape)
        assert a.dtype == e.dtype or not dtypes, (a.dtype, e.dtype)
        a, e = a.astype(complex), e.astype(complex)
        scale = np.max(abs(e[np.isfinite(e)]), initial=1)
        np.testing.assert_allclose(a, e, rtol=tolerance, atol=tolerance * scale)


def _resizings(row: Row) -> Iterator[Callable[..., Any]]:
    """The row's own shapes, then each size as 1 and as 0, then all sizes 1."""
    yield lambda shape: shape
    for size in sorted({n for recipe in row.recipes for n in recipe.shape}):
        for new in (1, 0):
            yield lambda shape: tuple(new if n == size else n for n in shape)
    yield lambda shape: (1,) * len(shape)


def samples(row: Row, dtype: Any, count: int = 1, ranks: bool = False) -> Iterator[list[Any]]:
    """Lists of `count` argument tuples, in each of the shapes that the plain function takes."""
    rng = np.random.default_rng(len(row.recipes))
    resizings = itertools.chain(_resizings(row), [lambda shape: ()] if ranks else [])
    for k, resize in enumerate(resizings if row.edges else [next(resizings)]):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error" if k else "ignore")
                made = [
                    tuple(r.make(rng, resize, dtype) for r in row.recipes) for _ in range(count)
                ]
                for args in made:
                    row.function(*args)
        except Exception:
            if k == 0 and np.dtype(dtype).itemsize > 2:
                raise
            continue
        yield made


def _random_like(rng: np.random.Generator, x: Any) -> Any:
    if isinstance(x, tuple | list):
        parts = [_random_like(rng, part) for part in x]
        return type(x)(*parts) if hasattr(x, "_fields") else type(x)(parts)
    if not varies(x):
        return None
    x = np.asarray(x)
    noise = rng.normal(size=x.shape) + (1j * rng.normal(size=x.shape) if x.dtype.kind == "c" else 0)
    return np.asarray(np.where(np.isfinite(x), noise, 0), x.dtype)


def _difference(function: Callable[..., Any], args: Any, tangents: Any) -> list[Any]:
    def moved(step: float) -> list[Any]:
        return leaves(
            function(
                *(a if t is None else np.asarray(a + step * t) for a, t in zip(args, tangents))
            )
        )

    pairs = zip(moved(STEP), moved(-STEP), strict=True)
    return [(np.asarray(a) - b) / (2 * STEP) if varies(a) else None for a, b in pairs]


def _pairing(cotangents: Any, tangents: Any) -> float:
    pairs = zip(leaves(cotangents), leaves(tangents), strict=True)
    terms = [np.where(g == 0, 0, g * t) for g, t in pairs if g is not None and t is not None]
    return float(sum(np.sum(term).real for term in terms))


def check_modes(function: Callable[..., Any], args: Any, tolerance: float) -> None:
    """Both modes give the plain value, and agree with its central difference."""
    rng = np.random.default_rng(0)
    tangents, expected = _random_like(rng, args), function(*args)
    slopes = _difference(function, args, tangents)
    out, out_tangent = tp.jvp(function, args, tangents)
    assert_same(out, expected, 1e-10)
    for value, found, slope in zip(leaves(out), leaves(out_tangent), slopes, strict=True):
        if slope is not None:
            finite = np.isfinite(value)
            assert_same(np.where(finite, found, 0), np.where(finite, slope, 0), tolerance, False)
    out, pullback = tp.vjp(function, *args)
    assert_same(out, expected, 1e-10)
    cotangent = _random_like(rng, out)
    gradients = pullback(cotangent)
    for gradient, arg in zip(gradients, args, strict=True):
        assert not varies(arg) or (gradient.shape, gradient.dtype) == (arg.shape, arg.dtype)
    assert_same(_pairing(gradients, tangents), _pairing(cotangent, out_tangent), 1e-8)


def check_first_order(row: Row, dtype: Any = float) -> None:
    for (args,) in samples(row, dtype, ranks=True):
        check_modes(row.function, args, 1e-6)


def _total(tree: Any) -> Any:
    """A real number that every float in the tree has a say in, and not linearly."""
    if isinstance(tree, tuple | list):
        return sum([_total(part) for part in tree], 0.0)
    x = np.asarray(tree)
    if x.dtype.kind not in "fc":
        return 0.0
    x = np.where(np.isfinite(x), x, 0)
    weights = np.cos(np.arange(x.size)).reshape(x.shape)
    return np.sum(weights * np.sqrt(1 + (x.real + 0.5 * x.imag + 1) ** 2))


def gradient_of(row: Row, args: Any) -> Callable[..., Any] | None:
    function, varied = row.function, tuple(k for k, a in enumerate(args) if varies(a))
    return tp.grad(lambda *args: _total(function(*args)), varied) if varied else None


def check_second_order(row: Row, dtype: Any = float) -> None:
    """Forward and reverse mode over reverse mode, against differences of the gradient."""
    gradient = None
    for (args,) in samples(row, dtype):
        gradient = gradient or gradient_of(row, args)
        check_modes(gradient, args, 1e-5)


def check_batching(row: Row, of_gradient: bool = False) -> None:
    """With all the arguments mapped, and with each alone, on batches of 3 and of 0."""
    count = len(row.recipes)
    choices = {
        (0,) * count,
        *(tuple(0 if j == k else None for j in range(count)) for k in range(count)),
    }
    function = row.function
    for k, examples in enumerate(samples(row, float, 3)):
        if of_gradient and k == 0:
            function = gradient_of(row, examples[0])
        for axes in [(0,) * count] if of_gradient else sorted(choices, key=str):
            mixed = [
                [e[j] if axes[j] == 0 else examples[0][j] for j in range(count)] for e in examples
            ]
            args = [np.stack(col) if axis == 0 else col[0] for axis, col in zip(axes, zip(*mixed))]
            looped = [leaves(function(*example)) for example in mixed]
            found = leaves(tp.vmap(function, axes)(*args))
            if row.looped and not of_gradient:
                assert_same([[leaf[i] for leaf in found] for i in range(3)], looped, 1e-10, False)
                continue
            stacked = [np.stack(column) for column in zip(*looped)]
            assert_same(found, stacked, 1e-9)
            none = tp.vmap(function, axes)(
                *(a[:0] if axis == 0 else a for a, axis in zip(args, axes))
            )
            assert [np.shape(x) for x in leaves(none)] == [x[:0].shape for x in stacked]


def check_narrow(row: Row, dtype: Any, tolerance: float) -> None:
    """Values and derivatives keep a narrow dtype, and are near those in float64."""
    rng = np.random.default_rng(0)
    for (args,) in itertools.islice(samples(row, dtype), 1):
        plain = [np.result_type(x) for x in leaves(row.function(*args)) if varies(x)]
        unknown_to_numpy = any(np.isnan(a).any() for a in args) or set(plain) != {np.dtype(dtype)}
        if np.dtype(dtype).kind == "V" and unknown_to_numpy:
            pytest.skip("NumPy itself does not compute this in bfloat16")
        tangents = _random_like(rng, args)
        out, out_tangent = tp.jvp(row.function, args, tangents)
        assert_same(out, row.function(*args), tolerance)
        for value, tangent in zip(leaves(out), leaves(out_tangent), strict=True):
            assert not varies(value) or np.result_type(tangent) == np.result_type(value)
        cotangent = _random_like(rng, out)
        gradients = tp.vjp(row.function, *args)[1](cotangent)
        assert [g.dtype for g in gradients if g is not None] == [a.dtype for a in args if varies(a)]
        if np.dtype(dtype).itemsize > 2:
            wide, along = (
                [x.astype(float) if varies(x) else x for x in xs] for xs in (args, tangents)
            )
            slope = _pairing(cotangent, _difference(row.function, wide, along))
            assert_same(_pairing(gradients, tangents), slope, 20 * tolerance)


def check_compiled(row: Row) -> None:
    """Under `jit`, where ops are replaced by their expansions."""
    ((args,),) = itertools.islice(samples(row, float), 1)
    gradient = gradient_of(row, args)
    assert_same(tp.jit(row.function)(*args), row.function(*args), 1e-9)
    assert_same(tp.jit(gradient)(*args), gradient(*args), 1e-8)
