"""Moving the user's Python objects into and out of generated code."""

from __future__ import annotations

from typing import Any

import numpy as np


def instance(cls: Any, /, **fields: Any) -> Any:
    """An object with these attributes. Its `__init__` does not run."""
    made = object.__new__(cls)
    for name, value in fields.items():
        object.__setattr__(made, name, value)
    return made


def unpack(items: Any, count: int) -> Any:
    """`items`, after checking that an assignment to `count` names would take them."""
    if len(items) > count:
        raise ValueError(f"too many values to unpack (expected {count})")
    if len(items) < count:
        raise ValueError(f"not enough values to unpack (expected {count}, got {len(items)})")
    return items


def as_array(x: Any) -> Any:
    """A value from unknown code, as arithmetic uses it. Later changes to `x` do not reach it."""
    if isinstance(x, bool | int | float | complex | np.generic):
        return x
    if type(x) not in (np.ndarray, list, tuple, range, np.memmap):
        if not hasattr(x, "__array__") or isinstance(x, np.ndarray):
            raise TypeError(
                f"a {type(x).__name__} cannot be used in differentiated or batched arithmetic; "
                "convert it with np.asarray first"
            )
    return np.array(x)


def expect(x: Any, dtype: Any, rank: int) -> Any:
    """A snapshot of an array that unknown code can reach, which must have kept its type."""
    if np.ndim(x) != rank or np.result_type(x) != dtype:
        raise TypeError(
            f"a value changed from {np.dtype(dtype)} of rank {rank} to {np.result_type(x)} of rank "
            f"{np.ndim(x)} while the transformed function was running"
        )
    return x.copy() if isinstance(x, np.ndarray) else x
