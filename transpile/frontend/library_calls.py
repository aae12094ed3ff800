"""Calls of library functions and methods, by what `transpile.ops` and the prelude say of them."""

from __future__ import annotations

import types
from collections.abc import Sequence
from typing import Any

import numpy as np

from transpile.errors import Problem
from transpile.frontend import (
    arrays,
    builtins,
    calls,
    dtypes,
    functions,
    instances,
    kept,
    libraries,
    objects,
    opaque,
    operators,
    prelude,
    ranks,
    sparse,
    static,
)
from transpile.frontend.intrinsics import INTRINSICS
from transpile.frontend.machine import Machine, Refusal
from transpile.frontend.values import (
    Cell,
    Keywords,
    Lazy,
    Record,
    Ref,
    Stream,
    Value,
    is_array,
    is_cell,
    is_constant,
    is_number,
)
from transpile.ir import Operand, Var
from transpile.ir.types import is_numeric
from transpile.ops import families, python, registry
from transpile.ops.elementwise import OPERATORS, ufunc_op
from transpile.ops.shapes import DIM

CREATORS = (
    np.array,
    np.empty,
    np.full,
    np.ones,
    np.zeros,
    np.empty_like,
    np.full_like,
    np.ones_like,
    np.zeros_like,
)
# They give the same for a `np.matrix` as for a plain array, as their first argument.
AS_ARRAYS = (
    *(np.array, np.asarray, np.ravel, np.diag, np.trace),
    *(np.linalg.det, np.linalg.eigvalsh, np.linalg.slogdet, np.linalg.solve),
)
LONGEST_DEFINITION = 5  # nodes; a longer one is not written out where nothing needs it


def call_method(m: Machine, method: Lazy, args: Any, kwargs: Keywords) -> Value:
    owner, name = method.parts
    if is_array(owner):
        families.load_named(name)
        definition = prelude.ARRAY.get(name) or registry.METHODS.get(name)
        if definition is not None:
            return _defined(m, method, definition, [owner, *args], kwargs, aliasing=True)
        function = getattr(np, name, None)
        if callable(function) and (name == "put" or name not in libraries.IMPURE):
            return calls.call(m, function, [owner, *args], kwargs)
    elif owner is dict and name == "fromkeys":
        return calls.call(m, dict.fromkeys, args, kwargs)
    elif is_constant(owner):
        try:
            given = [static.evaluate(m, a) for a in args if is_constant(a) or type(a) is not Var]
            if (
                len(given) == len(args)
                and all(map(is_constant, kwargs.values()))
                and libraries.is_pure(getattr(owner, name), kwargs)
                and isinstance(owner, str | bytes | frozenset | np.dtype)
            ):
                return calls.fold(m, getattr(owner, name), given, kwargs)
        except (static.NotStatic, Refusal):
            pass
    return kept.keep(m, method, args, kwargs)


def defined_method(
    m: Machine, definition: Any, name: str, owner: Value, /, *args: Value, **kwargs: Value
) -> Value:
    return _defined(m, Lazy("method", (owner, name)), definition, [owner, *args], kwargs)


def ufunc_method(m: Machine, ufunc: np.ufunc, name: str, /, *args: Value, **kwargs: Value) -> Value:
    method = Lazy("method", (ufunc, name))
    return _defined(m, method, registry.UFUNC_METHODS[name], [ufunc, *args], kwargs, name == "at")


def _operand(m: Machine, value: Value) -> Operand:
    """For a helper that only looks at types, a list may keep its length open."""
    value = m.resolve(value)
    try:
        return arrays.to_operand(m, value)
    except Refusal:
        if not is_cell(value, "list"):
            raise
        return opaque.reify(m, value)


