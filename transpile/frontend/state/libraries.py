"""Telling the user's code from libraries, and what can be assumed of the latter."""

from __future__ import annotations

import collections
import enum
import importlib
import operator
import sys
import threading
import types
from typing import Any, TypeGuard

import numpy as np

from transpile.devices import is_device_array
from transpile.ops import families
from transpile.ops.python import Named
from transpile.packages import OURS as OURS
from transpile.packages import is_library, package_of
from transpile.wrapping import Wrapping

CONTAINERS = (collections.OrderedDict, dict, list)  # the built-in bases that a class may have
MIXINS = ("abc", "collections.abc", "contextlib", "numbers", "typing")  # modules of bases
# Methods that change their objects.
CHANGING = frozenset(["extend", "set_smoothing_factor", "set_bandwidth", "__setitem__"])
_names: dict[int, tuple[Any, Named]] = {}


def is_known(real: Any) -> bool:
    """Whether this is a library's module, class or function, and so is the same in every call."""
    if isinstance(real, types.FunctionType):
        return is_library(real) and (not real.__closure__ or find_name(real) is not None)
    if isinstance(real, types.ModuleType | type):
        return is_library(real) and "<locals>" not in getattr(real, "__qualname__", "")
    if isinstance(real, Wrapping) or not callable(real):
        return False
    # Those of `scipy.fft` are of a compiled class that names another package as its own.
    is_theirs = is_library(type(real)) or not is_written_in_python(type(real))
    return is_theirs and is_library(real) and find_name(real) is not None


def is_array(real: Any) -> bool:
    return type(real) in (np.ndarray, np.memmap) or is_device_array(real)


def is_local(cls: object) -> TypeGuard[type]:
    """Whether this is a class that the program defines inside a function."""
    return isinstance(cls, type) and hasattr(cls, "__local__")


def is_plain_object(real: Any) -> bool:
    """Whether an object is no more than its attributes, and a class whose source can be read."""
    return is_plain_class(type(real))


def is_plain_class(cls: type) -> bool:
    if cls in (types.SimpleNamespace, threading.local):
        return True
    if is_library(cls) and package_of(cls) != "transpile" and cls.__module__ != "collections.abc":
        return False
    return is_python_class(cls) and all(map(_is_readable_base, cls.__mro__[:-1]))


def _is_readable_base(cls: type) -> bool:
    if not is_library(cls) or package_of(cls) == "transpile" or cls in CONTAINERS:
        return True
    return cls.__module__ in MIXINS or cls in (collections.UserDict, collections.UserList)


def is_python_class(cls: type) -> bool:
    """Whether an instance is no more than its attributes and items, whoever wrote the class."""
    bases = [base for base in cls.__mro__[:-1] if base not in CONTAINERS]
    if not bases or "__del__" in dir(cls) or issubclass(cls, enum.Enum):
        return False
    return all(map(is_written_in_python, bases))


def is_written_in_python(cls: type) -> bool:
    compiled = types.WrapperDescriptorType | types.MethodDescriptorType | types.BuiltinFunctionType
    own = (m for m in vars(cls).values() if isinstance(m, compiled))
    return cls.__module__ == "typing" or not any(
        cls in (getattr(m, "__objclass__", None), getattr(m, "__self__", None)) for m in own
    )


def load_rules(real: Any) -> None:
    package = package_of(real)
    families.load_for(real)
    if package == "math" and real.__name__ in ("erf", "erfc", "gamma", "lgamma"):
        families.load("python")
    elif package.lstrip("_") in ("heapq", "bisect", "statistics", "cmath"):
        importlib.import_module("transpile.frontend.prelude.algorithms")


def remember(inputs: Any, step: int, real: Any) -> None:
    """Note where a constant came from, in case generated code needs it and cannot spell it."""
    inputs.constants.setdefault(id(real), step)


def note_name(module: types.ModuleType, name: str, real: Any) -> None:
    if not isinstance(real, types.ModuleType):
        _names.setdefault(id(real), (real, Named(module.__name__, name)))


def find_name(real: Any) -> Named | None:
    """How generated code can import a library's object."""
    if isinstance(real, types.ModuleType):
        return Named(real.__name__, "")
    path = getattr(real, "__qualname__", None) or getattr(real, "__name__", None)
    if isinstance(path, str):
        parts = str(getattr(real, "__module__", None) or package_of(real)).lstrip("_").split(".")
        homes = [".".join(parts[: k + 1]) for k in range(len(parts))]
        for home in (*homes, "scipy.special", "numpy.random", "types"):
            for route in (path, path.rpartition(".")[2]):
                found: Any = sys.modules.get(home)
                for name in route.split("."):
                    found = getattr(found, name, None) if name.isidentifier() else None
                if found is real:
                    return Named(home, route)
    return _names[id(real)][1] if id(real) in _names else None


def import_module(name: str, package: str | None) -> types.ModuleType:
    return importlib.import_module(name, package)


def resolve_names(operand: Any) -> Any:
    """The operand, with the real object for each `Named`."""
    if type(operand) is Named:
        module = importlib.import_module(operand.module)
        return operator.attrgetter(operand.path)(module) if operand.path else module
    if type(operand) in (tuple, list):
        return type(operand)(map(resolve_names, operand))
    return {k: resolve_names(v) for k, v in operand.items()} if type(operand) is dict else operand
