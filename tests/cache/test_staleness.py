"""Whatever changes between two calls, the second gives the plain function's answer."""

import enum
import functools
import linecache
import os
import sys
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose

import transpile as tp
from transpile.cache import dispatch

X = np.array([0.5, 1.5])


@pytest.fixture(params=["in memory", "from disk"])
def slope(request):
    """Check `grad(f)` against complex steps of `f` as it is now, and return the gradient."""
    kept = {}

    def check(f, *args):
        if request.param == "from disk":
            dispatch._tables.clear()
            kept.clear()
        found = kept.setdefault(f, tp.grad(f))(X, *args)
        assert_allclose(found, [np.imag(f(X + 1e-30j * e, *args)) * 1e30 for e in np.eye(2)])
        return tuple(found)

    return check


def changes(slope, f, *edits):
    """Each edit must give a new gradient, and the right one."""
    seen = [slope(f)]
    for edit in edits:
        edit()
        seen.append(slope(f))
        assert seen[-1] != seen[-2]


def test_an_edited_function(slope, write_module):
    for power in (2, 3, 2):
        slope(write_module(f"def f(x):\n    return (x**{power}).sum()\n", "edited").f)


def test_an_edited_helper_in_another_module(slope, write_module):
    def write(body):
        return lambda: write_module(
            f"import numpy as np\ndef h(x):\n    return {body}\n", "helping"
        )

    write("np.sin(x)")()
    model = write_module("import helping\ndef f(x):\n    return helping.h(x).sum()\n")
    changes(slope, model.f, write("np.cos(x)"), write("x * x"), write("np.sin(x)"))


def test_replaced_code_and_defaults(slope):
    def f(x, k=2.0, *, h=np.sin):
        return np.sum(h(k * x))

    def other(x, k=2.0, *, h=np.sin):
        return np.sum(h(k + x))

    changes(
        slope,
        f,
        lambda: setattr(f, "__defaults__", (3.0,)),
        lambda: setattr(f, "__defaults__", (np.array([1.0, 2.0]),)),
        lambda: f.__kwdefaults__.update(h=np.cos),
        lambda: setattr(f, "__code__", other.__code__),
    )


def test_globals(slope, write_module):
    model = write_module("""
        import numpy as np

        K, TABLE, MODE, AXIS, h = 2.0, {"w": [1.0, 2.0]}, "at 0x1 at 0x1", 0, np.sin

        def f(x):
            y = h(x) * K * TABLE["w"][-1] if MODE == "at 0x1 at 0x1" else x * abs(-2)
            return np.sum(np.outer(y, [1.0, 3.0]), axis=AXIS)[0]
    """)
    values = dict(K=3.0, h=np.cos, AXIS=1)
    changes(
        slope,
        model.f,
        *(functools.partial(setattr, model, name, value) for name, value in values.items()),
        lambda: setattr(model, "K", np.array([4.0, 5.0])),
        lambda: model.K.fill(7),
        lambda: model.TABLE["w"].append(5.0),
        lambda: model.TABLE.update(w=(9.0,)),
        lambda: setattr(model, "MODE", "at 0x1 at 0x2"),
        lambda: setattr(model, "abs", lambda k: 10 * k),
        lambda: delattr(model, "abs"),
    )
    del model.MODE
    with pytest.raises(NameError, match="MODE"):
        tp.grad(model.f)(X)


def test_cells(slope):
    k, h = 2.0, np.sum

    def f(x):
        return h(k * x * x)

    def rebind(new_k, new_h):
        nonlocal k, h
        k, h = new_k, new_h

    edits = [(3.0, h), (3, np.prod), (3, lambda x: x[0]), (3, lambda x: x[1])]
    changes(slope, f, *(functools.partial(rebind, *edit) for edit in edits))


def test_attributes_and_methods(slope):
    class Base:
        k = 2.0

        def h(self, x):
            return x**2

    class Model(Base):
        def __call__(self, x):
            return np.sum(self.k * self.h(x))

    model = Model()
    changes(
        slope,
        model,
        lambda: setattr(Base, "k", 3.0),
        lambda: setattr(Model, "k", 4.0),
        lambda: setattr(model, "k", 5.0),
        lambda: setattr(Base, "h", lambda self, x: x**3),
        lambda: setattr(Model, "h", lambda self, x: x**4),
        lambda: setattr(model, "h", np.sin),
        lambda: setattr(Model, "k", property(lambda self: 6.0)),
        lambda: setattr(Model, "__call__", lambda self, x: np.sum(x)),
    )


def test_attributes_of_a_module_and_of_a_function(slope):
    settings = types.ModuleType("settings")
    settings.k, settings.h = 2.0, np.sin

    def f(x):
        return np.sum(settings.h(x)) * settings.k * f.k

    f.k = 1.5
    edits = [(settings, "k", 3.0), (settings, "h", np.exp), (f, "k", 2.5)]
    changes(slope, f, *(functools.partial(setattr, *edit) for edit in edits))


def test_two_closures_from_one_factory(slope):
    def factory(k, h):
        return lambda x: np.sum(h(k * x))

    made = [factory(2.0, np.sin), factory(3.0, np.sin), factory(3.0, np.cos)]
    assert len({slope(f) for f in made * 2}) == 3


def test_lambdas_on_one_line(slope):
    made = [lambda x: x[0] * x[1], lambda x: x[0] + x[1], (lambda k: lambda x: k * x[0])(4.0)]
    assert len({slope(f) for f in made * 2}) == 3


def test_two_enums_with_the_same_names(slope):
    def f(x, kind):
        return np.sum(x**kind.value)

    assert len({slope(f, enum.Enum("Kind", {"A": power}).A) for power in (2, 3)}) == 2


def test_new_data_generates_nothing():
    def f(x, n, k):
        for _ in range(n):
            x = np.sin(k * x)
        return np.sum(x)

    tp.grad(f)(X, 1, 0.5)
    before = tp.cache_info()
    for size in (0, 1, 7):
        assert_allclose(tp.grad(f)(np.zeros(size), size, 2.0), np.full(size, 2.0**size))
    assert tp.cache_info() == before


@pytest.mark.parametrize("same_stamp", [False, True])
@pytest.mark.parametrize("read_before", [False, True])
def test_a_file_edited_after_import(write_module, tmp_path, same_stamp, read_before):
    text = "def f(x):\n    return 2 * x\n\ndef g(x):\n    return x\n"
    model, path = write_module(text, "changing"), tmp_path / "changing.py"
    if read_before:
        tp.grad(model.g)(1.0)
    stamp = path.stat()
    path.write_text(text.replace("2", "3"))
    if same_stamp:
        os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    if read_before:
        assert tp.grad(model.f)(1.0) == 2
    else:
        with pytest.raises(tp.TranspileError, match="has changed since `f` was defined"):
            tp.grad(model.f)(1.0)
    assert tp.grad(write_module(path.read_bytes(), "changing").f)(1.0) == 3


@pytest.mark.usefixtures("own_linecache")
def test_a_file_deleted_after_import(write_module, tmp_path):
    model = write_module("def f(x):\n    return 2 * x\n", "vanishing")
    (tmp_path / "vanishing.py").unlink()
    linecache.clearcache()
    with pytest.raises(tp.TranspileError, match="source of `f` is not available"):
        tp.grad(model.f)(1.0)


def test_the_arguments_of_the_process(slope, monkeypatch):
    def f(x):
        return np.sum(x) * float(sys.argv[1])

    monkeypatch.setattr(sys, "argv", ["script", "2"])
    changes(slope, f, lambda: sys.argv.insert(1, "3"), lambda: setattr(sys, "argv", ["", "4"]))
