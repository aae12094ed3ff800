"""Dicts, lists and queues whose keys or lengths are known only at run time."""

import heapq
import random
from collections import Counter, OrderedDict, defaultdict, deque

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

import transpile as tp
from support.python_checks import POINTS, X, check_grad, check_jit_grad, check_jvp, check_vmap


def least_recently_used(x):
    cache = OrderedDict()
    for value in np.tile(x, 5):
        key = int(abs(value) * 1.7)
        if key in cache:
            cache.move_to_end(key)
        else:
            cache[key] = value
    return sum(k * value for k, value in enumerate(cache.values(), 1))


def classes_of_tables(x):
    tables = {}, OrderedDict(), defaultdict(float), Counter()
    for value in np.tile(x, 5):
        for table in tables:
            table[int(value > 0.3)] = value
    kinds = dict, OrderedDict, defaultdict, Counter
    return sum(sum(t.values()) for t, kind in zip(tables, kinds) if type(t) is kind)


def grouped_by_sign(x):
    groups = defaultdict(list)
    for value in x:
        groups["high" if value > 0.5 else "low" if value < 0 else "middle"].append(value)
    return sum(np.mean(group) ** 2 for group in groups.values())


def action_values(x):
    values, state = defaultdict(lambda: np.zeros(2)), 0
    for reward in x:
        action = int(reward > 0)
        after = (state + action + 2) % 3
        values[state][action] += reward + 0.9 * values[after].sum() - values[state][action]
        state = after
    return values[0].sum()


def removed_during_an_update(x):
    table = {}
    for k, value in enumerate(np.tile(x, 5)):
        table[k] = value
    for k in range(1, 18):
        table[k] += table.pop(k - 1) * x[0]
    return sum(table.values())


def numbered_as_they_come(x):
    numbers = defaultdict(lambda: len(numbers))
    return sum(value * numbers[int(value > 0.3)] for value in np.tile(x, 5))


def union_with_an_optional_key(x):
    options = {"a": x[0]}
    if x[1] > 0:
        options["b"] = x[1]
    return sum((options | {"a": x[2]}).values())


def updated_under_another_name(x):
    options = {"a": x[0]}
    if x[1] > 0:
        options["b"] = x[1]
    alias = options
    alias |= {"a": x[2]}
    return sum(options.values())


def counters_ignore_what_they_lack(x):
    first, second = Counter("aab"), Counter("aab")
    del first["z"]
    second["z"] = 0
    return x[0] * (first == second) + x[1] * len(+second)


def resampled(x):
    rng = np.random.default_rng(3)
    rows = rng.permutation(np.outer(x, x))
    return np.sum(rng.choice(x, 7) ** 2) + rows[0] @ x + random.Random(1).choice(list(x))


def rows_with_an_index(x):
    rows = [[value, k] for k, value in enumerate(x)]
    rows.sort()
    rows[-1][0] *= 2
    return x[rows[0][1]] + sum(value * len(range(k)) for value, k in rows if isinstance(k, int))


def rows_that_grow(x):
    rows = [[k, value] for k, value in enumerate(x)]
    for row in rows:
        if row[1] > 0.3:
            row.append(row[1] ** 2)
    return sum(sum(row) for row in rows)


def no_peaks(x):
    peaks = sorted((value, k) for k, value in enumerate(x) if value > 99)
    return peaks[0][0] if peaks else x @ x


def sorted_either_way(x):
    return sorted(((value, k) for k, value in enumerate(x)), reverse=bool(x[0] > 0))[1][0] ** 2


def two_largest(x):
    heap = [x[0], x[0] + 1]
    for value in x:
        heapq.heappushpop(heap, value)
    return heap[0] * heap[1]


def turned_queue(x):
    queue = deque(x)
    queue.reverse()
    queue.extendleft(x[:2] ** 2)
    return queue[0] * queue[2]


def mean_of_nothing(x):
    total, count = 0.0, 0
    for value in x:
        if value > 99:
            total, count = total + value, count + 1
    try:
        return total / count
    except ZeroDivisionError:
        return x @ x


