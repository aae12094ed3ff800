"""Printing the functions that `outlining` has made: their names, and those of their variables."""

from __future__ import annotations

import builtins
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

import gast

from transpile.backend.printer.statements import Comment, to_source
from transpile.backend.python.function import FunctionWriter
from transpile.backend.python.heads import over_rows
from transpile.backend.python.outlining import (
    CALLS,
    PACK,
    RESTORE,
    Function,
    Signature,
    function_of,
    outline,
)
from transpile.backend.python.prepare import maybe_arrays
from transpile.backend.python.scopes import Scope
from transpile.backend.python.sharing import in_one_order, share
from transpile.backend.python.trees import (
    gather_gradients,
    holders_in,
    read_fields_late,
    read_records_late,
)
from transpile.ir import Block, Var, array_type, control
from transpile.ir.control import Loop
from transpile.ops import python
from transpile.ops.work import is_work
from transpile.origins import Call, Callee, Pass

if TYPE_CHECKING:
    from transpile.backend.python.module import Module

# What a reader pays for each, in operations.
COST_OF_FUNCTION = 8
COST_OF_CALL = 2


class Printed(NamedTuple):
    text: str
    origins: list[object | None]


class Program:
    """A function of the module, with the helpers that it calls."""

    def __init__(self, module: Module, block: Block) -> None:
        self.module = module
        self.maybe_arrays, self.holders = maybe_arrays(block), holders_in(block)
        block = read_records_late(over_rows(block), module.first_call or {})
        block = in_one_order(read_fields_late(block))
        self.maybe_arrays.update(
            n.result for n in block.walk() if n.op is python.PART and not array_type(n.result).weak
        )
        self.block = self.with_functions(block)
        while unlike := _unlike_steps(self.block):
            for call in {c for n in block.walk() for c in n.origin.path if c.callee in unlike}:
                call.kept = call.as_read.kept = call.original.kept = False
            self.block = self.with_functions(block)
        self.signatures: dict[Function, Signature] = {}
        self.settled: dict[Call | None, dict[Var, str]] = defaultdict(dict)  # for all its passes
        self.saved_names: dict[str, list[str]] = {}  # by a forward function's title
        self.titles: dict[tuple[Hashable, ...], str] = {}  # by the callee, the wish and the code
        self.printed: dict[str, Printed] = {}

    def with_functions(self, block: Block) -> Block:
        return share(gather_gradients(outline(block), self.holders), self.maybe_arrays)

    def print(self, title: str, doc: str) -> list[Printed]:
        """The function, then the user's helpers, then ours."""
        self.helpers(self.block)
        writer = self.writer(self.block, None)
        main = Printed(*to_source(gast.Module([writer.write(title, doc)], [])))
        functions = list(_called_by(self.block, {}))
        first_call = {f.call.callee: k for k, f in reversed(list(enumerate(functions)))}
        functions.sort(key=lambda f: (not f.call.callee.place, first_call[f.call.callee]))
        titles = dict.fromkeys(self.signatures[function].title for function in functions)
        return [main, *(self.printed[title] for title in titles)]

    def writer(self, block: Block, function: Function | None) -> FunctionWriter:
        given: dict[Var, str] = {}
        settled = dict(self.settled[function.call.original]) if function else {}
        if function and function.forward and block.nodes[0].op is RESTORE:
            self.helper(function.forward)
            names = self.saved_names[self.signatures[function.forward].title]
            for v, name in zip(block.nodes[0].results, names, strict=True):
                settled[v.first] = name
            given[block.nodes[0].args[0].first] = "saved"
        scope = Scope(function.call.original if function else None, given)
        columns = (n.result for n in block.nodes if n.op is python.PART and n.args[1] == "column")
        scope.keep_names(() if function else (*block.params, *columns))
        block = scope.renamed(block)
        arrays = {new for v, new in scope.twins.items() if v in self.maybe_arrays}
        return FunctionWriter(
            self.module, block, arrays, self.signatures, scope.twin, settled, function
        )

    def helpers(self, block: Block) -> None:
        for node in block.walk():
            if node.op in CALLS:
                self.helper(function_of(node))

    def helper(self, function: Function) -> None:
        if function in self.signatures:
            return
        self.helpers(function.block)
        in_place = _updated_in_place(function.block, self.signatures)
        results = [v for k, v in enumerate(function.block.results) if k not in in_place]
        writer = self.writer(function.block.replace(results=tuple(results)), function)
        self.settled[function.call.original] |= writer.names.wishes.settled
        updated = [writer.names[writer.block.params[k]] for k in sorted(in_place.values())]
        wish = _title(function)
        definition = writer.write(wish, _describe(function, updated))
        # Calls whose values differ in type may still have the same code.
        code = _form(definition.args, definition.body[1:], set(writer.names.names.values()))
        key = function.call.callee, wish, tuple(in_place.items()), code
        if key not in self.titles:
            owner = function.call.callee.owner
            is_taken = wish in self.module.taken and all(wish != other[1] for other in self.titles)
            title = f"{owner}_{wish}" if owner and is_taken else wish
            # The helpers that an export is given may need any builtin.
            title = self.module.fresh(f"{title}_" if title in vars(builtins) else title)
            definition.name = self.titles[key] = title
            text, origins = to_source(gast.Module([definition], []))
            # For a definition of ours, its callers know the user's line.
            origins = origins if function.call.callee.place else [None] * len(origins)
            self.printed[title] = Printed(text, origins)
            if (last := writer.block.nodes[-1]).op is PACK:
                self.saved_names[title] = [writer.names[v] for v in last.args]
        self.signatures[function] = Signature(self.titles[key], in_place)


