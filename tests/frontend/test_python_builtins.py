"""Builtins, containers and the standard library."""

import bisect
import cmath
import collections
import copy
import functools
import heapq
import itertools
import math
import operator
import statistics
from collections import Counter, OrderedDict, defaultdict, deque

import numpy as np
from scipy.interpolate import interp1d

from support.python_checks import POINTS, Programs, every_mode

program = Programs()


@program
def numbers(x):
    a, b = float(x[0]), x[1].item()
    whole, part = divmod(a * 7, 2)
    return abs(b) * pow(a, 2) + whole * part + round(b) * a + round(a, 1) + int(b * 3) * b + a % 0.7


@program
def modular_power(x):
    return x[pow(2, 5, 3)] ** 2


@program
def math_module(x):
    a, b = abs(x[0]), x[1]
    return (
        math.log(a, 3)
        + math.hypot(a, b, 2)
        + math.atan2(a, b) * math.factorial(3) * math.comb(4, 2)
        + math.fsum(x) * math.prod(x) * math.floor(b)
        + math.copysign(a, b) * math.erf(b)
        + math.dist(x[:2], x[2:])
    )


@program
def complex_numbers(x):
    z = complex(x[0], x[1])
    return abs(cmath.exp(z) / (1 + 2j * x[2])) + z.conjugate().imag + cmath.phase(z)


@program
def extremes(x):
    nearest = min(range(4), key=lambda i: abs(x[i] - 1))
    value, place = max((v, i) for i, v in enumerate(x))
    return max(x) * min(x[0], 0, x[1]) + x[nearest] + value * place + max([], default=x[0])


@program
def sorting(x):
    ranked = sorted(x, reverse=True)
    pairs = sorted(zip(x, "abcd"), key=operator.itemgetter(0))
    items = x.tolist()
    items.sort(key=abs)
    return ranked[0] * ranked[2] + pairs[1][0] * items[0] + (pairs[0][1] == "b")


@program
def iterators(x):
    it = iter(x)
    first = next(it)
    rest = sum(a * b for a, b in zip(it, reversed(x)))
    found = next((v for v in x if v < 0), x[0] ** 2)
    return first * rest + found + sum(map(np.sin, filter(lambda v: v > 0.5, x)))


@program
def any_and_all(x):
    return x[0] ** 2 * any(v < 0 for v in x) + x[1] ** 3 * all(x > 0)


@program
def itertools_module(x):
    total = sum(a * b for a, b in itertools.combinations(x, 2))
    total += sum((b - a) ** 2 for a, b in itertools.pairwise(x))
    total += sum(x[i] * x[j] ** 2 for i, j in itertools.product(range(2), repeat=2))
    total += list(itertools.accumulate(x, operator.mul))[-1]
    return total + sum(itertools.islice(itertools.chain(x, x**2), 3, 6))


@program
def cycling(x):
    return sum(v * sign for v, sign in zip(x**2, itertools.cycle([1, -1, 2])))


@program
def grouping(x):
    groups = itertools.groupby(x, key=lambda v: v > 0)
    return sum(sum(run) ** 2 for _, run in groups)


@program
def functools_module(x):
    horner = functools.reduce(lambda acc, c: acc * x[0] + c, x, 0)
    return horner + functools.partial(np.power, 2.0)(x[1]) + operator.methodcaller("sum")(x)


@program
def statistics_module(x):
    values = x.tolist()
    return statistics.mean(values) * statistics.stdev(values) + statistics.median(values)


@program
def linear_interpolants(x):
    knots, at = [3.0, 0.0, 1.0, -2.0], 1.7 * x
    open_ended = interp1d(knots, x**2, fill_value="extrapolate")
    filled = interp1d(knots, x, bounds_error=False, fill_value=(x[0], 2.0))
    return open_ended(at) @ filled(at) + interp1d(knots, x)(x[0])


