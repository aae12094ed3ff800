"""Library calls on constants and sizes alone, whose arrays need not be computed at each call."""

from __future__ import annotations

from transpile.ir import Block, Builder, Node, Operand, Var, array_type
from transpile.ir.types import INT
from transpile.ops import python
from transpile.transforms.loops import replace_nodes

TABULATED = python.Named("transpile_runtime", "tabulated")


def tabulate(block: Block) -> Block:
    return replace_nodes(block, _tabulated)


def _tabulated(b: Builder, node: Node) -> bool:
    if node.op not in (python.CALL, python.CONSTANT_CALL) or node.args[0] == TABULATED:
        return False
    function, *args = node.args
    is_table = bool(node.results) and all(array_type(v).rank for v in node.results)
    is_fixed = type(function) is python.Named and all(map(_is_key, (*args, *node.kwargs.values())))
    if is_table and is_fixed:
        b.add(node.replace(args=(TABULATED, *node.args)))
    return is_table and is_fixed


def _is_key(x: Operand) -> bool:
    """Whether two values of it that are equal are also alike, as `0.0` and `-0.0` are not."""
    if type(x) is Var:
        return x.type == INT
    return x is None or type(x) in (bool, int, str) or (type(x) is float and repr(x) != "-0.0")
