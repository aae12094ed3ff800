"""The share of the corpus's loops that run natively under `jit(grad(f))`.

A program counts if its plain call runs a `for`, a `while` or a comprehension, and calls nothing of
SciPy. It is native if a kernel runs and the generated module runs no loop in Python, which it would
if a kernel declined. The exit status is 1 if the share is under 90%.
"""

import argparse
import ast
import contextlib
import importlib
import linecache
import pkgutil
import sys
import warnings
from functools import cache
from pathlib import Path

import numpy as np
from measuring import empty_cache

TESTS = Path(__file__).parent.parent / "tests"
LOOPS = (ast.For, ast.While, ast.ListComp, ast.DictComp, ast.SetComp, ast.GeneratorExp)


@cache
def syntax(file):
    return list(ast.walk(ast.parse("".join(linecache.getlines(file)))))


def lines_run(function, args):
    """The (file, line) of all the Python code that a call runs."""
    seen = set()

    def trace(frame, event, argument):
        seen.add((frame.f_code.co_filename, frame.f_lineno))
        return trace

    sys.settrace(trace)
    try:
        function(*args)
    finally:
        sys.settrace(None)
    return seen


def loops_among(lines, folder):
    files = {file for file, _ in lines if file.startswith(str(folder))}
    heads = {(file, n.lineno) for file in files for n in syntax(file) if isinstance(n, LOOPS)}
    return sorted(heads & lines)


def uses_scipy(lines):
    for file in {file for file, _ in lines if file.startswith(str(TESTS))}:
        names = {
            (alias.asname or alias.name).partition(".")[0]
            for node in syntax(file)
            if isinstance(node, ast.Import | ast.ImportFrom)
            for alias in node.names
            if (getattr(node, "module", None) or alias.name).startswith("scipy")
        }
        used = (n for n in syntax(file) if isinstance(n, ast.Name) and (file, n.lineno) in lines)
        if any(name.id in names for name in used):
            return True
    return False


def verdict(tp, case, folder):
    """`None` if the program does not count, "" if it is native, or else why it is not."""
    plain = lines_run(case.f, case.args(np.random.default_rng(0)))
    if uses_scipy(plain) or not loops_among(plain, TESTS):
        return None
    gradient = tp.jit(tp.grad(case.f, case.wrt))
    try:
        gradient(*case.args(np.random.default_rng(0)))
    except tp.TranspileError:
        return "is refused"
    lines = lines_run(gradient, case.args(np.random.default_rng(0)))
    if loops := loops_among(lines, folder):
        return f"runs `{linecache.getline(*loops[0]).strip()}` in Python"
    return "" if any(Path(file).name == "native.py" for file, _ in lines) else "has no kernel"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", metavar="NAME", default="", help="only programs that contain NAME")
    pattern = parser.parse_args().k
    sys.path.append(str(TESTS))
    corpus, verdicts = importlib.import_module("programs.corpus"), []
    for module in pkgutil.iter_modules(corpus.__path__):
        importlib.import_module(f"programs.corpus.{module.name}")
    with empty_cache() as folder:
        import transpile as tp

        for name in (name for name in corpus.CASES if pattern in name):
            with contextlib.redirect_stdout(None), warnings.catch_warnings(action="ignore"):
                why = verdict(tp, corpus.CASES[name], folder)
            verdicts += [] if why is None else [why]
            if why:
                print(f"{name} {why}", flush=True)
    print(f"{verdicts.count('')} of {len(verdicts)} programs run their loops natively")
    return int(verdicts.count("") < 0.9 * len(verdicts))


if __name__ == "__main__":
    sys.exit(main())
