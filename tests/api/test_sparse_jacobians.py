"""`sparse=`: structural patterns, their colours, and when they are found again."""

import functools
import pickle
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import transpile as tp
import transpile_runtime as rt

sparse = pytest.importorskip("scipy.sparse")
from scipy import integrate, optimize, signal  # noqa: E402
from scipy.sparse.linalg import spsolve  # noqa: E402

slow = functools.partial(pytest.param, marks=pytest.mark.slow)
MODES = [slow(tp.jacfwd), slow(tp.jacrev), tp.jacobian]
X = np.random.default_rng(0).uniform(1, 2, 12)
PICKS = np.array([3, 3, 0, 7, 11])
BANDS = sparse.diags_array([1.0, -2.0, 3.0], offsets=[-1, 0, 2], shape=(12, 12)).tocsr()


def differences(f, x, *args):
    """The Jacobian by central differences. An element that is not reached gives exactly zero."""
    steps = 1e-6 * np.eye(x.size).reshape(x.size, *x.shape)
    return np.array([np.ravel(f(x + h, *args) - f(x - h, *args)) / 2e-6 for h in steps]).T


def structure(matrix):
    return sparse.csr_array((np.ones(matrix.nnz), matrix.indices, matrix.indptr), matrix.shape)


def assert_exact(matrix, f, x, *args):
    """It has the right values, and stores no entry that is zero."""
    expected = differences(f, x, *args)
    assert type(matrix) is sparse.csr_array and matrix.has_canonical_format
    assert_allclose(matrix.toarray(), expected, rtol=1e-6, atol=1e-7, strict=True)
    assert_array_equal(structure(matrix).toarray() != 0, abs(expected) > 1e-7)


def stencil(x):
    u = x.reshape(3, 4)
    r = u**3
    r[1:-1, 1:-1] += u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
    return r


def scatter(x):
    r = np.zeros(12)
    np.add.at(r, PICKS, x[:5] * x[PICKS])
    return r


