"""Native draws are NumPy's numbers, and leave the generator as NumPy would."""

import math

import numpy as np
import pytest

import transpile as tp
from support.kernels import agree, agree_natively, assert_same

pytest.importorskip("llvmlite")
pytestmark = pytest.mark.filterwarnings("error")


def every_method(rng, x):
    total, count = 0.0, 0
    for k in range(1, 30):
        a = x[k % len(x)] * k
        total += rng.random() + rng.standard_normal() + rng.normal(a, scale=2) + rng.uniform(-1, a)
        total += (
            rng.exponential(a) + rng.standard_exponential() + rng.gamma(a, 2.0) + rng.beta(a, 2)
        )
        total += rng.laplace() + rng.logistic(1, a) + rng.gumbel() + rng.rayleigh(a) + rng.power(a)
        total += (
            rng.chisquare(a) + rng.standard_t(3 + a) + rng.lognormal(sigma=0.1) + rng.wald(a, 1)
        )
        total += rng.weibull(1 + a) + rng.pareto(2 + a) + rng.vonmises(0, a) + rng.standard_gamma(a)
        total += math.atan(rng.standard_cauchy()) + rng.choice(x)
        count += rng.poisson(3 * a) + rng.geometric(0.3) + rng.binomial(10 * k, 0.4)
        count += rng.integers(k) + rng.integers(-k, 2**40) + rng.integers(k, 2 * k)
        count += rng.choice(len(x), p=x / np.sum(x))
    return total, count


def arrays(rng, x):
    for _ in range(3):
        noise = rng.normal(x, 0.5, size=(2, len(x))) + rng.random(len(x)) * rng.uniform(0, x)
        x = np.cos(noise[0] * noise[1]) + 2 + rng.integers(0, 7, len(x)) + rng.choice(x, 1)
    return x


@pytest.mark.parametrize("source", [np.random.PCG64, np.random.MT19937, np.random.Philox])
@pytest.mark.parametrize("f", [every_method, arrays])
def test_the_numbers_and_the_state_are_numpys(f, source, rng):
    agree_natively(f, np.random.Generator(source(1)), 0.1 + rng.random(5))


def walk(rng, scale, table):
    x = 0.0
    for k in range(10):
        x += rng.normal(0, scale - k) * table[k]
    return x


@pytest.mark.parametrize("scale, n, error", [(5.0, 10, ValueError), (20.0, 4, IndexError)])
def test_an_error_leaves_the_generator_where_python_would(scale, n, error):
    mine, theirs = np.random.default_rng(0), np.random.default_rng(0)
    for f, generator in ((tp.jit(walk), mine), (walk, theirs)):
        with pytest.raises(error):
            f(generator, scale, np.ones(n))
    assert_same(mine, theirs)


def two_streams(first, second, n):
    a, b = first.random(n), second.random(n)
    return a * 2 + b * first.random(n)


def test_two_generators_may_be_one(rng):
    agree_natively(two_streams, *rng.spawn(2), 9)
    agree(two_streams, rng, np.random.Generator(rng.bit_generator), 9)


def mean_reverting(rate, steps, rng):
    level = 1.0
    for _ in range(steps):
        level += -0.01 * rate * level + 0.1 * rng.standard_normal()
    return level**2


def test_a_gradient_draws_once():
    slope = mean_reverting(0.5 + 1e-30j, 50, np.random.default_rng(0)).imag * 1e30
    assert tp.jit(tp.grad(mean_reverting))(0.5, 50, np.random.default_rng(0)) == pytest.approx(
        slope
    )
    agree_natively(tp.grad(mean_reverting), 0.5, 50, np.random.default_rng(0))


def family(rng, depth):
    size = 1
    if depth < 6:
        for _ in range(rng.poisson(1.5)):
            size += family(rng, depth + 1)
    return size


def test_draws_in_a_recursion_keep_their_order(rng):
    agree(lambda rng, depth: (rng.random(), family(rng, depth), rng.random()), rng, np.int64(0))


# A generator for each example


def chain(x, steps, rng):
    total = 0.0
    for _ in range(steps):
        trial = x + rng.normal()
        if math.log(rng.random()) < 0.5 * (x * x - trial * trial).real:
            x = trial
        total += x * x
    return total / steps


def straight(x, steps, rng):
    return np.sum(x * rng.normal(size=3)) * x + rng.random()


def streams(count):
    return np.random.default_rng(0).spawn(count)


either_way = pytest.mark.parametrize("compile", [tp.jit, lambda g: g], ids=["jit", "numpy"])


@either_way
@pytest.mark.parametrize("f", [chain, straight])
def test_each_example_draws_from_its_own_generator(f, compile):
    batched, sources = compile(tp.vmap(f, (0, None, 0))), set()
    for count in (3, 200):
        xs, mine, theirs = np.linspace(0, 1, count), streams(count), streams(count)
        expected = np.array([f(x, 20, rng) for x, rng in zip(xs, theirs)])
        assert_same(batched(xs, 20, mine), expected)
        assert_same(mine, theirs)
        sources.add(str(tp.source(batched)))
    assert len(sources) == 1
    with pytest.raises(ValueError, match="one batch size"):
        batched(np.ones(2), 20, streams(3))
    with pytest.raises(ValueError, match="holds a float"):
        batched(np.ones(2), 20, [*streams(1), 1.0])


def test_the_examples_draw_natively():
    agree_natively(tp.vmap(chain, (0, None, 0)), np.zeros(5), 30, streams(5))


@either_way
@pytest.mark.parametrize("f", [chain, straight])
def test_a_gradient_of_examples_that_draw(f, compile):
    def total(x, rngs):
        return np.sum(tp.vmap(f, (None, None, 0))(x, 10, rngs))

    mine, theirs = streams(4), streams(4)
    slopes = [f(0.3 + 1e-30j, 10, rng).imag * 1e30 for rng in theirs]
    assert compile(tp.grad(total))(0.3, mine) == pytest.approx(sum(slopes))
    assert_same(mine, theirs)
    each = compile(tp.vmap(tp.grad(f), (None, None, 0)))(0.3, 10, streams(4))
    assert_same(each, np.array(slopes))


@pytest.mark.parametrize(
    "listed", [lambda rng: rng.spawn(2), lambda rng: (rng, np.random.default_rng(1))]
)
def test_generators_that_the_function_makes(listed):
    def batch(xs, rng):
        return tp.vmap(straight, (0, None, 0))(xs, 0, listed(rng))

    xs = np.array([0.5, 2.0])
    expected = [straight(x, 0, rng) for x, rng in zip(xs, listed(np.random.default_rng(0)))]
    assert_same(tp.jit(batch)(xs, np.random.default_rng(0)), np.array(expected))
