"""Calls: of functions with source, of the library functions in `transpile.ops`, and of the rest."""

from __future__ import annotations

import builtins as python_builtins
import inspect
import sys
import types
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from transpile.errors import Problem
from transpile.frontend import (
    arrays,
    builtins,
    control,
    libraries,
    objects,
    opaque,
    prelude,
    source,
    statements,
    static,
)
from transpile.frontend.machine import Frame, Machine, Refusal, Retry, Thrown
from transpile.frontend.scopes import Definition
from transpile.frontend.values import (
    DEAD,
    UNBOUND,
    Cell,
    Closure,
    Compound,
    External,
    Fields,
    Intrinsic,
    Lazy,
    Partial,
    Record,
    Ref,
    Stream,
    Unread,
    Value,
    is_array,
    is_cell,
    is_constant,
)
from transpile.ir import Op, Operand, Var
from transpile.ops import python, registry
from transpile.ops.elementwise import OPERATORS, ufunc_op
from transpile.ops.shapes import DIM

DEEPEST = 200  # calls inside calls
LONGEST_DEFINITION = 5  # nodes; a longer one is not written out where nothing needs it
Keywords = dict[str, Value]


def call(
    m: Machine, function: Value, args: Sequence[Value], kwargs: Keywords | None = None
) -> Value:
    function, kwargs = m.resolve(function), kwargs or {}
    kind = type(function)
    if kind is Closure:
        return _read_or_keep(m, function, function, args, kwargs)
    if kind is Partial:
        return call(
            m, function.function, [*function.args, *args], function.keywords.items() | kwargs
        )
    if kind is Intrinsic:
        return _intrinsic(m, function.run, args, kwargs)
    if kind is Op:
        return arrays.apply(m, function, *args, **kwargs)
    if kind is External:
        return _external(m, function, args, kwargs)
    if kind is Lazy and function.kind == "method":
        return _method(m, function, [m.resolve(a) for a in args], kwargs)
    if is_cell(function, "object"):
        return call(m, objects.get(m, function, "__call__"), args, kwargs)
    if isinstance(function, Compound) and hasattr(function, "call"):
        return function.call(m, args, kwargs)
    if (
        is_array(function)
        or kind in (Cell, tuple, Record)
        or (is_constant(function) and not callable(function))
    ):
        m.throw(TypeError(f"{opaque.describe(m, function)} is not callable"))
    if kind is Var:
        return opaque.keep(m, function, args, kwargs)
    return _library(m, function, args, kwargs)


def _intrinsic(m: Machine, run: Any, args: Sequence[Value], kwargs: Keywords) -> Value:
    try:
        return run(m, *args, **kwargs)
    except TypeError as error:
        if error.__traceback__ is None or error.__traceback__.tb_next is not None:
            raise
        m.refuse(
            f"these arguments are not supported here ({error}).", "Leave out the unusual ones."
        )


def fold(m: Machine, function: Any, args: Any, kwargs: Any = None, raw: bool = False) -> Value:
    """Call a pure function now. What it raises, the plain function would."""
    try:
        result = function(*args, **(kwargs or {}))
    except Exception as error:
        m.throw(error)
    return result if raw else static.adopt(m, result)


def inline(m: Machine, function: Any, /, *args: Operand, **kwargs: Operand) -> Any:
    """Write a rule, given and giving operands."""
    values = [from_operand(m, arg) for arg in args]
    keywords = {key: from_operand(m, value) for key, value in kwargs.items()}
    return arrays.to_operand(m, call(m, function, values, keywords))


def from_operand(m: Machine, operand: Operand) -> Value:
    if type(operand) is tuple:
        return tuple(from_operand(m, part) for part in operand)
    if type(operand) is list:
        return m.cell("list", tuple(from_operand(m, part) for part in operand))
    return arrays.wrap(m, operand, arrays.DENSE)


# Functions with source


@lru_cache(maxsize=2048)
def _definition(
    code: types.CodeType, file: str, line_table: bytes, namespace: _Namespace
) -> Definition:
    library = namespace.library
    found, node = source.find(code, namespace.names, library)
    outer = code.co_qualname.split(".")[:-1]
    owners = [a for a, b in zip(outer, [*outer[1:], ""]) if "<locals>" not in (a, b)]
    return Definition(found, node, library, owners[-1] if owners else "")


