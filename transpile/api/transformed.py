"""The object that a transform returns."""

from __future__ import annotations

import contextlib
import copy
import functools
import importlib
import inspect
import operator
import pickle
import sys
import types
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from transpile.cache import dispatch
from transpile.records import value_record

if TYPE_CHECKING:
    from transpile.frontend.machine import Machine
    from transpile.frontend.values import Value

# The public functions that the frontend carries out when transformed code calls them.
DECORATORS: set[Any] = set()


@value_record
class Transform:
    """What to do with a function, and the options. Its `repr` is part of the cache key."""

    suffix: ClassVar[str]  # of the generated function's name
    differentiates: ClassVar[bool] = False

    def stage(
        self, m: Machine, function: Value, args: Sequence[Value], kwargs: dict[str, Value]
    ) -> Value:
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
            if "dask.array" in sys.modules and _is_lazy(self, args, kwargs):
                return importlib.import_module("transpile.api.blocks").run(self, args, kwargs)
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
        name = (
            repr(inner)
            if isinstance(inner, Transformed)
            else getattr(inner, "__name__", repr(inner))
        )
        return f"{self._transform.suffix}({name})"

    def __reduce__(self) -> Any:
        inner = self.__wrapped__
        while isinstance(inner, Transformed):
            inner = inner.__wrapped__
        # A worker may have neither the function's file nor its source.
        travels = isinstance(inner, types.FunctionType) and "cloudpickle" in sys.modules
        if travels:
            with contextlib.suppress(TypeError, pickle.PicklingError):
                return importlib.import_module("transpile.api.shipping").by_value(self)
        if self._has_taken_the_name():
            return self.__qualname__
        return type(self), (self._transform, self.__wrapped__)

    def __deepcopy__(self, memo: dict[int, Any]) -> Transformed:
        inner = copy.deepcopy(self.__wrapped__, memo)
        return self if inner is self.__wrapped__ else type(self)(self._transform, inner)

    def _has_taken_the_name(self) -> bool:
        """Whether it is found where the plain function was defined, as after a decorator."""
        try:
            return operator.attrgetter(self.__qualname__)(sys.modules[self.__module__]) is self
        except (AttributeError, KeyError):
            return False

    def __stage__(self, inputs: Any, step: int) -> Value:
        from transpile.api.staging import Staged

        inputs.observe(inputs.step(step, "attribute", "_transform"), "value")
        return Staged(self._transform, inputs.child(step, "attribute", "__wrapped__"))


def _is_lazy(g: Transformed, args: Any, kwargs: Any) -> bool:
    """Whether the call has Dask arrays, for which there is never a variant."""
    if any(variant.match(g, args, kwargs) is not None for variant in tuple(g._variants)):
        return False
    return bool(importlib.import_module("transpile.api.blocks").applies(g, args, kwargs))


def decorator(public: Any) -> Any:
    """Mark a public function that returns `transformed(...)` of its first argument."""
    DECORATORS.add(public)
    return public


def transformed(transform: Transform, function: Any) -> Any:
    """The transformed function; or, if none is given yet, a decorator."""
    if function is None:
        return functools.partial(Transformed, transform)
    return Transformed(transform, function)
