"""First values for weights.

`zeros` and `ones` are initializers, and the other functions return one. An initializer is called
as `init(rng, shape, dtype=...)`, where `rng` is a seed or a `np.random.Generator`.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

__all__ = [
    "delta_orthogonal",
    "glorot_normal",
    "glorot_uniform",
    "he_normal",
    "he_uniform",
    "lecun_normal",
    "lecun_uniform",
    "normal",
    "ones",
    "orthogonal",
    "uniform",
    "variance_scaling",
    "zeros",
]

Initializer = Callable[..., Any]
Axes = int | Sequence[int]
Shape = tuple[int, ...]


def zeros(rng: Any, shape: Axes, dtype: Any = float) -> Any:
    """Return zeros. `rng` is not used."""
    return np.zeros(shape, dtype)


def ones(rng: Any, shape: Axes, dtype: Any = float) -> Any:
    """Return ones. `rng` is not used."""
    return np.ones(shape, dtype)


def _tuple(numbers: Any) -> Shape:
    return tuple(numbers) if np.iterable(numbers) else (numbers,)


def _initializer(
    draw: Callable[[np.random.Generator, Shape, bool], Any], dtype: Any
) -> Initializer:
    """`draw(rng, shape, is_complex)` gives the values in double precision."""

    def init(rng: Any, shape: Axes, dtype: Any = dtype) -> Any:
        dtype = np.dtype(dtype)
        if dtype.kind not in "fc" and dtype.name != "bfloat16":
            raise TypeError(f"random weights need a float or complex dtype, not {dtype}")
        return np.array(
            draw(np.random.default_rng(rng), _tuple(shape), dtype.kind == "c"), dtype, order="C"
        )

    return init


def _around_zero(rng: np.random.Generator, squared_radius: Any) -> Any:
    return np.sqrt(squared_radius) * np.exp(2j * np.pi * rng.random(squared_radius.shape))


def _normal(rng: np.random.Generator, shape: Shape, is_complex: bool) -> Any:
    return (
        _around_zero(rng, rng.standard_exponential(shape))
        if is_complex
        else rng.standard_normal(shape)
    )


def _uniform(rng: np.random.Generator, shape: Shape, is_complex: bool) -> Any:
    return (
        _around_zero(rng, 2 * rng.random(shape))
        if is_complex
        else math.sqrt(3) * rng.uniform(-1, 1, shape)
    )


def _truncated_normal(rng: np.random.Generator, shape: Shape, is_complex: bool) -> Any:
    """Normal values no larger than 2, scaled back to variance 1."""
    values = _normal(rng, (math.prod(shape),), is_complex)
    while (outside := np.flatnonzero(np.abs(values) > 2)).size:
        values[outside] = _normal(rng, outside.shape, is_complex)
    lost = (
        4 / math.expm1(4)
        if is_complex
        else 4 * math.exp(-2) / (math.sqrt(2 * math.pi) * math.erf(math.sqrt(2)))
    )
    return values.reshape(shape) / math.sqrt(1 - lost)


_UNIT_VARIANCE = {"truncated_normal": _truncated_normal, "normal": _normal, "uniform": _uniform}
_FANS: dict[str, Callable[[float, float], float]] = {
    "fan_in": lambda fan_in, fan_out: fan_in,
    "fan_out": lambda fan_in, fan_out: fan_out,
    "fan_avg": lambda fan_in, fan_out: (fan_in + fan_out) / 2,
    "fan_geo_avg": lambda fan_in, fan_out: math.sqrt(fan_in * fan_out),
}


def uniform(scale: float = 0.01, dtype: Any = float) -> Initializer:
    """Uniform on `[0, scale)`."""
    return _initializer(lambda rng, shape, is_complex: scale * rng.random(shape), dtype)


def normal(stddev: float = 0.01, dtype: Any = float) -> Initializer:
    """Normal with mean 0."""
    return _initializer(
        lambda rng, shape, is_complex: stddev * _normal(rng, shape, is_complex), dtype
    )


def _require_matrix(shape: Shape) -> None:
    if len(shape) < 2:
        raise ValueError(f"this initializer needs a shape with at least 2 dimensions, not {shape}")


def variance_scaling(
    scale: float,
    mode: str,
    distribution: str,
    in_axis: Axes = -2,
    out_axis: Axes = -1,
    batch_axis: Axes = (),
    dtype: Any = float,
) -> Initializer:
    """Mean 0 and variance `scale / fan`.

    `mode` is "fan_in", "fan_out", "fan_avg" or "fan_geo_avg". A fan is the size of the input or
    output axes times that of the axes not named. `distribution` is "truncated_normal", "normal"
    or "uniform".
    """
    for name, value, choices in (
        ("mode", mode, _FANS),
        ("distribution", distribution, _UNIT_VARIANCE),
    ):
        if value not in choices:
            raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    if not scale >= 0:
        raise ValueError(f"scale cannot be negative, but it is {scale}")

    def draw(rng: np.random.Generator, shape: Shape, is_complex: bool) -> Any:
        _require_matrix(shape)
        values = _UNIT_VARIANCE[distribution](rng, shape, is_complex)
        if values.size == 0:
            return values
        inputs, outputs, batch = (
            math.prod(shape[k] for k in _tuple(axes)) for axes in (in_axis, out_axis, batch_axis)
        )
        field = values.size / (inputs * outputs * batch)
        return values * math.sqrt(scale / _FANS[mode](inputs * field, outputs * field))

    return _initializer(draw, dtype)


def he_normal(
    in_axis: Axes = -2, out_axis: Axes = -1, batch_axis: Axes = (), dtype: Any = float
) -> Initializer:
    """Truncated normal with variance `2 / fan_in`."""
    return variance_scaling(2.0, "fan_in", "truncated_normal", in_axis, out_axis, batch_axis, dtype)


def he_uniform(
    in_axis: Axes = -2, out_axis: Axes = -1, batch_axis: Axes = (), dtype: Any = float
) -> Initializer:
    """Uniform with variance `2 / fan_in`."""
    return variance_scaling(2.0, "fan_in", "uniform", in_axis, out_axis, batch_axis, dtype)


def glorot_normal(
    in_axis: Axes = -2, out_axis: Axes = -1, batch_axis: Axes = (), dtype: Any = float
) -> Initializer:
    """Truncated normal with variance `2 / (fan_in + fan_out)`."""
    return variance_scaling(
        1.0, "fan_avg", "truncated_normal", in_axis, out_axis, batch_axis, dtype
    )


def glorot_uniform(
    in_axis: Axes = -2, out_axis: Axes = -1, batch_axis: Axes = (), dtype: Any = float
) -> Initializer:
    """Uniform with variance `2 / (fan_in + fan_out)`."""
    return variance_scaling(1.0, "fan_avg", "uniform", in_axis, out_axis, batch_axis, dtype)


def lecun_normal(
    in_axis: Axes = -2, out_axis: Axes = -1, batch_axis: Axes = (), dtype: Any = float
) -> Initializer:
    """Truncated normal with variance `1 / fan_in`."""
    return variance_scaling(1.0, "fan_in", "truncated_normal", in_axis, out_axis, batch_axis, dtype)


def lecun_uniform(
    in_axis: Axes = -2, out_axis: Axes = -1, batch_axis: Axes = (), dtype: Any = float
) -> Initializer:
    """Uniform with variance `1 / fan_in`."""
    return variance_scaling(1.0, "fan_in", "uniform", in_axis, out_axis, batch_axis, dtype)


def _orthogonal(rng: np.random.Generator, shape: Shape, is_complex: bool, column_axis: int) -> Any:
    _require_matrix(shape)
    others = list(shape)
    columns = others.pop(column_axis)
    rows = math.prod(others)
    q, r = np.linalg.qr(_normal(rng, (max(rows, columns), min(rows, columns)), is_complex))
    q = q * np.sign(np.diagonal(r))  # else the signs that QR prefers would bias the draw
    return np.moveaxis((q.T if rows < columns else q).reshape(*others, columns), -1, column_axis)


def orthogonal(scale: float = 1.0, column_axis: int = -1, dtype: Any = float) -> Initializer:
    """`scale` times a random matrix whose columns, or rows if they are fewer, are orthonormal."""
    return _initializer(
        lambda rng, shape, is_complex: scale * _orthogonal(rng, shape, is_complex, column_axis),
        dtype,
    )


def delta_orthogonal(scale: float = 1.0, column_axis: int = -1, dtype: Any = float) -> Initializer:
    """A convolution kernel `(*window, inputs, outputs)`: orthogonal at its centre, else zero."""

    def draw(rng: np.random.Generator, shape: Shape, is_complex: bool) -> Any:
        if not 3 <= len(shape) <= 5:
            raise ValueError(f"delta_orthogonal needs a shape with 3 to 5 dimensions, not {shape}")
        if shape[-2] > shape[-1]:
            raise ValueError(f"delta_orthogonal needs no more inputs than outputs, unlike {shape}")
        matrix = scale * _orthogonal(rng, shape[-2:], is_complex, column_axis)
        kernel = np.zeros(shape, matrix.dtype)
        if kernel.size:
            kernel[tuple((size - 1) // 2 for size in shape[:-2])] = matrix
        return kernel

    return _initializer(draw, dtype)
