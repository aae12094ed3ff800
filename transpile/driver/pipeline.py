"""From a call of a transformed function to the module that computes it."""

from __future__ import annotations

import itertools
import linecache
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import transpile_runtime as rt
from transpile.api.jit import Jit
from transpile.api.transformed import Repair, Transformed
from transpile.api.vmap import Vmap
from transpile.cache.dispatch import Program
from transpile.driver import backends, refusals
from transpile.driver.storage import stored
from transpile.errors import FAULTS, Origin, Problem, TranspileError, our_fault, problems_of
from transpile.frontend.calling import calls, defined
from transpile.frontend.flow import control
from transpile.frontend.model import deferred
from transpile.frontend.outside import (
    columns,
    entry,
    fitting,
    identities,
    library_objects,
    overlaps,
    stores,
    tables,
    watching,
)
from transpile.frontend.outside.inputs import Inputs
from transpile.frontend.state.machine import Access, Machine, Refusal, Split
from transpile.frontend.state.strategies import Retry, Strategies, Strategy
from transpile.frontend.state.values import Value
from transpile.guards.paths import short_name
from transpile.ir import Block, Builder, ListOf, Node, Opaque, Var
from transpile.ir.control import CLOSURE
from transpile.ir.nodes import rename
from transpile.ir.types import OBJECT
from transpile.ir.verify import checked
from transpile.limits import DEEPEST_CALLS, DEEPEST_LOOPS, MOST_NODES, MOST_RETRIED, MOST_STATEMENTS
from transpile.ops import families, python
from transpile.optimize import simplify
from transpile.packages import versions_behind
from transpile.staging import table  # noqa: F401 (it registers the transforms)
from transpile.staging.staged import hoisted
from transpile.transforms.loops import replace_nodes, unwrap
from transpile.wrapping import innermost, parameter_names

_lock = threading.RLock()


@contextmanager
def _room() -> Iterator[None]:
    """The compiler recurses for each level of nesting."""
    with _lock:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(max(limit, 12_000))
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)


def generate(
    g: Transformed, args: Any, kwargs: Any, any_rank: bool = False, sized: bool = False
) -> Program:
    """If `sized`, the notes give the bytes that are stored for these arguments: do not cache it."""
    families.load_core()
    strategies, refusal, is_settled = Strategies(), None, False
    is_jit = g._transform.suffix == "jit"
    only_jit = is_jit and not isinstance(g.__wrapped__, Transformed)
    with _room():
        for passes in itertools.count(1):
            m = Machine(Inputs(g, args, kwargs, any_rank), strategies)
            m.origin = _first_line(g)
            try:
                return _generate(m, g, args, kwargs, sized)
            except (Retry, Exception) as failure:
                if isinstance(failure, Refusal | TranspileError) and not only_jit:
                    refusal = refusal if is_settled else _as_error(m, failure)
                    is_settled = refusals.try_last_resorts(m, failure, is_settled)
                if not only_jit:
                    refusals.hasten(m, passes)
                elif m.inputs.has_open_data and not strategies.requested:
                    strategies.start_over({Strategy.FIXED_DATA.at()})
                strategies.discarded += m.count
                if strategies.requested and refusals.is_endless(m, passes):
                    is_spent, refusal = True, refusal or refusals.endless(m)
                else:
                    is_spent = refusal is not None and strategies.package_statements > MOST_RETRIED
                if strategies.advance() and not is_spent:  # whatever failed did so without these
                    continue
                error = refusal if is_spent else _as_error(m, failure)
                if error is None and strategies.cold_problems and isinstance(failure, TypeError):
                    error = refusal  # the paths that are left give no result to transform
                if error is None:
                    raise
            if only_jit or (is_jit and error.__cause__):
                return _as_written(m, g, args, kwargs, error)
            error = refusal or error  # which says more than what went wrong in getting past it
            raise type(error)(*refusals.explained(problems_of(error))) from error.__cause__
    raise AssertionError


def _as_error(m: Machine, failure: BaseException) -> TranspileError | None:
    """What the user is told, unless the exception is theirs to see as it is."""
    if isinstance(failure, Refusal):
        return TranspileError(*failure.problems)
    if isinstance(failure, RecursionError):
        return _too_large(m)
    if isinstance(failure, FAULTS) and not os.environ.get("TRANSPILE_VERIFY"):
        return _our_fault(m, failure)
    return failure if isinstance(failure, TranspileError) else None


def _our_fault(m: Machine, fault: Exception) -> TranspileError:
    error = TranspileError(our_fault(m.origin, fault))
    error.__cause__ = fault
    return error


