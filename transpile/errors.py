"""The errors that users see, and the places in their source that these point at."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

from transpile.origins import Origin as Origin

# The compiler raises TypeError and ValueError for a wrong call. It never means to raise these.
FAULTS = (AssertionError, AttributeError, LookupError, NameError, StopIteration)


class Problem(NamedTuple):
    """Why one place cannot be transformed, and what to write instead."""

    origin: Origin
    reason: str
    remedy: str
    callers: tuple[Origin, ...] = ()  # from the user's line inwards, if the place is not theirs
    culprit: Callable[..., object] | None = None  # the function that lacks a rule

    def with_resort(self, resort: Hashable) -> Problem:
        return self._replace(origin=self.origin._replace(resort=resort))

    def __str__(self) -> str:
        origin = self.origin
        if not origin.file:
            return f"{self.reason}\n{self.remedy}".strip()
        lines = []
        if self.callers:
            first, *between = self.callers
            lines += _quoted(first, "this call cannot be transformed.")
            lines += [f"  through {_place(site)}" for site in between]
        return "\n".join([*lines, *_quoted(origin, self.reason), self.remedy]).rstrip()


def _place(origin: Origin) -> str:
    return f"{_short(origin.file)}:{origin.line}, in {origin.function}"


def _quoted(origin: Origin, remark: str) -> list[str]:
    lines = [f"{_place(origin)}: {remark}"]
    if text := origin.text.strip():
        lines.append(f"    {text}")
        if origin.span:
            indent = len(origin.text) - len(origin.text.lstrip())
            start, stop = (max(column - indent, 0) for column in origin.span)
            lines.append(" " * (4 + start) + "^" * max(min(stop, len(text)) - start, 1))
    return lines


def _short(path: str) -> str:
    _, is_installed, within = path.rpartition(f"site-packages{os.sep}")
    if is_installed:
        return within
    try:
        relative = os.path.relpath(path)
    except (OSError, ValueError):
        return path
    return path if relative.startswith("..") else relative


class TranspileError(Exception):
    """Code that cannot be transformed. The message gives the line, the reason and the way out."""

    __module__ = "transpile"

    def __init__(self, *problems: Problem | str) -> None:
        self._problems = tuple(
            p if isinstance(p, Problem) else Problem(Origin(), p, "") for p in problems
        )
        super().__init__("\n\n".join(dict.fromkeys(map(str, self._problems))))

    def __reduce__(self) -> tuple[Any, ...]:
        plain = (p._replace(origin=p.origin.place, culprit=None) for p in self._problems)
        return type(self), tuple(plain)


class ShapeError(TranspileError, ValueError):
    """Shapes that do not fit, or that cannot be proved to."""

    __module__ = "transpile"


class ChangeError(TranspileError, TypeError):
    """While the code ran, a value was changed in a way that it does not follow."""


class NoForwardMode(TypeError):
    """Forward mode met a `custom_vjp`. A transform that can use reverse mode instead does."""


def problems_of(error: TranspileError) -> tuple[Problem, ...]:
    return error._problems


def our_fault(origin: Origin, fault: Exception) -> Problem:
    return Problem(
        origin,
        f"transpile failed in this function, through a fault of its own ({fault!r:.100}).",
        "Please report it. Writing the code in another way may avoid it.",
    )


def refuse_all(problems: Iterable[Problem]) -> None:
    """Raise one error for all the problems, in source order, if there are any."""
    if found := sorted(problems, key=lambda p: (p.origin.file, p.origin.line)):
        raise TranspileError(*found)
