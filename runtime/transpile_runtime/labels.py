"""The labels of pandas and xarray objects whose numbers are differentiated or batched.

The numbers are a plain array. Their *labels* are a real object of the same kind and shape, whose
own numbers mean nothing. Neither library is imported here.
"""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np

from transpile_runtime.objects import Refused, as_array

ARITHMETIC = [f"__{r}{name}__" for name in "add sub mul truediv pow".split() for r in ("", "r")]
KINDS = {("pandas", "Series"), ("pandas", "DataFrame"), ("xarray", "DataArray")}
AS_FLOAT = "Call .astype(float) on it first."
TO_NUMPY = "Call .to_numpy() on it first."


def labelled_base(cls: type) -> type | None:
    """`Series`, `DataFrame` or `DataArray`, if the class is one."""
    bases = (b for b in cls.__mro__ if (b.__module__.partition(".")[0], b.__name__) in KINDS)
    return next(bases, None)


def as_operand(x: Any) -> Any:
    """`as_array`, where the object would have done the arithmetic by rules of its own."""
    is_index = any(base.__name__ == "Index" for base in type(x).__mro__)
    if hasattr(x, "__array_ufunc__") and not isinstance(x, np.ndarray) and not is_index:
        if not hasattr(x, "__array_namespace__"):
            remedy = TO_NUMPY if hasattr(x, "to_numpy") else "Convert it with np.asarray first."
            name = type(x).__name__
            raise Refused(f"the arithmetic of this {name} cannot be followed here.", remedy)
    if type(x) is not float and isinstance(x, int | float | complex):
        if any(inspect.isfunction(getattr(x.__class__, name)) for name in ARITHMETIC):
            reason = f"the arithmetic of this {type(x).__name__} cannot be followed here."
            raise Refused(reason, "Convert it with float first.")
    return as_array(x)


def holds_na(x: Any) -> bool:
    """Whether it has a `pd.NA`, which unlike NaN stays missing in a comparison."""
    dtypes = [x.dtype] if hasattr(x, "dtype") else x.dtypes
    return any(not isinstance(d, np.dtype) for d in dtypes) and bool(np.asarray(x.isnull()).any())


def labels_of(x: Any, kind: str, dims: Any, with_na: bool = False) -> Any:
    """The labels as they are now. The code was written for this kind, with these dimensions."""
    base = labelled_base(type(x))
    if base is None or base.__name__ != kind or (dims is not None and x.dims != dims):
        raise Refused(f"this {type(x).__name__} is used where a {kind} was.", TO_NUMPY)
    if not with_na and holds_na(x):
        raise Refused(f"this {kind} holds pd.NA, where the first had none.", AS_FLOAT)
    return x.copy(deep=False)


def numbers_of(x: Any) -> np.ndarray:
    values = np.array(x)
    if values.dtype.kind not in "biufc":
        reason = f"this {type(x).__name__} holds more than numbers of one kind."
        raise Refused(reason, "Call .to_numpy(float) on it first.")
    return values


def relabelled(values: Any, labels: Any) -> Any:
    """The real object."""
    if hasattr(labels, "dims"):
        return labels.copy(deep=False, data=values)
    if labels.ndim == 1:
        return type(labels)(values, labels.index, name=labels.name)
    return type(labels)(values, labels.index, labels.columns)


def new_labels(cls: Any, shape: tuple[int, ...], /, *args: Any, **kwargs: Any) -> Any:
    return cls(np.zeros(shape), *args, **kwargs)


def aligned(a: Any, b: Any) -> bool:
    """Whether arithmetic pairs the elements of the two by position."""
    if not hasattr(a, "dims"):
        return all(x.equals(y) for x, y in zip(a.axes[::-1], b.axes[::-1]))
    shared = [name for name in a.indexes if name in b.indexes]
    fit = all(size == b.sizes.get(name, size) for name, size in a.sizes.items())
    return fit and all(a.indexes[name].equals(b.indexes[name]) for name in shared)


def joint_labels(a: Any, b: Any) -> Any:
    """Of the result of arithmetic on two aligned objects."""
    if hasattr(a, "dims"):
        return a.isnull() & b.isnull()
    if a.ndim == b.ndim == 1 and a.name != b.name:
        return a.rename(None)
    return a if a.ndim >= b.ndim else b


def has_shape(labels: Any, shape: tuple[int, ...]) -> bool:
    return labels.shape == shape


def product_aligned(a: Any, b: Any) -> bool:
    return a.axes[-1].equals(b.axes[0])


def product_labels(a: Any, b: Any) -> Any:
    """Of `a @ b` in pandas. An operand with no labels is given as its shape."""
    a, b = (np.zeros(x) if type(x) is tuple else relabelled(np.zeros(x.shape), x) for x in (a, b))
    return a @ b


def reduced_labels(labels: Any, axes: tuple[int, ...]) -> Any:
    if hasattr(labels, "dims"):
        return labels.count([labels.dims[axis] for axis in axes])
    return labels.count(axis=axes[0])


def positions(labels: Any, how: str, /, *args: Any, **kwargs: Any) -> Any:
    """What a way of picking elements gives, with the flat position of each for its value."""
    if any(callable(key) for arg in args for key in (arg if type(arg) is tuple else [arg])):
        raise Refused("this function as a key cannot be followed.", "Call it, and pass the result.")
    numbered = relabelled(np.arange(labels.size).reshape(labels.shape), labels)
    picker = getattr(numbered, how)
    return picker[args[0]] if how in ("iloc", "loc") else picker(*args, **kwargs)


def has_labels(labels: Any, how: str, key: Any) -> bool:
    try:
        positions(labels, how, key)
    except KeyError:
        return False
    return True


def position_array(picked: Any, rank: int) -> Any:
    found = np.array(picked)
    if found.ndim != rank or found.dtype != np.intp:
        raise Refused("these labels do not each pick one element.", TO_NUMPY)
    return found[()]
