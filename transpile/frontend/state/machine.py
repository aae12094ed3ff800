"""The state of the abstract interpreter, and the signals that unwind it."""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, cast

from transpile.errors import Origin, Problem, TranspileError
from transpile.frontend.state import widening
from transpile.frontend.state.heap import Heap
from transpile.frontend.state.scopes import Definition
from transpile.frontend.state.strategies import Place, Request, Retry, Strategies, Strategy
from transpile.frontend.state.values import (
    DEAD,
    UNLOADED,
    Cell,
    Choice,
    Columns,
    Fields,
    Lazy,
    Poison,
    Unread,
    Value,
    now,
)
from transpile.ir import Builder, Node, Opaque, Var, expect
from transpile.limits import MOST_NODES
from transpile.ops import python
from transpile.packages import is_installed

if TYPE_CHECKING:
    from transpile.frontend.outside.inputs import Inputs
    from transpile.frontend.state.protection import Protection

REFUSED = Poison("", None)  # what a statement that has been refused would have assigned


class Access(enum.Enum):
    """What a call that is kept as written may do to the world outside."""

    READ = enum.auto()
    SHOW = enum.auto()  # it cannot be undone, but the program cannot see it
    DRAW = enum.auto()  # it cannot be undone, and gives something else when it is repeated
    INPUT_DRAW = enum.auto()  # from a generator among the inputs, which can be set back
    BLIND_WRITE = enum.auto()  # it changes something without looking at it, as a store does
    ANYTHING = enum.auto()


class Refusal(Exception):
    """This cannot be turned into IR. A caller may still keep it as written."""

    def __init__(self, *problems: Problem, final: bool = False) -> None:
        self.problems = problems
        self.final = final  # it would be just as wrong as written


class Split(BaseException):
    """The statement must be run once for each value of this flag."""

    def __init__(self, flag: Var) -> None:
        self.flag = flag


class Thrown(BaseException):
    """The program raises here. `exception` is `None` once the `raise` has been written."""

    def __init__(self, origin: Origin, exception: Value = None, cause: Any = ()) -> None:
        self.origin, self.exception, self.cause = origin, exception, cause


@dataclass(eq=False)
class Frame:
    """One call of a function, or a comprehension inside it."""

    definition: Definition
    module: Any
    cells: dict[str, Cell]
    result: Cell
    skip: Cell  # true once a `break`, `continue` or `return` has run
    returned: Cell
    parent: Frame | None = None  # of a comprehension
    loops: list[tuple[Any, Cell]] = field(default_factory=list)  # (statement, its stop flag)
    on_yield: Callable[[Value], Value] | None = None  # returns whether the consumer has stopped
    depth: int = 0  # of the branches that hold the rest of a block
    to_wait: Request | None = None  # what gives a generator `waiting`, once it needs that
    waiting: Value = None  # a real list, with an item while a generator's consumer runs
    handling: Value = None  # the exception that a bare `raise` raises again


class Write(NamedTuple):
    cell: Cell
    content: Value
    nodes: int  # how many had been made then


OUTSIDE = cast(Frame, None)  # the frame before any function has been entered


