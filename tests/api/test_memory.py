"""`memory=`: the same results within a bound, with effects that happen once."""

import functools
import logging
import pickle
import random
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import transpile as tp
import transpile_runtime as rt
from support.large import PLENTY, peak_bytes, suggested_memory, tight_schedules

SPEED = np.linspace(0.1, 0.2, 1000)  # a state has 8 kB
STEPS = 300  # so a tape has a few MB
slow = functools.partial(pytest.param, marks=pytest.mark.slow)


def as_bytes(memory):
    return tp.grad(np.sin, memory=memory)._transform.memory.bytes


def step(u, speed):
    return u + speed * np.sin(np.roll(u, 1) - u)


def counted(speed, steps):
    u = np.cos(40 * speed)
    for _ in range(steps):
        u = step(u, speed)
    return np.sum(u**2)


def in_place(speed, steps):
    u, old, trace = np.cos(40 * speed), np.zeros(len(speed)), []
    for t in range(steps, 0, -1):
        old[1:-1] = u[1:-1] + speed[1:-1] * np.sin(u[2:] - old[1:-1])
        u, old = old, u
        trace.append(u[3] * t)
    return np.sum(np.array(trace) ** 2)


def padded(speed, steps):
    u = np.cos(40 * speed)
    for _ in range(steps):
        u = u + speed * np.concatenate([[0.0], np.sin(u[2:] - u[1:-1]), [0.0]])
    return np.sum(u**2)


def until(speed, steps):
    u, time = np.cos(40 * speed), 0.0
    while time < steps:
        u = step(u, speed)
        time += 1 + np.mean(u) ** 2
    return np.sum(u**2)


