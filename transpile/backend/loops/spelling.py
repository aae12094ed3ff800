"""Names for buffers, and expressions of the loop IR as Python text."""

from __future__ import annotations

import keyword
import math
from collections.abc import Iterable
from typing import Any

from transpile.backend.loops.dependence import VECTOR_FUNCTIONS
from transpile.backend.loops.nests import COUNTER, UNNAMED, Apply, Buffer, Expr, Load, Strided
from transpile.ir.sizes import Atom, Poly, _collect, atom_of, never_negative, symbol, terms_of

# In libm, where each result is waited for.
QUICKER_ALONE = {"exp", "exp2", "log", "log2", "log10", "pow", "erf", "erfc"}
OPERATORS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "floor_divide": "//",
    "remainder": "%",
    "power": "**",
    "left_shift": "<<",
    "right_shift": ">>",
    "bitwise_and": "&",
    "bitwise_or": "|",
    "bitwise_xor": "^",
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
}
BUILTINS = {
    "np",
    "range",
    "id",
    "max",
    "abs",
    "int",
    "bool",
    "len",
    "list",
    "work",
    "complex",
    "depth",
}


def dtype_text(dtype: Any) -> str:
    return "np.bool_" if dtype.kind == "b" else f"np.{dtype.name}"


def tuple_text(items: Iterable[str]) -> str:
    return "(" + "".join(f"{item}, " for item in items) + ")"


class Speller:
    """Expressions come out in more parentheses than they need. The printer drops those."""

    def __init__(self, runtime: str, reserved: Iterable[str] = ()) -> None:
        self.nt = runtime
        self.taken = {runtime, "_", *BUILTINS, *reserved, *keyword.kwlist}
        self.names: dict[Any, str] = {}
        self.counts: dict[str, int] = {}
        self.serial = False  # whether each result is waited for, which libm does sooner
        self.native = True  # otherwise the text is for plain Python

    def fresh(self, wanted: str) -> str:
        if wanted == COUNTER:
            wanted = next((letter for letter in "ijkmnpqr" if letter not in self.taken), wanted)
        stem = wanted.replace(UNNAMED, "") if wanted != "_" else "step"
        name = stem = stem if stem.isidentifier() else "value"
        while name in self.taken:
            self.counts[stem] = self.counts.get(stem, 1) + 1
            name = f"{stem}_{self.counts[stem]}"
        self.taken.add(name)
        return name

    def name(self, buffer: Buffer) -> str:
        if buffer not in self.names:
            self.names[buffer] = self.fresh(buffer.name)
        return self.names[buffer]

    def text(self, expr: Expr) -> str:
        kind = type(expr)
        if kind is Load:
            name = self.name(expr.buffer)
            return f"{name}[{', '.join(map(self.text, expr.at))}]" if expr.at else name
        if kind is Apply:
            return self._apply(expr)
        if kind is Poly:
            return self._polynomial(expr)
        if kind is Strided:
            sizes = (tuple_text(map(self.text, part)) for part in (expr.shape, expr.strides))
            return tuple_text([self.name(expr.buffer), self.text(expr.offset), *sizes])
        if kind is float and not math.isfinite(expr):
            return "np.nan" if math.isnan(expr) else "np.inf" if expr > 0 else "(-np.inf)"
        return f"({expr!r})"

    def _apply(self, expr: Apply) -> str:
        name, args = expr.name, [self.text(arg) for arg in expr.args]
        if name == "equal" and expr.args[1] is False:
            return f"(not {args[0]})"
        if name in OPERATORS:
            return f"({args[0]} {OPERATORS[name]} {args[1]})"
        if name in ("negative", "invert"):
            return f"({'-' if name == 'negative' else '~'}{args[0]})"
        if name in ("real", "imag"):
            return f"{args[0]}.{name}"
        if name == "complex":
            return f"complex({args[0]}, {args[1]})"
        if name == "cast":
            return f"{dtype_text(expr.dtype)}({args[0]})"
        if name == "chunks":
            args.insert(0, "work")
        vector = name in VECTOR_FUNCTIONS and not (self.serial and name in QUICKER_ALONE)
        return f"{self.nt}.{'simd.' * vector}{name}({', '.join(args)})"

    def _atom(self, atom: Atom) -> str:
        if atom.kind in ("int", "dim"):
            return self.name(atom.args[0])
        args = [self.text(arg) for arg in atom.args]
        if atom.kind == "clamp":
            quotient = atom_of(atom.args[0], "floordiv")
            if quotient and never_negative(quotient.args[0]):
                return args[0]
            return f"{self.nt}.maximum({args[0]}, 0)" if self.native else f"max({args[0]}, 0)"
        return f"({args[0]} // {args[1]})"

    def _polynomial(self, size: Poly) -> str:
        return f"({self._factored(size) or self._sum(size)})"

    def _factored(self, size: Poly) -> str | None:
        """As `(n + 2) * rest`, or else as `n * rest + others`, for a long polynomial."""
        if len(size.terms) < 2 or max(map(len, size.terms)) < 2:
            return None
        options = []
        for atom in sorted(size.atoms, key=self._atom):
            factor = (atom, 1)
            slope = _collect((m - {factor}, c) for m, c in size.terms.items() if factor in m)
            rest = size - slope * symbol(atom.kind, *atom.args)
            monomial, coefficient = next(iter(terms_of(slope).items()))
            shift = terms_of(rest).get(monomial, 0) // coefficient if coefficient else 0
            if slope != 0 and rest == slope * shift:
                first = symbol(atom.kind, *atom.args) + shift
                return f"{self.text(first)} * {self.text(slope)}"
            options.append((len(terms_of(slope)), self._atom(atom), slope, rest))
        count, name, slope, rest = max(options, key=lambda option: option[0])
        return f"{name} * {self.text(slope)} + {self.text(rest)}" if count > 1 else None

    def _sum(self, size: Poly) -> str:
        rows = []
        for monomial, coefficient in size.terms.items():
            factors = sorted(self._atom(atom) for atom, power in monomial for _ in range(power))
            order = (not factors, coefficient < 0, -len(factors), factors)
            if abs(coefficient) != 1 or not factors:
                factors = [str(abs(coefficient)), *factors]
            rows.append((order, "-" if coefficient < 0 else "+", " * ".join(factors)))
        return " ".join(f"{sign} {term}" for _, sign, term in sorted(rows)).removeprefix("+ ")
