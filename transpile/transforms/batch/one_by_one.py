"""The last resort: a small map that the backend prints as a loop over the examples."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import transpile_runtime as rt
from transpile.errors import Origin
from transpile.ir import Array, Block, ListOf, Node, Operand, Type, Var, type_of
from transpile.ir.control import ATTEMPT, CHECKPOINT, MAP, UNDEFINED, Map
from transpile.ir.nodes import clone, frozen, rename
from transpile.ir.types import INT, ZEROS
from transpile.ops.elementwise import CAST, TO_PYTHON
from transpile.ops.indexing import GETITEM
from transpile.ops.lists import LIST_GET
from transpile.ops.python import CALL, CALLS, Named
from transpile.transforms.batch.graph import open_calls
from transpile.transforms.batch.lanes import Batched, Unbatchable, Value, form_of, held_as
from transpile.transforms.batch.plan import Form, is_regular

if TYPE_CHECKING:
    from transpile.transforms.batch.batcher import Batcher


def _strong(kind: Type) -> Type:
    return Array(kind.dtype, kind.rank) if isinstance(kind, Array) else kind


def _as_given(b: Batcher, item: Var, kind: Type) -> Any:
    """An item of a batch, as a Python number if the example had one."""
    if isinstance(kind, Array) and kind.weak and kind.kind in ZEROS:
        return b.emit(TO_PYTHON, item, type(ZEROS[kind.kind]))
    return item


def _as_given_list(b: Batcher, items: Var) -> Var:
    """One example's list, with Python numbers if it had those."""
    kind = items.type.item if isinstance(items.type, ListOf) else None
    if not (isinstance(kind, Array) and kind.weak and kind.kind in ZEROS):
        return items
    call = Named("transpile_runtime", "python_numbers"), items
    return b.builder.node(CALL, call, [items.twin()])[0]


def _iterable(b: Batcher, value: Batched) -> Var:
    return b.convert(value, Form.DENSE if value.form is Form.DENSE else Form.EACH).var


def example(b: Batcher, value: Value, lane: Operand) -> Operand:
    """The value for one of the current examples."""
    if not isinstance(value, Batched):
        return value
    if value.form is Form.SUM:
        return b.builder.undefined(value.type)
    batch = _iterable(b, value)
    if value.form is Form.DENSE:
        return _as_given(b, b.emit(GETITEM, batch, (lane,)), value.type)
    return b.emit(LIST_GET, batch, lane)


def as_list(b: Batcher, array: Var, item: Type) -> Var:
    """The rows of an array whose dtype or rank is not known."""
    return b.call(rt.each, ListOf(item), array)


def stack(b: Batcher, value: Value, kind: Type) -> Var:
    item = Var(value.type if isinstance(value, Batched) else type_of(value))
    body = Block((Var(INT), item), (), (item,))
    mapped = (b.convert(value, Form.EACH).var,)
    return b.builder.node(MAP, (b.level.size, mapped, ()), [kind], blocks=[body])[0]


def loop_over(b: Batcher, node: Node) -> list[Value]:
    """Run one node for each example."""
    graph = b.plan.graph
    if labels := open_calls(node):
        raise Unbatchable(
            next((graph.recursions[k] for k in labels if k in graph.recursions), graph.node)
        )
    values = {v: b.get(v) for v in node.reads}
    batches = {
        v: _iterable(b, x) for v, x in values.items() if form_of(x) not in (Form.SHARED, Form.SUM)
    }
    sums = {v: x for v, x in values.items() if form_of(x) is Form.SUM}
    added = {graph.origin(v, sums): v for v in node.results if v in graph.sums}
    if None in added or not (
        added.keys() == sums.keys() and all(x.home is None for x in sums.values())
    ):
        raise Unbatchable(graph.node)
    rows = [v for v in node.results if v not in graph.sums]
    forms = [Form.DENSE if b.plan.form(v) is Form.DENSE else Form.EACH for v in rows]
    items = {
        v: v.twin(_strong(v.type) if values[v].form is Form.DENSE else v.type) for v in batches
    }
    totals = {v: v.twin(x.var.type) for v, x in sums.items()}

    def body(*_: Var) -> list[Operand]:
        given = values | totals
        given |= {
            v: _as_given_list(b, item) if item.type == v.type else _as_given(b, item, v.type)
            for v, item in items.items()
        }
        inner = node.blocks[0] if node.op is CHECKPOINT else Block((), (node,), node.results)
        found = dict(zip(node.results, b.add_as_is(clone(inner, given)), strict=True))
        dense = [v for v, form in zip(rows, forms) if form is Form.DENSE]
        found |= {v: b.emit(CAST, found[v], v.type.dtype) for v in dense if v.type.weak}  # type: ignore[union-attr]
        return [*(found[v] for v in rows), *(found[added[v]] for v in sums)]

    block = b.builder.block([Var(INT, "example"), *items.values(), *totals.values()], body)
    made = [v.twin(held_as(v.type, form)) for v, form in zip(rows, forms, strict=True)]
    b.shaped_by_example(max((v.type.rank - 1 for v in made if is_regular(v.type)), default=0))  # type: ignore[union-attr,operator]
    after = [total.twin() for total in totals.values()]
    args = b.level.size, tuple(batches.values()), tuple(x.var for x in sums.values())
    blanks = {n.result.type for n in Block((), (node,), ()).walk() if n.op is UNDEFINED}
    gaps = [
        node.has_effect
        and v.type in blanks
        and bool(getattr(v.type, "rank", 0))
        and form is Form.DENSE
        for v, form in zip(rows, forms)
    ]
    listed = [Var(ListOf(v.type)) if gap else var for v, var, gap in zip(rows, made, gaps)]
    b.builder.node(MAP, args, [*listed, *after], blocks=[block])
    for k, got in enumerate(listed):
        if gaps[k]:
            kind = made[k].type
            assert isinstance(kind, Array)
            assert kind.rank
            made[k] = b.call(rt.stacked, kind, got, kind.dtype, kind.rank - 1, True)
    found = {v: b.here(var, form, v.type) for v, var, form in zip(rows, made, forms, strict=True)}
    found |= {added[v]: b.updated(sums[v], var) for v, var in zip(sums, after, strict=True)}
    return [found[v] for v in node.results]


