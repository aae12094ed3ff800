"""What the transforms share when they write a call into the program."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile import structure
from transpile.api.transformed import Transform, Transformed
from transpile.frontend.calling import calls
from transpile.frontend.classes import array_classes, assigning, objects
from transpile.frontend.flow import control
from transpile.frontend.model import arrays, containers, labelled, trees
from transpile.frontend.outside import fitting, opaque
from transpile.frontend.state import widening
from transpile.frontend.state.machine import Access, Machine, Thrown
from transpile.frontend.state.protection import Protection
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import (
    UNBOUND,
    Cell,
    Compound,
    Escaped,
    Fields,
    Ref,
    Value,
    is_array,
    is_cell,
    is_opaque,
    opaque_class,
)
from transpile.graphs import reach
from transpile.ir import Block, ListOf, Operand, Var, expect, variables
from transpile.ir.types import OBJECT, can_vary
from transpile.ops import python
from transpile.ops.registry import OPS
from transpile.ops.shapes import COPY
from transpile.optimize import simplify
from transpile.optimize.hoisting import hoist
from transpile.staging.zeros import warn_of_comparisons
from transpile.transforms.activity import Dataflow
from transpile.transforms.limits import with_limits
from transpile.transforms.loops import bind, replace_nodes, unwrap

# `stage(machine, options, function, args, kwargs)` writes the call into the program, and returns
# its value. `table.py` fills this in.
STAGES: dict[type[Transform], Callable[..., Value]] = {}


@dataclass(frozen=True, eq=False)
class Staged(Compound):
    """A transformed function, as a value of the frontend."""

    STATIC = 1
    transform: Transform
    function: Value

    def call(self, m: Machine, args: Sequence[Value], kwargs: dict[str, Value]) -> Value:
        with within(m, "derivative" if self.transform.differentiates else self.transform.suffix):
            return STAGES[type(self.transform)](
                m, self.transform, self.function, list(args), dict(kwargs)
            )

    def signature(self, m: Machine) -> inspect.Signature:
        return self.transform.signature(calls.signature(m, self.function))

    def reify(self, m: Machine, seen: Any) -> Operand:
        import pickle

        options = opaque.call(m, python.CALL, pickle.loads, [pickle.dumps(self.transform)], OBJECT)
        return opaque.call(
            m, python.CALL, Transformed, [options, opaque.reify(m, self.function, seen)], OBJECT
        )


@contextmanager
def within(m: Machine, kind: str) -> Iterator[None]:
    m.transforms.append(kind)
    try:
        yield
    finally:
        m.transforms.pop()


def is_data(leaf: Value) -> bool:
    """Whether a leaf of a tree is a number, an array, or a column of a list."""
    return is_array(leaf) or (type(leaf) is Var and isinstance(leaf.type, ListOf))


def varies(leaf: Value) -> bool:
    return (
        is_data(leaf)
        and can_vary(arrays.type_of(leaf))
        and not _holds_objects(arrays.type_of(leaf))
    )


def _holds_objects(kind: Any) -> bool:
    return _holds_objects(kind.item) if isinstance(kind, ListOf) else not hasattr(kind, "dtype")


def as_data(m: Machine, leaf: Value) -> Value:
    """A leaf of a result. One that comes from unknown code is taken to be an array."""
    if labelled.is_stand_in(leaf):
        return labelled.numbers(m, leaf)
    leaf = array_classes.beneath(m, leaf)
    return (
        arrays.asarray(m, leaf)
        if is_opaque(leaf) and not is_data(leaf) and opaque_class(leaf) is None
        else leaf
    )


def like(m: Machine, operand: Operand, leaf: Value) -> Value:
    """The value for an operand that stands where this leaf does."""
    if type(leaf) is Ref and arrays.type_of(operand).rank == 0:
        return arrays.fresh(m, operand)
    return arrays.wrap(m, operand)


class StagedCall:
    """One call of a function on new variables for some of its arguments, as a block of its own."""

    def __init__(self, m: Machine) -> None:
        self.m, self.inputs = m, []  # type: ignore[var-annotated]
        self.originals: dict[Cell, Ref] = {}  # by the cell that is differentiated in place of each
        # Each dict or object that is given for one of the caller's, with what the two held.
        self.copies: list[tuple[Cell, Fields, Cell, Fields]] = []
        self.block = Block((), (), ())
        self.outputs: tuple[Operand, ...] = ()

    def vary(self, path: str, leaf: Value) -> Value:
        """A new variable for a leaf, if that can vary."""
        m = self.m
        if array_classes.is_instance(leaf):
            held = self.vary(path, array_classes.beneath(m, leaf))
            return array_classes.with_array(m, leaf, held)
        leaf = as_data(m, leaf)
        if not varies(leaf):
            trees.require_leaf(m, leaf, path)
            return leaf
        operand = arrays.read(m, leaf)
        (var,) = m.node(COPY, [operand], [arrays.type_of(operand)])
        var.name, var.fixed = getattr(operand, "name", ""), False
        self.inputs.append(var)
        m.bindings.append(m.definers[var])
        if type(leaf) is not Ref:
            return var
        made = arrays.fresh(m, var, arrays.layout_of(leaf))
        made.cell.layout, made.cell.site = arrays.layout_of(leaf), (leaf.cell.site, m.site)
        for other, original in self.originals.items():
            if original.cell is leaf.cell or original.cell in leaf.cell.aliases:
                m.heap.link(made.cell, other, None)
        self.originals[made.cell] = leaf
        m.heap.link_all(made.cell, leaf.cell, None)
        return made

    def in_place_of(self, tree: Value, varied: Value) -> Value:
        """What the function is given for a tree. A part in which nothing varies is the caller's."""
        m = self.m
        tree = m.resolve(tree)
        is_run_time_list = is_cell(tree, "list") and type(m.get(tree)) is not tuple
        old, new = (None if is_run_time_list else trees.level(m, x) for x in (tree, varied))
        if old is None or new is None or old.kind in structure.REGISTRY:
            return varied
        parts = [self.in_place_of(*pair) for pair in zip(old.items, new.items, strict=True)]
        if all(part is item for part, item in zip(parts, old.items, strict=True)):
            return tree
        made = new.rebuild(parts)
        if type(made) is Cell and type(tree) is Cell and made.kind != "list":
            self.copies.append(
                (made, expect(Fields, m.heap[made]), tree, containers.content(m, tree))
            )
        return made

    def _pass_on_stores(self) -> None:
        """What the function has stored beside the differentiated values reaches the caller."""
        m = self.m
        for copy, given, original, held in self.copies:
            if m.heap[copy] is given:
                continue
            before, now = given.items(), containers.content(m, copy).items()
            varied = {
                key for key, value in held.items().items() if value is not before.get(key, value)
            }
            is_dict = original.kind == "dict"
            for key in before.keys() - now.keys() - varied:
                (containers.delitem if is_dict else assigning.delete)(m, original, key)
            for key, value in now.items():
                if key not in varied and value is not before.get(key, UNBOUND):
                    (containers.setitem if is_dict else assigning.store)(m, original, key, value)

    def run(
        self, given: tuple[Value, ...], call: Callable[[], tuple[Sequence[Operand], Value]]
    ) -> None:
        """`call` returns the operands to differentiate, and whatever else is needed afterwards.

        The arrays in `given` are left as they were.
        """
        m, start = self.m, self.m.moment()
        protection = Protection(m, given, self.originals)
        # A derivative of a derivative is often zero, and one in our own code is no news.
        is_by_user, bound = m.frame is None or not m.in_library, len(m.bindings)

        def body() -> Value:
            _copy_escaped(m, protection)
            first = len(m.nodes)
            outputs, value = call()
            self._pass_on_stores()
            _restore_escaped(m, protection, first)
            widening.forget(m, outputs)
            return tuple(outputs), value

        m.protections.append(protection)
        try:
            side = control.explore(m, body)
            if not side.reached:
                m.nodes.extend(side.nodes)
                raise Thrown(m.origin)
            outputs, side.value = side.value
            local = {*filter(protection.covers, side.changes), *protection.real_slots.values()}
            self._forget_copies(protection)
            block, self.exported, self.finish = control.export(m, side, start, local)
        finally:
            m.protections.pop()
            if m.reads_program:
                m.ever_protected.update(filter(protection.holds, m.inputs.cells))
        _follow_roots(m, block, self.inputs, outputs)
        block = simplify(fitting.guarded(m, block.replace(results=(*block.results, *outputs))))
        block = hoisted(m, block)
        if is_by_user and not any(node.op is COPY for node in m.bindings[bound:]):
            warn_of_comparisons(m, block, self.inputs, block.results[len(self.exported) :])
        self.block = with_limits(block, self.inputs, len(outputs), m.transforms.count("derivative"))
        self.outputs = self.block.results[len(self.exported) :]

    def _forget_copies(self, protection: Protection) -> None:
        """After the call, a write to an argument does not concern the copy, unless that is kept."""
        m = self.m
        for cell, original in self.originals.items():
            if cell in m.written:
                m.written.add(original.cell)
            if cell not in protection.published:
                for other in cell.aliases:
                    other.aliases.pop(cell, None)

    def leave(self, nodes: Sequence[Any], results: Sequence[Operand] | None = None) -> Any:
        """Write the transformed nodes in place of the call. Returns the call's other value."""
        m = self.m
        block = Block((), tuple(nodes), ())
        if m.transforms.count("derivative") <= 1:
            block = replace_nodes(block, unwrap)
        for node in block.nodes:
            m.add(node)
        bind(m, self.exported, list(results or self.block.results)[: len(self.exported)])
        return self.finish()


