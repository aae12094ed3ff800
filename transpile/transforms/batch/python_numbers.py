"""Checks for where Python numbers raise, and the arrays that stand for them would not."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from transpile.errors import TranspileError
from transpile.ir import Node, Op, array_type
from transpile.ops.elementwise import MATH, TO_PYTHON
from transpile.ops.registry import OPS
from transpile.transforms.batch.lanes import Batched, Value
from transpile.transforms.batch.plan import DIVISIONS

if TYPE_CHECKING:
    from transpile.transforms.batch.batcher import Batcher

LARGEST = 2**63 - 1  # of the integers in a batch


def _divisor(a: Any, b: Any) -> None:
    if np.any(b == 0):
        raise ZeroDivisionError("division by zero")


def _power(a: Any, b: Any) -> None:
    if np.any((a == 0) & (b < 0)):
        raise ZeroDivisionError("zero cannot be raised to a negative power")


def _real_power(a: Any, b: Any) -> None:
    if np.any((a < 0) & (a > -np.inf) & (b > np.floor(b))):
        raise TranspileError(
            "a negative Python float to a fractional power is complex, which under vmap it cannot "
            "be for only some examples.\nWrite complex(x) ** y, or abs(x) ** y."
        )


def _power_range(a: Any, b: Any) -> None:
    finite = np.isfinite(a) & np.isfinite(b) & (a != 0)
    _range(np.log2(np.abs(np.where(finite, a, 1))) * np.where(finite, b, 0), 1024)


def _constant_power_range(a: Any, b: Any) -> None:
    _range(np.abs(a), 2.0 ** (1024 / b))


def _math_pow(a: Any, b: Any) -> None:
    _domain(((a == 0) & (b < 0) & (b > -np.inf)) | ((a < 0) & (a > -np.inf) & (b > np.floor(b))))
    _power_range(a, b)


def _range(x: Any, limit: float) -> None:
    if np.any((x >= limit) & (x < np.inf)):
        raise OverflowError("math range error")


def _shift(a: Any, b: Any) -> None:
    if np.any(b < 0):
        raise ValueError("negative shift count")


def _domain(outside: Any) -> None:
    if np.any(outside):
        raise ValueError("math domain error")


def _finite(x: Any, cls: Any = int) -> None:
    if not np.all(np.abs(x) < np.float64(2.0**63)):
        if np.any(np.isnan(x)):
            raise ValueError("cannot convert float NaN to integer")
        raise OverflowError("cannot convert a float this large to an integer under vmap")


def _signed(x: Any, cls: Any) -> None:
    if np.any(x > LARGEST):
        raise OverflowError("cannot convert an integer this large to Python's under vmap")


def _within(x: Any, low: int, high: int) -> None:
    if np.any((x < low) | (x > high)):
        raise OverflowError("a Python integer is out of bounds for its dtype")


def check_conversion(b: Batcher, number: Value, dtype: Any) -> None:
    """Write the test that NumPy makes where it gives a single number of Python's a dtype."""
    if not isinstance(number, Batched) or dtype is None or not getattr(number.type, "weak", False):
        return
    if number.type.kind == "i" and dtype.kind in "iu":
        _check_range(b, number, dtype)


def check_store(b: Batcher, node: Node) -> None:
    """The same where a number is written to an array. A NaN or an infinity is no integer."""
    whole, number = array_type(node.args[0]), b.get(node.args[2])
    if node.origin.backward or not isinstance(number, Batched) or array_type(node.args[2]).rank:
        return
    if whole.kind == "i" and number.type.kind == "f":
        b.inline(_finite, b.array(number))
    elif whole.kind == "i" and number.type.kind == "i":
        _check_range(b, number, whole.dtype)
    else:
        check_conversion(b, number, whole.dtype)


def _check_range(b: Batcher, number: Batched, dtype: Any) -> None:
    if not np.can_cast(number.type.dtype, dtype):
        limits = np.iinfo(dtype)
        b.inline(_within, b.array(number), int(limits.min), min(int(limits.max), LARGEST))


# The least numbers whose `exp` and `cosh` overflow.
EXP_LIMIT, COSH_LIMIT = 709.7827128933841, 710.475860073944
DOMAINS: dict[Op, Callable[..., None]] = {
    MATH["sqrt"]: lambda x: _domain(x < 0),
    **{MATH[name]: lambda x: _domain(x <= 0) for name in ("log", "log2", "log10")},
    MATH["log1p"]: lambda x: _domain(x <= -1),
    **{MATH[name]: lambda x: _domain(np.abs(x) > 1) for name in ("asin", "acos")},
    MATH["acosh"]: lambda x: _domain(x < 1),
    MATH["atanh"]: lambda x: _domain(np.abs(x) >= 1),
    **{MATH[name]: lambda x: _domain(np.isinf(x)) for name in ("sin", "cos", "tan")},
    MATH["fmod"]: lambda x, y: _domain((np.isinf(x) | (y == 0)) & ~np.isnan(x + y)),
    **{MATH[name]: lambda x: _range(x, EXP_LIMIT) for name in ("exp", "expm1")},
    **{MATH[name]: lambda x: _range(np.abs(x), COSH_LIMIT) for name in ("sinh", "cosh")},
    MATH["exp2"]: lambda x: _range(x, 1024),
    MATH["pow"]: _math_pow,
}


def check(b: Batcher, node: Node) -> None:
    """Write the tests that make an elementwise node fail as it would for one example."""
    if not node.origin.backward and array_type(node.result).weak:
        for rule in _rules(node):
            b.inline(rule, *(b.per_lane(b.get(arg)) for arg in node.args))


def _rules(node: Node) -> Iterator[Callable[..., None]]:
    op, kind = node.op, array_type(node.result).kind
    first, last = (x if type(x) in (int, float) else None for x in (node.args[0], node.args[-1]))
    if op in DOMAINS:
        yield DOMAINS[op]
    elif op in DIVISIONS and not last:
        yield _divisor
    elif op in (OPS[np.left_shift], OPS[np.right_shift]) and last is None:
        yield _shift
    elif op is OPS[np.power]:
        if not any(x is not None and x > 0 for x in (first, last)):
            yield _power
        is_whole = array_type(node.args[1]).kind in "bi" or (last is not None and last % 1 == 0)
        if kind == "f" and not is_whole and (first is None or first < 0):
            yield _real_power
        if kind == "f" and (last is None or last < -1):
            yield _power_range
        elif kind == "f" and last is not None and last > 1:
            yield _constant_power_range
    elif op is TO_PYTHON and kind == "i" and array_type(node.args[0]).has(np.uint64):
        yield _signed
    elif kind == "i" and array_type(node.args[0]).kind == "f":
        if op is TO_PYTHON or op.on_python_numbers:
            yield _finite
