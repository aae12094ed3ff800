"""Sliding a kernel over an array of any rank."""

from __future__ import annotations

import numpy as np


def _add_shifted(out, a, kernel, window):
    if kernel.ndim == 0:
        out += kernel * a[window]
        return
    for k in range(len(kernel)):
        _add_shifted(out, a, kernel[k], (*window, slice(k, k + out.shape[len(window)])))


def centred(size, late):
    """The padding that keeps an axis as long as it is. An even kernel has two middles."""
    before = (size - late) // 2
    return before, size - 1 - before


def extended(a, widths, mode, fill):
    if mode == "constant":
        return np.pad(a, widths, constant_values=fill)
    return np.pad(a, widths, mode)


def correlate_inside(a, kernel):
    """The correlation wherever the kernel fits, as a sum of shifted copies of the array."""
    if a.ndim != kernel.ndim:
        raise ValueError("the array and the kernel must have the same number of dimensions")
    if a.ndim == 1:
        return np.convolve(a, kernel[::-1], "valid")
    shape = tuple([n - k + 1 for n, k in zip(a.shape, kernel.shape)])
    out = np.zeros(shape, np.result_type(a, kernel))
    _add_shifted(out, a, kernel, ())
    return out
