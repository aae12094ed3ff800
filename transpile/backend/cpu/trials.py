"""`try` in a kernel, which takes it that nothing raises, and declines where something would."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from transpile.backend.loops.rewrites import TRIAL
from transpile.ir import Block, Builder, Node, Var, control
from transpile.ops.python import Named, only_keeps_alive
from transpile.ops.shapes import COPY
from transpile.transforms.loops import bind, replace_nodes

_hoped: WeakKeyDictionary[Node, Node] = WeakKeyDictionary()  # of nodes that change


def has_attempts(block: Block) -> bool:
    return any(node.op is control.ATTEMPT for node in block.walk())


def hopeful(node: Node) -> Node:
    """The node with trials in place of its attempts, and without the handlers inside it."""
    if node not in _hoped:
        if not has_attempts(Block((), (node,), ())):
            return node
        _hoped[node] = _rewritten(node, set(), set())
    return _hoped[node]


def _rewritten(node: Node, errors: set[Var], true: set[Var]) -> Node:
    """`errors` are the exceptions of trials, which are `None`."""
    made = node.replace(blocks=tuple(_block(block, errors, true) for block in node.blocks))
    if node.op is control.ATTEMPT and len(node.results) == 1:
        checks = replace_nodes(made.blocks[0], lambda b, n: only_keeps_alive(n))
        if not any(n.op.effect and n.op is not control.RAISE for n in checks.walk()):
            errors.add(node.result)
            return made.replace(op=TRIAL, blocks=(checks,))
    return made


def _block(block: Block, errors: set[Var], true: set[Var]) -> Block:
    b = Builder()
    for node in block.nodes:
        b.origin = node.origin
        if _tests_for_success(node, errors):
            true.add(node.result)
            b.node(COPY, [True], node.results)
        elif node.op is control.COND and node.args[0] in true:
            taken = _block(node.blocks[0], errors, true)
            b.nodes += taken.nodes
            bind(b, node.results, taken.results)
        else:
            b.add(_rewritten(node, errors, true) if node.blocks else node)
    return block.replace(nodes=tuple(b.nodes))


def _tests_for_success(node: Node, errors: set[Var]) -> bool:
    if len(node.args) != 3 or type(node.args[0]) is not Named or type(node.args[1]) is not Var:
        return False
    function, error, other = node.args
    return function == Named("operator", "is_") and error in errors and other is None
