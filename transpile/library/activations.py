"""The functions of `tp.nn`. The compiler reads these as a user's code.

They choose sides with `where`, never with `abs`, `maximum` or `clip`, whose slope at the joint is
not that of either side.
"""

import math
from typing import Any

import numpy as np

from transpile.api.custom import custom_jvp, stop_gradient

Axis = int | tuple[int, ...] | None
SELU_SCALE = 1.0507009873554805
SELU_ALPHA = 1.6732632423543772


def _working(x: Any) -> tuple[Any, Any]:
    """`x` in floats of at least 32 bits, and the dtype that the result must have."""
    x = np.asarray(x)
    if x.dtype.kind == "c":
        raise TypeError("an activation takes real numbers, not complex ones")
    dtype = np.dtype(np.float64) if x.dtype.kind in "biu" else x.dtype
    return np.asarray(x, np.float32 if dtype.itemsize < 4 else dtype), dtype


def _as(y: Any, dtype: Any) -> Any:
    y = np.asarray(y, dtype)
    return y[()] if y.ndim == 0 else y


def relu(x: Any) -> Any:
    """Return `max(x, 0)`, with slope 0 at 0."""
    x = np.asarray(x)
    return _as(np.where(x <= 0, x.dtype.type(0), x), x.dtype)


def leaky_relu(x: Any, negative_slope: Any = 0.01) -> Any:
    """Return `x` from 0 up, and `negative_slope * x` below."""
    x, dtype = _working(x)
    return _as(x * np.where(x < 0, np.asarray(negative_slope, x.dtype), 1), dtype)


def hard_tanh(x: Any) -> Any:
    """Return `x` clipped to [-1, 1], with slope 1 at both bounds."""
    x, dtype = _working(x)
    return _as(np.where(x > 1, 1, np.where(x < -1, -1, x)), dtype)


def _elu(x: Any, alpha: Any) -> Any:
    positive = x > 0
    return np.where(positive, x, alpha * np.expm1(np.where(positive, 0, x)))


def elu(x: Any, alpha: Any = 1.0) -> Any:
    """Return `x` above 0, and `alpha * (exp(x) - 1)` otherwise."""
    x, dtype = _working(x)
    return _as(_elu(x, alpha), dtype)


def _check_selu(scale: Any, alpha: Any) -> None:
    if not scale > 1:
        raise ValueError(f"selu needs a scale above 1, not {scale}")
    if not alpha >= 0:
        raise ValueError(f"selu needs an alpha of at least 0, not {alpha}")


def selu(x: Any, scale: Any = SELU_SCALE, alpha: Any = SELU_ALPHA, inplace: bool = False) -> Any:
    """Return `scale * elu(x, alpha)` for floats `x`; with `inplace`, in `x` itself."""
    _check_selu(scale, alpha)
    if np.asarray(x).dtype.kind in "biu":
        raise TypeError("selu takes floats, not integers. Pass 2.0 for 2, or np.asarray(x, float).")
    if inplace and not isinstance(x, np.ndarray):
        raise TypeError("selu with inplace=True needs an array to write into")
    values, dtype = _working(x)
    with np.errstate(over="ignore"):
        y = _as(scale * _elu(values, alpha), dtype)
    if inplace:
        x[...] = y
        return x
    return y


class SELU:
    """`selu` with its options, as a callable object."""

    def __init__(
        self, scale: Any = SELU_SCALE, alpha: Any = SELU_ALPHA, inplace: bool = False
    ) -> None:
        _check_selu(scale, alpha)
        self.scale, self.alpha, self.inplace = scale, alpha, inplace

    def __call__(self, x: Any) -> Any:
        return selu(x, self.scale, self.alpha, self.inplace)

    def __repr__(self) -> str:
        return f"SELU(scale={self.scale}, alpha={self.alpha}, inplace={self.inplace})"


def _sigmoid(x: Any) -> Any:
    negative = x < 0
    decay = np.exp(np.where(negative, x, -x))
    return np.where(negative, decay, 1) / (1 + decay)


def _softplus(x: Any) -> Any:
    negative = x < 0
    decay = np.exp(np.where(negative, x, -x))
    return np.where(negative, 0, x) + np.log1p(decay)


def sigmoid(x: Any) -> Any:
    """Return `1 / (1 + exp(-x))`."""
    x, dtype = _working(x)
    return _as(_sigmoid(x), dtype)


def softplus(x: Any) -> Any:
    """Return `log(1 + exp(x))`."""
    x, dtype = _working(x)
    return _as(_softplus(x), dtype)


