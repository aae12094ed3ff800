"""What the transforms share when they write a call into the program."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from transpile.api.transformed import DECORATORS, Transform, Transformed
from transpile.frontend import arrays, builtins, calls, control, opaque, static, trees
from transpile.frontend.machine import Machine, Thrown
from transpile.frontend.values import Cell, Compound, Intrinsic, Ref, Value, is_array, is_opaque
from transpile.ir import Block, ListOf, Operand, Var
from transpile.ir.types import OBJECT, can_vary
from transpile.ops import python
from transpile.ops.shapes import COPY
from transpile.optimize import simplify
from transpile.records import record
from transpile.transforms.loops import bind, replace_nodes, unwrap


@record
class Staged(Compound):
    """A transformed function, as a value of the frontend."""

    STATIC = 1
    transform: Transform
    function: Value

    def call(self, m: Machine, args: Sequence[Value], kwargs: dict[str, Value]) -> Value:
        with within(m, "derivative" if self.transform.differentiates else self.transform.suffix):
            return self.transform.stage(m, self.function, list(args), dict(kwargs))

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


def register_decorators() -> None:
    """Let transformed code call `tp.grad` and the like, with constants for options."""
    for public in DECORATORS - builtins.INTRINSICS.keys():

        def run(
            m: Machine,
            function: Value = None,
            /,
            *args: Value,
            _public: Any = public,
            **options: Value,
        ) -> Value:
            given = static.static(
                m, (tuple(args), m.cell("dict", trees.Fields.of(options))), "this option"
            )
            transform = calls.fold(m, _public, [len, *given[0]], given[1])._transform
            if function is None:
                return Intrinsic(lambda m, function: Staged(transform, function))
            return Staged(transform, function)

        builtins.INTRINSICS[public] = run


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
    return (
        arrays.asarray(m, leaf)
        if is_opaque(leaf) and not is_data(leaf) and leaf.type.cls is None
        else leaf
    )


def like(m: Machine, operand: Operand, leaf: Value) -> Value:
    """The value for an operand that stands where this leaf does."""
    if type(leaf) is Ref and arrays.type_of(operand).rank == 0:
        return arrays.fresh(m, operand)
    return arrays.wrap(m, operand)


class Trace:
    """One call of a function on stand-ins for some of its arguments, as a block of its own."""

    def __init__(self, m: Machine) -> None:
        self.m, self.inputs = m, []  # type: ignore[var-annotated]
        self.sources: dict[Cell, Cell] = {}
        self.block = Block((), (), ())
        self.outputs: tuple[Operand, ...] = ()

    def vary(self, path: str, leaf: Value) -> Value:
        """A stand-in for a leaf, if that can vary."""
        m = self.m
        leaf = as_data(m, leaf)
        if not varies(leaf):
            return leaf
        operand = arrays.read(m, leaf)
        (var,) = m.node(COPY, [operand], [arrays.type_of(operand)])
        var.name, var.fixed = getattr(operand, "name", ""), False
        self.inputs.append(var)
        if type(leaf) is not Ref:
            return var
        made = arrays.fresh(m, var, arrays.layout_of(leaf))
        for other, source in list(self.sources.items()):
            if source is leaf.cell or source in leaf.cell.aliases:
                m.heap.link(made.cell, other, None)
        self.sources[made.cell] = leaf.cell
        m.heap.link_all(made.cell, leaf.cell, None)
        return made

    def run(self, given: Value, call: Callable[[], tuple[Sequence[Operand], Value]]) -> None:
        """`call` returns the operands to differentiate, and whatever else is needed afterwards.

        The arrays in `given` are left as they were.
        """
        m, start = self.m, self.m.moment()
        originals = tuple(Ref(cell, (), None) for cell in self.sources.values())  # type: ignore[arg-type]
        m.protected.append((given, originals))
        found: list[Operand] = []

        def body() -> Value:
            outputs, value = call()
            found[:] = outputs
            return tuple(outputs), value

        try:
            side = control.explore(m, body)
        finally:
            m.protected.pop()
        if not side.reached:
            m.nodes.extend(side.nodes)
            raise Thrown(m.origin)
        for cell in trees.arrays_in(m, (given, originals)):
            side.changes.pop(cell, None)
        m.written.update(source for cell, source in self.sources.items() if cell in m.written)
        for cell in self.sources:
            for other in cell.aliases:
                other.aliases.pop(cell, None)
        outputs, side.value = side.value
        block, self.exported, self.finish = control.export(m, side, start)
        self.block = simplify(block.replace(results=(*block.results, *outputs)))
        self.outputs = self.block.results[len(self.exported) :]

    def leave(self, nodes: Sequence[Any], results: Sequence[Operand] | None = None) -> Value:
        """Write the transformed nodes in place of the call. Returns the call's other value."""
        m = self.m
        block = Block((), tuple(nodes), ())
        if m.transforms.count("derivative") <= 1:
            block = replace_nodes(block, unwrap)
        for node in block.nodes:
            m.add(node)
        bind(m, self.exported, list(results or self.block.results)[: len(self.exported)])
        return self.finish()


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
