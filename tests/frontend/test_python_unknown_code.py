"""Code that is kept as written: right where nothing differentiated enters it, else never wrong."""

import array
import contextlib
import datetime
import decimal
import fractions
import io
import json
import pathlib
import pickle
import queue
import re
import tempfile
import threading
import time
import types
from collections import Counter, deque

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize
import scipy.spatial

import transpile as tp
from support.python_checks import POINTS, Programs, every_mode, right_or_refused

inactive, escaping = Programs(), Programs()
LOCK = threading.Lock()


@inactive
def solver_on_constants(x):
    target = 2.0
    root = scipy.optimize.brentq(lambda v: v * v - target, 0, 2)
    area, _ = scipy.integrate.quad(np.cos, 0, root)
    return np.sum(x**2) * root + area * x[0]


@inactive
def solver_result_object(x):
    solution = scipy.integrate.solve_ivp(
        lambda t, y: -y, (0, 1), [1.0], t_eval=np.linspace(0, 1, 4)
    )
    return np.sum((x - solution.y[0]) ** 2) + len(solution.t) * x[0]


@inactive
def neighbours_from_a_tree(x):
    sites = np.array([[0.0, 0], [1, 0], [0, 1.2], [3, 3]])
    pairs = scipy.spatial.cKDTree(sites).query_pairs(1.3)
    return sum((x[i] - x[j]) ** 2 for i, j in sorted(pairs))


@inactive
def parsing(x):
    config = json.loads('{"weights": [1, 2, 3, 4], "power": 2}')
    numbers = [float(word) for word in re.findall(r"\d\.\d", "a 1.5 b 2.5")]
    return np.dot(config["weights"], x ** config["power"]) + numbers[1] * x[0]


@inactive
def file_read_inside(x):
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder) / "data.txt"
        path.write_text("1 2 3 4")
        with open(path) as file:
            data = np.loadtxt(file)
    return np.sum((x - data) ** 2)


@inactive
def lock_held(x):
    with LOCK:
        y = np.sum(x**2)
    return y * (not LOCK.locked())


@inactive
def timing(x):
    start = time.perf_counter()
    y = np.sum(x**2)
    elapsed = time.perf_counter() - start
    return y if elapsed >= 0 else 0.0


@inactive
def exact_numbers_and_dates(x):
    days = (datetime.date(2024, 3, 1) - datetime.date(2024, 2, 1)).days
    third = float(fractions.Fraction(1, 3) + 1) + float(decimal.Decimal("0.5"))
    return x[0] ** 2 * days / 365 + third * x[1]


@inactive
def graph_search(x):
    edges = {0: {1, 2}, 1: {3}, 2: {3}, 3: set()}
    depth, waiting = {0: 1}, deque([0])
    while waiting:
        node = waiting.popleft()
        for other in edges[node] - depth.keys():
            depth[other] = depth[node] + 1
            waiting.append(other)
    return sum(x[node] ** d for node, d in depth.items())


@inactive
def counting_words(x):
    counts = Counter("to be or not to be".split())
    return sum(v * v * n for v, (_, n) in zip(x, counts.most_common()))


def primes():
    found, n = [], 2
    while True:
        if all(n % p for p in found):
            found.append(n)
            yield n
        n += 1


@inactive
def endless_generator_of_integers(x):
    return sum(v**p for v, p in zip(x, primes()))


class Frame:
    """Stands in for a data frame: its attributes cannot be read from its source."""

    def __init__(self, **columns):
        self.columns = columns

    def __getattribute__(self, name):
        columns = object.__getattribute__(self, "__dict__").get("columns", {})
        return columns[name] if name in columns else object.__getattribute__(self, name)

    def __getitem__(self, name):
        return self.columns[name]

    def rows(self):
        return zip(*self.columns.values())


DATA = Frame(t=np.arange(4.0), y=np.array([1.0, 0.5, 0.2, 0.1]))


@inactive
def data_frame(x):
    total = np.sum((x[0] * np.exp(-x[1] * DATA.t) - DATA["y"]) ** 2)
    for t, y in DATA.rows():
        total += (x[2] * t - y) ** 2
    return total / DATA.y.mean()


RECORDS = np.array([(1.0, "a"), (2.5, "b")], dtype=[("mass", float), ("name", "U1")])


@inactive
def structured_array(x):
    heavy = RECORDS["mass"][RECORDS["name"] == "b"]
    return np.sum(RECORDS["mass"] * x[:2] ** 2) + heavy[0] * x[2]


@inactive
def labels_of_text(x):
    labels = np.array(["a", "b", "a", "c"])
    return sum(x[labels == name].sum() ** 2 for name in np.unique(labels))


sourceless = eval("lambda v: v * 2")


@inactive
def function_without_source(x):
    return sourceless(3.0) * x[0] ** 2


@inactive
def unknown_code_only_decides(x):
    order = np.array(sorted(range(4), key=sourceless(x).__getitem__))
    return x[order[0]] ** 2 if float(f"{x[0]:.1f}") > 0 else x[1]


