"""Structured systems, in the forms that their derivatives need."""

from __future__ import annotations

from typing import Any

import numpy as np


def solve_toeplitz(line: Any, b: Any) -> Any:
    """`line` holds the diagonals, from the top right corner to the bottom left."""
    from scipy import linalg

    n = len(b)
    return linalg.solve_toeplitz((line[n - 1 :], line[n - 1 :: -1]), b, check_finite=False)


def definite_bands(bands: Any) -> Any:
    """The lower bands of Hermitian matrices. It raises unless each is positive definite."""
    from scipy import linalg

    height, n = bands.shape[-2:]
    inside = np.arange(height)[:, None] + np.arange(n) < n
    side_by_side = np.moveaxis(np.where(inside, bands, 0), -2, 0).reshape(height, -1)
    if side_by_side.size:
        linalg.cholesky_banded(side_by_side, lower=True, check_finite=False)
    return bands
