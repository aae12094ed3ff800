"""Tests on settings, which are decided while the program is read and leave no code.

The guard is the test itself, so the code serves every value that has the same outcome.
"""

from __future__ import annotations

import dis
import functools

from transpile.frontend.model import specialising, static
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import Cell, Value, is_cell, is_constant
from transpile.ir import Array, ListOf, Op, Operand, Var, expect
from transpile.ops.elementwise import NOT, OPERATORS
from transpile.ops.registry import OPS
from transpile.ops.shapes import COPY, DIM
from transpile.packages import is_installed

LONGEST_TEST = 200  # characters of source


class _Undecidable(Exception):
    pass


class _Test:
    """An expression in one input, as source with `{0}` for that."""

    def __init__(self, m: Machine, truth: Var) -> None:
        self.m = m
        self.step: int | None = None
        self.of_integer = True  # and not of a size or a float, which may be data
        self.source = f"bool({self._source(truth)})"

    def _input(self, var: Var) -> None:
        step = self.m.inputs.step_of.get(var)
        if step is None or self.step not in (None, step):
            raise _Undecidable
        self.step = step

    def _source(self, operand: Operand) -> str:
        if type(operand) is not Var:
            if (
                type(operand) not in (bool, int, float)
                or not isinstance(operand, int | float)
                or not abs(operand) < float("inf")
            ):
                raise _Undecidable
            return repr(operand)
        if not isinstance(operand.type, Array) or operand.type.rank != 0:
            raise _Undecidable
        node = self.m.definers.get(operand)
        if node is None:
            self._input(operand)
            self.of_integer = operand.type.kind == "i"
            return "{0}"
        if node.op is DIM:
            return self._size(*node.args)
        if node.op not in _operators():
            raise _Undecidable
        source = f"operator.{_operators()[node.op]}({', '.join(map(self._source, node.args))})"
        if len(source) > LONGEST_TEST:
            raise _Undecidable
        return source

    def _size(self, whole: Var, axis: int) -> str:
        while (node := self.m.definers.get(whole)) is not None and node.op is COPY:
            whole = node.args[0]
        self._input(whole)
        self.of_integer = False
        return "len({0})" if isinstance(whole.type, ListOf) else f"{{0}}.shape[{axis}]"


@functools.cache
def _operators() -> dict[Op, str]:
    return {NOT: "not_"} | {OPS[ufunc]: function.__name__ for ufunc, function in OPERATORS.items()}


def decided(m: Machine, truth: Value) -> Value:
    """The outcome of a test, if it concerns a setting and is to be decided now; else the test.

    An installed package's tests on the integers that it holds always are. Other tests wait until
    the program has been refused with both their sides.
    """
    truth = specialising.decided(m, truth) if m.specialises else truth
    if type(truth) is not Var or not m.reads_program or m.in_library or m.inputs.any_rank:
        return truth
    try:
        test = _Test(m, truth)
    except _Undecidable:
        return truth
    if test.step is None:
        return truth
    is_held = m.inputs.routes[test.step][1] not in ("argument", "keyword")
    is_plain = test.of_integer and is_held and m.in_package
    if not is_plain and not m.tried(Strategy.SETTINGS):
        m.last_resorts.append(Strategy.SETTINGS.at())
        return truth
    try:
        return m.inputs.observe(test.step, "holds", test.source)
    except (ArithmeticError, ValueError):  # the program will raise it
        return truth


def specialised(m: Machine, value: Value) -> Value:
    """Bounds or a count as a constant, if settings are being decided and the inputs tell it."""
    if is_constant(value) or not m.reads_program or m.in_library:
        return value
    if not m.tried(Strategy.SETTINGS):
        m.last_resorts.append(Strategy.SETTINGS.at())
        return value
    try:
        return static.evaluate(m, value)
    except static.NotStatic:
        return value


def position(m: Machine, container: Value, index: Value) -> Value:
    """The like for the place that is assigned to in a list, whose items may be unlike."""
    is_open = type(index) is Var and is_cell(container, "list") and not m.loop_began
    return (
        specialised(m, index)
        if is_open and type(m.heap[expect(Cell, container)]) is tuple
        else index
    )


def is_packaged(m: Machine, step: int) -> bool:
    """Whether an input is a default or a captured value of a function of an installed package."""
    routes = m.inputs.routes
    owner, _, key = routes[step]
    if key == "cell_contents":
        owner = routes[owner][0]
    if owner < 0 or routes[owner][2] not in ("__closure__", "__defaults__", "__kwdefaults__"):
        return False
    code = m.inputs.real(routes[owner][0]).__code__
    is_assigned = key == "cell_contents" and any(
        step.opname == "STORE_DEREF" for step in dis.get_instructions(code)
    )
    return is_installed(code.co_filename) and not is_assigned
