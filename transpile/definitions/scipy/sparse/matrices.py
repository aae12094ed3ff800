"""What stands in for a sparse matrix whose entries are differentiated or batched.

It is three arrays: values, rows and columns. Entries in one place add up. An entry that happens to
be zero is kept, since its derivative need not be.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.sparse import csr_array, sparray

import transpile_runtime as rt
from transpile.definitions.scipy.sparse import indexing
from transpile.definitions.scipy.sparse.operands import (
    COMPARISONS,
    DenseMatrix,
    dense,
    form,
    is_scalar,
    is_sparse,
    lacking,
)
from transpile.definitions.scipy.sparse.primitives import (
    BLOCK_SLOTS,
    ENTRIES,
    EQUAL_PAIRS,
    MATRIX,
    MERGE,
    NEW_SLOTS,
    SETTLED_ENTRIES,
    SLOT,
    SLOT_POSITIONS,
    dtype_of,
    is_settled,
    totals,
)
from transpile.ops.common import conj, only
from transpile.ops.elementwise import TIMES
from transpile.ops.registry import (
    DEFERRED,
    class_of,
    compile_time,
    is_static,
    sharing,
    static,
    unsupported,
)

FORMATS = ("csr", "csc", "coo", "lil", "dok", "dia", "bsr")


@compile_time
def _described(cls: Any) -> tuple[bool, str | None]:
    """Whether a class is one of the sparse arrays, and its format if it has one."""
    return cls is not None and issubclass(cls, sparray), getattr(cls, "_format", None)


@compile_time
def _shares_with_coo(format: str | None, *args: Any, **kwargs: Any) -> bool:
    """Whether `tocoo` keeps the values of a compressed matrix, which depends on SciPy's version."""
    if format not in ("csr", "csc"):
        return False
    sample = csr_array([[1.0]]).asformat(format)
    return bool(np.shares_memory(sample.data, sample.tocoo(*args, **kwargs).data))


def entries(x):
    """Any matrix as a stand-in."""
    if form(x) == "entries":
        return x
    if form(x) in ("scipy", "unknown"):
        is_array, format = _described(class_of(x))
        read = SETTLED_ENTRIES if is_settled(x) else ENTRIES
        values, rows, columns, n, m = read(x, dtype_of(x))
        return Sparse(values, rows, columns, (n, m), is_array, format, format in FORMATS[:3])
    x = np.atleast_2d(dense(x))
    n, m = x.shape
    rows, columns = np.repeat(np.arange(n), m), np.tile(np.arange(m), n)
    return Sparse(x.flatten(), rows, columns, (n, m), False, "coo")


def _conversion(format):
    return lambda self, copy=False: self.asformat(format, copy)


def _keeping_zeros(function):
    return lambda self: self._merged()._mapped(function)


