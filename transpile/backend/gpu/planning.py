"""From a region's loop IR to the steps that the host takes: launches, swaps and loops over them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from transpile.backend.gpu import launches, serial
from transpile.backend.gpu.steps import Repeat, Step, finished, fused
from transpile.backend.loops import allocation, cleanup, fusion, nests
from transpile.backend.loops.lowering import Program
from transpile.backend.loops.nests import (
    BOOL,
    FLOAT,
    INT,
    Apply,
    Buffer,
    Expr,
    For,
    If,
    Index,
    Load,
    Loop,
    Require,
    Statement,
    Store,
    Swap,
)
from transpile.backend.loops.speculation import Speculation, is_global
from transpile.backend.loops.spelling import OPERATORS
from transpile.backend.loops.views import Unsupported, Writer, over, test
from transpile.ir.sizes import Size, variables_of

ON_HOST = {*OPERATORS, "negative", "cast", "where", "maximum", "minimum", "fabs", "index"}


class Export(NamedTuple):
    """A result that is the first rows of a buffer, such as the tape of a `while` loop."""

    buffer: Buffer
    length: Buffer  # holds how many
    row: Index  # the shape of each


@dataclass
class Plan:
    on_host: list[Store | Require]  # integers and checks that follow from sizes, to be done first
    steps: list[Step]
    exports: list[Export]
    needs_small: bool  # whether it declines large arrays, having one thread run a loop over them


def plan(program: Program, per_example: bool, may_need_small: bool) -> Plan:
    """With `per_example`, the region's outer loops are maps. Otherwise they are array ops."""
    body = program.body
    exports = _exports(body)
    cleanup.remove_dead(body)
    serial.without_calls(body)
    planner = _Planner(program.speculation if may_need_small else None)
    planner.find_serial(body)
    planner.move_to_host(body, Counter(a.buffer for a in nests.accesses(body) if a.mode != "read"))
    if per_example:
        _widen_sums(body)
    else:
        planner.wrap_indices(body, wraps=True)
    within = [s for s in nests.walk(body) if s in planner.serial or (per_example and s in body)]
    for inner in (inner for statement in within for inner in statement.bodies):
        fusion.fuse(inner, simd=False)
    fusion.contract(body)
    fusion.split(body)
    cleanup.remove_dead(body)
    cleanup.start_numbers(body)
    for inner in (inner for statement in planner.serial for inner in statement.bodies):
        fusion.keep_sums_in_registers(inner)
    _allocate(body)
    planner.everywhere.update(access.buffer for access in nests.accesses(body))
    steps = finished(planner.steps(body, frozenset()), planner.settled)
    return Plan(planner.on_host, steps, exports, planner.needs_small)


def _exports(body: list[Statement]) -> list[Export]:
    found = []
    for k, s in enumerate(body):
        if isinstance(s, nests.Request) and s.kind == "export":
            (x, *others), count = s.inputs, Buffer(INT, (1,), "count", "output")
            is_whole = not others and x.offset == 0 and x.shape[1:] == x.buffer.shape[1:]
            is_whole = is_whole and all(map(is_global, x.buffer.shape)) and not x.buffer.swapped
            is_whole = is_whole and x.strides == over(x.buffer).strided().strides
            if not is_whole or x.buffer.role != "local":
                raise Unsupported("a result whose size only the device knows")
            x.buffer.role, body[k] = "output", Store(count, (0,), x.shape[0], origin=s.origin)
            found.append(Export(x.buffer, count, x.shape[1:]))
    return found


def _allocate(body: list[Statement]) -> None:
    """A kernel checks its room only where the host cannot tell how much it needs."""
    before = set(body)
    allocation.allocate(body)
    body[:] = [s for s in body if s in before or not is_global(s.count)]  # type: ignore[attr-defined]


def _is_lookup(s: Statement) -> bool:
    return isinstance(s, Store) and type(s.value) is Apply and s.value.name == "index"


def _host_can_evaluate(expr: Expr) -> bool:
    read = [access.buffer for access in nests.own_accesses(Require(expr))]
    functions = {part.name for part in nests.parts(expr) if type(part) is Apply}
    return functions <= ON_HOST and all(b.role == "input" and not b.shape for b in read)


def _widen_sums(body: list[Statement]) -> None:
    """Examples add to a float32 array by way of a float64 one, since they do so one at a time."""
    for loop in [s for s in body if isinstance(s, For)]:
        for narrow in sorted(loop.sums, key=lambda buffer: buffer.birth):
            if narrow.dtype.kind != "f" or narrow.dtype == FLOAT or not narrow.shape:
                continue
            wide, writer = Buffer(FLOAT, narrow.shape, f"{narrow.name}_wide"), Writer(Speculation())
            for statement in nests.walk([loop]):
                nests.redirect(statement, lambda x: Load(wide, x.at) if x.buffer is narrow else x)  # noqa: B023
            writer.copy_into(over(wide), over(narrow))
            writer.body.append(loop)
            writer.copy_into(over(narrow), over(wide))
            at = body.index(loop)
            body[at : at + 1] = writer.body


