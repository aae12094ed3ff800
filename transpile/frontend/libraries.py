"""Telling the user's code from libraries, and what can be assumed of the latter."""

from __future__ import annotations

import enum
import importlib
import sys
import types
from typing import Any

import numpy as np

from transpile.devices import is_device_array
from transpile.ops import families
from transpile.ops.python import Named

OURS = ("transpile", "transpile_runtime")
# Packages whose code is never read: it is described by `transpile.ops`, or kept as written.
FOREIGN = frozenset(
    "numpy scipy numba ml_dtypes cupy cupyx dask pandas polars xarray matplotlib torch jax jaxlib "
    "tensorflow sklearn sympy mpmath h5py tqdm rich IPython pytest _pytest astropy pint".split()
)
PURE = frozenset("numpy scipy math cmath operator _operator statistics string re ml_dtypes".split())
PURE_BUILTINS = frozenset(
    "abs all any ascii bin bool bytes callable chr complex dict divmod float format frozenset hash "
    "hex int isinstance issubclass len list max min oct ord pow range repr round set slice sorted "
    "str sum tuple type".split()
)
# The parts of NumPy and SciPy that touch files or global state, or write to an argument.
IMPURE = frozenset(
    "save savez savez_compressed savetxt load loadtxt genfromtxt fromfile fromregex memmap tofile "
    "dump seterr seterrcall set_printoptions setbufsize copyto put place putmask put_along_axis "
    "fill_diagonal nditer nested_iters as_strided frombuffer from_dlpack view resize setflags "
    "setfield byteswap partition sort at setitem delitem iadd isub imul itruediv iconcat rvs "
    "loadmat savemat".split()
)
# Methods that change their objects.
CHANGING = frozenset(["extend", "set_smoothing_factor", "set_bandwidth", "__setitem__"])
SINKS = frozenset(["logging", "warnings", "time", "pprint"])
_names: dict[int, tuple[Any, Named]] = {}


def package_of(real: Any) -> str:
    """The top-level package that a module, class or function belongs to."""
    name: Any
    if isinstance(real, types.ModuleType):
        name = real.__name__
    elif isinstance(real, types.FunctionType):
        name = real.__globals__.get("__name__")
    elif isinstance(real, np.ufunc):
        name = "numpy" if getattr(np, real.__name__, None) is real else "scipy"
    else:
        owner = getattr(real, "__objclass__", None) or getattr(real, "__self__", None)
        name = (
            getattr(real, "__module__", None) or type(real if owner is None else owner).__module__
        )
        if isinstance(owner, type | types.ModuleType):
            return package_of(owner)
    return str(name).partition(".")[0]


def is_library(real: Any) -> bool:
    package = package_of(real)
    if package in sys.stdlib_module_names:  # unless a file of the user's has that name
        file = getattr(sys.modules.get(package), "__file__", None)
        return file is None or file.startswith((sys.base_prefix, sys.base_exec_prefix))
    return package in FOREIGN or package in OURS


def is_known(real: Any) -> bool:
    """Whether this is a library's module, class or function, and so is the same in every call."""
    if isinstance(real, types.FunctionType):
        return is_library(real) and (not real.__closure__ or find_name(real) is not None)
    if isinstance(real, types.ModuleType | type):
        return is_library(real) and "<locals>" not in getattr(real, "__qualname__", "")
    if hasattr(type(real), "__stage__") or not callable(real):
        return False
    return is_library(type(real)) and find_name(real) is not None


def is_array(real: Any) -> bool:
    return type(real) in (np.ndarray, np.memmap) or is_device_array(real)


def is_plain_object(real: Any) -> bool:
    """Whether an object is no more than its attributes, and a class whose source can be read."""
    return is_plain_class(type(real))


def is_plain_class(cls: type) -> bool:
    if cls is types.SimpleNamespace:
        return True
    bases = [c for c in cls.__mro__[:-1] if c.__module__ not in ("abc", "typing")]
    readable = all(not is_library(c) or package_of(c) == "transpile" for c in bases)
    custom = any(
        name in vars(c) for c in bases for name in ("__getattribute__", "__new__", "__del__")
    )
    return bool(bases) and readable and not custom and not issubclass(cls, enum.Enum)


def slots(cls: type) -> list[str]:
    descriptors = [item for base in cls.__mro__ for item in vars(base).items()]
    found = [name for name, d in descriptors if isinstance(d, types.MemberDescriptorType)]
    return [name for name in found if not name.startswith("__")]


def load_rules(real: Any) -> None:
    package = package_of(real)
    families.load_for(real)
    if package == "scipy" or getattr(real, "__name__", "") in ("erf", "erfc", "gamma", "lgamma"):
        families.load("scipy")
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
        for home in (*homes, "scipy.special", "numpy.random"):
            for route in (path, path.rpartition(".")[2]):
                found: Any = sys.modules.get(home)
                for name in route.split("."):
                    found = getattr(found, name, None) if name.isidentifier() else None
                if found is real:
                    return Named(home, route)
    return _names[id(real)][1] if id(real) in _names else None


def import_module(name: str, package: str | None) -> types.ModuleType:
    return importlib.import_module(name, package)


def is_sink(function: Any) -> bool:
    """Whether a call only shows its arguments to someone, or tells the time."""
    return function is print or package_of(function) in SINKS


def is_pure(function: Any, keywords: Any) -> bool:
    name, package = getattr(function, "__name__", ""), package_of(function)
    if package == "builtins":
        return name in PURE_BUILTINS or isinstance(getattr(function, "__self__", None), str | bytes)
    writes = any(
        key in ("out", "output", "copy") or key.startswith("overwrite") for key in keywords
    )
    in_place = name in IMPURE and not (
        name in ("sort", "partition", "resize") and function is getattr(np, name)
    )
    return package in PURE and not writes and not in_place and not is_random(function)


def is_random(function: Any) -> bool:
    owner = type(getattr(function, "__self__", None)).__module__
    return any(
        str(name).startswith(("numpy.random", "random", "_random"))
        for name in (owner, getattr(function, "__module__", ""))
    )
