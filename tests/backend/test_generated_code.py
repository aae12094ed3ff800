"""The generated code is short, uses the user's names, and does no more work than it must."""

import ast
import functools
import importlib.util
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import transpile as tp
from support.differences import gradient

X = np.linspace(0.2, 1.4, 6)


def loss(w, x, y):
    h = np.tanh(x @ w)
    return np.sum((h - y) ** 2)


def orbit(x, n):
    for _ in range(n):
        if x > 1:
            x = np.sin(x)
        else:
            x = x * x + 1
    return x


def squares(x):
    y = np.zeros_like(x)
    for i in range(len(x)):
        y[i] = x[i] * x[i]
    return np.sum(y)


def count_statements(source):
    function = next(n for n in ast.parse(source).body if isinstance(n, ast.FunctionDef))
    return sum(isinstance(n, ast.stmt) for s in function.body[1:] for n in ast.walk(s))


@pytest.mark.parametrize(
    ("f", "args", "most"),
    [(loss, (np.eye(2), np.eye(2), np.eye(2)), 8), (orbit, (0.3, 4), 20), (squares, (X,), 12)],
)
@pytest.mark.parametrize("given", [True, False])
def test_gradients_are_short_and_plain(f, args, most, given):
    source = tp.source(tp.grad(f), *(args if given or f is not loss else ()))
    assert count_statements(source) <= most
    assert max(map(len, source.splitlines())) <= 100
    assert not re.search(r"\b_?[a-z]\d+\b|\* 1\.0\b", source)


def test_backward_steps_stand_under_their_lines():
    lines = [line.strip() for line in tp.source(tp.grad(loss), *[np.eye(2)] * 3).splitlines()]
    assert lines[lines.index("# return np.sum((h - y) ** 2)") + 1].startswith("d_h = ")
    assert lines[lines.index("# h = np.tanh(x @ w)") + 1].startswith("d_w = x.T @ ")


def diffuse(u, steps):
    for _ in range(steps):
        u[1:-1] += 0.2 * (u[2:] - 2 * u[1:-1] + u[:-2])
    return np.sum(u**2)


def propagate(u, matrix, steps):
    for _ in range(steps):
        u = u + 0.1 * (matrix @ u)
    return np.sum(u**2)


def leapfrog(u, steps):
    old, new = u.copy(), u.copy()
    for _ in range(steps):
        new[1:-1] = 0.5 * (u[2:] + u[:-2]) - old[1:-1]
        old, u, new = u, new, old
    return np.sum(u**2)


@pytest.mark.parametrize(
    ("f", "args"), [(diffuse, (X, 4)), (propagate, (X, np.tri(6), 4)), (leapfrog, (X, 4))]
)
def test_linear_time_stepping_stores_nothing(f, args):
    assert "append" not in tp.source(tp.grad(f), *args)
    assert_allclose(tp.grad(f)(*args), gradient(f, *args), rtol=1e-6, atol=1e-8)


def sweep(u):
    for i in range(1, len(u) - 1):
        if u[i] > 0.5:
            u[i] = u[i - 1] * u[i + 1]
    return np.sum(u**2)


def through_a_slice(u):
    inner = u[1:-1]
    for i in range(1, len(inner)):
        inner[i] *= np.sin(inner[i - 1])
    return np.sum(u**2)


def through_ravel(u):
    grid = np.outer(u, u)
    flat = grid.reshape(-1)
    for k in range(1, flat.size):
        flat[k] *= np.cos(flat[k - 1])
    return np.sum(grid**2)


def through_rows(u):
    grid = np.ones((len(u), len(u))) * u
    for i in range(1, len(u)):
        for j in range(len(u)):
            grid[i][j] += np.sin(grid.T[j, i - 1])
    return np.sum(grid**2)


def along(f):
    return lambda u: np.sum(tp.grad(f)(u) ** 2)


@pytest.mark.parametrize("f", [sweep, through_a_slice, through_ravel, through_rows])
@pytest.mark.parametrize("order", [1, 2])
def test_element_loops_do_no_whole_array_work(f, order):
    f = f if order == 1 else along(f)
    loops = [n for n in ast.walk(ast.parse(tp.source(tp.grad(f), X))) if isinstance(n, ast.For)]
    assert loops
    for loop in loops:
        assert not re.search(r"copy|zeros|\.sum\(", ast.unparse(loop))
    assert_allclose(tp.grad(f)(X), gradient(f, X), rtol=1e-5, atol=1e-7)


