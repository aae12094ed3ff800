"""The values of a kernel, and the operations on them that are single instructions.

Arithmetic is NumPy's: a Python number takes the dtype of what it meets, and integers wrap. Python
numbers are known while compiling, and integers among them are folded.
"""

from __future__ import annotations

import operator
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np

from transpile_runtime.native.assembly import Function

DType = np.dtype[Any]
BOOL, INT, FLOAT = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float64)
ADDRESS = np.dtype(object)
CONSTANTS = (bool, int, float, complex)


@dataclass(slots=True)
class Number:
    """A register or a literal of LLVM."""

    ref: str
    dtype: DType

    @property
    def kind(self) -> str:
        return llvm_type(self.dtype)

    def __str__(self) -> str:
        return f"{llvm_type(self.dtype)} {self.ref}"


@dataclass(slots=True)
class Complex:
    real: Number
    imag: Number

    @property
    def dtype(self) -> DType:
        return np.dtype(np.complex128 if self.real.dtype == FLOAT else np.complex64)


@dataclass(slots=True)
class Pointer:
    """An array in C order, with no negative indices. One index counts among all its elements."""

    address: Number
    dtype: DType
    row: tuple[Any, ...] = ()  # the sizes of all axes but the first
    region: int = 0  # arrays of different regions do not overlap


Scalar = Number | Complex | bool | int | float | complex
# Also a tuple of values, or any Python object that is known while compiling, such as a dtype.
Value = Any


@cache
def llvm_type(dtype: DType) -> str:
    if dtype.shape:
        return f"<{dtype.shape[0]} x {llvm_type(dtype.base)}>"
    if dtype.kind == "f":
        return "double" if dtype == FLOAT else "float"
    return {"b": "i1", "O": "ptr"}.get(dtype.kind, f"i{8 * dtype.itemsize}")


def part_dtype(dtype: DType) -> DType:
    """That of the real part."""
    return np.dtype(dtype.char.lower()) if dtype.kind == "c" else dtype


def dtype_of(x: Scalar) -> DType:
    return np.dtype(type(x)) if isinstance(x, CONSTANTS) else x.dtype


@lru_cache(maxsize=None, typed=True)
def _promote(*kinds: Any) -> DType:
    for kind in kinds:
        if isinstance(kind, np.dtype) and kind.shape:
            return kind
    return np.result_type(*(kind() if isinstance(kind, type) else kind for kind in kinds))


def common_dtype(*values: Scalar) -> DType:
    kinds: list[Any] = [type(x) if isinstance(x, CONSTANTS) else x.dtype for x in values]
    return _promote(*kinds)


def float_literal(value: float, dtype: DType) -> str:
    if dtype != FLOAT:
        with np.errstate(over="ignore"):
            value = float(np.float32(value))
    return f"0x{struct.pack('>d', value).hex()}"


def real(f: Function, x: Scalar, dtype: DType) -> Number:
    """The number in a dtype that is not complex."""
    if isinstance(x, Complex | complex):
        raise TypeError("a complex number where a real one is needed")
    if dtype.shape and not dtype_of(x).shape:
        kind, places = llvm_type(dtype), f"<{dtype.shape[0]} x i32> zeroinitializer"
        first = f.compute(f"insertelement {kind} poison, {real(f, x, dtype.base)}, i64 0")
        return Number(f.compute(f"shufflevector {kind} {first}, {kind} poison, {places}"), dtype)
    if not isinstance(x, Number):
        if dtype.kind == "f":
            return Number(float_literal(x, dtype), dtype)
        if isinstance(x, float) and dtype != BOOL:
            return real(f, real(f, x, FLOAT), dtype)
        return Number(str(int(bool(x)) if dtype == BOOL else int(x)), dtype)
    old = x.dtype
    if llvm_type(old) == llvm_type(dtype):
        return Number(x.ref, dtype)
    if dtype == BOOL:
        return real(f, compare(f, "!=", x, 0), BOOL)
    widens = old == BOOL or old.itemsize < dtype.itemsize
    if old.kind == "f" and dtype.kind == "f":
        how = "fpext" if widens else "fptrunc"
    elif old.kind == "f":
        cut = f.compute(f"fpto{'si' if dtype.kind == 'i' else 'ui'} {x} to {llvm_type(dtype)}")
        return Number(f.compute(f"freeze {llvm_type(dtype)} {cut}"), dtype)  # it may not have fit
    elif dtype.kind == "f":
        how = "sitofp" if old.kind == "i" else "uitofp"
    else:
        how = "trunc" if not widens else "sext" if old.kind == "i" else "zext"
    return Number(f.compute(f"{how} {x} to {llvm_type(dtype)}"), dtype)


