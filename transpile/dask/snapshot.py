"""A function with all that it reads, as they are now, for a task that runs later."""

from __future__ import annotations

import ast
import contextlib
import copy
import functools
import types
from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np

from transpile.frontend.state import libraries
from transpile.guards import kinds, matching
from transpile.packages import is_library
from transpile.wrapping import Wrapping
from transpile_runtime import Ragged

DATA = (np.ndarray, np.generic, int, float, complex, str)
TABLES = ("numpy.polynomial", "pandas", "scipy.interpolate", "scipy.sparse._", "xarray")


class Snapshot:
    """Copies the objects that generated code reads. Others, and the `shared`, stay as they are.

    So a large attribute that is not read costs nothing, and an effect reaches the caller's object.
    """

    def __init__(self, read: Iterable[object], shared: Iterable[object]) -> None:
        self.read = {id(x): x for x in read}
        self.copies: dict[int, Any] = {id(x): x for x in shared}
        self.tables: dict[int, Any] = {}

    def of(self, x: Any) -> Any:
        if _is_table(x) and id(x) in self.read:  # only its library looks into it
            if id(x) not in self.tables:
                self.tables[id(x)] = x.copy() if hasattr(x, "copy") else copy.deepcopy(x)
            return self.tables[id(x)]
        if id(x) in self.copies:
            return self.copies[id(x)]
        if id(x) not in self.read:
            return x
        if type(x) is list and kinds.item_kind(x):  # it may be read with no path to an item
            return self._started(x, copy.deepcopy(x))
        return self.copies.setdefault(id(x), self._copy(x))

    def _started(self, x: object, made: Any) -> Any:
        """Remember a copy before it is filled, since it may lead back to itself."""
        self.copies[id(x)] = made
        return made

    def _copy(self, x: Any) -> Any:
        if libraries.is_array(x):
            return x.copy(order="K")
        if isinstance(x, Ragged):
            return copy.deepcopy(x)
        if isinstance(x, tuple):
            return tuple.__new__(type(x), map(self.of, x)) if _is_tuple(type(x)) else x
        if isinstance(x, list | deque):
            made = self._started(x, copy.copy(x))
            made.clear()
            made.extend(map(self.of, x))
            return made
        if isinstance(x, dict):
            made = self._started(x, copy.copy(x))
            for key, item in x.items():
                made[key] = self.of(item)
            return made
        if isinstance(x, set):
            return copy.copy(x)
        if isinstance(x, types.MethodType):
            return types.MethodType(self.of(x.__func__), self.of(x.__self__))
        if type(x) is functools.partial:
            return functools.partial(self.of(x.func), *self.of(x.args), **self.of(x.keywords))
        if isinstance(x, types.FunctionType):
            return x if is_library(x) else self._function(x)
        if type(x) is types.ModuleType and not is_library(x):
            return self._with_attributes(x, types.ModuleType(x.__name__))
        if type(x) is types.SimpleNamespace:
            return self._with_attributes(x, types.SimpleNamespace())
        if isinstance(x, Wrapping) or (not isinstance(x, type) and libraries.is_plain_object(x)):
            return self._with_attributes(x, object.__new__(type(x)))
        return x

    def _function(self, f: types.FunctionType) -> types.FunctionType:
        """Its globals and cells are filled once it exists, so that it may call itself."""
        parts: list[Any] = [f.__globals__, *(f.__closure__ or ())]
        new = [part for part in parts if id(part) in self.read and id(part) not in self.copies]
        for part in new:
            self._started(part, dict(part) if isinstance(part, dict) else types.CellType())
        namespace, *cells = (self.copies.get(id(part), part) for part in parts)
        made = types.FunctionType(f.__code__, namespace, f.__name__, None, tuple(cells))
        self._started(f, made)
        made.__module__, made.__qualname__ = f.__module__, f.__qualname__
        self._with_attributes(f, made)
        made.__defaults__, made.__kwdefaults__ = self.of(f.__defaults__), self.of(f.__kwdefaults__)
        for part in new:
            if isinstance(part, dict):
                self.copies[id(part)].update({key: self.of(item) for key, item in part.items()})
            else:
                with contextlib.suppress(ValueError):  # the cell is empty
                    self.copies[id(part)].cell_contents = self.of(part.cell_contents)
        return made

    def _with_attributes(self, x: Any, made: Any) -> Any:
        self._started(x, made)
        for name, value in getattr(x, "__dict__", {}).items():
            vars(made)[name] = self.of(value)
        for name in kinds.slots(type(x)):
            if hasattr(x, name):
                object.__setattr__(made, name, self.of(getattr(x, name)))
        return made


def _is_table(x: object) -> bool:
    """Whether this is one of the libraries' objects that hold arrays."""
    return isinstance(x, np.poly1d) or type(x).__module__.startswith(TABLES)


def _is_tuple(cls: type) -> bool:
    return cls is tuple or hasattr(cls, "_fields")


class ClassData:
    """The data that code reads through a class, which cannot be copied: it can only be checked."""

    def __init__(self, meta: dict[str, Any], read: dict[str, Any]) -> None:
        self.meta, self.steps = meta, ast.literal_eval(meta["steps"])
        self.values = {
            name: copy.copy(value)
            for name, value in read.items()
            if isinstance(value, DATA) and name[1:].isdigit() and self._via_class(int(name[1:]))
        }

    def _via_class(self, step: int) -> bool:
        chain = []
        while step >= 0:
            chain.append(step)
            step = self.steps[step][0]
        is_changed = any(step in self.meta["shared"] for step in chain)
        return not is_changed and any(self.steps[k][1] in ("member", "inherited") for k in chain)

    def require_unchanged(self, g: Any, args: Any, kwargs: Any) -> None:
        now = (matching.reached(self.meta, g, args, kwargs) or {}) if self.values else {}
        for name, then in self.values.items():
            if name not in now or np.asarray(now[name]).tobytes() != np.asarray(then).tobytes():
                raise RuntimeError(
                    f"`{self.steps[int(name[1:])][2]}`, which {g!r} reads through a class or one "
                    "of its methods, has changed since the call. Pass it as an argument, or "
                    "compute the result before changing it."
                )
