"""Work on the leaves of nested tuples, lists, dicts, namedtuples and dataclasses.

None is a tree with no leaves, and dicts keep their order.
"""

# The compiler reads `map`, `leaves` and `ravel` as it reads a user's code. It has only `flatten`,
# `flatten_up_to` and `unflatten` built in.

from collections.abc import Callable
from typing import Any

import numpy as np

from transpile.structure import (
    BUILT_IN,
    REGISTRY,
    Flatten,
    Unflatten,
    flatten,
    flatten_up_to,
    unflatten,
)

__all__ = ["flatten", "leaves", "map", "ravel", "register", "unflatten"]


def map(f: Callable[..., Any], tree: Any, *rest: Any) -> Any:
    """Return `tree` with each leaf replaced by `f(leaf, *the same part of each other tree)`."""
    items, structure = flatten(tree)
    others = [flatten_up_to(structure, other) for other in rest]
    return unflatten(structure, [f(*row) for row in zip(items, *others)])


def leaves(tree: Any) -> list[Any]:
    """Return the leaves of `tree` in order."""
    return flatten(tree)[0]


def ravel(tree: Any) -> tuple[Any, Callable[[Any], Any]]:
    """Return all the numbers of `tree` as one vector, and the function that undoes this.

    `unravel(vector)` gives new arrays. If the leaves differ in dtype, each gets its own back;
    otherwise they take the vector's.
    """
    items, structure = flatten(tree)
    pieces = [np.ravel(item) for item in items]
    shapes = [np.shape(item) for item in items]
    sizes = [piece.size for piece in pieces]
    dtypes = [piece.dtype for piece in pieces]
    total = sum(sizes)
    mixed = False
    for dtype in dtypes:
        if dtype.kind in "OSU":
            raise TypeError("tree.ravel needs a tree whose leaves are all numbers or arrays")
        mixed = mixed or dtype != dtypes[0]

    def unravel(vector: Any) -> Any:
        if np.shape(vector) != (total,):
            raise ValueError(f"unravel takes a vector of shape ({total},), not {np.shape(vector)}")
        parts = []
        start = 0
        for shape, size, dtype in zip(shapes, sizes, dtypes):
            part = np.reshape(vector[start : start + size], shape)
            if not mixed:
                parts.append(part.copy())
            elif dtype.kind == "c":
                parts.append(part.astype(dtype))
            else:
                parts.append(np.real(part).astype(dtype))
            start = start + size
        return unflatten(structure, parts)

    if len(pieces) == 0:
        return np.zeros(0), unravel
    return np.concatenate(pieces), unravel


def register(cls: type, flatten: Flatten, unflatten: Unflatten) -> None:
    """Make the instances of `cls` trees.

    `flatten(node)` returns `(children, aux)`, where `aux` is hashable and holds whatever else
    `unflatten(aux, children)` needs to make the node again.
    """
    if not isinstance(cls, type):
        raise TypeError(f"tree.register takes a class, not {cls!r:.80}")
    if not (callable(flatten) and callable(unflatten)):
        raise TypeError("tree.register(cls, flatten, unflatten) takes a class and two functions")
    if cls in BUILT_IN or cls in REGISTRY:
        raise ValueError(f"{cls.__name__} is already registered as a tree")
    REGISTRY[cls] = (flatten, unflatten)
