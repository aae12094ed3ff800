"""Work on the rows of all the arrays in a `Ragged` at once."""

from __future__ import annotations

from typing import Any

import numpy as np

from transpile_runtime.ragged import Ragged


def packed(data: Any, lengths: Any) -> Ragged:
    """Rows as a `Ragged`, with so many for each example."""
    return Ragged.packed(data, lengths)


def pack(arrays: Any, dtype: Any, rank: int) -> Ragged:
    """One array for each example, as a `Ragged`."""
    if isinstance(arrays, Ragged) and len(arrays):
        return arrays
    if isinstance(arrays, np.ndarray):
        n, length, *rest = arrays.shape
        return Ragged.packed(arrays.reshape(n * length, *rest), np.full(n, length))
    if isinstance(arrays, Ragged) and arrays.data.ndim == rank:
        return arrays
    filled = [a for a in arrays if len(a)] or sorted(arrays, key=np.shape)[-1:]
    data = Ragged(filled).data if filled else np.zeros((0,) * rank, dtype)
    return Ragged.packed(data, [len(a) for a in arrays])


def rows(ragged: Ragged) -> Any:
    return ragged.data


def lengths(batch: Any, lanes: Any = None) -> Any:
    """The length of each example's array or list."""
    return batch.lengths.copy() if lanes is None else batch.lengths[lanes]


def owners(lengths: Any) -> Any:
    """For each row, the example that it belongs to."""
    return np.repeat(np.arange(len(lengths)), lengths)


def row_numbers(lengths: Any) -> Any:
    """For each row, its index within its example."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def spans(starts: Any, lengths: Any) -> Any:
    """The ranges that have these starts and lengths, end to end."""
    return np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)


def row_at(batch: Any, lanes: Any, i: Any) -> Any:
    """Where row `i` of each of these examples is kept."""
    length = batch.lengths[lanes]
    if type(i) is not int:
        i = np.where(i < 0, i + length, i.astype(np.intp))
    elif i < 0:
        i = i + length
    outside = i >= length if type(i) is int else (i < 0) | (i >= length)
    if np.count_nonzero(outside):
        index, size = (np.broadcast_to(a, outside.shape)[outside][0] for a in (i, length))
        index -= size * (index < 0)
        raise IndexError(f"index {index} is out of bounds for axis 0 with size {size}")
    return batch.offsets[lanes] + i


def overwrite(ragged: Ragged, arrays: Any) -> None:
    ragged.data[...] = pack(arrays, ragged.dtype, ragged.data.ndim).data


def set_rows(ragged: Ragged, index: Any, values: Any) -> Ragged:
    ragged.data[index] = values
    return ragged


def add_rows(ragged: Ragged, index: Any, values: Any) -> Ragged:
    np.add.at(ragged.data, index, values)
    return ragged


def _slice_ends(n: Any, start: Any, stop: Any, step: Any) -> tuple[Any, Any]:
    back = np.less(1 if step is None else step, 0)
    low, high = -back.astype(np.intp), n - back.astype(np.intp)

    def clipped(bound: Any, default: Any) -> Any:
        if bound is None:
            return default
        bound = np.asarray(bound, np.intp)
        return np.minimum(np.maximum(np.where(bound < 0, bound + n, bound), low), high)

    return clipped(start, np.where(back, high, low)), clipped(stop, np.where(back, low, high))


def range_lengths(start: Any, stop: Any, step: Any) -> Any:
    """`len(range(start, stop, step))` for each example."""
    if np.any(step == 0):
        raise ValueError("the step of a range or a slice cannot be zero")
    start, stop, step = (np.asarray(bound, np.intp) for bound in (start, stop, step))
    return np.maximum(-((start - stop) // step), 0)


def slice_lengths(n: Any, start: Any, stop: Any, step: Any) -> Any:
    """`len(range(n)[start:stop:step])` for each example."""
    return range_lengths(*_slice_ends(n, start, stop, step), 1 if step is None else step)


def slice_positions(n: Any, start: Any, stop: Any, step: Any, i: Any) -> Any:
    """`range(n)[start:stop:step][i]` for each example."""
    length = slice_lengths(n, start, stop, step)
    if np.any((i < -length) | (i >= length)):
        raise IndexError("index is out of bounds for a slice")
    first = _slice_ends(n, start, stop, step)[0]
    return first + np.where(i < 0, i + length, i) * (1 if step is None else step)


def slice_rows(lengths: Any, n: Any, start: Any, stop: Any, step: Any) -> Any:
    """The indices in each example's slice, end to end. `lengths` are those of the slices."""
    first = np.broadcast_to(_slice_ends(n, start, stop, step)[0], lengths.shape)
    if step is None:
        return spans(first, lengths)
    steps = np.repeat(np.broadcast_to(step, lengths.shape), lengths)
    return np.repeat(first, lengths) + row_numbers(lengths) * steps