def _follow_roots(
    m: Machine, block: Block, inputs: Sequence[Var], outputs: Sequence[Operand]
) -> None:
    """`abs` makes the root of a negative float real again, so its slope needs the complex one."""
    moduli = [node for node in block.walk() if node.op is OPS[np.absolute]]
    roots = {node.result: objects.roots_behind(m, node.result) for node in moduli}
    if any(roots.values()):
        graph = Dataflow(block)
        active = reach(graph.forward, inputs) & reach(graph.backward, variables(tuple(outputs)))
        for request in (r for v, behind in roots.items() if v in active for r in behind):
            m.request(request)


def hoisted(m: Machine, block: Block, is_whole: bool = False) -> Block:
    """Under `jit`, the block with less work in its loops. Other code keeps the user's order."""
    if not m.native or not m.reads_program or m.inputs.any_rank:
        return block
    return hoist(block, fitting.loop_runs(m, block, is_whole))


def _copy_escaped(m: Machine, protection: Protection) -> None:
    """Give the function its own copy of each argument that is left to Python and is written to."""
    for cell in sorted(protection.bare, key=lambda cell: (cell.born, cell.step or 0)):
        content = m.heap[cell]
        if type(content) is Escaped and m.tried(Strategy.COPIED, cell.site):
            copy = opaque.call(m, python.EFFECT, np.copy, [content.buffer], OBJECT)
            m.heap[cell] = Escaped(content.type, copy)
            m.written.add(cell)


