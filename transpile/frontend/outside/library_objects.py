"""The caller's objects of a library's classes, such as splines, tables and sparse matrices.

What the program relies on in one is read before the call, like an argument. If code that stays as
written may also change the object, the next pass reads it where the program does.
"""

from __future__ import annotations

import operator
import types
from collections.abc import Iterable

import transpile_runtime as rt
from transpile.frontend.model import arrays
from transpile.frontend.outside import opaque
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import External, Value, is_array
from transpile.ir import Opaque, Var
from transpile.ir.types import OBJECT
from transpile.ops import python

CODE = (type, types.FunctionType, types.ModuleType)  # `live.py` looks after these


def hand_over(m: Machine, operands: Iterable[Var]) -> None:
    """Kept code may write to these, and so to the objects that they were taken from."""
    waiting = list(operands)
    while waiting:
        var = waiting.pop()
        if isinstance(var.type, Opaque) and var not in m.inputs.handed_over:
            m.inputs.handed_over.add(var)
            waiting += m.definers[var].reads if var in m.definers else ()


def may_change(m: Machine, value: Value) -> bool:
    """Whether the program must not rely on how this was when the call began."""
    if not m.reads_program or type(value) is not External or isinstance(value.real, CODE):
        return False
    m.inputs.relied_on.add(value.step)
    return m.tried(Strategy.CHANGING, m.inputs.route(value.step))


def check_reliance(m: Machine) -> None:
    """Start again if an object that was relied on, or one that holds it, was handed over."""
    inputs = m.inputs
    steps = (inputs.step_of[var] for var in inputs.handed_over if var in inputs.step_of)
    handed = {id(real) for real in map(inputs.real, steps) if not isinstance(real, CODE)}
    for step in inputs.relied_on:
        holder = step
        while holder >= 0 and id(inputs.real(holder)) not in handed:
            holder = inputs.routes[holder][0]
        if holder >= 0 or inputs.may_change(step):
            m.request(Strategy.CHANGING.at(inputs.route(step)))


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
    if is_array(before) and ((kind := arrays.type_of(before)).rank or kind.kind in "fc"):
        return arrays.wrap(m, opaque.snapshot(m, now, kind))
    opaque.call(m, python.SINK, rt.require_kept, [now, m.inputs.as_object(step), name], None)
    return before
