"""From a call of a transformed function to the module that computes it."""

from __future__ import annotations

import inspect
import linecache
import os
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from transpile import devices
from transpile.api import staging
from transpile.api.transformed import Transformed
from transpile.backend.module import Module
from transpile.cache.dispatch import Program, collector_paused
from transpile.cache.paths import short_name
from transpile.errors import Origin, Problem, TranspileError
from transpile.frontend import calls, control, opaque
from transpile.frontend.inputs import Inputs
from transpile.frontend.machine import MOST_NODES, Machine, Refusal, Retry, Split
from transpile.frontend.values import Value
from transpile.ir import Block, Node, Var
from transpile.ir.control import CLOSURE
from transpile.ir.nodes import rename
from transpile.ir.types import OBJECT
from transpile.ir.verify import checked
from transpile.ops import families, python
from transpile.optimize import simplify
from transpile.transforms.loops import replace_nodes, unwrap

DEEPEST_BLOCK = 18  # Python allows 20 nested loops
# The compiler raises TypeError and ValueError for a wrong call. It never means to raise these.
FAULTS = (AssertionError, AttributeError, LookupError, NameError, StopIteration)
_lock = threading.RLock()


@contextmanager
def _room() -> Iterator[None]:
    """The compiler recurses for each level of nesting."""
    with _lock, collector_paused():
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(max(limit, 12_000))
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)


def generate(g: Transformed, args: Any, kwargs: Any, any_rank: bool = False) -> Program:
    families.load_named()
    staging.register_decorators()
    strategies: Counter[Any] = Counter()
    with _room():
        while True:
            m = Machine(Inputs(g, args, kwargs, any_rank), strategies)
            m.origin = _first_line(g)
            try:
                return _generate(m, g, args, kwargs)
            except Retry as retry:
                strategies[retry.site] += 1
                continue
            except Refusal as refusal:
                error = TranspileError(*refusal.problems)
            except RecursionError:
                error = _too_large(m)
            except TranspileError as raised:
                if m.updates_unknown and not strategies["numbers", None]:
                    strategies["numbers", None] += 1  # if it is a number, nothing has leaked
                    continue
                error = raised
            except FAULTS as fault:
                if os.environ.get("TRANSPILE_VERIFY"):
                    raise
                error = _our_fault(m, fault)
            if g._transform.suffix == "jit" and (
                error.__cause__ or not isinstance(g.__wrapped__, Transformed)
            ):
                return _as_written(m, g, args, kwargs, error)
            raise error.with_traceback(None) from error.__cause__


def _our_fault(m: Machine, fault: Exception) -> TranspileError:
    error = TranspileError(
        Problem(
            m.origin,
            f"transpile failed in this function, through a fault of its own ({fault!r:.100}).",
            "Please report it. Writing the code in another way may avoid it.",
        )
    )
    error.__cause__ = fault
    return error


def _too_large(m: Machine) -> TranspileError:
    return TranspileError(
        Problem(
            m.origin,
            f"the function is too large or too deeply nested: the limits are {MOST_NODES:,} "
            f"operations once helpers are inlined, {calls.DEEPEST} calls inside calls, and "
            f"{DEEPEST_BLOCK} loops inside loops.",
            "Use loops in place of repeated code, and split what is deeply nested.",
        )
    )


def innermost(g: Any) -> Any:
    while isinstance(g, Transformed) or hasattr(g, "func") or inspect.ismethod(g):
        g = g.__wrapped__ if isinstance(g, Transformed) else getattr(g, "func", None) or g.__func__
    return g


def _first_line(g: Transformed) -> Origin:
    code = getattr(innermost(g), "__code__", None)
    if code is None:
        return Origin()
    text = linecache.getline(code.co_filename, code.co_firstlineno).rstrip()
    return Origin(code.co_filename, code.co_firstlineno, code.co_name, text)


def _parameter_names(g: Any, count: int) -> list[str]:
    try:
        params = list(inspect.signature(g).parameters.values())
    except (TypeError, ValueError):
        params = []
    names = [p.name for p in params if p.kind <= p.POSITIONAL_OR_KEYWORD]
    rest = next((p.name.removesuffix("s") for p in params if p.kind is p.VAR_POSITIONAL), "x")
    return [*names, *[rest] * count][:count]


def _load_arguments(
    m: Machine, g: Transformed, args: Any, kwargs: Any
) -> tuple[list[int], list[Value], dict[str, Value]]:
    inputs, names = m.inputs, [*_parameter_names(g, len(args)), *kwargs]
    steps = [inputs.step(-1, "argument", k) for k in range(len(args))]
    steps += [inputs.step(-1, "keyword", key) for key in kwargs]
    values = [inputs.load(step, name) for step, name in zip(steps, names, strict=True)]
    for step, name in zip(steps, names, strict=True):
        inputs.variable(step).name = name
    return steps, values[: len(args)], dict(zip(kwargs, values[len(args) :], strict=True))


