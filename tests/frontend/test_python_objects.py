"""Functions, closures, classes and their instances."""

import abc
import dataclasses
import enum
import functools
import types
from collections import namedtuple
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from support.python_checks import POINTS, Programs, every_mode

program = Programs()


def weighted(a, /, b=2.0, *rest, scale=1.0, **named):
    return scale * (a * b + sum(rest) + sum(named.values()))


@program
def arguments(x):
    return weighted(x[0]) + weighted(*x, scale=x[0], extra=x[1]) + weighted(1, **dict(b=x[2] ** 2))


def power(v, n):
    return 1.0 if n == 0 else v * power(v, n - 1)


def shrink(v):
    return v if abs(v) < 0.2 else np.sin(v) + shrink(v / 2) * shrink(v / 3)


@program
def recursion(x):
    return power(x[0], 5) + shrink(x[1]) + power(x[2], int(abs(x[3]) * 2))


def pairwise_sum(a):
    if len(a) == 1:
        return a[0]
    return np.tanh(pairwise_sum(a[: len(a) // 2])) + pairwise_sum(a[len(a) // 2 :])


@program
def recursion_on_halves(x):
    return pairwise_sum(x)


def haar(a):
    if len(a) > 1:
        a[:] = np.concatenate([a[::2] * a[1::2], a[::2] - a[1::2]])
        haar(a[: len(a) // 2])


@program
def recursion_that_writes_to_views(x):
    y = np.concatenate([x, x**2, x**3, -x])
    haar(y)
    return y[:4] @ x


def is_even(v):
    return v if v < 0.3 else is_odd(v - 0.4) * v


def is_odd(v):
    return -v if v < 0.3 else is_even(v - 0.4) + v


@program
def mutual_recursion(x):
    return is_even(x[2]) + is_odd(x[3])


@program
def memoised_recursion(x):
    @functools.cache
    def paths(i, j):
        if i == 0 or j == 0:
            return x[i + j]
        return paths(i - 1, j) * 0.5 + paths(i, j - 1) * x[0]

    return paths(3, 3)


@program
def recursion_with_a_memo(x):
    memo = {}

    def fib(n):
        if n < 2:
            return x[n]
        if n not in memo:
            memo[n] = fib(n - 1) * 0.5 + fib(n - 2) * x[2]
        return memo[n]

    return fib(len(x) + 2)


@program
def closures_and_nonlocal(x):
    def accumulator(total):
        def add(v):
            nonlocal total
            total = total * 0.5 + v
            return total

        return add

    first, second = accumulator(x[0]), accumulator(0.0)
    return sum(first(v) * second(v * v) for v in x)


def squared(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        wrapper.calls += 1
        return function(*args, **kwargs) ** 2

    wrapper.calls = 0
    return wrapper


@squared
def mean(a):
    return a.mean()


@program
def decorated(x):
    return mean(x) + mean(a=x[:2])


@program
def function_chosen_by_data(x):
    activation = np.tanh if x[0] > 0 else (lambda v: v * x[1])
    table = [np.sin, np.cos, mean]
    return np.sum(activation(x)) + np.sum(table[int(abs(x[2]))](x))


class Vector:
    __slots__ = ("x", "y")

    def __init__(self, x, y):
        self.x, self.y = x, y

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __radd__(self, other):
        return self if other == 0 else NotImplemented

    def __mul__(self, k):
        return Vector(self.x * k, self.y * k)

    __rmul__ = __mul__

    def __neg__(self):
        return self * -1

    def __abs__(self):
        return (self.x**2 + self.y**2) ** 0.5

    def __matmul__(self, other):
        return self.x * other.x + self.y * other.y

    def __lt__(self, other):
        return abs(self) < abs(other)

    def __iter__(self):
        yield self.x
        yield self.y


@program
def overloaded_operators(x):
    u, v = Vector(*x[:2]), Vector(x[2], x[3])
    a, b = sum([u, 2 * v, -u * x[0]])
    return a * b + abs(min(u, v)) + u @ v


@program
def sorted_objects(x):
    ranked = sorted(Vector(v, 1.0) for v in x)
    return ranked[0].x * ranked[-1].x


class Layer(abc.ABC):
    count = 2

    def __init__(self, w):
        self.__w = w

    @property
    def w(self):
        return self.__w

    @w.setter
    def w(self, value):
        self.__w = np.abs(value)

    @abc.abstractmethod
    def forward(self, v): ...

    def __call__(self, v):
        return self.forward(v) * self.count

    @classmethod
    def doubled(cls, w):
        return cls(2 * w)

    @staticmethod
    def squash(v):
        return np.tanh(v)


class Dense(Layer):
    def __init__(self, w, b=0.5):
        super().__init__(w)
        self.b = b

    def forward(self, v):
        return self.squash(self.w * v + self.b)

    @functools.cached_property
    def norm(self):
        return np.sum(self.w**2)


@program
def inheritance_and_properties(x):
    layer = Dense.doubled(x)
    layer.w = layer.w - 1
    return layer(x).sum() + layer.norm * isinstance(layer, Layer) + getattr(layer, "c", x[0])


@dataclass(order=True)
class Particle:
    position: float
    velocity: float = 0.0
    trail: list = field(default_factory=list, compare=False)

    def __post_init__(self):
        self.start = self.position

    def move(self, dt):
        self.velocity -= self.position * dt
        self.position += self.velocity * dt


@program
def list_of_dataclasses(x):
    particles = [Particle(v) for v in x]
    for _ in range(20):
        for p in particles:
            p.move(0.1)
    return sum(p.position * p.start for p in particles)


@program
def dataclass_helpers(x):
    p = dataclasses.replace(Particle(x[0]), velocity=x[1])
    p.trail.append(x[2])
    names = [f.name for f in dataclasses.fields(p)]
    least = min(p, Particle(x[3]))
    return dataclasses.asdict(p)[names[1]] * p.trail[0] + least.position**2


class State(NamedTuple):
    q: float
    p: float = 1.0

    def energy(self):
        return self.q**2 + self.p**2


Pair = namedtuple("Pair", "left right")


@program
def named_tuples(x):
    state = State(x[0])
    for v in x:
        state = state._replace(q=state.q + v * state.p, p=state[1] - state.q)
    return state.energy() * Pair._make(x[:2]).right


class Kind(enum.Enum):
    CALL = 1
    PUT = -1

    def payoff(self, v):
        return max(self.value * v, 0.0)


@program
def enums(x):
    kind = Kind.CALL if x[0] > 0 else Kind["PUT"]
    return kind.payoff(x[0]) ** 2 + sum(k.value * x[1] for k in Kind if k is not Kind(1))


@program
def namespaces(x):
    state = types.SimpleNamespace(a=x[0])
    state.b = x[1]
    for name in ("a", "b"):
        setattr(state, name, getattr(state, name) ** 2)
    del state.a
    return sum(vars(state).values())


class Settings:
    def __init__(self, **values):
        self.__dict__.update(values)


@program
def writing_through_the_instance_dict(x):
    settings = Settings(a=x[0], b=x[1])
    vars(settings)["a"] = x[2]
    return settings.a * settings.b


class Countdown:
    def __init__(self, v):
        self.v = v

    def __iter__(self):
        return self

    def __next__(self):
        if abs(self.v) < 0.1:
            raise StopIteration
        self.v = self.v / 2
        return self.v


@program
def iterator_class(x):
    return sum(v * v for v in Countdown(x[0]))


@program
def class_defined_inside(x):
    scale = x[0]

    class Spring:
        rest = 0.5

        def __init__(self, k):
            self.k = k

        def energy(self, v):
            return scale * self.k * (v - self.rest) ** 2

    return Spring(x[1]).energy(x[2])


class Node:
    def __init__(self, value, *children):
        self.value, self.children, self.parent = value, list(children), None
        for child in children:
            child.parent = self

    def total(self):
        above = 1.0 if self.parent is None else self.parent.value
        return self.value * above + sum(child.total() for child in self.children)


@program
def tree_with_parents(x):
    return Node(x[0], Node(x[1], Node(x[2])), Node(x[3])).total()


@every_mode
@program.each()
def test_program(program, check):
    check(program, POINTS)
