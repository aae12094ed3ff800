"""Functions under `functools.cache`."""

from __future__ import annotations

import functools
import types
from typing import Any, NamedTuple

from transpile.frontend.calling import calls
from transpile.frontend.classes import objects
from transpile.frontend.model import arrays, operators
from transpile.frontend.outside import identities, tables, unknown_calls
from transpile.frontend.prelude.memos import Memo, recalled
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.strategies import Place, Strategy
from transpile.frontend.state.values import (
    UNBOUND,
    Cell,
    External,
    Fields,
    Intrinsic,
    Keywords,
    Partial,
    Value,
    is_array,
    is_constant,
    is_number,
)
from transpile.guards import paths
from transpile.ir import Block, Node
from transpile.ir.control import RAISE, RECURSE, RECURSIVE
from transpile.packages import is_installed

MEMOISED = type(functools.cache(len))


def call(m: Machine, function: External, args: Any, kwargs: Keywords) -> Value:
    """A function under `functools.cache` is read like any other, unless its memory shows.

    What an installed package has memoised for constant arguments is one of its settings or tables.
    That is looked up before each call, like a global.
    """
    rollback, count = m.checkpoint(), len(m.nodes)
    inner = m.inputs.child(function.step, "attribute", "__wrapped__")
    if _is_installed(inner) and (step := tables.constant_call(m, function, args, kwargs)):
        return m.inputs.load(step)
    with m.watching_reads() as reads:
        result = _remembered(None, m, inner, None, *args, **kwargs)
    nodes = _nodes_since(m, count)
    shows = any(n.op is RECURSIVE or _is_effect(n) for n in nodes)
    shows = shows or any(_is_state(m, cell) for cell in reads if not _is_installed(inner))
    is_fixed = not any(operators.varies(m, m.resolve(arg)) for arg in (*args, *kwargs.values()))
    is_fixed = is_fixed and all(v.fixed for v in Block((), tuple(m.nodes[count:]), ()).free)
    if _is_written_to(m, result, function.real) or (shows and is_fixed):
        rollback()
        return unknown_calls.keep(m, function, args, kwargs)
    return result


def _is_written_to(m: Machine, result: Value, place: Place) -> bool:
    """Whether a pass has seen a write to a result, which would reach what is remembered."""
    request = Strategy.GENERATOR.at(place)
    for part in identities.reachable(m, result):
        if type(part) is Cell and part.step is None:
            part.on_write += (request,)
    return request in m.strategies


def _is_state(m: Machine, cell: Cell) -> bool:
    """Whether this is data of the caller's, which may have changed since a result was stored."""
    if cell.step is None:
        return False
    held = objects.real_of(m.inputs.fill(cell))
    return held is not UNBOUND and not callable(held) and not isinstance(held, types.ModuleType)


def _is_installed(function: Value) -> bool:
    """A package memoises a function of its own tables because these stay as they are."""
    code = getattr(objects.real_of(function), "__code__", None)
    return code is not None and is_installed(code.co_filename)


def _nodes_since(m: Machine, count: int) -> list[Node]:
    return list(Block((), tuple(m.nodes[count:]), ()).walk())


def _is_effect(node: Node) -> bool:
    return node.op.effect and node.op is not RAISE


def decorated(m: Machine, function: Value) -> Value:
    """`functools.cache(function)`, where the program itself says that."""
    return Partial(Intrinsic(functools.partial(_remembered, m.site)), (function, _memo(m, m.site)))


def _memo(m: Machine, site: Place) -> Value:
    return calls.call(m, Memo, ()) if m.tried(Strategy.MEMO, site) else None


class _Scope(NamedTuple):
    """The calls that share results."""

    site: Place
    memo: Value  # `None` until a pass has found that it is needed
    given: tuple[Value, ...]  # arguments that are the same value throughout


def _key(m: Machine, scope: _Scope, value: Value) -> Value:
    """What to look a value up by, or else `UNBOUND`.

    Two floats that are equal may differ in their derivatives, so one that varies is no key.
    """
    value = m.resolve(value)
    if type(value) is tuple:
        keys = tuple(_key(m, scope, part) for part in value)
        return UNBOUND if any(key is UNBOUND for key in keys) else keys
    if is_constant(value) and paths.is_literal(value):
        return value
    if is_array(value) and (kind := arrays.type_of(value)).rank == 0:
        if kind.kind in ("b", "i") or (kind.kind == "f" and not operators.varies(m, value)):
            return calls.call(m, float if kind.kind == "f" else int, (value,))
    places = (k for k, other in enumerate(scope.given) if other is value)
    return next(((..., k) for k in places), UNBOUND)


def _is_listable(value: Value) -> bool:
    return all(map(_is_listable, value)) if type(value) is tuple else is_array(value)


def _remembered(
    site: Place, m: Machine, function: Value, memo: Value, /, *args: Value, **kwargs: Value
) -> Value:
    """A call of a memoised function. `site` is where the program has decorated it, if it has.

    Without that, or with an argument that is no key, results are shared within the outermost call.
    """
    outer = m.memos.get(function)
    scope, arguments = outer or _Scope(site, memo, ()), (*args, *kwargs.items())
    key = _key(m, scope, arguments)
    if outer is None and (site is None or key is UNBOUND):
        given = tuple(map(m.resolve, (*args, *kwargs.values())))
        scope = _Scope(m.site, _memo(m, m.site), given)
        key = _key(m, scope, arguments)
    start, count, m.memos[function] = m.moment(), len(m.nodes), scope
    try:
        if scope.memo is not None and key is not UNBOUND:
            later = Partial(function, args, Fields.of(kwargs))
            return calls.call(m, recalled, (scope.memo, key, later))
        with m.watching_reads() as reads:
            result = _once(m, function, args, kwargs)
    finally:
        m.memos[function] = outer
    if site is not None and _is_written_to(m, result, (site, "result")):
        m.refuse("what this memoised function returns is changed later.", "Change a copy of it.")
    nodes = _nodes_since(m, count)
    recurs = outer is not None and any(node.op in (RECURSE, RECURSIVE) for node in nodes)
    shows = scope.site == site and any(map(_is_effect, nodes))
    if key is not UNBOUND and _is_listable(result):
        request = Strategy.MEMO.at(scope.site)
        if recurs or shows:
            m.request(request)
        for cell in reads if scope.site == site else ():
            if cell.born < start and request not in cell.on_write:
                cell.on_write += (request,)  # the result would be computed again from other data
    return result


def _once(m: Machine, function: Value, args: tuple[Value, ...], kwargs: Keywords) -> Value:
    """With constant arguments, a number is computed only once."""
    if kwargs or not is_constant(args):
        return calls.call(m, function, args, kwargs)
    key = function, repr(args)
    if key in m.memos:
        result, nodes, count, last = m.memos[key]
        in_sight = any(nodes is block for block in (*m.open, m.nodes))
        if in_sight and nodes[count - 1 : count] == last:
            return result
    result = calls.call(m, function, args)
    if is_number(result):
        m.memos[key] = result, m.nodes, len(m.nodes), m.nodes[-1:]
    return result
