"""Integrals of sampled functions in `scipy.integrate`."""

from __future__ import annotations

import numpy as np
from scipy import integrate

from transpile.definitions.numpy.calculus import trapezoid, trapezoids
from transpile.ops.common import inexact, with_size
from transpile.ops.registry import models, static

models(integrate.trapezoid)(trapezoid)


@models(integrate.cumulative_trapezoid)
def cumulative_trapezoid(y, x=None, dx=1.0, axis=-1, initial=None):
    axis = static(axis)
    running = np.cumsum(trapezoids(np.asarray(y), x, dx, axis), axis)
    if initial is None:
        return running
    if initial != 0:
        raise ValueError("`initial` must be `None` or `0`.")
    return np.concatenate(
        [np.zeros(with_size(running.shape, axis, 1), running.dtype), running], axis
    )


def _ratio(a, b):
    """0 where an interval has no width."""
    return np.where(b == 0, 0, a / np.where(b == 0, 1, b))


@models(integrate.simpson)
def simpson(y, x=None, *, dx=1.0, axis=-1):
    y = np.moveaxis(inexact(y), axis, -1)
    n = y.shape[-1]
    if x is None:
        h = np.full(n - 1, dx, np.result_type(y.real, dx))
    else:
        h = np.diff(inexact(x) if np.ndim(x) == 1 else np.moveaxis(inexact(x), axis, -1))
    left, right = h[..., : n - 2 : 2], h[..., 1::2]
    ends = (2 - _ratio(right, left)) * y[..., : n - 2 : 2] + (2 - _ratio(left, right)) * y[
        ..., 2::2
    ]
    middle = (left + right) * _ratio(left + right, left * right) * y[..., 1 : n - 1 : 2]
    total = np.sum((left + right) / 6 * (ends + middle), axis=-1)
    if n == 2:
        total = total + h[..., 0] * (y[..., 0] + y[..., 1]) / 2
    elif n % 2 == 0:  # the last interval lies under the parabola through the last three points
        a, b = h[..., -2], h[..., -1]
        last = _ratio(2 * b + 3 * a, a + b) * y[..., -1] + _ratio(b + 3 * a, a) * y[..., -2]
        total = total + b / 6 * (last - _ratio(b**2, a * (a + b)) * y[..., -3])
    return total


@models(integrate.cumulative_simpson)
def cumulative_simpson(y, *, x=None, dx=1.0, axis=-1, initial=None):
    y = np.moveaxis(inexact(y), axis, -1)
    n = y.shape[-1]
    if x is None:
        h = np.ones(n - 1, y.real.dtype) * (np.moveaxis(dx, axis, -1) if np.ndim(dx) else dx)
    else:
        h = np.diff(inexact(x) if np.ndim(x) == 1 else np.moveaxis(inexact(x), axis, -1))
        if n > 2 and np.any(h <= 0):
            raise ValueError("Input x must be strictly increasing.")
    areas = h * (y[..., :-1] + y[..., 1:]) / 2
    if n > 2:  # each interval lies under the parabola through it and its partner, or the one before
        slopes = np.diff(y) / h
        bends = np.diff(slopes) / (h[..., :-1] + h[..., 1:])
        areas = areas - h**3 / 6 * bends[..., np.minimum(np.arange(n - 1) // 2 * 2, n - 3)]
    running = np.cumsum(areas, -1)
    if initial is not None:
        start = np.moveaxis(initial, axis, -1) if np.ndim(initial) else initial
        zero = np.zeros((*running.shape[:-1], 1), running.dtype)
        running = np.concatenate([zero, running], -1) + start
    return np.moveaxis(running, -1, axis)


@models(integrate.romb)
def romb(y, dx=1.0, axis=-1):
    y = np.moveaxis(inexact(y), axis, -1)
    intervals = y.shape[-1] - 1
    if intervals < 1 or intervals & (intervals - 1):
        raise ValueError("Number of samples must be one plus a non-negative power of 2.")
    strides = 2 ** np.arange(round(np.log2(intervals)) + 1)
    weights = np.zeros(intervals + 1)
    for stride in strides:  # the trapezoid rules, extrapolated in the square of the step to zero
        squares = strides[strides != stride] ** 2.0
        weights[::stride] += stride * np.prod(squares / (squares - stride**2.0))
    weights[::intervals] /= 2
    return np.real(dx) * np.sum(y * weights.astype(y.real.dtype), -1)
