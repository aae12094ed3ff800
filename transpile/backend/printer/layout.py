"""Break long lines, mostly where `ruff format` would.

A piece of code is a `str` of its text on one line. The subclasses of `Piece` also know where that
text can be broken, so a line that fits costs nothing more.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Self

WIDTH = 100
INDENT = "    "
# A longer list of short items, or of names, fills its lines, where ruff gives each its own.
FEW_ITEMS = 6
FEW_NAMES = 3
SHORT_ITEM = 26


class Lines:
    """The lines of one statement, as they are laid out."""

    def __init__(self, indent: str, start: str = "") -> None:
        self.done: list[str] = []
        self.current = start or indent

    def newline(self, indent: str) -> None:
        self.done.append(self.current)
        self.current = indent

    def put(self, piece: str, indent: str, after: int = 0, enclosed: bool = True) -> None:
        """Add a piece that `after` columns must follow. Only brackets break unless `enclosed`."""
        if isinstance(piece, Piece) and len(self.current) + len(piece) + after > WIDTH:
            piece.spread(self, indent, after, enclosed)
        else:
            self.current += piece


class Piece(str):
    __slots__ = ()

    def spread(self, lines: Lines, indent: str, after: int, enclosed: bool) -> None:
        """Lay this out over several lines."""
        raise NotImplementedError

    def head(self) -> int | None:
        """The columns up to the first place to break, if there is one."""
        return None


def _head(piece: str) -> int | None:
    return piece.head() if isinstance(piece, Piece) else None


class Row(Piece):
    """Pieces that follow each other directly. The last bracket is the first to be opened."""

    parts: Sequence[str]

    def __new__(cls, *parts: str) -> Self:
        self = str.__new__(cls, "".join(parts))
        self.parts = parts
        return self

    def head(self) -> int | None:
        before = 0
        for part in self.parts:
            if (head := _head(part)) is not None:
                return before + head
            before += len(part)
        return None

    def spread(self, lines: Lines, indent: str, after: int, enclosed: bool) -> None:
        following = []
        for part in reversed(self.parts):
            following.append(after)
            head = _head(part) if len(part) > SHORT_ITEM else None  # `[:, None]` stays whole
            after = after + len(part) if head is None else head
        for part in self.parts:
            lines.put(part, indent, following.pop(), enclosed)


class Chain(Piece):
    """Operands, each but the first led by its operator: on one line, or one to a line."""

    links: Sequence[str]

    def __new__(cls, links: Sequence[str]) -> Self:
        self = str.__new__(cls, " ".join(links))
        self.links = links
        return self

    def _row(self) -> Row:
        return Row(*[part for link in self.links for part in (" ", link)][1:])

    def head(self) -> int | None:
        return self._row().head()

    def spread(self, lines: Lines, indent: str, after: int, enclosed: bool) -> None:
        if not enclosed:
            self._row().spread(lines, indent, after, enclosed)
            return
        for link in self.links[:-1]:
            lines.put(link, indent)
            lines.newline(indent)
        lines.put(self.links[-1], indent, after)


class Brackets(Piece):
    """Brackets around one piece."""

    left: str
    inner: str
    right: str

    def __new__(cls, left: str, inner: str, right: str) -> Self:
        self = str.__new__(cls, left + inner + right)
        self.left, self.inner, self.right = left, inner, right
        return self

    def head(self) -> int | None:
        return len(self.left) if self.inner else None

    def spread(self, lines: Lines, indent: str, after: int, enclosed: bool) -> None:
        if not self.inner:
            lines.current += self
            return
        lines.current += self.left
        lines.newline(indent + INDENT)
        if isinstance(self.inner, Items) and self.inner.is_display:
            self.inner.spread(lines, indent + INDENT, 0, True)
        else:
            lines.put(self.inner, indent + INDENT)
        lines.newline(indent)
        lines.current += self.right


class Items(Piece):
    """Pieces between commas, inside brackets. Those of a display never share an inner line."""

    items: Sequence[str]
    is_display: bool
    last_comma: str

    def __new__(cls, items: Sequence[str], *, is_display: bool, is_tuple: bool = False) -> Self:
        self = str.__new__(cls, ", ".join(items) + "," * (is_tuple and len(items) == 1))
        self.items, self.is_display = items, is_display
        self.last_comma = "," * (is_tuple or is_display or len(items) > 1)
        return self

    def spread(self, lines: Lines, indent: str, after: int, enclosed: bool) -> None:
        are_short = len(self.items) > FEW_ITEMS and max(map(len, self.items)) <= SHORT_ITEM
        fills = are_short or (
            len(self.items) > FEW_NAMES and all(map(str.isidentifier, self.items))
        )
        for item, following in pairwise(self.items):
            lines.put(item, indent, 1)
            lines.current += ","
            if fills and len(lines.current) + len(following) + 2 <= WIDTH:
                lines.current += " "
            else:
                lines.newline(indent)
        lines.put(self.items[-1], indent, len(self.last_comma))
        lines.current += self.last_comma


class Bare(Piece):
    """A whole expression of a statement, which gets parentheses only in order to break."""

    inner: str
    try_without: bool

    def __new__(cls, inner: str, *, try_without: bool = False) -> Self:
        self = str.__new__(cls, inner)
        self.inner, self.try_without = inner, try_without
        return self

    def head(self) -> int | None:
        head = _head(self.inner) if self.try_without else None
        return 1 if head is None else head

    def spread(self, lines: Lines, indent: str, after: int, enclosed: bool) -> None:
        if self.try_without:
            trial = Lines(indent, lines.current)
            trial.put(self.inner, indent, after, enclosed=False)
            if max([len(trial.current) + after, *map(len, trial.done)]) <= WIDTH:
                lines.done += trial.done
                lines.current = trial.current
                return
        Brackets("(", self.inner, ")").spread(lines, indent, after, enclosed)


class Literal(Piece):
    """A string literal, which breaks between its units into adjacent literals."""

    prefix: str
    quote: str
    units: Sequence[str]

    def __new__(cls, prefix: str, quote: str, units: Sequence[str]) -> Self:
        self = str.__new__(cls, prefix + quote + "".join(units) + quote)
        self.prefix, self.quote, self.units = prefix, quote, units
        return self

    def spread(self, lines: Lines, indent: str, after: int, enclosed: bool) -> None:
        if not enclosed or len(self) < 20:
            lines.current += self
            return
        room = WIDTH - len(self.prefix) - 2 - after
        chunks = wrap(self.units, room - len(lines.current), room - len(indent))
        for i, chunk in enumerate(chunks):
            if i:
                lines.newline(indent)
            lines.current += self.prefix + self.quote + chunk + self.quote


def wrap(units: Sequence[str], first: int, later: int) -> list[str]:
    """Join units into chunks of at most `first`, then `later` columns; after a space if any."""
    chunks: list[str] = []
    chunk, word_start, room = "", 0, max(first, 10)
    for unit in units:
        while chunk and len(chunk) + len(unit) > room:
            cut = word_start or len(chunk)
            chunks.append(chunk[:cut])
            chunk, word_start, room = chunk[cut:], 0, max(later, 10)
        chunk += unit
        if unit == " ":
            word_start = len(chunk)
    return [*chunks, chunk]
