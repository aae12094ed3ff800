"""A loop that carries a state and stacks its outputs. The compiler reads this as a user's code."""

from collections.abc import Callable
from typing import Any

import numpy as np

from transpile import structure


def scan(
    step: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    *,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Return `(carry, ys)` after `carry, y = step(carry, x)` for each `x` along the first axis.

    `xs` and each `y` may be trees. With `reverse` the steps run backwards, and `ys` stays in the
    order of `xs`. With no steps to take, `step` is tried once on zeros for the shape of `y`.
    """
    leaves, inputs = structure.flatten(xs)
    arrays = [np.asarray(leaf) for leaf in leaves]
    count = _count(arrays, length)
    carry, ys = init, []
    for k in range(count):
        i = count - 1 - k if reverse else k
        carry, y = step(carry, structure.unflatten(inputs, [array[i] for array in arrays]))
        ys.append((i, _copied(y)))  # with the index, the list has a length even if `y` is empty
    return carry, _stacked(ys, reverse, lambda: _trial(step, init, inputs, arrays))


def _count(arrays: Any, length: Any) -> Any:
    for array in arrays:
        if array.ndim == 0:
            raise ValueError("scan goes along the first axis of xs, but a leaf of xs has shape ()")
    if length is None and len(arrays) == 0:
        raise ValueError("scan needs xs or a length")
    count = len(arrays[0]) if length is None else length
    if count < 0:
        raise ValueError(f"the length of a scan cannot be negative, but it is {count}")
    for array in arrays:
        if len(array) != count:
            raise ValueError(f"scan takes {count} steps, but a leaf of xs has shape {array.shape}")
    return count


def _copied(tree: Any) -> Any:
    leaves, found = structure.flatten(tree)
    return structure.unflatten(found, [np.array(leaf)[()] for leaf in leaves])


def _trial(step: Any, init: Any, inputs: Any, arrays: Any) -> Any:
    zeros = [np.zeros(array.shape[1:], array.dtype)[()] for array in arrays]
    with np.errstate(all="ignore"):
        return _copied(step(_copied(init), structure.unflatten(inputs, zeros))[1])


def _stacked(ys: Any, reverse: bool, trial: Callable[[], Any]) -> Any:
    """A list of pairs of an index and a tree, as one tree of arrays."""
    if len(ys) == 0:
        leaves, found = structure.flatten(trial())
        return structure.unflatten(found, [np.zeros((0, *np.shape(a)), a.dtype) for a in leaves])
    leaves, found = structure.flatten(ys[0][1])
    columns = []
    for j in range(len(leaves)):
        column = np.array([structure.flatten_up_to(found, y)[j] for _, y in ys])
        columns.append(column[::-1].copy() if reverse else column)
    return structure.unflatten(found, columns)
