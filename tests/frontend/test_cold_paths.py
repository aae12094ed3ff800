"""Only what runs has to be transformable, and effects may stand beside differentiated values."""

import contextlib
import warnings

import numpy as np
import pytest
import scipy.special

import transpile as tp
from support.python_checks import POINTS, X, check_grad, close, differences, every_mode
from transpile.frontend.syntax import statements

LARGE = X + 100


def rare_function(x):
    if x[0] > 50:
        return np.sum(scipy.special.kolmogorov(x))
    return np.sum(x**2)


def rare_syntax(x):
    return np.sum(x**2) if x[0] < 50 else eval("x[0]")


def rare_handler(x):
    try:
        root = np.linalg.cholesky([[50 - x[0]]])[0, 0]
    except np.linalg.LinAlgError:
        root = scipy.special.kolmogorov(x[0])
    return root * x[1]


def rare_inside_try(x):
    try:
        return rare_function(x)
    except Exception:
        return x[0]


def rare_inside_with(x):
    with contextlib.suppress(Exception):
        return rare_function(x)
    return x[0]


RARE = [rare_function, rare_syntax, rare_handler, rare_inside_try, rare_inside_with]


@every_mode
@pytest.mark.parametrize("f", RARE)
def test_a_path_that_is_not_taken_does_not_matter(f, check):
    check(f, POINTS)


@pytest.mark.parametrize("f", RARE)
def test_a_call_that_reaches_it_is_refused_there(f):
    with pytest.raises(tp.TranspileError, match=r"test_cold_paths.py:\d+, in rare_") as raised:
        tp.grad(f)(LARGE)
    assert "kolmogorov(x" in str(raised.value) or "eval(" in str(raised.value)


def test_explain_lists_the_path():
    report = tp.explain(tp.grad(rare_function), X)
    assert "left out" in report and "kolmogorov" in report


def test_an_export_raises_there_too(tmp_path):
    name = tp.export(tp.grad(rare_function), tmp_path / "rare.py", X)
    scope = {}
    exec((tmp_path / "rare.py").read_text(), scope)
    np.testing.assert_allclose(scope[name](X), 2 * X)
    with pytest.raises(Exception, match="kolmogorov"):
        scope[name](LARGE)


def test_a_path_whose_value_is_not_differentiated_still_runs():
    def f(x, y):
        return np.sum(x**2) * rare_syntax(y)

    np.testing.assert_allclose(tp.grad(f)(X, LARGE), 2 * X * LARGE[0])


def test_a_setting_is_guarded_by_its_test():
    def f(x, order):
        return np.sum(x**2 if order > 2 else scipy.special.kolmogorov(x))

    gradient = tp.grad(f)
    gradient(X, 3)
    misses = tp.cache_info().misses
    np.testing.assert_allclose(gradient(X, 4), 2 * X)
    assert tp.cache_info().misses == misses
    with pytest.raises(tp.TranspileError, match="kolmogorov"):
        gradient(X, 2)


SCALE = {"mode": "plain"}
LOG = []


@contextlib.contextmanager
def mode(name):
    before, SCALE["mode"] = SCALE["mode"], name
    try:
        yield
    finally:
        SCALE["mode"] = before


def noisy_root(x):
    LOG.append(SCALE["mode"])
    for k in range(2):
        if x[k] < -1:
            warnings.warn("negative", stacklevel=1)
    with mode("inner"):
        root = np.linalg.cholesky([[50 - x[0]]])[0, 0]
    return root * np.sum(x ** {"plain": 1, "cubic": 3}[SCALE["mode"]])


def effects_inside_with(x):
    with mode("cubic"):
        return noisy_root(x)


@pytest.mark.filterwarnings("ignore:negative")
def test_effects_beside_a_differentiated_value_happen_once():
    check_grad(effects_inside_with, POINTS)
    LOG.clear()
    with pytest.warns(UserWarning) as caught:
        tp.grad(effects_inside_with)(X)
    assert (LOG, len(caught), SCALE) == (["cubic"], 1, {"mode": "plain"})


def test_settings_are_restored_after_an_exception():
    with pytest.raises(np.linalg.LinAlgError):
        tp.grad(effects_inside_with)(LARGE)
    assert SCALE == {"mode": "plain"}


def test_a_draw_inside_try_is_made_once():
    def f(x, rng):
        try:
            return np.sum(x**2 * rng.normal(size=4)) if x[0] > 0 else rng.normal() * x[0]
        except ValueError:
            return 0.0

    mine, theirs = np.random.default_rng(0), np.random.default_rng(0)
    np.testing.assert_allclose(tp.grad(f)(X, mine), 2 * X * theirs.normal(size=4))
    assert mine.random() == theirs.random()


METHOD = {"name": "square"}


@pytest.mark.parametrize("changes", [False, True])
def test_unread_code_is_checked_to_leave_settings_alone(changes):
    unread = eval("lambda: METHOD.update(name='cube')" if changes else "lambda: None")

    def f(x):
        unread()
        return getattr(np, METHOD["name"])(x)

    METHOD["name"] = "square"
    if changes:
        with pytest.raises(tp.TranspileError, match="takes as a setting"):
            tp.grad(f)(3.0)
    else:
        assert tp.grad(f)(3.0) == 6


def test_transforming_ends_at_a_limit(monkeypatch):
    def branching(x, depth):
        return x if depth == "." * 40 else branching(x, depth + ".") + branching(x, depth + ".")

    monkeypatch.setattr(statements, "MOST_STATEMENTS", 2000)
    with pytest.raises(tp.TranspileError, match="too large"):
        tp.grad(lambda x: branching(x, ""))(1.0)


@pytest.mark.parametrize("x", [X, LARGE], ids=["succeeds", "fails"])
def test_handlers_beside_finally_see_what_was_assigned(x):
    def f(x, log):
        total = x[1]
        try:
            total = total * x[2]
            total = total * np.linalg.cholesky([[50 - x[0]]])[0, 0]
        except np.linalg.LinAlgError:
            total = 2 * total
        else:
            total = total + x[3]
        finally:
            log.append(total)
        return total

    log = []
    close(tp.grad(f)(x, log), differences(lambda x: f(x, []), x))
    assert log == [f(x, [])]


def test_finally_runs_once_if_it_returns():
    def f(x, log):
        try:
            np.linalg.cholesky([[-x]])
        finally:
            log.append("done")
            return x**2  # noqa: B012

    log = []
    assert (tp.grad(f)(3.0, log), log) == (6, ["done"])
