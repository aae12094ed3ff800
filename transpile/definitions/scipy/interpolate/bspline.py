"""B-splines in one variable: `BSpline`, the `splrep` family and `UnivariateSpline`."""

from __future__ import annotations

import operator

import numpy as np
from scipy import interpolate

from transpile.definitions.numpy.rearranging import finite
from transpile.definitions.scipy.interpolate.ppoly import (
    doubles,
    over_periods,
    placed,
    samples,
    solved,
)
from transpile.definitions.scipy.neighbours import per_point
from transpile.definitions.stand_ins import is_fixed, part, stand_in, stands_for, steps
from transpile.ops.common import only, vector_on
from transpile.ops.registry import as_written, defines, models, static, unsupported
from transpile.ops.shapes import axis_of

_TCK = [(float, 1), (float, 1), (int, 0)]
_OUTSIDE = {"extrapolate": 0, "zeros": 1, "raise": 2, "const": 3, 0: 0, 1: 1, 2: 2, 3: 3}


def basis(t, k, x, nu=0):
    """The indices and the values of the `k + 1` B-splines that live at `x`, on a last axis."""
    x = x[..., None]
    span = k + np.searchsorted(t[k + 1 : len(t) - k - 1], x, "right")
    values, zero = np.full(x.shape, float(nu <= k)), np.zeros(x.shape)
    for degree in steps(1, k + 1):
        ahead = span + np.arange(1, degree + 1)
        left, right = t[ahead - degree], t[ahead]
        share = np.where(right == left, 0, values) / np.where(right == left, 1, right - left)
        if degree > k - nu:
            falling, rising = -degree * share, degree * share
        else:
            falling, rising = (right - x) * share, (x - left) * share
        values = np.concatenate([falling, zero], -1) + np.concatenate([zero, rising], -1)
    return span + np.arange(-k, 1), values


def _evaluate(t, c, k, x, nu=0):
    index, values = basis(t, k, x, nu)
    near = c[index]
    return np.sum(per_point(values, near) * near, axis=x.ndim)


def _spans(t, c, k):
    return vector_on(t[k + 1 :] - t[: len(t) - k - 1], 0, c.ndim)


def _padded(t, c):
    """FITPACK keeps as many coefficients as knots."""
    return np.concatenate([c, np.zeros((len(t) - len(c), *c.shape[1:]))])


def _raised(t, c, k, times):
    """The antiderivative of this order. A negative one gives a derivative."""
    if times < -k:
        raise ValueError("Order of derivative must be <= order of spline")
    c = c[: len(t) - k - 1]
    for _ in steps(-times):
        t, k = t[1:-1], k - 1
        c = (k + 1) * np.diff(c, axis=0) / _spans(t, c, k)
    for _ in steps(times):
        c = np.concatenate([np.zeros_like(c[:1]), np.cumsum(c * _spans(t, c, k), axis=0) / (k + 1)])
        t, k = np.concatenate([t[:1], t, t[-1:]]), k + 1
    return t, c, k


def _integral(t, c, k, a, b, extrapolate):
    low, high, raised = t[k], t[len(t) - k - 1], _raised(t, c, k, 1)

    def primitive(x):
        x = np.asarray(x, float)
        return _evaluate(*raised, x if extrapolate else np.asarray(inside(x, low, high)))

    if extrapolate == "periodic":
        return over_periods(primitive, low, high, a, b)
    return primitive(b) - primitive(a)


def inside(x, low, high):
    """`clip`, but a point on a bound keeps all of its derivative."""
    return np.where(x < low, low, np.where(x > high, high, x))


