"""Writing `g * slope` where the derivative has `rt.times(g, slope)`, and `/` for `rt.over`.

A guard matters only where a zero meets an infinity or a NaN, and there plain arithmetic gives NaN.
So as long as a NaN either spreads or is dropped, each number that plain code computes is the right
one or a NaN. That code looks for NaN once, when it is done. A rule's special case for a pole is
left out too, since NumPy can be made to raise there. Either way, the twin that has the guards then
runs instead (`cache/twins.py`). So the program may have no effect that shows, and catch no error.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

import transpile_runtime as rt
from transpile.backend.python.idioms import OUTER, SHARED, WHERE_LARGER
from transpile.backend.python.prepare import OR_ZERO, without_markers
from transpile.backend.python.unpacking import UNPACK
from transpile.graphs import reach
from transpile.ir import (
    Array,
    Block,
    Builder,
    Node,
    Op,
    Operand,
    Var,
    array_type,
    control,
    type_of,
    variables,
)
from transpile.ir.facts import Facts
from transpile.ir.types import can_vary
from transpile.ops import python
from transpile.ops.elementwise import (
    ADD,
    AT_POLE,
    CAST,
    DIVIDE,
    DTYPE,
    MULTIPLY,
    NEGATIVE,
    OVER,
    REAL,
    SUBTRACT,
    TIMES,
    WHERE,
)
from transpile.ops.lists import NEW_LIST, ZEROS_LIKE_LIST
from transpile.ops.products import MATMUL
from transpile.ops.python import Named
from transpile.ops.registry import OPS
from transpile.ops.shapes import BARRIER, BROADCAST_TO, COPY, DIM, SHAPE
from transpile.optimize import simplify
from transpile.transforms.linear import shape_of
from transpile.transforms.loops import replace_nodes

REFUSE_NAN = Op("rt.refuse_nan", rt.refuse_nan, effect=True)
PLAIN = {TIMES: MULTIPLY, OVER: DIVIDE}
FEWEST = 3  # guards outside loops that are worth a twin
ARITHMETIC = (
    *(ADD, SUBTRACT, MULTIPLY, DIVIDE, NEGATIVE, TIMES, OVER, CAST, REAL, OPS[np.conjugate]),
    *(MATMUL, OUTER, OR_ZERO, UNPACK),
)
MEASURES = (DIM, SHAPE, DTYPE, ZEROS_LIKE_LIST)  # they do not look at the values
PASSING = (control.RAISE, UNPACK, REFUSE_NAN, python.LITERAL)  # effects that may be repeated
GENERATORS = (Named("numpy.random", "default_rng"), Named("numpy.random", "RandomState"))
BOUND = Named("transpile_runtime", "bound")
GETATTR = Named("builtins", "getattr")
TRANSPARENT = (control.COND, control.LOOP, control.RECURSIVE, control.RECURSE)


def can_start_over(block: Block) -> bool:
    """Whether a floating-point error may end a run anywhere, and leave no trace."""
    catches = any(node.op is control.ATTEMPT for node in block.walk())
    return not catches and before_effects(block.nodes) == len(block.nodes)


def without_poles(block: Block) -> Block | None:
    """The block for points that are at no pole, or `None` if it has no test for one."""

    def tests(inner: Block) -> Iterator[Node]:
        for node in inner.nodes:
            if node.op is AT_POLE and not node.origin.errstate:
                yield node
            elif node.op in TRANSPARENT:
                yield from (test for side in node.blocks for test in tests(side))

    found = {test.result for test in tests(block)}

    def rewrite(b: Builder, node: Node) -> bool:
        if found.isdisjoint(node.results):
            return False
        kind = array_type(node.result)
        if kind.rank == 0:
            b.node(COPY, [False if kind.weak else np.False_], node.results)
        else:
            b.node(BROADCAST_TO, (np.False_, shape_of(b, node.args[0])), node.results)
        return True

    return simplify(replace_nodes(block, rewrite)) if found else None


def without_guards(block: Block) -> Block | None:
    """The program in plain arithmetic, or `None` if that gains too little.

    A function that a solver calls looks for NaN by itself, unless a pullback may call it later.
    """

    def in_callback(b: Builder, node: Node) -> bool:
        body = _plain(node.blocks[0]) if node.op is control.CLOSURE else None
        if body is not None:
            b.add(node.replace(blocks=(body,)))
        return body is not None

    made = (node for node in block.walk() if node.op is control.CLOSURE)
    given = {v for node in block.walk() if _binds(node) for v in node.operands}
    is_sealed = all(node.result in given for node in made)
    changed = replace_nodes(block, in_callback) if is_sealed else block
    return _plain(changed) or (None if changed is block else changed)


def _binds(node: Node) -> bool:
    return node.op in python.CALLS and node.args[0] == BOUND


def _plain(block: Block) -> Block | None:
    end = _end_of_guards(block.nodes)
    flow = _Flow(block.nodes[:end])
    looked_at = reach(flow.sources, flow.looked_at)
    plain = {node for node in flow.guards if node.result not in looked_at}
    if len(plain) < FEWEST and plain.issubset(block.nodes):
        return None
    results = {node.result for node in plain}
    doubtful = reach(flow.targets, results)
    rest = Block((), block.nodes[end:], block.results)
    leaving = tuple(v for v in rest.free if v in doubtful)
    origin = block.nodes[end - 1].origin.place._replace(statement="")
    check = [Node(REFUSE_NAN, leaving, {}, (), (), origin)] if leaving else []
    facts = cache(lambda: Facts(block))

    def is_stretched(g: Var, out: Var) -> bool:
        """A cotangent has its value's shape, but the examples of a batch may share it."""
        return any(m == 1 and n != 1 for m, n in zip(facts().shape(g), facts().shape(out)))

    def rewrite(b: Builder, node: Node) -> bool:
        if results.isdisjoint(node.results):
            return False
        if node.op is WHERE:
            b.node(BARRIER, node.args[1:2], node.results)
        elif (out := flow.spoiling(node)) is None:
            b.add(node.replace(op=PLAIN[node.op]))
        elif not is_stretched(node.args[0], out):
            b.node(BARRIER, node.args[:1], node.results)
        else:
            b.node(BROADCAST_TO, (node.args[0], b.emit(SHAPE, out)), node.results)
        return True

    checked = block.replace(nodes=(*block.nodes[:end], *check, *rest.nodes))
    return without_markers(replace_nodes(checked, rewrite))


