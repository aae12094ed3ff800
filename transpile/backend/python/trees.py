"""Passing a dict or an object to a helper whole, and getting its gradient back whole.

The frontend takes the arguments apart into arrays at the start of the program, and puts the result
together at its end. Here a helper that reads a field does so itself, as in the source, and one that
computes all the leaves of a tree returns the tree.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from transpile.backend.python.guards import REFUSE_NAN, before_effects
from transpile.backend.python.outlining import CALLS, function_of
from transpile.backend.python.prepare import ITEM, count_uses, holds_arrays
from transpile.ir import Block, Builder, Node, Op, Opaque, Operand, Var, variables
from transpile.ir.calls import Path, lift
from transpile.ir.types import OBJECT
from transpile.ops import python
from transpile.ops.shapes import DIM
from transpile.optimize.dead import remove_dead
from transpile.origins import Call, Origin, Pass
from transpile.transforms.loops import replace_nodes

TREE = Op("tree")  # tree(operand) -> the dict, list or tuple that the operand is


def read_records_late(block: Block, examples: Mapping[Var, Any]) -> Block:
    """`for w, b in layers`, where the frontend has one list for each field."""
    columns = {
        n.result: n.args[::2]
        for n in block.nodes
        if n.op is python.PART and n.args[1] == "column" and n.args[2][2] == 1
        if n.args[0].first in examples
    }

    def rewrite(b: Builder, node: Node) -> bool:
        if node.op is DIM and node.args[0] in columns:
            b.add(node.replace(args=(columns[node.args[0]][0], 0)))
            return True
        items = [n for inner in node.blocks for n in inner.nodes if n.op is ITEM]
        if not any(type(n.args[0]) is Var and n.args[0] in columns for n in items):
            return False
        records: dict[Var, Var] = {}
        heads, fields = [], []
        for item in items:
            if item.args[0] not in columns:
                heads.append(item)
                continue
            table, (how, key, _) = columns[item.args[0]]
            if table not in records:
                records[table] = Var(OBJECT, _singular(table.name))
                heads.append(item.replace(args=(table,), results=(records[table],)))
            first = examples[table.first][0]
            count = len(first) if isinstance(first, tuple | list) else None
            origin = item.origin if count is None else item.origin._replace(unpacks=count)
            args = records[table], how, key
            fields.append(Node(python.PART, args, {"of": count}, item.results, (), origin))
        (body,) = node.blocks
        nodes = (*heads, *fields, *body.nodes[len(items) :])
        b.add(node.replace(blocks=(body.replace(nodes=nodes),)))
        return True

    if not columns:
        return block
    end = before_effects(block.nodes)
    early = replace_nodes(Block((), block.nodes[:end], ()), rewrite)
    return remove_dead(block.replace(nodes=(*early.nodes, *block.nodes[end:])))


def _singular(name: str) -> str:
    for plural, ending in (r"ies", "y"), (r"(?<=ch|sh|ss)es|(?<=x)es|(?<=[^su])s", ""):
        if found := re.fullmatch(rf"(.+?)(?:{plural})", name):
            return found[1] + ending
    return "record"


def read_fields_late(block: Block) -> Block:
    parts = {n.result: n for n in block.walk() if n.op is python.PART and _is_field(n)}
    if not parts or not any(node.origin.path for node in block.walk()):
        return block
    end = before_effects(block.nodes)
    early = _Reader(parts).visit(Block((), block.nodes[:end], ()))
    return remove_dead(block.replace(nodes=(*early.nodes, *block.nodes[end:])))


def _is_field(part: Node) -> bool:
    """A field of an object or a dict, or an object that is an item of a list."""
    whole, how, key = part.args
    is_listed = whole.type == Opaque(list) and isinstance(part.result.type, Opaque)
    return how != "column" and (type(key) is str or is_listed)


class _Reader:
    """Rewrites one block."""

    def __init__(self, parts: dict[Var, Node]) -> None:
        self.parts = parts
        self.nodes: list[Node] = []
        self.objects: dict[tuple[Var, Call], Node] = {}  # those that a caller reads and passes on

    def visit(self, block: Block) -> Block:
        for node in block.nodes:
            fields = {v: self.field(v, node.origin) for v in node.operands if v in self.parts}
            node = node.substitute(fields)
            self.nodes.append(node.map_blocks(lambda inner: _Reader(self.parts).visit(inner)))
        return block.replace(nodes=tuple(lift(self.nodes, set(self.objects.values()))))

    def holding(self, v: Var, path: Path) -> Path:
        """The path down to the innermost call that was given an object with this field."""
        keys = set()
        while v in self.parts:  # or with the object that has it
            keys.add(self.parts[v].args[2])
            v = self.parts[v].args[0]
        while path and keys.isdisjoint(path[-1].as_read.holders):
            path = path[:-1]
        return path

    def field(self, v: Var, origin: Origin) -> Var:
        path = self.holding(v, origin.path)
        if not path or v.aliases.get(path[-1].as_read) in path[-1].callee.parameters:
            return v
        return self.read(v, path, origin).result

    def read(self, v: Var, path: Path, origin: Origin) -> Node:
        whole, how, key = self.parts[v].args
        is_given = not path or key in path[-1].as_read.holders
        outer = self.holding(whole, path[:-1] if is_given else path) if whole in self.parts else ()
        is_item = whole in self.parts and type(self.parts[whole].args[2]) is int
        if is_item and not outer and path:  # `layers[0]`, where it is passed
            place = whole, path[0].original
            if place not in self.objects:
                self.objects[place] = self.read(whole, (), origin._replace(call=path[0].site.call))
            whole = self.objects[place].result
        elif outer and not is_given:  # `self.layer.weight`
            whole = self.read(whole, outer, origin).result
        elif outer:
            if (whole, outer[-1].original) not in self.objects:
                self.objects[whole, outer[-1].original] = self.read(whole, outer, origin)
            whole = self.objects[whole, outer[-1].original].result
        for call in (call.as_read for call in path[len(outer) :]):
            if key in call.holders:
                whole.call_it(call.holders[key], call)
        origin = origin._replace(call=path[-1]) if path else origin
        self.nodes.append(
            Node(python.PART, (whole, how, key), {"of": None}, (v.twin(),), (), origin)
        )
        return self.nodes[-1]


def holders_in(block: Block) -> dict[Var, Var]:
    """The dict, list or object that each input is a part of."""
    return {n.result.first: n.args[0].first for n in block.nodes if n.op is python.PART}


def gather_gradients(block: Block, holders: Mapping[Var, Var]) -> Block:
    """The outlined block, in whose results each tree that one call computes is made by that."""
    gatherer = _Gatherer(block, holders)
    results = tuple(gatherer.gathered(x, "") for x in block.results)
    return gatherer.rewritten(results)


class _Gatherer:
    def __init__(self, block: Block, holders: Mapping[Var, Var]) -> None:
        self.block, self.holders, self.uses = block, holders, count_uses(block)
        self.uses.subtract(
            v for node in block.nodes if node.op is REFUSE_NAN for v in node.operands
        )
        calls = (node for node in block.nodes if node.op in CALLS)
        backward = (n for n in calls if Pass.BACKWARD in function_of(n).call.passes)
        self.makers = {v: n for n in backward if not function_of(n).saves for v in n.results}
        self.trees: dict[Var, Var] = {}  # by each leaf

    def gathered(self, x: Operand, name: str) -> Operand:
        leaves = variables(x)
        if not leaves or type(x) not in (dict, list, tuple):
            return x
        makers = {self.makers.get(v) if self.uses[v] == 1 else None for v in leaves}
        maker = makers.pop()
        primal = self.primal_of(x) or (name and Var(OBJECT, name))
        if maker is None or makers or not primal or any(map(holds_arrays, leaves)):
            return self.below(x, name)
        sums = {v.primal.first for v in maker.operands if v.primal is not v}
        if any(v.primal.first in sums for v in leaves):  # it adds to what other calls have found
            return self.below(x, name)
        tree = Var(OBJECT, source=("d_{}", primal))
        self.trees.update(dict.fromkeys(leaves, tree))
        function = function_of(maker)
        tree.call_it("", function.call.as_read)
        inner = _Gatherer(function.block, self.holders)
        others = [v for v in function.block.results if v not in leaves]
        origin = function.block.nodes[-1].origin._replace(errstate=function.errstate, statement="")
        node = Node(TREE, (inner.gathered(x, name),), {}, (tree,), (), origin)
        body = inner.rewritten((*others, tree))
        function.block = body.replace(nodes=(*body.nodes, node))
        return tree

    def primal_of(self, x: Operand) -> Var | None:
        """The input of which this is the gradient."""
        if type(x) is Var:
            return x.primal.first if x.primal is not x else None
        items = x.values() if type(x) is dict else x if isinstance(x, list | tuple) else []
        found = {self.holders.get(self.primal_of(item)) for item in items}  # type: ignore[arg-type]
        return found.pop() if len(found) == 1 else None

    def below(self, x: Any, name: str) -> Operand:
        if type(x) is dict:
            return {key: self.gathered(item, str(key)) for key, item in x.items()}
        return type(x)(self.gathered(item, f"{name or 'item'}_{k}") for k, item in enumerate(x))

    def rewritten(self, results: tuple[Operand, ...]) -> Block:
        nodes = []
        for node in self.block.nodes:
            if node.op is REFUSE_NAN:
                node = node.replace(
                    args=tuple(dict.fromkeys(self.trees.get(v, v) for v in node.args))
                )
            elif node.op in CALLS:
                node = node.replace(results=function_of(node).block.results)
            nodes.append(node)
        return Block(self.block.params, tuple(nodes), results)
