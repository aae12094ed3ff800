"""Immutable classes that are quick to define and to construct.

The compiler is imported during a user's first call. A frozen dataclass takes several times as long
to define as a plain one, and twice as long to construct, so here mypy alone keeps fields unchanged.
"""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


def _describe(self: Any) -> str:
    parts = (f"{f.name}={getattr(self, f.name)!r}" for f in fields(self))
    return f"{type(self).__name__}({', '.join(parts)})"


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def record(cls: type[T]) -> type[T]:
    """A dataclass whose fields are never assigned, and whose instances are compared by identity."""
    cls.__doc__ = cls.__doc__ or cls.__name__  # or `dataclass` would work one out
    cls.__repr__ = _describe  # type: ignore[method-assign]
    return dataclass(eq=False, repr=False)(cls)
