"""Launching CUDA kernels. Generated code calls this as `gpu`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import cupy as cp
import numpy as np
from numpy.typing import DTypeLike

from transpile_runtime.gpu.prelude import BLOCK, PARTIALS, PRELUDE

# With fused multiply-adds, two kernels could round one expression differently. The gradient of
# `max` would then find no element that equals it.
OPTIONS = ("--fmad=false",)
WARP = 32
MOST_THREADS = PARTIALS // WARP * BLOCK  # each takes several turns of a longer loop
MOST_SCRATCH = 1 << 26  # elements, for all threads of one launch
STEPS_IN_GRAPH = 12  # arrays that change places in twos, threes or fours are then back in place
FEWEST_REPLAYS = 4  # for which a graph is expected to repay its capture


class Kernel:
    """CUDA source, which CuPy compiles at its first launch and keeps in its own cache."""

    def __init__(self, name: str, source: str) -> None:
        self.name, self.source = name, PRELUDE + source
        self.compiled = cp.RawKernel(self.source, name, OPTIONS)

    def __call__(self, turns: int, *args: object, most: int = MOST_THREADS) -> None:
        """Launch a thread for each turn of the kernel's loop, within limits."""
        block = 1 if turns == 1 else BLOCK
        self.compiled((threads(min(turns, most)) // BLOCK,), (block,), args)


class RowReduction:
    """A kernel that folds terms into each output, where the terms are neighbours in memory."""

    turns = 8  # that a thread takes before more threads are used

    def __init__(self, name: str, source: str) -> None:
        self.compiled = Kernel(name, source).compiled

    def neighbours(self, outputs: int) -> int:
        """How many neighbouring threads should take neighbouring outputs."""
        return 1

    def __call__(
        self, outputs: int, terms: int, partials: Any, *args: object, most: int = MOST_THREADS
    ) -> None:
        if not outputs:
            return
        neighbours = self.neighbours(outputs)
        lanes = min(_power_of_two(terms // self.turns), BLOCK // neighbours)
        gap = BLOCK // lanes if neighbours > 1 else 1
        blocks = -(-outputs * lanes // BLOCK)
        pieces = max(min(most // (blocks * BLOCK), terms // (lanes * self.turns)), 1)
        for height, saved in [(pieces, 0), (1, pieces)] if pieces > 1 else [(1, 0)]:
            given = (lanes, gap, saved, partials, *args)
            self.compiled((blocks, height), (BLOCK,), given, shared_mem=8 * BLOCK)


class ColumnReduction(RowReduction):
    """The same where the outputs are neighbours in memory."""

    def neighbours(self, outputs: int) -> int:
        return min(_power_of_two(2 * outputs - 1), WARP)


class ExampleReduction(RowReduction):
    """The same where each term is the work of an example of `vmap`."""

    turns = 1


def _power_of_two(n: int) -> int:
    """The greatest that is at most `n`, or 1."""
    return 1 << max(n.bit_length() - 1, 0)


def partials(totals: int) -> Any:
    """Memory for the results of a reduction's blocks."""
    return cp.empty(totals * PARTIALS, np.int64)


def threads(turns: int, scratch: int = 0) -> int:
    """How many to launch, if each needs so many elements of scratch memory."""
    most = min(turns, MOST_THREADS, MOST_SCRATCH // max(scratch, 1))
    return max(-(-most // BLOCK), 1) * BLOCK


def dense(x: object, dtype: DTypeLike) -> Any:
    """An array in device memory, in C order. A number becomes an array of one element."""
    return cp.ascontiguousarray(cp.asarray(x, dtype))


def stacked(items: Sequence[object], dtype: DTypeLike) -> Any:
    """A list as one array, or `None` if it is empty or its items differ in shape."""
    if len({getattr(item, "shape", ()) for item in items}) != 1:
        return None
    if not any(isinstance(item, cp.ndarray) for item in items):
        return cp.asarray(np.array(items, dtype))
    return dense(cp.stack([cp.asarray(item, dtype) for item in items]), dtype)


def first_rows(memory: Any, count: int, row: tuple[int, ...]) -> Any:
    return memory.ravel()[: count * math.prod(row)].reshape(count, *row).copy()


_skip = Kernel(
    "skip", 'extern "C" __global__ void skip(long long* skipped, long long n) { *skipped += n; }'
)


def replayed(steps: range, skipped: Any) -> Iterator[int]:
    """The steps of a loop whose body only launches kernels, less those that a graph replays.

    Kernels add `skipped` to the counter that they are given. It is 0 but during the replays.
    """
    replays = (len(steps) - 1) // STEPS_IN_GRAPH
    if replays < FEWEST_REPLAYS or cp.cuda.get_current_stream().is_capturing():
        yield from steps
        return
    yield steps[0]  # so that each kernel is loaded before the capture
    _skip(1, skipped, 0)
    with cp.cuda.Stream(non_blocking=True) as stream:  # the default stream cannot be captured
        stream.begin_capture()
        try:
            yield from steps[1 : 1 + STEPS_IN_GRAPH]
            _skip(1, skipped, STEPS_IN_GRAPH * steps.step)
        finally:
            graph = stream.end_capture()
    for _ in range(replays):
        graph.launch()
    _skip(1, skipped, -replays * STEPS_IN_GRAPH * steps.step)
    yield from steps[1 + replays * STEPS_IN_GRAPH :]
