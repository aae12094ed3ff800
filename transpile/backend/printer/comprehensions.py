"""Several statements as one: `[f(x) for x in xs]`, `sum(...)`, and `a, b = p["a"], p["b"]`."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

import gast

from transpile.backend.printer.statements import Comment, expression_source

Statement = Any
LONGEST_ROW = 90  # characters


def with_comprehensions(body: list[Statement]) -> list[Statement]:
    """A loop's variable is never read after the loop, so it may become the comprehension's own."""
    found: list[Statement] = []
    for statement in body:
        made = _comprehension(found[-1], statement) if found else None
        if made is None:
            found.append(statement)
        else:
            found[-1].value, found[-1].origin = made, getattr(statement, "origin", None)
    return found


def with_pops_in_place(body: list[Statement], pops: Container[Statement]) -> list[Statement]:
    """`d_x[i] += d_ys.pop()`, for those of these pops whose one reader comes next."""
    found: list[Statement] = []
    for statement in body:
        k = next((k for k in reversed(range(len(found))) if type(found[k]) is not Comment), None)
        if k is not None and found[k] in pops and _takes_pop(statement, found[k]):
            del found[k]
        found.append(statement)
    return found


def _takes_pop(statement: Statement, pop: Statement) -> bool:
    """Put the call in place of its target, if the statement's arithmetic is sure to reach that."""
    if type(statement) not in (gast.Assign, gast.AugAssign):
        return False
    item, items = pop.targets[0].id, pop.value.func.value.id
    names = [node.id for node in gast.walk(statement) if type(node) is gast.Name]
    if names.count(item) != 1 or items in names:
        return False
    places = [(statement, "value")]
    for parent, field in places:
        part = getattr(parent, field)
        if getattr(part, "id", None) == item:
            setattr(parent, field, pop.value)
            return True
        places += [(part, "left"), (part, "right")] if type(part) is gast.BinOp else []
    return False


def returned_at_once(body: list[Statement]) -> list[Statement]:
    """`return [...]`, for a list that is built and then returned."""
    made, last = body[-2:] if len(body) > 1 else (body[0], body[0])
    if type(made) is not gast.Assign or type(made.value) is not gast.ListComp:
        return body
    if getattr(last.value, "id", "") != made.targets[0].id:
        return body
    last.value, last.origin = made.value, made.origin
    return [*body[:-2], last]


def with_fields_together(reads: list[Statement]) -> list[Statement]:
    """Statements that take parts of the inputs, with those from one holder sharing a line."""
    rows: list[list[Statement]] = []
    for read in reads:
        row = [*rows[-1], read] if rows else []
        texts = [expression_source(part) for each in row for part in (*each.targets, each.value)]
        holders = {_holder(each) for each in row}
        if len(holders) == 1 and None not in holders and len(", ".join(texts)) <= LONGEST_ROW:
            rows[-1] = row
        else:
            rows.append([read])
    for first, *others in filter(lambda row: len(row) > 1, rows):
        first.targets = [gast.Tuple([each.targets[0] for each in (first, *others)], gast.Store())]
        first.value = gast.Tuple([each.value for each in (first, *others)], gast.Load())
    return [row[0] for row in rows]


def _holder(read: Statement) -> str | None:
    is_field = isinstance(read.value, gast.Subscript | gast.Attribute)
    is_single = type(read.targets[0]) is gast.Name
    return expression_source(read.value.value) if is_field and is_single else None


def _comprehension(start: Statement, loop: Statement) -> gast.expr | None:
    if type(start) is not gast.Assign or len(start.targets) != 1 or type(loop) is not gast.For:
        return None
    name, body, tests = getattr(start.targets[0], "id", None), loop.body, []
    if len(body) == 1 and type(body[0]) is gast.If and not body[0].orelse:
        body, tests = body[0].body, [body[0].test]
    if name is None or len(body) != 1:
        return None
    is_empty = type(start.value) is gast.List and not start.value.elts
    item = _appended(body[0], name) if is_empty else _added(body[0], name)
    read = (node for root in (item, loop.iter, *tests) if root for node in gast.walk(root))
    if item is None or any(getattr(node, "id", "") == name for node in read):
        return None
    source = gast.comprehension(loop.target, loop.iter, tests, 0)
    is_each = not tests and type(item) is gast.Name and item.id == getattr(loop.target, "id", "")
    if is_empty:
        return _call("list", loop.iter) if is_each else gast.ListComp(item, [source])
    if not _is_zero(start.value):
        return None
    terms = loop.iter if is_each else gast.GeneratorExp(item, [source])
    is_default = type(getattr(start.value, "value", None)) is int
    return _call("sum", terms) if is_default else _call("sum", terms, start.value)


def _call(function: str, *args: gast.expr) -> gast.expr:
    return gast.Call(gast.Name(function, gast.Load(), None, None), list(args), [])


def _appended(step: Statement, name: str) -> gast.expr | None:
    method: Any = getattr(step.value, "func", None) if type(step) is gast.Expr else None
    if type(method) is not gast.Attribute or method.attr != "append":
        return None
    return step.value.args[0] if getattr(method.value, "id", "") == name else None


def _added(step: Statement, name: str) -> gast.expr | None:
    is_sum = type(step) is gast.AugAssign and type(step.op) is gast.Add
    return step.value if is_sum and getattr(step.target, "id", "") == name else None


def _is_zero(value: gast.expr) -> bool:
    if type(value) is gast.Call and getattr(value.func, "attr", "").startswith("float"):
        value = value.args[0]
    return type(value) is gast.Constant and value.value == 0