class _Namespace:
    """A function's globals, which `linecache` needs but the cache of definitions must not keep."""

    def __init__(self, function: types.FunctionType) -> None:
        self.library = libraries.package_of(function) in libraries.OURS
        keys = ("__name__", "__loader__", "__spec__")
        self.names = {k: function.__globals__[k] for k in keys if k in function.__globals__}

    def __hash__(self) -> int:
        return 0

    def __eq__(self, other: object) -> bool:
        return True


def definition_of(m: Machine, function: types.FunctionType) -> Definition:
    code = function.__code__
    try:
        return _definition(code, code.co_filename, code.co_linetable, _Namespace(function))
    except source.NoSource as error:
        m.refuse(*error.args)


def closure_of(m: Machine, function: Value) -> Closure:
    """A real function, ours or the user's, as a closure."""
    real = objects.real_of(function)
    names = real.__code__.co_freevars
    if type(function) is not External:
        held = [m.variable(static.adopt(m, c.cell_contents)) for c in real.__closure__ or ()]
        defaults = static.adopt(m, real.__defaults__ or ())
        keywords = Fields.of(real.__kwdefaults__ or {})
        module = real.__globals__["__name__"]
        return Closure(
            definition_of(m, real), module, Fields(names, tuple(held)), defaults, keywords
        )
    inputs, step = m.inputs, function.step
    inputs.observe(step, "code")
    definition = definition_of(m, real)
    inputs.code_steps[definition] = inputs.step(step, "attribute", "__code__")
    cells = [
        inputs.step(inputs.step(step, "attribute", "__closure__"), "item", k)
        for k in range(len(names))
    ]
    held = [
        inputs.slot(inputs.shared(c), "attribute", "cell_contents", n) for c, n in zip(cells, names)
    ]
    namespace = (
        real.__globals__["__name__"]
        if definition.library
        else inputs.shared(inputs.step(step, "attribute", "__globals__"))
    )
    return Closure(definition, namespace, Fields(names, tuple(held)), function, Fields((), ()))


def _defaults(m: Machine, closure: Closure) -> dict[str, Value]:
    spec = closure.definition.node.args
    defaults, keywords = closure.defaults, closure.keyword_defaults.items()
    if type(defaults) is External:  # they are read only now that a call leaves some out
        inputs, function = m.inputs, defaults.step
        step, by_name = (inputs.step(function, "attribute", f"__{n}defaults__") for n in ("", "kw"))
        count = inputs.observe(step, "length") if inputs.real(step) else inputs.load(step) or 0
        defaults = tuple(Unread(step, "item", k) for k in range(count))
        if spec.kwonlyargs and inputs.real(by_name):
            keywords = {
                key: Unread(by_name, "item", key) for key in inputs.observe(by_name, "keys")
            }
    names = [p.id for p in (*spec.posonlyargs, *spec.args)]
    return dict(zip(names[::-1], defaults[::-1])) | keywords


def bind(m: Machine, closure: Closure, args: Sequence[Value], kwargs: Keywords) -> Keywords:
    """The value of each parameter in a call."""
    spec, name = closure.definition.node.args, closure.definition.name
    positional = [p.id for p in (*spec.posonlyargs, *spec.args)]
    named = [p.id for p in (*spec.args, *spec.kwonlyargs)]
    bound, extra = dict(zip(positional, args)), {}

    def fail(problem: str) -> None:
        if closure.definition.library and not closure.module.startswith("transpile.library"):
            m.refuse(f"this call {problem}, which is not supported.", "Leave that argument out.")
        m.throw(TypeError(f"{name}() {problem}"))

    if spec.vararg:
        bound[spec.vararg.id] = tuple(args[len(positional) :])
    elif len(args) > len(positional):
        fail(f"got {len(args)} positional arguments instead of at most {len(positional)}")
    for key, value in kwargs.items():
        if key in named and key in bound:
            fail(f"got multiple values for argument {key!r}")
        elif key not in named and not spec.kwarg:
            fail(f"got an unexpected keyword argument {key!r}")
        (bound if key in named else extra)[key] = value
    if missing := [p for p in (*positional, *named) if p not in bound]:
        defaults = _defaults(m, closure)
        for key in missing:
            if key not in defaults:
                fail(f"is missing the required argument {key!r}")
            value = defaults[key]
            bound[key] = (
                m.inputs.child(value.parent, value.kind, value.key, key)
                if type(value) is Unread
                else value
            )
    if spec.kwarg:
        bound[spec.kwarg.id] = m.cell("dict", Fields.of(extra))
    return bound


