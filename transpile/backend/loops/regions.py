"""Finding the runs of nodes that become kernels. A backend says what these can hold."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from transpile.ir import Block, Node, Var, control, variables


@dataclass
class Target:
    # Each takes a node, and whether it is in a loop that stays in Python.
    is_native: Callable[[Node, bool], bool]
    may_pass: Callable[[Node, bool], bool]  # whether a kernel can have it between native nodes
    # Takes a region as a block, and returns the nodes to put in its place, or None to keep it.
    compile: Callable[[Block], Sequence[Node] | None]
    leaves: Callable[[Node], None]  # is told of each loop or map that stays in Python


def replace_regions(block: Block, target: Target, repeated: bool = False) -> Block:
    last_use = {v: k for k, node in enumerate(block.nodes) for v in node.reads}
    last_use |= dict.fromkeys(variables(block.results), len(block.nodes))
    done: list[Node] = []
    run: list[Node] = []
    made: set[Var] = set()

    def keep(node: Node) -> None:
        if node.op in (control.LOOP, control.MAP, control.RECURSIVE):
            target.leaves(node)
        # A map's body will be vectorised. Inside `try`, even unused results must raise and warn.
        if node.op not in (control.MAP, control.ATTEMPT):
            inside = repeated or node.op in (control.LOOP, control.RECURSIVE)
            node = node.map_blocks(lambda inner: replace_regions(inner, target, inside))
        done.append(node)

    def close(end: int) -> None:
        tail: list[Node] = []
        while run and not target.is_native(run[-1], repeated):
            tail.insert(0, run.pop())
        late = {v for node in tail for v in node.reads}
        results = [v for n in run for v in n.results if v in late or last_use.get(v, -1) >= end]
        region = Block((), tuple(run), tuple(results))
        replacement = target.compile(region.replace(params=region.free)) if run else None
        done.extend(replacement or ())
        for node in tail if replacement else (*run, *tail):
            keep(node)
        run.clear()
        made.clear()

    for k, node in enumerate(block.nodes):
        native = target.is_native(node, repeated)
        if not native and not node.has_effect and made.isdisjoint(node.reads):
            if not any(earlier.has_effect or _overwrites(node, earlier) for earlier in run):
                keep(node)
                continue
        if native or target.may_pass(node, repeated):
            run.append(node)
            made.update(node.results)
        else:
            close(k)
            keep(node)
    close(len(block.nodes))
    return block.replace(nodes=tuple(done))


def _overwrites(node: Node, earlier: Node) -> bool:
    """Whether the node updates what the other reads. To go first, it would need a copy."""
    return node.op.updates and node.args[0] in earlier.reads
