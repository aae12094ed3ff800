"""The loop IR as Python functions for Numba."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import gast

from transpile.backend.native import loops
from transpile.backend.native.dependence import is_serial
from transpile.backend.native.loops import Apply, Buffer, Launch, Load, Statement
from transpile.backend.native.spelling import Speller, dtype_text, tuple_text
from transpile.backend.printer import Comment
from transpile.errors import Origin
from transpile.ir import Block
from transpile.ir.sizes import variables_of
from transpile_runtime.native import LONG


def parsed(text: str, *bodies: list[Any]) -> Any:
    """A statement, or given bodies the head of a compound one."""
    statement = gast.parse(text + ": pass" * bool(bodies)).body[0]
    for field, body in zip(("body", "orelse"), bodies, strict=False):
        setattr(statement, field, body or ([gast.Pass()] if field == "body" else []))
    return statement


def free_buffers(body: list[Statement]) -> list[Buffer]:
    """What the statements use and do not make, in order of birth."""
    found = loops.accesses(body)
    made = {a.buffer for a in found if a.mode != "read" and not a.buffer.shape}
    for statement in loops.walk(body):
        if isinstance(statement, loops.For | loops.Loop):
            made.add(statement.counter)
        elif isinstance(statement, loops.Allocate):
            made.add(statement.buffer)
    return sorted({a.buffer for a in found} - made, key=lambda buffer: buffer.birth)


def _inner_sizes(body: list[Statement]) -> list[Any]:
    outer = (s for s in loops.walk(body) if isinstance(s, loops.For | loops.Loop))
    inner = [s for loop in outer for s in loops.walk(loop.body)]
    arrays = [x for s in inner if isinstance(s, loops.Request) and not s.block for x in s.inputs]
    return [s.size for s in inner if isinstance(s, loops.For)] + [
        n for x in arrays for n in x.shape
    ]


class KernelWriter:
    """Writes a kernel, and a function for each loop of it that threads share."""

    def __init__(
        self, speller: Speller, fresh: Callable[[str], str], define: Callable[[Block], str]
    ) -> None:
        self.speller, self.nt = speller, speller.nt
        self.fresh, self.define = fresh, define
        self.slots: dict[Buffer, int] = {}
        self.calls: dict[Block, str] = {}
        self.parts: list[Any] = []
        self.comment: Any = None

    def kernel(self, name: str, params: list[Buffer], body: list[Statement]) -> list[Any]:
        main = self._function(name, ["work"], params, self._body(body))
        options = [f"slots={len(self.slots)}"] * bool(self.slots)
        for option, names in (
            ("calls", self.calls.values()),
            ("parts", [p.name for p in self.parts]),
        ):
            options += [f"{option}={tuple_text(names)}"] * bool(names)
        inner = {v for size in _inner_sizes(body) for v in variables_of(size)}
        if names := [repr(self.speller.name(b)) for b in params if b in inner]:
            options.append(f"inner={tuple_text(names)}")
            ends = [n for s in loops.walk(body) if isinstance(s, loops.Loop) for n in s.bounds]
            options += ["long=True"] * any(isinstance(n, int) and n >= LONG for n in ends)
        main.decorator_list = [parsed(f"{self.nt}.kernel({', '.join(options)})").value]
        return [*self.parts, main]

    def _function(self, name: str, leading: list[str], params: list[Buffer], body: Any) -> Any:
        typed, shaping = [], []
        for b in params:
            given = self.speller.name(b)
            if len(b.shape) > 1:
                given = self.speller.fresh(f"{given}_data")
                shaping.append(parsed(self._shaped(b, given)))
            typed.append(f'{given}: "{b.dtype.name}{"*" * bool(b.shape)}"')
        return parsed(f"def {name}({', '.join([*leading, *typed])})", shaping + body)

    def _shaped(self, buffer: Buffer, memory: str) -> str:
        if len(buffer.shape) > 1:
            row = tuple_text(map(self.speller.text, buffer.shape[1:]))
            memory = f"{self.nt}.shaped({memory}, {row})"
        return f"{self.speller.name(buffer)} = {memory}"

    def _body(self, body: Iterable[Statement], in_loop: bool = False) -> list[Any]:
        lines = []
        for statement in body:
            origin = statement.origin
            if not isinstance(statement, loops.For | Launch):
                lines += self._comment(origin)
            serial = self.speller.serial
            if isinstance(statement, loops.For | loops.Loop):
                self.speller.serial = isinstance(statement, loops.Loop) and is_serial(statement)
            line = self._statement(statement, in_loop)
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

    def _statement(self, statement: Statement, in_loop: bool) -> Any:
        text, name, nt = self.speller.text, self.speller.name, self.nt
        match statement:
            case loops.Store():
                return parsed(self._store(statement, in_loop))
            case loops.For(counter, size, body, _, start, step):
                return parsed(self._for(counter, start, size, step), self._body(body, True))
            case loops.Loop():
                return self._loop(statement)
            case loops.If(test, then, otherwise):
                return parsed(f"if {text(test)}", self._body(then), self._body(otherwise))
            case loops.Require(test):
                return parsed(f"{nt}.require({text(test)})")
            case loops.Allocate(buffer, count):
                slot = self.slots.setdefault(buffer, len(self.slots))
                args = f"work, {slot}, {text(count)}, {dtype_text(buffer.dtype)}"
                how = "grow" if buffer.grows else "scratch"
                return parsed(self._shaped(buffer, f"{nt}.{how}({args})"))
            case loops.Swap(a, b):
                return parsed(f"{name(a)}, {name(b)} = {name(b)}, {name(a)}")
            case loops.Request("matmul", _, factors, product):
                return parsed(f"{nt}.matmul(work, {', '.join(map(text, factors + product))})")
            case loops.Request("eliminate" | "cholesky" as kind, _, operands):
                return parsed(f"{nt}.{kind}({tuple_text(map(text, operands))})")
            case loops.Request(kind, block, inputs, outputs):
                if block is not None and block not in self.calls:
                    self.calls[block] = self.define(block)
                number = 0 if block is None else list(self.calls).index(block)
                given = tuple_text(map(text, (*inputs, *outputs)))
                return parsed(f"{nt}.{kind}(work, {number}, {given})")
        assert isinstance(statement, Launch)
        return self._launch(statement)

    def _store(self, store: loops.Store, in_loop: bool) -> str:
        text, value, dtype = self.speller.text, store.value, store.buffer.dtype
        place = text(Load(store.buffer, store.at))
        if not store.add:
            return f"{place} = {text(value)}"
        if dtype.kind != "f":
            total = f"{place} + {text(value)}"
            return f"{place} = {total if dtype == loops.INT else f'{dtype_text(dtype)}({total})'}"
        if in_loop and type(value) is Apply and value.name == "multiply":
            return f"{place} = {self.nt}.add_product({place}, {', '.join(map(text, value.args))})"
        if in_loop and not store.buffer.shape:
            return f"{place} = {self.nt}.accumulate({place}, {text(value)})"
        return f"{place} += {text(value)}"

    def _for(self, counter: Buffer, *bounds: Any) -> str:
        given = ", ".join(
            map(self.speller.text, bounds[bounds[0] == 0 : 2] if bounds[2] == 1 else bounds)
        )
        return f"for {self.speller.name(counter)} in range({given})"

    def _loop(self, loop: loops.Loop) -> Any:
        text = self.speller.text
        if not loop.bounds:
            return parsed(f"while {text(loop.go)}", self._body(loop.body))
        leave = [parsed(f"if not {text(loop.go)}", [gast.Break()])] if loop.go else []
        return parsed(self._for(loop.counter, *loop.bounds), leave + self._body(loop.body))

    def _launch(self, launch: Launch) -> Any:
        speller, body = self.speller, [*launch.setup, launch.loop, *launch.finish]
        params = [b for b in free_buffers(body) if b not in launch.piece]
        self.comment = None
        name, leading = self.fresh("shared_loop"), ["work", *map(speller.name, launch.piece)]
        self.parts.append(self._function(name, leading, params, self._body(body)))
        sizes = f"{speller.text(launch.chunks)}, {speller.text(launch.count)}"
        given = tuple_text(map(speller.name, params))
        return parsed(f"{self.nt}.launch(work, {len(self.parts) - 1}, {sizes}, {given})")