def _generate(m: Machine, g: Transformed, args: Any, kwargs: Any) -> Program:
    inputs = m.inputs
    function = inputs.child(-1, "self")
    steps, values, keywords = _load_arguments(m, g, args, kwargs)

    def finish(result: Value, wrapped: bool) -> Any:
        operand = opaque.reify(m, result, {"written": True})
        if wrapped:
            operand = m.node(python.LITERAL, [operand], [OBJECT])[0]
        inputs.flush(final=True)
        return operand

    def run() -> None:
        result = control.splitting(m, lambda: calls.call(m, function, values, keywords))
        rollback = m.checkpoint()
        try:
            found[:] = [finish(result, any(m.heap[c] is not inputs.cells[c] for c in inputs.dirty))]
        except Split:  # its form depends on the path taken
            rollback()
            found[:] = [control.splitting(m, lambda: finish(result, True))]

    found: list[Any] = [None]
    side = control.explore(m, run)
    inputs.check_sharing()
    block = Block((), (*inputs.prologue, *side.nodes), tuple(found))
    block = simplify(checked(replace_nodes(block, unwrap)))
    program = _program(m, g, steps, _own_captures(block))
    if _depth(block) > DEEPEST_BLOCK:  # it may still do, as a long chain of `elif` does
        try:
            compile(program.text, program.name, "exec")
        except (SyntaxError, MemoryError):
            raise RecursionError from None
    return program


def _depth(block: Block) -> int:
    return max((_depth(inner) + 1 for node in block.nodes for inner in node.blocks), default=0)


def _own_captures(block: Block) -> Block:
    """A closure outlives the call, so it gets its own copy of each array that others can reach."""
    nodes: list[Node] = []
    for node in block.nodes:
        if node.op is CLOSURE:
            own = {v: v.twin() for v in node.reads if getattr(v.type, "rank", 1) != 0}
            nodes += [
                Node(python.LITERAL, (v,), {}, (kept,), (), node.origin) for v, kept in own.items()
            ]
            node = node.map_blocks(lambda inner, own=own: rename(inner, own))  # type: ignore[misc]
        nodes.append(node)
    return block.replace(nodes=tuple(nodes))


def _as_written(
    m: Machine, g: Transformed, args: Any, kwargs: Any, error: TranspileError
) -> Program:
    """Under `jit`, a function that cannot be read is simply called."""
    inputs = m.inputs
    steps = [inputs.step(-1, "argument", k) for k in range(len(args))]
    steps += [inputs.step(-1, "keyword", key) for key in kwargs]
    given = [Var(OBJECT, name) for name in (*_parameter_names(g, len(args)), *kwargs)]
    function = Var(OBJECT, "function")
    inputs.variables = dict(zip(steps, given, strict=True))
    inputs.variables[inputs.step(inputs.step(-1, "self"), "attribute", "__wrapped__")] = function
    m.nodes, m.native = [], False
    keywords = dict(zip(kwargs, given[len(args) :], strict=True))
    results = m.node(python.UNKNOWN, [function, *given[: len(args)]], [OBJECT], keywords)
    notes = [
        (p.origin, "uncompiled", f"the whole function runs as it is: {p.reason}")
        for p in error._problems
    ]
    return _program(m, g, steps, Block((), tuple(m.nodes), results), notes)


def _title(g: Any) -> tuple[str, str]:
    """The generated function's name, and what it computes."""
    if not isinstance(g, Transformed):
        inner = innermost(g)
        name = getattr(inner, "__name__", type(inner).__name__)
        code = getattr(inner, "__code__", None)
        place = f" ({short_name(code.co_filename)}:{code.co_firstlineno})" if code else ""
        return name.strip("<>"), f"{name}{place}"
    name, subject = _title(g.__wrapped__)
    if isinstance(g.__wrapped__, Transformed) and g._transform.differentiates:
        subject = f"the {subject}" if g.__wrapped__._transform.differentiates else f"({subject})"
    return f"{name}_{g._transform.suffix}", g._transform.describe(
        subject, _parameter_names(g.__wrapped__, 64)
    )


def _program(
    m: Machine, g: Transformed, steps: list[int], block: Block, notes: Any = ()
) -> Program:
    inputs, on_device = m.inputs, devices.module_for(m.inputs)
    module = on_device or Module()
    free = set(block.free)
    steps = steps + [
        step for step, v in inputs.variables.items() if v in free and step not in steps
    ]
    block = block.replace(params=tuple(inputs.variables[step] for step in steps))
    assert not block.free, block.free
    name, doc = _title(g)
    title = module.fresh(name)
    module.notes += notes
    if on_device:
        block = on_device.prepare(block, fused=m.native)
    elif m.native:
        from transpile.backend.native import compile_native

        examples = {v: inputs.real(step) for step, v in inputs.variables.items()}
        block = compile_native(block, module, examples)
    starts_with_name = doc.startswith(_title(innermost(g))[1])
    module.add_function(
        title, block, f"{doc if starts_with_name else doc[0].upper() + doc[1:]}.", first=True
    )
    text, origins = module.text()
    return Program(
        name=title,
        text=text,
        steps=inputs.routes,
        guards=inputs.guards,
        parameters=steps,
        origins=[origin and (origin.file, origin.line, origin.function) for origin in origins],
        functions=[definition.text for definition in m.functions],
        notes=[
            (o.file, o.line, o.text.strip(), kind, text)
            for o, kind, text in dict.fromkeys(module.notes)
        ],
    )
