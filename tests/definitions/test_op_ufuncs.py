"""Every ufunc of NumPy and `scipy.special`: its derivatives, and every way to batch it."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from scipy import special

import transpile as tp
from support.op_table import Row, checks
from support.op_table.rows import Recipe, between, integers
from transpile.ops import families, registry

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
families.load("numpy")
families.load("scipy")


def ufuncs(module):
    found = {f for f in vars(module).values() if isinstance(f, np.ufunc) and f.signature is None}
    public = [f for f in found if f.__name__ in dir(module) and f is not np.isnat]
    return sorted(public, key=lambda f: f.__name__)


NUMPY, SPECIAL = ufuncs(np), ufuncs(special)
SMOOTH = [f for f in NUMPY + SPECIAL if registry.OPS[f].partials or registry.OPS[f].jvp]


def each(functions, quick_every):
    marks = [() if k % quick_every == 0 else pytest.mark.slow for k in range(len(functions))]
    chosen = [pytest.param(f, marks=m, id=f.__name__) for f, m in zip(functions, marks)]
    return pytest.mark.parametrize("ufunc", chosen)


ORDERS = dict.fromkeys(["bdtr", "bdtrc", "bdtri", "lpmv", "sph_harm"], (2, 5))
# SciPy has no complex polygamma, and its scaled functions are not analytic.
NOT_COMPLEX = "psi digamma gamma loggamma rgamma ive jve yve airye".split()
NOT_COMPLEX += "elliprc elliprd elliprf elliprg elliprj".split()


def row_of(ufunc, real=True):
    """The ufunc inside its domain. The arguments in which it has no derivative are constants."""
    if ufunc is np.ldexp:
        return Row(ufunc, (Recipe((3,)), integers(4, 3)))
    shift = 1 if ufunc is np.arccosh else -1 if ufunc is special.ndtri_exp else 0

    def recipe(*shape):
        inside = between(0.15 + shift, 0.85 + shift, *shape)
        return inside if real else Recipe(shape)

    rules = registry.OPS[ufunc].jvp or ()
    if ufunc in (special.chndtr, special.chndtrix):
        return Row(lambda x, nc: ufunc(x, 3, 4 * nc), (recipe(3, 1), recipe(4)))
    if None in rules or (not real and ufunc in (special.kv, special.kve)):
        orders = ORDERS.get(ufunc.__name__, (3, 2, 4)[: max(rules.count(None), 1)])
        return Row(lambda *x: ufunc(*orders, *x), (recipe(3),) * (ufunc.nin - len(orders)))
    return Row(ufunc, (recipe(3, 1), recipe(4), recipe(), recipe(4))[: ufunc.nin])


@each(SMOOTH, 37)
def test_first_order(ufunc):
    checks.check_first_order(row_of(ufunc))


@each(SMOOTH, 71)
def test_second_order(ufunc):
    checks.check_second_order(row_of(ufunc))


@each([f for f in SMOOTH if any(t.endswith("D->D") or t == "D->d" for t in f.types)], 41)
def test_complex(ufunc):
    if ufunc.__name__ in NOT_COMPLEX:
        with pytest.raises((tp.TranspileError, TypeError)):
            checks.check_second_order(row_of(ufunc, real=False), complex)
        return
    checks.check_first_order(row_of(ufunc, real=False), complex)
    checks.check_second_order(row_of(ufunc, real=False), complex)


@each(SMOOTH, 149)
@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_narrow_dtypes(ufunc, dtype):
    checks.check_narrow(row_of(ufunc), dtype, 1e-4 if dtype is np.float32 else 0.1)


def assert_batches(ufunc, codes, shapes, axes, size=2):
    rng = np.random.default_rng(0)
    examples = [
        rng.uniform(0.2, 3.8, (size, *shape)).astype(code)
        if code != "?"
        else rng.random((size, *shape)) < 0.5
        for code, shape in zip(codes, shapes)
    ]
    args = [x[0] if axis is None else np.moveaxis(x, 0, axis) for x, axis in zip(examples, axes)]
    rows = [[x[0 if axis is None else i] for x, axis in zip(examples, axes)] for i in range(size)]
    expected = [np.stack(column) for column in zip(*(checks.leaves(ufunc(*row)) for row in rows))]
    batched = tp.vmap(ufunc, axes)
    checks.assert_same(batched(*args), expected, 1e-3 if "e" in codes else 1e-6)
    empty = [x if axis is None else np.take(x, [], axis) for x, axis in zip(args, axes)]
    checks.assert_same(batched(*empty), [x[:0] for x in expected], 0)


def signatures(ufunc):
    codes = dict.fromkeys(signature.partition("->")[0] for signature in ufunc.types)
    return [c for c in codes if set(c) <= set("?bBhHiIlLqQpefdFD")]


@each(NUMPY + SPECIAL, 131)
def test_batching_in_every_dtype(ufunc):
    shapes = [(3, 1), (4,), (), (1, 4), (3, 4), (), (4,)][: ufunc.nin]
    for codes in signatures(ufunc):
        assert_batches(ufunc, codes, shapes, (-1, *[None, 0] * 3)[: ufunc.nin])


SHAPES = [
    [(3,), (3,), (3,)],
    [(3, 4), (3, 1), (1, 4)],
    [(2, 3, 4), (2, 1, 4), (2, 3, 4)],
    [(), (3, 4), (4,)],
]


@pytest.mark.parametrize(
    "shapes", [SHAPES[0], *(pytest.param(s, marks=pytest.mark.slow) for s in SHAPES[1:])], ids=str
)
@each([np.subtract, np.sin, np.power, np.less, np.divmod, np.modf, np.frexp, special.betainc], 8)
def test_every_placing_of_the_batch_axis(ufunc, shapes):
    shapes = shapes[: ufunc.nin]
    for axes in itertools.product(*([None, *range(len(shape) + 1)] for shape in shapes)):
        if any(axis is not None for axis in axes):
            assert_batches(ufunc, "d" * ufunc.nin, shapes, axes)


@each(NUMPY + SPECIAL, 113)
def test_each_argument_of_each_ufunc_in_every_place(ufunc):
    codes = next((c for c in signatures(ufunc) if "d" in c), signatures(ufunc)[-1])
    shapes = [(2, 3), (3,), (2, 1), (1, 3), (), (3,), ()][: ufunc.nin]
    for k, shape in enumerate(shapes):
        for axis, others in zip(range(len(shape) + 1), (None, 0, -1)):
            axes = tuple(axis if j == k else others for j in range(ufunc.nin))
            assert_batches(ufunc, codes, shapes, axes)
