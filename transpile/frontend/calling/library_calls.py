"""Calls of library functions and methods, by what `transpile.ops` and the prelude say of them."""

from __future__ import annotations

import re
import types
from collections.abc import Sequence
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.devices import runs_on_device
from transpile.errors import Problem
from transpile.frontend import prelude
from transpile.frontend.calling import (
    arguments,
    calls,
    functions,
    library_values,
    memoised,
    ranks,
    reading,
)
from transpile.frontend.classes import formatting, instances, objects, subclasses
from transpile.frontend.model import (
    arrays,
    builtins,
    containers,
    deferred,
    dtypes,
    labelled,
    operators,
    static,
    strings,
    writes,
)
from transpile.frontend.outside import identities, opaque, purity, unknown_calls
from transpile.frontend.state import libraries
from transpile.frontend.state.intrinsics import INTRINSICS
from transpile.frontend.state.machine import Machine, Refusal
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import (
    Cell,
    External,
    Intrinsic,
    Keywords,
    Lazy,
    Partial,
    Record,
    Ref,
    Stream,
    Value,
    is_array,
    is_cell,
    is_constant,
    is_number,
    is_opaque,
    opaque_class,
)
from transpile.ir import Opaque, Operand, Var
from transpile.ir.types import OBJECT, is_numeric
from transpile.limits import LONGEST_DEFINITION
from transpile.ops import families, python, registry
from transpile.ops.elementwise import OPERATORS, ufunc_op
from transpile.ops.shapes import DIM

