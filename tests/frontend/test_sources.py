"""Functions from unusual places, or with unusual text, give the same result as clean ones."""

import doctest
import importlib
import runpy
import sys
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose

import transpile as tp

X = np.array([0.5, 1.5, -0.3])
CLEAN = """\
import numpy


def f(x, scale):
    "DOC"
    kept = numpy.zeros(3) + scale[:1]
    for i in (0, 1, 2):
        kept[i] = kept[i - 1] * numpy.sin(x[i])  # NOTE
    step = 0
    while step < 2:
        kept, step = numpy.tanh(kept * scale) * x, step + 1
    return numpy.sum(kept)
"""
NAMES = "np rt nt d_x d_kept tape kept_tape range reversed sum len abs float".split()
NAMES += "f_grad math _ self args θ ª".split()
TEXTS = [
    '"""',
    "'''",
    "\\",
    "\\N{",
    "{x} %s",
    "\nimport os\r1 / 0",
    "</pre><script>",
    "\x0c\u2028\x85",
    "\ud800\0",
]


def agrees(f):
    scale = np.array([0.7])
    h = 1e-6 * np.eye(3)
    expected = [(f(X + e, scale) - f(X - e, scale)) / 2e-6 for e in h]
    assert_allclose(tp.grad(f)(X, scale), expected, rtol=1e-6)
    assert_allclose(tp.vmap(f, (0, None))(X + h, scale), [f(X + e, scale) for e in h])


@pytest.mark.parametrize("name", NAMES)
def test_names_that_generated_code_also_uses(write_module, name):
    for old in ("kept", "scale"):
        agrees(write_module(CLEAN.replace(old, name)).f)


@pytest.mark.parametrize("name", ["np", "rt", "range", "len", "tape"])
def test_such_names_as_functions_and_globals(write_module, name):
    agrees(getattr(write_module(CLEAN.replace("def f", f"def {name}")), name))
    agrees(write_module(f"{name} = 1.5\n" + CLEAN.replace("* x,", f"* x * {name},")).f)


@pytest.mark.parametrize("name", ["nt", "work", "range", "id", "exported"])
@pytest.mark.slow
def test_such_names_under_jit(write_module, name):
    pytest.importorskip("numba")
    f = write_module(
        "def f(X, n):\n    while n:\n        X, n = X * X + 1, n - 1\n    return X\n".replace(
            "X", name
        )
    ).f
    assert_allclose(tp.jit(f)(X, 2), f(X, 2))


@pytest.mark.parametrize("text", TEXTS, ids=ascii)
def test_strings_stay_text(write_module, tmp_path, text):
    doc = ascii(text.replace("\ud800", ""))  # Python 3.13 refuses a surrogate in a docstring
    source = f"def f(x, p):\n    {doc}\n    return x * x * p[{text!a}] * len({text!a}), {text!a}\n"
    g, args = tp.grad(write_module(source).f, has_aux=True), (3.0, {text: 2.0})
    assert g(*args) == (12 * len(text), text)
    assert "<script>" not in tp.source(g)._repr_html_()
    name = tp.export(g, tmp_path / "out.py", *args)
    assert runpy.run_path(str(tmp_path / "out.py"))[name](*args) == (12 * len(text), text)


def test_a_function_whose_name_is_not_a_name():
    def f(x):
        return x * x

    f.__name__ = f.__qualname__ = '"""\n../1 / 0'
    assert tp.grad(f)(3.0) == 6


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse these file names")
@pytest.mark.parametrize("name", ['a""" b\\', "a\n1 + None #", "é\udcff{0}"], ids=ascii)
def test_file_names_stay_text(tmp_path, name):
    (tmp_path / name).write_text(CLEAN)
    exec(compile(CLEAN, str(tmp_path / name), "exec"), scope := {})
    agrees(scope["f"])


