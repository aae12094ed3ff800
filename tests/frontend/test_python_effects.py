"""Effects happen once and in order, surroundings are read at each call, and errors are kept."""

import functools
import logging
import math
import random
import re
import traceback
import types
import warnings

import numpy as np
import pytest

import transpile as tp
from support.python_checks import POINTS, Programs, X, check_grad, close, differences

TRANSFORMS = {
    "grad": tp.grad,
    "jvp": lambda f: lambda x: tp.jvp(f, (x,), (x,)),
    "hessian": pytest.param(tp.hessian, marks=pytest.mark.slow),
    "checkpoint": pytest.param(lambda f: tp.grad(tp.checkpoint(f)), marks=pytest.mark.slow),
}
transforms = pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=list(TRANSFORMS))
log = logging.getLogger("effects")
CALLS, SCALE = 0, 2.0


@transforms
def test_printing(transform, capsys):
    def f(x):
        print("start", x.shape, {"x": x, "n": [1, (2.5, None)]}, sep=" | ")
        total = 0.0
        for i, v in enumerate(x):
            total += v**2
            if v > 0:
                print(f"{i:>3d}: {v=:.3f} {total!r}", "%5.2f" % v, "{:e}".format(v), end=";")  # noqa: UP031, UP032
        print(", ".join(str(round(v, 2)) for v in x), *x.round(1))
        return total

    f(X)
    expected = capsys.readouterr().out
    transform(f)(X)
    assert capsys.readouterr().out == expected


@transforms
def test_logging_and_warnings(transform, caplog):
    def f(x):
        for v in x:
            log.warning("saw %.2f", v)
        if x[1] < 0:
            warnings.warn(f"negative: {x[1]}", UserWarning, stacklevel=2)
        return np.sum(x**3)

    with pytest.warns(UserWarning, match="negative: -1.27") as caught:
        transform(f)(X)
    assert caplog.messages == [f"saw {v:.2f}" for v in X]
    assert len(caught) == 1


@transforms
def test_draws(transform):
    def f(x):
        rng.random()
        for _ in range(3):
            x = np.sin(x) * rng.normal(size=4) + np.random.rand() * random.gauss(0, 1)
        return x.sum()

    states = []
    for g in (f, transform(f)):
        rng = np.random.default_rng(1)
        np.random.seed(2)
        random.seed(3)
        g(X)
        states.append((rng.random(), np.random.rand(), random.random()))
    assert states[0] == states[1]


@transforms
@pytest.mark.parametrize("x", POINTS[:2], ids=["returns", "raises"])
def test_changes_to_lists_attributes_and_globals(transform, x):
    def f(x):
        global CALLS
        nonlocal last
        CALLS += 1
        total = 0.0
        for v in x:
            total += v**3
            history.append(float(total))
            stats.count += 1
            table["best"] = max(table["best"], v)
            last = v
            buffer[stats.count - 1] = total
            if v > 2:
                raise OverflowError("too large")
        return total

    states = []
    for g in (f, transform(f)):
        history, stats, table, last = [], types.SimpleNamespace(count=0), {"best": -9.0}, None
        before, buffer = CALLS, np.zeros(4)
        try:
            g(x)
        except OverflowError:
            history.append("raised")
        states.append((history, stats, table, last, CALLS - before, buffer.tolist()))
    assert states[0] == states[1]


def test_changes_are_kept_when_numpy_raises():
    stats = types.SimpleNamespace(calls=0, finished=0)

    def f(x):
        stats.calls += 1
        y = np.linalg.cholesky(np.diag(x)).sum()
        stats.finished += 1
        return y

    with pytest.raises(np.linalg.LinAlgError):
        tp.grad(f)(X)
    assert (stats.calls, stats.finished) == (1, 0)


def test_cleanup_runs_when_numpy_raises():
    events = []

    def f(x):
        try:
            y = np.linalg.cholesky(np.diag(x)).sum()
        finally:
            events.append("closed")
        return y

    with pytest.raises(np.linalg.LinAlgError):
        tp.grad(f)(X)
    close(tp.grad(f)(POINTS[2]), 0.5 / np.sqrt(POINTS[2]))
    assert events == ["closed", "closed"]


def test_effects_once_for_each_example():
    seen, stats = [], types.SimpleNamespace(calls=0)

    def f(x):
        stats.calls += 1
        if x[0] > 0:
            seen.append(x[0])
        return x.sum()

    tp.vmap(f)(POINTS)
    assert (stats.calls, sorted(seen)) == (3, [0.31, 1.42])


def test_a_stored_array_is_a_snapshot_only_if_python_makes_it_one():
    kept = []

    def f(x):
        y = x * 2
        kept.append(y.copy())
        y[0] = 0
        return y @ x

    tp.grad(f)(X)
    np.testing.assert_array_equal(kept, [X * 2])


