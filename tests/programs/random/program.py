"""A program as a tree of statements: its text, its file, and the programs just smaller than it."""

from __future__ import annotations

import ast
import hashlib
import importlib.util
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from textwrap import indent
from types import ModuleType

SHAPES = ((4,), (3, 4), ())  # of the arguments of every `f(x, w, s)`
BATCH = 5
WEIGHTS = (1.0, -0.5, 2.0, 0.25, -1.5)  # of the examples in `batch_loss`


@dataclass(frozen=True)
class Statement:
    """`head` may span lines. What a loop needs in order to end goes there, safe from shrinking."""

    head: str
    body: Block | None = None
    orelse: Block = ()

    def __str__(self) -> str:
        if self.body is None:
            return self.head
        text = f"{self.head}\n{indented(self.body)}"
        return f"{text}\nelse:\n{indented(self.orelse)}" if self.orelse else text


Block = tuple[Statement, ...]


def indented(block: Block) -> str:
    return indent("\n".join(map(str, block)) or "pass", "    ")


def smaller_blocks(block: Block) -> Iterator[Block]:
    """Each way to drop one statement, or to put its body in its place; outer and later first."""
    places = [(block[:i], block[i], block[i + 1 :]) for i in reversed(range(len(block)))]
    for before, _, after in places:
        yield before + after
    for before, statement, after in places:
        if statement.body is None:
            continue
        if not statement.head.startswith("def "):
            for part in filter(None, (statement.body, statement.orelse)):
                yield before + part + after
        for body in smaller_blocks(statement.body):
            yield (*before, replace(statement, body=body), *after)
        for orelse in smaller_blocks(statement.orelse):
            yield (*before, replace(statement, orelse=orelse), *after)


@dataclass(frozen=True)
class Program:
    """A module whose `f(x, w, s)` returns a number, and writes only to arguments that it maps."""

    seed: int
    in_axes: tuple[int | None, ...]
    definitions: Block

    def __str__(self) -> str:
        header = f"import math\n\nimport numpy as np\n\nIN_AXES = {self.in_axes}"
        return "\n\n\n".join([header, *map(str, self.definitions)]) + "\n"

    @staticmethod
    def read(path: Path) -> Program:
        """From a file that has a line `# seed N`, and then the program as it is printed."""
        seed, axes, text = re.findall(
            r"# seed (\d+).*?IN_AXES = (.*?)\n(.*)", path.read_text(), re.S
        )[0]
        return Program(int(seed), ast.literal_eval(axes), (Statement(text.strip()),))

    def smaller(self) -> Iterator[Program]:
        return (replace(self, definitions=block) for block in smaller_blocks(self.definitions))

    def load(self, folder: Path, tp: ModuleType) -> ModuleType:
        """Write the program and its `batch_loss` to a file, and import that."""
        text = (
            f"{self}\n\ndef batch_loss(x, w, s):\n"
            f"    return np.sum(np.array({list(WEIGHTS)}) * tp.vmap(f, IN_AXES)(x, w, s))\n"
        )
        module = import_text(text, f"program_{self.seed}", folder)
        module.tp = tp
        return module


def import_text(text: str, stem: str, folder: Path) -> ModuleType:
    name = f"{stem}_{hashlib.sha256(text.encode()).hexdigest()[:10]}"
    path = folder / f"{name}.py"
    path.write_text(text)
    spec = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
