"""pandas and xarray objects, where they meet a differentiated or batched value.

From there a stand-in (`prelude/labelled.py`) holds a plain array and the labels. Elements are only
ever paired by position, after a check that the labels would pair them so.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn, TypeGuard

import numpy as np

import transpile_runtime as rt
from transpile.errors import Problem
from transpile.frontend.calling import calls
from transpile.frontend.classes import assigning, objects
from transpile.frontend.flow import control
from transpile.frontend.model import arrays, containers, indexing, operators, static, writes
from transpile.frontend.outside import opaque, tables, unknown_calls
from transpile.frontend.prelude import labelled as stand_ins
from transpile.frontend.state.intrinsics import intrinsic
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.values import (
    Cell,
    External,
    Fields,
    Keywords,
    Ref,
    Value,
    is_array,
    is_cell,
    is_constant,
    is_unknown,
)
from transpile.guards import paths
from transpile.ir import Array, Node, Opaque, Operand, expect
from transpile.ir.types import BOOL, OBJECT
from transpile.ops import python, registry
from transpile.packages import package_of
from transpile_runtime.labels import AS_FLOAT, TO_NUMPY, holds_na, labelled_base

CLASSES = (stand_ins.Series, stand_ins.DataFrame, stand_ins.DataArray)
# NumPy's functions that call the method of this name, if their first argument has one.
METHOD_OF: dict[Any, str] = {np.amax: "max", np.amin: "min", np.around: "round"} | {
    getattr(np, name): name
    for name in """all any argmax argmin argpartition argsort choose clip compress cumprod cumsum
    max mean min nonzero prod put repeat reshape round searchsorted squeeze std sum swapaxes take
    transpose var""".split()
}
# These use the object's own indexing or arithmetic, or give their result its labels.
NOT_CONVERTING = frozenset(
    """allclose append apply_along_axis array_split delete diagflat dsplit ediff1d fix flip hsplit
    imag insert isclose isneginf isposinf moveaxis ptp real rollaxis split take_along_axis
    trim_zeros unstack vsplit""".split()
)
WRAPPERS = frozenset("h1vp h2vp ivp jvp kvp lambertw softplus yvp zeta".split())  # of ufuncs
SCALAR_LINALG = frozenset("cond det matrix_rank norm slogdet".split())


class Parts(NamedTuple):
    cls: type
    values: Value
    labels: Operand
    dims: tuple[str, ...] | None  # of a `DataArray`


def is_stand_in(value: Value) -> TypeGuard[Cell]:
    return is_cell(value, "object") and value.cls in CLASSES


def is_labelled(m: Machine, value: Value) -> bool:
    if is_unknown(value):
        return labelled_base(type(tables.example(m, value))) is not None
    return is_stand_in(value)


def _varies(m: Machine, values: Sequence[Value]) -> bool:
    """Whether a stand-in is needed for the labelled objects among these."""
    inner = containers.inner_items(m, values)
    return any(is_stand_in(v) or operators.varies(m, v) for v in (*values, *inner))


def meet(m: Machine, values: Sequence[Value]) -> bool:
    """Whether a labelled object meets a varying value among these operands."""
    return _varies(m, values) and any(is_labelled(m, v) for v in values)


def _refuse(m: Machine, what: str) -> NoReturn:
    m.refuse(f"{what} cannot be followed exactly, with labels and missing values.", TO_NUMPY)


def leaving(m: Machine, value: Value) -> tuple[Problem, ...] | None:
    """Why no derivative passes, where a stand-in is made real."""
    reason = f"{opaque.describe(m, value)} is handed to code that is not transformed."
    return (Problem(m.origin, reason, TO_NUMPY),) if is_stand_in(value) else None


def _on_labels(m: Machine, function: Any, *args: Operand, kind: Any = OBJECT, **named: Any) -> Any:
    return opaque.call(m, python.CONSTANT_CALL, function, args, kind, named)


def _require(m: Machine, test: Any, *args: Operand, reason: str) -> None:
    def refuse() -> None:
        m.throw(_on_labels(m, rt.Refused, reason, TO_NUMPY, kind=Opaque(rt.Refused)))

    control.branch(m, _on_labels(m, test, *args, kind=BOOL), lambda: None, refuse)


def _stand_in_class(base: Any) -> type:
    cls = getattr(stand_ins, base.__name__)
    cls._stands_for = base
    return cls


def _parts(m: Machine, value: Value) -> Parts:
    if is_stand_in(value):
        fields = m.fields(value).items()
        parts: list[Any] = [m.resolve(fields[f"_{name}"]) for name in Parts._fields[1:]]
        return Parts(value.cls, *parts)
    real = tables.example(m, value)
    cls = _stand_in_class(labelled_base(type(real)))
    dims = real.dims if cls is stand_ins.DataArray else None
    if not all(type(name) is str for name in dims or ()):
        _refuse(m, "a dimension whose name is not a string")
    if type(value) is External and dims is not None:
        m.inputs.observe(m.inputs.step(value.step, "attribute", "dims"), "value")
    operands = [opaque.reify(m, value), cls.__name__, dims]
    if holds_na(real):
        m.has_na = True
        operands.append(True)
    values = tables.read_ahead(m, np.asarray, [value], {})
    if values is not None:
        labels = _on_labels(m, rt.labels_of, *operands)
    else:
        labels = opaque.look(m, rt.labels_of, operands, OBJECT)
        values = arrays.fresh(
            m, opaque.look(m, rt.numbers_of, operands[:1], Array(None, real.ndim))
        )
    return Parts(cls, values, labels, dims)


def _made(m: Machine, parts: Parts) -> Cell:
    fields = {f"_{name}": getattr(parts, name) for name in Parts._fields[1:]}
    return m.cell("object", Fields.of(fields), parts.cls)


def numbers(m: Machine, value: Value) -> Value:
    """What `np.asarray` gives for a labelled object. Any other value is left alone."""
    if is_stand_in(value):
        return _parts(m, value).values
    is_input = type(value) is External and is_labelled(m, value)
    return (tables.read_ahead(m, np.asarray, [value], {}) if is_input else None) or value


def labeller(m: Machine, value: Value) -> Callable[[Value], Value]:
    """What gives plain numbers the labels of this value, if it is a stand-in."""
    if not is_stand_in(value):
        return lambda values: values
    parts = _parts(m, value)
    return lambda values: _made(m, parts._replace(values=values))


def require_labels_from_outside(m: Machine, value: Value, inside: Sequence[Node], who: str) -> None:
    """Only numbers leave the block that has these nodes."""
    if is_stand_in(value) and any(_parts(m, value).labels in node.results for node in inside):
        _refuse(m, f"a result of {who} with labels of its own")


def _shape(m: Machine, values: Value) -> Operand:
    return arrays.to_operand(m, arrays.shape(m, values))


def elementwise(m: Machine, function: Callable[..., Value], args: Sequence[Value]) -> Value:
    """An operator or a ufunc. `function` computes it for plain values."""
    found = {k: _parts(m, arg) for k, arg in enumerate(args) if is_labelled(m, arg)}
    parts = list(found.values())
    if len({part.dims is None for part in parts}) > 1:
        _refuse(m, "arithmetic between pandas and xarray")
    lead = max(parts, key=lambda part: arrays.type_of(part.values).rank)
    dims = lead.dims and tuple(dict.fromkeys(name for part in parts for name in part.dims or ()))
    labels = parts[0].labels
    for part in parts[1:]:
        if part.labels is not labels:
            reason = "these have other labels, or the same in another order."
            _require(m, rt.aligned, labels, part.labels, reason=reason)
            labels = _on_labels(m, rt.joint_labels, labels, part.labels)
    plain = {k: arrays.as_operand(m, arg) for k, arg in enumerate(args) if k not in found}
    given = plain | {k: _along(m, part, dims) for k, part in found.items()}
    result = function(*(given[k] for k in range(len(args))))
    if m.has_na and not m.in_library and is_array(result) and arrays.type_of(result).kind == "b":
        m.refuse("a comparison with pd.NA cannot be followed.", AS_FLOAT)
    if any(arrays.type_of(value).rank != 0 for value in plain.values()):
        reason = "this array does not fit the labels of the other operand."
        shape = _shape(m, result[0] if type(result) is tuple else result)
        _require(m, rt.has_shape, labels, shape, reason=reason)
    rank = len(dims) if dims is not None else arrays.type_of(lead.values).rank

    def labelled(values: Value) -> Cell:
        return _made(m, Parts(lead.cls, _of_rank(m, values, rank), labels, dims))

    return tuple(map(labelled, result)) if type(result) is tuple else labelled(result)


def _of_rank(m: Machine, values: Value, rank: int) -> Value:
    if arrays.type_of(values).rank == rank:
        return values
    if arrays.type_of(values).rank is not None:
        _refuse(m, "arithmetic with an array of a higher rank")
    sizes = tuple(arrays.size(m, arrays.read(m, values), axis) for axis in range(rank))
    return calls.call(m, np.reshape, [values, sizes])


def _along(m: Machine, part: Parts, dims: tuple[str, ...] | None) -> Value:
    """The numbers, with an axis for each of these dimensions."""
    if not part.dims or dims is None or part.dims == dims:
        return part.values
    order = tuple(part.dims.index(name) for name in dims if name in part.dims)
    values = calls.call(m, np.transpose, [part.values, order])
    return indexing.getitem(m, values, tuple(slice(None) if d in part.dims else None for d in dims))


def product(m: Machine, a: Value, b: Value) -> Value:
    """`a @ b`"""
    sides = [_parts(m, x) if is_labelled(m, x) else None for x in (a, b)]
    if any(side and side.dims is not None for side in sides):
        return _named_product(m, a, b, sides)
    given = [side.values if side else arrays.asarray(m, x) for side, x in zip(sides, (a, b))]
    if any(arrays.type_of(values).rank not in (1, 2) for values in given):
        _refuse(m, "a product with an array that is not known to be a vector or a matrix")
    operands = [side.labels if side else _shape(m, x) for side, x in zip(sides, given)]
    if all(sides):
        reason = "the labels of this product's inner axes differ, or are in another order."
        _require(m, rt.product_aligned, *operands, reason=reason)
    values = calls.call(m, np.matmul, given)
    return _in_pandas(m, values, lambda: _on_labels(m, rt.product_labels, *operands))


def _named_product(m: Machine, a: Value, b: Value, sides: list[Parts | None]) -> Value:
    """xarray sums over the dimensions that the two share."""
    first, second = (side and side.dims for side in sides)
    if first is None or second is None:
        _refuse(m, "a product of a DataArray with anything else")
    terms = elementwise(m, functools.partial(operators.binary, m, "mul"), [a, b])
    shared = tuple(name for name in first if name in second)
    return calls.call(m, objects.get(m, terms, "sum"), [shared], {"skipna": False})


def _in_pandas(m: Machine, values: Value, labels: Callable[[], Operand]) -> Value:
    """A number, a `Series` or a `DataFrame`, by the rank."""
    rank = arrays.type_of(values).rank
    if rank == 0:
        return arrays.read(m, values)
    cls = stand_ins.Series if rank == 1 else stand_ins.DataFrame
    pandas = m.inputs.real(m.inputs.step(-1, "module", "pandas"))
    return _made(m, Parts(_stand_in_class(getattr(pandas, cls.__name__)), values, labels(), None))


def in_place(m: Machine, name: str, target: Cell, other: Value) -> Cell:
    result = _parts(m, operators.binary(m, name, target, other))
    own = _parts(m, target)
    if result.cls is not own.cls or result.dims != own.dims:
        _refuse(m, "this change in place")
    if own.dims is not None and type(own.values) is Ref:
        writes.assign_result(m, own.values, result.values, name)
    else:
        assigning.store(m, target, "_values", result.values)
    return target


@intrinsic(stand_ins.reduced)
def _reduced(m: Machine, whole: Cell, values: Value, axes: tuple[int, ...]) -> Value:
    own = _parts(m, whole)
    labels = functools.partial(_on_labels, m, rt.reduced_labels, own.labels, axes)
    if own.dims is None:
        return _in_pandas(m, values, labels)
    dims = tuple(name for axis, name in enumerate(own.dims) if axis not in axes)
    return _made(m, Parts(own.cls, values, labels(), dims))


def _is_single(m: Machine, key: Value) -> bool:
    """Whether a key picks one label of its axis, and so takes the axis away."""
    key = m.resolve(key)
    if is_array(key):
        return arrays.type_of(key).rank == 0
    if is_unknown(key):
        return np.isscalar(tables.example(m, key))
    return is_constant(key) and np.isscalar(key)


def _positions(
    m: Machine, own: Parts, how: str, args: Sequence[Value], kwargs: Keywords
) -> tuple[Operand, Value, tuple[Any, ...]]:
    """The labels of what is picked, its flat positions, and the axes that are left."""
    axes: tuple[Any, ...] = own.dims or tuple(range(arrays.type_of(own.values).rank))
    keys = args[0] if args and type(args[0]) is tuple else args
    is_dict = any(is_cell(key, "dict") for key in keys)
    if own.dims and (is_dict or any(is_labelled(m, key) for key in (*keys, *kwargs.values()))):
        _refuse(m, "this way of picking elements")
    chosen = dict(zip(axes, keys)) | kwargs
    left = tuple(axis for axis in axes if axis not in chosen or not _is_single(m, chosen[axis]))
    named = {key: opaque.reify(m, value) for key, value in kwargs.items()}
    labels = _on_labels(m, rt.positions, own.labels, how, *opaque.reify(m, tuple(args)), **named)
    kind = Array(np.dtype(np.intp), len(left))
    found = arrays.wrap(m, _on_labels(m, rt.position_array, labels, len(left), kind=kind))
    return labels, found, left[::-1] if how == "transpose" else left


@intrinsic(stand_ins.positions)
def _flat_positions(m: Machine, whole: Cell, how: str, key: Value) -> Value:
    own, reason = _parts(m, whole), "this assignment adds a label."
    _require(m, rt.has_labels, own.labels, how, opaque.reify(m, key), reason=reason)
    return _positions(m, own, how, [key], {})[1]


@intrinsic(stand_ins.picked)
def _picked(m: Machine, whole: Cell, how: str, /, *args: Value, **kwargs: Value) -> Value:
    own = _parts(m, whole)
    labels, found, left = _positions(m, own, how, args, kwargs)
    values = containers.getitem(m, calls.call(m, np.ravel, [own.values]), found)
    if own.dims is None:
        return _in_pandas(m, values, lambda: labels)
    return _made(m, Parts(own.cls, arrays.sharing(m, values, own.values), labels, left))


def missing_member(m: Machine, owner: Cell, name: str) -> Value:
    """A member that the stand-in lacks. Outside packages, any other name may be a label."""
    if hasattr(objects.stands_for(owner), name) or not (m.in_package or name.startswith("_")):
        _refuse(m, f"`.{name}` of a {owner.cls.__name__}")
    return paths.MISSING


def call_method(m: Machine, owner: Value, name: str, args: Any, kwargs: Keywords) -> Value:
    """A method of a real labelled object that is given a varying value."""
    return calls.call(m, objects.get(m, _made(m, _parts(m, owner)), name), args, kwargs)


def call_function(m: Machine, function: Any, args: list[Value], kwargs: Keywords) -> Value:
    """A call of a library's function, if labels may change its meaning; or else `None`.

    Where they do not, the labelled objects among `args` are replaced by their numbers.
    """
    if isinstance(function, type) and labelled_base(function) and args:
        return _construct(m, function, args, kwargs) if _varies(m, args[:1]) else None
    given = [*args, *kwargs.values()]
    is_ufunc = isinstance(function, np.ufunc)
    if not (is_ufunc or function in registry.DEFINITIONS or function in METHOD_OF):
        return None
    labelled = [value for value in given if is_labelled(m, value)]
    if not labelled:
        dispatches = is_ufunc or (function in METHOD_OF and any(map(is_unknown, args[:1])))
        dispatches = dispatches and not m.in_library
        if dispatches and any(map(is_unknown, given)) and not m.transforms:
            return unknown_calls.keep(m, function, args, kwargs)
        if dispatches and not is_ufunc:
            args[0] = arrays.as_operand(m, args[0])
        return None
    has_method = function in METHOD_OF and bool(args) and is_labelled(m, args[0])
    if not has_method and (places := _passed_on(m, function, args)) and _varies(m, given):
        return _with_labels(
            m, functools.partial(calls.call, m, function, kwargs=kwargs), args, places
        )
    if not (is_ufunc or has_method or _keeps_labels(m, function, labelled)):
        args[:] = [arrays.asarray(m, arg) if is_labelled(m, arg) else arg for arg in args]
        kwargs.update({k: arrays.asarray(m, v) for k, v in kwargs.items() if is_labelled(m, v)})
        return None
    if not _varies(m, given):
        return unknown_calls.keep(m, function, args, kwargs)
    if function is np.matmul and not kwargs:
        return product(m, *args)
    if is_ufunc and len(args) == function.nin and not kwargs and function.signature is None:
        return elementwise(m, lambda *values: calls.call(m, function, values), args)
    if not has_method:
        _refuse(m, opaque.describe(m, function))
    return _by_method(m, function, args, kwargs)


def _passed_on(m: Machine, function: Any, args: Sequence[Value]) -> list[int]:
    """Where the labelled arguments stand that a function hands to ufuncs as they are."""
    name, module = function.__name__, str(getattr(function, "__module__", ""))
    is_series = module.startswith("numpy.polynomial") and name.endswith("val")
    is_wrapper = function is np.clip or (module.startswith("scipy.special") and name in WRAPPERS)
    handed = args if is_wrapper else args[:1] if is_series else ()
    return [k for k, arg in enumerate(handed) if is_labelled(m, arg)]


def _with_labels(
    m: Machine, compute: Callable[[list[Value]], Value], args: Sequence[Value], places: list[int]
) -> Value:
    """A call whose result has the labels of the arguments in these places."""

    def plain(*values: Value) -> Value:
        return compute([dict(zip(places, values)).get(k, arg) for k, arg in enumerate(args)])

    result = elementwise(m, plain, [args[k] for k in places])
    parts, reason = _parts(m, result), "this result does not fit the labels of its argument."
    _require(m, rt.has_shape, parts.labels, _shape(m, parts.values), reason=reason)
    return result


def ufunc_method(m: Machine, method: Value, name: str, args: Any, kwargs: Keywords) -> Value:
    """`reduce` or `accumulate` of a labelled object, or `None` if its result has no labels."""
    own = _parts(m, args[0])
    if own.cls is stand_ins.Series and name == "reduce":
        return None
    if own.dims is not None or name != "accumulate":
        _refuse(m, f"`{name}` of a ufunc on a {own.cls.__name__}")
    return _with_labels(m, functools.partial(calls.call, m, method, kwargs=kwargs), args, [0])


def _keeps_labels(m: Machine, function: Any, labelled: Sequence[Value]) -> bool:
    name, module = function.__name__, str(getattr(function, "__module__", ""))
    if package_of(function) != "numpy":
        return False
    has_dims = any(
        v.cls is stand_ins.DataArray if is_stand_in(v) else hasattr(tables.example(m, v), "dims")
        for v in labelled
    )
    return name in NOT_CONVERTING or (has_dims and "linalg" in module and name not in SCALAR_LINALG)


def _by_method(m: Machine, function: Any, args: Sequence[Value], kwargs: Keywords) -> Value:
    """NumPy passes its own defaults to the method, and not the library's."""
    name, whole, rest = METHOD_OF[function], _made(m, _parts(m, args[0])), list(args[1:])
    if name not in ("clip", "round"):
        kwargs = {"axis": rest.pop(0) if rest else None} | kwargs
        kwargs |= {"ddof": kwargs.get("ddof", 0)} if name in ("var", "std") else {}
        if rest or not kwargs.keys() <= {"axis", "ddof"}:
            _refuse(m, f"{opaque.describe(m, function)} with these arguments")
        if whole.cls is stand_ins.DataFrame and kwargs["axis"] is None:
            _require_whole_reduction(m, name)
    elif kwargs:
        _refuse(m, f"{opaque.describe(m, function)} with keywords")
    return calls.call(m, objects.get(m, whole, name), rest, kwargs)


