"""`scipy.fft`: the transforms of `np.fft`, and the cosine and sine transforms of types 2 and 3."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.fft

from transpile.definitions.numpy.fft import plan, resized
from transpile.ir import Op
from transpile.ops.common import inexact, only, same_shape, same_type, shifted, vector_on
from transpile.ops.registry import DEFINITIONS, defines, models, static
from transpile.ops.shapes import axis_of


def _like_numpy(name: str) -> None:
    definition = DEFINITIONS[getattr(np.fft, name)]

    @defines(getattr(scipy.fft, name))
    def transform(x, *args, overwrite_x=False, workers=None, **options):
        x = np.asarray(x)
        options = {key: 1 if value is True else value for key, value in options.items()}
        return definition(x.astype(np.float32) if x.dtype == np.float16 else x, *args, **options)


for (
    _name
) in "fft ifft rfft irfft fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn hfft ihfft".split():
    _like_numpy(_name)
for _name in "fftshift ifftshift fftfreq rfftfreq".split():
    DEFINITIONS[getattr(scipy.fft, _name)] = DEFINITIONS[getattr(np.fft, _name)]


def _define_real(name: str, lone: int) -> None:
    """The frequency at position `lone` has a weight of its own."""
    op: Op = Op(
        f"scipy.fft.{name}",
        getattr(scipy.fft, name),
        same_type,
        same_shape,
        linear=(0,),
        vjp=(lambda g, out, x, type, axis, norm: op(g, 5 - type, axis=axis, norm=norm),),
        batch=lambda mapped, x, type, axis, norm: op(x, type, axis=shifted(axis), norm=norm),
        pattern=lambda x, type, axis, norm: np.sum(x, axis, keepdims=True),
    )

    def transform(x, type, n, axis, norm, inverse):
        """The orthogonal transform, scaled. Types 2 and 3 are each other's inverse."""
        only("type", type, 2, 3)
        only("norm", norm, None, "backward", "forward", "ortho")
        x, type = inexact(x), 5 - static(type) if inverse else static(type)
        axis = axis_of(axis, x.ndim)
        x = resized(np.asarray(x, np.result_type(x, np.float32)), n, axis)
        if static(norm) == "ortho":
            return op(x, type, axis=axis, norm="ortho")
        size = math.sqrt(2 * x.shape[axis])
        weights = np.full(
            x.shape[axis], size if (norm == "forward") == inverse else 1 / size, x.real.dtype
        )
        weights[lone] *= math.sqrt(2 if type == 2 else 0.5)
        weights = vector_on(weights, axis, x.ndim)
        if type == 2:
            return op(x, 2, axis=axis, norm="ortho") * weights
        return op(x * weights, 3, axis=axis, norm="ortho")

    def define(prefix: str, inverse: Any) -> None:
        @models(getattr(scipy.fft, f"{prefix}{name}"))
        def one(x, type=2, n=None, axis=-1, norm=None, overwrite_x=False, workers=None):
            return transform(x, type, n, axis, static(norm), inverse)

        @models(getattr(scipy.fft, f"{prefix}{name}n"))
        def many(x, type=2, s=None, axes=None, norm=None, overwrite_x=False, workers=None):
            for n, axis in plan(np.asarray(x), s, axes):
                x = one(x, type, n, axis, norm)
            return x

    define("", False)
    define("i", True)


_define_real("dct", 0)
_define_real("dst", -1)