@stands_for(interpolate.BSpline)
class Spline:
    def __init__(self, t, c, k, extrapolate, axis):
        self.t, self.c, self.k, self.extrapolate, self.axis = t, c, k, extrapolate, axis

    def _recipe(self):
        return (type(self).construct_fast, self.t, self.c, self.k, self.extrapolate, self.axis)

    @property
    def tck(self):
        return self.t, self.c, self.k

    def __call__(self, x, nu=0, extrapolate=None):
        extrapolate = static(self.extrapolate if extrapolate is None else extrapolate)
        t, k, x = self.t, static(self.k), np.asarray(x, float)
        low, high = t[k], t[len(t) - k - 1]
        if extrapolate == "periodic":
            x = np.asarray(low + (x - low) % (high - low))
        y = _evaluate(t, self.c, k, x, static(nu))
        if not extrapolate:
            y = np.where(per_point((x < low) | (x > high), y), np.nan, y)
        return placed(y, x, self.axis)

    def derivative(self, nu=1):
        return _with_order(self, -static(nu), self.extrapolate)

    def antiderivative(self, nu=1):
        extrapolate = static(self.extrapolate)
        return _with_order(self, static(nu), extrapolate != "periodic" and extrapolate)

    def integrate(self, a, b, extrapolate=None):
        extrapolate = static(self.extrapolate if extrapolate is None else extrapolate)
        return _integral(self.t, self.c, static(self.k), a, b, extrapolate)


def _with_order(spline, times, extrapolate):
    t, c, k = _raised(spline.t, spline.c, static(spline.k), times)
    return stand_in(interpolate.BSpline)(t, _padded(t, c), k, extrapolate, spline.axis)


@defines(interpolate.BSpline)
def bspline(t, c, k, extrapolate=True, axis=0):
    t, c, k = np.ascontiguousarray(t, float), doubles(c), static(k)
    axis = axis_of(axis, c.ndim)
    if len(t) < 2 * k + 2 or c.shape[axis] < len(t) - k - 1 or np.any(t[1:] < t[:-1]):
        raise ValueError("Knots, coefficients and degree are inconsistent.")
    c = np.ascontiguousarray(np.moveaxis(c, axis, 0) if axis else c)
    return stand_in(interpolate.BSpline)(t, c, k, static(extrapolate), axis)


def _with_ends(x, inner, k):
    return np.concatenate([np.full(k + 1, x[0]), inner, np.full(k + 1, x[-1])])


