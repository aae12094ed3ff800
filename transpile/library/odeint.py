"""`odeint`: the Dormand-Prince method and its adjoint. The compiler reads this as a user's code.

The solver sees the state as one vector in double precision, and a `field(y, t)` on such vectors.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from transpile import structure
from transpile.api.custom import custom_vjp, open_closure, stop_gradient, tentative
from transpile.api.derivatives import vjp

Field = Callable[[Any, Any], Any]
Limits = tuple[float, float, int]  # rtol, atol, max_steps


def odeint(
    func: Callable[..., Any],
    y0: Any,
    t: Any,
    *args: Any,
    rtol: float = 1.4e-8,
    atol: float = 1.4e-8,
    max_steps: int = 100_000,
    adjoint: str = "discrete",
) -> Any:
    """Solve `dy/dt = func(y, t, *args)` from `y0` at `t[0]`, and return `y` at each time in `t`.

    `y0` may be a tree; each leaf of the result has a new first axis over `t`. The times increase or
    decrease. `adjoint="discrete"` differentiates the steps taken, in both modes.
    `adjoint="continuous"` solves the adjoint equation instead, in reverse mode only, and stores
    nothing for each step.

    Raises `RuntimeError` if the state stops being finite, or after `max_steps` steps.
    """
    if adjoint not in ("discrete", "continuous"):
        raise ValueError(f"adjoint must be 'discrete' or 'continuous', not {adjoint!r}")
    if not (rtol >= 0 and atol >= 0 and rtol + atol > 0):
        raise ValueError(f"rtol and atol cannot be negative or both 0, but are {rtol} and {atol}")
    times = _checked_times(t)
    leaves, layout = structure.flatten(y0)
    if len(leaves) == 0:
        raise ValueError("odeint needs a number or an array in y0")
    start = [_inexact(leaf) for leaf in leaves]
    form = structure.unflatten(layout, start)

    def slopes(parts: Any, time: Any) -> Any:
        return _matched(form, func(structure.unflatten(layout, parts), time, *args))

    first = slopes([leaf.copy()[()] for leaf in start], times[0])
    start = [_fit_for(leaf, slope) for leaf, slope in zip(start, first)]
    slope, y = _joined(first), _joined(start)
    count = len(slope)  # often a constant; reshaping to it tells the compiler that all sizes agree
    slope, y = np.asarray(slope, y.dtype), y.reshape(count)

    def field(y: Any, time: Any) -> Any:
        return np.asarray(_joined(slopes(_split(y, start), time)), y.dtype).reshape(count)

    limits = rtol, atol, max_steps
    size = _first_step(field, y, slope, times, limits)
    if adjoint == "discrete":
        ys = _integrate(field, y, slope, times, size, limits)[0]
    else:
        ys = _with_adjoint(field, y, times, size, limits)
    return structure.unflatten(layout, _split(ys, start))


def _checked_times(t: Any) -> Any:
    if np.iscomplexobj(t):
        raise TypeError("odeint needs real times")
    times = np.asarray(t, np.float64)
    if times.ndim != 1 or len(times) == 0:
        raise ValueError(f"odeint needs a vector of at least one time, not the shape {times.shape}")
    held = stop_gradient(times)
    gaps = held[1:] - held[:-1]
    if not np.all(np.isfinite(held)):
        i = np.argmin(np.isfinite(held))
        raise ValueError(f"odeint needs finite times, but t[{i}] = {held[i]}")
    if np.any(gaps > 0) and np.any(gaps < 0):
        i = max(np.argmax(gaps > 0), np.argmax(gaps < 0))
        raise ValueError(
            f"the times are not monotonic: they turn at t = {held[i]}, which is t[{i}]"
        )
    return times


# The state as a vector


def _inexact(leaf: Any) -> Any:
    leaf = np.asarray(leaf)
    return leaf.astype(np.float64) if leaf.dtype.kind in "biu" else leaf


def _matched(form: Any, slope: Any) -> list[Any]:
    """An array for each leaf of the state. Lists, tuples and arrays stand for each other."""
    if isinstance(form, (list, tuple)):
        if len(slope) != len(form):
            raise ValueError(f"func returns {len(slope)} items where the state has {len(form)}")
        return [part for k in range(len(form)) for part in _matched(form[k], slope[k])]
    if isinstance(form, (np.ndarray, np.generic)):
        return [np.asarray(slope)]
    return [
        np.asarray(part)
        for part in structure.flatten_up_to(structure.flatten(form)[1], slope, "func's result")
    ]


def _fit_for(leaf: Any, slope: Any) -> Any:
    """A leaf of the state, made complex if its slope is."""
    if slope.shape != leaf.shape and not (slope.size == 1 and leaf.size == 1):
        raise ValueError(f"func returns the shape {slope.shape} where the state has {leaf.shape}")
    return leaf + 0j if slope.dtype.kind == "c" and leaf.dtype.kind != "c" else leaf


def _joined(parts: Any) -> Any:
    flat = [
        np.ravel(part).astype(np.complex128 if part.dtype.kind == "c" else np.float64)
        for part in parts
    ]
    return flat[0] if len(flat) == 1 else np.concatenate(flat)


def _split(y: Any, like: Any) -> list[Any]:
    """New arrays with the shapes and dtypes of `like`, from the last axis of `y`."""
    parts, at = [], 0
    for leaf in like:
        if leaf.ndim == 0:
            part = y[at] if y.ndim == 1 else y[:, at]
        else:
            part = y if len(like) == 1 else y[..., at : at + leaf.size]
        if leaf.ndim > 1:
            part = part.reshape(y.shape[:-1] + leaf.shape)
        parts.append((part if leaf.dtype.kind == "c" else np.real(part)).astype(leaf.dtype))
        at = at + leaf.size
    return parts


# The solver


def _error_norm(error: Any, magnitude: Any, limits: Limits) -> Any:
    """The root mean square, in units of the tolerance."""
    scaled = np.abs(error) / (limits[1] + limits[0] * magnitude + 1e-150)
    return np.sqrt(np.sum(scaled * scaled) / max(len(scaled), 1))


def _first_step(field: Field, y: Any, slope: Any, times: Any, limits: Limits) -> Any:
    """Hairer, Norsett and Wanner, Solving Ordinary Differential Equations I, section II.4."""
    y, slope, times = stop_gradient((y, slope, times))
    span, magnitude = times[-1] - times[0], np.abs(y)
    state, speed = _error_norm(y, magnitude, limits), _error_norm(slope, magnitude, limits)
    guess = 0.01 * state / speed if state > 1e-5 and speed > 1e-5 else 1e-6
    h = np.copysign(min(guess, abs(span)), span)
    bend = _error_norm(field(y + h * slope, times[0] + h) - slope, magnitude, limits) / guess
    return stop_gradient(min(100 * guess, (0.01 / max(1e-30, speed, bend)) ** 0.2))


def _step(field: Field, y: Any, k1: Any, t: Any, h: Any) -> Any:
    """The error, the next state, the mean and last slopes, and the interpolant's quartic term."""
    k2 = field(y + h / 5 * k1, t + h / 5)
    k3 = field(y + h * (3 / 40 * k1 + 9 / 40 * k2), t + 0.3 * h)
    k4 = field(y + h * (44 / 45 * k1 - 56 / 15 * k2 + 32 / 9 * k3), t + 0.8 * h)
    slope = 19372 / 6561 * k1 - 25360 / 2187 * k2 + 64448 / 6561 * k3 - 212 / 729 * k4
    k5 = field(y + h * slope, t + 8 / 9 * h)
    slope = 9017 / 3168 * k1 - 355 / 33 * k2 + 46732 / 5247 * k3 + 49 / 176 * k4 - 5103 / 18656 * k5
    k6 = field(y + h * slope, t + h)
    slope = 35 / 384 * k1 + 500 / 1113 * k3 + 125 / 192 * k4 - 2187 / 6784 * k5 + 11 / 84 * k6
    y_next = y + h * slope
    k7 = field(y_next, t + h)
    error = h * (
        71 / 57600 * k1
        - 71 / 16695 * k3
        + 71 / 1920 * k4
        - 17253 / 339200 * k5
        + 22 / 525 * k6
        - k7 / 40
    )
    quartic = (
        -12715105075 / 11282082432 * k1
        + 87487479700 / 32700410799 * k3
        - 10690763975 / 1880347072 * k4
        + 701980252875 / 199316789632 * k5
        - 1453857185 / 822651844 * k6
        + 69997945 / 29380423 * k7
    )
    return error, y_next, slope, k7, quartic


