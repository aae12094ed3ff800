"""The finer rules of Python's containers and operators, and of NumPy's views."""

import collections
import copy
import dataclasses
import functools
import itertools
import math
import statistics
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import transpile as tp
from support.python_checks import POINTS, Programs, X, check_vmap, every_mode

W = np.array([0.7, -0.4, 1.1, 0.2])
program = Programs()


@program
def a_list_plus_an_array_in_place_is_arithmetic(x):
    added, scaled, shifted = [1.0, 2.0, 3.0, 4.0], [1.0, 2.0, 3.0, 4.0], [1.0, 2.0]
    added += x
    scaled *= x
    shifted += x[0]
    return added @ scaled + shifted @ shifted


@program
def the_values_of_a_dict_are_read_in_their_turn(x):
    table, total = {"a": x[0], "b": x[1], "c": x[2]}, 0.0
    values = table.values()
    for _, value in table.items():
        total += value * value
        table["c"] += value
    table["d"] = x[3]
    return total * sum(values)


@program
def the_order_of_an_ordered_dict(x):
    first, second = (collections.OrderedDict(a=1, b=2) for _ in range(2))
    second.move_to_end("b", last=False)
    same_items = first.items() == second.items()
    return x[0] * (first == second) + x[1] * same_items + x[next(iter(second.values()))]


@program
def unions_of_counters_and_default_dicts(x):
    counts = collections.Counter("aab")
    counts |= collections.Counter("abb")
    table = collections.defaultdict(float) | {"a": x[1]}
    return counts["a"] * x[0] + table["a"] + table["z"]


@program
def itertools_read_each_number_once(x):
    y, total = x.copy(), 0.0
    for i, (a, b) in enumerate(itertools.pairwise(y)):
        y[i + 1] += a
        total += a * b
    for a, b in itertools.product(y, repeat=2):
        y[3] += 0.1 * a
        total += a * b
    return total


def halves(value):
    while True:
        yield value
        value = value / 2 + 0.1


@program
def pairs_of_an_endless_generator(x):
    for a, b in itertools.pairwise(halves(x[0])):
        if abs(a - b) < 1e-2:
            return b
    return x[1]


@program
def an_iterator_keeps_its_position(x):
    items, total = iter(x), 0.0
    for item in items:
        total += item * next(items)
    rest = iter(x)
    return total + sum(itertools.islice(rest, 2)) * next(rest) + sum(items)


class Indexed:
    def __init__(self, values):
        self.values = values

    def __getitem__(self, i):
        return self.values[i] ** 2


@program
def iteration_by_index_ends_at_an_index_error(x):
    return sum(Indexed(x))


class Term:
    def __init__(self, value):
        self.value = value

    def __add__(self, other):
        return Term(self.value + other.value)

    def __iadd__(self, other):
        return NotImplemented

    def __rmul__(self, other):
        return Term(self.value * np.sum(other))


class Weighted(Term):
    def __radd__(self, other):
        return Term(7 * self.value * other.value)


@program
def the_order_of_operator_methods(x):
    total = Term(x[0])
    total += Term(x[1])
    return (total + Weighted(x[2])).value


@dataclasses.dataclass(frozen=True)
class Frozen:
    value: float


@program
def a_frozen_dataclass_raises_its_own_error(x):
    point = Frozen(x[0])
    try:
        point.value = x[1]
    except dataclasses.FrozenInstanceError:
        return 2 * point.value
    return x[2]


@program
def a_scalar_is_compared_with_each_item_of_a_list(x):
    return (x[0] == [x[0], 1.0]).sum() * x[1]


@program
def an_array_of_a_deque(x):
    return np.array(collections.deque(x, maxlen=3)) @ W[:3]


@program
def functions_that_may_return_their_argument(x):
    y = x.copy()
    rows, columns = np.meshgrid(y, y, copy=False)
    np.diff(y, 0)[0] = x[1] ** 2
    return W @ (rows * columns) @ W


@program
def vectorize_takes_its_dtype_from_the_first_result(x):
    return np.vectorize(lambda v: 0 if v < 0.4 else 3 * v)(x) @ W + x[0]


