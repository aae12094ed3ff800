"""Replacing the regions of a program by launches of CUDA kernels.

Regions are found, lowered to loops and fused as for the CPU. Loops and branches of the user's stay
in Python unless they are inside a map, and matrix products stay with cuBLAS.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import gast

from transpile.backend.gpu import cuda, launches
from transpile.backend.gpu.launches import IN_REGISTERS
from transpile.backend.native import allocation, cleanup, fusion, rewrites, scalars, wrapper
from transpile.backend.native.kernel_source import parsed
from transpile.backend.native.loops import INT, Buffer
from transpile.backend.native.lowering import Program, lower
from transpile.backend.native.regions import Target, replace_regions
from transpile.backend.native.spelling import dtype_text, tuple_text
from transpile.backend.native.views import Unsupported
from transpile.backend.printer import to_source
from transpile.ir import Array, Block, ListOf, Node, Op, array_type, control
from transpile.ir.facts import Facts
from transpile.ir.nodes import substitute
from transpile.ops import creation, indexing, reductions, shapes
from transpile.ops.contractions import EINSUM
from transpile.ops.rearranging import ROLL
from transpile.optimize.dead import remove_dead

if TYPE_CHECKING:
    from transpile.backend.gpu.module import DeviceModule

SIZES = {shapes.DIM, shapes.BROADCAST_SIZE, shapes.SLICE_LENGTH}
ARRAYS = {shapes.BROADCAST_TO, shapes.RESHAPE, shapes.TRANSPOSE, shapes.UNBROADCAST, shapes.COPY}
ARRAYS |= {shapes.STACK, shapes.CONCATENATE, creation.ARANGE, reductions.SUM, ROLL}
# These are shared among threads by the leading axis, so it must not be the one that is reduced.
BY_ROW = {reductions.AMAX, reductions.AMIN, reductions.ARGMAX, reductions.ARGMIN}
BY_ROW |= {reductions.ANY, reductions.ALL}
PASSES = (
    *(
        cleanup.remove_dead,
        partial(fusion.fuse, simd=False),
        launches.distribute,
        fusion.contract,
        fusion.split,
    ),
    *(cleanup.remove_dead, cleanup.fold, allocation.allocate),
)


def compile_kernels(block: Block, module: DeviceModule) -> Block:
    """First the maps that get a thread for each example. The others become array code to fuse."""
    maps = _Compiler(module, Facts(block))
    block = module.without_maps(maps.replace(block, maps.is_scalar_map))
    return _Compiler(module, Facts(block)).replace(block, _is_fusable)


def _is_fusable(node: Node, repeated: bool) -> bool:
    op, kinds = node.op, [v.type for v in (*node.operands, *node.results)]
    if node.blocks or not all(map(rewrites.is_plain, kinds)) or not rewrites.is_native(node):
        return False
    if array_type(node.result).weak:  # the host needs it
        whole = all(kind == Array(INT, 0, True) for kind in kinds)
        return op in SIZES or (whole and op.elementwise)
    if scalars.function_of(op):
        return not all(array_type(v).weak for v in node.operands)
    if op in BY_ROW:
        return 0 not in shapes.axes_of(node.kwargs.get("axis"), array_type(node.args[0]).rank or 0)
    if op in (indexing.GETITEM, indexing.SETITEM, indexing.ADD_AT):
        return _is_fusable_index(node, repeated)
    expansion = None if rewrites.has_rule(op) or op is EINSUM else rewrites.expansion(node)
    return all(_is_fusable(n, repeated) for n in expansion.nodes) if expansion else op in ARRAYS


def _is_fusable_index(node: Node, repeated: bool) -> bool:
    index = node.args[1]
    if any(map(indexing.is_mask, index)):
        return False
    if node.op is not indexing.GETITEM and indexing.may_repeat(index):
        if node.op is indexing.SETITEM or array_type(node.result).dtype not in launches.ATOMIC:
            return False
    # A kernel copies what it updates, which in a loop pays only if it writes much of it.
    sliced = all(type(part) is slice or part is ... for part in index)
    return node.op is indexing.GETITEM or sliced or not repeated


def _is_worthwhile(region: Block) -> bool:
    passes = [
        node
        for node in region.nodes
        if array_type(node.result).rank or any(array_type(v).rank for v in node.operands)
        if not node.op.view and node.op not in (*SIZES, indexing.GETITEM, shapes.BROADCAST_TO)
    ]
    return len(passes) > 1 or any(node.blocks for node in region.nodes)


def _host_part(region: Block) -> Block:
    """What gives the sizes among a region's results, as far as they follow from its inputs."""
    known, nodes = set(region.params), []
    for node in region.nodes:
        if array_type(node.result).weak and known.issuperset(node.reads):
            nodes.append(node)
            known.update(node.results)
    part = remove_dead(Block((), tuple(nodes), tuple(v for v in region.results if v in known)))
    renamed = {v: v.twin() for node in part.nodes for v in node.results if v not in part.results}
    nodes = [
        n.substitute(renamed).replace(results=substitute(n.results, renamed)) for n in part.nodes
    ]
    return part.replace(nodes=tuple(nodes))


