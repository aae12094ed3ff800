"""Inputs that share memory, so that a write to one would show in another."""

from __future__ import annotations

import types
from collections import ChainMap
from collections.abc import MappingView
from typing import NoReturn

import numpy as np

from transpile.errors import Problem, TranspileError
from transpile.frontend.outside.inputs import Inputs
from transpile.frontend.state.machine import Access
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import Cell, Escaped
from transpile.limits import LONGEST_FIXED_LIST
from transpile.ops import registry
from transpile_runtime import Ragged

# Objects that are left to Python, and through which it sees a dict or an array of the caller's.
WINDOWS = (types.MappingProxyType, ChainMap, MappingView, np.flatiter, np.nditer, memoryview)


def check_reachable(inputs: Inputs) -> None:
    """An array must be left to Python if unread code may reach it by another way."""
    m = inputs.m
    if inputs.dirty and any(isinstance(inputs.real(step), WINDOWS) for step in inputs.variables):
        m.request(Strategy.AT_ONCE.at())
    arrays = [c for c in inputs.cells if c.kind == "array"]
    followed = [c for c in arrays if type(inputs.cells[c]) is not Escaped]
    if not inputs.has_unread_writes:
        followed = [c for c in followed if c in m.written and m.accesses[Access.READ]]
    for cell in followed:
        for step in inputs.left_to_python:
            if inputs.observe(inputs.external(cell).step, "overlaps", step):
                m.request(Strategy.ESCAPE.at(cell.site))


def check_sharing(inputs: Inputs) -> None:
    """An input that is written to must not share memory with another."""
    m = inputs.m
    _check_attributes(inputs)
    for cell in [c for c in inputs.cells if c.kind != "variable" and c in m.written]:
        _check_holder(inputs, cell)
        _check_own_elements(inputs, cell)
        for other in inputs.cells:
            if Ragged in (cell.cls, other.cls) and other.kind in ("array", "list"):
                _check_ragged(inputs, cell, other)
            are_real = type(inputs.cells[other]) is type(inputs.cells[cell]) is Escaped
            if are_real and not m.tried(Strategy.COPIED, cell.site):
                continue
            if other.step == cell.step or other.kind not in (cell.kind, "items"):
                continue
            if cell.kind != "array":
                inputs.observe(cell.step, "same", other.step)  # type: ignore[arg-type]
            elif inputs.observe(cell.step, "overlaps", other.step):  # type: ignore[arg-type]
                _share_memory(inputs, cell, other)


def _check_ragged(inputs: Inputs, written: Cell, other: Cell) -> None:
    """A `Ragged` is read as a list of copies, which a write through another name would miss."""
    first, second = inputs.external(written).step, inputs.external(other).step
    is_own = first in (second, inputs.routes[second][0]) or second == inputs.routes[first][0]
    if not is_own and inputs.observe(first, "overlaps", second):
        _refuse_pair(inputs, written, other)


def _check_own_elements(inputs: Inputs, cell: Cell) -> None:
    """A write to one element must not show in another, unless the array is left to Python."""
    m, content = inputs.m, inputs.cells[cell]
    is_real = type(content) is Escaped and not m.tried(Strategy.COPIED, cell.site)
    if cell.kind != "array" or is_real or not inputs.observe(inputs.external(cell).step, "repeats"):
        return
    if cell in m.ever_protected or not m.request(Strategy.ESCAPE.at(cell.site)):
        reason = f"`{inputs.expression(cell.step)}` is written to, and its elements share memory."
        raise TranspileError(Problem(m.origin, reason, "Pass a copy of it."))


def _check_attributes(inputs: Inputs) -> None:
    """Leave both to Python, if one of the dicts is the `__dict__` of one of the objects."""
    steps = [*inputs.left_to_python, *(c.step for c in inputs.cells if c.kind == "dict")]
    dicts = {id(inputs.real(step)): step for step in steps if step is not None}
    for owner in [cell for cell in inputs.cells if cell.kind == "object"]:
        step = dicts.get(id(getattr(inputs.external(owner).real, "__dict__", owner)))
        if step is not None and inputs.routes[step][2] != "__dict__":
            inputs.m.request(Strategy.ESCAPE.at(inputs.route(step)))
            inputs.m.request(Strategy.ESCAPE.at(owner.site))


def _share_memory(inputs: Inputs, written: Cell, other: Cell) -> None:
    """Ask for a way of following two inputs that overlap, or refuse."""
    m, pair = inputs.m, (written, other)
    first, second = (inputs.external(cell).real for cell in pair)
    if other.kind == "items" and len(second) <= LONGEST_FIXED_LIST:
        m.retry(Strategy.FIXED_LENGTH.at(other.site))
    if m.ever_protected.isdisjoint(pair):
        if first is second and m.request(Strategy.SAME_ARRAY.at()):
            return
        requested = [m.request(Strategy.ESCAPE.at(cell.site)) for cell in pair]
        if any(requested):
            return
    _refuse_pair(inputs, written, other)


def _refuse_pair(inputs: Inputs, written: Cell, other: Cell) -> NoReturn:
    one, another = inputs.expression(written.step), inputs.expression(other.step)
    reason = f"`{one}` is written to, and shares memory with `{another}`."
    raise TranspileError(Problem(inputs.m.origin, reason, "Pass a copy of one of them."))


def _check_holder(inputs: Inputs, cell: Cell) -> None:
    """A write reaches the caller's array only at the end, too late for the library's code."""
    holder = inputs.routes[cell.step][0]  # type: ignore[index]
    if holder in inputs.variables and isinstance(inputs.real(holder), tuple(registry.STAND_INS)):
        name = type(inputs.real(holder)).__name__
        raise TranspileError(
            f"`.{cell.name}` of a {name} from outside the function is written to, and code "
            f"that is not transformed then uses it.\nMake a new {name} inside the function."
        )
