"""The functions of the kernels' language that are not written in it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from transpile_runtime.native import values
from transpile_runtime.native.assembly import Function
from transpile_runtime.native.values import (
    ADDRESS,
    BOOL,
    FLOAT,
    INT,
    Complex,
    DType,
    Number,
    Pointer,
    Scalar,
    Value,
)

if TYPE_CHECKING:
    from transpile_runtime.native.translator import Translator

IN_LLVM = {"sqrt", "fabs", "floor", "ceil", "trunc", "rint", "copysign", "exp", "log", "pow"}


@dataclass(eq=False)
class Primitive:
    """`emit` takes the translator and the arguments, writes instructions, and returns a value."""

    emit: Callable[..., Value]

    def __call__(self, *args: Any) -> Any:
        raise TypeError("only a kernel can call this")


@dataclass(eq=False)
class Outlined:
    """A routine with no result that is compiled once, and not written out at each call."""

    function: Any
    attributes: str = "noinline"

    def __call__(self, *args: Any) -> None:
        raise TypeError("only a kernel can call this")


def unoptimised(function: Any) -> Outlined:
    """For a routine that would take longer to optimise than that could ever save."""
    return Outlined(function, "noinline optnone")


@Primitive
def require(t: Translator, test: Scalar) -> None:
    """Give up unless the test holds."""
    if test is not True:
        t.f.give_up_if(values.real(t.f, values.compare(t.f, "==", test, False), BOOL).ref)


@Primitive
def check(t: Translator, test: Scalar) -> None:
    """Give up at the next `settle`, or at the end of the function, unless the test holds."""
    passed = values.arithmetic(t.f, "&", _all_passed(t), values.real(t.f, test, BOOL))
    t.f.do(f"store {passed}, ptr {t.f.checks}")


@Primitive
def settle(t: Translator) -> None:
    require.emit(t, _all_passed(t))


def _all_passed(t: Translator) -> Number:
    t.f.checks = t.f.checks or t.f.variable("i1", "true")
    return Number(t.f.compute(f"load i1, ptr {t.f.checks}"), BOOL)


@Primitive
def rarely(t: Translator, test: Scalar) -> Number:
    args = [("i1", values.real(t.f, test, BOOL).ref), ("i1", "false")]
    return Number(t.f.call("llvm.expect.i1", "i1", args), BOOL)


@Primitive
def is_known(t: Translator, x: Scalar) -> bool:
    """Whether the number is known while compiling."""
    return isinstance(x, values.CONSTANTS)


@Primitive
def kind_of(t: Translator, x: Scalar) -> str:
    return values.dtype_of(x).kind


@Primitive
def size_of(t: Translator, dtype: type) -> int:
    return np.dtype(dtype).itemsize


@Primitive
def where(t: Translator, test: Scalar, a: Scalar, b: Scalar) -> Scalar:
    if type(test) is bool and type(a) is int and type(b) is int:
        return a if test else b
    return values.select(t.f, test, a, b)


@Primitive
def make_complex(t: Translator, real: Scalar, imag: Scalar) -> Complex:
    dtype = values.common_dtype(real, imag, 0.0)
    return Complex(values.real(t.f, real, dtype), values.real(t.f, imag, dtype))


def _call(t: Translator, name: str, dtype: DType, *args: Scalar) -> Number:
    kind = values.llvm_type(dtype)
    if name.startswith("llvm."):
        name += f".f{8 * dtype.itemsize}" if dtype.kind == "f" else f".{kind}"
    given = [(kind, values.real(t.f, x, dtype).ref) for x in args]
    return Number(t.f.call(name, kind, given), dtype)


def _extreme(choose: Callable[[int, int], int]) -> Primitive:
    """A NaN wins, as in NumPy."""

    def emit(t: Translator, a: Scalar, b: Scalar) -> Scalar:
        if type(a) is int and type(b) is int:
            return choose(a, b)
        dtype, stem = values.common_dtype(a, b), choose.__name__
        name = {"f": f"{stem}imum", "i": f"s{stem}"}.get(dtype.kind, f"u{stem}")
        return _call(t, f"llvm.{name}", dtype, a, b)

    return Primitive(emit)


maximum, minimum = _extreme(max), _extreme(min)


def libm(name: str) -> Primitive:
    """A function of the C library. Most are computed in float64 whatever their arguments."""

    def emit(t: Translator, *args: Scalar) -> Number:
        dtype = values.common_dtype(*args, 0.0)
        if name in IN_LLVM:
            return _call(t, f"llvm.{name}", dtype, *args)
        return values.real(t.f, _call(t, name, FLOAT, *args), dtype)

    return Primitive(emit)


@Primitive
def accumulate(t: Translator, total: Scalar, term: Scalar) -> Scalar:
    """`total + term`, in any order: the one flag that a reduction needs, on its one instruction."""
    if isinstance(total, Complex) and isinstance(term, Complex):
        pairs = (total.real, term.real), (total.imag, term.imag)
        return Complex(*(accumulate.emit(t, *pair) for pair in pairs))
    dtype = values.common_dtype(total, term)
    if dtype.kind != "f":
        return t.operate("+", total, term)  # type: ignore[no-any-return]
    return values.instruction(t.f, "fadd reassoc contract", total, term, dtype)


@Primitive
def add_product(t: Translator, total: Scalar, a: Scalar, b: Scalar) -> Scalar:
    """`total + a * b`, in any order and with one rounding where that is faster."""
    dtype = values.common_dtype(a, b)
    if dtype.kind == "f":
        product = values.instruction(t.f, "fmul contract", a, b, dtype)
    else:
        product = t.operate("*", a, b)
    return accumulate.emit(t, total, product)  # type: ignore[no-any-return]


@Primitive
def truncated_quotient(t: Translator, a: Scalar, b: Scalar) -> Number:
    """As in C. It must fit, and `b` must not be 0."""
    return values.instruction(t.f, "sdiv", a, b, INT)


@Primitive
def start_of_groups(t: Translator, bits: Number, size: int) -> Scalar:
    """The place of the lowest bit that is set, rounded down to a multiple of a power of two."""
    place = Number(t.f.call("llvm.cttz.i64", "i64", [("i64", bits.ref), ("i1", "false")]), INT)
    return values.arithmetic(t.f, "&", place, -size)


@Primitive
def end_of_groups(t: Translator, bits: Number, size: int) -> Scalar:
    """The place after the highest bit that is set, rounded up likewise."""
    above = Number(t.f.call("llvm.ctlz.i64", "i64", [("i64", bits.ref), ("i1", "false")]), INT)
    return values.arithmetic(t.f, "-", 64, values.arithmetic(t.f, "&", above, -size))


@Primitive
def is_below(t: Translator, k: Scalar, n: Scalar) -> Scalar:
    """`0 <= k < n`, for an `n` that is not negative."""
    return Number(values.instruction(t.f, "icmp ult", k, n, INT).ref, BOOL)


@Primitive
def shaped(t: Translator, array: Pointer, row: tuple[Scalar, ...]) -> Pointer:
    """The same memory, as rows of this shape."""
    return replace(array, row=row)


@Primitive
def viewed(t: Translator, array: Pointer, dtype: type | DType) -> Pointer:
    """The same memory, as elements of another dtype."""
    return replace(array, dtype=np.dtype(dtype), row=())


@Primitive
def real_dtype(t: Translator, dtype: DType) -> DType:
    return values.part_dtype(dtype)


@Primitive
def vector_dtype(t: Translator, dtype: type | DType) -> DType:
    """As many such floats as the widest register holds. A number that meets them is repeated."""
    return np.dtype((dtype, t.f.module.vector_bits // 8 // np.dtype(dtype).itemsize))


@Primitive
def stack(t: Translator, count: int, dtype: type | DType) -> Pointer:
    element = np.dtype(dtype)
    part = values.llvm_type(np.dtype(np.uint8) if element == BOOL else values.part_dtype(element))
    place = t.f.stack(part, max(count, 1) * (2 if element.kind == "c" else 1))
    return Pointer(Number(place, ADDRESS), element)


@Primitive
def address_of(t: Translator, array: Pointer) -> Number:
    return values.to_word(t.f, array.address)


@Primitive
def array_at(t: Translator, address: Scalar, dtype: type) -> Pointer:
    return Pointer(values.from_word(t.f, address, ADDRESS), np.dtype(dtype))


@Primitive
def apart(t: Translator, array: Pointer) -> Pointer:
    """An array whose elements are reached through no other, wherever it is `moved`."""
    t.f.module.regions += 1
    return replace(array, region=t.f.module.regions - 1)


@Primitive
def moved(t: Translator, array: Pointer, address: Scalar) -> Pointer:
    return replace(array, address=values.from_word(t.f, address, ADDRESS), row=())


@Primitive
def own_array(t: Translator, place: Pointer, dtype: type) -> Pointer:
    """The array whose address is at `place`. As after `malloc`, LLVM knows it overlaps none."""
    module = t.f.module
    if own_array not in module.functions:
        reader = module.define(own_array, "own_array", "noalias ptr", ["ptr"], "noinline")
        reader.end(f"ret ptr {reader.compute(f'load volatile ptr, ptr {reader.args[0]}')}")
    found = t.f.compute(f"call ptr {module.functions[own_array].symbol}({place.address})")
    return Pointer(Number(found, ADDRESS), np.dtype(dtype))


@Primitive
def library(t: Translator, name: str) -> Number:
    """The address of one of the C functions in `libraries`, or 0 if there is none."""
    t.f.module.imported.add(name)
    t.f.module.declarations[name] = f"@transpile_{name} = external constant i64"
    return Number(t.f.compute(f"load i64, ptr @transpile_{name}"), INT)


@Primitive
def call_c(t: Translator, address: Scalar, result: type | None, *args: Value) -> Number | None:
    """Call a C function. A Python integer is passed in 64 bits."""
    given = (x.address if isinstance(x, Pointer) else x for x in args)
    passed = ", ".join(map(str, values.leaves(t.f, tuple(given))))
    function = values.from_word(t.f, address, ADDRESS).ref
    if result is None:
        t.f.do(f"call void {function}({passed})")
        return None
    dtype = np.dtype(result)
    return Number(t.f.compute(f"call {values.llvm_type(dtype)} {function}({passed})"), dtype)


@Primitive
def special(t: Translator, name: str, *args: Number) -> Value:
    """A function of `scipy.special`. Cython's last argument says not to look for an override."""
    address = library.emit(t, f"special_{len(args)}_{name}")
    require.emit(t, values.compare(t.f, "!=", address, 0))
    return call_c.emit(t, address, np.float64, *args, Number("1", np.dtype(np.int32)))