class Sparse:
    """`stored` says that the entries are just those that SciPy would store, in its order."""

    ndim = 2

    def __init__(self, values, rows, columns, shape, is_array, format, stored=False):
        self._values, self._rows, self._columns, self.shape = values, rows, columns, shape
        self._is_array, self._format, self._stored = is_array, format, stored

    def recipe(self):
        name = f"{self._format or 'csr'}_{'array' if self._is_array else 'matrix'}"
        return rt.sparse_matrix, name, *self._triple(), self.shape

    def __getattr__(self, name):
        unsupported(
            f"`.{name}` of a sparse matrix with differentiated entries is not supported.",
            "Keep its values and positions in arrays of your own, or use .toarray().",
        )

    __iter__, __bool__ = lacking("__iter__"), lacking("__bool__")
    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = [lacking(name) for name in COMPARISONS]

    def _triple(self):
        return self._values, self._rows, self._columns

    def _like(self, values, rows, columns, shape):
        """A result of arithmetic or of indexing."""
        format = "csc" if self._format == "csc" else "csr"
        return Sparse(values, rows, columns, shape, self._is_array, format)

    def _mapped(self, linear):
        values, rows, columns = self._triple()
        if self._format == "coo":  # the user may write to `.row` and `.col`
            rows, columns = np.copy(rows), np.copy(columns)
        return Sparse(
            linear(values), rows, columns, self.shape, self._is_array, self._format, self._stored
        )

    def _merged(self):
        """With one entry in each place, in the order of the format."""
        values, rows, columns = self._triple()
        if self._format == "csc":
            places, columns, rows = MERGE(columns, rows)
        else:
            places, rows, columns = MERGE(rows, columns)
        values = totals(values, places, len(rows))
        return Sparse(values, rows, columns, self.shape, self._is_array, self._format, self._stored)

    def _become(self, other):
        self._values, self._rows, self._columns = other.astype(self.dtype)._triple()
        self._stored = False

    def _times(self, values, factors, other=None):
        """A zero that SciPy does not store stays zero, also beside an infinity or a NaN."""
        is_stored = self._stored and (other is None or other._stored)
        return values * factors if is_static(is_stored) and is_stored else TIMES(values, factors)

    def _dense_result(self, x):
        return x if self._is_array else DenseMatrix(x)

    @property
    def dtype(self):
        return self._values.dtype

    def _as_stored(self, name, *formats):
        if not static(self._stored) or static(self._format) not in formats:
            self.__getattr__(name)

    @property
    def data(self):
        self._as_stored("data", "csr", "csc", "coo")
        return self._values

    @data.setter
    def data(self, values):
        self._as_stored("data", "csr", "csc", "coo")
        self._values = np.asarray(values)

    @property
    def nnz(self):
        self._as_stored("nnz", "csr", "csc", "coo")
        return len(self._rows)

    @property
    def row(self):
        self._as_stored("row", "coo")
        return self._rows

    @property
    def col(self):
        self._as_stored("col", "coo")
        return self._columns

    def asformat(self, format, copy=False):
        format, old = static(format), self._format
        only("format", format, None, *FORMATS)
        if format is None or format == old:
            return self.copy() if static(copy) else self
        values, rows, columns = self._triple()
        stored = self._stored and "coo" in (format, old)
        made = Sparse(values, rows, columns, self.shape, self._is_array, format, stored)
        if format in ("lil", "dok"):
            return Filled(made._merged())
        return made._merged() if old == "coo" else made.copy()

    def tocoo(self, *args, **kwargs):
        made = self.asformat("coo", *args, **kwargs)
        if _shares_with_coo(self._format, *args, **kwargs):
            made._values = self._values
        return made

    tocsr, tocsc = _conversion("csr"), _conversion("csc")
    tolil, todok, todia = _conversion("lil"), _conversion("dok"), _conversion("dia")

    def copy(self):
        return self._mapped(np.copy)

    def astype(self, dtype, casting="unsafe", copy=True):
        only("casting", casting, "unsafe")
        if np.dtype(dtype) == self.dtype:
            return self.copy() if static(copy) else self
        return self._merged()._mapped(lambda values: values.astype(dtype))

    def sum_duplicates(self):
        self._values, self._rows, self._columns = self._merged()._triple()

    def eliminate_zeros(self):
        self._stored = False

    sort_indices = eliminate_zeros

    def toarray(self, order=None, out=None):
        only("order", order, None)
        values, rows, columns = self._triple()
        filled = np.zeros(self.shape, values.dtype)
        np.add.at(filled, (rows, columns), values)
        if out is None:
            return filled
        out[...] = filled
        return out

    def todense(self, order=None, out=None):
        return self._dense_result(self.toarray(order, out))

    def transpose(self, axes=None, copy=False):
        only("axes", axes, None, (1, 0))
        values, rows, columns = self._triple()
        format = {"csr": "csc", "csc": "csr"}.get(self._format, self._format)
        made = Sparse(values, columns, rows, self.shape[::-1], self._is_array, format, self._stored)
        return made.copy() if static(copy) else made

    T = property(lambda self: self.transpose())
    real = property(lambda self: self._mapped(np.real))
    imag = property(lambda self: self._mapped(np.imag))

    def conjugate(self):
        return self._mapped(lambda values: np.copy(conj(values)))

    conj = conjugate

    def diagonal(self, k=0):
        (values, rows, columns), (n, m) = self._triple(), self.shape
        on = np.flatnonzero(columns - rows == k)
        length = max(min(n + min(k, 0), m - max(k, 0)), 0)
        found = totals(values[on], rows[on] + min(k, 0), length)
        return sharing(found, values) if self._format == "dia" else found

    def trace(self, offset=0):
        return np.sum(self.diagonal(offset))

    def sum(self, axis=None):
        only("axis", axis, None, 0, 1, -1, -2)
        values, rows, columns = self._triple()
        if axis is None:
            return np.sum(values)
        values = np.asarray(values, np.sum(values[:0]).dtype)
        if static(axis) % 2:
            sums = totals(values, rows, self.shape[0])
            return sums if self._is_array else DenseMatrix(sums[:, None])
        sums = totals(values, columns, self.shape[1])
        return sums if self._is_array else DenseMatrix(sums[None])

    def mean(self, axis=None):
        count = self.shape[0] * self.shape[1] if axis is None else self.shape[static(axis)]
        return self.sum(axis) / count

    def __neg__(self):
        return self._mapped(np.negative)

    def __add__(self, other):
        if not is_sparse(other):
            other = dense(other)
            if other.ndim:
                return self._dense_result(self.toarray() + np.broadcast_to(other, self.shape))
            if other != 0:
                raise NotImplementedError("a nonzero scalar cannot be added to a sparse matrix")
            return self.copy()
        other = entries(other)
        if self.shape != other.shape:
            raise ValueError("inconsistent shapes")
        joined = [np.concatenate(pair) for pair in zip(self._triple(), other._triple())]
        return self._like(*joined, self.shape)._merged()

    __radd__ = __add__

    def __sub__(self, other):
        return self + -(entries(other) if is_sparse(other) else dense(other))

    def __rsub__(self, other):
        return -self + other

    def __iadd__(self, other):
        if self._format != "lil":
            return self + other
        self._become(entries(self + other))
        return self

    def __isub__(self, other):
        return self.__iadd__(-(entries(other) if is_sparse(other) else dense(other)))

    def __imul__(self, factor):
        if not is_scalar(factor):
            unsupported("`*=` on a sparse matrix is supported with a number.", "Write A = A * B.")
        self._values *= factor
        return self

    def __itruediv__(self, divisor):
        return self.__imul__(1 / divisor)

    def __truediv__(self, other):
        if is_sparse(other):
            unsupported("a quotient of sparse matrices is not supported.", "Use .toarray().")
        if not is_scalar(other):
            return self.multiply(1 / dense(other))
        wide = self.dtype if self.dtype.kind == "c" else float
        return self._mapped(lambda values: np.asarray(values, wide) / other)

    def multiply(self, other):
        if is_scalar(other):  # SciPy's dtype follows that of a Python number too
            return self._mapped(lambda values: values * other)
        (values, rows, columns), width = self._triple(), self.shape[1]
        if not is_sparse(other):
            other = dense(other)
            if np.broadcast_shapes(other.shape, self.shape) != self.shape:
                raise rt.Refused("this sparse matrix would be broadcast.", "Use .toarray().")
            factors = np.broadcast_to(other, self.shape)[rows, columns]
            return Sparse(
                self._times(values, factors), rows, columns, self.shape, self._is_array, "coo"
            )
        other = entries(other)
        if self.shape != other.shape:
            raise ValueError("sparse matrices with differentiated entries must have one shape")
        factors, their_rows, their_columns = other._triple()
        i, j = EQUAL_PAIRS(rows * width + columns, their_rows * width + their_columns)
        return self._like(
            self._times(values[i], factors[j], other), rows[i], columns[i], self.shape
        )

    def __mul__(self, other):
        return self.multiply(other) if self._is_array or is_scalar(other) else self @ other

    def __rmul__(self, other):
        return self.multiply(other) if self._is_array or is_scalar(other) else other @ self

    def __matmul__(self, other):
        values, rows, columns = self._triple()
        if form(other) == "np.matrix":
            return DenseMatrix(self @ other.A)
        other = entries(other) if is_sparse(other) else np.asarray(other)
        if other.shape[0] != self.shape[1]:
            raise ValueError("dimension mismatch")
        if not is_sparse(other):
            if other.ndim > 2:
                raise ValueError("a sparse matrix multiplies a vector or a matrix")
            return totals(self._times(values, other[columns].T).T, rows, self.shape[0])
        factors, their_rows, their_columns = other._triple()
        i, j = EQUAL_PAIRS(columns, their_rows)
        shape = self.shape[0], other.shape[1]
        return self._like(
            self._times(values[i], factors[j], other), rows[i], their_columns[j], shape
        )._merged()

    def __rmatmul__(self, other):
        return (self.T @ (other if form(other) == "np.matrix" else np.asarray(other)).T).T

    def dot(self, other):
        return self.multiply(other) if is_scalar(other) else self @ other

    def power(self, n):
        if n == 0:
            raise NotImplementedError("zero power is not supported")
        if n > 0 or self._stored or self._format == "dia":
            return self._merged()._mapped(lambda values: values**n)
        # SciPy has no entry where these are zero.
        return self._merged()._mapped(lambda v: np.where(v == 0, 0, np.where(v == 0, 1, v) ** n))

    def __pow__(self, n):
        if self._is_array:
            return self.power(n)
        if static(n) < 1:
            unsupported("this power of a sparse matrix is not supported.", "Write the product.")
        return self.copy() if static(n) == 1 else self ** (static(n) - 1) @ self

    __abs__, sqrt = _keeping_zeros(np.abs), _keeping_zeros(np.sqrt)
    tanh, sin = _keeping_zeros(np.tanh), _keeping_zeros(np.sin)
    expm1, log1p = _keeping_zeros(np.expm1), _keeping_zeros(np.log1p)

    def __getitem__(self, key):
        return indexing.get(self, key)

    def getrow(self, i):
        return self[[i], :]

    def getcol(self, j):
        return self[:, [j]]

    def __setitem__(self, key, value):
        indexing.put(self, key, value)

    def setdiag(self, values, k=0):
        values, (n, m) = np.asarray(values), self.shape
        length = min(n + min(k, 0), m - max(k, 0))
        steps = np.arange(min(length, len(values)) if values.ndim else length)
        self[steps - min(k, 0), steps + max(k, 0)] = values[: len(steps)] if values.ndim else values

    def _element(self, i, j):
        return np.sum(self._values[np.flatnonzero((self._rows == i) & (self._columns == j))])

    def _elements(self, i, j):
        width = self.shape[1]
        wanted, found = EQUAL_PAIRS(i * width + j, self._rows * width + self._columns)
        return totals(self._values[found], wanted, len(i))

    def _block(self, i, j):
        """The entries where some rows and columns cross, and their places in that block."""
        rows, in_rows = EQUAL_PAIRS(i, self._rows)
        columns, in_both = EQUAL_PAIRS(j, self._columns[in_rows])
        return self._values[in_rows[in_both]], rows[in_both], columns

    def _keep(self, wanted):
        kept = np.flatnonzero(wanted)
        self._values, self._rows, self._columns = [part[kept] for part in self._triple()]
        self._stored = False

    def _clear(self, i, j):
        cleared = np.isin(self._rows, i) & np.isin(self._columns, j)
        self._values[np.flatnonzero(cleared)] = 0
        self._keep(~cleared)

    def _put_element(self, i, j, value):
        self._put(np.full(1, i), np.full(1, j), np.reshape(value, 1))

    def _put(self, i, j, values):
        """Entries that exist are written in place, since a transpose may share them."""
        places, i, j = MERGE(i, j)
        last, width = np.zeros(len(i), self.dtype), self.shape[1]
        last[places] = values
        wanted, found = EQUAL_PAIRS(i * width + j, self._rows * width + self._columns)
        slots = np.full(len(i), -1)
        slots[wanted] = found
        old, new = np.flatnonzero(slots >= 0), np.flatnonzero(slots < 0)
        self._values[found] = 0
        self._values[slots[old]] = last[old]
        self._stored = False
        if len(new):
            pairs = zip(self._triple(), (last[new], i[new], j[new]))
            self._values, self._rows, self._columns = [np.concatenate(pair) for pair in pairs]


