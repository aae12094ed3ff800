"""Elementwise primitives: ufuncs, Python's operators on numbers, selection and casts."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.ir import Array, Op, Opaque, Var, array_type, sizes
from transpile.ir.types import ANY_ARRAY, BOOL, PYTHON_NUMBERS, promote, type_of_constant
from transpile.ops.registry import OPS, defines, method, primitive, static, unsupported
from transpile.ops.sampling import example

# For these ufuncs the op is Python's operator, so that two Python numbers give a Python number.
OPERATORS: dict[Any, Callable[..., Any]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.floor_divide: operator.floordiv,
    np.remainder: operator.mod,
    np.power: operator.pow,
    np.negative: operator.neg,
    np.absolute: abs,
    np.invert: operator.invert,
    np.bitwise_and: operator.and_,
    np.bitwise_or: operator.or_,
    np.bitwise_xor: operator.xor,
    np.left_shift: operator.lshift,
    np.right_shift: operator.rshift,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
}


def broadcast_rank(*args: Any) -> int | None:
    ranks = [array_type(arg).rank for arg in args]
    return None if None in ranks else max(rank or 0 for rank in ranks)


@cache
def _scalar_result(function: Callable[..., Any], *given: Any) -> tuple[Array, ...]:
    options = {}
    if isinstance(function, np.ufunc):  # computes nothing: some of SciPy's may never return
        options = {"where": False, "out": (None,) * function.nout}
    with np.errstate(all="ignore"):
        out = function(*(example(x) if isinstance(x, Array) else x for x in given), **options)
    found = map(type_of_constant, out if isinstance(out, tuple) else (out,))
    return tuple(kind if isinstance(kind, Array) else Array(None, 0) for kind in found)


def infer_with(function: Callable[..., Any], results: int = 1) -> Callable[..., Any]:
    """The `infer` rule of an elementwise function: its dtype on numbers, at the broadcast rank."""

    def infer(*args: Any) -> Any:
        rank, types = broadcast_rank(*args), [array_type(arg) for arg in args]
        if any(t.dtype is None for t in types):
            boolean = "?" if all(t[-1] == "?" for t in getattr(function, "types", "f")) else None
            found = [
                Array(np.dtype(bool) if boolean or function in _TESTS else None, rank)
            ] * results
        else:
            given: list[Any] = [Array(t.dtype, 0, t.weak) for t in types]
            if function is operator.pow and type(args[1]) is int and types[0].weak:
                given[1] = max(min(args[1], 1), -1)  # an int to a negative power is a float
            scalars = _scalar_result(function, *given)
            found = [Array(t.dtype, rank, t.weak and rank == 0) for t in scalars]
        return found[0] if results == 1 else tuple(found)

    return infer


_TESTS = {operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge}


def elementwise(name: str, function: Callable[..., Any], results: int = 1, **rules: Any) -> Op:
    rules.setdefault("infer", infer_with(function, results))
    return Op(name, function, elementwise=True, **rules)


def ufunc_op(ufunc: np.ufunc, module: str = "np") -> Op:
    """The op of a ufunc. It has no derivative until one is given."""
    if ufunc not in OPS:
        function = OPERATORS.get(ufunc, ufunc)
        op = elementwise(f"{module}.{ufunc.__name__}", function, ufunc.nout, ufunc=ufunc)
        primitive(op, ufunc)
    return OPS[ufunc]


for _ufunc in vars(np).values():
    if isinstance(_ufunc, np.ufunc) and _ufunc.signature is None:
        ufunc_op(_ufunc)

ADD, SUBTRACT, MULTIPLY, DIVIDE = (OPS[f] for f in (np.add, np.subtract, np.multiply, np.divide))
NEGATIVE, POWER, FLOOR_DIVIDE = OPS[np.negative], OPS[np.power], OPS[np.floor_divide]


def _on_sizes(function: Callable[..., Any]) -> Callable[..., Any]:
    def value(facts: Any, *args: Any) -> Any:
        values = [facts.value(arg) for arg in args]
        return None if any(v is None for v in values) else function(*values)

    return value


for _op in (ADD, SUBTRACT, MULTIPLY, NEGATIVE):
    _op.value = _on_sizes(_op)
FLOOR_DIVIDE.value = _on_sizes(sizes.floordiv)

# The functions of `math`, which take and return Python numbers, by the ufunc that each is like.
MATH_NAMES = {
    **{name: name for name in "exp exp2 expm1 log log2 log10 log1p sqrt cbrt fabs fmod".split()},
    **{name: name for name in "sin cos tan sinh cosh tanh hypot copysign degrees radians".split()},
    **{name: name for name in "floor ceil trunc isnan isinf isfinite".split()},
    **{f"a{name}": f"arc{name}" for name in "sin cos tan tan2 sinh cosh tanh".split()},
    "pow": "float_power",
}
MATH: dict[str, Op] = {}
for _name, _like in MATH_NAMES.items():
    _function = getattr(math, _name)
    _kind = (
        bool if _name.startswith("is") else int if _name in ("floor", "ceil", "trunc") else float
    )
    MATH[_name] = elementwise(
        f"math.{_name}",
        _function,
        infer=lambda *args, _kind=_kind: PYTHON_NUMBERS[_kind],
        ufunc=getattr(np, _like),
        on_python_numbers=True,
    )
    primitive(MATH[_name], _function)


@defines(math.log)
def math_log(x: Any, base: Any = None) -> Any:
    return MATH["log"](x) if base is None else MATH["log"](x) / MATH["log"](base)


@defines(math.hypot)
def math_hypot(first: Any, *rest: Any) -> Any:
    length = first if rest else MATH["fabs"](first)
    for x in rest:
        length = MATH["hypot"](length, x)
    return length


def _identity(g: Any, out: Any, x: Any, kind: Any) -> Any:
    return g  # the transforms cast each contribution to the dtype that it is for


def _same_value(facts: Any, x: Any, kind: Any) -> Any:
    narrow = isinstance(kind, np.dtype) and kind != np.int64
    return None if narrow else facts.value(x)


# cast(x, dtype): never a Python number. The dtype is a constant, or a variable from `DTYPE`.
CAST = elementwise(
    "rt.cast",
    rt.cast,
    infer=lambda x, dtype: Array(None if type(dtype) is Var else dtype, array_type(x).rank),
    shape=lambda facts, x, dtype: facts.shape(x),
    value=_same_value,
    jvp=(_identity,),
)
# in_place(result, target): what `target += ...` leaves, where it may be a number or an array.
IN_PLACE_RESULT = Op(
    "rt.in_place_result",
    rt.in_place_result,
    lambda result, target: ANY_ARRAY,
    linear=(0,),
    vjp=(lambda g, out, result, target: g,),
)
DTYPE = Op("np.result_type", np.result_type, lambda x: Opaque(np.dtype), constant=True)
# to_python(x, cls): `float(x)`, `int(x)`, `bool(x)` or `complex(x)`, for x of rank 0.
TO_PYTHON = elementwise(
    "to_python",
    lambda x, cls: cls(x),
    infer=lambda x, cls: PYTHON_NUMBERS[cls],
    shape=lambda facts, x, cls: (),
    value=_same_value,
    jvp=(_identity,),
)
NOT = elementwise("not", operator.not_, infer=lambda x: BOOL, ufunc=np.logical_not)


def _infer_where(test: Any, a: Any, b: Any) -> Array:
    types = array_type(a), array_type(b)
    dtype = promote(*types)
    if (
        dtype is not None and dtype.kind == "V"
    ):  # a Python float widens bfloat16 here, unlike in `+`
        dtype = np.where(True, *(example(Array(t.dtype, 0, t.weak)) for t in types)).dtype
    return Array(dtype, broadcast_rank(test, a, b))


WHERE = elementwise(
    "np.where",
    np.where,
    infer=_infer_where,
    jvp=(
        None,
        lambda g, out, test, a, b: np.where(test, g, 0),
        lambda g, out, test, a, b: np.where(test, 0, g),
    ),
    discards=(1, 2),
)


@defines(np.where)
def where(condition: Any, *sides: Any) -> Any:
    if len(sides) == 0:
        return np.nonzero(condition)
    x, y = sides
    return WHERE(np.asarray(condition, bool), operand(x), operand(y))


def operand(x: Any) -> Any:
    """A list or tuple as an array. Python numbers stay weak."""
    return np.asarray(x) if isinstance(x, list | tuple | range) else x


def _infer_either(a: Any, b: Any) -> Array:
    a, b = array_type(a), array_type(b)
    return Array(promote(a, b), 0, a.weak and b.weak)


def _size_max(a: Any, b: Any) -> Any:
    return sizes.clamp(a - b) + b


def _size_min(a: Any, b: Any) -> Any:
    return a if sizes.never_negative(b - a) else b if sizes.never_negative(a - b) else None


# The builtins on two numbers of one type. On a tie they give the first.
MAX = elementwise(
    "max",
    max,
    infer=_infer_either,
    value=_on_sizes(_size_max),
    partials=lambda a, b, out: (not b > a, b > a),
    discards=(0, 1),
    expand=lambda a, b: np.where(b > a, b, a),
)
MIN = elementwise(
    "min",
    min,
    infer=_infer_either,
    value=_on_sizes(_size_min),
    partials=lambda a, b, out: (not b < a, b < a),
    discards=(0, 1),
    expand=lambda a, b: np.where(b < a, b, a),
)


def _from_parts(real: Any, imag: Any) -> Any:
    """`real + 1j * imag` would lose the sign of a zero, which picks the side of a branch cut.

    It would also have no real part where `imag` is not finite.
    """
    below, is_finite = np.signbit(imag), np.isfinite(imag)
    height = np.where(is_finite, np.where(below, -imag, imag), 0)
    far = np.where(np.isnan(imag), complex(-0.0, np.nan), complex(-0.0, np.inf))
    above = real + np.where(is_finite, complex(-0.0, 1) * height, far)
    return np.where(below, np.conj(above), above)


# The builtin, on two Python floats.
COMPLEX = elementwise(
    "complex",
    complex,
    infer=lambda a, b: PYTHON_NUMBERS[complex],
    partials=lambda a, b, out: (1, 1j),
    expand=_from_parts,
)

# A product and a quotient in which an exact zero wins over an infinity or a NaN.
TIMES: Op = elementwise(
    "rt.times",
    rt.times,
    infer=infer_with(np.multiply),
    jvp=(lambda g, out, a, b: TIMES(g, b), lambda g, out, a, b: TIMES(g, a)),
    discards=(0, 1),
    expand=lambda a, b: np.where((a == 0) | (b == 0), 0, a * b),
)
OVER: Op = elementwise(
    "rt.over",
    rt.over,
    infer=infer_with(np.divide),
    jvp=(lambda g, out, a, b: OVER(g, b), lambda g, out, a, b: -OVER(TIMES(g, out), b)),
    discards=(1,),
    expand=lambda a, b: np.where(a == 0, 0, np.divide(a, b)),
)
# A rule's test for a special case. Were it false, the rule would give the same or divide by zero,
# so plain code may leave the case out (`backend/python/guards.py`).
AT_POLE = elementwise(
    "at_pole", lambda test: test, infer=array_type, constant=True, expand=lambda test: test
)

REAL = elementwise("np.real", np.real, partials=lambda z, out: (1,))
IMAG = elementwise("np.imag", np.imag, partials=lambda z, out: (-1j,))


@defines(np.real, aliasing=True)
def real(val: Any) -> Any:
    val = operand(val)
    return REAL(val) if np.iscomplexobj(val) else val


@defines(np.imag, aliasing=True)
def imag(val: Any) -> Any:
    return IMAG(operand(val))


REAL.view = IMAG.view = True
REAL.put = lambda z, new: new + 1j * IMAG(z)
IMAG.put = lambda z, new: REAL(z) + 1j * new


@method("astype")
def astype(
    a: Any,
    dtype: Any,
    order: Any = "K",
    casting: Any = "unsafe",
    subok: Any = True,
    copy: Any = True,
) -> Any:
    if static(casting) != "unsafe" and not np.can_cast(a.dtype, dtype, casting):
        raise TypeError("Cannot cast array data according to the rule 'safe'")
    if static(order) not in "KC":
        unsupported("astype is supported only in order 'K' or 'C'.")
    if not static(copy) and a.dtype == np.dtype(dtype):
        return a
    return CAST(a, np.dtype(dtype))
