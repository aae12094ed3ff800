"""Products of real matrices by tiles whose sums stay in vector registers, on the team's threads.

BLAS has threads of its own, which would not find the factors in their caches. Each matrix is
given as (pointer, offset, shape, strides).
"""

from __future__ import annotations

from transpile_runtime.native import workspace as host
from transpile_runtime.native.primitives import Outlined, stack, vector_dtype, viewed, where
from transpile_runtime.native.requests import scratch
from transpile_runtime.native.sharing import chunks, shared
from transpile_runtime.native.values import Value

TILE = 4  # rows of a product, or vectors of a convolution, that are summed at once
DEPTH, WIDTH = 128, 64  # of a panel of the right factor
THREAD_BITS = 17  # in the number of multiplications that pays for a thread


def place(matrix: Value, i: Value, j: Value) -> Value:
    pointer, offset, _, (down, along) = matrix
    return pointer + (offset + i * down + j * along)


def _part(matrix: Value, i: Value, j: Value, rows: Value, columns: Value) -> Value:
    return place(matrix, i, j), 0, (rows, columns), matrix[3]


def multiply(work: Value, a: Value, b: Value, out: Value) -> None:
    """Threads share the longest axis, as in the loops around. The rows of `out` must be dense."""
    (rows, columns), inner = out[2], a[2][1]
    by_inner = inner > 2 * max(rows, columns)
    by_rows = not by_inner and 2 * rows >= columns
    by_columns = not by_inner and not by_rows
    count = where(by_inner, inner, where(by_rows, rows, columns))
    pieces = chunks(work, count >> 3, rows * inner * max(columns, 8) >> THREAD_BITS)
    if pieces == 1:
        _by_panels(a, b, out)
        return
    size = rows * columns
    sums = scratch(work, host.SPARE_SLOT, where(by_inner, pieces * size, 0), out[0].dtype)
    for chunk, start, stop in shared(work, pieces, count):
        i, m = where(by_rows, start, 0), where(by_rows, stop - start, rows)
        j, n = where(by_columns, start, 0), where(by_columns, stop - start, columns)
        k, depth = where(by_inner, start, 0), where(by_inner, stop - start, inner)
        target = _part(out, i, j, m, n)
        if by_inner:
            target = sums + chunk * size, 0, (m, n), (n, 1)
        _by_panels(_part(a, i, k, m, depth), _part(b, k, j, depth, n), target)
    for piece in range(where(by_inner, pieces, 0)):
        for row in range(rows):
            for column in range(columns):
                earlier = where(piece == 0, 0, place(out, row, 0)[column])
                place(out, row, 0)[column] = earlier + sums[piece * size + row * columns + column]


@Outlined
def _by_panels(a: Value, b: Value, out: Value) -> None:
    (rows, columns), inner = out[2], a[2][1]
    lanes, copy = vector_dtype(out[0].dtype).shape[0], stack(DEPTH * WIDTH, out[0].dtype)
    is_ready = b[3][1] == 1 and columns & (lanes - 1) == 0 and b[3][0] <= WIDTH
    for k in range(0, max(inner, 1), DEPTH):
        depth = min(DEPTH, inner - k)
        for j in range(0, columns, WIDTH):
            width = min(WIDTH, columns - j)
            panel, step = place(b, k, j), b[3][0]
            if not is_ready:
                panel, step = copy, (width + lanes - 1) & -lanes
                _pack(_part(b, k, j, depth, width), copy, step)
            for i in range(0, rows, TILE):
                left = _part(a, i, k, min(TILE, rows - i), depth)
                for c in range(0, width, 2 * lanes):
                    tile = _part(out, i, j + c, left[2][0], width - c)
                    if width - c > lanes:
                        _tile(left, panel + c, step, tile, k > 0, 2)
                    else:
                        _tile(left, panel + c, step, tile, k > 0, 1)


def _pack(b: Value, panel: Value, step: Value) -> None:
    """Copy into rows of whole vectors, which end in zeros."""
    vector, (depth, width) = vector_dtype(panel.dtype), b[2]
    for k in range(depth):
        viewed(panel + (k + 1) * step, vector)[-1] = 0
        for j in range(width):
            panel[k * step + j] = place(b, k, j)[0]


def _tile(a: Value, b: Value, step: Value, out: Value, adds: Value, vectors: int) -> None:
    vector, (rows, depth) = vector_dtype(b.dtype), a[2]
    sums, lanes = stack(TILE * vectors, vector), vector.shape[0]
    for t in range(TILE * vectors):
        sums[t] = 0
    for k in range(depth):
        for r in range(TILE):
            factor = place(a, min(r, rows - 1), k)[0]
            for c in range(vectors):
                sums[r * vectors + c] += factor * viewed(b + k * step, vector)[c]
    if rows == TILE and out[2][1] >= vectors * lanes:
        for r in range(TILE):
            for c in range(vectors):
                row = viewed(place(out, r, 0), vector)
                row[c] = where(adds, row[c], 0) + sums[r * vectors + c]
        return
    spilled = stack(TILE * vectors, vector)
    for t in range(TILE * vectors):
        spilled[t] = sums[t]
    _store_edge(viewed(spilled, b.dtype), vectors * lanes, out, adds)


@Outlined
def _store_edge(sums: Value, step: Value, out: Value, adds: Value) -> None:
    for r in range(out[2][0]):
        row = place(out, r, 0)
        for j in range(min(out[2][1], step)):
            row[j] = where(adds, row[j], 0) + sums[r * step + j]
