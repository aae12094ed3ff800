"""What is known of a value before any data is seen: its kind, dtype and rank."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Array:
    """A number or an array. `None` stands for a dtype or rank that is known only at run time."""

    dtype: np.dtype[Any] | None
    rank: int | None
    weak: bool = False  # a Python number, which takes the dtype of the array that it meets

    @property
    def kind(self) -> str:
        """One of "b", "i", "f" and "c", or "?"."""
        return kind_of(self.dtype)

    def has(self, dtype: Any) -> bool:
        """Whether it surely has this dtype. With `==`, NumPy takes `None` for float64."""
        return self.dtype is not None and dtype is not None and self.dtype == dtype

    def __eq__(self, other: object) -> bool:
        return (
            type(other) is Array
            and (self.rank, self.weak) == (other.rank, other.weak)
            and (self.dtype is other.dtype or self.has(other.dtype))
        )

    def __hash__(self) -> int:
        return hash((self.dtype, self.rank, self.weak))

    def __str__(self) -> str:
        if self.weak:
            return {"b": "bool", "i": "int", "f": "float", "c": "complex"}.get(self.kind, "number")
        rank = "..." if self.rank is None else ", ".join(":" * self.rank)
        return f"{self.dtype or '?'}[{rank}]"


@dataclass(frozen=True)
class ListOf:
    """A list of any length, whose items have one type and may differ in size."""

    item: Type

    def __str__(self) -> str:
        return f"list[{self.item}]"


@dataclass(frozen=True)
class Opaque:
    """Any other Python object. Only Python calls can do anything with it."""

    cls: type | None = None
    holds: np.dtype[Any] | None = None  # the dtype of its elements, if it is like an array

    def __str__(self) -> str:
        return self.cls.__name__ if self.cls else "object"


Type = Array | ListOf | Opaque

BOOL = Array(np.dtype(bool), 0, weak=True)
INT = Array(np.dtype(np.int64), 0, weak=True)
FLOAT = Array(np.dtype(np.float64), 0, weak=True)
COMPLEX = Array(np.dtype(np.complex128), 0, weak=True)
ANY_ARRAY = Array(None, None)
OBJECT = Opaque()
PYTHON_NUMBERS: dict[type, Array] = {bool: BOOL, int: INT, float: FLOAT, complex: COMPLEX}
ZEROS: dict[str, Any] = {"b": False, "i": 0, "f": 0.0, "c": 0j}


def kind_of(dtype: np.dtype[Any] | None) -> str:
    if dtype is None:
        return "?"
    if dtype.kind == "V" and dtype.name == "bfloat16":
        return "f"
    return "i" if dtype.kind == "u" else dtype.kind


def is_numeric(dtype: np.dtype[Any]) -> bool:
    return kind_of(dtype) in "bifc"


def type_of_constant(value: Any) -> Type:
    if type(value) in PYTHON_NUMBERS:
        return PYTHON_NUMBERS[type(value)]
    is_plain = type(value) is np.ndarray or isinstance(value, np.generic)
    if is_plain and is_numeric(value.dtype):
        return Array(value.dtype, value.ndim)
    return Opaque(type(value))


def as_fraction(x: Any) -> tuple[int, int] | None:
    """The quotient of small integers that a float is, exactly. It is printed as that."""
    if type(x) is not float or not 1e-6 < abs(x) < 1e6:
        return None
    above, below = Fraction(x).limit_denominator(10**6).as_integer_ratio()
    return (above, below) if above / below == x else None


def can_vary(kind: Type) -> bool:
    """Whether a value of this type may have a derivative."""
    if isinstance(kind, ListOf):
        return can_vary(kind.item)
    return isinstance(kind, Opaque) or kind.kind in "fc?"


def promote(*types: Array) -> np.dtype[Any] | None:
    """The dtype that NumPy gives to a sum of these."""
    if any(t.dtype is None for t in types):
        return None
    parts: list[Any] = [ZEROS[t.kind] if t.weak else t.dtype for t in types]
    try:
        return np.result_type(*parts)
    except TypeError:  # bfloat16 promotes in arithmetic only
        parts = [np.zeros((), p) if isinstance(p, np.dtype) else p for p in parts]
        return np.asarray(sum(parts[1:], parts[0])).dtype


def join(a: Type, b: Type) -> Type | None:
    """The type of a variable that holds either, or `None` if they are too unlike."""
    if a == b:
        return a
    if isinstance(a, Array) and isinstance(b, Array):
        if a.rank != b.rank and a.rank is not None and b.rank is not None:
            return None
        return Array(promote(a, b), a.rank if a.rank == b.rank else None, a.weak and b.weak)
    if isinstance(a, ListOf) and isinstance(b, ListOf):
        if BOOL in (a.item, b.item) and Opaque in (type(a.item), type(b.item)):
            return ListOf(OBJECT)  # a row that begins empty has the narrowest type
        item = join(a.item, b.item)
        return item and ListOf(item)
    if isinstance(a, Opaque) and isinstance(b, Opaque):
        return Opaque(a.cls if a.cls is b.cls else None)
    return None
