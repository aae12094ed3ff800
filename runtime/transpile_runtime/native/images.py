"""Correlations of dense matrices, each given as (pointer, offset, shape, strides)."""

from __future__ import annotations

from transpile_runtime.native.arithmetic import times
from transpile_runtime.native.primitives import Outlined, accumulate, stack, vector_dtype, viewed
from transpile_runtime.native.values import Value

TILE = 4  # vectors that are summed at once


def correlate(a: Value, kernel: Value, skip_zeros: Value, out: Value) -> None:
    """Wherever a small kernel fits. With `skip_zeros`, these leave a NaN out."""
    _correlate(_dense(a), _dense(kernel), skip_zeros, _dense(out))


def window_sums(a: Value, kernel: Value, out: Value) -> None:
    """The same for a kernel that fits in only a few places. Its zeros leave a NaN out."""
    _window_sums(_dense(a), _dense(kernel), _dense(out))


def _dense(matrix: Value) -> Value:
    pointer, offset, (rows, columns), _ = matrix
    return pointer + offset, rows, columns


@Outlined
def _correlate(image: Value, taps: Value, skip_zeros: Value, result: Value) -> None:
    """With sums in vector registers. The last tile of a row overlaps the one before."""
    (a, _, width), (kernel, tall, wide), (out, rows, columns) = image, taps, result
    vector = vector_dtype(out.dtype)
    span, sums = TILE * vector.shape[0], stack(TILE, vector)
    if columns < span:
        _by_elements(image, taps, skip_zeros, result)
        return
    for i in range(rows):
        for start in range(0, columns, span):
            j = min(start, columns - span)
            for t in range(TILE):
                sums[t] = 0
            for p in range(tall):
                for q in range(wide):
                    weight = kernel[p * wide + q]
                    if weight != 0 or not skip_zeros:
                        for t in range(TILE):
                            sums[t] += weight * viewed(a + ((i + p) * width + j + q), vector)[t]
            for t in range(TILE):
                viewed(out + (i * columns + j), vector)[t] = sums[t]


def _by_elements(image: Value, taps: Value, skip_zeros: Value, result: Value) -> None:
    (a, _, width), (kernel, tall, wide), (out, rows, columns) = image, taps, result
    for i in range(rows):
        for j in range(columns):
            total = out.dtype.type(0)
            for p in range(tall):
                for q in range(wide):
                    weight = kernel[p * wide + q]
                    if weight != 0 or not skip_zeros:
                        total += weight * a[(i + p) * width + j + q]
            out[i * columns + j] = total


@Outlined
def _window_sums(image: Value, taps: Value, result: Value) -> None:
    (a, _, width), (kernel, tall, wide), (out, rows, columns) = image, taps, result
    for i in range(rows):
        for j in range(columns):
            total = out.dtype.type(0)
            for p in range(tall):
                for q in range(wide):
                    term = times(kernel[p * wide + q], a[(i + p) * width + j + q])
                    total = accumulate(total, term)
            out[i * columns + j] = total
