"""Classes with fields, like dataclasses, but quicker to define and to copy.

Defining a dataclass takes over half a millisecond, which a user waits for in the import or in the
first call. A record gets its `__init__` only when it is first called. Nothing but mypy keeps the
fields of a frozen one unchanged.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import MISSING, Field, field
from typing import Any, Generic, TypeVar, dataclass_transform

T = TypeVar("T")


def values_of(self: Any) -> tuple[Any, ...]:
    return tuple([getattr(self, name) for name in self.__match_args__])


def replace(original: T, /, **changes: Any) -> T:
    """A copy of a record or a dataclass, with some other values."""
    names = original.__match_args__  # type: ignore[attr-defined]
    return type(original)(*[changes.pop(n, getattr(original, n)) for n in names], **changes)


def _write_init(cls: Any) -> Callable[..., None]:
    parameters, lines, scope = ["self"], ["pass"], {"MISSING": MISSING}
    for name in cls.__match_args__:
        default = scope[f"default_{name}"] = getattr(cls, name, MISSING)
        if isinstance(default, Field):
            parameters.append(f"{name}=MISSING")
            lines.append(f"if {name} is MISSING: {name} = default_{name}.default_factory()")
        else:
            parameters.append(name if default is MISSING else f"{name}=default_{name}")
        lines.append(f"self.{name} = {name}")
    lines += ["self.__post_init__()"] * hasattr(cls, "__post_init__")
    exec("\n ".join([f"def __init__({', '.join(parameters)}):", *lines]), scope)
    return scope["__init__"]  # type: ignore[return-value]


def _first_init(self: Any, /, *args: Any, **kwargs: Any) -> None:
    type(self).__init__ = _write_init(type(self))
    self.__init__(*args, **kwargs)


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def mutable_record(cls: type[T]) -> type[T]:
    """Instances are compared by identity. Of `field`, only `default_factory` counts."""
    kind: Any = cls
    own = [name for name, hint in cls.__annotations__.items() if "ClassVar" not in str(hint)]
    setattr(cls, "__match_args__", (*getattr(cls, "__match_args__", ()), *own))  # noqa: B010
    kind.__init__ = _first_init
    if "__repr__" not in vars(cls):
        kind.__repr__ = lambda self: f"{type(self).__name__}{values_of(self)!r}"
    return cls


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def record(cls: type[T]) -> type[T]:
    """One whose fields are never assigned."""
    return mutable_record(cls)


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def value_record(cls: type[T]) -> type[T]:
    """A record that is equal to another with equal fields."""
    kind: Any = cls
    kind.__eq__ = lambda a, b: type(a) is type(b) and values_of(a) == values_of(b)
    kind.__hash__ = lambda self: hash(values_of(self))
    return mutable_record(cls)


class cached(Generic[T]):
    """`functools.cached_property`, without the lock that it takes before Python 3.12."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute, self.name = compute, compute.__name__

    def __get__(self, instance: Any, owner: Any = None) -> T:
        found = self.compute(instance)
        setattr(instance, self.name, found)
        return found
