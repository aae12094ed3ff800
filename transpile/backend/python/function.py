"""A block as the statements of a Python function."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any, TypeGuard

import gast

from transpile.backend.printer.comprehensions import (
    returned_at_once,
    with_comprehensions,
    with_fields_together,
    with_pops_in_place,
)
from transpile.backend.printer.rolling import with_loops
from transpile.backend.printer.statements import Blank, Comment
from transpile.backend.python.conditions import tests_alike
from transpile.backend.python.guards import REFUSE_NAN
from transpile.backend.python.names import Names
from transpile.backend.python.outlining import CALLS, RESTORE, Function, Signature, function_of
from transpile.backend.python.prepare import holds_arrays
from transpile.backend.python.schedule import Schedule, is_written_as_statement, tuple_of
from transpile.backend.python.spelling import (
    Expression,
    Speller,
    call,
    constant,
    name,
    negation,
    several,
)
from transpile.backend.python.unpacking import UNPACK
from transpile.backend.python.updates import IN_PLACE, Statement, assign, store, update
from transpile.backend.python.wishes import Wishes
from transpile.errors import Origin
from transpile.ir import Array, Block, Node, Operand, Var, array_type, control, type_of, variables
from transpile.ir.control import Loop
from transpile.ir.nodes import frozen, map_variables
from transpile.ops import python
from transpile.ops.lists import POP, ZEROS_LIKE_LIST
from transpile.ops.python import Named
from transpile.optimize.simplifier import cannot_raise

if TYPE_CHECKING:
    from transpile.backend.python.module import Module

LONGEST_CHAIN = 72  # characters
NAN_NOTE = "On a NaN, a twin runs instead in which a zero wins over an infinite slope."


def define(title: str, params: Sequence[str], body: list[Statement]) -> Statement:
    spec = gast.arguments([*map(name, params)], [], None, [], [], None, [])
    return gast.FunctionDef(title, spec, body or [gast.Pass()], [], None, None, [])


class FunctionWriter:
    """`helper` is the outlined function that the block is, if it is one."""

    def __init__(
        self,
        module: Module,
        block: Block,
        maybe_arrays: set[Var],
        signatures: Mapping[Function, Signature],
        local: Callable[[Var], Var],
        settled: dict[Var, str],
        helper: Function | None = None,
    ) -> None:
        self.module, self.block, self.helper = module, block, helper
        self.signatures = signatures
        self.schedule = Schedule(block, signatures)
        self.labels = {
            n.kwargs["label"]: module.fresh(n.kwargs["label"].name)
            for n in block.walk()
            if n.op is control.RECURSIVE
        }
        self.called = {signatures[function_of(n)].title for n in block.walk() if n.op in CALLS}
        reserved = (module.taken - {s.title for s in signatures.values()}) | self.called
        self.names = Names(
            block, self.schedule, reserved, Wishes(self.schedule.definers, local, settled)
        )
        self.spell = Speller(module, self.schedule, self.names, signatures)
        self.errstate: Any = helper.errstate if helper else ()
        self.comment = ""
        self.maybe_arrays = maybe_arrays
        self.pops_read_once: set[Statement] = set()

    def write(self, title: str, doc: str) -> Statement:
        block, nodes = self.block, self.schedule.statements(self.block)
        turn = next((k for k, node in enumerate(nodes) if node.origin.backward), len(nodes))
        parts = next((k for k, node in enumerate(nodes) if node.op is not python.PART), len(nodes))
        body = [gast.Expr(constant(doc))] if doc else []
        if self.helper:
            body += self.statements(nodes)
            body += self.returning(block.results) if block.results else []
            return self.defined(title, body)
        body += with_fields_together(self.statements(nodes[:parts]))
        if parts < turn < len(nodes):
            body += [Blank() for _ in nodes[:parts][:1]] + [Comment("Forward")]
        body += self.statements(nodes[parts:turn])
        if turn < len(nodes):
            body += [Blank()] * (turn > 0) + [Comment("Backward"), *self.statements(nodes[turn:])]
        if not (nodes and nodes[-1].op is control.RAISE):
            body += self.returning(block.results, fresh=True)
            if not any(v.is_named for v in variables(block.results)):
                body = returned_at_once(body)
        return self.defined(title, body)

    def defined(self, title: str, body: list[Statement]) -> Statement:
        function = define(title, [self.names[v] for v in self.block.params], body)
        return with_loops(function, self.called, self.module.taken)

    def returning(self, results: Sequence[Operand], fresh: bool = False) -> list[Statement]:
        def own(v: Var) -> Operand:
            made_here = getattr(self.schedule.definers.get(v), "op", None) is ZEROS_LIKE_LIST
            if fresh and holds_arrays(v) and not made_here:
                copied = Var(v.type)
                self.schedule.definers[copied] = Node(
                    python.CALL, (Named("transpile_runtime", "copy_items"), v), {}, (copied,)
                )
                self.schedule.folded.add(copied)
                return copied
            return v

        statement = gast.Return(
            several(map(self.spell, map_variables(own, tuple(results)))) if results else None
        )
        folded = [
            self.schedule.definers[v]
            for v in variables(tuple(results))
            if v in self.schedule.folded
        ]
        statement.origin = next(filter(None, map(self.blamed, folded)), None)
        heading = self.heading(folded[0].origin) if folded else []
        return [*heading, statement]

    def blamed(self, node: Node) -> Origin | None:
        """The user's line for an exception: that of the outermost operation that can raise."""
        nodes = [node]
        for inner in nodes:
            if not cannot_raise(inner):
                return inner.origin if inner.origin.file else None
            nodes += [
                self.schedule.definers[v] for v in inner.operands if v in self.schedule.folded
            ]
        return node.origin if node.origin.file else None

    def heading(self, origin: Origin | None) -> list[Statement]:
        """The line of source that a backward step comes from, when it is a new one."""
        if origin is None or not origin.backward or origin.statement in ("", self.comment):
            return []
        if origin.statement.startswith(("for ", "while ", "if ", "elif ")):  # the code says as much
            return []
        self.comment = origin.statement
        comment = Comment(origin.statement)
        comment.origin = origin
        return [comment]

    def statements(self, nodes: Sequence[Node]) -> list[Statement]:
        found: list[Statement] = []
        for errstate, run in groupby(nodes, lambda node: node.origin.errstate):
            outer, self.errstate = self.errstate, errstate
            body = self.unpacking(list(run))
            self.errstate = outer
            if errstate and errstate != outer and body:
                manager = call(
                    self.spell.function("np.errstate"), **{k: constant(v) for k, v in errstate}
                )
                body = [gast.With([gast.withitem(manager, None)], body, None)]
            found += body
        return with_comprehensions(with_pops_in_place(found, self.pops_read_once))

    def unpacking(self, nodes: list[Node]) -> list[Statement]:
        """The nodes' statements. Several items of one tuple are taken out at once."""
        found: list[Statement] = []
        for _, group in groupby(nodes, tuple_of):
            run = list(group)
            first = run[0]
            if len(run) > 1 and 2 * len(run) >= first.kwargs["of"]:
                items = {node.args[2]: self.names[node.result] for node in run}
                targets = [name(items.get(k, self.names.spare)) for k in range(first.kwargs["of"])]
                found.append(assign(targets, self.spell(first.args[0])))
                continue
            for node in run:
                found += self.heading(node.origin)
                for statement in self.statement(node):
                    statement.origin = getattr(statement, "origin", None) or self.blamed(node)
                    found.append(statement)
        return found

    def body(
        self, block: Block, targets: Sequence[Var] = (), results: Sequence[Operand] = ()
    ) -> list[Statement]:
        found = self.statements(self.schedule.statements(block))
        folded = [
            self.schedule.definers[v].origin
            for v in variables(tuple(results))
            if v in self.schedule.folded
        ]
        return found + (self.heading(folded[0]) if folded else []) + self.moves(targets, results)

    def to_move(self, targets: Sequence[Var], values: Sequence[Operand]) -> dict[str, Operand]:
        """The values that do not have their target's name already."""
        return {
            self.names[v]: x
            for v, x in zip(targets, values, strict=True)
            if type(x) is not Var or x in self.schedule.folded or self.names[x] != self.names[v]
        }

    def moves(self, targets: Sequence[Var], values: Sequence[Operand]) -> list[Statement]:
        """Assign all at once: in separate statements, as far as their order allows."""
        pending = self.to_move(targets, values)
        reads = {
            target: {self.names[v] for v in self.schedule.leaves(variables(x))} - {target}
            for target, x in pending.items()
        }
        found = []
        needed = set().union(*reads.values())
        plain = [t for t, x in pending.items() if t not in needed and self.is_plain(x)]
        by_value: dict[object, list[str]] = {}
        for target in plain:
            by_value.setdefault(frozen(pending[target]), []).append(target)
        for alike in by_value.values():
            for line in _in_lines(alike):
                if len(line) > 1:
                    found.append(
                        gast.Assign([*map(name, line)], self.spell(pending[line[0]]), None)
                    )
        for statement in found:
            for target in statement.targets:
                del pending[target.id]
        while pending:
            needed = set().union(*(reads[target] for target in pending))
            ready = [[target] for target in pending if target not in needed] or [list(pending)]
            for group in ready:
                first, *_ = moved = [pending.pop(target) for target in group]
                if len(group) == 1 and self.is_folded(first):
                    found.append(self.assignment(group[0], self.schedule.definers[first]))
                else:
                    found.append(assign([*map(name, group)], several(map(self.spell, moved))))
        return found

    def is_folded(self, x: Operand) -> TypeGuard[Var]:
        return type(x) is Var and x in self.schedule.folded

    def assignment(self, target: str, node: Node) -> Statement:
        """`target = ...`, or for a number `target += ...`."""
        value = self.spell.node(node)
        if type(value) is gast.BinOp and getattr(value.left, "id", None) == target:
            is_number = array_type(node.result).rank == 0 and node.args[0] not in self.maybe_arrays
            if is_number and node.op.elementwise:
                return gast.AugAssign(value.left, value.op, value.right)
        return assign([name(target)], value)

    def is_plain(self, x: Operand) -> bool:
        """Whether several variables may be given it in one statement."""
        return not self.is_folded(x) and (type(x) is Var or isinstance(type_of(x), Array))

    def targets(self, node: Node) -> list[Expression]:
        return [name(self.names[v]) for v in node.results]

    def statement(self, node: Node) -> list[Statement]:
        op, spell = node.op, self.spell
        if op is control.COND:
            return self.branch(node)
        if op is control.LOOP:
            return self.loop(node)
        if op is control.ATTEMPT:
            return self.attempt(node)
        if op is control.RAISE:
            cause = spell(node.kwargs["cause"]) if node.kwargs else None
            return [gast.Raise(spell(node.args[0]), cause)]
        if op in (control.RECURSIVE, control.RECURSE, control.CLOSURE):
            return self.function(node)
        if op in IN_PLACE:
            old, new = (self.names[v] for v in (node.args[0], node.result))
            change = update(spell, node, name(old), self.maybe_arrays)
            item = node.results[-1]
            if op is POP and not item.is_named and self.schedule.uses[item] == 1:
                self.pops_read_once.add(change)
            return [change, *([assign([name(new)], name(old))] if old != new else [])]
        if op in CALLS:
            return self.helper_call(node)
        if op in (UNPACK, RESTORE):
            names = (
                self.names[v] if self.schedule.uses[v] else self.names.spare for v in node.results
            )
            targets = gast.Tuple([*map(name, names)], gast.Store())
            return [gast.Assign([targets], spell(node.args[0]), None)]
        if op is REFUSE_NAN:
            return [Comment(NAN_NOTE), gast.Expr(spell.node(node))]
        if op in python.CALLS and not node.results and (stored := store(spell, *node.args)):
            return [stored]
        if node.args[:1] == (Named("transpile_runtime", "unpack"),):
            return [
                gast.Assign(
                    [gast.Tuple(self.targets(node), gast.Store())], spell(node.args[1]), None
                )
            ]
        unused = op.effect and not any(self.schedule.uses[v] for v in node.results)
        if len(node.results) == 1 and not unused:
            return [self.assignment(self.names[node.result], node)]
        return [assign([] if unused else self.targets(node), spell.node(node))]

    def helper_call(self, node: Node) -> list[Statement]:
        """What a helper updates in place it does not return."""
        in_place = self.signatures[function_of(node)].in_place
        targets = [target for k, target in enumerate(self.targets(node)) if k not in in_place]
        made = assign(targets, self.spell.node(node))
        moved = self.moves(
            [node.results[k] for k in in_place], [node.args[k] for k in in_place.values()]
        )
        return [made, *moved]

    def branch(self, node: Node) -> list[Statement]:
        if self.schedule.is_conditional_expression(node) and self.reads_as_expression(node):
            return [assign(self.targets(node), self.spell.node(node))]
        test = self.spell.test(node.args[0])
        then, otherwise = (self.body(b, node.results, b.results) for b in node.blocks)
        if not _does_something(then):
            test, then, otherwise = negation(test), otherwise, []
        if not _does_something(then):
            return [gast.Expr(test)] if node.args[0] in self.schedule.effects else []
        return [gast.If(test, then, otherwise if _does_something(otherwise) else [])]

    def reads_as_expression(self, node: Node) -> bool:
        """Not if the user wrote a statement, or if one side leaves the variable as it is."""
        v = node.result
        keeps = any(not self.to_move([v], block.results) for block in node.blocks)
        is_choice = not is_written_as_statement(node) or array_type(v).kind == "b"
        return not v.is_named or (is_choice and not keeps)

    def loop(self, node: Node) -> list[Statement]:
        loop, spell = Loop.of(node), self.spell
        flag = self.names.flags[node]
        as_while = loop.stop is None and node not in self.schedule.items
        condition = self.condition(loop) if as_while else None
        moved = self.to_move(loop.carried, loop.updated)
        stale = any(self.names[v] in moved for v in self.schedule.leaves(variables(loop.go_on)))
        flagged = condition is None and (stale or (as_while and loop.go is not True))
        starts_flag = condition is None and type(loop.go) is Var
        before = self.moves(
            [*loop.carried, *[flag] * starts_flag], [*loop.initial, *[loop.go] * starts_flag]
        )
        body = self.body(
            loop.body, [*loop.carried, *[flag] * flagged], [*loop.updated, *[loop.go_on] * flagged]
        )
        if condition is not None or (as_while and starts_flag):
            return [*before, gast.While(condition or spell(flag), body or [gast.Pass()], [])]
        if loop.go_on is not True:
            body.append(
                gast.If(negation(spell.test(flag if flagged else loop.go_on)), [gast.Break()], [])
            )
        if as_while:
            return [*before, gast.While(constant(True), body or [gast.Pass()], [])]
        target, steps = self.items(node, body) if loop.stop is None else self.steps(loop)
        statement = gast.For(target, steps, body or [gast.Pass()], [], None)
        return [*before, gast.If(spell(flag), [statement], []) if starts_flag else statement]

    def steps(self, loop: Loop) -> tuple[Expression, Expression]:
        bounds = [loop.start, loop.stop, loop.step]
        bounds = bounds if loop.step != 1 else bounds[:2] if loop.start != 0 else bounds[1:2]
        steps = call("range", *map(self.spell, bounds))
        backwards = loop.reverse and self.schedule.uses[loop.counter]
        return self.spell(loop.counter), call("reversed", steps) if backwards else steps

    def items(self, node: Node, body: list[Statement]) -> tuple[Expression, Expression]:
        """The head of a loop over sequences. It takes over the unpacking of a record."""
        loop, targets, sources = Loop.of(node), [], []
        for item in self.schedule.items[node]:
            taken = item.results[item.op.updates :]
            targets.append(several(name(self.names[v]) for v in taken))
            source = self.spell(item.args[0])
            sources.append(call("reversed", source) if loop.reverse or item.op.updates else source)
            fields = sum(tuple_of(n) is taken[0] for n in loop.body.nodes)
            unpacks = body and type(body[0]) is gast.Assign and type(body[0].value) is gast.Name
            if unpacks and body[0].value.id == self.names[taken[0]] and len(taken) == 1:
                if (
                    type(body[0].targets[0]) is gast.Tuple
                    and self.schedule.uses[taken[0]] == fields
                ):
                    targets[-1] = body.pop(0).targets[0]
        target, steps = several(targets), call("zip", *sources) if sources[1:] else sources[0]
        if self.schedule.uses[loop.counter]:
            start = [self.spell(loop.start)] if loop.start != 0 else []
            return several([self.spell(loop.counter), target]), call("enumerate", steps, *start)
        return target, steps

    def condition(self, loop: Loop) -> Expression:
        """The test of a `while`, if the first and later ones are one function of the state."""
        if type(loop.go_on) is not Var or (type(loop.go) is Var and not self.is_folded(loop.go)):
            return None
        state = {self.names[v]: k for k, v in enumerate(loop.carried)}
        for v in self.schedule.leaves([loop.go_on]):
            k = state.get(self.names[v])
            if (k is None and v not in self.names.outside(loop.body)) or (
                k is not None and loop.updated[k] is not v
            ):
                return None
        return self.spell.test(loop.go_on) if tests_alike(loop, self.schedule) else None

    def attempt(self, node: Node) -> list[Statement]:
        block, (error, *results) = node.blocks[0], node.results
        fails = bool(block.nodes) and block.nodes[-1].op is control.RAISE
        body = self.body(
            block, () if fails else node.results, () if fails else (None, *block.results)
        )
        caught = self.module.fresh("exception")
        blanks = [
            assign([name(self.names[v])], self.spell.node(Node(control.UNDEFINED, (), {}, (v,))))
            for v in results
            if self.schedule.uses[v]
        ]
        handler = gast.ExceptHandler(
            name("BaseException"),
            name(caught),
            [assign([name(self.names[error])], name(caught)), *blanks],
        )
        return [gast.Try(body, [handler], [], [])]

    def function(self, node: Node) -> list[Statement]:
        title = (
            self.names[node.result]
            if node.op is control.CLOSURE
            else self.labels[node.kwargs["label"]]
        )
        found = []
        for block in node.blocks:
            outer, self.errstate = self.errstate, ()
            body = [*self.body(block), *self.returning(block.results, node.op is control.CLOSURE)]
            self.errstate = outer
            found.append(define(title, [self.names[v] for v in block.params], body))
        if node.op is not control.CLOSURE:
            found.append(assign(self.targets(node), call(title, *map(self.spell, node.args))))
        return found


def _in_lines(targets: list[str]) -> Iterator[list[str]]:
    """A chain of assignments cannot be broken, so it must fit in a line."""
    line: list[str] = []
    for target in targets:
        if line and len(" = ".join([*line, target])) > LONGEST_CHAIN:
            yield line
            line = []
        line.append(target)
    yield line


def _does_something(body: list[Statement]) -> bool:
    return any(type(statement) is not Comment for statement in body)
