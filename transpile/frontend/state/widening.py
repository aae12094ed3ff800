"""Numbers and arrays whose type depends on the path taken.

Where an int meets a float, a join gives both the type that covers them, and the code after it is
written once. That is right until the program does something that could tell the two apart. So each
such variable remembers the types that it stands for, and passes them on through arithmetic. What
could tell starts the frontend again, with a join that keeps the two as a choice.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from transpile.frontend.state.strategies import Request, Strategy
from transpile.frontend.state.values import Ref, Value
from transpile.ir import Array, ListOf, Node, Operand, Type, Var, type_of, variables
from transpile.ir.nodes import substitute

if TYPE_CHECKING:
    from transpile.frontend.state.machine import Machine

# These give other values for integers than for floats, or for real numbers than for complex ones.
NOT_FOR_INTEGERS = (np.reciprocal,)
NOT_FOR_REALS = (
    *(np.sqrt, np.log, np.log2, np.log10, np.log1p, np.power, np.float_power),
    *(np.arcsin, np.arccos, np.arccosh, np.arctanh),
)
AS_GIVEN = (Strategy.FIXED_LENGTH, Strategy.UNROLL)  # these show the items of data one by one
DIVISIONS = (np.divide, np.floor_divide, np.remainder)


class Narrower(NamedTuple):
    """A type that a variable has in the plain function on some path."""

    type: Type
    request: Request | None  # what would keep that path apart
    constant: Any = None  # its value there, if that is known
    is_unboxed: bool = False  # it is a number there, and an array of rank 0 here
    in_loop: bool = False  # it is what a variable holds as a loop begins
    in_list: bool = False  # it is the type of only some items of a list


def record(m: Machine, var: Operand, narrower: Iterable[Narrower]) -> None:
    if type(var) is Var and m.reads_program:
        found = [n for n in narrower if n.type != var.type or n.is_unboxed]
        for new in found:
            known = m.widened.setdefault(var, [])
            if not any(old[:2] == new[:2] and old.is_unboxed >= new.is_unboxed for old in known):
                known.append(new)


def of(m: Machine, operand: Operand, request: Request | None) -> list[Narrower]:
    """What a variable stands for, if a join that `request` would undo gives it this operand."""
    inherited = m.widened.get(operand, []) if type(operand) is Var else []
    constant = None if type(operand) is Var else operand
    return [*inherited, Narrower(type_of(operand), request, constant)]


def join_request(place: Any, *types: Type) -> Request:
    return Strategy.EXACT_TYPES.at((place, frozenset(types)))


def merged(
    m: Machine,
    var: Var,
    operands: Iterable[Operand],
    request: Request | None,
    first: Operand = None,
) -> bool:
    """Record that a variable is one of these, `first` as a loop begins. Says if that is news."""
    count = len(m.widened.get(var, ()))
    for operand in operands:
        if type(operand) is int and abs(operand) > 2**53 and getattr(var.type, "kind", "i") != "i":
            m.retry(request)
        *inherited, own = of(m, operand, request)
        is_number = isinstance(own.type, Array) and isinstance(var.type, Array)
        own = own._replace(in_loop=operand is first)
        record(m, var, [*inherited, own] if is_number else inherited)
    return len(m.widened.get(var, ())) > count


def as_array(m: Machine, number: Operand, array: Operand) -> None:
    """Record that an array has whichever dtype this number has."""
    if type(number) is Var and number is not array:
        kinds = [(n, n.type) for n in m.widened.get(number, ()) if isinstance(n.type, Array)]
        record(m, array, [n._replace(type=Array(t.dtype, t.rank)) for n, t in kinds])


def listed(m: Machine, column: Var, items: Iterable[Operand], request: Request | None) -> None:
    """Record that a list holds these."""
    integers = [n for x in items for n in of(m, x, request) if getattr(n.type, "kind", "") == "i"]
    if getattr(_innermost(column.type), "kind", "") in "fc":
        for n in integers:
            if n.request and n.request.strategy in AS_GIVEN and not n.in_list:
                record(m, column, [Narrower(ListOf(n.type), n.request)])
            else:
                record(m, column, [Narrower(ListOf(n.type), request, in_list=True)])


def in_unrollable_loop(m: Machine, items: Iterable[Value], request: Request) -> None:
    """Record that these come from lists whose integers `request` would keep apart."""
    for item in items:
        if type(item) is Var:
            narrower = [n for n in m.widened.get(item, ()) if n.in_list]
            record(m, item, [Narrower(n.type, request) for n in narrower])


def tell(
    m: Machine, value: Value, differs: Callable[[Narrower, Any], bool], steers: bool = False
) -> bool:
    """The program is about to do what `differs(narrower, type)` says has another outcome there.

    Returns whether it does, and no join can be undone. The items of a list are told apart only
    where the outcome `steers` the program, as an index or a test of the class does.
    """
    var = m.heap[value.cell] if type(value) is Ref else value
    if type(var) is not Var or var not in m.widened:
        return False
    candidates = [n for n in m.widened[var] if steers or differs is as_index or not n.in_list]
    telling = [n for n in candidates if differs(n, var.type)]
    for narrower in telling:
        m.retry(narrower.request)
    return bool(telling)


def as_index(narrower: Narrower, kind: Type) -> bool:
    return getattr(narrower.type, "kind", "") in ("b", "i")


def in_dtype(narrower: Narrower, kind: Type) -> bool:
    mine, theirs = _innermost(kind), _innermost(narrower.type)
    return isinstance(theirs, Array) and isinstance(mine, Array) and not theirs.has(mine.dtype)


def in_form(narrower: Narrower, kind: Type) -> bool:
    """What shows outside. A Python float passes for NumPy's."""
    return narrower.is_unboxed or in_dtype(narrower, kind)