def _free_knots(x, k):
    """The knots that need no condition at the ends."""
    sites = x if k % 2 else (x[1:] + x[:-1]) / 2
    return _with_ends(x, sites[(k + 1) // 2 : len(sites) - (k + 1) // 2], k)


def _conditions(given):
    if isinstance(given, str):
        only("bc_type", given, "natural", "clamped", "not-a-knot")
        return {"natural": [(2, 0.0)], "clamped": [(1, 0.0)], "not-a-knot": []}[given]
    return [] if given is None else list(given)


def interpolating(x, y, k, t=None, first=(), last=()):
    """The knots and coefficients of the spline through `y`, with these derivatives at its ends."""
    if t is None:
        t = _with_ends(x, x[1:-1], k) if first or last else _free_knots(x, k)
    rows = [(x[:1], static(nu), np.broadcast_to(v, (1, *y.shape[1:]))) for nu, v in first]
    rows.append((x, 0, y))
    rows += [(x[-1:], static(nu), np.broadcast_to(v, (1, *y.shape[1:]))) for nu, v in last]
    n, found = len(x) + len(rows) - 1, [basis(t, k, at, nu) for at, nu, _ in rows]
    if n != len(t) - k - 1 or n <= k or x[0] < t[k] or x[-1] > t[n]:
        raise ValueError("The points, the knots and the conditions at the ends do not match.")
    columns, values = [np.concatenate([pair[j] for pair in found]) for j in (0, 1)]
    diagonals = k + np.arange(n)[:, None] - columns
    if np.any((diagonals < 0) | (diagonals > 2 * k)):
        raise np.linalg.LinAlgError("Colocation matrix is singular.")
    bands = np.zeros((2 * k + 1, n))
    bands[diagonals, columns] = values
    return t, solved(k, bands, np.concatenate([row[2] for row in rows]))


@defines(interpolate.make_interp_spline)
def make_interp_spline(x, y, k=3, t=None, bc_type=None, axis=0, check_finite=True):
    given, (x, y, axis), k = y, samples(x, y, axis), static(k)
    x, y = (finite(x), finite(y)) if static(check_finite) else (x, y)
    first, last = (bc_type, bc_type) if bc_type is None or isinstance(bc_type, str) else bc_type
    first, last = _conditions(first), _conditions(last)
    if k > 1 or t is not None or first or last:
        t, c = interpolating(x, y, k, None if t is None else np.array(t, float), first, last)
    else:
        t, c = (
            np.concatenate([x[:k], x, x[-1:]]),
            y if axis else np.ascontiguousarray(doubles(given)),
        )
    return stand_in(interpolate.BSpline)(t, c, k, True, axis)


def _least_squares(x, y, t, k, w):
    columns, values = basis(t, k, x)
    design = np.zeros((len(x), len(t) - k - 1))
    design[np.arange(len(x))[:, None], columns] = values
    if w is not None:
        design, y = design * np.asarray(w)[:, None], y * per_point(np.asarray(w), y)
    return np.linalg.lstsq(design, y)[0]


@defines(interpolate.make_lsq_spline)
def make_lsq_spline(x, y, t, k=3, w=None, axis=0, check_finite=True):
    only("axis", axis, 0)
    t, k = np.array(t, float), static(k)
    x, y = (finite(x), finite(y)) if static(check_finite) else (x, y)
    c = _least_squares(np.asarray(x, float), doubles(y), t, k, w)
    return stand_in(interpolate.BSpline)(t, c, k, True, 0)


def _fitted(x, y, w, k, s, inner=None):
    """FITPACK's spline, where it does not choose its knots by the values."""
    if inner is not None:
        x = np.asarray(x, float)
        t = _with_ends(x, np.asarray(inner, float), k)
        return t, _padded(t, _least_squares(x, doubles(y), t, k, w)), k
    if s is None or static(s) != 0:
        unsupported(
            "a smoothing spline chooses its knots by the data, and has no derivative in them.",
            "Pass s=0, or give the knots.",
        )
    t, c = interpolating(*samples(x, y, 0)[:2], k)
    return t, _padded(t, c), k


@models(interpolate.splrep)
def splrep(x, y, w=None, *, k=3, s=None, t=None, per=0):
    k = static(k)
    if is_fixed(x, y, w, s, t):
        return (*as_written(interpolate.splrep, _TCK, x, y, w, k=k, s=s, t=t, per=per)[:2], k)
    only("per", per, 0)
    return _fitted(x, y, w, k, 0 if s is None and w is None else s, t)


@defines(interpolate.splprep)
def splprep(x, w=None, u=None, *, k=3, s=None, per=0):
    k = static(k)
    if is_fixed(x, w, u, s):
        made = as_written(interpolate.splprep, object, x, w, u, k=k, s=s, per=per)
        tck = as_written(operator.getitem, object, made, 0)
        return [part(tck, 0, float), list(part(tck, 1, float, 2)), k], part(made, 1, float)
    only("per", per, 0)
    points = np.array(x, float).T
    if u is None:
        lengths = np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))
        u = np.append(0, lengths / lengths[-1])
    t, c, _ = _fitted(u, points, w, k, s)
    return [t, list(c[: len(points)].T), k], np.array(u, float)


def _parts(tck):
    t, c, k = (tck.t, tck.c, tck.k) if isinstance(tck, interpolate.BSpline) else tck
    return np.asarray(t, float), np.asarray(c), static(k)


@models(interpolate.splev)
def splev(x, tck, der=0, ext=0):
    if isinstance(tck, interpolate.BSpline):
        only("ext", ext, 0)
        return tck(x, der, True)
    (t, c, k), x, ext = _parts(tck), np.asarray(x, float), _OUTSIDE[static(ext)]
    if c.ndim > 1:  # a curve, with a spline for each coordinate
        return [splev(x, (t, row, k), der, ext) for row in tck[1]]
    low, high = t[k], t[len(t) - k - 1]
    if not 0 <= der <= k or (ext == 2 and np.any((x < low) | (x > high))):
        raise ValueError("The order is not between 0 and k, or a point is outside the knots.")
    # FITPACK holds the value constant outside, but extrapolates the derivatives.
    y = _evaluate(t, c, k, inside(x, low, high) if ext == 3 and not static(der) else x, static(der))
    return np.where((x < low) | (x > high), 0, y) if ext == 1 else y


