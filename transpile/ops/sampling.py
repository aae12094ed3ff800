"""Finding the dtype and rank of a result by calling the function on tiny examples."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from transpile.ir import Array, ListOf, Type, Var
from transpile.ir.nodes import map_variables, variables
from transpile.ir.types import ANY_ARRAY, type_of_constant

# (size, integer, scale) of the examples. The last suits a function of fractions.
ATTEMPTS = (2, 1, 1), (3, 2, 1), (1, 0, 1), (4, 4, 1), (2, 2, 0.25)


def is_known(kind: Type) -> bool:
    if isinstance(kind, ListOf):
        return is_known(kind.item)
    return isinstance(kind, Array) and kind.dtype is not None and kind.rank is not None


def example(kind: Type, size: int = 1, integer: int = 1, scale: float = 1) -> Any:
    """A value of the type. Matrices are positive definite, and vectors increase."""
    if isinstance(kind, ListOf):
        return [example(kind.item, size, integer, scale) for _ in range(size)]
    assert isinstance(kind, Array) and kind.rank is not None
    value = np.full((size,) * kind.rank, integer if kind.kind == "i" else 1, kind.dtype)
    if kind.rank and kind.kind in "fc":
        value += (np.eye(size) if kind.rank > 1 else np.arange(size)).astype(value.dtype)
    if kind.kind in "fc":
        value *= value.dtype.type(scale)
    return value.item() if kind.weak else value[()]


def samples(function: Callable[..., Any], args: Any, kwargs: Any) -> Iterator[Any]:
    """What the function returns for several examples of the operands. Raises if none will do."""
    failures = []
    for attempt in ATTEMPTS:

        def make(v: Var, attempt: Any = attempt) -> Any:
            return example(v.type, *attempt)

        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                out = function(*map_variables(make, args), **map_variables(make, dict(kwargs)))
        except Exception as failure:
            failures.append(failure)
        else:
            yield out
    if len(failures) == len(ATTEMPTS):
        raise failures[-1]


def sample(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    return next(samples(function, args, kwargs))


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


def with_valid_parameters(draw: Callable[..., Any]) -> Callable[..., Any]:
    """A generator's method that takes stand-ins where its parameters must agree with each other."""

    def between(low: Any = 0.0, high: Any = None, *args: Any, **kwargs: Any) -> Any:
        if high is None:
            return draw(low, *((None, *args) if args else ()), **kwargs)
        return draw(0 * low, 1 + 0 * high, *args, **kwargs)

    def choice(
        a: Any, size: Any = None, replace: Any = True, p: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        return draw(a, size, True, None, *args, **kwargs)

    wrappers: dict[str, Callable[..., Any]] = {
        "integers": between,
        "uniform": between,
        "choice": choice,
    }
    return wrappers.get(draw.__name__, draw)
