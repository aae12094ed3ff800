import collections
import dataclasses
import functools
import os
import runpy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import transpile as tp

X = np.array([0.3, -1.2, 2.0])
SCALE = 2.0
WEIGHTS = np.linspace(0, 1, 600).reshape(3, 200)
SETTINGS = {"shift": np.float32([1, 2, np.inf]), "name": 'it\'s "quoted"\n'}
Pair = collections.namedtuple("Pair", "a b")
ONLY_NUMPY = """
import sys

class Nothing:
    def find_spec(self, name, path=None, target=None):
        if name.partition(".")[0] in ("transpile", "transpile_runtime", "gast", *{blocked}):
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Nothing())
import numpy as np
"""


@pytest.fixture
def exported(tmp_path):
    def export(g, *args, **kwargs):
        name = tp.export(g, tmp_path / "out.py", *args, **kwargs)
        return runpy.run_path(str(tmp_path / "out.py"))[name]

    return export


def wave(x, k=3.0, *, power=2):
    return SCALE * np.sum(np.sin(k * x) ** power) + np.sum(x @ WEIGHTS)


def wave_slope(x, k=3.0):
    return SCALE * k * np.sin(2 * k * x) + WEIGHTS.sum(axis=1)


def halvings(a):
    n = 0
    while a > 1:
        a, n = a / 2, n + 1
    return a * n


def smooth(u):
    u = u.copy()
    for i in range(1, len(u)):
        u[i] += 0.5 * u[i - 1]
    return np.sum(np.exp(u))


def test_it_runs_where_only_numpy_can_be_imported(tmp_path, run_python):
    first = tp.export(tp.grad(wave), tmp_path / "first.py", X)
    second = tp.export(tp.vmap(tp.grad(halvings)), tmp_path / "second.py", X)
    code = ONLY_NUMPY.format(blocked=("scipy", "numba", __name__)) + (
        f"import first, second\nprint(*first.{first}(np.array([0.1, 0.2, 0.7])))\n"
        f"print(*second.{second}(np.array([0.5, 3.0, 9.0, 1.5])))"
    )
    slopes, halved = (
        np.array(row.split(), float) for row in run_python("-c", code).stdout.splitlines()
    )
    assert_allclose(slopes, wave_slope(np.array([0.1, 0.2, 0.7])))
    assert_allclose(halved, [0, 2 / 4, 4 / 16, 1 / 2])


@pytest.mark.slow
def test_native_code_needs_only_llvmlite(tmp_path, run_python):
    pytest.importorskip("llvmlite")
    name = tp.export(tp.jit(smooth), tmp_path / "fast.py", X)
    code = ONLY_NUMPY.format(blocked=("numba", __name__)) + (
        f"import fast\nprint(fast.{name}(np.linspace(0, 1, 7)), 'llvmlite' in sys.modules)"
    )
    value, compiled = run_python("-W", "error", "-c", code).stdout.split()
    assert float(value) == pytest.approx(smooth(np.linspace(0, 1, 7)))
    assert compiled == "True"


def test_defaults_stay_parameters(exported):
    function = exported(tp.grad(wave), X)
    assert_allclose(function(X), wave_slope(X))
    assert_allclose(function(k=0.5, x=X), wave_slope(X, 0.5))
    assert_allclose(function(X, np.float64(0.5), power=2), wave_slope(X, 0.5))


@pytest.mark.parametrize(
    "x, message",
    [
        (np.float32(X), "dtype of x is float32"),
        (np.ones((3, 3)), "rank of x is 2"),
        ([1.0, 2.0, 3.0], "type of x is list"),
        (np.ma.array(X), "type of x is MaskedArray"),
    ],
)
def test_other_kinds_of_argument_are_refused(exported, x, message):
    with pytest.raises(TypeError, match=message):
        exported(tp.grad(wave), X)(x)


