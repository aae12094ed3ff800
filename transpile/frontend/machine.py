"""The state of the abstract interpreter, and the signals that unwind it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import field
from typing import TYPE_CHECKING, Any, NoReturn

from transpile.errors import Origin, Problem
from transpile.frontend.heap import Heap
from transpile.frontend.scopes import Definition
from transpile.frontend.values import DEAD, UNLOADED, Cell, Choice, Poison, Unread, Value, now
from transpile.ir import Builder, Node, Var
from transpile.records import mutable_record

if TYPE_CHECKING:
    from transpile.frontend.inputs import Inputs

MOST_NODES = 400_000
INTERRUPTED = Poison("", None)  # what a statement inside `try` was changing when it failed
REFUSED = Poison("", None)  # what a statement that has been refused would have assigned


class Refusal(Exception):
    """This cannot be turned into IR. A caller may still keep it as written."""

    def __init__(self, *problems: Problem, final: bool = False) -> None:
        self.problems = problems
        self.final = final  # it would be just as wrong as written


class Retry(BaseException):
    """Start again, and treat this site with the next more careful strategy."""

    def __init__(self, site: Any) -> None:
        self.site = site


class Split(BaseException):
    """The statement must be run once for each value of this flag."""

    def __init__(self, flag: Var) -> None:
        self.flag = flag


class Thrown(BaseException):
    """The program raises here. `exception` is `None` once the `raise` has been written."""

    def __init__(self, origin: Origin, exception: Value = None, cause: Any = ()) -> None:
        self.origin, self.exception, self.cause = origin, exception, cause


@mutable_record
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
    handling: Value = None  # the exception that a bare `raise` raises again


class Machine(Builder):
    """A builder with a heap. The modules of this package are functions over it."""

    def __init__(
        self, inputs: Inputs | None = None, strategies: Counter[Any] | None = None
    ) -> None:
        super().__init__()
        self.inputs: Any = inputs
        if inputs is not None:
            inputs.m = self
        self.strategies = Counter() if strategies is None else strategies
        self.heap = Heap()
        self.frame: Any = None
        self.place: Any = None  # the syntax being evaluated
        self.calls: tuple[Any, ...] = ()  # the syntax of the calls that led here
        self.active: list[Any] = []  # the functions being inlined
        self.known: dict[Var, bool] = {}  # flags, on this path
        self.open: list[list[Node]] = []  # the unfinished blocks around the current one
        self.definers: dict[Var, Node] = {}
        self.functions: dict[Definition, None] = {}  # the user's that were read
        self.transforms: list[str] = []  # those being staged, outermost first
        self.in_rule = False  # writing a derivative, which must not raise as Python floats do
        self.shared_before = -1  # cells older than this are shared by the examples of a batch
        self.loop_began = 0  # when the innermost loop that stays a loop began
        self.written: set[Cell] = set()
        self.writes: list[tuple[Cell, int]] = []  # the same in order, each with `count` then
        self.carried: dict[Var, list[Var]] = {}  # what each caught exception may hold
        self.resized: Counter[Cell] = Counter()
        self.bindings: list[Node] = []  # what the parameters of staged transforms are shaped like
        self.protected: list[Value] = []  # arguments whose arrays the caller must find unchanged
        self.loop_results: dict[Var, Any] = {}  # the site of the loop that left each
        self.empty_rows: list[Any] = []  # the sites of empty lists that were put in others
        self.by_sizes = False  # an `if` on sizes is decided now, so that a recursion can be inlined
        self.resorts: list[Any] = []  # sites with a slower strategy, to try before a refusal stands
        self.reads: dict[Cell, Value] | None = None  # what has been read, while that is watched
        self.memos: dict[Any, Any] = {}  # calls of memoised functions
        self.made_sparse = False  # a sparse matrix has been made that counts as never written to
        self.detached: dict[Var, Cell] = {}  # attributes of real copies of stand-ins
        self.updates_unknown = False  # `+=` has put data into an object of unknown type
        self.native = False
        self.count = 0

    @property
    def site(self) -> Any:
        """Names the current place, in the same way after a `Retry`."""
        return self.calls, self.place

    @property
    def in_library(self) -> bool:
        return self.frame is None or self.frame.definition.library

    def add(self, node: Node) -> None:
        self.nodes.append(node)
        self.count += 1
        if self.count > MOST_NODES:
            raise RecursionError
        fixed = all(v.fixed for v in node.operands)
        for v in node.results:
            self.definers[v] = node
            v.fixed = v.fixed or (fixed and not node.blocks)

    def refuse(self, reason: str, remedy: str, final: bool = False) -> NoReturn:
        raise Refusal(Problem(self.origin, reason, remedy), final=final)

    def throw(self, exception: Value) -> NoReturn:
        """The plain function would raise here."""
        raise Thrown(self.origin, exception)

    def retry(self, site: Any, most: int = 1) -> None:
        """Start again if the site has a strategy left."""
        if site is not None and self.inputs is not None and self.strategies[site] < most:
            raise Retry(site)

    def tried(self, kind: str, site: Any) -> bool:
        """Whether an earlier attempt has asked for this strategy at the site."""
        return bool(self.strategies) and self.strategies[kind, site] > 0

    def cell(self, kind: str, content: Value, cls: Any = None, name: str = "") -> Cell:
        cell = Cell(kind, self.site, cls, name)
        cell.depth = len(self.open)
        return self.heap.add(cell, content)

    def variable(self, content: Value = DEAD, name: str = "") -> Cell:
        return self.cell("variable", content, name=name)

    def get(self, cell: Cell) -> Value:
        """A cell's content, for the program to read."""
        content = self.heap[cell]
        if type(content) is Poison:
            self._refuse_to_read(cell, content)
        if self.reads is not None:
            self.reads.setdefault(cell, content)
        return self.inputs.fill(cell) if content is UNLOADED else content

    def _refuse_to_read(self, cell: Cell, poison: Poison) -> NoReturn:
        if poison is REFUSED:
            raise Refusal
        this = f"`{cell.name}`" if cell.name else "this value"
        if poison is INTERRUPTED:
            self.refuse(
                f"{this} is read after an exception that may have come while it was being changed.",
                "Keep only the call that can fail inside the `try`.",
            )
        self.retry(poison.site, most=2)
        other = f"`{poison.writer}`" if poison.writer else "another"
        self.refuse(
            f"{this} may be the same object as {other}, which has been written to; whether it is "
            "depends on the data.",
            "Make a copy where the two names part, or write to each under its own name.",
        )

    def set(self, cell: Cell, content: Value) -> None:
        """A write by the program."""
        if cell.step is not None:
            self.inputs.on_write(cell, content)
        if cell.born < self.shared_before:
            self.refuse(
                f"{f'`{cell.name}`' if cell.name else 'this'} is shared by the examples of a "
                "batch, and is written to.",
                "Map it too, or make a copy of it inside the function.",
                final=True,
            )
        self.heap[cell] = content
        self.written.add(cell)
        self.writes.append((cell, self.count))
        if cell.aliases:
            self.heap.poison_aliases(cell, cell.home(self) if cell.home else None)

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
