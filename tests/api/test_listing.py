import pickle
from html.parser import HTMLParser

import numpy as np
import pytest

import transpile as tp
from transpile.api.listing import Report, Source
from transpile.cache.store import Entry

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


def test_report_leads_with_a_summary_and_the_worst_line():
    assert repr(REPORT).split("\n") == [
        "jit(f): 1 line copying inside a loop; 1 line stored for the backward pass; 1 line fused",
        "",
        "a.py:9: return y",
        f"    copied: {MARKUP}",
        "    fused: one loop",
        "",
        "a.py:3: y = x < 1  # \\x1b",
        "    stored: y",
    ]


def test_a_long_report_stays_short():
    notes = [("a.py", n, "", "fused", "") for n in range(1, 40) if n != 30]
    notes += [("a.py", n, "", "stored", "", size) for n, size in ((50, 8), (51, 4000))]
    rows = Report("f", notes).split("\n")
    assert rows[0] == "f: 2 lines stored for the backward pass (4,008 bytes); 38 lines fused"
    assert rows[2] == "a.py:51:" and rows[-2:] == ["Other lines:", "    fused: a.py:11-29, 31-39"]


def iterate(x):
    for _ in range(len(x)):
        x = np.tanh(x)
    return x.sum()


def test_the_line_in_the_inner_loop_comes_first():
    text = "for i in a:\n    f()\n    while b:\n        g()\n"
    entry = Entry("", text, {"origins": [("a.py", n) for n in (1, 2, 3, 4)]})
    report = Report.of("f", entry, [("a.py", n, "", "copied", "") for n in (2, 4)])
    assert report.index("a.py:4") < report.index("a.py:2")


def test_a_transformed_function_shows_its_latest_source():
    g = tp.grad(iterate)
    assert g._repr_html_() is None
    g(np.ones(2))
    assert g._repr_html_() == tp.source(g)._repr_html_()
    assert "<b>iterate</b>" in g._repr_html_() and "<b>iterate_grad</b>" in g._repr_html_()


@pytest.mark.parametrize(
    "value", [SOURCE, REPORT, Report(MARKUP, [(FILE, 1, "", MARKUP, "")])], ids=range(3)
)
def test_users_text_stays_text_and_pickles(value):
    page = Page(value)
    assert page.tags <= {"div", "style", "pre", "span", "b"}
    assert MARKUP in page.text
    copy = pickle.loads(pickle.dumps(value))
    assert (copy, copy._repr_html_()) == (value, value._repr_html_())
