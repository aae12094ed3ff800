"""What a valid call is changed into: other data, other dtypes, and each of its keywords."""

from __future__ import annotations

import inspect
from dataclasses import replace

import numpy as np

from support.sweep import unspecified

DTYPES = (np.int8, np.uint8, np.int64, bool, np.float16, np.float32)


def _with_element(value):
    def change(x, rng):
        x = np.array(x)
        x.flat[rng.integers(x.size)] = value
        return x

    return change


DATA = {
    "a NaN": _with_element(np.nan),
    "an infinity": _with_element(np.inf),
    "minus infinity": _with_element(-np.inf),
    "a zero": _with_element(0),
    "tiny": lambda x, rng: np.array(x * 1e-170),
    "huge": lambda x, rng: np.array(x * 1e170),
    "an offset": lambda x, rng: np.array(x + 1e4),
    "zeros": lambda x, rng: np.zeros_like(x),
    "ties": lambda x, rng: np.array(np.round(x)),
}


def _is_grid(x):
    return x.ndim == 1 and len(x) > 3 and np.all(np.diff(x.real) >= 0)


def _hangs(function):
    """Whether the library itself may never return from a singular value decomposition of inf."""
    return function.__module__.startswith("numpy") and function.__name__.endswith(
        ("svd", "pinv", "lstsq", "fit")
    )


def with_other_data(call, rng):
    """Pairs of a description and a call in which one array of floats is awkward.

    A grid is only moved, since the libraries promise nothing once it is out of order.
    Single numbers are settings, such as a width, and are left alone.
    """
    arrays = call.arrays
    for k, x in enumerate(arrays):
        if x.dtype.kind not in "fc" or x.size < 2:
            continue
        for name, change in ({"an offset": DATA["an offset"]} if _is_grid(x) else DATA).items():
            changed = change(x, rng)
            if not (np.isinf(changed).any() and _hangs(call.function)):
                yield (
                    f"x{k} with {name}",
                    call.with_arrays([*arrays[:k], changed, *arrays[k + 1 :]]),
                )


def with_other_dtypes(call):
    """All the arrays of floats in each dtype. Integers are large enough that their sums wrap."""
    for dtype in map(np.dtype, DTYPES):

        def convert(x):
            if x.dtype.kind != "f" or (_is_grid(x) and dtype.kind == "b"):
                return x
            if dtype.kind == "f":
                return x.astype(dtype)
            spread = np.nan_to_num(x) * 35 + (110 if dtype.kind == "u" else 0)
            return np.array(x > 0 if dtype.kind == "b" else np.clip(spread, -120, 250)).astype(
                dtype
            )

        yield call.map(convert)


MODES = (
    *("raise", "wrap", "clip", "full", "same", "valid", "reflect", "constant", "nearest"),
    *("mirror", "grid-wrap", "grid-constant", "edge", "symmetric", "r", "economic", "complete"),
)
# Values to try, beyond those that a parameter's default suggests. The library rejects most.
BY_NAME = {
    "axis": (0, -1, None, (0, -1)),
    "axes": ((0,), (-1, 0)),
    "dtype": (np.float32, complex, np.int16),
    "order": ("F", "K", 0, 1, 2),
    "mode": MODES,
    "method": ("direct", "fft", "lower", "hazen", "nearest", "gust", "bilinear"),
    "norm": ("ortho", "forward"),
    "ord": (1, -1, 2, 3, np.inf, "fro"),
    "nan_policy": ("omit", "raise"),
    "casting": ("no", "unsafe"),
    "kind": ("stable", "table"),
    "side": ("right", "left"),
    "type": (1, 2, 3, "constant"),
    "assume_a": ("sym", "pos", "upper triangular"),
    "lapack_driver": ("gesvd", "gelsy", "stev"),
    "driver": ("evd", "ev"),
    "window": ("hamming", ("tukey", 0.3)),
    "scaling": ("spectrum", "psd"),
    "detrend": ("linear", False),
    "padtype": ("even", None),
    "boundary": ("wrap", "even", None),
    "alternative": ("less", "greater"),
    "output": (np.float32, "sos", "zpk"),
    "UPLO": ("U",),
}


def _candidates(parameter, like):
    default = parameter.default
    if parameter.name in BY_NAME:
        return [value for value in BY_NAME[parameter.name] if value != default]
    if type(default) is bool:
        return [not default]
    if type(default) in (int, float):
        return [default + 1, 0] if default and np.isfinite(default) else [type(default)(1)]
    if parameter.name == "where":
        return [np.arange(like.size).reshape(like.shape) % 3 != 1]
    weights = 1 + np.arange(like.size).reshape(like.shape) % 3 / 2
    return [] if type(default) is str else [2, 0.5, True, weights]


def _parameters(call):
    """Those of the library's signature that the call leaves out."""
    try:
        signature = inspect.signature(call.function)
        given = signature.bind_partial(*call.args, **call.kwargs).arguments
    except (ValueError, TypeError):  # NumPy's functions in C have signatures from version 2.4 on
        return []
    kinds = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
    taken = *given, *unspecified.KEYWORDS.get(call.function, ())
    return [p for p in signature.parameters.values() if p.name not in taken and p.kind in kinds]


def with_each_keyword(call):
    for parameter in _parameters(call):
        if parameter.name not in ("out", "like", "device", "plot", "rng", "seed", "random_state"):
            for value in _candidates(parameter, call.arrays[0]):
                yield replace(call, kwargs={**call.kwargs, parameter.name: value}, unpacked=False)


def in_other_forms(call):
    """The same call with all its arguments by position, and with all by name."""
    try:
        bound = inspect.signature(call.function).bind(*call.args, **call.kwargs)
    except (ValueError, TypeError):
        return
    parameters = bound.signature.parameters
    if all(
        parameters[name].kind is parameters[name].POSITIONAL_OR_KEYWORD for name in bound.arguments
    ):
        yield replace(call, args=(), kwargs=dict(bound.arguments))
    bound.apply_defaults()
    if all(type(value).__module__ != "numpy._globals" for value in bound.args):
        named = {key: value for key, value in bound.kwargs.items() if key in call.kwargs}
        yield replace(call, args=bound.args, kwargs=named)


def with_out(call):
    """With an array for the result, by name and, where the library allows, by position."""
    result = call()
    left = _parameters(call)
    if not isinstance(result, np.ndarray) or "out" not in [p.name for p in left]:
        return
    out = np.zeros_like(result)
    yield replace(call, kwargs={**call.kwargs, "out": out})
    before = left[: [p.name for p in left].index("out") + 1]
    if not call.kwargs and before[-1].kind is before[-1].POSITIONAL_OR_KEYWORD:
        yield replace(call, args=(*call.args, *[p.default for p in before[:-1]], out))
