"""The world outside the function: arguments, globals, cells and whatever they hold.

Nothing is looked at until the program needs it. Each look records a guard.
"""

from __future__ import annotations

import ast
import enum
import functools
import operator
import types
from collections import OrderedDict, defaultdict
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile import devices, structure
from transpile.cache import paths
from transpile.errors import Problem, TranspileError
from transpile.frontend import libraries, objects, opaque, stores
from transpile.frontend.values import (
    UNBOUND,
    UNLOADED,
    Cell,
    Columns,
    Escaped,
    External,
    Fields,
    Frozen,
    Lazy,
    Partial,
    Record,
    Ref,
    Unread,
    Value,
)
from transpile.ir import Array, ListOf, Node, Opaque, Type, Var
from transpile.ir.types import OBJECT, PYTHON_NUMBERS, is_numeric, type_of_constant
from transpile.ops import python, registry

LONGEST_UNROLLED = 8  # lists of like trees that are longer than this keep their length open
MOST_ITEMS = 2000
PLAIN = (str, bytes, type(None), type(...), bool, np.bool_, np.str_, np.dtype, frozenset)


def is_literal(key: Any) -> bool:
    try:
        return ast.literal_eval(repr(key)) == key
    except (ValueError, SyntaxError):
        return False


class Inputs:
    def __init__(self, function: Any, args: Any, kwargs: Any, any_rank: bool = False) -> None:
        self.m: Any = None
        self.any_rank = any_rank  # the arguments are stand-ins, whose rank means nothing
        self.scope = {**paths.HELPERS, "self": function, "args": args, "kwargs": kwargs}
        self.steps: dict[paths.Step, int] = {}
        self.routes: list[paths.Step] = []
        self.guards: dict[paths.Guard, Any] = {}
        self.values: dict[int, Value] = {}
        self.variables: dict[int, Var] = {}  # the steps that generated code reads
        self.step_of: dict[Var, int] = {}
        self.prologue: list[Node] = []
        self.first_seen: dict[int, int] = {}  # by the id of a mutable object
        self.cells: dict[Cell, Value] = {}  # the caller's objects, with what they first held
        self.constants: dict[int, int] = {}  # the step of each, by its id
        self.code_steps: dict[Any, int] = {}  # by the definition of a function
        self.dirty: dict[Cell, None] = {}
        self.late: set[tuple[Cell, Any]] = set()  # the fields whose stores have been put off
        self.flushing = False
        self.calls_cupy = False

    def step(self, parent: int, kind: str, key: Any = None) -> int:
        route = parent, kind, key
        if route not in self.steps:
            value = eval(paths.step_source(route), self.scope)  # built from literals alone
            self.steps[route] = len(self.routes)
            self.scope[f"v{len(self.routes)}"] = value
            self.routes.append(route)
        return self.steps[route]

    def real(self, step: int) -> Any:
        return self.scope[f"v{step}"]

    def observe(self, step: int, test: str, key: Any = None) -> Any:
        guard = step, test, key
        if guard not in self.guards:
            self.guards[guard] = eval(paths.guard_source(guard), self.scope)
        return self.guards[guard]

    def route(self, step: int) -> tuple[Any, ...]:
        """Names a step in the same way after a `Retry`."""
        parent, kind, key = self.routes[step]
        return (*(self.route(parent) if parent >= 0 else ()), (kind, key))

    def name(self, step: int) -> str:
        parent, kind, key = self.routes[step]
        if step in self.variables and self.variables[step].name:
            return self.variables[step].name
        return key if isinstance(key, str) and key != "cell_contents" else ""

    def layout(self, step: int) -> str:
        return self.observe(step, "layout")

    def shared(self, step: int) -> int:
        """The first step that led to this same object."""
        first = self.first_seen.setdefault(id(self.real(step)), step)
        if first != step:
            self.observe(step, "same", first)
        return first

    def in_arguments(self, step: int) -> bool:
        """Whether generated code finds this by itself, in its arguments."""
        parent, kind, key = self.routes[step]
        if kind in ("item", "column") or (kind == "attribute" and not key.startswith("__")):
            return self.in_arguments(parent) and not callable(self.real(parent))
        return kind in ("argument", "keyword")

    def variable(self, step: int, kind: Type | None = None) -> Var:
        """The variable through which generated code reads a step."""
        if step not in self.variables:
            parent, how, key = self.routes[step]
            var = Var(kind or Opaque(type(self.real(step))), self.name(step))
            var.fixed = True
            if parent >= 0 and self.in_arguments(step):
                whole = self.variable(parent)
                if how == "item" and isinstance(self.real(parent), tuple | list):
                    var.source = f"{{}}_{key}", whole
                count = len(self.real(parent)) if (parent, "length", None) in self.guards else None
                self.prologue.append(Node(python.PART, (whole, how, key), {"of": count}, (var,)))
            self.variables[step], self.step_of[var] = var, step
        elif kind is not None:  # a list that was passed on before anything looked into it
            self.variables[step].type = kind
        return self.variables[step]

    def child(self, parent: int, kind: str, key: Any = None, name: str = "") -> Value:
        return self.load(self.step(parent, kind, key), name)

    def load(self, step: int, name: str = "") -> Value:
        if step not in self.values:
            value = self.values[step] = self._load(step, self.real(step))
            if name and step in self.variables:
                self.variables[step].name = name
            if type(value) in (Ref, Cell):
                cell: Any = getattr(value, "cell", value)
                cell.name = name or cell.name
        return self.values[step]

    def _cell(self, step: int, kind: str, content: Value, cls: Any = None) -> Cell:
        cell = Cell(kind, self.route(step), cls, self.name(step))
        cell.step, cell.born = step, -1
        self.cells[cell] = content
        return self.m.heap.add(cell, content)

    def _load(self, step: int, real: Any) -> Value:
        cls, m = type(real), self.m
        if isinstance(real, PLAIN) or isinstance(real, enum.Enum):
            self.observe(step, "value")
            libraries.remember(self, step, real)
            return real
        if (twin := devices.as_numpy(self, real)) is not real:
            self.observe(step, "identity")
            return twin
        if libraries.is_known(real) and not _wraps_user_code(real):
            self.observe(step, "identity")
            libraries.remember(self, step, real)
            return real
        self.observe(step, "type")
        if cls in PYTHON_NUMBERS or (isinstance(real, np.generic) and is_numeric(real.dtype)):
            return self.variable(step, type_of_constant(real))
        if libraries.is_array(real):
            return self._array(step, real)
        if isinstance(real, np.ndarray) and is_numeric(real.dtype):
            raise TranspileError(
                Problem(
                    m.origin,
                    f"`{self.name(step) or 'an argument'}` is a {cls.__name__}, whose arithmetic "
                    "is not that of a plain array.",
                    "Convert it with np.asarray.",
                )
            )
        if cls is slice or cls is range:
            parts = [self.child(step, "attribute", name) for name in ("start", "stop", "step")]
            return slice(*parts) if cls is slice else Lazy("range", tuple(parts))
        if cls is tuple or structure.is_namedtuple(cls):
            if len(real) > MOST_ITEMS:
                return self.variable(step)
            names = getattr(cls, "_fields", None) or [""] * len(real)
            items = tuple(
                self.child(step, "item", k, names[k]) for k in range(self.observe(step, "length"))
            )
            return items if cls is tuple else Record(self.child(step, "type"), items)
        return self._callable(step, real) or self._object(step, real)

    def _array(self, step: int, real: Any) -> Value:
        if not is_numeric(self.observe(step, "dtype")):
            return self.variable(step)
        stand_in = self.any_rank and self.in_arguments(step)
        kind = Array(real.dtype, None if stand_in else self.observe(step, "rank"))
        if self.m.strategies["escape", self.route(step)] or self._exposed(step):
            cell = self._cell(step, "array", Escaped(kind, self.variable(step)))
        else:
            cell = self._cell(step, "array", self.variable(step, kind))
        cell.layout = frozenset([step])
        return Ref(cell, (), kind)

    def _exposed(self, step: int) -> bool:
        """Whether unknown code that the program calls may change this behind its back."""
        return bool(self.m.strategies["unknown code"]) and not self.in_arguments(step)

    def _callable(self, step: int, real: Any) -> Value:
        if hasattr(type(real), "__stage__"):
            return real.__stage__(self, step)
        if isinstance(real, types.MethodType):
            function, owner = (self.child(step, "attribute", n) for n in ("__func__", "__self__"))
            if type(owner) is not External or isinstance(owner.real, type):
                return Partial(function, (owner,))
            return Lazy("method", (owner, self.child(step, "attribute", "__name__")))
        if type(real) is functools.partial:
            function, args = (self.child(step, "attribute", name) for name in ("func", "args"))
            keywords = self.step(step, "attribute", "keywords")
            given = {k: self.child(keywords, "item", k) for k in self.observe(keywords, "keys")}
            return Partial(function, args, Fields.of(given))
        if type(real).__module__.startswith("numba.") and hasattr(real, "py_func"):
            return self.child(step, "attribute", "py_func")
        if type(getattr(real, "__self__", None)).__name__ in ("ufunc", "SuperLU"):
            owner, name = (self.child(step, "attribute", n) for n in ("__self__", "__name__"))
            return objects.get(self.m, owner, name)
        if isinstance(real, type):
            self.observe(step, "identity")
            return self._once(step, lambda first: External(first, real))
        return None

    def _once(self, step: int, make: Any) -> Value:
        first = self.shared(step)
        return make(step) if first == step else self.load(first)

    def _object(self, step: int, real: Any) -> Value:
        cls, m = type(real), self.m
        if isinstance(real, rt.Ragged):
            return self._cell(step, "list", UNLOADED, rt.Ragged)
        if cls in (list, dict, OrderedDict, defaultdict):
            kind = "list" if cls is list else "dict"
            regular = len(real) <= MOST_ITEMS or cls is list and paths.item_kind(real)
            if not regular or (kind == "dict" and not all(map(is_literal, real))):
                return self.variable(step)
        elif libraries.is_plain_object(real):
            kind = "object"
        else:
            return External(step, real)
        if m.strategies["escape", self.route(step)] or (kind != "object" and self._exposed(step)):
            return self.variable(step)

        def make(step: int) -> Cell:
            owner = None if cls in (list, dict) else self.child(step, "type")
            if cls is defaultdict:
                owner = Lazy("defaultdict", (self.child(step, "attribute", "default_factory"),))
            return self._cell(step, kind, UNLOADED, owner)

        return self._once(step, make)

    def slot(self, parent: int, kind: str, key: str, name: str) -> Cell:
        """The cell for one of the caller's variables: a global, or a cell of a closure."""
        if (parent, kind, key) not in self.values:
            there = (
                self.observe(parent, "has", key)
                if kind == "item"
                else key != "cell_contents" or _is_filled(self.real(parent))
            )
            cell = Cell("variable", (self.route(parent), key), (parent, kind, key), name)
            cell.step, cell.born = parent, -1
            self.values[parent, kind, key] = cell  # type: ignore[index]
            self.cells[cell] = UNLOADED if there else UNBOUND
            self.m.heap.add(cell, self.cells[cell])
        return self.values[parent, kind, key]  # type: ignore[index]

    def fill(self, cell: Cell) -> Value:
        """What one of the caller's objects holds when the call begins."""
        if self.cells[cell] is UNLOADED:
            self.cells[cell] = self._content(cell, cell.step)  # type: ignore[arg-type]
        return self.cells[cell]

    def _content(self, cell: Cell, step: int) -> Value:
        real = self.real(step)
        if cell.kind == "variable":
            parent, how, key = cell.cls
            return self.child(parent, how, key, cell.name)
        if cell.kind == "dict":
            keys = self.observe(step, "keys")
            return Fields(keys, tuple(Unread(step, "item", key) for key in keys))
        if cell.kind == "object":
            keys = (
                self.observe(self.step(step, "attribute", "__dict__"), "keys")
                if hasattr(real, "__dict__")
                else ()
            )
            slots = [
                k for k in libraries.slots(type(real)) if self.observe(step, "has attribute", k)
            ]
            return Fields(
                (*keys, *slots), tuple(Unread(step, "attribute", k) for k in (*keys, *slots))
            )
        kind = paths.item_kind(real)
        trees = isinstance(kind, tuple) and isinstance(kind[0], type) and kind[0] is not list
        site = "list", self.route(step)
        if kind is None or self.m.strategies[site] or (trees and len(real) <= LONGEST_UNROLLED):
            return tuple(self.child(step, "item", k) for k in range(self.observe(step, "length")))
        items = self._cell(step, "items", None)
        return Columns(self._pattern(step, self.observe(step, "items"), 1), items, object(), site)

    def _pattern(self, step: int, kind: Any, depth: int) -> Value:
        if isinstance(kind, tuple) and kind[0] is list:
            return Frozen("list", None, self._pattern(step, kind[2], depth + 1))
        if (
            isinstance(kind, tuple)
            and kind[0] in (tuple, dict)
            and not isinstance(kind[0], np.dtype)
        ):
            if depth > 1:
                self.m.retry(("list", self.route(step)))
            keys = kind[1] or range(len(kind) - 2)
            parts = tuple(
                self._pattern(self.step(step, "column", k), p, 1) for k, p in zip(keys, kind[2:])
            )
            return parts if kind[0] is tuple else Frozen("dict", None, Fields(kind[1], parts))
        item: Type = Array(*kind) if isinstance(kind, tuple) else type_of_constant(kind(0))
        for _ in range(depth):
            item = ListOf(item)
        return self.variable(step, item)

    def live(self, parent: int, kind: str, key: Any, value: Value) -> Value:
        """A value from one of the caller's objects, read again now if it may have changed."""
        m = self.m
        changing = m.strategies["unknown code"] or m.strategies["live", self.route(parent), key]
        if not changing or not (
            type(value) is Var or value is None or type(value) in (Ref, bool, str)
        ):
            return value
        function = operator.getitem if kind == "item" else getattr
        current = opaque.call(m, python.UNKNOWN, function, [self.variable(parent), key], OBJECT)
        if type(value) is Ref:
            cell = m.cell("array", Escaped(value.type, current))
            return Ref(cell, (), value.type)
        if type(value) is Var and isinstance(value.type, Array) and m.strategies["unknown code"]:
            return opaque.snapshot(m, current, value.type)
        return current

    def is_live(self, parent: int, key: Any) -> bool:
        """Whether a store there is made at once, as it is where examples share the object."""
        m, site = self.m, ("live", self.route(parent), key)
        if m.shared_before >= 0:
            m.retry(site)
        return bool(m.strategies["unknown code"] or m.strategies[site])

    def on_write(self, cell: Cell, content: Value) -> None:
        if cell.kind == "list":
            self.m.retry(("escape", cell.site))
        self.dirty[cell] = None
        if cell.kind in ("variable", "object", "dict"):
            stores.write_early(self.m, cell, content)

    def flush(self, final: bool = False) -> None:
        """Bring the caller's objects up to date with what the program has done to them."""
        if not self.flushing:
            self.flushing = True
            try:
                stores.write_back(self.m, final)
            finally:
                self.flushing = False

    def check_sharing(self) -> None:
        """An input that is written to must not share memory with another."""
        m = self.m
        for cell in [c for c in self.cells if c.kind != "variable" and c in m.written]:
            self._check_holder(cell)
            for other in self.cells:
                if (
                    other is cell
                    or other.step == cell.step
                    or other.kind not in (cell.kind, "items")
                ):
                    continue
                if cell.kind != "array":
                    self.observe(cell.step, "same", other.step)  # type: ignore[arg-type]
                elif self.observe(cell.step, "overlaps", other.step):  # type: ignore[arg-type]
                    raise TranspileError(
                        f"`{cell.name or 'an input'}` is written to, and shares memory with "
                        f"`{other.name or 'another input'}`.\nPass a copy of one of them."
                    )

    def _check_holder(self, cell: Cell) -> None:
        """A write reaches the caller's array only at the end, too late for the library's code."""
        holder = self.routes[cell.step][0]  # type: ignore[index]
        if holder in self.variables and isinstance(self.real(holder), tuple(registry.STAND_INS)):
            name = type(self.real(holder)).__name__
            raise TranspileError(
                f"`.{cell.name}` of a {name} from outside the function is written to, and code "
                f"that is not transformed then uses it.\nMake a new {name} inside the function."
            )


def _is_filled(cell: types.CellType) -> bool:
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:
        return False
    return True


def _wraps_user_code(real: Any) -> bool:
    inner = getattr(real, "__wrapped__", None) if isinstance(real, types.FunctionType) else None
    return inner is not None and not libraries.is_library(inner)
