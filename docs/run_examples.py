"""Run the Python blocks of a page in order, and check what they print.

    python docs/run_examples.py [--update] PAGE.md ...

A comment on the line before a block changes its meaning:

    <!-- output -->         it is what the block before it prints; --update rewrites it
    <!-- not run: why -->   it is a fragment, or needs hardware

A block that imports CuPy ends the page where there is no GPU.
"""

import argparse
import contextlib
import difflib
import io
import re
import sys
import tempfile
import textwrap
import types
from pathlib import Path

BLOCK = re.compile(
    r"^(?: *<!-- (?P<mark>[^\n]*?) -->\n)? *```(?P<language>\w*)\n(?P<text>.*?)^ *```$",
    re.MULTILINE | re.DOTALL,
)


def is_example(block):
    return block["language"] == "python" and not (block["mark"] or "").startswith(
        ("output", "not run")
    )


def has_gpu():
    try:
        import cupy

        return cupy.cuda.runtime.getDeviceCount() > 0
    except (ImportError, RuntimeError):
        return False


def with_true_output(page):
    """The page's text, with each output block as the examples really print it."""
    blocks = list(BLOCK.finditer(page))
    codes = {block: textwrap.dedent(block["text"]) for block in blocks if is_example(block)}
    module = sys.modules["example"] = types.ModuleType("example")
    edits, printed, lines = [], io.StringIO(), 0
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        path = Path(folder, "example.py").resolve()
        path.write_text("".join(codes.values()), encoding="utf-8")
        sys.path.insert(0, folder)
        for block in blocks:
            if code := codes.get(block):
                if re.search(r"^(import|from) cupy", code, re.MULTILINE) and not has_gpu():
                    break
                with contextlib.redirect_stdout(printed := io.StringIO()):
                    exec(compile("\n" * lines + code, str(path), "exec"), vars(module))
                lines += code.count("\n")
            elif block["mark"] == "output":
                edits.append((*block.span("text"), printed.getvalue().rstrip("\n") + "\n"))
    for start, stop, text in reversed(edits):
        page = page[:start] + text + page[stop:]
    return page


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("pages", nargs="+", type=Path)
    parser.add_argument("--update", action="store_true", help="rewrite the output blocks")
    options, status = parser.parse_args(), 0
    for path in options.pages:
        old = path.read_text(encoding="utf-8")
        new = with_true_output(old)
        if new != old and options.update:
            path.write_text(new, encoding="utf-8")
        elif new != old:
            changes = difflib.unified_diff(
                old.splitlines(), new.splitlines(), str(path), "printed", lineterm=""
            )
            print(
                *changes,
                "If the new output is right, run again with --update.",
                sep="\n",
                file=sys.stderr,
            )
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
