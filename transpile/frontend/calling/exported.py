"""An exported module holds copies of the runtime's helpers. Each is read as the op that it is."""

from __future__ import annotations

import sys
import types
from typing import TYPE_CHECKING

import transpile_runtime as rt
from transpile.frontend.state import bytecode
from transpile.ir import Op
from transpile.ops import families

if TYPE_CHECKING:
    from transpile.frontend.outside.inputs import Inputs

HOMES = ("transpile.ops.", "transpile.definitions.")


def op_copied_by(inputs: Inputs, step: int) -> Op | None:
    """The op whose runtime helper the function at this step is an unedited copy of."""
    original = getattr(rt, inputs.real(step).__name__, None)
    if not isinstance(original, types.FunctionType) or not _is_copy(inputs, step, original, set()):
        return None
    families.load("numpy")
    modules = [module for name, module in list(sys.modules.items()) if name.startswith(HOMES)]
    ops = {op for module in modules for op in vars(module).values() if type(op) is Op}
    meant = [op for op in ops if op.function is original and op.infer is not None]
    return meant[0] if len(meant) == 1 else None


def _is_copy(inputs: Inputs, step: int, original: types.FunctionType, seen: set[object]) -> bool:
    copy = inputs.real(step)
    if original in seen:
        return True
    seen.add(original)
    if not isinstance(copy, types.FunctionType) or copy.__defaults__ != original.__defaults__:
        return False
    if not bytecode.mean_the_same(inputs.observe(step, "code"), original.__code__):
        return False
    namespace = inputs.step(step, "attribute", "__globals__")
    return all(
        name in copy.__globals__ and _is_copy(inputs, inputs.step(namespace, "item", name), f, seen)
        for name in original.__code__.co_names
        if isinstance(f := original.__globals__.get(name), types.FunctionType)
    )
