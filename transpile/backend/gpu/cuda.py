"""A launch as the source of a CUDA kernel."""

from __future__ import annotations

import math
import re
import textwrap
from typing import Any

from transpile.backend.gpu.launches import Launch
from transpile.backend.native import loops, scalars, spelling
from transpile.backend.native.loops import Apply, Buffer, Expr, Load, Statement
from transpile.backend.native.views import Unsupported
from transpile.errors import Origin
from transpile.ir.sizes import Atom, Poly

TYPES = {
    "bool": "bool",
    "int8": "signed char",
    "int16": "short",
    "int32": "int",
    "int64": "long long",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "uint32": "unsigned int",
    "float32": "float",
    "float64": "double",
}
BY_KIND = ("floor_divide", "remainder", "power")  # the prelude has `int_` and `float_` versions
OPERATORS = {name: sign for name, sign in spelling.OPERATORS.items() if name not in BY_KIND}
FUNCTIONS = {*scalars.FLOAT_FUNCTIONS.values(), "pow", "maximum", "minimum", "times", "over"}
# Higher binds tighter. C's bitwise operators and shifts get parentheses in any company.
LEVELS = {"*": 4, "/": 4, "+": 3, "-": 3, **dict.fromkeys("== != < <= > >=".split(), 2)}
RESERVED = FUNCTIONS | {f"{kind}_{name}" for kind in ("int", "float") for name in BY_KIND}
RESERVED |= set(
    """alignas alignof and_eq asm auto bitand bitor bool case catch char compl concept const
    const_cast consteval constexpr constinit decltype default delete do double dynamic_cast enum
    explicit export extern false float friend goto inline int long mutable namespace new noexcept
    not_eq nullptr operator or_eq private protected public register reinterpret_cast requires short
    signed sizeof static static_assert static_cast struct switch template this thread_local throw
    true typedef typeid typename typeof union unsigned using virtual void volatile wchar_t xor
    xor_eq blockDim blockIdx gridDim threadIdx warpSize linux unix errno inf not_a_number add_to
    add_warp_to thread threads turn turns rest failed done swapped cp gpu rt xp""".split()
)


class Names(spelling.Speller):
    """Names that are good in both Python and C, and sizes as Python text."""

    def __init__(self, reserved: Any) -> None:
        super().__init__("gpu", {*RESERVED, *reserved})
        self.native = False
        self.cells: dict[Buffer, str] = {}

    def fresh(self, wanted: str) -> str:
        if wanted != loops.COUNTER:
            wanted = re.sub(r"[^A-Za-z0-9_]", "", wanted).lstrip("_")
            wanted = wanted.lower() if wanted[1:] != wanted[1:].lower() else wanted  # as macros are
        return super().fresh(wanted)

    def cell(self, buffer: Buffer) -> str:
        """The name of the device memory that holds a number."""
        if buffer not in self.cells:
            self.cells[buffer] = self.fresh(f"{self.name(buffer)}_cell")
        return self.cells[buffer]


def may_fail(body: list[Statement]) -> bool:
    return any(
        isinstance(s, loops.Require | loops.Allocate) or _is_checked_index(s)
        for s in loops.walk(body)
    )


def _is_checked_index(s: Statement) -> bool:
    return isinstance(s, loops.Store) and type(s.value) is Apply and s.value.name == "index"


def _comment(origin: Origin) -> str:
    """The user's statement, without what could end the comment or the string that holds it."""
    text = re.sub(r"[^ -~]|\\|\?(?=\?)", " ", origin.statement).replace('"', "'")
    return f"// {'Back through: ' * origin.backward}{text.strip()}" if text.strip() else ""


