"""State, library calls and types come out as they do in the plain function."""

import dataclasses
import enum
import json
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.io.wavfile
from numpy.testing import assert_allclose
from scipy import linalg, sparse, special
from scipy.spatial.transform import Rotation

import transpile as tp
from support.one_point import check_batch, check_gradient, check_jit

X = np.array([1.3, -2.2, 3.7])
BATCH = np.stack([X, 0.7 * X + 0.1])
TALL = np.random.default_rng(0).normal(size=(4, 2))


def curvature(f, x, v, step=1e-3):
    return (f(x + step * v) - 2 * f(x) + f(x - step * v)) / step**2


class Optimiser:
    def __init__(self):
        self.velocity = np.zeros(3)

    def step(self, slope):
        self.velocity *= 0.9
        self.velocity += slope
        return self.velocity.sum()


def test_augmented_assignment_to_an_attribute_is_kept():
    plain, compiled = Optimiser(), Optimiser()
    step = tp.jit(compiled.step)
    for _ in range(3):
        plain.step(X)
        step(X)
    assert_allclose(compiled.velocity, plain.velocity)


def test_write_is_kept_when_a_branch_may_rebind_the_attribute():

    def update(state, x):
        if x[0] > 100:
            state.a = x * 2
        return x.sum()

    shared = np.zeros(3)
    state = SimpleNamespace(a=shared)
    tp.jit(update)(state, X)
    shared += 1
    assert_allclose(state.a, 1)


def test_array_appended_to_an_outside_list_sees_later_writes():

    def record(x, rows):
        row = np.zeros(3)
        rows.append(row)
        row[:] = x**2
        return row.sum()

    rows = []
    tp.jit(record)(X, rows)
    assert_allclose(rows[0], X**2)


def test_examples_accumulate_into_a_shared_attribute():
    state = SimpleNamespace(total=np.zeros(3))

    def add(x):
        state.total = state.total + x
        return x.sum()

    tp.vmap(add)(BATCH)
    assert_allclose(state.total, BATCH.sum(axis=0))


def test_array_stored_in_an_outside_list_under_vmap_sees_later_writes():
    slots = [np.zeros(3)]

    def f(x):
        y = 2 * x
        slots[0] = y
        y *= 0.5
        return slots[0] @ x

    check_batch(f, BATCH)


def test_writes_before_a_numpy_error_are_kept():

    def f(x, i):
        x[0] = 5.0
        return x[i]

    x = np.zeros(3)
    with pytest.raises(IndexError):
        tp.jit(f)(x, 7)
    assert x[0] == 5.0


def test_key_that_is_deleted_and_set_again_goes_last():

    def touch(x, table):
        del table["a"]
        table.setdefault("b", []).append(1)
        table["a"] = 1
        return x

    table = {"a": 1, "c": 2}
    tp.jit(touch)(X, table)
    assert list(table) == ["c", "b", "a"]


def is_positive_definite(matrix):
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True


def test_cholesky_as_a_test_of_definiteness():
    assert not tp.jit(is_positive_definite)(-np.eye(2))


def test_iter_as_a_test_for_a_scalar():

    def f(x):
        try:
            iter(x[0])
        except TypeError:
            return x[0]
        return x[1]

    check_gradient(f, X)


@pytest.mark.parametrize("product", [np.dot, np.matmul])
def test_product_into_a_positional_out(product):

    def f(x):
        y = np.zeros(3)
        product(np.eye(3), x, y)
        return x @ y

    check_gradient(f, X)


def test_first_call_leaves_the_global_generator_alone():

    def f(x):
        return x @ sparse.random(3, 3, density=1.0).toarray() @ x

    np.random.seed(1)
    expected = f(X)
    np.random.seed(1)
    assert_allclose(tp.value_and_grad(f)(X)[0], expected)


def test_source_does_not_write_files(tmp_path):

    def f(x, path):
        scipy.io.wavfile.write(path, 8000, x)
        return x @ x

    path = tmp_path / "take.wav"
    path.write_bytes(b"precious")
    tp.source(tp.grad(f), X, str(path))
    assert path.read_bytes() == b"precious"


def test_warning_filters_are_restored_under_vmap():

    def f(x):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            try:
                y = np.sqrt(x)
            except RuntimeWarning:
                y = x * x
        return np.sum(y)

    with warnings.catch_warnings(), np.errstate(all="warn"):
        warnings.simplefilter("ignore")
        before = list(warnings.filters)
        tp.vmap(f)(BATCH)
        assert warnings.filters == before


class Gas(enum.Enum):
    ARGON = 1


@pytest.mark.parametrize(
    "key", [Gas.ARGON, np.int64(0), np.str_("a"), frozenset("ab")], ids=lambda k: type(k).__name__
)
def test_dict_with_keys_that_are_not_literals_has_a_gradient(key):
    slopes = tp.grad(lambda p: p["w"] * p["rates"][key] ** 2)({"w": 2.0, "rates": {key: 1.5}})
    assert slopes["rates"] == {key: 6.0}


def test_dict_of_more_than_two_thousand_floats_has_a_gradient():
    params = {"w": 2.0, "words": {f"k{i}": 1.5 for i in range(2001)}}
    slopes = tp.grad(lambda p: p["w"] * p["words"]["k3"] ** 2)(params)
    assert slopes["words"] is not None and slopes["words"]["k3"] == 6.0


def test_ravel_of_a_strided_argument_is_a_copy():

    def f(values):
        flat = values.ravel()
        flat -= flat.mean()
        return flat @ flat + values.sum()

    assert_allclose(tp.value_and_grad(f)(TALL[:, 0])[0], f(TALL[:, 0]))


