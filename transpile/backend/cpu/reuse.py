"""Giving a buffer the memory of one that is no longer needed, and may still be in the cache."""

from __future__ import annotations

from dataclasses import dataclass

from transpile.backend.loops import nests
from transpile.backend.loops.nests import Allocate, Buffer, Statement
from transpile.ir.sizes import never_negative


@dataclass
class _Memory:
    owner: Allocate
    busy_until: int  # the position of the last statement that uses it


def share_memory(body: list[Statement]) -> None:
    """Among the buffers that are allocated before all else, and live between whole statements."""
    first: dict[Buffer, int] = {}
    last: dict[Buffer, int] = {}
    for position, statement in enumerate(body):
        for access in () if isinstance(statement, Allocate) else nests.accesses([statement]):
            first.setdefault(access.buffer, position)
            last[access.buffer] = position
    leading = next((k for k, s in enumerate(body) if not isinstance(s, Allocate)), 0)
    allocations = [s for s in body[:leading] if isinstance(s, Allocate) and s.buffer in first]
    movable = [s for s in allocations if not s.buffer.grows and not s.buffer.swapped]
    memories: list[_Memory] = []
    for allocation in sorted(movable, key=lambda s: first[s.buffer]):
        buffer = allocation.buffer
        free = [m for m in memories if m.busy_until < first[buffer] and _suits(m.owner, allocation)]
        if free and not isinstance(allocation.count, int):
            memory = max(free, key=lambda m: m.busy_until)
            memory.busy_until, allocation.memory_of = last[buffer], memory.owner.buffer
        else:
            memories.append(_Memory(allocation, last[buffer]))
    body[:leading] = sorted(body[:leading], key=lambda s: getattr(s, "memory_of", None) is not None)


def _suits(owner: Allocate, guest: Allocate) -> bool:
    """A small buffer is better off by itself, where it may stay in registers."""
    spare = owner.count - guest.count
    is_alike = len(owner.buffer.shape) == len(guest.buffer.shape) or spare == 0
    return owner.buffer.dtype == guest.buffer.dtype and is_alike and never_negative(spare)
