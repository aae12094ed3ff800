"""A call of every supported function, and the checks that each call must pass."""

from support.op_table import (  # noqa: F401
    interpolate_rows,
    matrix_rows,
    numpy_rows,
    scipy_rows,
    signal_rows,
    spatial_rows,
    special_rows,
    stats_rows,
)
from support.op_table.rows import ROWS, Row

__all__ = ["ROWS", "Row"]
