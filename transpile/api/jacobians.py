"""`jacfwd`, `jacrev`, `jacobian` and `hessian`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from transpile.api.derivatives import Argnums, Grad, checked_argnums, named
from transpile.api.transformed import decorator, transformed
from transpile.records import value_record


@value_record
class Jacrev(Grad):
    suffix = "jacrev"

    def stage(self, m: Any, function: Any, args: Any, kwargs: Any) -> Any:
        from transpile.api import bases

        return getattr(bases, self.suffix)(m, self, function, args, kwargs)

    def describe(self, subject: str, parameters: Sequence[str]) -> str:
        kind = "Hessian" if self.suffix == "hessian" else "Jacobian"
        return f"{kind} of {subject} with respect to {named(self.argnums, parameters)}"


@value_record
class Jacfwd(Jacrev):
    suffix = "jacfwd"


@value_record
class Hessian(Jacrev):
    suffix = "hessian"


Function = Callable[..., Any] | None


@decorator
def jacfwd(f: Function = None, /, argnums: Argnums = 0, *, has_aux: bool = False) -> Any:
    """Return a function that gives the Jacobian of `f`, with all columns in one forward pass.

    For each leaf of the result it has a tree like the argument, of arrays whose axes are those of
    the result and then those of the argument. This suits few inputs and many outputs.
    """
    return transformed(Jacfwd(checked_argnums(argnums), bool(has_aux)), f)


@decorator
def jacrev(f: Function = None, /, argnums: Argnums = 0, *, has_aux: bool = False) -> Any:
    """Like `jacfwd`, with all rows in one backward pass. This suits many inputs and few outputs."""
    return transformed(Jacrev(checked_argnums(argnums), bool(has_aux)), f)


@decorator
def jacobian(f: Function = None, /, argnums: Argnums = 0, *, has_aux: bool = False) -> Any:
    """The same as `jacrev`."""
    return transformed(Jacrev(checked_argnums(argnums), bool(has_aux)), f)


@decorator
def hessian(f: Function = None, /, argnums: Argnums = 0, *, has_aux: bool = False) -> Any:
    """Return a function that gives the Jacobian of the Jacobian of `f`."""
    return transformed(Hessian(checked_argnums(argnums), bool(has_aux)), f)
