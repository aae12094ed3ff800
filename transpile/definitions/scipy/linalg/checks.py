"""SciPy's option `check_finite`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from transpile.definitions.numpy.rearranging import finite
from transpile.ops.registry import defines, static, unsupported


def _checked(value):
    """An array, or the arrays in a pair such as `(c, r)`."""
    if isinstance(value, tuple):
        return tuple([part if isinstance(part, bool) else finite(part) for part in value])
    return None if value is None else finite(value)


def checking(function: Any, *checked: str, register: Any = defines) -> Callable[..., Any]:
    """Define a function that raises for an infinity or a NaN in these arguments.

    The definition itself checks nothing, so others can build on it.
    """

    def decorate(definition: Callable[..., Any]) -> Callable[..., Any]:
        parameters = inspect.signature(definition).parameters.values()
        positional = tuple(p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD)

        @functools.wraps(definition)
        def check_first(*args, **kwargs):
            if len(args) > len(positional):
                unsupported("this call has too many positional arguments.", "Name them.")
            given = dict(**dict(zip(positional, args)), **kwargs)
            if static(given.get("check_finite", True)):
                given.update({name: _checked(given[name]) for name in checked if name in given})
            return definition(**given)

        register(function)(check_first)
        return definition

    return decorate
