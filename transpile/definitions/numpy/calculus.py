"""Grids, differences, integrals, interpolation and convolution of sampled functions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.definitions.numpy.rearranging import at_least
from transpile.definitions.numpy.scans import backwards, head, tail
from transpile.ir import Array, Op, array_type, sizes
from transpile.ir.types import promote
from transpile.ops.common import (
    aligned,
    cast,
    conj,
    floating,
    inexact,
    kind,
    only,
    vector_on,
    with_size,
)
from transpile.ops.elementwise import CAST, operand
from transpile.ops.registry import defines, models, static
from transpile.ops.shapes import UNBROADCAST, along, axes_of, axis_of


@defines(np.linspace)
def linspace(start, stop, num=50, endpoint=True, retstep=False, dtype=None, axis=0):
    if num < 0:
        raise ValueError("Number of samples must be non-negative.")
    start, stop = operand(start), operand(stop)
    made = np.result_type(start, stop, 1.0)
    intervals = num - 1 if static(endpoint) else num
    span = CAST(stop, made) - start if kind(np.result_type(start, stop)) in "bi" else stop - start
    step = CAST(span, made) / max(intervals, 1)
    y = np.arange(num, dtype=made)[:, *[None] * step.ndim] * step + start
    if static(endpoint):
        y[max(num - 1, 1) :] = stop
    y = np.moveaxis(y, 0, axis)
    y = cast(np.floor(y) if dtype is not None and kind(dtype) == "i" else y, dtype)
    return (y, np.where(intervals > 0, step, np.nan)[()]) if static(retstep) else y


@models(np.logspace)
def logspace(start, stop, num=50, endpoint=True, base=10.0, dtype=None, axis=0):
    if np.ndim(base):
        start, stop, base = np.broadcast_arrays(start, stop, base)
    return cast(np.moveaxis(np.power(base, linspace(start, stop, num, endpoint)), 0, axis), dtype)


@models(np.geomspace)
def geomspace(start, stop, num=50, endpoint=True, dtype=None, axis=0):
    start, stop = np.asarray(start), np.asarray(stop)
    if np.any(start == 0) or np.any(stop == 0):
        raise ValueError("Geometric sequence cannot include zero")
    made = np.result_type(start, stop, float if dtype is None else dtype, 1.0)
    y = start * np.exp(linspace(0, np.log(CAST(stop, made) / start), num, endpoint))
    y[:1] = start
    if static(endpoint):
        y[max(num - 1, 1) :] = stop
    return cast(np.moveaxis(y, 0, axis), dtype)


@defines(np.diff, aliasing=True)  # with n=0
def diff(a, n=1, axis=-1, prepend=None, append=None):
    a, n = np.asarray(a), static(n)
    if n < 0:
        raise ValueError("order must be non-negative")
    if n == 0:
        return a
    axis = axis_of(axis, a.ndim)
    if prepend is not None or append is not None:
        slab = with_size(a.shape, axis, 1)
        given = [part for part in (prepend, a, append) if part is not None]
        a = np.concatenate([x if np.ndim(x) else np.broadcast_to(x, slab) for x in given], axis)
    for _ in range(n):
        a = tail(a, axis) != head(a, axis) if a.dtype == bool else tail(a, axis) - head(a, axis)
    return a


@defines(np.ediff1d)
def ediff1d(ary, to_end=None, to_begin=None):
    steps = diff(np.ravel(ary))
    given = [np.ravel(part) for part in (to_begin, steps, to_end) if part is not None]
    return steps if len(given) == 1 else np.concatenate(given, dtype=steps.dtype)


def _slope(f, axis, spacing, edge_order):
    def at(index):
        return f[along(axis, index)]

    if f.shape[axis] < edge_order + 1:
        raise ValueError("Shape of array too small to calculate a numerical gradient")
    out = np.zeros(f.shape, f.dtype)
    before, here, after = slice(None, -2), slice(1, -1), slice(2, None)
    if np.ndim(spacing) == 0:
        out[along(axis, here)] = (at(after) - at(before)) / (2 * spacing)
        first = second = last = next_to_last = spacing
    else:
        if len(spacing) != f.shape[axis]:
            raise ValueError(
                "when 1d, distances must match the length of the corresponding dimension"
            )
        dx = diff(inexact(spacing))
        left, right = vector_on(dx[:-1], axis, f.ndim), vector_on(dx[1:], axis, f.ndim)
        rise = right / left * (at(here) - at(before)) + left / right * (at(after) - at(here))
        out[along(axis, here)] = rise / (left + right)
        first, last = dx[0], dx[-1]
        second, next_to_last = (dx[1], dx[-2]) if edge_order == 2 else (first, last)
    start, end = (at(1) - at(0)) / first, (at(-1) - at(-2)) / last
    if edge_order == 2:
        start = start + first * (start - (at(2) - at(1)) / second) / (first + second)
        end = end + last * (end - (at(-2) - at(-3)) / next_to_last) / (last + next_to_last)
    out[along(axis, 0)], out[along(axis, -1)] = start, end
    return out


@models(np.gradient)
def gradient(f, *varargs, axis=None, edge_order=1):
    f, edge_order = floating(f), static(edge_order)
    axes = axes_of(axis, f.ndim)
    if edge_order > 2:
        raise ValueError("'edge_order' greater than 2 not supported")
    only("edge_order", edge_order, 1, 2)
    spacings = varargs if varargs else (1,)
    if len(spacings) == 1 and np.ndim(spacings[0]) == 0:
        spacings = spacings * len(axes)
    if len(spacings) != len(axes):
        raise TypeError("invalid number of arguments")
    slopes = [_slope(f, k, spacing, edge_order) for k, spacing in zip(axes, spacings)]
    return slopes[0] if len(axes) == 1 else tuple(slopes)


def trapezoids(y, x, dx, axis):
    """The area over each interval."""
    if x is not None:
        only("`x` being a number", np.ndim(x) == 0, False)
        dx = vector_on(diff(x), axis, y.ndim) if np.ndim(x) == 1 else diff(x, axis=axis)
    return dx * (tail(y, axis) + head(y, axis)) / 2.0


@models(np.trapezoid, vars(np).get("trapz", np.trapezoid))
def trapezoid(y, x=None, dx=1.0, axis=-1):
    y, axis = np.asarray(y), static(axis)
    areas = trapezoids(y, x, dx, axis)
    return np.sum(areas, None if areas.ndim == 1 else axis)


@models(np.unwrap)
def unwrap(p, discont=None, axis=-1, *, period=2 * math.pi):
    p, axis = np.asarray(p), static(axis)
    only("the angles being boolean", p.dtype == bool, False)
    steps = diff(p, axis=axis)
    turns = np.sign(steps) * np.ceil(abs(steps) / period - 0.5)
    turns = np.where(abs(steps) < (period / 2 if discont is None else discont), 0, turns)
    out = np.array(p, np.result_type(p, period))
    out[along(axis, slice(1, None))] -= period * CAST(np.cumsum(turns, axis), out.dtype)
    return out


@models(np.interp)
def interp(x, xp, fp, left=None, right=None, period=None):
    x, xp, fp = np.asarray(x, float), np.asarray(xp, float), np.asarray(fp)
    fp = CAST(fp, np.result_type(fp, np.float64))
    if len(xp) != len(fp) or len(xp) == 0:
        raise ValueError("fp and xp must have the same length, and not be empty.")
    if period is not None:
        period, left, right = abs(period), None, None
        x, xp = x % period, xp % period
        order = np.argsort(xp)
        xp, fp = xp[order], fp[order]
        xp = np.concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = np.concatenate([fp[-1:], fp, fp[:1]])
    low = np.searchsorted(xp[1:-1], x, "right")
    high = np.minimum(low + 1, len(xp) - 1)
    before, after, width = x < xp[0], x > xp[-1], xp[high] - xp[low]
    slope = (fp[high] - fp[low]) / np.where(width == 0, 1, width)
    # The line is drawn from a knot that the point lies on, or else from one that is finite.
    from_high = (x == xp[high]) | (np.isinf(xp[low] + fp[low]) & (x != xp[low]))
    knot = np.where(from_high, high, low)
    offset = np.where(before | after, 0, x - xp[knot])
    level = ~np.isfinite(slope) & ((offset == 0) | (fp[high] == fp[low]))
    between = fp[knot] + np.where(level, 0, slope) * offset
    outside = np.where(after, fp[-1] if right is None else right, fp[0] if left is None else left)
    return np.where(before | after, outside, between)[()]


def _convolution_by_windows(a, v, mode):
    if v.shape[-1] > a.shape[-1]:
        return _sliding_products(v, a, mode)
    return _sliding_products(a, v, mode)


def _sliding_products(a, v, mode):
    width = v.shape[-1]
    if mode == "full":
        zeros = np.zeros((*a.shape[:-1], width - 1))
        a = np.concatenate([zeros, a, zeros], axis=-1)
    windows = np.arange(a.shape[-1] - width + 1)[:, None] + np.arange(width)
    return np.sum(a[..., windows] * v[..., None, ::-1], axis=-1)


def _convolution(name: str, function: Any) -> Op:
    """The op of `function(a, v, mode)` along the last axis, in the modes "full" and "valid"."""

    def infer(a: Any, v: Any, mode: str) -> Array:
        a, v = array_type(a), array_type(v)
        return Array(promote(a, v), max(a.rank or 1, v.rank or 1))

    def shape(facts: Any, a: Any, v: Any, mode: str) -> Any:
        (*left, m), (*right, n) = facts.shape(a), facts.shape(v)
        length = m + n - 1 if mode == "full" else sizes.clamp(m - n) + sizes.clamp(n - m) + 1
        return (*facts.broadcast(tuple(left), tuple(right)), length)

    def cotangent(g, a, v, mode):
        flipped = backwards(v, v.ndim - 1)
        if mode == "valid" and a.shape[-1] >= v.shape[-1]:
            back = op(g, flipped, "full")
        else:
            back = op(g, flipped, "valid")
        return back if g.ndim == 1 else UNBROADCAST(back, a.shape)

    op: Op = Op(
        name,
        function,
        infer,
        shape,
        jvp=(lambda t, out, a, v, mode: op(t, v, mode), lambda t, out, a, v, mode: op(a, t, mode)),
        vjp=(
            lambda g, out, a, v, mode: cotangent(g, a, v, mode),
            lambda g, out, a, v, mode: cotangent(g, v, a, mode),
        ),
        factors=(0, 1),
        batch=lambda mapped, a, v, mode: CONVOLVE_EACH(*aligned(mapped[:2], (a, v)), mode),
        pattern=_convolution_by_windows,
    )
    return op


CONVOLVE = _convolution("np.convolve", np.convolve)
CONVOLVE_EACH: Op = _convolution("rt.convolve", rt.convolve)


def _convolve(a, v, mode, late=False):
    if mode not in ("full", "same", "valid"):
        raise ValueError("mode must be one of 'valid', 'same', or 'full'")
    if mode != "same":
        return CONVOLVE(a, v, mode)
    start = (min(len(a), len(v)) - 1 + late) // 2
    return CONVOLVE(a, v, "full")[start : start + max(len(a), len(v))]


@defines(np.convolve)
def convolve(a, v, mode="full"):
    return _convolve(at_least(a, 1), at_least(v, 1), static(mode))


@defines(np.correlate)
def correlate(a, v, mode="valid"):
    a, v = np.asarray(a), np.asarray(v)
    return _convolve(a, conj(v)[::-1], static(mode), len(a) < len(v))