def default_of(m: Machine, function: Value, name: str) -> Value:
    """The default of a parameter, or `None`."""
    while type(function) is not Closure and not isinstance(
        objects.real_of(function), types.FunctionType
    ):
        if type(function) is Partial and name in function.keywords.keys:
            return function.keywords.items()[name]
        function = getattr(function, "function", None)
        if function is None:
            return None
    return m.force(
        _defaults(m, function if type(function) is Closure else closure_of(m, function)).get(name)
    )


def signature(m: Machine, function: Value) -> inspect.Signature:
    """What `inspect.signature` would give, with the defaults left out."""
    if type(function) is External and isinstance(function.real, types.FunctionType):
        m.inputs.observe(function.step, "code")
        if m.inputs.observe(function.step, "has attribute", "__wrapped__"):
            return signature(m, m.inputs.child(function.step, "attribute", "__wrapped__"))
    if is_cell(function, "object"):
        return signature(m, objects.get(m, function, "__call__"))
    if isinstance(function, Compound) and hasattr(function, "signature"):
        return function.signature(m)
    P = inspect.Parameter
    if type(function) is Partial:
        inner = list(signature(m, function.function).parameters.values())
        filled = [p for p in inner[: len(function.args)] if p.kind <= P.POSITIONAL_OR_KEYWORD]
        return inspect.Signature([p for p in inner if p not in filled])
    if type(function) is Closure:
        if function.wrapped is not None:
            return signature(m, function.wrapped)
        spec = function.definition.node.args
        groups = spec.posonlyargs, spec.args, [spec.vararg], spec.kwonlyargs, [spec.kwarg]
        return inspect.Signature(
            [P(p.id, k) for k, group in zip(type(P.KEYWORD_ONLY), groups) for p in group if p]
        )
    try:
        return inspect.signature(objects.real_of(function))
    except (TypeError, ValueError):
        return inspect.Signature([P("args", P.VAR_POSITIONAL), P("kwargs", P.VAR_KEYWORD)])


def _read_or_keep(
    m: Machine, function: Value, closure: Value, args: Any, kwargs: Keywords
) -> Value:
    """Inline a function of the user's; or, if it cannot be read, call it as it is."""
    rollback = m.checkpoint()
    try:
        return enter(
            m, closure if type(closure) is Closure else closure_of(m, closure), args, kwargs
        )
    except Refusal as refusal:
        library = type(closure) is Closure and closure.definition.library
        if library or m.inputs is None or refusal.final:
            raise
        rollback()
        try:
            return opaque.keep(m, function, args, kwargs, refusal.problems)
        except Refusal:
            raise refusal from None


@dataclass
class Activation:
    closure: Closure
    depth: int  # of the open blocks when it began
    site: Any
    recursion: control.Recursion | None = None


def enter(m: Machine, closure: Closure, args: Sequence[Value], kwargs: Keywords) -> Value:
    definition = closure.definition
    bound = bind(m, closure, args, kwargs)
    if not definition.library:
        m.functions[definition] = None
    if definition.is_generator:
        return _generator(m, closure, bound)
    if len(m.active) > DEEPEST:
        raise RecursionError
    arguments, site = Fields.of(dict(sorted(bound.items()))), ("recursion", m.site)
    earlier = [
        a
        for a in m.active
        if a.closure.definition is definition and _same_cells(a.closure, closure)
    ]
    for activation in reversed(earlier):
        if activation.recursion is not None and activation.depth < len(m.open):
            return activation.recursion.call(arguments)
    if earlier and not definition.library and earlier[-1].depth < len(m.open) and len(earlier) > 2:
        raise Retry(earlier[0].site)
    activation = Activation(closure, len(m.open), site)
    m.active.append(activation)
    try:
        if not m.strategies or not m.strategies[site]:
            return _run(m, closure, bound)
        activation.recursion = control.Recursion(m, definition.name, arguments)
        return activation.recursion.define(lambda given: _run(m, closure, given.items()))
    finally:
        m.active.pop()


def _same_cells(a: Closure, b: Closure) -> bool:
    return all(x is y for x, y in zip(a.cells.values, b.cells.values, strict=True))


def _run(m: Machine, closure: Closure, bound: Keywords, on_yield: Any = None) -> Value:
    definition = closure.definition
    outer = m.frame, m.calls, m.place, m.origin
    cells = closure.cells.items()
    for name in sorted(definition.locals):
        cells[name] = m.variable(bound.get(name, UNBOUND), name)
    flags = m.variable(DEAD, "result"), m.variable(False, "done"), m.variable(False, "returned")
    m.frame = frame = Frame(definition, closure.module, cells, *flags, on_yield=on_yield)
    m.calls = (*m.calls, m.place)
    try:
        if not definition.library:
            for name, value in bound.items():
                statements.give_name(m, value, name)
        statements.block(m, definition.body)
        result = m.heap[frame.result]
        if result is DEAD:  # no path returns
            raise Thrown(m.origin)
        return result
    finally:
        m.frame, m.calls, m.place, m.origin = outer


