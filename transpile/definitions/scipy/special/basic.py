"""`scipy.special`. Every ufunc batches, and those in the tables here also have derivatives."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

import transpile_runtime as rt
from transpile.definitions.scipy.special.slopes import (
    for_reals,
    runtime_op,
    set_last_slopes,
    set_slopes,
)
from transpile.ir import Op
from transpile.ops.common import inexact
from transpile.ops.elementwise import AT_POLE, CAST, OVER, elementwise, operand, ufunc_op
from transpile.ops.reductions import reduce, reduction
from transpile.ops.registry import (
    CONSTANTS,
    OPS,
    compile_time,
    defines,
    models,
    static,
    unsupported,
)
from transpile.ops.shapes import axes_of

for _ufunc in vars(special).values():
    if isinstance(_ufunc, np.ufunc) and hasattr(special, _ufunc.__name__):
        ufunc_op(_ufunc, "special")
OPS[special.digamma].name = "special.digamma"

POLYGAMMA = elementwise("special.polygamma", special.polygamma)
ZETA = elementwise("special.zeta", special.zeta)
defines(special.polygamma)(lambda n, x: POLYGAMMA(operand(n), operand(x)))
defines(special.zeta)(
    lambda x, q=None: ZETA(operand(x)) if q is None else ZETA(operand(x), operand(q))
)

ERF_SLOPE = 2 / math.sqrt(math.pi)
ROOT_TWO_PI = math.sqrt(2 * math.pi)
DEGREE = math.pi / 180
POWER_SLOPES: Any = OPS[np.power].partials


def _log_beta(a, b, out):
    both = special.digamma(a + b)
    return special.digamma(a) - both, special.digamma(b) - both


def _rgamma(x, out):
    """At a zero the digamma function has a pole, so there the slope comes by reflection."""
    is_zero = (out == 0) & (np.real(x) <= 0)
    regular, y = np.where(is_zero, 1, x), 1 - np.where(is_zero, x, 0)
    reflected = -special.gamma(y) * (
        np.cos(np.pi * y) + np.sin(np.pi * y) / np.pi * special.digamma(y)
    )
    return (np.where(is_zero, reflected, -out * special.digamma(regular)),)


def _binom(n, k, out):
    """Where it is zero, it is taken as `beta(n + 1, gap) * sin(pi * gap) / pi`."""
    is_zero = (out == 0) & (k > n) & (n > -1)
    gap, rest = np.where(is_zero, k - n, 1), special.digamma(np.where(is_zero, 1, n - k + 1))
    wave = special.beta(np.where(is_zero, n + 1, 1), gap) * np.cos(np.pi * gap)
    wave, rest = np.where(is_zero, wave, 0), np.where(is_zero, special.digamma(gap), rest)
    return out * (special.digamma(n + 1) - rest) - wave, out * (
        rest - special.digamma(k + 1)
    ) + wave


def _poch(z, m, out):
    """It is `gamma(z + m) * rgamma(z)`, which is zero at a pole of `gamma(z)` alone."""
    is_zero = (out == 0) & (z <= 0)
    at, factor = np.where(is_zero, z, 0), special.gamma(np.where(is_zero, z + m, 1))
    through_pole = factor * _rgamma(at, special.rgamma(at))[0]
    in_m = out * special.digamma(z + m)
    regular = out * (special.digamma(z + m) - special.digamma(np.where(is_zero, 1, z)))
    return np.where(is_zero, in_m + through_pole, regular), in_m


def _exprel(x):
    """The slope of `expm1(x) / x`, by its series where the quotient would cancel."""
    near = abs(x) < 0.5
    small, large = np.where(near, x, 0), np.where(near, 1, x)
    series = 0
    for k in range(16, 0, -1):
        series = series * small + k / math.factorial(k + 1)
    return np.where(near, series, (np.exp(large) * (1 - 1 / large) + 1 / large) / large)


def _past_the_hazard(u):
    """`pdf(u) / sf(u) - u` for the normal distribution. Far out it is a continued fraction."""
    far = np.real(u) > 12
    large, small = np.where(far, u, 12), np.where(far, 0, u)
    tail = 0
    for k in range(14, 0, -1):
        tail = k / (large + tail)
    return np.where(far, tail, HAZARD(small) - small)


def _normal_hazard(u):
    return ERF_SLOPE / math.sqrt(2) / special.erfcx(u / math.sqrt(2))


HAZARD: Op = elementwise(
    "rt.normal_hazard",
    rt.normal_hazard,
    partials=lambda u, out: (out * _past_the_hazard(u),),
    expand=_normal_hazard,
)


def _erfcx(x, out):
    return (-math.sqrt(2) * out * _past_the_hazard(math.sqrt(2) * x),)


def _dawson(x, out):
    """Far out `2 * x * out` is 1 to rounding, and the asymptotic series takes over."""
    far = (abs(x) > 12) & (np.imag(x) == 0)
    step, series = 0.5 * (1 / np.where(far, x, 12)) ** 2, 0
    for k in range(15, 0, -1):
        series = (2 * k - 1) * step * (1 + series)
    return (np.where(far, -series, 1 - 2 * x * out),)


@compile_time
def _hankel_series(order: int, second_kind: bool) -> tuple[float, ...]:
    """The slope of a scaled Bessel function is `x**-1.5` times this polynomial in `1 / x`."""
    term, slopes = math.sqrt(math.pi / 2) if second_kind else 1 / ROOT_TWO_PI, []
    for k in range(4):
        slopes.append(-(k + 0.5) * term)
        term *= (4 * order**2 - (2 * k + 1) ** 2) / (8 * (k + 1)) * (1 if second_kind else -1)
    return tuple(slopes[::-1])


def _scaled_bessel(order, x, difference, second_kind=False):
    """The slope is a difference of two such functions, until those agree to many digits."""
    far = abs(x) > 1e4
    size, series = np.where(far, abs(x), 1), 0
    for coefficient in _hankel_series(order, second_kind):
        series = series / size + coefficient
    series = series / size**1.5
    return np.where(far, series if order else np.sign(x) * series, difference)


def _box_cox(log, base, power):
    """At a base of 0 the value is `-1 / power` for a positive power, and else stays at `-inf`."""
    inside = np.where(base == 0, 0, log)
    at_zero = np.where(power > 0, power, np.inf) ** -2
    return base ** (power - 1), np.where(base == 0, at_zero, inside**2 * _exprel(power * inside))


def _inverse_box_cox(log, base, power):
    by_base, by_power = _box_cox(log, base, power)
    return 1 / by_base, -by_power / by_base


def _sinc(x):
    """`sin(x) / x`, in a form whose derivatives do not cancel near 0."""
    near = abs(x) < 1
    large = np.where(near, 1, x)
    series = special.hyp0f1(1.5, -(np.where(near, x, 0) ** 2) / 4)
    return np.where(near, series, np.sin(large) / large)


def _spence(z, out):
    return (np.log(z) / (1 - z) if np.iscomplexobj(z) else -1 / special.exprel(np.log(z)),)


def _huber(delta, r, out):
    return np.maximum(abs(r) - delta, 0), np.clip(r, -delta, delta)


def _pseudo_huber(delta, r, out):
    root = np.hypot(1, r / delta)
    return 2 * out / delta - r**2 / (delta * root), r / root


PARTIALS: dict[Any, Any] = {
    special.erf: lambda x, out: (ERF_SLOPE * np.exp(-(x**2)),),
    special.erfc: lambda x, out: (-ERF_SLOPE * np.exp(-(x**2)),),
    special.erfcx: _erfcx,
    special.erfi: lambda x, out: (ERF_SLOPE * np.exp(x**2),),
    special.erfinv: lambda y, out: (np.exp(out**2) / ERF_SLOPE,),
    special.erfcinv: lambda y, out: (-np.exp(out**2) / ERF_SLOPE,),
    special.dawsn: _dawson,
    special.wofz: lambda z, out: (1j * ERF_SLOPE - 2 * z * out,),
    special.ndtr: lambda x, out: (np.exp(-0.5 * x**2) / ROOT_TWO_PI,),
    special.log_ndtr: lambda x, out: (HAZARD(-x),),
    special.ndtri: lambda y, out: (ROOT_TWO_PI * np.exp(0.5 * out**2),),
    special.ndtri_exp: lambda y, out: (1 / HAZARD(-out),),
    special.expit: lambda x, out: (out * special.expit(-x),),
    special.logit: lambda p, out: (1 / (p * (1 - p)),),
    special.log_expit: lambda x, out: (special.expit(-x),),
    special.gamma: lambda x, out: (out * special.digamma(x),),
    special.rgamma: _rgamma,
    special.gammaln: lambda x, out: (special.digamma(x),),
    special.loggamma: lambda z, out: (special.digamma(z),),
    special.digamma: lambda x, out: (special.polygamma(1, x),),
    special.betaln: _log_beta,
    special.beta: lambda a, b, out: tuple([out * slope for slope in _log_beta(a, b, out)]),
    special.binom: _binom,
    special.poch: _poch,
    special.i0: lambda x, out: (special.i1(x),),
    special.i1: lambda x, out: ((special.i0(x) + special.iv(2, x)) / 2,),
    special.i0e: lambda x, out: (_scaled_bessel(0, x, special.i1e(x) - np.sign(x) * out),),
    special.i1e: lambda x, out: (
        _scaled_bessel(1, x, (special.i0e(x) + special.ive(2, x)) / 2 - np.sign(x) * out),
    ),
    special.j0: lambda x, out: (-special.j1(x),),
    special.j1: lambda x, out: ((special.j0(x) - special.jv(2, x)) / 2,),
    special.y0: lambda x, out: (-special.y1(x),),
    special.y1: lambda x, out: (special.y0(x) - out / x,),
    special.k0: lambda x, out: (-special.k1(x),),
    special.k1: lambda x, out: (-special.k0(x) - out / x,),
    special.k0e: lambda x, out: (_scaled_bessel(0, x, out - special.k1e(x), True),),
    special.k1e: lambda x, out: (_scaled_bessel(1, x, out - special.k0e(x) - out / x, True),),
    special.xlogy: lambda x, y, out: (np.log(y), OVER(x, y)),
    special.xlog1py: lambda x, y, out: (np.log1p(y), OVER(x, 1 + y)),
    special.entr: lambda x, out: (-1 - np.log(x),),
    special.rel_entr: lambda x, y, out: (1 + np.log(x / y), -OVER(x, y)),
    special.kl_div: lambda x, y, out: (np.log(x / y), 1 - OVER(x, y)),
    special.huber: _huber,
    special.pseudo_huber: _pseudo_huber,
    special.boxcox: lambda x, power, out: _box_cox(np.log(x), x, power),
    special.boxcox1p: lambda x, power, out: _box_cox(np.log1p(x), 1 + x, power),
    special.inv_boxcox: lambda y, power, out: _inverse_box_cox(np.log(out), out, power),
    special.inv_boxcox1p: lambda y, power, out: _inverse_box_cox(np.log1p(out), 1 + out, power),
    special.powm1: lambda x, y, out: POWER_SLOPES(x, y, x**y),
    special.spence: _spence,
    special.wrightomega: lambda z, out: (out / (1 + out),),
    special.sindg: lambda x, out: (DEGREE * special.cosdg(x),),
    special.cosdg: lambda x, out: (-DEGREE * special.sindg(x),),
    special.tandg: lambda x, out: (DEGREE / special.cosdg(x) ** 2,),
    special.cotdg: lambda x, out: (-DEGREE / special.sindg(x) ** 2,),
    special.radian: lambda d, m, s, out: (DEGREE, DEGREE / 60, DEGREE / 3600),
    special.exprel: lambda x, out: (_exprel(x),),
    special.expi: lambda x, out: (np.exp(x) / x,),
    special.exp1: lambda x, out: (-np.exp(-x) / x,),
    special.ellipk: lambda m, out: (special.elliprd(0, 1, 1 - m) / 6,),
    special.ellipe: lambda m, out: (-math.pi / 8 * special.hyp2f1(0.5, 1.5, 2, m),),
    special.exp10: lambda x, out: (math.log(10) * out,),
    special.cosm1: lambda x, out: (-np.sin(x),),
    **{
        getattr(special, name): OPS[getattr(np, name)].partials
        for name in ("log1p", "expm1", "exp2", "cbrt")
    },
}
for _ufunc, _partials in PARTIALS.items():
    OPS[_ufunc].partials = _partials
# A bound at infinity, or an impossible outcome, adds nothing to a derivative.
for _ufunc in (
    special.ndtr,
    special.erf,
    special.erfc,
    special.entr,
    special.rel_entr,
    special.kl_div,
):
    OPS[_ufunc].discards = (0,)
OPS[special.gammasgn].constant = OPS[special.round].constant = True


set_last_slopes(
    {
        special.hyp0f1: lambda b, z, out: special.hyp0f1(b + 1, z) / b,
        special.hyp1f1: lambda a, b, x, out: a / b * special.hyp1f1(a + 1, b + 1, x),
        special.hyp2f1: lambda a, b, c, z, out: a * b / c * special.hyp2f1(a + 1, b + 1, c + 1, z),
        special.hyperu: lambda a, b, x, out: -a * special.hyperu(a + 1, b + 1, x),
        special.expn: lambda n, x, out: np.where(
            n < 1, -out - out / x, -special.expn(np.maximum(n, 1) - 1, x)
        ),
        special.fresnel: lambda z, out: (np.sin(math.pi / 2 * z**2), np.cos(math.pi / 2 * z**2)),
        special.sici: lambda z, out: (_sinc(z), np.cos(z) / z),
        special.shichi: lambda z, out: (special.hyp0f1(1.5, z**2 / 4), np.cosh(z) / z),
    }
)
set_slopes(POLYGAMMA, None, lambda n, x, out: special.polygamma(n + 1, x))


def _zeta_by_offset(k, s, q, out):
    lower = special.zeta(s + 1, q) if k == 1 else ZETA_BY_EXPONENT(k - 1, s + 1, q)
    return -s * ZETA_BY_EXPONENT(k, s + 1, q) - k * lower


ZETA_BY_EXPONENT: Op = runtime_op(
    rt.zeta_by_exponent, None, lambda k, s, q, out: ZETA_BY_EXPONENT(k + 1, s, q), _zeta_by_offset
)
set_slopes(
    ZETA,
    for_reals(lambda s, *rest: ZETA_BY_EXPONENT(1, s, rest[0] if len(rest) == 2 else 1.0)),
    lambda s, q, out: -s * special.zeta(s + 1, q),
)
set_slopes(special.zetac, lambda s, out: ZETA_BY_EXPONENT(1, s, 2.0))

# It is analytic in `x + 1j * gamma`, and spreads like heat as `sigma**2` grows.
VOIGT: Op = runtime_op(
    rt.complex_voigt,
    None,
    lambda k, x, sigma, gamma, out: VOIGT(k + 1, x, sigma, gamma),
    lambda k, x, sigma, gamma, out: sigma * VOIGT(k + 2, x, sigma, gamma),
    lambda k, x, sigma, gamma, out: 1j * VOIGT(k + 1, x, sigma, gamma),
)
set_slopes(
    special.voigt_profile,
    lambda x, sigma, gamma, out: VOIGT(1, x, sigma, gamma).real,
    lambda x, sigma, gamma, out: sigma * VOIGT(2, x, sigma, gamma).real,
    lambda x, sigma, gamma, out: -VOIGT(1, x, sigma, gamma).imag,
)


def _finite_max(a, axis=None, keepdims=False):
    peak = np.max(a, axis, keepdims=keepdims, initial=-np.inf)
    return np.where(np.isfinite(peak), peak, 0)


# It is only subtracted to keep exponentials in range, and so has no say in any derivative.
PEAK = reduction(rt.finite_max, constant=True, expand=_finite_max)
PEAK.name = "rt.finite_max"


# The maximum itself, for the same purpose.
SHIFT = reduction(np.max, constant=True, expand=lambda a, **options: np.max(a, **options))


# log1p(total - 1). Where all the terms are -inf its slope stays finite, so that they each get 0.
LOG_TOTAL = elementwise(
    "rt.quiet_log1p",
    rt.quiet_log1p,
    partials=lambda rest, out: (1 / np.where(AT_POLE(rest == -1), 1, 1 + rest),),
    expand=lambda rest: np.log1p(rest),
)


def _peak(x, axis):
    return reduce(PEAK, np.real(x), axis, axis is not None)


@defines(special.logsumexp)
def logsumexp(a, axis=None, b=None, keepdims=False, return_sign=False):
    a, axis = inexact(a), static(axis)
    if b is not None:
        b = operand(b)
        peak = _peak(np.where(b == 0, -np.inf, a), axis)
        # A term of weight 0 may be far larger than the others, and still adds nothing.
        terms = b * np.exp(np.where((b == 0) & ~(np.real(a - peak) < 80), -np.inf, a - peak))
        total = np.sum(terms, axis, keepdims=keepdims)
        size = abs(total) if static(return_sign) else total
        out = np.where(size == 0, -np.inf, np.log(np.where(size == 0, 1, size)))[()]
    else:
        peak = _peak(a, axis)
        # The largest terms are 1, and are counted apart so that the small ones keep their digits.
        terms, top = np.exp(a - peak), CAST(a == peak, a.dtype)
        rest = np.sum(terms - top, axis, keepdims=keepdims)
        rest = rest + (np.sum(top, axis, keepdims=keepdims) - 1)
        total, out = 1 + rest, LOG_TOTAL(rest)
        out = np.real(out) if static(return_sign) else out
    if axis is not None and not static(keepdims) and terms.ndim:
        peak = peak[
            tuple([0 if k in axes_of(axis, peak.ndim) else slice(None) for k in range(peak.ndim)])
        ]
    return (out + peak, np.sign(total)) if static(return_sign) else out + peak


@defines(special.softmax)
def softmax(x, axis=None):
    x, axis = inexact(x), static(axis)
    weights = np.exp(x - reduce(SHIFT, np.real(x), axis, axis is not None))
    return weights / np.sum(weights, axis, keepdims=axis is not None)


@defines(special.log_softmax)
def log_softmax(x, axis=None):
    x, axis = inexact(x), static(axis)
    shifted = x - _peak(x, axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=axis is not None))


@models(special.multigammaln)
def multigammaln(a, d):
    a = inexact(a)
    if np.any(a <= (d - 1) / 2):
        raise ValueError("condition a > 0.5 * (d-1) not met")
    terms = special.gammaln(a[..., None] - np.arange(d) / 2)
    return d * (d - 1) / 4 * math.log(math.pi) + np.sum(terms, axis=-1)


@models(special.factorial)
def factorial(n, exact=False):
    if static(exact):
        unsupported("an exact factorial is not supported.", "Leave out exact=True.")
    n = np.asarray(n, float)
    return np.where(n < 0, 0, special.gamma(np.where(n < 0, 0, n) + 1))[()]


@models(special.comb)
def comb(N, k, *, exact=False):
    if static(exact):
        unsupported("an exact binomial coefficient is not supported.", "Leave out exact=True.")
    n, k = np.asarray(N), np.asarray(k)
    return np.where((k <= n) & (k >= 0), special.binom(n, k), 0)[()]


@models(special.perm)
def perm(N, k, exact=False):
    if static(exact):
        unsupported("an exact number of permutations is not supported.", "Leave out exact=True.")
    n, k = np.asarray(N), np.asarray(k)
    return np.where((k <= n) & (k >= 0), special.poch(n - k + 1, k), 0)[()]


@models(special.diric)
def diric(x, n):
    x, n = inexact(x), np.asarray(n)
    turns = np.rint(x / (2 * math.pi))
    half = x / 2 - math.pi * turns
    ratio = _sinc(n * half) / _sinc(half)
    out = np.where(turns * (n - 1) % 2 == 0, ratio, -ratio)
    return np.where((n <= 0) | (n % 1 != 0), np.nan, out).astype(np.result_type(x, n))


LAMBERT = elementwise(
    "special.lambertw",
    special.lambertw,
    jvp=(lambda g, out, z, k: g * np.exp(-out) / (1 + out), None),
)
defines(special.lambertw)(lambda z, k=0: LAMBERT(operand(z), operand(k)))
if hasattr(special, "softplus"):
    defines(special.softplus)(lambda x: np.logaddexp(0, x))
CONSTANTS.update(f for name, f in vars(special).items() if name.endswith("_zeros"))
