"""A launch as the source of a CUDA kernel."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Collection, Sequence

import numpy as np

from transpile.backend.gpu.expressions import TYPES, CudaNames, Expressions
from transpile.backend.gpu.launches import Launch, Part
from transpile.backend.gpu.registers import fits_registers
from transpile.backend.loops import nests
from transpile.backend.loops.nests import INT, Apply, Buffer, Index, Load, Statement
from transpile.backend.loops.speculation import is_global, larger
from transpile.backend.loops.views import Unsupported
from transpile.errors import Origin
from transpile.ir.sizes import Size, variables_of

# Where a kernel needs more room than this, it gives up.
EXAMPLE_ROOM = 128  # items of the tape of one example
SERIAL_ROOM = 1 << 18  # elements of the tape of a loop whose length the host cannot tell
MOST_PARAMETERS = 480  # of 8 bytes
FOLDS = {
    "add": "Add",
    "maximum": "Maximum",
    "minimum": "Minimum",
    "bitwise_or": "Or",
    "bitwise_and": "And",
}
TREE_PARAMETERS = ["long long lanes", "long long gap", "long long saved", "long long* partials"]


def may_fail(body: list[Statement]) -> bool:
    return any(
        isinstance(s, nests.Require | nests.Allocate) or _is_checked_index(s)
        for s in nests.walk(body)
    )


def _is_checked_index(s: Statement) -> bool:
    return isinstance(s, nests.Store) and type(s.value) is Apply and s.value.name == "index"


def capacity(buffer: Buffer) -> Size:
    """How many elements a buffer gets that launches share, or that the only thread has."""
    if not all(map(is_global, buffer.shape)):
        return buffer.room + SERIAL_ROOM
    return larger(math.prod(buffer.shape), buffer.room) + (SERIAL_ROOM if buffer.grows else 0)


def _room(buffer: Buffer) -> Size:
    """How many each thread gets of one that is its own."""
    first, *rest = buffer.shape
    if not all(map(is_global, rest)):
        raise Unsupported("an array whose size only the device knows")
    length = first if is_global(first) else 0
    length += EXAMPLE_ROOM if buffer.grows or not is_global(first) else 0
    return length * math.prod(rest) + buffer.room


def _identity(function: str, total: Buffer) -> float | int:
    lowest, highest = (-math.inf, math.inf)
    if total.dtype == INT:
        lowest, highest = int(np.iinfo(INT).min), int(np.iinfo(INT).max)
    return {"maximum": lowest, "minimum": highest, "bitwise_and": -1}.get(function, 0)


def _comment(origin: Origin) -> str:
    """The user's statement, without what could end the comment or the string that holds it."""
    text = re.sub(r"[^ -~]|\\|\?(?=\?)", " ", origin.statement).replace('"', "'")
    return f"// {'Back through: ' * origin.backward}{text.strip()}" if text.strip() else ""


