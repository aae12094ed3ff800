"""Check that run time, transform time and code size grow in proportion to the program.

The exit status is 1 if a ratio is over its limit.
"""

import argparse
import importlib
import sys
from functools import cache, partial
from pathlib import Path
from time import process_time

import numpy as np
from measuring import Table, best_times, empty_cache


def recurrence(x):
    y = x.copy()
    for i in range(1, len(y)):
        y[i] = 0.5 * y[i - 1] * y[i] + x[i]
    return np.sum(y * y)


def small(x):
    return np.sin(x) * np.exp(-x * x) / (1.0 + x)


def statements(n):
    lines = [f"x = np.sin(x) * {1 + i / n} + 0.1 * x" for i in range(n)]
    return [*lines, "return np.sum(x)"]


def early_returns(n):
    lines = []
    for i in range(n):
        lines += [f"if x[0] > {2.0 + i}:", "    return np.sum(x * x)", f"x = np.sin(x) + {i / n}"]
    return [*lines, "return np.sum(x)"]


def branches(n):
    lines = []
    for i in range(n):
        lines += [f"if x[{i % 3}] > {i / n}:", f"    x = np.sin(x) * {1 + i / n}"]
    return [*lines, "return np.sum(x)"]


def long_sum(n):
    return ["return " + " + ".join(f"np.sin({1 + i / n} * x[{i % 3}])" for i in range(n))]


def gradient_over_function(tp, wrap):
    """Its cost as a multiple of the function's, at each size."""
    function, gradient = wrap(recurrence), wrap(tp.grad(recurrence))
    for n in (10_000, 100_000):
        x = np.random.default_rng(0).uniform(-0.5, 0.5, n)
        plain, derivative = best_times(partial(function, x), partial(gradient, x))
        yield derivative / plain


@cache
def transform(tp, folder, body, n):
    """Processor seconds to the source of a gradient that is not in the cache, and its length."""
    name = f"{body.__name__}_{n}"
    lines = ["import numpy as np\n\ndef f(x):", *body(n)]
    Path(folder, f"{name}.py").write_text("\n    ".join(lines) + "\n")
    importlib.invalidate_caches()
    f, x = importlib.import_module(name).f, np.array([0.1, 0.2, 0.3])
    start = process_time()
    text = tp.source(tp.grad(f), x)
    return {"seconds": process_time() - start, "characters": len(text)}


def growth(tp, folder, body, n, unit):
    transform(tp, folder, body, 2)  # so that imports are not timed
    return [transform(tp, folder, body, size)[unit] for size in (n, 10 * n)]


def first_and_fourth(tp):
    first = tp.grad(small)
    return [len(tp.source(g, 0.5)) for g in (first, tp.grad(tp.grad(tp.grad(first))))]


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    table = Table()
    with empty_cache() as folder:
        import transpile as tp

        sys.path.append(folder)
        table.heading("gradient / function, by element", "10,000", "100,000")
        table.row("without jit", 1.5, gradient_over_function, tp, lambda f: f)
        table.row("with jit", 1.5, gradient_over_function, tp, lambda f: tp.jit(f))
        for unit, limit in (("seconds", 15), ("characters", 12)):
            table.heading(f"{unit} of transform", "n", "10 n")
            for title, body, n in (
                ("100 statements", statements, 100),
                ("100 branches", branches, 100),
                ("10 early returns", early_returns, 10),
                ("a sum of 100 terms", long_sum, 100),
            ):
                table.row(title, limit, growth, tp, folder, body, n, unit)
        table.heading("characters of derivative", "first", "fourth")
        table.row("sin(x) * exp(-x * x) / (1 + x)", 64, first_and_fourth, tp)
    return int(table.missed > 0)


if __name__ == "__main__":
    sys.exit(main())
