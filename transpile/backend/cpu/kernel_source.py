"""The loop IR as the Python function that the runtime compiles."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import gast

from transpile.backend.cpu.costs import cost
from transpile.backend.cpu.polling import cost_between_polls, roughly
from transpile.backend.loops import nests
from transpile.backend.loops.dependence import Footprint, is_serial
from transpile.backend.loops.nests import Apply, Buffer, Launch, Load, Statement
from transpile.backend.loops.spelling import Speller, dtype_text, tuple_text
from transpile.backend.printer.statements import Comment
from transpile.errors import Origin
from transpile.ir import Block
from transpile.ir.sizes import variables_of
from transpile_runtime.native.calls import DEEPEST, LONG


def parsed(text: str, *bodies: list[Any]) -> Any:
    """A statement, or given bodies the head of a compound one."""
    statement = gast.parse(text + ": pass" * bool(bodies)).body[0]
    for field, body in zip(("body", "orelse"), bodies, strict=False):
        setattr(statement, field, body or ([gast.Pass()] if field == "body" else []))
    return statement


def free_buffers(body: list[Statement]) -> list[Buffer]:
    """What the statements use and do not make, in order of birth."""
    found = nests.accesses(body)
    made = {a.buffer for a in found if a.mode != "read" and not a.buffer.shape}
    for statement in nests.walk(body):
        if isinstance(statement, nests.For | nests.Loop):
            made.add(statement.counter)
        elif isinstance(statement, nests.Allocate):
            made.add(statement.buffer)
    return sorted({a.buffer for a in found} - made, key=lambda buffer: buffer.birth)


def _inner_sizes(body: list[Statement]) -> list[Any]:
    outer = (s for s in nests.walk(body) if isinstance(s, nests.For | nests.Loop))
    inner = [s for loop in outer for s in nests.walk(loop.body)]
    given = (x for s in inner if isinstance(s, nests.Request) and not s.block for x in s.inputs)
    arrays = [x for x in given if type(x) is nests.Strided]
    return [s.size for s in inner if isinstance(s, nests.For)] + [
        n for x in arrays for n in x.shape
    ]


class KernelWriter:
    def __init__(self, speller: Speller, define: Callable[[Block], str]) -> None:
        self.speller, self.nt, self.define = speller, speller.nt, define
        self.slots: dict[Buffer, str] = {}
        self.slot_count = 0
        self.recursion: tuple[nests.Recursion, str] | None = None  # the open one, and its name
        self.calls: dict[Block, str] = {}
        self.comment: Any = None

    def kernel(self, name: str, params: list[Buffer], body: list[Statement]) -> Any:
        main = self._function(name, params, self._body(body))
        options = [f"slots={self.slot_count}"] if self.slots else []
        if self.calls:
            options.append(f"calls=lambda: {tuple_text(self.calls.values())}")
        inner = {v for size in _inner_sizes(body) for v in variables_of(size)}
        if names := [repr(self.speller.name(b)) for b in params if b in inner]:
            options.append(f"inner={tuple_text(names)}")
            ends = [n for s in nests.walk(body) if isinstance(s, nests.Loop) for n in s.bounds]
            if any(isinstance(n, int) and n >= LONG for n in ends):
                options.append("long=True")
        main.decorator_list = [parsed(f"{self.nt}.kernel({', '.join(options)})").value]
        return main

    def _function(self, name: str, params: list[Buffer], body: Any) -> Any:
        typed, shaping = [], []
        for b in params:
            given = self.speller.name(b)
            if len(b.shape) > 1:
                given = self.speller.fresh(f"{given}_data")
                shaping.append(parsed(self._shaped(b, given)))
            typed.append(f'{given}: "{b.dtype.name}{"*" * bool(b.shape)}"')
        return parsed(f"def {name}({', '.join(['work', *typed])})", shaping + body)

    def _shaped(self, buffer: Buffer, memory: str) -> str:
        if len(buffer.shape) > 1:
            row = tuple_text(map(self.speller.text, buffer.shape[1:]))
            memory = f"{self.nt}.shaped({memory}, {row})"
        return f"{self.speller.name(buffer)} = {memory}"

    def _body(self, body: Iterable[Statement], counters: tuple[Buffer, ...] = ()) -> list[Any]:
        lines = []
        for statement in body:
            origin = statement.origin
            if not isinstance(statement, nests.For | Launch):
                lines += self._comment(origin)
            serial = self.speller.serial
            if isinstance(statement, nests.For | nests.Loop):
                self.speller.serial = isinstance(statement, nests.Loop) and is_serial(statement)
            if isinstance(statement, nests.Recursion):
                lines.append(self._recursive_function(statement))
            line = self._statement(statement, counters)
            self.speller.serial = serial
            line.origin = origin if origin.file else None
            lines.append(line)
        return lines

    def _comment(self, origin: Origin) -> list[Any]:
        text = f"{'Back through: ' * origin.backward}{origin.statement}"
        if not origin.statement or text == self.comment:
            return []
        self.comment = text
        return [Comment(text)]

    def _statement(self, statement: Statement, counters: tuple[Buffer, ...]) -> Any:
        text, name, nt = self.speller.text, self.speller.name, self.nt
        match statement:
            case nests.Store():
                return parsed(self._store(statement, counters))
            case nests.For(counter, size, body, _, start, step):
                lines = self._poll(statement) + self._body(body, (*counters, counter))
                over = f"{nt}.side_by_side" if statement.over_lanes else "range"
                return parsed(self._for(counter, start, size, step, over=over), lines)
            case nests.Loop():
                return self._loop(statement)
            case nests.If(test, then, otherwise):
                return parsed(
                    f"if {text(test)}", self._body(then, counters), self._body(otherwise, counters)
                )
            case nests.Require(test, is_urgent):
                return parsed(f"{nt}.{'require' if is_urgent else 'check'}({text(test)})")
            case nests.Allocate(buffer, _, nests.Buffer() as owner):
                return parsed(self._shaped(buffer, name(owner)))
            case nests.Allocate(buffer, count):
                how, last = "tape" if buffer.grows else "scratch", dtype_text(buffer.dtype)
                if buffer in self.slots:
                    how, last = "grow", name(buffer)
                args = f"work, {self._slot(buffer)}, {text(count)}, {last}"
                return parsed(self._shaped(buffer, f"{nt}.{how}({args})"))
            case nests.Draw(buffer, method, generator, args):
                given = f"{text(generator)}, {method!r}, {tuple_text(map(text, args))}"
                return parsed(f"{name(buffer)} = {nt}.draw({given})")
            case nests.Recursion() | nests.Recurse():
                assert self.recursion is not None
                _, called = self.recursion
                if isinstance(statement, nests.Recurse):
                    return parsed(f"{called}(depth + 1)")
                self.recursion = None
                return parsed(f"{called}(0)")
            case nests.Swap(a, b):
                return parsed(f"{name(a)}, {name(b)} = {name(b)}, {name(a)}")
            case nests.Request("matmul" | "fourier" as kind, _, inputs, outputs):
                return parsed(f"{nt}.{kind}(work, {', '.join(map(text, inputs + outputs))})")
            case nests.Request(
                "roots" | "convolve" | "correlate" | "window_sums" as kind, _, inputs, outputs
            ):
                return parsed(f"{nt}.{kind}({', '.join(map(text, inputs + outputs))})")
            case nests.Request("solve_triangular" | "multiply_triangular" as kind, _, operands):
                return parsed(f"{nt}.{kind}({', '.join(map(text, operands))})")
            case nests.Request("eliminate" | "cholesky" as kind, _, operands):
                return parsed(f"{nt}.{kind}({tuple_text(map(text, operands))})")
            case nests.Request(kind, block, inputs, outputs):
                if block is not None and block not in self.calls:
                    self.calls[block] = self.define(block)
                number = 0 if block is None else list(self.calls).index(block)
                given = tuple_text(map(text, (*inputs, *outputs)))
                return parsed(f"{nt}.{kind}(work, {number}, {given})")
        assert isinstance(statement, Launch)
        return self._launch(statement)

    def _slot(self, buffer: Buffer) -> str:
        """In a recursive function, a buffer has a slot for each depth."""
        if buffer not in self.slots:
            deep = self.recursion is not None
            self.slots[buffer] = f"{self.slot_count} + depth" if deep else str(self.slot_count)
            self.slot_count += DEEPEST if deep else 1
        return self.slots[buffer]

    def _recursive_function(self, function: nests.Recursion) -> Any:
        speller, inside = self.speller, Footprint(function.body)
        self.recursion, speller.serial = (function, speller.fresh(function.name)), True
        assigned = (b for b in function.shared if not b.shape or b.grows or b.swapped)
        names = ", ".join(map(speller.name, assigned))
        lines = [parsed(f"nonlocal {names}")] if names else []
        work = speller.text(roughly(cost(function.body, inside.changing)))
        lines.append(parsed(f"{self.nt}.descend(work, depth, {work})"))
        return parsed(f"def {self.recursion[1]}(depth)", lines + self._body(function.body))

    def _store(self, store: nests.Store, counters: tuple[Buffer, ...]) -> str:
        """`counters` are those of the loops around it, any of which may make it a reduction."""
        text, value, dtype = self.speller.text, store.value, store.buffer.dtype
        place = text(Load(store.buffer, store.at))
        if not store.add:
            return f"{place} = {text(value)}"
        if dtype.kind not in "fc":
            total = f"{place} + {text(value)}"
            return f"{place} = {total if dtype == nests.INT else f'{dtype_text(dtype)}({total})'}"
        if counters and type(value) is Apply and value.name == "multiply":
            return f"{place} = {self.nt}.add_product({place}, {', '.join(map(text, value.args))})"
        if any(all(k not in variables_of(n) for n in store.at) for k in counters):
            return f"{place} = {self.nt}.accumulate({place}, {text(value)})"
        return f"{place} += {text(value)}"

    def _for(self, counter: Buffer, *bounds: Any, over: str = "range") -> str:
        given = ", ".join(
            map(self.speller.text, bounds[bounds[0] == 0 : 2] if bounds[2] == 1 else bounds)
        )
        return f"for {self.speller.name(counter)} in {over}({given})"

    def _loop(self, loop: nests.Loop) -> Any:
        text, lines = self.speller.text, self._poll(loop) + self._body(loop.body, (loop.counter,))
        if not loop.bounds:
            return parsed(f"while {text(loop.go)}", lines)
        leave = [parsed(f"if not {text(loop.go)}", [gast.Break()])] if loop.go else []
        return parsed(self._for(loop.counter, *loop.bounds), leave + lines)

    def _poll(self, loop: nests.For | nests.Loop) -> list[Any]:
        cost = cost_between_polls(loop)
        return [parsed(f"{self.nt}.poll(work, {self.speller.text(cost)})")] if cost else []

    def _launch(self, launch: Launch) -> Any:
        speller = self.speller
        recursion, self.recursion = self.recursion, None
        lines = self._body([*launch.setup, launch.loop, *launch.finish])
        self.recursion = recursion
        piece = ", ".join(map(speller.name, launch.piece))
        sizes = f"{speller.text(launch.chunks)}, {speller.text(launch.count)}"
        return parsed(f"for {piece} in {self.nt}.shared(work, {sizes})", lines)
