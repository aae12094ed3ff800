"""What cannot be transformed is refused at the user's line, in the user's names."""

import pathlib
import re
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.special

import transpile as tp
from support.python_checks import X


def halvings(v):
    while True:
        yield v
        v = v / 2


def generator_advanced_by_next(x):
    values = halvings(x[0])
    return next(values) * next(values)


def haar(a):
    if len(a) > 1 and a[0] != 0:
        a[:] = np.concatenate([a[::2] * a[1::2], a[::2] - a[1::2]])
        haar(a[: len(a) // 2])


def recursion_that_writes_to_views(x):
    y = np.tile(x, 8)
    haar(y)
    return y[:4] @ x


def dataclass_defined_inside(x):
    @dataclass
    class Point:
        x: float

    return Point(x[0]).x


def changed_then_caught(x):
    total = 0.0
    try:
        for v in x:
            total += np.linalg.cholesky([[v]])[0, 0]
    except np.linalg.LinAlgError:
        pass
    return total


def evaluated_text(x):
    return eval("x[0]")


@pytest.mark.parametrize(
    "program, words, line",
    [
        (generator_advanced_by_next, "generator `halvings`", "values = halvings(x[0])"),
        (recursion_that_writes_to_views, "`haar` is recursive", "haar(a[:"),
        (dataclass_defined_inside, "Define it outside", "class Point:"),
        (changed_then_caught, "`total` is read after an exception", "return total"),
        (evaluated_text, "`eval`", "return eval("),
    ],
    ids=lambda part: getattr(part, "__name__", ""),
)
def test_the_error_names_the_line_and_the_reason(program, words, line):
    with pytest.raises(tp.TranspileError, match=re.escape(words)) as raised:
        tp.grad(program)(X)
    number = int(re.search(r"test_python_refusals.py:(\d+), in ", str(raised.value))[1])
    assert line in pathlib.Path(__file__).read_text().splitlines()[number - 1]
    assert line in str(raised.value)


def test_every_function_without_a_derivative_is_reported():
    def f(x):
        first = scipy.special.kolmogorov(x)
        second = scipy.special.ellip_harm(5, 8, 1, 1, x)
        return np.sum(first + second)

    with pytest.raises(tp.TranspileError, match=r"(?s)kolmogorov.*ellip_harm"):
        tp.grad(f)(X)


def test_every_unsupported_statement_is_reported():
    def f(x):
        first = eval("x[0]")
        double = 2 * first
        second = x.ctypes.strides
        return double * second[0]

    with pytest.raises(tp.TranspileError, match=r"(?s)eval.*ctypes") as raised:
        tp.grad(f)(X)
    assert "double" not in str(raised.value)


def test_identity_of_tuples_is_the_callers_or_is_refused():
    def all_but_first(x, rows):
        return sum(x * row[0] for row in rows if row is not rows[0])

    def all_but_least(x, rows):
        least = min(rows, key=lambda row: row[0])
        return sum(x * row[0] for row in rows if row is not least)

    first, equal, other = (tuple([value]) for value in (2.0, 2.0, 3.0))
    assert tp.grad(all_but_first)(1.0, (first, equal, other)) == 5
    assert tp.grad(all_but_first)(1.0, (first, first, other)) == 3
    with pytest.raises(tp.TranspileError, match="Compare with `==`"):
        tp.grad(all_but_least)(1.0, (first, equal, other))
