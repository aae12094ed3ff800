"""Helpers stay functions, which the calls that use them alike share."""

import ast
import importlib
import inspect
import itertools
import pkgutil
import re
import traceback
import tracemalloc
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import transpile as tp
from programs import models
from programs.models import dosing, gru_tagger
from programs.with_helpers import seir_rk4, transformer_blocks
from support.differences import gradient

X = np.linspace(0.2, 1.4, 6)
PROGRAMS = [
    "seir_rk4",
    "kalman_class",
    "shallow_water",
    "transformer_blocks",
    "hierarchical_density",
]


def functions(source):
    return {n.name: n for n in ast.parse(source).body if isinstance(n, ast.FunctionDef)}


def check(f, *args):
    assert_allclose(tp.grad(f)(*args), gradient(f, *args), rtol=1e-6, atol=1e-8)
    return tp.source(tp.grad(f), *args)


def check_along_a_direction(f, tree, *data):
    x, unravel = tp.tree.ravel(tree)
    step = np.cos(np.arange(len(x)))
    ahead, behind = (f(unravel(x + h * step), *data) for h in (1e-6, -1e-6))
    expected = pytest.approx((ahead - behind) / 2e-6, rel=1e-5)
    assert tp.tree.ravel(tp.grad(f)(tree, *data))[0] @ step == expected
    return unravel(step), expected


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs_with_helpers_are_right(name):
    f, args = importlib.import_module(f"programs.with_helpers.{name}").CALL
    check_along_a_direction(f, *args)


@pytest.mark.slow
@pytest.mark.parametrize("name", [module.name for module in pkgutil.iter_modules(models.__path__)])
def test_models_are_right_in_each_mode(name):
    f, (tree, *data) = importlib.import_module(f"programs.models.{name}").CALL
    step, expected = check_along_a_direction(f, tree, *data)
    fixed = (None,) * len(data)
    assert tp.jvp(f)((tree, *data), (step, *fixed))[1] == expected
    batch = tp.tree.map(lambda x: np.stack([1.01 * x, x]), tree)
    slopes = tp.vmap(tp.grad(f), (0, *fixed))(batch, *data)
    second = tp.tree.ravel(tp.tree.map(lambda x: x[1], slopes))[0]
    assert second @ tp.tree.ravel(step)[0] == expected


def test_four_calls_share_one_forward_and_one_backward_function():
    f, args = seir_rk4.CALL
    assert list(functions(tp.source(tp.grad(f), *args))) == [
        "misfit_grad",
        "rk4_step_forward",
        "rk4_step_backward",
        "seir_forward",
        "seir_backward",
    ]


@dataclass
class Dense:
    w: np.ndarray
    b: np.ndarray

    def __call__(self, x):
        z = x @ self.w + self.b
        return np.tanh(z)


def dense(p, x):
    z = x @ p["w"] + p["b"]
    return np.tanh(z)


def predict(layers, x):
    for layer in layers:
        x = layer(x) if callable(layer) else dense(layer, x)
    return x


def fit(layers, x):
    return np.sum(predict(layers, x) ** 2)


def stack_of(kind, count):
    rng = np.random.default_rng(0)
    if kind is None:
        params = transformer_blocks.initial(rng, layers=count)
        return transformer_blocks.loss, params, np.array([0, 3, 1])
    layers = [kind(w=rng.normal(size=(2, 2)), b=rng.normal(size=2)) for _ in range(count)]
    return fit, layers, rng.normal(size=(3, 2))


@pytest.mark.parametrize("kind", [dict, Dense, None])
def test_code_does_not_grow_with_the_layers(kind):
    def statements(count):
        f, *args = stack_of(kind, count)
        check_along_a_direction(f, *args)
        source = tp.source(tp.grad(f), *args)
        return sum(isinstance(node, ast.stmt) for node in ast.walk(ast.parse(source)))

    assert statements(7) == statements(4)


def by_key(w, text):
    weights, total = dict(zip("ACGT", w[:4])), 0.0
    for i, letter in enumerate(text, 1):
        total = np.sin(total + weights[letter] / i)
    return total


