"""Strings and lists of records are data: one loop serves all of them, whatever their length."""

import copy
import datetime
import enum
import itertools
import random
import re
import runpy
from collections import Counter, defaultdict, namedtuple
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate

import transpile as tp
from support.differences import gradient

X = np.linspace(0.3, 0.9, 5)
TEAMS = ["ash", "birch", "cedar", "dale", "elm"]
INDEX = {team: k for k, team in enumerate(TEAMS)}
MASSES = {"C": 12.0, "H": 1.0, "O": 16.0}
Reading = namedtuple("Reading", "time level")


class Side(enum.Enum):
    CALL = 1
    PUT = 2


@dataclass
class Atom:
    element: str
    position: np.ndarray
    charge: float

    def distance(self, point):
        return np.linalg.norm(self.position - point)


@dataclass(frozen=True, slots=True)
class Spring:
    stiffness: float
    ends: Reading


class Body:
    def __init__(self, mass, height):
        self.mass, self.height = mass, height

    @property
    def energy(self):
        return self.mass * self.height


def words(rng, n):
    return [TEAMS[k] for k in rng.integers(5, size=n)]


def sentence(rng, n):
    return " ".join(words(rng, n)).title()


def sentences(rng, n):
    return [sentence(rng, k) for k in rng.integers(0, 5, n)]


def documents(rng, n):
    return [words(rng, k) for k in rng.integers(0, 5, n)]


def bases(rng, n):
    return "".join(rng.choice(list("ACGT"), n))


def matches(rng, n):
    return list(zip(words(rng, n), words(rng, n), rng.uniform(size=n).tolist()))


def trades(rng, n):
    return [{"kind": ["call", "put"][k], "strike": rng.uniform()} for k in rng.integers(2, size=n)]


def dated_trades(rng, n):
    day = datetime.date(2020, 1, 1)
    return [
        {"side": Side(k % 2 + 1), "day": day + datetime.timedelta(k), "strike": rng.uniform()}
        for k in range(n + 64)
    ]


def atoms(rng, n):
    return [Atom("CHO"[k], rng.normal(size=3), rng.uniform()) for k in rng.integers(3, size=n)]


def readings(rng, n):
    return [Reading(*row) for row in rng.uniform(size=(n, 2)).tolist()]


def springs(rng, n):
    return [Spring(rng.uniform(), ends) for ends in readings(rng, n)]


def bodies(rng, n):
    return [Body(*row) for row in rng.uniform(size=(n, 2)).tolist()]


def namespaces(rng, n):
    return [SimpleNamespace(**vars(body)) for body in bodies(rng, n)]


def series(rng, n):
    return {f"s{rng.integers(10**9)}": rng.normal(size=rng.integers(1, 5)) for _ in range(n + 8)}


def graph(rng, n):
    return {k: rng.integers(n, size=rng.integers(4)).tolist() for k in range(n + 8)}


def table_rows(rng, n):
    return [[word, k, [1, 2.5][k % 2]] for k, word in enumerate(words(rng, n + 8))]


def sparse_rows(rng, n):
    return [[(k, rng.uniform()) for k in range(rng.integers(5))] for _ in range(n)]


def by_subject(x, series):
    return sum(len(name) * np.sum((values - x[0]) ** 2) for name, values in series.items())


def by_key(x, series):
    return sum(np.sum((series[name] - x[0]) ** 2) for name in series) / len(series)


def along_edges(x, graph):
    return sum(np.cos(x[i % 5] - x[j % 5]) * len(graph[j]) for i in graph for j in graph[i])


def fitted_rows(x, rows):
    return sum((x[INDEX[name]] * k - level) ** 2 for name, k, level in rows)


def sparse_products(x, rows):
    return sum(np.sin(sum(weight * x[k] for k, weight in row)) for row in rows)


def elo(x, matches):
    rating, loss = defaultdict(lambda: 1.5), 0.0
    for home, away, won in matches:
        surprise = won - 1 / (1 + 10 ** ((rating[away] - rating[home]) / x[1]))
        loss += surprise**2
        rating[home] += 0.1 * x[0] * surprise
        rating[away] -= 0.1 * x[0] * surprise
    return loss


