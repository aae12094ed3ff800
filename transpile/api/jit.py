"""`jit`."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Sequence
from typing import Any

from transpile.api.transformed import Transform, decorator, transformed
from transpile.records import value_record


@value_record
class Jit(Transform):
    suffix = "jit"

    def stage(self, m: Any, function: Any, args: Any, kwargs: Any) -> Any:
        from transpile.frontend import calls

        m.native = True
        return calls.call(m, function, args, kwargs)

    def describe(self, subject: str, parameters: Sequence[str]) -> str:
        return f"{subject}, in native loops"


@decorator
def jit(f: Callable[..., Any] | None = None, /) -> Any:
    """Return `f` with its loops and array code fused and compiled.

    The results are the same to rounding. What cannot be compiled runs as it is.
    """
    if importlib.util.find_spec("numba") is None:
        raise ImportError(
            "tp.jit needs Numba. Install the extra `jit`, or run: pip install numba scipy"
        )
    return transformed(Jit(), f)
