"""Programs that call SciPy's solvers. Each is a real function of a vector near `POINT`."""

import math

import numpy as np
from scipy import integrate, optimize
from scipy.integrate import odeint, quad, solve_ivp
from scipy.optimize import brentq

POINT = np.array([0.7, 1.3, 0.4])
TIGHT = {"rtol": 1e-11, "atol": 1e-12}
TIMES = np.linspace(0, 2, 6)
DATA = np.array([1.9, 1.5, 1.05, 0.85, 0.6, 0.5])
PROGRAMS = []


def program(f):
    PROGRAMS.append(f)
    return f


def kepler(anomaly, e, mean):
    return anomaly - e * np.sin(anomaly) - mean


@program
def bracketed_root(p):
    return brentq(lambda x: x**3 + p[0] * x - math.exp(p[1]), 0, 5 * p[1]) * p[2]


@program
def other_bracketed_roots(p):
    x, report = optimize.brenth(kepler, 0, 4, args=(p[0], p[1]), full_output=True)
    y = optimize.bisect(kepler, 0, 4, (p[2], x), xtol=1e-14)
    z = optimize.ridder(kepler, 0, 4, (p[2], y), 1e-14)
    return optimize.toms748(kepler, 0, 4, (p[0], z)) * report.root * report.converged


@program
def roots_in_a_loop(p):
    x = p[1]
    for k in range(3):
        try:
            x = brentq(lambda u: u * np.exp(p[0] * u) - x - k * p[2], 0.0, 0.9)
        except ValueError:
            x = x * p[2]
    return x


@program
def newton_on_numbers_and_arrays(p):
    x = optimize.newton(kepler, p[1], lambda x, e, m: 1 - e * np.cos(x), (p[0], p[1]), tol=1e-13)
    means = TIMES + x
    return np.sum(optimize.newton(kepler, means, args=(p[2], means), tol=1e-12) ** 2)


@program
def root_scalar_results(p):
    first = optimize.root_scalar(kepler, args=(p[0], p[1]), bracket=[0, 4], method="brentq")
    if not first.converged:
        raise RuntimeError(first.flag)
    second = optimize.root_scalar(lambda x: (x * x - p[2], 2 * x), x0=1.0, fprime=True)
    return first.root * second.root


def circle(v, radius, slope):
    x, y = v
    return [x**2 + y**2 - radius**2, y - slope * np.exp(x)]


@program
def system_by_fsolve(p):
    x, y = optimize.fsolve(circle, [1, 1], args=(p[1], p[2]), xtol=1e-12)
    (z,), _, flag, _ = optimize.fsolve(lambda z: np.cos(z) - x * z, 0.5, full_output=True)
    return y * z * p[0] if flag == 1 else 0.0


@program
def system_by_root(p):
    sol = optimize.root(circle, np.ones(2), (p[1], p[2]), tol=1e-12)
    assert sol.success, sol.message
    return sol.x[0] * sol["x"][1] * p[0]


@program
def fixed_points(p):
    x = optimize.fixed_point(lambda x: np.cos(p[0] * x), 0.5, xtol=1e-13)
    return x * np.sum(optimize.fixed_point(lambda v, c: np.sqrt(c + v), np.ones(3), (p,), 1e-13))


@program
def integral_with_moving_limits(p):
    value, _ = quad(lambda x, k: math.sin(k * x) * p[1], p[2], p[0] * p[1], args=(p[0],))
    return value


@program
def improper_integrals(p):
    tail = quad(lambda x: np.exp(-p[0] * x**2), p[2], np.inf, epsabs=1e-13)[0]
    return tail * quad(lambda x: x ** (p[0] - 1) * np.cos(p[1] * x), 0, 1, epsabs=1e-13)[0]


@program
def weighted_and_complex_integrals(p):
    wave = quad(lambda x: np.exp(-p[0] * x), 0, 3, weight="cos", wvar=9.0)[0]
    return wave + abs(quad(lambda x: np.exp(1j * p[1] * x), 0, p[2], complex_func=True)[0])


@program
def integrals_of_arrays(p):
    values, _ = integrate.quad_vec(lambda x: np.exp(-p * x * x), 0, p[1])
    return values @ p + integrate.fixed_quad(lambda x, k: np.cos(k * x), p[2], 2, (p[0],), 7)[0]


@program
def double_integral(p):
    return integrate.dblquad(lambda y, x: np.exp(-p[0] * x * y), 0, p[1], 0, lambda x: p[2] + x)[0]


@program
def triple_integral(p):
    return integrate.tplquad(
        lambda z, y, x: p[0] * x * z + y, 0, 1, 0, p[1], 0, lambda x, y: p[2] * y
    )[0]


@program
def root_of_an_integral(p):
    return brentq(lambda b: quad(lambda x: np.exp(p[0] * x * x), 0, b)[0] - p[1], 0, 3, xtol=1e-14)


def predators(t, y, a, b):
    prey, hunters = y
    return [a * prey - prey * hunters, b * prey * hunters - hunters + 0.1 * np.sin(t)]


@program
def initial_value_problem(p):
    sol = solve_ivp(predators, (0, 2), [p[2], 1], t_eval=TIMES, args=(p[0], p[1]), **TIGHT)
    return np.sum((sol.y[0] - DATA) ** 2 * sol.t) if sol.success else np.inf


@program
def moving_ends(p):
    sol = solve_ivp(lambda t, y: -p[0] * t * y**2, [p[2], p[1]], p[:2], "DOP853", **TIGHT)
    return sol.y[0, -1] * sol.y[1, -1] * sol.t[-1]


