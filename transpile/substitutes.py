"""What `tp.define` has been told to read in the place of which function."""

from __future__ import annotations

import types
from collections.abc import Callable

Function = Callable[..., object]

# One of each for every definition. A target keeps its position when it is defined again.
TARGETS: list[Function] = []
SUBSTITUTES: list[Function] = []


def position(function: object) -> int | None:
    """Where a function is among the targets. A bound method is a new object at every look."""
    is_method = isinstance(function, types.MethodType | types.BuiltinMethodType)
    for k, target in enumerate(TARGETS):
        if target is function or (is_method and function == target):
            return k
    return None


def targets() -> tuple[Function, ...]:
    return tuple(TARGETS)
