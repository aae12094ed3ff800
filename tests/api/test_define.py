"""`tp.define`, and the refusals that lead to it."""

import importlib
import sys
import textwrap

import numpy as np
import pytest
import scipy.special
import scipy.stats

import transpile as tp
from support.python_checks import POINTS, X, check_grad, close, differences, every_mode
from transpile import packages, substitutes

LIBRARY = """
    import numpy as np
    import scipy.special

    def tail(x):
        return scipy.special.kolmogorov(np.abs(x))

    class Test:
        def score(self, x):
            return np.sum(tail(x) ** 2)

        def by_text(self, x):
            return eval("x[0]")
"""


@pytest.fixture(autouse=True)
def no_definitions():
    yield
    substitutes.TARGETS.clear()
    substitutes.SUBSTITUTES.clear()


@pytest.fixture
def library(tmp_path, monkeypatch):
    """An installed package."""
    (tmp_path / "goodness.py").write_text(textwrap.dedent(LIBRARY))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(packages, "_installed_folders", lambda: (str(tmp_path),))
    yield importlib.import_module("goodness")
    del sys.modules["goodness"]


def series(y):
    k = np.arange(1, 60)
    return 2 * np.sum((-1) ** (k - 1) * np.exp(-2 * (k * y[..., None]) ** 2), axis=-1)


@every_mode
def test_plain_numpy_for_a_compiled_function_in_other_code(library, check):
    tp.define(scipy.special.kolmogorov)(series)
    check(lambda x: library.Test().score(x), POINTS)


def test_a_custom_rule_calls_the_target_itself(library):
    @tp.define(scipy.special.kolmogorov)
    @tp.custom_jvp
    def kolmogorov(y):
        return scipy.special.kolmogorov(y)

    @kolmogorov.defjvp
    def rule(primals, tangents):
        return kolmogorov(primals[0]), tp.jvp(series, primals, tangents)[1]

    def f(x):
        return library.Test().score(x)

    check_grad(f, POINTS)
    assert "`kolmogorov` is read in the place of scipy.special" in tp.explain(tp.grad(f), X)


def test_a_later_definition_is_not_hidden_by_the_cache():
    def f(x):
        return np.sum(np.sin(x))

    gradient = tp.grad(f)
    close(gradient(X), np.cos(X))
    tp.define(np.sin)(lambda x: 2 * np.sin(x))
    close(gradient(X), 2 * np.cos(X))
    tp.define(np.sin)(lambda x: 3 * np.sin(x))
    close(gradient(X), 3 * np.cos(X))
    assert f(X) == np.sum(np.sin(X))


def test_only_that_very_function_is_replaced():
    first, second = (lambda x: x**2 for _ in range(2))
    tp.define(first)(lambda x: x**3)
    gradient = tp.grad(lambda x, function: function(x))
    assert [gradient(2.0, function) for function in (second, first, second)] == [4, 12, 4]


def test_methods(library):
    tp.define(library.Test.by_text)(lambda self, x: x[0])
    tp.define(scipy.stats.norm.cdf)(lambda x: 2 * x)
    gradient = tp.grad(lambda x: library.Test().by_text(x) + scipy.stats.norm.cdf(x[1]))
    np.testing.assert_array_equal(gradient(X), [1, 2, 0, 0])


def test_our_definitions_keep_their_meaning():
    def f(x):
        return scipy.special.softmax(x)[0]

    tp.define(np.exp)(lambda x: x)
    close(tp.grad(f)(X), differences(f, X))


@pytest.mark.parametrize(
    "method, target", [("score", "scipy.special.kolmogorov"), ("by_text", "goodness.Test.by_text")]
)
def test_a_refusal_shows_the_calls_and_what_to_define(library, method, target):
    def f(x):
        return getattr(library.Test(), method)(x)

    with pytest.raises(tp.TranspileError) as raised:
        tp.grad(f)(X)
    message = str(raised.value)
    assert message.index("test_define.py") < message.index(f"in {method}")
    assert message.count(f"@tp.define({target})") == 1
    exec(textwrap.dedent(message.partition("in its place:\n")[2]), {"tp": tp})
    assert len(substitutes.TARGETS) == 1


def test_wrong_calls():
    with pytest.raises(TypeError, match="not str"):
        tp.define("np.sin")
    with pytest.raises(TypeError, match="not int"):
        tp.define(np.sin)(3)
