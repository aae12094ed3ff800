"""The integrals behind the derivatives of special functions that SciPy has no name for.

Each family is closed under differentiation, and its first arguments say which member is meant.
All are trapezoid sums in a variable that makes the integrand analytic and quick to decay, so that
the error falls exponentially with the number of nodes.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from transpile_runtime.arrays import times

CHUNK = 512  # elements at a time, since each needs some hundred nodes


def _by_columns(function: Callable[..., Any], *args: Any) -> Any:
    """An elementwise function, from one that takes columns and sums over nodes along the rows."""
    arrays = np.broadcast_arrays(*(np.asarray(a, float) for a in args))
    columns = [a.reshape(-1, 1) for a in arrays]
    out = np.empty(arrays[0].size)
    with np.errstate(all="ignore"):
        for k in range(0, out.size, CHUNK):
            out[k : k + CHUNK] = function(*(c[k : k + CHUNK] for c in columns))[:, 0]
    return out.reshape(arrays[0].shape)[()]


def _largest(x: Any) -> float:
    return float(np.max(np.append(x[np.isfinite(x)], 1)))


def _half_line(slope: Any, curvature: Any, rate: Any) -> tuple[Any, Any]:
    """Nodes and relative weights from 0 on, for a log-concave function that ends at this rate."""
    width = 1 / np.maximum(abs(slope) + np.sqrt(curvature), 1)
    t = np.arange(-3.5, math.log(60 + 60 * _largest(1 / (rate * width))), 0.1)
    nodes = np.exp(t - np.exp(-t))
    return width * nodes, nodes * (1 + np.exp(-t))


def _average(values: Any, weights: Any) -> Any:
    return np.sum(values * weights, 1, keepdims=True) / np.sum(weights, 1, keepdims=True)


def gamma_tail(k: int, a: Any, x: Any) -> Any:
    """The integral up to `x` of the gamma density times the `k`th power of its score in `a`.

    It starts from the nearer end of the support, 0 or infinity, so nothing cancels in a tail.
    """
    from scipy import special

    def integral(a: Any, x: Any) -> Any:
        upper = x > np.maximum(a, 1)
        mass = np.where(upper, -special.gammaincc(a, x), special.gammainc(a, x))
        d, weights = _half_line(a - x, x, a)
        d = np.where(upper, d, -d)  # the logarithm of t / x
        weights = weights * np.exp(a * d - x * np.expm1(d))
        score = np.log(x) - special.digamma(a) + d
        return np.where(mass == 0, 0, mass * _average(score**k, weights))

    return _by_columns(integral, a, x)


def _beta_tail(j: int, k: int, a: Any, b: Any, x: Any, y: Any) -> Any:
    """`y` is `1 - x`, which the caller may know to more digits."""
    from scipy import special

    upper = x * (b + 1) > y * (a + 1)
    a, b, x, y = (np.where(upper, q, p) for p, q in ((a, b), (b, a), (x, y), (y, x)))
    mass = np.where(upper, -1, 1) * special.betainc(a, b, x)
    d, weights = _half_line(a * y - b * x, (a + b) * x * y, a)  # how far the logit has fallen
    shrink = np.log1p(x * np.expm1(-d))
    weights = weights * np.exp(-a * d - (a + b) * shrink)
    both = special.digamma(a + b) - shrink
    near, far = np.log(x) - special.digamma(a) + both - d, np.log(y) - special.digamma(b) + both
    scores = np.where(upper, far, near) ** j * np.where(upper, near, far) ** k
    return np.where(mass == 0, 0, mass * _average(scores, weights))


def beta_tail(j: int, k: int, a: Any, b: Any, x: Any) -> Any:
    """As `gamma_tail`, for the beta density and powers of its scores in `a` and in `b`."""
    return _by_columns(lambda a, b, x: _beta_tail(j, k, a, b, x, 1 - x), a, b, x)


def student_tail(k: int, df: Any, t: Any) -> Any:
    """`sign(t) / 2 * beta_tail(0, k, 1 / 2, df / 2, t**2 / (df + t**2))`, which is smooth at 0."""

    def integral(df: Any, t: Any) -> Any:
        x, y = 1 / (1 + df / t**2), 1 / (1 + t**2 / df)
        return np.sign(t) / 2 * _beta_tail(0, k, 0.5, df / 2, x, y)

    return _by_columns(integral, df, t)


def kve_by_order(k: int, v: Any, x: Any) -> Any:
    """The `k`th derivative of `kve(v, x)` in `v`: a moment of `exp(v t - x cosh(t))`."""
    from scipy import special

    def integral(v: Any, x: Any) -> Any:
        peak, curvature = np.arcsinh(v / x), np.hypot(v, x)

        def fall(d: Any) -> Any:
            return 2 * x * np.sinh(peak + d / 2) * np.sinh(d / 2) - v * d

        step = np.minimum(0.2, 0.4 / np.sqrt(curvature))
        ends = []
        for side in (-1, 1):
            count = 16
            while count < 8192 and np.any((fall(side * count * step) < 50) & (x > 0)):
                count *= 2
            ends.append(side * count)
        d = step * np.arange(*ends)
        return special.kve(v, x) * _average((peak + d) ** k, np.exp(-fall(d)))

    return _by_columns(integral, v, x)


def _carlson(powers: Any, points: Any) -> Any:
    logs = [np.log(x) for x in points]
    low, high = -max(_largest(-x) for x in logs), max(_largest(x) for x in logs)
    at_zero: Any = 1 - sum(power * (x == 0) for power, x in zip(powers, points))
    slowest = np.min(np.append(at_zero[at_zero > 0], 1))
    u = np.arange(low - 36 / slowest, high + 36 / max(sum(powers) - 1, 0.5), 0.4)
    exponent = u - sum(power * np.logaddexp(u, x) for power, x in zip(powers, logs))
    return np.where(at_zero > 0, 0.4 * np.sum(np.exp(exponent), 1, keepdims=True), np.inf)


def carlson(*args: Any) -> Any:
    """`carlson(b, c, ..., x, y, ...)` integrates `(t + x)**-b * (t + y)**-c * ...` over `t > 0`."""
    count = len(args) // 2
    return _by_columns(lambda *points: _carlson(args[:count], points), *args[count:])


def elliptic_moment(k: int, p: float, phi: Any, m: Any) -> Any:
    """The integral from 0 to `phi` of `sin(t)**(2 k) / (1 - m sin(t)**2)**p`."""

    def up_to(sin: Any, cos: Any, m: Any) -> Any:
        points = cos**2, cos**2 + (1 - m) * sin**2, np.ones_like(m)
        return sin ** (2 * k + 1) / 2 * _carlson((0.5, p, k + 1 - p), points)

    def integral(phi: Any, m: Any) -> Any:
        turns = np.rint(phi / np.pi)
        rest = phi - turns * np.pi
        whole = np.where(turns == 0, 0, 2 * turns * up_to(1.0, 0.0, m)) if turns.any() else 0
        return whole + up_to(np.sin(rest), np.cos(rest), m)

    return _by_columns(integral, phi, m)


def complex_voigt(k: int, x: Any, sigma: Any, gamma: Any) -> Any:
    """The `k`th derivative in `x` of the analytic function whose real part is the Voigt profile."""
    from scipy import special

    x, sigma, gamma = (np.asarray(a, float) for a in (x, sigma, gamma))
    with np.errstate(all="ignore"):
        point = x + 1j * gamma
        z, far = point / (sigma * math.sqrt(2)), abs(point) > 10 * sigma
        # In the wings this recurrence cancels. There it carries only the Gaussian core.
        before, core = 0, np.where(far, np.exp(-(z**2)), special.wofz(z))
        core = core / (sigma * math.sqrt(2 * math.pi))
        for j in range(k):
            source = j * before if j else np.where(far, 0, -1j / math.pi)
            before, core = core, -(point * core + source) / sigma**2
        term = wings = 1j / math.pi * math.factorial(k) / (point * (-point) ** k)
        for j in range(1, 30):
            term = term * (sigma / point) ** 2 * ((2 * j + k) * (2 * j + k - 1) / (2 * j))
            wings = wings + term
        return (np.where(far, wings, 0) + np.where(far & (gamma >= sigma), 0, core))[()]


def zeta_by_exponent(k: int, s: Any, q: Any) -> Any:
    """The `k`th derivative of `zeta(s, q)` in `s`, by the formula of Abel and Plana.

    The first terms of the sum are taken as they are, unless `s < -2`, where they would cancel.
    """

    def integral(s: Any, q: Any) -> Any:
        def term(x: Any) -> Any:
            return (-np.log(x)) ** k * x**-s

        start = np.where(s < -2, q, q + 8)
        head = np.where(s < -2, 0, np.sum(term(q + np.arange(8)), 1, keepdims=True))
        parts = (math.perm(k, j) * np.log(start) ** (k - j) / (s - 1) ** j for j in range(k + 1))
        area = (-1) ** k * start ** (1 - s) / (s - 1) * sum(parts)
        u = np.arange(-3.5, math.log(20 + _largest(-s)), 0.05)
        t = np.exp(u - np.exp(-u))
        weights = 0.05 * t * (1 + np.exp(-u)) / np.expm1(2 * np.pi * t)
        rest = np.sum(times(term(start + 1j * t).imag, weights), 1, keepdims=True)
        return head + term(start) / 2 + area - 2 * rest

    return _by_columns(integral, s, q)
