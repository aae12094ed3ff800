"""A signal stops a native loop. Each loop here would run for hours."""

import math
import signal

import numpy as np
import pytest

import transpile as tp
from transpile_runtime.native.threads import thread_count

pytest.importorskip("llvmlite")
pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")


def counted(x, n):
    for _ in range(n):
        x = math.cos(x)
    return x


def until_done(x, n):
    steps = 0.0
    while steps < n:
        x, steps = math.cos(x), steps + 1
    return x


def over_arrays(x, n):
    y = np.full(100_000, x)
    for _ in range(n):
        y = np.cos(y)
    return y[0]


def calling_numpy(x, n):
    y = np.full(5, x)
    for _ in range(n):
        y = np.sort(np.cos(y))
    return y[0]


def on_threads(x, n):
    return tp.vmap(until_done, (0, None))(np.full(5000, x), n)[0]


@pytest.mark.parametrize("error", [KeyboardInterrupt, InterruptedError])
@pytest.mark.parametrize("f", [counted, until_done, over_arrays, calling_numpy, on_threads])
def test_the_exception_of_a_handler_comes_out_and_the_kernel_works_again(f, error, monkeypatch):
    def interrupt(*_):
        raise error

    monkeypatch.setenv("TRANSPILE_NUM_THREADS", "3")
    thread_count.cache_clear()
    compiled = tp.jit(f)
    compiled(0.5, 10)
    earlier = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
    try:
        with pytest.raises(error):
            compiled(0.5, 10**13)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, earlier)
        thread_count.cache_clear()
    assert compiled(0.5, 10) == pytest.approx(counted(0.5, 10))
