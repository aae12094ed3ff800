"""Recover how well a rod conducts heat along its length, from temperatures measured afterwards.

The model is a solver with in-place loops, written for one experiment. `vmap` runs it on all the
experiments, `grad` differentiates it, and `jit` compiles the result.
"""

import time

import numpy as np

import transpile as tp

POINTS, EXPERIMENTS, STEPS, ITERATIONS = 32, 16, 40, 400


def diffuse(k, u, steps):
    u = u.copy()
    for _ in range(steps):
        for i in range(len(k)):
            flow = k[i] * (u[i + 1] - u[i])
            u[i] += flow
            u[i + 1] -= flow
    return u


def misfit(k, start, measured, steps):
    return np.sum((diffuse(k, start, steps) - measured) ** 2)


def loss(k, starts, measured, steps):
    return np.mean(tp.vmap(misfit, (None, 0, 0, None))(k, starts, measured, steps))


def python_loss(k, starts, measured, steps):
    """The same as `loss`, with nothing transformed."""
    return np.mean([misfit(k, *experiment, steps) for experiment in zip(starts, measured)])


def fit(value_and_slope, k, *data):
    """Minimise with Adam."""
    mean, square = np.zeros_like(k), np.zeros_like(k)
    for n in range(1, ITERATIONS + 1):
        value, slope = value_and_slope(k, *data)
        mean += 0.1 * (slope - mean)
        square += 0.001 * (slope**2 - square)
        k = k - 0.004 * (mean / (1 - 0.9**n)) / (np.sqrt(square / (1 - 0.999**n)) + 1e-12)
        if n == 1 or n % 100 == 0:
            print(f"  iteration {n:3}: loss {value:.2e}")
    return k


def seconds(function, *args, repeat=5):
    times = []
    for _ in range(repeat):
        start = time.perf_counter()
        function(*args)
        times.append(time.perf_counter() - start)
    return min(times)


def main():
    rng = np.random.default_rng(0)
    true_k = 0.1 + 0.06 * np.sin(np.linspace(0, 3 * np.pi, POINTS - 1))
    starts = rng.normal(size=(EXPERIMENTS, POINTS))
    measured = np.array([diffuse(true_k, start, STEPS) for start in starts])
    guess, data = np.full(POINTS - 1, 0.1), (starts, measured, STEPS)

    print("The gradient for one experiment, as transpile writes it:\n")
    print(tp.source(tp.grad(misfit), guess, starts[0], measured[0], STEPS))

    plain = tp.value_and_grad(loss)
    fast = tp.jit(plain)
    first = seconds(fast, guess, *data, repeat=1)
    print(f"For all {EXPERIMENTS} experiments, in native loops: {tp.source(fast).path}")
    print(
        f"Its first call took {first:.2f} s. The next run of this script finds it in the cache.\n"
    )

    v = rng.normal(size=guess.shape)
    expected = (python_loss(guess + 1e-6 * v, *data) - python_loss(guess - 1e-6 * v, *data)) / 2e-6
    found = fast(guess, *data)[1] @ v
    print(f"Slope in a random direction: {found:.7f} (finite differences: {expected:.7f})\n")

    print("Fitting:")
    k = fit(fast, guess, *data)
    before, after = (np.max(np.abs(estimate - true_k)) for estimate in (guess, k))
    print(f"Largest error in the conductivity: {before:.1e} before, {after:.1e} after\n")

    print("Time for one call (best of five):")
    for label, function in [
        ("loss alone, plain Python", python_loss),
        ("loss and gradient, grad + vmap", plain),
        ("loss and gradient, grad + vmap + jit", fast),
    ]:
        print(f"  {label:38}{1e3 * seconds(function, guess, *data):8.3f} ms")


if __name__ == "__main__":
    main()
