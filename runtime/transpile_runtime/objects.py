"""Moving the user's Python objects into and out of generated code."""

from __future__ import annotations

import types
from collections import defaultdict
from typing import Any

import numpy as np


def instance(cls: Any, /, **fields: Any) -> Any:
    """An object with these attributes. Its `__init__` does not run."""
    made = object.__new__(cls)
    for name, value in fields.items():
        object.__setattr__(made, name, value)
    return made


def unpack(items: Any, count: int) -> Any:
    """`items`, after checking that an assignment to `count` names would take them."""
    if len(items) > count:
        raise ValueError(f"too many values to unpack (expected {count})")
    if len(items) < count:
        raise ValueError(f"not enough values to unpack (expected {count}, got {len(items)})")
    return items


def require_immutable(x: Any) -> None:
    """The target of `+=` and the like, where the other operand is differentiated."""
    if hasattr(x, "__iadd__"):
        raise TypeError(
            f"a {type(x).__name__} from code that is not transformed is changed in place by a "
            "differentiated value; copy it with np.array first"
        )


def as_array(x: Any) -> Any:
    """A value from unknown code, as arithmetic uses it. Later changes to `x` do not reach it."""
    if isinstance(x, bool | int | float | complex | np.generic):
        return x
    if type(x) not in (np.ndarray, list, tuple, range, np.memmap):
        if not hasattr(x, "__array__") or isinstance(x, np.ndarray):
            is_sparse = type(x).__module__.startswith("scipy.sparse")
            raise TypeError(
                f"a {type(x).__name__} cannot be used in differentiated or batched arithmetic; "
                f"convert it with {'scipy.sparse.csr_array' if is_sparse else 'np.asarray'} first"
            )
    return np.array(x)


def expect(x: Any, dtype: Any, rank: int) -> Any:
    """A snapshot of an array that unknown code can reach, which must have kept its type."""
    if np.ndim(x) != rank or np.result_type(x) != dtype:
        raise TypeError(
            f"a value changed from {np.dtype(dtype)} of rank {rank} to {np.result_type(x)} of rank "
            f"{np.ndim(x)} while the transformed function was running"
        )
    return x.copy() if isinstance(x, np.ndarray) else x


def closure(code: Any, namespace: Any, defaults: Any, keywords: Any, /, **cells: Any) -> Any:
    """A nested function of the user's, for unknown code to call."""
    held = tuple(
        types.CellType(cells[name]) if name in cells else types.CellType()
        for name in code.co_freevars
    )
    function = types.FunctionType(code, namespace, None, defaults, held)
    function.__kwdefaults__ = keywords
    for name, cell in zip(code.co_freevars, held, strict=True):
        if name == code.co_name and name not in cells:
            cell.cell_contents = function
    return function


def _state(x: Any, inside: tuple[int, ...] = ()) -> Any:
    if isinstance(x, np.ndarray):
        return x.tobytes()
    parts = x.values() if isinstance(x, dict) else x if isinstance(x, list | tuple) else ()
    if isinstance(x, types.FunctionType):
        parts = [cell.cell_contents for cell in x.__closure__ or () if cell != types.CellType()]
    elif not parts and not callable(x) and not isinstance(x, types.ModuleType):
        parts = getattr(x, "__dict__", {}).values()
    if id(x) in inside:
        return None
    return id(x), [_state(part, (*inside, id(x))) for part in parts]


def call_reading(watched: Any) -> Any:
    """Call unknown code that has been given copies, which is right only if it leaves them alone."""
    function, args, kwargs = watched
    before = _state(watched)
    result = function(*args, **kwargs)
    if _state(watched) != before:
        raise TypeError(
            f"{getattr(function, '__name__', function)} changed an argument that is differentiated "
            "or batched, and transpile cannot follow that. Pass it a copy, and use what it returns."
        )
    return result


def require_copy(shape: tuple[int, ...]) -> None:
    """Check that flattening a transposed array copies it, as the code was written to expect."""
    if sum(n > 1 for n in shape) < len(shape):
        raise ValueError(
            f"flattening this transposed array of shape {shape} may give a view, and one of the "
            "two is written to afterwards. Use .flatten() for a copy."
        )


def sorted_order(keys: Any, reverse: bool) -> Any:
    return np.array(sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse), np.intp)


def transposed(rows: Any) -> Any:
    return zip(*rows)


def caught(error: BaseException, *sources: Any) -> BaseException:
    """An exception, which may hold any of the sources."""
    return error


# A dict whose keys are known only at run time is two lists, and the position of each key in them.


def new_slots() -> dict[Any, int]:
    return {}


def find_slot(slots: dict[Any, int], key: Any) -> int:
    return slots.get(key, -1)


def claim_slot(slots: dict[Any, int], key: Any) -> int:
    return slots.setdefault(key, len(slots))


def free_slot(slots: dict[Any, int], key: Any) -> int:
    freed = slots.pop(key)
    slots.update({other: slot - 1 for other, slot in slots.items() if slot > freed})
    return freed


def find_key(keys: tuple[Any, ...], key: Any) -> int:
    return keys.index(key) if key in keys else -1


def table(keys: Any, values: Any, default_factory: Any) -> dict[Any, Any]:
    pairs = zip(keys, values, strict=True)
    return dict(pairs) if default_factory is None else defaultdict(default_factory, pairs)