def strengths_by_name(x, matches):
    strength = {team: x[k] for k, team in enumerate(TEAMS)}
    return sum(won * np.exp(strength[b] - strength[a]) for a, b, won in matches)


def strengths_by_index(x, matches):
    return sum(won * np.exp(x[INDEX[b]] - x[INDEX.get(a, 0)]) for a, b, won in matches)


def book(x, trades):
    value = 0.0
    for trade in trades:
        sign = 1 if trade["kind"] == "call" else -1
        value += sign * (x[0] - trade["strike"]) ** 2
    return value


def dated_book(x, trades):
    return sum((x[0] - trade["strike"]) ** 2 for trade in trades if trade["side"] is Side.CALL)


def inertia(x, atoms):
    return sum(MASSES[atom.element] * atom.distance(x[:3]) ** 2 for atom in atoms)


def residuals(x, readings):
    return sum((x[0] * reading.time + x[1] - reading.level) ** 2 for reading in readings)


def stretch(x, springs):
    return sum(s.stiffness * (x[0] * s.ends.time - s.ends.level) ** 2 for s in springs)


def energy(x, bodies):
    return sum(np.sin(x[0] * body.energy) for body in bodies)


def pairs(x, bodies):
    total = 0.0
    for a in bodies:
        for b in bodies:
            if a is not b:
                total += a.mass * np.cos(x[0] * b.height)
    return total


def heaviest(x, bodies):
    chosen = sorted(bodies, key=lambda body: body.mass)[-3:]
    return sum(x[k] * body.height for k, body in enumerate(chosen))


def decay(x, bases):
    state = 0.0
    for base in bases:
        state = 0.9 * state + x["ACGT".index(base)] ** 2
    return state


def repeats(x, bases):
    return sum(x[0] ** 2 if bases[i] == bases[i - 1] else x[1] for i in range(1, len(bases)))


def transitions(x, bases):
    counts = defaultdict(lambda: defaultdict(float))
    for a, b in zip(bases, bases[1:]):
        counts[a][b] += x[0]
    return sum(sum(row.values()) ** 2 for row in counts.values())


def smoothed(x, words):
    counts = Counter(words)
    return sum(np.log(counts[word] + x[0]) for word in words) * len(counts)


def recency(x, words):
    weight = Counter()
    for age, word in enumerate(words):
        weight[word] += x[0] ** age
    return weight["oak"] + sum(w**2 for _, w in weight.most_common(2))


def recurrent(x, text):
    state = 0.0
    for word in text.lower().split():
        state = np.tanh(state - x[INDEX[word]])
    return state


def bags(x, documents):
    return sum(np.cos(sum(x[INDEX[word]] for word in words)) for words in documents)


def bags_of_text(x, sentences):
    return bags(x, [text.lower().split() for text in sentences])


PROGRAMS = {
    elo: matches,
    strengths_by_name: matches,
    strengths_by_index: matches,
    book: trades,
    dated_book: dated_trades,
    inertia: atoms,
    residuals: readings,
    stretch: springs,
    energy: bodies,
    pairs: bodies,
    heaviest: namespaces,
    decay: bases,
    repeats: bases,
    transitions: bases,
    smoothed: words,
    recency: words,
    recurrent: sentence,
    bags: documents,
    bags_of_text: sentences,
    by_subject: series,
    by_key: series,
    along_edges: graph,
    fitted_rows: table_rows,
    sparse_products: sparse_rows,
}
each_program = pytest.mark.parametrize("f", PROGRAMS, ids=lambda f: f.__name__)


def data(f, n):
    return PROGRAMS[f](np.random.default_rng(n), n)


def slope(f, *data):
    return gradient(f, X, *data, step=1e-5)


@each_program
def test_one_function_serves_all_data(f):
    g, sources = tp.grad(f), set()
    for n in 12, 13, 90:
        assert_allclose(g(X, data(f, n)), slope(f, data(f, n)), rtol=1e-5, atol=1e-7)
        sources.add(tp.source(g))
    assert len(sources) == 1


