"""Moving the user's Python objects into and out of generated code."""

from __future__ import annotations

import functools
import operator
import types
from collections import deque
from typing import Any

import numpy as np

BOUND_BUILTIN = types.BuiltinMethodType | types.MethodWrapperType


class Refused(Exception):
    """What only the run can tell is not supported. The arguments are the reason and the remedy."""

    def __str__(self) -> str:
        return " ".join(self.args)


class Changed(Refused, TypeError):
    """A value has been changed in a way that the generated code does not follow."""


def instance(cls: Any, /, **fields: Any) -> Any:
    """An object with these attributes. Its `__init__` does not run."""
    made = object.__new__(cls)
    for name, value in fields.items():
        object.__setattr__(made, name, value)
    return made


def container_instance(cls: Any, base: Any, items: Any, fields: dict[str, Any]) -> Any:
    """`instance`, for a class that derives from the dict or list `base`."""
    made = base.__new__(cls)
    if base is list:
        list.extend(made, items)
    else:
        for key, value in items.items():
            base.__setitem__(made, key, value)
    for name, value in fields.items():
        object.__setattr__(made, name, value)
    return made


def call_spread(function: Any, mapping: Any, /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs, **mapping)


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
        raise Changed(
            f"a {type(x).__name__} from code that is not transformed is changed in place by a "
            "differentiated value.",
            "Copy it with np.array first.",
        )


def as_array(x: Any) -> Any:
    """A value from unknown code, as arithmetic uses it. Later changes to `x` do not reach it."""
    if isinstance(x, bool | int | float | complex | np.generic):
        return x
    if type(x) not in (np.ndarray, list, tuple, range, deque, np.memmap):
        if not hasattr(x, "__array__") or isinstance(x, np.ndarray):
            is_sparse = type(x).__module__.startswith("scipy.sparse")
            raise Refused(
                f"a {type(x).__name__} cannot be used in differentiated or batched arithmetic.",
                f"Convert it with {'scipy.sparse.csr_array' if is_sparse else 'np.asarray'} first.",
            )
    array = np.array(x)
    if array.dtype != object:
        return array
    if any(isinstance(item, np.ndarray) for item in array.flat):
        raise Refused(
            "an array of arrays cannot be used in differentiated or batched arithmetic.",
            "Work on its items one by one, or stack them.",
        )
    has_floats = any(isinstance(item, float) for item in array.flat)
    are_numbers = all(isinstance(item, int | float) for item in array.flat)
    return array.astype(float) if has_floats and are_numbers else array


def as_result(x: Any) -> Any:
    """`as_array`, for what a function under `vmap` returns, where a tuple is no array."""
    if isinstance(x, tuple | dict):
        raise Refused(
            f"code that is not transformed returns a {type(x).__name__}, whose form is not known.",
            "Unpack it into variables, and return those.",
        )
    return as_array(x)


def expect(x: Any, dtype: Any, rank: int) -> Any:
    """A snapshot of an array that unknown code can reach, which must have kept its type."""
    if np.ndim(x) != rank or np.result_type(x) != dtype:
        raise Changed(
            f"a value changed from {np.dtype(dtype)} of rank {rank} to {np.result_type(x)} of rank "
            f"{np.ndim(x)} while the transformed function was running.",
            "Give it one dtype and rank throughout.",
        )
    return x.copy() if isinstance(x, np.ndarray) else x


def number_or_view(taken: Any, now: Any) -> Any:
    """`a[i]`, which was `taken` earlier. Only a row follows the writes to `a` since."""
    return now if np.ndim(taken) else taken


def new_cell() -> types.CellType:
    return types.CellType()


def closure(code: Any, namespace: Any, defaults: Any, keywords: Any, /, **cells: Any) -> Any:
    """A nested function of the user's, for unknown code to call."""
    given = {k: x if type(x) is types.CellType else types.CellType(x) for k, x in cells.items()}
    held = tuple(given.get(name, new_cell()) for name in code.co_freevars)
    function = types.FunctionType(code, namespace, None, defaults, held)
    function.__kwdefaults__ = keywords
    for name, cell in zip(code.co_freevars, held, strict=True):
        if name == code.co_name and name not in cells:
            cell.cell_contents = function
    return function