@inactive
def seeded_generator_inside(x):
    rng = np.random.default_rng(3)
    order = np.arange(4)
    rng.shuffle(order)
    return np.sum((x[order] + x[0] * rng.normal(size=4)) ** 2) * rng.choice([1.0, 2.0])


@every_mode
@inactive.each()
def test_inactive_code_is_kept(program, check):
    check(program, POINTS)


SAVED = None
TABLE = {}
BUFFER = np.zeros(4)
HISTORY = []
BOX = queue.SimpleQueue()
fetch = eval("lambda: SAVED")
fetch_buffer = eval("lambda: BUFFER.copy()")


@escaping
def through_a_global(x):
    global SAVED
    SAVED = x * 2
    return np.sum(fetch() * x)


@escaping
def through_a_global_array(x):
    BUFFER[:] = x
    return np.sum(fetch_buffer() * x)


@escaping
def through_globals_by_name(x):
    globals()["SAVED"] = x * 2
    return np.sum(SAVED * x)


@escaping
def through_locals(x):
    y = x * 2
    return np.sum(locals()["y"] * x)


@escaping
def through_eval(x):
    return eval("x[0] * 2") * x[1]


@escaping
def through_a_global_dict(x):
    TABLE[len(x)] = x * 2
    return np.sum(TABLE[4] * x)


@escaping
def through_a_global_list(x):
    HISTORY.append(x * 2)
    return np.sum(HISTORY[-1] * x)


@escaping
def through_a_queue(x):
    BOX.put(x * 2)
    return np.sum(BOX.get() * x)


@escaping
def through_an_attribute_of_unknown_code(x):
    frame = Frame()
    frame.saved = x * 2
    return np.sum(frame.saved * x)


@escaping
def through_an_attribute_of_a_class(x):
    Frame.saved = x * 2
    return np.sum(Frame.saved * x)


@escaping
def through_text(x):
    return float(repr(float(x[0]))) * float(f"{x[1]}") * float("%r" % x[2].item())  # noqa: UP031


@escaping
def through_printing(x):
    text = io.StringIO()
    print(x[0], file=text)
    return float(text.getvalue()) * x[1]


@escaping
def through_bytes(x):
    return np.frombuffer(x.tobytes()) @ x + pickle.loads(pickle.dumps(x)) @ x


@escaping
def through_a_typed_array(x):
    return array.array("d", x)[0] * x[1]


@escaping
def through_a_set(x):
    values = set()
    values.add(x[0])
    return values.pop() * x[1]


@escaping
def through_keys(x):
    return next(iter({x[0]: 1})) * x[1]


@escaping
def through_an_exception(x):
    try:
        raise ValueError(x[0] * 2)
    except ValueError as error:
        return error.args[0] * x[1]


@escaping
def through_a_callback(x):
    return scipy.optimize.brentq(lambda v: v**3 - x[0], -5, 5, xtol=1e-15) * x[1]


@escaping
def through_a_thread(x):
    out = []
    worker = threading.Thread(target=lambda: out.append(x[0] * 2))
    worker.start()
    worker.join()
    return out[0] * x[1]


@escaping
def through_an_object_array(x):
    held = np.empty(2, dtype=object)
    held[0] = x[0]
    return held[0] * x[1]


@escaping
def through_a_generator_that_is_sent_values(x):
    def doubler():
        value = yield
        while True:
            value = yield 2 * value

    coroutine = doubler()
    next(coroutine)
    return coroutine.send(x[0]) * x[1]


@escaping
def generator_that_sees_a_later_write(x):
    y = x * 1.0
    values = (v * v for v in y)
    y[0] = x[1]
    total = 0.0
    for v, _ in zip(values, range(4)):
        y[3] = total = total + v
    return total


@escaping
def through_a_caught_exception(x):
    try:
        if x[0] > 0:
            raise ValueError(x[0] * 2)
    except ValueError as error:
        return error.args[0] * x[1]
    return x[2]


@escaping
def value_of_a_table_under_two_keys(x):
    table, shared = {}, x * 1.0
    for v in x:
        table[int(abs(v))] = shared
    table[int(abs(x[0]))][0] = x[1] ** 2
    return sum(a @ x for a in table.values()) + shared[0]


@escaping
def one_row_repeated(x):
    table = [[0.0] * len(x)] * len(x)
    for i in range(len(x)):
        table[i][i] = x[i] ** 2
    return sum(table[0]) * table[1][2]


@escaping
def one_array_twice_in_an_item(x):
    items = []
    for v in x:
        a = v * x
        items.append((a, a))
    for first, second in items:
        first[0] = x[1]
        second[1] = second[0] * x[2]
    return sum(a @ b for a, b in items)


@escaping
def set_changed_under_another_name(x):
    chosen = {0, 1}
    alias = chosen
    alias |= {3}
    alias.discard(0)
    return sum(x[i] ** 2 for i in chosen)


@escaping
def return_in_finally(x):
    for v in x:
        try:
            if v < 0:
                return v * x[0]
        finally:
            if v < -1:
                return v**3  # noqa: B012
    return x.prod()


