import pickle
from html.parser import HTMLParser

import pytest

from transpile.api.listing import Report, Source

MARKUP = '</pre></style><script>alert("&amp;")</script>'
WRITTEN = f"def f(x):\n    y = x * x  # {MARKUP}\n\n    return y\n"
GENERATED = 'def f_grad(x):\n    """Two\n    lines."""\n    d_y = 1\n    return 2 * x * d_y\n'
FILE = f'/home/"><img src=x>/{MARKUP}<i>.py'
SOURCE = Source(
    GENERATED,
    path=FILE,
    origins=[None, None, None, (FILE, 13), (FILE, 11)],
    functions=[(FILE, 10, WRITTEN)],
)
REPORT = Report(
    "jit(f)",
    [
        ("/home/a.py", 9, "  return y\n", "fused", "one loop"),
        ("/home/a.py", 3, "y = x < 1  # \x1b", "stored", "y"),
        ("/home/a.py", 9, "  return y\n", "copied", MARKUP),
        ("/home/a.py", 9, "  return y\n", "fused", "one loop"),
    ],
)


class Page(HTMLParser):
    def __init__(self, value):
        super().__init__()
        self.tags, self.lines, self.text = set(), [], ""
        self.feed(value._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if "data-line" in (attributes := dict(attributes)):
            self.lines.append((int(attributes["data-line"]), attributes["class"]))

    def handle_data(self, data):
        self.text += data


def test_source_is_its_text():
    assert SOURCE == GENERATED == repr(SOURCE) + "\n"
    assert SOURCE.path == FILE


def test_source_links_lines_to_their_origins():
    page = Page(SOURCE)
    assert WRITTEN in page.text and GENERATED in page.text
    classes = dict(page.lines)
    assert list(classes) == [10, 11, 12, 13, 1, 2, 3, 4, 5]
    assert classes[13] == classes[4] != classes[11] == classes[5] != classes[10] == classes[1]


def test_report_groups_notes_by_line():
    assert repr(REPORT).split("\n") == [
        "jit(f)",
        "",
        "a.py:3: y = x < 1  # \\x1b",
        "    stored: y",
        "",
        "a.py:9: return y",
        "    fused: one loop",
        f"    copied: {MARKUP}",
    ]


@pytest.mark.parametrize(
    "value", [SOURCE, REPORT, Report(MARKUP, [(FILE, 1, "", MARKUP, "")])], ids=range(3)
)
def test_users_text_stays_text_and_pickles(value):
    page = Page(value)
    assert page.tags <= {"div", "style", "pre", "span", "b"}
    assert MARKUP in page.text
    copy = pickle.loads(pickle.dumps(value))
    assert (copy, copy._repr_html_()) == (value, value._repr_html_())
