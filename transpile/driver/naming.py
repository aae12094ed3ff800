"""Names for the inputs of generated code that the function has no name for, or one for several."""

from __future__ import annotations

from collections import defaultdict

from transpile.frontend.outside.inputs import Inputs
from transpile.ir import Block, Var
from transpile.ops.lists import LIST_GET

DEEPEST = 3  # holders that a name may have before it


def name_inputs(inputs: Inputs, block: Block) -> None:
    reads = (node for node in block.walk() if node.op is LIST_GET and node.result.name)
    items = {node.args[0]: node.result.name for node in reads}
    namesakes: dict[str, dict[int, Var]] = defaultdict(dict)
    for step, v in inputs.variables.items():
        parent, kind, key = inputs.routes[step]
        if kind == "column":
            field = inputs.names.get(step) or items.get(v) or (key[0] if key[1] is None else key[1])
            v.name = f"{_words(inputs, parent, 0)}_{field}"
        elif isinstance(real := inputs.real(step), type) and not v.name:
            v.name = real.__name__
        elif v.name and kind in ("item", "attribute") and _words(inputs, parent, 0):
            namesakes[v.name][step] = v
    for name, group in namesakes.items():
        for depth in range(DEEPEST if len(group) > 1 else 0):
            holders = [_words(inputs, inputs.routes[step][0], depth) for step in group]
            if len(set(holders)) == len(group):
                for holder, v in zip(holders, group.values(), strict=True):
                    v.source = f"{holder}_{name}", v
                break


def _words(inputs: Inputs, step: int, depth: int) -> str:
    """What holds a field, as `blocks_0`, after so many of its own holders."""
    if step < 0:
        return ""
    parent, kind, key = inputs.routes[step]
    if kind == "item" and type(key) is int:
        return f"{_words(inputs, parent, depth)}_{key}".lstrip("_")
    name = inputs.name(step)
    if name.startswith("__"):
        return ""
    return f"{_words(inputs, parent, depth - 1)}_{name}".lstrip("_") if depth else name
