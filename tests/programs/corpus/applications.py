"""Whole small programs from science, engineering and statistics."""

import numpy as np

from programs.corpus import case


@case(
    args=lambda rng: (
        rng.normal(scale=0.5, size=3),
        np.where(np.arange(10) == 4, np.nan, rng.normal(size=10).cumsum()),
    )
)
def kalman_likelihood(log_noise, observations):
    q_level, q_trend, r = np.exp(log_noise)
    F = np.array([[1.0, 1.0], [0.0, 1.0]])
    H = np.array([[1.0, 0.0]])
    Q = np.diag([q_level, q_trend])
    x = np.zeros((2, 1))
    P = 10 * np.eye(2)
    loglik = 0
    for y in observations:
        x = F @ x
        P = F @ P @ F.T + Q
        if np.isnan(y):
            continue
        innovation = y - H @ x
        S = H @ P @ H.T + r
        K = P @ H.T @ np.linalg.inv(S)
        x += K @ innovation
        P -= K @ H @ P
        loglik -= 0.5 * (np.log(2 * np.pi * S) + innovation**2 / S).item()
    return loglik


@case(
    args=lambda rng: (
        rng.normal(size=(3, 3)),
        rng.normal(size=(3, 4)),
        rng.integers(0, 4, size=10),
    ),
    wrt=(0, 1),
)
def hmm_forward(transition_logits, emission_logits, symbols):
    def rows_to_probabilities(logits):
        p = np.exp(logits - logits.max(axis=1, keepdims=True))
        return p / p.sum(axis=1, keepdims=True)

    A = rows_to_probabilities(transition_logits)
    B = rows_to_probabilities(emission_logits)
    T, n = len(symbols), A.shape[0]
    alpha = np.zeros((T, n))
    scale = np.zeros(T)
    for t, symbol in enumerate(symbols):
        if t == 0:
            alpha[t] = B[:, symbol] / n
        else:
            for j in range(n):
                alpha[t, j] = alpha[t - 1].dot(A[:, j]) * B[j, symbol]
        scale[t] = alpha[t].sum()
        alpha[t] /= scale[t]
    return np.log(scale).sum()


def conjugate_gradient(apply, b, tol=1e-11, max_iter=50):
    x = np.zeros_like(b)
    r = b.copy()
    p = r.copy()
    rr = r @ r
    for _ in range(max_iter):
        Ap = apply(p)
        step = rr / (p @ Ap)
        x += step * p
        r -= step * Ap
        rr, previous = r @ r, rr
        if np.sqrt(rr) < tol:
            return x, True
        p *= rr / previous
        p += r
    return x, False


@case(args=lambda rng: (rng.normal(scale=0.3, size=7), rng.normal(size=6)), wrt=(0, 1))
def compliance_by_conjugate_gradient(log_conductivity, source):
    k = np.exp(log_conductivity)

    def laplacian(u):
        flux = k * np.diff(np.concatenate(([0.0], u, [0.0])))
        return flux[:-1] - flux[1:]

    u, converged = conjugate_gradient(laplacian, source)
    if not converged:
        raise RuntimeError("conjugate gradient did not converge")
    return source @ u


def thomas(lower, diagonal, upper, rhs):
    b, d = map(np.array, (diagonal, rhs))
    n = len(d)
    for i in range(1, n):
        w = lower[i - 1] / b[i - 1]
        b[i] -= w * upper[i - 1]
        d[i] -= w * d[i - 1]
    x = b
    x[-1] = d[-1] / b[-1]
    for i in range(n - 2, -1, -1):
        x[i] = (d[i] - upper[i] * x[i + 1]) / b[i]
    return x


@case(args=lambda rng: (rng.uniform(0.5, 2), rng.normal(size=7)), wrt=(0, 1))
def implicit_diffusion_by_thomas(diffusivity, u):
    n = u.size
    r = diffusivity * 0.4
    off = -r * np.ones(n - 1)
    main = np.full(n, 1 + 2 * r)
    main[[0, -1]] = 1 + r
    for _ in range(3):
        u = thomas(off, main, off, u)
    return np.sum(u**2)


def gravity(pos, mass, force):
    force.fill(0.0)
    for i in range(len(mass)):
        for j in range(i):
            d = pos[j] - pos[i]
            pull = mass[i] * mass[j] * d / (d @ d + 0.1) ** 1.5
            force[i] += pull
            force[j] -= pull


@case(
    args=lambda rng: (
        rng.normal(size=(4, 3)),
        rng.normal(size=(4, 3)),
        rng.uniform(0.5, 2, size=4),
    ),
    wrt=(0, 1, 2),
)
def n_body_leapfrog(pos, vel, mass):
    dt = 0.05
    force = np.empty_like(pos)
    gravity(pos, mass, force)
    for _ in range(4):
        vel += 0.5 * dt * force / mass[:, None]
        pos += dt * vel
        gravity(pos, mass, force)
        vel += 0.5 * dt * force / mass[:, None]
    return np.linalg.norm(pos[0] - pos[1]) + 0.5 * np.sum(mass * np.sum(vel**2, axis=1))


