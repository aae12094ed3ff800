"""Writing a rule, which is a NumPy function, into the block that a pass is building."""

from __future__ import annotations

from typing import Any

from transpile.errors import TranspileError
from transpile.frontend.calling import calls
from transpile.frontend.flow import control
from transpile.frontend.state.machine import Machine, Refusal, Thrown
from transpile.ir import Builder, Operand
from transpile.ops import families


def inline(builder: Builder, rule: Any, /, *args: Operand, **kwargs: Operand) -> Any:
    """The rule's result as operands. Arithmetic on Python numbers in it never raises."""
    families.load_core()
    m = Machine()
    m.origin, m.in_rule = builder.origin, True
    try:
        result = control.splitting(m, lambda: calls.inline(m, rule, *args, **kwargs))
    except Refusal as refusal:
        raise TranspileError(*refusal.problems) from None
    except Thrown as thrown:
        if isinstance(thrown.exception, Exception):
            raise thrown.exception from None
        raise AssertionError(f"the rule {rule} always raises") from None
    for node in m.nodes:
        builder.add(node)
    return result