def _generator(m: Machine, closure: Closure, bound: Keywords) -> Stream:
    def run(body: Any, stop: Cell | None) -> None:
        def on_yield(item: Value) -> Value:
            body(item)
            return False if stop is None else m.heap[stop]

        if sum(a.closure.definition is closure.definition for a in m.active) > 20:
            m.refuse("recursive generators are not supported.", "Collect the items in a list.")
        m.active.append(Activation(closure, sys.maxsize, None))
        try:
            _run(m, closure, bound, on_yield)
        finally:
            m.active.pop()

    return Stream(run, m.variable(False))


def read_global(m: Machine, module: Any, name: str) -> Value:
    """A global, or `UNBOUND`. `module` is one of ours by name, or the step of the user's."""
    if isinstance(module, str):
        return static.adopt(m, vars(sys.modules[module]).get(name, UNBOUND))
    return m.inputs.live(module, "item", name, m.get(m.inputs.slot(module, "item", name, name)))


def write_global(m: Machine, module: Any, name: str, value: Value) -> None:
    write_variable(m, m.inputs.slot(module, "item", name, name), value)


def write_variable(m: Machine, cell: Cell, value: Value) -> None:
    if cell.step is not None and m.inputs.is_live(cell.step, cell.cls[2]):
        parent, kind, key = cell.cls
        operands = [m.inputs.variable(parent), key, opaque.stored(m, value)]
        opaque.call(
            m, python.UNKNOWN, dict.__setitem__ if kind == "item" else setattr, operands, None
        )
    else:
        m.set(cell, value)


def look_up(m: Machine, name: str) -> Value:
    """A name that is no variable of the function."""
    value = read_global(m, m.frame.module, name)
    if value is UNBOUND and (value := getattr(python_builtins, name, UNBOUND)) is UNBOUND:
        m.throw(NameError(f"name {name!r} is not defined"))
    return value


def _external(m: Machine, function: External, args: Any, kwargs: Keywords) -> Value:
    real = function.real
    if objects.is_generated(real):
        return objects.generated_method(m, function, *args, **kwargs)
    if isinstance(real, types.FunctionType) and libraries.package_of(real) not in libraries.FOREIGN:
        return _read_or_keep(m, function, function, args, kwargs)
    if isinstance(real, type):
        if issubclass(real, BaseException):
            return objects.make_exception(m, function, args, kwargs)
        if objects.can_instantiate(real):
            return objects.instantiate(m, function, args, kwargs)
    if (method := objects.library_method(m, function, "__call__")) is not None:
        return call(m, method, args, kwargs)
    if type(real) is np.vectorize and real.signature is None and not real.excluded:
        inner = m.inputs.child(function.step, "attribute", "pyfunc")
        return call(m, prelude.vectorized, [inner, *args], kwargs)
    return opaque.keep(m, function, args, kwargs)


# Library functions


def _method(m: Machine, method: Lazy, args: Any, kwargs: Keywords) -> Value:
    owner, name = method.parts
    if is_array(owner):
        definition = prelude.ARRAY.get(name) or registry.METHODS.get(name)
        if definition is not None:
            return _defined(m, method, definition, [owner, *args], kwargs, aliasing=True)
        if (
            callable(function := getattr(np, name, None))
            and name not in libraries.IMPURE
            or name == "put"
        ):
            return call(m, function, [owner, *args], kwargs)
    elif is_constant(owner):
        try:
            given = [static.evaluate(m, a) for a in args if is_constant(a) or type(a) is not Var]
            if (
                len(given) == len(args)
                and all(map(is_constant, kwargs.values()))
                and libraries.is_pure(getattr(owner, name), kwargs)
                and isinstance(owner, str | bytes | frozenset | np.dtype)
            ):
                return fold(m, getattr(owner, name), given, kwargs)
        except (static.NotStatic, Refusal):
            pass
    return opaque.keep(m, method, args, kwargs)


def defined_method(
    m: Machine, definition: Any, name: str, owner: Value, /, *args: Value, **kwargs: Value
) -> Value:
    return _defined(m, Lazy("method", (owner, name)), definition, [owner, *args], kwargs)


