"""The object that a transform returns."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from transpile.cache import dispatch

if TYPE_CHECKING:
    from transpile.frontend.machine import Machine
    from transpile.frontend.values import Value

# The public functions that the frontend carries out when transformed code calls them.
DECORATORS: set[Any] = set()


@dataclass(frozen=True)
class Transform:
    """What to do with a function, and the options. Its `repr` is part of the cache key."""

    suffix: ClassVar[str]  # of the generated function's name
    differentiates: ClassVar[bool] = False

    def stage(self, m: Machine, function: Value, args: Sequence[Value], kwargs: dict[str, Value]) -> Value:
        """Write the transformed call into the program, and return its value."""
        raise NotImplementedError

    def describe(self, subject: str, parameters: Sequence[str]) -> str:
        """What the generated function computes, for its docstring. It begins in lower case."""
        raise NotImplementedError

    def signature(self, inner: inspect.Signature) -> inspect.Signature:
        return inner


class Transformed:
    """A function under a transform. The code for each kind of argument is generated at need."""

    __wrapped__: Any
    __name__: str
    __qualname__: str

    def __init__(self, transform: Transform, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"{transform.suffix} takes a function, not {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self._transform = transform
        self._variants = dispatch.variants_of(self)
        self._latest: dispatch.Variant | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        variant = self._latest
        if variant is None or (inputs := variant.match(self, args, kwargs)) is None:
            variant, inputs = dispatch.find(self, args, kwargs)
            self._latest = variant
        try:
            return variant.function(*inputs)
        except Exception as error:
            variant.blame(error)
            raise

    def __get__(self, owner: Any, cls: type | None = None) -> Any:
        return self if owner is None else types.MethodType(self, owner)

    @property
    def __signature__(self) -> inspect.Signature:
        return self._transform.signature(inspect.signature(self.__wrapped__))

    def __repr__(self) -> str:
        inner = self.__wrapped__
        name = repr(inner) if isinstance(inner, Transformed) else getattr(inner, "__name__", repr(inner))
        return f"{self._transform.suffix}({name})"

    def __reduce__(self) -> Any:
        with contextlib.suppress(AttributeError, KeyError):  # used as a decorator, it took the name
            if functools.reduce(getattr, self.__qualname__.split("."), sys.modules[self.__module__]) is self:  # type: ignore[comparison-overlap]
                return self.__qualname__
        return type(self), (self._transform, self.__wrapped__)

    def __stage__(self, inputs: Any, step: int) -> Value:
        from transpile.api.staging import Staged

        inputs.observe(inputs.step(step, "attribute", "_transform"), "value")
        return Staged(self._transform, inputs.child(step, "attribute", "__wrapped__"))


def decorator(public: Any) -> Any:
    """Mark a public function that returns `transformed(...)` of its first argument."""
    DECORATORS.add(public)
    return public


def transformed(transform: Transform, function: Any) -> Any:
    """The transformed function; or, if none is given yet, a decorator."""
    if function is None:
        return functools.partial(Transformed, transform)
    return Transformed(transform, function)
