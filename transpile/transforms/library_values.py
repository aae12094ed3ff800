"""Choosing between the library's own value and that of our model of the function.

NumPy code calls the library, and keeps of the model only what derivatives read. Code that is
batched or fused needs to see inside the function, and so computes the model.
"""

from __future__ import annotations

from transpile.ir import Block, Builder, Node, array_type
from transpile.ops import python
from transpile.ops.elementwise import CAST
from transpile.ops.models import MODELLED
from transpile.optimize import simplify
from transpile.transforms.loops import bind, replace_nodes


def use_models(block: Block) -> Block:
    def rewrite(b: Builder, node: Node) -> bool:
        if node.op is MODELLED:
            bind(b, node.results, node.args[:1])
        return node.op is MODELLED

    changed = replace_nodes(block, rewrite)
    return block if changed is block else simplify(changed)


def use_libraries(block: Block) -> Block:
    values = {node.args[1] for node in block.walk() if node.op is MODELLED}

    def rewrite(b: Builder, node: Node) -> bool:
        if node.op is MODELLED:
            value, kind = node.args[1], array_type(node.result)
            if value.type == kind:
                bind(b, node.results, [value])
            else:
                b.node(CAST, (value, kind.dtype), node.results)
        elif node.op is python.CONSTANT_CALL and not values.isdisjoint(node.results):
            b.add(node.replace(op=python.CALL))  # it may return one of its arguments
        else:
            return False
        return True

    return simplify(replace_nodes(block, rewrite)) if values else block