def sweep(x):
    r, rows = np.zeros(12), []
    for i in range(1, 12):
        r[i] = x[i] * x[i - 1] if x[i] > 1.5 else np.sin(x[0])
        rows.append(r[i] + r[i // 2])
    return np.array(rows)


def overwritten(x):
    r = x * np.sum(x)
    r[2:] = x[:-2]
    return r


def halves(x, low=0, high=12):
    if high - low <= 1:
        return x[low] ** 2
    return halves(x, low, (low + high) // 2) * halves(x, (low + high) // 2, high - 1)


def newton(x):
    y = x.copy()
    while np.max(np.abs(y * y - x)) > 1e-14:
        y = (y + x / y) / 2
    return y


def branching(p):
    if p[0] > 1.3:
        return p[:2] * np.sum(p[1:]) if p[1] > 1.5 else np.sin(p[1:]) * p[np.argmax(p)]
    return np.cross(p, p[::-1])[:2]


def table(x):
    cells = [[0.0] * len(x) for _ in range(len(x) // 4)]
    for i in range(1, len(cells)):
        for j in range(1, len(x)):
            cells[i][j] = cells[i - 1][j - 1] + x[j] ** 2
    return np.array(cells[-1])


PROGRAMS = {
    "stencil": stencil,
    "scatter": scatter,
    "sweep": sweep,
    "overwritten": overwritten,
    "newton": newton,
    "recursion": lambda x: halves(x, 0, len(x) - 4),
    "roll": lambda x: np.roll(x, 2) * x,
    "mask": lambda x: x[x > 1.5] ** 2,
    "sort": lambda x: np.sort(x),
    "sums": lambda x: np.sum(x.reshape(3, 4) ** 2, axis=0) + np.mean(x[:2]),
    "broadcast": lambda x: x[:3, None] * x[3:7] + np.ones((2, 1, 1)),
    "matmul": lambda x: x[:6].reshape(3, 2) @ x[6:].reshape(2, 3),
    "stacked_matmul": lambda x: x[:8].reshape(2, 2, 2) @ x[8:10],
    "einsum": lambda x: np.einsum("ij,ij->i", x[:6].reshape(3, 2), x[6:].reshape(3, 2)),
    "cross": lambda x: np.cross(x[:6].reshape(2, 3), x[6:].reshape(2, 3)),
    "cumsum": lambda x: np.cumsum(x.reshape(3, 4), axis=1),
    "cumprod": lambda x: np.cumprod(x[:5]),
    "convolve": lambda x: np.convolve(x, [1.0, 2.0, 4.0], "same"),
    "kernel": lambda x: np.convolve(x[:3], x[3:], "valid"),
    "fft": lambda x: np.fft.irfft(np.fft.rfft(x.reshape(4, 3)) ** 2, 3),
    "solve": lambda x: np.linalg.solve(x[:8].reshape(2, 2, 2) + np.eye(2), x[8:].reshape(2, 2, 1)),
    "inv": lambda x: np.linalg.inv(x.reshape(3, 2, 2) + np.eye(2)),
    "norms": lambda x: np.linalg.norm(x.reshape(4, 3), axis=1),
    "filter": lambda x: signal.lfilter([1.0, 0.5], [1.0, -0.3], x.reshape(2, 6)),
    "pad": lambda x: np.diff(np.pad(x, 1, mode="reflect") ** 2, 2),
    "diag": lambda x: np.diag(x[:3]) + np.diagonal(x.reshape(3, 4)),
    "bincount": lambda x: np.bincount(PICKS, x[:5] ** 2, minlength=12),
    "fixed_where": lambda x: np.where(np.arange(len(x)) == 0, x, np.roll(x, 1)),
    "sparse_product": lambda x: BANDS @ x**2 + BANDS.T @ x,
    "vmap": lambda x: tp.vmap(lambda p: p[0] if p[1] > 1.5 else p[1] * p[2])(x.reshape(4, 3)),
    "vmap_branches": lambda x: tp.vmap(branching)(x.reshape(4, 3)),
    "vmap_loops": lambda x: tp.vmap(lambda p: newton(p[:2]) if p[2] > 1.5 else 2 * p[:2])(
        x.reshape(4, 3)
    ),
    "vmap_grad": lambda x: tp.grad(lambda x: np.sum(tp.vmap(branching)(x.reshape(4, 3)) ** 2))(x),
    "table": table,
    "constant": lambda x: np.ones(3),
    "number": lambda x: x[2] * x[4],
}


QUICK = {"stencil", "scatter", "sweep", "mask", "matmul", "fixed_where", "sparse_product"}


@pytest.mark.parametrize("name", [n if n in QUICK else slow(n) for n in PROGRAMS])
def test_patterns_are_tight_and_follow_each_call(name):
    f = PROGRAMS[name]
    g = tp.jacfwd(f, sparse=True)
    for x in (X, X[::-1].copy(), X):
        assert_exact(g(x), f, x)


@pytest.mark.parametrize("jacobian", [tp.jacrev, tp.jacobian])
@pytest.mark.parametrize("f", [overwritten, *map(slow, (stencil, scatter, sweep))])
def test_the_other_modes(jacobian, f):
    assert_exact(jacobian(f, sparse=True)(X), f, X)


def test_a_pattern_is_not_guessed_from_values():
    def f(x, weights):
        return np.where(x > 1.5, x[::-1] ** 2, weights * x) + np.maximum(np.roll(x, 1), 1.5)

    g = tp.jacobian(f, sparse=True)
    first = g(np.zeros(12), np.zeros(12))
    assert not first.data.any()
    assert_array_equal(first.indices, g(X, X).indices)
    assert_allclose(g(X, X).toarray(), differences(f, X, X), atol=1e-7)


def test_a_pattern_is_found_again_only_when_it_may_change():
    def f(x, picks, time):
        r = x[picks] * time
        return r + x[0] if time > 1 else r

    g, picks = tp.jacobian(f, sparse=True), PICKS.copy()
    with mock.patch.object(rt, "pattern_of", wraps=rt.pattern_of) as spy:

        def searches(*args):
            before = spy.call_count
            assert_exact(g(*args), f, *args)
            return spy.call_count - before

        assert searches(X, picks, 0.5) == 1
        assert searches(2 * X, picks.copy(), 0.7) == 0
        assert searches(X, picks, 1.5) == 1
        assert searches(X, picks, 0.2) == 0
        picks[0] = 5
        assert searches(X, picks, 0.2) == 1
        assert searches(np.append(X, 1.0), picks, 0.2) == 1


def test_a_result_can_be_changed():
    g = tp.jacobian(stencil, sparse=True)
    first = g(X)
    first.data[::2] = 0
    first.eliminate_zeros()
    assert_exact(g(X), stencil, X)


def passes(pattern, mode):
    found = rt.coloured(pattern, pattern.shape, mode)
    return found.column_count, found.row_count


def test_colours_are_few():
    size = 30
    line = sparse.diags_array([1, 1, 1], offsets=[-1, 0, 1], shape=(size, size), dtype=float)
    arrow = np.eye(size)
    arrow[0], arrow[:, 0] = 1, 1
    assert passes(line, "columns") == (3, 0)
    assert passes(sparse.kronsum(line, line), "columns")[0] <= 7
    assert passes(arrow, "symmetric") == (2, 0)
    assert passes(arrow, "either") == (2, 1)
    assert passes(np.ones((2, size)), "either") == (0, 2)


@pytest.mark.parametrize("mode", ["columns", "rows", "either", "symmetric"])
def test_colours_recover_random_matrices(mode, rng):
    for size in rng.integers(0, 25, 40):
        full = rng.random(size) < 0.1
        dense = rng.normal(size=(size, size)) * ((rng.random((size, size)) < 0.1) | full[:, None])
        dense = dense + dense.T if mode == "symmetric" else dense[: size - size // 4]
        found = rt.coloured(dense, dense.shape, mode)
        columns = found.column_colours == np.arange(found.column_count)[:, None]
        rows = found.row_colours == np.arange(found.row_count)[:, None]
        data = np.append(columns @ dense.T, rows @ dense)[found.places]
        assert_allclose(rt.csr(data, found.indices, found.indptr, dense.shape).toarray(), dense)


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_hessians():
    assert_allclose(tp.hessian(rosenbrock, sparse=True)(X).toarray(), optimize.rosen_hess(X))
    assert tp.hessian(rosenbrock, sparse=True)(X).nnz == 34
    hub = tp.hessian(lambda x: np.sum(np.sin(x * x[0])), sparse=True)(X)
    assert_exact(hub, lambda x: x[0] * np.cos(x * x[0]) + np.eye(12)[0] * (x @ np.cos(x * x[0])), X)


def test_a_hessian_that_is_not_symmetric():
    def f(x):
        return np.sum(x[1:] ** 2 * tp.stop_gradient(x[:-1]) + skewed(x[:-1] * x[1:]) * x[1:])

    @tp.custom_jvp
    def skewed(x):
        return x

    skewed.defjvp(lambda primals, tangents: (primals[0], 3 * tangents[0]))
    assert_allclose(tp.hessian(f, sparse=True)(X).toarray(), tp.hessian(f)(X))


def test_rules_decide_the_pattern():
    @tp.custom_vjp
    def rounded(x):
        return np.round(x)

    rounded.defvjp(lambda x: (np.round(x), None), lambda saved, g: (np.roll(g, 1),))
    got = tp.jacobian(lambda x: rounded(x**2)[:9], sparse=True)(X)
    assert got.nnz == 9
    assert_allclose(got.toarray(), np.eye(9, 12, 1) * 2 * X)


@pytest.mark.parametrize("jacobian", MODES)
def test_a_given_pattern_is_tested(jacobian):
    right = differences(stencil, X) != 0
    for pattern in (right, sparse.coo_matrix(right), np.ones((12, 12))):
        got = jacobian(stencil, sparse=pattern)(X)
        assert got.nnz == np.sum(pattern)
        assert_allclose(got.toarray(), differences(stencil, X), atol=1e-7)
    for row, column in np.argwhere(right):
        wrong = right.copy()
        wrong[row, column] = False
        with pytest.raises(ValueError, match="misses an entry"):
            jacobian(stencil, sparse=wrong)(X)
    with pytest.raises(ValueError, match=r"shape \(12, 11\)"):
        jacobian(stencil, sparse=right[:, 1:])(X)


def test_a_given_pattern_for_a_hessian():
    pattern = optimize.rosen_hess(X) != 0
    g = pickle.loads(pickle.dumps(tp.hessian(rosenbrock, sparse=pattern)))
    assert_allclose(g(X).toarray(), optimize.rosen_hess(X))
    with pytest.raises(ValueError, match="misses an entry"):
        tp.hessian(rosenbrock, sparse=np.triu(pattern))(X)


def test_wrong_calls():
    with pytest.raises(TypeError, match="one argument"):
        tp.jacobian(np.add, (0, 1), sparse=True)
    with pytest.raises(TypeError, match="True, False or a matrix"):
        tp.jacobian(np.sin, sparse="yes")
    with pytest.raises(ValueError, match="must be a matrix"):
        tp.jacobian(np.sin, sparse=np.ones(3))
    with pytest.raises(TypeError, match="argument"):
        tp.jacobian(lambda p: p["x"], sparse=True)({"x": X})
    with pytest.raises(TypeError, match="result"):
        tp.jacobian(lambda x: (x, x), sparse=True)(X)
    with pytest.raises(TypeError, match="one number"):
        tp.hessian(np.sin, sparse=True)(X)


@pytest.mark.parametrize("jacobian", MODES)
def test_dtypes_aux_and_empty_arrays(jacobian):
    g = jacobian(lambda s, x: (s * x**2, "note"), "x", has_aux=True, sparse=True)
    for x in (X.astype(np.float32), X + 1j, X[:0]):
        matrix, aux = g(2.0, x)
        assert aux == "note"
        assert_allclose(matrix.toarray(), np.diag(4 * x), strict=True)
    waves = jacobian(lambda x: np.exp(1j * x), sparse=True)(X)
    assert_allclose(waves.toarray(), np.diag(1j * np.exp(1j * X)))


def bratu(u, rate):
    return np.diff(np.pad(u, 1), 2) + rate * np.exp(u)


@pytest.mark.slow
def test_scipy_takes_the_result():
    jacobian, zeros = tp.jacobian(bratu, sparse=True), np.zeros(12)
    fitted = optimize.least_squares(bratu, zeros, jacobian, args=(0.01,), gtol=1e-14)
    assert_allclose(bratu(fitted.x, 0.01), 0, atol=1e-7)

    def field(t, u):
        return bratu(u, 0.01)

    slopes = tp.jacobian(field, 1, sparse=True)
    solution = integrate.solve_ivp(field, (0, 1000), zeros, "BDF", jac=slopes)
    assert_allclose(solution.y[:, -1], fitted.x, rtol=1e-3)
    hessian = tp.hessian(rosenbrock, sparse=True)
    best = optimize.minimize(rosenbrock, X, (), "trust-constr", optimize.rosen_der, hessian)
    assert_allclose(best.x, 1, atol=1e-5)


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.slow
def test_inside_a_differentiated_newton_step(given):
    pattern = differences(bratu, X, 0.01) != 0 if given else True

    def stepped(rate):
        u = np.zeros(12)
        for _ in range(2):
            u = u - spsolve(tp.jacfwd(bratu, sparse=pattern)(u, rate), bratu(u, rate))
        return np.sum(u)

    expected = (stepped(0.01 + 1e-7) - stepped(0.01 - 1e-7)) / 2e-7
    assert tp.grad(stepped)(0.01) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("f", [stencil, slow(sweep)])
def test_under_jit(f):
    pytest.importorskip("llvmlite")
    g = tp.jit(tp.jacobian(f, sparse=True))
    for x in (X, X[::-1].copy()):
        assert_exact(g(x), f, x)


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.slow
def test_export(given, tmp_path, write_module):
    pattern = differences(stencil, X) != 0 if given else True
    name = tp.export(tp.jacobian(stencil, sparse=pattern), tmp_path / "made.py", X)
    module = write_module((tmp_path / "made.py").read_bytes())
    assert_exact(getattr(module, name)(X), stencil, X)
