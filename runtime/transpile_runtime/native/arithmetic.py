"""Routines for the arithmetic on real numbers that is no single instruction."""

from __future__ import annotations

from transpile_runtime.native.primitives import (
    is_below,
    kind_of,
    libm,
    require,
    truncated_quotient,
    where,
)
from transpile_runtime.native.values import Value

sqrt, cbrt, hypot, pow = libm("sqrt"), libm("cbrt"), libm("hypot"), libm("pow")
floor, ceil, trunc, rint = libm("floor"), libm("ceil"), libm("trunc"), libm("rint")
fabs, copysign, fmod = libm("fabs"), libm("copysign"), libm("fmod")
exp, exp2, expm1 = libm("exp"), libm("exp2"), libm("expm1")
log, log2, log10, log1p = libm("log"), libm("log2"), libm("log10"), libm("log1p")
sin, cos, sinh, cosh = libm("sin"), libm("cos"), libm("sinh"), libm("cosh")
asin, acos, atan, atan2 = libm("asin"), libm("acos"), libm("atan"), libm("atan2")
erf, erfc, lgamma, tgamma = libm("erf"), libm("erfc"), libm("lgamma"), libm("tgamma")


def index(position: Value, size: Value) -> Value:
    """A position that may count from the end, counted from the start. Gives up if it is outside."""
    k = where(position < 0, position + size, position)
    require(is_below(k, size))
    return k


def times(a: Value, b: Value) -> Value:
    """A product in which zero wins over an infinity or a NaN."""
    return where((a == 0) | (b == 0), 0, a * b)


def over(a: Value, b: Value) -> Value:
    return where(a == 0, 0, a / b)


def absolute(x: Value) -> Value:
    if kind_of(x) == "c":
        return hypot(x.real, x.imag)
    if kind_of(x) == "f":
        return fabs(x)
    return where(x < 0, -x, x)


def floor_divide(a: Value, b: Value) -> Value:
    if kind_of(a) == "f":
        return _float_quotient(a, b)
    divisor = where((b == 0) | (b == -1), 1, b)  # the processor may trap on these
    toward_zero = truncated_quotient(a, divisor)
    rest = a - toward_zero * divisor
    floored = toward_zero - ((rest != 0) & ((rest < 0) != (divisor < 0)))
    return where(b == 0, 0, where(b == -1, -a, floored))


def remainder(a: Value, b: Value) -> Value:
    if kind_of(a) != "f":
        return where(b == 0, 0, a - floor_divide(a, b) * b)
    rest = fmod(a, b)
    return where(rest == 0, copysign(0, b), where((rest < 0) != (b < 0), rest + b, rest))


def _float_quotient(a: Value, b: Value) -> Value:
    """From the exact remainder, as in Python, since `floor(a / b)` may be one too large."""
    rest = fmod(a, b)
    nearly_whole = (a - rest) / b - ((rest != 0) & ((rest < 0) != (b < 0)))
    below = floor(nearly_whole)
    whole = where(nearly_whole - below > 0.5, below + 1, below)
    return where(b == 0, a / b, where(nearly_whole == 0, copysign(0, a / b), whole))


def power(base: Value, exponent: Value) -> Value:
    """Of integers, by squaring."""
    result = 1
    while exponent > 0:
        result = where((exponent & 1) == 1, result * base, result)
        base, exponent = base * base, exponent >> 1
    return result