def _integrate(field: Field, y: Any, slope: Any, times: Any, size: Any, limits: Limits) -> Any:
    """The states at `times`, and the size for a further step. Step sizes have no derivative."""
    offsets = times - times[0]
    distances = np.abs(stop_gradient(offsets))
    span, direction = distances[-1], -1.0 if offsets[-1] < 0 else 1.0
    ys = np.zeros((len(times), len(y)), y.dtype)
    ys[0] = y
    covered, done, steps = 0.0, 1, 0
    size = size if span > 0 else 1e-3
    while done < len(times) and steps < limits[2] and covered + size > covered:
        reach = min(covered + size, span) if span > 0 else size
        h = direction * (reach - covered)
        trial, keep = tentative(partial(_step, field, y, slope, times[0] + direction * covered, h))
        error, y_next = trial[:2]
        ratio = stop_gradient(_error_norm(error, np.maximum(np.abs(y), np.abs(y_next)), limits))
        if ratio <= 1:
            y_next, mean, slope_next, quartic = keep()[1:]
            while done < len(times) and distances[done] <= reach:
                part = (offsets[done] - direction * covered) / h
                rest = 1 - part
                bulge = rest * (slope - mean) + part * (mean - slope_next) + part * rest * quartic
                ys[done] = y + h * part * (mean + rest * bulge)
                done += 1
            y, slope, covered = y_next, slope_next, reach
            growth = min(0.9 * (ratio + 1e-30) ** -0.2, 10.0)
            size = max(size, abs(h) * growth) if reach == span else abs(h) * growth
        else:
            size = min(size, abs(h)) * (0.9 * ratio**-0.2 if ratio < 1e3 else 0.2)
        steps += 1
    if done < len(times):
        at = stop_gradient(times[0]) + direction * covered
        if steps >= limits[2]:
            raise RuntimeError(
                f"odeint took too many steps (max_steps={limits[2]}), and stopped at t = {at:.6g}. "
                "Raise max_steps or the tolerances; the equation may be stiff."
            )
        raise RuntimeError(
            f"the state stops being finite, or changes too fast for any step, at t = {at:.6g}"
        )
    return ys, size