PROGRAMS = [
    *(least_recently_used, classes_of_tables, grouped_by_sign, action_values),
    *(removed_during_an_update, numbered_as_they_come, union_with_an_optional_key),
    *(updated_under_another_name, counters_ignore_what_they_lack, resampled, sorted_either_way),
    *(rows_with_an_index, rows_that_grow, no_peaks, two_largest, turned_queue, mean_of_nothing),
]


@pytest.mark.parametrize("f", PROGRAMS)
def test_gradients(f):
    check_grad(f, POINTS)


@pytest.mark.slow
@pytest.mark.parametrize("check", [check_jvp, check_vmap, check_jit_grad])
@pytest.mark.parametrize("f", PROGRAMS)
def test_other_transforms(f, check):
    check(f, POINTS)


def test_keywords_from_a_dict_with_an_optional_key():
    def model(x, **options):
        return np.sum(options["a"] * x + options.get("b", 0.0))

    def f(x, order):
        options = {"a": x[0]}
        if order > 1:
            options["b"] = x[1]
        return model(x, **options)

    for order in 1, 2:
        assert_allclose(tp.jit(f)(X, order), f(X, order))
        assert_allclose(tp.grad(f)(X, order)[1], X[0] + len(X) * (order > 1))


@pytest.mark.parametrize("reverse", [False, True])
def test_sorting_leaves_nan_where_python_does(reverse):
    def f(x):
        return np.array(sorted(x, reverse=reverse))

    batch = np.array([[3, np.nan, 1, 2, 0], [3, 4, 1, 2, 0], [np.nan, 2, 1, np.nan, 0]])
    assert_allclose(tp.vmap(f)(batch), [f(x) for x in batch])
    assert_allclose(tp.jit(f)(batch[0]), f(batch[0]))


def test_the_mean_of_nothing_raises_under_jit():
    def f(x):
        chosen = [value for value in x if value > 99]
        return sum(chosen) / len(chosen)

    with pytest.raises(ZeroDivisionError):
        tp.jit(f)(X)


def test_rows_stacked_from_none_that_stay_one_row():
    def f(x, n):
        rows = None
        for k in range(n):
            rows = 2 * x if rows is None else np.vstack((rows, x**k))
        return np.sum(np.sin(np.sum(rows, axis=0)))

    assert_allclose(tp.value_and_grad(f)(X, 1)[1], 2 * np.cos(2 * X.sum()) * np.ones(len(X)))


def test_a_window_that_is_longer_than_the_data():
    with pytest.raises(ValueError, match="window shape"):
        tp.grad(lambda x, width: sliding_window_view(x, width).sum())(X, len(X) + 1)


def test_a_permutation_along_another_axis_is_not_taken_for_one_of_rows():
    def f(x):
        return np.random.default_rng(2).permutation(np.outer(x, x + 1), 1)[0, 0]

    assert_allclose(tp.jit(f)(X), f(X))
    with pytest.raises(tp.TranspileError, match="random draw"):
        tp.grad(f)(X)


def test_tables_of_text_and_of_counters_with_unlike_keys():
    def f(x, words):
        following, last = defaultdict(Counter), {}
        for k in range(2, len(words)):
            last[words[k]] = words[k - 1]
            following[(words[k - 1],)][words[k]] += 1
            following[words[k - 2], words[k - 1]][words[k]] += 1
        return x * following[(last["mat"],)].total()

    words = ("the cat sat on the mat and " * 4).split()
    assert tp.grad(f)(1.0, words) == f(1.0, words) == 7


def test_a_dict_of_the_callers_whose_keys_are_classes():
    class Metres:
        pass

    class Feet:
        pass

    def f(x, rules, unit):
        return rules[unit](x) if unit in rules else x

    rules = {Metres: np.sin, Feet: np.exp}
    assert "find_key" not in tp.source(tp.grad(f), 0.0, rules, Feet)
    assert_allclose(tp.grad(f)(1.0, rules, Feet), np.e)
