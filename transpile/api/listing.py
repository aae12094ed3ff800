"""The strings that `source` and `explain` return, which show themselves well in a notebook."""

import html
import textwrap
from collections.abc import Iterable
from typing import Self

from transpile.cache.paths import short_name

Place = tuple[str, int]
"""A file's name and a line number."""

# Every colour is mixed with the page's own text colour, so no theme has to be detected.
_STYLE = """
.tp-view { container-type: inline-size; --rule: color-mix(in srgb, currentColor 20%, transparent);
  text-align: left; font-size: 13px; line-height: 1.5 }
.tp-view .tp-panes { display: grid; grid-template-columns: fit-content(42%) minmax(0, 1fr);
  gap: 12px; align-items: start }
.tp-view .tp-pane { min-width: 0; border: 1px solid var(--rule); border-radius: 6px }
.tp-view .tp-panes > :first-child { position: sticky; top: 0; max-height: 95vh; overflow-y: auto }
@container (width < 700px) {
  .tp-view .tp-panes { grid-template-columns: minmax(0, 1fr) }
  .tp-view .tp-panes > :first-child { position: static; max-height: none }
}
.tp-view .tp-title { padding: 4px 10px; font-family: system-ui, sans-serif; overflow-wrap: anywhere;
  background: color-mix(in srgb, currentColor 7%, transparent) }
.tp-view .tp-pane pre { display: grid; grid-template-columns: minmax(max-content, 1fr); margin: 0;
  padding: 6px 0; border: 0; overflow-x: auto; white-space: pre; color: inherit; background: none;
  font: inherit; font-family: ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace }
.tp-view .tp-line { padding-right: 10px; outline: none }
.tp-view .tp-line::before { content: attr(data-line); display: inline-block; min-width: 4ch;
  padding-right: 1.5ch; text-align: right; opacity: 0.6 }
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
            lines += [""] * bool(i)
            lines[-1] += f'<span class="tp-{style}">{part}</span>' if style and part else part
    return lines[:-1]


def _line(number: int, code: str, link: int | None = None) -> str:
    linked = "" if link is None else f" tp-from-{link}"
    focus = "" if link is None else ' tabindex="-1"'  # so that a click or a tap holds the mark
    return f'<span class="tp-line{linked}" data-line="{number:d}"{focus}>{code}\n</span>'


def _title(text: str) -> str:
    return f'<div class="tp-title">{_escaped(text)}</div>'


def _view(body: str, rules: str = "") -> str:
    classes = "tp-view tex2jax_ignore mathjax_ignore"  # a user's `$` is not mathematics
    return f'<div class="{classes}"><style>{_STYLE}{rules}</style>{body}</div>'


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

    def __repr__(self) -> str:
        return self.rstrip("\n")

    def _repr_html_(self) -> str:
        links = {place: n for n, place in enumerate(dict.fromkeys(filter(None, self._origins)))}
        written = ""
        for filename, first, code in self._functions:
            lines = enumerate(_highlighted(textwrap.dedent(code)), first)
            rows = (_line(n, line, links.get((filename, n))) for n, line in lines)
            written += _title(short_name(filename)) + f"<pre>{''.join(rows)}</pre>"

        link_at = {n: links[place] for n, place in enumerate(self._origins, 1) if place}
        rows = (_line(n, line, link_at.get(n)) for n, line in enumerate(_highlighted(self), 1))
        generated = _title("Generated code") + f"<pre>{''.join(rows)}</pre>"
        body = f'<div class="tp-pane">{generated}</div>'
        if written:
            body = f'<div class="tp-panes"><div class="tp-pane">{written}</div>{body}</div>'
        rules = "".join(
            f".tp-view:has(.tp-from-{n}:is(:hover, :focus)) .tp-from-{n} {_MARK}\n"
            for n in links.values()
        )
        return _view(body, rules)


Note = tuple[str, int, str, str, str]
"""A file's name, a line number, that line's text, a kind such as "fused", and what to say."""


def _by_line(notes: Iterable[Note]) -> dict[str, dict[tuple[int, str], list[tuple[str, str]]]]:
    """Files in order of appearance, their lines in order, and no note twice."""
    files: dict[str, dict[tuple[int, str], list[tuple[str, str]]]] = {}
    for filename, number, code, kind, text in dict.fromkeys(notes):
        line = number, (code.strip().splitlines() or [""])[0]
        files.setdefault(filename, {}).setdefault(line, []).append((kind, text))
    return {filename: dict(sorted(lines.items())) for filename, lines in files.items()}


class Report(str):
    """Notes on the lines of a user's code."""

    _title: str
    _notes: tuple[Note, ...]

    def __new__(cls, title: str, notes: Iterable[Note] = ()) -> Self:
        notes = tuple((file, line, code, kind, text) for file, line, code, kind, text in notes)
        rows = [title]
        for filename, lines in _by_line(notes).items():
            for (number, code), remarks in lines.items():
                rows += ["", f"{short_name(filename)}:{number}: {code}".rstrip()]
                rows += [f"    {kind}: {text}" for kind, text in remarks]
        self = super().__new__(cls, _printable("\n".join(rows)))
        self._title, self._notes = title, notes
        return self

    def __reduce__(self) -> tuple[type, tuple[str, tuple[Note, ...]]]:
        return Report, (self._title, self._notes)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        body = _title(self._title)
        for filename, lines in _by_line(self._notes).items():
            body += _title(short_name(filename))
            for (number, code), remarks in lines.items():
                cells = "".join(
                    f"<b>{_escaped(kind)}</b> <span>{_escaped(text)}</span>\n"
                    for kind, text in remarks
                )
                body += f"<pre>{_line(number, _highlighted(code)[0])}</pre>"
                body += f'<div class="tp-notes">{cells}</div>'
        return _view(f'<div class="tp-pane">{body}</div>')
