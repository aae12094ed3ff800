"""The `match` statement."""

from __future__ import annotations

import functools
from collections import abc
from collections.abc import Callable, Sequence
from typing import Any

import gast

from transpile.frontend.calling import calls
from transpile.frontend.classes import objects
from transpile.frontend.flow import cold, control
from transpile.frontend.model import containers, dicts, operators
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.values import Value, is_cell, is_opaque
from transpile.frontend.syntax import assignments, expressions, statements


def run_match(m: Machine, s: Any) -> None:
    subject = m.resolve(expressions.evaluate(m, s.subject))

    def from_case(k: int) -> None:
        if k < len(s.cases):
            case = s.cases[k]
            tests = [lambda: _matches(m, case.pattern, subject)]
            tests += [lambda: expressions.test(m, case.guard)] if case.guard else []
            truth = _all(m, tests)
            m.place = case
            cold.fork(
                m, "case", truth, lambda: statements.block(m, case.body), lambda: from_case(k + 1)
            )

    from_case(0)


def _all(m: Machine, tests: Sequence[Callable[[], Value]]) -> Value:
    if len(tests) <= 1:
        return tests[0]() if tests else True
    return control.branch(m, tests[0](), lambda: _all(m, tests[1:]), lambda: False)


def _matches(m: Machine, pattern: Any, value: Value) -> Value:
    kind, value = type(pattern), m.resolve(value)

    def part(inner: Any, get: Callable[..., Value], key: Any) -> Callable[[], Value]:
        return lambda: _matches(m, inner, get(m, value, key))

    def capture(name: str | None, captured: Value) -> bool:
        if name:
            assignments.bind_name(m, name, captured)
        return True

    if kind is gast.MatchValue:
        return operators.truth(
            m, operators.compare(m, "eq", value, expressions.evaluate(m, pattern.value))
        )
    if kind is gast.MatchSingleton:
        return operators.identical(m, value, pattern.value)
    if kind is gast.MatchAs or kind is gast.MatchStar:
        inner = (
            [lambda: _matches(m, pattern.pattern, value)]
            if getattr(pattern, "pattern", None)
            else []
        )
        return _all(m, [*inner, lambda: capture(pattern.name, value)])
    if kind is gast.MatchOr:
        misses = [lambda p=p: control.negate(m, _matches(m, p, value)) for p in pattern.patterns]
        return control.negate(m, _all(m, misses))
    if is_opaque(value) and kind is not gast.MatchClass:
        m.refuse("this value comes from code that is not transformed.", "Test it with `if`.")
    if kind is gast.MatchSequence:
        if isinstance(value, str | bytes) or not _is_a(m, value, abc.Sequence):
            return False
        if any(type(p) is gast.MatchStar for p in pattern.patterns) and not is_cell(value, "list"):
            value = calls.call(m, list, [value])
        count = len(pattern.patterns)
        star = next((k for k, p in enumerate(pattern.patterns) if type(p) is gast.MatchStar), count)
        length = containers.length(m, value)
        fits = operators.compare(
            m, *(("eq", length, count) if star == count else ("ge", length, count - 1))
        )
        keys = [
            k if k < star else k - count if k > star else slice(k, k + 1 - count or None)
            for k in range(count)
        ]
        return _all(
            m,
            [
                lambda: fits,
                *(part(p, containers.getitem, k) for p, k in zip(pattern.patterns, keys)),
            ],
        )
    if kind is gast.MatchMapping:
        keys = [dicts.key_of(m, expressions.evaluate(m, key)) for key in pattern.keys]
        if not _is_a(m, value, abc.Mapping):
            return False
        value = value if is_cell(value, "dict") else calls.call(m, dict, [value])
        if not is_cell(value, "dict"):
            m.refuse("the keys of this mapping are not known.", "Test it with `if`.")
        if not set(keys) <= set(m.fields(value).keys):
            return False
        rest = {k: v for k, v in containers.content(m, value).items().items() if k not in keys}
        tests = [part(p, containers.getitem, key) for p, key in zip(pattern.patterns, keys)]
        return _all(m, [*tests, lambda: capture(pattern.rest, dicts.new(m, rest))])
    cls = expressions.evaluate(m, pattern.cls)
    names = getattr(objects.real_of(cls), "__match_args__", ())
    tests = [lambda: calls.call(m, isinstance, [value, cls])]
    if pattern.patterns and not names:  # as in `case float(x)`
        tests.append(lambda: _matches(m, pattern.patterns[0], value))
    pairs = [*zip(pattern.patterns, names), *zip(pattern.kwd_patterns, pattern.kwd_attrs)]
    for inner, name in pairs:
        tests += [functools.partial(calls.call, m, hasattr, [value, name])]
        tests += [part(inner, objects.get, name)]
    return _all(m, tests)


def _is_a(m: Machine, value: Value, cls: type) -> bool:
    return calls.call(m, isinstance, [value, cls]) is True
