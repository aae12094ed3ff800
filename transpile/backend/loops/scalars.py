"""Elementwise ops as expressions, with NumPy's dtypes and Python's errors."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from transpile.backend.loops import complex_rules
from transpile.backend.loops.formulas import Number
from transpile.backend.loops.nests import BOOL, FLOAT, INT, Apply, Expr
from transpile.backend.loops.speculation import SHORT, is_global, quotient
from transpile.backend.loops.views import Unsupported, Writer, constant, test
from transpile.ir import Array, Op, sizes
from transpile.ir.sizes import Poly
from transpile.ir.types import promote
from transpile.ops import elementwise as ops

COMPARISONS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
# By NumPy's name, the name in C.
FLOAT_FUNCTIONS = {
    **{name: name for name in "exp exp2 expm1 log log2 log10 log1p sqrt cbrt erf erfc".split()},
    **{name: name for name in "sin cos tan sinh cosh tanh hypot fmod copysign".split()},
    **{name: name for name in "floor ceil trunc rint fabs floor_divide remainder".split()},
    **{f"arc{name}": f"a{name}" for name in "sin cos tan tan2 sinh cosh tanh".split()},
    "absolute": "fabs",
    "divide": "divide",
}
ON_BOOLEANS = {
    **dict.fromkeys(["add", "maximum", "fmax", "logical_or", "bitwise_or"], "bitwise_or"),
    **dict.fromkeys(["multiply", "minimum", "fmin", "logical_and", "bitwise_and"], "bitwise_and"),
    **dict.fromkeys(["logical_xor", "bitwise_xor"], "not_equal"),
}
MATH_ONLY: dict[Any, str] = {math.erf: "erf", math.erfc: "erfc"}
OTHER_OPS = {
    ops.WHERE: "where",
    ops.MAX: "max",
    ops.MIN: "min",
    ops.TIMES: "times",
    ops.OVER: "over",
    ops.REAL: "real",
    ops.IMAG: "imag",
}


def _logaddexp(a: Number, b: Number) -> Number:
    usual = a.apply("maximum", b) + (-abs(a - b)).apply("exp").apply("log1p")
    return usual.unless(a.equals(b), a + math.log(2))


FORMULAS: dict[str, Callable[..., Number]] = {
    **dict.fromkeys(["positive", "conjugate", "floor", "ceil", "trunc"], lambda x: x),
    **dict.fromkeys(["deg2rad", "radians"], lambda x: x * (math.pi / 180)),
    **dict.fromkeys(["rad2deg", "degrees"], lambda x: x * (180 / math.pi)),
    "add": Number.__add__,
    "subtract": Number.__sub__,
    "multiply": Number.__mul__,
    "negative": Number.__neg__,
    "absolute": abs,
    "square": lambda x: x * x,
    "real": lambda x: x,
    "imag": lambda x: x.like(0),
    "sign": lambda x: x.unless(x > 0, 1).unless(x < 0, -1),
    "maximum": lambda a, b: a.apply("maximum", b),
    "minimum": lambda a, b: a.apply("minimum", b),
    "fmax": lambda a, b: a.unless((b > a) | a.isnan(), b),
    "fmin": lambda a, b: a.unless((b < a) | a.isnan(), b),
    "max": lambda a, b: a.unless(b > a, b),
    "min": lambda a, b: a.unless(b < a, b),
    "times": lambda a, b: a.apply("times", b),
    "over": lambda a, b: a.apply("over", b),
    "isnan": Number.isnan,
    "isinf": lambda x: abs(x).equals(math.inf),
    "isfinite": lambda x: abs(x) < math.inf,
}
FLOAT_FORMULAS: dict[str, Callable[..., Number]] = {
    "reciprocal": lambda x: x.like(1) / x,
    "logaddexp": _logaddexp,
    "expit": lambda x: x.like(1) / ((-x).apply("exp") + 1),
    "signbit": lambda x: x.like(1).apply("copysign", x) < 0,
    "heaviside": lambda x, y: x.unless(x > 0, 1).unless(x < 0, 0).unless(x.equals(0), y),
}
INTEGER_FUNCTIONS = {"floor_divide", "remainder", "left_shift", "right_shift", "invert"}
INTEGER_FUNCTIONS |= {"bitwise_and", "bitwise_or", "bitwise_xor"}
KNOWN = {*COMPARISONS, *FLOAT_FUNCTIONS, *ON_BOOLEANS, *FORMULAS, *FLOAT_FORMULAS}
KNOWN |= {
    *INTEGER_FUNCTIONS,
    "power",
    "float_power",
    "logical_not",
    "where",
    "cast",
    "real",
    "imag",
}


def function_of(op: Op) -> str | None:
    """The name of an elementwise op that has native code."""
    if op is ops.CAST or op is ops.TO_PYTHON:
        return "cast"
    name = OTHER_OPS.get(op) or MATH_ONLY.get(op.function) or getattr(op.ufunc, "__name__", None)
    return name if name in KNOWN else None


def is_size(expr: Expr) -> bool:
    return type(expr) in (int, Poly)


def cast(writer: Writer, x: Expr, kind: Array, dtype: Any) -> Expr:
    """A number of one type as another. Gives up where Python or NumPy would complain."""
    if kind.dtype == dtype:
        return x
    if kind.kind == "c" and dtype.kind not in "bc":
        real, _ = complex_rules.parts(writer, Number(x, kind.dtype))
        return cast(writer, real.expr, Array(real.dtype, 0), dtype)
    narrows = dtype.kind in "iu" and (kind.kind == "f" or (kind.weak and kind.kind == "i"))
    if type(x) in (bool, int, float) and (
        not narrows or np.iinfo(dtype).min <= x <= np.iinfo(dtype).max
    ):
        return constant(x, dtype)
    if dtype == BOOL:
        return test("not_equal", x, constant(0, kind.dtype))
    if narrows:
        low, high = float(np.iinfo(dtype).min), float(np.iinfo(dtype).max)
        inside = test("greater", x, low - 1), test("less", x, high + 1)
        writer.check(test("bitwise_and", *inside))
    return Apply("cast", (x,), dtype)


def evaluate(writer: Writer, op: Op, args: list[Expr], types: list[Array], result: Array) -> Expr:
    """One element of an op's result."""
    name, dtype = function_of(op), result.dtype
    assert name is not None and dtype is not None
    if name == "cast":
        return cast(writer, args[0], types[0], dtype)
    python = all(t.weak for t in types) and result.weak or op.on_python_numbers

    def operands(common: Any, skip: int = 0) -> list[Number]:
        pairs = list(zip(args, types, strict=True))[skip:]
        return [Number(cast(writer, x, kind, common), common) for x, kind in pairs]

    if name == "where":
        condition, (a, b) = cast(writer, args[0], types[0], BOOL), operands(dtype, 1)
        if type(condition) is bool:
            return a.expr if condition else b.expr
        return b.unless(Number(condition, BOOL), a).expr
    if any(kind.kind == "c" for kind in (*types, result)):
        common = dtype if dtype.kind == "c" else promote(*types)
        return complex_rules.evaluate(writer, name, operands(common), args[-1], python).expr
    if name in COMPARISONS:
        common = promote(*types)
        for x, kind in zip(args, types, strict=True):  # Python compares an int with a float exactly
            if python and common == FLOAT and kind.kind == "i" and type(x) is not int:
                writer.check(test("less_equal", Apply("absolute", (x,), INT), 2**53))
        a, b = operands(common if common is not None and common.kind == "f" else INT)
        known = (
            _compared(writer, name, a.expr - b.expr)
            if is_size(a.expr) and is_size(b.expr)
            else None
        )
        return a.test(name, b).expr if known is None else known
    if name in ("isnan", "isinf", "isfinite", "signbit"):
        formula = FORMULAS.get(name) or FLOAT_FORMULAS[name]
        return formula(*operands(types[0].dtype if types[0].kind == "f" else FLOAT)).expr
    if dtype == BOOL:
        return _boolean(name, operands(BOOL))
    if dtype.kind == "f":
        value = _float(writer, name, operands(dtype), args[-1], python)
        if python and (op.on_python_numbers or name == "power"):
            value = Number(writer.hold(value.expr, dtype), dtype)
            writer.check((abs(value) < math.inf).expr)
        return value.expr
    if types[0].kind == "f" and name in ("floor", "ceil", "trunc"):
        rounded = writer.hold(operands(FLOAT)[0].apply(name).expr, FLOAT)
        return cast(writer, rounded, Array(FLOAT, 0), dtype)
    wide = [Number(cast(writer, x.expr, Array(dtype, 0), INT), INT) for x in operands(dtype)]
    return cast(writer, _integer(writer, name, wide, python), Array(INT, 0), dtype)


