"""Whether a `custom_jvp` rule is linear in its tangents.

Reverse mode differentiates the rule where they are zero, which says nothing of any other rule.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable

from transpile.errors import Problem, refuse_all
from transpile.graphs import reach
from transpile.ir import Block, Builder, Node, Operand, Var, control, type_of, variables
from transpile.ir.control import Loop
from transpile.ir.op import ForEach
from transpile.ops.elementwise import DTYPE
from transpile.ops.lists import ZEROS_LIKE_LIST
from transpile.ops.shapes import DIM, SHAPE
from transpile.transforms import linear
from transpile.transforms.library_values import use_models

FORM_ONLY = (DIM, SHAPE, DTYPE, ZEROS_LIKE_LIST)


def influence(block: Block) -> dict[Hashable, list[Hashable]]:
    """From each variable to those whose values it affects, as data or by choosing a path."""
    edges: dict[Hashable, list[Hashable]] = defaultdict(list)
    functions: dict[object, Block] = {}
    for node in block.walk():
        deciding: Operand = () if node.op in FORM_ONLY else node.operands
        if control.is_structural(node):
            for source, target in control.flows(node, functions):
                for v in variables(source):
                    edges[v].append(target)
            deciding = node.args if node.op is control.COND else ()
        if node.op is control.LOOP:
            deciding = (*node.args[:4], Loop.of(node).go_on)
        for v in variables(deciding):
            edges[v] += node.results
    return edges


def depends(block: Block, inputs: Iterable[Hashable], outputs: Operand) -> bool:
    return not reach(influence(block), inputs).isdisjoint(variables(outputs))


def is_linear(node: Node, moving: set[Hashable]) -> bool:
    """Whether the node's slopes in its moving arguments stay as they are."""
    op, b = node.op, Builder(node.origin)
    places = [k for k, arg in enumerate(node.args) if not moving.isdisjoint(variables(arg))]
    if not places or op in FORM_ONLY or control.is_structural(node):
        return True
    if op.constant or op.linear:
        return set(places) <= set(op.linear)
    if op.partials is not None:
        partials = linear.Slopes(b, node).values
        slopes = [partials[k] for k in places]
    else:  # an argument that has no rule is refused later, with the reason
        rules = op.jvp
        ruled = [
            k for k in places if isinstance(rules, ForEach) or (rules and any(rules[k : k + 1]))
        ]
        slopes = [linear.apply_rule(b, rules, k, _any_tangent(node.args[k]), node) for k in ruled]
    return not depends(Block((), tuple(b.nodes), ()), moving, slopes)


def _any_tangent(x: Operand) -> Operand:
    return [*map(_any_tangent, x)] if type(x) is list else Var(linear.derivative_type(type_of(x)))


def require_linear(node: Node) -> None:
    rule = use_models(node.blocks[1])
    edges, tangents = influence(rule), variables(rule.results[len(node.results) :])
    moving = reach(edges, rule.params[len(node.args) :])
    for inner in rule.walk():
        if not is_linear(inner, moving) and not reach(edges, inner.results).isdisjoint(tangents):
            reason = (
                "this custom_jvp rule tests a tangent or is not linear in it, so reverse mode "
                "cannot be derived from it."
            )
            remedy = "Only scale and add the tangents, or give the function a custom_vjp rule."
            refuse_all([Problem(inner.origin, reason, remedy)])