def in_result(narrower: Narrower, kind: Type) -> bool:
    """A number that enters a loop takes the body's dtype, so an empty sum may be 0.0 for 0."""
    starts_loop = narrower.in_loop and getattr(narrower.type, "weak", False)
    return in_form(narrower, kind) and not starts_loop


def _innermost(kind: Type) -> Type:
    return _innermost(kind.item) if isinstance(kind, ListOf) else kind


def pass_on(m: Machine, node: Node) -> None:
    """Give a node's results the types that they have on the narrower paths."""
    if node.op.infer is None or node.blocks:
        return
    for var in dict.fromkeys(node.operands):
        for narrower in m.widened.get(var, ()):
            if narrower.type == var.type:
                continue
            on_path = _on_path(m, node, narrower.request) | {var: Var(narrower.type)}
            args, kwargs = substitute((node.args, dict(node.kwargs)), on_path)
            try:
                types = node.op.infer(*args, **kwargs)
            except (TypeError, ValueError, ArithmeticError):  # so would the plain function
                m.retry(None if narrower.in_list else narrower.request)
                continue
            types = types if isinstance(types, tuple) else (types,)
            is_converted = getattr(narrower.type, "kind", "") != getattr(var.type, "kind", "")
            is_size = is_converted and as_index(narrower, var.type) and _is_setting(node, var)
            differs = is_size or _changes_value(node, var, narrower, types[0])
            if not narrower.in_list and differs:
                m.retry(narrower.request)
            for result, kind in zip(node.results, types, strict=False):
                record(m, result, [narrower._replace(type=kind, constant=None, is_unboxed=False)])


def _on_path(m: Machine, node: Node, request: Request | None) -> dict[Var, Operand]:
    """The operands that one join has widened, which are all narrower on the same path."""
    pairs = ((v, n) for v in node.operands for n in m.widened.get(v, ()))
    return {v: Var(n.type) for v, n in pairs if request is not None and n.request == request}


def _is_setting(node: Node, var: Var) -> bool:
    """Whether a linear op takes this number for a length or the like, and not for data."""
    if not node.op.linear or node.op.elementwise or getattr(var.type, "rank", None) != 0:
        return False
    settings = [arg for k, arg in enumerate(node.args) if k not in node.op.linear]
    return var in variables((settings, dict(node.kwargs)))


def _changes_value(node: Node, var: Var, narrower: Narrower, result: Type) -> bool:
    """Whether the node gives another number on that path, beyond rounding."""
    ufunc, given, mine = node.op.ufunc, narrower.type, node.results[0].type
    if not (isinstance(given, Array) and isinstance(var.type, Array)):
        return False
    if not (isinstance(result, Array) and isinstance(mine, Array)) or result.dtype is None:
        return False
    if ufunc in DIVISIONS and node.args[1] is var and narrower.constant == 0:
        return result.weak and not narrower.in_loop  # Python raises
    if given.kind == "f" and given.weak and var.type.kind == "f" and not var.type.has(np.float64):
        is_exact = narrower.constant is not None and float(narrower.constant).is_integer()
        return mine.has(np.float64) and not is_exact
    if node.op.on_python_numbers and var.type.kind == "c":
        return given.kind != "c"  # `math` takes no complex number
    if mine.kind == "c" and result.kind != "c":
        return ufunc in NOT_FOR_REALS and not (ufunc is np.power and type(node.args[1]) is int)
    if result.kind in "bi" and not result.has(mine.dtype) and ufunc is not None:
        wraps = result.dtype.itemsize < 8 and not result.weak
        return wraps or mine.kind == "b" or result.dtype.kind == "u" or ufunc in NOT_FOR_INTEGERS
    return False


def as_python_number(m: Machine, number: Value) -> list[Request | None]:
    """What would keep apart the paths on which one of NumPy's numbers is Python's."""
    if type(number) is not Var or getattr(number.type, "weak", True):
        return []
    paths = m.widened.get(number, ())
    return [n.request for n in paths if getattr(n.type, "weak", False) and not n.in_list]


def after_loop(m: Machine, var: Operand, request: Request | None) -> None:
    """Every iteration leaves the variable's own type, so only a loop that never ran does not."""
    if type(var) is Var and var in m.widened:
        narrower = m.widened.pop(var)
        if request is not None:
            m.widened[var] = [n._replace(request=request, in_loop=True) for n in narrower]


def forget(m: Machine, operands: Iterable[Operand]) -> None:
    """The results of a derivative or a batch have one type, which covers all paths."""
    for operand in operands:
        if type(operand) is Var:
            m.widened.pop(operand, None)