class CudaWriter:
    def __init__(
        self,
        launch: Launch,
        names: CudaNames,
        counters: Collection[Buffer],
        replayed: Buffer | None,
        checks: bool,
    ) -> None:
        """`counters` are those of the host's loops, one of which a graph may have `replayed`."""
        self.launch, self.names, self.name, self.checks = launch, names, names.name, checks
        own = launch.private | set(launch.counters)
        own |= {s.counter for s in nests.walk(launch.statements) if hasattr(s, "counter")}
        self.scratch = {b: _room(b) for b in own if b.shape and not fits_registers(b)}
        if self.scratch and launch.kept:
            raise Unsupported("examples with arrays of their own that add to different elements")
        sizes = [*launch.shape, *(n for part in launch.parts for n in (*part.low, *part.size))]
        sizes += self.scratch.values()
        for s in nests.walk(launch.statements):
            if isinstance(s, nests.Allocate | nests.Swap) and not launch.shape:
                sizes.append(capacity(s.first if isinstance(s, nests.Swap) else s.buffer))
        used = launch.touched.union(own, *map(variables_of, sizes))
        self.used: list[Buffer] = sorted(used, key=lambda buffer: buffer.birth)  # type: ignore[arg-type, attr-defined]
        self.params = [b for b in self.used if b not in own or b in self.scratch]
        if len(self.params) > MOST_PARAMETERS:
            raise Unsupported("so many arrays")
        self.pointers = {
            b for b in self.params if b.shape or (b.role != "input" and b not in counters)
        }
        self.replayed = replayed if replayed in used else None
        expressions = Expressions(names, self.pointers, self.scratch)
        self.text, self.operand = expressions.text, expressions.operand
        self.give_up = "return"
        self.last_comment = ""

    def kernel(self, title: str) -> list[str]:
        launch = self.launch
        params = list(TREE_PARAMETERS) if launch.is_tree else []
        params += map(self._parameter, self.params)
        lines = []
        if self.replayed:
            params.append("const long long* skipped")
            lines.append(f"{self.name(self.replayed)} += *skipped;")
        if self.checks:
            params.append("volatile bool* failed")
        lines += self._declarations()
        if launch.is_tree:
            lines += self._tree()
        else:
            lines += self._start("return")
            lines += self._turns() if launch.shape else self._parts()
        bound = "__launch_bounds__(BLOCK)"
        head = [f'extern "C" __global__ void {bound} {title}(', *_indented(_filled(params)), ") {"]
        return [*head, *(row for line in _indented(lines) for row in _wrapped(line)), "}"]

    def _parameter(self, b: Buffer) -> str:
        kind = TYPES[b.dtype.name]
        if b not in self.pointers:
            return f"{kind} {self.name(b)}"
        if b in self.scratch and b.swapped:
            return f"{kind}* {self.name(b)}"
        const = "" if b in self.launch.written else "const "
        return f"{const}{kind}* __restrict__ {self.name(b)}"

    def _declarations(self) -> list[str]:
        launch = self.launch
        lines = []
        if launch.shape and (self.scratch or not launch.is_tree):
            axis = "y" if launch.is_tree else "x"
            lines.append(f"const long long threads = gridDim.{axis} * blockDim.x;")
            lines.append(f"const long long thread = blockIdx.{axis} * blockDim.x + threadIdx.x;")
        by_type: dict[str, list[str]] = {}
        for b in self.used:
            if b in self.scratch:
                lines.append(f"{self.name(b)} += thread;")
            elif b.shape and b not in self.params:
                size = max(math.prod(b.shape), 1)  # type: ignore[type-var]
                by_type.setdefault(TYPES[b.dtype.name], []).append(f"{self.name(b)}[{size}]")
            elif b not in self.params:
                first = _identity(launch.totals[b], b) if b in launch.totals else 0
                declared = f"{self.name(b)} = {self.text(first)}"
                by_type.setdefault(TYPES[b.dtype.name], []).append(declared)
        for kind, names in by_type.items():
            lines += [f"{kind} {row.removesuffix(',')};" for row in _filled(names)]
        return lines

    def _start(self, give_up: str) -> list[str]:
        """What follows a failure may be out of bounds, and so is not run."""
        self.give_up = give_up
        lines = [f"if (*failed) {give_up};"] if self.checks else []
        lines += self._body(list(self.launch.setup))
        if self.launch.when:
            lines.append(f"if (!{self.text(Load(self.launch.when))}) {give_up};")
        return lines

    def _count(self, axes: Sequence[int]) -> str:
        return " * ".join(self.operand(self.launch.shape[axis], 4) for axis in axes) or "1"

    def _unravel(self, number: str, axes: Sequence[int]) -> list[str]:
        """Set some of the counters from a number that runs over them all, in C order."""
        lines = []
        for axis in reversed(axes[1:]):
            counter, size = self.launch.counters[axis], self.operand(self.launch.shape[axis], 5)
            lines.append(f"{self.name(counter)} = rest % {size}, rest /= {size};")
        if lines:
            lines, number = [f"long long rest = {number};", *lines], "rest"
        return lines + [f"{self.name(self.launch.counters[axis])} = {number};" for axis in axes[:1]]

    def _turns(self) -> list[str]:
        axes = range(len(self.launch.shape))
        head = f"for (long long turn = thread; turn < {self._count(axes)}; turn += threads)"
        return _braced(head, self._unravel("turn", axes) + self._parts())

    def _tree(self) -> list[str]:
        """Every thread reaches `combine`, which has barriers."""
        launch = self.launch
        folded = [axis for axis in range(len(launch.shape)) if axis not in launch.kept]
        lines = [f"const Tree tree({self._count(launch.kept)}, lanes, gap, saved, partials);"]
        if launch.kept:
            lines += _braced("if (tree.has_output)", self._unravel("tree.output", launch.kept))
        lines += self._start("goto combine")
        head = f"for (long long turn = tree.first; turn < {self._count(folded)}; turn += tree.step)"
        lines += _braced(head, self._unravel("turn", folded) + self._parts())
        if self.checks or launch.when:
            lines.append("combine:")
        for k, (total, function) in enumerate(launch.totals.items()):
            name = self.name(total)
            lines.append(f"{name} = tree.combined({name}, {FOLDS[function]}(), {k});")
        ends = ["!tree.finishes"]
        ends += ["*failed"] if self.checks else []
        ends += [f"!{self.text(Load(launch.when))}"] if launch.when else []
        self.give_up = "return"
        return [*lines, f"if ({' || '.join(ends)}) return;", *self._body(launch.finish)]

    def _parts(self) -> list[str]:
        lines = []
        for part in self.launch.parts:
            tests = self._bounds(part)
            body = self._body(part.body)
            lines += _braced(f"if ({' && '.join(tests)})", body) if tests else body
        return lines

    def _bounds(self, part: Part) -> list[str]:
        tests = []
        axes = zip(self.launch.counters, self.launch.shape, part.low, part.size, strict=True)
        for counter, whole, low, size in axes:
            k = self.name(counter)
            if size == 1:
                tests.append(f"{k} == {self.text(low)}")
                continue
            if low != 0:
                tests.append(f"{k} >= {self.text(low)}")
            if low + size != whole:
                tests.append(f"{k} < {self.text(low + size)}")
        return tests

    def _body(self, body: list[Statement]) -> list[str]:
        lines = []
        for statement in body:
            comment = "" if isinstance(statement, nests.For) else _comment(statement.origin)
            if comment and comment != self.last_comment:
                lines.append(comment)
                self.last_comment = comment
            lines += self._statement(statement)
        return lines

    def _fail(self, test: str) -> str:
        return f"if ({test}) {{ *failed = true; {self.give_up}; }}"

    def _statement(self, statement: Statement) -> list[str]:
        text, name = self.text, self.name
        match statement:
            case nests.Store(buffer, at, value, add):
                place = text(Load(buffer, at))
                if _is_checked_index(statement) and not add:
                    k, n = (self.operand(x, 3) for x in value.args)
                    return [
                        self._fail(f"{k} < -({n}) || {k} >= {n}"),
                        f"{place} = {k} < 0 ? {k} + ({n}) : {k};",
                    ]
                if buffer in self.launch.scattered:
                    return [f"add_to(&{place}, {text(value)});"]
                return [f"{place} {'+=' if add else '='} {text(value)};"]
            case nests.For(counter, size, body):
                k = name(counter)
                return _braced(f"for ({k} = 0; {k} < {text(size)}; {k}++)", self._body(body))
            case nests.Loop(counter, bounds, go, body):
                if not bounds:
                    return _braced(f"while ({text(go)})", self._body(body))
                return self._range(name(counter), bounds, go, body)
            case nests.If(test, then, otherwise):
                lines = _braced(f"if ({text(test)})", self._body(then))
                return lines[:-1] + _braced("} else", self._body(otherwise)) if otherwise else lines
            case nests.Require(test):
                return [self._fail(f"!({text(test)})")]
            case nests.Allocate(buffer, count) if buffer in self.scratch or not self.launch.shape:
                room = self.scratch[buffer] if buffer in self.scratch else capacity(buffer)
                return [self._fail(f"{text(count)} > {text(room)}")]
            case nests.Swap(a, b) if a in self.scratch and b in self.scratch:
                return [
                    f"{{ auto swapped = {name(a)}; {name(a)} = {name(b)}; {name(b)} = swapped; }}"
                ]
            case nests.Swap(a, b) if not self.launch.shape:  # the host holds the pointers
                return [f"exchange({name(a)}, {name(b)}, {text(capacity(a))});"]
            case nests.Request(kind, None, inputs, outputs) if not self.launch.shape:
                arrays = inputs if outputs == inputs else inputs + outputs
                return [f"{kind}({', '.join(map(self._matrix, arrays))});"]
        raise Unsupported(f"{type(statement).__name__} in a kernel")

    def _matrix(self, x: nests.Strided) -> str:
        start = self.name(x.buffer) + (f" + ({self.text(x.offset)})" if x.offset != 0 else "")
        if len(x.shape) < 2:
            return start
        return f"matrix({', '.join([start, *map(self.text, (*x.shape, *x.strides))])})"

    def _range(self, k: str, bounds: Index, go: Load | None, body: list[Statement]) -> list[str]:
        """Python works out the bounds of a range once, whatever the body changes."""
        start, stop, step = map(self.text, bounds)
        first = [f"{k} = {start};"]
        if type(bounds[1]) is not int or type(bounds[2]) is not int:
            end, by = self.names.fresh(f"{k}_stop"), self.names.fresh(f"{k}_step")
            fixed = type(bounds[2]) is int
            first.append(f"long long {end} = {stop}{f', {by} = {step}' * (not fixed)}")
            stop, step = end, step if fixed else by
        if type(bounds[2]) is int:
            test = f"{k} {'<' if bounds[2] > 0 else '>'} {stop}"
        else:
            test = f"({step} > 0 ? {k} < {stop} : {k} > {stop})"
        test += f" && {self.text(go)}" if go else ""
        head = f"for ({''.join(first[1:])}; {test}; {k} += {step})"
        return [first[0], *_braced(head, self._body(body))]


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _wrapped(line: str) -> list[str]:
    indent = " " * (len(line) - len(line.lstrip()))
    more = indent + ("// " if line.lstrip().startswith("//") else "    ")
    return textwrap.wrap(
        line, 100, subsequent_indent=more, break_long_words=False, break_on_hyphens=False
    )


def _braced(head: str, lines: list[str]) -> list[str]:
    return [f"{head} {{", *_indented(lines), "}"]


def _filled(items: list[str]) -> list[str]:
    """The items with commas between them, on as few short lines as can be."""
    rows = [""]
    for item in items:
        if rows[-1] and len(rows[-1]) + len(item) > 78:
            rows.append("")
        rows[-1] += f" {item}," if rows[-1] else f"{item},"
    return [*rows[:-1], rows[-1].removesuffix(",")]
