"""Choosing steps that are short enough for the derivatives too.

A state may allow long steps where its sensitivities do not, as when it is at rest. So the steps are
chosen for the state joined by a *probe*: its derivative along one irregular direction in all that
is differentiated. Each further order of derivative probes the previous system in the same way.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from transpile.api.derivatives import jvp
from transpile.api.solving import has_forward_mode, has_switch, read_once
from transpile.library.ode.stepping import Equation, Point, advance, first_point, interpolate

Opened = Callable[[Any, Any, Any], Any]  # a field of (captured, y, t)


class Probe(NamedTuple):
    """A system, and the direction in which the values that it has captured are varied."""

    field: Opened
    captured: Any
    direction: Any

    def joined(self, captured: Any, z: Any, t: Any) -> Any:
        """The slopes of the state and of its probe."""
        y, tangent = z[: len(z) // 2], z[len(z) // 2 :]
        if not has_forward_mode(lambda y: self.field(captured, y, t), (y,)):
            return np.concatenate([self.field(captured, y, t), np.zeros_like(y)])
        slope, change = jvp(
            lambda captured, y: self.field(captured, y, t), (captured, y), (self.direction, tangent)
        )
        return np.concatenate([slope, change])

    def displaced(self, z: Any, t: Any, amount: Any) -> Any:
        """The slope of the state, that far along the direction."""
        y, tangent = z[: len(z) // 2], z[len(z) // 2 :]
        captured = tuple([x + amount * d for x, d in zip(self.captured, self.direction)])
        return self.field(captured, y + amount * tangent, t)


def irregular(x: Any, seed: int) -> Any:
    """A tangent for `x` that has no zeros and no symmetry, on the scale of `x` or of 1."""
    x = np.asarray(x)
    k = np.arange(x.size).reshape(x.shape) + seed
    wave = np.sin(1.0 + 0.7 * k * (k + 2.0))
    tangent = (wave + np.copysign(1.0, wave)) / 2 * np.where(np.abs(x) > 1, np.abs(x), 1)
    return (tangent * (0.8 + 0.6j) if np.iscomplexobj(x) else tangent).astype(x.dtype)[()]


def _directions(captured: Any, seed: int) -> Any:
    return tuple([irregular(x, seed + 101 * k) for k, x in enumerate(captured)])


def probed_steps(
    equation: Equation, field: Opened, captured: Any, y: Any, span: Any, varied: Any, eps: float
) -> list[Any]:
    """The distances at which the steps end. Raises if they cross a jump that moves.

    `varied` says for each order of derivative whether `y` is differentiated. `eps` is the precision
    in which the field is computed.
    """
    with np.errstate(all="ignore"):
        z, count = y, len(y)
        for order, is_varied in enumerate(varied):
            probe = Probe(field, captured, _directions(captured, 7 + 13 * order))
            tangent = np.zeros(len(z), z.dtype)
            if is_varied:
                tangent[:count] = irregular(y, 13 * order)
            may_jump = has_switch(lambda z, t, field=field: field(captured, z, t), (z, span))
            field, z = probe.joined, np.concatenate([z, tangent])

        def regular(z: Any, t: Any) -> Any:
            """A point at which the field has no finite derivative does not end the probes."""
            slope = field(captured, z, t)
            return np.where(np.isfinite(slope) | (np.arange(len(z)) < count), slope, 0)

        wider = for_derivative(equation, read_once(regular, (z, span)))
        displaced = read_once(probe.displaced, (z, span, span)) if may_jump else None
        point, ends = first_point(wider, z, wider.slope(z, 0.0), span), []
        while point.covered < span:
            after, slopes = advance(wider, point, span)
            if may_jump:
                _require_smooth(wider, displaced, point, after, slopes, span, eps)
            ends.append(after.covered)
            point = after
    return ends


def for_derivative(equation: Equation, field: Any) -> Equation:
    return equation._replace(
        field=field, max_steps=10 * equation.max_steps, subject="the derivative"
    )


def _require_smooth(
    equation: Equation,
    displaced: Any,
    point: Point,
    after: Point,
    slopes: Any,
    span: Any,
    eps: float,
) -> None:
    """Look for a jump along a step, and then across the solution there.

    A jump at a fixed time does no harm. One that the probe can cross adds to the derivative what
    no step can see.
    """
    h, count = after.covered - point.covered, len(point.y) // 2
    size = np.abs(point.y[:count]) + np.abs(after.y[:count])
    speed = np.max(np.abs(slopes[:, :count]), initial=0)
    floor = (equation.atol + equation.rtol * size) / span + eps**0.6 * (speed + size / span)

    def along(offset: Any) -> Any:
        z = interpolate(point.y, slopes, h, offset)
        return displaced(z, equation.time(point.covered + offset), 0.0)

    offset = _bisect(along, np.float64(0), h, floor)[0]
    z, t = interpolate(point.y, slopes, h, offset), equation.time(point.covered + offset)
    width = eps**0.4 / np.max(np.abs(z[count:]) / (1 + np.abs(z[:count])), initial=1)
    if _bisect(lambda amount: displaced(z, t, amount), -width, width, floor)[1]:
        raise RuntimeError(
            f"odeint cannot find the derivative: func, or a lower derivative of it, jumps at "
            f"t = {t:.6g}, and that time moves with a differentiated value. Solve up to the jump "
            "and on from it, or use a terminal event of scipy.integrate.solve_ivp."
        )


def _bisect(f: Any, low: Any, high: Any, floor: Any) -> tuple[Any, bool]:
    """Where `f` changes fastest between two numbers, and whether it jumps there."""
    left, right = f(low), f(high)
    scale = np.abs(right - left) + floor + 1e-300
    halvings = 0
    while halvings < 50 and np.max(np.abs(right - left) / scale, initial=0) > 0.1:
        halvings += 1
        middle = (low + high) / 2
        value = f(middle)
        if np.max(np.abs(value - left) / scale) > np.max(np.abs(right - value) / scale):
            high, right = middle, value
        else:
            low, left = middle, value
    return low, halvings == 50
