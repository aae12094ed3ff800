"""The helpers for CuPy arrays, which generated code calls as `rt`.

Each is the very code of the NumPy helper, with `np` standing for `device_numpy`. So the NumPy
helpers never ask what kind of array they have. The few that are written here differ on purpose.
"""

from __future__ import annotations

import functools
import sys
import types
from typing import Any

import cupy as cp
import numpy as np

import transpile_runtime
from transpile_runtime.gpu import functions as xp
from transpile_runtime.gpu.host import to_host


def times(a: Any, b: Any) -> Any:
    """`a * b`, where a zero wins over an infinity or a NaN. The host does not wait for it."""
    if not isinstance(a, cp.ndarray) and not isinstance(b, cp.ndarray):
        return transpile_runtime.times(a, b)
    return cp.where((a == 0) | (b == 0), False, a * b)


def over(a: Any, b: Any) -> Any:
    """`a / b`, and zero wherever `a` is zero."""
    if not isinstance(a, cp.ndarray) and not isinstance(b, cp.ndarray):
        return transpile_runtime.over(a, b)
    return cp.where(cp.asarray(a == 0), False, a / b)


def where_larger(g: Any, x: Any, y: Any) -> Any:
    """`g` where `x > y`, half of it on a tie, and zero elsewhere."""
    if not any(isinstance(a, cp.ndarray) for a in (g, x, y)):
        return transpile_runtime.where_larger(g, x, y)
    return cp.where(cp.asarray(x == y), g / 2, times(g, x > y))


def _winners(shape: tuple[int, ...], index: Any) -> tuple[Any, Any]:
    """The turn of each value in `a[index] = values`, and that of the last for the same place."""
    slots = cp.zeros(shape, np.uint64)
    taken = slots[index]
    turn = cp.arange(taken.size, dtype=np.uint64).reshape(taken.shape)
    cp.maximum.at(slots, index, turn)
    return turn, slots[index]


def last_writes(shape: tuple[int, ...], index: Any) -> Any:
    """Which of the values stay in `write`."""
    turn, last = _winners(shape, index)
    return turn == last


def write(a: Any, index: Any, values: Any) -> Any:
    """`a[index] = values`, in which the last value for a place stays. CuPy promises no order."""
    if cp.ndim(values):
        last = _winners(a.shape, index)[1]
        values = values.reshape(values.shape[max(values.ndim - last.ndim, 0) :])
        values = cp.broadcast_to(values, last.shape).ravel()[last.astype(np.intp)]
    a[index] = values
    return a


def apart(x: Any, target: Any) -> Any:
    """`x`, or a copy if a write to `target` could change it."""
    return x.copy() if isinstance(x, cp.ndarray) and cp.may_share_memory(x, target) else x


def set_rows(ragged: Any, index: Any, values: Any) -> Any:
    write(ragged.data, index, values)
    return ragged


def add_at(a: Any, index: Any, values: Any) -> Any:
    xp.add.at(a, index, values)
    return a


def solve_toeplitz(line: Any, b: Any) -> Any:
    """CuPy has no Levinson recursion, so the matrix is written out."""
    k = cp.arange(len(b))
    return xp.linalg.solve(xp.asarray(line)[k[:, None] - k + len(b) - 1], b)


def to_device(x: Any) -> Any:
    """NumPy arrays as CuPy's, in lists too. Numbers stay as they are."""
    if isinstance(x, transpile_runtime.Ragged):
        return _twin(transpile_runtime.Ragged).packed(to_device(x.data), x.lengths)
    if isinstance(x, list):
        return [to_device(item) for item in x]
    return cp.asarray(x) if isinstance(x, np.ndarray) else x


def call_method(method: Any, *args: Any, **kwargs: Any) -> Any:
    """One of SciPy's own objects is on the host, and so its methods run there."""
    if not type(getattr(method, "__self__", method)).__module__.startswith("scipy."):
        return method(*args, **kwargs)
    result = method(*map(to_host, args), **{key: to_host(x) for key, x in kwargs.items()})
    return result[()] if isinstance(result, np.ndarray) else result


def _hold(self: Any, data: Any, lengths: Any) -> None:
    """A device array cannot be made read-only."""
    self.data, self.lengths = data, xp.array(lengths, np.intp)
    self.offsets = cp.concatenate([cp.zeros(1, np.intp), cp.cumsum(self.lengths)])


_OWN = {
    function.__name__: function
    for function in (times, over, where_larger, last_writes, set_rows, _hold)
}
_scopes: dict[str, dict[str, Any]] = {}


def _scope(module: str) -> dict[str, Any]:
    """The globals of one of the runtime's modules, as its twins see them."""
    if module not in _scopes:
        names = vars(sys.modules[module])
        scope = _scopes[module] = dict(names)
        scope.update({name: _twin(value) for name, value in names.items()})
    return _scopes[module]


_twins: dict[Any, Any] = {}


def _twin(x: Any) -> Any:
    if x is np:
        return xp
    if isinstance(x, classmethod | staticmethod):
        return type(x)(_twin(x.__func__))
    if isinstance(x, property):
        return property(_twin(x.fget), _twin(x.fset))
    is_code = isinstance(x, types.FunctionType | type)
    if not is_code or not x.__module__.startswith("transpile_runtime."):
        return x
    scope = _scope(x.__module__)
    if x not in _twins:
        make = _twin_class if isinstance(x, type) else functools.partial(_twin_function, scope)
        _twins[x] = _OWN.get(x.__name__) or make(x)
    return _twins[x]


def _twin_function(scope: dict[str, Any], f: Any) -> Any:
    cells = f.__closure__
    if hasattr(f, "__wrapped__"):  # a decorator's wrapper, which holds the helper in a cell
        scope, cells = f.__globals__, tuple(types.CellType(_twin(c.cell_contents)) for c in cells)
    made = types.FunctionType(f.__code__, scope, f.__name__, f.__defaults__, cells)
    made.__kwdefaults__ = f.__kwdefaults__
    return made


def _twin_class(cls: Any) -> type:
    """A subclass, so that a `Ragged` on the device is still a `Ragged`."""
    changed = {name: twin for name, x in vars(cls).items() if (twin := _twin(x)) is not x}
    return type(cls.__name__, (cls,), {**changed, "__slots__": (), "__module__": __name__})


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    globals()[name] = _twin(getattr(transpile_runtime, name))
    return globals()[name]
