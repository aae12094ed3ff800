"""Derivatives of the functions of `scipy.special`, given one argument at a time."""

from __future__ import annotations

from typing import Any

import numpy as np

from transpile.ir import Op
from transpile.ops.elementwise import TIMES, elementwise, ufunc_op
from transpile.ops.registry import unsupported


def _scaled(slope: Any) -> Any:
    return lambda g, out, *args: TIMES(g, slope(*args, out))


def _spread(slope: Any) -> Any:
    return lambda t, out, *args: tuple([TIMES(t, part) for part in slope(*args, out)])


def _gathered(slope: Any) -> Any:
    def rule(g, out, *args):
        first, *rest = [TIMES(each, part) for each, part in zip(g, slope(*args, out))]
        return sum(rest, first)

    return rule


def set_slopes(function: Any, *slopes: Any) -> Op:
    """Give a ufunc or an op a slope in each argument, or `None` where it has none.

    A slope takes the arguments and the result. For several results it returns a tuple.
    """
    op = function if isinstance(function, Op) else ufunc_op(function, "special")
    several = getattr(op.ufunc, "nout", 1) > 1
    op.jvp = tuple(slope and (_spread if several else _scaled)(slope) for slope in slopes)
    op.vjp = tuple(slope and _gathered(slope) for slope in slopes) if several else None
    return op


def set_last_slopes(table: dict[Any, Any]) -> None:
    """For ufuncs that have a derivative only in their last argument."""
    for ufunc, slope in table.items():
        set_slopes(ufunc, *[None] * (ufunc.nin - 1), slope)


def runtime_op(function: Any, *slopes: Any) -> Op:
    return set_slopes(elementwise(f"rt.{function.__name__}", function), *slopes)


def for_reals(slope: Any) -> Any:
    """The slope, refused for complex arguments."""

    def checked(*args):
        if any(np.iscomplexobj(x) for x in args[:-1]):
            unsupported("this derivative is supported only for real arguments.")
        return slope(*args)

    return checked
