"""The hooks of Python's object model, and exceptions that only the real object can raise."""

import collections
import collections.abc
import contextlib
import copy
import dataclasses
import enum
import functools
import inspect
import os
import sys
import threading
import types

import numpy as np
import pytest

import transpile as tp
from support.python_checks import POINTS, Programs, X, check_grad, every_mode

programs = Programs()


class Doubled:
    def __set_name__(self, owner, name):
        self.name = name

    def __get__(self, instance, owner=None):
        return self if instance is None else instance.__dict__[self.name] + 1

    def __set__(self, instance, value):
        instance.__dict__[self.name] = 2 * value


class Halved:
    """It has no `__get__`, so a read finds the instance's own attribute."""

    def __set__(self, instance, value):
        instance.__dict__["size"] = value / 2


class Part:
    size = Halved()


PART = Part()
PART.size = 3.0


def test_a_descriptor_that_only_sets():
    def f(x):
        own = Part()
        own.size = x
        return own.size * PART.size

    assert tp.grad(f)(1.0) == 0.75


class lazy(property):
    def __init__(self, function):
        super().__init__(function)
        self.key = function.__name__

    def __get__(self, instance, owner=None):
        if self.key not in instance.__dict__:
            instance.__dict__[self.key] = self.fget(instance)
        return instance.__dict__[self.key]


class Spring:
    rate = Doubled()

    def __init__(self, rate):
        self.rate = rate

    @lazy
    def energy(self):
        return self.rate**2

    def scaled(self, factor):
        return factor * self.rate

    tripled = functools.partialmethod(scaled, 3.0)


SPRING = Spring(1.5)


@programs
def descriptors(x):
    spring = Spring(x)
    return np.sum(spring.energy * spring.energy + spring.tripled()) * SPRING.rate


class Counted(type):
    def __call__(cls, *args):
        made = super().__call__(*args)
        made.extra = 2.0
        return made


class Shape(metaclass=Counted):
    def __new__(cls, size):
        made = super().__new__(Square if cls is Shape else cls)
        made.sides = 4
        return made

    def __init__(self, size):
        self.size = size


class Square(Shape):
    def __getattribute__(self, name):
        return super().__getattribute__(name.lower())

    def __setattr__(self, name, value):
        super().__setattr__(name.lower(), value)


@programs
def constructors_and_hooks(x):
    shape = Shape(x)
    shape.GAIN = x[0]
    return np.sum(shape.SIZE**2) * shape.sides * shape.extra * shape.gain


class Options(dict):
    def __init__(self, **given):
        super().__init__(given, scale=2.0)
        self.note = 3.0

    def __missing__(self, key):
        return 0.5

    def __setitem__(self, key, value):
        dict.__setitem__(self, key.lower(), value)


class Path(list):
    def length(self):
        return sum(step**2 for step in self)


OPTIONS, PATH = Options(shift=0.25), Path([1.0, 2.0])


def weighted(scale, a, b):
    return scale * a * b


@programs
def subclasses_of_containers(x):
    options, path = Options(a=x[0]), Path(x[:2] * 1)
    options["B"] = x[1] * options["absent"]
    twin = copy.copy(options)
    twin["a"] = 0.0
    path += [x[2]]
    total = weighted(**options) * options.note + path.length() + len(options) + np.sum(path)
    return total * OPTIONS["shift"] * OPTIONS.get("scale") * PATH.length()


class Table(collections.abc.MutableMapping):
    def __init__(self):
        self.rows = {}

    def __getitem__(self, key):
        return self.rows[key]

    def __setitem__(self, key, value):
        self.rows[key] = value

    def __delitem__(self, key):
        del self.rows[key]

    def __iter__(self):
        return iter(self.rows)

    def __len__(self):
        return len(self.rows)


class Rows(collections.UserList):
    pass


@programs
def mixins_of_the_standard_library(x):
    table = Table()
    table.update(a=x[0], b=x[1])
    table.setdefault("c", x[2])
    rows = Rows([v**2 for _, v in table.items()])
    rows.append(table.get("d", 2.0) * table.pop("a"))
    return rows[0] + rows[3] * rows[2] + ("a" in table)


class Forwarding:
    """Its operators are not functions."""

    def __init__(self, array):
        self.array = array

    __rmatmul__ = property(lambda self: self.array.__rmatmul__)
    __rsub__ = property(lambda self: self.array.__rsub__)
    __mul__ = staticmethod(lambda other: 3 * other)
    __eq__ = property(lambda self: lambda other: len(self.array) == other)


