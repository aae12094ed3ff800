"""The slope of every function of one argument, from its middle to its far tails, against mpmath."""

import numpy as np
import pytest
from scipy import special

import transpile as tp
from support.sweep.checks import watched
from transpile.ops import families, registry

mp = pytest.importorskip("mpmath")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
families.load("scipy")

SIZES = [1e-30, 1e-6, 0.3, 1 - 2**-16, 2.5, 19.3, 41.7, 600.3, 1e4 + 0.3, 1e9 + 0.3, 1e17, 1e30]
POINTS = np.array([*SIZES, *np.negative(SIZES)])


def normal(x):
    return mp.exp(-(x**2) / 2) / mp.sqrt(2 * mp.pi)


def scaled_erfc(x):
    return mp.hyperu(0.5, 0.5, x**2) / mp.sqrt(mp.pi) if x > 5 else mp.exp(x**2) * mp.erfc(x)


def inverse(slope):
    """For the inverse of a function, from that one's slope at the result."""
    return lambda x, out: 1 / slope(out)


def direct(slope):
    return lambda x, out: slope(x)


def gaussian(x):
    return 2 * mp.exp(-(x**2)) / mp.sqrt(mp.pi)


def hazard(x):
    return mp.sqrt(2 / mp.pi) / scaled_erfc(-x / mp.sqrt(2))


def trigamma(x):
    if x < 0:
        return (mp.pi / mp.sinpi(x)) ** 2 - trigamma(1 - x)
    return mp.psi(1, x) if x < 1e3 else 1 / x + 1 / (2 * x**2) + 1 / (6 * x**3)


DEGREE = np.pi / 180
SLOPES = {
    **dict.fromkeys([np.exp, np.expm1, special.expm1], mp.exp),
    **dict.fromkeys([np.exp2, special.exp2], lambda x: mp.log(2) * 2**x),
    **dict.fromkeys([np.log1p, special.log1p], lambda x: 1 / (1 + x)),
    **dict.fromkeys([np.cbrt, special.cbrt], lambda x: abs(x) ** (-mp.mpf(2) / 3) / 3),
    **dict.fromkeys([np.cos, special.cosm1], lambda x: -mp.sin(x)),
    **dict.fromkeys([special.gammaln, special.loggamma], mp.digamma),
    **dict.fromkeys([np.absolute, np.fabs], mp.sign),
    **dict.fromkeys([np.deg2rad, np.radians], lambda x: DEGREE),
    **dict.fromkeys([np.rad2deg, np.degrees], lambda x: 1 / DEGREE),
    np.positive: lambda x: 1,
    np.negative: lambda x: -1,
    np.square: lambda x: 2 * x,
    np.reciprocal: lambda x: -1 / x**2,
    np.sqrt: lambda x: 0.5 / mp.sqrt(x),
    np.log: lambda x: 1 / x,
    np.log2: lambda x: 1 / (x * mp.log(2)),
    np.log10: lambda x: 1 / (x * mp.log(10)),
    np.sin: mp.cos,
    np.tan: lambda x: mp.sec(x) ** 2,
    np.arcsin: lambda x: 1 / mp.sqrt(1 - x**2),
    np.arccos: lambda x: -1 / mp.sqrt(1 - x**2),
    np.arctan: lambda x: 1 / (1 + x**2),
    np.sinh: mp.cosh,
    np.cosh: mp.sinh,
    np.tanh: lambda x: mp.sech(x) ** 2,
    np.arcsinh: lambda x: 1 / mp.sqrt(x**2 + 1),
    np.arccosh: lambda x: 1 / mp.sqrt(x**2 - 1),
    np.arctanh: lambda x: 1 / (1 - x**2),
    special.exp10: lambda x: mp.log(10) * 10**x,
    special.erf: gaussian,
    special.erfc: lambda x: -gaussian(x),
    special.erfi: lambda x: 2 * mp.exp(x**2) / mp.sqrt(mp.pi),
    special.erfcx: lambda x: 2 * x * scaled_erfc(x) - 2 / mp.sqrt(mp.pi),
    special.dawsn: lambda x: 1 - 2 * x**2 * mp.hyp1f1(1, 1.5, -(x**2)),
    special.ndtr: normal,
    special.log_ndtr: hazard,
    special.expit: lambda x: mp.sech(x / 2) ** 2 / 4,
    special.log_expit: lambda x: 1 / (1 + mp.exp(x)),
    special.logit: lambda x: 1 / (x * (1 - x)),
    special.gamma: lambda x: mp.gamma(x) * mp.digamma(x),
    special.rgamma: lambda x: -mp.rgamma(x) * mp.digamma(x),
    special.digamma: trigamma,
    special.entr: lambda x: -1 - mp.log(x),
    special.exprel: lambda x: (mp.exp(x) * (x - 1) + 1) / x**2,
    special.expi: lambda x: mp.exp(x) / x,
    special.exp1: lambda x: -mp.exp(-x) / x,
    special.spence: lambda x: mp.log(x) / (1 - x),
    special.ellipk: lambda m: (mp.ellipe(m) / (1 - m) - mp.ellipk(m)) / (2 * m),
    special.ellipe: lambda m: (mp.ellipe(m) - mp.ellipk(m)) / (2 * m),
    special.sindg: lambda x: DEGREE * mp.cospi(x / 180),
    special.cosdg: lambda x: -DEGREE * mp.sinpi(x / 180),
    special.tandg: lambda x: DEGREE / mp.cospi(x / 180) ** 2,
    special.cotdg: lambda x: -DEGREE / mp.sinpi(x / 180) ** 2,
    special.i0: lambda x: mp.besseli(1, x),
    special.i1: lambda x: mp.besseli(0, x) - mp.besseli(1, x) / x,
    special.i0e: lambda x: (mp.besseli(1, x) - mp.sign(x) * mp.besseli(0, x)) / mp.exp(abs(x)),
    special.i1e: lambda x: (
        (mp.besseli(0, x) - (1 / x + mp.sign(x)) * mp.besseli(1, x)) / mp.exp(abs(x))
    ),
    special.k0: lambda x: -mp.besselk(1, x),
    special.k1: lambda x: -mp.besselk(0, x) - mp.besselk(1, x) / x,
    special.k0e: lambda x: (mp.besselk(0, x) - mp.besselk(1, x)) * mp.exp(x),
    special.k1e: lambda x: ((1 - 1 / x) * mp.besselk(1, x) - mp.besselk(0, x)) * mp.exp(x),
    special.j0: lambda x: -mp.besselj(1, x),
    special.j1: lambda x: mp.besselj(1, x, 1),
    special.y0: lambda x: -mp.bessely(1, x),
    special.y1: lambda x: mp.bessely(0, x) - mp.bessely(1, x) / x,
}
BY_RESULT = {
    special.erfinv: gaussian,
    special.erfcinv: lambda x: -gaussian(x),
    special.ndtri: normal,
    special.ndtri_exp: hazard,
}
REFERENCES = {
    **{function: direct(slope) for function, slope in SLOPES.items()},
    **{function: inverse(slope) for function, slope in BY_RESULT.items()},
    special.wrightomega: lambda x, w: w / (1 + w),
}
# SciPy's own values lose their digits from here on, since it reduces the argument in doubles.
OSCILLATING = [special.j0, special.j1, special.y0, special.y1]
IN_DEGREES = [special.sindg, special.cosdg, special.tandg, special.cotdg]
QUICK = np.tanh, special.expit, special.log_ndtr, special.erfcx, special.exprel


