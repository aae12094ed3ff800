"""The derivative of the solution of an ODE, as a linear map from changes in its parameters.

With few parameters its matrix is found by one solve of the sensitivity equations. With many, a
product is one such solve for its own directions, and a transposed one a solve of the adjoint.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from transpile_runtime.objects import Refused
from transpile_runtime.scipy import adjoints
from transpile_runtime.scipy.quadrature import jump_between
from transpile_runtime.scipy.solvers import LARGEST_DENSE, irregular, with_own_data

MOST_PASSED = 24  # times of the user's solve, that one step for the derivative may pass
STIFF = ("Radau", "BDF", "LSODA")
FEW = 12  # parameters, whose sensitivities cost no more than one adjoint
SMALL = 200  # sensitivities, which cost less than the adjoint of a stiff method


class Watched:
    """The right-hand side for the user's own solve. It notes the times at which that looks."""

    def __init__(self, field: Callable[..., Any]) -> None:
        self.field = field
        self.times: set[float] = set()

    def __call__(self, t: Any, y: Any) -> Any:
        self.times.add(t)
        return self.field(t, y)


class Functions(NamedTuple):
    """The generated functions of an ODE `dz/dt = field(t, z)`, whose parameters `p` are fixed.

    A *direction* is a change of `p`, and has a *sensitivity*, the change of `z`.
    """

    field: Callable[..., Any]
    push: Callable[..., Any]  # (t, z and the sensitivities, directions) -> their slopes
    push_start: Callable[..., Any]  # directions -> `z` and the sensitivities at the start
    pull: Callable[..., Any]  # (t, z, cotangent of the slope) -> those of `z` and of `p`, joined
    pull_start: Callable[..., Any]  # the cotangent of `z` at the start -> that of `p`
    jacobian: Callable[..., Any] | None  # of the user's own equation, if that is stiff
    sparse_jacobian: Callable[..., Any] | None


class Settings(NamedTuple):
    """Those of the user's solve."""

    method: str
    rtol: Any
    atol: Any
    max_step: float
    watched: Watched


def _is_data(x: Any) -> bool:
    return np.isscalar(x) or hasattr(x, "copy")