@escaping
def handler_sees_an_earlier_statement(x):
    y = x * 1.0
    try:
        y[0] = x[1] ** 2
        y[1] = np.linalg.cholesky([[x[0]]])[0, 0]
        y[2] = 0
    except np.linalg.LinAlgError:
        y[3] *= y[0]
    return y @ x


@escaping
def second_generator_sees_a_later_write(x):
    y = x * 1.0
    for a, b in zip((v for v in x), (v * v for v in y)):
        y[3] = y[3] + a * b
    return y[3]


@escaping
def error_inside_a_generator_context(x):
    @contextlib.contextmanager
    def forgiving():
        try:
            yield
        except np.linalg.LinAlgError:
            pass

    y = x[1]
    with forgiving():
        y = y * 2
        y = y * np.linalg.cholesky([[x[0]]])[0, 0]
    return y


@escaping
def dict_changed_after_a_failed_call(x):
    state = {"a": x[0]}

    def update():
        state["a"] = x[1] ** 2
        return np.linalg.cholesky([[x[0]]])[0, 0]

    try:
        update()
    except np.linalg.LinAlgError:
        pass
    return state["a"]


@escaping
def name_updated_in_a_failed_call(x):
    total = x[0]

    def update():
        nonlocal total
        total = x[1] ** 2
        return np.linalg.cholesky([[x[0]]])[0, 0]

    try:
        total = update()
    except np.linalg.LinAlgError:
        pass
    return total


def test_a_number_from_unknown_code_is_added_to_but_an_array_is_not():
    def f(x, rain):
        total = 0.0
        for _, water in sorted(rain.items()):
            water += x
            total += np.sum(water**2)
        return total

    days = [datetime.date(2020, 1, k) for k in (1, 2)]
    assert tp.grad(f)(1.0, types.MappingProxyType(dict(zip(days, [2.0, 3.0])))) == 14
    rain = dict(zip(days, np.ones((2, 3))))
    with pytest.raises(TypeError, match="changed in place"):
        tp.grad(f)(1.0, types.MappingProxyType(rain))
    assert tp.grad(f)(1.0, rain) == 24  # a dict is read, whatever its keys
    assert np.all(rain[days[0]] == 1)


def test_strings_from_unknown_code_are_compared_one_by_one():
    def f(x, names):
        kinds = np.char.lower(names)
        return np.sum(x[kinds == "a"] ** 2) + np.sum((kinds + "z" != "az") * x)

    x, names = np.array([1.0, 2.0, 3.0]), np.array(["A", "b", "a"])
    np.testing.assert_array_equal(tp.grad(f)(x, names), [2, 1, 6])
    np.testing.assert_array_equal(tp.vmap(f, (0, None))(np.stack([x, 2 * x]), names), [12, 44])


@escaping.each()
def test_no_derivative_is_lost_in_silence(program):
    right_or_refused(program)


def _counts():
    return np.asarray(json.loads("[1, 2, 3, 4]")).reshape(4)


def _either(x):
    return (np.ones(4) if x[0] > 0 else _counts()).astype(float)


def _replaced(x):
    y = np.ones(4)
    for _ in x:
        y = _counts()
    return y.astype(float)


def _listed(x):
    return [np.ones(4), _counts()][int(x[0] < 0)].astype(float)


def _summed(x):
    y = _counts() * 2
    return y + _counts() / 8


def _overwritten(x):
    y = _counts().copy()
    y[1:] = y[1:] + np.full(3, 0.5)
    return y / 2


def _overwritten_by_unknown(x):
    y = _counts().copy()
    y[1:] = y[1:] - _counts()[1:] / 8
    return y / 2


@every_mode
@pytest.mark.parametrize(
    "floats",
    [
        *(_either, _replaced, _listed, _summed, _overwritten, _overwritten_by_unknown),
        lambda x: _counts() * 1.0,
        lambda x: _counts() + 0.0,
        lambda x: _counts() - np.zeros(4),
        lambda x: _counts() / 1,
        lambda x: _counts() ** 1.0,
        lambda x: np.where(True, _counts(), 0.5),
    ],
)
def test_a_dtype_that_is_unknown_is_not_taken_for_another(floats, check):
    def f(x):
        y = floats(x)
        y[0] = x[1] / 4
        return np.sum(y * x)

    check(f, POINTS)


@pytest.mark.parametrize("x", POINTS)
def test_unknown_code_keeps_what_is_a_view_on_one_path(x):
    def f(scale, x):
        y, kept = 2 * x, queue.SimpleQueue()
        if x[0] > 0:
            z = y[1:]
        else:
            z = 3 * x[1:]
        kept.put(z)
        z[0] = 5
        return scale * np.sum(kept.get())

    assert tp.grad(f)(2.0, x) == pytest.approx(f(1.0, x))


class State:
    density = None

    def __init__(self, pressure):
        self.pressure = pressure
        self.solve()

    def solve(self):
        self.density = eval("2 * self.pressure")


def test_an_attribute_that_unread_code_would_fill_in_is_not_taken_for_its_default():
    with pytest.raises(tp.TranspileError, match="eval"):
        tp.grad(lambda p: State(p).density)(1.0)
