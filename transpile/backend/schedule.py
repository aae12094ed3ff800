"""Which nodes become statements, and which are folded into the expression that uses them."""

from __future__ import annotations

from collections.abc import Iterable

from transpile.backend.ownership import is_mutable
from transpile.backend.prepare import count_uses
from transpile.ir import Block, Node, Var, array_type, control, variables
from transpile.ir.types import INT
from transpile.ops import python
from transpile.ops.elementwise import ADD, MULTIPLY, NEGATIVE, NOT, SUBTRACT, TO_PYTHON
from transpile.ops.shapes import COPY, DIM, SHAPE, TRANSPOSE

WIDEST = 92  # roughly, in characters


def tuple_of(node: Node) -> Var | Node:
    """The sequence of known length that the node takes an item of, or else the node itself."""
    is_item = node.op is python.PART and node.args[1] == "item" and node.kwargs["of"]
    return node.args[0] if is_item else node


class Schedule:
    def __init__(self, block: Block) -> None:
        self.uses = count_uses(block)
        self.definers = {v: node for node in block.walk() for v in node.results}
        self.updated = {n.args[0] for n in block.walk() if n.op.updates}
        self.consumed = {
            v for n in block.walk() if n.op.updates or n.op is python.STORE for v in n.operands[:1]
        }
        self.consumed.update(
            v
            for n in block.walk()
            if n.blocks
            for v in variables((n.args, [b.results for b in n.blocks]))
            if v not in block.params
        )
        self.merged = {
            v
            for node in block.walk()
            for inner in node.blocks
            for v in variables(inner.results[node.op is control.LOOP :])
            if v.type == INT and self.uses[v] == 1
        }
        self.copied = {n.args[0] for n in block.walk() if n.op is COPY}
        # So that `u = u.copy()` can take over the name.
        self.consumed.update(v for v in self.copied if v.name and self._only_measured(block, v))
        self.folded: set[Var] = set()
        self.width: dict[Var, int] = {}
        self.visit(block, returns=True)

    def _only_measured(self, block: Block, v: Var) -> bool:
        sizes = sum(node.op in (DIM, SHAPE) and node.args[0] is v for node in block.nodes)
        return self.uses[v] == sizes + 1

    def statements(self, block: Block) -> list[Node]:
        """The items of one tuple stand together, since one assignment may unpack them all."""
        groups: dict[Var | Node, list[Node]] = {}
        for node in block.nodes:
            if not node.results or node.result not in self.folded:
                groups.setdefault(tuple_of(node), []).append(node)
        return [node for group in groups.values() for node in group]

    def leaves(self, operands: Iterable[Var]) -> list[Var]:
        """The named variables that these operands' expressions read."""
        found, stack = [], list(operands)
        while stack:
            v = stack.pop()
            if v not in self.folded:
                found.append(v)
                continue
            node = self.definers[v]
            stack += [*node.operands, *(x for b in node.blocks for x in variables(b.results))]
        return found

    def is_conditional_expression(self, node: Node) -> bool:
        return (
            node.op is control.COND
            and len(node.results) == 1
            and not any(map(self.statements, node.blocks))
        )

    def _is_trivial(self, node: Node) -> bool:
        """Whether it reads better repeated than named: `len(x)`, `w.T`, `i - 1`."""
        for inner in (self.definers[v] for v in node.operands if v in self.folded):
            if inner.op is not DIM or not self._is_trivial(inner):
                return False
        if node.op in (DIM, SHAPE, TRANSPOSE):
            return node.args[0] not in self.consumed
        is_flag = node.op in (NOT, TO_PYTHON) and array_type(node.args[0]).kind == "b"
        return is_flag or (
            node.op in (ADD, SUBTRACT, MULTIPLY, NEGATIVE)
            and node.result.type == INT
            and len(node.operands) == 1
        )

    def visit(self, block: Block, returns: bool = False, tests: int = 0) -> None:
        """Fold the block's results too if it `returns` them, or else the first `tests` of them."""
        # A value moves down to its use past no effect, and past no update if it reads arrays.
        effects = updates = 0
        waiting: dict[Var, tuple[int, int | None]] = {}

        def take(operands: Iterable[Var], origin: Node | None, room: int) -> tuple[int, bool]:
            reads_arrays = False
            for v in operands:
                if v in waiting and room + self.width[v] <= WIDEST:
                    then, updated = waiting.pop(v)
                    same_state = (
                        origin is None or self.definers[v].origin.errstate == origin.origin.errstate
                    )
                    if (
                        then == effects
                        and updated in (None, updates)
                        and (same_state and (origin or not self.definers[v].origin.errstate))
                    ):
                        self.folded.add(v)
                        reads_arrays |= updated is not None
                room += self.width[v] if v in self.folded else len(v.name or "d_value")
                reads_arrays |= v not in self.folded and is_mutable(v)
            return room, reads_arrays

        for node in block.nodes:
            op = node.op
            simple = op is control.COND and self._may_be_expression(node)
            for inner in node.blocks:
                self.visit(
                    inner, simple or op in (control.RECURSIVE, control.CLOSURE), op is control.LOOP
                )
            operands = (
                variables(node.args[:4]) if op is control.LOOP else node.operands[op.updates :]
            )
            own = (
                3
                if op.elementwise and op.function is not op.ufunc
                else min(len(op.name), 16) + 2 + 8 * len(node.kwargs)
            )
            room, reads_arrays = take(
                operands, node, own + 3 * (len(node.args) - len(node.operands) > 0)
            )
            if simple and self.is_conditional_expression(node):
                inner_results = variables([b.results for b in node.blocks])
                room += 10 + sum(
                    self.width.get(v, 8) if v in self.folded else 8 for v in inner_results
                )
                reads_arrays = True
            elif control.is_structural(node) or op.effect:
                effects += 1
                continue
            updates += op.updates
            if len(node.results) != 1 or op.updates or op in (python.PART, control.UNDEFINED):
                continue
            v = node.result
            self.width[v] = room
            if (
                not v.name
                and v not in self.updated
                and v not in self.merged
                and self._is_trivial(node)
            ):
                self.folded.add(v)
            elif self.uses[v] == 1 and (not v.is_named or v in self.copied):
                waiting[v] = effects, updates if reads_arrays else None
        take(variables(block.results if returns else block.results[:tests]), None, 8)

    @staticmethod
    def _may_be_expression(node: Node) -> bool:
        written_as_statement = node.origin.statement.startswith(("if ", "elif "))
        if (
            len(node.results) != 1
            or node.has_effect
            or node.result.is_named
            and written_as_statement
        ):
            return False
        return all(
            not n.op.updates and (not n.blocks or n.op is control.COND)
            for b in node.blocks
            for n in b.walk()
        )