def ufunc_method(m: Machine, ufunc: np.ufunc, name: str, /, *args: Value, **kwargs: Value) -> Value:
    method = Lazy("method", (ufunc, name))
    return _defined(m, method, registry.UFUNC_METHODS[name], [ufunc, *args], kwargs, name == "at")


def _library(m: Machine, function: Any, args: Sequence[Value], kwargs: Keywords) -> Value:
    if isinstance(function, types.FunctionType) and libraries.package_of(function) == "transpile":
        if function in registry.COMPILE_TIME:
            return fold(
                m,
                function,
                [static.static(m, a) for a in args],
                {k: static.static(m, v) for k, v in kwargs.items()},
            )
        if function in registry.ON_OPERANDS:
            return fold(m, function, arrays.to_operand(m, tuple(args)))
        if function not in builtins.INTRINSICS:
            return enter(m, closure_of(m, function), args, kwargs)
    args, kwargs = [m.resolve(a) for a in args], {k: m.resolve(v) for k, v in kwargs.items()}
    libraries.load_rules(function)
    if type(function).__hash__ is None:
        return opaque.keep(m, function, args, kwargs)
    if function in builtins.INTRINSICS:
        return _or_keep(
            m,
            function,
            args,
            kwargs,
            lambda: _intrinsic(m, builtins.INTRINSICS[function], args, kwargs),
        )
    if function in prelude.FUNCTIONS:
        return _or_keep(
            m, function, args, kwargs, lambda: call(m, prelude.FUNCTIONS[function], args, kwargs)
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
        return call(m, method, args, kwargs)
    if isinstance(function, type):
        if issubclass(function, BaseException):
            return objects.make_exception(m, function, args, kwargs)
        if (
            issubclass(function, np.generic)
            and not issubclass(function, np.character)
            and len(args) == 1
        ):
            return arrays.asarray(m, args[0], np.dtype(function))
        if objects.can_instantiate(function):
            return objects.instantiate(m, function, args, kwargs)
    if libraries.is_pure(function, kwargs) and all(map(is_constant, (*args, *kwargs.values()))):
        if libraries.package_of(function) not in ("numpy", "scipy") or function in builtins.FOLDED:
            return fold(m, function, args, kwargs)
    return opaque.keep(m, function, args, kwargs)


def _or_keep(m: Machine, function: Value, args: Any, kwargs: Keywords, attempt: Any) -> Value:
    rollback = m.checkpoint()
    try:
        return attempt()
    except Refusal as refusal:
        if refusal.final or libraries.package_of(function) in libraries.OURS or m.inputs is None:
            raise
        if (
            any(type(a) is Stream or type(a) is Cell for a in args)
            and libraries.package_of(function) == "builtins"
        ):
            raise
        rollback()
        name = opaque.describe(m, function)
        problems = tuple(
            Problem(p.origin, p.reason if name in p.reason else f"in {name}, {p.reason}", p.remedy)
            for p in refusal.problems
        )
        try:
            return opaque.keep(m, function, args, kwargs, problems)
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
        keywords = dict(kwargs)
        out = keywords.pop("out", None)
        rollback, count = m.checkpoint(), len(m.nodes)
        result = call(m, definition, args, keywords)
        if not aliasing:
            layout = arrays.common_layout([arrays.layout_of(a) for a in (*args, result)])
            result = _renewed(m, result, layout)
            if _better_as_written(m, m.nodes[count:], result, given):
                kind = arrays.type_of(result)
                rollback()
                operands = [opaque.reify(m, a) for a in given]
                named = {key: opaque.reify(m, value) for key, value in keywords.items()}
                result = arrays.wrap(
                    m, opaque.call(m, python.CALL, function, operands, kind, named), layout
                )
        if out is None:
            return result
        return arrays.assign_result(m, out[0] if type(out) is tuple else out, result, "out")

    return _or_keep(m, function, given, kwargs, attempt)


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
        operands = [arrays.asarray(m, a, call(m, np.dtype, [dtype])) for a in operands]
    if ufunc in OPERATORS and all(arrays.type_of(a).weak for a in operands):
        operands[0] = arrays.asarray(m, operands[0])
    if where is not True:
        operands = [call(m, prelude.harmless, [where, a]) for a in operands]
    result = arrays.apply(m, op, *operands)
    results = list(result) if ufunc.nout > 1 else [result]
    for k, target in enumerate(outs):
        if target is not None:
            chosen = results[k] if where is True else call(m, np.where, [where, results[k], target])
            results[k] = arrays.assign_result(m, target, chosen, ufunc.__name__)
    return tuple(results) if ufunc.nout > 1 else results[0]
