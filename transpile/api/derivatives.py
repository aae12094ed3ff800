"""`grad`, `value_and_grad`, `vjp`, `jvp` and `hvp`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from transpile.api.memory import Bytes, Memory, checked_memory
from transpile.api.transformed import Transform, decorator, transformed

Argnums = int | str | tuple[int | str, ...]


def checked_argnums(argnums: Any) -> Argnums:
    several = isinstance(argnums, tuple | list)
    parts = [
        n if isinstance(n, str) or not hasattr(n, "__index__") else n.__index__()
        for n in (argnums if several else [argnums])
    ]
    if not parts or not all(type(n) in (int, str) for n in parts) or isinstance(argnums, bool):
        raise TypeError(
            f"argnums must be an index, a parameter name or a tuple of them, not {argnums!r}"
        )
    return tuple(parts) if several else parts[0]


def named(argnums: Argnums, parameters: Sequence[str]) -> str:
    """The differentiated arguments, in words."""
    names = [
        n
        if isinstance(n, str)
        else parameters[n]
        if -len(parameters) <= n < len(parameters)
        else f"argument {n}"
        for n in (argnums if isinstance(argnums, tuple) else (argnums,))
    ]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


@dataclass(frozen=True)
class Derivative(Transform):
    differentiates = True


@dataclass(frozen=True)
class Grad(Derivative):
    suffix = "grad"
    argnums: Argnums
    has_aux: bool
    memory: Memory | None = None

    def describe(self, subject: str, parameters: Sequence[str]) -> str:
        return f"gradient of {subject} with respect to {named(self.argnums, parameters)}"


@dataclass(frozen=True)
class ValueAndGrad(Grad):
    suffix = "value_and_grad"

    def describe(self, subject: str, parameters: Sequence[str]) -> str:
        return f"value and {super().describe(subject, parameters)}"


@dataclass(frozen=True)
class Vjp(Derivative):
    suffix = "vjp"
    has_aux: bool
    memory: Memory | None = None

    def describe(self, subject: str, parameters: Sequence[str]) -> str:
        return f"value and pullback of {subject}"


@dataclass(frozen=True)
class Jvp(Derivative):
    suffix = "jvp"
    has_aux: bool

    def describe(self, subject: str, parameters: Sequence[str]) -> str:
        return f"value and directional derivative of {subject}"

    def signature(self, inner: inspect.Signature) -> inspect.Signature:
        kind = inspect.Parameter.POSITIONAL_ONLY
        return inspect.Signature(
            [inspect.Parameter(name, kind) for name in ("primals", "tangents")]
        )


@dataclass(frozen=True)
class Hvp(Derivative):
    suffix = "hvp"
    argnums: Argnums
    memory: Memory | None = None

    def describe(self, subject: str, parameters: Sequence[str]) -> str:
        return f"Hessian of {subject} with respect to {named(self.argnums, parameters)}, times v"

    def vector_name(self, inner: inspect.Signature) -> str:
        names = ("v", "vector", "direction", "hvp_vector")
        return next(name for name in names if name not in inner.parameters)

    def place(self, inner: inspect.Signature) -> int:
        """Where `v` stands among the arguments."""
        names = list(inner.parameters)
        chosen = self.argnums if isinstance(self.argnums, tuple) else (self.argnums,)
        if unknown := [n for n in chosen if isinstance(n, str) and n not in names]:
            raise TypeError(
                f"argnums names {unknown[0]!r}, but the parameters are {', '.join(names)}"
            )
        return 1 + max(
            names.index(n) if isinstance(n, str) else n if n >= 0 else n + len(names)
            for n in chosen
        )

    def signature(self, inner: inspect.Signature) -> inspect.Signature:
        params, at = list(inner.parameters.values()), self.place(inner)
        if at > len(params) or params[at - 1].kind is params[at - 1].VAR_POSITIONAL:
            return inner
        name = self.vector_name(inner)
        params.insert(at, params[at - 1].replace(name=name, annotation=inspect.Parameter.empty))
        return inspect.Signature(params)


@decorator
def grad(
    f: Callable[..., Any] | None = None,
    /,
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    memory: Bytes = None,
) -> Any:
    """Return a function that gives the gradient of `f`, whose result must be a real scalar.

    `argnums` is an index, a parameter name, or a tuple of either. With `has_aux`, `f` returns
    `(value, aux)`, and the gradient function `(gradient, aux)`.

    `memory`, in bytes or as text such as "500MB", bounds what a call holds beyond its arguments and
    results. Loops are then recomputed from checkpoints, as little as the bound allows.
    """
    return transformed(Grad(checked_argnums(argnums), bool(has_aux), checked_memory(memory)), f)


@decorator
def value_and_grad(
    f: Callable[..., Any] | None = None,
    /,
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    memory: Bytes = None,
) -> Any:
    """Like `grad`, but the function returns `(value, gradient)` or `((value, aux), gradient)`."""
    return transformed(
        ValueAndGrad(checked_argnums(argnums), bool(has_aux), checked_memory(memory)), f
    )


@decorator
def hvp(
    f: Callable[..., Any] | None = None, /, argnums: Argnums = 0, *, memory: Bytes = None
) -> Any:
    """Return a function that gives the Hessian of `f` times a vector `v`.

    It takes `f`'s arguments, with `v` after the last differentiated one: `(x, v, *args)`.
    """
    return transformed(Hvp(checked_argnums(argnums), checked_memory(memory)), f)


@decorator
def jvp_of(f: Callable[..., Any] | None = None, /, has_aux: bool = False) -> Any:
    return transformed(Jvp(bool(has_aux)), f)


@decorator
def vjp_of(
    f: Callable[..., Any] | None = None, /, has_aux: bool = False, memory: Bytes = None
) -> Any:
    return transformed(Vjp(bool(has_aux), checked_memory(memory)), f)


def jvp(
    f: Callable[..., Any] | None = None,
    /,
    primals: Any = None,
    tangents: Any = None,
    *,
    has_aux: bool = False,
) -> Any:
    """Return `f(*primals)` and its derivative along `tangents`, and then `aux` if `has_aux`.

    A tangent of `None` holds that argument constant. With `f` alone, return the transformed
    function of `(primals, tangents)`.
    """
    function = jvp_of(f, has_aux)
    if primals is None and tangents is None:
        return function
    return function(*paired(primals, tangents))


def paired(primals: Any, tangents: Any) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    if not isinstance(primals, (tuple, list)) or not isinstance(tangents, (tuple, list)):
        raise TypeError(
            "jvp takes a tuple of primals and a tuple of tangents, as in jvp(f, (x,), (v,))"
        )
    if len(primals) != len(tangents):
        raise TypeError(f"jvp got {len(primals)} primals but {len(tangents)} tangents")
    return tuple(primals), tuple(tangents)


def vjp(
    f: Callable[..., Any] | None = None,
    /,
    *primals: Any,
    has_aux: bool = False,
    memory: Bytes = None,
) -> Any:
    """Return `f(*primals)` and its pullback, and then `aux` if `has_aux`.

    `pullback(cotangent)` gives a tuple with a cotangent for each primal. It can be called many
    times, and later writes to the primals or to the result do not affect it. With `f` alone,
    return the transformed function of `*primals`.
    """
    function = vjp_of(f, has_aux, memory)
    return function(*primals) if len(primals) else function
