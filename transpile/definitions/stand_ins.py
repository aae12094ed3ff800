"""Classes of ours whose instances take the place of a library's objects in a transformed function.

A stand-in has the attributes of the real object under the same names, so each of its public methods
also serves a real object that is a global or an argument. Its `_recipe` gives a function and the
arguments that make the real object, which is done for any member that the stand-in lacks.
"""

from __future__ import annotations

import operator
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from transpile.ir import variables
from transpile.ops.registry import OBJECT_METHODS, STAND_INS, as_written, compile_time, on_operands


def stands_for(*classes: type) -> Callable[[type], type]:
    def register(ours: type) -> type:
        members = {name: getattr(ours, name) for name in dir(ours) if name != "__init__"}
        for real in classes:
            STAND_INS[real] = type(ours.__name__, (ours,), {"_stands_for": real})
            for name, member in members.items():
                if isinstance(member, types.FunctionType) and hasattr(real, name):
                    OBJECT_METHODS[real, name] = member
        return ours

    return register


@compile_time
def stand_in(real: type) -> Any:
    """Our class for one of the library's."""
    return next(STAND_INS[base] for base in real.__mro__ if base in STAND_INS)


@on_operands
def is_fixed(*values: Any) -> bool:
    """Whether no derivative and no batch can reach these."""
    return all(v.fixed for v in variables(values))


@compile_time
def steps(*bounds: int) -> tuple[int, ...]:
    """A range that is unrolled."""
    return tuple(range(*bounds))


def part(whole, key, dtype, rank=1):
    """An item of what a library's function has returned, as an array."""
    item = as_written(operator.getitem, object, whole, key)
    return as_written(np.array, (dtype, rank), item, dtype, ndmin=rank)
