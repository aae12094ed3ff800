"""A valid call of each defined function, recorded while the rows of the op table run plainly."""

from __future__ import annotations

import copy
import sys
import types
import warnings
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cache
from unittest import mock

import numpy as np

from support.op_table import ROWS, checks
from transpile.ops import families, registry


@dataclass(frozen=True)
class Call:
    function: object
    args: tuple
    kwargs: dict = field(default_factory=dict)
    unpacked: bool = False  # the result is a tuple, perhaps of one of SciPy's own classes

    def __call__(self):
        return self.function(*copy.deepcopy(self.args), **copy.deepcopy(self.kwargs))

    def map(self, change):
        """The same call with `change(array)` for each array, also inside lists and tuples."""

        def visit(value):
            if type(value) in (list, tuple):
                return type(value)(map(visit, value))
            return change(value) if isinstance(value, np.ndarray | np.inexact) else value

        kwargs = {key: visit(value) for key, value in self.kwargs.items()}
        return replace(self, args=visit(self.args), kwargs=kwargs)

    @property
    def arrays(self):
        found = []
        self.map(found.append)
        return found

    def with_arrays(self, arrays):
        remaining = iter(arrays)
        return self.map(lambda array: next(remaining))

    def source(self):
        """A function `call` of the arrays, with all else written out, and the globals it needs."""
        names = [f"x{k}" for k in range(len(self.arrays))]
        namespace = {"function": self.function, "inf": np.inf, "nan": np.nan}

        def spell(value):
            if type(value) is list:
                return f"[{', '.join(map(spell, value))}]"
            if type(value) is tuple:
                return f"({''.join(f'{spell(item)}, ' for item in value)})"
            if type(value) in (_Name, bool, int, float, str, slice, type(None), type(...)):
                return repr(value)
            name = f"{getattr(value, '__name__', 'object').strip('<>')}_{len(namespace)}"
            namespace[name] = value
            return name

        named = self.with_arrays(map(_Name, names))
        parts = [*map(spell, named.args), *(f"{k}={spell(v)}" for k, v in named.kwargs.items())]
        written = f"function({', '.join(parts)})"
        written = f"tuple({written})" if self.unpacked else written
        return f"def call({', '.join(names)}):\n    return {written}\n", namespace

    def __str__(self):
        written = self.source()[0].partition("function")[2].strip()[: -1 if self.unpacked else None]
        kinds = ", ".join(f"{a.dtype}{list(a.shape)}" for a in self.arrays)
        return f"{self.function.__name__}{written} of {kinds}"


@dataclass(repr=False)
class _Name:
    text: str

    def __repr__(self):
        return self.text


class _Recording:
    """A module whose defined functions note their arguments."""

    def __init__(self, module, calls):
        self._module, self._calls = module, calls

    def __getattr__(self, name):
        return _recorded(getattr(self._module, name), self._calls)


def _recorded(value, calls):
    if isinstance(value, types.ModuleType):
        return _Recording(value, calls) if value.__name__.startswith(("numpy", "scipy")) else value
    if not callable(value) or isinstance(value, type) or not is_swept(value):
        return value

    def record(*args, **kwargs):
        call = Call(value, args, kwargs).map(np.array)
        result = value(*args, **kwargs)
        calls[value].append(replace(call, unpacked=isinstance(result, tuple)))
        return result

    return record


def is_swept(function):
    """Solvers, sparse matrices and objects have tests of their own. `empty_like` has no value."""
    if type(function).__hash__ is None or function not in registry.DEFINITIONS:
        return False
    sampled = function.__name__.endswith(("trapezoid", "simpson", "romb"))
    home = getattr(function, "__module__", None) or ""
    elsewhere = home.startswith(("scipy.optimize", "scipy.sparse", "scipy.integrate"))
    return sampled or not (elsewhere or isinstance(function, type) or function is np.empty_like)


@cache
def recorded_calls():
    """For each function, its calls that have an array among their arguments."""
    families.load("scipy")
    calls = defaultdict(list)
    tables = [module for name, module in sys.modules.items() if name.endswith("_rows")]
    for table in tables:
        names = {name: _recorded(value, calls) for name, value in vars(table).items()}
        with mock.patch.dict(vars(table), names), warnings.catch_warnings(action="ignore"):
            for row in ROWS:
                home = getattr(row.function, "write", row.function).__module__
                if home == table.__name__ or (table is tables[0] and is_swept(row.function)):
                    (args,) = next(checks.samples(replace(row, function=lambda *args: 0), float))
                    _recorded(row.function, calls)(*args)
    return {function: [call for call in found if call.arrays] for function, found in calls.items()}
