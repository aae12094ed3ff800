"""Values that must be known at compile time, such as axes. The code is specialised on them."""

from __future__ import annotations

from typing import Any

import numpy as np

from transpile.frontend.model import arrays, containers, dynamic_lists, specialising
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import (
    Columns,
    Fields,
    Record,
    Ref,
    Value,
    is_cell,
    is_constant,
    is_lazy,
)
from transpile.ir import ListOf, Node, Opaque, Var
from transpile.ir.facts import Facts
from transpile.ir.nodes import map_variables
from transpile.ir.sizes import atom_of, members
from transpile.ir.types import INT
from transpile.ops.lists import LIST_GET
from transpile.ops.registry import OPS
from transpile.ops.shapes import BROADCAST_TO, DIM
from transpile.ops.sizes import materialize


class NotStatic(Exception):
    pass


def static(m: Machine, value: Value, what: str = "this argument") -> Any:
    """The value as a Python object, or a refusal."""
    try:
        return evaluate(m, value)
    except NotStatic:
        name = getattr(value, "name", "")
        m.refuse(
            f"{f'`{name}`' if name else what} decides the form of the code (as an axis, a rank or "
            "a key does), and is not known until the function runs.",
            "Write it as a constant, or pass it as an argument.",
        )


def if_static(m: Machine, value: Value) -> Value:
    try:
        return adopt(m, evaluate(m, value))
    except NotStatic:
        return None


def evaluate(m: Machine, value: Value) -> Any:
    value = m.resolve(m.force(value))
    if type(value) is Ref and value.type.rank == 0 and type(m.get(value.cell)) is Var:
        return evaluate(m, arrays.read(m, value))
    if type(value) is Var:
        return _variable(m, value)
    if type(value) in (tuple, Record):
        return tuple(evaluate(m, item) for item in containers.items(m, value))
    if is_cell(value, "list"):
        return [evaluate(m, item) for item in containers.items(m, value)]
    if is_cell(value, "dict"):
        return {key: evaluate(m, v) for key, v in containers.content(m, value).items().items()}
    if type(value) is slice:
        return slice(*evaluate(m, (value.start, value.stop, value.step)))
    if is_lazy(value, "range"):
        return range(*evaluate(m, value.parts))
    if not is_constant(value):
        raise NotStatic
    return value


def _variable(m: Machine, var: Var) -> Any:
    step = m.inputs.step_of.get(var) if m.reads_program else None
    if step is not None and (getattr(var.type, "rank", None) == 0 or var.type == Opaque(str)):
        return m.inputs.observe(step, "value")[1]
    if step is not None and isinstance(var.type, ListOf) and getattr(var.type.item, "rank", 1) == 0:
        m.inputs.observe(step, "repr")
        return m.inputs.real(step)
    if m.specialises and (found := specialising.computed(m, var)) is not None:
        return found
    node = m.definers.get(var)
    if node is not None and node.op is DIM:
        return _size(m, node)
    if node is not None and node.op is LIST_GET:
        return _item(m, *node.args)
    if node is not None and _is_arithmetic(node):
        operands = map_variables(lambda v: _variable(m, v), node.args)
        try:
            return node.op(*operands)
        except arrays.ERRORS:
            pass
    raise NotStatic


def _item(m: Machine, items: Var, place: Value) -> Any:
    """Of one of the caller's lists of strings, the code is specialised on that item alone."""
    index, step = evaluate(m, place), m.inputs.step_of.get(items) if m.reads_program else None
    try:
        if step is None or items.type != ListOf(Opaque(str)):
            return _variable(m, items)[index]
        return m.inputs.observe(m.inputs.step(step, "item", int(index)), "value")[1]
    except arrays.ERRORS:
        raise NotStatic from None


def _is_arithmetic(node: Node) -> bool:
    """Whether a node makes one number out of its operands, and can be computed now."""
    op = node.op
    if len(node.results) != 1 or node.kwargs or op.effect or op.function is None:
        return False
    return op.elementwise or node.result.type == INT


def _size(m: Machine, node: Node) -> int:
    whole, axis = node.args
    step = m.inputs.step_of.get(whole) if m.reads_program else None
    if step is not None and isinstance(whole.type, ListOf):
        return m.inputs.observe(step, "length")
    if step is not None:
        return m.inputs.observe(step, "size", axis)
    size = _symbolic(m, node)
    atom = atom_of(size, "dim")
    if size is None or (atom and atom.args[0] is whole):
        raise NotStatic
    return evaluate(m, materialize(m, size))


def is_one(m: Machine, size: Value) -> Value:
    """`size == 1`, decided now if the sizes of the inputs tell."""
    size = specialising.decided(m, size) if m.specialises else size
    node = m.definers.get(size) if type(size) is Var and m.reads_program else None
    found = _symbolic(m, node) if node is not None and node.op is DIM else None
    if isinstance(found, int):
        return found == 1
    atoms: list[Any] = [] if found is None else [atom_of(part, "dim") for part in members(found)]
    steps: list[Any] = [atom and m.inputs.step_of.get(atom.args[0]) for atom in atoms]
    if not atoms or None in steps or any(isinstance(a.args[0].type, ListOf) for a in atoms):
        return arrays.apply(m, OPS[np.equal], size, 1)
    return all(m.inputs.observe(step, "size one", a.args[1]) for step, a in zip(steps, atoms))


def _symbolic(m: Machine, node: Node) -> Any:
    whole, axis = node.args
    facts = Facts()
    bindings = {binding.result: binding for binding in m.bindings}

    def learn(node: Node) -> None:
        for v in node.reads:
            if v in bindings:
                learn(bindings.pop(v))
        facts.infer(node)

    for earlier in [n for nodes in (*m.open, m.nodes) for n in nodes]:
        learn(earlier)
    return (facts.shape(whole) or {axis: None})[axis]


def length(m: Machine, content: Columns) -> int:
    """The length of a list, which the program needs to know at compile time."""
    try:
        return evaluate(m, dynamic_lists.length(m, content))
    except NotStatic:
        site = content.site
        m.retry(
            Strategy.UNROLL.at(site.place)
            if site and site.strategy is Strategy.EXACT_LOOP
            else site
        )
        m.refuse(
            "the length of this list decides the form of the code, and is not known until the "
            "function runs.",
            "Loop over the list, or turn it into an array with np.array.",
        )


def adopt(m: Machine, real: Any) -> Value:
    """A Python object that a library holds or has computed, as a value."""
    if type(real) is tuple:
        return tuple(adopt(m, item) for item in real)
    if type(real) is list:
        return m.cell("list", tuple(adopt(m, item) for item in real))
    if type(real) is dict:
        return m.cell("dict", Fields.of({key: adopt(m, item) for key, item in real.items()}))
    if type(real) is set:
        return frozenset(real)
    if type(real) is np.ndarray:
        if real.size == 0:
            return arrays.apply(m, BROADCAST_TO, real.dtype.type(0), real.shape)
        made = arrays.asarray(m, adopt(m, real.tolist()), real.dtype)
        return made if type(made) is Ref else real[()]
    return real