@programs
def operators_that_are_descriptors(x):
    held = Forwarding(x**2)
    return (1, 2, 3, 4) @ held + np.sum((1 - held) ** 2) + held * x[0] + x[1] * (held == 4)


class Strict:
    def __getattr__(self, name):
        raise AttributeError(name)


@programs
def missing_attributes(x):
    return np.sum(x**2) * getattr(Strict(), "gain", 2.0) + hasattr(Strict(), "shift")


@functools.singledispatch
def size(value):
    return abs(value)


@size.register(tuple)
def _(value):
    return sum(size(item) ** 2 for item in value)


@programs
def single_dispatch(x):
    return size((x[0], x[1])) + size(x[2])


def checked(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        bound = inspect.signature(function).bind(*args, **kwargs)
        bound.apply_defaults()
        bound.arguments["power"] += 1
        return function(*bound.args, **bound.kwargs)

    return wrapper


@checked
def moment(x, *others, power=2, **rest):
    return np.sum(x**power) + sum(others) * rest["gain"]


@programs
def signatures(x):
    return moment(x, x[0], gain=x[1])


CONFIG = threading.local()
CONFIG.axis = "rows"


@programs
def namespaces(x):
    function = globals()[f"{'weigh'}ted"]
    absent = "no such module" in sys.modules or os.environ.get("NO_SUCH_VARIABLE") == "1"
    return function(x[0], x[1], {"rows": 2.0}[CONFIG.axis]) if not absent else eval("x[0]")


@programs
def none_as_nan_enters_no_handler(x, ceiling=None):
    try:
        ceiling = np.asarray(ceiling, dtype=float)
    except TypeError:
        ceiling = 0.5
    return np.sum(np.fmin(x, ceiling) ** 2)


@programs
def placeholder_array_of_none(x):
    state = types.SimpleNamespace(last=np.array([[None] * 2]).T, gain=2.0)
    return state.gain * np.sum(x**2)


@programs
def bit_length_of_a_size(x):
    return np.sum(np.abs(np.fft.fft(x, 2 ** len(x).bit_length())) ** 2) + len(x).numerator


@programs
def iter_as_a_test_for_a_scalar(x):
    try:
        iter(x[0])
    except TypeError:
        return x[0] * np.iterable(x) + np.iterable(x[1])
    return x[1]


class Axis(enum.IntEnum):
    Y = 1


class Position:
    def __index__(self):
        return 2


@programs
def objects_as_integers(x):
    return x[Axis.Y] * sum(x[k] for k in range(Position()))


@programs
def operators_of_containers_enter_no_handler(x):
    with contextlib.suppress(TypeError):
        return x[0] * (collections.Counter("aab") + collections.Counter("a"))["a"]
    return x[1]


@programs
def items_in_pairs_from_one_iterator(x):
    items = iter(x)
    return sum(a * b for a, b in zip(items, items))


@programs
def list_that_grows_in_its_loop(x):
    found = [x[0]]
    for value in found:
        if len(found) < 4:
            found.append(value * x[1])
    return sum(found)


@programs
def attribute_on_one_path(x):
    state = types.SimpleNamespace()
    if x[0] > 0:
        state.last = x[1] ** 2
    return getattr(state, "last", x[2]) * x[0] + len(vars(state))


@every_mode
@programs.each()
def test_program(program, check):
    check(program, POINTS)


def test_a_subclass_of_dict_is_returned_as_one():
    out = tp.jit(lambda x: Options(a=2 * x))(1.5)
    assert (type(out), out, out.note) == (Options, {"a": 3.0, "scale": 2.0}, 3.0)


def test_a_write_to_the_callers_subclass_of_dict_arrives():
    options = Options()

    def f(x):
        options["CALLS"] = 1
        return np.sum(x**2)

    check_grad(f, POINTS[:1])
    options.clear()
    tp.grad(f)(X)
    assert options == {"calls": 1}


def test_the_default_of_a_dataclass_is_read_at_each_call():
    @dataclasses.dataclass
    class Rod:
        stiffness: float = 2.0

    gradient = tp.grad(lambda x: Rod().stiffness * x)
    assert gradient(1.0) == 2
    Rod.__init__.__defaults__ = (5.0,)
    assert gradient(1.0) == 5


def test_the_environment_is_read_at_each_call(monkeypatch):
    gradient = tp.grad(lambda x: x**2 if os.getenv("SQUARED") else x)
    assert gradient(3.0) == 1
    monkeypatch.setenv("SQUARED", "1")
    assert gradient(3.0) == 6


def test_a_property_without_a_setter_raises_as_in_python():
    def f(x):
        Spring(x).energy = 1.0
        return x

    with pytest.raises(AttributeError):
        tp.grad(f)(1.0)
