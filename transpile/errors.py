"""The errors that users see, and the places in their source that these point at."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any, NamedTuple


class Origin(NamedTuple):
    """The place in the user's source that a piece of generated code stands for."""

    file: str = ""
    line: int = 0
    function: str = ""
    text: str = ""  # that line of source, with its indentation
    span: tuple[int, int] | None = None  # the columns to underline
    statement: str = ""  # the whole statement on one line, for comments
    errstate: tuple[tuple[str, str], ...] = ()  # the `np.errstate` that is in force
    backward: bool = False  # whether the code belongs to a backward pass


class Problem(NamedTuple):
    """Why one place cannot be transformed, and what to write instead."""

    origin: Origin
    reason: str
    remedy: str

    def __str__(self) -> str:
        origin = self.origin
        if not origin.file:
            return f"{self.reason}\n{self.remedy}".strip()
        lines = [f"{_short(origin.file)}:{origin.line}, in {origin.function}: {self.reason}"]
        if text := origin.text.strip():
            lines.append(f"    {text}")
            if origin.span:
                indent = len(origin.text) - len(origin.text.lstrip())
                start, stop = (max(column - indent, 0) for column in origin.span)
                lines.append(" " * (4 + start) + "^" * max(min(stop, len(text)) - start, 1))
        return "\n".join([*lines, self.remedy]).rstrip()


def _short(path: str) -> str:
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
            dict.fromkeys(
                p if isinstance(p, Problem) else Problem(Origin(), p, "") for p in problems
            )
        )
        super().__init__("\n\n".join(map(str, self._problems)))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._problems


class ShapeError(TranspileError, ValueError):
    """Shapes that do not fit, or that cannot be proved to."""

    __module__ = "transpile"


def problems_of(error: TranspileError) -> tuple[Problem, ...]:
    return error._problems


def refuse_all(problems: Iterable[Problem]) -> None:
    """Raise one error for all the problems, in source order, if there are any."""
    if found := sorted(problems, key=lambda p: (p.origin.file, p.origin.line)):
        raise TranspileError(*found)
