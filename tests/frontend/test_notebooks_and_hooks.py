"""Source is found where tools move or rewrite it, and is never taken on trust."""

import functools
import importlib.machinery
import importlib.util
import itertools
import math
import sys
import textwrap

import numpy as np
import pytest

import transpile as tp
from transpile.frontend.state import bytecode, texts


@pytest.fixture
def run(run_python, tmp_path):
    def run(text, *flags, **variables):
        (tmp_path / "script.py").write_text(textwrap.dedent(text))
        return run_python(*flags, "script.py", **variables).stdout.splitlines()

    return run


@pytest.fixture
def cells(run, tmp_path):
    """Run cells in IPython, and return what they `show`."""
    pytest.importorskip("IPython")

    def cells(*sources):
        start = "import numpy as np, transpile as tp\ndef show(x): print('shown', float(x))"
        text = f"""
            from IPython import InteractiveShell
            for cell in {[start, *sources]!r}:
                InteractiveShell.instance().run_cell(cell).raise_error()
        """
        lines = run(text, IPYTHONDIR=str(tmp_path))
        return [float(line.split()[-1]) for line in lines if "shown" in line]

    return cells


MODEL = """
import numpy as np

def f(x):
    total = 0.0
    for k in (1, 2):
        if k > 1 and x > 0: total += (
            FACTOR * x**2
        )
    return total + float(np.sum(sorted([1, 2], key=lambda k: -k)))

class Model:
    __scale = 1.0
    def loss(self, x):
        return FACTOR * x
"""


@pytest.mark.slow
def test_autoreload(cells):
    def write(factor):
        text = MODEL.replace("FACTOR", str(factor))
        return (
            f"import os, pathlib, time; pathlib.Path('model.py').write_text({text!r});"
            f"os.utime('model.py', (time.time() + {10 * factor},) * 2)"
        )

    use = "show(g(1.0)); show(tp.grad(m.loss)(1.0))"
    start = "import model; g = tp.grad(model.f); m = model.Model()"
    found = cells(write(2), "%load_ext autoreload", "%autoreload 2", start, use, write(3), use)
    assert found == [4, 2, 6, 3]


@pytest.mark.slow
def test_magics_that_compile_their_own_code(cells):
    found = cells(
        "%time show(tp.grad(lambda x: x**3)(1.0))",
        "%time slope = tp.grad(lambda x: x**4)(1.0); show(slope)",
        "%timeit -n 1 -r 1 show(tp.grad(lambda x: x**5)(1.0))",
        "%%timeit -n 1 -r 1 k = 6\ndef f(x):\n    return k * x\nshow(tp.grad(f)(1.0))",
        "%%prun -q\ndef f(x):\n    return 7 * np.sin(x)\nshow(tp.grad(f)(0.0))",
        "%prun -q show(tp.grad(lambda x: 8 * x)(0.0))",
        "%%time\n%time show(tp.grad(lambda x: 9 * x)(0.0))",
    )
    assert found == [3, 4, 5, 6, 7, 8, 9]


@pytest.mark.slow
def test_a_marimo_notebook(run):
    pytest.importorskip("marimo")
    text = """
        import marimo
        app = marimo.App()

        @app.cell
        def _():
            import numpy as np
            import transpile as tp
            return np, tp

        @app.cell
        def _(np, tp):
            _scale = 3.0
            def f(x):
                return np.sin(x)
            def _private(x):
                _y = f(x)
                return _scale * _y
            print(tp.grad(f)(0.0), tp.grad(_private)(0.0))
            return

        app.run()
    """
    assert run(text) == ["1.0 3.0"]


def test_lambdas_on_one_line_without_columns(run):
    text = """
        import numpy as np
        import transpile as tp
        double, triple = (lambda x: 2 * x), (lambda x: 3 * x)
        def f(x):
            first, last = (lambda k: k), (lambda k: -k)
            return np.arctan2(x, 2 * x + 1) * np.vectorize(last, signature="()->()")(2)
        print(tp.grad(double)(1.0), tp.grad(triple)(1.0), tp.grad(f)(0.0))
    """
    assert run(text, "-X", "no_debug_ranges") == ["2.0 3.0 -2.0"]


class CaretIsPower(importlib.machinery.SourceFileLoader):
    def source_to_code(self, data, path):
        return super().source_to_code(data.replace(b"^", b"**"), path)


