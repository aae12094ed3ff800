"""Tables that depend on no data, such as windows and quadrature rules, kept between calls."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

LARGEST = 1 << 23  # bytes


def tabulated(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """The call of a pure function on numbers, which gives an array or a tuple of them."""
    table = _kept(function, *args, **kwargs)
    if table is None:
        return function(*args, **kwargs)
    return tuple(part.copy() for part in table) if isinstance(table, tuple) else table.copy()


@functools.lru_cache(maxsize=16, typed=True)
def _kept(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    table = function(*args, **kwargs)
    parts = table if isinstance(table, tuple) else (table,)
    return table if sum(part.nbytes for part in parts) <= LARGEST else None
