"""Special methods, and the standard library's containers, as Python itself treats them."""

import functools
import itertools
import math
import statistics
from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

import transpile as tp
from support.python_checks import POINTS, Programs, every_mode

program = Programs()


class Settings(dict):
    __getattr__ = dict.__getitem__
    __setattr__ = dict.__setitem__
    __delattr__ = dict.__delitem__


def test_a_dict_with_attributes_is_an_argument():
    def f(x, settings):
        settings.calls += 1
        return x * settings.gain

    settings = Settings(gain=2.0, calls=0)
    assert tp.grad(f)(1.0, settings) == 2.0
    assert settings == {"gain": 2.0, "calls": 1}


@program
def attributes_that_are_items(x):
    settings = Settings(gain=1.0, unused=0)
    settings.gain = x[1]
    del settings.unused
    return settings["gain"] * x[0] * len(settings)


class Event(NamedTuple):
    number: int
    time: float

    def __lt__(self, other):
        return self.time < other.time

    def __bool__(self):
        return self.number > 0

    def __float__(self):
        return float(self.time)


class Interval(NamedTuple):
    low: float
    high: float

    def __contains__(self, value):
        return self.low <= value <= self.high

    def __call__(self, share):
        return self.low + share * (self.high - self.low)

    def __iter__(self):
        yield self.high
        yield self.low


class Sample(NamedTuple):
    inputs: np.ndarray
    targets: np.ndarray

    def __len__(self):
        return len(self.targets)

    def __getitem__(self, k):
        return self.inputs[k] * self.targets[k]


@program
def named_tuples_that_order_themselves(x):
    first, second = Event(0, x[0]), Event(1, x[1])
    return float(min(first, second)) + (x[2] if first else 0) + (x[0] if second > first else 0)


@program
def named_tuple_as_a_range(x):
    span = Interval(0.0, 1.0)
    high, low = Interval(x[0], x[1])
    inside = sum(v for v in x if v in span)
    return inside + Interval(x[0], x[1])(0.25) + high * low**2 + [*Interval(x[1], x[2])][0]


@program
def named_tuple_as_a_dataset(x):
    sample = Sample(x, 2 * x)
    inputs, targets = sample
    return sample[1] / len(sample) + inputs @ targets + sum(part[0] for part in sample)


class Quantity:
    def __init__(self, value):
        self.value = value

    def __float__(self):
        return float(self.value)

    def __int__(self):
        return 2

    def __complex__(self):
        return complex(self.value, 1.0)

    def __round__(self, digits=0):
        return 7 + digits

    def __divmod__(self, other):
        return self.value, other

    def __reversed__(self):
        return iter([self.value, 1.0])


@program
def conversions(x):
    q = Quantity(x[0])
    return x[int(q)] + abs(complex(q)) + round(q) * round(q, 1) * divmod(q, 2)[0] + sum(reversed(q))


class Window:
    def __init__(self, values, length):
        self.values, self.length = values, length

    def __len__(self):
        return self.length

    def __getitem__(self, k):
        return self.values[k]


@program
def items_by_index(x):
    return sum(v * v for v in Window(x, len(x)))


def test_items_beyond_the_length_are_not_left_out():
    with pytest.raises(tp.TranspileError, match="beyond its length"):
        tp.grad(lambda x: sum(v for v in Window(x, 2)))(np.ones(3))


@dataclass
class Base:
    mass: float


class Late(Base):
    def __post_init__(self):
        self.mass *= 2


@dataclass(eq=False)
class Charged(Base):
    charge: float


@dataclass(frozen=True)
class Frozen:
    mass: float


class Thawed(Frozen):
    def __init__(self, mass, charge):
        super().__init__(mass)
        self.charge = charge


@program
def inherited_dataclass_methods(x):
    return Late(x[0]).mass * Thawed(x[0], x[1]).charge + x[2] * (Charged(1, 2) == Charged(1, 3))


@program
def equal_containers(x):
    odd = {int(v): v for v in x if v > 100}
    tests = [
        odd == {},
        Counter(int(v) for v in x) == Counter(int(v) for v in x[::-1]),
        Counter(a=0) == Counter(),
        deque([1, 2]) == deque([1, 2]),
        deque([1, 2]) == [1, 2],
        SimpleNamespace(a=1) == SimpleNamespace(a=1),
        {"a": 1}.keys() == ["a"],
        functools.partial(abs, k=1) == functools.partial(abs, k=2),
    ]
    return x[0] * sum(2**k * test for k, test in enumerate(tests))


def tally(counts, key):
    counts += Counter([key])


@program
def containers_changed_in_place(x):
    counts, queue, items = Counter(), deque([x[0]]), [x[0]]
    same_queue, same_items = queue, items
    tally(counts, "a")
    queue += [x[1], x[2]]
    items *= 0
    return counts["a"] * sum(same_queue) + len(same_items)


@program
def missing_key_popped(x):
    try:
        return defaultdict(float).pop("a")
    except KeyError:
        return x[0]


def test_a_mean_that_is_a_whole_number_has_a_slope():
    assert_allclose(tp.grad(lambda x: statistics.mean([0, x[0], x[1]]))(np.array([1.0, 2])), 1 / 3)


@program
def grouper(x):
    return sum(a * b for a, b in itertools.zip_longest(*[iter(x)] * 2, fillvalue=2.0))


@program
def padded_loop_sees_writes(x):
    y, total = x.copy(), 0.0
    for a, b in itertools.zip_longest(y, [1.0], fillvalue=2.0):
        total += a * b
        y[-1] += a
    return total


@program
def remembered_from_earlier_data(x):
    y, total = x.copy(), 0.0

    @functools.cache
    def square(k):
        return y[k] ** 2

    for _ in x:
        total += square(0)
        y *= 2
    return total


def sinc(t):
    try:
        return math.sin(t) / t
    except ZeroDivisionError:
        return 1.0


@program
def vectorize_passes_python_numbers(x):
    levels = np.vectorize(lambda t: 1.0 * ((t > -9) + (t > -8)))(x)
    return np.sum(np.vectorize(sinc)(x * np.arange(1 - len(x), 1)) + levels * x)


@program
def dtype_of_a_ufunc_is_that_of_its_result(x):
    return np.sum(np.abs(x * (1 + 1j), dtype=float) + x * np.greater(x, 0.25, dtype=bool))


@program
def conjugate_of_real_numbers_is_the_array(x):
    y = x.copy()
    y.conjugate()[0] = 0
    return y.sum() + float(x[0]).conjugate()


@every_mode
@program.each()
def test_as_python(program, check):
    check(program, POINTS)


def test_next_does_not_lose_its_place_in_flat():
    def f(x):
        items = x.flat
        next(items)
        return sum(items)

    with pytest.raises(tp.TranspileError, match="ravel"):
        tp.grad(f)(np.ones(3))
