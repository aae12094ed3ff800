"""What is stored, replaced or kept outside the function is read as Python would read it."""

import textwrap

import numpy as np
import pytest
from numpy.testing import assert_allclose

import transpile as tp

X = np.array([0.3, -0.7, 1.1, 2.3])
HEADER = """
import types
import numpy as np

keep = eval("lambda x: x")
"""
# Each `f` is linear in `x`, and functions that come from `eval` have no source.
RIGHT = {
    "tuple in a global": """
        PAIR = 1.0, 2.0
        def f(x):
            global PAIR
            keep(0)
            PAIR = PAIR[1], PAIR[0] + 2
            return PAIR[0] * x[0]
        """,
    "tuple in an attribute": """
        BOX = types.SimpleNamespace(pair=(1.0,))
        def f(x):
            keep(0)
            BOX.pair = (BOX.pair[0] + 1,)
            return BOX.pair[0] * x[0]
        """,
    "function in a global": """
        def rate():
            return 2.0
        def other_rate():
            return 5.0
        def f(x):
            global rate
            first = rate()
            rate = other_rate
            return first * x[0] + rate() * x[1]
        """,
    "class attribute": """
        class Model:
            rate = 1.0
        count = eval("lambda: setattr(Model, 'rate', Model.rate + 1)")
        def f(x):
            first = Model.rate
            count()
            return first * x[0] + Model().rate * x[1]
        """,
    "variable of a closure that is kept": """
        def f(x):
            rate = 1.0
            get = keep(lambda: rate)
            rate = 2.0
            return get() * x[0]
        """,
    "counter in closures that are kept": """
        def f(x):
            getters = []
            for k in range(3):
                getters.append(keep(lambda: k))
            return sum(get() for get in getters) * x[0]
        """,
    "generator that draws in its turn": """
        RNG = np.random.default_rng(0)
        progress = eval("lambda items: (item for item in items)")
        def batches():
            for _ in range(3):
                yield RNG.normal()
        def f(x):
            return sum(item * RNG.normal() for item in progress(batches())) * x[0]
        """,
    "proxy of a dict": """
        TABLE = {"rate": 1.0}
        VIEW = types.MappingProxyType(TABLE)
        def f(x):
            TABLE["rate"] += 1
            return VIEW["rate"] * x[0]
        """,
    "dict of an object": """
        BOX = types.SimpleNamespace(rate=1.0)
        FIELDS = vars(BOX)
        def f(x):
            FIELDS["rate"] += 1
            return BOX.rate * x[0]
        """,
    "variable of a closure that NumPy keeps": """
        def f(x):
            rate = 1.0
            scale = np.frompyfunc(lambda a: a * rate, 1, 1)
            rate = 2.0
            return float(scale(1.0)) * x[0]
        """,
    "variable in a query": """
        import pandas as pd
        TABLE = pd.DataFrame({"age": [1.0, 2.0, 3.0]})
        def f(x):
            least = 1.5
            return len(TABLE.query("age > @least")) * x[0]
        """,
    "list that grows after it is reversed": """
        def f(x):
            items = [1.0, 2.0]
            backwards = reversed(items)
            items.append(5.0)
            return sum(backwards) * x[0]
        """,
    "exception that is no Exception": """
        import sys
        LOG = []
        leave = eval("lambda: sys.exit(1)")
        def f(x):
            try:
                try:
                    leave()
                finally:
                    LOG.append(1)
            except SystemExit:
                return len(LOG) * x[0]
            return x[1]
        """,
    "exception that is being handled": """
        import sys
        def f(x):
            try:
                return x[7]
            except Exception:
                return x[0] if sys.exc_info()[0] is IndexError else x[1]
        """,
    "number that changes its type": """
        BOX = types.SimpleNamespace(rate=0)
        def f(x):
            keep(0)
            BOX.rate = BOX.rate + 0.5
            return BOX.rate * x[0]
        """,
    "array of unknown rank that is kept": """
        def f(x):
            weights = np.where([True, False, True, True], keep(np.ones(4)), 0.5)
            kept = keep(weights)
            weights += 1
            return kept @ x
        """,
    "namedtuple that the function makes": """
        import collections
        def f(x):
            Pair = collections.namedtuple("Pair", ["first", "rate"], defaults=[2.0])
            pair = Pair(x[0])
            return pair.first * keep(Pair(1.0, rate=3.0)).rate * pair[1]
        """,
    "fill value that decides the dtype": """
        LEVELS = np.array([1.0, 2.5])
        def f(x):
            weights = np.full(4, 0 if LEVELS[0] > 0 else 0.0)
            weights[0] = LEVELS[1]
            return weights @ x
        """,
    "accessor and rows of a table": """
        import pandas as pd
        TABLE = pd.DataFrame({"day": pd.date_range("2020", periods=4), "level": [1.0, 2, 3, 4]})
        def f(x):
            days = (TABLE.day - TABLE.day[0]).dt.days
            return np.sum(x * days) + TABLE.apply(lambda row: 2 * row.level, axis=1) @ x
        """,
    "vars": """
        def f(x):
            return 2 * vars()["x"][1]
        """,
    "method in place": """
        def f(x):
            y = x.copy()
            return np.sum(y + y.__imul__(2))
        """,
    "method that NumPy hands over to": """
        class Series:
            def __init__(self, values):
                self.values = values
            def __array__(self, dtype=None, copy=None):
                return self.values
            def mean(self, axis=None, dtype=None, out=None):
                return self.values[0]
        def f(x):
            return np.mean(Series(x))
        """,
    "metaclass that looks at the instance": """
        class Positive(type):
            def __instancecheck__(cls, value):
                return value > 0
        class Rate(metaclass=Positive):
            pass
        def f(x):
            return x[0] if isinstance(1.0, Rate) else x[1]
        """,
    "dtype of the first row": """
        ROWS = np.array([[1.5, -1.0], [2.5, 1.0]])
        def f(x):
            return np.apply_along_axis(lambda row: row[0] if row[1] > 0 else 0, 1, ROWS) @ x[:2]
        """,
    "order of an array in C order": """
        def f(x):
            return x.reshape(2, 2).flatten("A") @ np.arange(4.0)
        """,
}
REFUSED = {
    "has replaced `PAIR`": """
        PAIR = 1.0, 2.0
        swap = eval("lambda: globals().update(PAIR=PAIR[::-1])")
        def f(x):
            swap()
            return PAIR[0] * x[0]
        """,
    "has replaced `rate`": """
        BOX = types.SimpleNamespace()
        fit = eval("lambda: setattr(BOX, 'rate', 5.0)")
        def f(x):
            fit()
            return getattr(BOX, "rate", 1.0) * x[0]
        """,
    "iterator has been given": """
        skip = eval("lambda items: next(items)")
        def f(x):
            items = iter([1.0, 2.0, 3.0])
            skip(items)
            return sum(items) * x[0]
        """,
    "does not run to its end": """
        LOG = []
        first = eval("lambda items: next(items)")
        def f(x):
            return first(LOG.append(k) or k for k in range(1, 4)) * x[0]
        """,
    "arithmetic of this Decibels": """
        class Decibels(np.float64):
            def __mul__(self, other):
                return float(self) + other
        GAIN = Decibels(3.0)
        def f(x):
            return GAIN * x[0]
        """,
    "kept waiting": """
        import itertools
        RNG = np.random.default_rng(0)
        def f(x):
            pairs = itertools.zip_longest((RNG.normal() for _ in x), "a")
            return sum(draw * RNG.normal() for draw, _ in pairs) * x[0]
        """,
    "one member by another": """
        def f(x):
            rate = 5.0
            class Model:
                rate = 3.0
                twice = 2 * rate
            return Model.twice * x[0]
        """,
    "depends on the layout": """
        WEIGHTS = np.arange(4.0).reshape(2, 2)
        def f(x):
            return WEIGHTS.T.flatten("A") @ x
        """,
}
VALUES = {
    "grad": lambda f: tp.grad(f)(X) @ X,
    "vmap": lambda f: tp.vmap(f)(X[None])[0],
    "jit": lambda f: tp.jit(f)(X),
}


@pytest.mark.parametrize("mode", VALUES)
@pytest.mark.parametrize("name", RIGHT)
def test_two_calls_give_the_values_of_the_plain_function(name, mode, write_module):
    plain, module = (write_module(HEADER + textwrap.dedent(RIGHT[name])) for _ in range(2))
    for _ in range(2):
        assert_allclose(VALUES[mode](module.f), plain.f(X))


@pytest.mark.parametrize("reason", REFUSED)
def test_what_cannot_be_followed_is_refused(reason, write_module):
    module = write_module(HEADER + textwrap.dedent(REFUSED[reason]))
    with pytest.raises(tp.TranspileError, match=rf"(?s){module.__name__}\.py:\d+.*{reason}"):
        tp.grad(module.f)(X)
