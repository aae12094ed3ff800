"""SciPy's solvers: against the plain function, its differences, and closed forms."""

import numpy as np
import pytest
from scipy import integrate, optimize

import transpile as tp
from programs.solvers import POINT, PROGRAMS, TIGHT, TIMES, predators
from support.differences import gradient

QUICK = ("bracketed_root", "system_by_fsolve", "improper_integrals", "initial_value_problem")


def extrapolated(f, x):
    """Long steps, since a minimiser's result has only half the digits."""
    return (4 * gradient(f, x, step=2e-3) - gradient(f, x, step=4e-3)) / 3


@pytest.mark.parametrize(
    "f",
    [pytest.param(f, marks=() if f.__name__ in QUICK else pytest.mark.slow) for f in PROGRAMS],
)
def test_value_and_gradient(f):
    value, found = tp.value_and_grad(f)(POINT)
    np.testing.assert_allclose(value, f(POINT), rtol=1e-12)
    np.testing.assert_allclose(found, extrapolated(f, POINT), rtol=2e-5, atol=2e-5)


@pytest.mark.slow
@pytest.mark.parametrize("f", PROGRAMS)
def test_forward_mode_second_order_and_batches(f):
    g, points = tp.grad(f), np.stack([POINT, 1.02 * POINT])
    np.testing.assert_allclose(tp.jvp(f, (POINT,), (POINT,))[1], g(POINT) @ POINT, rtol=1e-10)
    along = (g(POINT * (1 + 1e-4)) - g(POINT * (1 - 1e-4))) / 2e-4
    np.testing.assert_allclose(tp.hvp(f)(POINT, POINT), along, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(tp.vmap(f)(points), [f(x) for x in points], rtol=1e-12)
    np.testing.assert_allclose(tp.vmap(g)(points), [g(x) for x in points], rtol=1e-10, atol=1e-13)


def test_third_derivative_of_a_root():
    third = tp.grad(tp.grad(tp.grad(lambda a: optimize.brentq(lambda x: x**3 - a, 0, 3))))
    np.testing.assert_allclose(third(2.0), 10 / 27 * 2 ** (-8 / 3), rtol=1e-12)


def test_a_loose_minimum_has_an_exact_derivative():
    def best(a):
        return optimize.minimize(lambda x: np.exp(x[0]) - a * x[0], [0.0], method="Nelder-Mead").x[
            0
        ]

    np.testing.assert_allclose(tp.grad(best)(3.0), 1 / 3, rtol=1e-12)


def test_the_derivative_of_an_integral_is_adaptive_where_the_value_is_flat():
    def area(a):
        return integrate.quad(lambda x: a * np.sin(200 * x), 0, 1)[0]

    np.testing.assert_allclose(tp.grad(area)(0.0), (1 - np.cos(200)) / 200, rtol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["RK23", "RK45", "DOP853", "Radau", "BDF", "LSODA"])
def test_every_method_at_its_default_tolerance(method):
    rate = 1e6 if method in ("Radau", "BDF", "LSODA") else 30.0

    def final(k):
        def slopes(t, y):
            return [-k * y[0], rate * (y[0] - y[1])]

        return integrate.solve_ivp(slopes, (0, 1), [1, 0], method).y[0, -1]

    value, slope = tp.value_and_grad(final)(2.0)
    np.testing.assert_allclose(value, final(2.0), rtol=1e-12)
    np.testing.assert_allclose(slope, -np.exp(-2), rtol=1e-6)


@pytest.mark.slow
def test_a_large_stiff_system():
    rates = np.logspace(-1, 5, 30)

    def total(y0):
        return integrate.odeint(lambda y, t: -rates * y, y0, [0, 1], mxstep=5000)[1].sum()

    np.testing.assert_allclose(tp.grad(total)(np.ones(30)), np.exp(-rates), atol=1e-7)


def test_a_program_may_go_another_way_when_the_solver_fails():
    def f(p):
        found = optimize.root(lambda x: x * x + p[0], 1.0)
        return found.x[0] if found.success else p[1]

    np.testing.assert_array_equal(tp.grad(f)(POINT), [0, 1, 0])


def test_a_result_leaves_as_scipys_own():
    def f(p):
        sol = integrate.solve_ivp(predators, (0, 2), [1, 1], t_eval=TIMES, args=(p[0], p[1]))
        return sol.y[0, -1], sol

    sol, expected = tp.grad(f, has_aux=True)(POINT)[1], f(POINT)[1]
    assert type(sol) is type(expected)
    assert sol.nfev == expected.nfev
    np.testing.assert_allclose(sol.y, expected.y, rtol=1e-12)


@pytest.mark.slow
def test_the_solvers_own_steps_have_no_derivative():
    def states(k):
        return integrate.solve_ivp(lambda t, y: -k * y, (0, 1), [1.0]).y[0]

    for derivative in tp.grad, tp.jacfwd:
        with pytest.raises(RuntimeError, match="t_eval"):
            derivative(lambda k: np.mean(states(k)))(2.0)
    slopes = tp.jvp(lambda k: states(k)[[0, -1]], (2.0,), (1.0,))[1]
    np.testing.assert_allclose(slopes, [0, -np.exp(-2)], rtol=1e-6)
    curvature = tp.grad(tp.grad(lambda k: states(k)[-1]))(2.0)
    np.testing.assert_allclose(curvature, np.exp(-2), rtol=1e-6)


LINE = np.array([1.3, -2.2, 3.7])
COMPLEX_STEPS = {
    "least_squares": lambda y: optimize.least_squares(
        lambda p: p[0] + np.arange(3) * p[1] - y, [0, 0], "cs"
    ).x[0],
    "minimize": lambda y: optimize.minimize(
        lambda p: np.sum((p[0] + np.arange(3) * p[1] - y) ** 2), [0, 0], jac="cs"
    ).x[0],
    "curve_fit": lambda y: optimize.curve_fit(
        lambda x, a, b: a + b * x, np.arange(3), y, method="trf", jac="cs"
    )[0][0],
}


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=pytest.mark.slow if k else ()) for k, n in enumerate(COMPLEX_STEPS)],
)
def test_a_fit_by_complex_steps(name):
    value, slope = tp.value_and_grad(COMPLEX_STEPS[name])(LINE)
    np.testing.assert_allclose(value, COMPLEX_STEPS[name](LINE), rtol=1e-12)
    np.testing.assert_allclose(slope, [5 / 6, 1 / 3, -1 / 6], rtol=1e-9)