def fuse(block: Block) -> Block:
    """Make one loop of each run of loops over the same examples."""
    nodes: list[Node] = []
    last = None  # where the latest map is
    for node in block.nodes:
        node = node.map_blocks(fuse)
        if node.op is MAP and last is not None and (run := _joined(nodes[last:], node)):
            nodes[last:] = run
            last += next(k for k, n in enumerate(run) if n.op is MAP)
            continue
        last = len(nodes) if node.op is MAP else None if node.has_effect or node.blocks else last
        nodes.append(node)
    return block.replace(nodes=tuple(nodes))


def _joined(run: list[Node], second: Node) -> list[Node] | None:
    first, before, after = run[0], [], []
    one, two = Map.of(first), Map.of(second)
    late = set(first.results)
    for node in run[1:]:
        if late.isdisjoint(node.reads):
            before.append(node)
        else:
            after.append(node)
            late.update(node.results)
    rows = dict(zip(one.stacked, one.rows, strict=True))
    passed = {item: rows[x] for item, x in zip(two.items, two.mapped, strict=True) if x in rows}
    own = [(item, x) for item, x in zip(two.items, two.mapped, strict=True) if item not in passed]
    needed = [*two.body.free, *(x for _, x in own), *(x for x in two.initial if type(x) is Var)]
    if frozen(one.size) != frozen(two.size) or not late.isdisjoint(needed):
        return None
    if any(type_of(row) != item.type for item, row in passed.items()):
        return None
    same = dict(zip(one.mapped, one.items, strict=True))
    passed |= {item: same[x] for item, x in own if x in same}
    own = [(item, x) for item, x in own if item not in passed]
    rest = rename(two.body.replace(params=()), passed | {two.counter: one.counter})
    count = len(two.rows)
    body = Block(
        (one.counter, *one.items, *(item for item, _ in own), *one.accumulators, *two.accumulators),
        (*one.body.nodes, *rest.nodes),
        (*one.rows, *rest.results[:count], *one.updated, *rest.results[count:]),
    )
    args = one.size, (*one.mapped, *(x for _, x in own)), (*one.initial, *two.initial)
    results = (*one.stacked, *two.stacked, *one.sums, *two.sums)
    return [*before, first.replace(args=args, results=results, blocks=(body,)), *after]


def report(block: Block, note: Callable[[Origin, str, str], Any]) -> None:
    """Tell of each line that runs once for each example, and why."""
    found: dict[tuple[str, int], tuple[Origin, dict[str, None]]] = {}
    for node in block.walk():
        for inner in node.blocks[0].nodes if node.op is MAP else ():
            if inner.op not in (TO_PYTHON, CAST):
                place = inner.origin.file, inner.origin.line
                found.setdefault(place, (inner.origin, {}))[1].update(dict.fromkeys(_why(inner)))
    for origin, reasons in found.values():
        note(origin, "per example", f"runs once per example: {'; '.join(reasons)}")


def _why(node: Node) -> Iterator[str]:
    name = node.op.name
    if node.op in CALLS:
        name = node.args[0].path if isinstance(node.args[0], Named) else "a Python call"
    kinds = [v.type for v in (*node.operands, *node.results)]
    if node.op is ATTEMPT:
        yield "each example may raise by itself in `try`"
    elif node.has_effect:
        yield f"{name} has side effects"
    elif any(isinstance(kind, Array) and not is_regular(kind) for kind in kinds):
        yield f"{name} works on a value whose dtype or rank is known only at run time"
    elif node.op in CALLS or not (node.op.batch or node.op.elementwise or node.op.updates):
        yield f"{name} has no batching rule for these operands"
    else:
        yield f"{name} has no batching rule for sizes that depend on the example in this way"
