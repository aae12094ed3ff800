"""Finding the dtype and rank of a result by calling the function on tiny stand-ins."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from transpile.ir import Array, ListOf, Type, Var
from transpile.ir.nodes import map_variables, variables
from transpile.ir.types import ANY_ARRAY, type_of_constant


def is_known(kind: Type) -> bool:
    if isinstance(kind, ListOf):
        return is_known(kind.item)
    return isinstance(kind, Array) and kind.dtype is not None and kind.rank is not None


def stand_in(kind: Type, size: int = 1, integer: int = 1) -> Any:
    """A value of the type. Matrices are positive definite, and vectors increase."""
    if isinstance(kind, ListOf):
        return [stand_in(kind.item, size, integer) for _ in range(size)]
    assert isinstance(kind, Array) and kind.rank is not None
    value = np.full((size,) * kind.rank, integer if kind.kind == "i" else 1, kind.dtype)
    if kind.rank and kind.kind in "fc":
        value += (np.eye(size) if kind.rank > 1 else np.arange(size)).astype(value.dtype)
    return value.item() if kind.weak else value[()]


def sample(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """What the function returns for stand-ins of the operands. Raises if none will do."""
    attempts = [(2, 1), (3, 2), (1, 0), (4, 4)]
    while True:
        size, integer = attempts.pop(0)

        def make(v: Var, size: int = size, integer: int = integer) -> Any:
            return stand_in(v.type, size, integer)

        try:
            with np.errstate(all="ignore"), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return function(*map_variables(make, args), **map_variables(make, dict(kwargs)))
        except Exception:
            if not attempts:
                raise


def sampled(function: Callable[..., Any], results: int | None = None) -> Callable[..., Any]:
    """An `infer` rule for a function whose result's rank does not depend on sizes."""

    def infer(*args: Any, **kwargs: Any) -> Any:
        if not all(is_known(v.type) for v in variables((args, kwargs))):
            return ANY_ARRAY if results is None else (ANY_ARRAY,) * results
        out = sample(function, args, kwargs)
        return (
            tuple(map(type_of_constant, out)) if isinstance(out, tuple) else type_of_constant(out)
        )

    return infer
