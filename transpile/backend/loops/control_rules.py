"""Branches, loops and maps. A value that crosses one of their edges gets a home to be put in."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from transpile.backend.loops import cleanup, list_rules, nests, rewrites
from transpile.backend.loops.indexing import as_size
from transpile.backend.loops.nests import BOOL, INT, Apply, Buffer, Load
from transpile.backend.loops.scalars import cast, is_size
from transpile.backend.loops.speculation import is_global, quotient
from transpile.backend.loops.views import View, filled, over, test
from transpile.ir import Array, Block, ListOf, Node, Var, expect, sizes
from transpile.ir.control import MAP, Loop, Map
from transpile.ir.sizes import Size

if TYPE_CHECKING:
    from transpile.backend.loops.lowering import Lowering

Part = tuple[Var, int]  # a variable, and which of its views: a ragged list has two


def _views(values: Sequence[Any]) -> list[View]:
    return [view for value in values for view in (value if type(value) is tuple else (value,))]


def _parts(variables: Sequence[Var], values: Sequence[Any]) -> list[Part]:
    pairs = zip(variables, values, strict=True)
    return [(v, k) for v, value in pairs for k in range(len(_views([value])))]


def _bind(
    w: Lowering, variables: Sequence[Var], like: Sequence[Any], views: Sequence[View]
) -> None:
    rest = iter(views)
    for v, value in zip(variables, like, strict=True):
        w.bind(v, tuple(next(rest) for _ in value) if type(value) is tuple else next(rest))


def known_before(shape: Sequence[Size], birth: int) -> bool:
    """Whether the sizes were known at that time."""
    return all(v.birth < birth for n in shape for v in sizes.variables_of(n))  # type: ignore[attr-defined]


def _move(w: Lowering, homes: Sequence[View], sources: Sequence[View], own: set[Size]) -> None:
    """Put all values in their homes at once. `own` are the homes' variables for sizes."""
    pairs = list(zip(homes, sources, strict=True))
    numbers = [(home.value, source.value, home.dtype) for home, source in pairs if not home.shape]
    for home, source in pairs:
        numbers += [(m, n, INT) for m, n in zip(home.shape, source.shape, strict=True) if m in own]
    arrays = [(h, s) for h, s in pairs if h.shape and not (s.dense and s.buffer is h.buffer)]
    arrays = _exchange(w, arrays, own, [s for _, s in pairs])
    written = {home.buffer for home, _ in arrays}
    arrays = [(h, w.copy(s) if s.buffer in written else s) for h, s in arrays]
    for home, source in arrays:
        assert home.buffer is not None
        shape = tuple(n if m in own else m for m, n in zip(home.shape, source.shape, strict=True))
        target = over(home.buffer, shape)
        if home.buffer.grows or not own.isdisjoint(home.shape):
            w.grow(target)
        if not source.undefined:
            w.copy_into(target, source)

    numbers = [(place, value, dtype) for place, value, dtype in numbers if place != value]
    changed: set[Any] = set()
    held = []
    for place, value, dtype in numbers:
        read = {a.buffer for a in nests.own_accesses(nests.Require(value))}
        name = (place.buffer if type(place) is Load else place.atom.args[0]).name
        held.append(w.variable(value, dtype, f"next_{name}").value if read & changed else value)
        changed |= {a.buffer for a in nests.own_accesses(nests.Require(place))}
    for (place, _, _), value in zip(numbers, held, strict=True):
        w.assign(place, value)


def _exchange(w: Lowering, arrays: Any, own: set[Size], sources: list[View]) -> Any:
    """Swap the buffers of two arrays that change places. Returns the moves that are left."""
    uses = Counter(source.buffer for source in sources)
    moves = {
        home.buffer: source.buffer
        for home, source in arrays
        if source.dense and uses[source.buffer] == 1 and own.isdisjoint(home.shape)
        if home.buffer.shape == source.buffer.shape == home.shape
    }
    done = {a for a, b in moves.items() if moves.get(b) is a}
    for a, b in moves.items():
        if a in done and a.birth < b.birth:
            a.swapped = b.swapped = True
            w.add(nests.Swap(a, b))
    return [(home, source) for home, source in arrays if home.buffer not in done]


