"""Streams and graphs for the double, and the record of what the host has asked of the device."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Launch(NamedTuple):
    source: str
    threads: int
    bytes: int  # of the distinct elements that it read, plus those that it wrote


@dataclass
class Activity:
    kernels: list[Launch] = field(default_factory=list)  # ours, as they ran
    operations: int = 0  # calls of CuPy's that compute or copy
    submissions: int = 0  # of our kernels and of graphs, by the host
    waits: int = 0  # for a value to reach the host

    def clear(self):
        self.__init__()


activity = Activity()


class Stream:
    def __init__(self, null=False, non_blocking=False):
        self.is_default, self.captured = null, None

    def __enter__(self):
        _streams.append(self)
        return self

    def __exit__(self, *error):
        _streams.pop()

    def is_capturing(self):
        return self.captured is not None

    def begin_capture(self):
        assert not self.is_default and not self.is_capturing()
        self.captured = []

    def end_capture(self):
        graph, self.captured = Graph(self.captured), None
        return graph

    def submit(self, work):
        activity.submissions += 1
        if self.is_capturing():
            self.captured.append(work)
        else:
            work()


class Graph:
    def __init__(self, steps):
        self.steps = steps

    def launch(self):
        refuse_in_capture("launching a graph")
        activity.submissions += 1
        for work in self.steps:
            work()


_streams = [Stream(null=True)]


def get_current_stream():
    return _streams[-1]


def refuse_in_capture(what):
    """A graph would not repeat what the host did, and may outlive memory from the pool."""
    if get_current_stream().is_capturing():
        raise RuntimeError(f"{what} while a graph is captured")


def operate():
    refuse_in_capture("a call of CuPy's")
    activity.operations += 1


def wait():
    refuse_in_capture("waiting for the device")
    activity.waits += 1
