"""Helpers, closures, recursion and objects."""

import functools
import logging
import math
import operator

import numpy as np

from programs.corpus import _geometry, case

log = logging.getLogger(__name__)


@case(args=lambda rng: (rng.normal(size=(5, 2)), rng.uniform(0, 90)), wrt=(0, 1))
def helpers_in_another_module(vertices, degrees):
    turned = vertices @ _geometry.rotation(degrees).T
    return _geometry.polygon_area(turned * [1.0, 2.0]) + turned[0, 0]


def simpson(f, a, b, n=8):
    h = (b - a) / n
    inner = sum((4 if i % 2 else 2) * f(a + i * h) for i in range(1, n))
    return h / 3 * (f(a) + inner + f(b))


@case(args=lambda rng: (rng.uniform(0.5, 2), rng.uniform(1, 3)), wrt=(0, 1))
def closure_handed_to_integrator(rate, upper):
    return simpson(lambda t: math.exp(-rate * t) * math.cos(t), 0, upper)


def make_oscillator(frequency, damping):
    def response(t):
        return np.exp(-damping * t) * np.sin(frequency * t)

    return response


@case(args=lambda rng: (rng.uniform(0.5, 2, size=(3, 2)), np.linspace(0, 2, 5)))
def list_of_closures(modes, t):
    responses = [make_oscillator(w, d) for w, d in modes]
    return np.sum(sum(r(t) for r in responses) ** 2)


@case(args=lambda rng: (rng.normal(size=4),))
def nonlocal_and_late_binding(x):
    total = 0.0
    scale = x[0]

    def add(value):
        nonlocal total
        total += scale * value

    add(x[1])
    scale = np.sin(x[2])
    add(x[3] ** 2)
    return total * scale


def legendre(n, x):
    if n < 2:
        return x if n else 1.0
    return ((2 * n - 1) * x * legendre(n - 1, x) - (n - 1) * legendre(n - 2, x)) / n


@case(args=lambda rng: (rng.uniform(-1, 1, size=3), int(rng.integers(3, 7))))
def recursion_on_degree(x, degree):
    return np.sum(legendre(degree, x) ** 2)


@case(args=lambda rng: (rng.uniform(0.05, 6.0),))
def recursion_on_value(x):
    if abs(x) < 0.1:
        return x - x**3 / 6
    third = recursion_on_value(x / 3)
    return 3 * third - 4 * third**3


def mixture(x, *components, floor=1e-3, **options):
    power = options.get("power", 1)
    return floor + sum(w * np.exp(-((x - mu) ** 2)) for w, mu in components) ** power


@case(args=lambda rng: (rng.uniform(0.2, 1, size=4), rng.normal(size=6)))
def star_args_and_keywords(p, data):
    first, second = p[:2], p[2:]
    settings = {"power": 2, "floor": p[0] / 10}
    return np.sum(np.log(mixture(data, first, second, **settings) * mixture(data, *[second])))


def shifted_power(x, shift, exponent):
    return (x + shift) ** exponent


@case(args=lambda rng: (rng.uniform(0.5, 1.5, size=4), rng.uniform(0.1, 1)), wrt=(0, 1))
def partial_map_reduce(x, shift):
    factor = functools.partial(shifted_power, shift=shift, exponent=1.5)
    return functools.reduce(operator.mul, map(factor, x), 1.0)


def in_kelvin(f):
    @functools.wraps(f)
    def wrapper(celsius, *args, **kwargs):
        return f(celsius + 273.15, *args, **kwargs)

    return wrapper


@in_kelvin
def arrhenius(temperature, energy, prefactor=50.0):
    return prefactor * np.exp(-1e4 * energy / (8.314 * temperature))


@case(args=lambda rng: (rng.uniform(10, 90, size=3), rng.uniform(0.8, 1.2)), wrt=(0, 1))
def decorated_helper(celsius, energy):
    return arrhenius(celsius, energy).sum()


class Shape:
    def compactness(self):
        return self.area / self.perimeter() ** 2


class Ellipse(Shape):
    def __init__(self, a, b):
        self.a, self.b = a, b

    @property
    def area(self):
        return np.pi * self.a * self.b

    def perimeter(self):
        return 2 * np.pi * np.sqrt((self.a**2 + self.b**2) / 2)


@case(args=lambda rng: (rng.uniform(0.5, 2, size=2),))
def object_built_inside(axes):
    return Ellipse(*axes).compactness()


class Controller:
    def __init__(self, gains):
        self.kp, self.ki = gains
        self.integral = 0.0

    def __call__(self, error, dt):
        self.integral += error * dt
        return self.kp * error + self.ki * self.integral


@case(args=lambda rng: (rng.uniform(0.5, 2, size=2),))
def object_with_state(gains):
    control = Controller(gains)
    level, cost = 0.0, 0.0
    for _ in range(15):
        level += 0.1 * (control(1.0 - level, dt=0.1) - 0.5 * level)
        cost += (1.0 - level) ** 2
    return cost + control.integral


class Vec:
    def __init__(self, x, y):
        self.x = x
        self.y = y

    def __add__(self, other):
        return Vec(self.x + other.x, self.y + other.y)

    def __rmul__(self, k):
        return Vec(k * self.x, k * self.y)

    def __abs__(self):
        return math.hypot(self.x, self.y)


@case(args=lambda rng: (rng.uniform(2, 5), rng.uniform(0.2, 1.2)), wrt=(0, 1))
def overloaded_operators(speed, angle):
    position, velocity = Vec(0.0, 0.0), Vec(speed * math.cos(angle), speed * math.sin(angle))
    for _ in range(5):
        velocity = 0.98 * velocity + Vec(0.0, -0.5)
        position = position + 0.05 * velocity
    return abs(position)


@case(args=lambda rng: (rng.normal(size=4),))
def prints_and_checks_along_the_way(x):
    x = np.asarray(x, dtype=float)
    if not np.all(np.isfinite(x)):
        raise ValueError("x is not finite")
    for it in range(4):
        x = x - 0.1 * np.sin(x)
        loss = float(np.sum(x**2))
        log.debug("iteration %d: %s", it, x)
        if it % 2 == 0:
            print(f"iteration {it}: loss {loss:.4f}")
    return loss
