"""What an exported module needs besides the runtime. These are copied into it, as far as used."""

from __future__ import annotations

import base64
import hashlib
import importlib
import importlib.machinery
import pickle
import sys
import types
import zlib
from typing import Any

import numpy as np

from transpile_runtime import Ragged


def portable(found: Any) -> str:
    """A fact about an argument, in words that mean the same on another machine."""
    if isinstance(found, types.CodeType):
        parts = portable((found.co_code, found.co_names, found.co_consts))
        return f"{found.co_name} ({hashlib.sha256(parts.encode()).hexdigest()[:12]})"
    if type(found) is tuple:
        return f"({', '.join(map(portable, found))})"
    if type(found) is frozenset:
        return f"{{{', '.join(sorted(map(portable, found)))}}}"
    if isinstance(found, np.dtype):
        return str(found)
    if isinstance(found, type) and found in (float, int, complex):
        return np.dtype(found).name
    return getattr(found, "__name__", None) or repr(found)


def check(subject: str, found: Any, expected: str) -> None:
    """Refuse an argument that the code was not written for."""
    if portable(found) != expected:
        raise TypeError(
            f"{subject} is {portable(found)}, but this module was written for {expected}. "
            "Export the function again with such arguments."
        )


def check_array(name: str, x: Any, dtype: str, rank: int | None) -> None:
    """Refuse anything but an array of this dtype and rank."""
    if type(x) is not np.memmap:
        check(f"the type of {name}", type(x), "ndarray")
    check(f"the dtype of {name}", x.dtype, dtype)
    if rank is not None:
        check(f"the rank of {name}", x.ndim, str(rank))


def check_sizes(fit: bool) -> None:
    if not fit:
        raise ValueError("the sizes of the arguments do not fit")


def check_number(name: str, x: Any, dtype: str) -> None:
    """Refuse anything but a number of this dtype, or an integer."""
    if type(x) is not int and type(x) is not np.int64:
        check(f"the type of {name}", type(x), dtype)


def converted(tree: Any, keys: tuple[Any, ...], cls: type) -> Any:
    """The tree with a number of this class at these keys. The caller's stays as it is."""
    if not keys:
        return tree if type(tree) is cls else cls(tree)
    part = converted(tree[keys[0]], keys[1:], cls)
    if part is tree[keys[0]]:
        return tree
    copy = dict(tree) if type(tree) is dict else list(tree)
    copy[keys[0]] = part
    return type(tree)(copy)


def as_ragged(name: str, rows: Any) -> Ragged:
    """This module's own `Ragged`, from another one or from a list of arrays."""
    if isinstance(rows, list | tuple):
        return Ragged(rows)
    check(f"the type of {name}", type(rows), "Ragged")
    return Ragged.packed(rows.data, rows.lengths)


def unpickle(*lines: str) -> Any:
    """A value that was too large or too unusual to be written as Python."""
    return pickle.loads(zlib.decompress(base64.b64decode("".join(lines))))


class Package:
    """Lets Python import a package whose modules are held in strings."""

    def __init__(self, name: str, sources: dict[str, str]) -> None:
        self.name, self.sources = name, sources
        if name not in sys.modules:
            sys.meta_path.append(self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        package, _, module = name.partition(".")
        if package != self.name or (module and module not in self.sources):
            return None
        is_package = not module or any(other.startswith(f"{module}.") for other in self.sources)
        return importlib.machinery.ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        exec(compile(self.get_source(module.__name__), module.__name__, "exec"), vars(module))

    def get_source(self, name: str) -> str:
        return self.sources.get(name.partition(".")[2], "")

    def load(self, module: str) -> Any:
        return importlib.import_module(f"{self.name}.{module}")
