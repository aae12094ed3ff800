"""Everything that the caller of a program can see, and how two such views differ."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from types import FunctionType, ModuleType

import numpy as np

from ..random.check import Wrong

NUMBERS = (int, float, complex, np.generic)


def members(value) -> dict[str, object] | None:
    """The parts of a container, by the text that reaches each."""
    if isinstance(value, dict):
        return {f"[{key!r}]": item for key, item in value.items()}
    if isinstance(value, list | tuple):
        return {f"[{k}]": item for k, item in enumerate(value)}
    if isinstance(value, FunctionType):
        cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
        return {f".{name}": cell.cell_contents for name, cell in cells}
    if hasattr(value, "__dict__"):
        return {f".{name}": item for name, item in sorted(vars(value).items())}
    return None


def walk(roots: dict[str, object]) -> Iterator[tuple[str, object]]:
    """Each array and number by its path. Anything else is described in words."""
    seen = {}

    def visit(path, value):
        if isinstance(value, (np.ndarray, *NUMBERS)):
            yield path, value
        elif (parts := members(value)) is None:
            yield path, repr(value)
        elif not isinstance(value, tuple) and seen.setdefault(id(value), path) != path:
            yield path, f"the same object as {seen[id(value)]}"
        else:
            yield path, f"a {type(value).__name__} with {' '.join(parts) or 'nothing'}"
            for step, part in parts.items():
                yield from visit(path + step, part)

    for name, root in roots.items():
        yield from visit(name, root)


def variables(scope: dict) -> dict[str, object]:
    def is_state(value):
        if isinstance(value, FunctionType):
            return value.__closure__ is not None
        return not isinstance(value, type | ModuleType)

    return {name: v for name, v in sorted(scope.items()) if name[0] != "_" and is_state(v)}


def frozen(value):
    return value.copy() if isinstance(value, np.ndarray) else value


def values(roots: dict[str, object]) -> dict[str, object]:
    return {path: frozen(value) for path, value in walk(roots)}


def relation(a: np.ndarray, b: np.ndarray) -> str:
    """Two views of the very same elements count as one array: no write tells them apart."""
    return "are one array" if a.__array_interface__ == b.__array_interface__ else "share memory"


@dataclass(frozen=True)
class Snapshot:
    values: dict[str, object]
    sharing: dict[tuple[str, str], str]  # for pairs of arrays that are not separate

    @staticmethod
    def of(roots: dict[str, object], identities: bool) -> Snapshot:
        found = dict(walk(roots))
        arrays = [item for item in found.items() if isinstance(item[1], np.ndarray)]
        sharing = {
            (p, q): relation(a, b) if identities else "share memory"
            for (p, a), (q, b) in combinations(arrays, 2)
            if np.shares_memory(a, b)
        }
        return Snapshot({path: frozen(value) for path, value in found.items()}, sharing)


def difference(got, expected, tolerance: float) -> str | None:
    """A Python number counts as the NumPy scalar of its dtype, but not as an array of rank 0."""
    if isinstance(got, str) or isinstance(expected, str):
        return None if type(got) is type(expected) and got == expected else "structure"
    a, b = np.asarray(got), np.asarray(expected)
    if a.shape != b.shape:
        return "shape"
    gap = abs(np.subtract(a, b, dtype=complex)).max(initial=0)
    if not gap <= tolerance * (1 + abs(b).max(initial=0)):
        return "value"
    if a.dtype != b.dtype:
        return "dtype"
    if isinstance(got, np.ndarray) != isinstance(expected, np.ndarray):
        return "array or scalar"
    return None


def expect_values(what: str, got: dict, expected: dict, tolerance: float) -> None:
    for path in expected | got:
        a, b = got.get(path, "nothing"), expected.get(path, "nothing")
        if kind := difference(a, b, tolerance):
            raise Wrong(f"{what}: {kind}", f"{path} should be {b!r}, and is {a!r}")


def expect_snapshot(got: Snapshot, expected: Snapshot, tolerance: float) -> None:
    expect_values("state", got.values, expected.values, tolerance)
    for pair in expected.sharing | got.sharing:
        a, b = got.sharing.get(pair, "are separate"), expected.sharing.get(pair, "are separate")
        if a != b:
            raise Wrong(f"arrays that {b} {a}", f"{' and '.join(pair)} {b} in Python, but {a}")
