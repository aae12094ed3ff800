"""A block as the statements of a Python function."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

import gast

from transpile.backend.names import Names
from transpile.backend.prepare import holds_arrays, maybe_arrays
from transpile.backend.printer import Blank, Comment, expression_source
from transpile.backend.schedule import Schedule, tuple_of
from transpile.backend.spelling import (
    BINARY,
    Expression,
    Speller,
    attribute,
    call,
    constant,
    is_identifier,
    name,
    negation,
    several,
    subscript,
)
from transpile.backend.tapes import APPEND_ROW, POP_ROW
from transpile.errors import Origin
from transpile.ir import Block, Node, Operand, Var, array_type, control, variables
from transpile.ir.control import Loop
from transpile.ir.nodes import frozen, map_variables
from transpile.ops import python
from transpile.ops.elementwise import NEGATIVE, OPERATORS
from transpile.ops.indexing import ADD_AT, GETITEM, SETITEM, may_repeat
from transpile.ops.lists import APPEND, LIST_ADD, LIST_SET, POP, ZEROS_LIKE_LIST
from transpile.ops.python import Named

if TYPE_CHECKING:
    from transpile.backend.module import Module

Statement = Any


def assign(targets: Sequence[Expression], value: Expression) -> Statement:
    return gast.Assign([several(targets)], value, None) if targets else gast.Expr(value)


def define(title: str, params: Sequence[str], body: list[Statement]) -> Statement:
    spec = gast.arguments([*map(name, params)], [], None, [], [], None, [])
    return gast.FunctionDef(title, spec, body or [gast.Pass()], [], None, None, [])


class FunctionWriter:
    def __init__(self, module: Module, block: Block, reserved: set[str]) -> None:
        self.module, self.block = module, block
        self.schedule = Schedule(block)
        self.labels = {
            n.kwargs["label"]: module.fresh(n.kwargs["label"].name)
            for n in block.walk()
            if n.op is control.RECURSIVE
        }
        self.names = Names(block, self.schedule, reserved | set(self.labels.values()))
        self.spell = Speller(module, self.schedule, self.names)
        self.errstate: Any = ()
        self.comment = ""
        self.maybe_arrays = maybe_arrays(block)

    def write(self, title: str, doc: str) -> Statement:
        block, nodes = self.block, self.schedule.statements(self.block)
        turn = next((k for k, node in enumerate(nodes) if node.origin.backward), len(nodes))
        parts = next((k for k, node in enumerate(nodes) if node.op is not python.PART), len(nodes))
        body = [gast.Expr(constant(doc))] if doc else []
        body += self.statements(nodes[:parts])
        if parts < turn < len(nodes):
            body += [Blank() for _ in nodes[:parts][:1]] + [Comment("Forward")]
        body += self.statements(nodes[parts:turn])
        if turn < len(nodes):
            body += [Blank()] * (turn > 0) + [Comment("Backward"), *self.statements(nodes[turn:])]
        if not (nodes and nodes[-1].op is control.RAISE):
            body += self.returning(block.results, fresh=True)
        return define(title, [self.names[v] for v in block.params], body)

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
            self.schedule.definers[v].origin
            for v in variables(tuple(results))
            if v in self.schedule.folded
        ]
        statement.origin = next((origin for origin in folded if origin.file), None)
        return [*self.heading(statement.origin), statement]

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
        return found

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
                    statement.origin = getattr(statement, "origin", None) or (
                        node.origin if node.origin.file else None
                    )
                    found.append(statement)
        return found

    def body(
        self, block: Block, targets: Sequence[Var] = (), results: Sequence[Operand] = ()
    ) -> list[Statement]:
        self.comment = ""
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
        while pending:
            needed = set().union(*(reads[target] for target in pending))
            ready = [[target] for target in pending if target not in needed] or [list(pending)]
            found += [
                assign([*map(name, group)], several(self.spell(pending.pop(t)) for t in group))
                for group in ready
            ]
        return found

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
        if op in (SETITEM, ADD_AT, APPEND, APPEND_ROW, POP, POP_ROW, LIST_SET, LIST_ADD):
            old, new = (self.names[v] for v in (node.args[0], node.result))
            return [
                self.update(node, name(old)),
                *([assign([name(new)], name(old))] if old != new else []),
            ]
        if op in python.CALLS and not node.results and (store := self.store(*node.args)):
            return [store]
        if node.args[:1] == (Named("transpile_runtime", "unpack"),):
            return [
                gast.Assign(
                    [gast.Tuple(self.targets(node), gast.Store())], spell(node.args[1]), None
                )
            ]
        unused = op.effect and not any(self.schedule.uses[v] for v in node.results)
        value = spell.node(node)
        if type(value) is gast.BinOp and type(value.left) is gast.Name and len(node.results) == 1:
            number = array_type(node.result).rank == 0 and node.args[0] not in self.maybe_arrays
            if number and value.left.id == self.names[node.result] and op.elementwise:
                return [gast.AugAssign(value.left, value.op, value.right)]
        return [assign([] if unused else self.targets(node), value)]

    def store(self, function: Operand, *args: Operand) -> Statement:
        spell = self.spell
        if function in (Named("operator", "setitem"), Named("builtins", "dict.__setitem__")):
            single = type(args[1]) is tuple and len(args[1]) == 1
            return assign(
                [subscript(spell(args[0]), spell(args[1]) if single else spell.index(args[1]))],
                spell(args[2]),
            )
        if function == Named("builtins", "setattr") and is_identifier(args[1]):
            return assign([attribute(spell(args[0]), args[1])], spell(args[2]))
        return None

    def update(self, node: Node, whole: Expression) -> Statement:
        op, spell = node.op, self.spell
        if op in (APPEND, APPEND_ROW):
            return gast.Expr(call(attribute(whole, "append"), spell(node.args[1])))
        if op in (POP, POP_ROW):
            used = any(self.schedule.uses[v] for v in node.results[1:])
            return assign(self.targets(node)[1:] if used else [], call(attribute(whole, "pop")))
        a, index, value = node.args
        place = subscript(whole, spell.index(index))
        if op is LIST_ADD:
            if holds_arrays(Var(node.result.type)) and isinstance(value.type, type(a.type)):
                return assign([place], call(spell.function("rt.add_lists"), place, spell(value)))
            return assign([place], gast.BinOp(place, gast.Add(), spell(value)))
        if op is LIST_SET:
            return assign([place], spell(value))
        target = whole if index == (...,) and array_type(a).rank else place
        if op is ADD_AT and may_repeat(index):
            plain = all(type(part) is not slice for part in index)
            where = (
                spell.index(index)
                if plain
                else subscript(spell.function("np.s_"), spell.index(index))
            )
            # np.add.at reads out of bounds if it has to add axes to the values itself.
            values, rank = spell(value), array_type(value).rank
            if missing := rank and (GETITEM.infer(a, index).rank or rank) - rank:  # type: ignore[misc]
                values = (
                    subscript(values, spell.index((None,) * missing)) if missing > 0 else values
                )
            return gast.Expr(call(spell.function("np.add.at"), whole, where, values))
        if op is ADD_AT:
            negative = spell.folded(value, NEGATIVE)
            return gast.AugAssign(
                target,
                gast.Sub() if negative else gast.Add(),
                spell(negative.args[0]) if negative else spell.number(value),
            )
        inner = (
            self.schedule.definers[value]
            if type(value) is Var and value in self.schedule.folded
            else None
        )
        symbol = (
            BINARY.get(getattr(OPERATORS.get(inner.op.ufunc), "__name__", ""))
            if inner and inner.op.function is not inner.op.ufunc
            else None
        )
        if (
            inner
            and symbol
            and inner.op.name.startswith("np.")
            and array_type(value).has(array_type(a).dtype)
        ):
            old = spell.folded(inner.args[0], GETITEM)
            if (index == (...,) and inner.args[0] is a) or (
                old and frozen(old.args) == frozen((a, index))
            ):
                return gast.AugAssign(target, symbol(), spell(inner.args[1]))
        return assign([place], spell.number(value) if array_type(a).kind in "fc" else spell(value))

    def branch(self, node: Node) -> list[Statement]:
        if self.schedule.is_conditional_expression(node) and not node.result.is_named:
            return [assign(self.targets(node), self.spell.node(node))]
        test = self.spell.test(node.args[0])
        then, otherwise = (self.body(b, node.results, b.results) for b in node.blocks)
        self.comment = ""
        if not _does_something(then):
            test, then, otherwise = negation(test), otherwise, []
        return (
            [gast.If(test, then, otherwise if _does_something(otherwise) else [])]
            if _does_something(then)
            else []
        )

    def loop(self, node: Node) -> list[Statement]:
        loop, spell = Loop.of(node), self.spell
        flag = self.names.flags[node]
        as_while = loop.stop is None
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
        self.comment = ""
        if condition is not None or (as_while and starts_flag):
            return [*before, gast.While(condition or spell(flag), body or [gast.Pass()], [])]
        if loop.go_on is not True:
            body.append(
                gast.If(negation(spell.test(flag if flagged else loop.go_on)), [gast.Break()], [])
            )
        if as_while:
            return [*before, gast.While(constant(True), body or [gast.Pass()], [])]
        bounds = [loop.start, loop.stop, loop.step]
        bounds = bounds if loop.step != 1 else bounds[:2] if loop.start != 0 else bounds[1:2]
        steps = call("range", *map(spell, bounds))
        backwards = loop.reverse and self.schedule.uses[loop.counter]
        statement = gast.For(
            spell(loop.counter),
            call("reversed", steps) if backwards else steps,
            body or [gast.Pass()],
            [],
            None,
        )
        return [*before, gast.If(spell(flag), [statement], []) if starts_flag else statement]

    def condition(self, loop: Loop) -> Expression:
        """The test of a `while`, if the first and later ones are one function of the state."""
        if type(loop.go_on) is not Var or type(loop.go) is not Var:
            return None
        state = {self.names[v]: k for k, v in enumerate(loop.carried)}
        for v in self.schedule.leaves([loop.go_on]):
            k = state.get(self.names[v])
            if (k is None and v not in self.names.outside(loop.body)) or (
                k is not None and loop.updated[k] is not v
            ):
                return None
        later = self.spell.test(loop.go_on)

        def matches(a: Any, b: Any) -> bool:
            if type(a) is gast.Name and a.id in state:
                first = loop.initial[state[a.id]]
                spellings = [
                    self.spell(first),
                    self.spell.number(first),
                    *(
                        [self.spell(float(first))]
                        if array_type(first).kind == "f" and type(first) is not Var
                        else []
                    ),
                ]
                return isinstance(b, gast.expr) and expression_source(b) in map(
                    expression_source, spellings
                )
            if type(a) is list:
                return type(b) is list and len(a) == len(b) and all(map(matches, a, b))
            if isinstance(a, gast.AST) and type(a) is type(b):
                return all(matches(getattr(a, f, None), getattr(b, f, None)) for f in a._fields)
            return type(a) is type(b) and a == b

        return later if matches(later, self.spell.test(loop.go)) else None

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
            name("Exception"),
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


def _does_something(body: list[Statement]) -> bool:
    return any(type(statement) is not Comment for statement in body)
