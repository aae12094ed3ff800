"""`einsum`, and the products of vectors and tensors."""

from __future__ import annotations

import math
import string
import sys
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.definitions.numpy.diagonals import WRITABLE_DIAGONAL
from transpile.ir import Array, ForEach, Op, array_type
from transpile.ir.types import promote
from transpile.ops.common import conj, flat, last, lift, only
from transpile.ops.elementwise import CAST
from transpile.ops.products import dotted
from transpile.ops.registry import compile_time, defines, if_static, static
from transpile.ops.shapes import BROADCAST_SIZE, BROADCAST_TO, UNBROADCAST, axes_of


def _fit(x, shape):
    both = tuple([BROADCAST_SIZE(m, n) for m, n in zip(x.shape, shape)])
    return UNBROADCAST(BROADCAST_TO(x, both), shape)


@compile_time
def _terms(spec: str) -> tuple[tuple[str, ...], str]:
    inputs, output = spec.split("->")
    return tuple(inputs.split(",")), output


@compile_time
def _spec(terms: Any, output: str) -> str:
    return f"{','.join(terms)}->{output}"


@compile_time
def _among(labels: str, terms: Any) -> str:
    """The labels that occur in one of the terms."""
    return "".join(label for label in labels if any(label in term for term in terms))


@compile_time
def _unused(spec: str) -> str:
    return "".join(label for label in string.ascii_letters if label not in spec)


@compile_time
def _summed(spec: str) -> str:
    terms, output = _terms(spec)
    return "".join(dict.fromkeys(label for label in "".join(terms) if label not in output))


@compile_time
def _places(labels: str, term: str) -> tuple[int, ...]:
    return tuple(term.index(label) for label in labels if label in term)


def _spread_over(x, term, labels):
    """An operand with one axis for each of the labels, in their order."""
    x = np.transpose(x, _places(labels, term))
    if len(term) == len(labels):
        return x
    return x[tuple([slice(None) if label in term else None for label in labels])]


def _einsum_shape(facts: Any, spec: str, *arrays: Any, shape: Any = None) -> Any:
    if shape is not None:
        return tuple(map(facts.value, shape))
    terms, output = _terms(spec)
    sizes: dict[str, Any] = {}
    for term, a in zip(terms, arrays):
        for label, n in zip(term, facts.shape(a)):
            sizes[label] = facts.meet(sizes[label], n) if label in sizes else n
    return tuple(sizes[label] for label in output)


def _einsum_tangent(position, t, out, spec, *arrays, shape=None):
    return EINSUM(spec, *arrays[: position - 1], t, *arrays[position:], shape=shape)


def _einsum_cotangent(position, g, out, spec, *arrays, shape=None):
    (terms, output), k = _terms(spec), position - 1
    others, whole = (output, *terms[:k], *terms[k + 1 :]), np.shape(arrays[k])
    reached = _among(terms[k], others)
    sizes = tuple([whole[place] for place in _places(reached, terms[k])])
    part = EINSUM(_spec(others, reached), g, *arrays[:k], *arrays[k + 1 :], shape=sizes or None)
    return (
        part if reached == terms[k] else BROADCAST_TO(_spread_over(part, reached, terms[k]), whole)
    )


def _einsum_batch(mapped, spec, *arrays, shape=None):
    (terms, output), label = _terms(spec), _unused(spec)[0]
    terms = tuple([label + term if m else term for m, term in zip(mapped[1:], terms)])
    shape = None if shape is None else (len(arrays[mapped.index(True) - 1]), *shape)
    return EINSUM(_spec(terms, label + output), *arrays, shape=shape)


def is_one_pass(spec: str) -> bool:
    """Whether the expansion goes once, in order, through one array: BLAS cannot beat that."""
    terms, output = _terms(spec)
    return output + _summed(spec) in (*terms, output)


def _sum_of_products(spec, *arrays, shape=None):
    terms, output = _terms(spec)
    labels = output + _summed(spec)
    first = CAST(arrays[0], np.result_type(*arrays)) if len(arrays) > 2 else arrays[0]
    out = _spread_over(first, terms[0], labels)
    for a, term in zip(arrays[1:], terms[1:]):
        out = out * _spread_over(a, term, labels)
    if labels != output:
        out = CAST(np.sum(out, axis=tuple(range(len(output), len(labels)))), out.dtype)
    return out if shape is None else _fit(out, shape)


