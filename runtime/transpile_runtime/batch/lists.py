"""A list for each example of a batch, with all their items in one array."""

from __future__ import annotations

from typing import Any

import numpy as np

from transpile_runtime.batch.ragged_rows import row_at, spans
from transpile_runtime.ragged import Ragged


def snapshot(item: Any) -> Any:
    """The item, out of reach of later writes."""
    if type(item) is list:
        return [snapshot(x) for x in item]
    return item.copy() if isinstance(item, np.ndarray | Ragged) else item


def fitted(old: Any, new: Any) -> tuple[Any, Any]:
    """Two arrays with rows of one shape. An empty one is a placeholder, and gives way."""
    if old.shape[1:] == new.shape[1:]:
        return old, new
    if not new.size and (old.size or not len(new)):
        return old, np.zeros((len(new), *old.shape[1:]), new.dtype)
    if not old.size:
        return np.zeros((len(old), *new.shape[1:]), old.dtype), new
    raise ValueError(
        f"a variable has shape {old.shape[1:]} in some examples and {new.shape[1:]} in others, "
        "because only some broadcast it; give it its full shape before they part ways"
    )


class Lists:
    """Example `k` has the items `data[offsets[k] : offsets[k] + lengths[k]]`.

    A list that outgrows its room moves to a stretch twice as long, so an append costs O(1) and
    memory follows the number of items. Items that are no arrays of one shape have dtype `object`.

    A tape is mostly popped by the same examples that pushed, so the latest pushes wait as they
    came, in `waiting`, until anything else asks for `lengths`.
    """

    __slots__ = ("_lengths", "data", "offsets", "room", "used", "waiting", "waiting_lanes")

    def __init__(self, data: Any, lengths: Any) -> None:
        self.data, self.used = data, len(data)
        self.waiting: list[Any] = []
        self.waiting_lanes: list[Any] = []
        self._lengths = np.array(lengths, np.intp)
        self.room = self.lengths.copy()
        self.offsets = np.cumsum(self.lengths) - self.lengths

    @property
    def lengths(self) -> Any:
        if self.waiting:
            pushes = zip(self.waiting_lanes, self.waiting, strict=True)
            self.waiting_lanes, self.waiting = [], []
            for lanes, items in pushes:
                self._append(lanes, self.accept(items))
        return self._lengths

    def _append(self, lanes: Any, items: Any) -> None:
        lengths = self._lengths[lanes]
        full = lengths == self.room[lanes]
        if np.count_nonzero(full):
            self.move(lanes[full], np.maximum(2 * lengths[full], 4))
        self.data[self.offsets[lanes] + lengths] = items
        self._lengths[lanes] = lengths + 1

    def __len__(self) -> int:
        return len(self._lengths)

    def copy(self) -> Lists:
        made = Lists(self.data[spans(self.offsets, self._lengths)], self._lengths)
        made.waiting, made.waiting_lanes = snapshot(self.waiting), self.waiting_lanes.copy()
        return made

    def take(self, lanes: Any) -> Lists:
        lengths = self.lengths[lanes]
        return Lists(self.data[spans(self.offsets[lanes], lengths)], lengths)

    def put(self, lanes: Any, part: Lists) -> None:
        self.lengths[lanes] = 0
        items = self.accept(part.take(slice(None)).data)
        short = part.lengths > self.room[lanes]
        self.move(lanes[short], part.lengths[short])
        self.data[spans(self.offsets[lanes], part.lengths)] = items
        self.lengths[lanes] = part.lengths

    def each(self) -> list[list[Any]]:
        return [
            [snapshot(item) for item in self.data[start : start + length]]
            for length, start in zip(self.lengths.tolist(), self.offsets.tolist(), strict=True)
        ]

    def accept(self, items: Any) -> Any:
        """A batch of items, ready to be written into `data`."""
        lengths = self.lengths
        if self.data.dtype == object:
            return _objects(items)
        if self.data.shape[1:] != items.shape[1:]:
            if not lengths.any():
                self.data = np.zeros((len(self.data), *items.shape[1:]), self.data.dtype)
            self.data, items = fitted(self.data, items)
        return items

    def read(self, at: Any) -> Any:
        return [snapshot(x) for x in self.data[at]] if self.data.dtype == object else self.data[at]

    def move(self, lanes: Any, room: Any) -> None:
        """Give these lists a new stretch each."""
        data, needed = self.data, int(room.sum())
        self.room[lanes] = room
        if self.used + needed > len(data):
            lanes, room, needed = slice(None), self.room, int(self.room.sum())
            self.data, self.used = np.empty((needed * 3 // 2, *data.shape[1:]), data.dtype), 0
        offsets, lengths = self.used + np.cumsum(room) - room, self.lengths[lanes]
        self.data[spans(offsets, lengths)] = data[spans(self.offsets[lanes], lengths)]
        self.offsets[lanes] = offsets
        self.used += needed


def _objects(items: Any) -> Any:
    return np.fromiter(map(snapshot, items), object, len(items))


def new_lists(size: int, dtype: Any = object, rank: int = 0) -> Lists:
    return Lists(np.zeros((0,) * (rank + 1), dtype), np.zeros(size, np.intp))


def as_lists(batch: Any, dtype: Any = object, rank: int = 0) -> Lists:
    """Each example's list, or the rows of its array."""
    if dtype is not object and isinstance(batch, Ragged):
        return Lists(batch.data.copy(), batch.lengths)
    items, lengths = [item for xs in batch for item in xs], [len(xs) for xs in batch]
    if dtype is object:
        return Lists(_objects(items), lengths)
    blank = np.zeros(max(map(np.shape, items), default=(0,) * rank), dtype)
    data = np.array([x if np.size(x) else blank for x in items], dtype)
    return Lists(data.reshape(len(items), *blank.shape), lengths)


def list_rows(lists: Lists, lanes: Any) -> Ragged:
    """`np.array(xs)` for each example's list."""
    part = lists.take(lanes)
    return Ragged.packed(part.data, part.lengths)


def push(lists: Lists, lanes: Any, items: Any) -> Lists:
    lists.waiting_lanes.append(lanes)
    lists.waiting.append(items.copy() if type(items) is np.ndarray else snapshot(items))
    return lists


def pop(lists: Lists, lanes: Any) -> tuple[Lists, Any]:
    if lists.waiting:
        pushed = lists.waiting_lanes[-1]
        if pushed is lanes or (len(pushed) == len(lanes) and pushed.tobytes() == lanes.tobytes()):
            lists.waiting_lanes.pop()
            return lists, lists.waiting.pop()
    lengths = lists.lengths[lanes]
    if np.count_nonzero(lengths) < len(lengths):
        raise IndexError("pop from empty list")
    lists.lengths[lanes] = lengths = lengths - 1
    return lists, lists.read(lists.offsets[lanes] + lengths)


def item(lists: Lists, lanes: Any, i: Any) -> Any:
    return lists.read(row_at(lists, lanes, i))


def set_item(lists: Lists, lanes: Any, i: Any, items: Any) -> Lists:
    items = lists.accept(items)
    lists.data[row_at(lists, lanes, i)] = items
    return lists


def add_item(lists: Lists, lanes: Any, i: Any, items: Any) -> Lists:
    """`xs[i] = xs[i] + item`. Lanes may repeat."""
    items, at = lists.accept(items), row_at(lists, lanes, i)
    if lists.data.dtype != object:
        np.add.at(lists.data, at, items)
        return lists
    for k, x in zip(at.tolist(), items, strict=True):
        lists.data[k] = _plus(lists.data[k], x)
    return lists


def zeroed_lists(lists: Lists) -> Lists:
    made = lists.take(slice(None))
    objects = made.data.dtype == object
    made.data = _objects([_zero(x) for x in made.data]) if objects else np.zeros_like(made.data)
    return made


def summed_lists(first: Lists, second: Lists) -> Lists:
    """The sum, item by item."""
    made, other = first.take(slice(None)), second.take(slice(None)).data
    if made.data.dtype == object:
        made.data = _objects([_plus(x, y) for x, y in zip(made.data, other, strict=True)])
    else:
        made.data = np.add(*fitted(made.data, other))
    return made


def _zero(x: Any) -> Any:
    return [_zero(y) for y in x] if isinstance(x, list) else np.zeros_like(x)[()]


def _plus(x: Any, y: Any) -> Any:
    return [_plus(a, b) for a, b in zip(x, y, strict=True)] if isinstance(x, list) else x + y
