"""Running statements. `break`, `continue` and `return` set flags that guard what follows."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from typing import Any

import gast

from transpile.frontend import (
    arrays,
    calls,
    columns,
    containers,
    control,
    exceptions,
    expressions,
    iteration,
    libraries,
    objects,
    operators,
    patterns,
    scopes,
    static,
)
from transpile.frontend.machine import Machine, Refusal, Thrown
from transpile.frontend.values import DEAD, UNBOUND, Cell, Columns, Lazy, Ref, Value
from transpile.ir import Var

DEEPEST = 10  # branches that hold the rest of their block; past this, flags keep the code flat


def block(m: Machine, body: Sequence[Any]) -> None:
    frame, k = m.frame, 0
    while k < len(body):
        skip = m.heap[frame.skip]
        skip = m.known.get(skip, skip) if type(skip) is Var else skip
        if skip is True:
            return
        if type(skip) is Var:
            end = next((j + 1 for j in range(k, len(body)) if scopes.may_exit(body[j])), len(body))
            _unless_skipped(m, skip, body[k:end])
            k = end
        elif _holds_the_rest(body[k]) and frame.depth < DEEPEST and k + 1 < len(body):
            _with_place(m, body[k], lambda k=k: _if(m, body[k], body[k + 1 :]))  # type: ignore[misc]
            return
        else:
            run(m, body[k])
            k += 1


def _holds_the_rest(s: Any) -> bool:
    return type(s) is gast.If and scopes.always_exits(s.body) != scopes.always_exits(s.orelse)


def _unless_skipped(m: Machine, skip: Var, group: Sequence[Any]) -> None:
    frame = m.frame

    def skipped() -> None:
        m.heap[frame.skip] = True
        loop = frame.loops[-1][0] if frame.loops else None
        table = frame.definition
        forget(m, group, table.live_at_head[loop] | table.live_after[loop] if loop else frozenset())

    def going() -> None:
        for flag in (frame.skip, frame.returned, *(stop for _, stop in frame.loops)):
            m.heap[flag] = False
        m.heap[frame.result] = DEAD
        block(m, group)

    m.place = group[0]
    control.branch(m, skip, skipped, going)


def forget(m: Machine, body: Sequence[Any], live: frozenset[str]) -> None:
    """Mark what these statements assign, and nothing will read, so that it merges with anything."""
    frame = m.frame
    for statement in body:
        for name in frame.definition.changed_by(statement) - live:
            m.heap[frame.cells[name]] = DEAD


def _with_place(m: Machine, statement: Any, action: Callable[[], Any]) -> None:
    expressions.point_at(m, statement)
    if not m.in_library:
        m.origin = m.origin._replace(statement=_text(m, statement))
    control.splitting(m, action)


def _text(m: Machine, s: Any) -> str:
    """A simple statement, or the head of a compound one, on one line."""
    file = m.frame.definition.file
    head = getattr(s, "iter", None) or (getattr(s, "test", None) if hasattr(s, "body") else None)
    last = head or s
    lines = [file.line(n) for n in range(s.lineno, min(last.end_lineno, s.lineno + 8) + 1)]
    if last.end_lineno < s.lineno + 9:
        lines[-1] = lines[-1][: file.column(last.end_lineno, last.end_col_offset)]
    lines[0] = lines[0][file.column(s.lineno, s.col_offset) :]
    text = " ".join(" ".join(lines).split()).replace("( ", "(").replace(" )", ")")
    return text + ":" * (head is not None)


def run(m: Machine, statement: Any) -> None:
    handler = HANDLERS.get(type(statement), _unsupported)
    _with_place(m, statement, lambda: handler(m, statement))


def _unsupported(m: Machine, s: Any) -> None:
    if type(s) is gast.ClassDef:
        m.refuse("a class cannot be defined inside the function.", "Define it outside.")
    m.refuse(f"this kind of statement ({type(s).__name__}) is not supported.", "Move it outside.")


def give_name(m: Machine, value: Value, name: str) -> None:
    """Let generated code call a value what the source calls it."""
    if type(value) is Cell:
        value.name = value.name or name
        content = m.heap[value]
        found = columns.leaves(content.pattern) if type(content) is Columns else []
    elif type(value) is Ref:
        if not value.path:
            value.cell.name = value.cell.name or name
        found = [m.heap[value.cell] if not value.path else None]
        if value.path and type(m.heap[value.cell]) is Var and not m.in_library:
            found = [arrays.read(m, value)]
    else:
        found = [value]
    for var in found:
        if type(var) is Var and not var.name:
            if not m.in_library:
                var.name = name
            elif var.source is None:
                var.source = name, var


def assign(m: Machine, target: Any, value: Value) -> None:
    kind = type(target)
    if kind is gast.Name:
        if not m.in_library or type(value) is not Ref or type(m.heap[value.cell]) is Var:
            cell_name = value.cell.name if type(value) is Ref else None
            give_name(m, value, target.id)
            if m.in_library and cell_name is not None:
                value.cell.name = cell_name
        bind_name(m, target.id, value)
    elif kind is gast.Attribute:
        owner = expressions.evaluate(m, target.value)
        give_name(m, value, target.attr) if not m.in_library else None
        objects.put(m, owner, expressions.mangled(m, target.attr), value)
    elif kind is gast.Subscript:
        owner, index = expressions.evaluate(m, target.value), expressions.evaluate(m, target.slice)
        containers.setitem(m, owner, index, value)
    else:
        for part, item in zip(target.elts, _unpacked(m, target.elts, value), strict=True):
            assign(m, getattr(part, "value", None) if type(part) is gast.Starred else part, item)


def bind_name(m: Machine, name: str, value: Value) -> None:
    cell = expressions.find_cell(m, name)
    if cell is None:
        calls.write_global(m, m.frame.module, name, value)
    else:
        calls.write_variable(m, cell, value)


def _unpacked(m: Machine, targets: list[Any], value: Value) -> list[Value]:
    star = next((k for k, t in enumerate(targets) if type(t) is gast.Starred), None)
    if star is None:
        return containers.unpack(m, value, len(targets))
    after = len(targets) - star - 1
    whole = columns.map_items(m, value, lambda item: item)
    calls.call(m, calls.prelude.check_at_least, [containers.length(m, whole), star + after])
    indices = [*range(star), slice(star, -after or None), *range(-after, 0)]
    return [containers.getitem(m, whole, index) for index in indices]


def _assign(m: Machine, s: Any) -> None:
    if s.value is not None:
        value = expressions.evaluate(m, s.value)
        for target in s.targets if type(s) is gast.Assign else [s.target]:
            expressions.apply(m, s, assign, target, value)


def _augmented(m: Machine, s: Any) -> None:
    target, name = s.target, expressions.BINARY[type(s.op)]
    if type(target) is gast.Name:
        old = expressions.evaluate(m, target)
    else:
        owner = m.resolve(expressions.evaluate(m, target.value))
        is_item = type(target) is gast.Subscript
        key = (
            expressions.evaluate(m, target.slice)
            if is_item
            else expressions.mangled(m, target.attr)
        )
        old = containers.getitem(m, owner, key) if is_item else objects.get(m, owner, key)
    operand = expressions.evaluate(m, s.value)
    new = expressions.apply(m, s, operators.in_place, name, old, operand)
    if type(target) is gast.Name:
        assign(m, target, new)
    elif (
        new is old
        and type(old) is Ref
        and (type(owner) is not Ref or old.cell is owner.cell)
        and type(owner) is not Lazy
        and _stays_put(m, owner, old)
    ):
        pass
    elif is_item:
        expressions.apply(m, s, containers.setitem, owner, key, new)
    else:
        give_name(m, new, key) if not m.in_library else None
        objects.put(m, owner, key, new)


def _stays_put(m: Machine, owner: Value, array: Ref) -> bool:
    """Whether storing an array back where it came from, after `+=`, would change nothing."""
    return type(owner) is Ref or (type(owner) is Cell and owner.kind != "object")


def _if(m: Machine, s: Any, rest: Sequence[Any] = ()) -> None:
    frame, truth = m.frame, expressions.test(m, s.test)
    last = rest[-1] if rest else s

    def side(body: Sequence[Any]) -> None:
        frame.depth += type(truth) is Var and bool(rest)
        try:
            block(m, body if scopes.always_exits(body) else [*body, *rest])
        finally:
            frame.depth -= type(truth) is Var and bool(rest)
        if m.heap[frame.skip] is False and last in frame.definition.live_after:
            forget(m, [s, *rest], frame.definition.live_after[last])
        elif m.heap[frame.skip] is not True and last in frame.definition.live_after:
            forget(m, [s, *rest], frame.definition.live_after[last] | _live_on_exit(m))

    expressions.point_at(m, s)
    control.branch(m, truth, lambda: side(s.body), lambda: side(s.orelse))


def _live_on_exit(m: Machine) -> frozenset[str]:
    if not m.frame.loops:
        return frozenset()
    loop, table = m.frame.loops[-1][0], m.frame.definition
    return table.live_at_head[loop] | table.live_after[loop]


def _leave(m: Machine, live: frozenset[str]) -> None:
    frame = m.frame
    m.heap[frame.skip] = True
    for name in frame.definition.locals - frame.definition.captured - live:
        m.heap[frame.cells[name]] = DEAD


def _break(m: Machine, s: Any) -> None:
    loop, stop = m.frame.loops[-1]
    m.heap[stop] = True
    _leave(m, m.frame.definition.live_after[loop])


def _continue(m: Machine, s: Any) -> None:
    _leave(m, m.frame.definition.live_at_head[m.frame.loops[-1][0]])


def _return(m: Machine, s: Any) -> None:
    _return_value(m, None if s.value is None else expressions.evaluate(m, s.value))


def _return_value(m: Machine, value: Value) -> None:
    frame = m.frame
    m.heap[frame.result] = value
    for flag in (frame.returned, *(stop for _, stop in frame.loops)):
        m.heap[flag] = True
    _leave(m, frozenset())


def _loop(m: Machine, s: Any, drive: Callable[[Callable[[], None], Cell], None]) -> None:
    """The part of `for` and `while` that is the same: flags, dead variables and `else`."""
    frame, stop = m.frame, m.variable(False, "stop")
    table, loops = frame.definition, m.frame.loops

    def iteration() -> None:
        m.heap[frame.returned], m.heap[frame.result] = False, DEAD
        outer, frame.loops = frame.loops, [*loops, (s, stop)]
        for _, flag in loops:
            m.heap[flag] = False
        try:
            block(m, s.body)
        finally:
            frame.loops = outer
        m.heap[frame.skip] = False
        broken = table.live_after[s] if m.heap[stop] is not False else frozenset()
        forget(m, [s], table.live_at_head[s] | broken)

    forget(m, [s], table.live_at_head[s] | scopes.loaded(getattr(s, "iter", [])))
    drive(iteration, stop)
    m.heap[frame.skip] = m.heap[frame.returned]
    if s.orelse:
        m.place = s.orelse[0]

        def otherwise() -> None:
            m.heap[frame.skip] = False
            block(m, s.orelse)

        control.branch(
            m,
            m.heap[stop],
            lambda: forget(m, s.orelse, table.live_after[s] | _live_on_exit(m)),
            otherwise,
        )


def _for(m: Machine, s: Any) -> None:
    iterable = expressions.evaluate(m, s.iter)

    def drive(iteration_: Callable[[], None], stop: Cell) -> None:
        def step(item: Value) -> None:
            m.origin = origin
            assign(m, s.target, item)
            iteration_()

        expressions.point_at(m, s)
        origin = m.origin
        iteration.each(m, iterable, step, stop)

    control.splitting(m, lambda: _loop(m, s, drive))


def _while(m: Machine, s: Any) -> None:
    origin = m.origin

    def drive(iteration_: Callable[[], None], stop: Cell) -> None:
        def test() -> Value:
            m.origin = origin
            truth = expressions.test(m, s.test)
            expressions.point_at(m, s)
            return truth

        def step(counter: Var | None = None) -> Value:
            m.heap[stop] = False
            iteration_()
            m.place = s.test
            return control.branch(m, m.heap[stop], lambda: False, test)

        go = test()
        site = "loop", m.site
        if m.strategies and m.strategies[site]:
            go = control.branch(m, go, step, lambda: False)
            expressions.point_at(m, s)
        rollback = m.checkpoint()
        try:
            if go is not False and not (m.strategies and m.strategies[site] > 1 and go is True):
                control.loop(m, go, (0, None, 1), step)
                return
            problem = None
        except Refusal as refusal:
            rollback()
            problem = refusal
        for _ in range(iteration.MOST_UNROLLED):
            try:
                if not static.evaluate(m, go):
                    return
            except static.NotStatic:
                break
            go = step()
        if problem:
            raise problem
        expressions.point_at(m, s)
        control.loop(m, go, (0, None, 1), step)

    _loop(m, s, drive)


def _expression(m: Machine, s: Any) -> None:
    node, frame = s.value, m.frame

    def give(item: Value) -> None:
        stopped = frame.on_yield(item)
        control.branch(m, stopped, lambda: _return_value(m, None), lambda: None)

    if type(node) is gast.Yield:
        give(None if node.value is None else expressions.evaluate(m, node.value))
    elif type(node) is gast.YieldFrom:
        iteration.each(m, expressions.evaluate(m, node.value), give, frame.returned)
    else:
        expressions.evaluate(m, node)


def _define(m: Machine, s: Any) -> None:
    decorators = [expressions.evaluate(m, d) for d in s.decorator_list]
    function: Value = expressions.function(m, s)
    for decorator in reversed(decorators):
        function = calls.call(m, decorator, [function])
    bind_name(m, s.name, function)


def _delete(m: Machine, s: Any) -> None:
    for target in s.targets:
        if type(target) is gast.Name:
            bind_name(m, target.id, UNBOUND)
        elif type(target) is gast.Subscript:
            owner = expressions.evaluate(m, target.value)
            containers.delitem(m, owner, expressions.evaluate(m, target.slice))
        else:
            _unsupported(m, s)


def _import(m: Machine, s: Any) -> None:
    package = (
        calls.read_global(m, m.frame.module, "__package__") if getattr(s, "level", 0) else None
    )

    def module(name: str) -> Value:
        real = calls.fold(m, importlib.import_module, [name, package])
        if libraries.is_known(real):
            return real
        return m.inputs.child(-1, "module", real.__name__)

    for alias in s.names:
        if type(s) is gast.Import:
            value = module(alias.name)
            name = alias.asname or alias.name.partition(".")[0]
            bind_name(m, name, value if alias.asname else module(name))
            continue
        base = "." * s.level + (s.module or "")
        value = objects.find(m, module(base), alias.name)
        if value is objects.MISSING:
            value = module(f"{base}.{alias.name}" if s.module else base + alias.name)
        bind_name(m, alias.asname or alias.name, value)


def _with(m: Machine, s: Any) -> None:
    outer = m.origin.errstate
    settings = dict(outer)
    for item in s.items:
        manager = expressions.evaluate(m, item.context_expr)
        if type(manager) is not Lazy or manager.kind != "errstate":
            m.refuse(
                "`with` is supported only for np.errstate.",
                "Move it outside the function, or into a helper that no differentiated value enters.",
            )
        settings = ({} if "all" in dict(manager.parts) else settings) | dict(manager.parts)
    m.origin = m.origin._replace(errstate=tuple(settings.items()))
    try:
        block(m, s.body)
    finally:
        m.origin = m.origin._replace(errstate=outer)


def _raise(m: Machine, s: Any) -> None:
    exception = m.frame.handling if s.exc is None else m.resolve(expressions.evaluate(m, s.exc))
    cause = () if s.cause is None else (m.resolve(expressions.evaluate(m, s.cause)),)
    expressions.point_at(m, s)
    raise Thrown(m.origin, exception or RuntimeError("No active exception to reraise"), cause)


def _assert(m: Machine, s: Any) -> None:
    def fail() -> None:
        message = [] if s.msg is None else [expressions.evaluate(m, s.msg)]
        expressions.point_at(m, s)
        m.throw(calls.call(m, AssertionError, message))

    if __debug__:
        control.branch(m, expressions.test(m, s.test), lambda: None, fail)


HANDLERS: dict[type, Callable[[Machine, Any], None]] = {
    gast.Assign: _assign,
    gast.AnnAssign: _assign,
    gast.AugAssign: _augmented,
    gast.Expr: _expression,
    gast.If: _if,
    gast.For: _for,
    gast.While: _while,
    gast.Break: _break,
    gast.Continue: _continue,
    gast.Return: _return,
    gast.FunctionDef: _define,
    gast.Delete: _delete,
    gast.Import: _import,
    gast.ImportFrom: _import,
    gast.With: _with,
    gast.Raise: _raise,
    gast.Assert: _assert,
    gast.Try: lambda m, s: exceptions.run_try(m, s),
    gast.Match: lambda m, s: patterns.run_match(m, s),
    **dict.fromkeys([gast.Pass, gast.Global, gast.Nonlocal], lambda m, s: None),
}
