"""Initial value problems in `scipy.integrate`."""

from __future__ import annotations

import operator

import numpy as np
from scipy import integrate

import transpile_runtime as rt
from transpile.api.solving import moves
from transpile.definitions.scipy.integrate.integrals import TIME, Flow
from transpile.definitions.scipy.solutions import (
    PARTLY_SOLVED,
    Result,
    carried,
    double,
    part,
    real,
    without_derivative,
)
from transpile.ops.common import only
from transpile.ops.registry import static, unsupported
from transpile.staging.callbacks import as_block, callback, outside, solver

ODEINT_TOLERANCE = 1.49012e-8
OWN_STEPS = (
    "without `t_eval`, solve_ivp chooses the times between the two ends, so `y` has a derivative "
    "only at the ends. Pass `t_eval`, or use `dense_output`."
)


def _field(function, y0, stretches):
    """A right-hand side of `(t, y)` as a block, whose result has the form of the state."""

    def field(t, y):
        slope = function(t, y)
        slope = np.asarray(double(slope) if np.iscomplexobj(y) else real(slope), y.dtype)
        return np.broadcast_to(np.ravel(slope), y.shape) if stretches else slope.reshape(y.shape)

    return as_block(field, TIME, y0)


class Dense:
    """The `sol` of a solution."""

    def __init__(self, found, flow, source):
        self.found, self.flow, self.source = outside(None, getattr, found, "sol"), flow, source

    def __getattr__(self, name):
        value = outside(None, getattr, self.found, name)
        return without_derivative(value, self.source, f"`sol.{name}`")

    def __call__(self, t):
        t = real(t)
        found = outside(None, self.found, t)
        model = self.flow.at(np.atleast_1d(t))
        return carried(part(found, None, t.ndim + 1, model.dtype), model.T if t.ndim else model[0])


def _event(event, args, y0):
    return as_block(lambda t, y: real(event(t, y, *args)).reshape(()), TIME, y0)


def _events(found, flow, events, t):
    """The times and states of each event, and `t`, whose last time may be an event's."""
    t_events, y_events, y0 = [], [], flow.y0
    for k, event in enumerate(events):
        times = part(outside(None, getattr, found, "t_events"), k, 1)
        states = part(outside(None, getattr, found, "y_events"), k, 2, y0.dtype)
        states = states.reshape(len(times), len(y0))
        times = flow.crossings(event, times, states)
        t_events.append(times)
        y_events.append(carried(states, flow.at(times)))
        if t is not None and len(times) > 0 and times[-1] == t[-1]:
            t = np.append(t[:-1], times[-1])
    return t_events, y_events, t


@solver(integrate.solve_ivp)
def solve_ivp(
    fun,
    t_span,
    y0,
    method="RK45",
    t_eval=None,
    dense_output=False,
    events=None,
    vectorized=False,
    args=None,
    **options,
):
    only("method", method, "RK45", "RK23", "DOP853", "Radau", "BDF", "LSODA")
    (t0, t1), y0, args = t_span, double(y0).copy(), () if args is None else tuple(args)
    t0, t1, vectorized = real(t0), real(t1), static(vectorized)
    if y0.ndim != 1:
        unsupported("`y0` must be a vector.", "Flatten it.")
    field = _field(lambda t, y: fun(t, y[:, None] if vectorized else y, *args), y0, True)
    jac = options.get("jac")
    if callable(jac):
        options["jac"] = callback(lambda t, y: double(jac(t, y, *args)), TIME, y0)
    listed = [] if events is None else [events] if callable(events) else list(events)
    tests = [_event(e, args, y0) for e in listed]
    watched = [
        callback(test, terminal=getattr(e, "terminal", False), direction=getattr(e, "direction", 0))
        for test, e in zip(tests, listed)
    ]
    given = static(method), t_eval, dense_output, None if events is None else watched
    slopes = outside(None, rt.Watched, callback(field))
    found = outside(None, integrate.solve_ivp, slopes, (t0, t1), y0, *given, **options)
    tolerances = options.get("rtol", 1e-3), options.get("atol", 1e-6)
    settings = static(method), *tolerances, options.get("max_step", np.inf), slopes
    flow = Flow(field, t0, y0, part(found, "success", 0, np.bool_), settings)
    t = part(found, "t", 1)
    if t_eval is not None:
        t = real(t_eval)[: len(t)].copy()
    elif moves(t0) or moves(t1):
        t[0] = t0
        t[-1] = np.where(t[-1] == t1, t1, t[-1])
    fields = {"t_events": None, "y_events": None}
    if events is not None:
        times, states, ended = _events(found, flow, tests, t if t_eval is None else None)
        fields, t = {"t_events": times, "y_events": states}, ended if t_eval is None else t
    model = flow.at(t).T
    if t_eval is None:
        model = PARTLY_SOLVED(model, np.arange(len(t)) % max(len(t) - 1, 1) == 0, OWN_STEPS)
    y = carried(part(found, "y", 2, y0.dtype).reshape(len(y0), len(t)), model)
    return Result(
        found, y, t=t, y=y, sol=Dense(found, flow, y) if static(dense_output) else None, **fields
    )


@solver(integrate.odeint)
def odeint(
    func,
    y0,
    t,
    args=(),
    Dfun=None,
    col_deriv=0,
    full_output=0,
    *,
    rtol=None,
    atol=None,
    hmax=0.0,
    tfirst=False,
    **options,
):
    y0, t, tfirst = np.atleast_1d(real(y0)), real(t), static(tfirst)
    if y0.ndim != 1 or not isinstance(args, tuple):
        unsupported("`y0` must be a vector, and `args` a tuple.", "Pass them so.")

    def called(f, t, y):
        return f(t, y, *args) if tfirst else f(y, t, *args)

    field = _field(lambda t, y: called(func, t, y), y0, False)
    jacobian = None if Dfun is None else callback(lambda t, y: real(called(Dfun, t, y)), TIME, y0)
    options.update(rtol=rtol, atol=atol, hmax=hmax, tfirst=True)
    slopes = outside(None, rt.Watched, callback(field))
    given = slopes, y0, t, (), jacobian, col_deriv, True
    found = outside(None, integrate.odeint, *given, **options)
    info = outside(None, operator.getitem, found, 1)
    message = outside(None, operator.getitem, info, "message")
    ok = outside(None, str.startswith, message, ("Integration successful", "Nothing was done"))
    tolerances = [ODEINT_TOLERANCE if x is None else x for x in (rtol, atol)]
    settings = "LSODA", *tolerances, hmax if hmax > 0 else np.inf, slopes
    model = Flow(field, t[0], y0, part(ok, None, 0, np.bool_), settings).at(t)
    y = carried(part(found, 0, 2).reshape(len(t), len(y0)), model)
    return (y, info) if static(full_output) else y
