"""The mean square and the maximum of each of 4 very long rows: reductions with few outputs."""

import numpy as np

from .. import using


def row_statistics(x):
    return np.mean(x * x, axis=1), np.max(x, axis=1)


primal = row_statistics


def inputs(rng, n=10**7):
    return (rng.normal(size=(4, n)),)


def with_transpile(tp, *args):
    return row_statistics, args


def with_jax(*args):
    import jax

    yield "as written", using(jax.numpy, row_statistics), args