def test_row_picked_by_an_array_of_rank_zero_is_a_copy():

    def f(x):
        a = np.outer(x, x)
        row = a[np.array(1)]
        row[0] = 0
        return np.sum(a * a)

    check_gradient(f, X)


def test_sparse_matrix_shares_the_values_it_was_built_from():

    def f(x):
        values = 1 * x
        matrix = sparse.csr_array((values, [0, 1, 2], [0, 1, 2, 3]))
        values[0] = 9
        return np.sum(matrix @ x)

    check_jit(f, X)


def test_dtype_is_a_dtype():
    assert isinstance(tp.jit(lambda x: x.dtype)(X), np.dtype)


SQUARE = np.random.default_rng(1).normal(size=(4, 4))


@pytest.mark.parametrize(
    "solve",
    [
        lambda a: np.linalg.pinv(a, rcond=0.3) @ np.arange(4.0),
        lambda a: np.linalg.lstsq(a, np.arange(4.0), rcond=0.3)[0],
    ],
    ids=["pinv", "lstsq"],
)
def test_truncated_least_squares(solve):
    check_gradient(lambda a: np.sum(solve(a)), SQUARE)


def test_curvature_of_a_simple_eigenvector_beside_a_double_one():

    def f(x):
        return np.sum(np.linalg.eigh(np.diag(x) + 1)[1][:, -1] ** 4)

    x, v = np.zeros(3), np.cos(np.arange(3))
    assert_allclose(tp.hvp(f)(x, v) @ v, curvature(f, x, v), rtol=1e-3)


def test_curvature_of_a_squared_rotation_angle_at_zero():
    hessian = tp.hessian(lambda v: Rotation.from_rotvec(v).magnitude() ** 2)(np.zeros(3))
    assert_allclose(hessian, 2 * np.eye(3), atol=1e-6)


def test_log_ndtr_far_in_the_tail():
    assert_allclose(tp.grad(special.log_ndtr)(-1e9), 1e9, rtol=1e-6)


@pytest.mark.parametrize("factor", [np.linalg.svd, linalg.qr], ids=["svd", "qr"])
def test_projector_on_the_spare_columns(factor):

    def f(a):
        spare = factor(a)[0][:, 2:]
        return np.sum(spare @ spare.T * np.arange(16.0).reshape(4, 4))

    with np.errstate(all="ignore"):
        check_gradient(f, TALL)


def test_matrix_function_through_eigh_at_the_identity():

    def f(a):
        values, vectors = np.linalg.eigh(a)
        return np.sum(vectors * np.exp(values) @ vectors.T * np.arange(9.0).reshape(3, 3))

    with np.errstate(all="ignore"):
        check_gradient(f, np.eye(3))


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda s: special.zeta(s), -2.5),
        (lambda x: special.elliprj(x, 2.0, 3.0, -1.0), 1.0),
    ],
    ids=["zeta", "elliprj"],
)
def test_special_functions_outside_their_usual_range(f, x):
    with np.errstate(all="ignore"):
        check_gradient(f, x)


def test_no_number_is_given_for_a_highest_coefficient_that_numpy_drops():
    with pytest.raises((tp.TranspileError, RuntimeError), match="polymul|derivative"):
        tp.grad(lambda c: np.sum(np.polymul(c, [1.0, 2.0])))(np.array([0.0, 1.0, 2.0]))


def test_index_that_starts_as_an_integer_stays_exact():

    def f(x):
        n = 2**53 + 1 if x > 0 else 0.5
        return n % 2 * x

    check_gradient(f, 1.0)


def test_integer_array_that_a_branch_might_have_made_float():

    def f(x):
        a = np.arange(3)
        if x[0] > 5:
            a = a * 0.5
        a[0] = x[2]
        return a @ x

    check_gradient(f, X)


def test_real_array_that_a_branch_might_have_made_complex():

    def f(x):
        y = x * 1j if x[0] > 5 else x
        return np.nansum(np.abs(np.sqrt(y)))

    with np.errstate(all="ignore"):
        check_batch(f, BATCH)


def test_two_arrays_of_unknown_dtype_are_promoted():

    def f(x):
        whole, halves = np.array(json.loads("[1, 2]")), np.array(json.loads("[1.5, 2.5]"))
        return np.sum(np.reciprocal(np.stack([whole, halves])[0])) * x

    check_gradient(f, 0.5)


def test_write_into_integers_of_unknown_dtype_has_no_slope():

    def f(x):
        z = np.zeros_like(np.array(json.loads("[1, 2, 3]")))
        z[:] = x
        return z @ x

    check_gradient(f, np.abs(X))


def test_half_integer_power_of_minus_infinity():
    with np.errstate(all="ignore"):
        check_jit(lambda a: a**1.5 + 1, np.array([-np.inf, 2.0]))


@dataclasses.dataclass
class Spring:
    stiffness: float = 2.0


def test_changed_default_of_a_dataclass():
    gradient = tp.grad(lambda x: Spring().stiffness * x)
    gradient(1.0)
    Spring.__init__.__defaults__ = (5.0,)
    assert_allclose(gradient(1.0), Spring().stiffness)


def test_dask_result_uses_the_closure_of_its_call():
    da = pytest.importorskip("dask.array")
    results = []
    for scale in (1.0, 2.0, 3.0):
        results.append(tp.vmap(lambda x: x * scale)(da.ones(2, chunks=2)))
    assert [r.compute(scheduler="sync")[0] for r in results] == [1.0, 2.0, 3.0]
