"""Elementary functions that LLVM can vectorise.

Each takes a float32 or a float64 and returns the same type (an integer counts as a float64), is
within 4 ulp (the error functions within 8 epsilon), and treats infinities, NaNs, signed zeros and
subnormals as NumPy does.

Most are straight-line code emitted in place. In a chain where each call waits for the last, libm's
`exp`, `log` and `pow` are faster. `sin` and `cos` need a slow path for huge arguments, which in
the loop itself would stop it from vectorising. So they are calls to functions with declared vector
variants, and a variant branches only if one of its lanes is huge.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from transpile_runtime.native import values
from transpile_runtime.native.assembly import Function, Module
from transpile_runtime.native.primitives import Primitive
from transpile_runtime.native.vectors import DOUBLE, SINGLE, Format, Value, polynomial

if TYPE_CHECKING:
    from transpile_runtime.native.translator import Translator

# These sum to pi / 2. Below HUGE, a whole number of quarter turns times any but the last is exact.
HALF_PI = (1.570796325802803, 9.920935184482005e-10, 6.12323399409214e-17, 1.6446256936324258e-26)
HUGE = 2.0**22
TWO_THIRDS_ERROR = 2.0**-53 / 3  # of the float64
# The logarithm of e by base, as a float64 and its error.
LOG_OF_E = {
    2: (1.4426950408889634, 2.0355273740931033e-17),
    10: (0.4342944819032518, 1.098319650216765e-17),
}
# (x + 1/2) * erfcx(x) as a polynomial in (x - 3.5) / (x + 3.5), through the Chebyshev points.
ERFCX_DOUBLE = (
    0.6211746224355772, -0.07000459006880971, -0.005277798166110976,
    0.04875954757663112, -0.05754479908000979, 0.043991576912339424,
    -0.02441166291552825, 0.009549665472800973, -0.0021075099392028735,
    -0.00015113395125434373, 0.0002821921302649949, -6.0756163800825245e-05,
    -2.1390860814452807e-05, 1.2130419942478312e-05, 1.1636484482784633e-06,
    -1.907466953992349e-06, -2.1525851400735287e-08, 3.012548028540531e-07,
    -4.320872486602408e-09, -4.8559856644878635e-08, 3.389224396782401e-10,
    6.9557961556483994e-09, 2.905547309507711e-11, -6.077593483978878e-10,
)  # fmt: skip
ERFCX_SINGLE = (
    0.621174631, -0.0700045939, -0.00527843338, 0.048759821,
    -0.0575373564, 0.0439883508, -0.0244436998, 0.00956375493,
    -0.00204467987, -0.000179546831, 0.000224338267, -3.29975739e-05,
)  # fmt: skip


def power_of_two(rounded: Value) -> Value:
    """2**k, given k + rounder."""
    return rounded.bitwise("add", rounded.format.bias).bitwise("shl", rounded.format.fraction)


def split_exp(x: Value, error: Value | None = None) -> tuple[Value, Value]:
    """(k + rounder, p) with exp(x + error) = 2**k * (1 + p)."""
    format = x.format
    rounded = x * math.log2(math.e) + format.rounder
    k = rounded - format.rounder
    coarse = x - k * format.ln2[0]
    r = coarse - k * format.ln2[1]
    series = polynomial(r, [1 / math.factorial(n + 2) for n in range(format.exp_terms)])
    if error is None:
        return rounded, r * r * series + r
    lost = error + ((coarse - r) - k * format.ln2[1])
    rest = r * r * series
    return rounded, (rest + (lost + lost * (r + rest))) + r


def emit_exp(x: Value, error: Value | None = None) -> Value:
    format = x.format
    low, high = -(format.bias + format.fraction + 2), format.bias + 2
    rounded, p = split_exp(x.clip(low * math.log(2), high * math.log(2)), error)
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


def emit_sinh(x: Value) -> Value:
    is_large = abs(x).test(">", 80.0)  # exp(x) itself may overflow where the result does not
    grown = emit_expm1(abs(x).unless(is_large, abs(x) * 0.5))
    usual = (grown + grown / (grown + 1.0)) * 0.5
    return usual.unless(is_large, grown * 0.5 * grown).call("copysign", x)


def emit_cosh(x: Value) -> Value:
    is_large = abs(x).test(">", 80.0)
    grown = emit_exp(abs(x).unless(is_large, abs(x) * 0.5))
    return (grown * 0.5 + x.number(0.5) / grown).unless(is_large, grown * 0.5 * grown)


def split_log(x: Value) -> tuple[Value, Value]:
    """(k, f) with x = 2**k * (1 + f), and 1 + f within a factor of sqrt(2) of 1."""
    format = x.format
    boost = format.fraction + 2
    tiny = x.test("<", 2.0 ** (1 - format.bias))
    normal = x.unless(tiny, x * 2.0**boost)
    shifted = normal.bitwise("add", (format.bias << format.fraction) - format.sqrt_half_bits)
    rounder = x.like(x.operand(format.rounder))
    exponent = shifted.bitwise("lshr", format.fraction).bitwise("or", rounder)
    offset = x.like(x.operand(format.rounder + format.bias))
    k = exponent - offset.unless(tiny, format.rounder + format.bias + boost)
    fraction = shifted.bitwise("and", (1 << format.fraction) - 1)
    return k, fraction.bitwise("add", format.sqrt_half_bits) - 1.0


def emit_log(x: Value) -> Value:
    format, (k, f) = x.format, split_log(x)
    s = f / (f + 2.0)
    z = s * s
    series = polynomial(z, [2 / (2 * n + 3) for n in range(format.log_terms)])
    y = k * format.ln2[0] + (f - (s * (f - z * series) - k * format.ln2[1]))
    return _log_at_edges(x, y)


def _log_at_edges(x: Value, y: Value) -> Value:
    y = x.unless(x.test("<", math.inf), y)
    return y.unless(x.test("<", 0.0), math.nan).unless(x.test("==", 0.0), -math.inf)


def emit_log1p(x: Value) -> Value:
    u = x + 1.0
    lost = (x - (u - 1.0)) / u
    y = emit_log(u)
    y = y.unless(lost.call("fabs").test("<", 1.0), y + lost)
    return y.unless(x.test("==", 0.0), x)


def long_log(x: Value) -> tuple[Value, Value]:
    """The logarithm of a positive float64, as a sum of two that is good to 64 bits."""
    k, f = split_log(x)
    s = f / (f + 2.0)
    s_error = (-s).call("fma", f, f - (s + s)) * (s * -0.5 + 0.5)
    z, z_error = s.split_product(s)
    cube, cube_error = z.split_product(s)
    term, term_error = cube.split_product(x.number(2 / 3))
    term_error += (cube_error + z_error * s) * (2 / 3) + cube * TWO_THIRDS_ERROR
    tail = cube * z * polynomial(z, [2 / (2 * n + 5) for n in range(10)])
    first, first_error = (k * DOUBLE.ln2[0]).split_sum(s + s)
    total, total_error = first.split_sum(term)
    errors = first_error + total_error + term_error + s_error * (z * 2.0 + 2.0)
    return total.split_sum(errors + tail + k * DOUBLE.ln2[1])


def emit_log_to(base: int, x: Value) -> Value:
    """It is exact for the powers of the base, so that its `floor` counts digits."""
    first, rest = LOG_OF_E[base]
    high, low = long_log(x.to(DOUBLE))
    product, error = high.split_product(high.number(first))
    y = (product + (error + low * first + high * rest)).to(x.format)
    return _log_at_edges(x, y)


def emit_pow(base: Value, exponent: Value) -> Value:
    x, y = base.to(DOUBLE), exponent.to(DOUBLE)
    size = abs(x)
    high, low = long_log(size)
    high = size.unless(size.test("<", math.inf), high).unless(size.test("==", 0.0), -math.inf)
    product, error = y.split_product(high)
    error = x.number(0.0).unless(abs(product).test("<", 800.0), error + y * low)
    result = emit_exp(product, error).unless(size.test("==", 1.0), 1.0)
    whole, half = y.call("trunc"), (y * 0.5).call("trunc")
    is_fraction = abs(y - whole).test(">", 0.0)
    signed = result.unless(abs(y - half * 2.0).test("==", 1.0), result.call("copysign", x))
    finite = x.unless(size.test("==", math.inf), 0.0)
    result = signed.unless(is_fraction, result.unless(finite.test("<", 0.0), math.nan))
    result = y.unless(y.test("==", y), result)
    return result.unless(y.test("==", 0.0), 1.0).unless(x.test("==", 1.0), 1.0).to(base.format)


def emit_hypot(x: Value, y: Value) -> Value:
    format, total = x.format, abs(x) + abs(y)
    far, farther = 2.0 ** (format.bias // 3), 2.0 ** (format.bias * 2 // 3)
    is_large, is_small = total.test(">", far), total.test("<", 1 / far)
    scale = x.number(1.0).unless(is_large, 1 / farther).unless(is_small, farther)
    back = x.number(1.0).unless(is_large, farther).unless(is_small, 1 / farther)
    a, b = x * scale, y * scale
    length = (a * a + b * b).call("sqrt") * back
    return length.unless(abs(x).test("==", math.inf), math.inf).unless(
        abs(y).test("==", math.inf), math.inf
    )


def emit_atan2(y: Value, x: Value) -> Value:
    is_steep = abs(y).test(">", abs(x))
    short, long = abs(y).unless(is_steep, abs(x)), abs(x).unless(is_steep, abs(y))
    slope = (short / long).unless(short.test("==", long), 1.0).unless(long.test("==", 0.0), short)
    is_far = slope.test(">", 0.5)
    r = slope.unless(is_far, (slope - 1.0) / (slope + 1.0))
    terms = range(1, x.format.fraction // 2)
    angle = r * r * r * polynomial(r * r, [(-1) ** n / (2 * n + 1) for n in terms]) + r
    angle = angle.unless(is_far, angle + math.pi / 4)
    angle = angle.unless(is_steep, -angle + math.pi / 2)
    is_left = x.number(1.0).call("copysign", x).test("<", 0.0)
    return angle.unless(is_left, -angle + math.pi).call("copysign", y)


def other_leg(x: Value) -> Value:
    return ((-x + 1.0) * (x + 1.0)).call("sqrt")


def _area(x: Value, less_one: Value) -> Value:
    """`asinh` or `acosh`, from its exponential less one. Far out, both are `log(2 * x)`."""
    is_far = x.test(">", 2.0**28)
    return emit_log1p(less_one.unless(is_far, x - 1.0)) + x.number(0.0).unless(is_far, math.log(2))


def emit_asinh(x: Value) -> Value:
    size = abs(x)
    return _area(size, size + x * x / ((x * x + 1.0).call("sqrt") + 1.0)).call("copysign", x)


def emit_acosh(x: Value) -> Value:
    t = x - 1.0
    return _area(x, t + (t * t + t * 2.0).call("sqrt")).unless(t.test("<", 0.0), math.nan)


def emit_atanh(x: Value) -> Value:
    return (emit_log1p(abs(x) * 2.0 / (-abs(x) + 1.0)) * 0.5).call("copysign", x)


def scaled_tail(x: Value) -> Value:
    """`erfcx(abs(x))`"""
    size, terms = abs(x), ERFCX_DOUBLE if x.format is DOUBLE else ERFCX_SINGLE
    t = x.number(-7.0) / (size + 3.5) + 1.0
    tail = (t * polynomial(t, terms[1:]) + terms[0]) / (size + 0.5)
    return tail.unless(x.test("==", 0.0), 1.0)


def bell(x: Value, factor: float) -> Value:
    """`exp(factor * x**2)` for a power of two, without the error of rounding the square."""
    near = x.clip(-64.0, 64.0)
    return emit_exp(*(near * factor).split_product(near))


def emit_erfc(x: Value) -> Value:
    tail = scaled_tail(x) * bell(x, -1.0)
    return tail.unless(x.test("<", 0.0), -tail + 2.0)


def emit_erf(x: Value) -> Value:
    terms = range(1, x.format.fraction // 3 + 3)
    series = polynomial(x * x, [(-1) ** n / math.factorial(n) / (2 * n + 1) for n in terms])
    near = (x * x * x * series + x) * (2 / math.sqrt(math.pi))
    far = -scaled_tail(x) * emit_exp(-x * x) + 1.0
    return far.unless(abs(x).test("<", 1.0), near).call("copysign", x)


def emit_erfcx(x: Value) -> Value:
    tail = scaled_tail(x)
    return tail.unless(x.test("<", 0.0), bell(x, 1.0) * 2.0 - tail)


def emit_ndtr(x: Value) -> Value:
    tail = scaled_tail(x * math.sqrt(0.5)) * 0.5 * bell(x, -0.5)
    return tail.unless(x.test(">", 0.0), -tail + 1.0)


def emit_log_ndtr(x: Value) -> Value:
    scaled = scaled_tail(x * math.sqrt(0.5)) * 0.5
    below = emit_log(scaled) - x * 0.5 * x
    return below.unless(x.test(">", 0.0), emit_log1p(-scaled * bell(x, -0.5)))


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
    y = sine.bitwise("xor", sine.bitwise("xor", cosine).bitwise("and", odd))
    sign = quarters.bitwise("shl", format.width - 2)
    if name == "sin":
        sign = sign.bitwise("xor", x)
    return y.bitwise("xor", sign.bitwise("and", -1 << (format.width - 1)))


def define_wave(module: Module, name: str, format: Format, lanes: int | None) -> Function:
    """`sin` or `cos` for any argument, as a function of the module."""
    key = name, format, lanes
    if key in module.functions:
        return module.functions[key]
    scalar = values.llvm_type(format.dtype)
    kind = f"<{lanes} x {scalar}>" if lanes else scalar
    f = module.define(key, name, kind, [kind], "noinline willreturn speculatable memory(none)")
    f.linkage = "weak_odr"  # nothing calls a variant until the vectoriser has run
    x = Value(f, format, lanes, f.args[0])
    y = emit_moderate_wave(x, name)
    huge = x.call("fabs").test(">=", HUGE)
    mask = f.compute(f"bitcast {x.spread('i1')} {huge} to i{lanes or 1}")
    with f.rarely(f.compute(f"icmp ne i{lanes or 1} {mask}, 0")):
        exact = y.unless(huge, x.call(name))  # a lane's result ignores its neighbours
        f.end(f"ret {kind} {exact.ref}")
    f.end(f"ret {kind} {y.ref}")
    return f


def call_wave(x: Value, name: str) -> Value:
    module, format = x.f.module, x.format
    scalar = define_wave(module, name, format, None)
    registers = {module.vector_bits, min(module.vector_bits, 256)}  # some processors prefer these
    counts = sorted({bits // width for bits in registers for width in (64, format.width)})
    variants = ",".join(
        f"_ZGV_LLVM_N{lanes}v_{scalar.name}({define_wave(module, name, format, lanes).name})"
        for lanes in counts
    )
    call = f"call {x.kind} {scalar.symbol}({x.kind} {x.ref})"
    return x.like(x.f.compute(f'{call} "vector-function-abi-variant"="{variants}"'))


def elementary(formula: Callable[..., Value]) -> Primitive:
    def emit(t: Translator, *args: values.Scalar) -> values.Number:
        format = SINGLE if values.common_dtype(*args) == SINGLE.dtype else DOUBLE
        given = (Value(t.f, format, None, values.real(t.f, x, format.dtype).ref) for x in args)
        return values.Number(formula(*given).ref, format.dtype)

    return Primitive(emit)


exp, expm1, tanh = elementary(emit_exp), elementary(emit_expm1), elementary(emit_tanh)
log, log1p = elementary(emit_log), elementary(emit_log1p)
sin, cos = elementary(lambda x: call_wave(x, "sin")), elementary(lambda x: call_wave(x, "cos"))
sinh, cosh = elementary(emit_sinh), elementary(emit_cosh)
pow, hypot, atan2 = elementary(emit_pow), elementary(emit_hypot), elementary(emit_atan2)
atan = elementary(lambda x: emit_atan2(x, x.number(1.0)))
asin = elementary(lambda x: emit_atan2(x, other_leg(x)))
acos = elementary(lambda x: emit_atan2(other_leg(x), x))
tan = elementary(lambda x: call_wave(x, "sin") / call_wave(x, "cos"))
exp2 = elementary(lambda x: emit_pow(x.number(2.0), x))
log2, log10 = elementary(partial(emit_log_to, 2)), elementary(partial(emit_log_to, 10))
asinh, acosh, atanh = elementary(emit_asinh), elementary(emit_acosh), elementary(emit_atanh)
erf, erfc, erfcx = elementary(emit_erf), elementary(emit_erfc), elementary(emit_erfcx)
ndtr, log_ndtr = elementary(emit_ndtr), elementary(emit_log_ndtr)
