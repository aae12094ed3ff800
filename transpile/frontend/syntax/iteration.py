"""Running something for each item of an iterable: as a loop, or unrolled."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable
from itertools import takewhile
from typing import Any

import gast

from transpile.frontend import prelude
from transpile.frontend.calling import calls, tracking
from transpile.frontend.classes import instances, objects, special_methods
from transpile.frontend.flow import control
from transpile.frontend.model import containers, dicts, dynamic_lists, operators, static
from transpile.frontend.outside import fitting, identities, opaque, tables
from transpile.frontend.state import widening
from transpile.frontend.state.intrinsics import intrinsic
from transpile.frontend.state.machine import Access, Machine, Refusal, Thrown
from transpile.frontend.state.strategies import Request, Strategy
from transpile.frontend.state.values import (
    Cell,
    Columns,
    External,
    Lazy,
    Stream,
    Value,
    is_cell,
    is_constant,
    is_lazy,
    is_number,
    is_unknown,
)
from transpile.frontend.syntax import sequences
from transpile.ir import Block, Var, expect
from transpile.ir.control import LOOP, Loop
from transpile.ir.types import BOOL, OBJECT
from transpile.limits import FEW_ITERATIONS, MOST_CONSTANT_KEYS, MOST_UNROLLED
from transpile.ops import python
from transpile.packages import package_of

Body = Callable[[Value], Any]
# Iterators over something with a length. Their parts are (position, *arguments).
ITERATORS = ("iter", "zip", "enumerate", "reversed", "count", "repeat", "cycle")
SPENT = "spent"
KEEP_LOOPS = (Strategy.TABLE, Strategy.LOOKUP, Strategy.SELECT)


def with_effects(m: Machine, run: Callable[[], Value]) -> tuple[Value, bool]:
    """`run()`, and whether it has done anything that a later run would do at another time."""
    start, writes, accesses = m.moment(), len(m.writes), m.accesses.copy()
    value = run()
    changes = any(w.cell.born < start and w.cell.name for w in m.writes[writes:])
    return value, changes or bool(set(m.accesses - accesses) - {Access.READ})


@intrinsic(prelude.gathered)
def gathered(m: Machine, iterable: Value) -> Value:
    is_stream = type(iterable := m.resolve(iterable)) is Stream
    return _made_early(m, iterable, {}) if is_stream else calls.call(m, list, [iterable])


def used_twice(m: Machine) -> None:
    m.refuse("this iterator has been used before.", "Turn it into a list first.")


def each(m: Machine, iterable: Value, body: Body, stop: Cell | None = None, few: int = 0) -> None:
    """`for item in iterable: body(item)`, ending early once the cell `stop` is true.

    A constant range of at most `few` items is unrolled.
    """
    iterable = tables.as_items(m, m.resolve(iterable))
    for table in _dicts_in(m, iterable):
        body = _keeping_size(m, table, body, stop)
    if is_cell(iterable, "object") or special_methods.overrides(m, iterable, "iter"):
        iterable = of_object(m, iterable)
    elif type(iterable) is External and (items := objects.library_method(m, iterable, "__iter__")):
        iterable = calls.call(m, items, [])
    elif type(iterable) is External and _is_standard_sequence(iterable.real):
        iterable = m.inputs.child(iterable.step, "contents")
    if instances.is_enum(iterable):
        iterable = instances.members(m, iterable)
    if is_cell(iterable, "list") and m.tried(Strategy.GROWING, iterable.site):
        iterable = calls.call(m, prelude.growing, [iterable])
    if _is_stepped(m, iterable):
        iterable = calls.call(m, prelude.stepwise, [iterable])
    if type(iterable) is Stream:
        _stream(m, iterable, body, stop)
    elif is_lazy(iterable, "zip") and _is_pulled(m, iterable) and not iterable.parts[1]:
        _pulled_zip(m, iterable, body, stop)
    elif is_unknown_iterable(iterable):
        _unknown(m, iterable, body, stop)
    elif is_lazy(iterable, "enumerate") and _is_pulled(m, iterable.parts[1]):
        each(m, calls.call(m, prelude.numbered, iterable.parts[1:]), body, stop)
    elif is_number(iterable) or (is_constant(iterable) and not hasattr(iterable, "__iter__")):
        m.throw(TypeError(f"{opaque.describe(m, iterable)} is not iterable"))
    elif is_constant(iterable) and not isinstance(iterable, sequences.INDEXED):
        _unknown(m, iterable, body, stop)
    else:
        _indexed(m, iterable, body, stop, few if m.loops_for_user else 64)


def _dicts_in(m: Machine, iterable: Value) -> list[Cell]:
    """The dicts that a loop over this runs through."""
    if is_lazy(iterable, "enumerate", "zip"):
        return [table for part in iterable.parts[1:] for table in _dicts_in(m, part)]
    if is_cell(iterable, "object") and iterable.cls in prelude.DICT_VIEWS:
        return _dicts_in(m, objects.get(m, iterable, "table"))
    return [iterable] if dicts.is_table(iterable) or is_cell(iterable, "dict") else []


def _keeping_size(m: Machine, table: Cell, body: Body, stop: Cell | None) -> Body:
    """The body, and then Python's error if the loop goes on with a dict of another size."""
    size = containers.length(m, table)

    def fail() -> None:
        m.throw(RuntimeError("dictionary changed size during iteration"))

    def checked(item: Value) -> None:
        body(item)
        differs = operators.compare(m, "ne", containers.length(m, table), size)
        if differs is not False:
            check = functools.partial(control.branch, m, differs, fail, tuple)
            control.branch(m, _going(m, stop), check, tuple)

    return checked


