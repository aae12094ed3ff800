"""The responses of linear systems, given as tuples or as the `lti` objects of `scipy.signal`.

Most return the times or the frequencies that they were given, and no copy.
"""

from __future__ import annotations

import numpy as np
import scipy.linalg
from scipy import signal

from transpile.definitions.numpy.rearranging import at_least
from transpile.definitions.scipy.signal.design import trimmed
from transpile.definitions.scipy.signal.filtering import coefficients
from transpile.definitions.stand_ins import stand_in, stands_for
from transpile.ops.common import inexact, only
from transpile.ops.registry import (
    defines,
    is_one,
    is_stand_in,
    models,
    static,
    unsupported,
)

_TRANSFER, _STATES = type(signal.lti(1, [1, 1])), type(signal.lti(1, 1, 1, 1))


def _given(what, value):
    if value is None:
        unsupported(f"SciPy would choose {what} from the poles.", f"Pass {what}.")
    return np.asarray(value)


def _parts(system):
    """`(num, den)` or `(A, B, C, D)`."""
    if is_stand_in(system):
        return system._parts
    if isinstance(system, _TRANSFER):
        return system.num, system.den
    if isinstance(system, _STATES):
        return system.A, system.B, system.C, system.D
    if not isinstance(system, tuple | list) or len(system) not in (2, 4):
        unsupported("this form of system is not supported.", "Pass (num, den) or (A, B, C, D).")
    return tuple(system)


@models(signal.tf2ss)
def tf2ss(num, den):
    num, den = coefficients(num), trimmed(den)
    only("the rank of num", num.ndim, 1)
    n = len(den) - 1
    if den[0] == 0:
        raise ValueError("Denominator must have at least one nonzero element.")
    if n == 0 or np.any(num[: -n - 1] != 0):
        raise ValueError("The transfer function is improper, or has no pole.")
    num, den = np.append(np.zeros(n), num)[-n - 1 :] / den[0], den[1:] / den[0]
    a = np.concatenate([-den[None], np.eye(n - 1, n)])
    return a, np.eye(n, 1), (num[1:] - num[0] * den)[None], num[None, :1]


def _matrices(system):
    parts = _parts(system)
    return tf2ss(*parts) if len(parts) == 2 else [inexact(at_least(m, 2)) for m in parts]


def _monic(system):
    """As `lti` keeps a transfer function: with a denominator that leads with 1, unless it is 0."""
    parts = _parts(system)
    if len(parts) != 2:
        return parts
    only("the numerator being boolean", np.asarray(parts[0]).dtype == bool, False)
    den = trimmed(parts[1])
    lead = np.where(den[0] == 0, 1, den[0])
    return coefficients(parts[0]) / lead, den / lead


def _held(a, b, dt, ramp):
    """Over one step: the effects of the state, of a constant input, and of one that rises to 1."""
    n, m = b.shape
    joint = np.zeros((n + (1 + ramp) * m,) * 2, np.result_type(a, b, float))
    joint[:n, :n], joint[:n, n : n + m] = a * dt, b * dt
    if ramp:
        joint[n : n + m, n + m :] = np.eye(m)
    top = scipy.linalg.expm(joint)[:n]
    return top[:, :n], top[:, n : n + m], top[:, n + m :]


def _marched(a, start, pushes):
    states = np.zeros((len(pushes) + 1, len(a)), np.result_type(a, start, pushes))
    states[0] = start
    for k in range(len(pushes)):
        states[k + 1] = a @ states[k] + pushes[k]
    return states


def _columns(u):
    u = inexact(u)
    return u[:, None] if u.ndim == 1 else u


def _simulated(system, U, T, X0, interp):
    (a, b, c, d), dt = _matrices(_monic(system)), T[1] - T[0]
    if T[0] < 0 or not np.allclose(np.diff(T), dt):
        raise ValueError("Time steps must be equally spaced, from a nonnegative time.")
    if U is None or (np.ndim(U) == 0 and static(U) == 0):
        U = np.zeros((len(T), b.shape[1]))
    u, (decay, level, rise) = _columns(U), _held(a, b, dt, interp)
    if u.shape != (len(T), b.shape[1]):
        raise ValueError("U must have a row for each time, and a column for each input.")
    start = np.zeros(len(a)) if X0 is None else scipy.linalg.expm(a * T[0]) @ np.full(len(a), X0)
    pushes = u[:-1] @ level.T + np.diff(u, axis=0) @ rise.T if interp else u[:-1] @ level.T
    states = _marched(decay, start, pushes)
    y = states @ c.T + u @ d.T
    return y[:, 0] if len(_parts(system)) == 2 or is_one(len(c)) else y, states


