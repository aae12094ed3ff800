"""The manual's examples run, and print what the manual says."""

import re
from pathlib import Path

import pytest

import transpile as tp

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def pages_with_examples():
    for page in PAGES:
        if "```python" in page.read_text(encoding="utf-8"):
            marks = [] if page.name == "README.md" else [pytest.mark.slow]
            yield pytest.param(page, id=page.name, marks=marks)


@pytest.mark.parametrize("page", list(pages_with_examples()))
def test_examples(page, run_python):
    for framework in re.findall(r"^import (jax|torch)$", page.read_text("utf-8"), re.MULTILINE):
        pytest.importorskip(framework)
    run_python(ROOT / "docs/run_examples.py", page)


def test_wrong_output_is_found_and_updated(tmp_path, run_python):
    page, runner = tmp_path / "page.md", ROOT / "docs/run_examples.py"
    page.write_text("```python\nprint(1 + 1)\n```\n\n<!-- output -->\n```text\n3\n```\n")
    assert "-3\n+2\n" in run_python(runner, page, status=1).stderr
    run_python(runner, "--update", page)
    assert page.read_text().endswith("```text\n2\n```\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_has_every_public_name():
    text = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert [name for name in tp.__all__ if not re.search(rf"`(tp\.)?{name}\b", text)] == []