def _too_large(m: Machine) -> TranspileError:
    return TranspileError(
        Problem(
            m.origin,
            f"the function is too large or too deeply nested: the limits are {MOST_NODES:,} "
            f"operations once helpers are inlined, {DEEPEST_CALLS} calls inside calls and "
            f"{DEEPEST_LOOPS} loops inside loops; and no more than {MOST_STATEMENTS:,} statements "
            "are read.",
            "Use loops in place of repeated code, and split what is deeply nested.",
        )
    )


def _first_line(g: Transformed) -> Origin:
    code = getattr(innermost(g), "__code__", None)
    if code is None:
        return Origin()
    text = linecache.getline(code.co_filename, code.co_firstlineno).rstrip()
    return Origin(code.co_filename, code.co_firstlineno, code.co_name, text)


def _load_arguments(
    m: Machine, g: Transformed, args: Any, kwargs: Any
) -> tuple[list[int], list[Value], dict[str, Value]]:
    inputs, names = m.inputs, [*parameter_names(g, len(args)), *kwargs]
    steps = [inputs.step(-1, "argument", k) for k in range(len(args))]
    steps += [inputs.step(-1, "keyword", key) for key in kwargs]
    values = [inputs.load(step, name) for step, name in zip(steps, names, strict=True)]
    for step, name in zip(steps, names, strict=True):
        inputs.variable(step).name = name
    return steps, values[: len(args)], dict(zip(kwargs, values[len(args) :], strict=True))


def _generate(m: Machine, g: Transformed, args: Any, kwargs: Any, sized: bool) -> Program:
    inputs = m.inputs
    function = inputs.child(-1, "self")
    defined.watch(m)
    steps, values, keywords = _load_arguments(m, g, args, kwargs)

    m.is_silent = isinstance(g._transform, Repair)
    inputs.defers_stores = isinstance(g._transform, Jit | Vmap) and not m.tried(Strategy.AT_ONCE)

    def finish(result: Value, wrapped: bool) -> Any:
        operand = identities.returned(m, result)
        if wrapped or (inputs.defers_stores and inputs.dirty):
            operand = m.node(python.LITERAL, [operand], [OBJECT])[0]
        if inputs.defers_stores:
            control.splitting(m, lambda: stores.write_back(m))
        return operand

    def run() -> None:
        result = control.splitting(m, lambda: calls.call(m, function, values, keywords))
        rollback = m.checkpoint()
        try:
            found[:] = [finish(result, False)]
        except Split:  # its form depends on the path taken
            rollback()
            found[:] = [control.splitting(m, lambda: finish(result, True))]

    found: list[Any] = [None]
    side = control.explore(m, run)
    columns.check_records(inputs)
    overlaps.check_sharing(inputs)
    overlaps.check_reachable(inputs)
    tables.check_reads(m)
    library_objects.check_reliance(m)
    watching.define(m)
    if _replays(m) and not _can_be_repaired(m):
        m.request(Strategy.AT_ONCE.at())
    if m.strategies.requested:
        raise Retry
    if not side.reached and m.strategies.cold_problems:  # no path is left
        raise TranspileError(*next(reversed(m.strategies.cold_problems.values())))
    read = Block((), tuple(side.nodes), ())
    if m.native:
        read = hoisted(m, fitting.guarded(m, read, is_whole=True), is_whole=True)
    block = entry.whole_function(inputs, read.nodes, found[0])
    block = simplify(checked(replace_nodes(replace_nodes(block, unwrap), _without_holding)))
    storage = _storage(block, inputs) if sized else []  # before the backend changes the tapes
    program = _program(m, g, steps, _own_captures(block), m.notes)
    if storage:
        program.notes = [*(note for note in program.notes if note[3] != "stored"), *storage]
    if _depth(block) > DEEPEST_LOOPS:  # it may still do, as a long chain of `elif` does
        try:
            compile(program.text, program.name, "exec")
        except (SyntaxError, MemoryError):
            raise RecursionError from None
    return program


def _replays(m: Machine) -> bool:
    """Whether the code loses writes if it raises, so that `Repair` must then make them."""
    has_ragged = any(cell.cls is rt.Ragged and cell.step is not None for cell in m.written)
    return m.inputs.defers_stores and (has_ragged or bool(m.inputs.dirty))


def _can_be_repaired(m: Machine) -> bool:
    """Whether a second run without its output would take the same course as the first."""
    accesses = m.accesses
    reads_back = accesses[Access.READ] and accesses[Access.BLIND_WRITE]
    # Inside `try`, a write that is made at once may leave its array to Python, and count as output.
    if m.carried or m.inputs.shows_state:
        return False
    return not (reads_back or accesses[Access.ANYTHING] or accesses[Access.DRAW])


