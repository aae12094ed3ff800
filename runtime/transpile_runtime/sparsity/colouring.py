"""Grouping the columns and rows of a sparse matrix, so that one product gives a whole group."""

from __future__ import annotations

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

ROW_COST = 1.25  # of a backward pass, in forward passes
NONE = -1  # the colour of a column or a row that no product needs


class Compression(NamedTuple):
    """How to get a matrix from its products with the sums of the unit vectors of each colour.

    The entries are at `places` in those products, end to end: the columns' and then the rows'.
    """

    column_colours: np.ndarray
    column_count: int
    row_colours: np.ndarray
    row_count: int
    places: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray


def _lowest_unset(bits: int) -> int:
    return (~bits & (bits + 1)).bit_length() - 1


def _greedy(pattern: Any, order: np.ndarray, symmetric: bool) -> np.ndarray:
    """Give each column the first colour that none of its rows has met.

    In a symmetric matrix, a row of colour c need only tell the colours up to c apart. Its other
    entries are read from their mirror images. This is the direct method of Powell and Toint.
    """
    rows, bounds = pattern.indices.tolist(), list(pairwise(pattern.indptr.tolist()))
    met, matters = [0] * pattern.shape[0], [-1] * pattern.shape[0]  # sets of colours, as bits
    colours = [NONE] * pattern.shape[1]
    for column in order.tolist():
        own, taken = rows[slice(*bounds[column])], 0
        for row in own:
            taken |= met[row] & matters[row]
        if own:
            colours[column] = colour = _lowest_unset(taken)
            for row in own:
                met[row] |= 1 << colour
            if symmetric:
                matters[column] = (2 << colour) - 1
    return np.array(colours, np.intp)


def _count(colours: np.ndarray) -> int:
    return int(colours.max(initial=NONE)) + 1


def _colours(pattern: Any, symmetric: bool = False) -> np.ndarray:
    """Colours for the columns, in the better of two orders: as they are, or the fullest first."""
    pattern = pattern.tocsc()
    lengths = np.diff(pattern.indptr)
    natural = _greedy(pattern, np.arange(len(lengths)), symmetric)
    fewest = 2 if symmetric else np.bincount(pattern.indices).max(initial=0)
    if _count(natural) <= fewest:
        return natural
    return min(
        natural, _greedy(pattern, np.argsort(-lengths, kind="stable"), symmetric), key=_count
    )


def _only(pattern: Any, chosen: np.ndarray) -> Any:
    """The pattern with just the chosen rows filled."""
    lengths = np.diff(pattern.indptr)
    indices = pattern.indices[np.repeat(chosen, lengths)]
    indptr = np.concatenate([[0], np.cumsum(lengths * chosen)])
    return type(pattern)((np.ones(len(indices), bool), indices, indptr), pattern.shape)


def _backward_rows(pattern: Any) -> list[tuple[float, np.ndarray]]:
    """Choices of the rows to get in reverse mode, each with a cost that it cannot be under.

    They are none, all, or the few full ones that would give every column a colour of its own.
    """
    lengths = np.diff(pattern.indptr)
    ordered = np.pad(np.sort(lengths)[::-1], (0, 1))
    full = lengths > ordered[np.argmin(ordered + ROW_COST * np.arange(len(ordered)))]
    choices = [np.zeros(len(lengths), bool), np.ones(len(lengths), bool)]
    if full.any():
        choices.append(full)

    def least(chosen: np.ndarray) -> float:
        tallest = np.bincount(_only(pattern, chosen).indices).max(initial=0)
        return float(lengths[~chosen].max(initial=0) + ROW_COST * tallest)

    return sorted(((least(chosen), chosen) for chosen in choices), key=lambda choice: choice[0])


def _compression(
    pattern: Any, by_column: np.ndarray, by_row: np.ndarray, places: Any
) -> Compression:
    index = np.int32 if max(pattern.nnz, *pattern.shape) < 2**31 else np.int64  # as SuperLU needs
    structure = pattern.indices.astype(index), pattern.indptr.astype(index)
    return Compression(by_column, _count(by_column), by_row, _count(by_row), places, *structure)


def _rows_of(pattern: Any) -> np.ndarray:
    return np.repeat(np.arange(pattern.shape[0]), np.diff(pattern.indptr))


def compress(pattern: Any, forward: bool, backward: bool) -> Compression:
    """The cheapest way that was found, in the modes allowed. `pattern` is canonical CSR."""
    height, width = pattern.shape
    choices = (
        _backward_rows(pattern) if forward and backward else [(0.0, np.full(height, backward))]
    )
    best: tuple[float, np.ndarray, np.ndarray] | None = None
    for least, chosen in choices:
        if best is None or least < best[0]:
            by_column, by_row = (
                _colours(_only(pattern, ~chosen)),
                _colours(_only(pattern, chosen).T),
            )
            cost = _count(by_column) + ROW_COST * _count(by_row)
            best = (cost, by_column, by_row) if best is None or cost < best[0] else best
    assert best is not None
    _, by_column, by_row = best
    rows, columns = _rows_of(pattern), pattern.indices
    in_rows = _count(by_column) * height + by_row[rows] * width + columns
    places = np.where(by_row[rows] == NONE, by_column[columns] * height + rows, in_rows)
    return _compression(pattern, by_column, by_row, places)


def compress_symmetric(pattern: Any) -> Compression:
    """The same by columns alone, for a matrix that equals its transpose."""
    colours, size = _colours(pattern, symmetric=True), pattern.shape[0]
    rows, columns = _rows_of(pattern), pattern.indices
    direct, mirrored = colours[columns] * size + rows, colours[rows] * size + columns
    places = np.where(colours[columns] <= colours[rows], direct, mirrored)
    return _compression(pattern, colours, np.full(size, NONE), places)
