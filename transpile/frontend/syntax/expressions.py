"""Evaluating expressions."""

from __future__ import annotations

import types
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import gast
import numpy as np

import transpile_runtime as rt
from transpile.frontend import prelude
from transpile.frontend.calling import calls
from transpile.frontend.classes import formatting, objects
from transpile.frontend.flow import cold, control
from transpile.frontend.model import containers, dicts, operators, settings, specialising, static
from transpile.frontend.outside import live, namespaces, opaque, unknown_calls
from transpile.frontend.state import libraries, scopes
from transpile.frontend.state.machine import Frame, Machine, Refusal
from transpile.frontend.state.values import (
    DEAD,
    Cell,
    Closure,
    External,
    Fields,
    Keywords,
    Lazy,
    Marker,
    Record,
    Ref,
    Stream,
    Value,
    is_cell,
    is_constant,
    is_lazy,
    is_unknown,
    may_be_unbound,
)
from transpile.frontend.syntax import assignments, iteration
from transpile.ir import Opaque, Var, expect
from transpile.ops import python

BINARY = {
    gast.Add: "add",
    gast.Sub: "sub",
    gast.Mult: "mul",
    gast.Div: "truediv",
    gast.FloorDiv: "floordiv",
    gast.Mod: "mod",
    gast.Pow: "pow",
    gast.MatMult: "matmul",
    gast.BitAnd: "and_",
    gast.BitOr: "or_",
    gast.BitXor: "xor",
    gast.LShift: "lshift",
    gast.RShift: "rshift",
}
UNARY = {gast.USub: "neg", gast.UAdd: "pos", gast.Invert: "invert"}
COMPARISONS = {
    gast.Eq: "eq",
    gast.NotEq: "ne",
    gast.Lt: "lt",
    gast.LtE: "le",
    gast.Gt: "gt",
    gast.GtE: "ge",
}


def evaluate(m: Machine, node: Any) -> Value:
    """The value of an expression. It may be a choice."""
    handler = HANDLERS.get(type(node))
    if handler is None:
        point_at(m, node)
        m.refuse(
            f"this kind of expression ({type(node).__name__}) is not supported.", "Rewrite it."
        )
    return handler(m, node)


def point_at(m: Machine, node: Any) -> None:
    """Make this the place that new nodes and errors refer to."""
    m.place = node
    definition = m.frame.definition
    if not definition.library:
        file, line = definition.file, node.lineno
        text = file.line(line)
        end = file.column(line, node.end_col_offset) if node.end_lineno == line else len(text)
        span = file.column(line, node.col_offset), end
        m.origin = m.origin._replace(
            file=file.name, line=line, function=definition.name, text=text, span=span
        )


def apply(m: Machine, node: Any, operation: Callable[..., Value], *operands: Any) -> Value:
    """An operation at this place, on each alternative of its operands."""
    point_at(m, node)
    value = control.splitting(m, lambda: operation(m, *operands))
    return specialising.decided(m, value) if m.specialises else value


def test(m: Machine, node: Any) -> Any:
    """The truth of an expression."""
    if type(node) is gast.BoolOp:
        return _short_circuit(m, node, test)
    if type(node) is gast.UnaryOp and type(node.op) is gast.Not:
        return control.negate(m, test(m, node.operand))
    value = control.splitting(m, lambda: evaluate(m, node))
    return settings.decided(m, operators.truth(m, value))


def _name(m: Machine, node: Any) -> Value:
    cell = namespaces.find_cell(m, node.id)
    if cell is None:
        return namespaces.look_up(m, node.id)
    value = m.narrow(m.get(cell))
    if cell.step is not None:
        return live.current(m, cell, value)
    if may_be_unbound(value):
        return apply(m, node, _bound, node.id, value)
    return value


def _bound(m: Machine, name: str, value: Value) -> Value:
    value = m.narrow(value)
    if may_be_unbound(value) and type(value := m.resolve(value)) is Marker:
        m.throw(UnboundLocalError(f"cannot access local variable {name!r} where it has no value"))
    return value


def _spread(m: Machine, nodes: list[Any], function: Value = None, named: Any = ()) -> list[Value]:
    """The values of some expressions, which may be the arguments of a call beside `named` ones."""
    values: list[Value] = []
    single = sum(type(node) is gast.Starred for node in nodes) == 1
    for node in nodes:
        if type(node) is not gast.Starred:
            values.append(evaluate(m, node))
            continue
        value = m.resolve(evaluate(m, node.value))
        if function is None or not single or type(value) is not Ref or None in named:
            values += containers.items(m, value)
        else:
            values += _rows_as_arguments(m, value, function, len(nodes) - 1, named)
    return values


