"""An entry's guards as Python functions: one to try it from disk, and one for every later call."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from transpile.guards import paths

BY_IDENTITY = ("type", "identity", "code")
ON_TWO_STEPS = ("same", "overlaps", "among")


def walk(
    steps: Sequence[paths.Step], guards: Sequence[paths.Guard], parameters: Sequence[int]
) -> list[tuple[str, str, str]]:
    """`(test, variable, source)` for each guard, after `("", variable, source)` for its steps."""
    lines: list[tuple[str, str, str]] = []
    done = {-1}

    def reach(number: int) -> None:
        if number not in done:
            for needed in paths.needs(steps[number]):
                reach(needed)
            done.add(number)
            lines.append(("", f"v{number}", paths.step_source(steps[number])))

    for guard in guards:
        step, test, key = guard
        reach(step)
        reach(key if test in ON_TWO_STEPS else -1)
        lines.append((test, f"v{step}", paths.guard_source(guard)))
    for number in parameters:
        reach(number)
    return lines


def _define(name: str, lines: Sequence[str], scope: dict[str, Any]) -> Callable[..., Any]:
    """A function of a call. An exception means that the call is of another kind."""
    body = "".join(f"  {line}\n" for line in lines)
    text = f"def {name}(self, args, kwargs):\n try:\n{body} except Exception:\n  return"
    exec(compile(text, "<transpile guards>", "exec"), scope)
    return scope.pop(name)


def observe(meta: dict[str, Any], g: Any, args: Any, kwargs: Any) -> list[Any] | None:
    """What a stored entry's guards see in this call, if it is what they saw when it was made."""
    lines = [f"yield {text}" if test else f"{name} = {text}" for test, name, text in meta["walk"]]
    observations = _define("observe", ["yield from ()", *lines], dict(paths.HELPERS))
    observed = []
    for expected, found in zip(meta["observed"], observations(g, args, kwargs)):
        if paths.describe(found) != expected:
            return None
        observed.append(found)
    return observed if len(observed) == len(meta["observed"]) else None


def _difference(test: str, name: str, source: str, expected: Any, k: int) -> str:
    """The cheapest condition under which a guard fails. `e{k}` will be what it expects."""
    if test == "value":
        cls, value = expected
        if issubclass(cls, float | complex | np.inexact):  # -0.0 is not 0.0, and NaN is NaN
            differs = f"repr({name}) != {repr(value)!r}"
        else:
            differs = f"{name} != e{k}"
        return f"{name} is not e{k} and (type({name}) is not type(e{k}) or {differs})"
    if test in BY_IDENTITY:
        return f"({source}) is not e{k}"
    if type(expected) is bool:
        return f"not ({source})" if expected else source
    if test == "dtype":
        return f"{source} is not e{k} and {source} != e{k}"
    if test == "keys" and any(isinstance(key, numbers.Number) for key in expected):  # 1 == 1.0
        return f"({source}) != e{k} or list(map(type, {name})) != list(map(type, e{k}))"
    return f"({source}) != e{k}"


def matcher(
    meta: dict[str, Any], observed: Sequence[Any], count: int, keywords: tuple[str, ...]
) -> Callable[[Any, Any, Any], Any]:
    """A function that gives the generated function's arguments for a call that it serves."""
    scope = dict(paths.HELPERS, keywords=keywords)
    named = "tuple(kwargs) != keywords" if keywords else "kwargs"
    lines, expectations = [f"if len(args) != {count} or {named}: return"], enumerate(observed)
    for test, name, source in meta["walk"]:
        if test:
            k, expected = next(expectations)
            scope[f"e{k}"] = expected[1] if test == "value" else expected
            lines.append(f"if {_difference(test, name, source, expected, k)}: return")
        else:
            lines.append(f"{name} = {source}")
    given = "".join(f"v{number}, " for number in meta["parameters"])
    return _define("match", [*lines, f"return ({given})"], scope)


def reached(meta: dict[str, Any], g: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    """Every object on the entry's paths in this call, by the variable for its step."""
    steps = [f"{name} = {text}" for test, name, text in meta["walk"] if not test]
    return _define("reach", [*steps, "return locals()"], dict(paths.HELPERS))(g, args, kwargs)
