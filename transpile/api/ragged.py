"""Batches of arrays whose leading lengths differ."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from transpile.devices import library_for
from transpile.errors import ShapeError
from transpile.ir.types import is_numeric
from transpile.structure import REGISTRY
from transpile_runtime import Ragged


def ragged(arrays: Iterable[Any], /) -> Ragged:
    """Copy arrays whose leading lengths differ into a `Ragged`, which `vmap` maps over."""
    return packed(arrays)


def packed(arrays: Any) -> Ragged:
    if not isinstance(arrays, Iterable) or isinstance(arrays, str | bytes | dict):
        raise TypeError(f"ragged takes a sequence of arrays, not a {type(arrays).__name__}")
    arrays, rows = list(arrays), []
    xp, runtime = library_for(arrays)
    for i, item in enumerate(arrays):
        common = type(item) in (np.ndarray, list)  # for these, `np.ma` is not worth importing
        if not common and isinstance(item, np.ma.MaskedArray | np.matrix):
            raise TypeError(f"ragged takes plain arrays, but item {i} is a {type(item).__name__}")
        rows.append(xp.asarray(item))
        if not is_numeric(rows[-1].dtype):
            raise TypeError(f"ragged takes numbers, but item {i} has dtype {rows[-1].dtype}")
    # An empty Python list has no dtype or trailing shape of its own.
    filled = [row for row in rows if row.shape != (0,)]
    if filled and filled[0].ndim:
        rows = [filled[0][:0] if row.shape == (0,) else row for row in rows]
    try:
        return runtime.Ragged(rows)
    except ValueError as error:
        raise ShapeError(str(error)) from None


def _rebuild(_: None, rows: Sequence[Any]) -> Any:
    arrays = all(isinstance(row, np.ndarray) and row.ndim for row in rows)
    return Ragged(rows) if arrays else list(rows)


REGISTRY[Ragged] = (lambda rows: (list(rows), None), _rebuild)
