"""Replacing the regions of a program by calls of native kernels."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import gast

from transpile.backend.native import (
    allocation,
    blocking,
    cleanup,
    fusion,
    loops,
    parallel,
    rewrites,
    wavefront,
)
from transpile.backend.native.kernel_source import KernelWriter, free_buffers
from transpile.backend.native.lowering import Program, lower
from transpile.backend.native.regions import Target, replace_regions
from transpile.backend.native.spelling import Speller
from transpile.backend.native.views import Unsupported
from transpile.backend.native.wrapper import wrapper
from transpile.backend.printer import to_source
from transpile.backend.recurrences import move_products
from transpile.ir import Array, Block, ListOf, Node, Op, Var, control
from transpile.ir.facts import Facts
from transpile.ops.products import MATMUL
from transpile.ops.python import PART
from transpile.ops.shapes import COPY, DIM

HEAVIEST = 8000
WIDE = 16  # rows of a matrix, from which one product outside a loop beats one in each step


def compile_native(block: Block, module: Any, examples: Mapping[Var, Any] | None = None) -> Block:
    """`examples` are the inputs of the first call. They only choose which case kernels cover."""
    examples = examples or {}
    if any(getattr(x, "ndim", 0) > 1 and min(x.shape) >= WIDE for x in examples.values()):
        block = move_products(block)
    compiler = _Compiler(module, Facts(block), examples)
    block = replace_regions(block, Target(_is_native, _may_pass, compiler.region, compiler.leaves))
    warns = any(_may_warn(node) and node.op not in compiler.kernels for node in block.walk())
    return _quiet(block) if warns else block


def _may_warn(node: Node) -> bool:
    types = [v.type for v in node.results if isinstance(v.type, Array)]
    computes = not node.blocks and not node.op.view and node.op not in (PART, DIM, COPY)
    return computes and any(not kind.weak for kind in types)


def _quiet(block: Block) -> Block:
    """What is left to NumPy gives no floating-point warnings either."""

    def quiet(node: Node) -> Node:
        errstate = tuple(dict([("all", "ignore"), *node.origin.errstate]).items())
        return node.replace(origin=node.origin._replace(errstate=errstate)).map_blocks(_quiet)

    return block.replace(nodes=tuple(n if n.op is PART else quiet(n) for n in block.nodes))


def _is_native(node: Node, repeated: bool) -> bool:
    """A kernel copies what it updates, and converts lists. On each turn of a loop that is slow."""
    has_list = any(isinstance(v.type, ListOf) for v in (*node.reads, *node.results))
    small = not any(inner.op is control.LOOP for inner in Block((), (node,), ()).walk())
    updates = any(inner.op.updates for inner in Block((), (node,), ()).walk())
    return rewrites.is_native(node) and not (repeated and (has_list or (updates and small)))


def _may_pass(node: Node, repeated: bool) -> bool:
    return not repeated and not node.blocks and rewrites.is_callable(node)


def _is_worthwhile(region: Block) -> bool:
    """Whether it has a loop, or passes over arrays that can be fused."""
    passes = 0
    for node in region.walk():
        if node.op in (control.LOOP, control.MAP):
            return True
        arrays = any(isinstance(v.type, Array) and v.type.rank for v in node.operands)
        computes = not node.op.view and not node.op.constant and node.op is not MATMUL
        passes += arrays and computes and rewrites.is_native(node)
    return passes > 1


def _weight(body: list[loops.Statement], depth: int = 0) -> float:
    """The time that Numba and LLVM need, in simple statements. Python nests at most 20 loops."""
    total = len(body) if depth < 20 else math.inf
    for statement in body:
        repeats = isinstance(statement, loops.For | loops.Loop)
        total += 12 * repeats + sum(_weight(b, depth + repeats) for b in statement.bodies)
    return total


def optimize(body: list[loops.Statement]) -> None:
    cleanup.remove_dead(body)
    cleanup.hoist_indices(body)
    fusion.fuse(body)
    fusion.contract(body)
    fusion.split(body)
    cleanup.remove_dead(body)
    cleanup.start_numbers(body)
    fusion.keep_sums_in_registers(body)
    cleanup.fold(body)
    cleanup.drop_repeated_checks(body)
    parallel.share(body)
    blocking.stage(body)
    wavefront.skew(body)
    allocation.allocate(body)


class _Compiler:
    def __init__(self, module: Any, facts: Facts, examples: Mapping[Var, Any]) -> None:
        self.module, self.facts, self.examples = module, facts, examples
        self.kernels: set[Op] = set()
        self.runtime = ""

    def leaves(self, node: Node) -> None:
        cause = rewrites.obstacle(node)
        if cause is not None:
            line = f" on line {cause.origin.line}" if cause.origin.line != node.origin.line else ""
            why = "has an effect" if cause.has_effect and not cause.blocks else "has no native code"
            self.module.note(node.origin, "uncompiled", f"runs in Python: `{cause.op}`{line} {why}")

    def region(self, region: Block) -> Sequence[Node] | None:
        if not _is_worthwhile(region):
            return None
        origin = next((n for n in region.nodes if n.blocks), region.nodes[-1]).origin
        try:
            program = lower(region, self.facts, self.examples)
            counters = [s.counter for s in loops.walk(program.body) if isinstance(s, loops.Loop)]
            optimize(program.body)
            if _weight(program.body) > HEAVIEST:
                raise Unsupported("so much code, which would take minutes to compile")
        except Unsupported as reason:
            self.module.note(origin, "uncompiled", f"runs in Python: no native code for {reason}")
            return None
        self._report(program)
        stem = origin.function if origin.function.isidentifier() else "region"
        op = Op(self._define(stem, region, program, counters), effect=region.has_effect)
        self.kernels.add(op)
        return [Node(op, region.params, {}, region.results, origin=origin._replace(statement=""))]

    def _report(self, program: Program) -> None:
        for node in program.calls:
            self.module.note(node.origin, "uncompiled", f"the kernel calls Python for `{node.op}`")
        for statement in loops.walk(program.body):
            if isinstance(statement, loops.Loop):
                self.module.note(statement.origin, "native", "runs as a native loop")
            elif isinstance(statement, loops.Launch):
                self.module.note(statement.origin, "native", "is shared among threads if large")
            elif isinstance(statement, loops.For):
                for origin in dict.fromkeys(s.origin for s in statement.body):
                    self.module.note(origin, "fused", "is fused into a native loop")

    def _define(self, stem: str, region: Block, program: Program, counters: list[Any]) -> str:
        """The `counters` of the user's loops get the first choice of names."""
        module = self.module
        if not self.runtime:
            self.runtime = module.fresh("nt")
            module.require(f"from transpile_runtime import native as {self.runtime}")
        name, kernel, plain = (module.fresh(f"{stem}_{k}") for k in ("native", "kernel", "numpy"))
        module.add_function(
            plain, region, f"What `{kernel}` does, for the inputs that it declines."
        )

        def define(block: Block) -> str:
            called = str(module.fresh(f"call_{block.nodes[-1].op.name.rpartition('.')[2]}"))
            module.add_function(called, block, f"A step of `{kernel}` that has no native code.")
            return called

        speller = Speller(self.runtime, (name, kernel, plain))
        params = [b for b in free_buffers(program.body) if b.role != "local"]
        for buffer in (*params, *counters):
            speller.name(buffer)
        functions = KernelWriter(speller, module.fresh, define).kernel(kernel, params, program.body)
        functions.append(wrapper((name, kernel, plain), region, program, params, speller))
        module.add_text(*to_source(gast.Module(functions, [])))
        return str(name)
