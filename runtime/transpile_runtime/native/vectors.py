"""Floats, or vectors of them, on which Python's operators write LLVM."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from transpile_runtime.native import values
from transpile_runtime.native.assembly import Function


@dataclass(frozen=True)
class Format:
    """A floating-point format, with as many terms of each Taylor series as it can resolve."""

    dtype: values.DType
    width: int
    fraction: int
    sqrt_half_bits: int
    ln2: tuple[float, float]  # the first part times any exponent is exact
    exp_terms: int
    log_terms: int
    sin_terms: int

    @property
    def bias(self) -> int:
        return (1 << (self.width - self.fraction - 2)) - 1

    @property
    def rounder(self) -> float:
        """Adding this leaves the nearest integer in the low bits: AVX2 cannot convert int64."""
        return 1.5 * 2.0**self.fraction


DOUBLE = Format(
    values.FLOAT, 64, 52, 0x3FE6A09E667F3BCD, (0.6931471803691238, 1.9082149292705877e-10),
    exp_terms=12, log_terms=9, sin_terms=7,
)  # fmt: skip
SINGLE = Format(
    np.dtype(np.float32), 32, 23, 0x3F3504F3, (0.693359375, -2.1219444005469057e-4),
    exp_terms=6, log_terms=4, sin_terms=4,
)  # fmt: skip


@dataclass(frozen=True)
class Value:
    """An LLVM float, or vector of floats, with Python's operators."""

    f: Function
    format: Format
    lanes: int | None
    ref: str

    def spread(self, scalar: str) -> str:
        return f"<{self.lanes} x {scalar}>" if self.lanes else scalar

    @property
    def kind(self) -> str:
        return self.spread(values.llvm_type(self.format.dtype))

    def constant(self, scalar: str, literal: str) -> str:
        return f"splat ({scalar} {literal})" if self.lanes else literal

    def like(self, ref: str) -> Value:
        return Value(self.f, self.format, self.lanes, ref)

    def operand(self, other: Value | float) -> str:
        if isinstance(other, Value):
            return other.ref
        dtype = self.format.dtype
        return self.constant(values.llvm_type(dtype), values.float_literal(other, dtype))

    def arithmetic(self, name: str, other: Value | float) -> Value:
        operands = f"{self.kind} {self.ref}, {self.operand(other)}"
        return self.like(self.f.compute(f"{name} contract {operands}"))

    def __add__(self, other: Value | float) -> Value:
        return self.arithmetic("fadd", other)

    def __sub__(self, other: Value | float) -> Value:
        return self.arithmetic("fsub", other)

    def __mul__(self, other: Value | float) -> Value:
        return self.arithmetic("fmul", other)

    def __truediv__(self, other: Value | float) -> Value:
        return self.arithmetic("fdiv", other)

    def __neg__(self) -> Value:
        return self.like(self.f.compute(f"fneg {self.kind} {self.ref}"))

    def __abs__(self) -> Value:
        return self.call("fabs")

    def split_product(self, other: Value) -> tuple[Value, Value]:
        """The rounded product, and its error."""
        product = self.like(self.f.compute(f"fmul {self.kind} {self.ref}, {other.ref}"))
        return product, self.call("fma", other, -product)

    def split_sum(self, smaller: Value) -> tuple[Value, Value]:
        """The rounded sum, and its error."""
        total = self + smaller
        return total, smaller - (total - self)

    def number(self, value: float) -> Value:
        return self.like(self.operand(value))

    def test(self, comparison: str, other: Value | float) -> str:
        """False for a NaN."""
        _, relation = values.COMPARISONS[comparison]
        return self.f.compute(f"fcmp o{relation} {self.kind} {self.ref}, {self.operand(other)}")

    def unless(self, condition: str, other: Value | float) -> Value:
        sides = f"{self.kind} {self.operand(other)}, {self.kind} {self.ref}"
        return self.like(self.f.compute(f"select {self.spread('i1')} {condition}, {sides}"))

    def clip(self, low: float, high: float) -> Value:
        capped = self.unless(self.test(">", high), high)
        return capped.unless(capped.test("<", low), low)

    def call(self, name: str, *others: Value) -> Value:
        vector = f"v{self.lanes}" if self.lanes else ""
        args = [(self.kind, x.ref) for x in (self, *others)]
        return self.like(self.f.call(f"llvm.{name}.{vector}f{self.format.width}", self.kind, args))

    def bitwise(self, name: str, other: Value | int) -> Value:
        """An integer operation on the bits. LLVM removes the casts between consecutive ones."""
        compute, scalar = self.f.compute, f"i{self.format.width}"
        integer = self.spread(scalar)
        left = compute(f"bitcast {self.kind} {self.ref} to {integer}")
        if isinstance(other, Value):
            right = compute(f"bitcast {other.kind} {other.ref} to {integer}")
        else:
            right = self.constant(scalar, str(other))
        result = compute(f"{name} {integer} {left}, {right}")
        return self.like(compute(f"bitcast {integer} {result} to {self.kind}"))

    def to(self, format: Format) -> Value:
        if format is self.format:
            return self
        how, kind = "fpext" if format is DOUBLE else "fptrunc", values.llvm_type(format.dtype)
        converted = self.f.compute(f"{how} {self.kind} {self.ref} to {self.spread(kind)}")
        return Value(self.f, format, self.lanes, converted)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """In Estrin's form, for low latency. The constant term comes first."""
    terms: list[Any] = list(coefficients)
    while len(terms) > 1:
        paired = [x * high + low for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms, x = paired + terms[2 * len(paired) :], x * x
    result: Value = terms[0]
    return result
