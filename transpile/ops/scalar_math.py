"""Elementwise functions that are no ufuncs."""

from __future__ import annotations

import builtins
import math
import sys

import numpy as np

from transpile.ir.types import FLOAT
from transpile.ops.common import cast, floating, inexact, is_foreign, kind
from transpile.ops.elementwise import AT_POLE, CAST, elementwise, operand
from transpile.ops.registry import (
    compile_time,
    defines,
    is_static,
    method,
    models,
    primitive,
    static,
)


def _root_slope(x, out):
    """Arrays of distances often hold a zero, so their code always allows for one."""
    at_origin = out == 0 if np.ndim(out) else AT_POLE(out == 0)
    return (0.5 / np.where(at_origin, np.inf, out),)


# The square root of a sum of squares. Its slope at 0 is 0, like that of `abs`.
ROOT = elementwise(
    "np.sqrt",
    np.sqrt,
    ufunc=np.sqrt,
    partials=_root_slope,
)


@compile_time
def _clipped(dtype):
    return np.clip(np.ones(1, dtype), 0, 1).dtype


@defines(np.clip)
def clip(a, a_min=None, a_max=None, *, min=None, max=None, dtype=None):
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    a = np.asarray(a)
    if is_static(a.dtype) and a.dtype.kind in "iu" and a.dtype != np.int64:
        limits = np.iinfo(a.dtype)  # a Python integer beyond these bounds nothing
        low = builtins.max(low, limits.min) if isinstance(low, int) else low
        high = builtins.min(high, limits.max) if isinstance(high, int) else high
    a = CAST(a, _clipped(a.dtype)) if is_foreign(a) else a
    a = a if low is None else np.maximum(a, operand(low))
    return cast(a if high is None else np.minimum(a, operand(high)), dtype)


def _round(a, decimals):
    if kind(np.result_type(a)) in "bi":
        return CAST(
            np.rint(a / 10.0 ** max(-decimals, 0)) * 10 ** max(-decimals, 0), np.result_type(a)
        )
    if decimals >= 0:
        return np.rint(a * 10.0**decimals) / 10.0**decimals
    return np.rint(a / 10.0**-decimals) * 10.0**-decimals


ROUND = elementwise("np.round", np.round, constant=True, expand=_round)


@defines(np.round, np.around)
def round_(a, decimals=0):
    a = np.asarray(a)
    if is_static(decimals) and decimals == 0 and kind(a.dtype) in "bfc":
        return np.rint(a)
    return ROUND(a, decimals)


@defines(np.fix)
def fix(x):
    return np.trunc(x)


def _sinc_slope(x, out):
    """Near 0 the quotient cancels, and the series takes over."""
    near = abs(x) < 0.1
    u = math.pi * np.where(near, x, 0)
    series = 0
    for k in range(8, 0, -1):
        series = series * u**2 + (-1) ** k * 2 * k / math.factorial(2 * k + 1)
    far = (np.cos(math.pi * x) - out) / np.where(near, 1, x)
    return (np.where(near, math.pi * u * series, far),)


SINC = elementwise(
    "np.sinc",
    np.sinc,
    partials=_sinc_slope,
    expand=lambda x: np.where(x == 0, 1, np.sin(math.pi * x) / np.where(x == 0, 1, math.pi * x)),
)
defines(np.sinc)(lambda x: SINC(inexact(x)))


@models(np.i0)
def i0(x):
    """The trapezoid rule on its integral is exact to rounding once it has enough points."""
    x = floating(x)
    n = 16 + int(
        5 * math.sqrt(min(float(np.max(np.where(np.isnan(x), 0, abs(x)), initial=0)), 750))
    )
    weights = CAST(np.cos((np.arange(n) + 0.5) * (math.pi / n)), x.dtype)
    return np.mean(np.cosh(x[..., None] * weights), axis=-1)


@models(np.kaiser)
def kaiser(M, beta):
    middle = (M - 1) / 2
    position = (np.arange(M) - middle) / max(middle, 0.5)
    return np.i0(beta * np.sqrt(1 - position**2)) / np.i0(float(beta))


@defines(np.angle)
def angle(z, deg=False):
    z = np.asarray(z)
    radians = np.arctan2(z.imag, z.real) if np.iscomplexobj(z) else np.arctan2(0, z)
    return radians * (180 / math.pi) if static(deg) else radians


@defines(np.nan_to_num, aliasing=True)
def nan_to_num(x, copy=True, nan=0.0, posinf=None, neginf=None):
    a = np.asarray(x)
    if np.iscomplexobj(a):
        real, imag = [nan_to_num(part, True, nan, posinf, neginf) for part in (a.real, a.imag)]
        clean = real + 1j * imag
    elif a.dtype.kind == "f":
        largest = np.finfo(a.dtype).max
        clean = np.where(np.isnan(a), CAST(nan, a.dtype), a)
        clean = np.where(a == np.inf, largest if posinf is None else CAST(posinf, a.dtype), clean)
        clean = np.where(a == -np.inf, -largest if neginf is None else CAST(neginf, a.dtype), clean)
    else:
        clean = np.copy(a)
    if static(copy) or np.isscalar(x):
        return clean[()]
    a[...] = clean
    return a


@defines(np.real_if_close, aliasing=True)
def real_if_close(a, tol=100):
    a = np.asarray(a)
    if not np.iscomplexobj(a):
        return a
    limit = np.finfo(a.dtype).eps * tol if tol > 1 else tol
    return a.real if np.all(abs(a.imag) < limit) else a


method("conj", "conjugate")(lambda a: np.conjugate(a) if np.iscomplexobj(a) else a)


def _close(a, b, rtol, atol):
    finite = np.isfinite(b)
    target = np.where(finite, b, 0)
    return (abs(a - target) <= atol + rtol * abs(target)) & finite | (a == b)


ISCLOSE = elementwise("np.isclose", np.isclose, constant=True, expand=_close)


@defines(np.isclose)
def isclose(a, b, rtol=1e-05, atol=1e-08, equal_nan=False):
    close = ISCLOSE(operand(a), operand(b), operand(rtol), operand(atol))
    return close | (np.isnan(a) & np.isnan(b)) if static(equal_nan) else close


@defines(np.allclose)
def allclose(a, b, rtol=1e-05, atol=1e-08, equal_nan=False):
    return bool(np.all(isclose(a, b, rtol, atol, equal_nan)))


@defines(np.array_equal)
def array_equal(a1, a2, equal_nan=False):
    a, b = np.asarray(a1), np.asarray(a2)
    if a.ndim != b.ndim or a.shape != b.shape:
        return False
    return bool(np.all((a == b) | (np.isnan(a) & np.isnan(b)) if static(equal_nan) else a == b))


@defines(np.count_nonzero)
def count_nonzero(a, axis=None, *, keepdims=False):
    a = np.asarray(a)
    return np.sum(a if a.dtype == bool else a != 0, axis, keepdims=keepdims)


defines(np.isposinf)(lambda x: np.equal(x, np.inf))
defines(np.isneginf)(lambda x: np.equal(x, -np.inf))
defines(np.isreal)(lambda x: np.equal(np.imag(x), 0))
defines(np.iscomplex)(lambda x: np.not_equal(np.imag(x), 0))


if sys.version_info >= (3, 13):
    primitive(
        elementwise(
            "math.fma",
            math.fma,
            infer=lambda x, y, z: FLOAT,
            on_python_numbers=True,
            partials=lambda x, y, z, out: (y, x, 1),
            expand=lambda x, y, z: np.float64(x) * np.float64(y) + np.float64(z),
        ),
        math.fma,
    )
