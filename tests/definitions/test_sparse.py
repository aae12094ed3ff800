"""Sparse matrices whose entries are differentiated, against SciPy and its differences."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import eigsh, spsolve

import transpile as tp
from programs.sparse import LOAD, MATRIX, PROGRAMS, made
from support.op_table import checks
from support.op_table.rows import Row, positive

QUICK = ("triples", "filled_by_element", "graph_convolution")


def programs(*quick):
    rows = [
        pytest.param(
            Row(function, (positive(6),), edges=False),
            id=name,
            marks=() if name in quick else pytest.mark.slow,
        )
        for name, function in PROGRAMS.items()
    ]
    return pytest.mark.parametrize("row", rows)


@programs(*QUICK)
def test_first_order(row):
    checks.check_first_order(row)


@programs()
def test_second_order(row):
    checks.check_second_order(row)


@programs("triples")
def test_batching(row):
    (examples,) = checks.samples(row, float, 3)
    for function in (row.function, checks.gradient_of(row, examples[0])):
        looped = [checks.leaves(function(*example)) for example in examples]
        found = checks.leaves(tp.vmap(function)(np.concatenate(examples)))
        for k, example in enumerate(looped):
            checks.assert_same([leaf[k] for leaf in found], example, 1e-9)


@programs()
def test_constants_run_as_written(row):
    x = np.linspace(0.6, 2.0, 6)
    found = tp.jvp(lambda s, x: (s, row.function(x)), (1.0, x), (1.0, None))[0][1]
    checks.assert_same(found, row.function(x), 1e-12)


def chain(k):
    K = sp.diags([-k[1:], k + np.append(k[1:], 0), -k[1:]], [-1, 0, 1], format="csr")
    free = np.arange(len(k))
    return spsolve((K @ sp.eye(len(k)))[np.ix_(free, free)], 1.0 * (free == len(k) - 1))[-1]


def test_memory_follows_the_entries():
    k, gradient = np.linspace(1, 2, 20_000), tp.grad(chain)
    gradient(k[:3])
    tracemalloc.start()
    found = gradient(k)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(found, -1 / k**2, rtol=1e-6)  # springs in series
    assert peak < 50e6


def writes_to_a_global(x):
    MATRIX[0, 0] = x[0]
    return np.sum(MATRIX @ LOAD)


def writes_to_its_data(x):
    MATRIX.data[:6] = x
    return np.sum(MATRIX @ LOAD)


def assigns_its_indices(x):
    A = made(x)
    A.indices = np.zeros(5, np.int32)
    return np.sum(A @ LOAD)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.sum((made(x) != 0) * x[:4]),
        writes_to_a_global,
        writes_to_its_data,
        lambda x: eigsh(made(x), 1)[0][0],
        lambda x: np.sum((made(x) + MATRIX).data),
        lambda x: np.sum(np.sqrt(made(x).todense()) * LOAD[:, None]),
    ],
)
def test_what_is_not_handled_is_refused(function):
    with pytest.raises(tp.TranspileError, match="test_sparse.py"):
        tp.grad(function)(np.ones(6))


def test_an_assigned_attribute_is_not_lost():
    with pytest.raises(tp.TranspileError):
        tp.grad(assigns_its_indices)(np.ones(6))


def values_written_later(x):
    values = np.arange(1.0, 4.0)
    matrix = sp.csr_array((values, [0, 1, 2], [0, 1, 2, 3]))
    values[0] = 9
    return np.sum(matrix @ x)


def varying_values_written_later(x):
    values = 1 * x
    matrix = sp.coo_array((values, ([0, 1, 1], [0, 1, 2])), (3, 3))
    for k in range(len(x)):
        values[k] *= np.sum(matrix @ x)
    return np.sum(matrix.T @ x)


def matrix_written_later(x):
    values = np.arange(1.0, 4.0)
    matrix = sp.csr_array((values, [0, 1, 2], [0, 1, 2, 3]))
    matrix.data[1] = 7
    matrix *= 2
    return values @ x + np.sum(matrix @ x)


def converted_before_the_write(x):
    values = np.arange(1.0, 4.0)
    matrix = sp.coo_array((values, ([0, 1, 2], [0, 1, 2]))).tocsr()
    values[0] = 9
    return values @ x + np.sum(matrix @ x)


@pytest.mark.parametrize(
    "f",
    [
        values_written_later,
        varying_values_written_later,
        matrix_written_later,
        converted_before_the_write,
    ],
)
def test_a_matrix_shares_the_values_that_it_was_built_from(f):
    x = np.array([0.3, 0.5, 0.2])
    np.testing.assert_allclose(tp.jit(f)(x), f(x), rtol=1e-12)
    slopes = [(f(x + h) - f(x - h)) / 2e-6 for h in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(tp.grad(f)(x), slopes, rtol=1e-7)
