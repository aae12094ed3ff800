"""What a generated function does first: take its inputs apart, and copy those that it must."""

from __future__ import annotations

import operator
from collections.abc import Sequence

import transpile_runtime as rt
from transpile.frontend.outside.inputs import Inputs
from transpile.frontend.state.libraries import find_name
from transpile.ir import Block, ListOf, Node, Operand, Type, Var
from transpile.ir.control import CLOSURE
from transpile.ir.nodes import rename
from transpile.ops import python


def whole_function(inputs: Inputs, nodes: Sequence[Node], result: Operand) -> Block:
    boxed, read = _boxed_numbers(inputs), Block((), tuple(nodes), (result,))
    copies = {var: var.twin() for var in (*inputs.targets, *boxed, *_outliving(inputs, read))}
    targets = {target: var for var, target in inputs.targets.items()}
    body = rename(read, copies | targets)
    needed = set(body.free)

    def copying(var: Var, copy: Var) -> Node:
        if var in boxed:
            return Node(python.EFFECT, (find_name(operator.getitem), var, ()), {}, (copy,))
        if _holds_arrays(var.type):
            return Node(python.EFFECT, (find_name(rt.copy_items), var), {}, (copy,))
        return Node(python.LITERAL, (var,), {}, (copy,))

    first = [copying(var, copy) for var, copy in copies.items() if copy in needed]
    return body.replace(nodes=(*inputs.prologue, *first, *body.nodes))


def _boxed_numbers(inputs: Inputs) -> list[Var]:
    """The inputs that are arrays of rank 0. The program computes with the numbers in them."""
    contents = (content for cell, content in inputs.cells.items() if cell.kind == "array")
    return [v for v in contents if type(v) is Var and getattr(v.type, "rank", None) == 0]


def _outliving(inputs: Inputs, block: Block) -> list[Var]:
    """The arrays and lists that may end up on a tape which a pullback keeps."""
    kept = (v for node in block.walk() if node.op is CLOSURE for v in node.reads)
    if not any(_holds_arrays(v.type) for v in kept):
        return []
    given = inputs.variables.values()
    return [v for v in given if _holds_arrays(v.type) or getattr(v.type, "rank", 0) != 0]


def _holds_arrays(kind: Type) -> bool:
    return isinstance(kind, ListOf) and getattr(kind.item, "rank", None) != 0