class Trajectory:
    """`z` at some times. For a higher derivative, `z` holds sensitivities of its own.

    `scales` has the size of the parameters behind each such block of `z`. `jumps` is `None`, or
    says whether jumps of the field in time alone may move. If not `ok`, everything is zero.
    """

    def __init__(
        self,
        functions: Any,
        settings: Any,
        t0: Any,
        z0: Any,
        times: Any,
        p: Any,
        scales: Any,
        ok: Any,
        jumps: bool | None,
    ) -> None:
        self.functions, self.settings = Functions(*with_own_data(functions)), Settings(*settings)
        self.t0, self.z0, self.times = t0, np.array(z0), np.array(times)
        self.scales, self.ok, self.jumps = np.array(scales), ok, jumps
        self.sizes = np.maximum(np.abs(p), 1)
        self.count = len(z0) // len(scales)  # of the user's unknowns
        is_stiff = self.settings.method in STIFF
        self.few = max(FEW, SMALL // max(len(z0), 1)) if is_stiff else FEW
        self.distances = np.abs(self.times - t0)
        self.visited = np.sort(np.abs(np.fromiter(self.settings.watched.times, float) - t0))
        self.end = self.times[np.argmax(self.distances)] if len(times) else t0
        # Objects cannot be copied, so the field is tried now and again before each later use.
        data = self.functions.field.bound_to[2:]  # type: ignore[attr-defined]
        self.first_sample = None if all(map(_is_data, data)) else self._sample()

    def _sample(self) -> Any:
        with np.errstate(all="ignore"):
            slope = self.functions.field(self.t0, self.z0)
            return np.append(slope, self.functions.pull(self.t0, self.z0, irregular(len(slope))))

    def _require_same_field(self) -> None:
        if self.first_sample is not None:
            if not np.array_equal(self.first_sample, self._sample(), equal_nan=True):
                raise Refused(
                    "an object that the right-hand side reads has changed since the solve, and "
                    "the derivative needs it as it was.",
                    "Take the arrays out of it before the solve, or change a copy.",
                )

    def states(self) -> Any:
        few = len(self.sizes) <= self.few
        return (self._matrix if few else self._rows(np.zeros((0, len(self.sizes)))))[:, 0].copy()

    def forward(self, directions: Any) -> Any:
        """For each direction, the change of `z` at all the times."""
        if not directions.any():
            changes = np.zeros((len(directions), self.times.size, self.z0.size))
        elif len(self.sizes) <= max(self.few, len(directions)):
            changes = np.tensordot(directions, self._matrix[:, 1:], (1, 1))
        else:
            changes = self._rows(directions)[:, 1:].transpose(1, 0, 2)
        return changes.reshape(len(directions), self.times.size * self.z0.size)

    def backward(self, cotangents: Any) -> Any:
        """For each cotangent of `z` at all the times, that of the parameters."""
        cotangents = cotangents.reshape(len(cotangents), len(self.times), len(self.z0))
        if len(self.sizes) <= max(self.few, FEW * len(cotangents)) or np.iscomplexobj(self.z0):
            return np.tensordot(cotangents, self._matrix[:, 1:], ((1, 2), (0, 2))).real
        self._require_same_field()
        found = np.zeros((len(cotangents), len(self.sizes)))
        for k, g in enumerate(cotangents):
            if self.ok and g.any():
                scale = np.max(np.abs(g))  # so that the tolerances mean the same
                adjoint = adjoints.stiff if self.settings.method in STIFF else adjoints.explicit
                d_start, d_p = adjoint(self, g / scale)
                d_start = d_start + np.sum(g[self.distances == 0], axis=0) / scale
                found[k] = scale * (d_p + self.functions.pull_start(d_start))
        return found

    @cached_property
    def _matrix(self) -> Any:
        return self._rows(np.eye(len(self.sizes)))

    def _rows(self, directions: Any) -> Any:
        """For each time: `z`, and its sensitivity in each direction."""
        shape = len(self.times), 1 + len(directions), len(self.z0)
        rows = np.zeros((shape[0], shape[1] * shape[2]), self.z0.dtype)
        if not self.ok or not rows.size:
            return rows.reshape(shape)
        self._require_same_field()
        rows[self.distances == 0] = self.functions.push_start(directions)
        rtol = min(np.min(self.settings.rtol) / 10, 1e-8)
        for solver in self.steps(self.settings.method, rtol, directions):
            passed = self.passed(solver.t_old, solver.t)
            if len(passed):
                rows[passed] = solver.dense_output()(self.times[passed]).T
        return rows.reshape(shape)

    def passed(self, start: Any, end: Any) -> Any:
        """The positions of the times that a step reaches."""
        low, high = abs(start - self.t0), abs(end - self.t0)
        return np.flatnonzero((self.distances > low) & (self.distances <= high))

    def tolerance(self, rtol: float) -> Any:
        """The absolute tolerance of `z` that goes with a relative one."""
        given = max(np.min(self.settings.rtol), rtol)
        atol = np.broadcast_to(self.settings.atol, self.count) * max(rtol / given, 1e-4)
        atol = np.where(atol > 0, atol, 1e-3 * rtol * (np.max(np.abs(self.z0[: self.count])) or 1))
        return np.ravel(atol / self.scales[:, None])

    def jacobian(self, t: Any, z: Any, copies: int = 1) -> Any:
        """The diagonal blocks of the Jacobian, for copies of `z`. It is sparse if that pays."""
        from scipy import sparse

        functions, y, blocks = self.functions, z[: self.count], copies * len(self.scales)
        assert functions.jacobian is not None
        if blocks * self.count <= LARGEST_DENSE:
            return np.kron(np.eye(blocks), functions.jacobian(t, y))
        sparse_jacobian = functions.sparse_jacobian if self.count > LARGEST_DENSE else None
        block = sparse.csc_array((sparse_jacobian or functions.jacobian)(t, y))
        whole = sparse.kron(sparse.eye_array(blocks), block, "csc")
        return whole.toarray() if 4 * block.nnz > self.count**2 and blocks <= 2 else whole

    def steps(self, method: str, rtol: float, directions: Any) -> Iterator[Any]:
        """SciPy's solver after each step, for `z` and its sensitivities.

        From a state at rest, a step may pass a pulse that the user's solve has met. That solve
        has looked at many times there, so the step is taken again in parts.
        """
        if np.min(self.times - self.t0) < 0 < np.max(self.times - self.t0):
            raise RuntimeError("a solution has no derivative at a time before its start")
        state = self.functions.push_start(directions)
        solver, largest = self._solver(method, rtol, directions, self.t0, state, self.end), 0.0
        while solver.t != self.end:
            t, state = solver.t, solver.y.copy()
            if solver.status == "finished":
                solver = self._solver(method, rtol, directions, t, state, self.end)
            message = solver.step()
            if solver.status == "failed" or not np.all(np.isfinite(solver.y)):
                if method != "LSODA":
                    raise RuntimeError(
                        f"the equation for the derivative cannot be solved past t = {t:.6g}: "
                        f"{message or 'its slope is not finite.'}"
                    )
                method = "Radau"  # LSODA gives up on numbers near the smallest float
                solver = self._solver(method, rtol, directions, t, state, self.end)
                continue
            if (stop := self._stop_within(t, solver.t)) is not None:
                solver = self._solver(method, rtol, directions, t, state, stop)
                continue
            if self.jumps is not None:
                z, z_next = state[: len(self.z0)], solver.y[: len(self.z0)]
                rates = self.functions.field(t, z), self.functions.field(solver.t, z_next)
                largest = np.maximum(largest, np.max(np.abs(rates), axis=0))
                noise = 1e-9 * (np.max(largest) + np.abs(z) / abs(self.end - self.t0))
                ends = np.append(t, z), np.append(solver.t, z_next)
                self._require_continuous(*ends, 1e-6 * largest + noise)
            yield solver

    def _stop_within(self, start: Any, end: Any) -> Any:
        """Where a step should have ended, if it has passed too much."""
        first, last = np.searchsorted(
            self.visited, np.abs([start - self.t0, end - self.t0]), "right"
        )
        if last - first <= MOST_PASSED:
            return None
        stop = self.t0 + np.sign(end - start) * self.visited[first + MOST_PASSED // 2]
        return stop if abs(stop - start) > 1e-9 * abs(end - start) + 1e-13 * abs(start) else None

    def _solver(
        self, method: str, rtol: float, directions: Any, t: Any, state: Any, end: Any
    ) -> Any:
        from scipy import integrate

        rtol, functions = max(rtol, 1e-13), self.functions
        lengths = np.max(np.abs(directions) / self.sizes, axis=1, initial=0)
        atol = np.outer(np.append(1.0, np.where(lengths > 0, lengths, 1)), self.tolerance(rtol))
        options = {"rtol": rtol, "atol": atol.ravel(), "max_step": self.settings.max_step}
        is_large = len(state) > 3 * LARGEST_DENSE
        if functions.jacobian is not None and (is_large or method != "LSODA"):
            method = "BDF" if method == "LSODA" else method
            options["jac"] = lambda t, state: self.jacobian(t, state, 1 + len(directions))

        def slopes(t: Any, state: Any) -> Any:
            return (
                functions.push(t, state, directions)
                if len(directions)
                else functions.field(t, state)
            )

        solver = getattr(integrate, "RK45" if method == "RK23" else method)
        return solver(slopes, t, state, end, **options)

    def _require_continuous(self, start: Any, end: Any, floor: Any) -> None:
        """`start` and `end` are a time followed by a state."""

        def at(point: Any) -> Any:
            return self.functions.field(point[0].real, point[1:])

        jump = jump_between(at, start, end, floor)
        if jump and not self.jumps:  # a jump at a fixed time does no harm
            jump = jump_between(at, jump[0], np.append(jump[0][0], jump[1][1:]), floor)
        if jump:
            raise RuntimeError(
                f"the right-hand side, or a derivative of it, jumps at t = {jump[0][0].real:.6g}, "
                "and that time may move with a differentiated value. Stop there, with a terminal "
                "event if need be, and start a second solve."
            )
