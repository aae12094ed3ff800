"""The object that a transform returns."""

from __future__ import annotations

import contextlib
import copy
import functools
import importlib
import inspect
import pickle
import sys
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from transpile import structure
from transpile.cache import dispatch
from transpile.errors import ChangeError, Problem, TranspileError
from transpile.wrapping import Wrapping, signature_of, unwrapped
from transpile_runtime import Changed, Ragged, Refused

# The public functions that the frontend carries out when transformed code calls them.
DECORATORS: set[Any] = set()


@dataclass(frozen=True)
class Transform:
    """What to do with a function, and the options. Its `repr` is part of the cache key.

    `staging/table.py` has the function that carries out each subclass.
    """

    suffix: ClassVar[str]  # of the generated function's name
    differentiates: ClassVar[bool] = False

    def describe(self, subject: str, parameters: Sequence[str]) -> str:
        """What the generated function computes, for its docstring. It begins in lower case."""
        raise NotImplementedError

    def signature(self, inner: inspect.Signature) -> inspect.Signature:
        return inner


@dataclass(frozen=True)
class Inlined(Transform):
    """The function as it is, in one piece. A masked function has no generated code otherwise."""

    suffix = "inlined"

    def describe(self, subject: str, parameters: Sequence[str]) -> str:
        return f"{subject}, with its helpers written in"


@dataclass(frozen=True)
class Repair(Inlined):
    """After code that puts off its writes has raised: the same again, with those and no output."""

    suffix = "repair"

    def describe(self, subject: str, parameters: Sequence[str]) -> str:
        return f"the writes of {subject}, up to its exception"


class Transformed(Wrapping):
    """A function under a transform. The code for each kind of argument is generated at need."""

    __wrapped__: Any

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
                return compiler().blocks().run(self, args, kwargs)
            variant, inputs = variant_for(self, args, kwargs)
            self._latest = variant
        try:
            return variant.function(*inputs)
        except Exception as error:
            if variant.entry.meta["replays"]:
                is_quiet = not isinstance(error, FloatingPointError | Warning)  # to stop there too
                with (
                    contextlib.suppress(Exception),
                    np.errstate(all="ignore" if is_quiet else None),
                ):
                    plain = self.__wrapped__ if self._transform.suffix == "jit" else self
                    Transformed(Repair(), plain)(*args, **kwargs)
            origin = variant.blame(error)
            if isinstance(error, Refused):
                kind = ChangeError if isinstance(error, Changed) else TranspileError
                raise kind(Problem(origin, *error.args)) from None
            raise

    @property
    def __signature__(self) -> inspect.Signature:
        return self._transform.signature(signature_of(self.__wrapped__))

    def __repr__(self) -> str:
        inner = self.__wrapped__
        name = (
            repr(inner)
            if isinstance(inner, Transformed)
            else getattr(inner, "__name__", repr(inner))
        )
        return f"{self._transform.suffix}({name})"

    def _repr_html_(self) -> str | None:
        """In a notebook: the code of the latest call, if there has been one."""
        from transpile.api.listing import Source

        return Source.of(self._latest.entry)._repr_html_() if self._latest else None

    def __reduce__(self) -> Any:
        # A worker may have neither the function's file nor its source.
        *layers, inner = unwrapped(self)
        is_bound = any(isinstance(layer, types.MethodType) for layer in layers)
        travels = isinstance(inner, types.FunctionType) and not is_bound
        if travels and "cloudpickle" in sys.modules:
            with contextlib.suppress(TypeError, pickle.PicklingError):
                return importlib.import_module("transpile.api.shipping").by_value(self)
        if self._has_taken_the_name():
            return self.__qualname__
        return type(self), (self._transform, self.__wrapped__)

    def __deepcopy__(self, memo: dict[int, Any]) -> Transformed:
        inner = copy.deepcopy(self.__wrapped__, memo)
        return self if inner is self.__wrapped__ else type(self)(self._transform, inner)

    def _cache_key(self) -> str:
        return repr(self._transform)


def compiler() -> types.ModuleType:
    """`transpile.driver`. This is the one import against the order of the layers.

    It waits until code has to be generated, so that a cache hit never loads the compiler.
    """
    from transpile import driver

    return driver


def variant_for(g: Transformed, args: Any, kwargs: Any) -> tuple[dispatch.Variant, Any]:
    """The code for a call, and the arguments for its function."""
    return dispatch.find(g, args, kwargs, lambda: _generate(g, args, kwargs))


def _generate(g: Transformed, args: Any, kwargs: Any) -> dispatch.Program:
    import logging

    from transpile.guards import wording
    from transpile_runtime import progress

    if g._variants and progress.log.isEnabledFor(logging.INFO):
        miss = wording.first_miss(g._variants[0].entry.meta, g, args, kwargs)
        progress.log.info("%r needs other code than last time: %s", g, miss)
    with progress.step(f"generating code for {g!r}"):
        return compiler().generate(g, args, kwargs)


def _is_lazy(g: Transformed, args: Any, kwargs: Any) -> bool:
    """Whether the call has Dask arrays, for which there is never a variant."""
    if any(variant.match(g, args, kwargs) is not None for variant in tuple(g._variants)):
        return False
    return _has_dask((args, kwargs), set()) and compiler().blocks().applies(g)


def _has_dask(tree: object, seen: set[int]) -> bool:
    level = None if id(tree) in seen or isinstance(tree, Ragged) else structure.children(tree)
    if level is None:
        return isinstance(tree, sys.modules["dask.array"].Array)
    seen.add(id(tree))
    return any(_has_dask(child, seen) for child in level[0])


def decorator(public: Any) -> Any:
    """Mark a public function that returns `transformed(...)` of its first argument."""
    DECORATORS.add(public)
    return public


def transformed(transform: Transform, function: Any) -> Any:
    """The transformed function; or, if none is given yet, a decorator."""
    if function is None:
        return functools.partial(Transformed, transform)
    return Transformed(transform, function)
