"""Replacing the regions of a program by calls of native kernels."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import gast
import numpy as np

from transpile.backend.cpu import (
    blocking,
    lanes,
    notes,
    parallel,
    pushes,
    reuse,
    short_rows,
    wavefront,
    zeros,
)
from transpile.backend.cpu.kernel_source import KernelWriter, free_buffers
from transpile.backend.cpu.tables import tabulate
from transpile.backend.cpu.trials import has_attempts, hopeful
from transpile.backend.cpu.wrapper import wrapper
from transpile.backend.loops import allocation, cleanup, draws, fusion, nests, rewrites
from transpile.backend.loops.lowering import Program, lower
from transpile.backend.loops.regions import Target, replace_regions
from transpile.backend.loops.spelling import Speller
from transpile.backend.loops.views import Unsupported
from transpile.backend.printer.statements import to_source
from transpile.backend.python.recurrences import move_products
from transpile.ir import Array, Block, ListOf, Node, Op, Operand, Var, array_type, control, expect
from transpile.ir.facts import Facts
from transpile.ops.products import MATMUL
from transpile.ops.python import PART, Named
from transpile.ops.shapes import COPY, DIM
from transpile.ops.work import is_work

HEAVIEST = 8000
TOO_LONG = "so much code, which would take minutes to compile"
ERROR_SETTINGS = (Named("numpy", "seterr"), Named("numpy", "geterr"))
WIDE = 16  # rows of a matrix, from which one product outside a loop beats one in each step


def compile_native(block: Block, module: Any, examples: Mapping[Var, Any] | None = None) -> Block:
    """`examples` are the inputs of the first call. They only choose which case kernels cover."""
    examples, block = examples or {}, draws.name_draws(block)
    if any(x.ndim > 1 and min(x.shape) >= WIDE for x in examples.values() if type(x) is np.ndarray):
        block = move_products(block)
    empty: set[Operand] = set()
    block = pushes.start_empty(block, lambda node: rewrites.is_native(hopeful(node)), empty)
    compiler = _Compiler(module, Facts(block), examples)
    target = Target(partial(_is_native, empty), _may_pass, compiler.region, compiler.leaves)
    block = tabulate(replace_regions(block, target))
    left = [node for node in block.walk() if _may_warn(node) and node.op not in compiler.kernels]
    compiler.finish(left)
    return _quiet(block, compiler.tries) if left else block


def _may_warn(node: Node) -> bool:
    types = [v.type for v in node.results if isinstance(v.type, Array)]
    computes = not node.blocks and not node.op.view and node.op not in (PART, DIM, COPY)
    return computes and any(not kind.weak for kind in types)


def _within(node: Node) -> Iterator[Node]:
    return Block((), (node,), ()).walk()


def _is_about_errors(node: Node) -> bool:
    """Whether it sets or reads what `np.errstate` would put back."""
    return any(type(arg) is Named and arg in ERROR_SETTINGS for arg in node.args)


def _quiet(block: Block, tries: set[Op]) -> Block:
    """What is left to NumPy gives no floating-point warnings either, but for `try` to catch."""

    def quiet(node: Node) -> Node:
        if node.op is PART or node.op in tries:
            return node
        if not any(inner.op in tries or _is_about_errors(inner) for inner in _within(node)):
            errstate = tuple(dict([("all", "ignore"), *node.origin.errstate]).items())
            node = node.replace(origin=node.origin._replace(errstate=errstate))
        return node.map_blocks(lambda inner: _quiet(inner, tries))

    return block.replace(nodes=tuple(map(quiet, block.nodes)))


def _is_native(empty: set[Operand], node: Node, repeated: bool) -> bool:
    """A kernel copies what it updates, and converts lists. On each turn of a loop that is slow."""
    lists = [v for v in (*node.reads, *node.results) if isinstance(v.type, ListOf)]
    has_list = bool(lists) and empty.isdisjoint(lists)
    small = not any(inner.op is control.LOOP for inner in _within(node))
    updates = any(inner.op.updates for inner in _within(node))
    if repeated and (has_list or (updates and small) or rewrites.calls_outward(node)):
        return False
    return rewrites.is_native(hopeful(node))


def _may_pass(node: Node, repeated: bool) -> bool:
    return not repeated and not node.blocks and rewrites.is_callable(node)


def _is_worthwhile(region: Block) -> bool:
    """Whether it has a loop, or passes over arrays that can be fused."""
    passes = 0
    for node in region.walk():
        if node.op in (control.LOOP, control.MAP, control.RECURSIVE):
            return True
        arrays = any(isinstance(v.type, Array) and v.type.rank for v in node.operands)
        computes = not node.op.view and not node.op.constant and node.op is not MATMUL
        passes += arrays and computes and rewrites.is_native(node)
    return passes > 1


def _weight(body: list[nests.Statement], depth: int = 0) -> float:
    """The time that LLVM needs, in simple statements. Python nests at most 20 loops."""
    total = len(body) if depth < 20 else math.inf
    for statement in body:
        repeats = isinstance(statement, nests.For | nests.Loop)
        total += 12 * repeats + sum(_weight(b, depth + repeats) for b in statement.bodies)
    return total


def optimize(program: Program) -> None:
    body = program.body
    cleanup.remove_dead(body)
    cleanup.hoist_indices(body)
    short_rows.join(body, program.speculation)
    fusion.fuse(body)
    fusion.contract(body)
    fusion.split(body)
    cleanup.remove_dead(body)
    cleanup.start_numbers(body)
    fusion.keep_sums_in_registers(body)
    cleanup.fold(body)
    cleanup.drop_repeated_checks(body)
    cleanup.find_sums(body)
    wavefront.skew(body)
    parallel.share(body, program.speculation)
    lanes.spread(body, program.speculation)
    blocking.stage(body)
    zeros.skip(body, program.speculation)
    allocation.allocate(body)
    reuse.share_memory(body)


def _function_of(region: Block) -> str:
    """The name of the user's innermost function that holds all of the region."""
    calls = [node.origin.call for node in region.nodes if node.origin.call]
    chains = [[c.callee.name for c in call.chain() if c.callee.place] for call in calls]
    shared = (name for name in (chains or [[]])[0] if all(name in chain for chain in chains))
    names = (*shared, *(node.origin.function for node in region.nodes))
    return next((name for name in names if name.isidentifier()), "region")


