"""`to_jax` and `to_torch`. Each imports its framework only when it is called."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]


def _require(framework: str, f: object) -> None:
    if not callable(f):
        raise TypeError(f"to_{framework} takes a function, not {type(f).__name__}")
    if importlib.util.find_spec(framework) is None:
        raise ImportError(
            f"tp.to_{framework} needs the extra `{framework}`: pip install {framework}"
        )


def _like(f: Function, call: Function) -> Function:
    @functools.wraps(f, updated=())
    def bridged(*args: Any, **kwargs: Any) -> Any:
        return call(f, args, kwargs)

    return bridged


def to_jax(f: Function, /) -> Function:
    """Return `f` as a function of JAX arrays, which JAX differentiates, batches and jits.

    `f` must be pure. It runs on the host, and its derivatives are generated from its source.
    """
    _require("jax", f)
    from transpile.bridges.jax_primitive import call

    return _like(f, call)


def to_torch(f: Function, /) -> Function:
    """Return `f` as a function of tensors, which PyTorch differentiates and batches.

    `f` runs on the host, and its derivatives are generated from its source.
    """
    _require("torch", f)
    from transpile.bridges.torch_function import call

    return _like(f, call)
