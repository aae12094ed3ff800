"""Calls into published packages, unmodified. `test_published.py` runs them.

The calls of each round were written before any of them was tried.
"""

import numpy as np

from programs.corpus import Case

CASES = {}


def case(args, expect=None):
    """Register a function of one array. `args` makes its arguments from a random generator."""

    def register(f):
        CASES[f.__name__] = Case(f, args, (0,), expect, ())
        return f

    return register


def near(*values):
    """Register a function of an array that lies within 3% of these values."""
    centre = np.array(values)
    return case(lambda rng: (centre * rng.uniform(0.97, 1.03, centre.shape),))


def normal(*shape):
    """Register a function of an array of standard normal numbers."""
    return case(lambda rng: (rng.normal(size=shape),))