def convert(f: Function, x: Scalar, dtype: DType) -> Number | Complex:
    if dtype.kind != "c":
        return real(f, x, dtype)
    parts = (x.real, x.imag) if isinstance(x, Complex | complex) else (x, 0)
    return Complex(*(real(f, part, part_dtype(dtype)) for part in parts))


# By operator: what it does to Python's numbers, and the instructions for integers and floats.
ARITHMETIC: dict[str, tuple[Callable[[Any, Any], Any], str, str]] = {
    "+": (operator.add, "add", "fadd"),
    "-": (operator.sub, "sub", "fsub"),
    "*": (operator.mul, "mul", "fmul"),
    "&": (operator.and_, "and", ""),
    "|": (operator.or_, "or", ""),
    "^": (operator.xor, "xor", ""),
}
COMPARISONS: dict[str, tuple[Callable[[Any, Any], bool], str]] = {
    "==": (operator.eq, "eq"),
    "!=": (operator.ne, "ne"),
    "<": (operator.lt, "lt"),
    "<=": (operator.le, "le"),
    ">": (operator.gt, "gt"),
    ">=": (operator.ge, "ge"),
}


def instruction(f: Function, name: str, a: Scalar, b: Scalar, dtype: DType) -> Number:
    x, y = real(f, a, dtype), real(f, b, dtype)
    return Number(f.compute(f"{name} {x}, {y.ref}"), dtype)


def arithmetic(f: Function, symbol: str, a: Scalar, b: Scalar, may_wrap: bool = True) -> Scalar:
    dtype = common_dtype(a, b)
    if symbol == "/":
        return instruction(f, "fdiv", a, b, dtype if dtype.kind == "f" else FLOAT)
    if symbol in ("<<", ">>"):
        return instruction(f, "shl" if symbol == "<<" else "ashr", a, b, INT)
    fold, for_integers, for_floats = ARITHMETIC[symbol]
    if isinstance(a, int) and isinstance(b, int) and abs(folded := fold(a, b)) < 1 << 63:
        return folded  # type: ignore[no-any-return]
    if dtype.base.kind == "f":
        return instruction(f, for_floats + " contract" * dtype.ndim, a, b, dtype)
    if symbol in "+-*" and not may_wrap:
        for_integers += " nsw"
    return instruction(f, for_integers, a, b, dtype)


def compare(f: Function, symbol: str, a: Value, b: Value) -> Number | bool:
    fold, relation = COMPARISONS[symbol]
    if not isinstance(a, Number) and not isinstance(b, Number):
        return fold(a, b)
    dtype = common_dtype(a, b)
    if dtype.kind == "f":
        name = "fcmp une" if symbol == "!=" else f"fcmp o{relation}"
    elif symbol in ("==", "!="):
        name = f"icmp {relation}"
    else:
        name = f"icmp {'s' if dtype.kind == 'i' else 'u'}{relation}"
    return Number(instruction(f, name, a, b, dtype).ref, BOOL)


def select(f: Function, test: Scalar, a: Scalar, b: Scalar) -> Number | Complex:
    dtype = common_dtype(a, b)
    first, second, chosen = convert(f, a, dtype), convert(f, b, dtype), real(f, test, BOOL)
    parts = [
        Number(f.compute(f"select {chosen}, {x}, {y}"), x.dtype)
        for x, y in zip(leaves(f, first), leaves(f, second), strict=True)
    ]
    return rebuild(first, iter(parts))  # type: ignore[no-any-return]


