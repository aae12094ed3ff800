"""Whether a loop's first test and its later ones can be printed as one `while` condition."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from transpile.backend.python.schedule import Schedule
from transpile.ir import Operand, Var, array_type, control
from transpile.ir.control import Loop
from transpile.ir.nodes import frozen
from transpile.ops.elementwise import CAST, TO_PYTHON
from transpile.ops.shapes import COPY


class _Number(NamedTuple):
    """It equals another of the same value, as the `0` of a test does a variable's `0.0`."""

    value: object


def tests_alike(loop: Loop, schedule: Schedule) -> bool:
    """Whether the test that ends an iteration, made on the initial state, is the first test."""
    pairs = zip(loop.updated, loop.initial, strict=True)
    initial = {v: x for v, x in pairs if type(v) is Var and v not in schedule.folded}
    return _meaning(loop.go_on, schedule, initial) == _meaning(loop.go, schedule, {})


def _meaning(x: Operand, schedule: Schedule, given: Mapping[Var, Operand]) -> Hashable:
    """Equal for expressions that are equal once their arithmetic on constants is done."""
    if isinstance(x, tuple | list):
        return tuple(_meaning(part, schedule, given) for part in x)
    if type(x) is slice:
        return slice, _meaning((x.start, x.stop, x.step), schedule, given)
    if type(x) is not Var:
        return _Number(x) if isinstance(x, int | float | np.int64 | np.bool_) else frozen(x)
    if x in given:
        return _meaning(given[x], schedule, {})
    node = schedule.definers.get(x)
    if node and node.op in (COPY, CAST, TO_PYTHON):
        if array_type(x).has(array_type(node.args[0]).dtype):
            return _meaning(node.args[0], schedule, given)
    if node is None or x not in schedule.folded or node.op.effect:
        return x
    args = [_meaning(arg, schedule, given) for arg in node.args]
    numbers = [arg.value for arg in args if type(arg) is _Number]
    sides = [_meaning(block.results[0], schedule, given) for block in node.blocks]
    if node.op is control.COND and numbers:
        return sides[0 if numbers[0] else 1]
    if node.op.elementwise and node.op.function and len(numbers) == len(args):
        try:
            with np.errstate(all="raise"):
                return _Number(node.op(*numbers))
        except (ArithmeticError, TypeError, ValueError):
            return x
    return node.op, *args, _meaning(tuple(node.kwargs.items()), schedule, given), *sides
