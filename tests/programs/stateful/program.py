"""A program with state, as a tree of statements that can be shrunk."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..random.program import Block, Statement, indented, smaller_blocks

DERIVATIVES = ("value_and_grad", "jvp", "vjp")
IMPORTS = """\
import math
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

LOG = []"""


@dataclass(frozen=True)
class Try(Statement):
    """`orelse` is the block of the first clause. Further clauses are statements of their own."""

    clause: str = "finally:"

    def __str__(self) -> str:
        return f"try:\n{indented(self.body)}\n{self.clause}\n{indented(self.orelse)}"


@dataclass(frozen=True)
class Program:
    """A module whose caller runs `f(*arguments(x, y, s))`, then `between()`, then `f` again.

    Entries of `LOG` start with `s`, which tells the examples of a batch apart.
    """

    seed: int
    mode: str
    definitions: Block
    varied: tuple[int, ...]  # the arguments that are differentiated or mapped
    has_aux: bool

    def __str__(self) -> str:
        parts = [f"\n{part}\n" if part.body is not None else str(part) for part in self.definitions]
        return "\n".join([IMPORTS, *parts]).replace("\n\n\n", "\n\n").rstrip() + "\n"

    def smaller(self) -> Iterator[Program]:
        return (replace(self, definitions=block) for block in smaller_blocks(self.definitions))
