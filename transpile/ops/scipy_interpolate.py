"""Evaluating a piecewise polynomial, such as a `CubicSpline`, that is a global or an argument."""

from __future__ import annotations

import math

import numpy as np
from scipy import interpolate

from transpile.ops.common import only
from transpile.ops.registry import OBJECT_METHODS, static


def _piecewise(self, x, nu=0, extrapolate=None):
    only("axis", self.axis, 0)
    knots, c, x, nu = self.x, self.c, np.asarray(x, float), static(nu)
    extrapolate = static(self.extrapolate if extrapolate is None else extrapolate)
    if knots[0] > knots[-1]:
        raise ValueError("a spline with decreasing knots is not supported")
    if extrapolate == "periodic":
        x = knots[0] + (x - knots[0]) % (knots[-1] - knots[0])
    piece = np.searchsorted(knots[1:-1], x, "right")
    trailing = (..., *[None] * (c.ndim - 2))
    offset, c = (x - knots[piece])[trailing], c[:, piece]
    y = np.zeros(c.shape[1:], c.dtype)
    for k in range(len(c) - nu):
        y = y * offset + c[k] * math.prod([len(c) - 1 - k - j for j in range(nu)])
    return y if extrapolate else np.where(((x < knots[0]) | (x > knots[-1]))[trailing], np.nan, y)


OBJECT_METHODS[interpolate.PPoly, "__call__"] = _piecewise