def advance(f: Function, array: Pointer, count: Scalar) -> Number:
    """The address of an element."""
    element = f"[{array.dtype.itemsize} x i8]"
    place = f.compute(f"getelementptr inbounds {element}, {array.address}, {real(f, count, INT)}")
    return Number(place, ADDRESS)


def _places(f: Function, array: Pointer, index: Value) -> list[Number]:
    """The address of each part of an element."""
    position, *rest = index if isinstance(index, tuple) else (index,)
    for size, k in zip(array.row, rest, strict=False):
        position = arithmetic(f, "+", arithmetic(f, "*", position, size, False), k, False)
    first = advance(f, array, position)
    if array.dtype.kind != "c":
        return [first]
    return [first, advance(f, Pointer(first, part_dtype(array.dtype)), 1)]


def _stored_dtype(array: Pointer) -> DType:
    return np.dtype(np.uint8) if array.dtype == BOOL else part_dtype(array.dtype)


def _ending(array: Pointer) -> str:
    alignment = f", align {array.dtype.base.itemsize}" if array.dtype.shape else ""
    return f"{alignment} ; region {array.region}"


def load(f: Function, array: Pointer, index: Value) -> Number | Complex:
    stored = _stored_dtype(array)
    parts = [
        Number(f.compute(f"load {llvm_type(stored)}, {place}{_ending(array)}"), stored)
        for place in _places(f, array, index)
    ]
    return Complex(*parts) if len(parts) == 2 else real(f, parts[0], array.dtype)


def store(f: Function, array: Pointer, index: Value, value: Scalar) -> None:
    parts = leaves(f, convert(f, value, array.dtype))
    for part, place in zip(parts, _places(f, array, index), strict=True):
        f.do(f"store {real(f, part, _stored_dtype(array))}, {place}{_ending(array)}")


def leaves(f: Function, value: Value, constants: bool = True) -> list[Number]:
    """What of a value is in registers, with its Python numbers if `constants`."""
    if isinstance(value, Number):
        return [value]
    if isinstance(value, Complex):
        return [value.real, value.imag]
    if isinstance(value, Pointer):
        return [value.address, *leaves(f, value.row, constants)]
    if isinstance(value, tuple):
        return [leaf for item in value for leaf in leaves(f, item, constants)]
    if constants and isinstance(value, CONSTANTS):
        return leaves(f, convert(f, value, dtype_of(value)))
    return []


def rebuild(like: Value, parts: Iterator[Any], constants: bool = True) -> Value:
    """The inverse of `leaves`."""
    if isinstance(like, Complex) or (constants and isinstance(like, complex)):
        return Complex(next(parts), next(parts))
    if isinstance(like, Number) or (constants and isinstance(like, CONSTANTS)):
        return next(parts)
    if isinstance(like, Pointer):
        return Pointer(next(parts), like.dtype, rebuild(like.row, parts, constants), like.region)
    if isinstance(like, tuple):
        return tuple(rebuild(item, parts, constants) for item in like)
    return like


def to_word(f: Function, x: Number) -> Number:
    """A leaf in 64 bits, as it is passed to and from Python."""
    if x.dtype == ADDRESS:
        return Number(f.compute(f"ptrtoint {x} to i64"), INT)
    if x.dtype.kind == "f":
        return Number(f.compute(f"bitcast {real(f, x, FLOAT)} to i64"), INT)
    return real(f, x, INT)


def from_word(f: Function, word: Scalar, dtype: DType) -> Number:
    bits = real(f, word, INT)
    if dtype == ADDRESS:
        return Number(f.compute(f"inttoptr {bits} to ptr"), ADDRESS)
    if dtype.kind == "f":
        return real(f, Number(f.compute(f"bitcast {bits} to double"), FLOAT), dtype)
    return real(f, bits, dtype)
