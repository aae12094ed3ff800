"""Elementary functions for Numba loops that LLVM can vectorise, and a sum that it may reorder.

Each takes a float32 or a float64 and returns the same type (an integer counts as a float64), is
within 4 ulp, and treats infinities, NaNs, signed zeros and subnormals as NumPy does. They are
intrinsics that emit LLVM IR, so Numba has no Python to compile and `cache=True` works. They can
only be called from compiled code, which must not use `fastmath=True`; `{"contract"}` is fine.

`exp`, `expm1`, `log`, `log1p` and `tanh` are straight-line code emitted in place. In a chain where
each call waits for the last, libm's `exp` and `log` are faster. `sin` and `cos` need a slow path
for huge arguments, which in the loop itself would stop it from vectorising. So they are calls to
functions with declared vector variants, and a variant branches only if one of its lanes is huge.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

__all__ = ["accumulate", "cos", "exp", "expm1", "log", "log1p", "sin", "tanh"]


@dataclass(frozen=True)
class Format:
    """A floating-point format, with as many terms of each Taylor series as it can resolve."""

    type: Any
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
    ir.DoubleType(), 64, 52, 0x3FE6A09E667F3BCD, (0.6931471803691238, 1.9082149292705877e-10),
    exp_terms=12, log_terms=9, sin_terms=7,
)  # fmt: skip
SINGLE = Format(
    ir.FloatType(), 32, 23, 0x3F3504F3, (0.693359375, -2.1219444005469057e-4),
    exp_terms=6, log_terms=4, sin_terms=4,
)  # fmt: skip

# These sum to pi / 2. Below HUGE, a whole number of quarter turns times any but the last is exact.
HALF_PI = (1.570796325802803, 9.920935184482005e-10, 6.12323399409214e-17, 1.6446256936324258e-26)
HUGE = 2.0**22


@dataclass(frozen=True)
class Value:
    """An LLVM float, or vector of floats, with Python's operators."""

    builder: Any
    format: Format
    lanes: int | None
    ir: Any

    def spread(self, scalar: Any) -> Any:
        return ir.VectorType(scalar, self.lanes) if self.lanes else scalar

    def constant(self, scalar: Any, number: float) -> Any:
        return ir.Constant(self.spread(scalar), [number] * self.lanes if self.lanes else number)

    def like(self, value: Any) -> Value:
        return Value(self.builder, self.format, self.lanes, value)

    def operand(self, other: Value | float) -> Any:
        return other.ir if isinstance(other, Value) else self.constant(self.format.type, other)

    def arithmetic(self, name: str, other: Value | float) -> Value:
        # Numba puts the caller's fastmath flags on each instruction that has none of its own.
        emit = getattr(self.builder, name)
        return self.like(emit(self.ir, self.operand(other), flags=("contract",)))

    def __add__(self, other: Value | float) -> Value:
        return self.arithmetic("fadd", other)

    def __sub__(self, other: Value | float) -> Value:
        return self.arithmetic("fsub", other)

    def __mul__(self, other: Value | float) -> Value:
        return self.arithmetic("fmul", other)

    def __truediv__(self, other: Value | float) -> Value:
        return self.arithmetic("fdiv", other)

    def test(self, comparison: str, other: float) -> Any:
        """False for a NaN."""
        return self.builder.fcmp_ordered(comparison, self.ir, self.operand(other))

    def unless(self, condition: Any, other: Value | float) -> Value:
        return self.like(self.builder.select(condition, self.operand(other), self.ir))

    def clip(self, low: float, high: float) -> Value:
        capped = self.unless(self.test(">", high), high)
        return capped.unless(capped.test("<", low), low)

    def call(self, name: str, *others: Value) -> Value:
        suffix = f"v{self.lanes}" * bool(self.lanes) + f"f{self.format.width}"
        signature = ir.FunctionType(self.ir.type, [self.ir.type] * (1 + len(others)))
        function = cgutils.get_or_insert_function(
            self.builder.module, signature, f"llvm.{name}.{suffix}"
        )
        return self.like(self.builder.call(function, [self.ir, *(o.ir for o in others)]))

    def bitwise(self, name: str, other: Value | int) -> Value:
        """An integer operation on the bits. LLVM removes the casts between consecutive ones."""
        integer = ir.IntType(self.format.width)
        left = self.builder.bitcast(self.ir, self.spread(integer))
        if isinstance(other, Value):
            right = self.builder.bitcast(other.ir, left.type)
        else:
            right = self.constant(integer, other)
        result = getattr(self.builder, name)(left, right)
        return self.like(self.builder.bitcast(result, self.ir.type))

    def to(self, format: Format) -> Value:
        if format is self.format:
            return self
        convert = self.builder.fpext if format is DOUBLE else self.builder.fptrunc
        return Value(self.builder, format, self.lanes, convert(self.ir, self.spread(format.type)))


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """In Estrin's form, for low latency. The constant term comes first."""
    terms: list[Any] = list(coefficients)
    while len(terms) > 1:
        paired = [x * high + low for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms, x = paired + terms[2 * len(paired) :], x * x
    result: Value = terms[0]
    return result


def power_of_two(rounded: Value) -> Value:
    """2**k, given k + rounder."""
    return rounded.bitwise("add", rounded.format.bias).bitwise("shl", rounded.format.fraction)


def split_exp(x: Value) -> tuple[Value, Value]:
    """(k + rounder, p) with exp(x) = 2**k * (1 + p)."""
    format = x.format
    rounded = x * math.log2(math.e) + format.rounder
    k = rounded - format.rounder
    r = (x - k * format.ln2[0]) - k * format.ln2[1]
    series = polynomial(r, [1 / math.factorial(n + 2) for n in range(format.exp_terms)])
    return rounded, r * r * series + r


def emit_exp(x: Value) -> Value:
    format = x.format
    low, high = -(format.bias + format.fraction + 2), format.bias + 2
    rounded, p = split_exp(x.clip(low * math.log(2), high * math.log(2)))
    half = (rounded - format.rounder) * 0.5 + format.rounder  # two steps reach inf and subnormals
    scale = power_of_two(half)
    return (scale * p + scale) * power_of_two(rounded - (half - format.rounder))


def emit_expm1(x: Value) -> Value:
    rounded, p = split_exp(x.clip(-40.0, (x.format.bias + 1.25) * math.log(2)))
    half = power_of_two(rounded - 1.0)  # 2**k itself may overflow where the result does not
    result = (half * p + (half - 0.5)) * 2.0
    return result.unless(x.call("fabs").test("<", 2.0**-54), x)


def emit_tanh(x: Value) -> Value:
    size = x.call("fabs")
    rounded, p = split_exp(size.unless(size.test(">", 20.0), 20.0) * 2.0)
    scale = power_of_two(rounded)
    grown = scale * p + (scale - 1.0)
    return (grown / (grown + 2.0)).call("copysign", x)


def emit_log(x: Value) -> Value:
    format = x.format
    boost = format.fraction + 2
    tiny = x.test("<", 2.0 ** (1 - format.bias))
    normal = x.unless(tiny, x * 2.0**boost)
    shifted = normal.bitwise("add", (format.bias << format.fraction) - format.sqrt_half_bits)
    rounder = x.like(x.operand(format.rounder))
    exponent = shifted.bitwise("lshr", format.fraction).bitwise("or_", rounder)
    offset = x.like(x.operand(format.rounder + format.bias))
    k = exponent - offset.unless(tiny, format.rounder + format.bias + boost)
    fraction = shifted.bitwise("and_", (1 << format.fraction) - 1)
    f = fraction.bitwise("add", format.sqrt_half_bits) - 1.0  # x = 2**k * (1 + f)
    s = f / (f + 2.0)
    z = s * s
    series = polynomial(z, [2 / (2 * n + 3) for n in range(format.log_terms)])
    y = k * format.ln2[0] + (f - (s * (f - z * series) - k * format.ln2[1]))
    y = x.unless(x.test("<", math.inf), y)
    return y.unless(x.test("<", 0.0), math.nan).unless(x.test("==", 0.0), -math.inf)


def emit_log1p(x: Value) -> Value:
    u = x + 1.0
    lost = (x - (u - 1.0)) / u
    y = emit_log(u)
    y = y.unless(lost.call("fabs").test("<", 1.0), y + lost)
    return y.unless(x.test("==", 0.0), x)


def emit_moderate_wave(x: Value, name: str) -> Value:
    """`sin` or `cos` below HUGE. The argument is reduced in float64 whatever its type."""
    format = x.format
    r = x.call("fabs").to(DOUBLE)
    rounded = r * (2 / math.pi) + DOUBLE.rounder
    k = rounded - DOUBLE.rounder
    for part in HALF_PI if format is DOUBLE else (HALF_PI[0], sum(HALF_PI[1:])):
        r = r - k * part
    r = r.to(format)
    quarters = rounded if format is DOUBLE else k.to(format) + 2.0**format.fraction
    if name == "cos":
        quarters = quarters.bitwise("add", 1)

    z = r * r
    terms = range(1, format.sin_terms + 1)
    sine = r * z * polynomial(z, [(-1) ** n / math.factorial(2 * n + 1) for n in terms]) + r
    series = polynomial(z, [-((-1) ** n) / math.factorial(2 * n + 2) for n in terms])
    cosine = z * (z * series - 0.5) + 1.0
    odd = quarters.bitwise("shl", format.width - 1).bitwise("ashr", format.width - 1)
    y = sine.bitwise("xor", sine.bitwise("xor", cosine).bitwise("and_", odd))
    sign = quarters.bitwise("shl", format.width - 2)
    if name == "sin":
        sign = sign.bitwise("xor", x)
    return y.bitwise("xor", sign.bitwise("and_", -1 << (format.width - 1)))


def define_wave(module: Any, name: str, format: Format, lanes: int | None) -> Any:
    """`sin` or `cos` for any argument, as a function of the module."""
    symbol = f"transpile_{name}_{lanes or 1}xf{format.width}"
    if symbol in module.globals:
        return module.globals[symbol]
    kind = ir.VectorType(format.type, lanes) if lanes else format.type
    function = ir.Function(module, ir.FunctionType(kind, [kind]), symbol)
    function.linkage = "weak_odr"  # nothing calls a variant until the vectoriser has run
    for attribute in ("noinline", "nounwind", "readnone"):
        function.attributes.add(attribute)
    set.add(function.attributes, "willreturn")  # llvmlite's `add` knows only some attributes
    builder = ir.IRBuilder(function.append_basic_block())
    x = Value(builder, format, lanes, function.args[0])
    y = emit_moderate_wave(x, name)
    huge = x.call("fabs").test(">=", HUGE)
    mask = builder.bitcast(huge, ir.IntType(lanes or 1))
    with builder.if_then(builder.icmp_unsigned("!=", mask, mask.type(0)), likely=False):
        builder.ret(y.unless(huge, x.call(name)).ir)  # a lane's result ignores its neighbours
    builder.ret(y.ir)
    return function


def call_wave(context: Any, x: Value, name: str) -> Value:
    module, format = x.builder.module, x.format
    register = 256 if "+avx" in context.codegen().magic_tuple()[2] else 128
    scalar = define_wave(module, name, format, None)
    variants = ",".join(
        f"_ZGV_LLVM_N{lanes}v_{scalar.name}({define_wave(module, name, format, lanes).name})"
        for lanes in sorted({register // 64, register // format.width})
    )
    call = x.builder.call(scalar, [x.ir])
    set.add(call.attributes, f'"vector-function-abi-variant"="{variants}"')
    return x.like(call)


def elementary(name: str, emit: Callable[[Any, Value], Value]) -> Any:
    def resolve(typing_context: Any, x: Any) -> Any:
        if not isinstance(x, types.Float | types.Integer | types.Boolean):
            return None
        kind, format = (types.float32, SINGLE) if x == types.float32 else (types.float64, DOUBLE)

        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return emit(context, Value(builder, format, None, args[0])).ir

        return kind(kind), lower

    resolve.__name__ = resolve.__qualname__ = name
    return intrinsic(resolve)


exp = elementary("exp", lambda _, x: emit_exp(x))
expm1 = elementary("expm1", lambda _, x: emit_expm1(x))
log = elementary("log", lambda _, x: emit_log(x))
log1p = elementary("log1p", lambda _, x: emit_log1p(x))
tanh = elementary("tanh", lambda _, x: emit_tanh(x))
sin = elementary("sin", lambda context, x: call_wave(context, x, "sin"))
cos = elementary("cos", lambda context, x: call_wave(context, x, "cos"))


@intrinsic
def accumulate(typing_context: Any, total: Any, term: Any) -> Any:
    """`total + term`, in any order: the one flag that a reduction needs, on its one instruction."""
    signature = typing_context.resolve_function_type(operator.add, (total, term), {})

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        if isinstance(signature.return_type, types.Float):
            return builder.fadd(*args, flags=("reassoc", "contract"))
        return context.get_function(operator.add, signature)(builder, args)

    return signature.return_type(*signature.args), lower