def each(functions):
    marks = {f: () if f in QUICK else pytest.mark.slow for f in functions}
    cases = [pytest.param(f, marks=marks[f], id=f.__name__) for f in functions]
    return pytest.mark.parametrize("function", cases)


def test_every_row_of_partials_for_one_real_argument_is_held():
    rows = {f for f, op in registry.OPS.items() if op.partials and getattr(f, "nin", 0) == 1}
    assert rows - set(REFERENCES) == {special.wofz}


@each(REFERENCES)
def test_slope(function):
    x = POINTS[abs(POINTS) < 1e5] if function in OSCILLATING + IN_DEGREES else POINTS
    x = x[np.isfinite(function(x)) & ((function(x) != 0) | (x > 0) | (x != np.round(x)))]
    expected = []
    for a in x:
        with mp.workdps(20 + int(2 * abs(np.log10(abs(a))))):  # so that nothing cancels
            expected.append(float(mp.re(REFERENCES[function](mp.mpf(a), mp.mpf(function(a))))))
    found = tp.grad(lambda x: np.sum(function(x)))(x)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-305)


@pytest.mark.parametrize("dtype", [np.float32, float])
@pytest.mark.parametrize("function", [np.logaddexp, np.logaddexp2])
def test_the_shares_in_a_sum_of_exponentials(function, dtype):
    x = np.array([-1e9, 1e17, 0, 50, -np.inf, np.inf], dtype)
    y = np.array([-1e9, 1e17, 50, 0, -np.inf, 1], dtype)
    small = 1 / (1 + (np.e if function is np.logaddexp else 2) ** 50.0)
    found = tp.grad(lambda x, y: np.sum(function(x, y)))(x, y)
    np.testing.assert_allclose(found, [0.5, 0.5, small, 1, 0.5, 1], rtol=1e-5)


def test_the_curvature_of_log_ndtr_tends_to_one():
    x = np.array([-1e9, -1e4, -20.0, -5.0, 0.0, 50.0])
    with mp.workdps(60):
        expected = [float(-hazard(a) * (a + hazard(a))) for a in map(mp.mpf, x)]
    np.testing.assert_allclose(tp.vmap(tp.grad(tp.grad(special.log_ndtr)))(x), expected, 1e-11)


@pytest.mark.parametrize("s", [-2.5, -7.0, -30.5])
def test_zeta_far_below_zero(s):
    np.testing.assert_allclose(tp.grad(special.zeta)(s), float(mp.zeta(s, derivative=1)), 1e-10)


WITH_RULES = sorted(
    (f for f, op in registry.OPS.items() if isinstance(f, np.ufunc) and (op.partials or op.jvp)),
    key=lambda f: f.__name__,
)
# At an infinite or a huge argument SciPy's own function may never return.
ENDLESS = special.hyp1f1, special.hyperu


@each([f for f in WITH_RULES if f not in ENDLESS and "d" * f.nin in [t[: f.nin] for t in f.types]])
def test_no_rule_hangs_or_raises(function):
    rules = registry.OPS[function].jvp or [True] * function.nin
    moving = [k for k in range(function.nin) if rules[k]]
    awkward = np.array([0.0, 1e-300, -1e-300, 1e300, -1e300, np.inf, -np.inf, np.nan])
    for k in moving:
        args = [awkward if j == k else np.full(8, 2.0 - j / 2) for j in range(function.nin)]
        tangents = [np.ones(8) if j in moving else None for j in range(function.nin)]
        with watched():
            value, _ = tp.jvp(function, tuple(args), tuple(tangents))
            np.testing.assert_array_equal(value, function(*args))