class _Compiler:
    def __init__(self, module: DeviceModule, facts: Facts) -> None:
        self.module, self.facts = module, facts

    def replace(self, block: Block, is_native: Any) -> Block:
        return replace_regions(
            block, Target(is_native, lambda *_: False, self.region, lambda _: None)
        )

    def is_scalar_map(self, node: Node, repeated: bool) -> bool:
        """Whether each example takes its own path, and computes with a few numbers at a time."""
        if node.op is not control.MAP or not node.results or not rewrites.is_native(node):
            return False
        if any(isinstance(v.type, ListOf) for v in (*node.reads, *node.results)):
            return False
        inside = list(node.blocks[0].walk())
        computed = [n for n in inside if not (n.blocks or n.op.view or n.op.updates)]
        made = (v for n in computed if n.op is not indexing.GETITEM for v in n.results)
        sizes = (math.prod(self.facts.shape(v) or ()) for v in made if array_type(v).rank)
        small = all(isinstance(size, int) and size <= IN_REGISTERS for size in sizes)
        return small and any(n.op in (control.COND, control.LOOP) for n in inside)

    def region(self, region: Block) -> Sequence[Node] | None:
        if not region.results or not _is_worthwhile(region):
            return None
        sizes = _host_part(region)
        rest = region.replace(results=tuple(v for v in region.results if v not in sizes.results))
        rest = remove_dead(rest).replace(params=())
        call = self._kernels(rest.replace(params=rest.free)) if rest.nodes else None
        return [*sizes.nodes, *call] if call else self._halves(region)

    def _kernels(self, region: Block) -> list[Node] | None:
        origin = region.nodes[-1].origin
        stem = (
            origin.function
            if origin.function.isascii() and origin.function.isidentifier()
            else "region"
        )
        try:
            program = lower(region, self.facts, self.module.examples, simd=False)
            for step in PASSES:
                step(program.body)
            name = self._define(stem.strip("_") or "region", region, program)
        except Unsupported as reason:
            self.module.note(origin, "uncompiled", f"runs as CuPy calls: no kernel for {reason}")
            return None
        for node in region.nodes:
            is_map = node.op is control.MAP
            text = "runs with a thread for each example" if is_map else "is fused into a kernel"
            self.module.note(node.origin, "native" if is_map else "fused", text)
        op = Op(name, effect=region.has_effect)
        return [Node(op, region.params, {}, region.results, origin=origin._replace(statement=""))]

    def _halves(self, region: Block) -> Sequence[Node] | None:
        """One node that has no kernel should not keep the others from theirs."""
        if len(region.nodes) < 2:
            return None
        early, late = region.nodes[: len(region.nodes) // 2], region.nodes[len(region.nodes) // 2 :]
        needed = {*region.results, *(v for node in late for v in node.reads)}
        done: list[Node] = []
        for nodes, wanted in ((early, needed), (late, set(region.results))):
            half = Block((), nodes, tuple(v for node in nodes for v in node.results if v in wanted))
            done += self.region(half.replace(params=half.free)) or nodes
        return done

    def _define(self, stem: str, region: Block, program: Program) -> str:
        module, planned = self.module, launches.plan(program.body)
        title, plain = module.fresh(f"{stem}_fused"), module.fresh(f"{stem}_cupy")
        kernels = [module.fresh(f"{stem}_kernel") for _ in planned]
        names = cuda.Names([title, plain, *kernels])
        given, lines, tests = wrapper._inputs(program, [], names)
        kinds = {source.buffers[0]: v.type for v, source in program.inputs.items()}
        in_cells = {b for b, kind in kinds.items() if b.dtype.kind == "f" and not kind.weak}  # type: ignore[union-attr]
        checks = any(cuda.may_fail(launch.statements) for launch in planned)
        made = _Memory(names)
        steps = ["failed = cp.zeros(1, bool)"] * checks
        sources = []
        for kernel, launch in zip(kernels, planned, strict=True):
            writer = cuda.KernelWriter(launch, names, in_cells, checks)
            sources.append(
                "\n".join(
                    [f'{kernel} = gpu.Kernel("{kernel}", """', *writer.kernel(kernel), '""")\n']
                )
            )
            steps += _launch(kernel, writer, made)
        outputs = [b for how, buffers in program.results if how == "buffers" for b in buffers]
        steps += [line for b in outputs for line in made.lines(b)]
        finish = parsed(f"return {', '.join(wrapper._results(region, program, '', names))}")
        inside = [*map(parsed, steps), parsed("if not failed[0]", [finish]) if checks else finish]
        body = [
            *map(parsed, lines),
            *([parsed(f"if {' and '.join(tests)}", inside)] if tests else inside),
        ]
        if tests or checks:
            body.append(parsed(f"return {plain}({', '.join(given)})"))
            module.add_function(plain, region, f"What `{title}` does, for inputs that it declines.")
        module.use("cp", "np", "gpu")
        for source in sources:
            module.add_text(source)
        module.add_text(
            *to_source(gast.Module([parsed(f"def {title}({', '.join(given)})", body)], []))
        )
        return title


class _Memory:
    """The lines of Python that give each shared buffer its place on the device, once."""

    def __init__(self, names: cuda.Names) -> None:
        self.names = names
        self.done: set[Buffer] = set()

    def lines(self, b: Buffer) -> list[str]:
        if b in self.done:
            return []
        self.done.add(b)
        name, dtype = self.names.name(b), dtype_text(b.dtype)
        target = name if b.shape else self.names.cell(b)
        if b.role == "input":
            return [f"{target} = gpu.dense({name}, {dtype})"]
        shape = tuple_text(map(self.names.text, b.shape))
        return [
            f"{target} = cp.empty({shape}, {dtype})"
            if b.shape
            else f"{target} = cp.zeros(1, {dtype})"
        ]


def _launch(kernel: str, writer: cuda.KernelWriter, memory: _Memory) -> list[str]:
    launch, names = writer.launch, memory.names
    count = "gpu.MOST_THREADS" if launch.count is None else names.text(launch.count)
    lines, args = [], []
    if launch.scratch:
        lines.append(f"threads = gpu.threads({count}, {names.text(sum(launch.scratch.values()))})")
        count = "threads"
    for b in writer.params:
        name, dtype = names.name(b), dtype_text(b.dtype)
        if b in launch.scratch:
            lines.append(f"{name} = cp.empty(threads * {names.text(launch.scratch[b])}, {dtype})")
        elif b.shape or b in writer.cells:
            lines += memory.lines(b)
            name = name if b.shape else names.cell(b)
        elif b.dtype != INT:
            name = f"{dtype}({name})"
        args.append(name)
    return [*lines, f"{kernel}({', '.join([count, *args, *['failed'] * writer.checks])})"]