def _with_adjoint(field: Field, y: Any, times: Any, size: Any, limits: Limits) -> Any:
    """The states at `times`, with a reverse derivative that solves the adjoint equation."""
    opened, captured = open_closure(field, (y, times[0]))
    count = len(y)

    def plain(y: Any, times: Any, captured: Any) -> Any:
        def closed(y: Any, time: Any) -> Any:
            return opened(captured, y, time)

        return _integrate(closed, y, closed(y, times[0]), times, size, limits)[0]

    def forward(y: Any, times: Any, captured: Any) -> Any:
        ys = plain(y, times, captured)
        return ys, (ys, times, captured)

    def backward(saved: Any, g: Any) -> Any:
        ys, times, captured = saved
        like = [ys[0], ys[0], *[np.asarray(value) for value in captured]]

        def augmented(z: Any, time: Any) -> Any:
            """The slopes of the state, of its cotangent, and of those of the captured values."""
            y, weights = _split(z, like[:2])
            slope, pullback = vjp(lambda y, captured: opened(captured, y, time), y, captured)
            d_y, d_captured = pullback(-weights)
            return _joined([slope, d_y, *d_captured])

        z, d_times, step = (
            _joined([np.zeros_like(part) for part in like]),
            np.zeros(len(times)),
            size,
        )
        for i in range(len(times) - 1, 0, -1):
            d_times[i] = np.real(np.sum(g[i] * opened(captured, ys[i], times[i])))
            z[:count] = ys[i]
            z[count : 2 * count] += g[i]
            ends = np.array([times[i], times[i - 1]])
            zs, step = _integrate(augmented, z, augmented(z, times[i]), ends, step, limits)
            z = zs[1].copy()
        _, weights, *d_captured = _split(z, like)
        d_times[0] = -np.real(np.sum(weights * opened(captured, ys[0], times[0])))
        return weights + g[0], d_times, tuple(d_captured)

    solve = custom_vjp(plain)
    solve.defvjp(forward, backward)
    return solve(y, times, captured)
