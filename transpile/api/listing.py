"""The strings that `source` and `explain` return, which show themselves well in a notebook."""

import ast
import html
import itertools
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

from transpile.cache.store import Entry
from transpile.guards.paths import short_name

Place = tuple[str, int]
"""A file's name and a line number."""

# Every colour is mixed with the page's own text colour, so no theme has to be detected.
_STYLE = """
.tp-view { container-type: inline-size; --rule: color-mix(in srgb, currentColor 20%, transparent);
  text-align: left; font-size: 13px; line-height: 1.5 }
.tp-view .tp-panes { display: grid; grid-template-columns: fit-content(45%) minmax(0, 1fr);
  gap: 12px; align-items: start }
.tp-view .tp-pane { min-width: 0; border: 1px solid var(--rule); border-radius: 6px }
.tp-view .tp-panes > :first-child { position: sticky; top: 0; max-height: 95vh; overflow-y: auto }
@container (width < 700px) {
  .tp-view .tp-panes { grid-template-columns: minmax(0, 1fr) }
  .tp-view .tp-panes > :first-child { position: static; max-height: none }
}
.tp-view .tp-title { padding: 4px 10px; font-family: system-ui, sans-serif; overflow-wrap: anywhere;
  background: color-mix(in srgb, currentColor 7%, transparent) }
.tp-view .tp-title span { opacity: 0.72; margin-left: 1ch }
.tp-view .tp-pane pre { display: block; margin: 0; padding: 6px 0; border: 0; color: inherit;
  white-space: pre-wrap; overflow-wrap: anywhere; word-break: normal; background: none;
  font: inherit; font-family: ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace }
.tp-view .tp-line { display: block; outline: none; padding: 0 10px 0 calc(9.5ch + var(--indent));
  text-indent: calc(-9.5ch - var(--indent)) }
.tp-view .tp-line::before { content: attr(data-line); display: inline-block; width: 4ch;
  margin-right: 1.5ch; text-indent: 0; text-align: right; opacity: 0.6 }
.tp-view .tp-notes { display: grid; grid-template-columns: max-content 1fr; gap: 2px 10px;
  padding: 0 10px 8px 43px; font-family: system-ui, sans-serif; overflow-wrap: anywhere }
.tp-view .tp-notes b { min-width: 6.5em }
.tp-view .tp-keyword { color: color-mix(in oklab, #b14cff 62%, currentColor) }
.tp-view .tp-name { color: color-mix(in oklab, #1f7cff 62%, currentColor) }
.tp-view .tp-string { color: color-mix(in oklab, #119c45 62%, currentColor) }
.tp-view .tp-number { color: color-mix(in oklab, #e06100 62%, currentColor) }
.tp-view .tp-comment { opacity: 0.72; font-style: italic }
"""
_MARK = "{ background: rgb(255 190 0 / 22%); box-shadow: inset 3px 0 #e0a000 }"


def _printable(text: str) -> str:
    """`text` with whatever a terminal would obey, or UTF-8 cannot hold, spelled out."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def _escaped(text: str) -> str:
    return html.escape(_printable(text))


def _with_code(text: str) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", _escaped(text))


def _highlighted(code: str) -> list[str]:
    """Each line of `code` as HTML."""
    from pygments.lexers.python import PythonLexer
    from pygments.token import Comment, Keyword, Name, Number, Operator, String

    styles = {
        Comment: "comment",
        Keyword: "keyword",
        Operator.Word: "keyword",
        Name.Function: "name",
        Name.Builtin: "name",
        Name.Decorator: "name",
        Number: "number",
        String: "string",
    }
    lines = [""]
    for token, text in PythonLexer(stripnl=False).get_tokens(code):
        style = next((style for kind, style in styles.items() if token in kind), None)
        for i, part in enumerate(map(_escaped, text.split("\n"))):
            if i:
                lines.append("")
            lines[-1] += f'<span class="tp-{style}">{part}</span>' if style and part else part
    return lines[:-1]


def _line(number: int, code: str, link: int | None = None) -> str:
    """A line that is too long for its pane wraps, and goes on to the right of where it began."""
    linked = "" if link is None else f" tp-from-{link}"
    focus = "" if link is None else ' tabindex="-1"'  # so that a click or a tap holds the mark
    indent = f'style="--indent: {len(code) - len(code.lstrip(" "))}ch"'
    return f'<span class="tp-line{linked}" data-line="{number:d}" {indent}{focus}>{code}\n</span>'


def _title(text: str, aside: str = "") -> str:
    return f'<div class="tp-title"><b>{_escaped(text)}</b> <span>{_escaped(aside)}</span></div>'


def _view(body: str, rules: str = "") -> str:
    classes = "tp-view tex2jax_ignore mathjax_ignore"  # a user's `$` is not mathematics
    return f'<div class="{classes}"><style>{_STYLE}{rules}</style>{body}</div>'


def _name_in(code: str) -> str:
    found = re.search(r"^\s*def (\w+)", code, re.MULTILINE)
    return found[1] if found else "lambda"


def _sections(module: str) -> Iterator[tuple[str, range]]:
    """Each function's name and line numbers. The imports go with the first."""
    functions = [node for node in ast.parse(module).body if isinstance(node, ast.FunctionDef)]
    lines, start = module.split("\n"), 1
    for function in functions:
        stop = len(lines) if function is functions[-1] else (function.end_lineno or 0) + 1
        while not lines[start - 1]:
            start += 1
        yield function.name, range(start, stop)
        start = stop


