"""The structural ops: those with blocks, and the few others that every pass knows by name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from transpile.ir.nodes import Block, Node, Operand, Var
from transpile.ir.op import Op

# cond(test) with blocks (then, else). The test is a bool of rank 0.
COND = Op("cond")

# loop(go, start, stop, step, *initial, reverse=False) -> (count, *final)
#     block(counter, *carried) -> (go, *carried)
# The counter runs over range(start, stop, step), backwards if `reverse`, and without end if `stop`
# is None. An iteration runs only if the last `go` was true. `count` is how many ran.
# With `frees=True`, what it pops from a list must be let go at once: other lists take its place.
LOOP = Op("loop")

# map(size, mapped, initial) -> (*stacked, *sums)
#     block(index, *items, *accumulators) -> (*rows, *accumulators)
# Independent examples. `mapped` is a tuple of arrays (taken along axis 0) and lists, all of length
# `size`. A stacked result is an array, or a list if its type says so. An accumulator is threaded
# through the examples as in a loop, but is only ever added to, so their order is free.
MAP = Op("map")

# recursive(*args, label=...) with block(*params) -> results, which may call itself, at any depth
# of nesting, as recurse(*args, label=...).
RECURSIVE = Op("recursive")
RECURSE = Op("recurse")

# All three compute their first block, block(*args) -> results, and differ in their derivatives.
CUSTOM_JVP = Op("custom_jvp")  # second block: (*args, *tangents) -> (*results, *tangents)
CUSTOM_VJP = Op("custom_vjp")  # (*args) -> (*results, *saved); (*saved, *cotangents) -> cotangents
CHECKPOINT = Op("checkpoint")
WRAPPERS = (CUSTOM_JVP, CUSTOM_VJP, CHECKPOINT)
STOP_GRADIENT = Op("stop_gradient", constant=True, view=True)

# attempt() -> (exception, *results): the block, with `None` first; or what it raised, and
# undefined results.
ATTEMPT = Op("attempt")

# closure() -> a Python function that runs the block. It is only ever handed to the caller.
CLOSURE = Op("closure")

# undefined() -> a placeholder on a path that never looks at it: zero, or an empty array or list.
UNDEFINED = Op("undefined")

# raise(exception, cause=...). What follows it in its block is never reached.
RAISE = Op("raise", effect=True)


class Label:
    """Names a recursive function. Two labels are equal only if they are the same."""

    def __init__(self, name: str) -> None:
        self.name = name


def known_range(bounds: Sequence[Operand]) -> range | None:
    """What a loop's counter runs through, if its bounds are constants."""
    numbers = [x for x in bounds if type(x) is int]
    return range(*numbers) if len(numbers) == len(bounds) else None


class Loop(NamedTuple):
    """The parts of a loop node, by name."""

    go: Operand
    start: Operand
    stop: Operand
    step: Operand
    initial: tuple[Operand, ...]
    reverse: bool
    body: Block
    counter: Var
    carried: tuple[Var, ...]
    go_on: Operand
    updated: tuple[Operand, ...]
    trips: Var
    final: tuple[Var, ...]

    @staticmethod
    def of(node: Node) -> Loop:
        go, start, stop, step = node.args[:4]
        body = node.blocks[0]
        return Loop(
            *(go, start, stop, step, node.args[4:], node.kwargs.get("reverse", False), body),
            *(body.params[0], body.params[1:], body.results[0], body.results[1:]),
            *(node.results[0], node.results[1:]),
        )

    @property
    def counted(self) -> bool:
        """Whether it runs through its whole range."""
        return self.go is True and self.go_on is True and self.stop is not None


class Map(NamedTuple):
    """The parts of a map node, by name."""

    size: Operand
    mapped: tuple[Var, ...]
    initial: tuple[Operand, ...]
    body: Block
    counter: Var
    items: tuple[Var, ...]
    accumulators: tuple[Var, ...]
    rows: tuple[Operand, ...]
    updated: tuple[Operand, ...]
    stacked: tuple[Var, ...]
    sums: tuple[Var, ...]

    @staticmethod
    def of(node: Node) -> Map:
        size, mapped, initial = node.args
        body, n, rows = node.blocks[0], len(mapped) + 1, len(node.results) - len(initial)
        return Map(
            *(size, mapped, initial, body, body.params[0], body.params[1:n], body.params[n:]),
            *(body.results[:rows], body.results[rows:], node.results[:rows], node.results[rows:]),
        )


def flows(node: Node, functions: dict[object, Block]) -> list[tuple[Operand, Var]]:
    """Each (operand, variable that receives it) across the edges of a node's blocks.

    `functions` holds the body of each `recursive` around the node, by label; this adds to it.
    """
    op = node.op
    if op is COND:
        return [pair for b in node.blocks for pair in zip(b.results, node.results, strict=True)]
    if op is LOOP:
        loop = Loop.of(node)
        sources = (*loop.initial, *loop.updated, *loop.carried)
        return list(zip(sources, (*loop.carried, *loop.carried, *loop.final), strict=True))
    if op is MAP:
        m = Map.of(node)
        sources = (*m.mapped, *m.initial, *m.updated, *m.accumulators, *m.rows)
        targets = (*m.items, *m.accumulators, *m.accumulators, *m.sums, *m.stacked)
        return list(zip(sources, targets, strict=True))
    if op is CLOSURE:
        return []
    if op is ATTEMPT:
        return list(zip(node.blocks[0].results, node.results[1:], strict=True))
    if op is RECURSIVE:
        functions[node.kwargs["label"]] = node.blocks[0]
    body = functions[node.kwargs["label"]] if op is RECURSE else node.blocks[0]
    return list(zip((*node.args, *body.results), (*body.params, *node.results), strict=True))


def is_structural(node: Node) -> bool:
    return bool(node.blocks) or node.op is RECURSE
