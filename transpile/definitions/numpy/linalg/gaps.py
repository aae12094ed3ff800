"""The gaps between eigenvalues or singular values, by which the rules for the vectors divide.

Values that meet form a *cluster*, in which the rules leave the vectors unturned.
`transforms/limits.py` adds what is missing then, from the displacements here.
"""

from __future__ import annotations

import numpy as np

import transpile_runtime as rt
from transpile.ir import Array, Op, array_type
from transpile.ir.op import Singularity
from transpile.ops.elementwise import OVER

EQUAL_VALUES = Singularity(
    order=1,
    name="at_equal_values",
    reason="this derivative does not exist or cannot be found: the decomposition does not "
    "determine all its vectors, as where values are equal, and the result depends on the choice. "
    "Use only those that are determined, or a function of the matrix such as scipy.linalg.expm.",
)


def _on_values(function, pairs):
    """An op that says something of each value, or of each pair of them."""
    op = Op(
        f"rt.{function.__name__}",
        function,
        lambda w: Array(
            np.dtype(bool), None if (rank := array_type(w).rank) is None else rank + pairs
        ),
        lambda facts, w: (*facts.shape(w), facts.shape(w)[-1]) if pairs else facts.shape(w),
        constant=True,
    )
    op.batch = lambda mapped, w: op(w)
    return op


meeting, vanishing = _on_values(rt.meeting, pairs=True), _on_values(rt.vanishing, pairs=False)


def any_meet(w):
    return np.count_nonzero(meeting(w)) > w.size


def over_gaps(x, w):
    """x[i, j] / (w[j] - w[i]), and 0 inside a cluster."""
    gaps, inside = w[..., None, :] - w[..., None], meeting(w)
    if np.iscomplexobj(x):  # on a GPU, a complex number over an infinity is NaN
        return np.where(inside, 0, OVER(x, np.where(inside, 1, gaps)))
    return OVER(x, np.where(inside, np.inf, gaps))


def rates(w):
    """Unequal positive rates at which the values might part."""
    scale, count = np.sum(np.abs(w), axis=-1, keepdims=True), w.shape[-1]
    return np.where(scale > 0, scale, 1) * (np.arange(1, count + 1) / max(count, 1) ** 2).astype(
        scale.dtype
    )


def neighbours(w):
    return meeting(w) & ~np.eye(w.shape[-1], dtype=bool)


def splitting(w):
    """The rates of the values that meet."""
    return np.where(np.any(neighbours(w), axis=-1), rates(w), 0)


def over_splitting(x, w):
    """What `over_gaps` leaves out, where the gaps are those of the rates."""
    rate = rates(w)
    return OVER(x, np.where(neighbours(w), rate[..., None, :] - rate[..., None], np.inf))


def tangent(probes, changes, k=0):
    """For an argument: a tangent whose value is the probe, and whose derivative is its own."""
    return None if probes[k] is None else probes[k] + changes[k]


def vectors_meet(wanted, out, *args, **options):
    return wanted[1] and any_meet(out[0])


def stirred(vectors):
    """An irregular turn of the columns among themselves, for those that nothing determines."""
    k = np.arange(vectors.shape[-1])
    mixing = np.sin(1.0 + 3 * k[:, None] + k * k)
    turn = (
        mixing - mixing.T + 1j * (mixing + mixing.T)
        if np.iscomplexobj(vectors)
        else mixing - mixing.T
    )
    return vectors @ turn.astype(vectors.dtype)