class Machine(Builder):
    """A builder with a heap. The modules of this package are functions over it."""

    inputs: Inputs

    def __init__(self, inputs: Inputs | None = None, strategies: Strategies | None = None) -> None:
        super().__init__()
        self.reads_program = inputs is not None  # and not a rule, which has no inputs
        if inputs is not None:
            self.inputs, inputs.m = inputs, self
        self.strategies = strategies or Strategies()
        self.heap = Heap()
        self.frame = OUTSIDE
        self.place: Any = None  # the syntax being evaluated
        self.calls: tuple[Any, ...] = ()  # the syntax of the calls that led here
        self.active: list[Any] = []  # the functions being inlined
        self.known: dict[Var, bool] = {}  # flags, on this path
        self.open: list[list[Node]] = []  # the unfinished blocks around the current one
        self.definers: dict[Value, Node] = {}
        self.functions: dict[Definition, None] = {}  # the user's that were read
        self.transforms: list[str] = []  # those being staged, outermost first
        self.batch_bytes: int | None = None  # for a `vmap` inside a transform with `memory=`
        self.in_rule = False  # writing a derivative, which must not raise as Python floats do
        self.in_model = False  # reading a model, inside which no value needs to be the library's
        self.shared_before = -1  # cells older than this are shared by the examples of a batch
        self.loop_began = 0  # when the innermost loop that stays a loop began
        self.written: set[Cell] = set()
        self.writes: list[Write] = []  # the same in order
        self.carried: dict[Var, list[Var]] = {}  # what each caught exception may hold
        self.resized: Counter[Cell] = Counter()
        self.bindings: list[Node] = []  # what the parameters of staged transforms are shaped like
        self.protections: list[Protection] = []  # of the derivatives being staged, outermost first
        self.ever_protected: set[Cell] = set()  # those of the inputs that any of them covered
        self.widened: dict[Var, list[widening.Narrower]] = {}
        self.is_silent = False  # what is only shown or logged is left out
        self.real_slots: dict[Cell, Cell] = {}
        self.stored_earlier: Cell | None = None  # see `identities.stored_earlier`
        self.real_cells: dict[Cell, Var] = {}  # of variables that unread code sees in a closure
        self.lent: dict[Cell, None] = {}  # the cells that unread code has been given to keep
        self.unread_changes: list[Problem] = []  # of unread calls that may fill in an object
        self.accesses: Counter[Access] = Counter()  # of the world outside, by kept calls
        self.loop_results: dict[Var, Request] = {}  # what would peel the loop that left each
        self.empty_rows: list[Place] = []  # the sites of empty lists that were put in others
        self.by_sizes = False  # an `if` on sizes is decided now, so that a recursion can be inlined
        self.resorts: list[Request] = []  # slower strategies, to try before a refusal stands
        self.reads: dict[Cell, Value] | None = None  # what has been read, while that is watched
        self.memos: dict[Any, Any] = {}  # calls of memoised functions
        self.exceptions_hold_objects = False  # one has been given something that can change
        self.feeds_user_loop = False  # the items being made go to a `for` of the user's
        self.attempts = 0  # statements of `try` blocks that are being read
        self.is_raising = False  # the operand of a `raise` or an `assert` is being evaluated
        self.trusts_objects = False  # a library's object has been made that counts as unchanging
        self.sharing_makers: set[Place] = set()  # of such objects over the program's own arrays
        self.detached: dict[Var, Cell] = {}  # attributes of real copies of stand-ins
        self.refused_early = False  # a function was refused while its objects were still to escape
        self.substituted: list[int] = []  # the targets of `tp.define` whose substitutes are running
        self.notes: dict[tuple[Origin, str, str], None] = {}  # for `explain`
        self.last_resorts: list[Request] = []  # to try if a transform refuses the program
        self.choices = self.splits = 0  # that joins have made, and that statements have needed
        self.handlers: list[tuple[Request, Problem]] = []  # that go on, of the current `try`
        self.unlike_handlers: dict[Request, Problem] = {}
        self.may_refuse = False  # the code so far has a check that raises `rt.Refused`
        self.package_handlers: dict[Request, Problem] = {}  # that only the run can tell are needed
        self.has_read_package = False
        self.has_array_classes = False  # an instance of a subclass of `np.ndarray` has been made
        self.has_na = False  # whether a stand-in holds NaN for a `pd.NA`
        self.specialises = self.tried(Strategy.SIZES)  # see `specialising.py`
        self.knowledge: Any = None
        self.native = False
        self.count = 0

    @property
    def site(self) -> Place:
        """Names the current place, in the same way after a `Retry`."""
        return self.calls, self.place

    @property
    def in_library(self) -> bool:
        return self.frame is OUTSIDE or self.frame.definition.library

    @property
    def loops_for_user(self) -> bool:
        """Whether a loop here is the user's, or one in a generator that drives theirs."""
        if not self.in_library:
            return True
        return self.feeds_user_loop and self.frame.definition.is_generator

    @property
    def in_package(self) -> bool:
        """Whether this is the source of an installed package, which the user does not edit."""
        return not self.in_library and is_installed(self.frame.definition.file.name)

    @property
    def in_definition(self) -> bool:
        """Whether this is our account of a library's function, and not of Python's syntax."""
        module = "" if self.frame is OUTSIDE else str(self.frame.module)
        return module.startswith(("transpile.definitions", "transpile.ops"))

    def add(self, node: Node) -> None:
        self.nodes.append(node)
        self.count += 1
        if self.count > MOST_NODES:
            raise RecursionError
        if self.widened and not self.widened.keys().isdisjoint(node.operands):
            widening.pass_on(self, node)
        fixed = all(v.fixed for v in node.operands)
        for v in node.results:
            self.definers[v] = node
            v.fixed = v.fixed or (fixed and not node.blocks)

    def refuse(self, reason: str, remedy: str, final: bool = False) -> NoReturn:
        raise Refusal(Problem(self.origin, reason, remedy), final=final)

    def throw(self, exception: Value) -> NoReturn:
        """The plain function would raise here."""
        raise Thrown(self.origin, exception)

    def request(self, request: Request | None) -> bool:
        """Ask for a strategy in the next pass, and go on. Returns whether any was left to try."""
        if request is None or not self.reads_program:
            return False
        if (request := self.strategies.untried(request)) is not None:
            self.strategies.requested.add(request)
        return request is not None

    def retry(self, request: Request | None) -> None:
        """Start again at once, if the place has a strategy left."""
        if request is None or not self.reads_program or not self.strategies.untried(request):
            return
        if not self.strategies.requested:  # otherwise those may be all that is needed
            self.request(request)
        raise Retry

    def tried(self, strategy: Strategy, place: Place = None) -> bool:
        """Whether an earlier pass has asked for this strategy at the place."""
        return bool(self.strategies.in_force) and strategy.at(place) in self.strategies

    def cell(self, kind: str, content: Value, cls: Any = None, name: str = "") -> Cell:
        cell = Cell(kind, self.site, cls, name)
        cell.depth = len(self.open)
        return self.heap.add(cell, content)

    def variable(self, content: Value = DEAD, name: str = "") -> Cell:
        cell = self.cell("variable", content, name=name)
        cell.site = (cell.site, name) if name else cell.site
        if name and self.tried(Strategy.ESCAPE, cell.site):
            self.real_cells[cell] = self.inputs.new_real_cell()
        return cell

    @contextmanager
    def watching_reads(self) -> Iterator[dict[Cell, Value]]:
        """The cells that are read meanwhile, with what each held first."""
        outer, reads = self.reads, dict[Cell, Value]()
        self.reads = reads
        try:
            yield reads
        finally:
            self.reads = outer
            if outer is not None:
                outer.update(reads | outer)

    def get(self, cell: Cell) -> Value:
        """A cell's content, for the program to read."""
        content = self.heap[cell]
        if type(content) is Poison:
            self._refuse_to_read(cell, content)
        if self.reads is not None:
            self.reads.setdefault(cell, content)
        return self.inputs.fill(cell) if content is UNLOADED else content

    def fields(self, cell: Cell) -> Fields:
        """The content of a dict or an object."""
        return expect(Fields, self.get(cell))

    def listed(self, cell: Cell) -> tuple[Value, ...] | Columns:
        """The content of a list."""
        content = self.get(cell)
        return content if type(content) is Columns else expect(tuple, content)

    def _refuse_to_read(self, cell: Cell, poison: Poison) -> NoReturn:
        if poison is REFUSED:
            raise Refusal
        this = f"`{cell.name}`" if cell.name else "this value"
        self.retry(poison.site)
        if poison.handed_over:
            self.refuse(
                "this iterator has been given to code that is not transformed.",
                "Give that code a list, and keep the position yourself.",
            )
        if poison.interrupted:
            self.refuse(
                f"{this} is read after an exception that may have come while it was being changed.",
                "Keep only the call that can fail inside the `try`.",
            )
        other = f"`{poison.writer}`" if poison.writer not in ("", cell.name) else "another"
        self.refuse(
            f"{this} may be the same object as {other}, which has been written to; whether it is "
            "depends on the data.",
            "Make a copy where the two names part, or write to each under its own name.",
        )

    def set(self, cell: Cell, content: Value, repeat: Callable[[], None] | None = None) -> None:
        """A write by the program. `repeat` is a quicker way to make it on the real object."""
        if cell.step is not None and cell.kind == "list":
            self.inputs.before_list_change(cell, content)
        is_switch = (
            self.shared_before >= 0 and self.reads_program and self.inputs.is_switch(cell, content)
        )
        if (
            cell.step is not None
            and cell.kind == "dict"
            and self.shared_before >= 0
            and not is_switch
        ):
            self.retry(Strategy.ESCAPE.at(cell.site))
        if cell.born < self.shared_before and not is_switch:
            self._refuse_shared(cell)
        if cell.kind != "array":  # `writes.write` asks for an array's, before it computes anything
            for request in cell.on_write:
                self.retry(request)
        if repeat is not None:
            repeat()
        elif self.reads_program:
            self.inputs.repeat_change(cell, content)
        self.heap[cell] = content
        self.written.add(cell)
        self.writes.append(Write(cell, content, self.count))
        if cell.aliases:
            poisoned = self.heap.poison_aliases(cell, cell.home(self) if cell.home else None)
            for other in poisoned:
                if other.born < self.shared_before:
                    self.get(other)  # which tells the two apart, or refuses
            if self.reads_program:
                self.inputs.settle_writes(cell, poisoned)

    def _refuse_shared(self, cell: Cell) -> NoReturn:
        """On a path that a choice has split off, only that path is left out."""
        side = Strategy.COLD.at((self.site, "write", True))
        if side in self.strategies:
            self.throw(self.left_out(side))
        name = f"`{cell.name}`" if cell.name else "this"
        problem = Problem(
            self.origin,
            f"{name} is shared by the examples of a batch, and is written to.",
            "Map it too, or make a copy of it inside the function.",
        )
        is_split = self.known and self.origin.resort is None
        raise Refusal(problem.with_resort(side) if is_split else problem, final=True)

    def left_out(self, side: Request) -> Var:
        """The error for a call that reaches a cold side."""
        problems = self.strategies.cold_problems[side]
        for problem in problems:
            note = f"a call that comes here raises TranspileError: {problem.reason}"
            self.notes[problem.origin, "left out", note] = None
        self.origin = problems[0].origin._replace(call=self.origin.call, resort=side)
        args = python.Named("transpile", "TranspileError"), str(TranspileError(*problems))
        return self.node(python.CONSTANT_CALL, args, [Opaque(TranspileError)])[0]

    def force(self, value: Value) -> Value:
        if type(value) is Unread:
            return self.inputs.child(value.parent, value.kind, value.key)
        return value

    def narrow(self, value: Value) -> Value:
        """The value, without the alternatives that this path rules out."""
        while type(value) is Choice and value.flag in self.known:
            value = value.first if self.known[value.flag] else value.second
        return value

    def resolve(self, value: Value) -> Value:
        """The value as one alternative."""
        if type(value) is Choice and type(value := self.narrow(value)) is Choice:
            raise Split(value.flag)
        if type(value) is slice:
            return slice(*map(self.resolve, (value.start, value.stop, value.step)))
        if type(value) is Lazy and Choice in map(type, value.parts):
            return Lazy(value.kind, tuple(map(self.resolve, value.parts)))
        return value

    def checkpoint(self) -> Callable[[], None]:
        """A function that takes everything back to now."""
        nodes, count, mark = self.nodes, len(self.nodes), self.heap.mark()
        saved = self.frame, self.origin, self.place, self.calls, self.known

        def rollback() -> None:
            del nodes[count:]
            self.heap.undo(mark)
            self.frame, self.origin, self.place, self.calls, self.known = saved

        return rollback

    @staticmethod
    def moment() -> int:
        return now()