def _require_whole_reduction(m: Machine, name: str) -> None:
    """Before pandas 3, these took `axis=None` for the rows."""
    if name in ("sum", "prod", "var", "std") and _is_before_pandas_3(m):
        _refuse(m, f"numpy.{name} of a DataFrame with no axis")


def _is_before_pandas_3(m: Machine) -> bool:
    version = m.inputs.child(m.inputs.step(-1, "module", "pandas"), "attribute", "__version__")
    return int(expect(str, version).partition(".")[0]) < 3


def _construct(m: Machine, cls: type, args: Sequence[Value], kwargs: Keywords) -> Value:
    """`Series(values, index)` and the like."""
    data, rest = args[0], args[1:]
    if is_stand_in(data) or labelled_base(cls) is not cls or "dtype" in kwargs:
        _refuse(m, f"a {cls.__name__} made in this way")
    own, copies = _stand_in_class(cls), static.static(m, kwargs.get("copy"), "`copy`")
    if copies is None:
        copies = own is not stand_ins.DataArray and not _is_before_pandas_3(m)
    values = calls.call(m, np.array if copies else np.asarray, [data])
    rank, dims = arrays.type_of(values).rank, None
    if own is stand_ins.DataArray and len(rest) < 2 and "dims" in kwargs:
        names = static.static(m, kwargs["dims"], "`dims`")
        dims = (names,) if type(names) is str else tuple(names)
    if rank != {"Series": 1, "DataFrame": 2}.get(cls.__name__, -1 if dims is None else len(dims)):
        _refuse(m, f"a {cls.__name__} made in this way")
    named = {key: opaque.reify(m, value) for key, value in kwargs.items()}
    given = opaque.reify(m, (cls, arrays.shape(m, values), *rest))
    return _made(m, Parts(own, values, _on_labels(m, rt.new_labels, *given, **named), dims))
