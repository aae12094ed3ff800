"""The source of a function that only passes its arguments on, written again from its bytecode.

Libraries make such functions with `exec`, to give a wrapper a signature. The text is a guess, which
counts only if it compiles to the same code.
"""

from __future__ import annotations

import dis
from collections.abc import Sequence
from inspect import CO_VARARGS, CO_VARKEYWORDS
from types import CodeType
from typing import Any

SILENT = frozenset("RESUME PUSH_NULL PRECALL NOP EXTENDED_ARG COPY_FREE_VARS".split())
TO_TUPLE = ("LIST_TO_TUPLE", "CALL_INTRINSIC_1")


class Items(list[str]):
    """A tuple or a list that is being built, and may become the arguments of a call."""

    def __str__(self) -> str:
        return f"({''.join(f'{item}, ' for item in self)})"


class Keywords(list[str]):
    """The like for a dict of keyword arguments."""


def guesses(code: CodeType) -> list[str]:
    """The text of a `def`, if the code is one `return` of names, tuples and calls."""
    result = _result(code) if code.co_name.isidentifier() else None
    return [] if result is None else [f"def {code.co_name}({_parameters(code)}): return {result}\n"]


def _parameters(code: CodeType) -> str:
    names, count = list(code.co_varnames), code.co_argcount
    positional, named = names[:count], names[count : count + code.co_kwonlyargcount]
    rest = iter(names[count + len(named) :])
    if code.co_posonlyargcount:
        positional.insert(code.co_posonlyargcount, "/")
    star = [f"*{next(rest)}"] if code.co_flags & CO_VARARGS else ["*"] * bool(named)
    stars = [f"**{next(rest)}"] if code.co_flags & CO_VARKEYWORDS else []
    return ", ".join([*positional, *star, *named, *stars])


def _result(code: CodeType) -> str | None:
    stack: list[Any] = []
    names: tuple[str, ...] = ()  # of the keywords of the next call

    def take(count: int) -> list[object]:
        return [stack.pop() for _ in range(count)][::-1]

    for step in dis.get_instructions(code):
        name, value, count = step.opname, step.argval, step.arg or 0
        if name in SILENT or name in TO_TUPLE:
            continue
        if name == "RETURN_VALUE":
            return _text(stack[0]) if len(stack) == 1 else None
        if name.startswith("LOAD_FAST") or name in ("LOAD_GLOBAL", "LOAD_DEREF"):
            stack += value if type(value) is tuple else [value]
        elif name in ("LOAD_CONST", "LOAD_SMALL_INT"):
            stack.append([value])  # a plain list holds a constant
        elif name in ("LOAD_ATTR", "LOAD_METHOD"):
            stack.append(f"{_text(stack.pop())}.{value}")
        elif name in ("BUILD_TUPLE", "BUILD_LIST"):
            stack.append(Items(map(_text, take(count))))
        elif name in ("LIST_APPEND", "LIST_EXTEND") and type(items := stack[-2]) is Items:
            items.append("*" * (name == "LIST_EXTEND") + _text(stack.pop()))
        elif name == "BUILD_MAP":
            parts = take(2 * count)
            stack.append(_keywords([_constant(key) for key in parts[::2]], parts[1::2]))
        elif name == "BUILD_CONST_KEY_MAP":
            keys = _constant(stack.pop())
            stack.append(_keywords(keys, take(count)))
        elif name == "DICT_MERGE" and type(keywords := stack[-2]) is Keywords:
            more = stack.pop()
            keywords += more if type(more) is Keywords else [f"**{_text(more)}"]
        elif name == "KW_NAMES":
            names = code.co_consts[count]
        elif name in ("CALL", "CALL_KW"):
            names = _constant(stack.pop()) if name == "CALL_KW" else names
            named, given = _keywords(names, take(len(names))), take(count - len(names))
            stack.append(f"{_text(stack.pop())}({', '.join([*map(_text, given), *named])})")
            names = ()
        elif name == "CALL_FUNCTION_EX":
            named = stack.pop() if type(stack[-1]) is Keywords else Keywords()
            spread = stack.pop()
            positional = spread if type(spread) is Items else [f"*{_text(spread)}"]
            stack.append(f"{_text(stack.pop())}({', '.join([*positional, *named])})")
        else:
            return None
    return None


def _constant(part: object) -> tuple[str, ...]:
    return part[0] if type(part) is list else ()


def _keywords(keys: Sequence[object], values: list[object]) -> Keywords:
    return Keywords(f"{key}={_text(value)}" for key, value in zip(keys, values))


def _text(part: object) -> str:
    return repr(part[0]) if type(part) is list else str(part)