def check_mask(have: Any, want: Any) -> None:
    """Raise NumPy's error unless a mask has the sizes of the axes that it indexes."""
    if any(np.any(m != n) for m, n in zip(have, want, strict=True)):
        raise IndexError("boolean index did not match indexed array")


def common_lengths(m: Any, n: Any) -> Any:
    """The lengths that each example's two arrays broadcast to."""
    both = np.where(m == 1, n, m)
    _check_lengths(n, both, (n != both) & (n != 1))
    return both


def _check_lengths(m: Any, n: Any, wrong: Any) -> None:
    if np.any(wrong):
        m, n = (np.broadcast_to(a, np.shape(wrong))[wrong][0] for a in (m, n))
        raise ValueError(f"operands with lengths {m} and {n} do not fit together, in one example")


def stretch(ragged: Ragged, lengths: Any, broadcast: bool = True) -> Any:
    """The rows, with each example broadcast to its new length."""
    differ = ragged.lengths != lengths
    if not differ.any():
        return ragged.data
    _check_lengths(ragged.lengths, lengths, differ & ((ragged.lengths != 1) | (not broadcast)))
    return np.repeat(ragged.data, np.repeat(np.where(differ, lengths, 1), ragged.lengths), axis=0)


def unstretch(ragged: Ragged, lengths: Any) -> Any:
    """The rows, summed in each example whose new length is 1."""
    differ = ragged.lengths != lengths
    if not differ.any():
        return ragged.data
    groups = np.repeat(np.where(differ, ragged.lengths, 1), lengths)
    return sum_rows(ragged.data, groups)


def reshaped_lengths(sizes: Any, length: Any, row_size: int) -> Any:
    """The lengths of arrays of these sizes, once reshaped. A length of -1 is worked out."""
    lengths = np.where(np.less(length, 0), sizes // max(row_size, 1), length)
    if np.any(wrong := lengths * row_size != sizes):
        raise ValueError(f"cannot reshape array of size {sizes[wrong][0]} into the given shape")
    return lengths


def checked_lengths(lengths: Any) -> Any:
    if np.any(lengths < 0):
        raise ValueError("negative dimensions are not allowed")
    return lengths.astype(np.intp)


def join_rows(pieces: list[Ragged]) -> Ragged:
    """Concatenate each example's pieces."""
    total = np.sum([piece.lengths for piece in pieces], axis=0)
    together = np.concatenate([piece.data for piece in pieces])
    order = np.argsort(np.concatenate([owners(piece.lengths) for piece in pieces]), kind="stable")
    return Ragged.packed(together[order], total)


def _reduce(ufunc: Any, data: Any, lengths: Any) -> Any:
    filled = lengths > 0
    if data.dtype.itemsize == 2 and data.dtype.kind in "fV":
        return _reduce(ufunc, data.astype(np.float32), lengths).astype(data.dtype)
    reduced = ufunc.reduceat(data, (np.cumsum(lengths) - lengths)[filled], axis=0)
    if len(reduced) == len(lengths):
        return reduced
    out = np.empty((len(lengths), *data.shape[1:]), reduced.dtype)
    out[filled], out[~filled] = reduced, ufunc.reduce(data[:0], axis=0)
    return out


def sum_rows(data: Any, lengths: Any) -> Any:
    return _reduce(np.add, data, lengths)


def prod_rows(data: Any, lengths: Any) -> Any:
    return _reduce(np.multiply, data, lengths)


def max_rows(data: Any, lengths: Any) -> Any:
    return _reduce(np.maximum, data, lengths)


def min_rows(data: Any, lengths: Any) -> Any:
    return _reduce(np.minimum, data, lengths)


def any_rows(data: Any, lengths: Any) -> Any:
    return _reduce(np.logical_or, data.astype(bool), lengths)


def all_rows(data: Any, lengths: Any) -> Any:
    return _reduce(np.logical_and, data.astype(bool), lengths)


def _first_equal(data: Any, best: Any, lengths: Any) -> Any:
    found = (data == np.repeat(best, lengths, axis=0)) | (data != data)
    numbers = row_numbers(lengths).reshape(-1, *[1] * (data.ndim - 1))
    return min_rows(np.where(found, numbers, len(data)), lengths)


def argmax_rows(data: Any, lengths: Any) -> Any:
    return _first_equal(data, max_rows(data, lengths), lengths)


def argmin_rows(data: Any, lengths: Any) -> Any:
    return _first_equal(data, min_rows(data, lengths), lengths)


def along_rows(function: Any, data: Any, lengths: Any, **keywords: Any) -> Any:
    """`function(rows, axis=0)` for each example, where that keeps the shape.

    Examples of one length share a call.
    """
    out = np.empty(data.shape, function(data[:1], axis=0, **keywords).dtype)
    starts, order = np.cumsum(lengths) - lengths, np.argsort(lengths, kind="stable")
    for group in np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1):
        if len(group) and lengths[group[0]]:
            at = starts[group, None] + np.arange(lengths[group[0]])
            out[at] = function(data[at], axis=1, **keywords)
    return out
