"""The continuous adjoint, in memory that does not grow with the number of steps.

To solve for the state backwards is unstable where it is damped. So its steps are taken forwards
again, from a few checkpoints, and the adjoint equation reads it off their interpolants.
"""

from functools import partial
from typing import Any

import numpy as np

from transpile.api.custom import custom_vjp, stop_gradient
from transpile.api.derivatives import vjp
from transpile.api.solving import read_once
from transpile.library.ode.probes import Opened, for_derivative
from transpile.library.ode.states import joined, split
from transpile.library.ode.stepping import Equation, Point, advance, first_point, interpolate

CHECKPOINTS = 24


def with_adjoint(
    equation: Equation, field: Opened, captured: Any, y: Any, distances: Any, ys: Any, tries: Any
) -> Any:
    """`ys`, which took that many tries, with a reverse derivative in `y` and `captured`."""

    def backward(saved: Any, g: Any) -> Any:
        y, captured = saved
        scale = stop_gradient(np.max(np.abs(g), initial=1e-300))  # so that atol means the same
        z = _pull_back(equation, field, captured, y, distances, tries, g / scale)
        d_y, *d_captured = split(scale * z, [y, *[np.asarray(x) for x in captured]])
        return d_y, tuple(d_captured)

    solution = custom_vjp(lambda y, captured: ys.copy())
    solution.defvjp(lambda y, captured: (ys.copy(), (y, captured)), backward)
    return solution(y, captured)


def _stride(steps: Any, free: Any) -> Any:
    """How far to go to the next checkpoint, to reverse these steps: Griewank's binomial rule."""
    repeats, reversible = 1, free + 1
    while reversible < steps and free > 0:
        repeats += 1
        reversible = reversible * (free + repeats) // repeats
    return max(steps * repeats // (free + repeats), 1)


def _pull_back(
    equation: Equation, field: Opened, captured: Any, y: Any, distances: Any, tries: Any, g: Any
) -> Any:
    """The cotangents of `y` and of the captured values, as one vector."""
    equation = equation._replace(field=lambda y, t: field(captured, y, t))
    count, span = len(y), distances[-1]
    z = joined([np.zeros_like(y), *[np.zeros_like(np.asarray(x)) for x in captured]])
    first = first_point(equation, y, equation.slope(y, 0.0), span)
    vectors, numbers = np.zeros((CHECKPOINTS, 2, count), y.dtype), np.zeros((CHECKPOINTS, 3))

    def store(slot: Any, point: Point) -> None:
        vectors[slot, 0], vectors[slot, 1] = point.y, point.slope
        numbers[slot, 0], numbers[slot, 1], numbers[slot, 2] = point[2:]

    def load(slot: Any) -> Point:
        covered, size, tries = stop_gradient(numbers[slot])
        return Point(vectors[slot, 0].copy(), vectors[slot, 1].copy(), covered, size, int(tries))

    def pull(state: Any, t: Any, weights: Any) -> Any:
        pullback = vjp(lambda y, captured: field(captured, y, t), state, captured)[1]
        d_y, d_captured = pullback(-equation.direction * split(weights, [y])[0])
        return joined([d_y, *d_captured])

    pulled = read_once(pull, (y, span, z[:count]))

    def adjoint_slope(point: Point, slopes: Any, h: Any, z: Any, distance: Any) -> Any:
        state = interpolate(point.y, slopes, h, distance - point.covered)
        return pulled(state, equation.time(distance), z[:count])

    store(0, first)
    top, at, size, pending = 0, span, first.size, len(distances) - 1
    while at > 0:
        # Find the step that holds the distance `at`.
        point = after = load(top)
        slopes, due = np.zeros((7, count), y.dtype), point.tries
        while after.covered < at:
            point = after
            if point.tries >= due:
                if point.covered > numbers[top, 0] and top + 1 < CHECKPOINTS:
                    top += 1
                    store(top, point)
                due = point.tries + _stride(tries - point.tries, CHECKPOINTS - 1 - top)
            after, slopes = advance(equation, point, span)
        if point.covered <= numbers[top, 0]:
            top -= 1

        rates = partial(adjoint_slope, point, slopes, after.covered - point.covered)

        # Go back through it, and stop for each result on the way.
        while at > point.covered:
            while distances[pending] >= at:
                z[:count] += g[pending]
                pending -= 1
            stop = max(point.covered, distances[pending])
            back = for_derivative(equation, rates)._replace(start=at, direction=-1.0)
            here = Point(z, back.slope(z, 0.0), np.float64(0), size, 0)
            while here.covered < at - stop:
                here = advance(back, here, at - stop)[0]
            z, size, at = here.y.copy(), here.size, stop
        tries = point.tries
    z[:count] += np.sum(g[: pending + 1], axis=0)
    return z
