"""A grid is swept along its diagonals only where that gives the loops' own result."""

import itertools

import numpy as np
import pytest

import transpile as tp

pytest.importorskip("llvmlite")
pytestmark = pytest.mark.filterwarnings("error")

TEMPLATE = """
def sweep(u, v):
    u, v = u.copy(), v.copy()
    n, m = u.shape
    last = total = 0.5
    for i in {rows}:
        for j in {columns}:
            left = u[i, j {back} 1]
{cell}
    return u, v, last, total
"""
FORWARDS = {"rows": "range(2, n - 2)", "columns": "range(2, m - 2)", "back": "-"}
BACKWARDS = {"rows": "range(n - 3, 1, -1)", "columns": "range(m - 3, 1, -1)", "back": "+"}
MIXED = {**FORWARDS, "rows": BACKWARDS["rows"]}
STEP = "u[i, j] = np.sin(left + {})"
# Each with whether it may be swept by diagonals, forwards and backwards.
CELLS = {
    "above": (STEP.format("u[i - 1, j] + u[i + 1, j + 1]"), True),
    "one_ahead": (STEP.format("u[i - 1, j + 1] + u[i + 1, j - 1]"), True),
    "two_ahead": (STEP.format("u[i - 1, j + 2]"), False),
    "two_behind_below": (STEP.format("u[i + 1, j - 2]"), False),
    "fixed_column": (STEP.format("u[i - 1, m - 3]"), False),
    "fixed_cell": (STEP.format("u[3, 9]"), False),
    "mirrored": (STEP.format("u[i - 1, m - 1 - j]"), False),
    "rolling_row": (STEP.format("v[j + 1]") + "; v[j] = left", True),
    "rolling_row_far": (STEP.format("v[j + 2]") + "; v[j] = left", False),
    "by_row": (STEP.format("v[i]") + "; v[i] = left", True),
    "by_next_row": (STEP.format("v[i + 1]") + "; v[i] = left", False),
    "by_diagonal": (STEP.format("v[i + j]") + "; v[i + j] = left", False),
    "carried": (STEP.format("last") + "; last = left", False),
    "last_value": (STEP.format("1.0") + "; last = left", False),
    "sometimes_carried": ("if left > 0: last = left\n" + STEP.format("last"), False),
    "summed": (STEP.format("1.0") + "; total += left", None),
    "branching": ("if left > 0: u[i, j] = np.cos(left)\nelse: u[i - 1, j] = left / 3", True),
}


@pytest.fixture
def define(tmp_path):
    def made(cell, order):
        body = "\n".join(" " * 12 + line for line in cell.splitlines())
        path = tmp_path / "grid.py"
        path.write_text("import numpy as np\n" + TEMPLATE.format(cell=body, **order))
        namespace = {"__name__": "grid"}
        exec(compile(path.read_text(), str(path), "exec"), namespace)
        return namespace["sweep"]

    return made


def agree(f, g, rng):
    for shape in ((41, 23), (21, 12), (20, 40), (4, 12), (22, 10), (5, 11)):
        args = rng.normal(size=shape), rng.normal(size=70)
        for got, expected in zip(g(*args), f(*args), strict=True):
            np.testing.assert_allclose(got, expected, rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize("order", [FORWARDS, BACKWARDS], ids=["forwards", "backwards"])
@pytest.mark.parametrize("name", CELLS)
def test_a_sweep_gives_the_plain_result(name, order, define, rng):
    cell, skewed = CELLS[name]
    f = define(cell, order)
    agree(f, g := tp.jit(f), rng)
    assert skewed in (None, "diagonal" in str(tp.source(g)))


@pytest.mark.slow
@pytest.mark.parametrize("order", [FORWARDS, MIXED], ids=["forwards", "mixed"])
@pytest.mark.parametrize(("down", "right"), list(itertools.product(range(-2, 3), repeat=2)))
def test_every_near_neighbour_and_its_gradient(down, right, order, define, rng):
    f = define(STEP.format(f"0.3 * u[i + {down}, j + {right}]"), order)
    agree(f, tp.jit(f), rng)
    u, v, direction = rng.normal(size=(39, 25)), np.zeros(1), rng.normal(size=(39, 25))
    slope = f(u + 1e-30j * direction, v)[0].sum().imag / 1e-30
    gradient = tp.jit(tp.grad(lambda u: f(u, v)[0].sum()))(u)
    np.testing.assert_allclose(np.sum(gradient * direction), slope, rtol=1e-10)


def test_grids_with_no_rows_or_no_columns(define, rng):
    f = define(CELLS["above"][0], FORWARDS)
    g = tp.jit(f)
    for shape in ((30, 30), (30, 4), (30, 2), (2, 30), (0, 0), (30, 5)):
        u = rng.normal(size=shape)
        np.testing.assert_allclose(g(u, u)[0], f(u, u)[0], rtol=1e-11)
