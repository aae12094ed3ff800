"""Which nodes a kernel can hold, and rewrites that make more of them so."""

from __future__ import annotations

from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np

from transpile.backend.loops import draws, library_rules, linalg_rules, scalars  # noqa: F401 (it adds to RULES)
from transpile.backend.loops.array_rules import RULES
from transpile.backend.loops.list_rules import leaf_of
from transpile.frontend.calling.rules import inline
from transpile.ir import (
    Array,
    Block,
    Builder,
    ListOf,
    Node,
    Op,
    Type,
    array_type,
    control,
    type_of,
    variables,
)
from transpile.ir.control import Map
from transpile.ops.elementwise import CAST
from transpile.optimize.dead import remove_dead
from transpile.transforms.loops import map_as_loop, replace_nodes

DTYPES = {np.dtype(code) for code in "?bhiqBHIfdFD"}
# trial() -> None: an attempt whose block a kernel runs only for its checks.
TRIAL = Op("trial")
_native: WeakKeyDictionary[Node, bool] = WeakKeyDictionary()
_expansions: WeakKeyDictionary[Node, Block | None] = WeakKeyDictionary()


def is_plain(kind: Type) -> bool:
    return isinstance(kind, Array) and kind.rank is not None and kind.dtype in DTYPES


def is_storable(kind: Type) -> bool:
    return is_plain(leaf_of(kind))


def is_real(kind: Type) -> bool:
    return is_plain(kind) and isinstance(kind, Array) and kind.kind != "c"


def is_readable(kind: Type) -> bool:
    """A kernel can use a generator, or map over a list of them, but not carry or return one."""
    return is_storable(kind) or draws.is_generator(kind.item if isinstance(kind, ListOf) else kind)


def always_raises(block: Block) -> bool:
    """A kernel gives up at the start of such a block."""
    return any(node.op is control.RAISE for node in block.nodes)


def is_callable(node: Node) -> bool:
    """Whether a kernel can have Python run the node, and perhaps run it again after giving up."""
    if node.has_effect or not node.results or traps(node) or calls_outward(node):
        return False
    return all(is_plain(v.type) for v in (*node.reads, *node.results))


def calls_outward(node: Node) -> bool:
    """Whether the node calls a recursive function that is around it."""
    inner = list(Block((), (node,), ()).walk())
    labels = {n.kwargs["label"] for n in inner if n.op is control.RECURSIVE}
    return any(n.op is control.RECURSE and n.kwargs["label"] not in labels for n in inner)


def traps(node: Node) -> bool:
    return any(action != "ignore" for _, action in node.origin.errstate)


def is_native(node: Node) -> bool:
    """Whether there is a rule for the node. That of a loop needs only a kernel to hold its body."""
    if node not in _native:
        _native[node] = obstacle(node) is None
    return _native[node]


def obstacle(node: Node) -> Node | None:
    """The node, or one inside it, that keeps it from being native."""
    op = node.op
    fits = is_readable if op is control.MAP or op in draws.METHOD_OF else is_storable
    if not all(fits(v.type) for v in node.operands) or traps(node):
        return node
    if op is not TRIAL and not all(is_storable(v.type) for v in node.results):
        return node
    if op is control.RECURSIVE:
        nested = (n for n in node.blocks[0].walk() if n.op is control.RECURSIVE)
        if (inner := next(nested, None)) is not None:
            return inner
    elif op not in (control.COND, control.LOOP, control.MAP, TRIAL):
        if has_rule(op) or op in (control.UNDEFINED, control.RECURSE):
            return node if variables(dict(node.kwargs)) else None
        return None if library_rules.has_routine(node) or expansion(node) else node
    for block in node.blocks:
        if not all(fits(type_of(x)) for x in (*block.params, *block.results)):
            return node
        if always_raises(block):
            if op is not control.COND:
                return node
            continue
        for inner in block.nodes:
            if not is_native(inner) and not is_callable(inner):
                return obstacle(inner)
    return None


def has_rule(op: Op) -> bool:
    return op in RULES or scalars.function_of(op) is not None


def expansion(node: Node) -> Block | None:
    """The node in simpler ops that are all native, if its op says how."""
    if node.op.expand is not None and node not in _expansions:
        _expansions[node] = None
        builder = Builder(node.origin)
        made = inline(builder, node.op.expand, *node.args, **node.kwargs)
        results = []
        for value, v in zip(
            made if isinstance(made, tuple) else (made,), node.results, strict=True
        ):
            dtype = array_type(v).dtype
            results.append(
                value if array_type(value).dtype == dtype else builder.emit(CAST, value, dtype)
            )
        block = remove_dead(Block((), tuple(builder.nodes), tuple(results)))
        has_lists = any(isinstance(v.type, ListOf) for inner in block.walk() for v in inner.results)
        circular = any(inner.op is node.op for inner in block.walk())
        has_code = all(is_native(n) or library_rules.is_vector_function(n) for n in block.nodes)
        if has_code and not has_lists and not circular:
            _expansions[node] = block
    return _expansions.get(node)


def makes_lists(m: Map) -> bool:
    return any(isinstance(v.type, ListOf) for v in (*m.stacked, *m.sums))


def maps_as_loops(block: Block, wanted: Callable[[Map], bool]) -> Block:
    """The block with loops that append their rows in place of some maps."""

    def rewrite(builder: Builder, node: Node) -> bool:
        chosen = node.op is control.MAP and wanted(Map.of(node)) and is_native(node)
        return chosen and map_as_loop(builder, node)

    return replace_nodes(block, rewrite)
