"""`shapecheck`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from transpile.api.specs import spec_leaves
from transpile.api.transformed import compiler

F = TypeVar("F", bound=Callable[..., Any])


def shapecheck(in_shapes: Any, out_shape: Any) -> Callable[[F], F]:
    """Return a decorator that proves a function's shapes from its source, and returns it as it is.

    `in_shapes` has a shape such as `'(m, n)'`, or a tree of them, for each argument. Nothing is
    run or allocated. What does not fit, or cannot be proved to, is a `ShapeError`.
    """
    inputs, outputs = spec_leaves(in_shapes, arguments=True), spec_leaves(out_shape)

    def check(f: F) -> F:
        if not callable(f):
            raise TypeError(f"shapecheck decorates a function, not {type(f).__name__}")
        compiler().prove(f, inputs, outputs)
        return f

    return check