@each_program
@pytest.mark.slow
def test_other_transforms(f, tmp_path):
    given, batch = data(f, 20), np.stack([X, X[::-1]])
    assert_allclose(tp.jit(f)(X, given), f(X, given))
    assert_allclose(tp.vmap(f, (0, None))(batch, given), [f(x, given) for x in batch])
    assert_allclose(tp.jit(tp.grad(f))(X, given), slope(f, given), rtol=1e-5, atol=1e-7)
    assert_allclose(tp.jacfwd(f)(X, given), slope(f, given), rtol=1e-5, atol=1e-7)
    name = tp.export(tp.grad(f), tmp_path / "exported.py", X, given)
    exported = runpy.run_path(tmp_path / "exported.py")[name]
    assert_allclose(exported(X, data(f, 30)), slope(f, data(f, 30)), rtol=1e-5, atol=1e-7)


def test_thousands_of_records():
    given = data(elo, 2500)
    assert_allclose(tp.grad(elo)(X, given), slope(elo, given), rtol=1e-5)


def test_the_gradient_of_records_has_their_form():
    given = data(inertia, 12)
    found = tp.grad(inertia, argnums=1)(X, given)
    assert [type(atom) for atom in found] == [Atom] * 12
    for atom, slopes in zip(given, found):
        assert slopes.element is None
        assert_allclose(slopes.position, 2 * MASSES[atom.element] * (atom.position - X[:3]))
    found = tp.grad(residuals, argnums=1)(X, given := data(residuals, 12))
    assert_allclose(found[3].level, -2 * (X[0] * given[3].time + X[1] - given[3].level))


def test_objects_that_are_no_trees_have_no_gradient():
    with pytest.raises(TypeError, match="Body"):
        tp.grad(energy, argnums=1)(X, data(energy, 12))


@pytest.mark.parametrize("transform", [tp.grad, tp.jit])
def test_a_missing_key_raises_even_if_the_value_is_not_needed(transform):
    def f(x, words):
        return x.sum() + sum(INDEX[word] + "abcde".index(word[0]) for word in words)

    g = transform(f)
    g(X, data(smoothed, 600))
    with pytest.raises(KeyError, match="oak"):
        g(X, [*data(smoothed, 600), "oak"])


def test_a_changed_table_is_read_again(monkeypatch):
    g, given = tp.grad(strengths_by_index), data(elo, 12)
    g(X, given)
    monkeypatch.setitem(INDEX, "ash", 3)
    assert_allclose(g(X, given), slope(strengths_by_index, given), rtol=1e-5, atol=1e-7)


def by_name(x, steps):
    for name, scale in steps:
        x = getattr(np, name)(scale * x)
    return x.sum()


def by_letter(x, code):
    for letter in code:
        x = {"s": np.sin, "c": np.cos, "t": np.tanh}[letter](x)
    return x.sum()


@pytest.mark.parametrize("order", [1, -1])
def test_strings_that_decide_the_form_of_the_code(order):
    steps = [(name, 1.1) for name in ["sin", "tanh", "cos", "sin"] * 5][::order]
    for f, given in (by_name, steps), (by_letter, "sctsstcts"[::order]):
        assert_allclose(tp.grad(f)(X, given), slope(f, given), rtol=1e-5, atol=1e-9)
        assert_allclose(tp.jit(f)(X, given), f(X, given))


# An item is made anew from the columns, which no program may be able to tell.


def test_one_object_that_is_listed_twice():
    g, given = tp.grad(pairs), data(pairs, 12)
    g(X, given)
    given[5] = given[2]
    assert_allclose(g(X, given), slope(pairs, given), rtol=1e-5)


def lifted(x, first, items):
    for item in items:
        item.height += x[0]
    return sum(item.height for item in items)


def changed_by_another_name(x, first, items):
    first.height = 7.0
    return sum(x[0] * item.height for item in items)


def all_but_one(x, first, items):
    return sum(x[0] * item.height for item in items if item is not first)


def position_of(x, first, items):
    return x[0] * items.index(first)


def in_two_lists(x, first, items):
    lighter = [item for item in items if item.mass < 0.5]
    return sum(x[0] * a.height for a in items for b in lighter if a is b)


