"""Models of integrals and of the solutions of ODEs. The compiler reads this as a user's code.

The derivative of either is another of its kind, which an adaptive solver of its own computes. Each
is a function of one vector `p`, which holds all that moves. The last derivative of a solution is a
linear map of the runtime's, which can be transposed without forming its matrix.
"""

import numpy as np

import transpile_runtime as rt
from transpile.api.custom import stop_gradient
from transpile.api.derivatives import jvp, vjp
from transpile.api.jacobians import jacfwd
from transpile.api.solving import levels, moves
from transpile.definitions.scipy.solutions import (
    SOLVED,
    carried,
    constant_in,
    mapped_from,
    may_be_large,
    opened,
    sloped,
)
from transpile.staging.callbacks import (
    as_block,
    as_constant_block,
    callback,
    optional_callback,
    outside,
    switches,
)
from transpile_runtime.scipy.sensitivities import STIFF

TIME = np.float64(0)  # an example of the variable of integration
OBJECTS = "an object that its function closes over"
NO_SOLUTION = "this solution has no derivative, since the solver failed. Check its message."
NO_EVENT = "the time of this event has no derivative, since its function only touches zero there."


def _moving(values):
    """Those that move, and a function that puts others in their places."""
    flags = [moves(x) for x in values]

    def replaced(others):
        return [others[sum(flags[:k])] if flags[k] else x for k, x in enumerate(values)]

    return [x for x, flag in zip(values, flags) if flag], replaced


def _to_order(slopes, orders):
    """The slopes for the last derivative need none of their own."""
    return slopes if len(orders) > 1 else stop_gradient(slopes)


def integral(integrand, a, b, options, held=False):
    """A model of the integral of a `BlockFunction`. The options are keywords of `quad`.

    `held` says that the limits count as constants.
    """
    signs = [sign for sign, x in ((-1, a), (1, b)) if moves(x) and not held]
    ends = [a if sign < 0 else b for sign in signs]
    p, f, others, closed = opened(integrand, (TIME,), ends)

    def model(f, orders, parent, may_jump):
        here = as_block(lambda x: f(p, x), TIME)
        like = here(TIME)
        kinds = ((like.dtype, like.ndim),)
        value = outside(kinds, rt.integrals, callback(here), a, b, options, parent, may_jump)
        if not orders or not moves(p):
            return value
        slope = model(jacfwd(f), orders[1:], callback(here), switches(here, 0, False))
        for k, sign in enumerate(signs):
            if np.isfinite(ends[k]):
                given = callback(here), ends[k], a if sign > 0 else b
                step = outside(((np.float64, 0),), rt.inward, *given)
                height = 2 * f(p, ends[k] + step) - f(p, ends[k] + 2 * step)
                slope = slope + sign * height[..., None] * jacfwd(others)(p)[k]
        return sloped(value, _to_order((slope,), orders), (p,))

    return constant_in(
        model(f, levels(), None, False), (closed, [x for x in (a, b) if not moves(x)]), OBJECTS
    )