# einsum(spec, *arrays, shape=None). The spec has `->` and no `...`, and no term repeats a label.
# Sizes of 1 broadcast, so a cotangent is summed or stretched to the `shape` of its array.
EINSUM: Op = Op(
    "rt.einsum",
    rt.einsum,
    lambda spec, *arrays, shape=None: Array(
        promote(*(Array(array_type(a).dtype, 0) for a in arrays)), len(_terms(spec)[1])
    ),
    _einsum_shape,
    jvp=ForEach(_einsum_tangent),
    vjp=ForEach(_einsum_cotangent),
    factors=range(1, sys.maxsize),
    batch=_einsum_batch,
    expand=_sum_of_products,
)


@compile_time
def _explicit(subscripts: str, ranks: tuple[int, ...]) -> str:
    """The subscripts with an output, and with a label for each axis that `...` stands for."""
    np.einsum(subscripts, *(np.ones((1,) * rank) for rank in ranks))  # raises for bad subscripts
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    hidden = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks)]
    spare = _unused(subscripts)[: max(hidden)]
    if not arrow:
        output = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    terms = [term.replace("...", spare[len(spare) - n :]) for term, n in zip(terms, hidden)]
    return _spec(terms, output.replace("...", spare))


@compile_time
def _from_sublists(lists: Any, count: int) -> str:
    letters = string.ascii_uppercase + string.ascii_lowercase
    terms = ["".join("..." if k is Ellipsis else letters[k] for k in axes) for axes in lists]
    return "->".join([",".join(terms[:count]), *terms[count:]])


@compile_time
def _diagonals(term: str) -> tuple[str, tuple[tuple[int, int], ...]]:
    """The term without repeats, and the pairs of axes whose diagonals get it there."""
    pairs = []
    while twice := next((label for label in term if term.count(label) > 1), None):
        first = term.index(twice)
        pairs.append((first, term.index(twice, first + 1)))
        term = term.replace(twice, "", 2) + twice
    return term, tuple(pairs)


@defines(np.einsum, aliasing=True)
def einsum(*operands, dtype=None, order="K", casting="safe", optimize=False):
    only("order", order, "K", "C")
    if isinstance(operands[0], str):
        subscripts, given = static(operands[0]), operands[1:]
    else:
        count = len(operands) // 2
        lists = (*operands[1::2], *operands[2 * count :])
        subscripts, given = _from_sublists(lists, count), operands[: 2 * count : 2]
    given = [np.asarray(a, dtype) for a in given]
    written, output = _terms(_explicit(subscripts, tuple([a.ndim for a in given])))
    terms, arrays = [], []
    for a, labels in zip(given, written):
        term, pairs = _diagonals(labels)
        for first, second in pairs:
            if a.shape[first] != a.shape[second]:
                raise ValueError("dimensions in operand for collapsing index don't match")
            a = WRITABLE_DIAGONAL(a, 0, first, second)
        terms.append(term)
        arrays.append(a)
    spec = _spec(tuple(terms), output)
    if len(arrays) == 1 or not _summed(spec):
        return _sum_of_products(spec, *arrays)
    return EINSUM(spec, *arrays)


