"""Which definition stands for which function or method."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

NOTHING = NotImplemented  # stands for an argument that is left out
FUNCTIONS: dict[Any, Callable[..., Any]] = {}
LIST: dict[str, Callable[..., Any]] = {}
DICT: dict[str, Callable[..., Any]] = {}
COUNTER: dict[str, Callable[..., Any]] = {}  # where it differs from a dict
ARRAY: dict[str, Callable[..., Any]] = {}
RAGGED: dict[str, Callable[..., Any]] = {}


def entry(table: dict[Any, Any], *keys: Any) -> Callable[[Any], Any]:
    def register(definition: Any) -> Any:
        table.update(dict.fromkeys(keys, definition))
        return definition

    return register


# The class that each of ours stands for. Its `recipe` gives a function and its arguments for one.
STAND_INS: dict[type, Any] = {}
