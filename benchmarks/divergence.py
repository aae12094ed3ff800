"""What one example that runs 1,000 times longer costs a batch of 999 others.

The whole batch is compared with its two parts run separately, each through the same `vmap`. Padding
every example to the longest would cost up to 500 times as much. The exit status is 1 if a ratio is
over its limit.
"""

import argparse
import sys
from functools import partial

import numpy as np
from measuring import Table, best_times, empty_cache, peak_bytes

OTHERS, SHORT, LONG = 999, 10, 10_000
WIDTH = 8
LIMIT = 3


def relax(rate, duration):
    x, t = 1.0, 0.0
    while t < duration:
        x = x + 0.1 * np.sin(rate - x)
        t += 1.0
    return x


def recur(weights, sequence):
    h = np.zeros(len(weights))
    for x in sequence:
        h = np.tanh(weights @ h + x)
    return np.sum(h**2)


def slow_example(tp, rng):
    """The batched function, and a maker of its arguments for given numbers of steps."""
    return tp.vmap(relax), lambda steps: (rng.random(len(steps)), np.array(steps, float))


def long_sequence(tp, rng):
    weights = 0.2 * rng.normal(size=(WIDTH, WIDTH))

    def arguments(steps):
        return weights, tp.ragged([rng.normal(size=(n, WIDTH)) for n in steps])

    return tp.vmap(recur, (None, 0)), arguments


def prepare(tp, problem, gradient, jit):
    batched, arguments = problem(tp, np.random.default_rng(0))

    def total(first, second):
        return np.sum(batched(first, second))

    function = tp.grad(total) if gradient else batched
    function = tp.jit(function) if jit else function
    return lambda steps: partial(function, *arguments(steps))


def milliseconds(*setting):
    call_for, others = prepare(*setting), [SHORT] * OTHERS
    short, long, whole = best_times(call_for(others), call_for([LONG]), call_for([*others, LONG]))
    return 1e3 * (short + long), 1e3 * whole


def megabytes(*setting):
    """Each is the first call of its size, so that no earlier tape can be reused."""
    peaks = []
    for steps in ([SHORT] * OTHERS + [SHORT], [SHORT] * OTHERS + [LONG]):
        call_for = prepare(*setting)
        call_for([2, 3])()
        peaks.append(peak_bytes(call_for(steps)) / 1e6)
    return peaks


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    table = Table()
    settings = {
        f"{'gradient' if gradient else 'value'}{', jit' * jit}": (gradient, jit)
        for jit in (False, True)
        for gradient in (False, True)
    }
    with empty_cache():
        import transpile as tp

        # Memory comes first, while no tape has been made. The long sequence doubles the data.
        table.heading("peak MB of a ragged batch", "all short", "one long")
        for title, setting in settings.items():
            table.row(title, 2 * LIMIT, megabytes, tp, long_sequence, *setting)
        for problem in (slow_example, long_sequence):
            table.heading(f"ms with one {problem.__name__.replace('_', ' ')}", "parts", "batch")
            for title, setting in settings.items():
                table.row(title, LIMIT, milliseconds, tp, problem, *setting)
    return int(table.missed > 0)


if __name__ == "__main__":
    sys.exit(main())
