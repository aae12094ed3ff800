"""Polynomials as vectors of coefficients, the highest power first."""

from __future__ import annotations

import numpy as np

from transpile.definitions.numpy.rearranging import at_least
from transpile.definitions.scipy.solutions import PARTLY_SOLVED
from transpile.definitions.stand_ins import is_fixed, stand_in, stands_for
from transpile.ir import Array, Op
from transpile.ops.common import inexact, is_dense, kind, only
from transpile.ops.elementwise import OVER, TIMES
from transpile.ops.registry import defines, is_stand_in, models, static, unsupported


@defines(np.polyval)
def polyval(p, x):
    if isinstance(x, np.poly1d):
        unsupported("a polynomial of a poly1d is not supported.", "Evaluate one after the other.")
    x, c = np.asarray(x), _vector(p)
    y = np.zeros(np.broadcast_shapes(x.shape, c.shape[1:]), np.result_type(x, c))[()]
    for k in range(len(c)):
        y = y * x + c[k]
    return y


@models(np.vander)
def vander(x, N=None, increasing=False):
    x = np.asarray(x)
    if x.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    powers = np.arange(len(x) if N is None else N)
    return x[:, None] ** (powers if static(increasing) else powers[::-1])


def _like_either(a, b, coefficients):
    return (
        poly1d(coefficients)
        if isinstance(a, np.poly1d) or isinstance(b, np.poly1d)
        else coefficients
    )


def _same_length(a, b):
    a, b = _vector(a), _vector(b)
    return np.pad(a, (max(len(b) - len(a), 0), 0)), np.pad(b, (max(len(a) - len(b), 0), 0))


@defines(np.polyadd)
def polyadd(a1, a2):
    return _like_either(a1, a2, np.add(*_same_length(a1, a2)))


@defines(np.polysub)
def polysub(a1, a2):
    return _like_either(a1, a2, np.subtract(*_same_length(a1, a2)))


def _trimmed(p):
    p = at_least(p, 1)
    return p[np.argmax(p != 0) if np.any(p != 0) else len(p) - 1 :]


_DROPPED = (
    "a highest coefficient is 0 here, and NumPy drops it along with its derivative. "
    "Multiply with np.convolve, and add with `+`."
)


def significant(p):
    """Without leading zeros, which must not move: the result would have another length."""
    p, kept = at_least(p, 1), _trimmed(p)
    if kind(p.dtype) in "bi" or is_fixed(p) or len(kept) == len(p):
        return kept
    return kept + np.sum(PARTLY_SOLVED(p[: len(p) - len(kept)], False, _DROPPED))


@defines(np.polymul)
def polymul(a1, a2):
    if isinstance(a1, np.poly1d) or isinstance(a2, np.poly1d):
        return poly1d(np.convolve(_vector(a1), _vector(a2)))
    return np.convolve(significant(a1), significant(a2))


@defines(np.polydiv)
def polydiv(u, v):
    u, v = inexact(at_least(u, 1)), inexact(at_least(v, 1))
    rest = np.array(u, np.result_type(u, v))
    quotient = np.zeros(max(len(u) - len(v) + 1, 1), rest.dtype)
    for k in range(len(u) - len(v) + 1):
        quotient[k] = 1 / v[0] * rest[k]
        rest[k : k + len(v)] -= quotient[k] * v
    return quotient, rest[len(rest) - len(_trimmed(~(abs(rest) <= 1e-8))) :]


@defines(np.polyder)
def polyder(p, m=1):
    if isinstance(p, np.poly1d):
        return p.deriv(m)
    p = np.asarray(p)
    if m < 0:
        raise ValueError("Order of derivative must be positive (see polyint)")
    for _ in range(static(m)):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@defines(np.polyint)
def polyint(p, m=1, k=None):
    if isinstance(p, np.poly1d):
        return p.integ(m, 0 if k is None else k)
    p, m = np.asarray(p), static(m)
    if m < 0:
        raise ValueError("Order of integral must be positive (see polyder)")
    constants = at_least(0.0 if k is None else k, 1)
    for i in range(m):
        p = np.append(p / np.arange(len(p), 0, -1), constants[0 if len(constants) == 1 else i])
    return p


@models(np.poly)
def poly(seq_of_zeros):
    zeros = inexact(at_least(seq_of_zeros, 1))
    zeros = np.asarray(zeros, float) if zeros.dtype.itemsize == 2 else zeros
    if zeros.ndim == 2:
        return _characteristic(zeros)
    if np.iscomplexobj(zeros):
        unsupported(
            "np.poly of complex roots is real or complex, depending on their values.",
            "Multiply the factors with np.convolve.",
        )
    return from_roots(zeros)


