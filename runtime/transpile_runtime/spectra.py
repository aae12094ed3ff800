"""Helpers for the derivatives of Fourier transforms."""

from __future__ import annotations

from typing import Any

import numpy as np


def resized(a: Any, n: int, axis: int = -1) -> Any:
    """`a`, cut or padded with zeros to the length `n`."""
    have = a.shape[axis]
    if n <= have:
        return a.swapaxes(axis, -1)[..., :n].swapaxes(axis, -1)
    widths = [(0, 0)] * a.ndim
    widths[axis] = (0, n - have)
    return np.pad(a, widths)


def multiplicities(n: int, dtype: Any = float) -> Any:
    """How often each frequency of `rfft` occurs in the whole spectrum of `n` points."""
    counts = np.ones(n // 2 + 1, dtype)
    counts[1 : (n + 1) // 2] = 2
    return counts


def complex_eig(a: Any) -> Any:
    """`np.linalg.eig`, with complex results even where all the eigenvalues are real."""
    return tuple(np.asarray(x, np.result_type(a, np.complex64)) for x in np.linalg.eig(a))
