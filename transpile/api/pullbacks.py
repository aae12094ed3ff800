"""The pullback that `vjp` returns. Generated code calls this, and an export holds a copy."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from transpile.devices import is_device_array
from transpile.structure import flatten, flatten_up_to


class Items:
    """The specs of the items of a list."""

    def __init__(self, specs: Any) -> None:
        self.specs = specs


def _fitted(spec: Any, part: Any) -> Any:
    if isinstance(spec, Items):
        if part is not None and len(part) != len(spec.specs):
            raise ValueError(
                f"the cotangent has {len(part)} items, where {len(spec.specs)} are needed"
            )
        return [_fitted(s, None if part is None else part[k]) for k, s in enumerate(spec.specs)]
    part = (sys.modules["cupy"] if is_device_array(spec) else np).asarray(
        spec if part is None else part
    )
    if part.shape != spec.shape:
        raise ValueError(f"the cotangent has shape {part.shape}, where {spec.shape} is needed")
    if np.iscomplexobj(part) and not np.iscomplexobj(spec):
        raise TypeError("the cotangent is complex, but the result that it belongs to is real")
    return part.astype(spec.dtype)[()]


def make_pullback(backward: Any, layout: Any) -> Any:
    """Give a generated backward pass the checks of a public function."""
    specs, shape = flatten(layout)

    def pullback(cotangent: Any) -> Any:
        parts = flatten_up_to(shape, cotangent, "the cotangent")
        return backward(*[_fitted(spec, part) for spec, part in zip(specs, parts)])

    return pullback
