"""`scipy.special`. Every ufunc batches, and those in the tables here also have derivatives."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

import transpile_runtime as rt
from transpile.ops.common import inexact
from transpile.ops.elementwise import OVER, TIMES, elementwise, operand, ufunc_op
from transpile.ops.reductions import reduce, reduction
from transpile.ops.registry import CONSTANTS, OPS, defines, static, unsupported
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


def _log_beta(a, b, out):
    both = special.digamma(a + b)
    return special.digamma(a) - both, special.digamma(b) - both


def _binom(n, k, out):
    rest = special.digamma(n - k + 1)
    return out * (special.digamma(n + 1) - rest), out * (rest - special.digamma(k + 1))


def _exprel(x):
    """The slope of `expm1(x) / x`, which cancels near 0."""
    return special.hyp1f1(2, 3, x) / 2


def _box_cox(log, base, power):
    return base ** (power - 1), log**2 * _exprel(power * log)


def _ellipk(m):
    return math.pi / 8 * special.hyp2f1(1.5, 1.5, 2, m)


def _huber(delta, r, out):
    return np.maximum(abs(r) - delta, 0), np.clip(r, -delta, delta)


def _pseudo_huber(delta, r, out):
    root = np.hypot(1, r / delta)
    return 2 * out / delta - r**2 / (delta * root), r / root


PARTIALS: dict[Any, Any] = {
    special.erf: lambda x, out: (ERF_SLOPE * np.exp(-(x**2)),),
    special.erfc: lambda x, out: (-ERF_SLOPE * np.exp(-(x**2)),),
    special.erfcx: lambda x, out: (2 * x * out - ERF_SLOPE,),
    special.erfi: lambda x, out: (ERF_SLOPE * np.exp(x**2),),
    special.erfinv: lambda y, out: (np.exp(out**2) / ERF_SLOPE,),
    special.erfcinv: lambda y, out: (-np.exp(out**2) / ERF_SLOPE,),
    special.dawsn: lambda x, out: (1 - 2 * x * out,),
    special.wofz: lambda z, out: (1j * ERF_SLOPE - 2 * z * out,),
    special.ndtr: lambda x, out: (np.exp(-0.5 * x**2) / ROOT_TWO_PI,),
    special.log_ndtr: lambda x, out: (np.exp(-0.5 * x**2 - out) / ROOT_TWO_PI,),
    special.ndtri: lambda y, out: (ROOT_TWO_PI * np.exp(0.5 * out**2),),
    special.ndtri_exp: lambda y, out: (ROOT_TWO_PI * np.exp(y + 0.5 * out**2),),
    special.expit: lambda x, out: (out * (1 - out),),
    special.logit: lambda p, out: (1 / (p * (1 - p)),),
    special.log_expit: lambda x, out: (special.expit(-x),),
    special.gamma: lambda x, out: (out * special.digamma(x),),
    special.rgamma: lambda x, out: (-out * special.digamma(x),),
    special.gammaln: lambda x, out: (special.digamma(x),),
    special.loggamma: lambda z, out: (special.digamma(z),),
    special.digamma: lambda x, out: (special.polygamma(1, x),),
    special.betaln: _log_beta,
    special.beta: lambda a, b, out: tuple([out * slope for slope in _log_beta(a, b, out)]),
    special.binom: _binom,
    special.poch: lambda z, m, out: (
        out * (special.digamma(z + m) - special.digamma(z)),
        out * special.digamma(z + m),
    ),
    special.i0: lambda x, out: (special.i1(x),),
    special.i1: lambda x, out: ((special.i0(x) + special.iv(2, x)) / 2,),
    special.i0e: lambda x, out: (special.i1e(x) - np.sign(x) * out,),
    special.i1e: lambda x, out: ((special.i0e(x) + special.ive(2, x)) / 2 - np.sign(x) * out,),
    special.j0: lambda x, out: (-special.j1(x),),
    special.j1: lambda x, out: ((special.j0(x) - special.jv(2, x)) / 2,),
    special.y0: lambda x, out: (-special.y1(x),),
    special.y1: lambda x, out: (special.y0(x) - out / x,),
    special.k0: lambda x, out: (-special.k1(x),),
    special.k1: lambda x, out: (-special.k0(x) - out / x,),
    special.k0e: lambda x, out: (out - special.k1e(x),),
    special.k1e: lambda x, out: (out - special.k0e(x) - out / x,),
    special.xlogy: lambda x, y, out: (np.log(y), OVER(x, y)),
    special.xlog1py: lambda x, y, out: (np.log1p(y), OVER(x, 1 + y)),
    special.entr: lambda x, out: (-1 - np.log(x),),
    special.rel_entr: lambda x, y, out: (1 + np.log(x / y), -OVER(x, y)),
    special.kl_div: lambda x, y, out: (np.log(x / y), 1 - OVER(x, y)),
    special.huber: _huber,
    special.pseudo_huber: _pseudo_huber,
    special.boxcox: lambda x, power, out: _box_cox(np.log(x), x, power),
    special.boxcox1p: lambda x, power, out: _box_cox(np.log1p(x), 1 + x, power),
    special.exprel: lambda x, out: (_exprel(x),),
    special.expi: lambda x, out: (np.exp(x) / x,),
    special.exp1: lambda x, out: (-np.exp(-x) / x,),
    special.ellipk: lambda m, out: (_ellipk(m),),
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
OPS[special.gammasgn].constant = OPS[special.round].constant = True


def _gamma_density(a, x):
    return np.exp(special.xlogy(a - 1, x) - x - special.gammaln(a))


def _beta_density(a, b, x):
    return np.exp(special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b))


def t_log_density(x, df):
    scale = special.gammaln((df + 1) / 2) - special.gammaln(df / 2) - np.log(df * math.pi) / 2
    return scale - (df + 1) / 2 * np.log1p(x**2 / df)


# The slope in the last argument, for functions that have no derivative in the others.
IN_LAST: dict[Any, Any] = {
    special.gammainc: lambda a, x, out: _gamma_density(a, x),
    special.gammaincc: lambda a, x, out: -_gamma_density(a, x),
    special.gammaincinv: lambda a, y, out: 1 / _gamma_density(a, out),
    special.gammainccinv: lambda a, y, out: -1 / _gamma_density(a, out),
    special.betainc: lambda a, b, x, out: _beta_density(a, b, x),
    special.betaincc: lambda a, b, x, out: -_beta_density(a, b, x),
    special.betaincinv: lambda a, b, y, out: 1 / _beta_density(a, b, out),
    special.stdtr: lambda df, t, out: np.exp(t_log_density(t, df)),
    special.stdtrit: lambda df, p, out: np.exp(-t_log_density(out, df)),
    special.chdtr: lambda df, x, out: _gamma_density(df / 2, x / 2) / 2,
    special.chdtrc: lambda df, x, out: -_gamma_density(df / 2, x / 2) / 2,
    special.jv: lambda v, z, out: (special.jv(v - 1, z) - special.jv(v + 1, z)) / 2,
    special.yv: lambda v, z, out: (special.yv(v - 1, z) - special.yv(v + 1, z)) / 2,
    special.yn: lambda n, x, out: (special.yn(n - 1, x) - special.yn(n + 1, x)) / 2,
    special.iv: lambda v, z, out: (special.iv(v - 1, z) + special.iv(v + 1, z)) / 2,
    special.kv: lambda v, z, out: -(special.kv(v - 1, z) + special.kv(v + 1, z)) / 2,
    special.kn: lambda n, x, out: -(special.kn(n - 1, x) + special.kn(n + 1, x)) / 2,
    special.kve: lambda v, z, out: out - (special.kve(v - 1, z) + special.kve(v + 1, z)) / 2,
    special.hankel1: lambda v, z, out: (special.hankel1(v - 1, z) - special.hankel1(v + 1, z)) / 2,
    special.hankel2: lambda v, z, out: (special.hankel2(v - 1, z) - special.hankel2(v + 1, z)) / 2,
    special.hyp1f1: lambda a, b, x, out: a / b * special.hyp1f1(a + 1, b + 1, x),
    special.hyp2f1: lambda a, b, c, z, out: a * b / c * special.hyp2f1(a + 1, b + 1, c + 1, z),
    special.eval_legendre: lambda n, x, out: TIMES(n > 0, special.eval_gegenbauer(n - 1, 1.5, x)),
    special.eval_gegenbauer: lambda n, alpha, x, out: TIMES(
        2 * alpha * (n > 0), special.eval_gegenbauer(n - 1, alpha + 1, x)
    ),
    special.eval_hermite: lambda n, x, out: 2 * n * special.eval_hermite(abs(n - 1), x),
    special.eval_hermitenorm: lambda n, x, out: n * special.eval_hermitenorm(abs(n - 1), x),
}


def _in_last(op: Any, count: int, slope: Any) -> None:
    op.jvp = (*[None] * (count - 1), lambda g, out, *args: g * slope(*args, out))


for _ufunc, _slope in IN_LAST.items():
    _in_last(OPS[_ufunc], _ufunc.nin, _slope)
_in_last(POLYGAMMA, 2, lambda n, x, out: special.polygamma(n + 1, x))
_in_last(ZETA, 2, lambda s, q, out: -s * special.zeta(s + 1, q))


def _ive_rule(g, out, v, z):
    if np.iscomplexobj(z):
        unsupported("scipy.special.ive has a derivative only for real arguments.", "Use iv.")
    return g * ((special.ive(v - 1, z) + special.ive(v + 1, z)) / 2 - np.sign(z) * out)


OPS[special.ive].jvp = (None, _ive_rule)


def _finite_max(a, axis=None, keepdims=False):
    peak = np.max(a, axis, keepdims=keepdims, initial=-np.inf)
    return np.where(np.isfinite(peak), peak, 0)


# It is only subtracted to keep exponentials in range, and so has no say in any derivative.
PEAK = reduction(rt.finite_max, constant=True, expand=_finite_max)
PEAK.name = "rt.finite_max"


# Where all the terms are -inf the total is 0. Its slope stays finite, so that they each get 0.
LOG_TOTAL = elementwise(
    "rt.quiet_log",
    rt.quiet_log,
    partials=lambda total, out: (1 / (total + (total == 0)),),
    expand=lambda total: np.log(total),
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
    else:
        peak = _peak(a, axis)
        terms = np.exp(a - peak)
    total = np.sum(terms, axis, keepdims=keepdims)
    if axis is not None and not static(keepdims) and terms.ndim:
        peak = peak[
            tuple([0 if k in axes_of(axis, peak.ndim) else slice(None) for k in range(peak.ndim)])
        ]
    size = abs(total) if static(return_sign) else total
    out = LOG_TOTAL(size) + peak
    return (out, np.sign(total)) if static(return_sign) else out


@defines(special.softmax)
def softmax(x, axis=None):
    x, axis = inexact(x), static(axis)
    weights = np.exp(x - _peak(x, axis))
    return weights / np.sum(weights, axis, keepdims=axis is not None)


@defines(special.log_softmax)
def log_softmax(x, axis=None):
    x, axis = inexact(x), static(axis)
    shifted = x - _peak(x, axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=axis is not None))


@defines(special.multigammaln)
def multigammaln(a, d):
    a = inexact(a)
    if np.any(a <= (d - 1) / 2):
        raise ValueError("condition a > 0.5 * (d-1) not met")
    terms = special.gammaln(a[..., None] - np.arange(d) / 2)
    return d * (d - 1) / 4 * math.log(math.pi) + np.sum(terms, axis=-1)


@defines(special.factorial)
def factorial(n, exact=False):
    if static(exact):
        unsupported("an exact factorial is not supported.", "Leave out exact=True.")
    n = np.asarray(n, float)
    return np.where(n < 0, 0, special.gamma(np.where(n < 0, 0, n) + 1))[()]


@defines(special.comb)
def comb(N, k, *, exact=False):
    if static(exact):
        unsupported("an exact binomial coefficient is not supported.", "Leave out exact=True.")
    n, k = np.asarray(N), np.asarray(k)
    return np.where((k <= n) & (k >= 0), special.binom(n, k), 0)[()]


LAMBERT = elementwise(
    "special.lambertw",
    special.lambertw,
    jvp=(lambda g, out, z, k: g * np.exp(-out) / (1 + out), None),
)
defines(special.lambertw)(lambda z, k=0: LAMBERT(operand(z), operand(k)))
if hasattr(special, "softplus"):
    defines(special.softplus)(lambda x: np.logaddexp(0, x))
CONSTANTS.update(f for name, f in vars(special).items() if name.endswith("_zeros"))