def test_strings_flags_and_structure_are_checked(exported):
    def f(p, kind, flip):
        return np.sum(p["w"] ** 2 if kind == "square" and not flip else p["w"]) * p["b"][0]

    function = exported(tp.grad(f), {"w": X, "b": (2.0,)}, "square", False)
    assert_allclose(function({"w": X, "b": (3.0,)}, "square", False)["w"], 6 * X)
    for args in [
        ({"w": X, "b": (3.0,)}, "plain", False),
        ({"w": X, "b": (3.0,)}, "square", True),
        ({"w": X, "b": (3.0, 1.0)}, "square", False),
        ({"w": X}, "square", False),
        ({"w": X[None], "b": (3.0,)}, "square", False),
    ]:
        with pytest.raises(TypeError, match="was written for"):
            function(*args)


def test_closures_and_globals_are_written_as_they_were(exported, monkeypatch):
    offset = np.array([1.0, 2.0, 3.0])

    def f(x):
        return SCALE * np.sum(np.minimum(x, SETTINGS["shift"]) * offset), SETTINGS["name"]

    function = exported(tp.grad(f, has_aux=True), X)
    offset[:] = 0
    monkeypatch.setitem(globals(), "SCALE", 100.0)
    slope, name = function(X)
    assert_allclose(slope, [2, 4, 6])
    assert name == SETTINGS["name"]


@dataclasses.dataclass
class Line:
    slope: np.ndarray

    def __call__(self, x):
        return np.sum(self.slope * x**2)

    gradient = tp.grad(__call__, "x")


@pytest.mark.parametrize(
    "g",
    [
        tp.grad(Line(X)),
        tp.grad(Line(X).__call__),
        Line(X).gradient,
        tp.grad(functools.partial(Line.__call__, Line(X))),
    ],
    ids=["object", "method", "decorated method", "partial"],
)
def test_objects_that_are_bound(exported, g):
    assert_allclose(exported(g, X)(2 * X), 4 * X**2)


def test_classes_of_arguments_and_results(exported):
    def f(line, pair):
        return line(pair.a) * pair.b

    d_line, d_pair = exported(tp.grad(f, (0, 1)), Line(X), Pair(X, 2.0))(Line(X), Pair(2 * X, 3.0))
    assert type(d_line) is Line and type(d_pair) is Pair
    assert_allclose(d_line.slope, 12 * X**2)
    assert_allclose(d_pair.b, 4 * np.sum(X**3))


def test_a_function_argument_must_be_the_same_function(exported):
    def f(x, activation):
        return np.sum(activation(x))

    def scaled(k):
        return lambda x: k * x**2

    function = exported(tp.grad(f), X, scaled(1.0))
    assert_allclose(function(X, scaled(3.0)), 6 * X)
    for other in (lambda x: x**3, np.sin):
        with pytest.raises(TypeError):
            function(X, other)
    function = exported(tp.grad(f), X, np.max)
    assert_allclose(function(X, np.max), [0, 0, 1])
    with pytest.raises(TypeError, match="activation is np.max"):
        function(X, max)


def test_defaults_that_cannot_be_parameters(exported):
    def f(x, h=lambda x: x**3):
        return h(x)

    assert exported(tp.grad(f), 1.0)(2.0) == 12
    assert exported(tp.grad(np.sin), 1.0)(0.0) == 1


def test_a_masked_function(exported):
    function = exported(tp.mask(np.mean, ["n"], ""), [X], dict(n=1))
    assert function([np.array([1.0, 2.0, np.nan])], dict(n=2)) == 1.5
    with pytest.raises(ValueError, match="n"):
        function([X], dict(n=4))


def test_ragged_arguments(exported):
    rows = [np.arange(1.0, n) for n in (2, 5, 3)]
    function = exported(tp.vmap(lambda x: np.sum(x**2) * len(x)), tp.ragged(rows))
    for batch in (tp.ragged(rows), rows):
        assert_allclose(function(batch), [1, 120, 10])


def test_a_global_that_is_written_stays_in_its_module(exported, write_module):
    model = write_module("""
        calls = 0

        def f(x):
            global calls
            calls += 1
            return calls * x
    """)
    function = exported(tp.grad(model.f), 1.0)
    assert [function(1.0), function(1.0), model.calls] == [1, 2, 2]


def test_what_no_other_process_could_find_is_refused(tmp_path):
    Local = collections.namedtuple("Local", "y")
    with pytest.raises(tp.TranspileError, match=r"needs `Local`.*\n.*top level of a module"):
        tp.export(tp.vmap(lambda x: Local(2 * x)), tmp_path / "out.py", X)
    assert not (tmp_path / "out.py").exists()


