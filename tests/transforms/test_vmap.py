"""Axes, trees, single operations and bad input."""

import collections
import dataclasses
import itertools

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_array_equal

import transpile as tp
from support.batching import check, looped

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2, 3, 4)), RNG.normal(size=(3, 4))


def ufuncs(module):
    found = (f for f in vars(module).values() if isinstance(f, np.ufunc) and f.signature is None)
    return list(dict.fromkeys(found))


def sample(code, shape):
    values = np.random.default_rng(len(shape)).uniform(0.1, 0.9, shape)
    return (values if np.dtype(code).kind in "fc" else np.floor(4 * values)).astype(code)


def check_ufunc(ufunc, codes, shapes, axes, size=2):
    args = [
        sample(code, shape if axis is None else (*shape[:axis], size, *shape[axis:]))
        for code, shape, axis in zip(codes, shapes, axes)
    ]
    with np.errstate(all="ignore"):
        got = tp.tree.leaves(tp.vmap(ufunc, axes)(*args))
        one = tp.tree.leaves(ufunc(*map(sample, codes, shapes)))
        want = [np.array(rows) for rows in zip(*looped(ufunc, axes, *args))]
    for a, b in zip(got, want or [np.array([x])[:0] for x in one], strict=True):
        eps = np.finfo(b.dtype).eps if b.dtype.kind in "fc" else 0
        np.testing.assert_allclose(a, b, rtol=4 * eps, strict=True)


def signatures(ufunc):
    found = [t.split("->")[0] for t in ufunc.types if not set(t) & set("OmMgGqQ")]
    return sorted(dict.fromkeys(found), key=lambda codes: -codes.count("d"))


@pytest.mark.parametrize("ufunc", ufuncs(np), ids=lambda f: f.__name__)
def test_numpy_ufunc(ufunc):
    for codes in signatures(ufunc)[:1]:
        check_ufunc(ufunc, codes, [(3,), (2, 3)], (1, None)[: ufunc.nin])


@pytest.mark.slow
@pytest.mark.parametrize("ufunc", ufuncs(np) + ufuncs(scipy.special), ids=lambda f: f.__name__)
def test_every_dtype_and_an_empty_batch(ufunc):
    shapes, axes = [(3, 1), *[(2,)] * 9][: ufunc.nin], (1, None, *[0] * 9)[: ufunc.nin]
    for codes in signatures(ufunc):
        check_ufunc(ufunc, codes, shapes, axes)
        check_ufunc(ufunc, codes, shapes, axes, size=0)


@pytest.mark.parametrize(
    "shapes",
    [[(3,), (3,)], [(3, 4), (3, 1)], [(1, 4), (3, 1)], [(2, 3, 4), (2, 1, 4)], [(), (3, 4)]],
)
def test_every_placing_of_the_batch(shapes):
    for axes in itertools.product(*([None, *range(len(shape) + 1)] for shape in shapes)):
        if axes != (None, None):
            check_ufunc(np.subtract, "df", shapes, axes)
            check_ufunc(np.subtract, "df", shapes, axes, size=0)


INDICES = [
    lambda a, i: a[i],
    lambda a, i: a[:, i],
    lambda a, i: a[None, i, ..., -1],
    lambda a, i: a[[0, 1], :, [2, 1]],
    lambda a, i: a[i, :, np.array([[0], [i]])],
    lambda a, i: a[:, np.array([True, False, True]), i],
    lambda a, i: a[::-1, np.array([i, 1, i]), 1:],
    lambda a, i: a[i:, :, 2],
    lambda a, i: a[i, 1 : i + 2],
    lambda a, i: a[1, np.arange(i + 1)],
    lambda a, i: a[a[:, :, 0] > i - 0.5, 1:],
]


@pytest.mark.parametrize("pick", INDICES)
@pytest.mark.parametrize("axes", [(0, 0), (None, 0)])
def test_indexing_and_its_adjoint(pick, axes):
    a, i = RNG.normal(size=(3, 2, 3, 4)), np.array([1, 0, 1])
    slope = tp.grad(lambda a, i: np.sum(pick(a, i) ** 2))
    check(lambda a, i: (pick(a, i), slope(a, i)), a if axes[0] == 0 else a[0], i, in_axes=axes)


def test_writes():
    def f(a, i, row):
        b = a.copy()
        b[i] = row
        b[[0, 1], [i, 0]] += 1
        b[b > 1] = 0.5
        b[i:, 0] = row[0]
        np.add.at(b, ([0, 0], i), 2)
        return b

    for axes in itertools.product([0, None], repeat=3):
        if any(axis == 0 for axis in axes):
            args = [x if axis == 0 else x[0] for x, axis in zip((X, np.array([2, 0]), Y[:2]), axes)]
            check(f, *args, in_axes=axes)


