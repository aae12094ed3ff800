"""Which nodes a reader of generated code would count as steps of the computation."""

from __future__ import annotations

from transpile.ir import Node, control
from transpile.ir.types import INT
from transpile.ops.elementwise import CAST, DTYPE, TO_PYTHON
from transpile.ops.lists import NEW_LIST
from transpile.ops.python import PART
from transpile.ops.shapes import BARRIER, COPY, SHAPE
from transpile.ops.sizes import SIZED

BOOKKEEPING = frozenset(
    [BARRIER, CAST, COPY, DTYPE, NEW_LIST, PART, SHAPE, SIZED, TO_PYTHON, control.UNDEFINED]
)


def is_work(node: Node) -> bool:
    if node.op.effect or node.blocks:
        return True
    return node.op not in BOOKKEEPING and any(v.type != INT for v in node.results)
