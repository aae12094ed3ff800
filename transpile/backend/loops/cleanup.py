"""Removing dead statements, and folding unnamed numbers into the expression that uses them."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

from transpile.backend.loops import nests
from transpile.backend.loops.dependence import Footprint
from transpile.backend.loops.nests import (
    UNNAMED,
    Allocate,
    For,
    If,
    Load,
    Loop,
    Require,
    Statement,
    Store,
)

LONGEST = 24  # parts in one expression


def remove_dead(body: list[Statement]) -> None:
    while _sweep(body, _needed(body)):
        pass


def _needed(body: list[Statement]) -> set[Any]:
    feeds: dict[Any, list[Any]] = defaultdict(list)
    pending = []
    for statement in nests.walk(body):
        touched = [access.buffer for access in nests.own_accesses(statement)]
        if isinstance(statement, Store | Allocate) and statement.buffer.role == "local":
            feeds[statement.buffer] += touched
        else:
            pending += touched
    needed = set()
    while pending:
        if (buffer := pending.pop()) not in needed:
            needed.add(buffer)
            pending += feeds[buffer]
    return needed


def _sweep(body: list[Statement], needed: set[Any]) -> bool:
    """Whether a loop or a branch went, which may leave more unneeded."""
    kept, again = [], False
    for statement in body:
        for inner in statement.bodies:
            again |= _sweep(inner, needed)
        if isinstance(statement, For | If | Loop) and not any(statement.bodies):
            if not isinstance(statement, Loop) or statement.go is None:
                again = True
                continue
        if not isinstance(statement, Store | Allocate) or statement.buffer in needed:
            kept.append(statement)
    body[:] = kept
    return again


def hoist_indices(body: list[Statement]) -> None:
    """Check an index before a loop in which it stays the same. The loop can then vectorise."""
    result: list[Statement] = []
    for statement in body:
        for inner in statement.bodies:
            hoist_indices(inner)
        if isinstance(statement, For) and any(map(_is_lookup, statement.body)):
            changing = Footprint([statement]).changing
            for step in filter(_is_lookup, list(statement.body)):
                read = {a.buffer for a in nests.own_accesses(step) if a.mode == "read"}
                if changing.isdisjoint(read):
                    statement.body.remove(step)
                    result.append(step)
        result.append(statement)
    body[:] = result


def keep_lookups(body: list[Statement]) -> None:
    """Have each index checked, even if nothing reads its element."""
    for statements in [body, *(inner for s in nests.walk(body) for inner in s.bodies)]:
        for k, step in reversed(list(enumerate(statements))):
            if isinstance(step, Store) and _is_lookup(step):
                test = nests.Apply("greater_equal", (nests.integer(step.buffer), 0), nests.BOOL)
                statements.insert(k + 1, Require(test, is_urgent=False, origin=step.origin))


def _is_lookup(statement: Statement) -> bool:
    """Such a statement is the only one that writes its number."""
    value = statement.value if isinstance(statement, Store) else None
    return type(value) is nests.Apply and value.name == "index"


def find_sums(body: list[Statement]) -> None:
    """`x = x + y` may add in any order, in a loop that has no other use for `x`."""
    everywhere = Counter(access.buffer for access in nests.accesses(body))
    for loop in reversed([s for s in nests.walk(body) if isinstance(s, Loop)]):
        _take_subtotals(loop.body, everywhere)
        stores = [s for s in nests.walk(loop.body) if isinstance(s, Store) and _is_increment(s)]
        uses = Counter(a.buffer for a in nests.accesses([loop]) if a.mode != "add")
        increments = Counter(store.buffer for store in stores)
        for store in stores:
            if uses[store.buffer] == 2 * increments[store.buffer]:
                store.value, store.add = store.value.args[1], True
                everywhere[store.buffer] -= 1


def _take_subtotals(body: list[Statement], everywhere: Counter[Any]) -> None:
    """`t = x`, additions to `t` and `x = t` become `t = 0`, the additions and `x = x + t`."""
    copies = {
        (s.buffer, s.value.buffer): k
        for k, s in enumerate(body)
        if isinstance(s, Store) and type(s.value) is Load and not (s.add or s.at or s.value.at)
    }
    for (subtotal, total), first in copies.items():
        last = copies.get((total, subtotal), -1)
        between = nests.accesses(body[first + 1 : last]) if first < last else []
        additions = sum(a.buffer is subtotal and a.mode == "add" for a in between)
        is_only_summed = 0 < additions == everywhere[subtotal] - 2
        if (
            is_only_summed
            and total.dtype == nests.FLOAT
            and all(a.buffer is not total for a in between)
        ):
            added = nests.Apply("add", (Load(total), Load(subtotal)), total.dtype)
            body[first] = Store(subtotal, (), 0.0, origin=body[first].origin)
            body[last] = Store(total, (), added, origin=body[last].origin)


def _is_increment(store: Store) -> bool:
    is_sum = type(store.value) is nests.Apply and store.value.name == "add" and not store.add
    is_wide = store.buffer.dtype in (nests.FLOAT, complex)
    return is_sum and is_wide and store.value.args[0] == Load(store.buffer, store.at)


def start_numbers(body: list[Statement]) -> None:
    """Give a first value to what is read, under a test, before it is written: a placeholder."""
    for statement in nests.walk(body):
        if isinstance(statement, nests.Recursion):
            _start_numbers(statement.body, statement.shared)
    _start_numbers(body, [])


def _start_numbers(body: list[Statement], given: list[nests.Buffer]) -> None:
    stored = {s.buffer for s in nests.walk(body) if isinstance(s, Store) and not s.buffer.shape}
    first: dict[Any, str] = dict.fromkeys(given, "write")
    for access in nests.accesses(body):
        first.setdefault(access.buffer, access.mode)
    unset = [b for b, mode in first.items() if mode == "read" and b in stored and b.role == "local"]
    body[:0] = [Store(b, (), nests.Apply("cast", (0,), b.dtype)) for b in unset]


def drop_repeated_checks(body: list[Statement]) -> None:
    made: dict[Any, set[Any]] = {}  # each test that holds, and what it read
    kept = []
    for statement in body:
        for inner in statement.bodies:
            drop_repeated_checks(inner)
        if isinstance(statement, Require):
            if (statement.test, statement.is_urgent) in made:
                continue
            made[statement.test, statement.is_urgent] = {
                access.buffer for access in nests.own_accesses(statement)
            }
        elif made:
            written = {a.buffer for a in nests.accesses([statement]) if a.mode != "read"}
            made = {test: read for test, read in made.items() if read.isdisjoint(written)}
        kept.append(statement)
    body[:] = kept


def fold(body: list[Statement]) -> None:
    for statements in [body, *(inner for s in nests.walk(body) for inner in s.bodies)]:
        _start_sums(statements)
    counts = Counter((access.buffer, access.mode == "read") for access in nests.accesses(body))
    for statements in [body, *(inner for s in nests.walk(body) for inner in s.bodies)]:
        _fold(statements, counts)


def _start_sums(body: list[Statement]) -> None:
    """`x = 0` and then `x += y` is `x = y`."""
    zeros: dict[Any, Store] = {}
    gone = set()
    for statement in body:
        found = nests.accesses([statement])
        if isinstance(statement, Store) and statement.add and statement.buffer in zeros:
            zero = zeros[statement.buffer]
            if zero.at == statement.at and sum(a.buffer is zero.buffer for a in found) == 1:
                gone.add(zero)
                statement.add = False
        for access in found:
            zeros.pop(access.buffer, None)
            if access.mode != "read" and access.buffer.dtype == nests.INT:  # perhaps an index
                zeros = {b: zero for b, zero in zeros.items() if not zero.at}
        if isinstance(statement, Store) and not statement.add and _is_zero(statement.value):
            zeros[statement.buffer] = statement
    body[:] = [statement for statement in body if statement not in gone]


def _is_zero(value: Any) -> bool:
    if type(value) is nests.Apply and value.name == "cast":
        value = value.args[0]
    return type(value) in (int, float) and value == 0


def _size(expr: Any) -> int:
    return sum(1 for _ in nests.parts(expr))


def _fold(body: list[Statement], counts: Counter[Any]) -> None:
    waiting: dict[Any, Store] = {}  # numbers with one use, whose operands are still as they were
    readers: dict[Any, list[Any]] = defaultdict(list)
    gone = set()
    for statement in body:
        if isinstance(statement, Store | If | Require):
            room = LONGEST - sum(map(_size, nests.expressions(statement)))

            renames = isinstance(statement, Store) and type(statement.value) is Load

            def change(load: Load, renames: bool = renames) -> Any:
                nonlocal room
                store = waiting.pop(load.buffer, None)
                if store is None or _size(store.value) > max(room, 1):
                    return load
                is_copy = type(store.value) is Load and not store.value.at
                if not (is_copy or renames or load.buffer.name.startswith(UNNAMED)):
                    return load  # the user's name says what it is
                room -= _size(store.value) - 1
                gone.add(store)
                return store.value

            nests.redirect(statement, change)
        found = nests.accesses([statement])
        for access in found:
            if access.mode != "read":
                for buffer in readers.pop(access.buffer, ()):
                    waiting.pop(buffer, None)
        if isinstance(statement, Store) and not statement.add and not statement.buffer.shape:
            buffer = statement.buffer
            if counts[buffer, True] == counts[buffer, False] == 1:
                waiting[buffer] = statement
                for access in found:
                    readers[access.buffer].append(buffer)
    body[:] = [statement for statement in body if statement not in gone]
