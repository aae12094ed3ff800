"""Branches and loops, most of them steered by the data."""

import math

import numpy as np

from programs.corpus import case


@case(args=lambda rng: (rng.normal(scale=1.5, size=8), 1.0))
def huber_by_element(residuals, delta):
    total = 0
    for r in residuals:
        if -delta <= r <= delta:
            total += 0.5 * r**2
        elif r > delta:
            total += delta * (r - 0.5 * delta)
        else:
            total += delta * (-r - 0.5 * delta)
    return total


@case(args=lambda rng: (rng.uniform(3.1, 4.1), rng.uniform(0.1, 0.5)), wrt=(0, 1))
def friction_factor_regimes(log_reynolds, roughness):
    if roughness < 0:
        raise ValueError(f"roughness must not be negative, got {roughness}")
    reynolds = 10**log_reynolds
    if reynolds < 2000:
        return 64 / reynolds
    turbulent = 0.25 / math.log10(roughness / 37 + 5.74 / reynolds**0.9) ** 2
    if reynolds > 4000:
        return turbulent
    blend = (reynolds - 2000) / 2000
    return (1 - blend) * 64 / reynolds + blend * turbulent


@case(args=lambda rng: (rng.uniform(0.2, 4.0),))
def series_until_small(x):
    term = total = x
    k = 0
    while abs(term) > 1e-15:
        k += 1
        term *= -x * x / (2 * k * (2 * k + 1))
        total += term
    return total


@case(args=lambda rng: (rng.normal(size=7),))
def running_max_then_sum(scores):
    top = scores[0]
    for i in range(1, len(scores)):
        if scores[i] > top:
            top = scores[i]
    mass = 0.0
    for i in range(len(scores)):
        mass += np.exp(scores[i] - top)
    return top + np.log(mass)


@case(args=lambda rng: (rng.normal(0.5, 0.8, size=10),))
def skip_and_stop(doses):
    absorbed = 0.0
    for day, dose in enumerate(doses, start=1):
        if dose < 0:
            continue
        absorbed += np.sqrt(dose) / day
        if absorbed > 1.4:
            break
    else:
        absorbed = absorbed**2
    return absorbed


@case(args=lambda rng: (rng.normal(size=(4, 5)), 1.5))
def return_from_nested_loops(grid, level):
    seen = 0.0
    for i in range(grid.shape[0]):
        for j in range(grid.shape[1]):
            if grid[i, j] > level:
                return seen * grid[i, j] + np.sin(grid[i, j])
            seen += grid[i, j] ** 2
    return -seen


@case(args=lambda rng: (rng.uniform(0.3, 2.0), rng.normal(size=3)), wrt=(0, 1))
def step_count_from_data(duration, y0):
    n = int(np.ceil(duration / 0.15))
    dt = duration / n
    y = y0
    for _ in range(n):
        y = y - dt * np.tanh(y)
    return y @ y


@case(args=lambda rng: (rng.normal(size=3), int(rng.integers(0, 3))))
def loop_that_may_not_run(x, sweeps):
    weight = np.exp(x[0])
    z = x
    for _ in range(sweeps):
        z = np.sin(z) + 0.1 * z.sum()
    return weight * np.sum(z**2)


@case(args=lambda rng: (rng.normal(scale=3.0),))
def loop_that_only_ends_in_its_branch(x):
    if x > 0:
        y = x
        while y < 50:
            y *= 1.7
        return np.log(y) * x
    return np.cos(x)


@case(args=lambda rng: (np.sort(rng.normal(size=5)) + rng.normal(scale=1.5), 0.3))
def guard_keeps_index_in_range(edges, level):
    i = 0
    while i < len(edges) and edges[i] < level:
        i += 1
    if i == 0 or i == len(edges):
        return np.mean(edges) ** 2
    return (level - edges[i - 1]) / (edges[i] - edges[i - 1] + 0.5)


@case(args=lambda rng: (rng.normal(scale=2.0, size=4),))
def backtracking_line_search(x):
    def cost(p):
        return np.sum(np.log(np.cosh(p))) + 0.25 * np.sum(p**4)

    slope = np.tanh(x) + x**3
    step = 1.0
    while True:
        if (trial := cost(x - step * slope)) <= cost(x) - 0.3 * step * slope.dot(slope):
            break
        step /= 2
    return trial


@case(
    args=lambda rng: (
        rng.uniform(0.1, 2, size=5),
        str(rng.choice(["rbf", "matern", "cauchy"])),
        None,
    )
)
def match_on_option(r, kind, weights):
    assert r.ndim == 1, "distances must be a vector"
    match kind:
        case "rbf" | "gaussian":
            k = np.exp(-(r**2) / 2)
        case "matern":
            k = (1 + math.sqrt(3) * r) * np.exp(-math.sqrt(3) * r)
        case _:
            k = 1 / (1 + r**2)
    return k.sum() if weights is None else weights @ k


@case(args=lambda rng: (rng.normal(size=6), rng.uniform(0.5, 0.9)), wrt=(0, 1))
def three_term_recurrence(coeffs, x):
    b1, b2 = 0, 0
    for c in reversed(coeffs[1:]):
        b1, b2 = c + 2 * x * b1 - b2, b1
    return coeffs[0] + x * b1 - b2


@case(args=lambda rng: (rng.normal(size=(6, 2)), np.array([0.2, -0.1])))
def best_so_far_starts_as_none(points, query):
    nearest, best = None, float("inf")
    for p in points:
        d = np.sum((p - query) ** 2)
        if nearest is None or d < best:
            nearest, best = p, d
    return best + np.prod(nearest)
