"""Names, and expressions of the loop IR as C."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from transpile.backend.loops import nests, scalars, spelling
from transpile.backend.loops.nests import Apply, Buffer, Expr, Index, Load
from transpile.backend.loops.views import Unsupported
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
FUNCTIONS |= {"wrapped"}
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
    thread threads turn rest failed combine swapped exchange tree lanes gap saved partials skipped
    shared_memory matrix matmul eliminate cholesky cp gpu rt xp min""".split()
)
RESERVED |= {"Tree", "Matrix", "Add", "Maximum", "Minimum", "Or", "And"}


BUILTINS = {"maximum": "max", "minimum": "min", "fabs": "abs"}  # on the host


class CudaNames(spelling.Speller):
    """Names that are good in both Python and C, and the host's expressions as Python."""

    def __init__(self, reserved: Iterable[str]) -> None:
        super().__init__("gpu", {*RESERVED, *reserved})
        self.native = False

    def fresh(self, wanted: str) -> str:
        if wanted not in (nests.COUNTER, "_"):
            wanted = re.sub(r"[^A-Za-z0-9_]", "", wanted).lstrip("_")
            wanted = wanted.lower() if wanted[1:] != wanted[1:].lower() else wanted  # as macros are
        return super().fresh(wanted)

    def text(self, expr: Expr) -> str:
        if type(expr) is Apply and expr.name == "where":
            return "({1} if {0} else {2})".format(*map(self.text, expr.args))
        if type(expr) is Apply and expr.name in BUILTINS:
            return f"{BUILTINS[expr.name]}({', '.join(map(self.text, expr.args))})"
        return super().text(expr)


def _factor(text: str) -> str:
    return text if text.isidentifier() or text.isdigit() else f"({text})"


class Expressions:
    def __init__(
        self, names: CudaNames, in_memory: Collection[Buffer], spread: Collection[Buffer]
    ) -> None:
        """Numbers `in_memory` are reached by a pointer. In `spread` arrays, threads alternate."""
        self.names, self.in_memory, self.spread = names, in_memory, spread

    def text(self, expr: Expr) -> str:
        return self._expression(expr)[0]

    def operand(self, expr: Expr, level: int) -> str:
        text, own = self._expression(expr)
        return text if own >= level else f"({text})"

    def _expression(self, expr: Expr) -> tuple[str, int]:
        """The text, and how tightly it binds."""
        kind = type(expr)
        if kind is Apply:
            return self._function(expr)
        if kind is Load:
            return self._element(expr.buffer, expr.at), 6
        if kind is Poly:
            return self._polynomial(expr)
        if kind is bool:
            return str(expr).lower(), 6
        if kind is int and expr == -(2**63):
            return f"{expr + 1} - 1", 3
        text = repr(expr).replace("nan", "not_a_number")
        return text, 3 if text[0] == "-" else 6

    def _element(self, buffer: Buffer, at: Index) -> str:
        name = self.names.name(buffer)
        if not buffer.shape:
            return f"{name}[0]" if buffer in self.in_memory else name
        if len(at) != len(buffer.shape) or all(type(n) is int for n in buffer.shape[1:]):
            address = self.text(buffer.address(at))
        else:
            address = self.text(at[0])
            for k, size in zip(at[1:], buffer.shape[1:], strict=True):
                address = f"{_factor(address)} * {self.operand(size, 5)}"
                address += f" + {self.text(k)}".replace("+ - ", "- ") if k != 0 else ""
        return f"{name}[{f'{_factor(address)} * threads' if buffer in self.spread else address}]"

    def _function(self, expr: Apply) -> tuple[str, int]:
        name, args = expr.name, expr.args
        if name in OPERATORS:
            sign = OPERATORS[name]
            level = LEVELS.get(sign, 1)
            left, right = (5, 5) if level == 1 else (max(level, 3), level + 1)
            # A literal is an `int` to C, in which the result may not fit.
            widen = "(long long)" if type(args[0]) is int and level != 2 else ""
            first = self.operand(args[0], 5 if widen else left)
            return f"{widen}{first} {sign} {self.operand(args[1], right)}", level
        if name in ("negative", "invert", "cast"):
            sign = {"negative": "-", "invert": "~"}.get(name) or f"({TYPES[expr.dtype.name]})"
            return sign + self.operand(args[0], 6), 5
        if name == "where":
            return "{} ? {} : {}".format(*(self.operand(x, 1) for x in args)), 0
        if name in BY_KIND:
            name = f"{'float' if expr.dtype.kind == 'f' else 'int'}_{name}"
        elif name not in FUNCTIONS:
            raise Unsupported(f"`{name}` in a kernel")
        return f"{name}({', '.join(map(self.text, args))})", 6

    def _polynomial(self, size: Poly) -> tuple[str, int]:
        terms = []
        for monomial, count in size.terms.items():
            factors = sorted(self._atom(atom) for atom, power in monomial for _ in range(power))
            shown = ([str(abs(count))] if abs(count) != 1 or not factors else []) + factors
            terms.append((count < 0, -len(factors), " * ".join(shown)))
        text = " ".join(f"{'-' if minus else '+'} {term}" for minus, _, term in sorted(terms))
        text = text.removeprefix("+ ")
        return text, 6 if text.isidentifier() else 3

    def _atom(self, atom: Atom) -> str:
        if atom.kind in ("int", "dim"):
            return self._element(atom.args[0], ())
        args = ", ".join(map(self.text, atom.args))
        return f"maximum({args}, 0)" if atom.kind == "clamp" else f"int_floor_divide({args})"