@models(interpolate.splint)
def splint(a, b, tck):
    t, c, k = _parts(tck)
    only("the rank of the coefficients", c.ndim, 1)
    return _integral(t, c, k, a, b, False)


@defines(interpolate.splantider, aliasing=True)
def splantider(tck, n=1):
    if isinstance(tck, interpolate.BSpline):
        return tck.antiderivative(n) if static(n) > 0 else tck.derivative(-n)
    t, c, k = _raised(*_parts(tck), static(n))
    knots, given = np.asarray(tck[0]), np.asarray(tck[1])
    if n <= 0:  # the knots are a view
        return (
            knots[-n : len(knots) + n],
            _padded(t, c).astype(np.result_type(knots, given, float if n else 1.0)),
            k,
        )
    c = c[np.minimum(np.arange(len(t)), len(t) - k - 2)]  # the unused ones repeat the last
    return t.astype(knots.dtype), c, k


@defines(interpolate.splder, aliasing=True)
def splder(tck, n=1):
    return splantider(tck, -n)


@stands_for(
    interpolate.UnivariateSpline,
    interpolate.InterpolatedUnivariateSpline,
    interpolate.LSQUnivariateSpline,
)
class Univariate:
    def __init__(self, tck, ext, made):
        self._eval_args, self.ext, self._made = tck, _OUTSIDE[static(ext)], made

    def _recipe(self):
        return self._made

    def __call__(self, x, nu=0, ext=None):
        return splev(x, self._eval_args, nu, self.ext if ext is None else ext)

    def integral(self, a, b):
        return splint(a, b, self._eval_args)

    def derivative(self, n=1):
        return _from_tck(splder(self._eval_args, n), 1 if static(self.ext) == 3 else self.ext)

    def antiderivative(self, n=1):
        return _from_tck(splantider(self._eval_args, n), self.ext)

    def get_knots(self):
        t, _, k = _parts(self._eval_args)
        return t[k : len(t) - k]

    def get_coeffs(self):
        t, c, k = _parts(self._eval_args)
        return c[: len(t) - k - 1]


def _from_tck(tck, ext):
    cls = interpolate.UnivariateSpline
    return stand_in(cls)(tck, ext, (cls._from_tck, tck, ext))


def _univariate(cls, x, y, w, bbox, k, ext, s=0, inner=None):
    x, y, w, k = np.array(x), np.array(y), None if w is None else np.array(w), static(k)
    if cls is interpolate.UnivariateSpline:
        args = x, y, w, bbox, k, s, ext
    else:
        args = (
            (x, y, w, bbox, k, ext) if inner is None else (x, y, np.array(inner), w, bbox, k, ext)
        )
    if is_fixed(*args):
        tck = (*as_written(getattr, _TCK, as_written(cls, object, *args), "_eval_args")[:2], k)
    else:
        only("bbox", tuple(bbox), (None, None))
        tck = _fitted(x, y, w, k, s, inner)
    return stand_in(cls)(tck, ext, (cls, *args))


@defines(interpolate.UnivariateSpline)
def univariate(x, y, w=None, bbox=(None, None), k=3, s=None, ext=0):
    return _univariate(interpolate.UnivariateSpline, x, y, w, bbox, k, ext, s)


@defines(interpolate.InterpolatedUnivariateSpline)
def interpolated_univariate(x, y, w=None, bbox=(None, None), k=3, ext=0):
    return _univariate(interpolate.InterpolatedUnivariateSpline, x, y, w, bbox, k, ext)


@defines(interpolate.LSQUnivariateSpline)
def lsq_univariate(x, y, t, w=None, bbox=(None, None), k=3, ext=0):
    return _univariate(interpolate.LSQUnivariateSpline, x, y, w, bbox, k, ext, inner=t)
