"""Reading and writing by index, as views and loops. Every index is checked, or proved right."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from transpile.backend.loops.nests import BOOL, INT, Apply, Index
from transpile.backend.loops.scalars import cast, is_size
from transpile.backend.loops.speculation import is_global, quotient
from transpile.backend.loops.views import Unsupported, View, Writer, test
from transpile.ir import Array, sizes
from transpile.ir.sizes import Size


def checked(writer: Writer, k: Any, n: Size) -> Size:
    """An index along an axis of size `n`, counted from the start."""
    if type(k) is int and k < 0:
        writer.at_least(n, -k)
        return n + k
    if is_size(k) and writer.speculation.proves(k) and writer.likely(n - 1 - k):
        return k  # type: ignore[no-any-return]
    return writer.natural(Apply("index", (k, n), INT), "at")


def span(writer: Writer, n: Size, start: Any, stop: Any, step: Any) -> tuple[Size, Size, Size]:
    """The first position, step and length of a slice."""
    step = 1 if step is None else step
    backward = type(step) is int and step < 0
    if not backward:
        writer.speculation.take_natural(step)
        writer.at_least(step, 1)

    def holds(size: Size) -> bool:
        """A slice may well run past an end that is not the same on each turn."""
        return writer.likely(size) if is_global(n) else writer.speculation.proves(size)

    def place(bound: Size) -> Size:
        """Between 0 and `n`. Going backward, one more than the position."""
        writer.speculation.take_natural(bound)
        terms = sizes.terms_of(bound).values()
        if all(c < 0 for c in terms) and holds(-bound - 1):
            bound = n + bound + backward
            return bound if holds(bound) else sizes.clamp(bound)
        if holds(bound):
            bound = bound + backward
        else:
            wrapped = (test("less", bound, 0), sizes.clamp(n + bound + backward), bound + backward)
            bound = writer.natural(Apply("where", wrapped, INT), "bound")
        return bound if holds(n - bound) else n - sizes.clamp(n - bound)

    low, high = (stop, start) if backward else (start, stop)
    low, high = 0 if low is None else place(low), n if high is None else place(high)
    extent = high - low if holds(high - low) else sizes.clamp(high - low)
    stride = -step if backward else sizes.clamp(step - 1) + 1
    length = extent if stride == 1 else quotient(extent + stride - 1, stride)
    return high - 1 if backward else low, step, length


def nonzero(writer: Writer, mask: View) -> list[View]:
    """For each axis of a mask, the positions of its true elements."""
    found = [writer.empty(INT, (mask.size + 1,), "chosen") for _ in mask.shape]
    count = writer.natural(0, "count")

    def visit(at: Index) -> None:
        for positions, k in zip(found, at, strict=True):
            writer.store(positions, (count,), k)
        writer.assign(count, Apply("add", (count, Apply("cast", (mask.at(at),), INT)), INT))

    writer.nest(mask.shape, visit)
    return [positions.first(count) for positions in found]


def locate(
    writer: Writer, shape: Index, index: Any
) -> tuple[Index, Callable[[Index], Index], bool]:
    """For `a[index]`: its shape, a function from its indices to `a`'s, and whether it is a view.

    The index holds views in place of variables. If it is no view, the function writes statements.
    """
    parts = _spelled_out(writer, shape, index)
    arrays = [part for part in parts if isinstance(part, View) and part.shape]
    fancy = writer.common_shape(*(a.shape for a in arrays))
    places = [k for k, part in enumerate(index) if isinstance(part, View)]
    together = bool(places) and places[-1] - places[0] == len(places) - 1
    result: list[Size] = [] if together else list(fancy)
    first = None if together else 0
    sources: list[Callable[[Index], Size]] = []

    def along(axis: int, start: Size, step: Size) -> Callable[[Index], Size]:
        return lambda at: start + step * at[axis]

    def fixed(k: Size) -> Callable[[Index], Size]:
        return lambda at: k

    def looked_up(part: View, n: Size, first: int) -> Callable[[Index], Size]:
        stretched = part.broadcast(fancy)
        return lambda at: checked(writer, as_int(writer, stretched, at[first:][: len(fancy)]), n)

    for part in parts:
        if part is None:
            result.append(1)
            continue
        n = shape[len(sources)]
        if type(part) is slice:
            ends = (x and as_size(writer, x) for x in (part.start, part.stop, part.step))
            start, step, length = span(writer, n, *ends)
            sources.append(along(len(result), start, step))
            result.append(length)
            continue
        if first is None:
            first = len(result)
            result += fancy
        if part.shape:
            sources.append(looked_up(part, n, first))
        else:
            sources.append(fixed(checked(writer, as_size(writer, part), n)))
    return tuple(result), lambda at: tuple(source(at) for source in sources), not arrays


def as_int(writer: Writer, view: View, at: Index) -> Any:
    return cast(writer, view.at(at), Array(view.dtype, 0), INT)


def as_size(writer: Writer, view: Any) -> Any:
    if not isinstance(view, View) or view.shape or view.dtype.kind == "f":
        raise Unsupported("a size that is no integer")
    return writer.hold(as_int(writer, view, ()), INT)


def _spelled_out(writer: Writer, shape: Index, index: Any) -> list[Any]:
    """One part for each axis, and `None` for new ones. Masks become arrays of positions."""

    def width(part: Any) -> int:
        if isinstance(part, View) and part.dtype == BOOL:
            if not part.shape:
                raise Unsupported("a single boolean as an index")
            return len(part.shape)
        if not isinstance(part, View | slice) and part is not None and part is not Ellipsis:
            raise Unsupported("this kind of index")
        return int(isinstance(part, View | slice))

    missing = len(shape) - sum(map(width, index))
    parts: list[Any] = []
    for part in index if any(part is Ellipsis for part in index) else (*index, ...):
        if part is Ellipsis:
            parts += [slice(None)] * missing
        elif isinstance(part, View) and part.dtype == BOOL:
            axis = sum(p is not None for p in parts)
            for m, n in zip(part.shape, shape[axis:], strict=False):
                writer.equate(m, n)
            parts += nonzero(writer, part)
        else:
            parts.append(part)
    return parts


def read(writer: Writer, a: View, index: Any) -> View:
    shape, source, is_view = locate(writer, a.shape, index)
    if is_view and shape:
        view = a.reindexed(shape, source)
        return a if shape == a.shape and _is_identity(source, len(shape)) else view
    return writer.build(a.dtype, shape, lambda at: a.at(source(at)))


def _is_identity(source: Callable[[Index], Index], rank: int) -> bool:
    at = tuple(sizes.symbol("name", str(k)) for k in range(rank))
    return source(at) == at


def write(writer: Writer, a: View, index: Any, value: View, kind: Array, add: bool) -> None:
    """Write in place. The value and the index must not be in `a`'s buffer."""
    if not value.shape and kind.kind == "i":  # NumPy checks the range of a single integer
        kind = Array(kind.dtype, 0, weak=True)

    def element(view: View, at: Index) -> Any:
        return cast(writer, view.at(at), kind, a.dtype)

    mask = index[0] if len(index) == 1 and isinstance(index[0], View) else None
    if mask and mask.dtype == BOOL and len(mask.shape) == len(a.shape) and not value.shape:
        chosen, new = mask, writer.hold(element(value, ()), a.dtype)

        def choose(at: Index) -> None:
            given = Apply("add", (a.at(at), new), a.dtype) if add else new
            writer.store(a, at, Apply("where", (chosen.at(at), given, a.at(at)), a.dtype))

        writer.nest(tuple(map(writer.equate, a.shape, mask.shape)), choose)
        return
    shape, target, _ = locate(writer, a.shape, index)
    if len(value.shape) > len(shape) == 0:
        raise Unsupported("an array written to one element")
    source = writer.stretch(value, shape)
    writer.nest(shape, lambda at: writer.store(a, target(at), element(source, at), add))
