"""Importing the rules for a library, once the program uses it."""

from __future__ import annotations

import importlib
import pkgutil
import sys
from collections.abc import Hashable
from functools import cache

from transpile.ops import registry
from transpile.packages import package_of

DEFINITIONS = "transpile.definitions"


@cache
def _modules(package: str) -> tuple[pkgutil.ModuleInfo, ...]:
    return tuple(pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}."))


@cache
def load_core() -> None:
    """Import the primitives, and the part of NumPy that the compiler itself uses."""
    for module in _modules("transpile.ops"):
        importlib.import_module(module.name)


@cache
def _subpackages(package: str) -> frozenset[str]:
    path = getattr(sys.modules.get(package), "__path__", ())
    return frozenset(m.name for m in pkgutil.iter_modules(path, f"{package}.") if m.ispkg)


def _load_tree(library: str, lazily: bool) -> None:
    for module in _modules(f"{DEFINITIONS}.{library}"):
        name = module.name.removeprefix(f"{DEFINITIONS}.")
        if not lazily or name in sys.modules or name not in _subpackages(library):
            importlib.import_module(module.name)
            if module.ispkg:
                _load_tree(name, lazily)


def load(library: str) -> None:
    """Import the definitions for a library, such as "scipy" or "scipy.special".

    The tree of definitions mirrors the libraries. A part of it waits until the program has imported
    the subpackage that it describes, apart from NumPy's, on which all the others build.
    """
    _load_numpy()
    if library != "numpy":
        _load_tree(library, lazily=True)


@cache
def _load_numpy() -> None:
    _load_tree("numpy", lazily=False)


def load_for(real: object) -> None:
    """Import the definitions that may describe a function or a class, unless it is known."""
    for part in real.__mro__ if isinstance(real, type) else (real,):
        if (library := package_of(part)) in ("numpy", "scipy") and not _is_known(part):
            load(library)


def _is_known(function: object) -> bool:
    tables = registry.DEFINITIONS, registry.OPS
    return isinstance(function, Hashable) and any(function in table for table in tables)
