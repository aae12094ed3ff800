"""Finding out what a block will hold, before it runs.

Mostly that is a little arithmetic on sizes. Where the sizes or the number of steps depend on the
data, the part of the block that decides them runs once more.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from transpile.api.memory import Memory
from transpile.ir import Block, Builder, Operand, Var, array_type, control
from transpile.ir.control import Loop
from transpile.ir.types import OBJECT
from transpile.ops.memory import TOO_LITTLE
from transpile.ops.registry import OPS
from transpile.optimize import simplify
from transpile.transforms import replay


class Surveyed(NamedTuple):
    values: tuple[Operand, ...]
    ran: bool  # the block's effects have happened, so it can only be replayed


def only_counts(block: Block) -> bool:
    """Whether the block does nothing but arithmetic on integers, and is sure to end."""

    def is_integer(v: Var) -> bool:
        return array_type(v).rank == 0 and array_type(v).kind in "bi"

    return not block.has_effect and all(
        all(map(is_integer, node.results))
        and (node.op is not control.LOOP or Loop.of(node).counted)
        and node.op is not control.RECURSIVE
        for node in block.walk()
    )


def sizes_alone(metered: Block) -> Block:
    """The part of a block that its results need, whatever else that leaves out."""
    return replay.needed_part(simplify(replay.needed_part(metered)))


def survey(b: Builder, metered: Block) -> Surveyed:
    """Write the code for the results of a block that a `Meter` has made."""
    least = sizes_alone(metered)
    if only_counts(least):
        return Surveyed(b.splice(least), False)
    # The checks stay, since they may be what ends a loop. And what comes before one must happen.
    return Surveyed(b.splice(simplify(metered)), replay.has_effects(metered))


def require(b: Builder, memory: Memory, needed: Operand) -> None:
    """Write the check that the bound allows this many bytes."""

    def fail() -> tuple[()]:
        b.node(control.RAISE, b.node(TOO_LITTLE, (memory.bytes, needed), [OBJECT]), ())
        return ()

    if type(needed) is Var:
        needed.name = "needed"
    b.cond(b.emit(OPS[np.greater], needed, memory.bytes), fail, tuple)
