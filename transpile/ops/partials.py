"""The derivatives of NumPy's ufuncs. One row serves both modes, and the function in `math` too.

A complex cotangent pairs with a tangent as `real(g * t)`, so no conjugates appear, and a real
function of a complex number has one partial like any other.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.ir import Op
from transpile.ops.elementwise import AT_POLE, CAST, MATH, TIMES, elementwise
from transpile.ops.registry import OPS, is_static


def _power(x: Any, y: Any, out: Any) -> Any:
    """Right also for `x**0` at 0, and for `0**y`."""
    if is_static(y):
        return 0 if y == 0 else y * x ** (y - 1), 0  # a constant's is never asked for
    if np.result_type(y).kind in "biu":
        by_base = y * x ** (y - 1 + AT_POLE(y == 0))
    else:
        by_base = y * x ** np.where(AT_POLE((y == 0) & (x == 0)), y, y - 1)
    if is_static(x):
        return by_base, 0 if x == 0 else out * np.log(x)
    return by_base, out * np.log(np.where(AT_POLE(x == 0), 1, x))


def _direction(x: Any, length: Any) -> Any:
    return x / np.where(AT_POLE(length == 0), 1, length)  # slope 0 at the origin


# The slope of `abs`. A kink has its own term, so `transforms/signs.py` must not take it for a sign.
SIDE = elementwise("np.sign", np.sign, ufunc=np.sign, constant=True)


def _absolute(x: Any, out: Any) -> Any:
    return (_direction(np.conj(x), out) if np.iscomplexobj(x) else SIDE(x),)


def _share(x: Any, y: Any) -> Any:
    """1 where x is the larger, and a half on a tie."""
    return (x > y) + (x == y) * np.result_type(x, y, 0.5).type(0.5)


def _skipping_nan(share: Any, other: Any) -> Any:
    return np.where(np.isnan(other), 1, share)


def _sech_by_exp(x: Any) -> Any:
    decay = np.exp(np.where(np.real(x) < 0, x, -x))
    return 2 * decay / (1 + decay**2)


SECH = elementwise(
    "rt.sech", rt.sech, partials=lambda x, out: (-out * np.tanh(x),), expand=_sech_by_exp
)
LOGISTIC: Op = elementwise(
    "rt.logistic",
    rt.logistic,
    partials=lambda x, out: (out * LOGISTIC(-x),),
    expand=lambda x: 1 / (1 + np.exp(-x)),
)


def _shares(x: Any, y: Any, out: Any, scale: float = 1) -> Any:
    """Of two exponentials in their sum. Equal infinities have a half each."""
    x, y = CAST(x, out.dtype), CAST(y, out.dtype)
    if not any(is_static(term) and np.isfinite(term) for term in (x, y)):
        level = np.isinf(x) & (x == y)
        x, y = np.where(level, 0, x), np.where(level, 0, y)
    return LOGISTIC(scale * (x - y)), LOGISTIC(scale * (y - x))


def _arctan2(y: Any, x: Any, out: Any) -> Any:
    length = np.hypot(x, y)
    return x / length / length, -y / length / length


def _sign_tangent(t: Any, out: Any, z: Any) -> Any:
    if not np.iscomplexobj(z):
        return np.zeros_like(t)
    return _direction(1j * out * np.imag(np.conj(out) * t), abs(z))


def _sign_cotangent(g: Any, out: Any, z: Any) -> Any:
    return _sign_tangent(g, np.conj(out), z)


PARTIALS: dict[Any, Any] = {
    np.add: lambda x, y, out: (1, 1),
    np.subtract: lambda x, y, out: (1, -1),
    np.multiply: lambda x, y, out: (y, x),
    np.divide: lambda x, y, out: (1 / y, -out / y),
    np.negative: lambda x, out: (-1,),
    np.positive: lambda x, out: (1,),
    np.reciprocal: lambda x, out: (-(out**2),),
    np.power: _power,
    np.float_power: lambda x, y, out: _power(x * out.dtype.type(1), y, out),
    np.square: lambda x, out: (2 * x,),
    np.sqrt: lambda x, out: (1 / (2 * out),),
    np.cbrt: lambda x, out: (1 / (3 * out**2),),
    np.remainder: lambda x, y, out: (1, -(x // y)),
    np.fmod: lambda x, y, out: (1, -np.rint((x - out) / y)),
    np.absolute: _absolute,
    np.fabs: _absolute,
    np.copysign: lambda x, y, out: (SIDE(x) * SIDE(out), 0),
    np.hypot: lambda x, y, out: (_direction(x, out), _direction(y, out)),
    np.heaviside: lambda x, y, out: (0, x == 0),
    np.ldexp: lambda x, n, out: (np.ldexp(out.dtype.type(1), n), 0),
    np.nextafter: lambda x, y, out: (1, 0),
    np.exp: lambda x, out: (out,),
    np.exp2: lambda x, out: (math.log(2) * out,),
    np.expm1: lambda x, out: (np.exp(x),),
    np.log: lambda x, out: (1 / x,),
    np.log2: lambda x, out: (1 / (math.log(2) * x),),
    np.log10: lambda x, out: (1 / (math.log(10) * x),),
    np.log1p: lambda x, out: (1 / (1 + x),),
    np.logaddexp: _shares,
    np.logaddexp2: lambda x, y, out: _shares(x, y, out, math.log(2)),
    np.sin: lambda x, out: (np.cos(x),),
    np.cos: lambda x, out: (-np.sin(x),),
    np.tan: lambda x, out: (1 + out**2,),
    np.arcsin: lambda x, out: (1 / np.sqrt((1 - x) * (1 + x)),),
    np.arccos: lambda x, out: (-1 / np.sqrt((1 - x) * (1 + x)),),
    np.arctan: lambda x, out: (1 / (1 + x**2),),
    np.arctan2: _arctan2,
    np.sinh: lambda x, out: (np.cosh(x),),
    np.cosh: lambda x, out: (np.sinh(x),),
    np.tanh: lambda x, out: (SECH(x) ** 2,),
    np.arcsinh: lambda x, out: (1 / np.cosh(out),),
    np.arccosh: lambda x, out: (1 / (np.sqrt(x - 1) * np.sqrt(x + 1)),),
    np.arctanh: lambda x, out: (1 / ((1 - x) * (1 + x)),),
    np.deg2rad: lambda x, out: (np.pi / 180,),
    np.radians: lambda x, out: (np.pi / 180,),
    np.rad2deg: lambda x, out: (180 / np.pi,),
    np.degrees: lambda x, out: (180 / np.pi,),
    np.maximum: lambda x, y, out: (_share(x, y), _share(y, x)),
    np.minimum: lambda x, y, out: (_share(y, x), _share(x, y)),
    np.fmax: lambda x, y, out: (_skipping_nan(_share(x, y), y), _skipping_nan(_share(y, x), x)),
    np.fmin: lambda x, y, out: (_skipping_nan(_share(y, x), y), _skipping_nan(_share(x, y), x)),
}
for _ufunc, _partials in PARTIALS.items():
    OPS[_ufunc].partials = _partials
for _ufunc in (np.maximum, np.minimum, np.fmax, np.fmin):
    OPS[_ufunc].discards = (0, 1)
for _ufunc in (np.floor, np.ceil, np.trunc, np.rint, np.floor_divide, np.spacing):
    OPS[_ufunc].constant = True
for _ufunc in (np.sign, np.heaviside, np.copysign, np.remainder, np.fmod, np.divmod, np.modf):
    OPS[_ufunc].jumps = True
for _op in MATH.values():
    _op.partials, _op.constant = OPS[_op.ufunc].partials, OPS[_op.ufunc].constant
    _op.jumps = OPS[_op.ufunc].jumps
MATH["pow"].partials = _power

OPS[np.conjugate].jvp = (lambda g, out, z: np.conj(g),)
OPS[np.sign].jvp, OPS[np.sign].vjp = (_sign_tangent,), (_sign_cotangent,)
OPS[np.divmod].jvp = (
    lambda t, out, x, y: (None, t),
    lambda t, out, x, y: (None, -TIMES(t, out[0])),
)
OPS[np.divmod].vjp = (lambda g, out, x, y: g[1], lambda g, out, x, y: -TIMES(g[1], out[0]))
OPS[np.modf].jvp = (lambda t, out, x: (t, None),)
OPS[np.modf].vjp = (lambda g, out, x: g[0],)
OPS[np.frexp].jvp = (lambda t, out, x: (np.ldexp(t, -out[1]), None),)
OPS[np.frexp].vjp = (lambda g, out, x: np.ldexp(g[0], -out[1]),)
