"""Padding holds NaN throughout, so that any read of it shows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import transpile as tp

SIZES = np.array([3, 0, 5, 1])


def pad(a, *shape, fill=np.nan):
    out = np.full(shape + np.shape(a)[len(shape) :], fill)
    out[tuple(map(slice, np.shape(a)))] = a
    return out


@pytest.fixture(params=["plain", pytest.param("jit", marks=pytest.mark.slow)])
def run(request):
    """What goes around the outermost transform."""
    if request.param == "plain":
        return lambda f: f
    pytest.importorskip("llvmlite")
    return tp.jit


def softmax(x):
    e = np.exp(x - np.max(x, axis=0, initial=-np.inf))
    return e / e.sum(axis=0)


def scanned(x):
    return tp.scan(lambda h, row: (np.tanh(h + row), h * row), np.ones(2), x)[1]


def recurrent(x):
    h = np.zeros(2)
    for row in x:
        h = np.tanh(h[::-1] + row)
    return h


CASES = {
    "sum": (lambda x: np.sum(x), ""),
    "column sums": (lambda x: x.sum(axis=0), "_"),
    "row means": (lambda x: x.mean(axis=1), "n"),
    "mean": (lambda x: x.mean() if len(x) else 0.0, ""),
    "max": (lambda x: np.max(x, initial=-9.0), ""),
    "column maxima": (lambda x: x.max(axis=0, initial=-9.0), "_"),
    "row maxima": (lambda x: x.max(axis=1), "n"),
    "softmax": (softmax, "(n, _)"),
    "elementwise": (lambda x: np.sin(x) * x + 1, "(n, _)"),
    "concatenate": (lambda x: np.concatenate([x, 2 * x]), "(2 * n, _)"),
    "gram": (lambda x: x @ x.T, "(n, n)"),
    "scan": (scanned, "(n, _)"),
    "for": (recurrent, "_"),
    "arange": (lambda x: np.arange(len(x)) * x[:, 0] / (1 + x.shape[0]), "n"),
}


@pytest.fixture(params=CASES)
def case(request):
    f, out = CASES[request.param]
    rng = np.random.default_rng(0)
    xs = [rng.normal(size=(n, 2)) for n in SIZES]
    shape = np.shape(f(np.ones((5, 2))))
    want = np.array([pad(f(x), *shape, fill=0.0) for x in xs])
    return f, tp.mask(f, ["(n, _)"], out), xs, np.array([pad(x, 5) for x in xs]), want


def slopes(f, x):
    found = np.zeros(x.shape)
    for at in np.ndindex(x.shape):
        step = np.zeros(x.shape)
        step[at] = 1e-6
        found[at] = (np.sum(np.sin(f(x + step))) - np.sum(np.sin(f(x - step)))) / 2e-6
    return pad(found, 5, fill=0.0)


def test_alone_and_under_vmap(case, run):
    _, g, _, padded, want = case
    report = str(tp.explain(tp.vmap(g), [padded], {"n": SIZES}))
    assert "once per example" not in report, report
    assert_allclose([run(g)([x], {"n": n}) for x, n in zip(padded, SIZES)], want)
    assert_allclose(run(tp.vmap(g))([padded], {"n": SIZES}), want, strict=True)


@pytest.mark.slow
def test_gradients_inside_and_outside_vmap(case, run):
    f, g, xs, padded, _ = case
    want = [slopes(f, x) for x in xs]
    inside = tp.grad(lambda x, n: np.sum(np.sin(g([x], {"n": n}))))
    outside = tp.grad(lambda x: np.sum(np.sin(tp.vmap(g)([x], {"n": SIZES}))))
    assert_allclose(run(inside)(padded[0], 3), want[0], atol=1e-7)
    assert_allclose(run(tp.vmap(inside))(padded, SIZES), want, atol=1e-7)
    assert_allclose(run(outside)(padded), want, atol=1e-7)


def test_logical_parts_end_up_next_to_each_other(run):
    g = tp.mask(lambda x, y: np.concatenate([x, y, y]), ["m", "n"], "m + 2 * n")
    pieces, sizes = [pad([1.0], 2), pad([2.0, 3.0], 3)], {"m": 1, "n": 2}
    assert run(g)(pieces, sizes).tolist() == [1, 2, 3, 2, 3, 0, 0, 0]
    slopes = run(tp.grad(lambda pieces: g(pieces, sizes) @ np.arange(1, 9)))(pieces)
    assert [slope.tolist() for slope in slopes] == [[1, 0], [6, 8, 0]]


def test_product_with_all_sizes_padded(run):
    rng = np.random.default_rng(0)
    sizes = {"m": np.array([2, 3]), "k": np.array([3, 0]), "n": np.array([1, 2])}
    pairs = [(rng.normal(size=(m, k)), rng.normal(size=(k, n))) for m, k, n in zip(*sizes.values())]
    A, B = (
        np.array([pad(pair[j], *shape) for pair in pairs])
        for j, shape in enumerate([(3, 4), (4, 2)])
    )
    g = tp.mask(lambda a, b: a @ b, ["(m, k)", "(k, n)"], "(m, n)")
    assert_allclose(run(tp.vmap(g))([A, B], sizes), [pad(a @ b, 3, 2, fill=0.0) for a, b in pairs])
    slope = run(tp.grad(lambda A: np.sum(tp.vmap(g)([A, B], sizes) ** 2)))(A)
    assert_allclose(slope, [pad(2 * a @ b @ b.T, 3, 4, fill=0.0) for a, b in pairs])


def test_mask_around_vmap_around_mask(run):
    inner = tp.mask(lambda x: np.sum(x) * len(x), ["n"], "")
    outer = tp.mask(lambda xs, ns: tp.vmap(inner)([xs], {"n": ns}), ["(b, _)", "b"], "b")
    xs, ns = pad([[1.0, 2, np.nan], [3, np.nan, np.nan]], 3), np.array([2, 1, -7])
    assert run(outer)([xs, ns], {"b": 2}).tolist() == [6, 3, 0]
    both = run(tp.vmap(outer))([np.array([xs, xs]), np.array([ns, ns])], {"b": np.array([2, 1])})
    assert both.tolist() == [[6, 3, 0], [6, 0, 0]]
    slope = run(tp.grad(lambda xs: np.sum(outer([xs, ns], {"b": 2}))))(xs)
    assert slope.tolist() == [[2, 2, 0], [1, 0, 0], [0, 0, 0]]


def test_a_new_size_generates_no_code():
    g = tp.grad(lambda x, n: tp.mask(lambda x: np.sum(x**2), ["n"], "")([x], {"n": n}))
    g(np.ones(4), 2)
    before = tp.cache_info().misses
    assert g(np.ones(3), 1).tolist() == [2, 0, 0]
    assert tp.cache_info().misses == before


@pytest.mark.parametrize(
    ("lengths", "sizes", "message"),
    [
        ((3, 3), {}, "size n is missing"),
        ((3, 3), {"n": -1}, "size n is -1"),
        ((3, 3), {"n": 4}, r"argument 0 has shape \(3,\), which cannot hold 'n'"),
        ((3, 3), {"n": 1.5}, "must be one integer"),
        ((3, 4), {"n": 2}, r"argument 1 has shape \(4,\), which is not 'n'"),
    ],
)
def test_bad_sizes(lengths, sizes, message):
    g = tp.mask(lambda x, y: x + y, ["n", "n"], "n")
    with pytest.raises(tp.ShapeError, match=message):
        g([np.ones(n) for n in lengths], sizes)
    with pytest.raises(tp.ShapeError, match=message):
        tp.vmap(g)(
            [np.ones((2, n)) for n in lengths], {k: np.array([1, n]) for k, n in sizes.items()}
        )


def test_a_result_of_another_shape():
    with pytest.raises(tp.ShapeError, match=r"result has shape \(1,\)"):
        tp.mask(lambda x: x[1:], ["n"], "n")([np.ones(3)], {"n": 2})
    with pytest.raises(tp.ShapeError, match="how far to pad"):
        tp.mask(np.sum, ["n"], "k")


@pytest.mark.parametrize(
    "transform", [lambda f: f, lambda f: lambda x: tp.tree.map(lambda a: a[0], tp.vmap(f)(x[None]))]
)
def test_scan(transform):
    def run(x):
        def step(total, pair):
            return total + pair[0], {"before": total, "both": np.array([*pair])}

        counted = tp.scan(lambda c, _: (2 * c, None), x[0], length=3)
        return tp.scan(step, 0.0, (x, -x), reverse=True), counted

    (total, ys), (doubled, nothing) = transform(run)(np.array([1.0, 2.0, 3.0]))
    assert (total, doubled, nothing) == (6, 8, None)
    assert ys["before"].tolist() == [5, 3, 0]
    assert ys["both"].tolist() == [[1, -1], [2, -2], [3, -3]]


def test_scan_of_nothing_and_bad_input():
    carry, ys = tp.scan(lambda c, x: (c + 1, 1 / x), 5, np.ones((0, 2)))
    assert carry == 5 and ys.shape == (0, 2)
    with pytest.raises(ValueError, match=r"2 steps.*\(3,\)"):
        tp.scan(lambda c, x: (c, x), 0, (np.ones(2), np.ones(3)))
    with pytest.raises(ValueError, match="xs or a length"):
        tp.scan(lambda c, x: (c, x), 0)
