"""Sparse Jacobians against differences, and gradients within a bound against those without.

The solvers and the wave are timed in processor time.
The exit status is 1 if a ratio is over its limit.
"""

import argparse
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from time import process_time

import numpy as np
from measuring import Table, best_times, empty_cache, peak_bytes
from scipy import integrate, optimize


def laplacian(u):
    inner = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
    return inner - 4 * u[1:-1, 1:-1]


def bratu(u):
    return laplacian(np.pad(u, 1)) * (len(u) + 1) ** 2 + 3 * np.exp(u)


def stencil_time(tp):
    u, jacobian = np.zeros((300, 300)), tp.jacobian(bratu, sparse=True)
    return [1e3 * time for time in best_times(partial(bratu, u), partial(jacobian, u))]


def stencil_memory(tp):
    jacobian = tp.jacobian(bratu, sparse=True)
    jacobian(np.zeros((3, 3)))
    return 200, peak_bytes(partial(jacobian, np.zeros((300, 301)))) / 1e6


def project(cameras, points):
    """As in SciPy's cookbook, "Large-scale bundle adjustment"."""
    angle = np.linalg.norm(cameras[:, :3], axis=1)[:, None]
    axis, cos = cameras[:, :3] / angle, np.cos(angle)
    along = np.sum(points * axis, axis=1)[:, None]
    seen = cos * points + np.sin(angle) * np.cross(axis, points) + along * (1 - cos) * axis
    seen = seen + cameras[:, 3:6]
    image = -seen[:, :2] / seen[:, 2:]
    radius = np.sum(image**2, axis=1)
    return (
        image * (cameras[:, 6] * (1 + radius * (cameras[:, 7] + radius * cameras[:, 8])))[:, None]
    )


def reprojection(x, count, by_camera, by_point, observed):
    cameras, points = x[: 9 * count].reshape(-1, 9), x[9 * count :].reshape(-1, 3)
    return (project(cameras[by_camera], points[by_point]) - observed).ravel()


def timed(solve, **options):
    start = process_time()
    result = solve(**options)
    return process_time() - start, result


def both_ways(solve, pattern, jacobian):
    """The seconds with differences, with the Jacobian, and in that; and the two solutions."""
    inside = []

    def clocked(*args):
        seconds, matrix = timed(partial(jacobian, *args))
        inside.append(seconds)
        return matrix

    (theirs, rough), (ours, exact) = timed(solve, jac_sparsity=pattern), timed(solve, jac=clocked)
    return (theirs, ours, sum(inside)), rough, exact


def bundle_adjustment(tp, wrap, cameras=49, points=7776, views=4):
    rng = np.random.default_rng(0)
    centre, spread = [0, 0, 0, 0, 0, -10, 500, 0, 0], [0.3, 0.3, 0.3, 1, 1, 1, 20, 0.01, 0.001]
    truth = np.append(rng.normal(centre, spread, (cameras, 9)), rng.normal(size=3 * points))
    by_camera = np.argsort(rng.random((points, cameras)))[:, :views].ravel()
    scene = cameras, by_camera, np.repeat(np.arange(points), views)
    observed = reprojection(truth, *scene, np.zeros((len(by_camera), 2))).reshape(-1, 2)
    args = *scene, observed + rng.normal(0, 0.5, observed.shape)
    start = truth * rng.normal(1, 0.02, len(truth))
    jacobian = wrap(tp.jacobian(reprojection, sparse=True))
    pattern = jacobian(start, *args)
    pattern.data[:] = 1
    solve = partial(
        optimize.least_squares, reprojection, start, x_scale="jac", ftol=1e-4, args=args
    )
    times, rough, exact = both_ways(solve, pattern, jacobian)
    np.testing.assert_allclose(exact.cost, rough.cost, rtol=1e-2)
    return times


def brusselator(t, y, side):
    u, v = y.reshape(2, side, side)
    spread = 0.002 * side**2
    reaction = u**2 * v
    du = 1 + reaction - 4.4 * u + spread * laplacian(np.pad(u, 1, mode="wrap"))
    dv = 3.4 * u - reaction + spread * laplacian(np.pad(v, 1, mode="wrap"))
    return np.concatenate([du.ravel(), dv.ravel()])


def reaction_diffusion(tp, wrap, side=48):
    x, y = np.meshgrid(*[np.linspace(0, 1, side)] * 2)
    start = np.append(22 * (y * (1 - y)) ** 1.5, 27 * (x * (1 - x)) ** 1.5)
    jacobian = wrap(tp.jacobian(brusselator, 1, sparse=True))
    jacobian(np.float64(0), start, side)  # SciPy passes the time as either kind of float
    pattern = jacobian(0.0, start, side)
    pattern.data[:] = 1
    solve = partial(integrate.solve_ivp, brusselator, (0, 11.5), start, "BDF", args=(side,))
    times, rough, exact = both_ways(solve, pattern, jacobian)
    np.testing.assert_allclose(exact.y[:, -1], rough.y[:, -1], rtol=0.05)
    return times


def wave(speed, steps):
    u, old, misfit = np.zeros(speed.shape), np.zeros(speed.shape), 0.0
    for t in range(steps):
        new = np.zeros(speed.shape)
        new[1:-1, 1:-1] = 2 * u[1:-1, 1:-1] - old[1:-1, 1:-1] + speed[1:-1, 1:-1] * laplacian(u)
        new[20, 20] += np.exp(-((t / 20 - 3) ** 2))
        u, old = new, u
        misfit += np.sum(u[5] ** 2)
    return misfit


def peak_resident():
    """Native code allocates where `tracemalloc` does not look. Linux counts in kB."""
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


def wave_gradient(jit, memory, steps):
    """The seconds and the megabytes of one call, in a process of its own."""
    import transpile as tp

    speed, gradient = np.full((200, 200), 0.2), tp.grad(wave, memory=memory)
    gradient = tp.jit(gradient) if jit else gradient
    gradient(speed, 3)
    before = peak_resident()
    seconds, _ = timed(partial(gradient, speed, steps))
    return seconds, peak_resident() - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", metavar="NAME", default="", help="sparse, solvers or wave")
    parser.add_argument("--steps", type=int, default=10_000, help="of the wave; 320 kB each")
    options, table = parser.parse_args(), Table()
    with empty_cache():
        import transpile as tp

        wraps = {"": lambda g: g, ", with jit": tp.jit}
        if options.k in "sparse":
            table.heading("a stencil on 300 x 300 unknowns", "function", "Jacobian")
            table.row("ms, once the pattern is known", 30, stencil_time, tp)
            table.row("MB, with finding it (against 200)", 1, stencil_memory, tp)
        if options.k in "solvers":
            table.heading("seconds to solve", "jac_sparsity", "sparse=True")
            for solve in (bundle_adjustment, reaction_diffusion):
                for label, wrap in wraps.items():
                    theirs, ours, inside = solve(tp, wrap)
                    table.row(solve.__name__.replace("_", " ") + label, 0.5, tuple, (theirs, ours))
                    table.row("  if the Jacobians took no time", 1, tuple, (theirs, ours - inside))
        for label in wraps if options.k in "wave" else ():
            context = multiprocessing.get_context("spawn")
            with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
                run = partial(wave_gradient, bool(label), steps=options.steps)
                (free, most), (bound, held) = pool.map(run, (None, "100MB"))
            table.heading(f"the gradient of a 200 x 200 wave{label}", "no bound", "100MB")
            table.row("seconds", 1.6, tuple, (free, bound))
            table.row("MB", round(100 / most, 3), tuple, (most, held))
    return int(table.missed > 0)


if __name__ == "__main__":
    sys.exit(main())