@defines(signal.lsim, aliasing=True)
def lsim(system, U, T, X0=None, interp=True):
    y, states = _simulated(system, U, np.asarray(T), X0, bool(static(interp)))
    return T, y, np.squeeze(states)


@defines(signal.step, aliasing=True)
def step(system, X0=None, T=None, N=None):
    T = _given("T", T)
    return T, _simulated(system, np.ones(len(T)), T, X0, False)[0]


@defines(signal.impulse, aliasing=True)
def impulse(system, X0=None, T=None, N=None):
    only("X0", X0, None)
    T = _given("T", T)
    return T, _simulated(system, None, T, _matrices(system)[1].reshape(-1), False)[0]


@defines(signal.freqresp, aliasing=True)
def freqresp(system, w=None, n=10000):
    parts, w = _parts(system), at_least(_given("w", w), 1)
    if len(parts) == 2:
        return signal.freqs(*parts, w)
    a, b, c, d = _matrices(system)
    if d.size != 1:
        raise ValueError("freqresp() requires a SISO (single input, single output) system.")
    if not np.all(np.isfinite(a + b @ c)):
        raise np.linalg.LinAlgError("Array must not contain infs or NaNs")
    identity = np.eye(len(a))
    shifted = 1j * w[:, None, None] * identity - a
    at_pole = np.linalg.slogdet(shifted)[1] == -np.inf
    states = np.linalg.solve(np.where(at_pole[:, None, None], identity, shifted), b[None])
    return w, np.where(at_pole, np.nan, (c @ states + d)[:, 0, 0])


@defines(signal.bode, aliasing=True)
def bode(system, w=None, n=100):
    w, h = freqresp(system, w)
    return w, 20 * np.log10(abs(h)), np.rad2deg(np.unwrap(np.angle(h)))


@defines(signal.cont2discrete, aliasing=True)
def cont2discrete(system, dt, method="zoh", alpha=None):
    shares = {"bilinear": 0.5, "tustin": 0.5, "euler": 0, "backward_diff": 1, "gbt": alpha}
    only("method", method, "zoh", *shares)
    only("the system being a tuple", isinstance(system, tuple | list), True)
    a, b, c, d = _matrices(system)
    if method == "zoh":
        a, b, _ = _held(a, b, dt, False)
        if len(system) == 4:
            c, d = at_least(system[2], 2), at_least(system[3], 2)
    else:
        share, identity = shares[method], np.eye(len(a))
        inverse = np.linalg.inv(identity - share * dt * a)
        a, b = inverse @ (identity + (1 - share) * dt * a), inverse @ b * dt
        c, d = c @ inverse, d + share * c @ b
    if len(system) == 4:
        return a, b, c, d, dt
    return (np.poly(a - b @ c) + (d[0, 0] - 1) * np.poly(a))[None], np.poly(a), dt


@models(signal.dlsim)
def dlsim(system, u, t=None, x0=None):
    only("t", t, None)
    only("the system being a tuple", isinstance(system, tuple | list), True)
    (a, b, c, d), u = _matrices(_monic(system[:-1])), _columns(u)
    states = _marched(a, np.zeros(len(a)) if x0 is None else np.asarray(x0), u[:-1] @ b.T)
    times, y = np.arange(len(u), dtype=float) * system[-1], states @ c.T + u @ d.T
    return (times, y, states) if len(system) == 5 else (times, y)


@stands_for(_TRANSFER, _STATES)
class System:
    def __init__(self, parts):
        self._parts = parts

    def _recipe(self):
        return signal.lti, *self._parts

    step, impulse, freqresp, bode = step, impulse, freqresp, bode

    def output(self, U, T, X0=None):
        return lsim(self, U, T, X0)


@defines(signal.lti, signal.TransferFunction, signal.StateSpace)
def lti(*system):
    if len(_parts(system)) == 2:
        return stand_in(_TRANSFER)(tuple([np.array(part) for part in system]))
    return stand_in(_STATES)(tuple([np.asarray(part) for part in system]))  # SciPy shares these
