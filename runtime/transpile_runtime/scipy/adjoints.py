"""Reverse mode through an ODE, at a cost that does not grow with the number of its parameters.

Each method takes the cotangents of the state at the trajectory's times, and returns those of the
state at the start and of the parameters.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from transpile_runtime.scipy.solvers import irregular

if TYPE_CHECKING:
    from transpile_runtime.scipy.sensitivities import Trajectory

# A step of Radau IIA is the cubic through these parts of it that solves the ODE at the last three.
_NODES = np.array([0, (4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1])
_BASIS = np.linalg.inv(np.vander(_NODES, increasing=True))  # a column for each node's polynomial
_SLOPES = np.vander(_NODES[1:], 3, increasing=True) * [1, 2, 3] @ _BASIS[1:]
_SHIFTS, _MODES = np.linalg.eig(_SLOPES[:, 1:].T)
_REAL, _COMPLEX = np.argmin(np.abs(_SHIFTS.imag)), np.argmax(_SHIFTS.imag)
_TO_MODES = np.linalg.inv(_MODES)


def explicit(trajectory: Trajectory, g: Any) -> tuple[Any, Any]:
    """Solve the adjoint equation backwards, along the interpolant of a solve forwards."""
    from scipy import integrate

    method, count, t0 = trajectory.settings.method, len(trajectory.z0), trajectory.t0
    rtol = max(min(np.min(trajectory.settings.rtol), 1e-6), 1e-13)
    ends, pieces = [t0], []
    for solver in trajectory.steps(method, rtol, np.zeros((0, len(trajectory.sizes)))):
        ends.append(solver.t)
        pieces.append(solver.dense_output())
    state = np.zeros(count + len(trajectory.sizes))
    if not pieces:
        return state[:count], state[count:]
    solution = integrate.OdeSolution(ends, pieces)

    def slopes(t: Any, state: Any) -> Any:
        return -trajectory.functions.pull(t, solution(t), state[:count])

    # The solver takes a mean over all the unknowns, of which most may be idle parameters.
    rtol = max(rtol * (count / len(state)) ** 0.5, 1e-13)
    atol = 1e-2 * rtol / np.concatenate([np.ones(count), trajectory.sizes])
    options = {"rtol": rtol, "atol": atol, "max_step": trajectory.settings.max_step}
    stops = np.unique(np.append(trajectory.times, t0))[:: 1 if trajectory.end < t0 else -1]
    size = np.inf
    for start, end in zip(stops, stops[1:]):
        state[:count] += np.sum(g[trajectory.times == start], axis=0)
        first = None if size == np.inf else min(size, abs(end - start))
        stepper = integrate.DOP853 if method == "DOP853" else integrate.RK45
        solver, size = stepper(slopes, start, state, end, first_step=first, **options), 0.0
        while solver.status == "running":
            message = solver.step()
            if solver.status == "failed":
                raise RuntimeError(
                    f"the equation for the derivative cannot be solved at t = {solver.t:.6g}: "
                    f"{message}"
                )
            size = max(size, 2 * solver.step_size)
        state = solver.y.copy()
    return state[:count], state[count:]


def stiff(trajectory: Trajectory, g: Any) -> tuple[Any, Any]:
    """Transpose the steps of Radau IIA.

    The adjoint equation would have a fast transient to resolve after each of the times. These
    steps need only suit the state and its sensitivity in one irregular direction.
    """
    count, direction = len(trajectory.z0), irregular(len(trajectory.sizes)) * trajectory.sizes
    # Radau's estimate of the error has a low order, so further digits take very many steps.
    rtol = np.clip(np.min(trajectory.settings.rtol), 1e-10, 1e-4)
    steps = []
    for solver in trajectory.steps("Radau", rtol, direction[None]):
        nodes = solver.t_old + _NODES[1:] * (solver.t - solver.t_old)
        steps.append((solver.t_old, solver.t, solver.dense_output()(nodes)[:count].T.copy()))
    stages = _Stages(trajectory, rtol)
    d_z, d_p = np.zeros(count), np.zeros(len(trajectory.sizes))
    for start, end, states in reversed(steps):
        passed = trajectory.passed(start, end)
        parts = (trajectory.times[passed] - start) / (end - start)
        d_nodes = (np.vander(parts, 4, increasing=True) @ _BASIS).T @ g[passed]
        d_nodes[-1] += d_z
        multipliers, more = stages.solve(start, end - start, states, d_nodes[1:])
        d_z = d_nodes[0] - _SLOPES[:, 0] @ multipliers
        d_p += more
    return d_z, d_p


class _Stages:
    """The transposed equations of a step, solved by iteration with a Jacobian that may be old."""

    def __init__(self, trajectory: Trajectory, rtol: float) -> None:
        self.trajectory, self.rtol = trajectory, max(rtol / 10, 1e-12)
        self.floor = trajectory.tolerance(rtol) / rtol
        self.jacobian, self.h = None, 0.0
        self.solvers: list[Callable[[Any], Any]] = []

    def solve(self, start: Any, h: Any, states: Any, given: Any) -> tuple[Any, Any]:
        """The multipliers of the three stages, and their cotangent of the parameters."""
        times, count = start + _NODES[1:] * h, states.shape[1]
        weights = np.abs(states[-1]) + self.floor
        for patience in 6, 60:
            if self.jacobian is None:
                self.jacobian, self.h = self.trajectory.jacobian(times[1], states[1]), 0.0
            if abs(h - self.h) > 1e-3 * abs(h):
                self.h = h
                self.solvers = [
                    self._factored(_SHIFTS[_REAL].real),
                    self._factored(_SHIFTS[_COMPLEX]),
                ]
            multipliers, last = self._correction(given), np.inf
            for _ in range(patience):
                pulled = h * np.array(
                    [*map(self.trajectory.functions.pull, times, states, multipliers)]
                )
                change = self._correction(
                    given - _SLOPES[:, 1:].T @ multipliers + pulled[:, :count]
                )
                size = np.sum(np.abs(change) * weights) / (
                    np.sum(np.abs(multipliers) * weights) + 1e-300
                )
                multipliers = multipliers + change
                if size <= self.rtol or last <= size < 1e-8:  # or it is down to rounding errors
                    return multipliers, np.sum(pulled[:, count:], axis=0)
                if not size < 2 * last:
                    break
                last = size
            self.jacobian = None
        raise RuntimeError(f"the equation for the derivative cannot be solved at t = {start:.6g}")

    def _factored(self, shift: Any) -> Callable[[Any], Any]:
        from scipy import linalg, sparse
        from scipy.sparse.linalg import splu

        jacobian: Any = self.jacobian
        if sparse.issparse(jacobian):
            return splu(
                sparse.csc_array(shift * sparse.eye_array(jacobian.shape[0]) - self.h * jacobian.T)
            ).solve
        factors = linalg.lu_factor(
            shift * np.eye(len(jacobian)) - self.h * jacobian.T, check_finite=False
        )
        return lambda x: linalg.lu_solve(factors, x, check_finite=False)

    def _correction(self, residual: Any) -> Any:
        real = self.solvers[0](_TO_MODES[_REAL].real @ residual)
        turning = self.solvers[1](_TO_MODES[_COMPLEX] @ residual)
        return (
            np.outer(_MODES[:, _REAL].real, real) + 2 * np.outer(_MODES[:, _COMPLEX], turning).real
        )