@program
def dense_output(p):
    sol = solve_ivp(predators, (0, 2), [1, 1], args=(p[0], p[1]), dense_output=True, **TIGHT)
    return sol.sol(p[2])[0] + np.sum(sol.sol(TIMES[::-1]) ** 2)


@program
def writes_around_a_solve(p):
    y, total = np.array([p[2], 1]), 0.0
    for k in range(2):
        sol = solve_ivp(predators, (k, k + 1), y, args=(p[0], p[1]), dense_output=True, **TIGHT)
        y[0] = 9.0
        y = sol.y[:, -1]
        y[1] += p[2]
        root = optimize.fsolve(circle, [1, 1], args=(2 * p[1], p[2]), xtol=1e-12)
        root[0] *= y[0]
        total += sol.sol(k + 0.5) @ root
    return total


@program
def terminal_event(p):
    def falling(t, y):
        return [y[1], -p[1] + p[2] * y[1] ** 2]

    def ground(t, y):
        return y[0] - 0.1 * p[2]

    ground.terminal = True
    ground.direction = -1
    sol = solve_ivp(falling, (0, 10), [p[0], 0], events=ground, **TIGHT)
    return sol.t_events[0][0] * sol.y_events[0][0, 1] + sol.y[1, -1] + sol.t[-1]


@program
def complex_state(p):
    h = np.array([[p[0], p[1]], [p[1], -p[0]]])
    sol = solve_ivp(lambda t, y: -1j * h @ y, (0, 1), np.array([1, 1j * p[2]]), **TIGHT)
    return abs(sol.y[1, -1]) ** 2


@program
def by_odeint(p):
    ys = odeint(lambda y, t, a, b: predators(t, y, a, b), [p[2], 1], TIMES, (p[0], p[1]), **TIGHT)
    decay = odeint(lambda t, y: -p[0] * y * t, 1.0, p[2] + p[1] * TIMES, tfirst=True, **TIGHT)
    return np.sum(ys[:, 1] * decay[:, 0])


@program
def shooting(p):
    def miss(v):
        sol = solve_ivp(lambda t, y: [y[1], -p[0] * np.sin(y[0])], (0, 1), [p[2], v], **TIGHT)
        return sol.y[0, -1] - p[1]

    return brentq(miss, 0, 3)


@program
def minima_of_numbers(p):
    free = optimize.minimize_scalar(lambda x: np.cosh(x - p[0]) + p[1] * x, tol=1e-12)
    held = optimize.minimize_scalar(
        lambda x: (x - p[1]) ** 2, bounds=(0, p[2]), method="bounded", options={"xatol": 1e-12}
    )
    return free.x * free.fun + held.fun + optimize.fminbound(kepler, p[0], 2, (p[2], 1), 1e-12)


@program
def minima_by_older_functions(p):
    def well(x):
        return np.sum(np.cosh(x - p[0]) + p[1] * x)

    x = optimize.brent(well, tol=1e-12) * optimize.golden(well, brack=(0, 1), tol=1e-12)
    return x + p[2] * optimize.fmin(well, 0.0, xtol=1e-10, disp=False)[0]


def bowl(x, p):
    rest = x - p[:2]
    return np.sum(np.cosh(rest)) + p[2] * x[0] * x[1], np.sinh(rest) + p[2] * x[::-1]


@program
def minimum_of_a_vector(p):
    found = optimize.minimize(bowl, [0, 0], (p,), jac=True, tol=1e-12)
    return found.x[0] + found.fun


@program
def minimum_within_bounds(p):
    found = optimize.minimize(
        lambda x: bowl(x, p)[0],
        np.zeros(2),
        jac=lambda x: bowl(x, p)[1],
        bounds=[(None, None), (0, p[0])],
        options={"ftol": 0, "gtol": 1e-12},
    )
    return found.x @ p[1:]


def decay(t, height, rate):
    return height * np.exp(-rate * t)


def decay_slopes(t, height, rate):
    return np.stack([decay(t, 1, rate), -t * decay(t, height, rate)], 1)


EXACT = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15}


@program
def robust_fit(p):
    def misfit(x, data):
        return decay(TIMES, x[0], x[1]) - data

    def slopes(x, data):
        return decay_slopes(TIMES, x[0], x[1])

    data = DATA ** p[0] + p[1] * TIMES**2 / 20
    fit = optimize.least_squares(
        misfit, [1, 1], slopes, (0, 9), loss="soft_l1", f_scale=p[2], args=(data,), **EXACT
    )
    x, _ = optimize.leastsq(misfit, fit.x, (data,), slopes, **EXACT)
    return fit.x[1] + fit.cost + fit.fun[0] + x[0]


@program
def fitted_curve(p):
    best, covariance = optimize.curve_fit(
        decay, TIMES * p[0], DATA ** p[1], sigma=1 + p[2] * TIMES, jac=decay_slopes, **EXACT
    )
    return best[0] * best[1] + np.sqrt(covariance[1, 1])


@program
def nonnegative_fit_and_assignment(p):
    x, distance = optimize.nnls(np.stack([np.exp(-p[0] * TIMES), -(TIMES ** p[1]), -DATA], 1), DATA)
    costs = np.sin(np.outer(p, [1, 2, 5]))
    rows, columns = optimize.linear_sum_assignment(costs)
    return x @ p + distance + costs[rows, columns].sum()
