"""The caller's objects of a library's classes, such as splines, tables and sparse matrices.

What the program relies on in one is read before the call, like an argument. If code that stays as
written may also change the object, the next pass reads it where the program does.
"""

from __future__ import annotations

import operator
import types
from typing import TypeGuard

import numpy as np

import transpile_runtime as rt
from transpile.frontend.model import arrays
from transpile.frontend.outside import live, opaque
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import External, Fields, Value, is_array, is_cell
from transpile.ir import Op, Opaque, Operand, Var, variables
from transpile.ir.types import OBJECT
from transpile.ops import python

CODE = (type, types.FunctionType, types.ModuleType)  # `live.py` looks after these
NOT_READING = (getattr, operator.is_not, rt.holding)
WRITES = tuple(getattr(operator, name) for name in ("setitem", *python.IN_PLACE))


class Uses:
    """What one pass has done with the caller's objects, each of which is given by its step."""

    def __init__(self) -> None:
        self.sources: dict[Var, frozenset[int]] = {}  # that a variable is, holds, or is part of
        self.relied_on: set[int] = set()
        self.handed_over: set[int] = set()  # to code that may do anything
        self.written_to: set[int] = set()  # by an assignment to elements


def _sources(m: Machine, operand: Operand) -> frozenset[int]:
    known, found = m.inputs.uses.sources, frozenset[int]()
    for var in variables(operand):
        if var not in known and isinstance(var.type, Opaque) and var.type.cls is not str:
            if var in m.inputs.step_of:
                known[var] = frozenset([m.inputs.step_of[var]])
            else:
                known[var] = _sources(m, m.definers[var].reads if var in m.definers else ())
        found |= known.get(var, frozenset())
    return found


def _is_object(value: Value) -> TypeGuard[External]:
    return type(value) is External and not isinstance(value.real, CODE)


def note_call(
    m: Machine, op: Op, function: Value, operands: tuple[Operand, ...], only_reads: bool
) -> Op:
    """Record a kept call, and return its op. One that reads a changing object is not pure."""
    uses, steps = m.inputs.uses, _sources(m, operands)
    if op is python.UNKNOWN and not only_reads:
        uses.handed_over |= steps
        if any(function is write for write in WRITES):
            uses.written_to |= _sources(m, operands[1])
    elif op in (python.CALL, python.CONSTANT_CALL) and function not in NOT_READING:
        changing = [may_change(m, m.inputs.values.get(step)) for step in steps]
        if any(changing):
            return python.UNKNOWN if op is python.CALL else python.SINK
    return op


def may_change(m: Machine, value: Value) -> bool:
    """Whether the program must not rely on how this was when the call began."""
    if not m.reads_program or not _is_object(value):
        return False
    m.inputs.uses.relied_on.add(value.step)
    return m.tried(Strategy.CHANGING, m.inputs.route(value.step))


def check_reliance(m: Machine) -> None:
    """Start again if an object that was relied on, or one that holds it, was handed over."""
    inputs = m.inputs
    reals = map(inputs.real, inputs.uses.handed_over)
    handed = {id(real) for real in reals if not isinstance(real, CODE)}
    for step in inputs.uses.relied_on:
        holder = step
        while holder >= 0 and id(inputs.real(holder)) not in handed:
            holder = inputs.routes[holder][0]
        if holder >= 0 or inputs.may_change(step):
            m.request(Strategy.CHANGING.at(inputs.route(step)))
    _check_shared_memory(m)


def _check_shared_memory(m: Machine) -> None:
    """A write to an array or to such an object must show in the others that share its memory."""
    inputs = m.inputs
    arrays = {inputs.external(c).step: c for c in inputs.cells if c.kind == "array"}
    read = inputs.uses.relied_on.union(inputs.variables)
    objects = sorted(step for step in read if _holds_arrays(m, step))
    written = inputs.uses.written_to | {step for step, c in arrays.items() if c in m.written}
    for step in sorted(written.intersection([*arrays, *objects])):
        others = objects if step in arrays else [*objects, *arrays]
        for other in others:
            if other != step and inputs.observe(step, "overlaps", other):
                for either in (step, other):
                    strategy = Strategy.ESCAPE if either in arrays else Strategy.CHANGING
                    m.request(strategy.at(inputs.route(either)))


def _holds_arrays(m: Machine, step: int) -> bool:
    real = m.inputs.real(step)
    is_structured = isinstance(real, np.ndarray) and real.dtype.names is not None
    return is_structured or _is_object(m.inputs.values.get(step))


def look_up(m: Machine, owner: External, name: str) -> Value:
    """An attribute for the user's code. Nothing that is done with a number changes its owner."""
    found = opaque.operate(m, getattr, [owner, name])
    if type(found) is Var and _is_plain(getattr(owner.real, name)):
        m.inputs.uses.sources[found] = frozenset()
    return found


def _is_plain(real: object) -> bool:
    return all(map(_is_plain, real)) if type(real) is tuple else np.isscalar(real)


def attribute(m: Machine, owner: External, name: str) -> Value:
    step = m.inputs.step(owner.step, "attribute", name)
    if not may_change(m, owner):
        return m.inputs.load(step)
    now = opaque.look(m, getattr, [m.inputs.variable(owner.step), name], OBJECT)
    return _as_now(m, step, now, name)


def _as_now(m: Machine, step: int, now: Var, name: str) -> Value:
    """Data may have changed. The code is written for the rest as it was, such as a degree."""
    before = m.inputs.load(step)
    if type(before) is tuple:
        places = range(len(before))
        items = [opaque.look(m, operator.getitem, [now, k], OBJECT) for k in places]
        return tuple(_as_now(m, m.inputs.step(step, "item", k), items[k], name) for k in places)
    if is_cell(before, "dict") and all(type(key) is str for key in m.fields(before).keys):
        keys = m.fields(before).keys
        size = opaque.look(m, len, [now], OBJECT)
        live.require_kept(m, size, len(keys), name)
        held = {key: opaque.look(m, operator.getitem, [now, key], OBJECT) for key in keys}
        fields = {k: _as_now(m, m.inputs.step(step, "item", k), v, k) for k, v in held.items()}
        return m.cell("dict", Fields.of(fields))
    if is_array(before) and ((kind := arrays.type_of(before)).rank or kind.kind in "fc"):
        return arrays.wrap(m, opaque.snapshot(m, now, kind))
    live.require_kept(m, now, m.inputs.as_object(step), name)
    return before
