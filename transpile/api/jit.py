"""`jit`."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from transpile.api.transformed import Transform, decorator, transformed


@dataclass(frozen=True)
class Jit(Transform):
    suffix = "jit"

    def describe(self, subject: str, parameters: Sequence[str]) -> str:
        return f"{subject}, in native loops"


@decorator
def jit(f: Callable[..., Any] | None = None, /) -> Any:
    """Return `f` with its loops and array code fused and compiled.

    The results are the same to rounding. What cannot be compiled runs as it is.
    """
    if importlib.util.find_spec("llvmlite") is None:
        raise ImportError(
            "tp.jit needs llvmlite. Install the extra `jit`, or run: pip install llvmlite"
        )
    return transformed(Jit(), f)
