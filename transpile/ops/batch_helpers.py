"""The ops that only batching emits. None has a derivative, and whoever emits one types it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.ir import Op

# Looked up by function, as in `HELPERS[rt.put]`.
HELPERS: dict[Callable[..., Any], Op] = {}


def _declare(module: Any, prefix: str, names: str, **rules: Any) -> None:
    for name in names.split():
        function = getattr(module, name)
        HELPERS[function] = Op(f"{prefix}.{name}", function, **rules)


# Unlike `DIM`, this is never rewritten as a count of the mask that the lanes came from.
HELPERS[len] = Op("len", len)
_declare(np, "np", "flatnonzero nonzero", sized_by_data=True)
_declare(
    rt,
    "rt",
    """schedule size_groups unzip stacked first_size lengths owners row_numbers row_at range_lengths
    slice_lengths slice_positions slice_rows common_lengths reshaped_lengths checked_lengths
    join_rows sum_rows prod_rows max_rows min_rows any_rows all_rows argmax_rows argmin_rows
    along_rows new_lists as_lists list_rows item zeroed_lists summed_lists exact""",
)
_declare(rt, "rt", "take each repeated packed pack rows stretch unstretch", view=True)
_declare(rt, "rt", "put put_each set_rows add_rows push pop set_item add_item", updates=True)
_declare(rt, "rt", "check_mask", effect=True)

LANE_OPS = frozenset(HELPERS.values())