def _rows_as_arguments(
    m: Machine, array: Ref, function: Value, others: int, named: Any
) -> list[Value]:
    """`*array` in a call. Where its length is not known, it must fill the required places."""
    if isinstance(function, np.ufunc):
        required, exact = function.nin, False
    else:
        params = [
            p for p in calls.signature(m, function).parameters.values() if p.name not in named
        ]
        required = sum(p.kind <= p.POSITIONAL_OR_KEYWORD and p.default is p.empty for p in params)
        if any(p.kind is p.VAR_POSITIONAL for p in params):
            return containers.items(m, array)
        exact = required == len(params) and type(function) is External
    if not exact:
        try:
            return containers.items(m, array)
        except Refusal:
            if required <= others:
                raise
    return containers.unpack(m, array, required - others)


def _list(m: Machine, node: Any) -> Value:
    if not any(type(item) is gast.Starred for item in node.elts):
        values = [evaluate(m, item) for item in node.elts]
        m.place = node
        return containers.new_list(m, values)
    m.place = node
    made = containers.new_list(m)
    for item in node.elts:
        value = evaluate(m, item.value) if type(item) is gast.Starred else (evaluate(m, item),)
        iteration.each(m, value, lambda v: containers.append(m, made, v), few=8)
    return made


def _mapping(m: Machine, value: Value) -> dict[Any, Value]:
    value = m.resolve(value)
    if is_cell(value, "object"):
        value = calls.call(m, prelude.as_dict, [value])
    if not is_cell(value, "dict"):
        m.refuse("`**` needs a dict whose keys are known.", "Pass the items by name.")
    return containers.content(m, value).items()


def _dict(m: Machine, node: Any) -> Value:
    m.place = node
    made = dicts.new(m, {})
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            apply(m, value, calls.call, objects.get(m, made, "update"), [evaluate(m, value)])
        else:
            apply(m, key, containers.setitem, made, evaluate(m, key), evaluate(m, value))
    return made


def _binary(m: Machine, node: Any) -> Value:
    spine = []
    while type(node) is gast.BinOp:  # a long sum is a deep tree
        spine.append(node)
        node = node.left
    value = evaluate(m, node)
    for step in reversed(spine):
        right = evaluate(m, step.right)
        value = apply(m, step, operators.binary, BINARY[type(step.op)], value, right)
    return value


def _unary(m: Machine, node: Any) -> Value:
    if type(node.op) is gast.Not:
        return test(m, node)
    return apply(m, node, operators.unary, UNARY[type(node.op)], evaluate(m, node.operand))


def _short_circuit(
    m: Machine, node: Any, read: Callable[[Machine, Any], Value], k: int = 0
) -> Value:
    value = read(m, node.values[k])
    if k == len(node.values) - 1:
        return value
    truth, is_and = operators.truth(m, value), type(node.op) is gast.And
    settled = (not is_and) if truth is value else value
    sides = (lambda: _short_circuit(m, node, read, k + 1)), lambda: settled
    m.place, truth = node.values[k], settings.decided(m, truth)
    first, second = sides if is_and else sides[::-1]
    return cold.fork(m, "and", truth, first, second, rarer=is_and)


def _compare(m: Machine, node: Any, left: Value = DEAD, k: int = 0) -> Value:
    left = evaluate(m, node.left) if k == 0 else left
    right, kind = evaluate(m, node.comparators[k]), type(node.ops[k])
    point_at(m, node)
    if kind in COMPARISONS:
        result = apply(m, node, operators.compare, COMPARISONS[kind], left, right)
    else:
        is_identity = kind in (gast.Is, gast.IsNot)
        result = (
            operators.identical(m, left, right)
            if is_identity
            else apply(m, node, containers.contains, right, left)
        )
        result = operators.truth(m, result)
        result = control.negate(m, result) if kind in (gast.IsNot, gast.NotIn) else result
    if k == len(node.ops) - 1:
        return result
    truth = settings.decided(m, operators.truth(m, result))
    return control.branch(m, truth, lambda: _compare(m, node, right, k + 1), lambda: False)


def _conditional(m: Machine, node: Any) -> Value:
    truth = test(m, node.test)
    m.place = node
    return cold.fork(
        m, "if", truth, lambda: evaluate(m, node.body), lambda: evaluate(m, node.orelse)
    )


