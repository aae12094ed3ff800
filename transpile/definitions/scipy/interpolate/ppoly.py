"""Piecewise polynomials: `PPoly`, and the cubic interpolators that are made from slopes."""

from __future__ import annotations

import numpy as np
import scipy.linalg
from scipy import interpolate

from transpile.definitions.numpy.rearranging import finite
from transpile.definitions.scipy.neighbours import per_point
from transpile.definitions.stand_ins import stand_in, stands_for, steps
from transpile.ops.common import only, vector_on
from transpile.ops.registry import defines, models, static, unsupported
from transpile.ops.shapes import axis_of


def doubles(y):
    return np.asarray(y, complex if np.iscomplexobj(y) else float)


def placed(y, x, axis):
    """The values at the points `x`, whose axes move from the front to where the data had its."""
    axis = static(axis)
    if axis == 0 or x.ndim == 0:
        return y
    return np.moveaxis(y, steps(x.ndim), steps(axis, axis + x.ndim))


def samples(x, y, axis):
    """Checked knots, the values with their axis first, and that axis."""
    x, y = np.array(x, float), np.array(doubles(y))
    axis = axis_of(axis, y.ndim)
    if x.ndim != 1 or len(x) != y.shape[axis] or np.any(x[1:] <= x[:-1]):
        raise ValueError("`x` must be strictly increasing, and as long as `y` along its axis.")
    return x, np.moveaxis(y, axis, 0) if axis else y, axis


def solved(width, bands, b):
    """A banded system whose right side has any rank."""
    if b.ndim <= 2:
        return scipy.linalg.solve_banded((width, width), bands, b, check_finite=False)
    return solved(width, bands, b.reshape(len(b), -1)).reshape(b.shape)


def _powers(c):
    return vector_on(np.arange(len(c), 0, -1), 0, c.ndim)


def _differentiated(c, times):
    for _ in steps(times):
        c = c[:-1] * _powers(c[:-1])
    return c


def _horner(c, offset):
    y = np.zeros(c.shape[1:], c.dtype)
    offset = per_point(offset, y)
    for k in range(len(c)):
        y = y * offset + c[k]
    return y


def _integrated(c, knots):
    c = np.concatenate([c / _powers(c), np.zeros((1, *c.shape[1:]))])
    c[-1, 1:] = np.cumsum(_horner(c, np.diff(knots)), axis=0)[:-1]
    return c


def _evaluate(c, knots, x, nu, extrapolate):
    if nu < 0:
        raise ValueError("Order of derivative cannot be negative")
    if knots[0] > knots[-1]:
        raise ValueError("a spline with decreasing knots is not supported")
    if extrapolate == "periodic":
        x = knots[0] + (x - knots[0]) % (knots[-1] - knots[0])
    piece = np.searchsorted(knots[1:-1], x, "right")
    y = _horner(_differentiated(c[:, piece], nu), np.asarray(x - knots[piece]))
    if extrapolate:
        return y
    return np.where(per_point(np.asarray((x < knots[0]) | (x > knots[-1])), y), np.nan, y)


def over_periods(primitive, low, high, a, b):
    """The integral of a periodic function, from its antiderivative on one period."""
    turns = (b - low) // (high - low) - (a - low) // (high - low)
    within = [primitive(low + (end - low) % (high - low)) for end in (a, b)]
    return turns * (primitive(high) - primitive(low)) + within[1] - within[0]