def helper(v):
    return v**2


def test_surroundings_are_read_at_each_call(monkeypatch):
    def f(x, shift=1.0, *, weights=np.ones(4)):
        return SCALE * np.sum(weights * helper(x + shift)) * options["gain"] * factor**Model.order

    class Model:
        order = 1

    options, factor, g = {"gain": 1.0}, 1.0, tp.grad(f)
    changes = [
        lambda: monkeypatch.setitem(globals(), "SCALE", 3),
        lambda: monkeypatch.setitem(globals(), "SCALE", np.float64(0.5)),
        lambda: monkeypatch.setitem(globals(), "helper", np.sin),
        lambda: monkeypatch.setitem(globals(), "helper", lambda v: v**3),
        lambda: options.update(gain=4.0),
        lambda: setattr(f, "__defaults__", (0.25,)),
        lambda: f.__kwdefaults__["weights"].__setitem__(0, 7),
        lambda: setattr(Model, "order", 3),
    ]
    for change in changes:
        g(X)
        change()
        factor += 1
        close(g(X), differences(f, X))


def test_a_memoised_function_keeps_its_memory():
    @functools.cache
    def noise(n):
        made.append(n)
        return np.random.default_rng().normal(size=n)

    made = []
    check_grad(lambda x: np.sum(noise(len(x)) * x**2), POINTS)
    assert made == [4]


failing = Programs()


class ModelError(ValueError):
    def __init__(self, name, value):
        super().__init__(f"{name} = {value:.1f}")


@failing
def assertion_with_a_message(x):
    if not x[1] > 0:
        raise AssertionError(f"x[1] is {x[1]}")
    return x[0]


@failing
def own_exception(x):
    for i, v in enumerate(x):
        if v < 0:
            raise ModelError(f"x{i}", v)
    return 0.0 * x[0]


@failing
def bare_class(x):
    raise NotImplementedError


@failing
def raised_from(x):
    try:
        return math.sqrt(x[1])
    except ValueError as error:
        raise RuntimeError("no root") from error


@failing
def raised_again(x):
    try:
        return math.sqrt(x[1])
    except ValueError:
        raise


@failing
def index_out_of_range(x):
    return x[len(x)]


@failing
def list_index_out_of_range(x):
    return [v for v in x if v > 0][3]


@failing
def missing_key(x):
    return {"a": x[0]}[3]


@failing
def missing_key_known_late(x):
    return {5: x[0]}[int(x[3])]


@failing
def python_division_by_zero(x):
    return float(x[0]) / (len(x) - 4)


@failing
def shapes_that_do_not_fit(x):
    return np.sum(x + x[:3])


@failing
def unbound_variable(x):
    if x[0] < 0:
        y = x[1]
    return y


@failing
def unknown_name(x):
    return x[0] * undefined  # noqa: F821


@failing
def missing_attribute(x):
    return x.lenght


@failing
def wrong_arguments(x):
    return helper(x, x)


@failing
def too_many_values(x):
    a, b = x
    return a * b


@failing
def empty_maximum(x):
    return max(v for v in x if v > 5)


@failing
def pop_from_empty(x):
    return [v for v in x if v > 5].pop()


@failing
def ambiguous_truth(x):
    return x[0] if x > 0 else x[1]


@failing
def array_as_a_number(x):
    return math.sin(x)


@failing
def float_as_an_index(x):
    return x[x[0]]


@failing
def none_in_arithmetic(x):
    return x[0] * None


@failing
def none_in_numpy(x):
    return np.sin(None) * x[0]


@failing
def tuple_written_to(x):
    pair = (x[0], x[1])
    pair[0] = 1.0
    return pair[0]


@failing.each()
def test_exceptions_are_pythons(program):
    with pytest.raises(Exception) as plain:
        program(X)
    with pytest.raises(plain.type) as raised:
        tp.value_and_grad(program)(X)
    assert not isinstance(raised.value, tp.TranspileError)
    source = traceback.extract_tb(plain.tb)[1].line
    assert source in "".join(traceback.format_exception(raised.value))
    if source.startswith("raise") or plain.type is KeyError:
        assert raised.value.args == plain.value.args
        assert type(raised.value.__cause__) is type(plain.value.__cause__)


def test_assert_is_never_skipped():
    def f(x):
        assert x[1] > 0, f"x[1] is {x[1]}"
        return x[0]

    for g, x in ((tp.grad(f), X), (tp.vmap(f), POINTS)):
        with pytest.raises(AssertionError, match=re.escape("x[1] is -1.27")):
            g(x)