def call_function(m: Machine, function: Any, args: Sequence[Value], kwargs: Keywords) -> Value:
    if isinstance(function, types.FunctionType) and libraries.package_of(function) == "transpile":
        if function in registry.COMPILE_TIME:
            return calls.fold(
                m,
                function,
                [static.static(m, a) for a in args],
                {k: static.static(m, v) for k, v in kwargs.items()},
            )
        if function in registry.ON_OPERANDS:
            return calls.fold(m, function, [_operand(m, arg) for arg in args])
        if function not in INTRINSICS:
            return functions.enter(m, functions.closure_of(m, function), args, kwargs)
    args, kwargs = [m.resolve(a) for a in args], {k: m.resolve(v) for k, v in kwargs.items()}
    libraries.load_rules(function)
    if type(function).__hash__ is None:
        return kept.keep(m, function, args, kwargs)
    if args and not m.in_library and function in AS_ARRAYS:
        args[0] = sparse.without_matrix(m, args[0])
    if function in INTRINSICS:
        return _or_keep(
            m,
            function,
            args,
            kwargs,
            lambda: calls.call_intrinsic(m, INTRINSICS[function], args, kwargs),
        )
    if function in prelude.FUNCTIONS:
        return _or_keep(
            m,
            function,
            args,
            kwargs,
            lambda: calls.call(m, prelude.FUNCTIONS[function], args, kwargs),
        )
    if function in registry.DEFINITIONS:
        return _defined(
            m, function, registry.DEFINITIONS[function], args, kwargs, function in registry.ALIASING
        )
    if isinstance(function, np.ufunc) and function.signature is None:
        return _or_keep(m, function, args, kwargs, lambda: _ufunc(m, function, args, kwargs))
    if function in registry.OPS:
        op = registry.OPS[function]
        if op.name.startswith("math."):
            args = [builtins.scalar(m, a) for a in args]
        return arrays.apply(m, op, *args, **kwargs)
    if (method := objects.library_method(m, function, "__call__")) is not None:
        return calls.call(m, method, args, kwargs)
    if isinstance(function, type):
        if issubclass(function, BaseException):
            return instances.make_exception(m, function, args, kwargs)
        if (
            issubclass(function, np.generic)
            and not issubclass(function, np.character)
            and len(args) == 1
        ):
            return arrays.asarray(m, args[0], np.dtype(function))
        if instances.can_instantiate(function):
            return instances.instantiate(m, function, args, kwargs)
    if libraries.is_pure(function, kwargs) and all(map(is_constant, (*args, *kwargs.values()))):
        if libraries.package_of(function) not in ("numpy", "scipy") or function in dtypes.FOLDED:
            return calls.fold(m, function, args, kwargs)
    return kept.keep(m, function, args, kwargs)


def _or_keep(m: Machine, function: Value, args: Any, kwargs: Keywords, attempt: Any) -> Value:
    rollback = m.checkpoint()
    try:
        return attempt()
    except Refusal as refusal:
        if function in (eval, exec, globals):  # as written, these would see the generated code
            raise
        if refusal.final or libraries.package_of(function) in libraries.OURS or m.inputs is None:
            raise
        if any(type(a) is Stream or type(a) is Cell for a in args) and libraries.package_of(
            function
        ) in ("builtins", "collections"):
            raise
        rollback()
        varies = any(operators.varies(m, a) for a in args)
        if varies and m.loop_began and not m.in_library and not m.tried("as written", m.site):
            m.resorts.append(("as written", m.site))
            raise  # unrolling the loop may make constants of the other arguments
        name = opaque.describe(m, function)
        problems = tuple(
            Problem(p.origin, p.reason if name in p.reason else f"in {name}, {p.reason}", p.remedy)
            for p in refusal.problems
        )
        try:
            return kept.keep(m, function, args, kwargs, problems)
        except Refusal:
            raise refusal from None


