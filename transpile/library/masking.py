"""Functions of the logical parts of padded arrays. The compiler reads this as a user's code."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from transpile import structure
from transpile.api.specs import parse_spec, spec_leaves
from transpile.errors import ShapeError
from transpile.ir.sizes import Poly, Size, terms_of
from transpile.ops.registry import compile_time

# A polynomial as constants that the compiler can unroll: (coefficient, names) for each term.
Terms = tuple[tuple[int, tuple[str, ...]], ...]
F = TypeVar("F", bound=Callable[..., Any])


def mask(f: Callable[..., Any], /, in_shapes: Any, out_shape: Any) -> Callable[..., Any]:
    """Return `g(padded_args, sizes)`: `f` on the logical part of each argument, zero-padded.

    `in_shapes` has a shape such as `'(m, n)'` for each argument, and `sizes` a number for each
    name. The result has `out_shape` at the padded sizes.
    """
    if not callable(f):
        raise TypeError("mask takes a function first")
    texts, inputs = spec_leaves(in_shapes, arguments=True)
    out_texts, outputs = spec_leaves(out_shape)
    _check_outputs(texts, out_texts)
    return Masked(f, structure.unflatten(inputs, texts), structure.unflatten(outputs, out_texts))


class Masked:
    """A function of padded arguments and their logical sizes."""

    def __init__(self, function: Callable[..., Any], in_shapes: Any, out_shape: Any) -> None:
        self.function, self.in_shapes, self.out_shape = function, in_shapes, out_shape

    @property
    def __name__(self) -> str:
        return f"{getattr(self.function, '__name__', 'function').strip('<>')}_masked"

    def __call__(self, padded_args: Any, sizes: Any) -> Any:
        return _run(self.function, self.in_shapes, self.out_shape, padded_args, sizes)


def _worked_out_once(function: F) -> F:
    remembered = functools.lru_cache(1024)(function)
    return compile_time(lambda *args: remembered(*args))  # type: ignore[return-value]


def _terms(size: Size) -> Terms:
    return tuple(
        (coefficient, tuple(sorted(a.args[0] for a, power in monomial for _ in range(power))))
        for monomial, coefficient in terms_of(size).items()
    )


@_worked_out_once
def _axes(text: str) -> tuple[Terms | None, ...]:
    return tuple(None if size is None else _terms(size) for size in parse_spec(text))


@_worked_out_once
def _names(texts: tuple[str, ...]) -> tuple[str, ...]:
    found = (
        n for text in texts for terms in _axes(text) for _, names in terms or () for n in names
    )
    return tuple(dict.fromkeys(found))


@_worked_out_once
def _solutions(texts: tuple[str, ...]) -> tuple[tuple[str, int, int, Terms, Terms], ...]:
    """For each padded size: (name, argument, axis, a, b), where that axis has a * name + b."""
    sizes = [(k, j, s) for k, text in enumerate(texts) for j, s in enumerate(parse_spec(text))]
    found: dict[str, Any] = {}
    for _ in _names(texts):
        for k, axis, size in sorted(sizes, key=lambda row: not getattr(row[2], "atom", None)):
            unknown = [a for a in getattr(size, "atoms", ()) if a.args[0] not in found]
            if len(unknown) == 1 and isinstance(size, Poly):
                name, terms = unknown[0].args[0], _terms(size)
                if all(names.count(name) <= 1 for _, names in terms):
                    slope = tuple(
                        (c, tuple(n for n in ns if n != name)) for c, ns in terms if name in ns
                    )
                    found[name] = name, k, axis, slope, tuple(t for t in terms if name not in t[1])
    return tuple(found.values())


@_worked_out_once
def _is_solved(texts: tuple[str, ...], terms: Terms) -> bool:
    return {n for _, names in terms for n in names} <= {row[0] for row in _solutions(texts)}


@compile_time
def _same_axis(texts: tuple[str, ...], terms: Terms) -> tuple[int, int] | None:
    """An argument and an axis of it that have this size."""
    axes = ((k, j, other) for k, text in enumerate(texts) for j, other in enumerate(_axes(text)))
    return next(((k, j) for k, j, other in axes if set(other or ()) == set(terms)), None)


@compile_time
def _check_outputs(texts: tuple[str, ...], out_texts: tuple[str, ...]) -> None:
    for text in out_texts:
        for terms in _axes(text):
            if terms and not (_is_solved(texts, terms) or _same_axis(texts, terms)):
                raise ShapeError(
                    f"mask cannot tell how far to pad a result of shape '{text}' from arguments of "
                    f"shapes {list(texts)}.\nUse each of its names by itself in one of in_shapes."
                )


def _value(terms: Any, sizes: Any) -> Any:
    total = 0
    for coefficient, names in terms:
        term = coefficient
        for name in names:
            term = term * sizes[name]
        total = total + term
    return total


def _logical_sizes(texts: tuple[str, ...], sizes: Any) -> Any:
    if not isinstance(sizes, dict):
        raise TypeError("a masked function takes its sizes as a dict, such as dict(n=3)")
    found = {}
    for name in _names(texts):
        if name not in sizes:
            raise ShapeError(
                f"the size {name} is missing: the arguments have shapes {list(texts)}."
            )
        size = np.asarray(sizes[name])
        if size.ndim != 0 or size.dtype.kind not in "iu":
            raise ShapeError(f"the size {name} must be one integer, not {sizes[name]!r}.")
        if size < 0:
            raise ShapeError(f"the size {name} is {size}, and cannot be negative.")
        found[name] = int(size)
    return found


def _padded_sizes(texts: tuple[str, ...], arrays: Any) -> Any:
    for k, text in enumerate(texts):
        if np.ndim(arrays[k]) != len(_axes(text)):
            raise ShapeError(
                f"argument {k} has shape {np.shape(arrays[k])}, which is not '{text}'."
            )
    found: Any = {}
    for name, k, axis, slope, rest in _solutions(texts):
        found[name] = (np.shape(arrays[k])[axis] - _value(rest, found)) // max(
            _value(slope, found), 1
        )
    for k, text in enumerate(texts):
        for axis, terms in enumerate(_axes(text)):
            if terms is not None and _is_solved(texts, terms):
                if np.shape(arrays[k])[axis] != _value(terms, found):
                    raise ShapeError(
                        f"argument {k} has shape {np.shape(arrays[k])}, which is not '{text}' "
                        f"with the padded sizes {found}."
                    )
    return found


@compile_time
def _is_padded(terms: Terms | None) -> bool:
    return any(names for _, names in terms or ())


def _logical_part(k: int, text: str, array: Any, sizes: Any) -> Any:
    index = []
    for axis, terms in enumerate(_axes(text)):
        size = _value(terms, sizes) if _is_padded(terms) else None
        if size is not None and not 0 <= size <= np.shape(array)[axis]:
            raise ShapeError(
                f"argument {k} has shape {np.shape(array)}, which cannot hold '{text}' with the "
                f"sizes {sizes}."
            )
        index.append(slice(size))
    return np.asarray(array)[tuple(index)] if index else array


def _pad(result: Any, text: str, sizes: Any, texts: Any, arrays: Any, padded: Any) -> Any:
    shape, index = [], []
    if np.ndim(result) != len(_axes(text)):
        raise ShapeError(f"a result has shape {np.shape(result)}, which is not '{text}'.")
    for axis, terms in enumerate(_axes(text)):
        size = np.shape(result)[axis]
        if terms is not None and size != _value(terms, sizes):
            raise ShapeError(
                f"a result has shape {np.shape(result)}, which is not '{text}' with the sizes "
                f"{sizes}."
            )
        index.append(slice(size) if _is_padded(terms) else slice(None))
        if terms is None:
            shape.append(size)
        elif _is_solved(texts, terms):
            shape.append(_value(terms, padded))
        else:
            k, j = _same_axis(texts, terms)  # type: ignore[misc]
            shape.append(np.shape(arrays[k])[j])
    if not any(_is_padded(terms) for terms in _axes(text)):
        return result
    out = np.zeros(tuple(shape), np.asarray(result).dtype)
    out[tuple(index)] = result
    return out


def _run(f: Any, in_shapes: Any, out_shape: Any, padded_args: Any, sizes: Any) -> Any:
    leaves, inputs = structure.flatten(in_shapes)
    texts = tuple(leaves)
    if not isinstance(padded_args, list | tuple) or len(padded_args) != len(in_shapes):
        raise TypeError(f"this masked function takes a list of {len(in_shapes)} padded arguments")
    arrays = structure.flatten_up_to(inputs, tuple(padded_args))
    sizes, padded = _logical_sizes(texts, sizes), _padded_sizes(texts, arrays)
    parts = [_logical_part(k, text, arrays[k], sizes) for k, text in enumerate(texts)]
    out_texts, outputs = structure.flatten(out_shape)
    results = structure.flatten_up_to(outputs, f(*structure.unflatten(inputs, parts)))
    pairs = zip(results, out_texts)
    return structure.unflatten(
        outputs, [_pad(y, t, sizes, texts, arrays, padded) for y, t in pairs]
    )
