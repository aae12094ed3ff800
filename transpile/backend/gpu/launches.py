"""Cutting the loop IR into kernel launches, and deciding which memory each thread has to itself."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from transpile.backend.native import loops
from transpile.backend.native.dependence import Footprint, only_added, own_axis
from transpile.backend.native.loops import FLOAT, INT, Allocate, Buffer, For, Statement, Store
from transpile.backend.native.speculation import is_global
from transpile.backend.native.views import Unsupported, constant
from transpile.ir.sizes import Size

ATOMIC = (FLOAT, INT, np.dtype(np.float32))
IN_REGISTERS = 32  # the most elements of a thread's own array that is declared in the kernel
ROOM = 128  # items of a thread's tape. An example that needs more makes the kernel give up.


@dataclass
class Launch:
    """One kernel. Its threads share the turns of a nest of loops, or one thread runs the body."""

    nest: list[For]
    body: list[Statement]
    setup: list[Statement] = field(default_factory=list)  # numbers that each thread works out
    private: set[Buffer] = field(default_factory=set)
    scratch: dict[Buffer, Size] = field(default_factory=dict)  # with the room for each thread
    sums: set[Buffer] = field(default_factory=set)  # that several threads add to

    @property
    def statements(self) -> list[Statement]:
        return [*self.setup, *(self.nest[:1] or self.body)]

    @property
    def count(self) -> Size | None:
        """The number of turns, if the host can tell."""
        count = math.prod(loop.size for loop in self.nest)
        return count if is_global(count) else None


def distribute(body: list[Statement]) -> None:
    """Undo the fusion of outer loops whose inner loops did not fuse, so that both can be shared."""
    body[:] = [part for s in body for part in (_nests(s) if isinstance(s, For) else [s])]


def _nests(loop: For) -> list[Statement]:
    if not all(isinstance(s, For) for s in loop.body):
        return [loop]
    parts = [part for s in loop.body for part in _nests(s)]  # type: ignore[arg-type]
    footprints = [Footprint([part]) for part in parts]
    whole = Footprint([loop])
    for early, late in itertools.combinations(footprints, 2):
        for buffer in early.conflicts(late):
            sites = whole.sites[buffer]
            if not only_added(sites) and own_axis(sites, loop.counter, whole.changing) is None:
                return [loop]
    return [For(loop.counter, loop.size, [part], loop.sums, origin=loop.origin) for part in parts]


def plan(body: list[Statement]) -> list[Launch]:
    """Numbers that launches share start as zero."""
    for statement in loops.walk(body):
        if isinstance(statement, loops.Request):
            raise Unsupported("a call of a library from inside a kernel")
    body = [s for s in body if not (isinstance(s, Allocate) and is_global(s.count))]
    settled = _settled(body)
    body = _without_first_zeros([s for s in body if s not in settled])
    everywhere = Counter(access.buffer for access in loops.accesses([*settled, *body]))
    launches: list[Launch] = []
    for statement in body:
        if isinstance(statement, For):
            launches.append(_parallel(statement, everywhere))
        elif any(isinstance(s, For | loops.Loop | Allocate) for s in loops.walk([statement])):
            raise Unsupported("a loop that only one thread could run")
        elif launches and not launches[-1].nest:
            launches[-1].body.append(statement)
        else:
            launches.append(Launch([], [statement]))
    for launch in launches:
        if not launch.nest:
            launch.private = {b for b in _own(launch.body, everywhere) if not b.shape}
        needed = {access.buffer for access in loops.accesses(launch.statements)}
        for store in reversed(settled):
            if store.buffer in needed:
                launch.setup.insert(0, store)
                launch.private.add(store.buffer)
                needed.update(access.buffer for access in loops.own_accesses(store))
        for buffer in needed - launch.private:
            if _changes(buffer) or not all(map(is_global, buffer.shape)):
                raise Unsupported("an array whose size only the device knows")
    return launches


def _settled(body: list[Statement]) -> list[Store]:
    """The stores of numbers that depend on the inputs alone, and never change."""
    writes = Counter(a.buffer for a in loops.accesses(body) if a.mode != "read")
    found: dict[Buffer, Store] = {}
    for s in body:
        if isinstance(s, Store) and not s.buffer.shape and not s.add and writes[s.buffer] == 1:
            read = [a.buffer for a in loops.own_accesses(s) if a.mode == "read"]
            if all(b.role == "input" or b in found for b in read):
                found[s.buffer] = s
    return list(found.values())


def _without_first_zeros(body: list[Statement]) -> list[Statement]:
    seen: set[Buffer] = set()
    kept = []
    for s in body:
        is_first = isinstance(s, Store) and not s.buffer.shape and s.buffer not in seen
        if not (is_first and repr(s.value) == repr(constant(0, s.buffer.dtype))):  # type: ignore[attr-defined]
            kept.append(s)
        seen.update(access.buffer for access in loops.accesses([s]))
    return kept if _sums_only(body, kept) else body


def _sums_only(body: list[Statement], kept: list[Statement]) -> bool:
    """Without its first store, a number that one loop alone uses would pass for a thread's own."""
    dropped = {s.buffer for s in body if s not in kept}  # type: ignore[attr-defined]
    users = Counter(b for s in kept for b in {a.buffer for a in loops.accesses([s])})
    return all(users[buffer] != 1 for buffer in dropped)


def _own(body: list[Statement], everywhere: Counter[Any]) -> set[Buffer]:
    """The buffers that these statements write, and nothing else uses."""
    found = loops.accesses(body)
    here = Counter(access.buffer for access in found)
    written = {access.buffer for access in found if access.mode != "read"}
    return {b for b in written if b.role == "local" and here[b] == everywhere[b]}


def _parallel(loop: For, everywhere: Counter[Any]) -> Launch:
    """The launch for a loop, which shares out as many of its levels as can be."""
    private = _own(loop.body, everywhere)
    nest = [loop]
    while len(nest[-1].body) == 1 and isinstance(inner := nest[-1].body[0], For):
        if not is_global(inner.size):
            break
        nest.append(inner)
    while (sums := _sums(nest, private)) is None:
        nest.pop()
        if not nest:
            raise Unsupported("a loop whose turns depend on each other")
    scratch = {b: _room(b) for b in private if b.shape and not _fits_registers(b)}
    return Launch(nest, nest[-1].body, [], private, scratch, sums)


def _sums(nest: list[For], private: set[Buffer]) -> set[Buffer] | None:
    """What the turns of a nest all add to. `None` if they meet in any other way."""
    inner = Footprint(nest[-1].body)
    changing = inner.changing | {loop.counter for loop in nest}
    sums = set()
    for buffer in inner.writes - private:
        sites = inner.sites[buffer]
        if all(own_axis(sites, loop.counter, changing) is not None for loop in nest):
            continue
        declared = buffer in nest[0].sums and not buffer.shape and buffer.dtype != INT
        if buffer.dtype not in ATOMIC or not (only_added(sites) or declared):
            return None
        sums.add(buffer)
    return sums


def _fits_registers(buffer: Buffer) -> bool:
    size = math.prod(buffer.shape)
    return isinstance(size, int) and size <= IN_REGISTERS and not _changes(buffer)


def _changes(buffer: Buffer) -> bool:
    """Whether its memory is more, or other, than its shape says."""
    return buffer.grows or buffer.swapped or buffer.room != 0


def _room(buffer: Buffer) -> Size:
    first, *rest = buffer.shape
    if not all(map(is_global, rest)):
        raise Unsupported("an array whose size only the device knows")
    length = (first + ROOM * buffer.grows) if is_global(first) else ROOM
    return length * math.prod(rest) + buffer.room