@program
def list_methods(x):
    items = [v for v in x if v > 0]
    items.insert(1, x[0] ** 2)
    items.extend(x[:2])
    items += [1.5]
    items.reverse()
    last = items.pop(0) * items.pop()
    return last * sum(v * k for k, v in enumerate(items[1:] + [2.0] * 2))


@program
def lists_of_lists(x):
    table = [[0.0] * 4 for _ in range(len(x))]
    for i in range(4):
        for j in range(4):
            table[i][j] = x[i] * x[j] + (table[i - 1][j] if i else 0)
    return sum(map(sum, table)) + sum(a * b for a, b in zip(*table[:2]))


@program
def rows_that_start_empty(x):
    neighbours, labels = [[] for _ in range(len(x))], []
    for i, j in itertools.combinations(range(len(x)), 2):
        labels.append("up" if x[i] < x[j] else "down")
        if x[i] < x[j]:
            neighbours[i].append((j, x[i] * x))
    return sum(w[0] * x[j] for row in neighbours for j, w in row) + labels.count("up") * x[0]


@program
def dict_of_rows_that_start_empty(x):
    groups = {}
    for v in x:
        groups.setdefault(int(abs(v)), []).append((v, v * x))
    return sum(k * v * w[1] for k, rows in groups.items() for v, w in rows)


@program
def sums_of_arrays_collected(x):
    rows = []
    for v in x:
        rows.append(sum(v * row for row in np.outer(x, x)))
    return np.sum(np.array(rows) ** 2)


@program
def transposing_with_zip(x):
    rows = [(v, v * v) for v in x]
    values, squares = zip(*rows)
    return np.dot(values, squares)


@program
def list_of_placeholders(x):
    out = [None] * len(x)
    for i in range(len(x)):
        out[i] = x[i] * x
    return np.sum(np.stack(out) ** 2)


@program
def dict_methods(x):
    table = dict(a=x[0], b=x[1])
    table.update(c=x[2])
    table.setdefault("d", x[3])
    merged = {**table, "a": table.pop("b") ** 2} | dict.fromkeys("ef", x[0])
    key, last = merged.popitem()
    best = max(merged, key=merged.get)
    return sum(v * len(k) for k, v in merged.items()) * merged[best] * merged.get("z", last)


@program
def dict_keyed_by_a_loop_counter(x):
    memo = {0: x[0]}
    for i in range(1, len(x)):
        memo[i] = memo[i - 1] * x[i]
    return memo[len(x) - 1] + sum(memo.values())


@program
def dict_keyed_by_data(x):
    bins = {}
    for v in x:
        k = int(v > 0) + int(v > 1)
        bins[k] = bins.get(k, 0.0) + v
    return sum((k + 1) * total**2 for k, total in bins.items())


@program
def dict_keyed_by_pairs(x):
    table = {}
    for i in range(len(x)):
        for j in range(i + 1):
            table[i, j] = x[i] * x[j] + (table[i - 1, j] if (i - 1, j) in table else 0)
    del table[0, 0]
    return sum(table[key] ** 2 for key in table)


@program
def default_dicts(x):
    totals, members = defaultdict(float), defaultdict(list)
    for v in x:
        totals["up" if v > 0 else "down"] += v
        members[int(abs(v))].append(v)
    return totals["up"] ** 2 + totals["down"] + sum(max(vs) * len(vs) for vs in members.values())


@program
def lookup_in_a_table_of_constants(x):
    weights = {0: 1.5, 1: -2.0, 2: 0.25}
    return sum(weights[int(abs(v))] * v for v in x)


@program
def ordered_dict(x):
    table = OrderedDict([("a", x[0]), ("b", x[1])])
    table.move_to_end("a")
    return next(iter(table.values())) ** 2


@program
def counter_and_set(x):
    counts, seen = Counter(int(abs(v)) for v in x), set()
    total = 0.0
    for v in x:
        k = int(abs(v))
        if k not in seen:
            seen.add(k)
            total += v * counts[k]
    return total


@program
def moving_window(x):
    window, total = deque(maxlen=2), 0.0
    for v in x:
        window.append(v)
        total += (sum(window) / len(window)) ** 2
    return total + window[0]


