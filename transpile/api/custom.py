"""`custom_jvp`, `custom_vjp`, `checkpoint` and `stop_gradient`.

The compiler reads this file as it reads a user's, except for the functions that
`staging/custom.py` registers as intrinsics. Their bodies say what they mean in plain Python.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from transpile import tree
from transpile.wrapping import Wrapping

Function = Callable[..., Any]
T = TypeVar("T")


class Wrapper(Wrapping):
    """A function that computes what `__wrapped__` does, and is differentiated in another way."""

    _kind: str
    _nondiff: tuple[int, ...]
    _rules: tuple[Function, ...]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return call_wrapper(self, args, kwargs)

    def __repr__(self) -> str:
        return f"{self._kind}({getattr(self.__wrapped__, '__name__', self.__wrapped__)})"

    def __reduce__(self) -> Any:
        if self._has_taken_the_name():
            return self.__qualname__
        return object.__new__, (type(self),), vars(self)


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


def wrap(cls: type[Wrapper], f: Function, nondiff: Sequence[int]) -> Wrapper:
    if not callable(f):
        raise TypeError(f"{cls._kind} takes a function, not {type(f).__name__}")
    made = cls()
    functools.update_wrapper(made, f, updated=())
    made._nondiff, made._rules = checked_positions(nondiff), ()
    return made


def call_wrapper(wrapper: Wrapper, args: Any, kwargs: Any) -> Any:
    return wrapper.__wrapped__(*args, **kwargs)


def held_constant(x: Any) -> Any:
    """The containers are new, as they must be under a derivative."""
    return tree.map(lambda leaf: leaf, x)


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

    Its side effects happen once: the second run leaves them out, and repeats its random draws.
    """
    if f is None:
        return checkpoint
    return wrap(Checkpoint, f, ())


def stop_gradient(x: T) -> T:
    """Return the tree `x`, with no derivative."""
    return held_constant(x)
