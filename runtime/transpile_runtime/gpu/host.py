"""Copies between the device and the host, and NumPy's and SciPy's own functions on such copies."""

from __future__ import annotations

import pkgutil
from typing import Any

import cupy as cp
import numpy as np


def to_host(x: Any) -> Any:
    if type(x) in (tuple, list):
        return type(x)(map(to_host, x))
    return x.get()[()] if isinstance(x, cp.ndarray) else x


def _back(x: Any) -> Any:
    if isinstance(x, tuple | list):
        parts = [_back(part) for part in x]
        return type(x)(*parts) if hasattr(x, "_fields") else type(x)(parts)
    if isinstance(x, dict):
        return {key: _back(part) for key, part in x.items()}
    return cp.asarray(x) if isinstance(x, np.ndarray | np.generic) else x


def on_host(dotted: str) -> Any:
    """The named function, taking and giving device arrays. Other objects stay as they are."""

    def call(*args: Any, **kwargs: Any) -> Any:
        function = pkgutil.resolve_name(dotted)
        return _back(function(*to_host(args), **{key: to_host(x) for key, x in kwargs.items()}))

    return call


def has_empty(x: Any) -> bool:
    if isinstance(x, tuple | list):
        return any(map(has_empty, x))
    return isinstance(x, cp.ndarray) and not x.size


def unless_empty(dotted: str, function: Any) -> Any:
    """`function`, but the host finds the result for an empty operand.

    cuBLAS and cuSOLVER refuse a size of 0, and some of CuPy's kernels then write out of bounds.
    """
    fallback = on_host(dotted)

    def call(*args: Any, **kwargs: Any) -> Any:
        return (fallback if has_empty((*args, *kwargs.values())) else function)(*args, **kwargs)

    return call
