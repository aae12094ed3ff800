"""Linear `interp1d` of a vector, made inside the function."""

from __future__ import annotations

import numpy as np
from scipy import interpolate

from transpile.ops.common import only
from transpile.ops.registry import defines, unsupported


class Linear:
    def __init__(self, x, y, bounds_error, fill_value):
        self.x, self.y, self.bounds_error, self.fill_value = x, y, bounds_error, fill_value

    def __call__(self, x):
        x, knots, fill = np.asarray(x), self.x, self.fill_value
        k = np.clip(np.searchsorted(knots, x), 1, len(knots) - 1)
        slope = (self.y[k] - self.y[k - 1]) / (knots[k] - knots[k - 1])
        y = slope * (x - knots[k - 1]) + self.y[k - 1]
        if isinstance(fill, str):
            return y
        if self.bounds_error and np.any((x < knots[0]) | (x > knots[-1])):
            raise ValueError("A value in x_new is outside the interpolation range.")
        below, above = fill if isinstance(fill, tuple) else (fill, fill)
        return np.where(x < knots[0], below, np.where(x > knots[-1], above, y))


@defines(interpolate.interp1d)
def interp1d(x, y, kind="linear", *, bounds_error=None, fill_value=np.nan, assume_sorted=False):
    only("kind", kind, "linear")
    x, y = np.array(x), np.array(y)
    if y.ndim != 1 or (
        isinstance(fill_value, str) and (fill_value != "extrapolate" or bounds_error)
    ):
        unsupported("interp1d is supported for one vector of values.", "Use np.interp.")
    if len(x) != len(y):
        raise ValueError("x and y arrays must be equal in length along interpolation axis.")
    if not assume_sorted:
        order = np.argsort(x, kind="stable")
        x, y = x[order], y[order]
    return Linear(x, y, bounds_error is None or bounds_error, fill_value)