def test_without_arguments(exported):
    def f(x):
        return SCALE * np.sum(x**3)

    g = tp.grad(f)
    for x in (X, X[None]):
        assert_allclose(exported(g)(x), 6 * x**2)
    g(np.float32(X))
    assert exported(g)(np.float32(X)).dtype == np.float32


def test_the_latest_call_must_still_hold(exported):
    inner = np.sin
    g = tp.grad(lambda x: inner(x))
    g(1.0)
    inner = np.cos
    with pytest.raises(tp.TranspileError, match="has changed since its latest call"):
        exported(g)


def test_names_that_the_module_also_uses(exported):
    def f(check, check_array, unbroadcast, portable, type, float):
        return np.sum(check * check_array * unbroadcast * portable * type * float)

    args = X, np.ones((2, 3)), 2.0, 3.0, 0.5, 1.0
    assert_allclose(exported(tp.grad(f), *args)(*args), [6, 6, 6])


def test_every_helper_of_the_runtime_can_be_copied():
    import transpile_runtime
    from transpile.exporting.bundle import Bundle

    bundle = Bundle([])
    names = [n for n, value in vars(transpile_runtime).items() if callable(value)]
    copies = [bundle.copy("transpile_runtime", name) for name in names]
    text = "\n".join([*bundle.imports, *bundle.definitions])
    assert "import transpile" not in text and "from transpile" not in text
    exec(text, scope := {})
    assert all(callable(scope[name]) for name in copies)


def test_only_an_unedited_export_is_replaced(tmp_path):
    path = tmp_path / "out.py"
    path.touch()
    tp.export(tp.grad(wave), path, X)
    assert tp.export(tp.grad(smooth), path, X) == "smooth_grad"
    for text in (path.read_text() + "# mine\n", "precious = 1\n"):
        path.write_text(text)
        with pytest.raises(FileExistsError, match="choose another name"):
            tp.export(tp.grad(wave), path, X)
        assert path.read_text() == text
    with pytest.raises(IsADirectoryError):
        tp.export(tp.grad(wave), tmp_path, X)
    with pytest.raises(FileNotFoundError, match="folder does not exist"):
        tp.export(tp.grad(wave), tmp_path / "missing" / "out.py", X)
    assert os.listdir(tmp_path) == ["out.py"]


def test_an_exported_gradient_is_transformed_again(exported):
    def iterate(x, y):
        for _ in range(3):
            x = np.sin(x) * y / x
        return x.sum()

    slope = exported(tp.grad(lambda x, y: np.sum(x * x * y)), X, X)
    assert_allclose(tp.jacobian(slope)(X, X + 1), np.diag(2 * (X + 1)))
    slope = exported(tp.grad(iterate), X, X)
    xs, h = np.stack([X, 2 * X]), 1e-6
    assert_allclose(tp.vmap(slope)(xs, xs + 1), [slope(x, x + 1) for x in xs])
    curvature = (slope(X + h, X) - slope(X - h, X)) / (2 * h)
    for jacobian in (tp.jacfwd, tp.jacrev):
        assert_allclose(jacobian(slope)(X, X), np.diag(curvature), rtol=1e-6)


def test_an_integer_passes_for_a_float(exported):
    slope = exported(tp.grad(lambda x: x**-2), 1.0)
    assert slope(2) == slope(np.int64(2)) == -0.25
    assert tp.grad(slope)(1.0) == 6
    with pytest.raises(TypeError, match="was written for"):
        slope(np.float32(2))
    slope, params = exported(tp.grad(lambda p: p["a"][0] ** -2), {"a": (1.0,)}), {"a": (2,)}
    assert slope(params) == {"a": (-0.25,)} and type(params["a"][0]) is int
    assert tp.grad(lambda p: slope(p)["a"][0])({"a": (1.0,)}) == {"a": (6,)}


def test_wrong_calls():
    with pytest.raises(TypeError, match="transformed function"):
        tp.export(wave, "out.py", X)
    with pytest.raises(TypeError, match="takes a path"):
        tp.export(tp.grad(wave), X)
