"""A launch of one kernel, and how the turns of a loop nest are shared among its threads."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from transpile.backend.loops import nests
from transpile.backend.loops.dependence import Footprint, is_guard, only_added, own_axis
from transpile.backend.loops.nests import (
    FLOAT,
    INT,
    Access,
    Apply,
    Buffer,
    Expr,
    For,
    If,
    Index,
    Load,
    Require,
    Statement,
    Store,
)
from transpile.backend.loops.speculation import replaced
from transpile.backend.loops.views import Unsupported
from transpile.ir.sizes import Poly, Size, variables_of

ATOMIC = (FLOAT, INT, np.dtype(np.float32))
FOLDS = ("maximum", "minimum", "bitwise_or", "bitwise_and")  # besides sums, in any order


@dataclass(frozen=True, eq=False)
class Part:
    """Statements that run on each turn within a box."""

    low: Index
    size: Index
    body: list[Statement]

    @cached_property
    def accesses(self) -> list[Access]:
        return nests.accesses(self.body)


class Use(NamedTuple):
    access: Access
    part: Part


@dataclass(frozen=True, eq=False)
class Launch:
    """Threads share the turns of a box of this shape, and run its parts in order on each.

    With no axes there is one thread. With `totals`, each thread folds some turns into numbers of
    its own, a tree combines these, and `finish` runs once for each index along the `kept` axes.
    """

    counters: tuple[Buffer, ...]
    shape: Index
    parts: tuple[Part, ...]
    totals: Mapping[Buffer, str] = field(default_factory=dict)  # with the function that folds each
    kept: tuple[int, ...] = ()
    finish: list[Statement] = field(default_factory=list)
    scattered: frozenset[Buffer] = frozenset()  # several threads add to one element, atomically
    # Arrays that are written anew. Each first changes places with a buffer for its former values.
    former: Mapping[Buffer, Buffer] = field(default_factory=dict)
    when: Buffer | None = None  # a flag on the device, without which the kernel does nothing
    is_guard: bool = False  # whether later launches rely on a check in this one
    is_plain: bool = True  # whether it has only stores, checks and branches
    setup: tuple[Store, ...] = ()  # numbers that each thread works out for itself
    private: frozenset[Buffer] = frozenset()  # each thread has its own

    @property
    def statements(self) -> list[Statement]:
        return [*self.setup, *(s for part in self.parts for s in part.body), *self.finish]

    @cached_property
    def uses(self) -> dict[Buffer, list[Use]]:
        """What the parts touch."""
        found = defaultdict(list)
        for part in self.parts:
            for access in part.accesses:
                found[access.buffer].append(Use(access, part))
        return dict(found)

    @cached_property
    def accesses(self) -> list[Access]:
        found = [access for part in self.parts for access in part.accesses]
        found += nests.accesses([*self.setup, *self.finish])
        found += [Access(buffer, None, "read") for buffer in self.former.values()]
        return [*found, Access(self.when, (), "read")] if self.when else found

    @cached_property
    def touched(self) -> set[Buffer]:
        return {access.buffer for access in self.accesses}

    @cached_property
    def written(self) -> set[Buffer]:
        return {access.buffer for access in self.accesses if access.mode != "read"}

    @property
    def is_tree(self) -> bool:
        return bool(self.totals or self.finish)

    @property
    def turn(self) -> Index:
        return tuple(nests.integer(counter, signed=False) for counter in self.counters)

    def spans(self, part: Part) -> bool:
        return part.size == self.shape and not any(low != 0 for low in part.low)


def is_plain(body: list[Statement]) -> bool:
    return all(isinstance(s, Store | If | Require) for s in nests.walk(body))


def for_one_thread(statement: Statement) -> Launch:
    checks = any(isinstance(s, Require | nests.Allocate) for s in nests.walk([statement]))
    part = Part((), (), [statement])
    return Launch((), (), (part,), is_guard=checks, is_plain=is_plain(part.body))


def for_nest(loop: For, everywhere: Counter[Buffer]) -> Launch:
    """Share out as many levels as can be. `everywhere` counts the accesses of the whole region."""
    here = Counter(access.buffer for access in nests.accesses(loop.body))
    private = {b for b in here if b.role == "local" and here[b] == everywhere[b]}
    nest = [loop]
    while len(nest[-1].body) == 1 and isinstance(inner := nest[-1].body[0], For):
        if any(outer.counter in variables_of(inner.size) for outer in nest):
            break
        nest.append(inner)
    while nest:
        if launch := _shared(nest, private):
            return replace(launch, is_guard=is_guard(loop))
        nest.pop()
    raise Unsupported("a loop whose turns depend on each other")


def is_own(
    buffer: Buffer, at: Index, box: Mapping[Buffer, Size], changing: Collection[Buffer]
) -> bool:
    """Whether an index names another element on each turn of some loops, by counter and size."""
    varying = {*changing, *box}
    if all(own_axis([Access(buffer, at, "write")], c, varying) is not None for c in box):
        return True
    turn = tuple(nests.integer(counter, signed=False) for counter in box)
    rest = buffer.address(at) - nests.position(turn, tuple(box.values()))
    return bool(at) and varying.isdisjoint(variables_of(rest))


def _shared(nest: list[For], private: set[Buffer]) -> Launch | None:
    """`None` if turns meet in any way but by folding values into one element."""
    body, box = nest[-1].body, {loop.counter: loop.size for loop in nest}
    inner = Footprint(body)
    changing = inner.changing | set(box)
    folds: list[Store] = []
    kept: tuple[Buffer, ...] | None = None
    scattered, carried = set(), []
    for buffer in sorted(inner.writes - private, key=lambda b: b.birth):
        sites = inner.sites[buffer]
        places = {site.at for site in sites}
        if all(own_axis(sites, counter, changing) is not None for counter in box):
            continue
        at = places.pop() if len(places) == 1 else None
        if at is not None and is_own(buffer, at, box, changing):
            continue
        is_sum = only_added(sites) or (buffer in nest[0].sums and buffer.dtype.kind == "f")
        if is_sum and not buffer.shape:
            carried.append(buffer)
            kept = ()
            continue
        stores = _folds_into(buffer, body)
        named = {v for store in stores for k in store.at for v in variables_of(k)}
        axes = tuple(counter for counter in box if counter in named)
        apart = not axes or (
            at is not None and is_own(buffer, at, {c: box[c] for c in axes}, changing)
        )
        if stores and apart and named.isdisjoint(inner.changing) and kept in (None, axes):
            folds += stores
            kept = axes
        elif buffer.dtype in ATOMIC and only_added(sites):
            scattered.add(buffer)
        else:
            return None
    if carried and any(variables_of(k) & set(box) for store in folds for k in store.at):
        return None
    totals: dict[Buffer, str] = {}
    finish: list[Statement] = []
    for buffer in carried:
        finish.append(_carried_apart(buffer, body, totals))
    for store in folds:
        finish.append(_folded_apart(store, totals))
    counters, shape = tuple(box), tuple(box.values())
    return Launch(
        counters,
        shape,
        (Part((0,) * len(shape), shape, body),),
        totals,
        tuple(map(counters.index, kept or ())),
        finish,
        frozenset(scattered),
        is_plain=is_plain(body) and not any(b.shape for b in private & inner.writes),
    )


def _fold_of(store: Store) -> tuple[str, Expr] | None:
    """The function by which a store folds a value into its element, and that value."""
    value = store.value
    if store.add:
        return "add", value
    if type(value) is Apply and value.name in FOLDS:
        if value.args[0] == Load(store.buffer, store.at):
            return value.name, value.args[1]
    return None


def _folds_into(buffer: Buffer, body: list[Statement]) -> list[Store]:
    """The stores to a buffer, if all that the body does with it is to fold by one function."""
    stores = [s for s in body if isinstance(s, Store) and s.buffer is buffer and _fold_of(s)]
    expected = sum(1 if store.add else 2 for store in stores)
    found = sum(access.buffer is buffer for access in nests.accesses(body))
    functions = {fold[0] for store in stores if (fold := _fold_of(store))}
    return stores if found == expected and len(functions) == 1 else []


def _new_total(buffer: Buffer, function: str, totals: dict[Buffer, str]) -> Buffer:
    """It is always 64 bits wide, so that a long sum of float32 keeps its digits."""
    total = Buffer(FLOAT if buffer.dtype.kind == "f" else INT, (), f"{buffer.name}_part")
    totals[total] = function
    return total


def _folded_apart(store: Store, totals: dict[Buffer, str]) -> Store:
    """Have the store fold into a total. Returns the store that brings that to the element."""
    function, value = _fold_of(store)  # type: ignore[misc]
    total, last = _new_total(store.buffer, function, totals), replace(store, value=None)
    store.buffer, store.at = total, ()
    if store.add:
        last.value = Load(total)
    else:
        dtype = last.buffer.dtype
        store.value = Apply(function, (Load(total), value), total.dtype)
        narrow = Load(total) if dtype == total.dtype else Apply("cast", (Load(total),), dtype)
        last.value = Apply(function, (Load(last.buffer, last.at), narrow), dtype)
    return last


def _carried_apart(buffer: Buffer, body: list[Statement], totals: dict[Buffer, str]) -> Store:
    """The same for a number that a map's examples add to, however they write that."""
    total = _new_total(buffer, "add", totals)
    for statement in nests.walk(body):
        nests.redirect(statement, lambda load: Load(total) if load.buffer is buffer else load)
    return Store(buffer, (), Load(total), add=True)


def substituted(expr: Expr, values: dict[Buffer, Size]) -> Expr:
    """The expression with other values for some counters."""
    if type(expr) is Apply:
        return expr._replace(args=tuple(substituted(arg, values) for arg in expr.args))
    if type(expr) is Load:
        return Load(expr.buffer, tuple(replaced(k, values) for k in expr.at))
    return replaced(expr, values) if type(expr) is Poly else expr


def rewritten(body: Iterable[Statement], change: Callable[[Expr], Expr]) -> list[Statement]:
    """Copies of plain statements, with a change to each expression and each element written."""
    done: list[Statement] = []
    for s in body:
        if isinstance(s, Store):
            buffer, at = change(Load(s.buffer, s.at))
            done.append(replace(s, buffer=buffer, at=at, value=change(s.value)))
        elif isinstance(s, If):
            then, otherwise = (rewritten(inner, change) for inner in s.bodies)
            done.append(replace(s, test=change(s.test), then=then, otherwise=otherwise))
        else:
            assert isinstance(s, Require)
            done.append(replace(s, test=change(s.test)))
    return done
