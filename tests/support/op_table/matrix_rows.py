"""The rows for matrix equations, functions of matrices and structured matrices in SciPy."""

import numpy as np
import scipy.linalg as sl

from support.op_table.rows import Recipe, definite, positive, real_row, row

A, SQUARE, TALL, V, W = definite(3, 3), (3, 3), (3, 2), (4,), (3,)
BAND = Recipe((3, 5), lambda x: x / 3 + np.array([[3.0], [0], [0]]))
NEGATIVE = Recipe(SQUARE, lambda x: x / 9 + np.diag([-2.0, 1, 3]))


def gram(a):
    return a @ a.conj().T + np.eye(len(a))


def riccati(solve, a, b, q, r, s):
    return solve(a, b, gram(q), gram(r)), solve(a, b, gram(q), gram(r), s=s / 9)


row(sl.solve_sylvester, A, definite(2, 2), TALL, edges=False)
row(sl.solve_continuous_lyapunov, A, SQUARE, edges=False)
row(lambda a, q: sl.solve_discrete_lyapunov(a / 9, q), A, SQUARE, edges=False, narrow=False)
PLANT = SQUARE, TALL, SQUARE, (2, 2), TALL
row(lambda *args: riccati(sl.solve_continuous_are, *args), *PLANT, edges=False, narrow=False)
row(lambda *args: riccati(sl.solve_discrete_are, *args), *PLANT, edges=False, narrow=False)
row(lambda a: (sl.polar(a), sl.polar(a.T, "left"), sl.polar(a.T)), TALL, edges=False)
real_row(lambda a: sl.polar(np.eye(3) + a - a.T), SQUARE, edges=False)
real_row(sl.orthogonal_procrustes, (4, 3), (4, 3), edges=False)

PRINCIPAL = {"edges": False, "narrow": False, "looped": True}
row(lambda a: (sl.sqrtm(a), sl.logm(a)), A, **PRINCIPAL)
real_row(lambda a: (sl.sqrtm(a), sl.logm(a)), NEGATIVE, **PRINCIPAL)
row(lambda a, t: sl.fractional_matrix_power(a, -t), A, positive(), **PRINCIPAL)
row(lambda a: (sl.cosm(a), sl.sinm(a), sl.tanm(a / 4)), SQUARE, edges=False)
row(lambda a: (sl.coshm(a), sl.sinhm(a), sl.tanhm(a / 4)), SQUARE, edges=False)


def squares(w, v):
    return w, v * v


row(lambda a: sl.eig(a), SQUARE, edges=False, looped=True)
row(lambda a: sl.eigvals(a), SQUARE, edges=False)
row(lambda a, b: sl.eigvals(a, b), SQUARE, A, edges=False, narrow=False)
real_row(lambda a, b: squares(*sl.eig(gram(a), gram(b))), SQUARE, A, **PRINCIPAL)
real_row(lambda a: sl.eigvalsh(a, subset_by_value=(0, 3.5)), A, edges=False, looped=True)
real_row(lambda a, b: sl.eigh(a, b, subset_by_index=[0, 1]), SQUARE, A, edges=False, looped=True)
real_row(lambda d, e: squares(*sl.eigh_tridiagonal(d, e)), V, W, edges=False)
real_row(lambda d, e: sl.eigh_tridiagonal(d, e, False, "i", (1, 2)), V, W, edges=False, looped=True)
real_row(lambda d, e: sl.eigvalsh_tridiagonal(d, e, "v", (0, 9)), V, W, edges=False, looped=True)

row(lambda a: (sl.lu(a), sl.lu(a.T, permute_l=True)), (4, 3), edges=False, looped=True)
row(lambda a: (sl.pinvh(a), sl.pinvh(a, lower=False), sl.pinv(a, atol=1e-5)), A, edges=False)
row(lambda f, s: (sl.companion(f), sl.leslie(f, s)), V, W)
row(lambda a: [sl.convolution_matrix(a, 6, mode) for mode in ("full", "same", "valid")], V)
row(lambda a: [sl.convolution_matrix(a, 2, mode) for mode in ("same", "valid")], V)
row(sl.khatri_rao, TALL, (4, 2))
for b in [W, TALL]:
    row(lambda c, r, b: sl.solve_toeplitz((c, r), b), W, W, b, edges=False, narrow=False)
    row(lambda c, b: sl.solve_circulant(c, b), W, b, edges=False, narrow=False)
row(lambda ab, b: sl.solveh_banded(ab, b, lower=True), BAND, (5,), edges=False)
row(lambda ab, b: sl.solveh_banded(ab[::-1], b), BAND, (5, 2), edges=False)
row(
    lambda ab: (sl.cholesky_banded(ab[::-1]), sl.cholesky_banded(ab, lower=True)), BAND, edges=False
)
row(lambda ab, b: sl.cho_solve_banded((ab, True), b), BAND, (5,), edges=False)
row(lambda ab, b: sl.cho_solve_banded((ab[::-1], False), b), BAND, (5, 2), edges=False)
