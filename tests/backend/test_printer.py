import ast
import io
import itertools
import math
import random
import textwrap
import tokenize
from pathlib import Path

import gast
import numpy as np
import pytest

from transpile.backend.printer.statements import Blank, Comment, expression_source, to_source

AS_RUFF_PRINTS_IT = '''\
"""A module."""

import numpy as np
from . import a as b

LIMIT = 1e-8


@np.vectorize
def f(a, /, b: int = 1, *c, d, e=2, **g):
    """One line."""
    a, b = b, a
    (a,) = x[i, j], x[1:-1], x[i + 1 :, ::2], x[()], x[: n // 2 : 2], x[*a, 0]
    y = -(h**2) + (-h) ** 2 * f(h) ** -a.b - (a - b) / (a * b) + 2**-a
    for i, (j, k) in zip(a, b):
        if not (a and b) or (c := 1) < d <= e:
            continue
        elif a if b else c:
            del a[0], b
        else:
            raise ValueError(f"{a!r:>{b}} {{ {d['k']}", 'say "hi"', b"\\xff") from None

    def inner():
        yield (lambda x=1: x, sum(x for x in a if x), {**a, 1: 2}, (1).real)

    match a:
        case [1 | 2 as n, *_] | {"k": P(n, y=None), **r} if n:
            pass
    result_of_the_call = some_module.some_function(
        first_argument_of_the_call, second_argument_of_the_call, axis=0
    )
    result_of_the_sum = (
        first_coefficient * first_variable
        + second_coefficient * second_variable
        - np.exp(third_variable)
    )
    return (
        gradient_of_the_first_argument,
        gradient_of_the_second_argument,
        gradient_of_the_third_argument,
    )
'''


def printed(*statements):
    return to_source(gast.Module(list(statements), []))[0]


def meaning(source):
    module = ast.parse(source)
    for node in ast.walk(module):
        if isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef):
            if text := ast.get_docstring(node):
                node.body[0].value.value = text.split()
    return ast.dump(module)


def check_round_trip(source):
    text, origins = to_source(gast.parse(source))
    assert meaning(text) == meaning(source)
    assert len(origins) == text.count("\n")
    assert max(map(len, text.split("\n"))) <= 100


def test_layout():
    assert to_source(gast.parse(AS_RUFF_PRINTS_IT))[0] == AS_RUFF_PRINTS_IT


@pytest.mark.parametrize(
    "path",
    sorted(Path(__file__).parents[1].glob("programs/corpus/*.py")),
    ids=lambda path: path.stem,
)
def test_corpus_round_trip(path):
    check_round_trip(path.read_text(encoding="utf-8"))


FORMS = [f"@ {op} @" for op in "+ - * / % ** << & | ^ < == in and or".split()]
FORMS += ["-@", "not @", "@ if @ else @", "lambda q: @", "@.attribute", "@(@)", "f(*@, k=@)"]
FORMS += ["@[@]", "x[@:@, @]", "@, @", "@,", "[@, @]", "{@: @}", "[@ for q in @ if @]", "q := @"]
STATEMENTS = ["y = @", "a[@], b = @", "y += @", "return @", "if @: pass", "assert @, @", "@"]


def test_random_expressions_round_trip():
    choose = random.Random(0).choice

    def fill(form, depth):
        def operand():
            if not depth:
                return choose(["x", "(2)", "1.5", "'text'", "a_rather_long_name"])
            return f"({fill(choose(FORMS), choose([0, depth - 1, depth - 1]))})"

        first, *rest = form.split("@")
        return first + "".join(operand() + part for part in rest)

    for _ in range(600):
        check_round_trip(fill(choose(STATEMENTS), 5))


@pytest.mark.parametrize(
    "source",
    [
        "y = " + " + ".join(f"x[{i}]" for i in range(150)),
        ", ".join(f"name_{i}" for i in range(40)) + " = f(x)",
        "def f(" + ", ".join(f"name_{i}" for i in range(40)) + "): pass",
        "raise ValueError('" + "word \\n" * 80 + "')",
        "y = '" + "x" * 300 + "'",
        "y = f'" + "some {x} and {y:.3f} " * 20 + "'",
        "try: a\nexcept* E as e: b\nelse: c\nfinally: d",
        "try: a\nexcept (E, F) as e: b\nexcept: c",
        "class A(B, k=1):\n x: int = 1\n async def f(self):\n  async with a as b, c: await d",
    ],
    ids=range(9),
)
def test_statements_round_trip(source):
    check_round_trip(source)


def test_a_long_sum_does_not_recurse():
    total = x = gast.Name("x", gast.Load(), None, None)
    for _ in range(5000):
        total = gast.BinOp(total, gast.Add(), x)
    assert expression_source(total) == " + ".join("x" * 5001)


PARTS = [0.0, -0.0, 1.5, -2.0, 1e-7, 1e22, math.inf, -math.inf, math.nan]
NUMBERS = [-3, True, *PARTS, *itertools.starmap(complex, itertools.product(PARTS, PARTS))]


def test_numbers_keep_their_value_in_any_place():
    for value in NUMBERS:
        constant = gast.Constant(value, None)
        assert repr(eval(expression_source(constant))) == repr(value)
        assert repr(eval(expression_source(gast.Attribute(constant, "real")))) == repr(value.real)
    power = gast.BinOp(gast.Constant(-2, None), gast.Pow(), gast.Constant(-2, None))
    assert expression_source(power) == "(-2) ** -2"
    with pytest.raises(TypeError, match="float64 has no literal"):
        expression_source(gast.Constant(np.float64(1), None))


AWKWARD = ['"', '""', '"""', "'''\"", "\\", "a\nb = 1", "a\rb", "\0\x1b\x0c\u2028\ud800", "{}é", ""]
AWKWARD += ['"""; raise SystemExit; """', "x" * 250, "word " * 60, "\\" * 99, "coding: utf-16"]


@pytest.mark.parametrize("text", AWKWARD, ids=range(len(AWKWARD)))
def test_text_stays_text(text):
    constant = gast.Constant(text, None)
    name = gast.Name("y", gast.Store(), None, None)
    joined = gast.JoinedStr([constant, gast.FormattedValue(constant, ord("r"), None)])
    value = gast.Assign([name], gast.Tuple([constant, joined], gast.Load()))
    source = printed(Comment(text), gast.Expr(constant), value)
    assert max(map(len, source.split("\n"))) <= 100
    assert tokenize.detect_encoding(io.BytesIO(source.encode()).readline)[0] == "utf-8"
    assert len(ast.parse(source).body) == 2
    namespace = {}
    exec(source.encode(), namespace)
    assert namespace["y"] == (text, text + repr(text))
    assert "".join(namespace["__doc__"].split()) == "".join(text.split()).replace(
        "\ud800", r"\ud800"
    )


def test_origins_comments_and_blanks():
    module = gast.parse(f"if a:\n  b({'x' * 50}, {'y' * 45})\nelif c:\n  d\nelse:\n  e")
    for node in gast.walk(module):
        node.origin = getattr(node, "lineno", None)
    module.body[0].orelse[0].body[:] = [Blank(), Comment("nothing\nhere"), Blank()]
    module.body += [Blank(), Blank(), Comment("end")]
    text, origins = to_source(module)
    assert text.endswith(
        textwrap.dedent("""\
        elif c:
            # nothing here
            pass
        else:
            e

        # end
        """)
    )
    assert origins == [1, 2, 2, 2, 2, 3, None, 3, 3, 6, None, None]