class Flow:
    """Models of the solution of `dy/dt = field(t, y)`, a `BlockFunction`, from `y0` at `t0`.

    The settings are the method, `rtol`, `atol` and `max_step` of `solve_ivp`, and its `rt.Watched`.
    """

    def __init__(self, field, t0, y0, ok, settings):
        self.field, self.t0, self.y0, self.ok, self.settings = field, t0, y0, ok, settings

    def at(self, times):
        """A row for each of the times."""
        field, t0, y0, ok = self.field, self.t0, self.y0, self.ok
        starts, replaced = _moving((t0, y0))
        p, general, others, closed = opened(field, (TIME, y0), starts)

        def model(f, start, scales, orders):
            n = len(start(p))

            def moved_start(p):
                """The state at the time `t0` as it is now, to first order."""
                if not moves(t0):
                    return start(p)
                time = others(p)[0]
                return start(p) - (time - stop_gradient(time)) * stop_gradient(f(p, time, start(p)))

            def wider(p, t, state):
                z, s = state[:n], state[n:].reshape(len(p), n)
                return _stacked(lambda d: f(p + d, t, z + d @ s), np.zeros(len(p)))

            def wider_start(p):
                state = _stacked(start, p)
                if moves(t0):
                    slope = f(p, others(p)[0], start(p))
                    state[n:] -= np.outer(jacfwd(others)(p)[0], slope).ravel()
                return state

            if len(orders) > 1:
                scales = np.outer(np.append(1.0, np.maximum(np.abs(p), 1)), scales).ravel()
                rows = model(wider, wider_start, scales, orders[1:])
                zs = rows[:, :n]
                slopes = rows[:, n:].reshape(len(times), len(p), n).transpose(0, 2, 1)
                value = sloped(stop_gradient(zs), (slopes,), (p,))
            else:
                z0 = stop_gradient(start(p))
                trajectory = self.trajectory(f, moved_start, p, z0, times, scales)
                zs = outside(((z0.dtype, 2),), rt.Trajectory.states, trajectory)
                zs = zs.reshape(len(times), n)
                value = mapped_from(zs, trajectory, p)
            if not moves(times):
                return value
            rates = np.zeros(zs.shape, zs.dtype)
            for k in range(len(times) if ok else 0):
                rates[k] = f(p, times[k], zs[k])
            in_time = sloped(
                np.zeros(zs.shape, zs.dtype), _to_order((rates,), orders), (times[:, None],)
            )
            return value + in_time

        if not levels():
            return np.zeros((len(times), len(y0)), y0.dtype)
        ys = model(general, lambda p: replaced(others(p))[1], np.ones(1), levels())
        fixed = [x for x in (t0, y0, times) if not moves(x)]
        return constant_in(SOLVED(ys, ok, NO_SOLUTION), (closed, fixed), OBJECTS)

    def trajectory(self, f, start, p, z0, times, scales):
        """The `rt.Trajectory` of `dz/dt = f(p, t, z)` from `start(p)`."""
        n, directions = len(z0), np.zeros((1, len(p)))

        def push(t, state, directions):
            count = len(directions)
            rows, directions = state.reshape(1 + count, n), directions.reshape(count, len(p))
            z, s = rows[0], rows[1:]
            return _stacked(lambda c: f(p + c @ directions, t, z + c @ s), np.zeros(count))

        def push_start(directions):
            return _stacked(lambda c: start(p + c @ directions), np.zeros(len(directions)))

        def pull(t, z, weights):
            return np.concatenate(vjp(lambda z, p: f(p, t, z), z, p)[1](weights))

        def jacobian(t, y, sparse=False):
            return jacfwd(lambda y: self.field(t, y), sparse=sparse)(y)

        dense = sparse = None
        if self.settings[0] in STIFF and not np.iscomplexobj(z0):
            dense = callback(jacobian, TIME, self.y0)
            if may_be_large(self.y0):
                sparse = optional_callback(lambda t, y: jacobian(t, y, True), TIME, self.y0)
        here = as_constant_block(lambda t, z: f(p, t, z), TIME, z0)
        functions = (
            callback(here),
            callback(push, TIME, z0, directions),
            callback(push_start, directions),
            callback(pull, TIME, z0, z0),
            callback(lambda weights: vjp(start, p)[1](weights)[0], z0),
            dense,
            sparse,
        )
        in_time = switches(here, 0, False)
        jumps = in_time if in_time or switches(here, 1, True) else None
        given = functions, self.settings, self.t0, z0, times, p, scales, self.ok, jumps
        return outside(None, rt.Trajectory, *given)

    def crossings(self, event, times, states):
        """A model of the times at which the block `event(t, y)` is zero, as in `implicit`."""
        rates = np.zeros(len(times))
        for k in range(len(times)):
            direction = 1.0, self.field(times[k], states[k])
            rates[k] = jvp(lambda t, y: event(t, y), (times[k], states[k]), direction)[1]
        rates = outside(((np.float64, 1),), np.array, rates)
        ok = np.isfinite(rates) & (rates != 0)
        for _ in levels():
            ys, values = self.at(times), np.zeros(len(times))
            for k in range(len(times)):
                values[k] = event(times[k], ys[k])
            times = carried(times, SOLVED(times - values / np.where(ok, rates, 1), ok, NO_EVENT))
        return times


def _stacked(f, p):
    """The vector `f(p)`, followed by its derivative in each element of `p`."""

    def both(p):
        value = f(p)
        return value, value

    jacobian, value = jacfwd(both, has_aux=True)(p)
    return np.concatenate([value, jacobian.T.ravel()])
