"""Programs from many fields, each model-written as its users would, before it was first tried."""

import numpy as np

CASES = {}


def case(parameters, *data):
    """Record a function, the tree that it is differentiated by, and its other arguments."""

    def record(function):
        field = function.__module__.rpartition(".")[2]
        CASES[f"{field}.{function.__name__}"] = function, parameters, data
        return function

    return record


def draws(seed, skipped=0, spare=None):
    """A generator part way along its stream, so that no program's data depends on another's.

    `spare` is the unused half of the last word, after an odd number of 32-bit draws.
    """
    bits = np.random.PCG64(seed).advance(skipped)
    if spare is not None:
        bits.state = bits.state | {"has_uint32": 1, "uinteger": spare}
    return np.random.Generator(bits)
