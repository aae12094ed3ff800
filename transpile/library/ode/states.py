"""A state that is a tree, as the one vector that the solver sees."""

from typing import Any

import numpy as np

from transpile import structure
from transpile.api.solving import is_typed


def inexact(leaf: Any) -> Any:
    leaf = np.asarray(leaf)
    return leaf.astype(np.float64) if leaf.dtype.kind in "biu" else leaf


def matched(form: Any, slope: Any) -> list[Any]:
    """An array for each leaf of the state. Lists, tuples and arrays stand for each other."""
    if isinstance(form, (list, tuple)):
        if len(slope) != len(form):
            raise ValueError(f"func returns {len(slope)} items where the state has {len(form)}")
        return [part for k in range(len(form)) for part in matched(form[k], slope[k])]
    if isinstance(form, (np.ndarray, np.generic)):
        return [np.asarray(slope)]
    return [
        np.asarray(part)
        for part in structure.flatten_up_to(structure.flatten(form)[1], slope, "func's result")
    ]


def typed(leaf: Any, slope: Any) -> Any:
    """A slope that comes from unread code is taken to be of its leaf's kind and shape."""
    if is_typed(slope):
        return slope
    if np.iscomplexobj(slope) and leaf.dtype.kind != "c":
        raise TypeError("func returns complex numbers for a real state; make y0 complex")
    return np.asarray(slope, np.result_type(leaf.dtype, np.float64)).reshape(leaf.shape)


def fit_for(leaf: Any, slope: Any) -> Any:
    """A leaf of the state, made complex if its slope is."""
    if slope.shape != leaf.shape and not (slope.size == 1 and leaf.size == 1):
        raise ValueError(f"func returns the shape {slope.shape} where the state has {leaf.shape}")
    return leaf + 0j if slope.dtype.kind == "c" and leaf.dtype.kind != "c" else leaf


def joined(parts: Any) -> Any:
    flat = [
        np.ravel(part).astype(np.complex128 if part.dtype.kind == "c" else np.float64)
        for part in parts
    ]
    return flat[0] if len(flat) == 1 else np.concatenate(flat)


def split(y: Any, like: Any) -> list[Any]:
    """New arrays with the shapes and dtypes of `like`, from the last axis of `y`."""
    parts, at = [], 0
    for leaf in like:
        if leaf.ndim == 0:
            part = y[at] if y.ndim == 1 else y[:, at]
        else:
            part = y if len(like) == 1 else y[..., at : at + leaf.size]
        if leaf.ndim > 1:
            part = part.reshape(y.shape[:-1] + leaf.shape)
        parts.append((part if leaf.dtype.kind == "c" else np.real(part)).astype(leaf.dtype))
        at = at + leaf.size
    return parts
