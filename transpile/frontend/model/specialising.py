"""Last resorts for the code of packages, in which sizes and data decide keys, ranks and classes.

What the inputs of this call tell becomes a constant, behind guards on their shapes or contents.
Only pure nodes are computed for this, on copies. The program itself is never run.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from transpile.frontend.state import libraries
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import Value
from transpile.guards.paths import Guard
from transpile.ir import Array, ListOf, Node, Operand, Var, type_of
from transpile.ir.control import COND
from transpile.ir.facts import Facts
from transpile.ir.nodes import map_variables
from transpile.ir.types import INT
from transpile.limits import LARGEST_SETTING
from transpile.ops import python
from transpile.ops.shapes import DIM


def decided(m: Machine, value: Value) -> Value:
    """The value, with a constant for each size and each truth in it that is known."""
    if type(value) is tuple:
        parts = tuple(decided(m, part) for part in value)
        return value if all(new is old for new, old in zip(parts, value, strict=True)) else parts
    if type(value) is not Var or value not in m.definers or getattr(value.type, "rank", 1) != 0:
        return value
    if value.type == INT and type(size := _knowledge(m).size(value)) is int:
        return size
    is_truth = type_of(value).kind == "b"  # type: ignore[union-attr]
    found = computed(m, value) if is_truth or m.definers[value].op is DIM else None
    return value if found is None else found


def computed(m: Machine, number: Var) -> Any:
    """What a number is in this call, if it follows from data that may be relied on; or `None`."""
    kind = number.type
    if not m.tried(Strategy.HELD_DATA) or not isinstance(kind, Array) or kind.dtype is None:
        return None
    if kind.rank != 0 or (found := _knowledge(m).value(number)) is None:
        return None
    found = kind.dtype.type(found)
    return found.item() if kind.weak else found


def likely(m: Machine, test: Var) -> bool | None:
    """How a test turns out in this call, or for its first example. No code may rely on it."""
    found = None if m.inputs.any_rank else _Guess(m).value(test)
    return None if found is None else bool(found)


def _knowledge(m: Machine) -> _Knowledge:
    if m.knowledge is None:
        m.knowledge = _Knowledge(m)
    return m.knowledge


class _Unknown(Exception):
    pass


class _Knowledge:
    """The sizes and values of variables, each worked out when it is first asked for."""

    def __init__(self, m: Machine) -> None:
        self.m, self.facts = m, Facts()
        self.shaped: set[Var] = set()
        self.guards: dict[Guard, Any] = {}
        self.tried: set[Var] = set()
        self.values: dict[Var, Any] = {}
        self.sources: dict[Var, frozenset[int]] = {}  # the inputs that each value rests on

    def size(self, var: Var) -> Any:
        bindings = {binding.result: binding for binding in self.m.bindings}
        for item in _history(var, self.shaped, lambda v: bindings.get(v) or self.m.definers.get(v)):
            if type(item) is Node:
                self.facts.infer(item)
            elif type(item) is Var:
                self._observe_shape(item)
        self.m.inputs.guards.update(self.guards)  # which a failed attempt may have taken back
        return self.facts.value(var)

    def _observe_shape(self, var: Var) -> None:
        inputs = self.m.inputs
        if (step := inputs.step_of.get(var)) is None:
            return

        def observe(test: str, key: int | None = None) -> int:
            return self.guards.setdefault((step, test, key), inputs.observe(step, test, key))

        if isinstance(var.type, ListOf):
            self.facts.assign(var, (observe("length"), *self.facts.shape(var)[1:]))
        elif isinstance(var.type, Array) and var.type.rank:
            self.facts.assign(var, [observe("size", axis) for axis in range(var.type.rank)])

    def value(self, var: Var) -> Any:
        for item in _history(var, self.tried, self._definer):
            if type(item) is Var:
                self._take_input(item)
            elif type(item) is Node:
                try:
                    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                        self._compute(item)
                except Exception:  # the program will raise it, if it comes there
                    continue
        self._rely_on(var)
        return self.values.get(var)

    def _rely_on(self, var: Var) -> None:
        for step in self.sources.get(var, ()):
            self.m.inputs.observe(step, "digest")

    def _may_use(self, step: int) -> bool:
        return self.m.tried(Strategy.ALL_DATA) or not self.m.inputs.in_arguments(step)

    def _definer(self, var: Var) -> Node | None:
        node = self.m.definers.get(var)
        return node if node is not None and (var.fixed or node.op is DIM) else None

    def _take_input(self, var: Var) -> None:
        inputs = self.m.inputs
        if (step := inputs.step_of.get(var)) is None or not isinstance(var.type, Array):
            return
        real = inputs.real(step)
        if self._may_use(step) and isinstance(
            real, np.ndarray | np.generic | int | float | complex
        ):
            if np.size(real) <= LARGEST_SETTING:
                self.values[var] = _frozen(real.copy() if isinstance(real, np.ndarray) else real)
                self.sources[var] = frozenset([step])

    def _get(self, operand: Operand) -> Any:
        return map_variables(self.values.__getitem__, libraries.resolve_names(operand))

    def _compute(self, node: Node) -> None:
        op, reads = node.op, node.operands
        if op is DIM and type(size := self.size(node.result)) is int:
            results, reads = [size], ()
        elif op is COND:
            block = node.blocks[0 if self._get(node.args[0]) else 1]
            for inner in block.nodes:
                self._compute(inner)
            results, reads = self._get(block.results), node.reads
        elif op.effect or node.blocks:
            raise _Unknown
        else:
            args, kwargs = self._get((node.args, dict(node.kwargs)))
            out = args[0](*args[1:], **kwargs) if op in python.CALLS else op(*args, **kwargs)
            results = [out] if len(node.results) == 1 else out
        sources = frozenset().union(*(self.sources.get(v, ()) for v in reads))
        for var, result in zip(node.results, results, strict=True):
            self.values[var], self.sources[var] = _frozen(result), sources


class _Guess(_Knowledge):
    """The same from all the inputs, and without guards."""

    def size(self, var: Var) -> None:
        return None

    def _definer(self, var: Var) -> Node | None:
        bound = (binding for binding in self.m.bindings if binding.result is var)
        return self.m.definers.get(var) or next(bound, None)

    def _rely_on(self, var: Var) -> None:
        pass

    def _may_use(self, step: int) -> bool:
        return True


def _frozen(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value


def _history(
    var: Var, seen: set[Var], definer: Callable[[Var], Node | None]
) -> Iterator[Var | Node]:
    """The nodes that lead to a variable, and the variables that no node defines, earliest first."""
    pending: list[Var | Node] = [var]
    while pending:
        item = pending.pop()
        if not isinstance(item, Var):
            yield item
        elif item not in seen:
            node = definer(item)
            seen.update(node.results if node else [item])
            if node is None:
                yield item
            else:
                pending += [node, *node.reads]