def before_effects(nodes: Sequence[Node]) -> int:
    """How many nodes come before the first whose effect outlasts the call, or shows outside it."""
    generators: set[Var] = set()  # those that the program makes, and their methods

    def is_lasting(node: Node) -> bool:
        function = node.args[0] if node.op in python.CALLS else None
        is_seeded = all(isinstance(v.type, Array) for v in node.operands)
        if (function in GENERATORS and is_seeded) or (
            function == GETATTR and not generators.isdisjoint(node.operands)
        ):
            generators.update(node.results)
            return False
        is_draw = node.op is python.EFFECT and function in generators
        is_own = is_draw or (type(function) is Named and function.is_private)
        return node.op.effect and node.op not in PASSING and not is_own

    whole = ((k, Block((), (node,), ())) for k, node in enumerate(nodes))
    return next((k for k, block in whole if any(map(is_lasting, block.walk()))), len(nodes))


def _end_of_guards(nodes: Sequence[Node]) -> int:
    """How many nodes come before the result is put together."""
    end, guarded = len(nodes), set[Var]()
    for k, node in enumerate(nodes):
        is_reached = not guarded.isdisjoint(node.reads)
        if is_reached and node.op in (python.EFFECT, python.LITERAL):
            end = k
            break
        if is_reached or any(n.op in PLAIN for n in Block((), (node,), ()).walk()):
            guarded.update(node.results)
    while end and nodes[end - 1].op in (*python.CALLS, control.CLOSURE, NEW_LIST):
        end -= 1
    return end


class _Flow:
    """Where a NaN spreads to, and the variables in which it could do something else."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.targets: dict[Var, list[Var]] = defaultdict(list)
        self.sources: dict[Var, list[Var]] = defaultdict(list)
        self.looked_at: list[Var] = []
        self.guards: list[Node] = []
        self.functions: dict[object, Block] = {}
        self.definers: dict[Var, Node] = {}
        self.visit(nodes)

    def connect(self, operand: Operand, results: Sequence[Var]) -> None:
        for x in variables(operand):
            self.targets[x] += results
            for v in results:
                self.sources[v].append(x)

    def visit(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            if node.op in TRANSPARENT:
                for x, v in control.flows(node, self.functions):
                    self.connect(x, [v])
                for inner in node.blocks:
                    self.visit(inner.nodes)
            elif node.op not in MEASURES:
                spreading = list(_spreading(node))
                self.connect(spreading, node.results)
                others = [a for a in node.args if not any(a is x for x in spreading)]
                self.looked_at += (
                    variables((others, dict(node.kwargs))) if spreading else node.reads
                )
            self.definers.update(dict.fromkeys(node.results, node))
            if node.op in PLAIN and PLAIN[node.op].infer(*node.args) == node.result.type:  # type: ignore[misc]
                self.guards.append(node)
            elif (x := self.tested(node)) is not None and x is node.args[1]:
                self.guards += [node] if x.type == node.result.type and node.args[2] == 1 else []

    # `transforms/missing.py` guards a matrix product in two ways.

    def tested(self, node: Node | None) -> Var | None:
        """`x`, if the node is such a guard and begins `where(isfinite(x), ...)`."""
        if node is None or node.op is not WHERE or not node.origin.fills_gaps:
            return None
        test = self.definers.get(node.args[0]) if type(node.args[0]) is Var else None
        return test.args[0] if test and test.op is OPS[np.isfinite] else None

    def spoiling(self, node: Node) -> Var | None:
        """`out`, if the node is `times(g, where(isfinite(out), 1, nan))` and `g` has its type."""
        g, factor = node.args
        made = self.definers.get(factor) if node.op is TIMES and type(factor) is Var else None
        made = self.definers.get(made.args[0]) if made and made.op is CAST else made
        is_plain = made and len(made.operands) == 1 and made.args[1:2] == (1,)
        out = self.tested(made) if is_plain and type_of(g) == node.result.type else None
        return (
            out
            if out is not None and array_type(out).rank == array_type(g).rank is not None
            else None
        )


def _spreading(node: Node) -> Iterator[Operand]:
    """The operands in which a NaN makes NaN of each element of the result that depends on it."""
    op = node.op
    has_effect = op.effect and op is not UNPACK
    if node.blocks or has_effect or op.constant or not all(can_vary(v.type) for v in node.results):
        return
    if op is WHERE:
        yield from node.args[1:]
    elif op in (WHERE_LARGER, SHARED):
        yield node.args[0]
    elif op.linear:
        yield from (node.args[k] for k in op.linear)
    elif op in ARITHMETIC:
        yield from node.args
    elif node.origin.backward and not op.elementwise and op not in python.CALLS:
        # A backward pass is linear in its cotangents.
        yield from (x for k, x in enumerate(node.args) if k not in op.discards)
