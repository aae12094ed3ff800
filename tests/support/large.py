"""What the tests of `sparse=` and `memory=` share."""

import contextlib
import re
import tracemalloc
from unittest import mock

import pytest

import transpile_runtime as rt

PLENTY = "1TB"


def peak_bytes(function, *args):
    """The most that a call holds at once. An earlier call has generated its code."""
    tracemalloc.start()
    try:
        function(*args)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def suggested_memory(transform, *args):
    """What `transform(memory)` says would do, after it has been given too little."""
    with pytest.raises(MemoryError) as raised:
        transform(1)(*args)
    return re.search(r'memory="(.+)"', str(raised.value))[1]


@contextlib.contextmanager
def tight_schedules(length=2, slots=2, nested=True):
    """Have every bounded loop keep checkpoints, however little it stores."""

    def schedules(loops):
        for loop in loops:
            inside = nested and bool(loop.inner)
            yield from (loop.steps, 1 if inside else length, slots, inside)
            yield from schedules(loop.inner)

    with mock.patch.object(rt, "plan_loops", lambda budget, *loops: (0, *schedules(loops))):
        yield