def _defined(
    m: Machine,
    function: Value,
    definition: Any,
    args: Any,
    kwargs: Keywords,
    aliasing: bool = False,
) -> Value:
    """A library function, by its definition in simpler ones."""
    given = args[1:] if type(function) is Lazy else args

    def attempt() -> Value:
        if any(a is object or a is str for a in args) or _holds_no_numbers(kwargs.get("dtype")):
            m.refuse("an array of objects or text has no derivative.", "Use a list.")
        if definition in registry.ON_SPARSE and "out" not in kwargs:
            return sparse.call(m, function, definition, args, kwargs)
        keywords = dict(kwargs)
        out = keywords.pop("out", None)
        rollback, count = m.checkpoint(), len(m.nodes)
        result = ranks.call(m, definition, args, keywords, not aliasing)
        if not aliasing:
            layout = arrays.common_layout([arrays.layout_of(a) for a in (*args, result)])
            result = _renewed(m, result, layout)
            # CuPy's `r_` and `c_` do less than NumPy's, and a subscript reads badly as a call.
            subscript = type(function) is Lazy and function.parts[1] == "__getitem__"
            if not subscript and _better_as_written(m, m.nodes[count:], result, given):
                kind = arrays.type_of(result)
                rollback()
                operands = [opaque.reify(m, a) for a in given]
                named = {key: opaque.reify(m, value) for key, value in keywords.items()}
                result = arrays.wrap(
                    m, opaque.call(m, python.CALL, function, operands, kind, named), layout
                )
        if out is None:
            return arrays.fresh(m, result) if _is_new_array(m, function, result) else result
        return arrays.assign_result(m, out[0] if type(out) is tuple else out, result, "out")

    return _or_keep(m, function, given, kwargs, attempt)


def _is_new_array(m: Machine, function: Value, result: Value) -> bool:
    """Whether a number stands for an array of rank 0, which the user may write to."""
    return is_number(result) and not m.in_library and any(function is f for f in CREATORS)


def _holds_no_numbers(dtype: Value) -> bool:
    try:
        return is_cell(dtype, "list") or (is_constant(dtype) and not is_numeric(np.dtype(dtype)))
    except TypeError:
        return False


def _renewed(m: Machine, value: Value, layout: Any) -> Value:
    if type(value) is Ref:
        return arrays.wrap(m, arrays.read(m, value), layout)
    if type(value) is Record:
        return Record(value.cls, _renewed(m, value.items, layout))
    return tuple(_renewed(m, v, layout) for v in value) if type(value) is tuple else value


def _better_as_written(m: Machine, nodes: Any, result: Value, args: Any) -> bool:
    """Whether a definition is long, and no transform will need to see inside it."""
    if m.in_library or m.native or type(result) not in (Ref, Var) or not is_array(result):
        return False
    if sum(5 if n.blocks else n.op is not DIM for n in nodes) <= LONGEST_DEFINITION:
        return False
    made = {v for node in nodes for v in node.results}
    plain = all(
        is_array(a) or is_constant(a) or type(a) is tuple or is_cell(a, "list") for a in args
    )
    return plain and all(v.fixed for node in nodes for v in node.reads if v not in made)


def _ufunc(m: Machine, ufunc: np.ufunc, args: Any, kwargs: Keywords) -> Value:
    op = ufunc_op(ufunc, "np" if libraries.package_of(ufunc) == "numpy" else "special")
    if ufunc not in registry.OPS or libraries.find_name(ufunc) is None:
        m.refuse(f"the ufunc {ufunc.__name__} is not known.", "Give it a rule with tp.custom_jvp.")
    keywords = dict(kwargs)
    out, where, dtype = (
        keywords.pop("out", None),
        keywords.pop("where", True),
        keywords.pop("dtype", None),
    )
    outs = list(args[ufunc.nin :]) or (
        list(out) if type(out) is tuple else [out] * (out is not None)
    )
    if keywords or len(args) < ufunc.nin:
        m.refuse(f"the keyword {', '.join(keywords)} is not supported.", "Leave it out.")
    operands = [arrays.as_operand(m, a) for a in args[: ufunc.nin]]
    if dtype is not None:
        operands = [arrays.asarray(m, a, calls.call(m, np.dtype, [dtype])) for a in operands]
    if ufunc in OPERATORS and all(arrays.type_of(a).weak for a in operands):
        operands[0] = arrays.asarray(m, operands[0])
    if where is not True:
        operands = [calls.call(m, prelude.harmless, [where, a]) for a in operands]
    result = arrays.apply(m, op, *operands)
    results = list(result) if ufunc.nout > 1 else [result]
    for k, target in enumerate(outs):
        if target is not None:
            chosen = (
                results[k]
                if where is True
                else calls.call(m, np.where, [where, results[k], target])
            )
            results[k] = arrays.assign_result(m, target, chosen, ufunc.__name__)
    return tuple(results) if ufunc.nout > 1 else results[0]
