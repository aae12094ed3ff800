"""A random generator for each example."""

from __future__ import annotations

from typing import Any

import numpy as np


def generators(items: list[Any], name: str) -> list[np.random.Generator]:
    """The list, which `vmap` is to map over."""
    for item in items:
        if type(item) is not np.random.Generator:
            raise ValueError(
                f"vmap can map `{name}` only as a list of np.random.Generator, but it holds a "
                f"{type(item).__name__}. Give it None in in_axes if all examples share it."
            )
    return items
