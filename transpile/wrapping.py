"""Functions that wrap others, and what lies under a stack of them."""

from __future__ import annotations

import functools
import inspect
import operator
import sys
import types
from collections.abc import Callable
from typing import Any


class Wrapping:
    """A callable of ours around a user's function. The frontend looks through it."""

    __wrapped__: Callable[..., Any]
    __name__: str
    __qualname__: str

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def __get__(self, owner: object, cls: type | None = None) -> Any:
        return self if owner is None else types.MethodType(self, owner)

    def _cache_key(self) -> str:
        """What it does to the function, as text that means the same in another process."""
        return type(self).__name__

    def _has_taken_the_name(self) -> bool:
        """Whether it is found where the plain function was defined, as after a decorator."""
        try:
            return operator.attrgetter(self.__qualname__)(sys.modules[self.__module__]) is self
        except (AttributeError, KeyError):
            return False


def unwrapped(function: object) -> list[object]:
    """The function and all that it wraps, through wrappers of ours, partials and methods."""
    if isinstance(function, Wrapping):
        return [function, *unwrapped(function.__wrapped__)]
    if isinstance(function, functools.partial):
        return [function, *unwrapped(function.func)]
    if isinstance(function, types.MethodType):
        return [function, *unwrapped(function.__func__)]
    return [function]


def innermost(function: object) -> object:
    return unwrapped(function)[-1]


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """`inspect.signature`, even where an annotation names what only type checkers import."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def parameter_names(function: Callable[..., Any], count: int) -> list[str]:
    """A name for each of so many positional arguments."""
    try:
        params = list(signature_of(function).parameters.values())
    except (TypeError, ValueError):
        params = []
    names = [p.name for p in params if p.kind <= p.POSITIONAL_OR_KEYWORD]
    rest = next((p.name.removesuffix("s") for p in params if p.kind is p.VAR_POSITIONAL), "x")
    return [*names, *[rest] * count][:count]
