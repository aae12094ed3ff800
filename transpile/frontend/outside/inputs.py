"""The world outside the function: arguments, globals, cells and whatever they hold.

Nothing is looked at until the program needs it. Each look records a guard.
"""

from __future__ import annotations

import enum
import functools
import os
import re
import sys
import types
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile import devices, structure
from transpile.errors import Problem, TranspileError
from transpile.frontend import prelude
from transpile.frontend.calling import reading
from transpile.frontend.classes import array_classes, descriptors, objects, subclasses
from transpile.frontend.model import settings, strings
from transpile.frontend.outside import (
    columns,
    identities,
    library_objects,
    namespaces,
    opaque,
    stores,
)
from transpile.frontend.state import libraries
from transpile.frontend.state.intrinsics import LOADERS
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.strategies import Request, Strategy
from transpile.frontend.state.values import (
    UNBOUND,
    UNLOADED,
    Cell,
    Escaped,
    External,
    Fields,
    Intrinsic,
    Lazy,
    Partial,
    Record,
    Ref,
    Unread,
    Value,
    is_constant,
    same_constant,
)
from transpile.guards import kinds, paths, wording
from transpile.ir import Array, ListOf, Node, Opaque, Type, Var, expect
from transpile.ir.types import OBJECT, PYTHON_NUMBERS, is_numeric, type_of_constant
from transpile.limits import MOST_ITEMS
from transpile.ops import python
from transpile.packages import is_installed, package_of

PLAIN = (
    str,
    bytes,
    type(None),
    type(...),
    bool,
    np.bool_,
    np.str_,
    np.dtype,
    frozenset,
    re.Pattern,
)