def drawn_by_python(x, first, items):
    random.Random(0).choice(items).height = 100.0
    random.Random(1).sample(items, 2)[1].height = 50.0
    return x[0] * sum(item.height for item in items)


def drawn_by_numpy(x, first, items):
    np.random.default_rng(0).choice(items).height = 100.0
    return x[0] * sum(item.height for item in items)


def position_of_heaviest(x, first, items):
    return x[0] * items.index(max(items, key=lambda item: item.mass))


def as_keys(x, first, items):
    weights = {item: x[0] * item.mass for item in items}
    return weights[first]


@pytest.mark.parametrize("transform", [tp.jit, tp.value_and_grad])
@pytest.mark.parametrize(
    "f",
    [lifted, changed_by_another_name, all_but_one, position_of, in_two_lists, as_keys]
    + [drawn_by_python, drawn_by_numpy, position_of_heaviest],
)
def test_the_identity_of_records(f, transform):
    g = transform(f)
    for n in 10, 11:
        ours = data(energy, n)
        theirs = copy.deepcopy(ours)
        assert_allclose(np.ravel(tp.tree.leaves(g(X, ours[3], ours))[0]), f(X, theirs[3], theirs))
        assert_allclose([body.height for body in ours], [body.height for body in theirs])


def test_a_stored_record_is_the_callers():
    def f(x, first, items):
        first.neighbour = max(items, key=lambda item: x[0] * item.mass)

    given = data(energy, 12)
    tp.jit(f)(X, given[3], given)
    assert given[3].neighbour is max(given, key=lambda item: item.mass)


@pytest.mark.parametrize("make", [bodies, lambda rng, n: [*map(vars, bodies(rng, n))]])
def test_a_returned_record_is_the_callers(make):
    given = make(np.random.default_rng(0), 12)
    assert tp.jit(lambda x, items: items[np.argmax(x)])(X, given) is given[4]


def test_a_dict_that_is_written_to_and_is_among_the_records():
    def f(x, first, rows):
        first["strike"] = 3.0
        return sum(x[0] * row["strike"] for row in rows)

    rows = [{"strike": 1.0} for _ in range(12)]
    assert tp.grad(f)(X, {"strike": 1.0}, rows)[0] == 12
    assert tp.grad(f)(X, rows[2], rows)[0] == 14


def scaled_in_place(x, table):
    for values in table.values():
        values *= x[0]


def replaced_on_the_way(x, table):
    *_, last = table
    total = 0.0
    for values in table.values():
        total += values.sum()
        table[last] = x
    return total


@pytest.mark.parametrize("f", [scaled_in_place, replaced_on_the_way])
def test_writes_to_a_long_dict(f):
    ours, theirs = data(by_key, 12), data(by_key, 12)
    assert tp.jit(f)(X, ours) == pytest.approx(f(X, theirs))
    assert_allclose(np.concatenate([*ours.values()]), np.concatenate([*theirs.values()]))


def test_integers_among_floats_stay_integers():
    def f(x, items):
        return sum(x[item] if isinstance(item, int) else item * x[0] ** 2 for item in items)

    items = [1, 2.5] * 10
    assert_allclose(tp.grad(f)(X, items), slope(f, items), atol=1e-7)
    assert tp.grad(lambda items: sum(items))(items) == [None, 1.0] * 10
    assert type(tp.jit(lambda items: items[0] + items[2])(items)) is int


def runs(x, bases):
    return sum(x[0] * len(list(run)) ** 2 for _, run in itertools.groupby(bases))


def motifs(x, bases):
    return sum(x[0] * found.start() for found in re.finditer("A+", bases))


def numbered_in_order(x, bases):
    index = {base: k for k, base in enumerate(sorted({base for base in bases}))}
    return sum(x[index[base]] for base in bases)