@program
def queue(x):
    waiting, total = deque([x[0], x[1]]), 0.0
    waiting.appendleft(x[2])
    while waiting:
        v = waiting.popleft()
        total += v * v
        if abs(v) > 0.5:
            waiting.append(v / 2)
    return total


@program
def heap(x):
    items = []
    for i, v in enumerate(x):
        heapq.heappush(items, (v, i))
    (a, i), (b, _) = heapq.heappop(items), heapq.heappop(items)
    return a * b * i + items[0][0] + sum(heapq.nlargest(2, x))


@program
def bisection(x):
    knots = sorted(x)
    bisect.insort(knots, x[0] * 0.9)
    return knots[bisect.bisect_left(knots, 0.5)] ** 2


@program
def copies(x):
    state = {"v": [x * 1.0]}
    deep, shallow = copy.deepcopy(state), copy.copy(state)
    state["v"][0] *= x
    return deep["v"][0] @ shallow["v"][0]


@program
def tuple_methods(x):
    names = ("a", "b", "c")
    return x[names.index("b")] ** 2 * names.count("a") + (tuple(x) + (1.0,))[2]


@program
def slices_and_ranges(x):
    part, steps = slice(1, None), range(0, len(x), 2)
    return x[part].prod() + sum(x[i] for i in steps[::-1]) * len(steps) + x[np.s_[:2]].sum()


@program
def rows_of_an_array_as_arguments(x):
    points = np.stack([x, x[::-1] ** 2], axis=1)
    total = 0.0
    for k in range(len(x)):
        near = points[x >= x[k]] @ np.eye(points.shape[1])[:, abs(points[0]) > 0]
        total += np.hypot(*near.T).sum()
    return total


@program
def sorted_by_a_method_that_may_give_none(x):
    best = {}
    for k in range(len(x)):
        best[int(3 * abs(x[k]))] = x[k]
    ranked = sum(k * best[key] ** 2 for k, key in enumerate(sorted(best, key=best.get)))
    return ranked * best[min(best, key=best.get)]


@program
def frozen_sets_as_keys(x):
    index = {frozenset(): 0}
    for k in range(len(x)):
        index.setdefault(frozenset(range(int(2 * abs(x[k])))), len(index))
    return x[len(index) % 4] * x[0]


@program
def counters(x):
    totals = collections.Counter()
    totals.update({"a": x[0], "b": x[1] ** 2})
    totals.update(["a", "c"], b=x[2])
    totals.subtract({"c": x[3]})
    return totals.total() * totals["a"] + totals.most_common(1)[0][1]


TABLE = np.rec.fromarrays([np.arange(4.0), np.arange(4) % 2], names="depth,flag")


@program
def fields_of_a_structured_array(x):
    return np.sum(np.r_[x * TABLE.depth, x[TABLE["flag"] > 0]] ** 3)


@program
def products_of_long_constants(x):
    total = 0.0
    for k in range(len(x)):
        total += 0.025 * (k * 0.025 * np.linalg.norm(x - k) + 0.05 * x.var())
    return 2 * np.polynomial.Polynomial(x[:3]).deriv()(total) / 0.74 / 1000


@program
def root_of_a_polynomial(x):
    return np.polynomial.Polynomial([x[0], x[1], 3.0], domain=[0, 2]).deriv().roots()[0]


@program
def chain_of_a_list_of_any_length(x):
    pieces = [x[:k] ** 2 for k in range(len(x)) if x[k] > 0]
    return np.sum(np.sin(np.fromiter(itertools.chain(*pieces), float)))


def running(values):
    total = 0.0
    for v in values:
        total += v
        yield total


@program
def generators(x):
    return sum(a * b for a, b in zip(running(x), x)) + max(running(x))


def halvings(v):
    while True:
        yield v
        v = v / 2


@program
def endless_generator_zipped(x):
    return sum(a * b for a, b in zip(x, halvings(x[0])))


@every_mode
@program.each()
def test_program(program, check):
    check(program, POINTS)
