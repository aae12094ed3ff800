"""`check_grads`: derivatives against central differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from transpile import structure
from transpile.api.derivatives import jvp, vjp

Function = Callable[..., Any]
# (tolerance, step) by the bytes of a real number
DEFAULTS = {2: (1e-1, 2.0**-4), 4: (2e-3, 2.0**-7), 8: (1e-5, 2.0**-17)}


def check_grads(
    f: Function,
    /,
    args: Sequence[Any],
    *,
    order: int = 1,
    modes: Sequence[str] = ("fwd", "rev"),
    atol: float | None = None,
    rtol: float | None = None,
    eps: float | None = None,
) -> None:
    """Raise `AssertionError` unless the derivatives of `f` at `args` match finite differences.

    Each sequence of `modes` up to the length `order` is checked along a random direction, which is
    the same in every run. The tolerances and the step `eps` default to what suits the narrowest
    float type among the arguments and results.
    """
    if not isinstance(args, tuple | list):
        raise TypeError("check_grads takes a tuple of arguments, as in check_grads(f, (x,))")
    modes = (modes,) if isinstance(modes, str) else tuple(modes)
    if not modes or not set(modes) <= {"fwd", "rev"}:
        raise ValueError(f"modes must hold 'fwd', 'rev' or both, not {modes!r}")
    if order < 1:
        raise ValueError(f"order must be at least 1, not {order}")
    if not _numbers(args):
        raise TypeError(
            "check_grads needs a float or complex argument. Pass floats, such as 2.0 for 2."
        )
    rng = np.random.default_rng(0)

    def check(f: Function, args: tuple[Any, ...], done: tuple[str, ...]) -> None:
        out = f(*_moved(args))
        tolerance, step = DEFAULTS[min(8, *(np.real(x).itemsize for x in _numbers((args, out))))]
        step = step if eps is None else eps
        limits = [tolerance if given is None else given for given in (atol, rtol)]
        direction, weights = _random(rng, args), _random(rng, out)
        ahead, behind = (_numbers(f(*_moved(args, direction, h))) for h in (step, -step))
        slopes = [(_wide(a) - _wide(b)) / (2 * step) for a, b in zip(ahead, behind, strict=True)]
        for mode in modes:
            name = " of ".join((mode, *done))
            if mode == "fwd":
                value, tangent = jvp(f, args, direction)
                found, expected = _numbers(tangent), slopes
            else:
                value, pullback = vjp(f, *args)
                found = [_inner(_numbers(pullback(weights)), _numbers(direction))]
                expected = [_inner(_numbers(weights), slopes)]
            _compare(
                _numbers(value),
                _numbers(out),
                limits,
                f"the value under {name} differs from the function's",
            )
            _compare(
                found,
                expected,
                limits,
                f"the derivative of order {len(done) + 1} ({name}) differs from finite differences",
            )
            if len(done) + 1 < order:
                derivative = _pushforward(f, direction) if mode == "fwd" else _pullback(f, weights)
                check(derivative, args, (mode, *done))

    check(f, tuple(args), ())


def _pushforward(f: Function, direction: Any) -> Function:
    return lambda *args: jvp(f, args, direction)[1]


def _pullback(f: Function, weights: Any) -> Function:
    return lambda *args: vjp(f, *args)[1](weights)


def _varies(leaf: Any) -> bool:
    dtype = getattr(leaf, "dtype", None)
    return isinstance(leaf, float | complex) or (
        isinstance(dtype, np.dtype) and (dtype.kind in "fc" or dtype.name == "bfloat16")
    )


def _numbers(tree: Any) -> list[Any]:
    return [np.asarray(leaf) for leaf in structure.flatten(tree)[0] if _varies(leaf)]


def _wide(x: Any) -> Any:
    return x.astype(complex if x.dtype.kind == "c" else float)


def _like(x: Any, leaf: Any) -> Any:
    return np.array(x, leaf.dtype) if isinstance(leaf, np.ndarray) else type(leaf)(x)


def _random(rng: np.random.Generator, tree: Any) -> Any:
    def draw(leaf: Any) -> Any:
        real, imaginary = rng.standard_normal((2, *np.shape(leaf)))
        return _like(real + 1j * imaginary if np.iscomplexobj(leaf) else real, leaf)

    leaves, layout = structure.flatten(tree)
    return structure.unflatten(layout, [draw(leaf) if _varies(leaf) else None for leaf in leaves])


def _moved(tree: Any, direction: Any = None, step: float = 0.0) -> Any:
    """A copy, which the function may write to, one step along the direction."""
    leaves, layout = structure.flatten(tree)
    steps = iter(_numbers(direction))
    return structure.unflatten(
        layout,
        [
            _like(x + step * next(steps, 0), x)
            if _varies(x)
            else x.copy()
            if isinstance(x, np.ndarray)
            else x
            for x in leaves
        ],
    )


def _inner(xs: list[Any], ys: list[Any]) -> Any:
    return np.real(
        sum(np.sum(_wide(x) * _wide(y)) for x, y in zip(xs, ys, strict=True)) + np.float64(0)
    )


def _compare(found: list[Any], expected: list[Any], limits: list[float], message: str) -> None:
    atol, rtol = limits
    for x, y in zip(found, expected, strict=True):
        np.testing.assert_allclose(_wide(x), _wide(y), rtol, atol, equal_nan=False, err_msg=message)