class Filled(Sparse):
    """A LIL or DOK matrix, in which an element is read or written in constant time."""

    def __init__(self, merged):
        self.shape, self._is_array, self._format = merged.shape, merged._is_array, merged._format
        self._stored, self._dtype = False, merged.dtype
        self._fill(merged)

    def _fill(self, merged):
        values, rows, columns = merged._triple()
        self._slots = NEW_SLOTS(rows, columns)
        self._held = list(np.concatenate([np.zeros(1, self._dtype), values]))

    def _become(self, other):
        self._fill(other.astype(self._dtype)._merged())

    dtype = property(lambda self: self._dtype)

    def _triple(self):
        return np.array(self._held)[1:], *SLOT_POSITIONS(self._slots)

    def copy(self):
        return Filled(self)

    def __imul__(self, factor):
        self._become(self * factor)
        return self

    def _element(self, i, j):
        return self._held[SLOT(self._slots, i, j)]

    def _elements(self, i, j):
        return np.array([self._element(i[k], j[k]) for k in range(len(i))], self._dtype)

    def _block(self, i, j):
        slots, rows, columns = BLOCK_SLOTS(self._slots, i, j)
        return np.array([self._held[slot] for slot in slots], self._dtype), rows, columns

    def _clear(self, i, j):
        for slot in BLOCK_SLOTS(self._slots, i, j)[0]:
            self._held[slot] = self._dtype.type(0)

    def _put_element(self, i, j, value):
        slot, value = SLOT(self._slots, i, j, claim=True), self._dtype.type(value)
        if slot == len(self._held):
            self._held.append(value)
        else:
            self._held[slot] = value

    def _put(self, i, j, values):
        for k in range(len(i)):
            self._put_element(i[k], j[k], values[k])


DEFERRED[Sparse] = DEFERRED[Filled] = MATRIX