def by_pairs(w, text):
    total = 0.0
    for p, q in zip(text, reversed(text)):
        total = np.sin(total + (w[0] if p == q else w["ACGT".index(p)]))
    return total


def by_words(w, text):
    total = 0.0
    for word in [text[k : k + 3] for k in range(len(text))]:
        for letter in word.lower():
            total = np.sin(total + w[ord(letter) % 4])
    return total


def by_map(w, text):
    total = 0.0
    for place in map("ACGT".index, text):
        total = np.sin(total + w[place])
    return total


def test_a_loop_through_itertools_stays_a_loop():
    def f(w):
        total = 0.0
        for i, j, k in itertools.product(range(3), repeat=3):
            total = np.tanh(total + w[i] * w[j + k])
        return total

    assert check(f, X).count(" in range(3):") == 3


def test_combinations_of_a_range_are_nested_ranges():
    def f(w):
        total = 0.0
        for i, j in itertools.combinations(range(5, 0, -2), 2):
            total += np.sin(w[i]) * w[j] ** 2
        return total

    assert "IndexError" not in check(f, X)


@pytest.mark.parametrize("f", [by_key, by_pairs, by_words, by_map])
def test_code_does_not_grow_with_a_string(f):
    def statements(text):
        source = check(f, X, text)
        return sum(isinstance(node, ast.stmt) for node in ast.walk(ast.parse(source)))

    assert statements("GATTACA" * 3) == statements("GATTACA" * 9)


def test_letters_that_are_needed_as_constants():
    def f(w):
        point = SimpleNamespace(a=w[0], b=w[1], c=w[2], d=w[3], e=w[4])
        return sum(np.sin(getattr(point, letter)) ** 2 for letter in "abcde")

    check(f, X)


def test_an_export_leads_with_the_mathematics(tmp_path, monkeypatch):
    f, (tree, *data) = dosing.CALL
    name = tp.export(tp.grad(f), tmp_path / "exported_dosing.py", tree, *data)
    titles = list(functions((tmp_path / "exported_dosing.py").read_text()))
    assert titles.index("individual_backward") < titles.index("check_arguments")
    monkeypatch.syspath_prepend(tmp_path)
    g = getattr(importlib.import_module("exported_dosing"), name)
    assert g(tree | {"volume": 30}, *data) == pytest.approx(tp.grad(f)(tree, *data))
    with pytest.raises(TypeError, match="written for"):
        g({"volume": 30.0}, *data)


def test_a_loop_over_records_unpacks_them():
    f, args = dosing.CALL
    source = tp.source(tp.grad(f), *args)
    assert "for weight, dose, time, measured in patients:" in source
    assert "for given in reversed(dose_times):" in source


def test_a_loop_does_not_end_early_with_a_short_sequence():
    def f(x, y):
        total = 0.0
        for i in range(len(x)):
            a, b = x[i], y[i]
            total += np.sin(a * b)
        return total

    check(f, X, X)
    with pytest.raises(IndexError):
        tp.grad(f)(X, X[:3])


def test_fields_of_one_name_are_told_apart_by_their_holders():
    f, args = gru_tagger.CALL
    assert '"reset": {"w": d_reset_w, "u": d_reset_u' in tp.source(tp.grad(f), *args)