class Source(str):
    """Generated code. `path` is the file that holds it."""

    path: str
    _origins: tuple[Place | None, ...]
    _functions: tuple[tuple[str, int, str], ...]

    def __new__(
        cls,
        text: str,
        *,
        path: str = "",
        origins: Iterable[Place | None] = (),
        functions: Iterable[tuple[str, int, str]] = (),
    ) -> Self:
        self = super().__new__(cls, text)
        self.path = path
        self._origins = tuple((place[0], place[1]) if place else None for place in origins)
        self._functions = tuple(dict.fromkeys((file, line, code) for file, line, code in functions))
        return self

    @classmethod
    def of(cls, entry: Entry) -> Self:
        path, text, meta = entry
        return cls(text, path=path, origins=meta["origins"], functions=meta["functions"])

    def __repr__(self) -> str:
        return self.rstrip("\n")

    def _repr_html_(self) -> str:
        links = {place: n for n, place in enumerate(dict.fromkeys(filter(None, self._origins)))}
        written = ""
        for filename, first, code in self._functions:
            lines = enumerate(_highlighted(textwrap.dedent(code)), first)
            rows = (_line(n, line, links.get((filename, n))) for n, line in lines)
            written += _title(_name_in(code), f"{short_name(filename)}:{first}")
            written += f"<pre>{''.join(rows)}</pre>"

        link_at = {n: links[place] for n, place in enumerate(self._origins, 1) if place}
        code_lines = _highlighted(self)
        generated = ""
        for name, numbers in _sections(self):
            rows = (_line(n, code_lines[n - 1], link_at.get(n)) for n in numbers)
            generated += _title(name, "generated") + f"<pre>{''.join(rows)}</pre>"
        body = f'<div class="tp-pane">{generated}</div>'
        if written:
            body = f'<div class="tp-panes"><div class="tp-pane">{written}</div>{body}</div>'
        rules = "".join(
            f".tp-view:has(.tp-from-{n}:is(:hover, :focus)) .tp-from-{n} {_MARK}\n"
            for n in links.values()
        )
        return _view(body, rules)


class Note(NamedTuple):
    file: str
    line: int
    code: str  # that line's text
    kind: str  # a key of `KINDS`
    text: str
    size: int = 0  # in bytes
    partial: bool = False  # there may be more bytes


# What a kind of note says of its lines, from the costliest to the best.
KINDS = {
    "refused": "cannot be transformed if reached",
    "per example": "run once per example",
    "uncompiled": "uncompiled",
    "copied": "copying inside a loop",
    "grouped": "run once for each size",
    "stored": "stored for the backward pass",
    "recomputed": "recomputed in the backward pass",
    "rule": "with a rule of yours",
    "library": "calling a library",
    "native": "native",
    "fused": "fused",
}
MOST_LINES = 12  # of the user's that a report shows in full


def _severity(note: Note) -> int:
    """The lower, the worse. A kind that the table lacks comes after the costs."""
    return list(KINDS).index(note.kind if note.kind in KINDS else "rule")


def _depths(entry: Entry) -> dict[Place, int]:
    """In how many loops of the generated code each line of the user's is, at most."""
    origins, found = entry.meta["origins"], dict[Place, int]()

    def visit(node: ast.AST, depth: int) -> None:
        if isinstance(node, ast.stmt) and (origin := origins[node.lineno - 1]):
            place = origin[0], origin[1]
            found[place] = max(found.get(place, 0), depth)
        for child in ast.iter_child_nodes(node):
            visit(child, depth + isinstance(node, ast.For | ast.While))

    visit(ast.parse(entry.text), 0)
    return found


