"""The inlined calls in a block. `transpile.origins` says how nodes remember them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence

from transpile.ir.nodes import Block, Node, Var
from transpile.origins import Call, Origin

Path = tuple[Call, ...]  # calls that stay functions, the outermost first


def common(first: Path, second: Path) -> Path:
    """The calls that both are inside."""
    count = 0
    while count < min(len(first), len(second)) and first[count] is second[count]:
        count += 1
    return first[:count]


def moved_to(node: Node, path: Path) -> Node:
    """The node, as a part of another call."""
    if node.origin.path == path:
        return node
    return node.replace(origin=node.origin._replace(call=path[-1] if path else None))


def rerooted(block: Block, here: Origin) -> Block:
    """A block that was written for another pass of the calls around `here`, as a part of these."""
    around = {call.original: call for call in here.call.chain()} if here.call else {}
    made: dict[Call, Call] = {}

    def moved(origin: Origin) -> Origin:
        call = origin.call
        if call is None or call.original in around:
            return origin._replace(call=call and around[call.original])
        if call not in made:
            made[call] = call.again(moved(call.site), call.passes)
        return origin._replace(call=made[call])

    return _with_origins(block, moved) if here.scope else block


def called_again(block: Block, here: Origin) -> Block:
    """A function's block, as new calls that are made `here`."""
    made: dict[Call, Call] = {}

    def copy(call: Call | None) -> Call | None:
        if call is None or call.running:
            return here.call
        if call not in made:
            site, primal = moved(call.site), call.primal and copy(call.primal)
            made[call] = Call(call.callee, site, call.passes, primal, call.as_read, kept=call.kept)
        return made[call]

    def moved(origin: Origin) -> Origin:
        return origin._replace(call=copy(origin.call))

    return _with_origins(block, moved)


def _with_origins(block: Block, change: Callable[[Origin], Origin]) -> Block:
    nodes = (
        node.map_blocks(lambda inner: _with_origins(inner, change)).replace(
            origin=change(node.origin)
        )
        for node in block.nodes
    )
    return block.replace(nodes=tuple(nodes))


def repeated_calls(block: Block) -> set[Call]:
    """The calls, as the source has them, of functions that the block calls more than once."""
    scopes = {node.origin.scope for node in block.walk()}
    calls = {call for scope in scopes if scope for call in scope.chain() if call.kept}
    counts = Counter(call.callee for call in calls)
    return {call for call in calls if counts[call.callee] > 1}


def sink(nodes: Sequence[Node], floating: Collection[Node]) -> list[Node]:
    """Put each floating node, which must be pure, just before its first use among the nodes."""
    waiting: dict[Var, Node] = {v: n for n in nodes if n in floating for v in n.results}
    placed: dict[Node, None] = {}

    def place(node: Node) -> None:
        for v in node.reads:
            if v in waiting and waiting[v] not in placed:
                place(waiting[v])
        placed[node] = None

    for node in nodes:
        if node not in floating:
            place(node)
    for node in nodes:
        place(node)
    return list(placed)


def lift(nodes: Iterable[Node], floating: Collection[Node]) -> list[Node]:
    """Take each floating node, which must not be able to fail, out of calls that are not its own.

    It moves up to where such a call begins, unless it reads what that has computed.
    """
    found: list[Node] = []
    paths: list[Path] = []
    for node in nodes:
        path, at = node.origin.path, len(found)
        if node in floating and paths and len(paths[-1]) > (depth := len(common(paths[-1], path))):
            other, start = paths[-1][: depth + 1], at
            while start and paths[start - 1][: depth + 1] == other:
                start -= 1
            if all(v not in node.reads for earlier in found[start:] for v in earlier.results):
                at = start
        found.insert(at, node)
        paths.insert(at, path)
    return found
