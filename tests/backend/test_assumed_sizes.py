"""Code takes sizes that meet to be equal. A call for which they are not still gets its answer."""

import importlib
import traceback

import numpy as np
import pytest
from numpy.testing import assert_allclose

import transpile as tp
from support.differences import gradient
from transpile import nn


def scaled(w, x, b):
    return np.sum(np.sin(x * w + b))


def recurrent(w, x, b):
    h = np.zeros(b.shape[1])
    for row in x:
        h = np.tanh(row * w[0] + h + b[0])
    return np.sum(h**2)


def sliced(w, x, b):
    return np.sum(np.sin(w[1:] * x[:-1]) + b[:2])


def paired(w, x, b):
    return sum(np.sum(np.sin(u * v)) for u, v in zip(w, x)) + np.sum(nn.softmax(b * w) ** 2)


def selected(w, x, b):
    return np.sum(np.sin(w * x[x[:, 0] > -9] + b))


SHAPES = [
    ((3, 4), (3, 4), (3, 4)),
    ((5, 2), (5, 2), (5, 2)),
    ((1, 4), (3, 4), (3, 4)),
    ((3, 1), (3, 4), (1, 4)),
    ((3, 4), (1, 1), (3, 1)),
    ((2, 4), (3, 1), (1, 1)),
    ((1, 1), (1, 1), (1, 1)),
    ((3, 0), (3, 1), (1, 1)),
    ((0, 4), (0, 4), (1, 4)),
]


@pytest.mark.parametrize("f", [scaled, recurrent, sliced, paired, selected])
def test_later_calls_may_stretch_any_axis(f, rng):
    g = tp.grad(f)
    first = [rng.normal(size=shape) for shape in SHAPES[0]]
    plain = tp.source(g, *first)
    assert "broadcast_size" not in plain
    misses = tp.cache_info().misses
    for shapes in SHAPES:
        args = [rng.normal(size=shape) for shape in shapes]
        try:
            f(*args)
        except (ValueError, IndexError):
            continue
        expected = gradient(f, *args) if args[0].size else np.zeros(shapes[0])
        assert_allclose(g(*args), expected, rtol=1e-6, atol=1e-8, strict=True)
    assert tp.cache_info().misses == misses
    assert tp.source(g, *first) == plain


def test_source_shows_the_code_that_such_a_call_runs():
    g, full, row = tp.grad(lambda w, x: np.sum(np.sin(x * w))), np.ones((3, 2)), np.ones((1, 2))
    assert "unbroadcast" not in tp.source(g, full, full)
    assert "unbroadcast" in tp.source(g, row, full)


def test_what_the_first_call_stretches_is_not_assumed():
    g, full, row = tp.grad(lambda w, x: np.sum(np.cos(x * w))), np.ones((3, 2)), np.ones((1, 2))
    assert tp.source(g, row, full) == tp.source(g, full, full)


def test_sizes_that_cannot_meet_raise_at_the_users_line():
    g = tp.grad(scaled, 2)
    g(*np.ones((3, 4)))
    with pytest.raises(ValueError, match="broadcast") as caught:
        g(np.ones(4), np.ones(5), np.ones(4))
    assert "scaled" in [frame.name for frame in traceback.extract_tb(caught.tb)]


def test_batch_sizes_are_checked_out_of_sight():
    g = tp.vmap(lambda x, y: x * y)
    assert "raise" not in tp.source(g, np.ones(3), np.ones(3))
    with pytest.raises(ValueError, match="one batch size"):
        g(np.ones(3), np.ones(1))


def test_the_users_own_check_stays():
    def f(w, x):
        if len(w) != len(x):
            raise ValueError("one weight for each")
        return np.sum(np.sin(w * x))

    assert "one weight for each" in tp.source(tp.grad(f), np.ones(3), np.ones(3))


def test_an_export_assumes_nothing(tmp_path, monkeypatch):
    full, row = np.ones((3, 2)), np.full((1, 2), 0.5)
    name = tp.export(tp.grad(scaled), tmp_path / "exported_scaled.py", full, full, full)
    monkeypatch.syspath_prepend(tmp_path)
    g = getattr(importlib.import_module("exported_scaled"), name)
    assert_allclose(g(row, full, full), gradient(scaled, row, full, full), rtol=1e-6)
