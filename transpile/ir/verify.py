"""A check of the IR's invariants. The tests run it after every pass."""

from __future__ import annotations

import os

from transpile.ir.control import MAP, flows, is_structural
from transpile.ir.nodes import Block, Var, type_of, variables
from transpile.ir.types import Array, ListOf, Type


def checked(block: Block) -> Block:
    """The block, verified first if `TRANSPILE_VERIFY` is set."""
    if os.environ.get("TRANSPILE_VERIFY"):
        verify(block)
    return block


def verify(block: Block) -> None:
    """Every variable is assigned once, before its uses, and keeps its type across blocks."""
    assigned: set[Var] = set()
    visible = set(block.free)
    functions: dict[object, Block] = {}

    def fail(message: str) -> None:
        raise AssertionError(f"{message} in\n{block}")

    def assign(names: tuple[Var, ...]) -> None:
        for v in names:
            if v in assigned or v in visible:
                fail(f"{v} is assigned twice, or is read outside of its block")
        assigned.update(names)
        visible.update(names)

    def read(names: tuple[Var, ...] | list[Var]) -> None:
        for v in names:
            if v not in visible:
                fail(f"{v} is read where it is not defined")

    def visit(inner: Block) -> None:
        assign(inner.params)
        for node in inner.nodes:
            read(node.operands)
            if is_structural(node):
                for source, target in flows(node, functions):
                    if node.op is not MAP and not _fits(type_of(source), target.type):
                        fail(f"{source!r}: {type_of(source)} flows into {target}: {target.type}")
            for nested in node.blocks:
                visit(nested)
            assign(node.results)
        read(variables(inner.results))
        visible.difference_update(inner.defined)

    visit(block)


def _fits(source: Type, target: Type) -> bool:
    if isinstance(source, Array) and isinstance(target, Array):
        same_dtype = target.dtype is None or (source.dtype, source.weak) == (
            target.dtype,
            target.weak,
        )
        return same_dtype and target.rank in (None, source.rank)
    if isinstance(source, ListOf) and isinstance(target, ListOf):
        return _fits(source.item, target.item)
    return not isinstance(target, Array | ListOf)