# Where these give a result of rank 0, it is an array and not a number.
CREATORS = (
    *(np.asarray, np.asanyarray, np.broadcast_to, np.piecewise, np.reshape, np.select, np.where),
    *(np.squeeze, np.tensordot),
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
ALWAYS_PLAIN = (  # whatever they are given, they make a plain array
    *(np.arange, np.array, np.asarray, np.ascontiguousarray),
    *(np.empty, np.eye, np.full, np.linspace, np.ones, np.zeros),
)
CONVERTING = (np.array, np.asanyarray, np.asarray, np.ascontiguousarray)
CONVERSIONS: dict[object, str] = {str: "s", repr: "r", format: ""}  # as f-strings write them
IMMUTABLE = (str, bytes, frozenset, np.dtype, re.Pattern, re.Match)


def call_method(m: Machine, method: Lazy, args: Any, kwargs: Keywords) -> Value:
    owner, name = m.resolve(method.parts[0]), method.parts[1]
    method = Lazy("method", (owner, name))
    if type(owner) is Ref and name in operators.METHODS and len(args) == 1 and not kwargs:
        if (found := operators.call_method(m, name, owner, args[0])) is not NotImplemented:
            return found
    if is_array(owner) and name == "clip" and any(labelled.is_labelled(m, arg) for arg in args):
        return calls.call(m, np.clip, [owner, *args], kwargs)
    if is_array(owner):
        families.load_for(vars(np).get(name))
        definition = prelude.ARRAY.get(name) or registry.METHODS.get(name)
        if definition is not None:
            return _defined(m, method, definition, [owner, *args], kwargs, aliasing=True)
        function = getattr(np, name, None)
        if callable(function) and (name == "put" or name in purity.METHODS):
            return calls.call(m, function, [owner, *args], kwargs)
    elif labelled.is_labelled(m, owner) and labelled.meet(m, (owner, *args, *kwargs.values())):
        return labelled.call_method(m, owner, name, args, kwargs)
    elif (defined := objects.library_method(m, owner, name)) is not None:
        return calls.call(m, defined, args, kwargs)
    elif owner is dict and name == "fromkeys":
        return calls.call(m, dict.fromkeys, args, kwargs)
    elif isinstance(owner, type) and name == "mro":
        return static.adopt(m, owner.mro())
    elif isinstance(owner, type) and hasattr(member := getattr(owner, name), "__objclass__"):
        return call_function(m, member, args, kwargs)
    elif is_constant(owner):
        try:
            given = [static.evaluate(m, a) for a in args if is_constant(a) or type(a) is not Var]
            if (
                len(given) == len(args)
                and all(map(is_constant, kwargs.values()))
                and isinstance(owner, (*IMMUTABLE, dtypes.NAMESPACE_INFO))
            ):
                return calls.fold(m, getattr(owner, name), given, kwargs)
        except (static.NotStatic, Refusal):
            pass
    if (found := strings.call_method(m, method, args, kwargs)) is not None:
        return found
    return unknown_calls.keep(m, method, args, kwargs)


def defined_method(
    m: Machine, definition: Any, name: str, owner: Value, /, *args: Value, **kwargs: Value
) -> Value:
    return _defined(m, Lazy("method", (owner, name)), definition, [owner, *args], kwargs)


def ufunc_method(m: Machine, ufunc: np.ufunc, name: str, /, *args: Value, **kwargs: Value) -> Value:
    if name in ("reduce", "accumulate") and labelled.meet(m, args[:1]):
        again = Partial(Intrinsic(ufunc_method), (ufunc, name))
        if (found := labelled.ufunc_method(m, again, name, args, kwargs)) is not None:
            return found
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


def _has_own_method(m: Machine, value: Value, name: str | None) -> bool:
    """NumPy's function of this name then calls that."""
    if not is_cell(value, "object") or type(value.cls) is not External:
        return False
    return name is not None and objects.has_member(m, value.cls, name)


def _is_unbound_method(m: Machine, function: Any, first: Cell) -> bool:
    """Whether this is a method of the built-in class that the cell models, or derives from."""
    owner = getattr(function, "__objclass__", None)
    if first.kind == "object" and owner is not None and prelude.STAND_INS.get(first.cls) is owner:
        return True
    is_container = first.kind != "object" or subclasses.items_of(m, first) is not first
    return is_container and subclasses.is_inherited(function)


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
    if libraries.package_of(function) == "numba" and getattr(function, "__name__", "") == "prange":
        function = range
    libraries.load_rules(function)
    if type(function).__hash__ is None:
        return unknown_calls.keep(m, function, args, kwargs)
    if type(function) is memoised.MEMOISED and is_constant((*args, *kwargs.values())):
        return calls.fold(m, function, args, kwargs)  # a library's look-up of its own settings
    if not m.in_library and _may_have_own_arithmetic(m, function, args):
        return unknown_calls.keep(m, function, args, kwargs)
    if (found := labelled.call_function(m, function, args, kwargs)) is not None:
        return found
    if args and not m.in_library and _may_be_given_back(function, args, kwargs):
        if (found := _view_of_unknown(m, function, args, kwargs)) is not None:
            return found
    if args and _has_own_method(m, args[0], labelled.METHOD_OF.get(function)):
        return calls.read_library(m, function, args, kwargs)
    if args and not m.in_library and function in AS_ARRAYS:
        args[0] = deferred.without_matrix(m, args[0])
    if args and type(args[0]) is Cell and _is_unbound_method(m, function, args[0]):
        if subclasses.is_inherited(function) and args[0].cls not in prelude.STAND_INS:
            return subclasses.call_inherited(m, function.__name__, args[0], *args[1:], **kwargs)
        return calls.call(m, objects.get(m, args[0], function.__name__), args[1:], kwargs)
    if function is print:
        texts = [formatting.own_text(m, arg, "s") for arg in args]
        args = [arg if text is None else text for arg, text in zip(args, texts, strict=True)]
    if function in CONVERSIONS and len(args) == 1 and is_cell(args[0], "object"):
        if (text := formatting.own_text(m, args[0], CONVERSIONS[function])) is not None:
            return text
        if formatting.has_effects(m, args[0]):
            return unknown_calls.keep(m, function, args, kwargs)
        piece = opaque.reify(m, args[0]), CONVERSIONS[function], ""
        return m.node(python.FORMAT, [piece], [Opaque(str)])[0]
    if function in INTRINSICS:
        result = _or_keep(
            m,
            function,
            args,
            kwargs,
            lambda: calls.call_intrinsic(m, INTRINSICS[function], args, kwargs),
        )
        return _as_created(m, function, result, args)
    if function in prelude.FUNCTIONS:
        return _or_keep(
            m,
            function,
            args,
            kwargs,
            lambda: calls.call(m, prelude.FUNCTIONS[function], args, kwargs),
        )
    if function in registry.DEFINITIONS:
        if not m.in_library:
            args, kwargs = purity.with_out_by_name(function, args, kwargs)
        return _defined(
            m, function, registry.DEFINITIONS[function], args, kwargs, function in registry.ALIASING
        )
    if isinstance(function, np.ufunc) and function.signature is None:
        return _or_keep(m, function, args, kwargs, lambda: _ufunc(m, function, args, kwargs))
    if function in registry.OPS:
        op = registry.OPS[function]
        if op.on_python_numbers:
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
        reading.open_helper_class(m, function)
    if all(map(is_constant, (*args, *kwargs.values()))) and purity.is_pure(function, args, kwargs):
        if libraries.package_of(function) not in ("numpy", "scipy") or function in dtypes.FOLDED:
            return calls.fold(m, function, args, kwargs)
    if reading.is_wanted(m, function, args):
        return calls.read_library(m, function, args, kwargs)
    return unknown_calls.keep(m, function, args, kwargs)


def _may_have_own_arithmetic(m: Machine, function: Any, args: Sequence[Value]) -> bool:
    """Whether a call is left to NumPy, since an argument may be a masked array or the like.

    An object of unknown class is otherwise checked to be a plain array, which `jit` must not ask.
    """
    is_defined = function in registry.DEFINITIONS or isinstance(function, np.ufunc)
    if not is_defined and function not in CONVERTING:
        return False
    classes = [opaque_class(arg) for arg in args if is_opaque(arg)]
    if any(cls and issubclass(cls, np.ma.MaskedArray | np.matrix) for cls in classes):
        return True
    data = args if isinstance(function, np.ufunc) else args[:1]
    is_vague = any(type(arg) is Var and arg.type == OBJECT for arg in data)
    is_only_jit = set(m.transforms) == {"jit"}
    return is_vague and is_only_jit and function not in ALWAYS_PLAIN


def _may_be_given_back(function: Any, args: Sequence[Value], kwargs: Keywords) -> bool:
    """Whether the result may be an array from unread code itself, or a view of one."""
    if getattr(args[0], "type", None) != OBJECT or not (
        function in CONVERTING or function in registry.ALIASING
    ):
        return False
    return _is_setting((*args[1:], *kwargs.values()))


def _is_setting(value: Value) -> bool:
    if type(value) is tuple:
        return all(map(_is_setting, value))
    return value.fixed if type(value) is Var else is_constant(value)


def _view_of_unknown(m: Machine, function: Any, args: Sequence[Value], kwargs: Keywords) -> Value:
    """The real call's array, with the type that the definition gives it; or `None`."""
    rollback = m.checkpoint()
    result = call_function(m, function, [arrays.asarray(m, args[0]), *args[1:]], kwargs)
    rollback()
    if type(result) is not Ref:
        return None
    named = {key: opaque.reify(m, value) for key, value in kwargs.items()}
    real = opaque.call(m, python.REAL_ARRAY, function, opaque.reify(m, tuple(args)), OBJECT, named)
    if function is np.array and kwargs.get("copy", True) is True:
        plain = rt.as_array if "subok" in kwargs else np.asarray
        return arrays.fresh(m, opaque.call(m, python.EFFECT, plain, [real], result.type))
    return identities.borrowed(m, real, result.type)


def _or_keep(m: Machine, function: Value, args: Any, kwargs: Keywords, attempt: Any) -> Value:
    rollback = m.checkpoint()
    try:
        return attempt()
    except Refusal as refusal:
        if function in (eval, exec, globals):  # as written, these would see the generated code
            raise
        is_ours = type(function) is not Lazy and libraries.package_of(function) in libraries.OURS
        if refusal.final or is_ours or not m.reads_program:
            raise
        if any(type(a) is Stream or type(a) is Cell for a in args) and libraries.package_of(
            function
        ) in ("builtins", "collections"):
            raise
        rollback()
        varies = any(operators.varies(m, a) for a in args)
        if (
            varies
            and m.loop_began
            and not m.in_library
            and not m.tried(Strategy.AS_WRITTEN, m.site)
        ):
            m.resorts.append(Strategy.AS_WRITTEN.at(m.site))
            raise  # unrolling the loop may make constants of the other arguments
        if is_constant(function) and m.tried(Strategy.READ, function):
            return calls.read_library(m, function, args, kwargs)
        name = opaque.describe(m, function)
        problems = tuple(
            Problem(p.origin, p.reason if name in p.reason else f"in {name}, {p.reason}", p.remedy)
            for p in refusal.problems
        )
        try:
            return unknown_calls.keep(m, function, args, kwargs, problems)
        except Refusal:
            raise refusal from None


def _defined(
    m: Machine,
    function: Any,
    definition: Any,
    args: Any,
    kwargs: Keywords,
    aliasing: bool = False,
) -> Value:
    """A library function, by its definition in simpler ones."""
    if type(function) is not Lazy and not m.in_library:
        args, kwargs = arguments.normalised(function, definition, args, kwargs)
        if (output := kwargs.get("output")) is not None and arguments.is_filter(function):
            return _into_output(m, function, args, kwargs, output)
    given = args[1:] if type(function) is Lazy else args

    def attempt() -> Value:
        dtypes = [a for a in args if a is object or a is str or isinstance(a, np.dtype)]
        if any(map(_holds_no_numbers, [*dtypes, kwargs.get("dtype")])):
            m.refuse("an array of objects or text has no derivative.", "Use a list.")
        if definition in registry.DEFERRING and "out" not in kwargs:
            return deferred.call(m, function, definition, args, kwargs)
        library_values.check_dtypes(m, function, args, kwargs)
        keywords = dict(kwargs)
        out = keywords.pop("out", None)
        rollback, count = m.checkpoint(), len(m.nodes)
        if definition in registry.MODELS:
            result = library_values.call(m, function, definition, args, keywords)
        else:
            result = ranks.call(m, definition, args, keywords, not aliasing)
        if not aliasing:
            inner = containers.inner_items(m, args)
            matrices = [a for a in inner if type(a) is Ref and a.type.rank != 1]
            layout = arrays.common_layout([arrays.layout_of(a) for a in (*args, *matrices, result)])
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
            return _as_created(m, function, result, args)
        return writes.assign_result(m, out[0] if type(out) is tuple else out, result, "out")

    return _or_keep(m, function, given, kwargs, attempt)


def _into_output(m: Machine, function: Value, args: Any, kwargs: Keywords, output: Value) -> Value:
    """A filter of `scipy.ndimage`, whose `output` is an array to fill or the result's dtype."""

    def attempt() -> Value:
        dtype = output.type.dtype if type(output) is Ref else calls.call(m, np.dtype, [output])
        image = arrays.asarray(m, args[0] if args else kwargs["input"])
        if dtype is None or not arrays.type_of(image).has(dtype):
            m.refuse("`output` must have the dtype of the input here.", "Convert the input first.")
        result = calls.call(m, function, args, {k: v for k, v in kwargs.items() if k != "output"})
        return writes.assign_result(m, output, result, "output") if type(output) is Ref else result

    return _or_keep(m, function, args, kwargs, attempt)


def _as_created(m: Machine, function: Value, result: Value, args: Sequence[Value]) -> Value:
    """The result, of which a number may stand for an array of rank 0 that the user may write to."""
    if m.in_library or not any(function is f for f in CREATORS):
        return result
    keeps_scalars = function is np.squeeze or function is np.reshape  # those of NumPy
    if type(result) is Ref and result.type.rank is None and not keeps_scalars:
        if not any(type(arg) is Ref and arg.cell is result.cell for arg in args):
            result.cell.cls = np.ndarray
    if not is_number(result):
        return result
    is_scalar = keeps_scalars and is_number(args[0]) and not arrays.type_of(args[0]).weak
    return result if is_scalar else arrays.fresh(m, result)


def _holds_no_numbers(dtype: Any) -> bool:
    try:
        return is_cell(dtype, "list") or (is_constant(dtype) and not is_numeric(np.dtype(dtype)))
    except TypeError:
        return False


def _renewed(m: Machine, value: Value, layout: Any) -> Value:
    if type(value) is Ref:
        return arrays.wrap(m, arrays.read(m, value), layout)
    if type(value) is Record:
        return Record(value.cls, tuple(_renewed(m, v, layout) for v in value.items))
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
    is_fixed = all(v.fixed for node in nodes for v in node.reads if v not in made)
    return plain and is_fixed and not runs_on_device(m.inputs)  # CuPy may lack the function


def _loop_dtypes(m: Machine, ufunc: np.ufunc, operands: list[Value], dtype: Value) -> Any:
    """The dtypes in which a ufunc takes its operands, given that of its results."""
    kinds = [arrays.type_of(a) for a in operands]
    if not is_constant(dtype) or any(kind.dtype is None for kind in kinds):
        return [dtype] * ufunc.nin
    given = [objects.number_class(k) if k.weak and k.kind != "b" else k.dtype for k in kinds]
    signature = (None,) * ufunc.nin + (dtype,) * ufunc.nout
    dtypes = (*given, *(None,) * ufunc.nout)
    return calls.fold(m, ufunc.resolve_dtypes, [dtypes], {"signature": signature}, raw=True)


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
        list(out) if type(out) is tuple else ([out] if out is not None else [])
    )
    if keywords or len(args) < ufunc.nin:
        m.refuse(f"the keyword {', '.join(keywords)} is not supported.", "Leave it out.")
    operands = [arrays.as_operand(m, a) for a in args[: ufunc.nin]]
    if dtype is not None:
        dtypes = _loop_dtypes(m, ufunc, operands, calls.call(m, np.dtype, [dtype]))
        operands = [arrays.asarray(m, a, d) for a, d in zip(operands, dtypes)]
    if ufunc in OPERATORS and all(arrays.type_of(a).weak for a in operands):
        operands[0] = arrays.asarray(m, operands[0])
    if where is not True:
        operands = [calls.call(m, prelude.harmless, [where, a]) for a in operands]
    result = arrays.apply(m, op, *operands)
    results = list(result) if type(result) is tuple else [result]
    for k, target in enumerate(outs):
        if target is not None:
            chosen = (
                results[k]
                if where is True
                else calls.call(m, np.where, [where, results[k], target])
            )
            results[k] = writes.assign_result(m, target, chosen, ufunc.__name__)
    return tuple(results) if ufunc.nout > 1 else results[0]
