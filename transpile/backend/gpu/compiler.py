"""Replacing the regions of a program by launches of CUDA kernels.

Regions are lowered to loops as for the CPU. Matrix products stay with cuBLAS, and so a loop with a
large one stays in Python, with the regions of its body replaced.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import gast

from transpile.backend.cpu.compiler import WIDE
from transpile.backend.gpu import placement, planning, regions
from transpile.backend.gpu.host import HostWriter, is_replayable
from transpile.backend.gpu.regions import FirstCall, has_lists
from transpile.backend.gpu.steps import Repeat, Step
from transpile.backend.loops import nests
from transpile.backend.loops.lowering import lower
from transpile.backend.loops.views import Unsupported
from transpile.backend.printer.statements import to_source
from transpile.backend.python.recurrences import move_products
from transpile.ir import Array, Block, ListOf, Node, Op, Var, array_type, control, expect, variables
from transpile.ir.facts import Facts
from transpile.ir.nodes import substitute
from transpile.ops import indexing, lists, shapes
from transpile.optimize.dead import remove_dead

if TYPE_CHECKING:
    from transpile.backend.gpu.module import DeviceModule

REARRANGING = (shapes.TRANSPOSE, shapes.RESHAPE)


def compile_kernels(block: Block, module: DeviceModule) -> Block:
    """First the maps that get a thread for each example. The others become array code to fuse."""
    if any(node.op is control.MAP for node in block.walk()):
        block = module.without_maps(_Compiler.of(block, module, per_example=True).block(block))
    matrices = [x for x in module.examples.values() if getattr(x, "ndim", 0) > 1]
    if any(min(x.shape) >= WIDE for x in matrices):
        block = move_products(block)
    return _Compiler.of(block, module, per_example=False).block(block)


def _is_view(node: Node) -> bool:
    is_slice = node.op is indexing.GETITEM and indexing.is_basic(node.args[1])
    return (is_slice or node.op in REARRANGING) and bool(array_type(node.result).rank)


def _is_worthwhile(region: Block, on_device: set[Var]) -> bool:
    """Whether CuPy would launch more than once, or wait."""
    passes = [
        node
        for node in region.nodes
        if not on_device.isdisjoint((*node.reads, *node.results))
        if not node.op.view and node.op not in (*regions.SIZES, shapes.BROADCAST_TO)
        if not (node.op is indexing.GETITEM and indexing.is_basic(node.args[1]))
    ]
    return len(passes) > 1 or any(node.blocks or placement.waits(node) for node in passes)


def _split_off_host_part(region: Block, on_device: set[Var]) -> tuple[Block, list[Node]]:
    """The region less those results that are views or the host's numbers, and their nodes.

    A view that a kernel returned would be written out, where cuBLAS takes it as it is.
    """
    known, free = set(region.params), set()
    for node in region.nodes:
        is_light = not node.blocks and (node.result not in on_device or _is_view(node))
        is_light = is_light or (node.op is lists.NEW_LIST and not node.operands)
        if is_light and known.issuperset(node.reads):
            known.update(node.results)
            free.add(node)
    wanted = set(region.results)
    outside: list[Node] = []
    for node in reversed(region.nodes):
        is_rearranging = node.op in REARRANGING and _is_view(node)
        if (node in free or is_rearranging) and node.result in wanted:
            outside.insert(0, node)
            wanted.update(node.reads)
    given = {node.result for node in outside}
    results = [v for node in region.nodes for v in node.results if v in wanted - given]
    inside = remove_dead(Block((), region.nodes, tuple(results)))
    return inside.replace(params=inside.free), outside


@dataclass(frozen=True)
class _Compiler:
    module: DeviceModule
    facts: Facts
    first_call: FirstCall
    on_device: set[Var]
    per_example: bool  # whether it compiles maps, and nothing else
    may_need_small: bool = True  # whether a region may count on arrays that stay small
    repeated: bool = False  # whether the block is in a loop that stays in Python
    in_python: set[Node] = field(default_factory=set)  # nodes with blocks that got no kernels

    @staticmethod
    def of(block: Block, module: DeviceModule, per_example: bool) -> _Compiler:
        facts, on_device = Facts(block), placement.perhaps_on_device(block)
        return _Compiler(module, facts, FirstCall(facts, module.examples), on_device, per_example)

    def block(self, block: Block) -> Block:
        nodes = block.nodes if self.per_example else regions.with_late_lists(block.nodes)
        return block.replace(nodes=tuple(self.nodes(nodes, set(variables(block.results)))))

    def nodes(self, nodes: Sequence[Node], needed: set[Var]) -> list[Node]:
        """The nodes with kernels for their runs. `needed` is what is read after them."""
        first_reader = {v: node for node in reversed(nodes) for v in node.reads}

        def joins(node: Node, made: set[Var]) -> bool:
            if node.op is lists.NEW_LIST and regions.is_native(node):
                reader = first_reader.get(node.result)
                if reader is not None and reader.op is control.LOOP:
                    return self.joins(reader, made | {v for v in reader.reads if v in new_lists})
            return self.joins(node, made)

        new_lists = {node.result for node in nodes if node.op is lists.NEW_LIST}
        pieces = list(regions.runs(nodes, joins))
        wanted: list[set[Var]] = []
        needed = set(needed)
        for piece in reversed(pieces):
            run = piece if isinstance(piece, list) else [piece]
            wanted.append(needed.intersection(v for node in run for v in node.results))
            needed.update(v for node in run for v in node.reads)
        done: list[Node] = []
        for piece, results in zip(pieces, reversed(wanted), strict=True):
            done += self.run(piece, results) if isinstance(piece, list) else [self.kept(piece)]
        return done

    def joins(self, node: Node, made: set[Var]) -> bool:
        if node in self.in_python:
            return False
        if self.per_example:
            return regions.is_scalar_map(node, self.facts)
        given_lists = [v for v in node.reads if isinstance(v.type, ListOf) and v not in made]
        if node.op is control.LOOP:
            if given_lists and self.repeated:  # it would be packed again at each step
                return False
            inside = (v for n in node.blocks[0].walk() for v in (*n.operands, *n.results))
            first_call = self.first_call if self.may_need_small else None
            on_host = self.on_device.isdisjoint(v for v in inside if isinstance(v.type, Array))
            return not on_host and regions.has_fusable_steps(node, first_call)
        if node.op is control.COND:
            waits = node.args[0] in self.on_device or node.args[0] in made
            copies = self.repeated and any(n.op.updates for b in node.blocks for n in b.walk())
            fits = not copies and not given_lists and regions.has_fusable_steps(node, None)
            return waits and fits
        if has_lists(node.reads):
            return not given_lists and not node.blocks and regions.is_native(node)
        if node.op is control.UNDEFINED:
            return regions.is_plain(node.result.type)
        return regions.is_fusable(node, self.repeated)

    def kept(self, node: Node) -> Node:
        if node.op is control.MAP:  # its body will be vectorised
            return node
        repeated = self.repeated or node.op in (control.LOOP, control.RECURSIVE)
        return node.map_blocks(replace(self, repeated=repeated).block)

    def run(self, nodes: list[Node], needed: set[Var]) -> list[Node]:
        results = tuple(v for node in nodes for v in node.results if v in needed)
        region = Block((), tuple(nodes), results)
        inside, outside = _split_off_host_part(region.replace(params=region.free), self.on_device)
        if not inside.results or not _is_worthwhile(inside, self.on_device):
            return [self.kept(node) for node in nodes]
        try:
            return [self.kernels(inside), *outside]
        except Unsupported as reason:
            why = f"runs as CuPy calls: no kernel for {reason}"
        # One node that has no kernel should not keep the others from theirs.
        loops = [k for k, node in enumerate(nodes) if node.blocks]  # or branches, or maps
        if len(loops) == 1:
            self.module.note(nodes[loops[0]].origin, "uncompiled", why)
            self.in_python.add(nodes[loops[0]])
            return self.nodes(nodes, needed)
        cut = loops[len(loops) // 2] if loops else len(nodes) // 2
        while loops and nodes[cut - 1].op is lists.NEW_LIST:
            cut -= 1
        if not cut:
            return nodes
        later = needed.union(v for node in nodes[cut:] for v in node.reads)
        return self.nodes(nodes[:cut], later) + self.nodes(nodes[cut:], needed)

    def packed(self, region: Block) -> tuple[Block, dict[Var, Var]]:
        """The region, taking an array in place of each list and each number on the device."""
        arrays: dict[Var, Var] = {}
        unpacking = []
        for v in region.params:
            if isinstance(v.type, ListOf) and regions.is_storable(v.type):
                item = array_type(Var(v.type.item))
                arrays[v] = v.twin(Array(item.dtype, (item.rank or 0) + 1))
                unpacking.append(Node(lists.UNSTACK, (arrays[v],), {}, (v,)))
            elif regions.is_plain(v.type) and not array_type(v).rank and v in self.on_device:
                arrays[v] = v.twin(Array(array_type(v).dtype, 1))
                self.facts.assign(arrays[v], (1,))
                unpacking.append(Node(indexing.GETITEM, (arrays[v], (0,)), {}, (v,)))
        params = substitute(region.params, arrays)
        inner = Block(params, (*unpacking, *region.nodes), region.results)
        return inner, {array: v for v, array in arrays.items()}

    def kernels(self, region: Block) -> Node:
        module = self.module
        origin = next((n for n in region.nodes if n.blocks), region.nodes[-1]).origin
        name = origin.function
        stem = (name.strip("_") if name.isascii() and name.isidentifier() else "") or "region"
        inner, packed = self.packed(region)
        examples = {v: x for v in inner.params if (x := self.first_call.example(v)) is not None}
        program = lower(inner, self.facts, examples, simd=False)
        if any(how == "buffers" and len(what) > 1 for how, what in program.results):
            raise Unsupported("a list of arrays of different sizes")
        plan = planning.plan(program, self.per_example, self.may_need_small)
        title = module.fresh(f"{stem}_fused")
        fallback = module.fresh(f"{stem}_{'large' if plan.needs_small else 'cupy'}")
        writer = HostWriter(plan, title, fallback, lambda: module.fresh(f"{stem}_kernel"))
        source = writer.source(inner, program, packed)
        module.use("cp", "np", "gpu")
        for definition in source.kernels:
            module.add_text(definition)
        module.add_text(*to_source(gast.parse(source.function)))
        self.report(region, plan.steps)
        results = tuple(expect(Var, v) for v in region.results)
        self.on_device.update(v for v in results if not array_type(v).weak)
        if source.may_decline:
            notes = len(module.notes)
            if plan.needs_small:
                region = replace(self, may_need_small=False, in_python=set()).block(region)
            module.add_function(fallback, region, f"What `{title}` does, for inputs it declines.")
            del module.notes[notes:]
        op = Op(title, effect=region.has_effect)
        return Node(op, region.params, {}, results, origin=origin._replace(statement=""))

    def report(self, region: Block, steps: list[Step]) -> None:
        note = self.module.note
        for node in region.nodes:
            if node.op is control.MAP:
                note(node.origin, "native", "runs with a thread for each example")
            elif not node.blocks:
                note(node.origin, "fused", "is fused into a kernel")
        if not self.per_example:
            self.report_loops(steps)

    def report_loops(self, steps: list[Step]) -> None:
        for step in steps:
            if isinstance(step, Repeat):
                count = sum(not isinstance(inner, nests.Swap) for inner in step.steps)
                text = f"launches {count} kernel{'' if count == 1 else 's'} at each step"
                text += ", which a CUDA graph replays" if is_replayable(step) else ""
                if not any(isinstance(inner, Repeat) for inner in step.steps):
                    self.module.note(step.loop.origin, "native", text)
                self.report_loops(step.steps)
            elif not isinstance(step, nests.Swap):
                for loop in nests.walk(step.statements):
                    if isinstance(loop, nests.Loop):
                        self.module.note(loop.origin, "native", "runs in one thread of a kernel")
