import runpy
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from transpile.cli import main

MODEL = """\
import numpy as np

print("importing")


def loss(w, x, steps=2):
    for _ in range(steps):
        x = np.tanh(x * w)
    return np.sum(x)


def square(x):
    return np.sum(x**2)


def rounded(x):
    return np.sum(np.spacing(x) * unknown(x))


unknown = eval("lambda x: x")
"""


@pytest.fixture
def transpile(tmp_path, monkeypatch, capsys):
    """Run the command in this process. Returns its status, output and error output."""
    (tmp_path / "cli_model.py").write_text(MODEL)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def run(*argv):
        try:
            status = main(argv)
        except SystemExit as stop:
            status = stop.code
        sys.modules.pop("cli_model", None)
        return status, *capsys.readouterr()

    return run


def printed(transpile, name, *argv):
    status, out, err = transpile(*argv)
    assert (status, err) == (0, "importing\n")
    exec(out, scope := {})
    return scope[name]


def test_grad_jvp_and_vmap_print_code_that_runs(transpile):
    x = np.arange(6.0).reshape(2, 3)
    assert_allclose(printed(transpile, "square_grad", "grad", "cli_model.py:square")(x), 2 * x)
    assert printed(transpile, "square_jvp", "jvp", "cli_model.py:square")((x,), (x,)) == (55, 110)
    assert printed(transpile, "square_jvp", "jvp", "cli_model.py:square", "3.0")(
        (3.0,), (1.0,)
    ) == (9, 6)
    for example in ([], ["f64[2,3]"]):
        assert_allclose(
            printed(transpile, "square_vmap", "vmap", "cli_model.py:square", *example)(x), [5, 50]
        )


def test_options(transpile):
    function = printed(
        transpile,
        "loss_vmap",
        "vmap",
        "cli_model.py:loss",
        "0.5",
        "f32[4]",
        "1",
        "--in-axes",
        "None,0,None",
    )
    assert_allclose(function(0.5, np.float32([1, 2]), 1), np.tanh([0.5, 1]), rtol=1e-6)
    status, out, _ = transpile(
        "grad", "cli_model.py:loss", "0.5", "f64[3]", "--argnums", "w,x", "-o", "out.py"
    )
    assert (status, out) == (0, "Wrote loss_grad to out.py\n")
    assert_allclose(runpy.run_path("out.py")["loss_grad"](0.5, np.zeros(2), 3)[1], [0.125, 0.125])
    assert (
        "cli_model.py:8" in transpile("grad", "cli_model.py:loss", "0.5", "f64[3]", "--explain")[1]
    )


def test_colour(transpile, monkeypatch):
    assert "\x1b[" not in transpile("grad", "cli_model.py:square")[1]
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "\x1b[" in transpile("grad", "cli_model.py:square")[1]


@pytest.mark.parametrize(
    "argv, message",
    [
        (["grad", "cli_model.py"], "as in model.py:loss"),
        (["grad", "absent.py:f"], "there is no file absent.py"),
        (["grad", "cli_model.py:los"], "It defines: loss, square"),
        (["grad", "cli_model.py:np"], "takes a function"),
        (["grad", "cli_model.py:rounded", "f64[2]"], "cli_model.py:17, in rounded"),
        (["grad", "cli_model.py:square", "i64[2]"], "float"),
        (["grad", "cli_model.py:square", "f64[2"], "neither an array"),
        (["jvp", "cli_model.py:square", "1.0", "--argnums", "y"], "not a parameter"),
        (["grad", "cli_model.py:square", "-o", "cli_model.py"], "choose another name"),
        ([], "usage"),
    ],
)
def test_errors_have_no_traceback(transpile, tmp_path, argv, message):
    status, out, err = transpile(*argv)
    assert status in (1, 2) and not out
    assert message in err and "Traceback" not in err
    assert (tmp_path / "cli_model.py").read_text() == MODEL


@pytest.mark.parametrize("text, message", [("x = 1\n1 / 0\n", "bad.py:2"), ("def f(:\n", "line 1")])
def test_a_file_that_cannot_be_imported(transpile, tmp_path, text, message):
    (tmp_path / "bad.py").write_text(text)
    status, _, err = transpile("grad", "bad.py:f")
    sys.modules.pop("bad")
    assert status == 1 and message in err


def test_as_a_module_with_its_cache(tmp_path, run_python):
    (tmp_path / "model.py").write_text(MODEL)
    assert "def square_grad" in run_python("-m", "transpile", "grad", "model.py:square").stdout
    assert "entries: 1\n" in run_python("-m", "transpile", "cache").stdout
    assert "Removed 1 " in run_python("-m", "transpile", "cache", "clear").stdout


def test_help(transpile):
    status, out, _ = transpile("--help")
    assert status == 0 and all(name in out for name in ("grad", "jvp", "vmap", "cache"))


def test_vjp_jacobian_and_hessian(transpile, tmp_path):
    x, target = np.array([1.0, 2.0]), ("cli_model.py:square", "f64[2]")
    assert_allclose(printed(transpile, "square_hessian", "hessian", *target)(x), 2 * np.eye(2))
    assert "Jacobian of square" in transpile("jacobian", *target, "--argnums", "x")[1]
    assert transpile("vjp", *target, "-o", "out.py")[0] == 0
    value, pullback = runpy.run_path(str(tmp_path / "out.py"))["square_vjp"](x)
    assert value == 5 and pullback(1.0)[0].tolist() == [2, 4]


def test_a_hessian_for_any_rank(transpile, tmp_path):
    status, _, errors = transpile("hessian", "cli_model.py:square", "-o", "out.py")
    assert status == 0, errors
    hessian = runpy.run_path(str(tmp_path / "out.py"))["square_hessian"]
    assert_allclose(hessian(np.ones(3)), 2 * np.eye(3))
    assert_allclose(hessian(np.ones((2, 3))), 2 * np.eye(6).reshape(2, 3, 2, 3))