def _is_standard_sequence(real: object) -> bool:
    """Whether this is one of the sequences of Python's library, such as `sys.version_info`."""
    return isinstance(real, tuple | list) and package_of(type(real)) in sys.stdlib_module_names


def of_object(m: Machine, value: Any) -> Value:
    if not objects.has_member(m, value.cls, "__iter__"):
        is_sized = objects.has_member(m, value.cls, "__len__")
        return calls.call(m, prelude.by_index if is_sized else prelude.by_index_error, [value])
    iterator = m.resolve(special_methods.special(m, value, "iter"))
    return calls.call(m, prelude.by_next, [iterator]) if is_cell(iterator, "object") else iterator


@intrinsic(prelude.ends_at_length)
def _ends_at_length(m: Machine, sequence: Value) -> bool:
    rollback, count = m.checkpoint(), len(m.nodes)
    try:
        containers.getitem(m, sequence, containers.length(m, sequence))
        tried = takewhile(lambda n: not n.op.effect and not n.blocks, m.nodes[count:])
        return any(fitting.is_past_end(m, node) for node in tried)
    except Thrown:
        return False
    finally:
        rollback()


def _is_stepped(m: Machine, value: Value) -> bool:
    """Whether this iterator is used more than once, so that a loop must keep its position."""
    return is_lazy(value, *ITERATORS) and m.tried(Strategy.GROWING, value.parts[0].site)


def is_unknown_iterable(value: Value) -> bool:
    return is_unknown(value) and not containers.is_text(value)


def _is_pulled(m: Machine, value: Value) -> bool:
    """Whether making the items may have effects or no end, so that each must wait its turn."""
    if is_lazy(value, "zip", "enumerate") and not _is_stepped(m, value):
        return any(_is_pulled(m, part) for part in value.parts[1:])
    return type(value) is Stream or is_unknown_iterable(value) or _is_stepped(m, value)


def _pulled_zip(m: Machine, zipped: Lazy, body: Body, stop: Cell | None) -> None:
    """A `zip` in which one generator sets the pace, and the others are asked in their turn."""
    used, _, *parts = zipped.parts
    if m.get(used) != 0:
        used_twice(m)
    m.set(used, SPENT)
    pulled = [k for k, part in enumerate(parts) if _is_pulled(m, part)]
    streams = [k for k in pulled if not is_unknown(parts[k]) and not _is_stepped(m, parts[k])]
    leader = (streams or pulled)[0]
    sources: dict[Cell, Value] = {}
    for k in streams[1:]:
        parts[k] = _made_early(m, parts[k], sources)
    others = [None if k == leader else calls.call(m, iter, [part]) for k, part in enumerate(parts)]
    rows = calls.call(
        m, prelude.zip_around, [tuple(others[:leader]), parts[leader], tuple(others[leader + 1 :])]
    )
    each(m, rows, body, stop)
    if any(m.heap[cell] is not content for cell, content in sources.items()):
        m.resorts += [
            Strategy.GENERATOR.at(zipped.parts[2 + k].site)
            for k in streams[1:]
            if type(zipped.parts[2 + k]) is Stream
        ]
        m.refuse("this loop changes what a generator in its `zip` reads.", "Index a list instead.")


