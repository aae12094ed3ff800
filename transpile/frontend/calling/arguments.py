"""Fitting a call of a library's function to a definition that has fewer parameters."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence

from transpile.frontend.state.values import Keywords, Value, same_constant

P = inspect.Parameter


@functools.cache
def _parameters(function: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except (TypeError, ValueError):  # it is compiled, and does not say
        return {}


def _positional(function: Callable[..., object]) -> list[str]:
    return [p.name for p in _parameters(function).values() if p.kind <= P.POSITIONAL_OR_KEYWORD]


def normalised(
    function: Callable[..., object],
    definition: Callable[..., object],
    args: Sequence[Value],
    kwargs: Keywords,
) -> tuple[list[Value], Keywords]:
    """The same call, with names for the arguments that the definition takes by no position.

    Those that it lacks are left out if they are the library's defaults.
    """
    theirs, ours = _parameters(function), _parameters(definition)
    count = len(_positional(definition))
    surplus = dict(zip(_positional(function)[count:], args[count:]))
    is_starred = any(p.kind is P.VAR_POSITIONAL for p in ours.values())
    if surplus and not is_starred and len(surplus) == len(args) - count:
        if surplus.keys().isdisjoint(kwargs):
            args, kwargs = args[:count], surplus | kwargs
    return list(args), {
        name: value
        for name, value in kwargs.items()
        if name in ours or name not in theirs or not same_constant(value, theirs[name].default)
    }


def is_filter(function: object) -> bool:
    return str(getattr(function, "__module__", "")).startswith("scipy.ndimage")
