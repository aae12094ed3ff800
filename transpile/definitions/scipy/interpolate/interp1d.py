"""`interp1d`, of every kind."""

from __future__ import annotations

import numpy as np
from scipy import interpolate

from transpile.definitions.scipy.interpolate.bspline import make_interp_spline
from transpile.definitions.scipy.interpolate.ppoly import placed
from transpile.definitions.scipy.neighbours import per_point
from transpile.definitions.stand_ins import stand_in, stands_for
from transpile.ops.common import inexact, only
from transpile.ops.registry import defines, static
from transpile.ops.shapes import axis_of

_DEGREES = {"zero": 0, "slinear": 1, "quadratic": 2, "cubic": 3}
_LOCAL = ("linear", "nearest", "nearest-up", "previous", "next")


def _local(kind, knots, y, x):
    if kind == "previous":
        return y[np.searchsorted(knots[1:], x, "right")]
    if kind == "next":
        return y[np.searchsorted(knots[:-1], x)]
    if kind != "linear":
        middles = knots[1:] / 2 + knots[:-1] / 2
        return y[np.searchsorted(middles, x, "left" if kind == "nearest" else "right")]
    k = np.searchsorted(knots[1:-1], x)
    share = (x - knots[k]) / (knots[k + 1] - knots[k])
    return y[k] + per_point(share, y[k]) * (y[k + 1] - y[k])


def _fill(value, y):
    """A value for the points outside, which SciPy keeps as a vector."""
    value = np.asarray(value, y.dtype)
    if value.ndim == 0 or y.ndim == 1:
        return value.reshape(())
    return np.resize(value, y.shape[1:])


@stands_for(interpolate.interp1d)
class Interpolant:
    def __init__(self, x, y, kind, axis, bounds_error, fill_value):
        self._made = (interpolate.interp1d, x, y, kind, axis, True, bounds_error, fill_value, True)
        self.x, self.y, self.axis, self._kind = x, y, axis, kind
        values = np.moveaxis(y, axis, 0)
        if kind not in _LOCAL:
            self._kind, columns = "spline", values.reshape(len(x), -1)
            self._spline = make_interp_spline(
                x, columns, _DEGREES.get(kind, kind), check_finite=False
            )
        self._extrapolate = isinstance(fill_value, str)
        self.bounds_error = not self._extrapolate if bounds_error is None else bounds_error
        if self._extrapolate:
            only("fill_value", fill_value, "extrapolate")
            if bounds_error:
                raise ValueError("Cannot extrapolate and raise at the same time.")
            fill_value = (np.nan, values[-1]) if kind == "previous" else (values[0], np.nan)
            self._extrapolate = kind not in ("previous", "next")
        ends = fill_value if isinstance(fill_value, tuple) else (fill_value, fill_value)
        self._fill_value_below, self._fill_value_above = [np.array(end) for end in ends]

    def _recipe(self):
        return self._made

    def __call__(self, x):
        x, knots, kind = inexact(x), self.x, static(self._kind)
        y = np.moveaxis(self.y, static(self.axis), 0)
        doubles = knots.dtype in (float, int) and y.dtype == float
        if kind == "spline":
            found = self._spline(x).reshape(x.shape + y.shape[1:])
            if static(self._spline.k) > 1:  # given a NaN, SciPy keeps a spline through ones
                found = np.where(np.any(np.isnan(knots)) | np.any(np.isnan(y)), np.nan, found)
        elif kind == "linear" and doubles and y.ndim == 1 and not self._extrapolate:
            found = np.interp(x, knots, y)
        else:
            found = _local(kind, knots, y, x)
        if self._extrapolate:
            return placed(found, x, self.axis)
        below, above = per_point(x < knots[0], found), per_point(x > knots[-1], found)
        if not self.bounds_error:
            found = np.where(above, _fill(self._fill_value_above, y), found)
            found = np.where(below, _fill(self._fill_value_below, y), found)
        elif np.any(below | above):
            raise ValueError("A value in x_new is outside the interpolation range.")
        return placed(found, x, self.axis)


@defines(interpolate.interp1d)
def interp1d(
    x,
    y,
    kind="linear",
    axis=-1,
    copy=True,
    bounds_error=None,
    fill_value=np.nan,
    assume_sorted=False,
):
    kind, x, y = static(kind), np.array(x), inexact(np.array(y))
    if isinstance(kind, str):
        only("kind", kind, *_LOCAL, *_DEGREES)
    if static(assume_sorted):
        only("copy", copy, True)
    axis = axis_of(axis, y.ndim)
    if x.ndim != 1 or len(x) != y.shape[axis]:
        raise ValueError("x and y arrays must be equal in length along interpolation axis.")
    if not static(assume_sorted):
        order = np.argsort(x, kind="stable")
        x, y = x[order], np.take(y, order, axis)
    return stand_in(interpolate.interp1d)(x, y, kind, axis, bounds_error, fill_value)
