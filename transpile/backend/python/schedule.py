"""Which nodes become statements, and which are folded into the expression that uses them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping

from transpile.backend.python.guards import before_effects
from transpile.backend.python.outlining import (
    CALLS,
    EFFECTFUL_CALL,
    PACK,
    RESTORE,
    Function,
    Signature,
    function_of,
)
from transpile.backend.python.ownership import is_mutable, is_view
from transpile.backend.python.prepare import ITEM, count_uses
from transpile.ir import Block, ListOf, Node, Var, array_type, control, variables
from transpile.ir.types import FLOAT, INT
from transpile.ops import python
from transpile.ops.elementwise import ADD, MULTIPLY, NEGATIVE, NOT, SUBTRACT, TO_PYTHON, WHERE
from transpile.ops.indexing import ADD_AT, GETITEM, is_basic
from transpile.ops.lists import APPEND, LIST_ADD
from transpile.ops.shapes import COPY, DIM, SHAPE, TRANSPOSE
from transpile.ops.tables import TABLE_ADD

WIDEST = 92  # roughly, in characters
WIDEST_SUM = 160  # it is printed with a term on each line, which is better than a name for each
MOST_READS = 2  # of a field that is read where it is used, as the source does
FOLLOWED_AT_ONCE = (python.EFFECT, python.UNKNOWN, EFFECTFUL_CALL)
INSTANCE = python.Named("transpile_runtime", "instance")


def tuple_of(node: Node) -> Var | Node:
    """The sequence of known length that the node takes an item of, or else the node itself."""
    is_item = node.op is python.PART and node.args[1] == "item" and node.kwargs["of"]
    return node.args[0] if is_item else node


def is_written_as_statement(branch: Node) -> bool:
    return branch.origin.statement.startswith(("if ", "elif "))


def _is_flag(v: Var) -> bool:
    return array_type(v).kind == "b" and array_type(v).rank == 0


def _is_one_step(first: Node, second: Node) -> bool:
    line = second.origin.statement
    return line == first.origin.statement or line.startswith("for ")


def _only_builds(node: Node) -> bool:
    """Whether it counts as an effect only so that each run of it makes a new object."""
    return node.op is python.LITERAL or (node.op is python.EFFECT and node.args[0] == INSTANCE)


def updates_of(node: Node, signatures: Mapping[Function, Signature]) -> list[tuple[Var, Var]]:
    """Each result that is an operand changed in place, with that operand."""
    if node.op in CALLS:
        in_place = signatures[function_of(node)].in_place
        return [(node.results[k], node.args[j]) for k, j in in_place.items()]
    return [(node.result, node.args[0])] if node.op.updates else []


class Schedule:
    def __init__(self, block: Block, signatures: Mapping[Function, Signature]) -> None:
        self.signatures = signatures
        self.uses = count_uses(block)
        self.definers = {v: node for node in block.walk() for v in node.results}
        self.updated = {v for n in block.walk() for _, v in updates_of(n, signatures)}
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
        given = (v for n in block.walk() if n.op is EFFECTFUL_CALL for v in n.operands)
        self.consumed.update(v for v in given if isinstance(v.type, ListOf))
        self.merged = {
            v
            for node in block.walk()
            for inner in node.blocks
            for v in variables(inner.results[node.op is control.LOOP :])
            if v.type == INT and self.uses[v] == 1
        }
        self.packed = {v for n in block.walk() if n.op is PACK for v in n.operands}
        self.terms = {  # parts of a cotangent that the same line of source goes on adding to
            v
            for n in block.walk()
            if n.op in (ADD, SUBTRACT) and n.origin.backward
            for v in n.operands
            if v.primal is n.result.primal and v in self.definers
            if self.definers[v].origin.statement == n.origin.statement
        }
        self.terms.update(  # and what goes straight into the cotangent of a whole
            v
            for n in block.walk()
            if n.op in (ADD_AT, APPEND, LIST_ADD, TABLE_ADD) and type(v := n.args[-1]) is Var
            if v.primal is not v and v in self.definers and _is_one_step(self.definers[v], n)
        )
        has_closure = any(node.op is control.CLOSURE for node in block.nodes)
        self.keeps_inputs = before_effects(block.nodes) == len(block.nodes) and not has_closure
        self.copied = {n.args[0] for n in block.walk() if n.op is COPY}
        # So that `u = u.copy()` can take over the name.
        self.consumed.update(v for v in self.copied if v.name and self._only_measured(block, v))
        loops = (node for node in block.walk() if node.op is control.LOOP)
        self.items = {node: items for node in loops if (items := self._items_of(node))}
        self.in_heads = {node for items in self.items.values() for node in items}
        self.folded: set[Var] = set()
        self.repeated: set[Var] = set()  # elements that are read again at each use
        self.effects: set[Var] = set()  # the folded values that come from an effect
        self.width: dict[Var, int] = {}
        self.visit(block, returns=True)

    @staticmethod
    def _items_of(head: Node) -> list[Node]:
        """What a loop takes from sequences and from its tape, in its first line."""
        row = head.kwargs.get("row", head)
        return [n for n in head.blocks[0].nodes if n.op is ITEM or n.kwargs.get("row") is row]

    def _only_measured(self, block: Block, v: Var) -> bool:
        sizes = sum(node.op in (DIM, SHAPE) and node.args[0] is v for node in block.nodes)
        return self.uses[v] == sizes + 1

    def statements(self, block: Block) -> list[Node]:
        """The items of one tuple stand together, since one assignment may unpack them all."""
        groups: dict[Var | Node, list[Node]] = {}
        for node in block.nodes:
            if node not in self.in_heads and self.folded.isdisjoint(node.results[:1]):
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

    def _needs_no_name(self, node: Node) -> bool:
        v = node.result
        if node.op is control.COND and _is_flag(v) and v.name not in node.origin.statement:
            return True  # a flag of the frontend's
        is_recomputed = node.origin.backward and v.primal is v and node.op not in CALLS
        return not v.is_named or is_recomputed or v in self.copied or v in self.terms

    def _may_change(self, v: Var) -> bool:
        """Whether an update may reach the value. None reaches a new array that nothing consumes."""
        node = self.definers.get(v)
        is_new = node is not None and node.op.elementwise and not is_view(node)
        return is_mutable(v) and not (is_new and v not in self.consumed)

    def _takes_at_once(self, node: Node, v: Var) -> bool:
        """Whether an effect may be an operand of the next node, which then evaluates no other."""
        if v not in node.operands or self.width[v] > WIDEST * 2 // 3 or v in self.packed:
            return False
        if node.op is control.COND:
            is_plain = not self._may_be_expression(node)
        else:
            is_plain = node.op.elementwise and node.op is not WHERE or node.op in python.CALLS
        return is_plain and node.origin.errstate == self.definers[v].origin.errstate

    def _steady_elements(self, block: Block) -> set[Var]:
        """Each `d_x[0]` and `d_x[1:]` whose uses all come before anything is written."""
        found, reading = set(), Counter[Var]()
        for node in block.nodes:
            if node.op.updates or node.op.effect or control.is_structural(node):
                reading.clear()
            for v in node.operands:
                if v in reading:
                    reading[v] += 1
                    if reading[v] == self.uses[v]:
                        found.add(v)
            if node.op is GETITEM and is_basic(node.args[1]):
                if node.operands == node.args[:1] and node.args[0].primal is not node.args[0]:
                    reading[node.result] = 0
        return found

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
            and node.result.type in (INT, FLOAT)
            and len(node.operands) <= 1
        )

    def _is_read_in_place(self, part: Node) -> bool:
        """Whether a field of an input stays `p["k"]`, and gets no variable."""
        v = part.result
        if v in self.packed or part.origin.unpacks:
            return False
        if part.origin.call:  # a helper reads it
            return True
        key = part.args[2]
        is_renamed = any(not c.site.call and name != key for c, name in v.aliases.items())
        is_rare = self.uses[v] <= MOST_READS and v not in self.updated
        return type(key) is str and is_rare and self.keeps_inputs and not is_renamed

    def visit(self, block: Block, returns: bool = False, tests: int = 0) -> None:
        """Fold the block's results too if it `returns` them, or else the first `tests` of them."""
        # A value moves down to its use past no effect, and past no update if it reads arrays.
        effects = updates = 0
        waiting: dict[Var, tuple[int, int | None]] = {}
        steady = self._steady_elements(block)

        def take(operands: Iterable[Var], origin: Node | None, room: int) -> tuple[int, bool]:
            reads_arrays = False
            is_sum = origin.op in (ADD, SUBTRACT) if origin else len(block.results) == 1
            widest = WIDEST_SUM if is_sum else WIDEST
            for v in operands:
                if v in waiting and (room + self.width[v] <= widest or not self.width[v]):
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
                reads_arrays |= v in self.repeated or (v not in self.folded and self._may_change(v))
            return room, reads_arrays

        recent: Var | None = None  # the result of an effect, if that was the node before
        for node in block.nodes:
            op = node.op
            has_effect = recent is not None and self._takes_at_once(node, recent)
            if recent is not None and has_effect:
                self.folded.add(recent)
                self.effects.add(recent)
            recent = None
            simple = op is control.COND and self._may_be_expression(node)
            for inner in node.blocks:
                self.visit(
                    inner, simple or op in (control.RECURSIVE, control.CLOSURE), op is control.LOOP
                )
            operands = (
                variables(node.args[:4]) if op is control.LOOP else node.operands[op.updates :]
            )
            if op in CALLS:
                operands = [v for v in operands if v not in self.updated]
                own = len(self.signatures[function_of(node)].title) + 2 * len(node.args)
            elif op is PACK:  # the backward pass has names for them
                operands, own = [], sum(len(v.name or "d_value") + 2 for v in node.operands)
            elif op.elementwise and op.function is not op.ufunc:
                own = 3
            else:
                own = min(len(op.name), 16) + 2 + 8 * len(node.kwargs)
            room, reads_arrays = take(
                () if has_effect else operands,
                node,
                own + 3 * (len(node.args) - len(node.operands) > 0),
            )
            if has_effect or (op in FOLLOWED_AT_ONCE and not _only_builds(node)):
                effects, updates = effects + 1, updates + op.updates
                is_expression = not node.blocks and len(node.results) == 1
                if is_expression and not updates_of(node, self.signatures):
                    v = node.result
                    self.width[v] = room + has_effect * WIDEST // 2
                    recent = v if self.uses[v] == 1 and not v.is_named else None
                continue
            if simple and self.is_conditional_expression(node):
                inner_results = variables([b.results for b in node.blocks])
                room += 10 + sum(
                    self.width.get(v, 8) if v in self.folded else 8 for v in inner_results
                )
                reads_arrays = True
            elif _only_builds(node):
                room = 0  # it reads well over several lines
            elif control.is_structural(node) or op.effect:
                effects += 1
                continue
            updates += op.updates
            if op is python.PART and self._is_read_in_place(node):
                self.folded.add(node.result)
                self.width[node.result] = room
            if len(node.results) != 1 or op in (python.PART, control.UNDEFINED, RESTORE):
                continue
            if updates_of(node, self.signatures):
                continue
            v = node.result
            self.width[v] = room
            if (
                not v.name
                and v not in self.updated
                and v not in self.merged
                and v not in self.packed
                and self._is_trivial(node)
            ):
                self.folded.add(v)
            elif (
                v in steady
                and not v.is_named
                and v not in self.packed
                and node.args[0] not in self.folded
            ):
                self.folded.add(v)
                self.repeated.add(v)
            elif node in self.in_heads:
                continue
            elif self.uses[v] == 1 and self._needs_no_name(node):
                waiting[v] = effects, updates if reads_arrays else None
        take(variables(block.results if returns else block.results[:tests]), None, 8)

    @staticmethod
    def _may_be_expression(node: Node) -> bool:
        if len(node.results) != 1 or node.has_effect:
            return False
        if node.result.is_named and is_written_as_statement(node) and not _is_flag(node.result):
            return False
        return all(
            not n.op.updates and (not n.blocks or n.op is control.COND)
            for b in node.blocks
            for n in b.walk()
        )
