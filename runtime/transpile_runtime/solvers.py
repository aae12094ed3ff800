"""Running SciPy's solvers on generated functions, and the numerical work behind their derivatives.

Nothing here is differentiated. SciPy is imported where it is needed.
"""

from __future__ import annotations

import copy
import inspect
import itertools
from typing import Any

import numpy as np

_LARGEST_DENSE = 300  # unknowns of an implicit step, above which only its diagonal blocks are used


def bound(function: Any, dtypes: Any, *captured: Any, **attributes: Any) -> Any:
    """A generated function with its first arguments given. It takes the others in any form."""

    def call(*args: Any) -> Any:
        return function(*captured, *[np.array(x, dtype)[()] for x, dtype in zip(args, dtypes)])

    vars(call).update(attributes)
    return call


def unpacking(function: Any, count: int) -> Any:
    """A function of some data and a vector, as one that takes the vector's elements."""

    def call(data: Any, *elements: Any) -> Any:
        return function(data, elements)

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    names = [inspect.Parameter(f"x{k}", kind) for k in range(count + 1)]
    vars(call)["__signature__"] = inspect.Signature(names)
    return call


def found(result: Any, key: Any, dtype: Any) -> Any:
    """A new array or number from an attribute or an item of a result, or from all of it."""
    if key is not None:
        result = getattr(result, key) if isinstance(key, str) else result[key]
    return np.array(result, dtype)[()]


def amended(result: Any, fields: dict[str, Any]) -> Any:
    """A copy of an object, or a function itself, with these attributes."""
    result = copy.copy(result)
    for name, value in fields.items():
        setattr(result, name, value)
    return result


def depending(value: Any, *sources: Any) -> Any:
    """A value that depends on the sources in a way that no derivative can follow."""
    return value


def solved(x: Any, ok: Any, reason: str, always: bool = False) -> Any:
    """A tangent or cotangent of a solution, which has none unless it is `ok`."""
    if np.any(np.logical_not(ok) & (always | (x != 0))):
        raise RuntimeError(reason)
    return x


# Equations


def _inverse(jacobian: Any) -> Any:
    """The inverse of a matrix, or of the diagonal in a vector or number. NaN if there is none."""
    if jacobian.ndim < 2:
        return 1 / jacobian
    rows = np.max(np.abs(jacobian), 1, keepdims=True, initial=0)
    columns = np.max(np.abs(jacobian / rows), 0, keepdims=True, initial=0)
    balanced = jacobian / rows / columns
    try:
        inverse = np.linalg.inv(balanced)
    except np.linalg.LinAlgError:
        return jacobian * np.nan
    regular = np.max(np.abs(inverse), initial=0) < 1e13
    return inverse / columns.T / rows.T if regular else jacobian * np.nan


def _newton(system: Any, x: Any, lower: Any, upper: Any) -> Any:
    """Newton's step, the Jacobian and its inverse, and a sign for each active bound."""
    residual, jacobian = system(x)
    side = np.zeros(np.shape(x))
    if lower is not None:
        curvature = np.diagonal(jacobian) if jacobian.ndim == 2 else jacobian
        above = (residual < 0) & ((x - upper) * curvature > residual) & np.isfinite(upper)
        below = (residual > 0) & ((x - lower) * curvature < residual) & np.isfinite(lower)
        side = np.where(below | (lower == upper), -1.0, above)
        residual = np.where(side < 0, x - lower, np.where(side > 0, x - upper, residual))
        if jacobian.ndim == 2:
            jacobian = np.where(side[:, None] != 0, np.eye(len(x)), jacobian)
        else:
            jacobian = np.where(side != 0, 1.0, jacobian)
    inverse = _inverse(jacobian)
    return inverse @ residual if jacobian.ndim == 2 else inverse * residual, jacobian, inverse, side


