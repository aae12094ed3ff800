"""A generated module: its imports, its functions, and where each line came from."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from transpile.backend.python.helpers import Program
from transpile.backend.python.names import identifier
from transpile.backend.python.spelling import attribute, name
from transpile.errors import Origin
from transpile.ir import Block, Var
from transpile.ops.python import Named

ALIASES = {"numpy": "np", "transpile_runtime": "rt", "scipy.special": "special"}
# What generated code may use without the IR naming it.
ALWAYS_RESERVED = frozenset(
    "np rt math special scipy ml_dtypes range reversed len abs max min bool int float complex list "
    "slice getattr Exception sum zip enumerate".split()
)
Note = Callable[[Origin, str, str], None]


class Lowered(NamedTuple):
    """A block that is fit to print, and its twin if it takes something for granted."""

    block: Block
    careful: Block | None = None
    sizes_fit: Block | None = None  # tests what it assumes of the sizes of its inputs
    is_unguarded: bool = False  # it may give NaN where the twin does not


class Twin(NamedTuple):
    careful: Module
    sizes_fit: Module | None
    is_unguarded: bool


Lower = Callable[[Block, Note, Mapping[Var, Any] | None], Lowered]


class Module:
    adds_through_out = False  # whether to print `a[1:] += b` as a ufunc with `out`

    def __init__(self, lower: Lower) -> None:
        """`lower` runs the passes that make a function's block fit to print."""
        self.lower = lower
        self.imports: dict[str, None] = {}
        self.taken = set(ALWAYS_RESERVED)
        self.parts: list[tuple[str, list[Any]]] = []
        self.notes: list[tuple[Origin, str, str]] = []
        # The inputs of the first call, if the first function may have a twin.
        self.first_call: Mapping[Var, Any] | None = None
        self.twin: Twin | None = None

    def require(self, line: str) -> None:
        self.imports[line] = None
        self.taken.add(line.split()[-1].partition(".")[0])

    def fresh(self, wish: str) -> str:
        """Reserve a global name."""
        stem = identifier(wish)
        found = next(
            n
            for k in range(1, 1 << 30)
            if (n := stem if k == 1 else f"{stem}_{k}") not in self.taken
        )
        self.taken.add(found)
        return found

    def note(self, origin: Origin, kind: str, text: str) -> None:
        """Record a line of `explain`."""
        self.notes.append((origin.place, kind, text))

    def reference(self, named: Named) -> Any:
        """The expression for something in a library, which is imported for it."""
        module, path = named.module, named.path
        if module.startswith(("numpy.", "scipy.special.")) and "._" not in module:
            top = "numpy" if module.startswith("numpy") else "scipy.special"
            module, path = top, f"{module.removeprefix(top)[1:]}.{path}".rstrip(".")
        if module == "builtins":
            module = ""
        elif module == "scipy.special":
            self.require("from scipy import special")
        else:
            self.require(
                f"import {module} as {ALIASES[module]}" if module in ALIASES else f"import {module}"
            )
        first, *rest = filter(None, f"{ALIASES.get(module, module)}.{path}".split("."))
        expression = name(first)
        for part in rest:
            expression = attribute(expression, part)
        return expression

    def add_text(self, source: str, origins: Sequence[Any] | None = None) -> None:
        for module, alias in ALIASES.items():
            if f"{alias}." in source and alias != "special":
                self.reference(Named(module, ""))
        self.parts.append((source, list(origins or [None] * source.count("\n"))))

    def add_function(self, title: str, block: Block, doc: str = "", first: bool = False) -> None:
        """Print a block as a NumPy function, which returns a tuple unless it has one result."""
        lowered = self.lower(block, self.note, self.first_call if first else None)
        block, careful = lowered.block, lowered.careful
        for named in _named(careful or block):
            self.taken.add(
                (named.path if named.module == "builtins" else named.module).partition(".")[0]
            )
        if careful:
            twin, others, test = copy.copy(self), self.parts, None
            twin.imports, twin.taken = dict(self.imports), set(self.taken)
            self.parts = [*Program(self, block).print(title, doc), *others]
            twin.parts = [*Program(twin, careful).print(title, doc), *others]
            if lowered.sizes_fit:
                test = Module(self.lower)
                test.parts += Program(test, lowered.sizes_fit).print(test.fresh("sizes_fit"), "")
            self.twin = Twin(twin, test, lowered.is_unguarded)
        else:
            at = 0 if first else len(self.parts)
            self.parts[at:at] = Program(self, block).print(title, doc)

    def text(self) -> tuple[str, list[Any]]:
        """The source, and the origin of each of its lines."""
        lines = sorted(self.imports, key=lambda line: (line.startswith("from"), line))
        text, origins = "".join(f"{line}\n" for line in lines), [None] * len(lines)
        for source, places in self.parts:
            gap = "\n\n" if text else ""
            text += gap + source
            origins += [*[None] * len(gap), *places]
        return text, origins


def _named(block: Block) -> Iterator[Named]:
    stack: list[Any] = [block.results, *((node.args, dict(node.kwargs)) for node in block.walk())]
    while stack:
        x = stack.pop()
        if type(x) is Named:
            yield x
        elif type(x) in (tuple, list, dict):
            stack += x.values() if type(x) is dict else x
