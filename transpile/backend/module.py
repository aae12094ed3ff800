"""A generated module: its imports, its functions, and where each line came from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import gast

from transpile.backend import prepare, tapes
from transpile.backend.function import FunctionWriter
from transpile.backend.idioms import use_idioms
from transpile.backend.names import identifier
from transpile.backend.ownership import insert_copies
from transpile.backend.printer import to_source
from transpile.backend.recurrences import move_products
from transpile.backend.spelling import attribute, name
from transpile.errors import Origin
from transpile.ir import Block, Var, array_type, control
from transpile.ir.verify import checked
from transpile.ops.lists import APPEND
from transpile.ops.python import Named
from transpile.ops.shapes import COPY
from transpile.optimize import simplify
from transpile.transforms.loops import map_as_loop, replace_nodes

ALIASES = {"numpy": "np", "transpile_runtime": "rt", "scipy.special": "special"}
# What generated code may use without the IR naming it.
ALWAYS_RESERVED = frozenset(
    "np rt math special scipy ml_dtypes range reversed len abs max min bool int float complex list "
    "slice getattr Exception __".split()
)


class Module:
    def __init__(self) -> None:
        self.imports: dict[str, None] = {}
        self.taken = set(ALWAYS_RESERVED)
        self.parts: list[tuple[str, list[Any]]] = []
        self.notes: list[tuple[Origin, str, str]] = []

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
        self.notes.append((origin, kind, text))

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
        if any(node.op is control.MAP for node in block.walk()):
            from transpile.transforms.batch import lower_maps

            block = simplify(replace_nodes(lower_maps(block, self.note), map_as_loop))
        block = prepare.without_markers(prepare.name_shapes(prepare.count_explicitly(block)))
        block = use_idioms(move_products(prepare.fill_placeholders(block)))
        self._explain(block, False)
        block = insert_copies(tapes.merge_tapes(block))
        block = checked(prepare.without_needless_copies(block))
        self._explain(block, False)
        for named in _named(block):
            self.taken.add(
                (named.path if named.module == "builtins" else named.module).partition(".")[0]
            )
        definition = FunctionWriter(self, block, self.taken).write(title, doc)
        text, origins = to_source(gast.Module([definition], []))
        self.parts.insert(0 if first else len(self.parts), (text, origins))

    def _explain(self, block: Block, in_loop: bool) -> None:
        for node in block.nodes:
            source = node.result.source if node.op is APPEND else None
            if source is not None and source[0] == "{}_tape":
                self.note(node.origin, "stored", f"the backward pass stores {_called(source[1])}")
            elif node.op is COPY and in_loop:
                self.note(node.origin, "copied", f"{_called(node.args[0])} is copied at each step")
            for inner in node.blocks:
                self._explain(inner, in_loop or node.op is not control.COND)

    def text(self) -> tuple[str, list[Any]]:
        """The source, and the origin of each of its lines."""
        lines = sorted(self.imports, key=lambda line: (line.startswith("from"), line))
        text, origins = "".join(f"{line}\n" for line in lines), [None] * len(lines)
        for source, places in self.parts:
            gap = "\n\n" if text else ""
            text += gap + source
            origins += [*[None] * len(gap), *places]
        return text, origins


def _called(v: Var) -> str:
    rank = array_type(v).rank
    kind = "a number" if rank == 0 else f"an array of rank {rank}" if rank else "a value"
    return f"`{v.name}`" if v.name else kind


def _named(block: Block) -> Iterator[Named]:
    stack: list[Any] = [block.results, *((node.args, dict(node.kwargs)) for node in block.walk())]
    while stack:
        x = stack.pop()
        if type(x) is Named:
            yield x
        elif type(x) in (tuple, list, dict):
            stack += x.values() if type(x) is dict else x