@case(args=lambda rng: (rng.uniform(0.5, 1, size=(6, 7)), rng.normal(scale=0.1, size=10)))
def wave_equation_with_rotating_buffers(speed, recorded):
    courant2 = (0.5 * speed[1:-1, 1:-1]) ** 2
    old = np.zeros(speed.shape)
    now = np.zeros(speed.shape)
    new = np.zeros(speed.shape)
    trace = []
    for step in range(len(recorded)):
        centre = now[1:-1, 1:-1]
        laplacian = now[2:, 1:-1] + now[:-2, 1:-1] + now[1:-1, 2:] + now[1:-1, :-2] - 4 * centre
        new[1:-1, 1:-1] = 2 * centre - old[1:-1, 1:-1] + courant2 * laplacian
        new[2, 2] += np.exp(-((step - 2.0) ** 2))
        new[0, :] = new[1, :]
        old, now, new = now, new, old
        trace.append(now[3, 4])
    misfit = np.array(trace) - recorded
    return 0.5 * misfit @ misfit


SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0.5, 0.5]])
TRIANGLES = np.array([[0, 1, 4], [1, 2, 4], [2, 3, 4], [3, 0, 4]])


@case(
    args=lambda rng: (SQUARE + rng.normal(scale=0.05, size=(5, 2)), rng.uniform(0.5, 2, size=4)),
    wrt=(0, 1),
)
def finite_element_assembly(nodes, conductivity):
    n = len(nodes)
    K = np.zeros((n, n))
    load = np.zeros(n)
    reference = np.array([[-1, 1, 0], [-1, 0, 1]])
    for e, tri in enumerate(TRIANGLES):
        J = reference @ nodes[tri]
        area = abs(np.linalg.det(J)) / 2
        B = np.linalg.solve(J, reference)
        np.add.at(K, (tri[:, None], tri[None, :]), conductivity[e] * area * B.T @ B)
        load[tri] += area / 3
    free = np.setdiff1d(np.arange(n), [0, 3])
    u = np.zeros(n)
    u[free] = np.linalg.solve(K[free][:, free], load[free])
    return load @ u


@case(
    args=lambda rng: (rng.uniform(0.9, 1.1), rng.uniform(0.15, 0.3), rng.uniform(0.01, 0.05), 7),
    wrt=(0, 1, 2),
)
def monte_carlo_barrier_option(spot, volatility, rate, seed, strike=1.0, barrier=0.75):
    rng = np.random.default_rng(seed)
    n_paths, n_steps = 12, 6
    dt = 1.0 / n_steps
    price = np.full(n_paths, spot)
    average = np.zeros(n_paths)
    alive = np.ones(n_paths, dtype=bool)
    for _ in range(n_steps):
        z = rng.standard_normal(n_paths)
        price *= np.exp((rate - volatility**2 / 2) * dt + volatility * np.sqrt(dt) * z)
        alive &= price > barrier
        average += price / n_steps
    payoff = np.maximum(average - strike, 0.0) * alive
    return np.exp(-rate) * payoff.mean()


def soft_minimum(a, b, c, gamma):
    lowest = min(a, b, c)
    return lowest - gamma * np.log(sum(np.exp((lowest - v) / gamma) for v in (a, b, c)))


@case(args=lambda rng: (rng.normal(size=5), rng.normal(size=4)), wrt=(0, 1))
def soft_time_warping(x, y, gamma=0.5):
    n, m = len(x), len(y)
    cost = np.subtract.outer(x, y) ** 2
    R = np.full((n + 1, m + 1), np.inf)
    R[0, 0] = 0
    for i in range(1, n + 1):
        for j in range(1, m + 1):
            R[i, j] = cost[i - 1, j - 1] + soft_minimum(
                R[i - 1, j], R[i, j - 1], R[i - 1, j - 1], gamma
            )
    return R[n, m]


@case(
    args=lambda rng: (
        {name: rng.normal(size=(4, 4)) / 2 for name in "qkvo"},
        rng.normal(size=(5, 4)),
    ),
    wrt=(0, 1),
)
def causal_attention(weights, x, heads=2):
    length, width = x.shape
    size = width // heads

    def split(a):
        return a.reshape(length, heads, size).transpose(1, 0, 2)

    normed = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    q, k, v = (split(normed @ weights[name]) for name in "qkv")
    scores = q @ k.swapaxes(-1, -2) / size**0.5
    scores = np.where(np.tri(length, dtype=bool), scores, -np.inf)
    attention = np.exp(scores - scores.max(-1, keepdims=True))
    attention /= attention.sum(-1, keepdims=True)
    merged = np.moveaxis(attention @ v, 0, 1).reshape(length, -1)
    return np.mean((x + merged @ weights["o"]) ** 2)