def _worst_first(notes: Iterable[Note], depths: Mapping[Place, int]) -> list[list[Note]]:
    """The notes of each line. Lines go by their worst kind, then by bytes, then by loops."""
    lines: dict[Place, list[Note]] = {}
    for note in sorted(dict.fromkeys(notes), key=_severity):
        lines.setdefault((note.file, note.line), []).append(note)

    def cost(place: Place) -> tuple[int, int, int, Place]:
        severity = _severity(lines[place][0])
        is_cost = severity < list(KINDS).index("rule")
        depth = depths.get(place, 0) if is_cost else 0
        return severity, -sum(note.size for note in lines[place]), -depth, place

    return [lines[place] for place in sorted(lines, key=cost)]


def _by_kind(lines: Sequence[Sequence[Note]]) -> dict[str, list[Note]]:
    notes = sorted(itertools.chain.from_iterable(lines), key=_severity)
    kinds: dict[str, list[Note]] = {}
    for note in notes:
        kinds.setdefault(note.kind, []).append(note)
    return kinds


def _summary(lines: Sequence[Sequence[Note]]) -> str:
    parts = []
    for kind, notes in _by_kind(lines).items():
        count, size = len({(n.file, n.line) for n in notes}), sum(n.size for n in notes)
        bound = "at least " if any(n.partial for n in notes) else ""
        total = f" ({bound}{size:,} bytes)" if size else ""
        parts.append(f"{count} line{'' if count == 1 else 's'} {KINDS.get(kind, kind)}{total}")
    return "; ".join(parts) or "plain array code, with nothing stored or copied in a loop"


def _places(notes: Sequence[Note]) -> str:
    """Such as "model.py:3-5, 9"."""
    files: dict[str, list[list[int]]] = {}
    for file, line in sorted({(note.file, note.line) for note in notes}):
        runs = files.setdefault(file, [])
        if runs and runs[-1][-1] == line - 1:
            runs[-1].append(line)
        else:
            runs.append([line])
    return "; ".join(
        f"{short_name(file)}:" + ", ".join(f"{r[0]}-{r[-1]}" if r[1:] else str(r[0]) for r in runs)
        for file, runs in files.items()
    )


def _first_line(code: str) -> str:
    return (code.strip().splitlines() or [""])[0]


class Report(str):
    """A summary, then the costliest lines of a user's code with their notes, then the others."""

    _title: str
    _depths: dict[Place, int]
    _lines: list[list[Note]]

    def __new__(
        cls, title: str, notes: Iterable[Any] = (), depths: Mapping[Place, int] | None = None
    ) -> Self:
        lines = _worst_first((Note(*note) for note in notes), depths or {})
        rows = [f"{title}: {_summary(lines)}"]
        for line in lines[:MOST_LINES]:
            file, number, code, *_ = line[0]
            rows += ["", f"{short_name(file)}:{number}: {_first_line(code)}".rstrip()]
            rows += [f"    {note.kind}: {note.text}" for note in line]
        if others := _by_kind(lines[MOST_LINES:]):
            rows += ["", "Other lines:", *(f"    {k}: {_places(n)}" for k, n in others.items())]
        self = super().__new__(cls, _printable("\n".join(rows)))
        self._title, self._depths, self._lines = title, dict(depths or {}), lines
        return self

    @classmethod
    def of(cls, title: str, entry: Entry, notes: Iterable[Any]) -> Self:
        return cls(title, notes, _depths(entry))

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Report, (self._title, [note for line in self._lines for note in line], self._depths)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        def remarks(pairs: Iterable[tuple[str, str]]) -> str:
            cells = (f"<b>{_escaped(kind)}</b> <span>{_with_code(t)}</span>\n" for kind, t in pairs)
            return f'<div class="tp-notes">{"".join(cells)}</div>'

        body, shown = _title(self._title, _summary(self._lines)), None
        for line in self._lines[:MOST_LINES]:
            file, number, code, *_ = line[0]
            if file != shown:
                body, shown = body + _title("", short_name(file)), file
            body += f"<pre>{_line(number, _highlighted(_first_line(code))[0])}</pre>"
            body += remarks((note.kind, note.text) for note in line)
        if others := _by_kind(self._lines[MOST_LINES:]):
            body += _title("", "other lines")
            body += remarks((kind, _places(notes)) for kind, notes in others.items())
        return _view(f'<div class="tp-pane">{body}</div>')
