"""What the code for a sparse Jacobian calls. Patterns and their colours are remembered here."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from transpile_runtime.ragged import Ragged
from transpile_runtime.sparsity.colouring import Compression, compress, compress_symmetric

REMEMBERED = 4  # patterns of one function, and colourings in all
_Entries = list[tuple[Any, Compression]]  # (key, what was found for it), the latest first
_found: dict[int, _Entries] = {}  # by the `id` of the code that finds them, while that lives
_coloured: _Entries = []


def _kept(key: Any) -> Any:
    if isinstance(key, list | tuple):
        return [_kept(part) for part in key]
    return key.copy() if isinstance(key, np.ndarray) else key


def _same(kept: Any, key: Any) -> bool:
    if isinstance(key, list | tuple):
        return len(kept) == len(key) and all(map(_same, kept, key))
    return np.array_equal(kept, key) if isinstance(key, np.ndarray) else bool(kept == key)


def _remembered(entries: _Entries, key: Any, make: Callable[[], Compression]) -> Compression:
    known = tuple(entries)  # another thread may change the list
    entry = next((e for e in known if _same(e[0], key)), None) or (_kept(key), make())
    entries[:] = [entry, *(other for other in known if other is not entry)][:REMEMBERED]
    return entry[1]


def _structure(value: Any) -> Any:
    """What a pattern may depend on directly: integers, and the shapes of other arrays."""
    if isinstance(value, Ragged):
        return [value.lengths, _structure(value.data)]
    if isinstance(value, list):
        return [_structure(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return value if value.dtype.kind in "biu" else value.shape
    return value if isinstance(value, int) else None


def as_pattern(matrix: Any) -> Any:
    """The entries that a sparse matrix stores, or those of a dense one that are not zero."""
    from scipy import sparse

    if not sparse.issparse(matrix):
        dense = np.asarray(matrix)
        if dense.dtype.kind not in "biufc" or dense.ndim == 0:
            raise TypeError(f"sparse must be True, False or a matrix, not {matrix!r:.80}")
        matrix = dense != 0
    if matrix.ndim != 2:
        raise ValueError(f"a pattern must be a matrix, but this has shape {matrix.shape}")
    given = sparse.csr_array(matrix)
    if not given.has_canonical_format:
        given = given.copy()
        given.sum_duplicates()
    parts = np.ones(given.nnz, bool), given.indices[: given.nnz].copy(), given.indptr.copy()
    return sparse.csr_array(parts, given.shape)


def _colouring(pattern: Any, mode: str) -> Compression:
    def make() -> Compression:
        if mode == "symmetric" and not (pattern != pattern.T).nnz:
            return compress_symmetric(pattern)
        return compress(pattern, forward=mode != "rows", backward=mode in ("rows", "either"))

    return _remembered(_coloured, (mode, pattern.shape, pattern.indptr, pattern.indices), make)


def coloured(pattern: Any, shape: tuple[int, int], mode: str) -> Compression:
    """For a pattern of the user's. `mode` is "columns", "rows", "either" or "symmetric"."""
    pattern = as_pattern(pattern)
    if pattern.shape != shape:
        raise ValueError(f"the pattern has shape {pattern.shape}, but the Jacobian has {shape}")
    return _colouring(pattern, mode)


def found_and_coloured(
    find: Any, args: tuple[Any, ...], path: tuple[Any, ...], mode: str
) -> Compression:
    """For the pattern `find(*args)`, unless an earlier call has had the same one.

    That depends on the structure of `args`, and on `path`: what their values decide.
    """

    def make() -> Compression:
        pattern = find(*args)
        if mode == "symmetric":  # an entry is zero if its mirror image is
            pattern = pattern.multiply(pattern.T)
        return _colouring(as_pattern(pattern), mode)

    site = id(find.__code__)
    if site not in _found:
        _found[site] = []
        weakref.finalize(find.__code__, _found.pop, site, None).atexit = False
    return _remembered(_found[site], ([*map(_structure, args)], path), make)


def csr(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, shape: tuple[int, int]) -> Any:
    """A matrix that shares no memory with the remembered pattern."""
    from scipy.sparse import csr_array

    return csr_array((data, indices.copy(), indptr.copy()), shape)


def probe(size: int) -> np.ndarray:
    """A fixed vector whose elements have no simple relation."""
    return np.random.default_rng(size).uniform(1, 2, size)


def check_pattern(matrix: Any, product: np.ndarray, by_rows: bool) -> None:
    """Raise unless `product` is the matrix times `probe`, or if `by_rows` the other way round."""
    matrix = matrix.T if by_rows else matrix
    vector, precision = probe(matrix.shape[1]), np.finfo(product.dtype).eps
    with np.errstate(all="ignore"):
        expected, scale = matrix @ vector, abs(matrix) @ vector
        largest = scale[np.isfinite(scale)].max(initial=0)
        wrong = abs(product - expected) > precision**0.6 * scale + 100 * precision * largest
    if wrong.any():
        line = "column" if by_rows else "row"
        raise ValueError(
            f"the pattern misses an entry of the Jacobian in {line} {np.argmax(wrong)}. "
            "Add it, or pass sparse=True to have the pattern found."
        )