@pytest.mark.parametrize("f", [runs, motifs, numbered_in_order])
def test_text_in_a_batch_and_in_an_export(f, tmp_path):
    given, batch = data(decay, 100), np.stack([X, X[::-1]])
    assert_allclose(tp.vmap(f, (0, None))(batch, given), [f(x, given) for x in batch])
    name = tp.export(tp.grad(f), tmp_path / "exported.py", X, given)
    exported = runpy.run_path(tmp_path / "exported.py")[name]
    assert_allclose(exported(X, given), slope(f, given), rtol=1e-6, atol=1e-6)


def test_a_solver_whose_function_reads_records():
    def f(atoms):
        return integrate.quad(lambda t: sum(MASSES[a.element] * a.charge * t for a in atoms), 0, 2)[
            0
        ]

    given = data(inertia, 31)
    assert_allclose([a.charge for a in tp.grad(f)(given)], [2 * MASSES[a.element] for a in given])


def test_integers_that_no_float_or_machine_word_holds():
    trades = [(1_700_000_000_000_000_000 + k, 20.0 - k) for k in range(12)]
    assert tp.grad(lambda x, rows: x * sorted(rows)[0][1])(1.0, trades) == 20
    keys = [2**70 + k for k in range(12)]
    assert tp.jit(lambda x, keys: sum(x * (k % 5) for k in keys))(1.0, keys) == sum(
        k % 5 for k in keys
    )


def test_whether_a_field_is_the_very_nan():
    def f(x, rows):
        return x * sum(row["level"] for row in rows if row["level"] is not np.nan)

    rows = [{"level": 1.0} for _ in range(12)]
    assert tp.grad(f)(1.0, rows) == 12
    rows[3]["level"] = np.nan
    assert tp.jit(f)(1.0, rows) == 11
    with pytest.raises(tp.TranspileError, match="math.isnan"):
        tp.grad(f)(1.0, rows)


def apart_from_one(x, table, first):
    return sum(values @ x[: len(values)] for values in table.values() if values is not first)


def apart_from_the_named(x, table, first):
    return apart_from_one(x, table, table["k1"])


def nearest(x, table, first):
    return x[1] * table[min(table, key=lambda key: abs(table[key][0] - x[0]))][0]


@pytest.mark.parametrize("f", [apart_from_one, apart_from_the_named, nearest])
def test_the_arrays_of_a_long_dict(f):
    table = {f"k{k}": np.full(2, k / 7) for k in range(20)}
    for first in table["k2"].copy(), table["k2"]:
        assert_allclose(tp.grad(f)(X, table, first), slope(f, table, first), atol=1e-7)


def test_the_text_of_integers_among_floats():
    def f(x, doses):
        return sum(x * {"1": 10.0, "0.5": 1.0}.get(f"{dose}", 0.0) for dose in doses)

    doses = [0, 0.5, 1, 1.5] * 5
    assert tp.grad(f)(1.0, doses) == 55
    assert tp.grad(f)(1.0, tuple(doses)) == 55
    assert repr(tp.jit(lambda xs: [x // 2 for x in xs])(doses)) == repr([x // 2 for x in doses])


def test_the_gradient_of_rows_of_pairs():
    rows = [[(k, 0.5 + n) for k in range(n % 3)] for n in range(20)]
    found = tp.grad(lambda rows: sum(w * w for row in rows for _, w in row))(rows)
    assert found == [[(None, 2 * w) for _, w in row] for row in rows]


def test_a_store_in_one_of_many_objects_that_examples_share():
    def f(x, table):
        table[1].height += x
        return sum(body.height**2 for body in table.values())

    with pytest.raises(tp.TranspileError, match="test_records_and_text.py"):
        tp.vmap(tp.grad(f), (0, None))(X, dict(enumerate(data(energy, 20))))


def test_objects_that_all_refer_to_each_other():
    nodes = data(energy, 120)
    for node in nodes:
        node.neighbours = list(nodes)

    def f(x, nodes):
        return x[0] * nodes[0].neighbours[7].mass

    assert tp.grad(f)(X, nodes)[0] == nodes[7].mass


@pytest.mark.parametrize("clean", [str.strip, lambda text: text.split()[0]])
def test_a_number_does_not_lose_its_derivative_in_text(clean):
    with pytest.raises(tp.TranspileError):
        tp.grad(lambda x: x + float(clean(f" {x} ".lower())))(1.0)
