"""Fourier transforms of several signals at once, one in each lane of the vector registers.

This is Stockham's algorithm, in float64. A real signal is read as a complex one of half its length.
A *row* holds the signals' elements in turn, each as a vector of real parts and one of imaginary.
"""

from __future__ import annotations

import math

import numpy as np

from transpile_runtime.native import workspace as host
from transpile_runtime.native.arithmetic import cos, sin, sqrt
from transpile_runtime.native.primitives import (
    Outlined,
    real_dtype,
    stack,
    truncated_quotient,
    vector_dtype,
    viewed,
    where,
)
from transpile_runtime.native.requests import send
from transpile_runtime.native.values import Value

LONGEST_ALONE = 512  # elements of a single signal, which leaves the other lanes idle
LARGEST_FACTOR = 13  # of a length
RUN = 32  # roots that come from one sine and cosine


def _suits(n: Value, signals: Value, is_real: Value) -> Value:
    """Whether these are faster here than in NumPy. Long rows would not stay in the cache."""
    rest, factor = where(n <= host.LONGEST_SIGNAL, n, 0), 2
    while rest > 1 and factor <= LARGEST_FACTOR:
        part = truncated_quotient(rest, factor)
        rest, factor = where(part * factor == rest, part, rest), factor + (part * factor != rest)
    has_halves = not is_real or (n & 1) == 0
    return rest == 1 and has_halves and signals > (n > LONGEST_ALONE)


def roots(table: Value) -> None:
    """Fill a table of `n` complex numbers with `exp(-2j * pi * k / n)`."""
    _fill_roots(table[0] + 0, table[2][0])


@Outlined
def _fill_roots(table: Value, n: Value) -> None:
    for k in range(n):
        if k < RUN or (k & (RUN - 1)) == 0:
            angle = -2 * math.pi * where(2 * k > n, k - n, k) / n
            table[k] = complex(cos(angle), sin(angle))
        else:
            table[k] = table[k & -RUN] * table[k & (RUN - 1)]


def fourier(
    work: Value,
    source: Value,
    n: Value,
    sign: int,
    norm: int,
    table: Value,
    room: Value,
    out: Value,
) -> None:
    """Transform along the middle of three axes, which is first cut or padded to fit `n`.

    Each array is dense, and given as (pointer, offset, shape, strides). `sign` is -1 for an
    inverse, `norm` counts in `NORMS`, `table` holds the `roots`, and `room` two rows.
    """
    arrays = source[0] + 0, out[0] + 0, viewed(table[0], np.float64), room[0] + 0
    _by_length(work, arrays, source[2], out[2][1], n, sign, norm)


@Outlined
def _by_length(
    work: Value, arrays: Value, shape: Value, made: Value, n: Value, sign: Value, norm: Value
) -> None:
    (given, result, unit, room), (outer, length, inner) = arrays, shape
    source = given, 0, shape, (length * inner, inner, 1)
    out = result, 0, (outer, made, inner), (made * inner, inner, 1)
    if _suits(n, outer * inner, given.dtype != result.dtype):
        scale = where(norm == 1, 1 / sqrt(n), where(norm == 1 + sign, 1 / n, 1.0))
        reals = _as_reals(source), _as_reals(out)
        _each_group(reals[0], reals[1], outer * inner, inner, unit, n, room, sign, scale)
    else:
        send(work, host.TRANSFORM, 0, (source, out, n, sign, norm))


def _as_reals(array: Value) -> Value:
    """A pointer, the number of floats in an element, and that in a signal."""
    dtype = array[0].dtype
    width = where(dtype.kind == "c", 2, 1)
    return viewed(array[0], real_dtype(dtype)), width, width * array[2][1]


@Outlined
def _each_group(
    source: Value,
    target: Value,
    signals: Value,
    inner: Value,
    unit: Value,
    n: Value,
    room: Value,
    sign: Value,
    scale: Value,
) -> None:
    vector = vector_dtype(np.float64)
    lanes, from_real, to_real = vector.shape[0], source[1] == 1, target[1] == 1
    length = where(from_real or to_real, n >> 1, n)
    needed, factor = 2 * (length + to_real), where(from_real, scale / 2, scale)
    reads, writes = stack(lanes, np.int64), stack(lanes, np.int64)
    for first in range(0, signals, lanes):
        for lane in range(lanes):
            signal = min(first + lane, signals - 1)  # spare lanes repeat the last
            block = truncated_quotient(signal, inner)
            reads[lane] = block * source[2] * inner + (signal - block * inner) * source[1]
            writes[lane] = block * target[2] * inner + (signal - block * inner) * target[1]
        row = viewed(room, vector)
        spare = row + 2 * (length + 1)
        _gather(row, needed, source, reads, inner, sign)
        if to_real:
            row[1], row[n + 1] = 0, 0
            _untangle(row, spare, unit, length)
            row, spare = spare, row
        rest, step = length, 1
        while rest > 1:
            radix = where((rest & 3) == 0, 4, 2)
            while truncated_quotient(rest, radix) * radix != rest:
                radix += 1
            rest = truncated_quotient(rest, radix)
            _pass(row, spare, unit, n, radix, rest, step)
            row, spare, step = spare, row, step * radix
        if from_real:
            row[n], row[n + 1] = row[0], row[1]
            _untangle(row, spare, unit, length)
            row = spare
            row[1], row[n + 1] = 0, 0
        _scatter(row, target, writes, inner, factor, factor * sign)


