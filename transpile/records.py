"""Classes that are quick to define and to use.

The compiler is imported during a user's first call. A frozen dataclass takes several times as long
to define as a plain one, and twice as long to construct, so here mypy alone keeps fields unchanged.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, Generic, TypeVar, dataclass_transform

T = TypeVar("T")


def _describe(self: Any) -> str:
    parts = (f"{f.name}={getattr(self, f.name)!r}" for f in fields(self))
    return f"{type(self).__name__}({', '.join(parts)})"


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def mutable_record(cls: type[T]) -> type[T]:
    """A dataclass whose instances are compared by identity."""
    cls.__doc__ = cls.__doc__ or cls.__name__  # or `dataclass` would work one out
    cls.__repr__ = _describe  # type: ignore[method-assign]
    return dataclass(eq=False, repr=False)(cls)


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def record(cls: type[T]) -> type[T]:
    """One whose fields are never assigned."""
    return mutable_record(cls)


def _values(self: Any) -> tuple[Any, ...]:
    return tuple(map(self.__getattribute__, self.__match_args__))


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def value_record(cls: type[T]) -> type[T]:
    """A record that is equal to another with equal fields."""
    kind: Any = cls
    kind.__eq__ = lambda a, b: type(a) is type(b) and _values(a) == _values(b)
    kind.__hash__ = lambda self: hash(_values(self))
    return mutable_record(cls)


class cached(Generic[T]):
    """`functools.cached_property`, without the lock that it takes before Python 3.12."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute, self.name = compute, compute.__name__

    def __get__(self, instance: Any, owner: Any = None) -> T:
        found = self.compute(instance)
        setattr(instance, self.name, found)
        return found
