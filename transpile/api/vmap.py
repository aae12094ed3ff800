"""`vmap`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from transpile import structure
from transpile.api.memory import Bytes, Memory, checked_memory
from transpile.api.transformed import Transform, decorator, transformed


@dataclass(frozen=True)
class Axes:
    """One level of a tree of axes. Each item is an integer, `None`, or another of these."""

    kind: str
    labels: tuple[str, ...]
    items: tuple[Any, ...]


@dataclass(frozen=True)
class Vmap(Transform):
    suffix = "vmap"
    in_axes: Any
    out_axes: Any
    axis_size: int | None
    memory: Memory | None = None

    def describe(self, subject: str, parameters: Sequence[str]) -> str:
        return f"{subject}, for a batch of examples"


@decorator
def vmap(
    f: Callable[..., Any] | None = None,
    /,
    in_axes: Any = 0,
    *,
    out_axes: Any = 0,
    axis_size: int | None = None,
    memory: Bytes = None,
) -> Any:
    """Return a function that equals stacking a Python loop over `f`.

    Axes are integers, `None`, or tree prefixes of those. Keyword arguments are mapped on axis 0.
    With `memory`, as for `grad`, the batch runs in blocks that fit.
    """
    in_axes = _checked(tuple(in_axes) if isinstance(in_axes, list) else in_axes, "in_axes")
    if axis_size is not None:
        axis_size = _integer(axis_size, "axis_size must be an integer")
        if axis_size < 0:
            raise ValueError(f"axis_size cannot be negative, but it is {axis_size}")
    out_axes = _checked(out_axes, "out_axes")
    return transformed(Vmap(in_axes, out_axes, axis_size, checked_memory(memory)), f)


def _integer(value: Any, requirement: str) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{requirement}, not {value!r:.80}")
    return int(value)


def _checked(axes: Any, option: str) -> Any:
    if axes is None:
        return None
    if (level := structure.children(axes)) is None:
        return _integer(axes, f"{option} must hold integers and None")
    labels = structure.steps(type(axes), level[1], len(level[0]))
    items = [_checked(item, option) for item in level[0]]
    return Axes(type(axes).__name__, tuple(labels), tuple(items))
