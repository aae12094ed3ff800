"""Routines for complex numbers. A real operand counts as having an imaginary part of 0."""

from __future__ import annotations

from transpile_runtime.native.primitives import where
from transpile_runtime.native.values import Value


def add(a: Value, b: Value) -> Value:
    return complex(a.real + b.real, a.imag + b.imag)


def subtract(a: Value, b: Value) -> Value:
    return complex(a.real - b.real, a.imag - b.imag)


def multiply(a: Value, b: Value) -> Value:
    return complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def divide(a: Value, b: Value) -> Value:
    """By Smith's method, as in NumPy, which does not square the divisor."""
    is_flat = abs(b.real) >= abs(b.imag)
    large, small = where(is_flat, b.real, b.imag), where(is_flat, b.imag, b.real)
    first, second = where(is_flat, a.real, a.imag), where(is_flat, a.imag, a.real)
    ratio = small / large
    scale = 1 / (large + small * ratio)
    imag = where(is_flat, second - first * ratio, first * ratio - second)
    usual = complex((first + second * ratio) * scale, imag * scale)
    return where(large == 0, complex(a.real / abs(large), a.imag / abs(large)), usual)


def equal(a: Value, b: Value) -> Value:
    return (a.real == b.real) & (a.imag == b.imag)


def not_equal(a: Value, b: Value) -> Value:
    return not equal(a, b)


OPERATORS = {"+": add, "-": subtract, "*": multiply, "/": divide, "==": equal, "!=": not_equal}