@stands_for(
    interpolate.PPoly,
    interpolate.CubicHermiteSpline,
    interpolate.CubicSpline,
    interpolate.PchipInterpolator,
    interpolate.Akima1DInterpolator,
)
class Piecewise:
    def __init__(self, c, x, extrapolate, axis):
        self.c, self.x, self.axis = c, x, axis
        self.extrapolate = True if extrapolate is None else static(extrapolate)

    def _recipe(self):
        return (type(self).construct_fast, self.c, self.x, self.extrapolate, self.axis)

    def __call__(self, x, nu=0, extrapolate=None):
        extrapolate = static(self.extrapolate if extrapolate is None else extrapolate)
        x = np.asarray(x, float)
        return placed(_evaluate(self.c, self.x, x, static(nu), extrapolate), x, self.axis)

    def derivative(self, nu=1):
        if static(nu) < 0:
            return self.antiderivative(-nu)
        c = _differentiated(self.c, nu)
        c = np.copy(c) if len(c) else np.zeros((1, *c.shape[1:]), c.dtype)
        return stand_in(type(self))(c, self.x, self.extrapolate, self.axis)

    def antiderivative(self, nu=1):
        if static(nu) <= 0:
            return self.derivative(-nu)
        c, extrapolate = self.c, static(self.extrapolate)
        for _ in steps(nu):
            c = _integrated(c, self.x)
        return stand_in(type(self))(c, self.x, extrapolate != "periodic" and extrapolate, self.axis)

    def integrate(self, a, b, extrapolate=None):
        extrapolate = static(self.extrapolate if extrapolate is None else extrapolate)
        knots, c = self.x, _integrated(self.c, self.x)

        def primitive(x):
            return _evaluate(c, knots, np.asarray(x, float), 0, bool(extrapolate))

        if extrapolate == "periodic":
            return over_periods(primitive, knots[0], knots[-1], a, b)
        return primitive(b) - primitive(a)


@defines(interpolate.PPoly)
def ppoly(c, x, extrapolate=None, axis=0):
    only("axis", axis, 0)
    c, x = np.ascontiguousarray(doubles(c)), np.ascontiguousarray(x, float)
    if c.shape[1] != len(x) - 1:
        raise ValueError("number of coefficients != len(x)-1")
    return stand_in(interpolate.PPoly)(c, x, extrapolate, 0)


def _chords(x, y):
    """The width of each piece, and the slope of the straight line across it."""
    if len(x) < 2:
        raise ValueError("`x` must contain at least 2 elements.")
    h = vector_on(np.diff(finite(x)), 0, y.ndim)
    return h, np.diff(finite(y), axis=0) / h


def _hermite(cls, x, y, slopes, extrapolate, axis):
    h, chords = _chords(x, y)
    left, right = slopes[:-1] - chords, slopes[1:] - chords
    c = np.stack([(left + right) / h**2, -(2 * left + right) / h, slopes[:-1], y[:-1]])
    return stand_in(cls)(c, x, extrapolate, axis)


@defines(interpolate.CubicHermiteSpline)
def cubic_hermite(x, y, dydx, axis=0, extrapolate=None):
    slopes, (x, y, axis) = samples(x, dydx, axis)[1], samples(x, y, axis)
    return _hermite(interpolate.CubicHermiteSpline, x, y, slopes, extrapolate, axis)


def _end_equation(condition, h, chords, sign, both_free):
    """`(p, q, r)` in `p * s[0] + q * s[1] == r`, with the slopes `s` counted from this end."""
    if isinstance(condition, str):
        only("bc_type", condition, "not-a-knot", "natural", "clamped")
        if condition != "not-a-knot":
            return _end_equation((2 if condition == "natural" else 1, 0.0), h, chords, sign, False)
        if len(h) == 1:
            return 1.0, 0.0, chords[0]
        if both_free and len(h) == 2:  # one parabola
            return 1.0, 1.0, 2 * chords[0]
        span = h[0] + h[1]
        return h[1], span, ((h[0] + 2 * span) * h[1] * chords[0] + h[0] ** 2 * chords[1]) / span
    order, value = condition
    only("the order in bc_type", order, 1, 2)
    if static(order) == 1:
        return 1.0, 0.0, np.asarray(value)
    return 2.0, 1.0, 3 * chords[0] - sign * np.asarray(value) * h[0] / 2


def _spline_slopes(x, y, first, last):
    (wide, chords), h = _chords(x, y), np.diff(x)
    free = all(isinstance(end, str) and end == "not-a-knot" for end in (first, last))
    bands, b = np.zeros((3, len(x))), np.zeros(y.shape, y.dtype)
    bands[0, 2:], bands[1, 1:-1], bands[2, :-2] = h[:-1], 2 * (h[:-1] + h[1:]), h[1:]
    b[1:-1] = 3 * (wide[1:] * chords[:-1] + wide[:-1] * chords[1:])
    bands[1, 0], bands[0, 1], b[0] = _end_equation(first, h, chords, 1, free)
    bands[1, -1], bands[2, -2], b[-1] = _end_equation(last, h[::-1], chords[::-1], -1, free)
    return solved(1, bands, b)