class Inputs:
    m: Machine

    def __init__(self, function: Any, args: Any, kwargs: Any, any_rank: bool = False) -> None:
        self.any_rank = any_rank  # the arguments are stand-ins, whose rank means nothing
        self.scope = {**paths.HELPERS, "self": function, "args": args, "kwargs": kwargs}
        self.steps: dict[paths.Step, int] = {}
        self.routes: list[paths.Step] = []
        self.guards: dict[paths.Guard, Any] = {}
        self.values: dict[int, Value] = {}
        self.slots: dict[paths.Step, Cell] = {}  # the caller's variables
        self.variables: dict[int, Var] = {}  # the steps that generated code reads
        self.step_of: dict[Value, int] = {}
        self.prologue: list[Node] = []
        self.first_seen: dict[int, int] = {}  # by the id of a mutable object
        self.cells: dict[Cell, Value] = {}  # the caller's objects, with what they first held
        self.constants: dict[int, int] = {}  # the step of each, by its id
        self.code_steps: dict[Any, int] = {}  # by the definition of a function
        self.dirty: dict[Cell, None] = {}
        self.defers_stores = False  # writes to the caller's objects wait until the end
        self.externals: dict[int, External] = {}
        self.objects: dict[int, Var] = {}
        self.targets: dict[Var, Var] = {}
        self.left_to_python: dict[int, None] = {}  # the steps to mutable objects that have escaped
        self.has_unread_writes = False
        self.uses = library_objects.Uses()
        self.shows_state = False  # kept code is given an object of the caller's, as it is then
        self.reads_ahead_in_blocks = False  # see `tables.py`
        self.examples: dict[Var, Any] = {}
        self.names: dict[int, str] = {}  # of the steps whose keys say nothing
        # By its id, each constant that stems from strings here, with what makes those variables
        self.texts: dict[int, tuple[str, tuple[Request, ...]]] = {}
        self.records: list[tuple[int, type, Cell]] = []  # lists in columns: step, class, items
        self.has_open_data = False  # a string, or a list of such or of objects, is no constant
        self.calls_cupy = False
        self.watched = Var(OBJECT, "watched")  # see `watching.py`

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
        if kind == "call":
            key = key[0], *map(self.route, key[1])
        return (*(self.route(parent) if parent >= 0 else ()), (kind, key))

    def name(self, step: int) -> str:
        parent, kind, key = self.routes[step]
        if step in self.variables and self.variables[step].name:
            return self.variables[step].name
        return key if isinstance(key, str) and key != "cell_contents" else self.names.get(step, "")

    def expression(self, step: Any) -> str:
        """How the user would write what a step reaches."""
        return wording.expression(
            self.routes, step, lambda k: self.scope["self"] if k < 0 else self.real(k)
        )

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
        if kind in ("item", "column", "key list", "value list") or (
            kind == "attribute" and not key.startswith("__")
        ):
            holder = self.real(parent)
            is_users = libraries.is_plain_object(holder) and package_of(type(holder)) != "transpile"
            return (is_users or not callable(holder)) and self.in_arguments(parent)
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
        if cls is str:
            return strings.load(self, step)
        if (
            isinstance(real, PLAIN)
            or isinstance(real, enum.Enum)
            or (cls is int and settings.is_packaged(m, step))
        ):
            self.observe(step, "value")
            libraries.remember(self, step, real)
            return real
        if (twin := devices.as_numpy(self, real)) is not real:
            self.observe(step, "identity")
            return twin
        if (
            libraries.is_known(real)
            and not _wraps_user_code(real)
            and not reading.is_opened(m, real)
        ):
            self.observe(step, "identity")
            libraries.remember(self, step, real)
            return real
        self.observe(step, "type")
        if cls in PYTHON_NUMBERS or _is_numpy_number(real):
            return self.variable(step, type_of_constant(real))
        if libraries.is_array(real):
            if m.tried(Strategy.SAME_ARRAY):
                return self._once(step, lambda first: self._array(first, real))
            return self._array(step, real)
        if array_classes.is_readable(real):
            m.has_array_classes = True
        elif isinstance(real, np.ndarray) and is_numeric(real.dtype) and not m.in_package:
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
            if self._is_too_large(step):
                return self.variable(step)
            names = getattr(cls, "_fields", None) or [""] * len(real)
            items = tuple(
                self.child(step, "item", k, names[k]) for k in range(self.observe(step, "length"))
            )
            return items if cls is tuple else Record(self.child(step, "type"), items)
        return self._callable(step, real) or self._object(step, real)

    def _is_too_large(self, step: int) -> bool:
        wanted = self.m.tried(Strategy.READ_WHOLE, self.route(step))
        return len(self.real(step)) > MOST_ITEMS and not wanted

    def _array(self, step: int, real: Any) -> Value:
        if not is_numeric(self.observe(step, "dtype")):
            return self.variable(step)
        stand_in = self.any_rank and self.in_arguments(step)
        kind = Array(real.dtype, None if stand_in else self.observe(step, "rank"))
        if self.m.tried(Strategy.ESCAPE, self.route(step)) or self._exposed(step):
            cell = self._cell(step, "array", Escaped(kind, self.variable(step)))
            self.left_to_python[step] = None
        else:
            cell = self._cell(step, "array", self.variable(step, kind))
        cell.layout = frozenset([step])
        return Ref(cell, (), kind)

    def _exposed(self, step: int) -> bool:
        """Whether unknown code that the program calls may change this behind its back."""
        return self.may_change(step) and not self.in_arguments(step)

    def may_change(self, step: int) -> bool:
        """Whether this is read again after unread code has run. See `watching.py` for the rest."""
        return self.m.tried(Strategy.ALL_LIVE) and not self.in_package(step)

    def in_package(self, step: int) -> bool:
        """Whether the way here leads through the globals of an installed package."""
        while step >= 0:
            parent, _, key = self.routes[step]
            if key in ("__globals__", "__dict__") and type(names := self.real(step)) is dict:
                if "__spec__" in names:
                    return is_installed(str(names.get("__file__")))
            step = parent
        return False

    def _callable(self, step: int, real: Any) -> Value:
        for cls, load in LOADERS.items():
            if isinstance(real, cls):
                return load(self, step)
        if isinstance(real, types.MethodType):
            function, owner = (self.child(step, "attribute", n) for n in ("__func__", "__self__"))
            # Such as `stats.norm`
            named = owner is real.__self__ and not isinstance(owner, type | enum.Enum)
            if not named and (type(owner) is not External or isinstance(owner.real, type)):
                return Partial(function, (owner,))
            return Lazy("method", (owner, self.child(step, "attribute", "__name__")))
        if isinstance(real, types.MethodWrapperType) and real.__name__ == "__get__":
            return Partial(
                Intrinsic(descriptors.bound), (self.child(step, "attribute", "__self__"),)
            )
        if type(real) is functools.partial:
            function, args = (self.child(step, "attribute", name) for name in ("func", "args"))
            keywords = self.step(step, "attribute", "keywords")
            given = {k: self.child(keywords, "item", k) for k in self.observe(keywords, "keys")}
            return Partial(function, expect(tuple, args), Fields.of(given))
        if package_of(type(real)) == "numba" and hasattr(real, "py_func"):
            if self.observe(step, "target") is not None:
                return None
            return self.child(step, "attribute", "py_func")
        if package_of(type(real)) == "numba" and type(real).__name__ == "DUFunc":
            return Partial(prelude.vectorized, (self.child(step, "attribute", "__wrapped__"),))
        is_builtin = isinstance(real, types.BuiltinMethodType)
        if is_builtin and type(real.__self__).__name__ in ("ufunc", "SuperLU"):
            owner, name = (self.child(step, "attribute", n) for n in ("__self__", "__name__"))
            return objects.get(self.m, owner, expect(str, name))
        if isinstance(real, type):
            self.observe(step, "identity")
            return self._once(step, lambda first: External(first, real))
        return None

    def _once(self, step: int, make: Any) -> Value:
        first = self.shared(step)
        return make(step) if first == step else self.load(first)

    def _object(self, step: int, real: Any) -> Value:
        cls, m = type(real), self.m
        if (real is sys.modules or real is os.environ) and not m.tried(
            Strategy.ESCAPE, self.route(step)
        ):
            return namespaces.as_object(m, self.shared(step))
        if cls is set and self.in_package(step) and not m.tried(Strategy.REAL_SETS):
            if all(isinstance(item, str | int | type) for item in real):
                return self.child(step, "contents")
        if isinstance(real, rt.Ragged):
            return self._cell(step, "list", UNLOADED, rt.Ragged)
        if cls in (list, dict, OrderedDict, defaultdict):
            kind = "list" if cls is list else "dict"
            if self._is_too_large(step) and not columns.are_worthwhile(self, step):
                return self.variable(step)
        elif libraries.is_plain_object(real) or reading.is_opened(m, real):
            kind = "object"
        elif array_classes.is_readable(real):
            kind = "object"
        else:
            return External(step, real)
        route = self.route(step)
        escapes = m.tried(Strategy.ESCAPE, route) and not m.tried(Strategy.MODELLED_LIST, route)
        if escapes and kind == "list":
            m.last_resorts.append(Strategy.MODELLED_LIST.at(route))
        if escapes or (kind != "object" and self._exposed(step)):
            self.left_to_python[step] = None
            return self.variable(step)

        def make(step: int) -> Cell:
            owner = None if cls in (list, dict) else self.child(step, "type")
            if cls is defaultdict:
                owner = Lazy("defaultdict", (self.child(step, "attribute", "default_factory"),))
            return self._cell(step, kind, UNLOADED, owner)

        return self._once(step, make)

    def slot(self, parent: int, kind: str, key: str, name: str) -> Cell:
        """The cell for one of the caller's variables: a global, or a cell of a closure."""
        if (parent, kind, key) not in self.slots:
            there = (
                self.observe(parent, "has", key)
                if kind == "item"
                else key != "cell_contents" or _is_filled(self.real(parent))
            )
            cell = Cell("variable", (self.route(parent), key), (parent, kind, key), name)
            cell.step, cell.born = parent, -1
            self.slots[parent, kind, key] = cell
            self.cells[cell] = UNLOADED if there else UNBOUND
            self.m.heap.add(cell, self.cells[cell])
        return self.slots[parent, kind, key]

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
            if self._is_too_large(step):  # it has been taken for columns
                self.m.retry(Strategy.FIXED_LENGTH.at(self.route(step)))
            keys = self.observe(step, "keys")
            if all(map(paths.is_literal, keys)):
                return Fields(keys, tuple(Unread(step, "item", key) for key in keys))
            # Steps are stored as text, which cannot spell these keys, so they go by position.
            listed, values = self.step(step, "keys"), self.step(step, "values")
            for k, key in enumerate(keys):
                self.observe(self.step(listed, "item", k), "type")
                libraries.remember(self, self.step(listed, "item", k), key)
            return Fields(keys, tuple(Unread(values, "item", k) for k in range(len(keys))))
        if cell.kind == "object":
            keys = (
                self.observe(self.step(step, "attribute", "__dict__"), "keys")
                if hasattr(real, "__dict__")
                else ()
            )
            slots = [k for k in kinds.slots(type(real)) if self.observe(step, "has attribute", k)]
            intercepts = descriptors.has_own(type(real), "__getattribute__")
            fields = {k: Unread(step, "attribute", k) for k in (*keys, *slots)}
            for k in keys:
                if descriptors.overrides_instance(type(real), k) or intercepts:
                    fields[k] = Unread(self.step(step, "attribute", "__dict__"), "item", k)
            return Fields.of(fields | subclasses.given_fields(step, type(real)))
        is_fixed = self.m.tried(Strategy.FIXED_LENGTH, self.route(step))
        if not is_fixed and columns.are_worthwhile(self, step):
            return columns.read(self, step, self._cell(step, "items", None))
        return tuple(self.child(step, "item", k) for k in range(self.observe(step, "length")))

    def is_switch(self, cell: Cell, content: Value) -> bool:
        """Whether a write only changes settings of a package, as its context managers do.

        The examples of a batch may all do that, if each puts them back: see `require_restored`.
        """
        if cell.step is None or cell.kind not in ("variable", "dict"):
            return False
        if not self.in_package(cell.step) or self._unshared(cell) in self.m.strategies:
            return False
        parts = content.values if type(content) is Fields else (content,)
        return all(
            type(v) is Unread or is_constant(v) or (type(v) is Var and v.fixed) for v in parts
        )

    def _unshared(self, cell: Cell) -> Request:
        return (Strategy.LIVE if cell.kind == "variable" else Strategy.ESCAPE).at(cell.site)

    def require_restored(self, changes: dict[Cell, Value]) -> None:
        """Start again if an example of a batch leaves the next one other settings."""

        def held(content: Value) -> dict[object, Value]:
            fields = content.items() if type(content) is Fields else {None: content}
            return {key: self.if_loaded(value) for key, value in fields.items()}

        for cell, content in changes.items():
            if cell.step is not None and cell.kind in ("variable", "dict"):
                old, new = held(self.m.get(cell)), held(content)
                if list(old) != list(new) or not all(
                    map(same_constant, old.values(), new.values())
                ):
                    self.m.retry(self._unshared(cell))

    def if_loaded(self, value: Value) -> Value:
        """A part of one of the caller's objects, without recording a look at it."""
        if type(value) is not Unread:
            return value
        step = self.steps.get((value.parent, value.kind, value.key))
        return value if step is None else self.values.get(step, value)

    def content_if_loaded(self, cell: Cell) -> Value:
        content = self.m.heap[cell]
        return self.cells[cell] if content is UNLOADED else content

    def external(self, cell: Cell) -> External:
        """The real object behind one of the caller's cells."""
        assert cell.step is not None
        return self.externals.setdefault(cell.step, External(cell.step, self.real(cell.step)))

    def as_object(self, step: int) -> Var:
        """The input itself. An array's own variable is its contents, which may be copied."""
        var = self.variable(step)
        if isinstance(var.type, Opaque):
            return var
        if step not in self.objects:
            self.objects[step] = itself = Var(OBJECT, source=("{}", var))
            itself.fixed = True
            self.prologue.append(Node(python.ITSELF, (var,), {}, (itself,)))
        return self.objects[step]

    def write_target(self, step: int) -> Var:
        """The input, for a store. The program then computes with a copy of an array."""
        var = self.variable(step)
        if not isinstance(var.type, Array | ListOf):
            return var
        target = self.targets.setdefault(var, var.twin())
        target.fixed = True
        return target

    def before_list_change(self, cell: Cell, content: Value) -> None:
        before = self.m.get(cell)
        if type(before) is tuple and type(content) is tuple:
            resizes = len(before) != len(content)
        else:
            resizes = self.m.resized[cell] > 0
        stores.before_list_change(self.m, cell, resizes)

    def repeat_change(self, cell: Cell, content: Value) -> None:
        stores.repeat_change(self.m, cell, content)

    def new_real_cell(self) -> Var:
        return opaque.call(self.m, python.EFFECT, rt.new_cell, [], Opaque(types.CellType))

    def settle_writes(self, cell: Cell, poisoned: Sequence[Cell]) -> None:
        if self.defers_stores and cell not in self.m.real_slots:
            poisoned = [c for c in poisoned if c.step is None]  # `write_back` settles the caller's
        identities.settle_writes(self.m, cell, poisoned)


def _is_numpy_number(real: object) -> bool:
    """An instance of a subclass may have other arithmetic."""
    return isinstance(real, np.generic) and is_numeric(real.dtype) and type(real) is real.dtype.type


def _is_filled(cell: types.CellType) -> bool:
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:
        return False
    return True


def _wraps_user_code(real: Any) -> bool:
    inner = getattr(real, "__wrapped__", None) if isinstance(real, types.FunctionType) else None
    return inner is not None and not libraries.is_library(inner)
