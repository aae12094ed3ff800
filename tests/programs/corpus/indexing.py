"""Basic, fancy and boolean indexing, read and written."""

import numpy as np

from programs.corpus import case


@case(args=lambda rng: (rng.normal(size=(3, 4, 5)),))
def slices_ellipsis_and_newaxis(a):
    b = a[..., ::-2][:, None, 1:-1] * a[-1, :2, np.newaxis, 1:4].sum(axis=1)
    return np.sum(np.sin(b)) + a[1][2][3] * a[0, -1, -2]


@case(args=lambda rng: (rng.normal(size=(4, 3)), np.array([2, 0, 2, 2, -1, 3])))
def gather_with_repeats(table, tokens):
    rows = table[tokens]
    return np.sum(rows[1:] * rows[:-1]) + np.take(table, [1, 1, 7]).prod()


@case(args=lambda rng: (rng.normal(size=5), np.array([0, 2, 0, 1, 2])))
def assign_with_repeats_last_wins(values, slots):
    a = np.ones(4)
    a[slots] = values**2
    b = np.cos(values[:4])
    b[slots] += values
    return np.sum(a * b)


@case(args=lambda rng: (rng.normal(size=7), rng.integers(0, 3, size=7)))
def scatter_add_and_bincount(values, groups):
    totals = np.zeros(3)
    np.add.at(totals, groups, values)
    squares = np.bincount(groups, weights=values**2, minlength=3)
    return np.sum(np.sin(totals) * squares)


@case(args=lambda rng: (rng.normal(size=9),))
def mask_gives_data_dependent_size(returns):
    losses = returns[returns < -0.8]
    if losses.size == 0:
        return returns.var()
    return np.sqrt(np.mean(losses**2)) + len(losses) * returns[0]


@case(args=lambda rng: (rng.normal(size=(3, 4)),))
def masked_assignment(x):
    y = np.zeros_like(x)
    positive = x > 0
    y[positive] = np.sqrt(x[positive] + 0.1)
    y[~positive] = x[~positive] ** 2
    y[(y > 1.2) & positive] = 1.2
    y[x < -1] *= 0.5
    return np.sum(y * x)


@case(args=lambda rng: (rng.normal(size=9),))
def window_around_the_peak(signal):
    peak = int(np.argmax(signal))
    window = signal[max(peak - 2, 0) : peak + 3]
    return np.sum(window**2) / window.size + signal[:peak].sum()


@case(args=lambda rng: (rng.normal(size=6),))
def unpack_triangular_factor(theta):
    L = np.zeros((3, 3))
    L[np.tril_indices(3)] = theta
    diagonal = np.diag_indices_from(L)
    L[diagonal] = np.exp(L[diagonal])
    covariance = L @ L.T
    return covariance[np.ix_([0, 2], [1, 2])].sum()


@case(args=lambda rng: (rng.normal(size=(3, 5)),))
def top_two_in_each_row(scores):
    order = np.argsort(-scores, axis=1)[:, :2]
    top = np.take_along_axis(scores, order, axis=1)
    return np.sum(np.log1p(np.exp(top[:, 1] - top[:, 0])))


@case(args=lambda rng: (rng.normal(size=(3, 4, 3)),))
def fancy_indices_split_by_a_slice(a):
    picked = a[[0, 2], :, [1, 1]]
    b = a.copy()
    b[1, :, [0, 2]] = picked**2
    return np.sum(b * a) + picked[1, 3]
