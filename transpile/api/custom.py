"""`custom_jvp`, `custom_vjp`, `checkpoint` and `stop_gradient`.

The compiler reads this file as it reads a user's, except for the functions marked `@built_in`.
"""

from __future__ import annotations

import contextlib
import functools
import operator
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

Function = Callable[..., Any]
T = TypeVar("T")


class built_in:
    """A function that transformed code replaces by its namesake in `custom_staging`."""

    __built_in__ = True

    def __init__(self, plain: Function) -> None:
        self.plain = plain

    def __call__(self, *args: Any) -> Any:
        return self.plain(*args)

    def call(self, m: Any, args: Any, kwargs: Any) -> Any:
        from transpile.api import custom_staging

        return getattr(custom_staging, self.plain.__name__)(m, *args)


class Wrapper:
    """A function that computes what `__wrapped__` does, and is differentiated in another way."""

    __wrapped__: Function
    __qualname__: str
    _kind: str
    _nondiff: tuple[int, ...]
    _rules: tuple[Function, ...]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return call_wrapper(self, args, kwargs)

    def __get__(self, owner: Any, cls: type | None = None) -> Any:
        return self if owner is None else types.MethodType(self, owner)

    def __repr__(self) -> str:
        return f"{self._kind}({getattr(self.__wrapped__, '__name__', self.__wrapped__)})"

    def __reduce__(self) -> Any:
        with contextlib.suppress(AttributeError, KeyError):  # used as a decorator, it took the name
            found: Any = sys.modules[self.__module__]
            if functools.reduce(getattr, self.__qualname__.split("."), found) is self:
                return self.__qualname__
        return object.__new__, (type(self),), vars(self)

    def __stage__(self, inputs: Any, step: int) -> Any:
        from transpile.api import custom_staging

        return custom_staging.load(inputs, step)


class Checkpoint(Wrapper):
    _kind = "checkpoint"


class CustomJvp(Wrapper):
    _kind = "custom_jvp"

    def defjvp(self, rule: Function) -> Function:
        """Set `rule(*nondiff, primals, tangents)`, which returns `(out, out_tangent)`."""
        if not callable(rule):
            raise TypeError("defjvp takes a function")
        self._rules = (rule,)
        return rule


class CustomVjp(Wrapper):
    _kind = "custom_vjp"

    def defvjp(self, fwd: Function, bwd: Function) -> None:
        """Set the two halves of the rule.

        `fwd(*args)` returns `(out, saved)`. `bwd(*nondiff, saved, cotangent)` returns a tuple with
        a cotangent for each of the other arguments, where `None` stands for zero.
        """
        if not callable(fwd) or not callable(bwd):
            raise TypeError("defvjp takes two functions, fwd and bwd")
        self._rules = (fwd, bwd)


def checked_positions(positions: Any) -> tuple[int, ...]:
    try:
        found = sorted({operator.index(k) for k in positions})
    except TypeError:
        found = [-1]
    if found and found[0] < 0:
        raise TypeError(f"nondiff_argnums must be a tuple of positions from 0, not {positions!r}")
    return tuple(found)


@built_in
def wrap(cls: type[Wrapper], f: Function, nondiff: Sequence[int]) -> Wrapper:
    if not callable(f):
        raise TypeError(f"{cls._kind} takes a function, not {type(f).__name__}")
    made = cls()
    functools.update_wrapper(made, f, updated=())
    made._nondiff, made._rules = checked_positions(nondiff), ()
    return made


@built_in
def call_wrapper(wrapper: Wrapper, args: Any, kwargs: Any) -> Any:
    return wrapper.__wrapped__(*args, **kwargs)


@built_in
def held_constant(x: Any) -> Any:
    return x


@built_in
def open_closure(f: Function, args: tuple[Any, ...]) -> Any:
    """`(g, captured)`, where `g(captured, *args)` is `f(*args)`.

    `g` closes over nothing that varies, and takes only arguments of the same types as `args`.
    """
    return (lambda captured, *given: f(*given)), ()


@built_in
def tentative(f: Callable[[], tuple[Any, ...]]) -> Any:
    """`(arrays, keep)`, where both `arrays` and `keep()` are what one call of `f` returns.

    The derivative goes through `keep()`. Where that is not called, no backward pass runs for `f`.
    """
    arrays = f()
    return arrays, lambda: arrays


def custom_jvp(f: Function | None = None, /, nondiff_argnums: Sequence[int] = ()) -> Any:
    """Return `f`, differentiated in both modes by the rule that is given to its `.defjvp`.

    The arguments at `nondiff_argnums` have no derivative, and are handed to the rule first.
    """
    if f is None:
        return lambda f: wrap(CustomJvp, f, nondiff_argnums)
    return wrap(CustomJvp, f, nondiff_argnums)


def custom_vjp(f: Function | None = None, /, nondiff_argnums: Sequence[int] = ()) -> Any:
    """Return `f`, differentiated in reverse mode by the pair that is given to its `.defvjp`.

    The arguments at `nondiff_argnums` have no derivative, and are handed to `bwd` first.
    """
    if f is None:
        return lambda f: wrap(CustomVjp, f, nondiff_argnums)
    return wrap(CustomVjp, f, nondiff_argnums)


def checkpoint(f: Function | None = None, /) -> Any:
    """Return `f`, whose intermediate values the backward pass recomputes instead of storing.

    A function with side effects runs only once, so its values are stored after all.
    """
    if f is None:
        return checkpoint
    return wrap(Checkpoint, f, ())


def stop_gradient(x: T) -> T:
    """Return the tree `x`, with no derivative."""
    return held_constant(x)