def _call(m: Machine, node: Any) -> Value:
    function = m.narrow(evaluate(m, node.func))
    if function is super and not node.args:
        definition = m.frame.definition
        local = libraries.is_local(m.get(namespaces.find_cell(m, "__class__")))  # type: ignore[arg-type]
        first = (definition if local else definition.outermost).node.args
        owner = m.get(namespaces.find_cell(m, [*first.posonlyargs, *first.args][0].id))  # type: ignore[arg-type]
        return Lazy("super", (owner, m.get(namespaces.find_cell(m, "__class__"))))  # type: ignore[arg-type]

    if [type(arg) for arg in node.args] == [gast.Starred] and not node.keywords:
        if any(function is f for f in (zip, *prelude.SPREAD)):
            return apply(m, node, _call_on_items, function, evaluate(m, node.args[0].value))
    args = _spread(m, node.args, function, {keyword.arg for keyword in node.keywords})
    kwargs: Keywords = {}
    for keyword in node.keywords:
        value = evaluate(m, keyword.value)
        if keyword is node.keywords[-1] and not keyword.arg and is_unknown(m.narrow(value)):
            given = [function, m.narrow(value), *args]
            return apply(m, node, unknown_calls.keep, rt.call_spread, given, kwargs)
        more = {keyword.arg: value} if keyword.arg else _mapping(m, value)
        if repeated := kwargs.keys() & more.keys():
            m.throw(TypeError(f"got multiple values for keyword argument {repeated.pop()!r}"))
        kwargs |= more
    return apply(m, node, calls.call, function, args, kwargs)


def _call_on_items(m: Machine, function: Any, items: Value) -> Value:
    """`function(*items)`, for the few that can take any number that the run decides."""
    items = m.resolve(items)
    if function is zip and is_unknown(items):
        return opaque.operate(m, rt.transposed, [items])
    if type(items) is Stream or is_lazy(items, *iteration.ITERATORS):
        items = calls.call(m, list, [items])
    if is_cell(items, "list"):
        try:
            static.evaluate(m, containers.length(m, items))
        except static.NotStatic:
            return calls.call(m, prelude.SPREAD.get(function, prelude.transposed), [items])
    return calls.call(m, function, containers.items(m, items))


def mangled(m: Machine, name: str) -> str:
    owner = m.frame.definition.owner.lstrip("_")
    return (
        f"_{owner}{name}" if owner and name.startswith("__") and not name.endswith("__") else name
    )


def _attribute(m: Machine, node: Any) -> Value:
    owner = evaluate(m, node.value)
    return _field(m, owner, node.attr, apply(m, node, objects.get, owner, mangled(m, node.attr)))


def _subscript(m: Machine, node: Any) -> Value:
    owner, key = evaluate(m, node.value), evaluate(m, node.slice)
    return _field(m, owner, key, apply(m, node, containers.getitem, owner, key))


def _field(m: Machine, owner: Value, key: Value, value: Value) -> Value:
    """A value from an object or a dict, which generated code calls by its key."""
    is_whole = type(value) is Var or (type(value) is Ref and not value.path)
    if is_whole and type(owner) in (Cell, Record) and type(key) is str and not m.in_library:
        assignments.give_name(m, value, key)
        held = m.heap[value.cell] if type(value) is Ref else value
        if type(held) is Var and held.name == key and getattr(owner, "name", "self") != "self":
            held.source = held.source or (
                f"{expect(Cell, owner).name}_{key}".replace("{}", ""),
                held,
            )  # where the key is not enough
    return value


def _slice(m: Machine, node: Any) -> Value:
    parts = (node.lower, node.upper, node.step)
    return slice(*(None if part is None else evaluate(m, part) for part in parts))


def function(m: Machine, node: Any) -> Closure:
    """The closure that a `def` or a lambda makes."""
    definition, spec = m.frame.definition.inner(node), node.args
    cells = {
        name: cell for name in sorted(definition.free) if (cell := namespaces.find_cell(m, name))
    }
    defaults = tuple(evaluate(m, default) for default in spec.defaults)
    keywords = {p.id: evaluate(m, d) for p, d in zip(spec.kwonlyargs, spec.kw_defaults) if d}
    parts = definition, m.frame.module, Fields.of(cells), defaults, Fields.of(keywords)
    if node in m.frame.definition.given_attributes and definition.name not in definition.free:
        return Closure(*parts, None, m.cell("object", Fields.of({}), types.SimpleNamespace))
    return Closure(*parts)


def _comprehend(m: Machine, node: Any, item: Callable[[], Value]) -> Stream:
    """The items of a comprehension, each computed when it is asked for."""
    outer, first = m.frame, m.variable(evaluate(m, node.generators[0].iter))
    names = sorted(scopes.assigned([g.target for g in node.generators]))
    captured = scopes.defers(node)
    statement = m.origin.statement

    def level(k: int, body: Any, stop: Cell | None, frame: Frame) -> None:
        if k == len(node.generators):
            body(item())
            return
        clause = node.generators[k]

        def passes(j: int) -> None:
            if j == len(clause.ifs):
                level(k + 1, body, stop, frame)
            else:
                truth = test(m, clause.ifs[j])
                m.place = clause.ifs[j]
                control.branch(m, truth, lambda: passes(j + 1), lambda: None)

        def step(value: Value) -> None:
            assignments.assign(m, clause.target, value)
            passes(0)
            for name in () if captured else scopes.assigned(clause.target):
                m.heap[frame.cells[name]] = DEAD

        iterable = m.heap[first] if k == 0 else evaluate(m, clause.iter)
        point_at(m, clause.iter)
        iteration.each(m, iterable, step, stop, few=8)

    def run(body: Any, stop: Cell | None) -> None:
        saved = m.frame, m.origin
        cells = {name: m.variable(DEAD, name) for name in names}
        m.frame = replace(outer, cells=cells, parent=outer)
        m.origin = m.origin._replace(statement=statement)
        try:
            level(0, body, stop, m.frame)
        finally:
            m.frame, m.origin = saved

    return Stream(run, m.variable(False))


