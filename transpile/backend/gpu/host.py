"""The Python function that checks what a region's kernels assume, and launches them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from transpile.backend.cpu.wrapper import spell_inputs, spell_results
from transpile.backend.gpu import cuda
from transpile.backend.gpu.expressions import CudaNames
from transpile.backend.gpu.launches import Launch
from transpile.backend.gpu.planning import Export, Plan
from transpile.backend.gpu.steps import Repeat, Step, each_launch, each_swap
from transpile.backend.loops.lowering import Program
from transpile.backend.loops.nests import INT, Buffer, Require, Swap
from transpile.backend.loops.speculation import is_global
from transpile.backend.loops.spelling import dtype_text, tuple_text
from transpile.ir import Block, ListOf, Var, array_type
from transpile.ir.sizes import variables_of
from transpile_runtime.gpu.kernels import STEPS_IN_GRAPH


class Source(NamedTuple):
    kernels: list[str]  # the definition of each
    function: str
    may_decline: bool


def is_replayable(repeat: Repeat) -> bool:
    """Whether each run of steps makes the same launches, with only the counter changed."""
    launches = [step for step in repeat.steps if isinstance(step, Launch)]
    if any(isinstance(step, Repeat) for step in repeat.steps):
        return False
    if any(repeat.loop.counter in variables_of(n) for launch in launches for n in launch.shape):
        return False
    holder: dict[Buffer, Buffer] = {}
    for a, b in list(each_swap(repeat.steps)) * STEPS_IN_GRAPH:
        holder[a], holder[b] = holder.get(b, b), holder.get(a, a)
    return all(buffer is held for buffer, held in holder.items())


class HostWriter:
    def __init__(self, plan: Plan, title: str, fallback: str, fresh: Callable[[], str]) -> None:
        """`fresh` gives names for the kernels."""
        self.plan, self.title, self.fallback = plan, title, fallback
        self.kernels = {launch: fresh() for launch in each_launch(plan.steps)}
        self.names = CudaNames([title, fallback, *self.kernels.values()])
        self.checks = any(cuda.may_fail(launch.statements) for launch in self.kernels)
        self.definitions: list[str] = []
        self.placed: set[Buffer] = set()
        self.memory: list[str] = []  # lines that place the buffers of the current step

    def source(self, region: Block, program: Program, packed: Mapping[Var, Var]) -> Source:
        """`packed` has what the caller passes for each parameter that is packed into an array."""
        names = self.names
        inner, measures, tests = spell_inputs(program, [], names)
        given, lines, lists = list(inner), [], []
        for k, (v, source) in enumerate(program.inputs.items()):
            dtype = dtype_text(source.buffers[0].dtype) if source.buffers else ""
            if v in packed:
                given[k] = names.fresh(f"given_{inner[k]}")
                is_list = isinstance(packed[v].type, ListOf)
                pack = "gpu.stacked" if is_list else "gpu.dense"
                lines.append(f"{inner[k]} = {pack}({given[k]}, {dtype})")
                lists += [f"{inner[k]} is not None"] if is_list else []
                self.placed.add(source.buffers[0])
            elif array_type(v).rank == 0 and array_type(v).kind == "f" and not array_type(v).weak:
                lines.append(f"{inner[k]} = {dtype}(float({inner[k]}))")
        decline = f"    return {self.fallback}({', '.join(given)})"

        def unless(tests: list[str]) -> list[str]:
            return [f"if not ({' and '.join(tests)}):", decline] if tests else []

        lines += unless(lists) + measures
        for statement in self.plan.on_host:
            if isinstance(statement, Require):
                tests.append(names.text(statement.test))
            else:
                lines += unless(tests)
                lines.append(f"{names.name(statement.buffer)} = int({names.text(statement.value)})")
                tests = []
        lines += unless(tests) + self._shared_memory()
        for step in self.plan.steps:
            launching = self._step(step, (), None)
            lines += self.memory + launching
            self.memory = []
        for how, buffers in program.results:
            for buffer in buffers if how == "buffers" else ():
                self._place(buffer)
        lines += self.memory
        lines += ["if failed:", decline] if self.checks else []
        exported = names.fresh("exported")
        if self.plan.exports:
            lines.append(f"{exported} = {tuple_text(map(self._export, self.plan.exports))}")
        lines.append(f"return {', '.join(spell_results(region, program, exported, names))}")
        text = "\n    ".join([f"def {self.title}({', '.join(given)}):", *lines])
        return Source(self.definitions, text, decline in lines)

    def _export(self, export: Export) -> str:
        buffer, count = self.names.name(export.buffer), self.names.name(export.length)
        row = tuple_text(map(self.names.text, export.row))
        return f"gpu.first_rows({buffer}, int({count}[0]), {row})"

    def _shared_memory(self) -> list[str]:
        lines = ["failed = cp.zeros(1, bool)"] if self.checks else []
        if any(launch.is_tree for launch in self.kernels):
            most = max(len(launch.totals) for launch in self.kernels)
            lines.append(f"partials = gpu.partials({most})")
        if any(map(_has_replay, self.plan.steps)):
            lines.append("skipped = cp.zeros(1, np.int64)")
        return lines

    def _place(self, buffer: Buffer) -> None:
        """Give a buffer its memory on the device, before the outermost step that first needs it."""
        if buffer in self.placed:
            return
        self.placed.add(buffer)
        name, dtype = self.names.name(buffer), dtype_text(buffer.dtype)
        if buffer.role == "input":
            self.memory.append(f"{name} = gpu.dense({name}, {dtype})")
            return
        shape = buffer.shape or (1,)
        if buffer.grows or buffer.room != 0 or not all(map(is_global, shape)):
            shape = (cuda.capacity(buffer),)
        sizes = tuple_text(map(self.names.text, shape)) if shape[1:] else self.names.text(shape[0])
        self.memory.append(f"{name} = cp.empty({sizes}, {dtype})")

    def _step(self, step: Step, counters: tuple[Buffer, ...], replayed: Buffer | None) -> list[str]:
        if isinstance(step, Swap):
            return [self._swap(step.first, step.second)]
        if isinstance(step, Launch):
            swaps = [self._swap(*pair) for pair in step.former.items()]
            return [*swaps, self._launch(step, counters, replayed)]
        loop = step.loop
        start, stop, stride = loop.bounds
        bounds = loop.bounds if stride != 1 else (start, stop) if start != 0 else (stop,)
        turns = f"range({', '.join(map(self.names.text, bounds))})"
        replayed = loop.counter if is_replayable(step) else None
        turns = f"gpu.replayed({turns}, skipped)" if replayed else turns
        counters += (loop.counter,)
        body = [line for inner in step.steps for line in self._step(inner, counters, replayed)]
        head = f"for {self.names.name(loop.counter)} in {turns}:"
        return [head, *(f"    {line}" for line in body)] if body else []

    def _swap(self, a: Buffer, b: Buffer) -> str:
        self._place(a)
        self._place(b)
        first, second = self.names.name(a), self.names.name(b)
        return f"{first}, {second} = {second}, {first}"

    def _launch(self, launch: Launch, counters: tuple[Buffer, ...], replayed: Buffer | None) -> str:
        names, kernel = self.names, self.kernels[launch]
        writer = cuda.CudaWriter(launch, names, counters, replayed, self.checks)
        self._define(kernel, launch, writer)
        kept = math.prod(launch.shape[axis] for axis in launch.kept)
        turns = math.prod(n for axis, n in enumerate(launch.shape) if axis not in launch.kept)
        args, keywords = [names.text(turns)], []
        if launch.is_tree:
            args = [names.text(kept), *args, "partials"]
        if writer.scratch:
            most, room = names.fresh("most_threads"), names.text(sum(writer.scratch.values()))
            self.memory.append(f"{most} = gpu.threads({names.text(turns)}, {room})")
            keywords.append(f"most={most}")
        for buffer in writer.params:
            name, dtype = names.name(buffer), dtype_text(buffer.dtype)
            if buffer in writer.scratch:
                room = names.text(writer.scratch[buffer])
                self.memory.append(f"{name} = cp.empty({most} * {room}, {dtype})")
            elif buffer in writer.pointers:
                self._place(buffer)
            elif buffer.dtype != INT:
                name = f"{dtype}({name})"
            args.append(name)
        args += ["skipped"] if writer.replayed else []
        args += ["failed"] if self.checks else []
        return f"{kernel}({', '.join(args + keywords)})"

    def _define(self, kernel: str, launch: Launch, writer: cuda.CudaWriter) -> None:
        kind = "Kernel"
        if launch.is_tree and not launch.is_plain:
            kind = "ExampleReduction"
        elif launch.is_tree:
            kind = "ColumnReduction" if len(launch.shape) - 1 in launch.kept else "RowReduction"
        lines = [f'{kernel} = gpu.{kind}("{kernel}", """', *writer.kernel(kernel), '""")\n']
        self.definitions.append("\n".join(lines))


def _has_replay(step: Step) -> bool:
    return isinstance(step, Repeat) and (is_replayable(step) or any(map(_has_replay, step.steps)))
