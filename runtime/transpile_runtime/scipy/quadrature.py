"""The integrals behind the derivatives of `quad`, and the search for a jump in a function."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np


def jump_between(f: Any, start: Any, end: Any, floor: Any) -> Any:
    """Two close points between which `f` jumps, on the line from `start` to `end`; or `None`.

    The search follows the quarter whose change is least like the others, so no slope hides a jump.
    """

    def near(point: Any) -> Any:
        """At the jump itself, `v / abs(v)` is 0 / 0."""
        with np.errstate(invalid="ignore"):
            value = f(point)
        return f(point * (1 + 2**-52) + 1e-300) if np.isnan(value).any() else value

    left, right, least = near(start), near(end), None
    for _ in range(23):
        points = [start + (end - start) * k / 4 for k in range(4)] + [end]
        values = [left, *map(near, points[1:4]), right]
        changes = np.diff(values, axis=0).reshape(4, -1)
        oddness = np.abs(changes - np.sort(changes, axis=0)[1:3].mean(axis=0))
        if least is None:
            least = 1e-2 * oddness.max(axis=0) + np.ravel(floor) / 2 + 1e-300
        scores = np.max(oddness / least, axis=1, initial=0)
        if not scores.max() > 1:
            return None
        k = int(scores.argmax())
        start, end, left, right = points[k], points[k + 1], values[k], values[k + 1]
    return start, end


class _Integrals(NamedTuple):
    """Of each element of an array."""

    totals: Any
    errors: Any
    values: dict[float, Any]  # wherever the integrand was evaluated
    edges: set[float]  # of the pieces into which the range was cut


def _each_integral(f: Any, a: Any, b: Any, options: Any) -> _Integrals:
    from scipy.integrate import quad

    values: dict[float, Any] = {}
    edges: set[float] = set()

    def element(x: float, k: int) -> Any:
        if x not in values:
            values[x] = f(x)
        return np.ravel(values[x]).view(float)[k]

    def integral(k: int) -> Any:
        value, error, info, *message = quad(element, a, b, (k,), True, **options)
        if "alist" in info:
            edges.update(info["alist"][: info["last"]].tolist())
        return value, np.inf if message and "divergent" in message[0] and error > 1e-14 else error

    results = [integral(0)]
    like = next(iter(values.values())) if values else f(a)  # an empty range may need no value
    results += [integral(k) for k in range(1, np.ravel(like).view(float).size)]
    totals, errors = np.array(results).T.copy()
    return _Integrals(totals.view(like.dtype).reshape(like.shape), errors, values, edges)


def _require_continuous(f: Any, values: dict[float, Any]) -> None:
    floor = 1e-6 * np.nanmax(np.abs(list(values.values())), 0) if values else 0
    for start, end in itertools.pairwise(sorted(values)):
        if jump := jump_between(f, start, end, floor):
            raise RuntimeError(
                f"the integrand, or a derivative of it, jumps at {jump[0]:.6g}, and that point "
                "may move with a differentiated value. Split the integral there."
            )


def integrals(
    f: Any, a: Any, b: Any, options: Any, parent: Any = None, may_jump: bool = False
) -> Any:
    """The integral of an array, at least as accurate as the options of `quad` ask.

    `f` is the derivative of `parent`, and may be zero but for a narrow range. So the integration
    starts from the pieces that `parent` needs.
    """
    epsabs, epsrel = options["epsabs"], options["epsrel"]
    tight = options | {"epsrel": min(max(epsrel, 1e-13), 1e-10), "limit": options["limit"] + 200}
    tight["epsabs"] = 1e-2 * epsabs if options.get("weight") else 0
    if parent is not None:
        first = _each_integral(parent, a, b, tight)
        if may_jump:
            _require_continuous(parent, first.values)
        points = [x for x in sorted(first.edges) if min(a, b) < x < max(a, b)]
        if points and np.isfinite(b - a) and not options.get("weight"):
            tight |= {"points": points, "limit": tight["limit"] + len(points)}
    totals, errors, _, _ = _each_integral(f, a, b, tight)
    sizes = np.abs(np.ravel(totals).view(float))
    if not np.all(errors <= np.maximum(epsabs, epsrel * sizes) + 1e-10 * np.max(sizes)):
        raise RuntimeError(
            "the integral of the derivative does not converge. If the integrand is singular at a "
            "point that moves, change the variable so that it stays."
        )
    return totals[()]


def inward(f: Any, end: Any, other: Any) -> Any:
    """A step from one end of a range, over which `f` can be extrapolated to that end.

    It is a few units in the last place, unless `f` is smooth there but for a 0 / 0 at the end
    itself. Near that, its digits cancel.
    """
    direction = np.sign(other - end)
    step = direction * 1e-4 * min(abs(other - end), 1)
    with np.errstate(all="ignore"):
        try:
            is_defined = bool(np.all(np.isfinite(f(end))))
        except (ArithmeticError, ValueError):
            is_defined = False
        if not is_defined:
            near, middle, far = (f(end + k * step) for k in (1, 2, 3))
            if np.all(np.abs(near - 2 * middle + far) < 1e-6 * np.abs(near)):
                return step
    return direction * max(1e-15 * abs(end), 1e-100)
