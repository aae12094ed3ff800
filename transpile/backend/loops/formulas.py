"""Writing expressions of the loop IR with Python's operators."""

from __future__ import annotations

from typing import Any

from transpile.backend.loops.nests import BOOL, Apply, Expr
from transpile.backend.loops.views import constant


class Number:
    """An expression of one dtype, with Python's operators, for writing formulas."""

    def __init__(self, expr: Expr, dtype: Any) -> None:
        self.expr, self.dtype = expr, dtype

    def lift(self, other: Any) -> Expr:
        return other.expr if isinstance(other, Number) else constant(other, self.dtype)

    def apply(self, name: str, *others: Any, dtype: Any = None) -> Number:
        dtype = self.dtype if dtype is None else dtype
        return Number(Apply(name, (self.expr, *map(self.lift, others)), dtype), dtype)

    def test(self, name: str, other: Any) -> Number:
        return self.apply(name, other, dtype=BOOL)

    def unless(self, condition: Number, other: Any) -> Number:
        args = (condition.expr, self.lift(other), self.expr)
        return Number(Apply("where", args, self.dtype), self.dtype)

    def like(self, value: float) -> Number:
        return Number(constant(value, self.dtype), self.dtype)

    def __add__(self, other: Any) -> Number:
        return self.apply("add", other)

    def __sub__(self, other: Any) -> Number:
        return self.apply("subtract", other)

    def __mul__(self, other: Any) -> Number:
        return self.apply("multiply", other)

    def __truediv__(self, other: Any) -> Number:
        return self.apply("divide", other)

    def __neg__(self) -> Number:
        return self.apply("negative")

    def __abs__(self) -> Number:
        return self.apply("fabs") if self.dtype.kind == "f" else self.unless(self < 0, -self)

    def __lt__(self, other: Any) -> Number:
        return self.test("less", other)

    def __gt__(self, other: Any) -> Number:
        return self.test("greater", other)

    def __or__(self, other: Number) -> Number:
        return self.apply("bitwise_or", other)

    def __and__(self, other: Number) -> Number:
        return self.apply("bitwise_and", other)

    def equals(self, other: Any) -> Number:
        return self.test("equal", other)

    def isnan(self) -> Number:
        return self.test("not_equal", self)
