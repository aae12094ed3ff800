"""Sparse matrices: SciPy's own while nothing varying reaches them, and else stand-ins."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from transpile.frontend import arrays, calls, kept, objects, opaque, ranks
from transpile.frontend.machine import Machine, Refusal, Thrown
from transpile.frontend.values import (
    Cell,
    Choice,
    Columns,
    External,
    Keywords,
    Ref,
    Value,
    decompose,
    is_array,
    is_cell,
    is_lazy,
    is_opaque,
)
from transpile.ir import Array, Opaque, Type, Var
from transpile.ir.types import ANY_ARRAY, OBJECT
from transpile.ops import python, registry

WRITTEN = "sparse matrix is written to"  # the strategy under which a line makes stand-ins
EXPOSED = "sparse matrices meet unknown code"  # under which making or reading one is an effect
FARTHEST = 8  # steps back from a value, in search of a `np.matrix`
PRODUCTS = ("__matmul__", "__rmatmul__", "__mul__", "__rmul__", "dot")


def role(value: Value) -> str | None:
    """What this stands in for, if it is a stand-in."""
    return registry.SPARSE_STAND_INS.get(value.cls) if is_cell(value, "object") else None


def is_real(value: Value) -> bool:
    """Whether this is known to be one of SciPy's sparse matrices."""
    cls = type(value.real) if type(value) is External else _class_of_variable(value)
    return cls is not None and any(c.__name__ in ("sparray", "spmatrix") for c in cls.__mro__)


def _class_of_variable(value: Value) -> Any:
    return getattr(value.type, "cls", None) if type(value) is Var else None


def is_vague(value: Value) -> bool:
    """Whether this is a sparse matrix whose format is known only at run time."""
    cls = _class_of_variable(value)
    return bool(role(value)) or (cls is not None and cls.__name__ in ("sparray", "spmatrix"))


def _varies(m: Machine, value: Value) -> bool:
    value = m.force(value)
    if type(value) is Var:
        return not value.fixed
    if type(value) is Ref:
        return _varies(m, (m.get(value.cell), value.path))
    if type(value) is Cell:
        return bool(role(value)) or _varies(m, m.get(value))
    if type(value) is Columns:
        return _varies(m, value.pattern)
    if type(value) is Choice:
        return _varies(m, m.resolve(value))
    if getattr(value, "cls", None) in registry.SPARSE_STAND_INS:
        return True
    parts = decompose(value)
    return parts is not None and any(_varies(m, part) for part in parts[1])


def _type(m: Machine, value: Value) -> Type:
    """The type of what SciPy returns, where its definition gives this."""
    if is_array(value):
        return Array(arrays.type_of(value).dtype, arrays.type_of(value).rank)
    if role(value) == "dense":
        return Opaque(np.matrix, arrays.type_of(objects.get(m, value, "A")).dtype)
    if role(value) != "sparse" or type(is_new := objects.get(m, value, "_is_array")) is not bool:
        return OBJECT
    from transpile.ops.sparse_ops import SETTLED, sparray, spmatrix

    dtype, base = objects.get(m, value, "dtype"), sparray if is_new else spmatrix
    return Opaque(
        base if m.strategies[EXPOSED] else SETTLED[base], None if type(dtype) is Var else dtype
    )


def call(m: Machine, function: Value, definition: Any, args: Any, kwargs: Keywords) -> Value:
    """A function or a method, by its definition if anything varies and else as it is written."""
    if m.in_library or _varies(m, (*args, *kwargs.values())):
        by_rank = not any(is_opaque(a) and a.type == OBJECT for a in args)  # it may be sparse
        return ranks.call(m, definition, args, kwargs, by_rank)
    name = function.parts[1] if is_lazy(function, "method") else ""
    rollback = m.checkpoint()
    kind: Type = OBJECT
    try:
        result = calls.call(m, definition, args, kwargs)
        if role(result) == "factors" or (name in PRODUCTS and is_array(result)):
            return result
        if role(result) == "sparse" and (m.tried(WRITTEN, m.origin) or m.tried(WRITTEN, None)):
            return result
        kind = _type(m, result)
    except (Refusal, Thrown):
        pass
    rollback()
    if name.startswith("__"):
        plain = name.strip("_")
        function = getattr(operator, plain, None) or getattr(operator, plain[1:])
        args = args if hasattr(operator, plain) else args[::-1]
    args = args[1:] if is_lazy(function, "method") else args
    op = python.EFFECT if m.strategies[EXPOSED] or kind == OBJECT else python.CALL
    m.made_sparse |= op is python.CALL and isinstance(kind, Opaque)
    return kept.typed(m, op, function, args, kwargs, kind)


def without_matrix(m: Machine, value: Value) -> Value:
    """The value as a plain array, if it is a `np.matrix` or is computed from one."""
    if role(value) == "dense":
        return objects.get(m, value, "A")
    if _class_of_variable(value) is np.matrix:
        return kept.typed(m, python.EFFECT, np.array, [value], {}, Array(value.type.holds, 2))
    return (
        kept.typed(m, python.EFFECT, np.array, [value], {}, ANY_ARRAY)
        if _from_matrix(m, value)
        else value
    )


def _from_matrix(m: Machine, value: Value) -> bool:
    sources = {value} if is_opaque(value) else set()
    for _ in range(FARTHEST):
        sources = {v for s in sources if s in m.definers for v in m.definers[s].operands}
        sources = set(filter(is_opaque, sources))
        if np.matrix in map(_class_of_variable, sources):
            return True
    return False


def in_place(m: Machine, name: str, a: Value, b: Value) -> Value:
    """`a += b` and the like, where `a` is one of SciPy's matrices."""
    if _varies(m, b):
        _make_stand_in(m, a)
        if name in ("add", "sub") and getattr(objects.real_of(a), "format", "lil") != "lil":
            return objects.overloaded(m, name, a, b)
    rollback = m.checkpoint()
    kind: Type = OBJECT
    if type(result := objects.overloaded(m, name, a, b)) is Var and is_real(result):
        same = result.type == getattr(a, "type", None)
        kind = result.type if same else Opaque(result.type.cls)  # type: ignore[union-attr]
    rollback()
    operands = [opaque.reify(m, a), opaque.reify(m, b)]
    before_write(m, a, [b])
    return opaque.call(m, python.UNKNOWN, getattr(operator, f"i{name}"), operands, kind)


def _make_stand_in(m: Machine, matrix: Value) -> None:
    """Start again, with stand-ins for a matrix and for those that it may share its values with."""
    if type(matrix) is Var and is_vague(matrix):
        node = m.definers.get(matrix)
        for source in node.operands if node else ():
            _make_stand_in(m, source)
        m.retry((WRITTEN, node.origin if node else None))


def before_write(m: Machine, target: Value, values: Sequence[Value]) -> None:
    """Unknown code is about to put values into a target, which may be part of a sparse matrix."""
    if is_lazy(target, "method"):
        target = target.parts[0]
    while type(target) is Var and not is_real(target) and target in m.definers:
        node = m.definers[target]
        if node.op not in python.CALLS or getattr(node.args[0], "path", "") != "getattr":
            return
        target = node.args[1]
    if is_real(target) and _varies(m, tuple(values)):
        _make_stand_in(m, target)
        m.refuse(
            "a value that varies is written to a sparse matrix that is an argument or a global.",
            "Change a copy that the function makes.",
        )
