"""`vmap`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from transpile.api.transformed import Transform, decorator, transformed


@dataclass(frozen=True)
class Vmap(Transform):
    suffix = "vmap"
    in_axes: Any
    out_axes: Any
    axis_size: int | None

    def stage(self, m: Any, function: Any, args: Any, kwargs: Any) -> Any:
        from transpile.api import batching

        return batching.vmap(m, self, function, args, kwargs)

    def describe(self, subject: str, parameters: Sequence[str]) -> str:
        return f"{subject}, for a batch of examples"


@decorator
def vmap(f: Callable[..., Any] | None = None, /, in_axes: Any = 0, *, out_axes: Any = 0, axis_size: int | None = None) -> Any:
    """Return a function that equals stacking a Python loop over `f`.

    Axes are integers, `None`, or tree prefixes of those. Keyword arguments are mapped on axis 0.
    """
    return transformed(Vmap(tuple(in_axes) if isinstance(in_axes, list) else in_axes, out_axes, axis_size), f)
