"""Writing the values that a function reads from outside its arguments as Python."""

from __future__ import annotations

import base64
import io
import math
import pickle
import sys
import textwrap
import types
import zlib
from typing import Any

import numpy as np

from transpile.exporting.bundle import Bundle, is_ours
from transpile.frontend.state import libraries

LONGEST_LITERAL = 64  # elements


class Unwritable(Exception):
    """Says what another process could not find."""


def importable(name: Any) -> bool:
    """Whether another process could import a module of this name."""
    module = sys.modules.get(name) if isinstance(name, str) else None
    found = getattr(module, "__spec__", None) is not None
    return found and name != "__main__" and all(map(str.isidentifier, name.split(".")))


class _Pickler(pickle.Pickler):
    """Refuses what only this process, or only one with this library, could load."""

    modules: set[str]

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | types.FunctionType):
            if is_ours(value.__module__) or not importable(value.__module__):
                raise Unwritable(f"`{value.__qualname__}` is defined in {value.__module__}")
            self.modules.add(value.__module__)
        return NotImplemented


class ValueWriter:
    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self.modules: set[str] = set()  # those that the values will import

    def module(self, name: str) -> str:
        if is_ours(name) or not importable(name):
            raise Unwritable(f"it belongs to {name}")
        self.modules.add(name)
        return self.bundle.imported(name)

    def spell(self, value: Any) -> str:
        cls = type(value)
        if value is None or value is ... or cls in (bool, int, str, bytes):
            return repr(value)
        if cls is float:
            return repr(value) if math.isfinite(value) else f'float("{value}")'
        if cls is complex:
            return f"complex({self.spell(value.real)}, {self.spell(value.imag)})"
        if cls in (tuple, list) and len(value) <= LONGEST_LITERAL:
            items = ", ".join(map(self.spell, value))
            return f"[{items}]" if cls is list else f"({items}{',' * (len(value) == 1)})"
        if cls is dict and len(value) <= LONGEST_LITERAL:
            return f"{{{', '.join(f'{self.spell(k)}: {self.spell(v)}' for k, v in value.items())}}}"
        if cls is np.ndarray or isinstance(value, np.generic):
            return self._array(value)
        if cls is types.ModuleType:
            return self.module(value.__name__)
        if callable(value) and libraries.is_known(value) and (named := libraries.find_name(value)):
            if is_ours(named.module):
                return self.bundle.dotted(named.module, named.path.split("."))
            return f"{self.module(named.module)}.{named.path}"
        if cls is types.FunctionType or isinstance(value, type):
            home, name = value.__module__, value.__qualname__
            if importable(home) and getattr(sys.modules[home], name, None) is value:
                return f"{self.module(home)}.{name}"
        return self._pickled(value)

    def _array(self, value: Any) -> str:
        dtype, numpy = value.dtype, self.bundle.imported("numpy")
        if dtype.char not in "?bBhHiIlLqQefdFD" or not dtype.isnative:
            return self._pickled(value)
        if isinstance(value, np.generic):
            return f"{numpy}.{dtype.name}({self.spell(value.item())})"
        if value.flags.c_contiguous and 0 < value.size <= LONGEST_LITERAL:
            return f"{numpy}.array({self.spell(value.tolist())}, {numpy}.{dtype.name})"
        return self._pickled(value)

    def _pickled(self, value: Any) -> str:
        pickler = _Pickler(data := io.BytesIO(), protocol=4)
        pickler.modules = self.modules
        try:
            pickler.dump(value)
        except (pickle.PicklingError, TypeError, AttributeError, ValueError) as error:
            raise Unwritable(str(error)) from None
        text = base64.b64encode(zlib.compress(data.getvalue())).decode()
        rows = "".join(f'"{text[k : k + 92]}",\n' for k in range(0, len(text), 92))
        return f"{self.bundle.support('unpickle')}(\n{textwrap.indent(rows, '    ')})"