def _made_early(m: Machine, stream: Any, sources: dict[Cell, Value]) -> Cell:
    """The items of a generator, made early. What it read to make them is added to `sources`."""
    start, count = m.moment(), len(m.nodes)
    with m.watching_reads() as reads:
        drain = functools.partial(dynamic_lists.map_items, m, stream, lambda item: item)
        made, has_effects = with_effects(m, drain)
    sources |= {c: m.heap[c] for c in reads if c.born < start and c.kind != "items"}
    loops = [Loop.of(n) for n in Block((), tuple(m.nodes[count:]), ()).walk() if n.op is LOOP]
    if has_effects or any(loop.stop is None and loop.go_on is True for loop in loops):
        m.resorts += [Strategy.GENERATOR.at(stream.site)] if getattr(stream, "site", None) else []
        m.refuse(
            "a generator that has effects or no end cannot be kept waiting here.",
            "Make a list of its items first, or write one loop.",
        )
    return expect(Cell, made)


def _stream(m: Machine, stream: Stream, body: Body, stop: Cell | None) -> None:
    if m.get(stream.used) is not False:
        m.resorts += [Strategy.GENERATOR.at(stream.site)] if stream.site else []
        used_twice(m)
    m.set(stream.used, True)
    consumer = m.frame, m.calls, m.place, m.origin, m.feeds_user_loop
    is_users_loop = type(m.place) is gast.For and not m.in_package

    def resume(item: Value) -> None:
        producer = m.frame, m.calls, m.place, m.origin, m.feeds_user_loop
        m.frame, _, m.place, origin, m.feeds_user_loop = consumer
        m.origin = origin._replace(errstate=m.origin.errstate)  # a `yield` does not end that
        try:
            body(item)
        except Refusal as refusal:
            in_body.append(refusal)
            raise
        finally:
            m.frame, m.calls, m.place, m.origin, m.feeds_user_loop = producer

    in_body: list[Refusal] = []
    m.feeds_user_loop = m.loops_for_user if m.in_library else is_users_loop
    try:
        stream.run(resume, stop)
    except Refusal as refusal:
        if stream.site and refusal not in in_body:
            m.resorts.append(Strategy.GENERATOR.at(stream.site))
        raise
    finally:
        m.feeds_user_loop = consumer[-1]


def _going(m: Machine, stop: Cell | None) -> Value:
    return True if stop is None else control.negate(m, m.heap[stop])


def _step(m: Machine, stop: Cell | None, body: Body, item: Callable[[], Value]) -> None:
    if stop is not None:
        m.heap[stop] = False
    body(item())


def _unknown(m: Machine, iterable: Value, body: Body, stop: Cell | None) -> None:
    iterator = opaque.operate(m, iter, [iterable])
    stop, waiting = stop or m.variable(False), m.variable()

    def fetch() -> Var:
        """Take the next item, and say whether there was one."""
        item = opaque.call(m, python.UNKNOWN, next, [iterator, iterator], OBJECT)
        m.heap[waiting] = item
        return opaque.call(m, python.CONSTANT_CALL, operator.is_not, [item, iterator], BOOL)

    has_first, first = fetch(), m.heap[waiting]

    def iteration(counter: Var) -> Value:
        item = expect(Var, m.heap[waiting])
        if m.reads_program:
            m.inputs.examples[item] = tables.example(m, first)
        _step(m, stop, body, lambda: item)
        return control.branch(m, _going(m, stop), fetch, lambda: False)

    control.loop(m, has_first, (0, None, 1), iteration)


