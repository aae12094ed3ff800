"""How a row of the table is written: a function, and a recipe for each argument."""

from __future__ import annotations

import linecache
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Recipe:
    """An argument: `finish` of normal numbers in this shape. Only float results are varied."""

    shape: tuple[int, ...]
    finish: Callable[[Any], Any] = lambda x: x
    takes_complex: bool = True

    def make(self, rng: np.random.Generator, resize: Callable[..., Any], dtype: Any) -> Any:
        shape = resize(self.shape)
        x = rng.normal(size=shape)
        if np.dtype(dtype).kind == "c" and self.takes_complex:
            x = x + 1j * rng.normal(size=shape)
        x = np.asarray(self.finish(x))
        if x.dtype.kind == "f" and np.dtype(dtype).kind == "c":
            return x
        return x.astype(dtype) if x.dtype.kind in "fc" else x


def real(*shape: int) -> Recipe:
    return Recipe(shape, takes_complex=False)


def between(low: float, high: float, *shape: int) -> Recipe:
    return Recipe(shape, lambda x: low + (high - low) * (1 + np.tanh(x)) / 2, False)


def positive(*shape: int) -> Recipe:
    return between(0.5, 2.5, *shape)


def integers(high: int, *shape: int) -> Recipe:
    return Recipe(shape, lambda x: (abs(x) * 1000).astype(int) % high, False)


def mask(*shape: int) -> Recipe:
    return Recipe(shape, lambda x: x > -0.3, False)


def increasing(n: int) -> Recipe:
    return Recipe((n,), lambda x: np.cumsum(0.3 + abs(x) / 3) - 1.5, False)


def with_nan(*shape: int) -> Recipe:
    return Recipe(shape, lambda x: np.where(np.arange(x.size).reshape(x.shape) % 5 == 1, np.nan, x))


def with_zeros(*shape: int) -> Recipe:
    return Recipe(shape, lambda x: x * (np.arange(x.size).reshape(x.shape) % 5 != 1))


def definite(*shape: int) -> Recipe:
    """Positive definite by either triangle, but not symmetric, so that it matters which is read."""
    return Recipe(shape, lambda x: x / 3 + np.diag(2.0 + np.arange(x.shape[-1])))


@dataclass(frozen=True)
class Row:
    function: Callable[..., Any]
    recipes: tuple[Recipe, ...]
    real: bool = False  # the function is not meant for complex numbers
    edges: bool = True  # off where the library has quirks at sizes 0 and 1, or no derivative
    narrow: bool = True  # whether the library itself keeps float32
    looped: bool = (
        False  # a result's size or dtype depends on the data, so compare example by example
    )

    def __str__(self) -> str:
        code = getattr(self.function, "__code__", None)
        if code is None or code.co_name != "<lambda>":
            text = self.function.__name__
        else:
            text = linecache.getline(code.co_filename, code.co_firstlineno).partition(": ")[2]
        shapes = ",".join("x".join(map(str, r.shape)) or "0d" for r in self.recipes)
        return f"{text.strip()[:70]}|{shapes}".replace(" ", "")


ROWS: list[Row] = []


def row(function: Callable[..., Any], *recipes: Recipe | tuple[int, ...], **options: bool) -> None:
    made = tuple(r if isinstance(r, Recipe) else Recipe(r) for r in recipes)
    ROWS.append(Row(function, made, **options))


def real_row(function: Callable[..., Any], *recipes: Any, **options: bool) -> None:
    row(function, *recipes, real=True, **options)
