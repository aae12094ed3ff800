"""Every supported function in both modes, to second order, batched, and in every float dtype."""

import ml_dtypes
import numpy as np
import pytest

from support.op_table import ROWS, checks

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def rows(quick_every, wanted=lambda row: True):
    """The rows, of which the default run takes a part."""
    marks = [() if k % quick_every == 0 else pytest.mark.slow for k in range(len(ROWS))]
    chosen = [pytest.param(r, marks=m, id=str(r)) for r, m in zip(ROWS, marks) if wanted(r)]
    return pytest.mark.parametrize("row", chosen)


@rows(29)
def test_first_order(row):
    checks.check_first_order(row)


@rows(197)
def test_second_order(row):
    checks.check_second_order(row)


@rows(101, lambda row: not row.real)
def test_complex(row):
    checks.check_first_order(row, complex)


@rows(401, lambda row: not row.real)
def test_complex_second_order(row):
    checks.check_second_order(row, complex)


@rows(79)
def test_batching(row):
    checks.check_batching(row)


@rows(211)
def test_batched_gradient(row):
    checks.check_batching(row, of_gradient=True)


@rows(97, lambda row: row.narrow)
def test_float32(row):
    checks.check_narrow(row, np.float32, 1e-4)


@rows(199, lambda row: row.narrow)
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision(row, dtype):
    checks.check_narrow(row, dtype, 0.1)


@pytest.mark.slow
@rows(1)
def test_compiled(row):
    checks.check_compiled(row)
