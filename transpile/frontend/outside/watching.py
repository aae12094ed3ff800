"""Checking that unread code changes none of the settings and data that the program has read.

Otherwise all of these must be read again after such code has run, and none can decide the form of
the program. That is done for the user's own state, unless the program is then refused. The state of
installed packages is always checked.
"""

from __future__ import annotations

import types
from collections.abc import Callable

import transpile_runtime as rt
from transpile.frontend.classes import objects
from transpile.frontend.outside import opaque
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import UNLOADED, Value
from transpile.ir import Node, Operand
from transpile.ir.types import OBJECT
from transpile.ops import python


def is_on(m: Machine) -> bool:
    return m.tried(Strategy.WATCHED) or m.tried(Strategy.PACKAGES_WATCHED)


def around(m: Machine, call: Callable[[], Value]) -> Value:
    if m.inputs.defers_stores:
        m.retry(Strategy.AT_ONCE.at())
    before = opaque.call(m, python.SINK, rt.glance, [m.inputs.watched], OBJECT)
    result = call()
    opaque.call(m, python.SINK, rt.require_same, [m.inputs.watched, before], None)
    return result


def define(m: Machine) -> None:
    """Give `inputs.watched` its value, now that it is known what the program reads."""
    inputs, unread = m.inputs, Strategy.ALL_LIVE.at()
    if not is_on(m) and unread not in m.strategies and unread not in m.strategies.requested:
        return
    keys: dict[int, list[Operand]] = {}
    for cell, content in list(inputs.cells.items()):
        if cell.step is None or content is UNLOADED or cell.kind == "items":
            continue
        if not m.tried(Strategy.WATCHED) and not inputs.in_package(cell.step):
            continue
        if cell.kind != "variable":
            keys.setdefault(cell.step, [])
        elif not _is_code(objects.real_of(content)):
            keys.setdefault(cell.step, []).append(cell.cls[2])
    if keys and not is_on(m):
        m.request(Strategy.PACKAGES_WATCHED.at())
    parts = [(inputs.as_object(step), tuple(names)) for step, names in keys.items()]
    function = opaque.reify(m, tuple)
    inputs.prologue.append(Node(python.CONSTANT_CALL, (function, parts), {}, (inputs.watched,)))


def _is_code(real: object) -> bool:
    return callable(real) or isinstance(real, types.ModuleType)
