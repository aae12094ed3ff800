"""Running code again without its effects.

The first run records in a journal what each effect gave. A later run reads that from a fork of the
journal, and leaves the effects out. Code that only prints and draws from one generator needs no
record: that generator is its journal, and a fork is a copy of it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

import transpile_runtime as rt
from transpile.ir import (
    Array,
    Block,
    Builder,
    Node,
    Op,
    Opaque,
    Operand,
    Var,
    control,
    type_of,
    variables,
)
from transpile.ir.nodes import rename
from transpile.ir.types import OBJECT
from transpile.ops import python
from transpile.optimize.dead import remove_dead
from transpile.transforms.loops import map_as_loop, replace_nodes


def _journal_op(function: Callable[..., object], constant: bool = True) -> Op:
    return Op(f"rt.{function.__name__}", function, effect=True, constant=constant)


# All but the first take a journal first.
JOURNAL, FORK = _journal_op(rt.Journal), _journal_op(rt.fork)
NOTE, RECALL = _journal_op(rt.note), _journal_op(rt.recall)
NOTE_ARRAY, RECALL_ARRAY = _journal_op(rt.note_array), _journal_op(rt.recall_array)
DRAW, REDRAW = _journal_op(rt.draw, constant=False), _journal_op(rt.redraw, constant=False)
WRITING = (NOTE, NOTE_ARRAY, DRAW)
READING = (RECALL, RECALL_ARRAY, REDRAW)


def _fails(block: Block) -> bool:
    return any(node.op is control.RAISE for node in block.nodes)


def _running_blocks(node: Node) -> tuple[Block, ...]:
    """The blocks that a call which succeeds may run as part of the node."""
    if node.op is control.CLOSURE:
        return ()
    if node.op is control.CUSTOM_VJP:
        return node.blocks[:2]
    return tuple(b for b in node.blocks if node.op is not control.COND or not _fails(b))


def _map_running(node: Node, change: Callable[[Block], Block]) -> Node:
    running = _running_blocks(node)
    return node.map_blocks(lambda block: change(block) if block in running else block)


def effects(block: Block) -> Iterator[Node]:
    """The effects of a call that succeeds. A `try` that has any counts as one."""
    for node in block.nodes:
        if node.op is control.ATTEMPT:
            if any(n.op.effect and n.op is not control.RAISE for n in node.blocks[0].walk()):
                yield node
        elif node.op.effect and node.op is not control.RAISE:
            yield node
        else:
            for inner in _running_blocks(node):
                yield from effects(inner)


def has_effects(block: Block) -> bool:
    return next(effects(block), None) is not None


def needed_part(block: Block, keep: Callable[[Node], bool] = lambda node: False) -> Block:
    """The block without the effects that neither its results nor a node to `keep` depend on."""
    originals: dict[Op, Node] = {}

    def as_pure(inner: Block) -> Block:
        nodes = []
        for node in inner.nodes:
            # What raises inside `try`, or in a function that others call, decides a result.
            whole = node.op in (control.ATTEMPT, control.CLOSURE)
            if whole or (node.op.effect and not keep(node)):
                placeholder = Op(node.op.name)
                originals[placeholder] = node
                node = Node(placeholder, node.reads, {}, node.results)
            nodes.append(node.map_blocks(as_pure))
        return inner.replace(nodes=tuple(nodes))

    def as_before(b: Builder, node: Node) -> bool:
        b.add(originals.get(node.op, node))
        return True

    return replace_nodes(remove_dead(as_pure(block)), as_before)


def fork(b: Builder, journal: Var) -> Var:
    """A reader that starts where the journal is now."""
    return b.node(FORK, (journal,), [Var(journal.type, source=("{}_again", journal))])[0]


def journal_of(block: Block) -> Var | None:
    """The journal from outside that the block writes or reads."""
    used = (node.args[0] for node in block.walk() if node.op in (*WRITING, *READING))
    return next((journal for journal in used if journal in block.free), None) or _generator(block)


def _methods(block: Block) -> dict[Operand, Node]:
    """The nodes that look up a method of a generator, by their results."""
    return {
        node.result: node
        for node in block.walk()
        if node.op is python.CALL and node.args[0] == python.Named("builtins", "getattr")
        if type_of(node.args[1]) == Opaque(np.random.Generator)
    }


def _generator(block: Block) -> Var | None:
    """The one generator that the block draws from, if no other effect could change that."""
    methods, drawn = _methods(block), set()
    read = {v for node in block.walk() for v in node.operands}
    read.update(variables([block.results, [b.results for n in block.walk() for b in n.blocks]]))
    for node in effects(block):
        if is_draw(node) and type(node.args[0]) is Var and node.args[0] in methods:
            drawn.add(methods[node.args[0]].args[1])
        elif node.op is python.SINK and read.isdisjoint(node.results):
            continue
        elif node.op is not FORK and not _has_derivative(node):
            return None
    return drawn.pop() if len(drawn) == 1 and drawn <= set(block.free) else None


def _prepared(block: Block) -> Block:
    """Have each draw look up its own method, so that it can be given another generator.

    The examples of a map with effects are also put in order.
    """
    methods = _methods(block)

    def rewrite(b: Builder, node: Node) -> bool:
        if not is_draw(node) or type(node.args[0]) is not Var or node.args[0] not in methods:
            return False
        method = b.node(python.CALL, methods[node.args[0]].args, [node.args[0].twin()])
        b.add(node.replace(args=(*method, *node.args[1:])))
        return True

    return replace_nodes(replace_nodes(block, rewrite), _in_order)


def keeps_place(node: Node) -> bool:
    """Whether the node reads on in a journal, so that later reads are wrong without it."""
    return node.op in READING or is_draw(node)


def is_draw(node: Node) -> bool:
    """Whether the node may be a draw, which can be made again from the same arguments."""
    if node.op is not python.EFFECT or len(node.results) != 1:
        return False
    given = variables((node.args[1:], dict(node.kwargs)))
    return all(isinstance(v.type, Array) for v in (*given, node.result))


def _recording(b: Builder, block: Block) -> Block:
    """The block, recording what a replay needs in a new journal unless it has one."""
    if journal_of(block) is not None or not has_effects(block):
        return block
    journal = Var(OBJECT, "journal")
    block = _recorded(block, journal)
    if journal in block.free:
        b.node(JOURNAL, (), [journal])
    return block


def with_journal(b: Builder, block: Block) -> tuple[Block, Var | None]:
    """The block, ready for `replayed`, and a fork from the start of its journal if it has one."""
    block = _recording(b, _prepared(block))
    journal = journal_of(block)
    return block, journal and fork(b, journal)


def record_checkpoints(block: Block) -> Block:
    """Make each `checkpoint` ready for `replayed`. Those inside it share its journal."""

    def record(b: Builder, node: Node) -> bool:
        if node.op is control.CHECKPOINT:
            b.add(node.map_blocks(lambda body: _recording(b, body)))
        return node.op is control.CHECKPOINT

    has_any = any(node.op is control.CHECKPOINT and node.has_effect for node in block.walk())
    return _top_down(_prepared(block), record) if has_any else block


def record_loops(block: Block) -> Block:
    """Make the body of each loop ready for `replayed`. Those inside it share its journal."""

    def record(b: Builder, node: Node) -> bool:
        if node.op is control.LOOP:
            b.add(_recording(b, Block((), (node,), node.results)).nodes[0])
        return node.op is control.LOOP

    return _top_down(_prepared(block), record) if has_effects(block) else block


def _in_order(b: Builder, node: Node) -> bool:
    """The examples of a map have their effects in no fixed order, which a replay needs."""
    return node.op is control.MAP and has_effects(node.blocks[0]) and map_as_loop(b, node)


def _recorded(block: Block, journal: Var) -> Block:
    # Nothing is needed of what only leads up to an effect. A draw needs its arguments again.
    def cut(b: Builder, node: Node) -> bool:
        if node in happening and not is_draw(node) and not _has_derivative(node):
            b.add(Node(node.op, (), {}, node.results))
            return True
        return False

    happening = set(effects(block))
    needed = needed_part(_top_down(block, cut), keep=is_draw)
    used = {v for node in needed.walk() for v in node.results}

    def record(b: Builder, node: Node) -> bool:
        if node not in happening:
            return False
        if is_draw(node):
            b.add(node.replace(op=DRAW, args=(journal, *node.args)))
            return True
        # An inner journal's nodes are effects like any others to this one.
        b.add(node.replace(op=replace(node.op)) if node.op in (*WRITING, *READING) else node)
        if not used.isdisjoint(node.results) and not _has_derivative(node):
            for v in node.results:
                b.node(NOTE if isinstance(v.type, Opaque) else NOTE_ARRAY, (journal, v), ())
        return True

    return _top_down(block, record)


def _has_derivative(node: Node) -> bool:
    """Such an effect only checks its operand, and is repeated."""
    return bool(node.op.linear or node.op.jvp or node.op.partials)


def _top_down(block: Block, rewrite: Callable[[Builder, Node], bool]) -> Block:
    """Like `replace_nodes`, for the code that a successful call runs, outermost first."""
    b = Builder()
    for node in block.nodes:
        b.origin = node.origin
        if rewrite(b, node):
            continue
        inside = node.op is not control.ATTEMPT
        b.add(_map_running(node, lambda inner: _top_down(inner, rewrite)) if inside else node)
    return block.replace(nodes=tuple(b.nodes))


def replayed(block: Block, reader: Var | None = None) -> Block:
    """A block that has run once, without its checks and effects. It reads them from `reader`."""
    journal = journal_of(block)
    notes = (node for node in block.walk() if node.op in (NOTE, NOTE_ARRAY))
    noted = {node.args[1]: node.op for node in notes if node.args[0] is journal}

    def replay(b: Builder, node: Node) -> bool:
        if node.op is control.COND and any(map(_fails, node.blocks)):
            b.add(
                node.map_blocks(
                    lambda side: _blank(b, side) if _fails(side) else _top_down(side, replay)
                )
            )
        elif node.op is DRAW and node.args[0] is journal:
            b.add(node.replace(op=REDRAW))
        elif node.results and node.result in noted:
            for v in node.results:
                b.node(RECALL if noted[v] is NOTE else RECALL_ARRAY, (journal,), [v])
        else:
            return False
        return True

    block = needed_part(_top_down(block, replay), keep=keeps_place)
    return block if journal is None else rename(block, {journal: reader})


def _blank(b: Builder, side: Block) -> Block:
    return b.block((), lambda: [b.undefined(type_of(x)) for x in side.results])