def _gather(
    row: Value, needed: Value, source: Value, starts: Value, inner: Value, sign: Value
) -> None:
    lanes, cells = row.dtype.shape[0], viewed(row, np.float64)
    given, gap = min(source[2], needed), where(source[1] == 1, inner, 1)
    for k in range(given >> 1):
        for lane in range(lanes):
            element = source[0] + (starts[lane] + 2 * k * inner)
            cells[2 * k * lanes + lane] = element[0]
            cells[(2 * k + 1) * lanes + lane] = sign * np.float64(element[gap])
    if given < needed:
        for k in range(given, needed):
            row[k] = 0
        for lane in range(lanes * (given & 1)):
            cells[(given - 1) * lanes + lane] = source[0][starts[lane] + (given - 1) * inner]


def _scatter(
    row: Value, target: Value, starts: Value, inner: Value, for_real: Value, for_imag: Value
) -> None:
    lanes, cells = row.dtype.shape[0], viewed(row, np.float64)
    gap = where(target[1] == 1, inner, 1)
    for k in range(target[2] >> 1):
        for lane in range(lanes):
            element = target[0] + (starts[lane] + 2 * k * inner)
            element[0] = for_real * cells[2 * k * lanes + lane]
            element[gap] = for_imag * cells[(2 * k + 1) * lanes + lane]


def _get(row: Value, k: Value) -> Value:
    return row[2 * k], row[2 * k + 1]


def _put(row: Value, k: Value, z: Value) -> None:
    row[2 * k], row[2 * k + 1] = z


def _plus(a: Value, b: Value) -> Value:
    return a[0] + b[0], a[1] + b[1]


def _minus(a: Value, b: Value) -> Value:
    return a[0] - b[0], a[1] - b[1]


def _times(a: Value, b: Value) -> Value:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


@Outlined
def _untangle(x: Value, y: Value, unit: Value, half: Value) -> None:
    """Between the spectrum of a real signal, and that of its elements read as complex pairs."""
    for k in range(half + 1):
        a, b = _get(x, k), _get(x, half - k)
        odd = _times((a[1] + b[1], b[0] - a[0]), _get(unit, k))
        _put(y, k, _plus((a[0] + b[0], a[1] - b[1]), odd))


def _pass(
    x: Value, y: Value, unit: Value, n: Value, radix: Value, rest: Value, step: Value
) -> None:
    """Split each of `step` interleaved transforms into `radix` of length `rest`."""
    apart, turn = rest * step, truncated_quotient(n, rest * radix)
    for j in range(rest):
        reading, writing = x + 2 * j * step, y + 2 * j * step * radix
        if radix == 4:
            _by_fours(reading, writing, apart, step, unit, j * turn)
        elif radix == 2:
            root = _get(unit, j * turn)
            for q in range(step):
                a, b = _get(reading, q), _get(reading, q + apart)
                _put(writing, q, _plus(a, b))
                _put(writing, q + step, _times(_minus(a, b), root))
        else:
            for t in range(radix):
                for q in range(step):
                    angle = t * j * turn
                    total = _times(_get(reading, q), _get(unit, angle))
                    for r in range(1, radix):
                        angle += t * rest * turn
                        angle -= where(angle >= n, n, 0)
                        term = _times(_get(reading, q + r * apart), _get(unit, angle))
                        total = _plus(total, term)
                    _put(writing, q + t * step, total)


def _by_fours(x: Value, y: Value, apart: Value, step: Value, unit: Value, angle: Value) -> None:
    once, twice, thrice = _get(unit, angle), _get(unit, 2 * angle), _get(unit, 3 * angle)
    for q in range(step):
        a, b = _get(x, q), _get(x, q + apart)
        c, d = _get(x, q + 2 * apart), _get(x, q + 3 * apart)
        evens, odds, change = _plus(a, c), _plus(b, d), _minus(a, c)
        turned = b[1] - d[1], d[0] - b[0]
        _put(y, q, _plus(evens, odds))
        _put(y, q + step, _times(_plus(change, turned), once))
        _put(y, q + 2 * step, _times(_minus(evens, odds), twice))
        _put(y, q + 3 * step, _times(_minus(change, turned), thrice))