@program
def odd_reflections_wider_than_the_array(x):
    reflected = np.pad(x, (5, 9), "reflect", reflect_type="odd")
    return reflected @ np.pad(x, (9, 5), "symmetric", reflect_type="odd")


@program
def an_int_to_a_negative_power_is_a_float(x):
    n = len(x)
    chosen = 2**-n if x[0] > 0 else 1
    decade = 10 ** math.floor(math.log10(abs(x[0])))
    return np.full(4, 3 ** (2 - n)) @ x + np.array([chosen, decade]) @ x[:2]


@program
def pythons_bools_add_up_as_integers(x):
    flag = x[0] > 0 if x[1] > 0 else True
    return (flag + flag) * x[2]


class Dotted(dict):
    __getattr__ = dict.__getitem__


@program
def an_inherited_method_under_another_name(x):
    return Dotted(rate=x[0]).rate ** 2


@program
def objects_are_found_in_a_set_by_their_identity(x):
    first, second, visited = Term(2.0), Term(2.0), set()
    visited.add(first)
    return x[0] * (first in visited) + x[1] * (second in visited)


@program
def copies_of_containers_share_nothing(x):
    queue, table = collections.deque([x[0]]), {}
    for value in x:
        table[int(10 * value)] = value
    copy.copy(queue).append(x[1])
    copy.copy(table)[99] = x[0]
    copy.deepcopy(table)[98] = x[0]
    items = iter([x[2], x[3]])
    return sum(queue) + sum(table.values()) + next(copy.copy(items)) * next(items)


class Branch:
    def __init__(self, value, parent=None):
        self.value, self.parent, self.read = value, parent, self.get

    def get(self):
        return self.value


@program
def a_deep_copy_keeps_cycles_and_methods(x):
    root = Branch(x[0])
    root.child = Branch(x[1], root)
    other = copy.deepcopy(root)
    other.value = x[2]
    return other.child.parent.value * other.read() + root.read()


@program
def patterns_take_any_sequence_or_mapping(x):
    match collections.deque([x[0]]), (x[1], x[2]), Dotted(rate=x[3]), Term(x[0]):
        case _, _, _, Term(missing=_):
            return x[0]
        case [first], (_, *rest), {"rate": rate}, _:
            rest.append(rate)
            return first * sum(rest)
    return x[1]


@program
def ranges_and_slices_are_equal_by_value(x):
    return x[0] * (slice(0, len(x)) == slice(0, 4)) + x[1] * (range(len(x)) == range(4))


@program
def statistics_of_integers_are_integers(x):
    return x[statistics.median([0, 1, 3])] * x[statistics.mean([1, 3])]


@program
def an_axis_may_be_a_numpy_integer(x):
    return np.sum(np.outer(x, W), axis=np.int64(1)) @ x


STATE = threading.local()


@program
def a_store_to_thread_local_state(x):
    STATE.scale = 2.0
    return STATE.scale * x[0]


def roots(x):
    for value in x:
        try:
            yield math.sqrt(value)
        except ValueError:
            continue


@program
def a_generator_handles_its_own_errors(x):
    return sum(roots(x))


@every_mode
@program.each()
def test_program(program, check):
    check(program, POINTS)


def test_a_generator_does_not_handle_the_errors_of_its_loop():
    with pytest.raises(ValueError, match=r"domain error|positive input"):
        tp.value_and_grad(lambda x: sum(math.log(root - 0.6) for root in roots(x)))(X)


def test_a_call_by_itself_is_there_to_raise():
    def f(x):
        np.linalg.cholesky(np.diag(x))
        return x.sum()

    assert_allclose(tp.grad(f)(abs(X)), 1)
    with pytest.raises(np.linalg.LinAlgError):
        tp.grad(f)(X)


def test_a_write_to_a_memoised_array_is_remembered():
    @functools.cache
    def table(n):
        return np.zeros(n)

    def f(x):
        table(4)[0] += 1
        return table(4) @ x

    assert [tp.grad(f)(X)[0] for _ in range(2)] == [1, 2]


def test_a_list_holds_python_numbers_under_vmap():
    def f(x):
        numbers = np.floor(abs(x)).tolist()
        try:
            return 1 / numbers[0]
        except ZeroDivisionError:
            return -1.0

    check_vmap(f, POINTS)