class _Compiler:
    def __init__(self, module: Any, facts: Facts, examples: Mapping[Var, Any]) -> None:
        self.module, self.facts, self.examples = module, facts, examples
        self.kernels: set[Op] = set()
        self.tries = {control.ATTEMPT}  # and the kernels that hold one
        self.runtime = ""
        self.notes: list[notes.Note] = []
        self.helpers: list[tuple[str, Block, str]] = []  # functions in NumPy, with their docstrings

    def leaves(self, node: Node) -> None:
        self.notes += notes.of_python_loop(node)

    def finish(self, left: list[Node]) -> None:
        """`left` is what NumPy computes outside the kernels."""
        pure = (node for node in left if not node.has_effect)
        on_arrays = [node for node in pure if any(array_type(v).rank for v in node.operands)]
        self.notes += map(notes.of_numpy, on_arrays)
        slow = {(o.file, o.line) for o, kind, _ in self.notes if kind == "uncompiled"}
        slow.update((node.origin.file, node.origin.line) for node in on_arrays)
        for origin, kind, text in self.notes:
            if origin.file and not (kind == "fused" and (origin.file, origin.line) in slow):
                self.module.note(origin, kind, text)
        for helper in self.helpers:
            self.module.add_function(*helper)

    def region(self, region: Block) -> Sequence[Node] | None:
        if not _is_worthwhile(region):
            return None
        origin = next((n for n in region.nodes if n.blocks), region.nodes[-1]).origin
        try:
            if sum(map(is_work, region.walk())) > 2 * HEAVIEST:  # even lowering it would be slow
                raise Unsupported(TOO_LONG)
            program = lower(
                region.replace(nodes=tuple(map(hopeful, region.nodes))), self.facts, self.examples
            )
            counters = [s.counter for s in nests.walk(program.body) if isinstance(s, nests.Loop)]
            optimize(program)
            if _weight(program.body) > HEAVIEST:
                raise Unsupported(TOO_LONG)
        except Unsupported as reason:
            self.notes.append(
                (origin, "uncompiled", f"runs in Python: no native code for {reason}")
            )
            return None
        self.notes += notes.of_kernel(program.body)
        stem = _function_of(region)
        op = Op(self._define(stem, region, program, counters), effect=region.has_effect)
        self.kernels.add(op)
        if has_attempts(region):
            self.tries.add(op)
        results = tuple(expect(Var, v) for v in region.results)
        return [Node(op, region.params, {}, results, origin=origin._replace(statement=""))]

    def _define(self, stem: str, region: Block, program: Program, counters: list[Any]) -> str:
        """The `counters` of the user's loops get the first choice of names."""
        module = self.module
        if not self.runtime:
            self.runtime = module.fresh("nt")
            module.require(f"from transpile_runtime.native import calls as {self.runtime}")
        name, kernel, plain = (module.fresh(f"{stem}_{k}") for k in ("native", "kernel", "numpy"))
        self.helpers.append((plain, region, f"What `{kernel}` does, for inputs that it declines."))

        def define(block: Block) -> str:
            called = str(module.fresh(f"call_{block.nodes[-1].op.name.rpartition('.')[2]}"))
            self.helpers.append(
                (called, tabulate(block), f"A step of `{kernel}` that has no native code.")
            )
            return called

        speller = Speller(self.runtime, (name, kernel, plain))
        params = [b for b in free_buffers(program.body) if b.role != "local"]
        for buffer in (*params, *counters):
            speller.name(buffer)
        native = KernelWriter(speller, define).kernel(kernel, params, program.body)
        functions = [wrapper((name, kernel, plain), region, program, params, speller), native]
        module.add_text(*to_source(gast.Module(functions, [])))
        return str(name)
