"""What objects do by themselves: inherited methods, namespaces, signatures and layouts."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from transpile.frontend.prelude.tables import FUNCTIONS, NOTHING, entry
from transpile.ops.registry import static


def attribute_or_nothing(owner: object, name: str) -> object:
    try:
        return getattr(owner, name)
    except AttributeError:
        return NOTHING


# Subclasses of `dict` and `list`


def _initialise(held: Any, source: Any = (), /, **more: object) -> None:
    if isinstance(held, list):
        held.clear()
        held.extend(source)
    else:
        held.update(source, **more)


def _delete(held: Any, key: object) -> None:
    del held[key]


# The special methods of the base, as functions of the plain dict or list.
INHERITED: dict[str, Callable[..., Any]] = {
    "__init__": _initialise,
    "__len__": len,
    "__iter__": iter,
    "__reversed__": reversed,
    "__contains__": operator.contains,
    "__getitem__": operator.getitem,
    "__setitem__": operator.setitem,
    "__delitem__": _delete,
    "__iadd__": operator.iadd,
    "__imul__": operator.imul,
    "__ior__": operator.ior,
}


def item_or_missing(owner: Any, held: dict[object, object], key: object) -> object:
    return held[key] if key in held else owner.__missing__(key)


def as_dict(mapping: Any) -> dict[object, object]:
    return {key: mapping[key] for key in mapping.keys()}


def growing(items: list[object]) -> Iterator[object]:
    """The items of a list whose length may change while they are taken."""
    position = 0
    while position < len(items):
        yield items[position]
        position += 1


# `globals()`, `sys.modules` and `os.environ`


class Namespace:
    """One of the caller's dicts, of which only the keys that are asked for are looked at."""

    def __init__(self, step: int) -> None:
        self.step = step

    def __contains__(self, name: str) -> bool:
        return read_name(self.step, name) is not NOTHING

    def __getitem__(self, name: str) -> object:
        if name not in self:
            raise KeyError(name)
        return read_name(self.step, name)

    def __setitem__(self, name: str, value: object) -> None:
        write_name(self.step, name, value)

    def get(self, name: str, default: object = None) -> object:
        return read_name(self.step, name) if name in self else default


@entry(FUNCTIONS, os.getenv)
def _getenv(key: str, default: object = None) -> object:
    return os.environ.get(key, default)


def read_name(step: int, name: str) -> object:
    """The value, or `NOTHING`. The frontend does this itself."""
    raise NotImplementedError


def write_name(step: int, name: str, value: object) -> None:
    """The frontend does this itself."""
    raise NotImplementedError


# Layouts


class Flags:
    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    @property
    def c_contiguous(self) -> bool:
        return is_in_c_order(self.array)

    @property
    def f_contiguous(self) -> bool:
        long_axes = sum(n > 1 for n in self.array.shape)
        return self.c_contiguous and (
            self.array.ndim <= 1 or long_axes <= 1 or self.array.size == 0
        )

    @property
    def forc(self) -> bool:
        return self.c_contiguous

    @property
    def writeable(self) -> bool:
        return is_writeable(self.array)

    contiguous, fortran = c_contiguous, f_contiguous

    def __getitem__(self, name: str) -> bool:
        short = {"C": "c_contiguous", "F": "f_contiguous", "W": "writeable"}
        return getattr(self, short.get(name, name.lower()))


def is_in_c_order(array: np.ndarray) -> bool:
    """The frontend does this itself."""
    return array.flags.c_contiguous


def is_writeable(array: np.ndarray) -> bool:
    """The frontend does this itself."""
    return array.flags.writeable


def c_strides(array: np.ndarray) -> tuple[int, ...]:
    strides, step = [], array.itemsize
    for n in array.shape[::-1]:
        strides.append(step)
        step = step * max(n, 1)
    return tuple(strides[::-1])


def strided(array: np.ndarray, shape: Any, strides: Any) -> np.ndarray:
    """The elements that `as_strided` shows of an array in C order."""
    shape = array.shape if shape is None else tuple(shape)
    if strides is None:
        strides = c_strides(np.empty(shape, array.dtype))
    offsets = np.zeros((), np.intp)
    for axis in range(static(len(shape))):
        offsets = offsets[..., None] + np.arange(shape[axis]) * strides[axis]
    if np.any((offsets < 0) | (offsets >= array.nbytes) | (offsets % array.itemsize != 0)):
        raise ValueError("as_strided reaches memory that is not an element of this array")
    return array.ravel()[offsets // array.itemsize]