def test_an_import_hook_that_changes_the_meaning(tmp_path):
    (tmp_path / "carets.py").write_text("def f(x):\n    return x ^ 3\n")
    loader = CaretIsPower("carets", str(tmp_path / "carets.py"))
    module = importlib.util.module_from_spec(importlib.util.spec_from_loader("carets", loader))
    loader.exec_module(module)
    assert tp.grad(module.f)(2.0) == 12


CHECKED = """
import numpy as np

def helper(y: float, *, power: int = 2) -> float:
    z: float = y**power + 1
    return z

def f(x: float) -> float:
    return 2 * helper(x) * np.cos(0.0)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "hook",
    [
        "import typeguard; typeguard.install_import_hook('model')",
        "import beartype.claw; beartype.claw.beartype_package('model')",
        "import typeguard, model; model.helper = typeguard.typechecked(model.helper)",
    ],
)
def test_type_checkers(run, tmp_path, hook):
    pytest.importorskip(hook.split()[1].strip(",;").partition(".")[0])
    (tmp_path / "model.py").write_text(CHECKED)
    assert run(f"{hook}\nimport model, transpile as tp\nprint(tp.grad(model.f)(3.0))") == ["12.0"]


@pytest.mark.parametrize("old, new", [(" + 1", ""), ("y**", "y* "), ("z: float", "pass # ")])
def test_an_edit_is_seen_under_a_type_checker(write_module, tmp_path, old, new):
    typeguard = pytest.importorskip("typeguard")
    module = write_module(CHECKED)
    checked = typeguard.typechecked(module.helper).__code__
    for text, same in ((CHECKED, True), (CHECKED.replace(old, new), False)):
        assert bytecode.is_source_of(texts.parse(text)[1], checked) == same


@pytest.mark.parametrize(
    "loaded, edited",
    [
        ("return a and b or c", "return a and (b or c)"),
        ("if a:\n  b()\n  c()\n a()", "if a:\n  b()\n c()\n a()"),
        ("try:\n  a()\n  b()\n except c: pass", "a()\n try:\n  b()\n except c: pass"),
        ("return a + 1", "return a + 1.0"),
        ("return lambda: a", "return lambda: b"),
    ],
)
def test_an_edit_that_keeps_the_words_is_seen(loaded, edited):
    exec(f"def f(a, b, c):\n {loaded}", scope := {})
    for body in (loaded, edited):
        (node,) = texts.parse(f"\n\ndef f(a, b, c):\n {body}")
        assert bytecode.is_source_of(node, scope["f"].__code__) == (body == loaded)


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are lazy from 3.14 on")
def test_an_annotation_that_only_type_checkers_import(write_module, tmp_path):
    f = write_module("def f(x: ArrayLike, n: Count = 2) -> Real:\n    return x**n").f
    assert tp.grad(f)(1.0) == tp.hvp(f)(1.0, 1.0) == tp.grad(lambda x: tp.grad(f, "x")(x))(1.0) == 2
    assert tp.export(tp.grad(f), tmp_path / "out.py", 1.0) in tp.source(tp.grad(f))


@pytest.mark.skipif(sys.version_info < (3, 14), reason="new in 3.14")
def test_a_partial_with_a_placeholder():
    def power(a, b):
        return a**b

    f = functools.partial(power, functools.Placeholder, 3.0)
    assert tp.grad(f)(1.0) == tp.grad(lambda x: f(x))(1.0) == 3
    assert tp.grad(lambda x: functools.partial(power, functools.Placeholder, 2)(x))(1.0) == 2


def test_warnings_as_errors(run):
    text = "import transpile as tp\nprint(tp.grad(lambda x: x * x)(1.0))"
    assert run(text, "-W", "error") == ["2.0"]


def pairs(x):
    return sum(a * b for a, b in itertools.batched(x, 2))


def uneven(x):
    return sum(math.prod(batch) for batch in itertools.batched(x, 3))


NEW_FUNCTIONS = [
    (12, lambda x: math.sumprod(x, x[::-1]), [8, 6, 4, 2]),
    (12, pairs, [2, 1, 4, 3]),
    (12, uneven, [6, 3, 2, 1]),
    (13, lambda x: math.fma(x[0], x[1], x[2]), [2, 1, 1, 0]),
]


@pytest.mark.parametrize("minor, f, slope", NEW_FUNCTIONS)
def test_newer_standard_functions(minor, f, slope):
    if sys.version_info < (3, minor):
        pytest.skip(f"new in Python 3.{minor}")
    x = np.arange(1.0, 5.0)
    value, found = tp.value_and_grad(f)(x)
    assert (value, found.tolist()) == (f(x), slope)
    assert tp.vmap(f)(np.stack([x, -x])).tolist() == [f(x), f(-x)]
