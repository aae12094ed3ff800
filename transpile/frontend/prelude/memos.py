"""The memory of a function under `functools.cache`, kept at run time."""

from __future__ import annotations

from typing import Any

import transpile_runtime as rt


class Memo:
    """The results are in a list, which derivatives pass through. A real dict has their places."""

    def __init__(self) -> None:
        self.slots = rt.new_slots()
        self.results: list[Any] = []


def recalled(memo: Memo, key: Any, function: Any) -> Any:
    slot = rt.find_slot(memo.slots, key)
    if slot >= 0:
        return memo.results[slot]
    result = function()
    if rt.claim_slot(memo.slots, key) == len(memo.results):
        memo.results.append(result)
    return result
