"""Running the examples of a loop side by side, where each has loops of its own.

Alone, an example waits for each of its results in turn. So the examples are taken in blocks, their
own loops move outside, and each straight run of statements becomes a loop over the block's *lanes*,
which vectorises. A mask says which lanes are still in a loop, or have taken a branch.

A number is *uniform* if it is the same in all lanes that read it, and is then computed once. Any
other that outlives its run of statements is kept in an array with a place for each lane.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from transpile.backend.loops import nests
from transpile.backend.loops.dependence import (
    SCALAR_FUNCTIONS,
    Footprint,
    only_added,
    own_axis,
    read_before_written,
)
from transpile.backend.loops.nests import (
    BOOL,
    INT,
    Allocate,
    Apply,
    Buffer,
    Expr,
    For,
    If,
    Launch,
    Load,
    Loop,
    Require,
    Statement,
    Store,
)
from transpile.backend.loops.speculation import Speculation
from transpile.backend.loops.views import test
from transpile.ir.sizes import Size, variables_of

LANES = 32
GROUP = 8  # lanes. A loop leaves out the groups at either end whose lanes have all finished.
SHORT = 8  # elements. An example with longer arrays vectorises along those.
LONGEST_TAPE = 10_000  # turns. With longer tapes, a block's would not stay in the cache.
LIBM = SCALAR_FUNCTIONS - {"index"}


class Unsuited(Exception):
    """The loop would not vectorise across its examples."""


def spread(body: list[Statement], guesses: Speculation) -> None:
    everywhere = Counter(access.buffer for access in nests.accesses(body))
    for launch in [s for s in nests.walk(body) if isinstance(s, Launch)]:
        if _is_worthwhile(launch.loop, guesses):
            try:
                launch.loop = _Block(launch.loop, everywhere).loop()
            except Unsuited:
                continue


def _is_worthwhile(loop: For, guesses: Speculation) -> bool:
    inner, inside = Footprint(loop.body), list(nests.walk(loop.body))
    if Loop not in inner.kinds or not inner.kinds <= {Store, If, For, Loop, Require, Allocate}:
        return False
    sizes = [guesses.seen(s.size) for s in inside if isinstance(s, For)]
    if None in sizes or max(filter(None, sizes), default=0) > SHORT or inner.functions & LIBM:
        return False
    loops = [s for s in inside if isinstance(s, Loop)]
    turns = (abs(guesses.seen(s.bounds[1] - s.bounds[0]) or 0) for s in loops if s.bounds)
    has_tapes = any(b.grows or b.room != 0 for b in inner.writes)
    if has_tapes and max(turns, default=0) > LONGEST_TAPE:
        return False
    return any(map(_waits, loops))


def _waits(loop: Loop) -> bool:
    """Whether a turn needs a number from the turn before, other than to add to it."""
    sites = Footprint(loop.body).sites
    carried = read_before_written(loop.body, {loop.counter}) & Footprint(loop.body).writes
    return any(b.dtype != INT and not only_added(sites[b]) for b in carried) or bool(loop.go)


def _reads(statement: Statement) -> set[Buffer]:
    return {a.buffer for a in nests.own_accesses(statement) if a.mode != "write"}


def _repeats(statement: Statement) -> bool:
    return any(isinstance(s, For | Loop) for s in nests.walk([statement]))


@dataclass
class _Run:
    """Statements for each lane that the mask allows. The lane's numbers are fetched around them."""

    loop: For
    mask: Expr | None
    statements: list[Statement]