@case(args=lambda rng: (rng.normal(scale=0.3, size=4), rng.normal(size=(7, 2)), rng.normal(size=7)))
def gaussian_process_evidence(theta, X, y):
    amplitude, noise = np.exp(theta[:2])
    Z = X / np.exp(theta[2:])
    norms = np.sum(Z**2, axis=1)
    squared = norms.reshape(-1, 1) + norms - 2 * Z.dot(Z.T)
    K = amplitude**2 * np.exp(-0.5 * squared)
    K.flat[:: len(X) + 1] += noise**2
    L = np.linalg.cholesky(K)
    alpha = np.linalg.solve(L.T, np.linalg.solve(L, y))
    fit = -0.5 * y @ alpha
    complexity = -np.log(L.diagonal()).sum()
    return fit + complexity - len(y) / 2 * np.log(2 * np.pi)


def eccentric_anomaly(mean_anomaly, e):
    E = mean_anomaly if e < 0.5 else np.pi
    for _ in range(50):
        correction = (E - e * np.sin(E) - mean_anomaly) / (1 - e * np.cos(E))
        E -= correction
        if abs(correction) < 1e-12:
            break
    else:
        raise RuntimeError("Kepler's equation did not converge")
    return E


@case(
    args=lambda rng: (
        rng.uniform([3, 0.1, 0.5], [5, 0.8, 2]),
        rng.uniform(0, 8, size=5),
        rng.normal(size=5),
    )
)
def radial_velocity_by_newton(params, times, measured):
    period, e, amplitude = params
    chi2 = 0.0
    for t, v in zip(times, measured):
        E = eccentric_anomaly(2 * np.pi * (t / period % 1), e)
        true_anomaly = 2 * np.arctan2(
            np.sqrt(1 + e) * np.sin(E / 2), np.sqrt(1 - e) * np.cos(E / 2)
        )
        chi2 += (amplitude * (np.cos(true_anomaly) + e) - v) ** 2
    return chi2


def random_tree(rng, leaves):
    if leaves == 1:
        return int(rng.integers(5))
    left = int(rng.integers(1, leaves))
    return (random_tree(rng, left), random_tree(rng, leaves - left))


def encode(tree, params):
    if isinstance(tree, int):
        return params["embedding"][tree], 0.0
    (left, left_cost), (right, right_cost) = encode(tree[0], params), encode(tree[1], params)
    children = np.concatenate([left, right])
    parent = np.tanh(params["W"] @ children)
    error = params["W"].T @ parent - children
    return parent, left_cost + right_cost + error @ error


@case(
    args=lambda rng: (
        {"embedding": rng.normal(size=(5, 3)), "W": rng.normal(size=(3, 6)) / 2},
        random_tree(rng, 6),
    )
)
def tree_recursive_autoencoder(params, tree):
    root, reconstruction = encode(tree, params)
    return np.log1p(np.exp(-root.sum())) + 0.1 * reconstruction


def scene_distance(p, centre, radius):
    return min(np.linalg.norm(p - centre) - radius, p[1] + 1.0)


@case(args=lambda rng: (rng.normal([0.1, 0, 3.2], 0.25), rng.uniform(0.8, 1.2)), wrt=(0, 1))
def ray_marching(centre, radius):
    image = np.zeros((3, 2))
    for row, v in enumerate((-0.6, 0.0, 0.7)):
        for col, u in enumerate((-0.1, 0.25)):
            direction = np.array([u, v, 1.0])
            direction /= np.linalg.norm(direction)
            t, steps, hit = 0.0, 0, False
            while steps < 30 and t < 8 and not hit:
                d = scene_distance(t * direction, centre, radius)
                t += d
                steps += 1
                hit = d < 0.02
            image[row, col] = np.exp(-0.3 * t) if hit else 0.05
    return np.mean((image - 0.3) ** 2)


LATTICE = 1.5 * np.array([[i, j] for i in range(3) for j in range(3)])


@case(
    args=lambda rng: (LATTICE + rng.normal(scale=0.12, size=(9, 2)), rng.uniform(0.9, 1.1)),
    wrt=(0, 1),
)
def lennard_jones_periodic(positions, sigma, box=4.5, cutoff=1.9):
    def pair(r2):
        s6 = (sigma**2 / r2) ** 3
        return 4 * (s6 * s6 - s6)

    energy = 0.0
    for i in range(len(positions) - 1):
        d = positions[i + 1 :] - positions[i]
        d -= box * np.rint(d / box)
        r2 = np.einsum("ij,ij->i", d, d)
        near = r2[r2 < cutoff**2]
        energy += np.sum(pair(near) - pair(cutoff**2))
    return energy