def linearise(system: Any, x: Any, rtol: Any, atol: Any, lower: Any, upper: Any) -> Any:
    """Refine `x` to a regular zero of `system`, which gives a residual and its Jacobian.

    Returns the zero, the inverse Jacobian and the active bounds there, and whether there is such a
    zero within the tolerances. Newton's steps must shrink, and barely change the Jacobian.
    """
    with np.errstate(all="ignore"):
        step, jacobian, inverse, side = _newton(system, x, lower, upper)
        ok = np.all(np.abs(step) <= rtol * np.abs(x) + atol) and np.all(np.isfinite(jacobian))
        first, size = np.max(np.abs(step), initial=0), np.max(np.abs(x), initial=0)
        zero, before = x, inverse
        for _ in range(3):
            if not ok or np.all(np.abs(step) <= 1e-14 * np.abs(zero)):
                break
            zero = zero - step if lower is None else np.clip(zero - step, lower, upper)
            step, jacobian, inverse, side = _newton(system, zero, lower, upper)
            if jacobian.ndim == 2:
                drift = before @ jacobian - np.eye(len(x))
                steady = np.abs(np.sum(drift * drift.T)) < 0.1
            else:
                steady = np.all(np.abs(before * jacobian - 1) < 0.3)
            ok = steady and np.max(np.abs(step)) <= 0.5 * first + 1e-8 * size + 1e-6 * atol
    return (zero, inverse, side, True) if ok else (x, np.zeros_like(inverse), side, False)


# Integrals


def _jumps(f: Any, start: Any, end: Any, floor: Any) -> Any:
    """Two close points between which `f` jumps, on the line from `start` to `end`; or `None`."""
    left, right = f(start), f(end)
    scale = np.abs(right - left) + floor + 1e-300
    for _ in range(45):
        if not np.max(np.abs(right - left) / scale, initial=0) > 1e-2:
            return None
        middle = (start + end) / 2
        value = f(middle)
        if np.max(np.abs(value - left) / scale) > np.max(np.abs(right - value) / scale):
            end, right = middle, value
        else:
            start, left = middle, value
    return start, end


def _each_integral(f: Any, a: Any, b: Any, options: Any) -> Any:
    """Each element's integral and its error, and the points at which `f` was evaluated."""
    from scipy.integrate import quad

    values: dict[float, Any] = {}

    def element(x: float, k: int) -> Any:
        if x not in values:
            values[x] = f(x)
        return np.ravel(values[x]).view(float)[k]

    def integral(k: int) -> Any:
        value, error, _, *message = quad(element, a, b, (k,), True, **options)
        return value, np.inf if message and "divergent" in message[0] and error > 1e-14 else error

    results = [integral(0)]
    like = next(iter(values.values())) if values else f(a)  # an empty range may need no value
    results += [integral(k) for k in range(1, np.ravel(like).view(float).size)]
    totals, errors = np.array(results).T.copy()
    return totals.view(like.dtype).reshape(like.shape), errors, values


def integrals(f: Any, a: Any, b: Any, options: Any, continuous: Any = None) -> Any:
    """The integral of an array, at least as accurate as the options of `quad` ask.

    The function `continuous`, of which `f` is the derivative, is first checked for jumps.
    """
    epsabs, epsrel = options["epsabs"], options["epsrel"]
    tight = options | {"epsrel": min(max(epsrel, 1e-13), 1e-10), "limit": options["limit"] + 200}
    tight["epsabs"] = 1e-2 * epsabs if options.get("weight") else 0
    if continuous is not None:
        values = _each_integral(continuous, a, b, tight)[2]
        floor = 1e-6 * np.max(np.abs(list(values.values())), 0) if values else 0
        for start, end in itertools.pairwise(sorted(values)):
            if jump := _jumps(continuous, start, end, floor):
                raise RuntimeError(
                    f"the integrand, or a derivative of it, jumps at {jump[0]:.6g}, and that point "
                    "may move with a differentiated value. Split the integral there."
                )
    totals, errors, _ = _each_integral(f, a, b, tight)
    sizes = np.abs(np.ravel(totals).view(float))
    if not np.all(errors <= np.maximum(epsabs, epsrel * sizes) + 1e-10 * np.max(sizes)):
        raise RuntimeError(
            "the integral of the derivative does not converge. If the integrand is singular at a "
            "point that moves, change the variable so that it stays."
        )
    return totals[()]


