"""Arrays of different lengths, stored end to end."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np


class Ragged:
    """Arrays whose leading lengths differ, stored without padding.

    `data` holds them end to end, and array `i` is `data[offsets[i] : offsets[i + 1]]`.
    """

    __slots__ = ("data", "lengths", "offsets")
    __array_ufunc__ = None

    data: Any
    lengths: Any
    offsets: Any

    def __init__(self, arrays: Iterable[Any]) -> None:
        if isinstance(arrays, Ragged):
            self.data, self.lengths, self.offsets = arrays.data, arrays.lengths, arrays.offsets
            return
        rows = [np.asarray(a) for a in arrays]
        for i, row in enumerate(rows):
            if row.ndim == 0:
                raise ValueError(f"a Ragged holds arrays with a length, but item {i} has shape ()")
            if row.shape[1:] != rows[0].shape[1:]:
                raise ValueError(
                    f"only the leading length may differ in a Ragged, but item 0 has shape "
                    f"{rows[0].shape} and item {i} has shape {row.shape}"
                )
        self._hold(np.concatenate(rows) if rows else np.zeros(0), [len(row) for row in rows])

    @classmethod
    def packed(cls, data: Any, lengths: Any) -> Ragged:
        """The arrays that lie end to end in `data`, which is not copied."""
        made = cls.__new__(cls)
        made._hold(data, lengths)
        return made

    def _hold(self, data: Any, lengths: Any) -> None:
        self.data, self.lengths = data, np.array(lengths, np.intp)
        self.offsets = np.zeros(len(self.lengths) + 1, np.intp)
        np.cumsum(self.lengths, out=self.offsets[1:])
        self.lengths.flags.writeable = self.offsets.flags.writeable = False

    @property
    def dtype(self) -> Any:
        return self.data.dtype

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[Any]:
        return (self.data[start:stop] for start, stop in pairwise(self.offsets.tolist()))

    def __getitem__(self, i: Any) -> Any:
        """A view of one array. A slice, a mask or an array of indices gives a new `Ragged`."""
        if isinstance(i, slice | list) or np.ndim(i):
            lengths = self.lengths[i]
            shift = self.offsets[:-1][i] - (np.cumsum(lengths) - lengths)
            rows = np.repeat(shift, lengths) + np.arange(lengths.sum())
            return Ragged.packed(self.data[rows], lengths)
        i = operator.index(i)
        if not -len(self) <= i < len(self):
            raise IndexError(f"index {i} is out of range for a Ragged of {len(self)} arrays")
        i %= len(self)
        return self.data[self.offsets[i] : self.offsets[i + 1]]

    def __setitem__(self, i: int, array: Any) -> None:
        self[operator.index(i)][...] = array

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        if len(set(self.lengths.tolist())) > 1:
            raise ValueError("the arrays of this Ragged differ in length; call .padded() instead")
        return np.asarray(self.padded(), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return Ragged.packed, (self.data, self.lengths)

    def __repr__(self) -> str:
        shown = [np.array2string(row, separator=", ") for row, _ in zip(self, range(6))]
        if len(self) > 6:
            shown.append("...")
        return f"Ragged([{', '.join(shown)}], dtype={self.dtype})"

    def copy(self) -> Ragged:
        return Ragged.packed(self.data.copy(), self.lengths)

    def padded(self, fill_value: Any = 0) -> Any:
        """One array, in which each row is filled up to the length of the longest."""
        filled = np.arange(np.max(self.lengths, initial=0)) < self.lengths[:, None]
        out = np.full(filled.shape + self.data.shape[1:], fill_value, self.dtype)
        out[filled] = self.data
        return out
