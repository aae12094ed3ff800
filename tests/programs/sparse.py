"""Programs that build sparse matrices from a vector of 6 positive numbers."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse import linalg as spla

PROGRAMS = {}
ROWS, COLUMNS = np.array([0, 1, 2, 3, 0, 0]), np.array([0, 1, 2, 3, 2, 0])
DENSE = np.array([[4.0, -1, 0, 0], [-2, 4, -1, 0], [0, -1, 5, -1], [1, 0, -1, 4]])
MATRIX, ARRAY = sp.csr_matrix(DENSE), sp.csc_array(DENSE)
LU, SOLVER = spla.splu(ARRAY), spla.factorized(ARRAY)
LOAD = np.array([1.0, -2, 3, 0.5])


def program(function):
    PROGRAMS[function.__name__] = function
    return function


def made(x, cls=sp.csr_matrix):
    return cls((x, (ROWS, COLUMNS)), shape=(4, 4))


@program
def triples(x):
    return spla.spsolve(made(x), LOAD), made(x, sp.coo_array) @ x[:4], LOAD @ made(x, sp.csc_array)


@program
def compressed(x):
    parts = x, [0, 2, 1, 2, 0, 3], [0, 2, 3, 4, 6]
    return sp.csr_array(parts).toarray(), sp.csc_matrix(parts, shape=(5, 4)).toarray()


@program
def from_dense_with_a_zero(x):
    return sp.csr_matrix(x.reshape(2, 3) - x[0]) @ x[:3], sp.csr_array((x - 1.0)[None]).toarray()


@program
def star_is_a_product_only_for_matrices(x):
    A, B = made(x), made(x, sp.csr_array)
    return A * LOAD, LOAD * A, (B * LOAD).toarray(), (A * A).toarray(), (B * B).toarray()


@program
def powers(x):
    A = made(x, sp.coo_matrix)
    return (A**2).toarray(), (sp.coo_array(A) ** 2).toarray(), abs(-A).power(1.5).toarray()


@program
def with_constant_matrices(x):
    A = x[0] * MATRIX + made(x).T / x[1] - sp.eye(4) * x[2]
    return (ARRAY @ A @ MATRIX.T).toarray(), MATRIX.multiply(x[:4, None]).toarray(), A.dot(LOAD)


@program
def with_dense_matrices(x):
    A = made(x, sp.csr_array)
    return A + DENSE, DENSE - A, A @ DENSE[:, :2], DENSE[:3] @ A, np.asarray(made(x) + DENSE)


@program
def reductions(x):
    A, B = made(x), made(x, sp.csr_array)
    sums = A.sum(), np.asarray(A.sum(axis=1)), A.sum(0).A1, B.sum(axis=0), B.mean(1)
    return *sums, A.diagonal(), B.diagonal(2), A.trace(), spla.norm(A)


@program
def diagonals(x):
    A = sp.diags([x[1:], -2 * x, x[:-1]], [-1, 0, 1], format="csc")
    B = sp.diags_array([x[0], 1], offsets=[0, 2], shape=(3, 6))
    C = sp.spdiags(np.array([x, 2 * x]), [-1, 2], 5, 6)
    return A.toarray(), B.toarray(), C.toarray(), sp.diags(x).toarray()


@program
def heat_in_two_dimensions(x):
    T = sp.diags([-x[0], 2 * x[0] + x[1], -x[0]], [-1, 0, 1], shape=(3, 3))
    A = sp.kron(sp.identity(3), T) + sp.kron(T, sp.eye(3))
    return spla.spsolve(A.tocsc(), np.arange(9.0)), sp.kronsum(T, MATRIX).toarray()


@program
def blocks(x):
    A = made(x)
    grid = sp.bmat([[A, MATRIX[:, :2]], [None, sp.eye(2)]], format="csr")
    stacks = sp.hstack([A, MATRIX]), sp.vstack((A, x[None, :4])), sp.block_diag([A, DENSE, A])
    return grid @ x, [stack.toarray() for stack in stacks], sp.triu(A, 1).toarray()


@program
def blocks_from_a_loop(x):
    return sp.block_diag([x[i] * DENSE[:2, :2] for i in range(len(x))]).toarray()


@program
def filled_by_element(x):
    n = len(x) + 1
    K = sp.lil_matrix((n, n))
    for e in range(len(x)):
        K[e, e] += x[e]
        K[e + 1, e + 1] += x[e]
        K[e, e + 1] -= x[e]
        K[e + 1, e] -= x[e]
    K[0, :] = 0
    K[0, 0] = 1
    return spla.spsolve(K.tocsr(), np.ones(n))


@program
def filled_by_block(x):
    K, L = sp.lil_array((7, 7)), sp.dok_matrix((7, 7))
    for e in range(len(x)):
        ends = np.array([e, e + 1])
        K[np.ix_(ends, ends)] += x[e] * np.array([[1.0, -1], [-1, 1]])
        L[e, -1] = x[e] ** 2
    free = np.arange(1, 7)
    return spla.spsolve(K.tocsc()[free][:, free], x), L.toarray(), K[1:, :3].toarray()


@program
def summed_in_a_loop(x):
    K, M = sp.csr_matrix((4, 4)), MATRIX
    for e in range(len(x)):
        K += sp.coo_matrix(([x[e]], ([ROWS[e]], [COLUMNS[e]])), shape=(4, 4))
        M = M + x[e] * sp.eye(4)
    return K @ LOAD, M @ LOAD, sum(x[k] * MATRIX for k in range(2)) @ LOAD


@program
def selections(x):
    K, free = made(x) + MATRIX, np.array([3, 0, 2])
    parts = K[free, :][:, free], K[np.ix_(free, free)], K[LOAD > 0][:, 1:], K[1], K[:, -1]
    return [part.toarray() for part in parts], K[0, 0], np.asarray(K[free, free[::-1]])


@program
def changed_copies(x):
    A, B, C = MATRIX.copy(), MATRIX.tolil(), MATRIX.copy()
    A.data[:6] *= x
    B.setdiag(x[:4])
    B[-1, 1:3] = x[4:]
    B[[0, 1], [3, 3]] = x[:2]
    C.data = C.data * x[0]
    C *= x[1]
    C[1, 1] = x[2]
    return A.toarray(), B.toarray(), C.toarray(), made(x, sp.coo_array).tocsr().data


@program
def several_right_hand_sides(x):
    A = made(x, sp.csc_matrix) + MATRIX
    columns = spla.spsolve(A, x[0] * DENSE[:, :2])
    return columns, spla.spsolve(ARRAY, x[:4, None])


@program
def time_steps(x):
    lu, solve = spla.splu(made(x, sp.csc_matrix) + ARRAY), spla.factorized(x[0] * ARRAY)
    fixed, u = spla.splu(2 * ARRAY), x[:4]
    for _ in range(len(x)):
        u = 3 * lu.solve(u) + solve(u) + lu.solve(u, "T") + fixed.solve(u)
    return u


@program
def factors_from_outside(x):
    return LU.solve(x[:4]), LU.solve(x[:4], trans="T"), SOLVER(x[2:])


@program
def triangular(x):
    A = sp.csr_matrix(sp.tril(made(x).T + MATRIX))
    return spla.spsolve_triangular(A, x[:4]), spla.spsolve_triangular(A.T.tocsr(), LOAD, False)


@program
def complex_entries(x):
    H = sp.diags([1j, 2.0, -1j], [-1, 0, 1], shape=(4, 4))
    A = (H + 1j * made(x)).tocsc()
    return H @ x[:4], spla.spsolve(A, LOAD), spla.splu(A).solve(LOAD + 0j, "H"), A.conj().T @ LOAD


@program
def iterations(x):
    A = made(x) @ made(x).T + sp.eye(4)
    u, info = spla.cg(A, LOAD, rtol=1e-14, M=sp.diags(1 / A.diagonal()))
    return u + info, spla.gmres(ARRAY, x[:4], u, rtol=1e-14)[0]


@program
def inverse_and_dense(x):
    A = made(x, sp.csc_matrix)
    return spla.inv(A).getrow(0).toarray(), np.linalg.solve(A.todense(), LOAD), A.getcol(2) @ x[:1]


@program
def exponential(x):
    return spla.expm_multiply(-(made(x) + MATRIX) / 2, x[:4])


@program
def graph_convolution(x):
    degree = np.asarray(abs(MATRIX).sum(axis=1)).flatten()
    scale = sp.diags(degree**-0.5)
    normalised, h = scale @ MATRIX @ scale, np.outer(x[:4], x[4:])
    wide = sp.bmat([[None, MATRIX[:2, :2]], [MATRIX[:2, :2].T, None]])
    return np.stack([normalised @ h, wide @ h, MATRIX @ h, -wide.tocsr() @ h]).mean(axis=0)


@program
def laplacian(x):
    W = made(x) + made(x).T
    L = sp.diags(np.ravel(W.sum(axis=1))) - W
    return LOAD @ L @ LOAD if sp.issparse(L) and isinstance(L.tocsr(), sp.csr_matrix) else 0.0


@program
def every_class(x):
    classes = sp.bsr_array, sp.bsr_matrix, sp.dia_array, sp.dia_matrix, sp.dok_array
    grid = sp.block_array([[made(x), None], [sp.eye_array(2, 4, k=1), DENSE[:2, :2]]])
    solution = spla.bicgstab(made(x) + MATRIX, LOAD, rtol=1e-14)[0]
    return [cls(made(x)) @ LOAD for cls in classes], grid @ x, solution


@program
def a_transpose_sees_writes(x):
    A = made(x)
    B = A.T
    A[0, 2] = x[1] ** 2
    for k in range(len(x) - 3):
        A[k, k] += x[k]
    return A.toarray(), B.toarray()


@program
def negative_power_of_absent_entries(x):
    return sp.csr_matrix(np.diag(x)).power(-0.5) @ x


@program
def dense_matrices_compare_and_change(x):
    degree = sp.csr_matrix((x, (ROWS, COLUMNS)), shape=(5, 4)).sum(1)
    alias = degree
    degree += degree == 0
    degree /= x[0]
    degree[degree > 3] = x[1]
    degree[0, 0] = x[2]
    return alias.A, x[1] if alias[4, 0] > 0 and (0 * degree).sum(0) else x[2]


@program
def a_copy_has_its_own_positions(x):
    A = made(x, sp.coo_matrix)
    B = A.copy()
    B.row[0] = 2
    return A.toarray(), B.toarray()