@compile_time
def _contracted(axes: Any, left: int, right: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    if isinstance(axes, int | np.integer):
        axes = (range(-axes, 0), range(axes))
    return axes_of(axes[0], left), axes_of(axes[1], right)


@defines(np.tensordot, np.linalg.tensordot)
def tensordot(a, b, axes=2):
    a, b = np.asarray(a), np.asarray(b)
    left, right = _contracted(axes, a.ndim, b.ndim)
    if [a.shape[k] for k in left] != [b.shape[k] for k in right]:
        raise ValueError("shape-mismatch for sum")
    a = np.transpose(a, (*[k for k in range(a.ndim) if k not in left], *left))
    b = np.transpose(b, (*right, *[k for k in range(b.ndim) if k not in right]))
    n = len(left)
    if n == 0:
        return a[..., *[None] * b.ndim] * b
    if n == 1 and b.ndim <= 2:
        return dotted(a, b)
    rows, columns, inner = a.shape[: a.ndim - n], b.shape[n:], math.prod(b.shape[:n])
    product = dotted(a.reshape(math.prod(rows), inner), b.reshape(inner, math.prod(columns)))
    return product.reshape((*rows, *columns))


@defines(np.inner)
def inner(a, b, /):
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    return dotted(a, b.T) if b.ndim <= 2 else tensordot(a, b, (-1, -1))


@defines(np.outer, np.linalg.outer)
def outer(a, b):
    return flat(a)[:, None] * flat(b)


@defines(np.vdot)
def vdot(a, b, /):
    return dotted(conj(flat(a)), flat(b))


@defines(np.vecdot, np.linalg.vecdot)
def vecdot(x1, x2, /, *, axis=-1, keepdims=False, dtype=None):
    a = conj(np.moveaxis(np.asarray(x1, dtype), axis, -1))
    b = np.moveaxis(np.asarray(x2, dtype), axis, -1)
    out = a @ b if b.ndim == 1 else (a[..., None, :] @ b[..., None])[..., 0, 0]
    return np.expand_dims(out, axis) if static(keepdims) else out


def matvec(x1, x2, /, *, dtype=None):
    a, v = np.asarray(x1, dtype), np.asarray(x2, dtype)
    return a @ v if v.ndim == 1 else (a @ v[..., None])[..., 0]


def vecmat(x1, x2, /, *, dtype=None):
    v, a = conj(np.asarray(x1, dtype)), np.asarray(x2, dtype)
    return v @ a if v.ndim == 1 or a.ndim == 2 else (v[..., None, :] @ a)[..., 0, :]


if hasattr(np, "matvec"):
    defines(np.matvec)(matvec)
    defines(np.vecmat)(vecmat)


@defines(np.kron)
def kron(a, b):
    a, b = np.asarray(a), np.asarray(b)
    rank = max(a.ndim, b.ndim)
    a, b = a[(None,) * (rank - a.ndim)], b[(None,) * (rank - b.ndim)]
    product = a[(slice(None), None) * rank] * b[(None, slice(None)) * rank]
    return product.reshape(tuple([m * n for m, n in zip(a.shape, b.shape)]))


def _cross(a, b):
    x = a[..., 1] * b[..., 2] - a[..., 2] * b[..., 1]
    y = a[..., 2] * b[..., 0] - a[..., 0] * b[..., 2]
    z = a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    return np.stack([x, y, z], -1)


def _cross_shape(facts: Any, a: Any, b: Any) -> Any:
    a, b = facts.shape(a), facts.shape(b)
    return (*facts.broadcast(a[:-1], b[:-1]), facts.equate(facts.equate(a[-1], b[-1]), 3))


def _cross_type(a: Any, b: Any) -> Array:
    a, b = array_type(a), array_type(b)
    return Array(promote(a, b), None if None in (a.rank, b.rank) else max(a.rank, b.rank))


def _cross_batch(mapped, a, b):
    rank = max(a.ndim - mapped[0], b.ndim - mapped[1])
    return CROSS(lift(mapped[0], a, rank), lift(mapped[1], b, rank))


CROSS: Op = Op(
    "np.cross",
    np.cross,
    _cross_type,
    _cross_shape,
    jvp=(lambda t, out, a, b: CROSS(t, b), lambda t, out, a, b: CROSS(a, t)),
    vjp=(
        lambda g, out, a, b: UNBROADCAST(CROSS(b, g), a.shape),
        lambda g, out, a, b: UNBROADCAST(CROSS(g, a), b.shape),
    ),
    factors=(0, 1),
    batch=_cross_batch,
    expand=_cross,
)


_CROSSES_IN_THE_PLANE = np.lib.NumpyVersion(np.__version__) < "2.5.0.dev0"


def _in_space(v):
    return np.pad(v, [*[(0, 0)] * (v.ndim - 1), (0, 1)]) if if_static(v.shape[-1]) == 2 else v


@defines(np.cross)
def cross(a, b, axisa=-1, axisb=-1, axisc=-1, axis=None):
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = np.moveaxis(a, axisa, -1), np.moveaxis(b, axisb, -1)
    if _CROSSES_IN_THE_PLANE:
        if if_static(a.shape[-1]) == 2 and if_static(b.shape[-1]) == 2:
            return a[last(a, 0)] * b[last(b, 1)] - a[last(a, 1)] * b[last(b, 0)]
        a, b = _in_space(a), _in_space(b)
    return np.moveaxis(_spatial_cross(a, b), -1, axisc)


def _spatial_cross(a, b):
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError(
            "cross needs vectors of 3 elements; in the plane write a[0] * b[1] - a[1] * b[0]"
        )
    return CROSS(a, b)


@defines(np.linalg.cross)
def cross_in_space(x1, x2, /, *, axis=-1):
    return np.moveaxis(
        _spatial_cross(np.moveaxis(x1, axis, -1), np.moveaxis(x2, axis, -1)), -1, axis
    )


@defines(np.linalg.multi_dot)
def multi_dot(arrays):
    if len(arrays) < 2:
        raise ValueError("Expecting at least two arrays.")
    if np.ndim(arrays[-1]) == 1:
        product = arrays[-1]
        for a in reversed(arrays[:-1]):
            product = np.dot(a, product)
    else:
        product = arrays[0]
        for a in arrays[1:]:
            product = np.dot(product, a)
    return product