def lower_cond(w: Lowering, node: Node) -> None:
    condition = w.operand(node.args[0])
    condition = cast(w, condition.value, Array(condition.dtype, 0), BOOL)
    raising = [rewrites.always_raises(block) for block in node.blocks]
    if type(condition) is bool or any(raising):
        taken = condition if type(condition) is bool else raising[1]
        if type(condition) is not bool:
            w.require(condition if taken else test("equal", condition, False))
        for v, value in zip(node.results, w.block(node.blocks[not taken]), strict=True):
            w.bind(v, value)
        return
    for inner in Block((), (node,), ()).walk():
        if inner.op.updates and type(view := w.values.get(inner.args[0])) is View and view.dense:
            w.vacate(view.buffer)
    birth, bodies, values = nests.now(), [], []
    for block in node.blocks:
        with w.into([], conditional=True) as body:
            values.append(w.block(block))
        bodies.append(body)
    sides = [_views(side) for side in values]
    users = Counter(b for pair in zip(*sides, strict=True) for b in {view.buffer for view in pair})
    own: set[Size] = set()
    homes = []
    for (v, _), *pair in zip(_parts(node.results, values[0]), *sides, strict=True):
        w.name = w.name_of(v)
        given = [view for view in pair if not view.undefined] or pair
        shape = []
        for column in zip(*(view.shape for view in given), strict=True):
            agreed = {w.speculation.resolve(n) for n in column}
            if len(agreed) == 1 and known_before(column, birth):
                shape.append(agreed.pop())
            else:
                shape.append(w.natural())
                own.add(shape[-1])
        if not shape:
            homes.append(w.empty(pair[0].dtype))
            if pair[0].dtype == INT and all(is_size(view.value) for view in pair):
                w.choices[homes[-1].value] = {view.value for view in pair}
            continue
        free = [
            b
            for view in given
            if view.dense and (b := view.buffer) and known_before(b.shape, birth)
            if all(other.dense and other.buffer is b for other in pair)
            or (users[b] == 1 and w.is_free(b))
        ]
        room = tuple(0 if n in own else n for n in shape)
        buffer = min(free, key=lambda b: b.birth) if free else Buffer(pair[0].dtype, room, w.name)
        homes.append(replace(over(buffer, tuple(shape)), undefined=given[0].undefined))
    for body, side in zip(bodies, sides, strict=True):
        with w.into(body, conditional=True):
            _move(w, homes, side, own)
    w.add(nests.If(condition, *bodies))
    _bind(w, node.results, values[0], homes)


def lower_trial(w: Lowering, node: Node) -> None:
    with w.into([]) as body:
        w.block(node.blocks[0])
    cleanup.keep_lookups(body)
    w.body += body
    w.bind(node.result, ())