def _compared(writer: Writer, name: str, difference: Any) -> bool | None:
    """The result of a comparison of sizes, if the kernel can take it for granted."""
    if isinstance(difference, int):
        return bool(getattr(np, name)(np.sign(float(difference)), 0))
    decides = writer.speculation.decides
    if name in ("equal", "not_equal"):
        lead = difference if (writer.speculation.seen(difference) or 0) >= 0 else -difference
        differs = writer.speculation.seen(lead) != 0 and decides(lead - 1)
        return name == "not_equal" if differs else None
    margin = difference if name.startswith("greater") else -difference
    return decides(margin if name.endswith("equal") else margin - 1)


def _boolean(name: str, args: list[Number]) -> Expr:
    if all(type(x.expr) is bool for x in args) and name in (*ON_BOOLEANS, "logical_not", "invert"):
        return bool(getattr(np, name)(*(x.expr for x in args)))
    if name in ON_BOOLEANS:
        return args[0].apply(ON_BOOLEANS[name], args[1]).expr
    if name in ("logical_not", "invert"):
        return args[0].equals(False).expr
    raise Unsupported(f"{name} of booleans")


def _float(writer: Writer, name: str, args: list[Number], last: Expr, python: bool) -> Number:
    if python and name in ("divide", "floor_divide", "remainder"):
        if type(last) not in (int, float) or not last:
            writer.check(args[1].test("not_equal", 0).expr)
    if name in ("power", "float_power"):
        return _power(args[0], last) or args[0].apply("pow", args[1])
    if name in FLOAT_FUNCTIONS:
        return args[0].apply(FLOAT_FUNCTIONS[name], *args[1:])
    return (FORMULAS.get(name) or FLOAT_FORMULAS[name])(*args)