class _Planner:
    def __init__(self, guesses: Speculation | None) -> None:
        """With `guesses`, a loop is serial also if its arrays were small in the first call."""
        self.guesses = guesses
        self.on_host: list[Store | Require] = []
        self.needs_small = False
        self.serial: dict[Statement, None] = {}  # the loops and branches that one thread runs
        self.settled: list[Store] = []  # numbers that each thread that needs them works out
        self.everywhere: Counter[Buffer] = Counter()

    def require(self, condition: Expr) -> None:
        if all(not isinstance(s, Require) or s.test != condition for s in self.on_host):
            self.on_host.append(Require(condition))

    def find_serial(self, body: list[Statement]) -> None:
        for statement in body:
            if not isinstance(statement, Loop | If):
                continue
            volumes = list(dict.fromkeys(serial.volumes([statement])))
            unsure = [n for n in volumes if not isinstance(n, int)]
            guesses = self.guesses if isinstance(statement, Loop) else None
            likely = [guesses.seen(n) if guesses and n in unsure else n for n in volumes]
            most = serial.most_turns(statement)
            if all(isinstance(n, int) and n <= most for n in likely):
                self.serial[statement] = None
                if unsure:
                    self.needs_small = True
                    self.require(test("less_equal", _largest(unsure), most))
            else:
                for inner in statement.bodies:
                    self.find_serial(inner)

    def move_to_host(self, body: list[Statement], writes: Counter[Buffer]) -> None:
        """A check that fails early does no harm, as the region then runs in another way."""
        for s in list(body):
            if isinstance(s, Loop) and s.go is None:
                self.move_to_host(s.body, writes)
            elif isinstance(s, Require) and _host_can_evaluate(s.test):
                self.require(s.test)
                body.remove(s)
            elif isinstance(s, Store) and not s.buffer.shape and s.buffer.dtype == INT:
                if writes[s.buffer] == 1 and not s.add and _host_can_evaluate(s.value):
                    s.buffer.role = "input"
                    self.compute_on_host(s)
                    body.remove(s)

    def compute_on_host(self, store: Store) -> None:
        if _is_lookup(store):
            k, n = store.value.args
            self.require(test("less", k, n))
            self.require(test("greater_equal", k, -n))
            store.value = Apply("remainder", (k, n), INT)
        self.on_host.append(store)

    def wrap_indices(self, body: list[Statement], wraps: bool) -> None:
        """An index that comes from a device array wraps around, as in CuPy, and needs no check."""
        for s in body:
            if isinstance(s, Store) and _is_lookup(s) and wraps and is_global(s.value.args[1]):
                self.require(test("greater", s.value.args[1], 0))
                s.value = s.value._replace(name="wrapped")
            for inner in s.bodies:
                self.wrap_indices(inner, wraps=isinstance(s, For))

    def steps(self, body: list[Statement], counters: frozenset[Buffer]) -> list[Step]:
        """`counters` are those of the host's loops around the body."""
        flat = list(self.predicated(body, None))
        settled = self.settled_among(flat)
        self.settled += settled
        return fused([self.step(s, when, counters) for s, when in flat if s not in settled])

    def settled_among(self, flat: list[tuple[Statement, Buffer | None]]) -> list[Store]:
        """The stores of numbers that follow from what this body does not change."""
        found = nests.accesses([s for s, _ in flat])
        here = Counter(access.buffer for access in found)
        writes = Counter(access.buffer for access in found if access.mode != "read")
        changing, settled = set(writes), []
        seen: set[Buffer] = set()
        for s, when in flat:
            if any(isinstance(inner, Require) for inner in nests.walk([s])):
                break  # what follows may rely on the check
            if when is None and isinstance(s, Store) and not s.buffer.shape and not s.add:
                read = {a.buffer for a in nests.own_accesses(s) if a.mode == "read"}
                is_local = here[s.buffer] >= self.everywhere[s.buffer] and s.buffer not in seen
                if is_local and writes[s.buffer] == 1 and changing.isdisjoint(read):
                    settled.append(s)
                    changing.remove(s.buffer)
            seen.update(access.buffer for access in nests.accesses([s]))
        return settled

    def predicated(
        self, body: list[Statement], when: Buffer | None
    ) -> Iterator[tuple[Statement, Buffer | None]]:
        """Both sides of a branch over arrays are launched, each under a flag on the device."""
        for s in body:
            if not isinstance(s, If) or s in self.serial:
                yield s, when
                continue
            flags = [Buffer(BOOL, (), name) for name in ("taken", "not_taken")]
            for flag, holds in zip(flags, (s.test, test("equal", s.test, False)), strict=True):
                holds = holds if when is None else test("bitwise_and", Load(when), holds)
                yield Store(flag, (), holds, origin=s.origin), None
            for flag, inner in zip(flags, s.bodies, strict=True):
                yield from self.predicated(inner, flag)

    def step(self, s: Statement, when: Buffer | None, counters: frozenset[Buffer]) -> Step:
        def is_known(size: Size) -> bool:
            return all(v.role == "input" or v in counters for v in variables_of(size))  # type: ignore[attr-defined]

        if isinstance(s, Swap) and when is None:
            return s
        if isinstance(s, Loop) and s not in self.serial:
            if when or s.go is not None or not all(map(is_known, s.bounds)):
                raise Unsupported("a loop over arrays that the device decides on")
            return Repeat(s, self.steps(s.body, counters | {s.counter}))
        if s not in self.serial and any(isinstance(x, nests.Request) for x in nests.walk([s])):
            raise Unsupported("a large product or factorisation")
        if isinstance(s, Swap):
            raise Unsupported("arrays that change places in a branch")
        if not isinstance(s, For):
            return replace(launches.for_one_thread(s), when=when)
        launch = launches.for_nest(s, self.everywhere)
        if not all(map(is_known, launch.shape)):
            raise Unsupported("an array whose size only the device knows")
        return replace(launch, when=when)


def _largest(sizes: Sequence[Size]) -> Expr:
    return sizes[0] if len(sizes) == 1 else Apply("maximum", tuple(sizes), INT)
