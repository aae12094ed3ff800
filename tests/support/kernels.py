"""Checking that a function runs as native code, and gives what it gives in Python."""

import ast
import copy
import os
from contextlib import contextmanager
from unittest import mock

import numpy as np

import transpile as tp
from transpile.backend.cpu import parallel, placement, short_rows
from transpile_runtime.native import calls
from transpile_runtime.native.threads import thread_count


def assert_same(got, expected, tolerance=1e-12):
    if isinstance(expected, tuple | list):
        assert type(got) is type(expected)
        for pair in zip(got, expected, strict=True):
            assert_same(*pair, tolerance)
    elif isinstance(expected, np.random.Generator):
        np.testing.assert_equal(got.bit_generator.state, expected.bit_generator.state)
    elif np.result_type(expected).kind in "fc":
        if np.finfo(np.result_type(expected)).bits == 32:
            tolerance = 1e-5
        np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance, strict=True)
    else:
        np.testing.assert_array_equal(got, expected, strict=True)


def agree(f, *args, tolerance=1e-12):
    """The results, and what becomes of the arguments."""
    mine, theirs = copy.deepcopy(args), copy.deepcopy(args)
    with np.errstate(all="ignore"):
        expected = f(*theirs)
    assert_same(tp.jit(f)(*mine), expected, tolerance)
    assert_same(mine, theirs, tolerance)


def agree_natively(f, *args, tolerance=1e-12):
    """No kernel declines or calls Python, and no loop or recursion is left outside them."""
    with mock.patch.object(calls, "quietly", side_effect=AssertionError("a kernel declined")):
        agree(f, *args, tolerance=tolerance)
    source = tp.source(tp.jit(f), *args)
    assert "nt.kernel" in source and "nt.call(" not in source and "nt.measure(" not in source
    driver = next(node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef))
    inside = [node for statement in driver.body for node in ast.walk(statement)]
    assert not any(isinstance(node, ast.For | ast.While | ast.FunctionDef) for node in inside)


@contextmanager
def smallest_loops_shared():
    """Three threads that cost nothing, so that small programs are compiled as large ones are."""
    with (
        mock.patch.dict(os.environ, TRANSPILE_NUM_THREADS="3"),
        mock.patch.multiple(placement, LAUNCH=0, TRANSFER=0),
        mock.patch.multiple(parallel, LAUNCH=1, MERGING=0),
        mock.patch.object(short_rows, "LONG", 6),
    ):
        thread_count.cache_clear()
        try:
            yield
        finally:
            thread_count.cache_clear()


def complex_step(f, x, *rest):
    """The gradient of an analytic function in its first argument."""
    x = np.asarray(x, float)
    steps = 1e-30j * np.eye(x.size).reshape(x.size, *x.shape)
    return np.array([f(x + step, *rest).imag * 1e30 for step in steps]).reshape(x.shape)