def log_sigmoid(x: Any) -> Any:
    """Return `-log(1 + exp(-x))`."""
    x, dtype = _working(x)
    return _as(-_softplus(-x), dtype)


def _gated(x: Any, gate: Any) -> Any:
    """`x * gate(x)`, for a gate that has reached 0 and 1 exactly at -800 and 800."""
    x, dtype = _working(x)
    near = np.where(np.abs(x) > 800, 0, x)
    return _as(np.where(x > 800, x, near * gate(near)), dtype)


def silu(x: Any) -> Any:
    """Return `x * sigmoid(x)`."""
    return _gated(x, _sigmoid)


def _tanh_gate(x: Any) -> Any:
    return _sigmoid(math.sqrt(8 / math.pi) * x * (1 + 0.044715 * x * x))


def _half_erfc(x: Any) -> Any:
    """The normal distribution function, `erfc(z) / 2` at `z = -x / sqrt(2)`, which NumPy lacks.

    This is the midpoint rule with step 1/2 on `z exp(-z^2 - u^2) / (pi (z^2 + u^2))` over `u > 0`,
    plus the residue of the pole (Matta and Reichel, 1971). Its error is near `exp(-4 pi^2)`.
    """
    z = -math.sqrt(0.5) * x
    square, total = 0.5 * x * x, 0.0
    for k in range(13):
        u = (k + 0.5) / 2
        total = total + math.exp(-u * u) / (square + u * u)
    pole = np.where(z < 2 * math.pi, _sigmoid(-4 * math.pi * z), 0)
    return z * np.exp(-square) * total / (2 * math.pi) + pole


def _normal_gate(x: Any) -> Any:
    def rule(primals: Any, tangents: Any) -> Any:
        density = np.exp(-0.5 * primals[0] ** 2) / math.sqrt(2 * math.pi)
        return cdf(primals[0]), density * tangents[0]

    cdf = custom_jvp(_half_erfc)
    cdf.defjvp(rule)
    return cdf(x)


def gelu(x: Any, approximate: bool = True) -> Any:
    """Return `x` times the normal distribution function of `x`, or a `tanh` approximation."""
    return _gated(x, _tanh_gate if approximate else _normal_gate)


def _shifted(x: Any, axis: Axis) -> tuple[Any, Any]:
    """`x` less its maximum, and that maximum. Equal infinities count as a tie."""
    top = np.max(stop_gradient(x), axis=axis, keepdims=True, initial=-np.inf)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.where(np.isinf(top) & (x == top), 0, x - top), top


def _log_total(shifted: Any, axis: Axis) -> Any:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(np.sum(np.exp(shifted), axis=axis, keepdims=True))


def softmax(x: Any, axis: Axis = -1) -> Any:
    """Return `exp(x)`, scaled to sum to 1 along `axis`."""
    x, dtype = _working(x)
    axis = None if x.ndim == 0 else axis
    weights = np.exp(_shifted(x, axis)[0])
    return _as(weights / np.sum(weights, axis=axis, keepdims=True), dtype)


def log_softmax(x: Any, axis: Axis = -1) -> Any:
    """Return the logarithm of `softmax(x, axis)`, also where that is too small for a float."""
    x, dtype = _working(x)
    axis = None if x.ndim == 0 else axis
    shifted = _shifted(x, axis)[0]
    with np.errstate(over="ignore"):
        return _as(shifted - _log_total(shifted, axis), dtype)


def logsumexp(x: Any, axis: Axis = None, *, keepdims: bool = False) -> Any:
    """Return `log(sum(exp(x)))` along `axis`, or over all of `x`."""
    x, dtype = _working(x)
    axis = None if x.ndim == 0 else axis

    def plain(x: Any) -> Any:
        shifted, top = _shifted(x, axis)
        return top + _log_total(shifted, axis)

    def rule(primals: Any, tangents: Any) -> Any:
        weighted = softmax(primals[0], axis) * tangents[0]
        return total(primals[0]), np.sum(weighted, axis=axis, keepdims=True)

    total = custom_jvp(plain)  # for the slope at an infinite maximum, which `_shifted` drops
    total.defjvp(rule)
    y = total(x)
    return _as(y if keepdims else np.sum(y, axis=axis), dtype)


def one_hot(x: Any, num_classes: int, dtype: Any = float) -> Any:
    """Return a row for each index in `x`, with 1 at that index. One out of range gives zeros."""
    if num_classes < 0:
        raise ValueError(f"num_classes cannot be negative, but it is {num_classes}")
    return (np.asarray(x)[..., None] == np.arange(num_classes)).astype(dtype)