def _without_holding(b: Builder, node: Node) -> bool:
    """Once all derivatives are taken, it no longer matters what an object holds."""
    is_mark = node.op is python.CALL and node.args[0] == python.Named(
        "transpile_runtime", "holding"
    )
    if is_mark:
        b.node(python.ITSELF, [node.args[1]], node.results)
    return is_mark


def _storage(block: Block, inputs: Inputs) -> list[tuple[str, int, str, str, str, int, bool]]:
    values = {v: inputs.real(step) for step, v in inputs.variables.items()}
    return [
        (origin.file, origin.line, origin.text.strip(), kind, text, size, partial)
        for origin, text, size, kind, partial in stored(block, values)
    ]


def _depth(block: Block) -> int:
    return max((_depth(inner) + 1 for node in block.nodes for inner in node.blocks), default=0)


def _own_captures(block: Block) -> Block:
    """A closure outlives the call, so it gets its own copy of each array that others can reach."""
    nodes: list[Node] = []
    for node in block.nodes:
        if node.op is CLOSURE:
            own = {v: v.twin() for v in node.reads if getattr(v.type, "rank", 1) != 0}
            for v, kept in own.items():
                if deferred.of_real(v):
                    copy = python.Named("transpile_runtime", "copy")
                    nodes.append(Node(python.EFFECT, (copy, v), {}, (kept,), (), node.origin))
                else:
                    nodes.append(Node(python.LITERAL, (v,), {}, (kept,), (), node.origin))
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
    given = [Var(OBJECT, name) for name in (*parameter_names(g, len(args)), *kwargs)]
    function = Var(OBJECT, "function")
    inputs.variables = dict(zip(steps, given, strict=True))
    inputs.variables[inputs.step(inputs.step(-1, "self"), "attribute", "__wrapped__")] = function
    m.nodes, m.native, inputs.defers_stores = [], False, False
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
        subject, parameter_names(g.__wrapped__, 64)
    )


def _program(
    m: Machine, g: Transformed, steps: list[int], block: Block, notes: Any = ()
) -> Program:
    inputs = m.inputs
    module = backends.module_for(inputs)
    free = set(block.free)
    steps = steps + [
        step for step, v in inputs.variables.items() if v in free and step not in steps
    ]
    block = block.replace(params=tuple(inputs.variables[step] for step in steps))
    assert not block.free, block.free
    name, doc = _title(g)
    title = module.fresh(name)
    module.notes += notes
    shared = _shared_steps(inputs, block)
    block = backends.with_kernels(block, module, inputs, jit=m.native)
    starts_with_name = doc.startswith(_title(innermost(g))[1])
    module.add_function(
        title, block, f"{doc if starts_with_name else doc[0].upper() + doc[1:]}.", first=True
    )
    text, origins = module.text()
    twin = None
    if module.twin is not None:
        careful, its_origins = module.twin.careful.text()
        twin = {
            "text": careful,
            "origins": _places(its_origins),
            "sizes_fit": module.twin.sizes_fit and module.twin.sizes_fit.text()[0],
            "is_unguarded": module.twin.is_unguarded,
        }
    return Program(
        name=title,
        text=text,
        steps=inputs.routes,
        guards=inputs.guards,
        parameters=steps,
        origins=_places(origins),
        twin=twin,
        functions=[definition.text for definition in m.functions],
        notes=[
            (o.file, o.line, o.text.strip(), kind, text)
            for o, kind, text in dict.fromkeys(module.notes)
        ],
        versions=versions_behind(
            map(inputs.real, range(len(inputs.routes))),
            (line.split()[1] for line in module.imports),
        ),
        shared=shared,
        replays=_replays(m),
    )


def _places(origins: list[Origin | None]) -> list[Any]:
    """The user's line for each generated one, with those of the inlined calls around it."""

    def place(origin: Origin) -> tuple[str, int, str]:
        return origin.file, origin.line, origin.function

    def callers(origin: Origin) -> list[tuple[str, int, str]]:
        calls = origin.call.chain() if origin.call else ()
        return [place(c.site) for c in calls if c.callee.place and c.site.call is not None]

    return [origin and (*place(origin), callers(origin)) for origin in origins]


def _shared_steps(inputs: Inputs, block: Block) -> list[int]:
    """The inputs whose identity matters: the program changes them, or code that is not read may."""
    used = {
        v
        for node in block.walk()
        for v in node.operands
        if node.op is not python.PART
        and (isinstance(v.type, Opaque) or (node.op.effect and isinstance(v.type, ListOf)))
    }
    return [step for step, v in inputs.variables.items() if v in used]
