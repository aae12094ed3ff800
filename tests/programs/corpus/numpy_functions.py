"""NumPy's own functions, with the options that people use."""

import numpy as np

from programs.corpus import case


def spd(rng, n):
    a = rng.normal(size=(n, n))
    return a @ a.T + n * np.eye(n)


@case(
    args=lambda rng: (rng.normal(size=(3, 1)), rng.normal(size=4), rng.normal(size=(2, 1, 1))),
    wrt=(0, 1, 2),
)
def broadcasting_every_way(column, row, depth):
    cube = np.sin(column * row + depth) / (1 + depth**2)
    return np.sum(cube * np.broadcast_to(row, (3, 4))) + np.where(row > 0, column, depth).sum()


@case(args=lambda rng: (rng.normal(size=(3, 4, 2)),))
def reductions_with_axes(a):
    z = (a - a.mean(axis=(0, 2), keepdims=True)) / a.std(axis=1, ddof=1, keepdims=True).mean()
    return (
        z.max(axis=-1).sum()
        + np.prod(a, axis=0).min()
        + np.average(a[0], axis=0, weights=a[1, :, 0] ** 2)[1]
    )


@case(args=lambda rng: (rng.normal(size=(2, 3)), rng.normal(size=3)), wrt=(0, 1))
def join_split_and_repeat(A, v):
    tall = np.vstack([A, v, np.ones(3)])
    left, right = np.split(np.column_stack((tall, np.append(v, 2.0))), 2, axis=1)
    line = np.concatenate([np.repeat(v, [1, 3, 0]), np.tile(A[0], 2), [v[0] * v[1]]])
    return (
        np.sum(left * np.flipud(right)) + line @ np.roll(line, 3) + np.r_[0.0, v, 1.0].cumsum()[-2]
    )


@case(args=lambda rng: (rng.normal(size=(2, 3, 3)), rng.normal(size=(3, 4))), wrt=(0, 1))
def einsum_and_products(T, B):
    traces = np.einsum("bii->b", T)
    mixed = np.einsum("...ij,jk,ik->...k", T, B, B)
    contracted = np.tensordot(T, B, axes=([1], [0]))
    return traces @ mixed.sum(1) + np.sum(np.tanh(contracted - T @ B)) + np.kron(T[0], B)[4, 5]


@case(args=lambda rng: (rng.normal(size=(4, 3)),))
def dihedral_angle(atoms):
    b1, b2, b3 = np.diff(atoms, axis=0)
    n1, n2 = np.cross(b1, b2), np.cross(b2, b3)
    return np.arctan2(np.linalg.norm(b2) * np.inner(b1, n2), np.vdot(n1, n2))


@case(args=lambda rng: (spd(rng, 3) + rng.normal(size=(3, 3)) / 2, rng.normal(size=3)), wrt=(0, 1))
def solve_inverse_and_determinant(A, b):
    sign, logdet = np.linalg.slogdet(A)
    x = np.linalg.solve(A, b)
    return b @ x + sign * logdet + np.linalg.inv(A)[0, 1] + np.linalg.matrix_power(A / 5, 3).trace()


@case(args=lambda rng: (spd(rng, 3),))
def cholesky_and_eigh_read_one_triangle(A):
    L = np.linalg.cholesky(A)
    w, V = np.linalg.eigh(A)
    root = (V * np.sqrt(w)) @ V.T
    return np.sum(L * root) + np.linalg.eigvalsh(A)[-1]


@case(args=lambda rng: (rng.normal(size=(5, 3)),))
def svd_and_qr(A):
    U, s, Vt = np.linalg.svd(A, full_matrices=False)
    rank_two = U[:, :2] @ np.diag(s[:2]) @ Vt[:2]
    Q, R = np.linalg.qr(A)
    return np.sum(rank_two[0] ** 2) + np.linalg.norm(A, "nuc") + np.sum(Q[1] ** 2) * abs(R[1, 1])


@case(
    args=lambda rng: (np.linspace(-1, 1, 7) + 0.05 * rng.normal(size=7), rng.normal(size=7)),
    wrt=(0, 1),
)
def least_squares_fit(t, y):
    coeffs, *_ = np.linalg.lstsq(np.vander(t, 3), y, rcond=None)
    return np.sum((np.polyval(coeffs, t) - y) ** 2) + coeffs[0]


@case(args=lambda rng: (rng.normal(size=9), rng.uniform(0.5, 2)), wrt=(0, 1))
def low_pass_of_odd_length(signal, width):
    n = len(signal)
    spectrum = np.fft.rfft(signal)
    spectrum *= np.exp(-((width * 2 * np.pi * np.fft.rfftfreq(n)) ** 2))
    smooth = np.fft.irfft(spectrum, n)
    return np.sum(smooth**3) + np.abs(np.fft.rfft(signal, n=6))[1:].sum()


@case(args=lambda rng: (rng.normal(size=(4, 4)), rng.uniform(size=(4, 4))))
def phase_retrieval_misfit(phase, measured):
    far_field = np.fft.fftshift(np.fft.fft2(np.exp(1j * phase), norm="ortho"))
    return np.sum(((far_field * far_field.conj()).real - measured) ** 2)


@case(args=lambda rng: (rng.uniform(0.5, 3, size=8),))
def sort_median_and_quantile(income):
    lorenz = np.cumsum(np.sort(income)) / income.sum()
    return 1 - 2 * lorenz.mean() + np.median(income) * np.percentile(income, 80)


@case(args=lambda rng: (rng.normal(size=8),))
def cumulative_drawdown(shocks):
    wealth = np.cumprod(1 + 0.1 * shocks)
    high = np.maximum.accumulate(wealth)
    return np.sum((1 - wealth / high) ** 2) + wealth[-1]


@case(
    args=lambda rng: (
        rng.uniform(-0.5, 4.5, size=6),
        np.arange(5) + rng.uniform(-0.2, 0.2, size=5),
        rng.normal(size=5),
    ),
    wrt=(0, 1, 2),
)
def interpolate_and_integrate(x, knots, values):
    slope = np.gradient(values, 0.5)
    return np.sum(np.interp(x, knots, values) ** 2) + np.trapezoid(values * slope, knots)


@case(args=lambda rng: (rng.normal(size=8), rng.normal(size=3)), wrt=(0, 1))
def pad_and_convolve(signal, kernel):
    smooth = np.convolve(np.pad(signal, 1, mode="reflect"), kernel, mode="valid")
    lagged = np.correlate(np.pad(signal, (2, 0), mode="edge"), kernel, mode="same")
    return np.sum(smooth**2) + np.tanh(lagged) @ np.pad(signal, 1, constant_values=0.5)


@case(args=lambda rng: (rng.normal(size=2), rng.uniform(1, 2)), wrt=(0, 1))
def grid_built_from_parameters(centre, extent):
    axis = np.linspace(-extent, extent, 5)
    X, Y = np.meshgrid(axis, axis[:4])
    r = np.hypot(X - centre[0], Y - centre[1])
    return np.sum(np.clip(np.full(r.shape, extent) - r, -0.5, 1.0) * np.sinc(r))