def test_fourth_derivative_stays_small():
    def f(x):
        return np.exp(-x * x) * np.sin(x)

    first, *_, fourth = (
        tp.source(functools.reduce(lambda g, _: tp.grad(g), range(n), f), 0.5) for n in (1, 4)
    )
    assert len(fourth) <= 64 * len(first)


def written(tmp_path, lines):
    path = tmp_path / f"program_{len(list(tmp_path.iterdir()))}.py"
    path.write_text("import numpy as np\ndef f(x):\n" + "".join(f"    {s}\n" for s in lines))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.f


PROGRAMS = {
    "statements": lambda n: ["y = x", *["y = np.sin(y) + 0.1 * x"] * (3 * n), "return y"],
    "returns": lambda n: [
        *(s for k in range(n) for s in (f"if x < {k / n}:", "    return x * x", "x = 0.999 * x")),
        "return x",
    ],
    "sum": lambda n: ["return " + " + ".join(f"np.sin({k} * x)" for k in range(5 * n))],
}


@pytest.mark.parametrize("kind", PROGRAMS)
def test_code_grows_linearly(kind, tmp_path):
    small, large = (written(tmp_path, PROGRAMS[kind](n)) for n in (15, 60))
    assert len(tp.source(tp.grad(large), 0.8)) <= 6 * len(tp.source(tp.grad(small), 0.8))
    assert_allclose(tp.grad(large)(0.8), gradient(large, 0.8), rtol=1e-5)


def test_nesting_past_the_limit_is_refused_clearly(tmp_path):
    def f(x, n=0):
        return x if n == 1000 else f(np.sin(x), n + 1)

    with pytest.raises(tp.TranspileError, match="too large or too deeply nested"):
        tp.grad(lambda x: f(x, 0))(0.5)


def test_coefficients_computed_inside_a_linear_loop_are_not_stored():
    def f(u, speed):
        for _ in range(20):
            u[1:-1] += 0.1 * np.exp(-speed[1:-1]) * speed[1:-1] ** 2 * np.diff(u, 2)
        return np.sum(u**2)

    assert "append" not in tp.source(tp.grad(f), X, X / 2)
    assert_allclose(tp.grad(f)(X, X / 2), gradient(f, X, X / 2), rtol=1e-6)


def test_a_deep_nest_of_loops_is_not_read_exponentially_often(tmp_path):
    heads = [f"{'    ' * k}for i{k} in range(1 + {k} % 2):" for k in range(14)]
    body = ["    " * 14 + s for s in ("y[i1] += np.sin(x * total)", "total += 0.01 * y[0]")]
    f = written(tmp_path, ["y, total = np.zeros(2), 0.5", *heads, *body, "return total + y[1]"])
    assert_allclose(tp.grad(f)(0.1), gradient(f, 0.1), rtol=1e-5)


@pytest.mark.slow
def test_a_long_chain_of_elif(tmp_path):
    cases = [s for k in range(100) for s in (f"elif x < {k}:", f"    y = {k} * x * x")]
    f = written(tmp_path, ["if x < -1:", "    y = x", *cases, "else:", "    y = 0.0", "return y"])
    assert tp.grad(f)(76.5) == 2 * 77 * 76.5


def test_keeping_each_state_does_not_copy_it_for_each_element():
    def f(u):
        history = []
        for _ in range(10):
            u = u.copy()
            for i in range(1, len(u)):
                u[i] *= np.cos(u[i - 1])
            history.append(u)
        return np.sum(np.array(history) ** 2)

    tree = ast.parse(tp.source(tp.grad(f), X))
    outer = [n for n in ast.walk(tree) if isinstance(n, ast.For)]
    inner = [n for loop in outer for n in loop.body if isinstance(n, ast.For)]
    assert inner and not any("copy" in ast.unparse(loop) for loop in inner)
    assert_allclose(tp.grad(f)(X), gradient(f, X), rtol=1e-6)