class Carried:
    """The homes of the values that a loop or a map carries."""

    def __init__(
        self, w: Lowering, node: Node, variables: Sequence[Var], initial: Any, turn: Any = None
    ) -> None:
        """`turn` counts the iterations from 0, where a size can."""
        self.w, self.variables, self.turn = w, variables, turn
        self.stepping: dict[Part, tuple[Size, Size]] = {}  # a list's first length, and its step
        self.values = [w.operand(x) for x in initial]
        self.parts = _parts(variables, self.values)
        self.own: set[Size] = set()
        self.homes: list[View] = []
        self.used = {
            v
            for inner in node.blocks[0].nodes
            for v in inner.operands
            if isinstance(v.type, Array) and not inner.blocks
        }
        kept = [*w.data_reads(node.blocks[0]), *(node.args[1] if node.op is MAP else ())]
        for view in _views(self.values):
            w.vacate(view.buffer if view.dense else None, w.data_reads(node.blocks[0]))
        taken = {view.buffer for view in _views([w.operand(v) for v in kept])}
        for part, view in zip(self.parts, _views(self.values), strict=True):
            w.name = w.name_of(part[0])
            if not view.shape:
                self.homes.append(w.variable(view.value, view.dtype))
                continue
            if not view.dense or view.buffer in taken or not w.is_free(view.buffer):
                view = w.copy(view)
            assert view.buffer is not None
            taken.add(view.buffer)
            is_list = isinstance(part[0].type, ListOf)
            shape = list(view.shape)
            for axis, n in enumerate(shape):
                if not axis and part in w.speculation.steps:
                    self.stepping[part] = n, w.speculation.resolve(w.speculation.steps[part])
                    shape[0] = n + turn * self.stepping[part][1]
                elif (is_list and not axis) or (*part, axis) in w.speculation.varying:
                    shape[axis] = w.natural(n, f"{w.name}_len" if is_list else "")
                    self.own.add(shape[axis])
            self.homes.append(over(view.buffer, tuple(shape)))
        _bind(w, variables, self.values, self.homes)

    def update(self, values: Sequence[Any], *extra: tuple[View, View]) -> None:
        guesses, views = self.w.speculation, _views(values)
        self._step(views)
        _move(
            self.w,
            [*self.homes, *(h for h, _ in extra)],
            [*views, *(s for _, s in extra)],
            self.own,
        )
        for k, (part, home, view) in enumerate(zip(self.parts, self.homes, views, strict=True)):
            shape = list(home.shape)
            for axis, (m, n) in enumerate(zip(home.shape, view.shape, strict=True)):
                if m not in self.own and guesses.resolve(m) != guesses.resolve(n):
                    if not view.undefined and not self._must_match(part[0], m, n):
                        guesses.doubted.add((*part, axis))
                        shape[axis] = self.w.natural(0)
            self.homes[k] = replace(home, shape=tuple(shape))

    def _step(self, views: list[View]) -> None:
        """A list that grows or shrinks evenly needs no variable for its length."""
        guesses = self.w.speculation
        for k, (part, home, view) in enumerate(zip(self.parts, self.homes, views, strict=True)):
            if isinstance(part[0].type, ListOf) and self.turn is not None:
                step = guesses.resolve(view.shape[0] - home.shape[0])
                if part in self.stepping:
                    if step != guesses.resolve(self.stepping[part][1]):
                        del guesses.steps[part]
                        guesses.learnt = True
                    self.homes[k] = home.first(view.shape[0])
                    if not view.dense or view.buffer is not home.buffer:
                        self.w.grow(self.homes[k])
                elif is_global(step):
                    guesses.steps[part], guesses.learnt = step, True

    def _must_match(self, v: Var, old: Size, new: Size) -> bool:
        """An array that is used, and then remade from other arrays, is taken to keep its size."""
        old, new = map(self.w.speculation.resolve, (old, new))
        unrelated = sizes.variables_of(old).isdisjoint(sizes.variables_of(new))
        if unrelated and old not in (0, 1) and is_global(old) and is_global(new):
            return v in self.used and self.w.speculation.bind(old, new)
        return False

    def finish(self, results: Sequence[Var], trips: Size = 0) -> None:
        for k, part in enumerate(self.parts):
            if part in self.stepping:
                first, step = self.stepping[part]
                self.homes[k] = self.homes[k].first(first + trips * step)
        _bind(self.w, results, self.values, self.homes)


def _trips(w: Lowering, start: Size, stop: Size, step: Size) -> Size:
    if type(step) is int:
        extent = stop - start if step > 0 else start - stop
        if is_global(extent) and not w.conditional:
            w.speculation.take_natural(extent)
            w.likely(extent)
        extent = extent if w.speculation.proves(extent) else sizes.clamp(extent)
        return extent if abs(step) == 1 else quotient(extent + abs(step) - 1, abs(step))
    floored = Apply("floor_divide", (start - stop, step), INT)
    return w.natural(Apply("maximum", (Apply("negative", (floored,), INT), 0), INT), "trips")