def test_adding_shared_values_at_mapped_places():
    got = tp.vmap(np.bincount, (0, None))(np.array([[0, 1, 1], [2, 2, 0]]), np.array([1.0, 2, 3]))
    assert [row.tolist() for row in got] == [[1, 5], [3, 0, 3]]


def test_an_empty_list_keeps_the_batch_axis():
    assert tp.vmap(lambda v: np.array([x * x for x in v]))(np.zeros((3, 0))).shape == (3, 0)


def test_axes_follow_trees():
    def f(pair, scale, *, shift):
        return {"sum": pair["a"] + pair["b"][0] + shift, "scale": scale}

    axes = {"a": -1, "b": [None]}, None
    g = tp.vmap(f, axes, out_axes={"sum": 1, "scale": None})
    got = g({"a": Y, "b": [Y[:, 0]]}, 2.0, shift=Y[0])
    assert_array_equal(got["sum"], Y + Y[:, :1] + Y[0])
    assert got["scale"] == 2.0


def test_axes_in_records():
    @dataclasses.dataclass
    class Pair:
        a: object
        b: object

    Point = collections.namedtuple("Point", "u v")
    g = tp.vmap(lambda pair, point: pair.a * pair.b + point.u - point.v, (Pair(0, None), (None, 1)))
    assert_array_equal(g(Pair(Y, 2.0), Point(3.0, Y.T)), Y * 2.0 + 3.0 - Y)


def test_sizes_from_library_calls():
    check(lambda x: np.unique(np.round(x)), Y, loops=True)
    check(lambda x: np.nonzero(x > 0), X)
    check(lambda x: x @ x, tp.ragged([np.arange(n, dtype=np.int8) for n in (100, 0, 2)]))


def test_nested():
    outer = tp.vmap(tp.vmap(np.dot, (None, 0)), (0, None), out_axes=-1)
    np.testing.assert_allclose(outer(X[0], Y), Y @ X[0].T)


def test_a_shared_result_is_repeated():
    got = tp.vmap(lambda x, y: (y, 1), (0, None))(X, Y)
    assert_array_equal(got[0], [Y, Y])
    assert got[1].tolist() == [1, 1] and got[0].flags.writeable
    assert tp.vmap(lambda: 2.0, axis_size=3)().tolist() == [2, 2, 2]


def test_a_write_to_a_mapped_argument_reaches_the_caller():
    def f(column):
        column -= column[0]

    given = Y.copy()
    tp.vmap(f, 1)(given)
    assert_array_equal(given, Y - Y[0])
    with pytest.raises(tp.TranspileError, match="shared"):
        tp.vmap(lambda x, y: f(y), (0, None))(X, given)


def test_a_written_argument_may_not_have_another_name():
    def f(a, b):
        a[0] = 5.0
        return b[0]

    with pytest.raises(tp.TranspileError, match="`a`, which shares memory with `b`"):
        tp.grad(lambda y: np.sum(tp.vmap(f)(*[2 * y] * 2)))(Y)
    with pytest.raises(tp.TranspileError, match="shares memory"):
        tp.vmap(f, (0, None))(*[Y.copy()] * 2)


def add(x, y):
    return x + y


@pytest.mark.parametrize(
    ("options", "args", "message"),
    [
        ({}, (X, Y), r"`x`.*\(2, 3, 4\).*`y`.*\(3, 4\)"),
        ({"axis_size": 5}, (X, X), r"axis_size.*5.*`x`.*\(2, 3, 4\)"),
        ({"in_axes": (0, 2)}, (X, Y), r"`y`.*axis 2.*\(3, 4\)"),
        ({}, (X, 1.0), r"`y`.*axis 0.*\(\)"),
        ({"in_axes": (0,)}, (X, Y), "in_axes has 1 .* 2 "),
        ({"in_axes": (0, (0, 0))}, (X, Y), r"in_axes.*`y`"),
        ({"in_axes": None}, (X, Y), "nothing to map"),
        ({"out_axes": 3}, (X, X), "out_axes.*3"),
        ({"out_axes": None}, (X, X), "depends on the example"),
        ({"out_axes": (0, 0)}, (X, X), "out_axes"),
        ({"in_axes": 1}, (tp.ragged([[1.0]]), Y), "`x`.*Ragged"),
    ],
)
def test_bad_calls(options, args, message):
    with pytest.raises(ValueError, match=message):
        tp.vmap(add, **options)(*args)


def test_an_axis_is_an_integer():
    with pytest.raises(TypeError, match="in_axes"):
        tp.vmap(add, (0, 1.0))