def from_roots(zeros):
    p = np.zeros(len(zeros) + 1, zeros.dtype)
    p[0] = 1
    for zero in zeros:
        p[1:] -= zero * p[:-1]
    return p


def _characteristic(a):
    """From the eigenvalues where they are well apart, since that loses no digits."""
    w, v = np.linalg.eig(a + 0j)
    gaps = abs(w[:, None] - w) + np.diag(1 + abs(w))
    if np.all(gaps > 1e-3 * abs(w)) and np.linalg.cond(v) < 1e4:
        return from_roots(w) if np.iscomplexobj(a) else from_roots(w).real
    return _by_traces(a)


def _by_traces(a):
    """By Faddeev and LeVerrier, which is smooth also where eigenvalues meet."""
    p, identity = np.ones(len(a) + 1, a.dtype), np.eye(len(a), dtype=a.dtype)
    m = identity
    for k in range(1, len(a) + 1):
        m = a @ m
        p[k] = -np.trace(m) / k
        m = m + p[k] * identity
    return p


def _roots_tangent(t, roots, p):
    """By the implicit function theorem, which holds also for the roots that NumPy sets aside."""
    degrees = np.arange(len(p) - 1, -1, -1)
    powers = roots[:, None] ** degrees
    return -OVER(np.sum(TIMES(powers, t), axis=1), powers[:, 1:] @ (p * degrees)[:-1])


ROOTS = Op(
    "np.roots", np.roots, lambda p: Array(None, 1), jvp=(_roots_tangent,), sized_by_data=True
)
defines(np.roots)(lambda p: ROOTS(inexact(at_least(p, 1))))


@models(np.polyfit)
def polyfit(x, y, deg, rcond=None, full=False, w=None, cov=False):
    x, y = inexact(x), inexact(y)
    rcond = len(x) * np.finfo(x.dtype).eps if rcond is None else rcond
    design, trailing = vander(x, deg + 1), [None] * (y.ndim - 1)
    if w is not None:
        design, y = design * np.asarray(w)[:, None], y * np.asarray(w)[:, *trailing]
    scale = np.linalg.norm(design, axis=0)
    design = design / scale
    c, residuals, rank, s = np.linalg.lstsq(design, y, rcond)
    c = c / scale[:, *trailing]
    if static(full):
        return c, residuals, rank, s, rcond
    only("cov", cov, False, True, "unscaled")
    if not static(cov):
        return c
    unscaled = (np.linalg.inv(design.T @ design) / np.outer(scale, scale))[..., *trailing]
    if static(cov) == "unscaled":
        return c, unscaled
    if len(x) <= deg + 1:
        raise ValueError(
            "the number of data points must exceed order to scale the covariance matrix"
        )
    return c, unscaled * (residuals / (len(x) - deg - 1))


def _vector(p):
    """The coefficients of a `poly1d`, or of what stands beside one."""
    if not isinstance(p, np.poly1d):
        return at_least(p, 1)
    return p._all if is_stand_in(p) else np.asarray(p.coeffs).reshape(-1)


@stands_for(np.poly1d)
class Poly1d:
    """It keeps leading zeros, since their derivatives need not be zero."""

    def __init__(self, coeffs):
        self._all = coeffs

    def _recipe(self):
        return np.poly1d, self._all

    @property
    def coeffs(self):
        return significant(self._all)

    c = coef = coefficients = coeffs

    @property
    def roots(self):
        return np.roots(self._all)

    r = roots

    def __call__(self, val):
        if not is_dense(val):
            unsupported("a poly1d is supported on numbers and arrays.", "Use np.polyval.")
        return polyval(self, val)

    def __getitem__(self, val):
        c = _vector(self)
        return c[len(c) - 1 - val] if 0 <= val < len(c) else c.dtype.type(0)

    def deriv(self, m=1):
        c = polyder(_vector(self), m)
        return poly1d(c if len(c) else np.zeros(1, c.dtype))

    def integ(self, m=1, k=0):
        return poly1d(polyint(_vector(self), m, k))

    def __add__(self, other):
        return poly1d(polyadd(_vector(self), _vector(other)))

    def __sub__(self, other):
        return poly1d(polysub(_vector(self), _vector(other)))

    def __mul__(self, other):
        return poly1d(np.convolve(_vector(self), _vector(other)))

    def __rmul__(self, other):
        only("the factor being NumPy's", isinstance(other, np.ndarray | np.generic), False)
        return self * other


@defines(np.poly1d)
def poly1d(c_or_r, r=False):
    c = poly(c_or_r) if static(r) else _vector(c_or_r)
    if c.ndim > 1:
        raise ValueError("Polynomial must be 1d only.")
    return stand_in(np.poly1d)(c)
