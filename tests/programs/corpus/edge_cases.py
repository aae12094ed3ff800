"""Zeros, ties, infinities and dtypes: where a textbook rule gives NaN or the wrong type."""

import numpy as np

from programs.corpus import case


def with_zero(x, where):
    x[where] = 0.0
    return x


@case(args=lambda rng: (with_zero(rng.normal(size=4), 1), rng.normal(size=4)), wrt=(0, 1))
def polynomial_at_zero(x, coeffs):
    return np.sum(x[:, None] ** np.arange(4) @ coeffs) + sum(
        c * x[1] ** k for k, c in enumerate(coeffs)
    )


@case(args=lambda rng: (rng.uniform(1, 3), np.array([0.0, 0.7, 1.0, 3.0])))
def exponent_with_a_zero_base(hill, dose):
    return np.sum(dose**hill / (1 + dose**hill))


@case(args=lambda rng: (with_zero(rng.normal(size=(3, 2)), 0),), expect=lambda d: 2 * d)
def squared_norm_at_zero(displacements):
    return np.sum(np.linalg.norm(displacements, axis=1) ** 2)


@case(args=lambda rng: (rng.normal(size=8),))
def where_hides_a_nan(x):
    with np.errstate(invalid="ignore"):
        return np.sum(np.where(x > 0, x * np.sqrt(x), x**2))


@case(args=lambda rng: (rng.normal(size=(4, 2)),))
def distance_matrix_with_zero_diagonal(points):
    r = np.sqrt(((points[:, None] - points[None]) ** 2).sum(-1))
    np.fill_diagonal(r, np.inf)
    return 0.5 * np.sum(1 / r)


@case(args=lambda rng: (rng.normal(size=2), np.array([0.3, np.nan, 1.2, np.nan, -0.4])))
def missing_observations(line, observed):
    return np.nanmean((line[0] * np.arange(5) + line[1] - observed) ** 2)


@case(args=lambda rng: (with_zero(rng.normal(size=5), rng.integers(5)),))
def products_with_a_zero(x):
    return np.prod(x) + np.sum(np.cumprod(x))


@case(
    args=lambda rng: (rng.uniform(1, 2) * np.array([1.0, -1.0, 1.0, 0.0]),),
    expect=lambda x: np.array([2.5, -1, 2.5, 0.5]),
)
def ties_and_kinks(x):
    return np.max(x) + np.sum(np.maximum(x, 0)) + np.sum(np.abs(x))


@case(args=lambda rng: (rng.normal(size=4) + [800, -800, 0, 40],))
def large_logits(z):
    return np.sum(np.logaddexp(0, z) - z / 2) / 100 + np.sum(np.tanh(z))


@case(
    args=lambda rng: (
        rng.normal(size=(3, 2)).astype(np.float32),
        rng.normal(size=(4, 3)).astype(np.float32),
    )
)
def float32_stays_float32(W, X):
    h = np.tanh(X @ W) * 0.5
    return h.max(axis=1).mean() + np.sum(W**2) / W.size


@case(
    args=lambda rng: (rng.normal(size=3).astype(np.float32), rng.normal(size=3), np.arange(3)),
    wrt=(0, 1),
)
def mixed_precision(single, double, whole):
    return np.sum(np.sin(single * double) + single * whole)


@case(args=lambda rng: (rng.normal(size=3) + 1j * rng.normal(size=3),))
def complex_argument(z):
    return np.sum(np.abs(z - 1j) ** 2) + np.real(np.vdot(z, np.exp(z))) + np.angle(z[0]) * z[1].imag


@case(args=lambda rng: (rng.uniform(0, 9, size=5),))
def integer_array_truncates(x):
    cells = np.zeros(5, dtype=int)
    cells[:] = x
    return np.sum(cells * x + (x % 2.0) ** 2 + np.round(x) * np.sign(x - 4))


@case(
    args=lambda rng: (rng.normal(size=3), np.empty((0, 3)), np.array(rng.normal())), wrt=(0, 1, 2)
)
def empty_and_zero_dimensional(w, no_rows, bias):
    return np.sum((no_rows @ w + bias) ** 2) + bias * np.sum(w[3:]) + bias**2 * w[0]


@case(args=lambda rng: (rng.normal(size=3), rng.normal(size=3)), wrt=(0, 1))
def both_gradients_are_the_same_array(a, b):
    return np.sum(np.sin(a + b))