def lower_loop(w: Lowering, node: Node) -> None:
    loop = Loop.of(node)
    start, step = (as_size(w, w.operand(x)) for x in (loop.start, loop.step))
    stop = None if loop.stop is None else as_size(w, w.operand(loop.stop))
    if type(step) is not int or not step:
        w.require(test("not_equal", step, 0))
        step = step or 1
    counter = Buffer(INT, (), w.name_of(loop.counter, "step"))
    bounds: Any = ()
    ends: Any = None
    if stop is not None:
        trips = _trips(w, start, stop, step)
        bounds = (start, stop, step)
        if loop.reverse:
            last = stop - step if step in (1, -1) else start + (trips - 1) * step
            bounds = (last, start - step, -step)
        if type(step) is int:
            ends = (start, stop - 1) if step > 0 else (stop + 1, start)
    if ends:
        signed = not w.speculation.proves(ends[0])
        w.speculation.ranges[counter] = (ends[0], ends[1], loop.counted and step in (1, -1))
    else:
        signed = True
    value = nests.integer(counter, signed)
    w.bind(loop.counter, filled(value, INT))

    extra = []
    go = None
    turn: Any = (value - bounds[0]) * bounds[2] if bounds and step in (1, -1) else None
    if not loop.counted:
        first = w.operand(loop.go)
        go = w.variable(cast(w, first.value, Array(first.dtype, 0), BOOL), BOOL, "go")
        if turn is None:
            turn = w.natural(0, "turn")
            extra.append((filled(turn, INT), filled(turn + 1, INT)))
        trips = w.natural(0, "trips")
        extra.insert(0, (filled(trips, INT), filled(turn + 1, INT)))
    carried = Carried(w, node, loop.carried, loop.initial, turn)
    with w.into([], conditional=not loop.counted) as body:
        if stop is None:
            w.bind(loop.counter, filled(start + turn * step, INT))
        going, *updated = w.block(loop.body, repeats=True)
        w.origin = node.origin
        if go is not None:
            extra.append((go, filled(cast(w, going.value, Array(going.dtype, 0), BOOL), BOOL)))
        carried.update(updated, *extra)
    w.speculation.ranges.pop(counter, None)
    w.add(nests.Loop(counter, bounds, go.value if go else None, body))
    w.bind(loop.trips, filled(trips, INT))
    carried.finish(loop.final, trips)


def lower_map(w: Lowering, node: Node) -> None:
    m = Map.of(node)
    carried = Carried(w, node, m.accumulators, m.initial)
    size, mapped = as_size(w, w.operand(m.size)), [w.operand(x) for x in m.mapped]
    for value in mapped:
        size = w.equate(size, _views([value])[-1].shape[0])
    sums = frozenset(
        home.buffer or next(iter(nests.own_accesses(nests.Require(home.value)))).buffer
        for home in carried.homes
    )
    birth, stacked = nests.now(), []
    with w.counting(size, frozenset() if carried.own else sums) as k:
        w.bind(m.counter, filled(k, INT))
        for v, operand, value in zip(m.items, m.mapped, mapped, strict=True):
            w.name = w.name_of(v)
            row = (
                list_rules.item(w, expect(Var, operand), value, k)
                if type(value) is tuple
                else value.row(k)
            )
            w.bind(v, list_rules.taken(w, v, row))
        values = w.block(m.body, repeats=True)
        w.origin = node.origin
        for v, row in zip(m.stacked, values, strict=False):
            shape = row.shape
            if not known_before(shape, birth) or not sizes.variables_of(k).isdisjoint(
                u for n in shape for u in sizes.variables_of(n)
            ):
                w.speculation.doubted.add(m.counter)  # rows of no fixed shape: run it as a loop
                shape = tuple(w.natural(0) for _ in shape)
            stacked.append(over(Buffer(row.dtype, (size, *shape), w.name_of(v, "rows"))))
            w.copy_into(stacked[-1].row(k), row)
        carried.update(values[len(m.stacked) :])
    for v, view in zip(m.stacked, stacked, strict=True):
        w.bind(v, view)
    carried.finish(m.sums)
