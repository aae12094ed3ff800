"""Run one transform on one program, judge it against the oracle, and shrink a failure."""

from __future__ import annotations

import re
import sys
import traceback
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .oracle import Case, solve, unpack
from .program import WEIGHTS

ALL = (0, 1, 2)


class Wrong(Exception):
    pass


@dataclass(frozen=True)
class Outcome:
    status: str  # ok, refused, crashed or wrong
    kind: str = ""  # equal for failures that probably have one cause
    detail: str = ""


def expect(what, got, expected, tolerance=1e-8):
    if isinstance(expected, tuple):
        if not isinstance(got, tuple) or len(got) != len(expected):
            raise Wrong(what, f"expected a tuple of {len(expected)}, got {got!r}")
        for name, a, b in zip("xws", got, expected, strict=True):
            expect(f"{what} ({name})", a, b, tolerance)
        return
    got, expected = np.asarray(got), np.asarray(expected)
    if (got.shape, got.dtype) != (expected.shape, expected.dtype):
        raise Wrong(what, f"expected {expected.dtype}{expected.shape}, got {got.dtype}{got.shape}")
    if not abs(got - expected).max() <= tolerance * (1 + abs(expected).max()):
        raise Wrong(what, f"expected\n{expected}\ngot\n{got}")


def stack(rows):
    return tuple(map(np.stack, zip(*rows, strict=True)))


def batch(case, rows=None):
    columns = stack(rows or [unpack(example.flat) for example in case.examples])
    pairs = zip(columns, case.program.in_axes, strict=True)
    return tuple(column if axis == 0 else column[0] for column, axis in pairs)


def check_gradient(function, examples):
    for example in examples:
        args = unpack(example.flat)
        expect("gradient", function(*args), unpack(example.gradient))
        expect("arguments afterwards", args, unpack(example.flat), 0)


def grad(tp, module, case):
    check_gradient(tp.grad(module.f, ALL), case.examples)


def jit_grad(tp, module, case):
    check_gradient(tp.jit(tp.grad(module.f, ALL)), case.examples)


def jvp(tp, module, case):
    for example in case.examples:
        args, tangents = unpack(example.flat), unpack(case.direction)
        value, slope = tp.jvp(module.f, args, tangents)
        expect("value", value, example.value)
        expect("tangent", slope, example.gradient @ case.direction)
        expect("arguments afterwards", args, unpack(example.flat), 0)
        expect("tangents afterwards", tangents, unpack(case.direction), 0)


def hvp(tp, module, case):
    args = unpack(case.examples[0].flat)
    got = tp.hvp(module.f, ALL)(*args, unpack(case.direction))
    expect("product", got, unpack(case.curvature), 1e-6)  # the oracle takes differences
    expect("arguments afterwards", args, unpack(case.examples[0].flat), 0)


def jit(tp, module, case):
    function = tp.jit(module.f)
    for example in case.examples:
        args = unpack(example.flat)
        expect("value", function(*args), example.value)
        expect("arguments afterwards", args, example.after)


def vmap(tp, module, case):
    args = batch(case)
    values = tp.vmap(module.f, case.program.in_axes)(*args)
    expect("values", values, [example.value for example in case.examples])
    expect("arguments afterwards", args, batch(case, [example.after for example in case.examples]))


def vmap_grad(tp, module, case):
    args = batch(case)
    got = tp.vmap(tp.grad(module.f, ALL), case.program.in_axes)(*args)
    expect("gradients", got, stack([unpack(example.gradient) for example in case.examples]))
    expect("arguments afterwards", args, batch(case), 0)


def grad_vmap(tp, module, case):
    args = batch(case)
    columns = stack([unpack(k * e.gradient) for k, e in zip(WEIGHTS, case.examples, strict=True)])
    pairs = zip(columns, case.program.in_axes, strict=True)
    expected = tuple(column if axis == 0 else column.sum(axis=0) for column, axis in pairs)
    expect("gradient", tp.grad(module.batch_loss, ALL)(*args), expected)
    expect("arguments afterwards", args, batch(case), 0)


MODES = {f.__name__: f for f in (grad, jvp, hvp, vmap, vmap_grad, grad_vmap, jit, jit_grad)}


def gist(error: Exception) -> str:
    """The first line of a message, less the places, names and numbers of one program."""
    line = str(error).partition("\n")[0]
    return re.sub(r"\S*\.py:\d+(, in \S+)?:? *|`[^`]*`|'[^']*'|\d+", "", line)[:100]


def check(tp, case: Case, mode: str, folder: Path) -> Outcome:
    module = case.program.load(folder, tp)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "jit could not compile")
            MODES[mode](tp, module, case)
    except Wrong as error:
        return Outcome("wrong", error.args[0].partition(" (")[0], ": ".join(error.args))
    except tp.TranspileError as error:
        return Outcome("refused", gist(error), str(error))
    except Exception as error:
        kind = f"{type(error).__name__}: {gist(error)}"
        return Outcome("crashed", kind, traceback.format_exc(limit=-6))
    finally:
        del sys.modules[module.__name__]
    return Outcome("ok")


def shrink(tp, case: Case, mode: str, folder: Path, outcome: Outcome) -> tuple[Case, Outcome]:
    return minimize(case, outcome, solve, lambda smaller: check(tp, smaller, mode, folder))


def minimize(case, outcome: Outcome, solve, judge):
    """Delete statements until no single deletion leaves a program that fails in the same way."""
    position, tried = 0, 0
    while tried < len(candidates := list(case.program.smaller())):
        position %= len(candidates)
        try:
            smaller = solve(candidates[position])
        except Exception:  # the deletion broke the program itself
            found = Outcome("ok")
        else:
            found = judge(smaller)
        if (found.status, found.kind) == (outcome.status, outcome.kind):
            case, outcome, tried = smaller, found, 0
        else:
            position, tried = position + 1, tried + 1
    return case, outcome