def _state(x: Any, inside: tuple[int, ...] = ()) -> Any:
    if isinstance(x, np.ndarray):
        return x.shape, x.tobytes()
    parts = x.values() if isinstance(x, dict) else x if isinstance(x, list | tuple | deque) else ()
    if isinstance(x, types.FunctionType):
        parts = [cell.cell_contents for cell in x.__closure__ or () if cell != types.CellType()]
    elif isinstance(x, BOUND_BUILTIN) and isinstance(x.__self__, np.ndarray):
        parts = [x.__self__]
    elif isinstance(x, functools.partial):
        parts = [a for a in (*x.args, *x.keywords.values()) if isinstance(a, np.ndarray)]
    elif isinstance(x, types.MethodType):
        parts = [x.__self__]
    elif not parts and not callable(x) and not isinstance(x, types.ModuleType):
        parts = _fields(x)
    if id(x) in inside:
        return None
    return id(x), [_state(part, (*inside, id(x))) for part in parts]


def _fields(x: Any) -> list[Any]:
    members = (member for cls in type(x).__mro__ for member in vars(cls).get("__slots__", ()))
    return [*getattr(x, "__dict__", {}).values(), *(getattr(x, name, None) for name in members)]


def call_reading(watched: Any) -> Any:
    """Call unknown code that has been given copies, which is right only if it leaves them alone.

    After the function and its arguments come the objects that were made for them.
    """
    function, args, kwargs, *objects = watched

    def state() -> list[Any]:
        return [_state(part) for part in (watched, *(f for x in objects for f in _fields(x)))]

    before = state()
    result = function(*args, **kwargs)
    if state() != before:
        raise Changed(
            f"{getattr(function, '__name__', function)} changed an argument that is differentiated "
            "or batched, and transpile cannot follow that.",
            "Pass it a copy, and use what it returns.",
        )
    return result


def _held(x: Any) -> list[Any]:
    if isinstance(x, np.ndarray):
        return [x.tobytes()]
    if isinstance(x, dict):
        return [*dict.keys(x), *dict.values(x)]
    return list.copy(x) if isinstance(x, list) else []


def glance(watched: Any) -> list[list[Any]]:
    """What some objects hold now. Each comes with the names that matter, or with none for all."""
    found = []
    for holder, names in watched:
        if not names:
            found.append(_held(holder) + _held(getattr(holder, "__dict__", None)))
        elif isinstance(holder, dict):
            found.append([holder.get(name) for name in names])
        else:
            found.append([getattr(holder, name, None) for name in names])
    return found


def require_same(watched: Any, before: list[list[Any]]) -> None:
    for (holder, names), old, new in zip(watched, before, glance(watched), strict=True):
        same = [a is b or (type(a) is type(b) is bytes and a == b) for a, b in zip(old, new)]
        if len(old) != len(new) or not all(same):
            what = f"`{names[same.index(False)]}`" if names else f"a {type(holder).__name__}"
            raise Refused(
                f"code that is not transformed has changed {what}, which the transformed code "
                "takes as a setting.",
                "If that only happens once, as when a table is loaded, call the plain function "
                "first. Otherwise make the change outside.",
            )


def require_kept(now: Any, before: Any, name: str) -> None:
    is_same_int = type(now) is type(before) is int and now == before
    if now is not before and not is_same_int:
        raise Refused(
            f"code that is not transformed has replaced `{name}`.",
            "Have that code return the new value, or make the change outside.",
        )


def require_spent(items: Any) -> None:
    """The items of a generator expression were all made before unknown code was given them."""
    if operator.length_hint(items):
        raise Refused(
            "this does not run to its end a generator expression that has side effects.",
            "Write it as a generator function.",
        )


def require_copy(shape: tuple[int, ...]) -> None:
    """Check that flattening a transposed array copies it, as the code was written to expect."""
    if sum(n > 1 for n in shape) < len(shape):
        raise Refused(
            f"flattening this transposed array of shape {shape} may give a view, and one of the "
            "two is written to afterwards.",
            "Use .flatten() for a copy.",
        )