# Differential equations


def _stepper(field: Any, t0: Any, z0: Any, end: Any, scales: Any, options: Any) -> Any:
    from scipy import integrate, sparse

    method, rtol, atol, max_step, jacobian, count = options
    rtol = np.min(rtol)
    tight = min(max(rtol / 10, 1e-13), 1e-8)
    atol = np.broadcast_to(atol, count) * max(tight / max(rtol, tight), 1e-4)
    atol = np.where(atol > 0, atol, 1e-3 * tight * (np.max(np.abs(z0[:count])) or 1))
    settings = {"rtol": tight, "atol": np.ravel(atol / scales[:, None]), "max_step": max_step}
    if jacobian is not None and len(z0) > _LARGEST_DENSE:
        method, blocks = "BDF" if method == "LSODA" else method, sparse.identity(len(scales))
        settings["jac"] = lambda t, z: sparse.kron(
            blocks, sparse.csc_matrix(jacobian(t, z[:count])), "csc"
        )
    return getattr(integrate, "RK45" if method == "RK23" else method)(
        field, t0, z0, end, **settings
    )


def _require_continuous(watched: Any, start: Any, end: Any, floor: Any) -> None:
    """`start` and `end` are a time followed by a state."""
    field, _, in_time = watched

    def at(point: Any) -> Any:
        return field(point[0].real, point[1:])

    jump = _jumps(at, start, end, floor)
    if jump and not in_time:  # a jump at a fixed time does no harm
        jump = _jumps(at, jump[0], np.append(jump[0][0], jump[1][1:]), floor)
    if jump:
        raise RuntimeError(
            f"the right-hand side, or a derivative of it, jumps at t = {jump[0][0].real:.6g}, and "
            "that time may move with a differentiated value. Stop there, with a terminal event if "
            "need be, and start a second solve."
        )


def trajectory(
    field: Any, t0: Any, z0: Any, times: Any, ok: Any, scales: Any, options: Any, watched: Any
) -> Any:
    """A state and its sensitivities, in one row for each time; zeros if the state is not `ok`.

    `scales` has the size of the parameters behind each block of a row. `watched` is `None`, or a
    field to check for jumps, how many elements it takes, and whether those in time alone count.
    """
    rows = np.zeros((len(times), len(z0)), z0.dtype)
    if not ok or not rows.size:
        return rows
    offsets = times - t0
    if np.min(offsets) < 0 < np.max(offsets):
        raise RuntimeError("a solution has no derivative at a time before its start")
    distances = np.abs(offsets)
    order = np.argsort(distances)
    distances = distances[order]
    done = np.searchsorted(distances, 0, "right")
    rows[order[:done]] = z0
    solver, largest = _stepper(field, t0, z0, times[order[-1]], scales, options), 0
    while done < len(times):
        t, z = solver.t, solver.y.copy()
        message = solver.step()
        if solver.status == "failed" or not np.all(np.isfinite(solver.y)):
            raise RuntimeError(
                f"the equation for the derivative cannot be solved past t = {t:.6g}: "
                f"{message or 'its slope is not finite.'}"
            )
        if watched is not None:
            y, y_next = z[: watched[1]], solver.y[: watched[1]]
            largest = np.maximum(largest, np.abs(watched[0](t, y)))
            floor = 1e-6 * largest + 1e-9 * (np.max(largest) + np.abs(y) / distances[-1])
            _require_continuous(watched, np.append(t, y), np.append(solver.t, y_next), floor)
        reached = np.searchsorted(distances, abs(solver.t - t0), "right")
        if reached > done:
            passed, done = order[done:reached], reached
            rows[passed] = solver.dense_output()(times[passed]).T
    return rows