def test_no_derivative_is_lost_in_numpys_text():
    with pytest.raises(tp.TranspileError, match="through text"):
        tp.grad(lambda x: float(np.format_float_scientific(x[0])) + x[1])(X)


def test_stores_beside_differentiated_values_reach_the_caller():
    def f(params):
        params["log"].append("called")
        params["calls"] += 1
        params["last"] = params["w"].sum()
        params["w"] = 2 * params["w"]
        return params["w"] @ W

    params = {"w": X.copy(), "calls": 0, "log": []}
    assert_allclose(tp.grad(f)(params)["w"], 2 * W)
    assert (params["calls"], params["log"], params["last"]) == (1, ["called"], X.sum())
    assert_array_equal(params["w"], X)


class Settings(dict):
    pass


def test_a_subclass_of_dict_does_not_get_none_for_its_gradient():
    with pytest.raises(tp.TranspileError, match="cannot be followed"):
        tp.grad(lambda p: p[0] * p[1]["rate"])((2.0, Settings(rate=3.0)))


def test_a_differentiated_argument_is_the_callers_array():
    assert_allclose(tp.grad(lambda a: a.sum() * (2 if a is W else 3))(W), 2)


def test_the_otypes_of_a_vectorized_function_are_kept():
    doubled = np.vectorize(lambda v: 2 * v, otypes=[np.float32])
    assert_array_equal(tp.jit(lambda x: doubled(x))(X), doubled(X), strict=True)


def test_points_of_unlike_lengths_have_no_distance():
    with pytest.raises(ValueError, match="same number of dimensions"):
        tp.grad(lambda x: math.dist(x[:1], W))(X)


def test_an_object_that_numpy_would_take_element_by_element_is_refused():
    with pytest.raises(tp.TranspileError, match="__array_ufunc__ = None"):
        tp.grad(lambda x: (x * Term(x[0]))[0].value)(X)


def test_jit_keeps_the_order_in_memory_where_it_is_read():
    def f(x):
        return (2 * np.outer(x, W).T).ravel("K")

    assert_allclose(tp.jit(f)(X), f(X))


# Code that has no source

same, fill, double = eval(
    "lambda a: a, lambda a, value: a.fill(value), lambda self: self.values.__imul__(2)"
)


class Doubling(Indexed):
    __call__ = double = double


def through_a_view(y):
    y.view(complex)[:] = 1j


def through_nditer(y):
    for element in np.nditer(y, op_flags=["readwrite"]):
        element[...] = 1


@pytest.mark.parametrize(
    "write",
    [
        through_a_view,
        through_nditer,
        lambda y: y.resize(6, refcheck=False),
        lambda y: functools.partial(fill, y)(1),
        lambda y: Doubling(y).double(),
        lambda y: Doubling(y)(),
    ],
    ids=["view", "nditer", "resize", "partial", "method", "callable"],
)
def test_a_write_by_unread_code_is_not_lost(write):
    def f(x):
        y = 2 * x
        write(y)
        return y.sum()

    with pytest.raises((tp.TranspileError, TypeError), match=r"changed an? .*differentiated"):
        tp.grad(f)(X)


def test_what_unread_code_returns_sees_later_writes_under_vmap():
    def f(x):
        y = 2 * x
        view = same(y)
        y *= x
        return np.sum(view)

    check_vmap(f, POINTS)


def test_a_slope_from_unread_code_leaves_a_state_real():
    def end(start):
        return tp.odeint(lambda y, t: -y * same(1.0), start, np.array([0.0, 1.0]))[-1]

    assert_allclose(tp.grad(end)(2.0), math.exp(-1), rtol=1e-6)


def test_a_tuple_from_unread_code_is_not_stacked_as_an_array():
    with pytest.raises(tp.TranspileError, match="returns a tuple"):
        tp.vmap(lambda x: same((x[0], x[1])))(POINTS)


def test_a_derivative_leaves_an_argument_that_unread_code_writes_to():
    def f(x, weights):
        fill(weights, 3.0)
        return weights @ x

    weights = W.copy()
    assert_allclose(tp.grad(f)(X, weights), 3)
    assert_array_equal(weights, W)
