"""Batches whose examples take different paths.

A *batch* is an array, a `Ragged`, a `Lists`, or a list with an item for each example. *Lanes* are
indices into one.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from transpile_runtime.batch.lists import Lists, fitted, snapshot
from transpile_runtime.batch.ragged_rows import spans
from transpile_runtime.ragged import Ragged


def schedule(trips: Any) -> list[Any]:
    """For each iteration of a loop, the examples that have more trips than that to make."""
    live = np.flatnonzero(trips > 0)
    left = trips[live]
    plan: list[Any] = []
    while len(live):
        plan += [live] * (int(left.min()) - len(plan))
        going = left > len(plan)
        live, left = live[going], left[going]
    return plan


def take(batch: Any, lanes: Any) -> Any:
    """The batch of these examples."""
    if isinstance(batch, list | tuple):
        return [batch[lane] for lane in lanes.tolist()]
    return batch.take(lanes) if isinstance(batch, Lists) else batch[lanes]


def put(batch: Any, lanes: Any, part: Any, fresh: bool = False) -> Any:
    """The batch, with `part` for these examples. If `fresh`, the others hold nothing yet."""
    if isinstance(batch, np.ndarray):
        if batch.shape[1:] != part.shape[1:]:
            if fresh or len(lanes) == len(batch):
                batch = np.zeros((len(batch), *part.shape[1:]), batch.dtype)
            batch, part = fitted(batch, part)
        batch[lanes] = part
    elif isinstance(batch, Lists):
        batch.put(lanes, part)
    elif isinstance(batch, list):  # of Python objects, which keep their identity
        for lane, item in zip(lanes.tolist(), part, strict=True):
            batch[lane] = item
    else:
        batch = _put_rows(batch, lanes, part)
    return batch


def put_each(batch: Any, lanes: Any, part: Any) -> list[Any]:
    """The same for arrays and lists of any size, of which copies end up in a list."""
    return put(batch if isinstance(batch, list) else list(batch), lanes, map(snapshot, part))


def _put_rows(batch: Ragged, lanes: Any, part: Ragged) -> Ragged:
    if len(lanes) == len(batch) and batch.data.shape[1:] != part.data.shape[1:]:
        return part[np.argsort(lanes)]
    data, new = fitted(batch.data, part.data)
    if data is batch.data and np.array_equal(batch.lengths[lanes], part.lengths):
        data[spans(batch.offsets[lanes], part.lengths)] = new
        return batch
    starts, lengths = batch.offsets[:-1].copy(), batch.lengths.copy()
    starts[lanes], lengths[lanes] = len(data) + part.offsets[:-1], part.lengths
    return Ragged.packed(np.concatenate([data, new])[spans(starts, lengths)], lengths)


def each(batch: Any) -> Any:
    """Something that gives each example's value when it is indexed or iterated."""
    return batch.each() if isinstance(batch, Lists) else batch


def repeated(value: Any, size: int) -> list[Any]:
    return [value] * size


def unzip(steps: list[Any], lanes: Any) -> list[list[Any]]:
    """A list of batches, as a list for each example."""
    return [[snapshot(step[lane]) for step in steps] for lane in lanes.tolist()]


def stacked(batch: Any, dtype: Any, rank: int, gaps: bool = False) -> Any:
    """The examples' arrays as one. They must have one shape, apart from empty ones if `gaps`."""
    if gaps and (like := next((row for row in batch if row.size), None)) is not None:
        batch = [row if row.size else np.zeros_like(like) for row in batch]
    if isinstance(batch, Ragged) and len(batch) and (batch.lengths == batch.lengths[0]).all():
        return batch.data.reshape(len(batch), int(batch.lengths[0]), *batch.data.shape[1:]).copy()
    if len(shapes := list(dict.fromkeys(map(np.shape, batch)))) > 1:
        raise ValueError(
            f"the examples give arrays of shapes {shapes[0]} and {shapes[1]}, which cannot be "
            "stacked; pad them to one shape"
        )
    return np.array(list(batch), dtype) if shapes else np.zeros((0,) * (rank + 1), dtype)


def first_size(batch: Any, lanes: Any, axis: int) -> int:
    """A size on which these examples agree."""
    if not len(lanes):
        return 0
    if isinstance(batch, Lists):
        return int(batch.lengths[lanes[0]])
    return np.shape(batch[int(lanes[0])])[axis] if axis else len(batch[int(lanes[0])])


def size_groups(*keys: Any) -> list[Any]:
    """The lanes of each set of examples that agree in these integers and arrays' shapes."""
    if not len(keys[0]):
        return []
    columns = [
        key.lengths
        if isinstance(key, Ragged)
        else key
        if _is_vector(key)
        else [*map(np.shape, key)]
        for key in keys
    ]
    table = np.column_stack(columns)
    order = np.lexsort(table.T) if table.size else np.arange(len(table))
    return np.split(order, np.flatnonzero(np.diff(table[order], axis=0).any(axis=1)) + 1)


def _is_vector(key: Any) -> bool:
    return isinstance(key, np.ndarray) and key.ndim == 1 and key.dtype.kind in "iu"


def exact(ufunc: Any, *operands: Any, wide: bool = False) -> Any:
    """Python's arithmetic on batches of its integers.

    A result that outgrows 64 bits has the dtype `object` if it may be `wide`, and else raises.
    """
    arrays = [np.asarray(x) for x in operands]
    if all(x.dtype.kind in "bi" for x in arrays):
        arrays = [x.astype(np.int64, copy=False) for x in arrays]
        largest = [max(int(np.max(x, initial=0)), -int(np.min(x, initial=0))) for x in arrays]
        if _fits(ufunc, *largest):
            return ufunc(*arrays)
    if ufunc is np.power and np.any(arrays[1] < 0):
        raise ValueError("under vmap an int to a negative power needs a float: write 2.0 ** n")
    result = ufunc(*[x.astype(object) for x in arrays])
    if all(-(2**63) <= x < 2**63 for x in result):
        return result.astype(np.int64)
    if not wide:
        raise OverflowError("an int that differs by example outgrew 64 bits; make it a float")
    return result


def _fits(ufunc: Any, first: int, second: int = 0) -> bool:
    if ufunc is np.power:
        return first.bit_length() * second < 64
    if ufunc is np.left_shift:
        return first.bit_length() + second < 64
    return (first * second if ufunc is np.multiply else first + second) < 2**63
