"""The Dormand-Prince method, on one vector in double precision.

The solver's own time is the *distance* from the start, so it increases either way.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from transpile.api.custom import stop_gradient

Field = Callable[[Any, Any], Any]


class Equation(NamedTuple):
    """`dy/dt = field(y, t)` from the time `start`, forwards or backwards as `direction` is ±1."""

    field: Field
    start: Any
    direction: Any
    rtol: float
    atol: float
    max_steps: int
    subject: str  # what the unknown is called in an error

    def time(self, distance: Any) -> Any:
        return self.start + self.direction * distance

    def slope(self, y: Any, distance: Any) -> Any:
        return self.direction * self.field(y, self.time(distance))

    def norm(self, error: Any, magnitude: Any) -> Any:
        """The root mean square, in units of the tolerance."""
        scaled = np.abs(error) / (self.atol + self.rtol * magnitude + 1e-150)
        return stop_gradient(np.sqrt(np.sum(scaled * scaled) / max(len(scaled), 1)))


class Point(NamedTuple):
    """Where a solve stands between two steps."""

    y: Any
    slope: Any
    covered: Any  # the distance
    size: Any  # of the step to try next
    tries: Any  # the steps so far, rejected ones included


def step(field: Field, y: Any, slope: Any, t: Any, h: Any) -> tuple[Any, Any]:
    """The state after a step of length `h`, and the slopes at its seven stages."""
    nodes = np.array([0.0, 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1.0, 1.0])
    tableau = np.array(
        [
            [1 / 5, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
            [3 / 40, 9 / 40, 0.0, 0.0, 0.0, 0.0, 0.0],
            [44 / 45, -56 / 15, 32 / 9, 0.0, 0.0, 0.0, 0.0],
            [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729, 0.0, 0.0, 0.0],
            [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656, 0.0, 0.0],
            [35 / 384, 0.0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84, 0.0],
        ]
    )
    slopes = np.zeros((7, len(y)), y.dtype)
    slopes[0] = slope
    y_next, stage = y, 1
    while stage < 7:  # stays a loop in generated code, which then holds the field only once
        y_next = y + h * (tableau[stage - 1] @ slopes)
        slopes[stage] = field(y_next, t + nodes[stage] * h)
        stage += 1
    return y_next, slopes


def interpolate(y: Any, slopes: Any, h: Any, offset: Any) -> Any:
    """The state inside a step, to fourth order."""
    part = offset / h
    rest = 1 - part
    mean = np.array([35 / 384, 0.0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84, 0.0])
    quartic = np.array(
        [
            -12715105075 / 11282082432,
            0.0,
            87487479700 / 32700410799,
            -10690763975 / 1880347072,
            701980252875 / 199316789632,
            -1453857185 / 822651844,
            69997945 / 29380423,
        ]
    )
    weights = mean + rest * ((part - rest) * mean + part * rest * quartic)
    weights[0] += rest * rest
    weights[6] -= rest * part
    return y + offset * (weights @ slopes)


def first_point(equation: Equation, y: Any, slope: Any, span: Any) -> Point:
    """The size is that of Hairer, Norsett and Wanner, Solving ODEs I, section II.4."""
    magnitude = np.abs(y)
    state, speed = equation.norm(y, magnitude), equation.norm(slope, magnitude)
    guess = 0.01 * state / speed if state > 1e-5 and speed > 1e-5 else 1e-6
    h = min(guess, span)
    bend = equation.norm(equation.slope(y + h * slope, h) - slope, magnitude) / guess
    size = min(100 * guess, (0.01 / max(1e-30, speed, bend)) ** 0.2)
    return Point(y, slope, np.float64(0), np.float64(size), 0)


def advance(equation: Equation, point: Point, span: Any) -> tuple[Point, Any]:
    """The next accepted step towards the distance `span`: where it ends, and its slopes."""
    y, slope, covered, size, tries = point
    errors = np.array([71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40])
    y_next, slopes, reach, accepted = y, np.zeros((7, len(y)), y.dtype), covered, False
    while not accepted:
        _require_progress(equation, covered, size, tries)
        reach = min(covered + size, span)
        h = reach - covered
        y_next, slopes = step(equation.slope, y, slope, covered, h)
        ratio = equation.norm(h * (errors @ slopes), np.maximum(np.abs(y), np.abs(y_next)))
        accepted = bool(ratio <= 1)
        if accepted:
            grown = h * min(0.9 * (ratio + 1e-30) ** -0.2, 10.0)
            size = max(size, grown) if reach == span else grown
        else:
            size = min(size, h) * (0.9 * ratio**-0.2 if ratio < 1e3 else 0.2)
        tries += 1
    return Point(y_next, slopes[6].copy(), reach, size, tries), slopes


def _require_progress(equation: Equation, covered: Any, size: Any, tries: Any) -> None:
    if tries >= equation.max_steps:
        raise RuntimeError(
            f"odeint took too many steps for {equation.subject} ({equation.max_steps}), and "
            f"stopped at t = {equation.time(covered):.6g}. Raise max_steps or the tolerances; the "
            "equation may be stiff."
        )
    if not covered + size > covered:
        raise RuntimeError(
            f"{equation.subject} stops being finite, or changes too fast for any step, at "
            f"t = {equation.time(covered):.6g}"
        )


def at_rest(y: Any, distances: Any) -> tuple[Any, int]:
    """A row for each distance, with `y` in those at the start; and how many these are."""
    ys, done = np.zeros((len(distances), len(y)), y.dtype), 0
    while done < len(distances) and distances[done] == 0:
        ys[done] = y
        done += 1
    return ys, done


def solve(equation: Equation, y: Any, slope: Any, distances: Any) -> tuple[Any, int]:
    """The states at these distances, and the number of steps that were tried."""
    ys, done = at_rest(y, distances)
    point = first_point(equation, y, slope, distances[-1])
    while done < len(distances):
        after, slopes = advance(equation, point, distances[-1])
        h = after.covered - point.covered
        while done < len(distances) and distances[done] <= after.covered:
            ys[done] = interpolate(point.y, slopes, h, distances[done] - point.covered)
            done += 1
        point = after
    return ys, point.tries


def retrace(equation: Equation, y: Any, distances: Any, ends: Any) -> Any:
    """The states at these distances, from steps whose ends are given."""
    ys, done = at_rest(y, distances)
    slope, covered = equation.slope(y, 0.0), np.float64(0)
    for reach in ends:
        h = reach - covered
        y_next, slopes = step(equation.slope, y, slope, covered, h)
        while done < len(distances) and distances[done] <= reach:
            ys[done] = interpolate(y, slopes, h, distances[done] - covered)
            done += 1
        y, slope, covered = y_next, slopes[6].copy(), reach
    return ys