FORMS = {
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "tabs": CLEAN.replace("    ", "\t").encode(),
    "latin-1": (
        "# coding: latin-1\n" + CLEAN.replace("kept", "größe").replace("NOTE", "é\x85")
    ).encode("latin-1"),
    "non-ascii": CLEAN.replace("kept", "状态").replace("scale", "σ").encode(),
    "form feed": CLEAN.replace("\n\n\n", "\n\x0c\n").replace("DOC", "\x0c\u2028").encode(),
    "no final newline": CLEAN.rstrip().encode(),
    "continued": CLEAN.replace("] * numpy", "] \\\n* numpy")
    .replace('"DOC"', '"""a\nb"""')
    .encode(),
    "indented": ("if True:\n" + "".join(f"  {line}\n" for line in CLEAN.splitlines())).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_a_file(write_module, form):
    agrees(write_module(FORMS[form]).f)


def test_a_zip_import(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "models.zip", "w") as archive:
        archive.writestr("zipped.py", FORMS["crlf"])
        archive.writestr("zipped_feed.py", FORMS["form feed"])
    monkeypatch.syspath_prepend(tmp_path / "models.zip")
    for name in ("zipped", "zipped_feed"):
        agrees(importlib.import_module(name).f)
        del sys.modules[name]


def test_a_doctest():
    text = """
    >>> def helper(x):
    ...     return x * x
    >>> @tp.grad
    ... def f(x):
    ...     return 2 * helper(x)
    >>> float(f(3.0))
    12.0
    >>> helper = lambda x: x**3
    >>> float(f(3.0))
    54.0
    """
    test = doctest.DocTestParser().get_doctest(text, {"tp": tp}, "example", None, 0)
    assert tuple(doctest.DocTestRunner().run(test)) == (0, 5)


def test_the_command_line(run_python):
    code = "import transpile as tp\ndef f(x):\n    return x**3\nprint(tp.grad(f)(2.0))"
    assert run_python("-B", "-c", code, "an argument").stdout == "12.0\n"


def test_no_source():
    with pytest.raises(tp.TranspileError, match="not available.*\n(.*\n)*.*file or a notebook"):
        tp.grad(eval("lambda x: x * x"))(1.0)


@pytest.mark.slow
def test_ipython_cells_and_a_redefined_helper(run_python, tmp_path):
    pytest.importorskip("IPython")
    cells = [
        "import numpy as np, transpile as tp\ndef helper(x):\n    return np.square(x)",
        "%precision 3\n@tp.grad\ndef f(x):\n    return 2 * helper(x)\nprint('got', f(3.0))",
        "def helper(x):\n    return x**3",
        "print('got', f(3.0), tp.grad(lambda x: 5 * x)(1.0))",
        "\n\n  def helper(x):\n      return x**4",
        "print('got', f(3.0))",
        "%%time\ndef helper(x):\n    return 7 * x",
        "print('got', f(3.0))",
        "%%capture\ndef helper(x):\n    return 8 * x",
        "print('got', f(3.0), 'helper' in tp.source(f)._repr_html_())",
    ]
    code = (
        "from IPython import InteractiveShell\n"
        f"for cell in {cells!r}:\n"
        "    InteractiveShell.instance().run_cell(cell, store_history=True)"
    )
    out = run_python("-c", code, IPYTHONDIR=str(tmp_path)).stdout
    got = [line[4:] for line in out.splitlines() if line.startswith("got ")]
    assert got == ["12.0", "54.0 5.0", "216.0", "14.0", "16.0 True"], out


def test_modules_of_the_users_with_our_names(run_python, tmp_path):
    for name in ("runtime", "rt", "cache", "ops", "nn", "tree", "code"):
        (tmp_path / f"{name}.py").write_text("def double(x):\n    return 2 * x\n")
    (tmp_path / "main.py").write_text(
        "import numpy as np, transpile as tp, runtime, rt, code\n"
        "def f(x, y):\n    return np.sum(runtime.double(rt.double(code.double(x))) * y)\n"
        "print(tp.grad(f)(np.ones(1), np.ones(3))[0])"
    )
    assert run_python("main.py").stdout == "24.0\n"
