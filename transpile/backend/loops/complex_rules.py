"""Elementwise functions of complex numbers, as formulas in their parts."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from transpile.backend.loops.formulas import Number
from transpile.backend.loops.nests import Apply, Expr
from transpile.backend.loops.views import Unsupported, Writer

OPERATORS = {"add", "subtract", "multiply", "divide", "negative"}
FEW_FACTORS = 8


def parts(w: Writer, z: Number) -> tuple[Number, Number]:
    held, dtype = w.hold(z.expr, z.dtype), np.finfo(z.dtype).dtype
    return Number(Apply("real", (held,), dtype), dtype), Number(
        Apply("imag", (held,), dtype), dtype
    )


def joined(real: Number, imag: Number) -> Number:
    return real.apply("complex", imag, dtype=np.result_type(real.dtype, np.complex64))


def _held(w: Writer, x: Number) -> Number:
    return Number(w.hold(x.expr, x.dtype), x.dtype)


def _finite(w: Writer, *numbers: Number) -> None:
    """Each function has a table of special cases for infinities, which is left to NumPy."""
    w.check(reduce(Number.__and__, (abs(x) < math.inf for x in numbers)).expr)


def _exp(w: Writer, x: Number, y: Number) -> Number:
    size = _held(w, x.apply("exp"))
    return joined(size.apply("times", y.apply("cos")), size.apply("times", y.apply("sin")))


def _log(w: Writer, x: Number, y: Number) -> Number:
    size = _held(w, x.apply("hypot", y))
    large, small = abs(x).apply("maximum", abs(y)), abs(x).apply("minimum", abs(y))
    large, small = _held(w, large), _held(w, small)
    near_one = ((large - 1) * (large + 1) + small * small).apply("log1p") * 0.5
    return joined(
        size.apply("log").unless((size > 0.7) & (size < 1.7), near_one), y.apply("atan2", x)
    )


def _sqrt(w: Writer, x: Number, y: Number) -> Number:
    large = _held(w, ((abs(x) + x.apply("hypot", y)) * 0.5).apply("sqrt"))
    _finite(w, large)
    small = _held(w, abs(y).apply("over", large * 2))
    return joined(large.unless(x < 0, small), small.unless(x < 0, large).apply("copysign", y))


def _sinh(w: Writer, x: Number, y: Number) -> Number:
    real, imag = x.apply("sinh") * y.apply("cos"), x.apply("cosh") * y.apply("sin")
    real, imag = _held(w, real), _held(w, imag)
    _finite(w, real, imag)
    return joined(real, imag)


def _cosh(w: Writer, x: Number, y: Number) -> Number:
    real, imag = x.apply("cosh") * y.apply("cos"), x.apply("sinh") * y.apply("sin")
    real, imag = _held(w, real), _held(w, imag)
    _finite(w, real, imag)
    return joined(real, imag)


def _tanh(w: Writer, x: Number, y: Number) -> Number:
    """By Kahan's formula. Beyond 20, the real part is 1 to rounding."""
    _finite(w, x, y)
    slope = _held(w, y.apply("tan"))
    secant = _held(w, slope * slope + 1)  # its square
    s = _held(w, x.unless(abs(x) > 20, x.like(20).apply("copysign", x)).apply("sinh"))
    below = _held(w, secant * s * s + 1)
    decay = ((abs(x) - 20).apply("maximum", 0) * -2).apply("exp")
    return joined(secant * (s * s + 1).apply("sqrt") * s / below, slope / below * decay)


def _turned(function: Callable[..., Number]) -> Callable[..., Number]:
    """`-1j * function(1j * z)`."""

    def turned(w: Writer, x: Number, y: Number) -> Number:
        real, imag = parts(w, function(w, -y, x))
        return joined(imag, -real)

    return turned


FORMULAS: dict[str, Callable[..., Number]] = {
    "real": lambda w, x, y: x,
    "imag": lambda w, x, y: y,
    "positive": lambda w, x, y: joined(x, y),
    "conjugate": lambda w, x, y: joined(x, -y),
    "absolute": lambda w, x, y: x.apply("hypot", y),
    "isnan": lambda w, x, y: x.isnan() | y.isnan(),
    "isinf": lambda w, x, y: abs(x).equals(math.inf) | abs(y).equals(math.inf),
    "isfinite": lambda w, x, y: (abs(x) < math.inf) & (abs(y) < math.inf),
    "exp": _exp,
    "log": _log,
    "sqrt": _sqrt,
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "sin": _turned(_sinh),
    "cos": lambda w, x, y: _cosh(w, -y, x),
    "tan": _turned(_tanh),
}


def evaluate(w: Writer, name: str, args: list[Number], last: Expr, python: bool) -> Number:
    """`last` is the last argument before it was cast. With `python`, errors are Python's."""
    z = args[0]
    if python and name == "divide":
        w.check(args[1].test("not_equal", 0).expr)
    if name in OPERATORS or name in ("times", "over"):
        return z.apply(name, *args[1:])
    if name in ("equal", "not_equal"):
        return z.test(name, args[1])
    if name == "reciprocal":
        return z.like(1) / z
    if name in ("power", "square"):
        result = _held(w, _power(w, _held(w, z), args[-1], 2 if name == "square" else last))
        if python:
            _finite(w, *parts(w, result))
        return result
    if name not in FORMULAS:
        raise Unsupported(f"{name} of complex numbers")
    result = FORMULAS[name](w, *parts(w, z))
    if python and name == "absolute":
        result = _held(w, result)
        _finite(w, result)
    return result


def _power(w: Writer, z: Number, exponent: Number, given: Expr) -> Number:
    if type(given) in (int, float) and given in range(-FEW_FACTORS, FEW_FACTORS + 1):
        product = reduce(Number.__mul__, [z] * abs(int(given))) if given else z.like(1)
        if given < 0:
            w.check(z.test("not_equal", 0).expr)
        return z.like(1) / product if given < 0 else product
    x, y = parts(w, _log(w, *parts(w, z)) * exponent)
    _finite(w, x, y)
    return _exp(w, x, y)
