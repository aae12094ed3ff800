"""`einsum` on the device. CuPy plans each call anew, which often takes longer than the product."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import cupy as cp


class _Plan(NamedTuple):
    """A contraction as one stack of matrix products."""

    left_axes: list[int]
    left_shape: list[int]
    right_axes: list[int]
    right_shape: list[int]
    shape: list[int]
    axes: list[int]


@functools.lru_cache(maxsize=1024)
def _plan(spec: str, left_shape: tuple[int, ...], right_shape: tuple[int, ...]) -> _Plan | None:
    """`None` if the contraction also takes a diagonal, sums one operand alone, or broadcasts."""
    terms, arrow, out = spec.partition("->")
    left, _, right = terms.partition(",")
    labels = left + right + out
    if not arrow or not labels.isalpha() or any(labels.count(c) < 2 for c in labels):
        return None
    sizes = dict(zip(left + right, left_shape + right_shape))
    for term, shape in (left, left_shape), (right, right_shape):
        if len(set(term)) < len(term) or tuple(map(sizes.get, term)) != shape or 0 in shape:
            return None
    stack = [c for c in out if c in left and c in right]
    rows, columns = [c for c in out if c not in right], [c for c in out if c not in left]
    summed = [c for c in left if c not in out]
    if not summed or not rows or not columns:
        return None

    def merged(*groups: list[str]) -> list[int]:
        return [math.prod(sizes[c] for c in group) for group in groups if group]

    made = stack + rows + columns
    return _Plan(
        [left.index(c) for c in stack + rows + summed],
        merged(stack, rows, summed),
        [right.index(c) for c in stack + summed + columns],
        merged(stack, summed, columns),
        [sizes[c] for c in made],
        [made.index(c) for c in out],
    )


def einsum(spec: str, *operands: Any, **options: Any) -> Any:
    arrays = [cp.asarray(x) for x in operands]
    is_pair = len(arrays) == 2 and set(options) <= {"optimize"}
    plan = _plan(spec, *(x.shape for x in arrays)) if is_pair else None
    if plan is None:
        return cp.einsum(spec, *arrays, **options)
    left = arrays[0].transpose(plan.left_axes).reshape(plan.left_shape)
    right = arrays[1].transpose(plan.right_axes).reshape(plan.right_shape)
    return (left @ right).reshape(plan.shape).transpose(plan.axes)