def _restore_escaped(m: Machine, protection: Protection, first: int) -> None:
    """Put back what the arguments held that are left to Python. The call began at node `first`."""
    if not m.reads_program or not (m.inputs.has_unread_writes or m.accesses[Access.BLIND_WRITE]):
        return
    for cell, content in list(m.inputs.cells.items()):
        if type(content) is Escaped and protection.covers(cell) and cell not in m.written:
            with m.into([]) as saving:
                saved = opaque.call(m, python.SINK, np.copy, [content.buffer], OBJECT)
            m.nodes[first:first] = saving
            opaque.call(m, python.SINK, rt.restore, [content.buffer, saved], None)


def choose(
    m: Machine, function: Value, argnums: Any, args: list[Value], kwargs: dict[str, Value]
) -> list[tuple[Any, Any, str]]:
    """(`args` or `kwargs`, the key there, a name for messages) for each argument that is meant."""
    params = list(calls.signature(m, function).parameters.values())
    positional = [p.name for p in params if p.kind <= p.POSITIONAL_OR_KEYWORD]
    starred = any(p.kind is p.VAR_POSITIONAL for p in params)
    names = positional if starred else [p.name for p in params if p.kind is not p.VAR_KEYWORD]
    places: list[tuple[Any, Any, str]] = []
    for which in argnums if isinstance(argnums, tuple) else (argnums,):
        count = max(len(names), len(args))
        if isinstance(which, int) and not -count <= which < count:
            raise TypeError(
                f"argnums has {which}, but the call has only {count} argument(s) to choose from"
            )
        if isinstance(which, int):
            number = which % count
            name = names[number] if number < len(names) else f"args[{number}]"
        else:
            name, number = which, positional.index(which) if which in positional else len(args)
        if number < len(args) and (starred or number < len(positional)):
            places.append((args, number, name))
            continue
        if name not in kwargs:
            kwargs[name] = _default(m, function, name, [p.name for p in params])
        places.append((kwargs, name, name))
    if len({(id(where), key) for where, key, _ in places}) < len(places):
        raise ValueError(f"argnums={argnums!r} names an argument twice")
    return places


def _default(m: Machine, function: Value, name: str, names: list[str]) -> Value:
    if name not in names:
        raise TypeError(
            f"argnums names {name!r}, which is not one of the parameters {', '.join(names)}"
        )
    found = calls.default_of(m, function, name)
    if found is None:
        raise TypeError(f"the differentiated argument {name!r} was not passed")
    return found