def _generator(m: Machine, node: Any) -> Stream:
    return _comprehend(m, node, lambda: evaluate(m, node.elt))


def _list_comprehension(m: Machine, node: Any) -> Value:
    stream = _generator(m, node)
    m.place = node
    made = containers.new_list(m)
    iteration.each(m, stream, lambda item: containers.append(m, made, item))
    return made


def _dict_comprehension(m: Machine, node: Any) -> Value:
    stream = _comprehend(m, node, lambda: (evaluate(m, node.key), evaluate(m, node.value)))
    m.place = node
    made = dicts.new(m, {})
    iteration.each(
        m, stream, lambda pair: apply(m, node.key, containers.setitem, made, *expect(tuple, pair))
    )
    return made


def _set(m: Machine, node: Any) -> Value:
    items = _spread(m, node.elts) if type(node) is gast.Set else _generator(m, node)
    point_at(m, node)
    return calls.call(m, set, [tuple(items) if type(items) is list else items])


def _named(m: Machine, node: Any) -> Value:
    value = evaluate(m, node.value)
    assignments.assign(m, node.target, value)
    return value


def _joined(m: Machine, node: Any, in_turn: bool = False) -> Value:
    """An f-string. Its parts are formatted together, unless a later one changes an object."""
    rollback, start, written = m.checkpoint(), m.moment(), len(m.writes)
    pieces: list[Any] = []
    for part in node.values:
        if type(part) is gast.Constant:
            pieces.append(part.value)
            continue
        value = evaluate(m, part.value)
        spec = _joined(m, part.format_spec) if part.format_spec else ""
        piece = value, "" if part.conversion < 0 else chr(part.conversion), spec
        pieces.append((_text(m, [piece]), "", "") if in_turn else piece)
    changed = (write.cell for write in m.writes[written:])
    if not in_turn and any(cell.born < start and cell.kind != "variable" for cell in changed):
        rollback()
        return _joined(m, node, True)
    return _text(m, pieces)


def _piece(m: Machine, piece: Any) -> Any:
    """A part of an f-string: as text if that is known, or else with a real object to format."""
    if type(piece) is str:
        return piece
    value, conversion, spec = m.resolve(piece[0]), piece[1], m.resolve(piece[2])
    convert: Any = {"r": repr, "s": str, "a": ascii}.get(conversion)
    if (text := formatting.own_text(m, value, conversion, spec)) is not None:
        value, conversion, spec = m.resolve(text), "", ""
    elif formatting.has_effects(m, value):
        value = calls.call(m, convert, [value]) if convert else value
        return calls.call(m, format, [value, spec]), "", ""
    if is_constant(value) and type(spec) is str:
        return calls.fold(m, format, [convert(value) if conversion else value, spec])
    return opaque.reify(m, value), conversion, spec


def _text(m: Machine, parts: list[Any]) -> Value:
    def formatted() -> Value:
        pieces = [_piece(m, part) for part in parts]
        if all(type(piece) is str for piece in pieces):
            return "".join(pieces)
        return m.node(python.FORMAT, pieces, [Opaque(str)])[0]

    return control.splitting(m, formatted)


HANDLERS: dict[type, Callable[[Machine, Any], Value]] = {
    gast.Constant: lambda m, node: node.value,
    gast.Name: _name,
    gast.Tuple: lambda m, node: tuple(_spread(m, node.elts)),
    gast.List: _list,
    gast.Dict: _dict,
    gast.Set: _set,
    gast.SetComp: _set,
    gast.BinOp: _binary,
    gast.UnaryOp: _unary,
    gast.BoolOp: lambda m, node: _short_circuit(m, node, evaluate),
    gast.Compare: _compare,
    gast.IfExp: _conditional,
    gast.Call: _call,
    gast.Attribute: _attribute,
    gast.Subscript: _subscript,
    gast.Slice: _slice,
    gast.Lambda: function,
    gast.GeneratorExp: _generator,
    gast.ListComp: _list_comprehension,
    gast.DictComp: _dict_comprehension,
    gast.NamedExpr: _named,
    gast.JoinedStr: _joined,
}
