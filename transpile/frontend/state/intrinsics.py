"""The table of the functions that the frontend carries out itself."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from transpile.frontend.prelude import entry

# Each is called as `run(machine, *args, **kwargs)`, on values.
INTRINSICS: dict[Any, Any] = {}
# For each kind of `Wrapping`: `load(inputs, step)`, which reads one that the caller made.
LOADERS: dict[type, Callable[..., Any]] = {}


def intrinsic(*functions: Any) -> Callable[[Any], Any]:
    return entry(INTRINSICS, *functions)
