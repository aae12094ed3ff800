"""Writing nodes into blocks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from transpile.errors import Origin
from transpile.ir.control import COND, LOOP, UNDEFINED
from transpile.ir.nodes import Block, Node, Operand, Var, clone, type_of
from transpile.ir.op import Op
from transpile.ir.types import INT, Type


class Builder:
    """Appends nodes to the current block. Each is marked with the current `origin`."""

    def __init__(self, origin: Origin | None = None) -> None:
        self.nodes: list[Node] = []
        self.origin = origin or Origin()

    def add(self, node: Node) -> None:
        self.nodes.append(node)

    def emit(self, op: Op, /, *args: Operand, **kwargs: Operand) -> Any:
        """The op's result, or a tuple of them, with the types that the op infers."""
        assert op.infer is not None, op
        types = op.infer(*args, **kwargs)
        if isinstance(types, tuple):
            return self.node(op, args, types, kwargs)
        return self.node(op, args, (types,), kwargs)[0]

    def node(
        self,
        op: Op,
        args: Sequence[Operand],
        results: Sequence[Type | Var],
        kwargs: Mapping[str, Operand] | None = None,
        blocks: Sequence[Block] = (),
        refusal: Any = None,
    ) -> tuple[Var, ...]:
        """Add a node whose results are given, as types or as new variables."""
        made = tuple(r if isinstance(r, Var) else Var(r) for r in results)
        node = Node(op, tuple(args), kwargs or {}, made, tuple(blocks), self.origin, refusal)
        for v in made:
            v.made_by = v.made_by or node
        self.add(node)
        return made

    @contextmanager
    def into(self, nodes: list[Node]) -> Iterator[list[Node]]:
        """Write to another list of nodes for a while."""
        outer, origin = self.nodes, self.origin
        self.nodes = nodes
        try:
            yield nodes
        finally:
            self.nodes, self.origin = outer, origin

    def block(self, params: Sequence[Var], body: Callable[..., Sequence[Operand]]) -> Block:
        """The block that `body(*params)` writes."""
        with self.into([]) as nodes:
            results = tuple(body(*params))
        return Block(tuple(params), tuple(nodes), results)

    def splice(self, block: Block, *args: Operand) -> tuple[Operand, ...]:
        """Write a copy of the block here, and return its results."""
        copy = clone(block.replace(params=()), dict(zip(block.params, args, strict=True)))
        for node in copy.nodes:
            self.add(node)
        return copy.results

    def undefined(self, kind: Type) -> Var:
        return self.node(UNDEFINED, (), (kind,))[0]

    def cond(
        self,
        test: Operand,
        then: Callable[[], Sequence[Operand]],
        otherwise: Callable[[], Sequence[Operand]],
    ) -> tuple[Var, ...]:
        """A branch. Both sides must give the same types."""
        blocks = self.block((), then), self.block((), otherwise)
        return self.node(COND, (test,), [type_of(r) for r in blocks[0].results], blocks=blocks)

    def loop(
        self,
        count: Operand,
        initial: Sequence[Operand],
        body: Callable[..., Sequence[Operand]],
    ) -> tuple[Var, ...]:
        """`for i in range(count): carried = body(i, *carried)`."""
        carried = [v.twin() if isinstance(v, Var) else Var(type_of(v)) for v in initial]
        block = self.block([Var(INT, "i"), *carried], lambda *params: (True, *body(*params)))
        results: list[Type | Var] = [INT, *(v.twin() for v in carried)]
        return self.node(LOOP, (True, 0, count, 1, *initial), results, blocks=[block])[1:]