def _periodic_slopes(x, y):
    """The slope at both ends is the one that makes the curvatures there agree."""
    if not np.allclose(y[0], y[-1], rtol=1e-15, atol=1e-15):
        raise ValueError("The first and last `y` must be identical when bc_type='periodic'.")
    h, chords = _chords(x, y)
    flat = _spline_slopes(x, y, "clamped", "clamped")
    unit = vector_on(_spline_slopes(x, np.zeros(len(x)), (1, 1.0), (1, 1.0)), 0, y.ndim)
    jump = (3 * chords[0] - flat[1]) / h[0] + (3 * chords[-1] - flat[-2]) / h[-1]
    return flat + unit * jump / ((2 + unit[1]) / h[0] + (2 + unit[-2]) / h[-1])


@defines(interpolate.CubicSpline)
def cubic_spline(x, y, axis=0, bc_type="not-a-knot", extrapolate=None):
    x, y, axis = samples(x, y, axis)
    if not isinstance(bc_type, str):
        first, last = bc_type
        slopes = _spline_slopes(x, y, first, last)
    elif bc_type == "periodic":
        slopes, extrapolate = (
            _periodic_slopes(x, y),
            bc_type if extrapolate is None else extrapolate,
        )
    else:
        slopes = _spline_slopes(x, y, bc_type, bc_type)
    return _hermite(interpolate.CubicSpline, x, y, slopes, extrapolate, axis)


def _real_samples(x, y, axis):
    if np.iscomplexobj(y):
        unsupported("this interpolator is for real values.", "Interpolate each part.")
    return samples(x, y, axis)


def _monotone_end(h, chords):
    near, far = chords[0], chords[1]
    slope = near + (near - far) * h[0] / (h[0] + h[1])
    overshoots = (np.sign(near) != np.sign(far)) & (abs(slope) > 3 * abs(near))
    return np.where(np.sign(slope) != np.sign(near), 0, np.where(overshoots, 3 * near, slope))


@defines(interpolate.PchipInterpolator)
def pchip(x, y, axis=0, extrapolate=None):
    x, y, axis = _real_samples(x, y, axis)
    (h, chords), slopes = _chords(x, y), np.zeros(y.shape)
    if len(x) == 2:
        slopes[:] = chords
    else:
        before, after, p, q = chords[:-1], chords[1:], 2 * h[1:] + h[:-1], h[1:] + 2 * h[:-1]
        monotone = np.sign(before) * np.sign(after) > 0
        harmonic = (p + q) * before * (after / np.where(monotone, p * after + q * before, 1))
        slopes[1:-1] = np.where(monotone, harmonic, 0)
        slopes[0], slopes[-1] = _monotone_end(h, chords), _monotone_end(h[::-1], chords[::-1])
    return _hermite(interpolate.PchipInterpolator, x, y, slopes, extrapolate, axis)


@models(interpolate.pchip_interpolate)
def pchip_interpolate(xi, yi, x, der=0, axis=0):
    curve = pchip(xi, yi, axis)
    return [curve(x, nu) for nu in der] if isinstance(der, list | tuple) else curve(x, der)


@defines(interpolate.Akima1DInterpolator)
def akima(x, y, axis=0, *, method="akima", extrapolate=None):
    only("method", method, "akima", "makima")
    x, y, axis = _real_samples(x, y, axis)
    m = _chords(x, y)[1]
    m = np.concatenate([m, m, m, m, m]) if len(m) == 1 else _continued(_continued(m))
    weights = abs(np.diff(m, axis=0))
    if method == "makima":
        weights = weights + abs(m[1:] + m[:-1]) / 2
    total = weights[2:] + weights[:-2]
    bends = total > 1e-9 * np.max(total)
    mean = (weights[2:] * m[1:-2] + weights[:-2] * m[2:-1]) / np.where(bends, total, 1)
    slopes = np.where(bends, mean, (m[3:] + m[:-3]) / 2)
    extrapolate = False if extrapolate is None else extrapolate
    return _hermite(interpolate.Akima1DInterpolator, x, y, slopes, extrapolate, axis)


def _continued(m):
    return np.concatenate([2 * m[:1] - m[1:2], m, 2 * m[-1:] - m[-2:-1]])
