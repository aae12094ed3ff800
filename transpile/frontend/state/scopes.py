"""What a function's syntax alone says about its names: which are local, captured and live."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import gast

from transpile.frontend.state.source import File

FUNCTIONS = (gast.FunctionDef, gast.AsyncFunctionDef, gast.Lambda)
COMPREHENSIONS = (gast.ListComp, gast.SetComp, gast.DictComp, gast.GeneratorExp)
LOOPS = (gast.For, gast.While)
LEAVES = (gast.Name, gast.Constant)
Names = frozenset[str]
# These use up a generator expression before they return.
EAGER = frozenset(
    """all any Counter deque dict extend fmean fromiter frozenset fsum join list max mean min next
    prod reduce set sorted sum tuple update""".split()
)


def own_nodes(root: Any) -> list[Any]:
    """The nodes under `root` that run in its scope. Inner functions are given but not entered."""
    stack, found = list(root) if isinstance(root, list) else [root], []
    while stack:
        node = stack.pop()
        kind = type(node)
        found.append(node)
        if kind in LEAVES:
            continue
        if kind in FUNCTIONS:
            defaults = [*node.args.defaults, *filter(None, node.args.kw_defaults)]
            stack += [*defaults, *getattr(node, "decorator_list", ())]
        elif kind is gast.comprehension:
            stack += [node.iter, *node.ifs]
        else:
            for name in kind._fields:
                part = getattr(node, name, None)
                if type(part) is list:
                    stack += [item for item in part if isinstance(item, gast.AST)]
                elif isinstance(part, gast.AST):
                    stack.append(part)
    return found


def assigned(root: Any) -> Names:
    return _assigned_by(own_nodes(root))


def _assigned_by(nodes: list[Any]) -> Names:
    names = set()
    members = {id(n) for c in nodes if type(c) is gast.ClassDef for n in own_nodes(c.body)}
    for node in nodes:
        if id(node) in members:
            continue
        if isinstance(node, gast.Name):
            if not isinstance(node.ctx, gast.Load):
                names.add(node.id)
        elif isinstance(node, gast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(name := getattr(node, "name", None) or getattr(node, "rest", None), str):
            names.add(name)
    return frozenset(names)


def loaded(root: Any) -> Names:
    return _loaded_by(own_nodes(root))


def _loaded_by(nodes: list[Any]) -> Names:
    return frozenset(
        [n.id for n in nodes if type(n) is gast.Name and type(n.ctx) is not gast.Store]
    )


def may_exit(statement: Any, in_loop: bool = False) -> bool:
    """Whether control can leave the statement by `return`, `yield`, `break` or `continue`."""
    if isinstance(statement, gast.Break | gast.Continue):
        return not in_loop
    if isinstance(statement, (*FUNCTIONS, gast.ClassDef)):
        return False
    if isinstance(statement, LOOPS):
        inside = any(may_exit(s, True) for s in statement.body)
        return inside or any(may_exit(s, in_loop) for s in statement.orelse)
    inner = [
        s
        for part in ("body", "orelse", "handlers", "finalbody", "cases")
        for s in getattr(statement, part, ())
    ]
    yields = isinstance(getattr(statement, "value", None), gast.Yield | gast.YieldFrom)
    return yields or isinstance(statement, gast.Return) or any(may_exit(s, in_loop) for s in inner)


def always_exits(body: Sequence[Any]) -> bool:
    last = body[-1] if body else None
    if isinstance(last, gast.If):
        return always_exits(last.body) and always_exits(last.orelse)
    return isinstance(last, gast.Return | gast.Break | gast.Continue)


def _called(node: Any) -> str:
    """The last name of the function that a node calls."""
    function = getattr(node, "func", None)
    return getattr(function, "attr", None) or getattr(function, "id", "")


def _may_suppress(s: Any) -> bool:
    return any(_called(item.context_expr) != "errstate" for item in s.items)


def _catches_at_yield(s: Any) -> bool:
    """Whether a `try` or a `with` could catch an exception at a `yield` that is nested in it."""
    if type(s) is gast.With:
        inside = s.body if _may_suppress(s) else []
    else:
        inside = [x for x in s.body if s.handlers and not is_yield(x)]
    return any(type(n) in (gast.Yield, gast.YieldFrom) for n in own_nodes(inside))


def defers(comprehension: Any) -> bool:
    """Whether a comprehension makes something that may read its variables later."""
    nodes = list(gast.walk(comprehension))[1:]
    return any(type(n) is gast.Lambda for n in nodes) or bool(_lazy_generators(nodes))


def _lazy_generators(nodes: list[Any]) -> list[Any]:
    at_once = {id(arg) for n in nodes if _called(n) in EAGER for arg in n.args}
    return [n for n in nodes if type(n) is gast.GeneratorExp and id(n) not in at_once]


def is_yield(statement: Any) -> bool:
    return type(statement) is gast.Expr and type(statement.value) is gast.Yield


def _given_attributes(nodes: list[Any]) -> list[Any]:
    """The `def`s and named lambdas among the nodes that are followed by `name.attribute = ...`."""
    stores = [n for n in nodes if type(n) is gast.Attribute and type(n.ctx) is gast.Store]
    names = {n.value.id for n in stores if type(n.value) is gast.Name}
    return [
        n.value if type(n) is gast.Assign else n
        for n in nodes
        if (type(n) is gast.FunctionDef and n.name in names)
        or (type(n) is gast.Assign and getattr(n.targets[0], "id", None) in names)
    ]


class _Exits(NamedTuple):
    """The names that are live where a block goes when it is left early."""

    on_break: Names = frozenset()
    on_continue: Names = frozenset()
    on_error: Names = frozenset()

    def catching(self, live: Names) -> _Exits:
        return self._replace(on_error=self.on_error | live)


class Definition:
    """A `def` or a lambda."""

    def __init__(
        self, file: File, node: Any, library: bool, owner: str = "", outermost: Any = None
    ) -> None:
        self.outermost = outermost or self
        self.file, self.node = file, node
        self.library = library  # part of this package: trusted, and invisible in generated code
        self.owner = owner  # the class that it is written in, which mangles private names
        self.name: str = getattr(node, "name", "<lambda>")
        self._inner: dict[Any, Definition] = {}
        self._changed: dict[Any, Names] = {}
        self._after: dict[Any, Names] = {}
        self._at_head: dict[Any, Names] = {}
        result = (
            gast.copy_location(gast.Return(node.body), node.body)
            if self.name == "<lambda>"
            else None
        )
        self.body: list[Any] = [result] if result else list(node.body)
        if not always_exits(self.body):
            self.body.append(gast.copy_location(gast.Return(None), self.body[-1]))
        nodes = own_nodes(self.body)
        by_kind: defaultdict[type, list[Any]] = defaultdict(list)
        for n in nodes:
            by_kind[type(n)].append(n)

        def every(*kinds: type) -> list[Any]:
            return [n for kind in kinds for n in by_kind[kind]]

        self.declared_global = {x for n in every(gast.Global) for x in n.names}
        self.declared_nonlocal = {x for n in every(gast.Nonlocal) for x in n.names}
        self.is_generator = bool(every(gast.Yield, gast.YieldFrom))
        self.catches_at_yield = self.is_generator and any(
            map(_catches_at_yield, every(gast.Try, gast.With))
        )
        self.given_attributes = _given_attributes(
            every(gast.Attribute, gast.FunctionDef, gast.Assign)
        )
        a = node.args
        params = [*a.posonlyargs, *a.args, *a.kwonlyargs, *filter(None, [a.vararg, a.kwarg])]
        bound = _assigned_by(nodes) | {p.id for p in params}
        self.locals = bound - self.declared_global - self.declared_nonlocal

        lazy = _lazy_generators(every(gast.Call, gast.GeneratorExp))
        inner = [self.inner(n).free for n in every(*FUNCTIONS)]
        cleanups = [n.finalbody for n in every(gast.Try)]  # these run after any exit
        self.captured = loaded(lazy).union(
            *inner, *map(loaded, cleanups), self._augmented(sum(cleanups, []))
        )
        used = _loaded_by(every(gast.Name)) | self.captured | self.declared_nonlocal
        self.free: Names = used - self.locals - self.declared_global
        if "super" in used:
            self.free |= {"__class__"}
        by_name = any(node.attr in ("query", "eval") for node in every(gast.Attribute))  # pandas
        if by_name or "locals" in used or "vars" in used:
            self.captured |= self.locals

    @cached_property
    def live_after(self) -> dict[Any, Names]:
        """By statement."""
        self._live(self.body, frozenset(), _Exits())
        return self._after

    @property
    def live_at_head(self) -> dict[Any, Names]:
        """By loop. It is found along with `live_after`."""
        return self._at_head if self.live_after else {}

    def inner(self, node: Any) -> Definition:
        if node not in self._inner:
            self._inner[node] = Definition(
                self.file, node, self.library, self.owner, self.outermost
            )
        return self._inner[node]

    def changed_by(self, statement: Any) -> Names:
        """The variables that only this function sees, and that the statement may assign."""
        if statement not in self._changed:
            self._changed[statement] = (assigned(statement) & self.locals) - self.captured
        return self._changed[statement]

    @cached_property
    def text(self) -> tuple[str, int, str]:
        """(file, first line, source), for listings."""
        first, last = self.node.lineno, self.node.end_lineno
        return self.file.name, first, "\n".join(self.file.lines[first - 1 : last])

    def _live(self, body: Sequence[Any], live: Names, exits: _Exits) -> Names:
        """The names that may be read after the start of `body` before they are assigned."""
        for s in reversed(body):
            self._after[s] = live
            if isinstance(s, gast.If):
                branches = (self._live(b, live, exits) for b in (s.body, s.orelse))
                live = loaded(s.test).union(*branches)
            elif isinstance(s, LOOPS):
                live = self._live_in_loop(s, live, self._live(s.orelse, live, exits), exits)
            elif isinstance(s, gast.Return):
                live = loaded(s)
            elif isinstance(s, gast.Break | gast.Continue):
                live = exits.on_break if isinstance(s, gast.Break) else exits.on_continue
            elif isinstance(s, gast.Assign):
                unpacked = [
                    t for t in s.targets if isinstance(t, gast.Name | gast.Tuple | gast.List)
                ]
                live = (live - assigned(unpacked)) | loaded(s)
            elif isinstance(s, gast.AugAssign):
                live = live | loaded(s) | assigned(s)
            elif isinstance(s, gast.With):  # it may be left early, if the manager stops an error
                inner = exits.catching(live) if _may_suppress(s) else exits
                live = self._live(s.body, live, inner) | loaded(s.items) | inner.on_error
            elif isinstance(s, gast.Match | gast.Try):
                live = live | loaded(s) | assigned(s) & self._augmented(s)
                live |= exits.on_break | exits.on_continue
                inner = exits.catching(live) if isinstance(s, gast.Try) else exits
                for part in (s, *getattr(s, "cases", ()), *getattr(s, "handlers", ())):
                    for block in ("body", "orelse", "finalbody"):
                        for statement in getattr(part, block, ()):
                            self._live([statement], live, inner)
            else:
                live = live | loaded(s)
            live |= exits.on_error
        return live

    @staticmethod
    def _augmented(root: Any) -> Names:
        return assigned([n.target for n in own_nodes(root) if type(n) is gast.AugAssign])

    def _live_in_loop(self, loop: Any, after: Names, otherwise: Names, exits: _Exits) -> Names:
        is_for = isinstance(loop, gast.For)
        head = self._at_head.get(loop, frozenset()) | otherwise
        head |= frozenset() if is_for else loaded(loop.test)
        while True:
            entering = self._live(loop.body, head, _Exits(after, head, exits.on_error))
            if is_for:
                entering = (entering - assigned(loop.target)) | loaded(loop.target)
            if entering <= head:
                self._at_head[loop] = head
                return head | loaded(loop.iter) if is_for else head
            head |= entering
