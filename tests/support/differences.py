"""Finite differences, as an oracle that knows nothing of the compiler."""

import copy

import numpy as np


def gradient(f, *args, argnum=0, step=1e-6):
    """Central differences of a real function, in one real array or number."""
    x = np.array(args[argnum], float)
    found = np.zeros(x.shape)

    def at(index, shift):
        moved = x.copy()
        moved[index] += shift
        given = list(copy.deepcopy(args))
        given[argnum] = moved if isinstance(args[argnum], np.ndarray) else moved.tolist()
        return f(*given)

    for index in np.ndindex(x.shape):
        found[index] = (at(index, step) - at(index, -step)) / (2 * step)
    return found