def _row(t: Translator, leaves: list[Number]) -> Pointer:
    row: Pointer = stack.emit(t, len(leaves), INT)
    for k, leaf in enumerate(leaves):
        values.store(t.f, row, k, values.to_word(t.f, leaf))
    return row


@Primitive
def described(t: Translator, operands: tuple[Value, ...]) -> tuple[Pointer, int]:
    """Numbers, and arrays given as (pointer, offset, shape, strides), as the words that
    `workspace` reads, and how many those are."""
    words: list[Value] = []
    for x in operands:
        if isinstance(x, tuple):
            array, offset, shape, strides = x
            steps = (t.operate("*", step, array.dtype.itemsize) for step in strides)
            start = values.advance(t.f, array, offset)
            words += [ord(array.dtype.char), len(shape), start, *shape, *steps]
        else:
            words += [ord(values.dtype_of(x).char), -1, x]
    leaves = values.leaves(t.f, tuple(words))
    return _row(t, leaves), len(leaves)


def loop_body(t: Translator, callee: Function, captured: list[Number]) -> tuple[Number, Pointer]:
    """For a function `(work, chunk, start, stop, *captured)`: the address of a C function that
    takes those last in a row of words, and that row."""
    kinds = ["ptr", "i64", "i64", "i64"]
    entry = t.f.module.define(object(), "enter_body", "i64", [*kinds, "ptr"])
    passed = [f"{kind} {arg}" for kind, arg in zip(kinds, entry.args, strict=False)]
    row = Pointer(Number(entry.args[-1], ADDRESS), INT)
    for k, leaf in enumerate(captured):
        passed.append(str(values.from_word(entry, values.load(entry, row, k), leaf.dtype)))
    status = entry.compute(f"call i64 {callee.symbol}({', '.join(passed)})")
    entry.end(f"ret i64 {status}")
    return values.to_word(t.f, Number(entry.symbol, ADDRESS)), _row(t, captured)


@Primitive
def address_of_routine(t: Translator, routine: Outlined, *args: Value) -> Number:
    """That of a C function, for arguments of these types."""
    return values.to_word(t.f, Number(t.outline(routine, args).symbol, ADDRESS))


@Primitive
def succeeds(t: Translator, routine: Outlined, *args: Value) -> Scalar:
    """Call the routine, and go on even if it gives up."""
    given = ", ".join(map(str, values.leaves(t.f, args)))
    status = t.f.compute(f"call i64 {t.outline(routine, args).symbol}({given})")
    return values.compare(t.f, "==", Number(status, INT), 0)


@Primitive
def atomic_load(t: Translator, word: Pointer) -> Number:
    """It sees all that the thread which stored the word had written by then."""
    return Number(t.f.compute(f"load atomic i64, {word.address} acquire, align 8"), INT)


@Primitive
def atomic_store(t: Translator, word: Pointer, value: Scalar) -> None:
    t.f.do(f"store atomic {values.real(t.f, value, INT)}, {word.address} release, align 8")


@Primitive
def atomic_add(t: Translator, word: Pointer, term: int) -> Number:
    """Returns the word as it was before."""
    return Number(t.f.compute(f"atomicrmw add {word.address}, i64 {term} acq_rel"), INT)