def require_no_view(result: Any, method: str) -> None:
    """Check that an array which the program writes to is not part of the object that gave it."""
    if result.base is not None:
        raise Refused(f"`.{method}()` gives a view here, which is written to.", "Write to a copy.")


def python_numbers(items: list[Any]) -> list[Any]:
    return [x.item() if isinstance(x, np.generic) else x for x in items]


def sorted_order(keys: Any, reverse: bool) -> Any:
    return np.array(sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse), np.intp)


def row_order(*columns: Any, reverse: bool = False) -> Any:
    """The order in which `sorted` puts the rows of a table, or those of each in a stack."""
    parts = [c[..., ::-1] if reverse else c for c in np.broadcast_arrays(*columns)]
    order = np.argsort(parts[-1], axis=-1, kind="stable")
    for part in reversed(parts[:-1]):
        keys = np.take_along_axis(part, order, -1)
        order = np.take_along_axis(order, np.argsort(keys, axis=-1, kind="stable"), -1)
    has_nan: Any = sum(np.isnan(part).any(axis=-1) for part in parts)
    for place in np.argwhere(has_nan).tolist() if has_nan.any() else ():  # NumPy puts NaN last
        rows = list(zip(*(part[*place].tolist() for part in parts), strict=True))
        order[*place] = np.asarray(sorted_order(rows, False), like=order)
    return order.shape[-1] - 1 - order[..., ::-1] if reverse else order


def transposed(rows: Any) -> Any:
    return zip(*rows)


def holding(x: Any, *sources: Any) -> Any:
    """An object that may hold any of the sources, so that no derivative passes it unnoticed."""
    return x


def needed(*values: Any) -> None:
    """These are computed only for the error that doing so may raise."""


def restore(array: Any, contents: Any) -> None:
    """Undo what code that is not transformed has written to an argument of a derivative."""
    if array.tobytes() != contents.tobytes():
        array[...] = contents


def require_unchanged(real: Any, contents: Any) -> None:
    if real is not None and real.tobytes() != contents.tobytes():
        raise Refused(
            "this changed a differentiated or batched array that was stored earlier.",
            "Store a copy, or write to the array under its own name.",
        )


def require_parts(real: Any, length: int | None, expected: list[tuple[Any, Any]]) -> None:
    """A container still holds these numbers and these very arrays. An object has no `length`."""
    read = object.__getattribute__ if length is None else operator.getitem

    def holds(key: Any, part: Any) -> bool:
        now, is_number = read(real, key), not isinstance(part, np.ndarray)
        return now is part or (is_number and np.array_equal(now, part, equal_nan=True))

    if (length is not None and len(real) != length) or not all(holds(*pair) for pair in expected):
        raise Refused(
            "this changed an object that holds a differentiated or batched value, and that was "
            "stored earlier.",
            "Store a copy, or write to the object under its own name.",
        )


# A dict whose keys are known only at run time is two lists, and the position of each key in them.


def new_slots() -> dict[Any, int]:
    return {}


def has_slot(slots: dict[Any, int], key: Any) -> bool:
    return key in slots


def slot_of(slots: dict[Any, int], key: Any) -> int:
    return slots[key]


def find_slot(slots: dict[Any, int], key: Any) -> int:
    return slots.get(key, -1)


def claim_slot(slots: dict[Any, int], key: Any) -> int:
    return slots.setdefault(key, len(slots))


def add_slot(slots: dict[Any, int], key: Any) -> int:
    if key in slots:
        raise Refused(
            "the factory of this dict has added the key itself.", "Only return the value."
        )
    return claim_slot(slots, key)


def free_slot(slots: dict[Any, int], key: Any) -> int:
    freed = slots.pop(key)
    slots.update({other: slot - 1 for other, slot in slots.items() if slot > freed})
    return freed


def find_key(keys: tuple[Any, ...], key: Any) -> int:
    return keys.index(key) if key in keys else -1


def table(keys: Any, values: Any, cls: Any, *options: Any) -> Any:
    return cls(*options, dict(zip(keys, values, strict=True)))