def nested(speed, steps):
    total = 0.0
    for shot in range(len(speed) // 500):
        u = np.cos((40 + shot) * speed)
        for _ in range(steps // 2):
            u = step(u, speed)
        total += np.sum(u**2)
    return total


def nested_until(speed, steps):
    total = 0.0
    for shot in range(len(speed) // 500):
        total += until(speed * (1 + 0.1 * shot), steps // (shot + 1))
    return total


def in_turn(speed, steps):
    first = counted(speed, steps)
    return first * until(speed, steps // 3) if steps > 5 else first


def recurrent(speed, steps):
    weights, h = np.outer(speed[:40], speed[-40:]), speed[:40]
    for _ in range(10 * steps):
        h = np.tanh(weights @ h + 0.3 * h)
    return np.sum(h)


def numbers(speed, steps):
    x = speed[0]
    for _ in range(150 * steps):
        x = np.sin(x) + 0.01 * speed[1]
    return x


def noisy(speed, steps):
    rng, u = np.random.default_rng(5), np.cos(40 * speed)
    for _ in range(steps):
        u = step(u, speed) * (1 + 0.01 * rng.standard_normal(len(u)))
    return np.sum(u**2)


def recorded(speed, steps):
    u, traces = np.cos(40 * speed), []
    for _ in range(steps):
        u = step(u, speed)
        traces.append(u[:3])
    return np.sum(np.array(traces) ** 2)


PROGRAMS = [in_place, until, nested, recorded]
PROGRAMS += map(slow, (counted, noisy, padded, nested_until, in_turn, recurrent, numbers))


@pytest.mark.parametrize("f", PROGRAMS)
def test_a_gradient_stays_within_its_bound(f):
    plain, bounded = tp.grad(f), tp.grad(f, memory="600kB")
    assert_allclose(bounded(SPEED, STEPS), plain(SPEED, STEPS), rtol=1e-12)
    assert peak_bytes(bounded, SPEED, STEPS) < 600e3 < peak_bytes(plain, SPEED, STEPS) / 2


@pytest.mark.parametrize("f", [counted, *map(slow, (in_place, until, nested, in_turn, noisy))])
def test_the_error_says_what_would_do(f):
    memory = suggested_memory(lambda memory: tp.grad(f, memory=memory), SPEED, 100)
    bounded = tp.grad(f, memory=memory)
    assert_allclose(bounded(SPEED, 100), tp.grad(f)(SPEED, 100), rtol=1e-12)
    assert peak_bytes(bounded, SPEED, 100) < as_bytes(memory) + SPEED.nbytes < 600e3


@pytest.mark.parametrize("part", [np.s_[3], np.s_[:, :2], np.s_[::20], np.s_[-2:, None]], ids=str)
def test_a_tape_holds_a_part_without_the_rest_of_its_array(part):
    def listening(start, steps):
        u, total = start, 0.0
        for _ in range(steps):
            u = np.roll(u, 1, axis=0)
            total += np.sum(u[part].T ** 2)
        return total

    start, gradient = np.outer(SPEED[:100], SPEED[:100]), tp.grad(listening)
    seen = np.zeros(start.shape)
    seen[part] = 1
    visits = sum(np.roll(seen, -k, axis=0) for k in range(1, 151))
    assert_allclose(gradient(start, 150), 2 * visits * start, rtol=1e-12)
    assert peak_bytes(gradient, start, 150) < 20 * start.nbytes


def steps_run(schedule):
    """How often a step runs forward, and the most checkpoints held, by a model of the code."""
    steps, length, slots, _ = schedule
    stack, start, end, runs, most = [], 0, steps, 0, 0
    while True:
        while end - start > length:
            stop = rt.next_checkpoint(start, end, length, slots - len(stack))
            assert start < stop < end
            stack.append(start)
            runs, start, most = runs + stop - start, stop, max(most, len(stack))
        runs += end - start
        if not stack:
            return runs, most
        start, end = stack.pop(), start


@functools.cache
def fewest_advances(steps, slots):
    """By trying every place for the first checkpoint."""
    if steps == 1 or slots == 1:
        return steps * (steps - 1) // 2
    return min(
        k + fewest_advances(k, slots) + fewest_advances(steps - k, slots - 1)
        for k in range(1, steps)
    )


@pytest.mark.parametrize("slots", [1, 2, 3, 5, 9])
def test_no_schedule_recomputes_less(slots):
    for steps in range(1, 60):
        runs, held = steps_run((steps, 1, slots, False))
        assert runs == steps + fewest_advances(steps, slots)
        assert held <= slots


def test_more_memory_never_costs_much_more():
    loop, costs = rt.Needs(steps=10_000, state=640_000, tape=320_000), []
    for budget in (rt.least_memory(loop), 10**7, 3 * 10**7, 10**8, 10**9, 32 * 10**8):
        spare, *schedule = rt.plan_loops(budget, loop)
        runs, held = steps_run(schedule)
        assert spare >= 0 and held * loop.state + schedule[1] * loop.tape <= budget
        costs.append(runs / loop.steps)
    assert costs == sorted(costs, reverse=True)
    assert costs[3] < 2 and costs[-1] == 1


def field(speed, steps):
    u = np.cos(40 * speed)
    for _ in range(steps):
        u = step(u, speed)
    return u[:3] * u[5:8]


def of_few(p, steps):
    return field(SPEED * p[0] + 0.01 * p[1] * p[2], steps)


def energy(p, steps):
    return np.sum(of_few(p, steps) ** 2)


def mean_energy(p, scales):
    return np.mean(tp.vmap(lambda scale: energy(scale * p, 3))(scales))


FEW = np.array([1.0, 0.5, 0.2])
OTHERS = {
    "hvp": lambda **memory: functools.partial(tp.hvp(counted, **memory), SPEED, SPEED, STEPS),
    "vjp": lambda **memory: lambda: tp.vjp(field, SPEED, STEPS, **memory)[1](FEW)[0],
    "jacrev": lambda **memory: functools.partial(tp.jacrev(field, **memory), SPEED, STEPS),
    "jacobian": lambda **memory: functools.partial(tp.jacobian(field, **memory), SPEED, STEPS),
    "jacfwd": lambda **memory: functools.partial(tp.jacfwd(field, **memory), SPEED[:500], 3),
    "hessian": lambda **memory: functools.partial(tp.hessian(energy, **memory), FEW, STEPS),
    "vmap": lambda **memory: functools.partial(
        tp.vmap(counted, (0, None), **memory), np.tile(SPEED, (200, 1)), 2
    ),
    "grad_vmap": lambda **memory: functools.partial(
        tp.grad(mean_energy, **memory), FEW, np.linspace(1, 2, 100)
    ),
    "vmap_grad": lambda **memory: functools.partial(
        tp.vmap(tp.grad(energy), (0, None), **memory), np.tile(FEW, (30, 1)), 20
    ),
}


@pytest.mark.parametrize("name", [n if n in ("jacfwd", "vmap") else slow(n) for n in OTHERS])
def test_the_other_transforms_stay_within_their_bounds(name):
    plain, bounded = OTHERS[name](), OTHERS[name](memory=2_000_000)
    assert_allclose(bounded(), plain(), rtol=1e-10, atol=1e-14, strict=True)
    assert peak_bytes(bounded) < 2e6 < peak_bytes(plain)
    memory = suggested_memory(lambda memory: OTHERS[name](memory=memory))
    assert as_bytes(memory) < 2.5e6


@pytest.mark.slow
def test_a_pullback_can_be_called_again():
    with tight_schedules():
        _, pullback = tp.vjp(field, SPEED, 9, memory=PLENTY)
        expected = tp.vjp(field, SPEED, 9)[1]
        for cotangent in (FEW, FEW[::-1]):
            assert_allclose(pullback(cotangent)[0], expected(cotangent)[0])


@pytest.mark.parametrize("steps", [0, 1, 2, 3, 7])
@pytest.mark.parametrize("f", [in_place, slow(nested_until)])
def test_loops_of_few_steps_or_none(f, steps):
    with tight_schedules():
        assert_allclose(tp.grad(f, memory=PLENTY)(SPEED, steps), tp.grad(f)(SPEED, steps))


@pytest.mark.slow
def test_bounded_gradients_nest():
    def outer(p):
        return np.sum(tp.grad(energy, memory=PLENTY)(p, 7) ** 2)

    def plain(p):
        return np.sum(tp.grad(energy)(p, 7) ** 2)

    batch = np.array([FEW, 1.1 * FEW])
    with tight_schedules():
        assert_allclose(tp.grad(outer, memory=PLENTY)(FEW), tp.grad(plain)(FEW))
        assert_allclose(tp.vmap(outer)(batch), [plain(p) for p in batch])


def test_a_discarded_infinite_slope_stays_out():
    def f(x, steps):
        y = np.sqrt(x)
        for _ in range(steps):
            y = np.where(x > 0, y * y, 1.0)
        return np.sum(y)

    with tight_schedules(), np.errstate(all="ignore"):
        assert_allclose(tp.grad(f, memory=PLENTY)(np.array([0.0, 1.0]), 5), [0, 16])


class Sensor:
    """Its readings change at each call, and it has no source that could be read."""

    def __init__(self):
        self.read = iter(np.linspace(1, 2, 1000).tolist()).__next__


def eventful(x, steps, rng, python_rng, sensor, log):
    for t in range(steps):
        x = np.sin(x * rng.normal(size=3)) + np.random.rand() * python_rng.random()
        if t % 2:
            logging.getLogger("model").warning("step %d", t)
            x = x * float(sensor.read())
        print(t)
        log.append(t)
    return np.sum(x * rng.random(3))


def eventful_until(x, steps, *rest):
    while np.sum(x) < 2.5 * steps:
        x = x + 1 + 0.1 * np.sin(eventful(x, 2, *rest))
    return np.sum(x**2)


EVENTFUL = {
    "grad": lambda f: tp.grad(f, memory=PLENTY),
    "checkpoint": lambda f: tp.grad(tp.checkpoint(f)),
    "jacfwd": tp.jacfwd,
    "jacfwd_bounded": lambda f: tp.jacfwd(f, memory=PLENTY),
    "jacrev_bounded": lambda f: tp.jacrev(f, memory=PLENTY),
    "sparse": lambda f: lambda *args: tp.jacobian(f, sparse=True)(*args).toarray()[0],
}


@pytest.mark.parametrize("f", [eventful, slow(eventful_until)])
@pytest.mark.parametrize("name", [n if n in ("grad", "jacfwd") else slow(n) for n in EVENTFUL])
def test_effects_happen_once_and_in_order(name, f, capsys, caplog):
    def run(g):
        np.random.seed(1)
        caplog.clear()
        rng, python_rng, sensor, log = np.random.default_rng(2), random.Random(3), Sensor(), []
        with tight_schedules():
            result = g(FEW, 7, rng, python_rng, sensor, log)
        after = rng.random(), python_rng.random(), np.random.rand(), sensor.read()
        return result, (after, log, capsys.readouterr().out, caplog.messages)

    got, seen = run(EVENTFUL[name](f))
    assert seen == run(f)[1]
    assert_allclose(got, run(tp.grad(f))[0])


def walk(x, steps, rng, other):
    x = x + rng.normal(size=3)
    for t in range(steps):
        for _ in range(t % 3 + 4):
            x = np.sin(x * rng.normal(size=3)) + other.normal()
        print(t)
    return np.sum(x * rng.normal(size=3))


def walk_alone(x, steps, rng):
    return walk(x, steps, rng, rng)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*EVENTFUL, "jit"])
@pytest.mark.parametrize("f", [walk, walk_alone])
def test_draws_from_one_generator_under_one_name_or_two(name, f, capsys):
    def run(g):
        rng = np.random.default_rng(0)
        with tight_schedules(nested=name == "grad"):
            result = g(FEW, 7, rng, rng) if f is walk else g(FEW, 7, rng)
        return result, (rng.random(), capsys.readouterr().out)

    got, seen = run(tp.jit(tp.grad(f, memory=PLENTY)) if name == "jit" else EVENTFUL[name](f))
    assert seen == run(f)[1]
    assert_allclose(got, run(tp.grad(f))[0])


def test_effects_do_not_switch_a_checkpoint_off(capsys):
    def stage(u, speed, rng):
        print("stage")
        for _ in range(20):
            u = step(u, speed) * (1 + 0.01 * rng.normal(size=len(u)))
        return u

    def f(speed, run):
        u, rng = np.cos(40 * speed), np.random.default_rng(0)
        for _ in range(10):
            u = run(u, speed, rng)
        return np.sum(u**2)

    g, saving = tp.grad(f), tp.checkpoint(stage)
    assert_allclose(g(SPEED, saving), g(SPEED, stage))
    assert capsys.readouterr().out == "stage\n" * 20
    assert peak_bytes(g, SPEED, saving) < peak_bytes(g, SPEED, stage) / 5


def test_checks_still_raise():
    def f(x):
        count = 0
        while np.sum(x) > -1:  # for ever
            x, count = np.sin(x) ** 2, count + 1
            if count > 50:
                raise RuntimeError("no convergence")
        return np.sum(x)

    with pytest.raises(RuntimeError, match="no convergence"):
        tp.grad(f, memory="1MB")(FEW)


def settle(x):
    u, time = x * SPEED, 0.0
    while time < x:
        u, time = step(u, SPEED), time + 1 + np.mean(u) ** 2
    return np.sum(u)


def correlations(row):
    return np.sum(np.outer(row, row) ** 2), np.cumsum(row)


@pytest.mark.slow
def test_blocks_fit_the_largest_example():
    rows = tp.ragged([np.linspace(0, 1, n) for n in (*[3] * 20, *[120] * 40)])
    g = tp.vmap(correlations, memory="2MB")
    totals, sums = g(rows)
    assert_allclose(totals, [correlations(row)[0] for row in rows])
    assert_allclose(np.concatenate(list(sums)), np.concatenate([*map(np.cumsum, rows)]))
    assert peak_bytes(g, rows) < 2e6

    limits, g = np.linspace(1, 30, 40), tp.vmap(tp.grad(settle), memory="3MB")
    assert_allclose(g(limits), [tp.grad(settle)(x) for x in limits])
    assert peak_bytes(g, limits) < 3e6


def test_blocks_with_draws_and_writes():
    def f(row, rng):
        row *= 2
        return np.mean(row[0] + rng.normal(size=5000))

    rows, rng = np.ones((60, 2)), np.random.default_rng(0)
    g = tp.vmap(f, (0, None), memory="500kB")
    assert len(set(g(rows, rng))) == 60 and np.all(rows == 2)
    assert peak_bytes(g, rows, rng) < 500e3
    assert g(rows[:0], rng).shape == (0,)


def test_blocks_keep_axes_and_empty_batches():
    axes = {"y": 1, "w": None}
    g = tp.vmap(lambda x, w: {"y": w @ x, "w": w}, (1, None), out_axes=axes, memory=2000)
    w = np.arange(6.0).reshape(2, 3)
    for size in (0, 1, 57):
        x = np.arange(3.0 * size).reshape(3, size)
        assert_allclose(g(x, w)["y"], w @ x, strict=True)
        assert_allclose(g(x, w)["w"], w)


@pytest.mark.parametrize(
    ("memory", "count"),
    [(500, 500), (1e6, 10**6), ("1.5 GB", 15 * 10**8), ("2KiB", 2048), ("64m", 64 * 10**6)],
)
def test_ways_to_write_a_bound(memory, count):
    assert as_bytes(memory) == count


@pytest.mark.parametrize(
    ("memory", "error"),
    [("lots", ValueError), ("-1MB", ValueError), (0, ValueError), (np.nan, ValueError)]
    + [(True, TypeError), ([1], TypeError)],
)
def test_bad_bounds(memory, error):
    for transform in (tp.grad, tp.hessian, tp.vmap):
        with pytest.raises(error, match="memory must be"):
            transform(np.sin, memory=memory)


def test_a_bound_pickles():
    g = pickle.loads(pickle.dumps(tp.grad(counted, memory=1)))
    with pytest.raises(MemoryError):
        g(SPEED, 3)


@pytest.mark.slow
@pytest.mark.parametrize("memory", [700_000, 2_200_000])
@pytest.mark.parametrize("f", [counted, in_place, until, nested, noisy, numbers])
def test_under_jit(f, memory):
    pytest.importorskip("llvmlite")
    bounded = tp.jit(tp.grad(f, memory=memory))
    with tight_schedules():
        bounded(SPEED[:20], 9)  # compiles every kernel for any length, with only small buffers
    assert peak_bytes(bounded, SPEED, STEPS) < memory
    assert_allclose(bounded(SPEED, STEPS), tp.grad(f)(SPEED, STEPS), rtol=1e-9)


def test_rounded_sizes_need_not_broadcast():
    pytest.importorskip("llvmlite")

    def inner_points(speed, steps, size):
        u = np.ones(size)
        for _ in range(steps):
            u[1:-1] += speed[1:-1] * np.sin(u[2:] - 2 * u[1:-1])
        return u.sum()

    bounded, args = tp.jit(tp.grad(inner_points, memory="1MB")), (SPEED, 9, len(SPEED))
    assert "runs in Python" not in explained(bounded, *args)
    assert_allclose(bounded(*args), tp.grad(inner_points)(*args), rtol=1e-9)


def explained(g, *args):
    return " ".join(str(tp.explain(g, *args)).split())


def test_explain_gives_the_bytes_of_each_line(capsys):
    def f(x, steps):
        for _ in range(steps):
            print("not by explain")
            half = x[: len(x) // 2] * x[0]
            x = x + np.sum(half**2)
        while x[0] < 1e9:
            x = x * x
        return np.sum(x)

    g = tp.grad(f)
    assert "`half`: 1.2MB, in 300 steps of 4kB" in explained(g, SPEED, 300)
    assert "`half`: 280B, in 7 steps of 40B" in explained(g, SPEED[:10], 7)
    assert "`x`: 8kB at each step" in explained(g, SPEED, 300)
    assert "`half`" in explained(g) and not capsys.readouterr().out


def test_explain_gives_the_schedule():
    assert "checkpoints" in explained(tp.grad(counted, memory="600kB"), SPEED, STEPS)
    assert "checkpoints" not in explained(tp.grad(counted, memory="600kB"), SPEED, 10)
    assert "checkpoints" not in explained(tp.grad(counted, memory=1), SPEED, 10)


def stated_bytes(g, *args):
    return re.search(r"backward pass \((at least )?([\d,]+) bytes", tp.explain(g, *args)).groups()


def test_explain_counts_the_tapes_of_tangents():
    def f(speed):
        return counted(speed, STEPS)

    product = tp.hvp(f)
    product(SPEED, SPEED)
    bound, stated = stated_bytes(product, SPEED, SPEED)
    assert not bound
    assert 0.9 < int(stated.replace(",", "")) / peak_bytes(product, SPEED, SPEED) <= 1


def test_explain_gives_no_total_for_a_loop_of_unknown_length():
    assert stated_bytes(tp.grad(until), SPEED, STEPS)[0] == "at least "


def test_explain_counts_each_call_of_a_helper():
    def twice(speed):
        u = speed
        for _ in range(STEPS):
            u = step(step(u, speed), speed)
        return np.sum(u)

    gradient = tp.grad(twice)
    gradient(SPEED)
    stated = int(stated_bytes(gradient, SPEED)[1].replace(",", ""))
    assert 0.9 < stated / peak_bytes(gradient, SPEED) <= 1
