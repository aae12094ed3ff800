"""Merging two launches into one, where no thread then needs what another writes.

The two are lined up so that each element is written on one turn. That turns the shifted additions
of a stencil's adjoint into one gather. A value from a neighbouring turn is computed again if that
is cheap, and an array that is read at neighbouring places is written to a second buffer.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from transpile.backend.gpu.launches import Launch, Part, Use, is_own, rewritten, substituted
from transpile.backend.loops import nests
from transpile.backend.loops.nests import Apply, Buffer, Expr, Index, Load, Statement, Store
from transpile.backend.loops.speculation import linear
from transpile.ir.sizes import Size, variables_of

MARGIN = 16  # turns along an axis by which two boxes may differ
MOST_ARRAYS = 100  # in one kernel, whose parameters must fit in 4 KB
MOST_LOADS = 12  # for a value that is computed again
CHEAP = {"add", "subtract", "multiply", "negative", "times", "cast", "where", "maximum", "minimum"}
CHEAP |= {"fabs", "less", "less_equal", "greater", "greater_equal", "equal", "not_equal"}


class _Apart(Exception):
    """The launches cannot be merged in this way."""


def conflicts(early: Launch, late: Launch) -> list[Buffer]:
    found = (early.written & late.touched) | (late.written & early.touched)
    return sorted(found, key=lambda buffer: buffer.birth)


def merged(early: Launch, late: Launch) -> Launch | None:
    if early.when is not late.when:
        return None
    if not early.shape and not late.shape:
        return _joined(early, late, (), early.parts + late.parts)
    if not early.is_plain or not late.is_plain or early.is_guard or late.is_guard:
        return _in_finish(early, late)
    if sum(bool(buffer.shape) for buffer in early.touched | late.touched) > MOST_ARRAYS:
        return None
    if launch := _in_finish(early, late):
        return launch
    for both in _lined_up(early, late):
        try:
            return _Resolver(both, early, late).resolved()
        except _Apart:
            continue
    return None


def _joined(early: Launch, late: Launch, shape: Index, parts: tuple[Part, ...]) -> Launch:
    return replace(
        early,
        shape=shape,
        parts=parts,
        totals={**early.totals, **late.totals},
        kept=early.kept or late.kept,
        finish=early.finish + late.finish,
        scattered=early.scattered | late.scattered,
        former={**early.former, **late.former},
        is_guard=early.is_guard or late.is_guard,
        is_plain=early.is_plain and late.is_plain,
    )


def _one_element(buffer: Buffer, places: set[Index | None]) -> bool:
    if None in places:
        return False
    return len(places) == 1 or len({buffer.address(at) for at in places if at is not None}) == 1


def _finishes_agree(buffer: Buffer, finish: list[Statement], kept: tuple[int, ...]) -> bool:
    places = {access.at for access in nests.accesses(finish) if access.buffer is buffer}
    return not kept or _one_element(buffer, places)


def _in_finish(early: Launch, late: Launch) -> Launch | None:
    """What starts or uses the results of a reduction is done by the threads that end it."""
    tree, other = (early, late) if early.totals else (late, early)
    if not tree.totals or other.shape != tuple(tree.shape[axis] for axis in tree.kept):
        return None
    if other.totals or other.scattered or other.former or other.is_guard or tree.is_guard:
        return None
    if not other.is_plain or not all(map(other.spans, other.parts)):
        return None
    values = {c: tree.turn[axis] for c, axis in zip(other.counters, tree.kept, strict=True)}
    moved = rewritten(other.statements, partial(substituted, values=values))
    finish = tree.finish + moved if tree is early else moved + tree.finish
    for buffer in conflicts(early, late):
        if buffer in tree.uses or not _finishes_agree(buffer, finish, tree.kept):
            return None
    return replace(tree, finish=finish)


def _lined_up(early: Launch, late: Launch) -> Iterator[Launch]:
    """Each way to put the parts of both in one box, the likeliest first."""
    if early.totals and late.totals and early.kept != late.kept:
        return
    shared = [b for b in conflicts(early, late) if b in early.uses and b in late.uses]
    shared.sort(key=lambda b: b not in early.written or b not in late.written)
    if early.counters == late.counters:
        offsets = [
            _offset(early.counters, first.access.at, second.access.at)
            for buffer in shared
            for first in early.uses[buffer][-1:]
            for second in late.uses[buffer][-1:]
        ]
        if shared or early.shape == late.shape:
            offsets.append((0,) * len(early.shape))
        for offset in dict.fromkeys(offsets):
            if offset is not None and (both := _side_by_side(early, late, offset)):
                yield both
    for buffer in shared:
        if buffer in late.written and (both := _inside(early, late, buffer)):
            yield both


def _offset(
    counters: tuple[Buffer, ...], first: Index | None, second: Index | None
) -> tuple[int, ...] | None:
    """By how many turns to delay the second index, so that it is the first."""
    if first is None or second is None or len(first) != len(second):
        return None
    offset = dict.fromkeys(counters, 0)
    for a, b in zip(first, second, strict=True):
        if a == b:
            continue
        named = [counter for counter in counters if counter in variables_of(b)]
        gap = b - a
        if len(named) != 1 or not isinstance(gap, int) or not _steps_with(b, named[0]):
            return None
        offset[named[0]] = gap
    return tuple(offset.values())


def _steps_with(k: Size, counter: Buffer) -> bool:
    split = linear(k, counter)
    return split is not None and split[0] == 1


def _side_by_side(early: Launch, late: Launch, offset: tuple[int, ...]) -> Launch | None:
    """In the least box that holds both, where `late` starts at an offset."""
    margins = [m + d - n for n, m, d in zip(early.shape, late.shape, offset, strict=True)]
    if not all(isinstance(k, int) and abs(k) <= MARGIN for k in (*margins, *offset)):
        return None
    start = tuple(max(-d, 0) for d in offset)
    shape = tuple(n + max(k, 0) + s for n, k, s in zip(early.shape, margins, start, strict=True))  # type: ignore[type-var]
    if any(n.shape[axis] != shape[axis] for n in (early, late) for axis in n.kept):
        return None
    later = tuple(s + d for s, d in zip(start, offset, strict=True))
    return _joined(early, late, shape, _delayed(early, start) + _delayed(late, later))


def _delayed(launch: Launch, offset: tuple[int, ...]) -> tuple[Part, ...]:
    if not any(offset):
        return launch.parts
    values = {c: k - d for c, k, d in zip(launch.counters, launch.turn, offset, strict=True)}
    return tuple(
        Part(
            tuple(low + d for low, d in zip(part.low, offset, strict=True)),
            part.size,
            rewritten(part.body, partial(substituted, values=values)),
        )
        for part in launch.parts
    )


def _inside(early: Launch, late: Launch, buffer: Buffer) -> Launch | None:
    """Where `early` has a turn for each element of an array, and `late` writes a block of them."""
    if buffer.shape != early.shape or late.totals or late.former:
        return None
    at = next(use.access.at for use in late.uses[buffer] if use.access.mode != "read")
    if at is None or len(at) != len(early.shape) or not all(map(late.spans, late.parts)):
        return None
    sizes = dict(zip(late.counters, late.shape, strict=True))
    values: dict[Buffer, Size] = {}
    low, size = [], []
    for k, turn in zip(at, early.turn, strict=True):
        if any(v.role != "input" and v not in sizes for v in variables_of(k)):  # type: ignore[attr-defined]
            return None
        named = [counter for counter in sizes if counter in variables_of(k)]
        if len(named) > 1 or any(c in values or not _steps_with(k, c) for c in named):
            return None
        low.append(substituted(k, dict.fromkeys(named, 0)))
        size.append(sizes[named[0]] if named else 1)
        values.update(dict.fromkeys(named, turn - low[-1]))
    if len(values) != len(sizes):
        return None

    def placed(load: Load) -> Load:
        return Load(buffer, early.turn) if load == Load(buffer, at) else substituted(load, values)

    def change(expr: Expr) -> Expr:
        if type(expr) is Apply:
            return expr._replace(args=tuple(map(change, expr.args)))
        return placed(expr) if type(expr) is Load else substituted(expr, values)

    part = Part(tuple(low), tuple(size), rewritten(late.statements, change))
    return _joined(early, late, early.shape, (*early.parts, part))


def stays_in_one_turn(launch: Launch, buffer: Buffer, uses: list[Use]) -> bool:
    """Whether no element of the buffer is touched on two turns."""
    first = uses[0]
    if first.access.at is None or not _one_element(buffer, {use.access.at for use in uses}):
        return False
    box = {
        counter: first.part.size[axis]
        for axis, counter in enumerate(launch.counters)
        if {(use.part.low[axis], use.part.size[axis]) for use in uses}
        != {(first.part.low[axis], 1)}
    }
    changing = {b for b in launch.written if not b.shape} | set(launch.counters)
    same_box = all(use.part.size == first.part.size for use in uses)
    if not same_box and len(first.access.at) != len(buffer.shape):
        return False
    return not box or is_own(buffer, first.access.at, box, changing)


class _Resolver:
    """Removes the dependences between turns from two launches that have been lined up."""

    def __init__(self, both: Launch, early: Launch, late: Launch) -> None:
        self.both, self.early, self.late = both, early, late
        self.first, self.second = both.parts[: len(early.parts)], both.parts[len(early.parts) :]
        self.former: dict[Buffer, Buffer] = {}  # for the arrays that are yet to get a second buffer
        self.steps = [(part, statement) for part in self.first for statement in part.body]
        self.writers: dict[Buffer, list[int]] = defaultdict(list)
        self.loads_left = 0

    def resolved(self) -> Launch:
        both, early, late = self.both, self.early, self.late
        in_finish = {access.buffer for access in nests.accesses(both.finish)}
        recomputed = set()
        for buffer in conflicts(early, late):
            if buffer in late.former:
                fits = False
            elif buffer in both.scattered:
                fits = buffer in early.scattered and buffer in late.scattered
            elif buffer in in_finish:
                fits = buffer not in both.uses and _finishes_agree(buffer, both.finish, both.kept)
            elif stays_in_one_turn(both, buffer, both.uses[buffer]):
                fits = True
            elif buffer.shape and buffer not in early.written:
                fits = True
                self.former_of(buffer)
            else:
                fits = bool(buffer.shape) and buffer not in late.written
                recomputed.add(buffer)
            if not fits:
                raise _Apart
        if recomputed:
            both = replace(both, parts=self.first + self.without_reads_of(recomputed))
        for buffer, former in self.former.items():
            both = _written_anew(both, buffer, former)
        return both

    def former_of(self, buffer: Buffer) -> Buffer:
        if buffer not in self.former:
            self.former[buffer] = Buffer(buffer.dtype, buffer.shape, f"{buffer.name}_before")
        return self.former[buffer]

    def without_reads_of(self, buffers: set[Buffer]) -> tuple[Part, ...]:
        for position, (_, statement) in enumerate(self.steps):
            for access in nests.accesses([statement]):
                if access.mode != "read":
                    self.writers[access.buffer].append(position)

        def change(load: Load) -> Expr:
            if load.buffer not in buffers:
                return load
            self.loads_left = MOST_LOADS
            return self.value(load, len(self.steps))

        return tuple(
            replace(part, body=rewritten(part.body, partial(nests.map_loads, change=change)))
            for part in self.second
        )

    def value(self, load: Load, position: int) -> Expr:
        """What an element holds before one of the early steps, in terms that any turn can read."""
        self.loads_left -= 1
        earlier = [k for k in self.writers[load.buffer] if k < position]
        if self.loads_left < 0 or len(earlier) > 1:
            raise _Apart
        if not earlier:
            is_written = load.buffer in self.both.written
            return Load(self.former_of(load.buffer), load.at) if is_written else load
        part, store = self.steps[earlier[0]]
        if not isinstance(store, Store) or not self.is_cheap_fill(part, store, load):
            raise _Apart
        pairs = zip(self.both.counters, load.at, part.low, strict=True)
        value = substituted(store.value, {counter: k + low for counter, k, low in pairs})
        return nests.map_loads(value, partial(self.value, position=earlier[0]))

    def is_cheap_fill(self, part: Part, store: Store, load: Load) -> bool:
        """Whether the store gives every element of its array a value that costs little."""
        own = tuple(k - low for k, low in zip(self.both.turn, part.low, strict=True))
        if store.add or store.at != own or len(load.at) != len(own):
            return False
        numbers = {a.buffer for a in nests.own_accesses(store) if not a.buffer.shape}
        functions = {x.name for x in nests.parts(store.value) if type(x) is Apply}
        is_cheap = functions <= CHEAP and numbers.isdisjoint(self.both.written)
        return is_cheap and part.size == store.buffer.shape


def _written_anew(launch: Launch, buffer: Buffer, former: Buffer) -> Launch:
    """The launch, reading an array's former values from one buffer and writing another."""
    if launch.when or buffer.grows or buffer.room != 0 or buffer in launch.scattered:
        raise _Apart
    if len(buffer.shape) != len(launch.shape):
        raise _Apart

    def as_before(expr: Expr) -> Expr:
        return nests.map_loads(expr, lambda x: Load(former, x.at) if x.buffer is buffer else x)

    parts, is_written = [], False
    for part in launch.parts:
        body: list[Statement] = []
        for statement in part.body:
            found = nests.accesses([statement])
            is_written |= any(a.buffer is buffer and a.mode != "read" for a in found)
            body += [statement] if is_written else rewritten([statement], as_before)
        parts.append(replace(part, body=body))
    launch = replace(launch, parts=tuple(parts))
    uses = launch.uses.get(buffer)
    if not uses or not stays_in_one_turn(launch, buffer, uses):
        raise _Apart
    whole = Store(buffer, launch.turn, Load(former, launch.turn))
    part = Part((0,) * len(buffer.shape), buffer.shape, [whole])
    copy = Launch(launch.counters, buffer.shape, (part,), former={buffer: former})
    offset = _offset(launch.counters, launch.turn, uses[0].access.at)
    both = None if offset is None else _side_by_side(copy, launch, offset)
    if both is None or not stays_in_one_turn(both, buffer, both.uses[buffer]):
        raise _Apart
    return both
