"""Objects that an op reads, such as a sparse matrix, must stay as they are for its derivative."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Sequence

from transpile.errors import Problem
from transpile.ir import Node, Opaque, Var
from transpile.ops import python


def _objects(variables: Sequence[Var]) -> set[Var]:
    return {v for v in variables if isinstance(v.type, Opaque) and v.type.cls not in (tuple, str)}


def changed_objects(nodes: Sequence[Node], active: Collection[Hashable]) -> Iterator[Problem]:
    """The places where such an object, or a part or a view of it, may be written to."""
    reading = (n for n in nodes if n.op.name.startswith("rt.sparse") and n.op.jvp)
    held = {v for n in reading if n.result in active for v in _objects(n.operands)}
    unpacked = (n for n in nodes if n.op.name == "rt.sparse_entries" and not n.op.effect)
    held.update(v for n in unpacked for v in _objects(n.operands))
    if not held:
        return
    for node in reversed(nodes):  # from a transpose to its matrix
        if node.op.name.startswith("rt.sparse") and not node.op.effect and node.results[0] in held:
            held |= _objects(node.operands)
    for node in nodes:
        if held.isdisjoint(node.operands):
            continue
        if node.op is python.UNKNOWN and not _reads_attribute(node):
            yield Problem(
                node.origin,
                "this may change a sparse matrix that is an argument or a global, and that the "
                "derivative needs as it was.",
                "Change a copy that the function makes.",
            )
        elif _reads_attribute(node):
            held |= _objects(node.results)


def _reads_attribute(node: Node) -> bool:
    return node.op in python.CALLS and node.args[0] in (
        getattr,
        python.Named("builtins", "getattr"),
    )
