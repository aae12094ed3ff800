"""The public function: its checks, its value, and the choice of a method for its derivatives.

The value is that of the plain solve. Derivatives need other steps, so they come from a second one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from transpile import structure
from transpile.api.custom import stop_gradient
from transpile.api.solving import (
    as_constant,
    has_forward_mode,
    has_switch,
    levels,
    moves,
    open_closure,
    without_effects,
)
from transpile.library.ode.adjoint import with_adjoint
from transpile.library.ode.probes import probed_steps
from transpile.library.ode.states import fit_for, inexact, joined, matched, split, typed
from transpile.library.ode.stepping import Equation, Field, retrace, solve, step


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
    decrease. `adjoint="discrete"` differentiates the steps of a solve, in both modes.
    `adjoint="continuous"` solves the adjoint equation instead, in reverse mode only, and stores
    nothing for each step.

    Raises `RuntimeError` if the state stops being finite, after `max_steps` steps, or for a
    derivative across a jump in `func` whose time moves.
    """
    if adjoint not in ("discrete", "continuous"):
        raise ValueError(f"adjoint must be 'discrete' or 'continuous', not {adjoint!r}")
    if not (rtol >= 0 and atol >= 0 and rtol + atol > 0):
        raise ValueError(f"rtol and atol cannot be negative or both 0, but are {rtol} and {atol}")
    times = _checked_times(t)
    leaves, layout = structure.flatten(y0)
    if len(leaves) == 0:
        raise ValueError("odeint needs a number or an array in y0")
    start = [inexact(leaf) for leaf in leaves]
    form = structure.unflatten(layout, start)

    def slopes(parts: Any, time: Any) -> Any:
        found = matched(form, func(structure.unflatten(layout, parts), time, *args))
        return [typed(leaf, slope) for leaf, slope in zip(parts, found)]

    held = stop_gradient(times)
    first = slopes([leaf.copy()[()] for leaf in start], times[0])
    start = [fit_for(leaf, slope) for leaf, slope in zip(start, first)]
    slope, y = joined(first), joined(start)
    count = len(slope)  # often a constant; reshaping to it tells the compiler that all sizes agree
    slope, y = np.asarray(slope, y.dtype), y.reshape(count)

    def field(y: Any, time: Any) -> Any:
        return np.asarray(joined(slopes(split(y, start), time)), y.dtype).reshape(count)

    direction = np.where(held[-1] < held[0], -1.0, 1.0)[()]
    equation = Equation(field, held[0], direction, rtol, atol, max_steps, "the state")
    distances = np.abs(held - held[0])
    pure, changes = without_effects(field, (y, held[0])) if levels() else (None, False)
    if pure is None:
        ys = solve(equation, y, direction * slope, distances)[0]
    else:
        checked = equation._replace(field=_memoryless(field, pure, atol)) if changes else equation
        ys, tries = stop_gradient(solve(checked, y, direction * slope, distances))
        eps = max([np.finfo(leaf.dtype).eps for leaf in start])
        model = _model(equation._replace(field=pure), y, times, ys, tries, adjoint, eps)
        ys = ys + (model - stop_gradient(model))
    return structure.unflatten(layout, split(ys, start))


def _memoryless(field: Field, pure: Field, atol: float) -> Field:
    """`field`, checked to give what it would have given at its first call."""

    def checked(y: Any, t: Any) -> Any:
        expected = pure(y, t)
        slope = field(y, t)
        if np.any(np.abs(slope - expected) > atol + 1e-6 * np.max(np.abs(slope), initial=0)):
            raise RuntimeError(
                f"odeint cannot find the derivative: at t = {t:.6g} the result of func depends on "
                "what its earlier calls have stored. Make that a part of the state."
            )
        return slope

    return checked


def _model(
    equation: Equation, y: Any, times: Any, ys: Any, tries: Any, adjoint: str, eps: float
) -> Any:
    """Numbers close to `ys` that have the derivatives of the solution."""
    pure, held = equation.field, stop_gradient(times)
    distances, example = np.abs(held - held[0]), (y, held[0])
    field, captured = open_closure(pure, example)
    eps = max([eps, *[np.finfo(np.asarray(x).dtype).eps for x in captured]])
    if moves(times):
        y = _shifted(pure, y, times[0], held[0])
    forward = has_forward_mode(pure, example)
    varied = [moves(y) or not forward for _ in levels()]

    def steps() -> Any:
        return probed_steps(equation, field, captured, y, distances[-1], varied, eps)

    if not forward or (adjoint == "continuous" and len(levels()) == 1):
        if has_switch(pure, example):
            as_constant(steps)
        model = with_adjoint(equation, field, captured, y, distances, ys, tries)
    else:
        model = retrace(equation, y, distances, as_constant(steps))
    if moves(times):
        for k in range(len(times)):
            model[k] = _shifted(pure, model[k].copy(), held[k], times[k])
    return model


def _shifted(field: Field, y: Any, t: Any, t_next: Any) -> Any:
    """A step of length zero, which has the derivatives of the solution in both its ends."""
    if len(levels()) == 1:
        return y + (t_next - t) * stop_gradient(field(y, t))
    return step(field, y, field(y, t), t, t_next - t)[0]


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