def test_an_array_is_freed_after_its_last_use():
    def f(x):
        a = np.sin(x)
        b = a * 2 + x
        c = np.cos(b)
        d = c * c - b
        e = np.exp(d)
        g = e / 3 - d
        return g * g

    batched, x = tp.vmap(f), np.linspace(0, 1, 100_000)
    assert_allclose(batched(x), f(x))
    tracemalloc.start()
    batched(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3.5 * x.nbytes
    assert_allclose(x, np.linspace(0, 1, 100_000))


def test_a_tree_of_calls_is_as_long_as_its_functions(tmp_path, monkeypatch):
    lines = ["import numpy as np", "def f0(x):\n    y = np.sin(x)\n    return y * x"]
    lines += [f"def f{k + 1}(x):\n    y = f{k}(x)\n    return f{k}(0.5 * y) + x" for k in range(6)]
    (tmp_path / "tree_of_calls.py").write_text("\n".join(lines))
    monkeypatch.syspath_prepend(tmp_path)
    source = check(importlib.import_module("tree_of_calls").f6, 0.7)
    assert len(functions(source)) <= 4 * 7


def damped(x, rate):
    decay = np.exp(-rate * x)
    return decay * np.sin(x)


def test_calls_that_differ_in_a_constant_share_a_function():
    source = check(lambda x: np.sum(damped(damped(x, 0.3), 0.7) * damped(x, 1.1)), X)
    assert [name for name in functions(source) if "forward" in name] == ["damped_forward"]


def test_a_view_is_taken_by_the_caller():
    source = check(lambda x: np.sum(damped(x[1:], 2.0) * damped(x[:-1], 2.0)), X)
    assert not any(
        re.search(r"\[.*:.*\]", ast.unparse(f)) for f in [*functions(source).values()][1:]
    )


def relax(u, rate):
    u[1:-1] += rate * (u[2:] * u[:-2] - u[1:-1])
    u[0] = u[1]


def test_a_helper_that_writes_to_its_argument():
    def f(u):
        first = u.copy()
        for _ in range(3):
            relax(u, 0.1)
            relax(first, u[2])
        relax(u, 0.2)
        return np.sum(u * first)

    given = X.copy()
    check(f, given)
    assert np.array_equal(given, X)


def blend(a, b):
    total = np.sum(a * b)
    a[0] = total
    return np.sum(a * a)


def test_one_array_for_two_parameters_in_only_one_call():
    def f(x):
        y, z = np.sin(x), np.cos(x)
        return blend(y, y) + blend(z, y) + z[0]

    check(f, X)


def iterate(x, rate):
    steps = 0
    while x > 0.1:
        x = x * np.cos(x) * rate
        steps += 1
    return x * steps


def test_a_helper_with_a_loop_has_a_tape_of_its_own():
    def f(xs):
        total = 0.0
        for x in xs:
            total = np.sin(total) + iterate(x, 0.9)
        return total

    main, forward, _ = functions(check(f, X)).values()
    assert ast.unparse(main).count("= []") == ast.unparse(forward).count("= []") == 1


def test_the_iterations_of_an_unrolled_loop_share_a_function():
    def f(x, stages):
        for name, rate in stages:
            y = np.tanh(rate * x) * np.exp(-x * x)
            x = x + np.sin(y) * np.cos(x) / (1 + y * y) / len(name)
        return np.sum(x)

    def lines(count):
        stages = tuple((f"s{k}", 0.5 + k) for k in range(count))
        return check(f, X, stages).count("np.tanh(")

    assert lines(8) == lines(5)


def test_tangents_and_batches_keep_helpers():
    def f(x):
        return damped(x, 0.5) + damped(x * x, 0.5)

    assert list(functions(tp.source(tp.vmap(f), X))) == ["f_vmap", "damped_vmap"]
    assert list(functions(tp.source(tp.jvp(f), (X,), (X,)))) == ["f_jvp", "damped_jvp"]
    assert_allclose(tp.vmap(f)(X), f(X))
    assert_allclose(tp.jvp(f, (X,), (X,))[1], X * gradient(lambda x: np.sum(f(x)), X), rtol=1e-6)


def pick(row, column):
    scaled = np.exp(row)
    return scaled[column] * row[0]


def element(row, column):
    return row[column]


@pytest.mark.parametrize("helper", [pick, element])
@pytest.mark.parametrize("batched", [False, True])
def test_a_traceback_goes_through_the_users_helpers(helper, batched):
    def middle(row, column):
        return 2 * helper(row, column)

    def f(row, column):
        return np.sum(middle(np.sin(row), column))

    with pytest.raises(IndexError) as caught:
        tp.vmap(f, (0, None))(X[None], 7) if batched else tp.grad(f)(X, 7)
    frames = [s for s in traceback.extract_tb(caught.tb) if s.filename == __file__][1:]
    assert [frame.name for frame in frames] == ["f", "middle", helper.__name__]
    assert frames[-1].line in inspect.getsource(helper) and "[column]" in frames[-1].line


def test_an_unpacking_is_checked_as_python_checks_it():
    f, (theta, y, cases) = seir_rk4.CALL
    assert "S, E, I, _ = state" in tp.source(tp.grad(f), theta, y, cases)
    for wrong in (y[:3], np.append(y, 0)):
        with pytest.raises(ValueError, match="values to unpack"):
            tp.grad(f)(theta, wrong, cases)


def test_a_loop_with_a_branch_has_one_tape():
    def orbit(x, n):
        for _ in range(n):
            if x > 1:
                x = np.cos(x)
            else:
                x = np.exp(x)
        return x

    source = check(orbit, 0.3, 5)
    assert source.count("= []") == 1
    assert sum(isinstance(node, ast.stmt) for node in ast.walk(ast.parse(source))) <= 20


def masked(x):
    y = np.sqrt(x) * np.log(x) / x
    return np.sum(np.where(x > 0, y * y, 0))


def slope_of_masked(x):
    return np.log(x) * (2 - np.log(x)) / x**2


class TestPlainArithmetic:
    def test_products_have_no_guards(self):
        g = tp.grad(lambda x: 1 * masked(x))
        assert not re.search(r"rt\.(times|over)", tp.source(g, X))
        assert_allclose(g(X), slope_of_masked(X))

    @pytest.mark.parametrize("bad", [0.0, -1.0, np.nan])
    def test_a_thrown_away_element_still_gives_zero(self, bad):
        g = tp.grad(lambda x: 2 * masked(x))
        with np.errstate(all="ignore"):
            assert_allclose(g(np.append(X, bad)), [*2 * slope_of_masked(X), 0])
        assert_allclose(g(X), 2 * slope_of_masked(X))

    def test_a_nan_in_the_data_raises_nothing_on_its_way(self):
        def f(w, data):
            return np.sum(np.where(np.isnan(data), 0, np.exp(w * data) * w / (1 + data)))

        data = np.array([1.0, np.nan])
        assert tp.grad(f)(0.5, data) == pytest.approx(0.75 * np.exp(0.5))

    def test_an_effect_happens_once(self):
        seen = []

        def f(x):
            seen.append(len(x))
            return masked(x)

        with np.errstate(all="ignore"):
            assert tp.grad(f)(np.append(X, 0))[-1] == 0
        assert seen == [7]

    def test_a_derivative_that_is_compared_keeps_its_guards(self):
        def f(x):
            slope = tp.grad(masked)(x)
            return np.sum(np.where(slope >= 0, 1.0, 2.0) * x)

        x = np.array([0.0, 0.5, 2.0])
        with np.errstate(all="ignore"):
            assert tp.grad(f)(x).tolist() == [1, 2, 1]

    def test_an_export_has_the_guards(self, tmp_path, monkeypatch):
        name = tp.export(tp.grad(masked), tmp_path / "exported_masked.py", X)
        monkeypatch.syspath_prepend(tmp_path)
        with np.errstate(all="ignore"):
            assert getattr(importlib.import_module("exported_masked"), name)(np.zeros(1)) == [0]

    def test_a_product_whose_rows_are_masked(self):
        def f(w, data, seen):
            return np.sum(np.where(seen, np.sin(data @ w) * w[0], 0))

        data, seen = np.array([[1.0, 2.0], [3.0, 4.0], [0.5, 0.1]]), np.array([True, False, True])
        w, g = X[:2], tp.grad(f)
        expected = gradient(f, w, data, seen)
        assert "isfinite" not in tp.source(g, w, data, seen)
        assert_allclose(g(w, data, seen), expected, rtol=1e-6)
        data[1, 0] = np.nan
        assert_allclose(g(w, data, seen), expected, rtol=1e-6)
        assert_allclose(tp.vmap(g, (0, None, None))(w[None], data, seen), [expected], rtol=1e-6)


def test_a_recursion_has_one_tape_for_each_block():
    def area(w, a, b, depth):
        middle = (a + b) / 2
        height = np.sin(w[0] * middle) * np.exp(w[1] * a)
        if depth == 0 or height > 0.9:
            return height * (b - a)
        return area(w, a, middle, depth - 1) * np.cos(area(w, middle, b, depth - 1) * w[2])

    source = check(lambda w: area(w, 0.0, w[3], int(4 * w[5])), X)
    assert source.count("tape.append(") == 2