class KernelWriter:
    """The host passes the numbers that it has. `in_cells` are the inputs that it may not have."""

    def __init__(self, launch: Launch, names: Names, in_cells: set[Buffer], checks: bool) -> None:
        self.launch, self.shared, self.checks = launch, names, checks
        self.name = names.name
        found = loops.accesses(launch.statements)
        used = {access.buffer for access in found}
        used.update(v for room in launch.scratch.values() for v in getattr(room, "variables", ()))
        self.written = {access.buffer for access in found if access.mode != "read"}
        self.counters = {s.counter for s in loops.walk(launch.statements) if hasattr(s, "counter")}
        self.used = sorted(used | self.counters, key=lambda buffer: buffer.birth)
        own = (launch.private | self.counters) - set(launch.scratch)
        self.params = [b for b in self.used if b not in own]
        self.cells = [
            b for b in self.params if not b.shape and (b.role != "input" or b in in_cells)
        ]
        self.last_comment = ""

    def kernel(self, title: str) -> list[str]:
        launch, cell = self.launch, self.shared.cell
        params = [self._parameter(b) for b in self.params] + ["bool* failed"] * self.checks
        lines = ["const long long threads = gridDim.x * blockDim.x;"] * bool(launch.nest)
        lines += ["const long long thread = blockIdx.x * blockDim.x + threadIdx.x;"]
        lines += ["if (thread) return;"] * (not launch.nest)
        lines += self._declarations()
        lines += ["if (*failed) goto done;"] * self.checks
        lines += self._body(launch.setup)
        lines += self._nest() if launch.nest else self._body(launch.body)
        lines += ["done:;"] * self.checks
        for b in self.cells:
            if b in launch.sums:
                lines.append(f"add_warp_to({cell(b)}, {self.name(b)});")
            elif b in self.written:
                lines.append(f"*{cell(b)} = {self.name(b)};")
        head = [f'extern "C" __global__ void {title}(', *_indented(_filled(params)), ") {"]
        return [*head, *(row for line in _indented(lines) for row in _wrapped(line)), "}"]

    def _parameter(self, b: Buffer) -> str:
        kind = TYPES[b.dtype.name]
        if not b.shape and b not in self.cells:
            return f"{kind} {self.name(b)}"
        name = self.name(b) if b.shape else self.shared.cell(b)
        return f"{'const ' * (b not in self.written)}{kind}* {name}"

    def _declarations(self) -> list[str]:
        by_type: dict[str, list[str]] = {}
        lines = []
        for b in self.used:
            kind, name = TYPES[b.dtype.name], self.name(b)
            if b in self.launch.scratch:
                lines.append(f"{name} += thread;")  # the threads' elements alternate in memory
            elif b in self.cells:
                start = "0" if b in self.launch.sums else f"*{self.shared.cell(b)}"
                lines.append(f"{kind} {name} = {start};")
            elif b not in self.params:
                size = f"[{max(math.prod(b.shape), 1)}]" if b.shape else " = 0"
                by_type.setdefault(kind, []).append(name + size)
        for kind, names in by_type.items():
            lines += [f"{kind} {row.removesuffix(',')};" for row in _filled(names)]
        return lines

    def _nest(self) -> list[str]:
        nest = self.launch.nest
        if len(nest) == 1:
            k = self.name(nest[0].counter)
            head, inside = f"{k} = thread; {k} < {self.text(nest[0].size)}; {k} += threads", []
        else:
            count = " * ".join(self._operand(loop.size, 4) for loop in nest)
            head = f"long long turn = thread; turn < {count}; turn += threads"
            inside = ["long long rest = turn;"]
            for loop in reversed(nest[1:]):
                size = self._operand(loop.size, 5)
                inside.append(f"{self.name(loop.counter)} = rest % {size}, rest /= {size};")
            inside.append(f"{self.name(nest[0].counter)} = rest;")
        return _braced(f"for ({head})", inside + self._body(self.launch.body))

    def _body(self, body: list[Statement]) -> list[str]:
        lines = []
        for statement in body:
            comment = "" if isinstance(statement, loops.For) else _comment(statement.origin)
            if comment and comment != self.last_comment:
                lines.append(comment)
                self.last_comment = comment
            lines += self._statement(statement)
        return lines

    def _statement(self, statement: Statement) -> list[str]:
        text, name = self.text, self.name
        match statement:
            case loops.Store(buffer, at, value, add):
                place = text(Load(buffer, at))
                if _is_checked_index(statement) and not add:
                    k, n = (self._operand(x, 3) for x in value.args)
                    return [
                        f"{place} = {k} < 0 ? {k} + ({n}) : {k};",
                        _fail(f"{place} < 0 || {place} >= {n}"),
                    ]
                if buffer.shape and buffer in self.launch.sums:
                    return [f"add_to(&{place}, {text(value)});"]
                return [f"{place} {'+' * add}= {text(value)};"]
            case loops.For(counter, size, body):
                k = name(counter)
                return _braced(f"for ({k} = 0; {k} < {text(size)}; {k}++)", self._body(body))
            case loops.Loop(counter, bounds, go, body):
                if not bounds:
                    return _braced(f"while ({text(go)})", self._body(body))
                return self._range(name(counter), bounds, go, body)
            case loops.If(test, then, otherwise):
                lines = _braced(f"if ({text(test)})", self._body(then))
                return lines[:-1] + _braced("} else", self._body(otherwise)) if otherwise else lines
            case loops.Require(test):
                return [_fail(f"!({text(test)})")]
            case loops.Allocate(buffer, count) if buffer in self.launch.scratch:
                return [_fail(f"{text(count)} > {text(self.launch.scratch[buffer])}")]
            case loops.Swap(a, b):
                return [
                    f"{{ auto swapped = {name(a)}; {name(a)} = {name(b)}; {name(b)} = swapped; }}"
                ]
        raise Unsupported(f"{type(statement).__name__} in a kernel")

    def _range(self, k: str, bounds: Any, go: Any, body: list[Statement]) -> list[str]:
        """Python works out the bounds of a range once, whatever the body changes."""
        start, stop, step = map(self.text, bounds)
        first = [f"{k} = {start};"]
        if type(bounds[1]) is not int or type(bounds[2]) is not int:
            end, by = self.shared.fresh(f"{k}_stop"), self.shared.fresh(f"{k}_step")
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

    def text(self, expr: Expr) -> str:
        return self._expression(expr)[0]

    def _operand(self, expr: Expr, level: int) -> str:
        text, own = self._expression(expr)
        return text if own >= level else f"({text})"

    def _expression(self, expr: Expr) -> tuple[str, int]:
        """The text, and how tightly it binds."""
        kind = type(expr)
        if kind is Apply:
            return self._function(expr)
        if kind is Load:
            if not expr.buffer.shape:
                return self.name(expr.buffer), 6
            address = expr.buffer.address(expr.at)
            spread = expr.buffer in self.launch.scratch
            at = f"{self._operand(address, 4)} * threads" if spread else self.text(address)
            return f"{self.name(expr.buffer)}[{at}]", 6
        if kind is Poly:
            return self._polynomial(expr)
        if kind is bool:
            return str(expr).lower(), 6
        if kind is int and expr == -(2**63):
            return f"{expr + 1} - 1", 3
        text = repr(expr).replace("nan", "not_a_number")
        return text, 3 if text[0] == "-" else 6

    def _function(self, expr: Apply) -> tuple[str, int]:
        name, args = expr.name, expr.args
        if name in OPERATORS:
            sign = OPERATORS[name]
            level = LEVELS.get(sign, 1)
            left, right = (5, 5) if level == 1 else (max(level, 3), level + 1)
            # A literal is an `int` to C, in which the result may not fit.
            widen = "(long long)" * (type(args[0]) is int and level != 2)
            first = self._operand(args[0], 5 if widen else left)
            return f"{widen}{first} {sign} {self._operand(args[1], right)}", level
        if name in ("negative", "invert", "cast"):
            sign = {"negative": "-", "invert": "~"}.get(name) or f"({TYPES[expr.dtype.name]})"
            return sign + self._operand(args[0], 6), 5
        if name == "where":
            return "{} ? {} : {}".format(*(self._operand(x, 1) for x in args)), 0
        if name in BY_KIND:
            name = f"{'float' if expr.dtype.kind == 'f' else 'int'}_{name}"
        elif name not in FUNCTIONS:
            raise Unsupported(f"`{name}` in a kernel")
        return f"{name}({', '.join(map(self.text, args))})", 6

    def _polynomial(self, size: Poly) -> tuple[str, int]:
        terms = []
        for monomial, count in size.terms.items():
            factors = sorted(self._atom(atom) for atom, power in monomial for _ in range(power))
            shown = [str(abs(count))] * (abs(count) != 1 or not factors) + factors
            terms.append((count < 0, -len(factors), " * ".join(shown)))
        text = " ".join(f"{'-' if minus else '+'} {term}" for minus, _, term in sorted(terms))
        text = text.removeprefix("+ ")
        return text, 6 if text.isidentifier() else 3

    def _atom(self, atom: Atom) -> str:
        if atom.kind in ("int", "dim"):
            return self.name(atom.args[0])
        args = ", ".join(map(self.text, atom.args))
        return f"maximum({args}, 0)" if atom.kind == "clamp" else f"int_floor_divide({args})"


def _fail(test: str) -> str:
    return f"if ({test}) {{ *failed = true; goto done; }}"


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