def test_a_root_of_more_equations_than_unknowns():
    def f(a):
        return optimize.root(lambda v: [v[0] - a, v[0] - 1], [1.0], method="lm").x[0]

    np.testing.assert_allclose(tp.grad(f)(2.0), 0.5)


@pytest.mark.slow
def test_a_late_pulse():
    def f(dose):
        def slope(y, t):
            return -y + dose * np.exp(-9 * (t - 50) ** 2)

        return integrate.odeint(slope, [0.0], [0, 52.0], hmax=0.1, mxstep=5000)[-1, 0]

    np.testing.assert_allclose(tp.grad(f)(1.0), np.exp(1 / 36 - 2) * np.pi**0.5 / 3, rtol=1e-5)


def test_only_the_solver_prints(capsys):
    def f(a):
        def residual(x):
            print(x)
            return x * x - a

        return optimize.brentq(residual, 0, 2)

    f(2.0)
    expected = capsys.readouterr().out
    tp.grad(f)(2.0)
    assert capsys.readouterr().out == expected


def switched(p):
    return integrate.solve_ivp(lambda t, y: -y * (1 if t < p[1] else 2), (0, 2), [1.0], **TIGHT)


NO_DERIVATIVE = {
    "no root": lambda p: optimize.root(lambda x: x * x + p[0], 1.0).x[0],
    "step": lambda p: optimize.brentq(lambda x: (x > p[0]) - 0.5, 0, 2),
    "kink": lambda p: optimize.minimize_scalar(lambda x: abs(x - p[0]) + 0.1 * x * x).x,
    "valley": lambda p: optimize.minimize(lambda x: (x[0] * x[1] - p[0]) ** 2, [1, 2]).x[0],
    "cut short": lambda p: optimize.minimize(
        lambda x: np.cosh(x[0] - p[0]), [9], options={"maxiter": 1}
    ).x[0],
    "coupled": lambda p: optimize.newton(lambda x: x - p + 1e-3 * x[0], p)[1],
    "moving jump": lambda p: integrate.quad(lambda x: np.exp(x) * (x < p[0]), 0, 2)[0],
    "moving pole": lambda p: integrate.quad(lambda x: (p[0] - x) ** -0.5, 0, p[0])[0],
    "moving switch": lambda p: switched(p).y[0, -1],
    "blow-up": lambda p: integrate.solve_ivp(lambda t, y: p[0] * y * y, (0, 5), [1]).y[0, -1],
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("transform", [tp.grad, tp.jacfwd])
@pytest.mark.parametrize("name", NO_DERIVATIVE)
def test_no_number_is_given_where_the_method_does_not_apply(name, transform):
    with pytest.raises(RuntimeError, match=r"no derivative|jumps|does not converge"):
        transform(NO_DERIVATIVE[name])(POINT)


def counting(p):
    seen = []

    def residual(x):
        seen.append(x)
        return x - p[0]

    return optimize.brentq(residual, 0, 1) * len(seen)


def clamping(p):
    def slopes(y, t):
        y[0] = 1.0
        return -p * y

    return integrate.odeint(slopes, np.zeros(3), TIMES)[-1, 0]


REFUSED = {
    "changes something": counting,
    "writes to its argument": clamping,
    "`hess_inv`": lambda p: optimize.minimize(lambda x: np.cosh(p[0] * x[0]), [1]).hess_inv[0, 0],
    "`constraints`": lambda p: (
        optimize.minimize(lambda x: x @ p, p, constraints={"type": "eq", "fun": np.sum}).fun
    ),
    "`wvar`": lambda p: integrate.quad(np.exp, 0, 1, weight="cos", wvar=p[0])[0],
}


@pytest.mark.parametrize("reason", REFUSED)
def test_refusals(reason):
    with pytest.raises(tp.TranspileError, match=reason):
        tp.grad(REFUSED[reason])(POINT)
