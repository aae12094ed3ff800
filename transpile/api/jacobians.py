"""`jacfwd`, `jacrev`, `jacobian` and `hessian`."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from transpile.api.derivatives import Argnums, Grad, checked_argnums, named
from transpile.api.memory import Bytes, checked_memory
from transpile.api.transformed import decorator, transformed
from transpile_runtime.sparsity.compression import as_pattern


@dataclass(frozen=True)
class Jacrev(Grad):
    suffix = "jacrev"
    sparse: bool = False
    has_pattern: bool = False
    # The user's pattern is data, so it is no part of the cache key.
    pattern: Any = field(default=None, repr=False, compare=False)

    def describe(self, subject: str, parameters: Sequence[str]) -> str:
        kind = "Hessian" if type(self) is Hessian else "Jacobian"
        kind = f"sparse {kind}" if self.sparse else kind
        return f"{kind} of {subject} with respect to {named(self.argnums, parameters)}"


@dataclass(frozen=True)
class Jacfwd(Jacrev):
    suffix = "jacfwd"


@dataclass(frozen=True)
class Jacobian(Jacrev):
    suffix = "jacobian"


@dataclass(frozen=True)
class Hessian(Jacrev):
    suffix = "hessian"


Function = Callable[..., Any] | None


def _options(
    cls: type[Jacrev], argnums: Argnums, has_aux: bool, sparse: Any, memory: Bytes
) -> Jacrev:
    common = checked_argnums(argnums), bool(has_aux), checked_memory(memory)
    is_flag = sparse is None or isinstance(sparse, bool | np.bool_)
    if is_flag and not sparse:
        return cls(*common)
    if importlib.util.find_spec("scipy") is None:
        raise ImportError("a sparse Jacobian needs SciPy. Run: pip install scipy")
    if isinstance(common[0], tuple):
        raise TypeError(f"a sparse {cls.suffix} is of one argument, but argnums is {argnums!r}")
    return cls(*common, True) if is_flag else cls(*common, True, True, as_pattern(sparse))


@decorator
def jacobian(
    f: Function = None,
    /,
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    sparse: Any = False,
    memory: Bytes = None,
) -> Any:
    """Return a function that gives the Jacobian of `f`, in whichever mode takes fewer passes.

    For each leaf of the result it has a tree like the argument, of arrays whose axes are those of
    the result and then those of the argument.

    With `sparse=True` it is a `scipy.sparse.csr_array` of shape `(result.size, argument.size)`.
    A matrix in place of `True` is the pattern, which is then only tested. `memory`, in bytes or as
    text such as "500MB", bounds what a call holds beyond its arguments and results.
    """
    return transformed(_options(Jacobian, argnums, has_aux, sparse, memory), f)


@decorator
def jacfwd(
    f: Function = None,
    /,
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    sparse: Any = False,
    memory: Bytes = None,
) -> Any:
    """Like `jacobian`, by columns in forward mode. This suits few inputs and many outputs."""
    return transformed(_options(Jacfwd, argnums, has_aux, sparse, memory), f)


@decorator
def jacrev(
    f: Function = None,
    /,
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    sparse: Any = False,
    memory: Bytes = None,
) -> Any:
    """Like `jacobian`, by rows in reverse mode. This suits many inputs and few outputs."""
    return transformed(_options(Jacrev, argnums, has_aux, sparse, memory), f)


@decorator
def hessian(
    f: Function = None,
    /,
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    sparse: Any = False,
    memory: Bytes = None,
) -> Any:
    """Return a function that gives the Jacobian of the Jacobian of `f`. See `jacobian`."""
    return transformed(_options(Hessian, argnums, has_aux, sparse, memory), f)
