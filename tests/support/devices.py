"""Running checks that are written for NumPy on device arrays: CuPy's, or the double's."""

import contextlib
import importlib.util
import shutil
import types

import numpy as np
import pytest

import transpile as tp
from support import device_double
from transpile import structure
from transpile.api.transformed import Transformed

DEVICES = ["double", pytest.param("cuda", marks=pytest.mark.gpu)]


@contextlib.contextmanager
def device(kind):
    """`cupy`: the "double", the real one for "cuda", or one that is just "installed". Or a skip."""
    if importlib.util.find_spec("cupy") is None:
        pytest.skip("CuPy is not installed; install the extra `cuda12` or `cuda13`")
    if kind == "double":
        if shutil.which("g++") is None:
            pytest.skip("the double needs g++ to run kernels")
        with device_double.installed() as cupy:
            yield cupy
        return
    import cupy

    if kind == "cuda" and not cupy.cuda.is_available():
        pytest.skip("there is no CUDA device")
    yield cupy


def moved(tree, move, seen=None):
    """The tree with `move(leaf)` for each leaf. Arrays that are one object stay so."""
    seen = {} if seen is None else seen
    level = None if isinstance(tree, tp.Ragged) else structure.children(tree)
    if level is None:
        if id(tree) not in seen:
            seen[id(tree)] = tree, move(tree)
        return seen[id(tree)][1]
    return structure.rebuild(type(tree), level[1], [moved(x, move, seen) for x in level[0]])


def to_device(cp, x):
    if isinstance(x, tp.Ragged):
        return tp.ragged([cp.asarray(row) for row in x])
    return cp.asarray(x) if isinstance(x, np.ndarray) and x.dtype.kind in "biufc" else x


def through_device(cp, function):
    """`function` with NumPy arrays copied to the device on the way in, and back on the way out."""

    def call(*args, **kwargs):
        sent = {}
        args, kwargs = moved((args, kwargs), lambda x: to_device(cp, x), sent)
        copies = [(host, copy) for host, copy in sent.values() if copy is not host]

        def back(x):
            if isinstance(x, types.FunctionType):  # a pullback
                return through_device(cp, x) if copies else x
            assert not copies or not isinstance(x, np.ndarray), "a result is on the host"
            if isinstance(x, tp.Ragged) and copies:
                return tp.Ragged.packed(x.data.get(), x.lengths.get())
            return x.get()[()] if isinstance(x, cp.ndarray) else x

        result = moved(function(*args, **kwargs), back)
        for host, copy in copies:
            host, copy = (x.data if isinstance(x, tp.Ragged) else x for x in (host, copy))
            if not np.array_equal(host, copy.get(), equal_nan=True):
                host[...] = copy.get()
        return result

    return call


def send_all_calls_through(cp, monkeypatch):
    plain, inside = Transformed.__call__, []

    def call(self, /, *args, **kwargs):
        def run(*args, **kwargs):
            return plain(self, *args, **kwargs)

        inside.append(self)
        try:
            return (run if inside[1:] else through_device(cp, run))(*args, **kwargs)
        finally:
            inside.pop()

    monkeypatch.setattr(Transformed, "__call__", call)
