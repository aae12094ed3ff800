"""Paths and guards in the user's own words, for messages."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Sequence
from typing import Any

from transpile.guards import paths
from transpile.wrapping import innermost, parameter_names

SUBJECTS = {
    "type": "the type of {}",
    "dtype": "the dtype of {}",
    "rank": "the rank of {}",
    "length": "the length of {}",
    "keys": "the keys of {}",
    "layout": "the memory layout of {}",
    "items": "the kind of the items of {}",
    "distinct": "whether the items of {} are distinct",
    "among": "whether {} is among {other}",
    "digest": "the contents of {}",
    "size": "the size of {} on axis {key}",
    "size one": "whether {} has size 1 on axis {key}",
    "has": "whether {} has {key!r}",
    "has attribute": "whether {} has the attribute {key!r}",
    "has member": "whether {} has the member {key!r}",
    "must fit": "whether {}",
    "may fit": "whether {}",
    "same": "whether {} is {other}",
    "repeats": "whether the elements of {} share memory",
    "overlaps": "whether {} shares memory with {other}",
}


def expression(steps: Sequence[paths.Step], step: int, real: Callable[[int], Any]) -> str:
    """How the user would write what a step reaches. `real` gives the object at an earlier step."""
    parent, kind, key = steps[step]
    if kind == "self":
        return getattr(innermost(real(step)), "__name__", "the function")
    if kind == "argument":
        return parameter_names(real(-1), key + 1)[key]
    if kind == "call":
        return str(key[0].format(*(expression(steps, number, real) for number in key[1])))
    if parent < 0:
        return str(key)
    holder, _, held_as = steps[parent]
    if held_as == "__globals__" and kind == "item":
        return str(key)
    if key == "cell_contents" and steps[holder][2] == "__closure__":
        return str(real(steps[holder][0]).__code__.co_freevars[held_as])
    if held_as == "__defaults__" and kind == "item":
        code = real(holder).__code__
        return str(code.co_varnames[code.co_argcount - len(real(parent)) + key])
    whole = expression(steps, parent, real)
    if key == "__self__":
        return "self"
    if kind == "item":
        return f"{whole}.{key}" if held_as == "__dict__" else f"{whole}[{key!r}]"
    is_named = kind in ("attribute", "member") and not key.startswith("__")
    return f"{whole}.{key}" if is_named else whole


def first_miss(meta: dict[str, Any], g: Any, args: Any, kwargs: Any) -> str:
    """Why a stored entry does not serve this call."""
    steps, scope = ast.literal_eval(meta["steps"]), dict(paths.HELPERS)
    scope.update({"self": g, "v-1": g, "args": args, "kwargs": kwargs})
    expectations = zip(ast.literal_eval(meta["guards"]), meta["observed"], strict=True)

    def named(step: int) -> str:
        return f"`{expression(steps, step, lambda k: scope[f'v{k}'])}`"

    for test, variable, source in meta["walk"]:
        try:
            found = eval(source, scope)  # built from literals alone
        except Exception:
            return f"{named(int(variable[1:]))} is missing"
        if not test:
            scope[variable] = found
            continue
        (step, _, key), expected = next(expectations)
        if paths.describe(found) == expected:
            continue
        if test == "code":
            return f"{named(step)} has other code"
        other = named(key) if test in ("same", "overlaps", "among") else ""
        subject = SUBJECTS.get(test, "{}").format(named(step), key=key, other=other)
        return f"{subject} is {_brief(paths.describe(found))}, and was {_brief(expected)}"
    return "the arguments are passed in another way, or an object has been made anew"


def _brief(description: str) -> str:
    """A class is described with all its bases, and a value with its class."""
    classes = r"\['(?:builtins\.)?([^']*)'[^\]]*\] \((?:None|\([^)]*\)), \([^)]*\)\)"
    description = re.sub(r"dtype\('(\w+)'\)", r"\1", description)
    value = re.fullmatch(rf"\({classes}, (.*)\)", description)
    return f"{value[2] if value else re.sub(classes, lambda cls: cls[1], description):.80}"
