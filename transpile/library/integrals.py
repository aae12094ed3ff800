"""Models of integrals and of the solutions of ODEs. The compiler reads this as a user's code.

The derivative of either is another of its kind, which an adaptive solver of its own computes. Each
is a function of one vector `p`, which holds all that moves.
"""

import numpy as np

import transpile_runtime as rt
from transpile.api.callbacks import callback, levels, moves, outside, switches, traced
from transpile.api.custom import stop_gradient
from transpile.api.derivatives import jvp
from transpile.api.jacobians import jacfwd
from transpile.library.solutions import SOLVED, carried, constant_in, opened, sloped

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


def _inward(end, other):
    """A few units in the last place. An integrand need not be defined at the end itself."""
    return np.sign(other - end) * max(1e-15 * abs(end), 1e-100)


def integral(integrand, a, b, options, held=False):
    """A model of the integral of a traced function. The options are keywords of `quad`.

    `held` says that the limits count as constants.
    """
    signs = [sign for sign, x in ((-1, a), (1, b)) if moves(x) and not held]
    ends = [a if sign < 0 else b for sign in signs]
    p, f, others, closed = opened(integrand, (TIME,), ends)

    def model(f, orders, parent):
        here = traced(lambda x: f(p, x), TIME)
        like = here(TIME)
        kinds = ((like.dtype, like.ndim),)
        value = outside(kinds, rt.integrals, callback(here), a, b, options, parent)
        if not orders or not moves(p):
            return value
        watched = callback(here) if switches(here, 0, False) else None
        slope = model(jacfwd(f), orders[1:], watched)
        for k, sign in enumerate(signs):
            if np.isfinite(ends[k]):
                inside = ends[k] + stop_gradient(_inward(ends[k], a if sign > 0 else b))
                slope = slope + sign * f(p, inside)[..., None] * jacfwd(others)(p)[k]
        return sloped(value, _to_order((slope,), orders), (p,))

    return constant_in(
        model(f, levels(), None), (closed, [x for x in (a, b) if not moves(x)]), OBJECTS
    )


class Flow:
    """Models of the solution of `dy/dt = field(t, y)`, which is traced, from `y0` at `t0`.

    The settings are the method, `rtol`, `atol` and `max_step` of `solve_ivp`.
    """

    def __init__(self, field, t0, y0, ok, settings):
        self.field, self.t0, self.y0, self.ok, self.settings = field, t0, y0, ok, settings

    def at(self, times):
        """A row for each of the times."""
        field, t0, y0, ok = self.field, self.t0, self.y0, self.ok
        starts, replaced = _moving((t0, y0))
        p, general, others, closed = opened(field, (TIME, y0), starts)
        stiff = self.settings[0] in ("Radau", "BDF", "LSODA") and not np.iscomplexobj(y0)
        jacobian = callback(jacfwd(lambda t, y: field(t, y), 1), TIME, y0) if stiff else None
        options = *self.settings, jacobian, len(y0)

        def model(f, start, scales, orders, watched):
            z0 = start(p)
            here, n = traced(lambda t, z: f(p, t, z), TIME, z0), len(z0)
            if not orders:
                given = callback(here), t0, z0, times, ok, scales, options, watched
                return outside(((z0.dtype, 2),), rt.trajectory, *given).reshape(len(times), n)

            def wider(p, t, state):
                z, s = state[:n], state[n:].reshape(len(p), n)
                return _stacked(lambda d: f(p + d, t, z + d @ s), np.zeros(len(p)))

            def wider_start(p):
                state = _stacked(start, p)
                if moves(t0):
                    slope = f(p, others(p)[0], start(p))
                    state[n:] -= np.outer(jacfwd(others)(p)[0], slope).ravel()
                return state

            in_time = switches(here, 0, False)
            watched = (callback(here), n, in_time) if in_time or switches(here, 1, True) else None
            scales = np.outer(np.append(1.0, np.maximum(np.abs(p), 1)), scales).ravel()
            rows = model(wider, wider_start, scales, orders[1:], watched)
            zs, slopes = rows[:, :n], rows[:, n:].reshape(len(times), len(p), n).transpose(0, 2, 1)
            if not moves(times):
                return sloped(stop_gradient(zs), _to_order((slopes,), orders), (p,))
            rates = np.zeros(zs.shape, zs.dtype)
            for k in range(len(times) if ok else 0):
                rates[k] = here(times[k], zs[k])
            return sloped(
                stop_gradient(zs), _to_order((slopes, rates), orders), (p, times[:, None])
            )

        ys = model(general, lambda p: replaced(others(p))[1], np.ones(1), levels(), None)
        fixed = [x for x in (t0, y0, times) if not moves(x)]
        return constant_in(SOLVED(ys, ok, NO_SOLUTION), (closed, fixed), OBJECTS)

    def crossings(self, event, times, states):
        """A model of the times at which a traced `event(t, y)` is zero, as in `implicit`."""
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
