"""Stand-ins for pandas and xarray objects whose numbers are differentiated or batched.

Elementwise operations, and all that makes labels, are in `model/labelled.py`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.ops.registry import class_of, is_static, static, unsupported
from transpile_runtime.labels import TO_NUMPY

# The frontend carries out these three.


def picked(whole: Labelled, how: str, /, *args: Any, **kwargs: Any) -> Any:
    """What a method that only picks or rearranges elements gives."""


def positions(whole: Labelled, how: str, key: Any) -> Any:
    """The flat positions of the elements that it picks."""


def reduced(whole: Labelled, values: Any, axes: tuple[int, ...]) -> Any:
    """These numbers, under the labels that are left without the axes."""


def _per(total: Any, count: Any) -> Any:
    """With nothing to count the result is missing, and there is no warning."""
    return total / np.where(count > 0, count, np.nan)


def _evaluated(key: Any, whole: Labelled) -> Any:
    """pandas calls a key that is a function."""
    if class_of(key) is tuple and is_static(len(key)):
        return tuple(_evaluated(part, whole) for part in key)
    return key(whole) if is_static(callable(key)) and callable(key) else key


class Labelled:
    def __init__(self, values: Any, labels: Any, dims: Any) -> None:
        self._values, self._labels, self._dims = values, labels, dims

    def _recipe(self) -> Any:
        return rt.relabelled, self._values, self._labels

    def _with(self, values: Any) -> Any:
        raise NotImplementedError

    def _axes(self, axis: Any) -> tuple[int, ...]:
        """The axes of a reduction."""
        if axis is None or axis is ...:
            return tuple(range(self.ndim))
        listed = static(axis) if isinstance(axis, (tuple, list)) else [static(axis)]
        names = self._dims or ("rows" if "rows" in listed else "index", "columns")
        return tuple(names.index(a) if isinstance(a, str) else a % self.ndim for a in listed)

    def _present(self, skipna: Any, fill: Any) -> Any:
        """The numbers, with `fill` for the missing ones."""
        values = self._values
        return values if skipna is False else np.where(np.isnan(values), fill, values)

    def _count(self, axes: tuple[int, ...], skipna: Any, keepdims: bool = False) -> Any:
        values = self._values
        counted = np.ones(self.shape, bool) if skipna is False else ~np.isnan(values)
        return np.sum(counted, axes, keepdims=keepdims).astype(np.real(values / 1).dtype)

    def _mean(self, axes: tuple[int, ...], skipna: Any, keepdims: bool = False) -> Any:
        total = np.sum(self._present(skipna, 0), axes, keepdims=keepdims)
        return _per(total, self._count(axes, skipna, keepdims))

    def _variance(self, axes: tuple[int, ...], skipna: Any, ddof: Any) -> Any:
        deviation = self._values - self._mean(axes, skipna, True)
        if skipna is not False:
            deviation = np.where(np.isnan(self._values), 0, deviation)
        if np.iscomplexobj(deviation):
            squares = np.sum(deviation.real**2 + deviation.imag**2, axes)
        else:
            squares = np.sum(np.real(deviation) ** 2, axes)
        return _per(squares, self._count(axes, skipna) - ddof)

    def _extreme(self, extreme: Any, worst: float, axes: tuple[int, ...], skipna: Any) -> Any:
        found = extreme(self._present(skipna, worst), axes)
        return np.where(self._count(axes, skipna) > 0, found, np.nan)[()]

    def _reduce(self, name: str, axis: Any, skipna: Any, ddof: Any = 0) -> Any:
        axes = self._axes(axis)
        if name == "sum":
            values = np.sum(self._present(skipna, False), axes)
        elif name == "prod":
            values = np.prod(self._present(skipna, True), axes)
        elif name == "mean":
            values = self._mean(axes, skipna)
        elif name == "var":
            values = self._variance(axes, skipna, ddof)
        elif name == "std":
            values = np.sqrt(self._variance(axes, skipna, ddof))
        elif name == "max":
            values = self._extreme(np.max, -np.inf, axes, skipna)
        elif name == "min":
            values = self._extreme(np.min, np.inf, axes, skipna)
        else:
            values = getattr(np, name)(self._values, axes)
        return reduced(self, values, axes)

    @property
    def values(self) -> Any:
        return self._values

    @property
    def shape(self) -> Any:
        return np.shape(self._values)

    @property
    def ndim(self) -> int:
        return np.ndim(self._values)

    @property
    def size(self) -> Any:
        return np.size(self._values)

    @property
    def T(self) -> Any:
        return picked(self, "transpose")

    @property
    def loc(self) -> Indexer:
        return Indexer(self, "loc")

    def __array__(self) -> Any:
        return self._values

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, key: Any) -> Any:
        return picked(self, "__getitem__", _evaluated(key, self))

    def __setitem__(self, key: Any, value: Any) -> None:
        Indexer(self, "__getitem__")[key] = value

    def to_numpy(self, dtype: Any = None, copy: bool = False) -> Any:
        return np.array(self._values, dtype) if copy else np.asarray(self._values, dtype)

    def item(self) -> Any:
        return np.asarray(self._values).item()

    def copy(self, deep: bool = True) -> Any:
        return self._with(np.copy(self._values) if deep or self._dims is None else self._values)

    def astype(self, dtype: Any) -> Any:
        return self._with(self._values.astype(dtype))

    def isnull(self) -> Any:
        return np.isnan(self)

    def notnull(self) -> Any:
        return ~np.isnan(self)

    def fillna(self, value: float) -> Any:
        return self._with(self._present(True, float(value)))

    def round(self, decimals: int = 0) -> Any:
        return self._with(np.round(self._values, decimals))

    __round__ = round

    def dot(self, other: Any) -> Any:
        return self @ other


class Indexer:
    """`.loc` and `.iloc`"""

    def __init__(self, whole: Labelled, how: str) -> None:
        self.whole, self.how = whole, how

    def __getitem__(self, key: Any) -> Any:
        return picked(self.whole, self.how, _evaluated(key, self.whole))

    def __setitem__(self, key: Any, value: Any) -> None:
        whole = self.whole
        if isinstance(value, Labelled) or np.ndim(value) != 0 or whole._dims is not None:
            unsupported("this assignment to labelled elements cannot be followed.", TO_NUMPY)
        whole._values.flat[positions(whole, self.how, _evaluated(key, whole))] = value


class Pandas(Labelled):
    @property
    def iloc(self) -> Indexer:
        return Indexer(self, "iloc")

    @property
    def index(self) -> Any:
        return self._labels.index

    def sum(self, axis: Any = 0, skipna: bool = True) -> Any:
        return self._reduce("sum", axis, skipna)

    def prod(self, axis: Any = 0, skipna: bool = True) -> Any:
        return self._reduce("prod", axis, skipna)

    def mean(self, axis: Any = 0, skipna: bool = True) -> Any:
        return self._reduce("mean", axis, skipna)

    def var(self, axis: Any = 0, skipna: bool = True, ddof: int = 1) -> Any:
        return self._reduce("var", axis, skipna, ddof)

    def std(self, axis: Any = 0, skipna: bool = True, ddof: int = 1) -> Any:
        return self._reduce("std", axis, skipna, ddof)

    def max(self, axis: Any = 0, skipna: bool = True) -> Any:
        return self._reduce("max", axis, skipna)

    def min(self, axis: Any = 0, skipna: bool = True) -> Any:
        return self._reduce("min", axis, skipna)

    def any(self, axis: Any = 0) -> Any:
        return self._with(self._present(True, False))._reduce("any", axis, True)

    def all(self, axis: Any = 0) -> Any:
        return self._reduce("all", axis, True)

    def cumsum(self, axis: Any = 0, skipna: bool = True) -> Any:
        return self._running(np.cumsum(self._present(skipna, False), self._axes(axis or 0)[0]))

    def cumprod(self, axis: Any = 0, skipna: bool = True) -> Any:
        return self._running(np.cumprod(self._present(skipna, True), self._axes(axis or 0)[0]))

    def _running(self, values: Any) -> Any:
        return self._with(np.where(np.isnan(self._values), self._values, values))

    def clip(self, lower: Any = None, upper: Any = None) -> Any:
        """A bound that is missing is no bound, and two numbers may come in either order."""
        if all(bound is not None and np.isscalar(bound) for bound in (lower, upper)):
            lower, upper = (upper, lower) if lower > upper else (lower, upper)
        clipped = self if lower is None else np.maximum(self, np.fmax(lower, -np.inf))
        return clipped if upper is None else np.minimum(clipped, np.fmin(upper, np.inf))

    def abs(self) -> Any:
        return np.abs(self)

    def head(self, n: int = 5) -> Any:
        return self.iloc[:n]

    def isna(self) -> Any:
        return self.isnull()

    def notna(self) -> Any:
        return self.notnull()

    def add(self, other: Any) -> Any:
        return self + other

    def sub(self, other: Any) -> Any:
        return self - other

    def mul(self, other: Any) -> Any:
        return self * other

    def div(self, other: Any) -> Any:
        return self / other

    def pow(self, other: Any) -> Any:
        return self**other

    def __bool__(self) -> bool:
        raise ValueError("The truth value of a Series or a DataFrame is ambiguous.")


class Series(Pandas):
    def _with(self, values: Any) -> Any:
        return Series(values, self._labels, None)

    @property
    def dtype(self) -> Any:
        return self._values.dtype

    @property
    def name(self) -> Any:
        return self._labels.name

    def __iter__(self) -> Any:
        return iter(self._values)

    def __reversed__(self) -> Any:
        """A `Series` has none, so Python counts down, and the numbers are taken as labels."""
        return (self[k] for k in range(len(self) - 1, -1, -1))

    def __contains__(self, label: Any) -> bool:
        return label in self._labels

    def tolist(self) -> Any:
        return self._values.tolist()

    def dropna(self) -> Any:
        return self.iloc[~np.isnan(self._values)]

    def argmax(self, axis: Any = None) -> Any:
        return np.nanargmax(self._values)

    def argmin(self, axis: Any = None) -> Any:
        return np.nanargmin(self._values)


class DataFrame(Pandas):
    def _with(self, values: Any) -> Any:
        return DataFrame(values, self._labels, None)

    @property
    def columns(self) -> Any:
        return self._labels.columns

    def __iter__(self) -> Any:
        return iter(self.columns)


class DataArray(Labelled):
    def _with(self, values: Any) -> Any:
        return DataArray(values, self._labels, self._dims)

    @property
    def data(self) -> Any:
        return self._values

    @property
    def dims(self) -> Any:
        return self._dims

    @property
    def dtype(self) -> Any:
        return self._values.dtype

    def sum(self, dim: Any = None, *, skipna: Any = None, axis: Any = None) -> Any:
        return self._reduce("sum", axis if dim is None else dim, skipna)

    def prod(self, dim: Any = None, *, skipna: Any = None, axis: Any = None) -> Any:
        return self._reduce("prod", axis if dim is None else dim, skipna)

    def mean(self, dim: Any = None, *, skipna: Any = None, axis: Any = None) -> Any:
        return self._reduce("mean", axis if dim is None else dim, skipna)

    def var(self, dim: Any = None, *, skipna: Any = None, ddof: int = 0, axis: Any = None) -> Any:
        return self._reduce("var", axis if dim is None else dim, skipna, ddof)

    def std(self, dim: Any = None, *, skipna: Any = None, ddof: int = 0, axis: Any = None) -> Any:
        return self._reduce("std", axis if dim is None else dim, skipna, ddof)

    def max(self, dim: Any = None, *, skipna: Any = None, axis: Any = None) -> Any:
        return self._reduce("max", axis if dim is None else dim, skipna)

    def min(self, dim: Any = None, *, skipna: Any = None, axis: Any = None) -> Any:
        return self._reduce("min", axis if dim is None else dim, skipna)

    def any(self, dim: Any = None, *, axis: Any = None) -> Any:
        return self._reduce("any", axis if dim is None else dim, None)

    def all(self, dim: Any = None, *, axis: Any = None) -> Any:
        return self._reduce("all", axis if dim is None else dim, None)

    def clip(self, min: Any = None, max: Any = None) -> Any:
        clipped = self if min is None else np.maximum(self, min)
        return clipped if max is None else np.minimum(clipped, max)

    def isel(self, **keys: Any) -> Any:
        return picked(self, "isel", **keys)

    def sel(self, **keys: Any) -> Any:
        return picked(self, "sel", **keys)

    def __float__(self) -> float:
        return float(self._values)

    def __bool__(self) -> bool:
        return bool(self._values)