def _form(parameters: gast.arguments, body: list[gast.stmt], variables: set[str]) -> Hashable:
    """Equal for code that differs only in its comments and in the names of its variables."""
    numbers: dict[str, int] = {}

    def visit(x: object) -> object:
        if type(x) is list:
            return tuple(visit(item) for item in x if type(item) is not Comment)
        if not isinstance(x, gast.AST):
            return repr(x)
        if type(x) is gast.Name and x.id in variables:
            return numbers.setdefault(x.id, len(numbers))
        return type(x), *(visit(getattr(x, field, None)) for field in x._fields)

    return visit(parameters), visit(body)


def _called_by(block: Block, seen: dict[Function, None]) -> Iterator[Function]:
    for node in block.walk():
        if node.op in CALLS and function_of(node) not in seen:
            function = function_of(node)
            seen[function] = None
            yield function
            yield from _called_by(function.block, seen)


def _unlike_steps(block: Block) -> set[Callee]:
    """The unrolled loops whose iterations share too little to be worth functions."""
    functions = list(_called_by(block, {}))
    steps = (f for f in functions if f.call.callee.is_step)
    sizes = {f: sum(map(is_work, f.block.walk())) for f in steps}
    gain: Counter[Callee] = Counter()
    for function, size in sizes.items():
        gain[function.call.callee] -= size + COST_OF_FUNCTION
    for body in (block, *(f.block for f in functions)):
        for function in (function_of(node) for node in body.walk() if node.op in CALLS):
            if function in sizes:
                gain[function.call.callee] += sizes[function] - COST_OF_CALL
    return {callee for callee in gain if gain[callee] <= 0}


def _title(function: Function) -> str:
    callee = function.call.callee
    name = callee.name.strip("<>")
    if name == "forward" and callee.owner and (function.saves or function.call.passes):
        name = callee.owner  # `Dense_forward` and `Dense_backward`
    if name.startswith("__") or name in ("forward", "backward"):
        name = f"{callee.owner}_{name.strip('_')}".lstrip("_")
    parts = [
        {"lambda": "anonymous", "min": "smallest", "max": "largest"}.get(name, name),
        *(step.value for step in function.call.passes),
    ]
    return "_".join([*parts, "forward"] if function.saves else parts)


def _describe(function: Function, updated: list[str]) -> str:
    callee = function.call.callee
    name = f"{callee.owner}.{callee.name}" if callee.owner else callee.name
    text = f"{name} ({callee.place})" if callee.place else f"`{name}`"
    text = f"one iteration of the loop at {callee.place}" if callee.is_step else text
    for step in function.call.passes:
        if step is Pass.BACKWARD:
            text = f"the backward pass of {text}"
        else:
            text += " on a batch" if step is Pass.BATCHED else " with its tangents"
    if callee.is_step or Pass.BACKWARD in function.call.passes:
        text = text[0].upper() + text[1:]
    text += ", and what it saves." if function.saves else "."
    return f"{text} It updates {', '.join(dict.fromkeys(updated))}." if updated else text


def _updated_in_place(block: Block, signatures: Mapping[Function, Signature]) -> dict[int, int]:
    """The results that are a parameter's own array or list, changed: its position by theirs."""
    same: dict[Var, Var] = {}

    def source(x: object) -> object:
        return same.get(x, x) if type(x) is Var else None

    def visit(inner: Block) -> None:
        for node in inner.nodes:
            for nested in node.blocks:
                visit(nested)
            pairs: list[tuple[Var, object]] = []
            if node.op.updates:
                pairs = [(node.result, node.args[0])]
            elif node.op in CALLS:
                in_place = signatures[function_of(node)].in_place
                pairs = [(node.results[k], node.args[j]) for k, j in in_place.items()]
            elif node.op is control.COND:
                sides = zip(node.results, *(b.results for b in node.blocks), strict=True)
                pairs = [(v, x) for v, x, y in sides if source(x) is source(y)]
            elif node.op is control.LOOP:
                loop = Loop.of(node)
                rows = zip(loop.final, loop.initial, loop.carried, loop.updated, strict=True)
                pairs = [(last, first) for last, first, v, new in rows if source(new) is v]
            same.update({v: same.get(x, x) for v, x in pairs if type(x) is Var})

    visit(block)
    places = {v: k for k, v in enumerate(block.params) if getattr(v.type, "rank", 1)}
    results = ((k, v) for k, v in enumerate(block.results) if type(v) is Var)
    return {k: places[same[v]] for k, v in results if same.get(v) in places}
