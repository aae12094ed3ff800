"""A library's object that an op borrows must stay as it is, for the op's derivative."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Sequence

from transpile.errors import Problem
from transpile.ir import Node, Opaque, Var, array_type
from transpile.ops import python, registry


def _objects(variables: Sequence[Var]) -> list[Var]:
    return [v for v in variables if isinstance(v.type, Opaque) and v.type.cls not in (tuple, str)]


def _noun(v: Var) -> str:
    kind = registry.deferred(getattr(v.type, "cls", None) or object)
    return kind.noun if kind else "an object"


def changed_objects(nodes: Sequence[Node], active: Collection[Hashable]) -> Iterator[Problem]:
    """The places where such an object, or a part or a view of it, may be written to."""
    held: dict[Var, str] = {}  # with what to call each
    for node in reversed(nodes):
        if not node.op.borrows:
            continue
        first = node.results[0]
        needed = first in active if node.op.jvp else bool(array_type(first).rank)
        if needed or first in held:  # as a transpose is, for its matrix
            held |= {v: _noun(v) for v in _objects(node.operands)}
    for node in nodes if held else ():
        noun = next((held[v] for v in node.operands if v in held), None)
        if noun is None:
            continue
        if _reads_attribute(node):
            held |= dict.fromkeys(_objects(node.results), noun)
        elif node.op is python.UNKNOWN:
            yield Problem(
                node.origin,
                f"this may change {noun} that is an argument or a global, and that the "
                "derivative needs as it was.",
                "Change a copy that the function makes.",
            )


def _reads_attribute(node: Node) -> bool:
    return node.op in python.CALLS and node.args[0] in (
        getattr,
        python.Named("builtins", "getattr"),
    )