def _power(x: Number, exponent: Expr) -> Number | None:
    """By multiplication, for a small constant exponent."""
    if type(exponent) not in (int, float) or not abs(exponent) <= 8 or exponent * 2 % 1:
        return None
    factors = [x] * int(abs(exponent)) + [x.apply("sqrt")] * bool(exponent % 1)
    product = reduce(Number.__mul__, factors) if factors else x.like(1)
    if exponent % 1 and exponent != 0.5:  # NumPy calls `pow` for all others
        product = product.unless(x.equals(-math.inf), math.inf).unless(x.equals(0), 0)
    return x.like(1) / product if exponent < 0 else product


def _integer(writer: Writer, name: str, args: list[Number], python: bool) -> Expr:
    a, b = args[0], args[-1]
    if all(is_size(x.expr) for x in args):
        exact = _polynomial(writer, name, a.expr, b.expr)
        if exact is not None and len(sizes.terms_of(exact)) < 8 and writer.speculation.fits(exact):
            return exact
    if name in ("floor_divide", "remainder") and (type(b.expr) is not int or not b.expr):
        writer.check(b.test("not_equal", 0).expr)
    if name in ("power", "left_shift", "right_shift"):
        if type(b.expr) is not int or not 0 <= b.expr < 64:
            writer.require(((b > -1) & (b < 64)).expr)
    if python:
        x, y = (Number(cast(writer, n.expr, Array(INT, 0), FLOAT), FLOAT) for n in (a, b))
        estimates = {"add": x + y, "subtract": x - y, "multiply": x * y, "power": x.apply("pow", y)}
        estimates |= {"left_shift": x * y.apply("exp2"), "negative": x, "absolute": x}
        if name in estimates:
            writer.check((abs(estimates[name]) < 2.0**62).expr)
    if name in INTEGER_FUNCTIONS or name == "power":
        return a.apply(name, *args[1:]).expr
    if name == "times":
        return (a * b).expr
    if name not in FORMULAS:
        raise Unsupported(f"{name} of integers")
    return FORMULAS[name](*args).expr


def _usually_larger(writer: Writer, a: Any, b: Any) -> bool:
    """As in `max(len(x) - 1, 0)`, where only a very short array makes it otherwise."""
    margin = a - b
    is_length = b == 0 and writer.speculation.lengths.issuperset(sizes.variables_of(margin))
    is_usual = sizes.never_negative(margin + SHORT) or (
        is_length and writer.speculation.seen(margin)
    )
    return is_global(margin) and bool(is_usual) and writer.likely(margin)


def _polynomial(writer: Writer, name: str, a: Any, b: Any) -> Any:
    """An operation on sizes that gives a size, or `None`."""
    match name:
        case "add":
            return a + b
        case "subtract":
            return a - b
        case "multiply":
            return a * b
        case "negative":
            return -a
        case "max" | "maximum" if _usually_larger(writer, a, b):
            return a
        case "max" | "maximum" if writer.speculation.fits(a - b):
            return sizes.clamp(a - b) + b if b == 0 else sizes.clamp(b - a) + a
        case "min" | "minimum" if writer.speculation.fits(a - b):
            return a - sizes.clamp(a - b)
        case "power" if type(b) is int and 0 <= b <= 3:
            return math.prod([a] * b)
        case "floor_divide" | "remainder" if sizes.never_negative(b) and b != 0:
            writer.at_least(b, 1)
            whole = quotient(a, sizes.clamp(b - 1) + 1)
            return whole if name == "floor_divide" else None
    return None
