"""Running generated code that takes something for granted, and its twin where that fails.

`assumptions.py` and `guards.py` in `backend/python` say why that is right.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from transpile.cache import store

if TYPE_CHECKING:
    from transpile.cache.dispatch import Variant


def careful_entry(entry: store.Entry) -> store.Entry:
    """The entry with every guard in place. It is found only through the plain one."""
    twin = entry.meta.get("twin")
    if not twin:
        return entry
    meta = {**entry.meta, "origins": twin["origins"], "twin": None}
    return store.save(f"twin of {entry.path}", f"{meta['name']}_careful", twin["text"], meta)


def size_test(entry: store.Entry) -> Callable[..., bool] | None:
    """Says whether some inputs have the sizes that the entry assumes."""
    text = (entry.meta["twin"] or {}).get("sizes_fit")
    if not text:
        return None
    names: dict[str, Any] = {}
    exec(compile(text, "<sizes>", "exec", dont_inherit=True), names)
    flags = names["sizes_fit"]

    def fits(*inputs: Any) -> bool:
        try:
            return False not in flags(*inputs)
        except (ArithmeticError, ValueError):  # a divisor or a step of zero
            return False

    return fits


def with_twin(plain: Callable[..., Any], variant: Variant) -> Callable[..., Any]:
    """An invalid operation or a pole ends an unguarded run before it can warn."""
    fits, is_unguarded = variant.sizes_fit, variant.entry.meta["twin"]["is_unguarded"]
    strict = np.errstate(divide="raise", invalid="raise")(plain)

    def run(*inputs: Any) -> Any:
        if fits is not None and not fits(*inputs):
            return variant.careful.function(*inputs)
        if not is_unguarded:
            return plain(*inputs)
        try:
            return strict(*inputs)
        except (FloatingPointError, ValueError):  # SciPy may refuse a NaN with the second
            pass
        result = variant.careful.function(*inputs)
        variant.take_care()  # unless the error was the user's own
        return result

    return run
