"""Helpers for derivatives at the points where their rules are singular."""

from __future__ import annotations

from typing import Any

import numpy as np


def vanishing(values: Any) -> Any:
    """Which eigenvalues or singular values are 0 to rounding."""
    return np.abs(values) <= _noise(values)


def meeting(values: Any) -> Any:
    """For each pair of values, whether they are too close to divide by their gap.

    Below this part of their size, the quotient loses more digits than its limit does.
    """
    gaps = np.abs(values[..., None, :] - values[..., None])
    return gaps <= (4e-9 * np.abs(values) + _noise(values))[..., None]


def _noise(values: Any) -> Any:
    return 8 * np.finfo(values.dtype).eps * np.max(np.abs(values), -1, keepdims=True, initial=0)


def is_invariant(outputs: Any, residues: Any, scales: Any, slopes: Any) -> bool:
    """Whether the residues of the outputs are rounding errors, beside some other derivatives.

    Each of the others is a list of lists, with an array for each output. The scales must be finite.
    """

    def largest(groups: Any) -> float:
        pairs = [pair for group in groups for pair in zip(group, outputs)]
        sizes = [np.max(np.where(np.isfinite(y), np.abs(x), 0), initial=0) for x, y in pairs]
        return float(np.max([0.0, *map(float, sizes)]))

    eps = max(float(np.finfo(np.result_type(y, 1.0)).eps) for y in outputs)
    slope = largest(slopes)
    scale = largest(scales) + (slope if np.isfinite(slope) else 0)
    noise = eps**0.4 * scale + eps**0.75 * largest([outputs])
    return bool(np.isfinite(scale) and largest(residues) <= noise)