class _Block:
    def __init__(self, examples: For, everywhere: Counter[Buffer]) -> None:
        self.examples, self.inner = examples, Footprint(examples.body)
        here = Counter(access.buffer for access in nests.accesses(examples.body))
        self.private = {
            b for b in self.inner.writes if here[b] == everywhere[b] and b.role == "local"
        }
        for buffer in self.inner.writes - self.private:
            sites = self.inner.sites[buffer]
            is_apart = own_axis(sites, examples.counter, self.inner.changing) is not None
            if not is_apart and not only_added(sites):
                raise Unsuited
        self.varying = {examples.counter, *(b for b in self.private if b.shape)}
        while self._learn(examples.body, False):
            pass
        self.first, self.count, self.counter = (
            Buffer(INT, (), n) for n in ("first", "lanes", "lane")
        )
        self.lane = nests.integer(self.counter, False)
        self.arrays = {b: self._widened(b) for b in self.private if b.shape}
        self.runs: list[_Run] = []
        self.span: tuple[Size, Size] = 0, nests.integer(self.count, False)  # of the lanes at work

    def _differs(self, statement: Statement) -> bool:
        read = _reads(statement)
        return not read.isdisjoint(self.varying) or bool(read & self.inner.writes - self.private)

    def _learn(self, body: list[Statement], in_branch: bool) -> bool:
        """Whether more numbers are found to vary."""
        count = len(self.varying)
        for statement in body:
            if isinstance(statement, Store) and (in_branch or self._differs(statement)):
                self.varying.add(statement.buffer)
            if statement.bodies and self._differs(statement):
                self.varying.update(self._escaping(statement), self._out_of_step(statement))
            for inner in statement.bodies:
                self._learn(inner, in_branch or not _repeats(statement))
        return len(self.varying) > count

    def _escaping(self, construct: Statement) -> set[Buffer]:
        """What it writes and something outside it reads."""
        inside = set(nests.walk([construct]))
        outside = (s for s in nests.walk(self.examples.body) if s not in inside)
        return Footprint([construct]).writes & {b for s in outside for b in _reads(s)}

    def _out_of_step(self, construct: Statement) -> set[Buffer]:
        """What it carries on from turns that not every lane has taken.

        Those are its own, if the lanes begin at different ones, and those of its earlier runs. The
        second side of a branch runs after the first.
        """
        loops = [s for s in nests.walk(self.examples.body) if isinstance(s, For | Loop)]
        around = [s for s in loops if construct in nests.walk(s.body)]
        if isinstance(construct, Loop) and construct.bounds:
            if not self.varying.isdisjoint(variables_of(construct.bounds[0])):
                around.append(construct)
        carried = {b for s in around for b in read_before_written(s.body, {s.counter})}
        if isinstance(construct, If):
            first = Footprint(construct.then).writes
            carried |= first & read_before_written(construct.otherwise, set())
        return Footprint([construct]).writes & carried

    def _widened(self, buffer: Buffer) -> Buffer:
        if any(not self.varying.isdisjoint(variables_of(n)) for n in buffer.shape):
            raise Unsuited
        wide = Buffer(buffer.dtype, (*buffer.shape, LANES), buffer.name)
        wide.grows, wide.room = buffer.grows, buffer.room * LANES
        return wide

    def _place(self, load: Load) -> Load:
        if load.buffer not in self.arrays:
            return load
        if len(load.at) == len(load.buffer.shape):
            return Load(self.arrays[load.buffer], (*load.at, self.lane))
        return Load(self.arrays[load.buffer], (load.at[0] * LANES + self.lane,))

    def _for_one_lane(self, statement: Statement) -> Statement:
        """A copy that uses the lane's place in each private array."""
        is_checked = isinstance(statement, Require) and statement.is_urgent
        if (
            is_checked
            or isinstance(statement, Allocate)
            or "index" in Footprint([statement]).functions
        ):
            raise Unsuited
        made = replace(statement)
        nests.redirect(made, self._place)
        if isinstance(made, If):
            made.then, made.otherwise = (list(map(self._for_one_lane, b)) for b in made.bodies)
        return made

    def loop(self) -> For:
        examples, start = self.examples, nests.integer(self.first, False)
        body = self._body(examples.body, None)
        self._fetch_numbers()
        for run in self.runs:  # LLVM clears a complex number by a call, and would complain of that
            run.loop.over_lanes = all(b.dtype.kind != "c" for b in Footprint(run.loop.body).writes)
        count = Store(self.count, (), Apply("minimum", (examples.size - start, LANES), INT))
        return replace(examples, counter=self.first, body=[count, *body], step=LANES)

    def _body(self, statements: list[Statement], mask: Expr | None) -> list[Statement]:
        done: list[Statement] = []
        for statement in statements:
            if _repeats(statement):
                self._construct(done, statement, mask)
            elif isinstance(statement, Allocate) and statement.buffer in self.arrays:
                if not self.varying.isdisjoint(variables_of(statement.count)):
                    raise Unsuited
                wide = self.arrays[statement.buffer]
                done.insert(
                    len(done) - bool(self._open(done)),
                    replace(statement, buffer=wide, count=statement.count * LANES),
                )
            elif self._is_uniform(statement):
                self._once(done, statement)
            else:
                self._each(done, mask, self._for_one_lane(statement))
        return done

    def _is_uniform(self, statement: Statement) -> bool:
        if isinstance(statement, Store):
            return statement.buffer in self.private and statement.buffer not in self.varying
        return isinstance(statement, Require) and not self._differs(statement)

    def _open(self, done: list[Statement]) -> _Run | None:
        """The run that the statements end with."""
        return next((run for run in self.runs if done and run.loop is done[-1]), None)

    def _once(self, done: list[Statement], statement: Statement) -> None:
        run = self._open(done)
        may_lead = run and not Footprint([statement]).conflicts(Footprint(self._guarded(run)))
        done.insert(len(done) - bool(may_lead), statement)

    def _each(self, done: list[Statement], mask: Expr | None, *statements: Statement) -> None:
        run = self._open(done)
        if run is None or run.mask != mask:
            start, stop = self.span
            run = _Run(For(self.counter, stop, [], start=start, over_lanes=True), mask, [])
            self.runs.append(run)
            done.append(run.loop)
        run.statements += statements

    def _guarded(self, run: _Run) -> list[Statement]:
        return run.statements if run.mask is None else [If(run.mask, run.statements, [])]

    def _number(self, dtype: Any, name: str) -> Load:
        """A new one that varies."""
        number = Buffer(dtype, (), name)
        self.varying.add(number)
        self.private.add(number)
        return Load(number)

    def _new_mask(self, done: list[Statement], outer: Expr | None, name: str) -> Load:
        mask = self._number(BOOL, name)
        if outer is not None:
            self._each(done, None, Store(*mask, False))
        return mask

    def _set_mask(
        self, done: list[Statement], outer: Expr | None, mask: Load, value: Expr, anyone: Buffer
    ) -> Load:
        """In the lanes of `outer`. `anyone` becomes whether it is set in one of them.

        Returns a number with a bit for each such lane.
        """
        bits = Load(Buffer(INT, (), f"{mask.buffer.name}_bits"))
        bit = Apply("left_shift", (Apply("cast", (mask,), INT), self.lane), INT)
        self._once(done, Store(*bits, 0))
        self._each(done, outer, Store(*mask, nests.map_loads(value, self._place)))
        self._each(done, outer, Store(*bits, Apply("bitwise_or", (bits, bit), INT)))
        done.append(Store(anyone, (), test("not_equal", bits, 0)))
        return bits

    def _construct(self, done: list[Statement], statement: Statement, mask: Expr | None) -> None:
        if isinstance(statement, If):
            done += (
                self._branch(statement, mask)
                if self._differs(statement)
                else [
                    replace(
                        statement,
                        then=self._body(statement.then, mask),
                        otherwise=self._body(statement.otherwise, mask),
                    )
                ]
            )
        elif isinstance(statement, For | Loop) and not self._differs(statement):
            done.append(replace(statement, body=self._body(statement.body, mask)))
        elif isinstance(statement, Loop) and statement.go is not None:
            self._while(done, statement, mask)
        elif isinstance(statement, Loop):
            self._uneven(done, statement, mask)
        else:
            raise Unsuited

    def _branch(self, branch: If, outer: Expr | None) -> Iterator[Statement]:
        choosing: list[Statement] = []
        sides = []
        for body, wanted in ((branch.then, True), (branch.otherwise, False)):
            if body:
                mask, anyone = (
                    self._new_mask(choosing, outer, "taken"),
                    Buffer(BOOL, (), "any_taken"),
                )
                self._set_mask(choosing, outer, mask, test("equal", branch.test, wanted), anyone)
                sides.append(If(Load(anyone), self._body(body, mask), [], origin=branch.origin))
        yield from (*choosing, *sides)

    def _while(self, done: list[Statement], loop: Loop, outer: Expr | None) -> None:
        if any(not self.varying.isdisjoint(variables_of(n)) for n in loop.bounds):
            raise Unsuited
        mask, anyone = self._new_mask(done, outer, "active"), Buffer(BOOL, (), "any_active")
        self._set_mask(done, outer, mask, loop.go, anyone)
        whole, (low, high) = self.span, (Buffer(INT, (), name) for name in ("low", "high"))
        done += [Store(low, (), whole[0]), Store(high, (), whole[1])]
        self.span = nests.integer(low, False), nests.integer(high, False)
        body = self._body(loop.body, mask)
        bits = self._set_mask(body, mask, mask, loop.go, anyone)
        end = Apply("minimum", (Apply("end_of_groups", (bits, GROUP), INT), whole[1]), INT)
        body += [Store(low, (), Apply("start_of_groups", (bits, GROUP), INT)), Store(high, (), end)]
        self.span = whole
        done.append(replace(loop, go=Load(anyone), body=body))

    def _uneven(self, done: list[Statement], loop: Loop, outer: Expr | None) -> None:
        """A range of which one end varies: the lanes go through the longest together."""
        start, stop, step = loop.bounds
        varies = [not self.varying.isdisjoint(variables_of(end)) for end in (start, stop)]
        if step not in (1, -1) or all(varies):
            raise Unsuited
        own, fixed = (start, stop) if varies[0] else (stop, start)
        is_upper = varies[0] == (step == -1)
        ends = self._number(INT, "end")
        farthest = Buffer(INT, (), "farthest")
        further = Apply("maximum" if is_upper else "minimum", (Load(farthest), own), INT)
        self._once(done, Store(farthest, (), fixed))
        if outer is not None:
            self._each(done, None, Store(*ends, fixed))
        self._each(done, outer, Store(*ends, own), Store(farthest, (), further))
        relation = ("less" if is_upper else "greater") + ("_equal" if varies[0] else "")
        mask = test(relation, nests.integer(loop.counter), ends)
        far = nests.integer(farthest)
        bounds = (far, stop, step) if varies[0] else (start, far, step)
        done.append(replace(loop, bounds=bounds, body=self._body(loop.body, mask)))

    def _promote(self, run: _Run) -> dict[Load, Load]:
        """Have a masked run use numbers in place of the elements that every lane may touch."""
        inside, accesses = Footprint(run.statements), nests.accesses(run.statements)
        always = {a[:2] for s in run.statements for a in nests.own_accesses(s)}
        own = self.lane, nests.integer(self.examples.counter, False)
        unsteady = self.varying | inside.writes | {self.counter}
        numbers: dict[Load, Load] = {}
        for buffer in sorted(inside.sites, key=lambda b: b.birth):
            indices: Any = dict.fromkeys(a.at for a in accesses if a.buffer is buffer)
            if not buffer.shape or (buffer in inside.writes and len(indices) > 1):
                continue
            for at in indices:
                # Some lane is at work, so an index that all lanes share is in range.
                is_safe = all(k in own or unsteady.isdisjoint(variables_of(k)) for k in at)
                is_apart = buffer not in inside.writes or any(k in own for k in at)
                if is_safe and is_apart and (buffer, at) in always:
                    numbers[Load(buffer, at)] = self._number(buffer.dtype, f"{buffer.name}_item")
        for statement in nests.walk(run.statements):
            nests.redirect(statement, lambda load: numbers.get(load, load))
        return numbers

    def _unmasked(self, run: _Run, kept: set[Buffer]) -> list[Statement]:
        """The run for all lanes, after which those that are masked out get their old numbers back.

        Without AVX-512, a loop that touches memory under a mask is slow or does not vectorise.
        """
        if run.mask is None:
            return run.statements
        changed = Footprint(run.statements).writes
        numbers = self._promote(run)
        loads = [Store(*number, place) for place, number in numbers.items()]
        stores = [Store(*place, x) for place, x in numbers.items() if place.buffer in changed]

        def is_private(statement: Statement) -> bool:
            inside = Footprint([statement])
            is_plain = inside.writes <= self.private and not any(b.shape for b in inside.sites)
            return is_plain and not any(isinstance(s, Require) for s in nests.walk([statement]))

        masked = [s for s in run.statements if not is_private(s)]
        if not self.private.isdisjoint(Footprint(masked).writes):
            return [*loads, *self._guarded(run), *stores]
        lasting = (changed & kept) | {store.value.buffer for store in stores}
        olds = {
            b: self._number(b.dtype, f"old_{b.name}")
            for b in sorted(lasting, key=lambda b: b.birth)
        }
        mask = self._number(BOOL, "at_work")
        return [
            *loads,
            Store(*mask, run.mask),
            *(Store(*old, Load(b)) for b, old in olds.items()),
            *(If(mask, [s], [], origin=s.origin) if s in masked else s for s in run.statements),
            *(Store(b, (), Apply("where", (mask, Load(b), x), b.dtype)) for b, x in olds.items()),
            *stores,
        ]

    def _fetch_numbers(self) -> None:
        """Give each run its body. Lanes that are masked out store what they load, which is faster
        than a masked store."""
        example = self.examples.counter
        inherited = [read_before_written(self._guarded(run), set()) for run in self.runs]
        kept = {b for read in inherited for b in read & self.varying & self.private if not b.shape}
        places = {
            b: Load(Buffer(b.dtype, (LANES,), f"{b.name}_lanes"), (self.lane,))
            for b in sorted(kept, key=lambda b: b.birth)
        }
        for run in self.runs:
            body = self._unmasked(run, kept)
            surely_written: set[Buffer] = set()
            written = Footprint(body).writes
            needed = read_before_written(body, surely_written) | (written - surely_written)
            if example in needed:
                run.loop.body.append(
                    Store(example, (), nests.integer(self.first, False) + self.lane)
                )
            run.loop.body += [Store(b, (), place) for b, place in places.items() if b in needed]
            run.loop.body += body
            run.loop.body += [Store(*place, Load(b)) for b, place in places.items() if b in written]
