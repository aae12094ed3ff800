"""`np.fft`, from four transforms along one axis."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.ir import Array, Op, array_type, sizes
from transpile.ops.common import conj, constant, same_type, vector_on, with_size
from transpile.ops.elementwise import CAST
from transpile.ops.registry import compile_time, defines, is_static, static
from transpile.ops.shapes import along, as_shape, axes_of, axis_of


@compile_time
def _from_end(axis: int, rank: int) -> int | None:
    """The `axis` of these ops. It is the same in a batch, and left out for the last one."""
    axis = axis_of(axis, rank) - rank
    return None if axis == -1 else axis


@compile_time
def _inverse_norm(norm: str | None) -> str | None:
    return {"ortho": "ortho", "forward": None}.get(norm or "", "forward")


def _transform(function: Callable[..., Any], length: Callable[..., Any], vjp: Any) -> Op:
    def call(a: Any, *n: int, axis: int | None = None, norm: str | None = None) -> Any:
        return function(a, *n, axis=axis or -1, norm=norm)

    def infer(a: Any, *n: Any, **options: Any) -> Array:
        given = array_type(a)
        dtype = None if given.dtype is None else function(np.ones(2, given.dtype)).dtype
        return Array(dtype, given.rank)

    def shape(facts: Any, a: Any, *n: Any, axis: int = -1, norm: str | None = None) -> Any:
        given = facts.shape(a)
        return with_size(given, axis, length(given[axis], *map(facts.value, n)))

    op = Op(f"np.fft.{function.__name__}", call, infer, shape, linear=(0,), vjp=(vjp,))
    op.batch = lambda mapped, a, *n, **options: op(a, *n, **options)
    op.pattern = lambda a, *n, axis=None, norm=None: np.sum(a, axis or -1, keepdims=True)
    return op


def _resized(a, n, axis=-1):
    out = np.zeros(with_size(a.shape, axis, n), a.dtype)
    shared = along(axis, slice(min(n, a.shape[axis])))
    out[shared] = a[shared]
    return out


# resized(a, n, axis): cut, or padded with zeros. The axis counts from the end.
RESIZED: Op = Op(
    "rt.resized",
    rt.resized,
    same_type,
    lambda facts, a, n, axis=-1: with_size(facts.shape(a), axis, facts.value(n)),
    linear=(0,),
    vjp=(lambda g, out, a, n, axis=None: RESIZED(g, a.shape[axis or -1], axis=axis),),
    discards=(0,),
    batch=lambda mapped, a, n, axis=None: RESIZED(a, n, axis=axis),
    expand=_resized,
    view=True,
)


def resized(a, n, axis):
    return a if n is None else RESIZED(a, n, axis=_from_end(axis, a.ndim))


def _half(n: Any) -> Any:
    return sizes.floordiv(n + 2, 2)


def _multiplicities(n, dtype=None):
    k = np.arange(n // 2 + 1)
    return CAST(np.where((k == 0) | (2 * k == n), 1, 2), np.dtype(dtype))


MULTIPLICITIES = constant(
    "rt.multiplicities",
    rt.multiplicities,
    infer=lambda n, dtype=None: Array(np.dtype(dtype), 1),
    shape=lambda facts, n, dtype=None: (_half(facts.value(n)),),
    expand=_multiplicities,
)


def _weights(half, n, axis):
    single = half.dtype == np.complex64
    return vector_on(
        MULTIPLICITIES(n, dtype=np.dtype(np.float32) if single else None), axis or -1, half.ndim
    )


def _fitted(g, a, n, axis):
    """The cotangent of `a`, from that of its cut or padded form."""
    return RESIZED(g, a.shape[axis or -1], axis=axis) if n else g


def _rfft_cotangent(g, out, a, *n, axis=None, norm=None):
    size = n[0] if n else a.shape[axis or -1]
    back = IRFFT(np.conj(g) / _weights(g, size, axis), size, axis=axis, norm=_inverse_norm(norm))
    return _fitted(back, a, n, axis)


def _irfft_cotangent(g, out, a, n, axis=None, norm=None):
    half = np.conj(RFFT(g, axis=axis, norm=_inverse_norm(norm)))
    return _fitted(half * _weights(half, n, axis), a, (n,), axis)


def _complex_transform(function: Callable[..., Any]) -> Op:
    def cotangent(g, out, a, *n, axis=None, norm=None):
        return _fitted(op(g, axis=axis, norm=norm), a, n, axis)  # its matrix is symmetric

    op = _transform(function, lambda *lengths: lengths[-1], cotangent)
    return op


FFT, IFFT = _complex_transform(np.fft.fft), _complex_transform(np.fft.ifft)
RFFT: Op = _transform(np.fft.rfft, lambda *lengths: _half(lengths[-1]), _rfft_cotangent)
IRFFT: Op = _transform(np.fft.irfft, lambda m, n: n, _irfft_cotangent)


def _forward(op: Op) -> Callable[..., Any]:
    def transform(a, n=None, axis=-1, norm=None):
        a, length = np.asarray(a), () if n is None else (n,)
        return op(a, *length, axis=_from_end(axis, a.ndim), norm=static(norm))

    return transform


fft = defines(np.fft.fft)(_forward(FFT))
ifft = defines(np.fft.ifft)(_forward(IFFT))
rfft = defines(np.fft.rfft)(_forward(RFFT))


@defines(np.fft.irfft)
def irfft(a, n=None, axis=-1, norm=None):
    a, axis = np.asarray(a), static(axis)
    n = 2 * (a.shape[axis] - 1) if n is None else n
    return IRFFT(a, n, axis=_from_end(axis, a.ndim), norm=static(norm))


@defines(np.fft.hfft)
def hfft(a, n=None, axis=-1, norm=None):
    return irfft(conj(np.asarray(a)), n, axis, _inverse_norm(norm))


@defines(np.fft.ihfft)
def ihfft(a, n=None, axis=-1, norm=None):
    return np.conj(rfft(a, n, axis, _inverse_norm(norm)))


def plan(a, s, axes):
    """The length, or `None`, and the axis of each transform in a many-dimensional one."""
    s, axes = ((v,) if isinstance(v, int) else v for v in (s, axes))  # as SciPy allows
    if axes is None:
        axes = tuple(range(-(a.ndim if s is None else static(len(s))), 0))
    axes = as_shape(static(axes))
    if s is None:
        return [(None, axis) for axis in axes]
    if len(s) != len(axes):
        raise ValueError("Shape and axes have different lengths.")
    return [
        (a.shape[axis] if is_static(s[k]) and s[k] == -1 else s[k], axis)
        for k, axis in enumerate(axes)
    ]


def _define_many(name: str, last: Any, others: Any) -> None:
    @defines(getattr(np.fft, f"{name}n"))
    def many(a, s=None, axes=None, norm=None):
        a = np.asarray(a)
        steps = plan(a, s, axes)
        if last is not irfft:
            a = last(a, *steps[-1], norm)
        for n, axis in steps[-2::-1]:
            a = others(a, n, axis, norm)
        return irfft(a, *steps[-1], norm) if last is irfft else a

    @defines(getattr(np.fft, f"{name}2"))
    def two(a, s=None, axes=(-2, -1), norm=None):
        return many(a, s, axes, norm)


_define_many("fft", fft, fft)
_define_many("ifft", ifft, ifft)
_define_many("rfft", rfft, fft)
_define_many("irfft", irfft, ifft)


def _shift(x, axes, sign):
    x = np.asarray(x)
    for axis in axes_of(axes, x.ndim):
        x = np.roll(x, sign * (x.shape[axis] // 2), axis)
    return x


defines(np.fft.fftshift)(lambda x, axes=None: _shift(x, axes, 1))
defines(np.fft.ifftshift)(lambda x, axes=None: _shift(x, axes, -1))


@defines(np.fft.fftfreq)
def fftfreq(n, d=1.0):
    return ((np.arange(n) + n // 2) % n - n // 2) * (1.0 / (n * d))


@defines(np.fft.rfftfreq)
def rfftfreq(n, d=1.0):
    return np.arange(n // 2 + 1) * (1.0 / (n * d))
