"""Writes to arrays, directly and through views and other names."""

import numpy as np

from programs.corpus import case


@case(args=lambda rng: (rng.normal(size=(2, 2)), rng.normal(size=2)), wrt=(0, 1))
def assemble_block_matrix(stiffness, coupling):
    K = np.zeros((4, 4))
    K[:2, :2] = stiffness
    K[2:, 2:] = stiffness.T
    K[:2, 3] = coupling
    K[2, :2] = -coupling
    return np.trace(K @ K @ K)


@case(args=lambda rng: (rng.normal(size=(5, 3)),))
def fill_empty_in_loop(samples):
    similarity = np.empty(len(samples))
    for i in range(len(samples)):
        similarity[i] = np.dot(samples[i], samples[i - 1])
    return np.sum(np.tanh(similarity))


@case(args=lambda rng: (rng.normal(size=(3, 4)), 0.2), wrt=(0, 1))
def leaky_one_element_at_a_time(x, slope):
    y = x.flatten()
    for i in range(y.size):
        if y[i] < 0:
            y[i] = slope * np.expm1(y[i])
    return np.sum(y.reshape(x.shape) * x)


@case(args=lambda rng: (rng.normal(size=6),))
def standardise_argument_in_place(x):
    x -= x.mean()
    x /= x.std()
    x[0] *= 2
    return np.sum(x**3)


@case(args=lambda rng: (rng.normal(size=5),))
def overwrite_after_use(x):
    a = np.exp(x)
    b = a * np.sin(a)
    a[1:4] = b[:3]
    a *= a
    return np.sum(a + b)


@case(args=lambda rng: (rng.normal(size=4), rng.normal()), wrt=(0, 1))
def plus_equals_shares_arrays_not_scalars(x, s):
    a = 2 * x
    b = a
    b += np.sin(x)
    t = s
    t += 1.0
    b = b + t
    return np.dot(a, b) * s


@case(args=lambda rng: (rng.normal(size=(4, 4)),))
def write_through_views(image):
    work = image.copy()
    interior = work[1:-1, 1:-1]
    flat = work.reshape(-1)
    interior *= image[0, 0]
    work.T[0] = np.cos(image[1])
    flat[::5] += 1.0
    return np.sum(interior**2) + flat @ np.sin(flat)


@case(args=lambda rng: (rng.uniform(0.5, 2, size=(3, 4)),))
def normalise_rows_by_iterating(counts):
    P = counts**2
    for row in P:
        row /= row.sum()
    return -np.sum(P * np.log(P))


@case(args=lambda rng: (rng.normal(size=7),))
def overlapping_slices(x):
    a = np.sin(x)
    a[1:] = a[:-1]
    a[0] = x[-1]
    a[1:] -= 0.5 * a[:-1] ** 2
    a[:] = a[::-1]
    return a @ x


@case(args=lambda rng: (rng.normal(size=(3, 3)), rng.normal(size=3)), wrt=(0, 1))
def out_arguments(A, x):
    tmp = np.empty(3)
    np.matmul(A, x, out=tmp)
    np.tanh(tmp, out=tmp)
    result = np.multiply(tmp, x, out=np.empty_like(x))
    np.add(result, tmp, result)
    return result.dot(tmp)


def pendulum_rhs(state, length, out):
    out[0] = state[1]
    out[1] = -9.81 / length * np.sin(state[0])


@case(args=lambda rng: (rng.uniform(0.5, 2), rng.normal(size=2)), wrt=(0, 1))
def callee_fills_buffer(length, start):
    state = np.array(start)
    rate = np.zeros(2)
    for _ in range(12):
        pendulum_rhs(state, length, rate)
        state += 0.02 * rate
    return state[0] ** 2 + state[1]


@case(args=lambda rng: (rng.normal(size=4), np.zeros(4)))
def workspace_passed_by_caller(x, scratch):
    scratch[:] = x**2
    scratch[1:] += np.sin(x[:-1])
    return np.sum(scratch * x)


@case(args=lambda rng: (rng.normal(size=(4, 4)) + 2 * np.eye(4)[rng.permutation(4)],))
def elimination_with_pivoting(A):
    U = A.copy()
    n = len(U)
    logdet = 0.0
    for k in range(n):
        p = k + np.argmax(np.abs(U[k:, k]))
        if p != k:
            U[[k, p]] = U[[p, k]]
        for i in range(k + 1, n):
            U[i, k:] -= U[i, k] / U[k, k] * U[k, k:]
        logdet += np.log(abs(U[k, k]))
    return logdet


@case(args=lambda rng: (rng.normal(size=6),))
def bubble_sort_by_swapping(x):
    a = x.copy()
    swapped = True
    while swapped:
        swapped = False
        for i in range(len(a) - 1):
            if a[i] > a[i + 1]:
                a[i], a[i + 1] = a[i + 1], a[i]
                swapped = True
    return np.sum(np.arange(6) * a**2)


@case(args=lambda rng: (rng.normal(size=(4, 4)),))
def copies_that_look_like_views(A):
    B = np.sin(A)
    picked = B[[0, 2]]
    picked *= 3.0
    corner = B[0, 0]
    columns_first = B.T.ravel()
    B[0, 0] = 0.0
    columns_first[1] = 5.0
    return corner * np.sum(B**2) + picked.sum() + columns_first @ A.ravel()
