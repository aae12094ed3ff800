"""The ops behind `scipy.sparse`: on SciPy's own matrices, and on the positions of entries."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import sparray, spmatrix

import transpile_runtime as rt
from transpile.ir import Array, Op, Opaque, array_type, type_of
from transpile.ir.types import INT, OBJECT
from transpile.ops.common import constant, same_type
from transpile.ops.indexing import ADD_AT
from transpile.ops.registry import (
    DEFERRED,
    Deferred,
    is_static,
    may_change,
    on_operands,
    unsupported,
)

INDICES = Array(np.dtype(np.intp), 1)
# The classes, in types, of matrices that nothing writes to.
SETTLED = {
    base: type(base.__name__, (base,), {"__module__": base.__module__})
    for base in (sparray, spmatrix)
}


def _real_type(attribute: Any, exposed: bool) -> Any:
    if (is_array := attribute("_is_array")) is None:
        return OBJECT
    base = sparray if is_array else spmatrix
    return Opaque(base if exposed else SETTLED[base], attribute("dtype"))


MATRIX = Deferred(
    "a sparse matrix",
    "Make an array with .toarray().",
    _real_type,
    writers=("setdiag",),
    viewers=("diagonal",),
    rebinds=lambda real, name: name in ("add", "sub") and getattr(real, "format", "lil") != "lil",
)
DEFERRED.update(dict.fromkeys([*SETTLED, *SETTLED.values()], MATRIX))


def _operation_type(matrix: Any, name: str, dtype: Any = None) -> Any:
    kind: Any = type_of(matrix)
    base = sparray if issubclass(kind.cls, sparray) else spmatrix
    return (INT, INT) if name == "shape" else Opaque(base, kind.holds if dtype is None else dtype)


def _view_type(matrix: Any, name: str, dtype: Any = None) -> Any:
    kind = _operation_type(matrix, name, dtype)
    return kind if name == "shape" else replace(kind, cls=SETTLED[kind.cls])


def _entries_type(matrix: Any, dtype: Any = None) -> Any:
    return Array(dtype, 1), INDICES, INDICES, INT, INT


# Reading any other matrix is an effect, to keep its place among the writes to it.
OPERATION = Op("rt.sparse_operation", rt.sparse_operation, _operation_type, effect=True)
SETTLED_OPERATION = Op("rt.sparse_operation", rt.sparse_operation, _view_type)
ENTRIES = Op("rt.sparse_entries", rt.sparse_entries, _entries_type, effect=True)
SETTLED_ENTRIES = replace(ENTRIES, effect=False)

MERGE = constant("rt.merge_entries", rt.merge_entries, infer=lambda *args: (INDICES,) * 3)
EQUAL_PAIRS = constant("rt.equal_pairs", rt.equal_pairs, infer=lambda *args: (INDICES,) * 2)
WITHIN = constant(
    "rt.within",
    rt.within,
    infer=lambda i, n: replace(INDICES, rank=array_type(i).rank) if array_type(i).rank else INT,
    shape=lambda facts, i, n: facts.shape(i),
)


def _on_slots(function: Any, kind: Any) -> Op:
    return constant(f"rt.{function.__name__}", function, infer=lambda *_, **__: kind, effect=True)


NEW_SLOTS = _on_slots(rt.entry_slots, Opaque(dict))
SLOT = _on_slots(rt.entry_slot, INT)
SLOT_POSITIONS = _on_slots(rt.slot_positions, (INDICES,) * 2)
BLOCK_SLOTS = _on_slots(rt.block_slots, (INDICES,) * 3)


def on_columns(apply, x):
    """A linear map of vectors or of the columns of matrices, on a batch of them."""
    if x.ndim == 2:
        return apply(x.T).T
    out = apply(np.moveaxis(x, 1, 0).reshape(x.shape[1], math.prod(x.shape[::2])))
    return np.moveaxis(out.reshape(len(out), *x.shape[::2]), 0, 1)


def _product_pattern(matrix, x, transposed=False):
    _, rows, columns, height, width = SETTLED_ENTRIES(matrix)
    if transposed:
        rows, columns, height = columns, rows, width
    return ADD_AT(np.zeros((height, *x.shape[1:]), x.dtype), (rows,), x[columns])


PRODUCT: Op = Op(
    "rt.sparse_product",
    rt.sparse_product,
    lambda matrix, x, transposed=False: same_type(x),
    pattern=_product_pattern,
    jvp=(None, lambda t, out, matrix, x, **options: PRODUCT(matrix, t, **options)),
    vjp=(
        None,
        lambda g, out, matrix, x, transposed=False: PRODUCT(
            matrix, g, transposed=not transposed
        ).reshape(x.shape),
    ),
    batch=lambda mapped, matrix, x, **options: on_columns(
        lambda columns: PRODUCT(matrix, columns, **options), x
    ),
)


@on_operands
def _held_dtype(matrix: Any) -> Any:
    return getattr(type_of(matrix), "holds", None)


@on_operands
def _is_exposed(matrix: Any) -> bool:
    return getattr(type_of(matrix), "cls", None) in (None, *SETTLED)


def is_settled(matrix):
    """Whether nothing writes to this while the function runs."""
    return not _is_exposed(matrix) and not may_change(matrix)


@on_operands
def _is_made(matrix: Any) -> bool:
    return getattr(type_of(matrix), "cls", None) in (None, *SETTLED, *SETTLED.values())


def dtype_of(matrix):
    """The dtype of one of SciPy's matrices, or `None` if it is known only at run time."""
    if _is_made(matrix):
        return _held_dtype(matrix)
    return matrix.dtype if is_static(matrix.dtype) else None


def operation(matrix, name):
    dtype = dtype_of(matrix) if name == "T" and not _is_made(matrix) else None
    return (SETTLED_OPERATION if is_settled(matrix) else OPERATION)(matrix, name, dtype=dtype)


def constant_product(matrix, x, transposed=False):
    """One of SciPy's matrices times an array. A dtype that is not known counts as float64."""
    x, dtype = np.asarray(x), dtype_of(matrix)
    if x.ndim not in (1, 2):
        unsupported("a sparse matrix is supported with a dense vector or matrix.", "Reshape it.")
    x = np.asarray(x, np.result_type(float if dtype is None else dtype, x))
    settled = matrix if is_settled(matrix) else OPERATION(matrix, "copy")
    return PRODUCT(settled, x.T, transposed=True).T if transposed else PRODUCT(settled, x)


def totals(values, places, count):
    """The sum of the values, or of the rows of them, at each of so many places."""
    out = np.zeros((count,) + values.shape[1:], values.dtype)
    np.add.at(out, places, values)
    return out


def entries_product(values, rows, columns, count, x):
    """The matrix with these entries and so many rows, times a vector or a matrix."""
    return totals((values * x[columns].T).T, rows, count)
