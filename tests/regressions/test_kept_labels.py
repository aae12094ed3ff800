"""Calls that keep the labels of pandas and xarray objects, and views of such objects."""

import numpy as np
import pytest
from scipy import special

import transpile as tp
from support.python_checks import POINTS, X, check_grad

pd, xr = pytest.importorskip("pandas"), pytest.importorskip("xarray")

SERIES = pd.Series([1.0, 2, 3, 5], [2, 0, 3, 1])
FRAME = pd.DataFrame({"a": SERIES, "b": SERIES**2})
FIELD = xr.DataArray(np.arange(1.0, 9).reshape(2, 4), dims=("site", "time"))

doubled = tp.custom_jvp(lambda y: 2 * y)
doubled.defjvp(lambda primals, tangents: (2 * primals[0], 2 * tangents[0]))
halved = tp.custom_vjp(lambda y: y / 2)
halved.defvjp(lambda y: (y / 2, None), lambda saved, g: (g / 2,))


def zeroed_in_a_loop(x):
    values = SERIES * x
    for k in range(2):
        values.iloc[k] = 0.0
    return values.std()


def numbers_taken_early(x):
    values = SERIES * x
    numbers = values.to_numpy()
    values.iloc[0] = 0.0
    return numbers.sum()


@pytest.mark.parametrize(
    "f",
    [
        zeroed_in_a_loop,
        numbers_taken_early,
        lambda x: (SERIES * x).loc[lambda values: values > 1].sum(),
        lambda x: (FRAME * x[0]).loc[lambda table: abs(table["a"]) > 1, "b"].sum(),
        lambda x: np.polynomial.polynomial.polyval(SERIES, x).std(),
        lambda x: np.maximum.accumulate(SERIES * x).std(),
        lambda x: np.clip(x, 0, SERIES).std() + x.clip(0, SERIES).std(),
        lambda x: special.zeta(SERIES + x**2).std(),
        lambda x: (SERIES * x).clip(x[2], x[0]).sum(),
        lambda x: next(iter(reversed(SERIES * x))),
        lambda x: (FRAME * x[0]).mean(axis="rows").sum() + round(SERIES * x).sum(),
        lambda x: float((FIELD * x).sum(...)),
        lambda x: doubled(SERIES * x).std(),
        lambda x: halved(SERIES * x).std(),
    ],
)
def test_as_the_library(f):
    check_grad(f, POINTS)


def rows_normalised(x):
    field = FIELD * x
    for k in range(2):
        row = field[k]
        row /= row.sum()
    return float((field**2).sum())


def column_added(x):
    table = FRAME * x[0]
    table["c"] = 1.0
    return table.sum().sum()


@pytest.mark.parametrize("f", [rows_normalised, column_added])
def test_a_write_that_cannot_be_followed_is_refused(f):
    with pytest.raises(tp.TranspileError, match=f.__name__):
        tp.grad(f)(X)


def test_a_missing_value_of_a_nullable_dtype_is_not_compared_like_nan():
    readings = pd.Series([1.0, None, 3, 4], dtype="Float64")
    check_grad(lambda x: (readings * x).mean(), POINTS)
    with pytest.raises(tp.TranspileError, match="astype"):
        tp.grad(lambda x: x[0] * (readings + x > 2).mean())(X)