def _indexed(m: Machine, iterable: Value, body: Body, stop: Cell | None, few: int) -> None:
    backwards = is_lazy(iterable, "reversed") and m.heap[iterable.parts[0]] == 0
    inner = expect(Lazy, iterable).parts[1] if backwards else iterable
    items = sequences.sequence(m, iterable)
    count, site = items.length, m.site
    unroll = m.tried(Strategy.UNROLL, site)
    peel = m.tried(Strategy.PEEL, site) and not unroll
    if items.unlike is not None and (items.unlike <= FEW_ITERATIONS or not _is_regular(m, items)):
        rollback = m.checkpoint()
        try:
            _unrolled(m, items, items.unlike, body, stop)
        except Refusal:
            rollback()
            if type(count) is not Var or (known := _known_count(m, count)) is None:
                raise
            _unrolled(m, sequences.Sequence(known, items.get), known, body, stop)
        return
    if type(count) is int and count <= (FEW_ITERATIONS if peel or unroll else few):
        _unrolled(m, items, count, body, stop)
        return
    if containers.is_range(inner):
        bounds, get = containers.range_bounds(inner), lambda i: i
    elif backwards:
        bounds, get = (0, count, 1), sequences.sequence(m, inner).get
    else:
        bounds, get = (0, count, 1), items.get
    rollback, resized = m.checkpoint(), [m.resized[cell] for cell in items.lists]
    first = len(m.nodes)
    resorts = len(m.resorts)
    try:
        if peel:
            _unrolled(m, items, 1, body, stop)
            bounds, get, backwards = (1, count, 1), items.get, False
        if not unroll or (known := _known_count(m, count)) is None:
            m.last_resorts += _unrolling_makers(m, items) if unroll else []

            def item(counter: Var) -> Value:
                found = get(counter)
                if m.widened and items.unlike is not None and items.unlike <= MOST_UNROLLED:
                    parts = identities.reachable(m, found)
                    widening.in_unrollable_loop(m, parts, Strategy.UNROLL.at(site))
                return found

            def iteration(counter: Var) -> Value:
                _step(m, stop, body, lambda: item(counter))
                return _going(m, stop)

            control.loop(m, _going(m, stop), bounds, iteration, backwards)
            m.loop_results |= {
                v: Strategy.PEEL.at(site) for node in m.nodes[first:] for v in node.results
            }
            _require_same_length(m, items, resized, stop)
            return
    except Refusal as refusal:
        rollback()
        helpful = {resort.strategy for resort in m.resorts[resorts:]}.intersection(KEEP_LOOPS)
        most = FEW_ITERATIONS if helpful else MOST_UNROLLED
        if helpful and FEW_ITERATIONS < (items.unlike or 0) <= MOST_CONSTANT_KEYS:
            if not refusal.final and _melts_away(m, items, body, stop):
                return
        if items.is_text and (helpful == {Strategy.LOOKUP} or (helpful and type(count) is Var)):
            most = 0
        if refusal.final or (known := _known_count(m, count, most)) is None:
            raise
    items.length = known
    _unrolled(m, items, known, body, stop)


def _unrolling_makers(m: Machine, items: sequences.Sequence) -> list[Request]:
    """The lists get a known length if the loops that built them are unrolled too."""
    built = [content for cell in items.lists if type(content := m.heap[cell]) is Columns]
    return [Strategy.UNROLL.at(content.site.place) for content in built if content.site]


def _melts_away(m: Machine, items: sequences.Sequence, body: Body, stop: Cell | None) -> bool:
    """Unroll a loop over constant records, if their tests leave little of it."""
    rollback, first, count = m.checkpoint(), len(m.nodes), items.unlike or 0
    try:
        _unrolled(m, items, count, body, stop)
        if sum(1 for _ in Block((), tuple(m.nodes[first:]), ()).walk()) <= count:
            return True
    except Refusal:
        pass
    rollback()
    return False


def _is_regular(m: Machine, items: sequences.Sequence) -> bool:
    """Whether a long list or tuple can be looped over like an array."""
    rollback = m.checkpoint()
    try:
        rows = [items.get(k) for k in range(items.unlike or 0)]
        if any(type(row) is str for row in rows) or not dynamic_lists.are_alike(m, rows):
            return False
        if m.reads_program and any(type(x) is str for x in identities.reachable(m, rows[0])):
            m.last_resorts.append(Strategy.UNROLL.at(m.site))  # it may be needed as a constant
        return True
    finally:
        rollback()


def _known_count(m: Machine, count: Value, most: int = MOST_UNROLLED) -> int | None:
    guards = dict(m.inputs.guards) if m.reads_program else None
    try:
        known = static.evaluate(m, count)
    except static.NotStatic:
        known = None
    if known is not None and known <= most:
        return known
    if guards is not None:
        m.inputs.guards = guards
    return None


def _unrolled(
    m: Machine, items: sequences.Sequence, count: int, body: Body, stop: Cell | None
) -> None:
    resized, loop = [m.resized[cell] for cell in items.lists], m.place

    def step(k: int) -> None:
        with tracking.iteration(m, loop, count):
            _step(m, stop, body, functools.partial(items.get, k))

    for k in range(count):
        going = _going(m, stop)
        if going is False:
            break
        if type(items.length) is Var:
            there = operators.compare(m, "lt", k, items.length)
            going = there if going is True else operators.binary(m, "and_", going, there)
        control.branch(m, going, functools.partial(step, k), lambda: None)
        _require_same_length(m, items, resized, stop)


def _require_same_length(
    m: Machine, items: sequences.Sequence, resized: list[int], stop: Cell | None
) -> None:
    if resized != [m.resized[cell] for cell in items.lists] and _going(m, stop) is not False:
        for cell in items.lists:
            m.retry(Strategy.GROWING.at(cell.site))
        m.refuse("this loop changes the length of the list that it runs over.", "Use `while`.")
