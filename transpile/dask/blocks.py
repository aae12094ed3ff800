"""`vmap` over Dask arrays: one task for each block of examples."""

from __future__ import annotations

import dataclasses
import itertools
import math
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array

from transpile import structure
from transpile.api.jit import Jit
from transpile.api.shipping import Parcel
from transpile.api.transformed import Transformed, variant_for
from transpile.api.vmap import Axes, Vmap
from transpile.dask.snapshot import ClassData, Snapshot
from transpile.errors import ShapeError, TranspileError
from transpile.frontend.state import libraries
from transpile.guards import matching
from transpile.wrapping import parameter_names
from transpile_runtime import Ragged

Leaf = tuple[str, Any, int | None]  # its path, its value and its axis


def applies(g: Transformed) -> bool:
    """Whether a call with Dask arrays runs block by block."""
    inner = _under_jit(g)
    if isinstance(inner, Transformed) and not isinstance(inner._transform, Vmap):
        raise TypeError(
            f"{inner!r} was given a Dask array, which only tp.vmap takes. Map over its examples, "
            "as in tp.vmap(tp.grad(f), in_axes=(None, 0))(w, data).sum(axis=0), or "
            "compute it first."
        )
    return isinstance(inner, Transformed)


def _under_jit(g: Any) -> Any:
    while isinstance(g, Transformed) and isinstance(g._transform, Jit):
        g = g.__wrapped__
    return g


def _with_axes(axes: Any, tree: Any, path: str) -> Iterator[Leaf]:
    """The leaves of a tree, of which `axes` is a prefix."""
    level = None if isinstance(tree, Ragged) else structure.children(tree)
    whole = not isinstance(axes, Axes)
    if level is None and whole:
        yield path, tree, axes
        return
    labels = structure.steps(type(tree), level[1], len(level[0])) if level else []
    given = dict.fromkeys(labels, axes) if whole else dict(zip(axes.labels, axes.items))
    if level is None or sorted(given) != sorted(labels):
        raise ValueError(f"the axes given to vmap do not fit the structure of {path}")
    for label, child in zip(labels, level[0]):
        yield from _with_axes(given[label], child, path + label)


def _refilled(tree: Any, leaves: Iterator[Any]) -> Any:
    level = None if isinstance(tree, Ragged) else structure.children(tree)
    if level is None:
        return next(leaves)
    return structure.rebuild(type(tree), level[1], [_refilled(x, leaves) for x in level[0]])


def _arguments(g: Transformed, in_axes: Any, args: Any, kwargs: Any) -> list[Leaf]:
    if isinstance(in_axes, Axes) and in_axes.kind != "tuple":
        raise ValueError(f"in_axes has one entry for each argument, so it is no {in_axes.kind}")
    in_axes = in_axes.items if isinstance(in_axes, Axes) else (in_axes,) * len(args)
    if len(in_axes) != len(args):
        raise ValueError(
            f"in_axes has {len(in_axes)} entries, but the call has {len(args)} positional arguments"
        )
    names = [*parameter_names(g, len(args)), *kwargs]
    given = zip([*in_axes, *[0] * len(kwargs)], [*args, *kwargs.values()], names)
    return [leaf for axes, tree, name in given for leaf in _with_axes(axes, tree, name)]


def _chunks(leaves: list[Leaf], axis_size: int | None) -> tuple[int, ...]:
    """The sizes of the blocks. There is a cut wherever a mapped Dask array has one."""
    sizes: list[tuple[str, Any]] = [] if axis_size is None else [("axis_size", axis_size)]
    cuts: set[int] = set()
    for path, x, axis in leaves:
        shape = (len(x),) if isinstance(x, Ragged) else getattr(x, "shape", ())
        if isinstance(x, da.Array) and any(map(math.isnan, shape)):
            raise ShapeError(f"the shape of `{path}` is unknown. Call its .compute_chunk_sizes().")
        if axis is None:
            continue
        if not -len(shape) <= axis < len(shape):
            raise ShapeError(f"vmap cannot map `{path}` along axis {axis}: it has shape {shape}")
        sizes.append((f"`{path}`", shape[axis]))
        if isinstance(x, da.Array):
            cuts.update(itertools.accumulate(x.chunks[axis]))
    if not sizes:
        raise ValueError("vmap needs at least one mapped argument, or axis_size")
    first, size = sizes[0]
    for path, other in sizes:
        if other != size:
            raise ShapeError(
                f"vmap needs one batch size, but {first} has {size} and {path} has {other}"
            )
    return tuple(b - a for a, b in itertools.pairwise(sorted({0, *cuts, size}))) or (0,)


@dataclasses.dataclass
class _Job:
    """What each task does. `template` is the call, with `_Given` where the task brings an array."""

    batched: Transformed
    template: Any
    expected: list[tuple[Any, ...]] = dataclasses.field(default_factory=list)
    class_data: ClassData | None = None

    def arguments(self, arrays: Any) -> Any:
        given = map(_read_only, arrays)
        leaves = (next(given) if x is _Given else x for _, x, _ in _with_axes(0, self.template, ""))
        return _refilled(self.template, leaves)

    def call(self, size: int, arrays: Any) -> Any:
        args, kwargs = self.arguments(arrays)
        g = self.batched
        inner = _under_jit(g)
        if inner._transform.axis_size is not None:
            g = _with_options(g, axis_size=size)
        if self.class_data:
            self.class_data.require_unchanged(g, args, kwargs)
        return g(*args, **kwargs)


class _Given:
    pass


def _with_options(g: Transformed, **options: Any) -> Transformed:
    if isinstance(g._transform, Vmap):
        return Transformed(replace(g._transform, **options), g.__wrapped__)
    return Transformed(g._transform, _with_options(g.__wrapped__, **options))


def _read_only(x: Any) -> Any:
    """Other tasks may read the same block."""
    if isinstance(x, Ragged):
        return type(x).packed(_read_only(x.data), x.lengths)
    if not isinstance(x, np.ndarray):
        return x.copy()
    x = x.view()
    x.flags.writeable = False
    return x


@dataclasses.dataclass
class _Block:
    """One task's own part of the call. `_Given` marks the places of Dask's blocks."""

    number: int
    size: int
    arrays: list[Any]


def _boxed(items: list[Any]) -> np.ndarray:
    box = np.empty(len(items), object)
    for k, item in enumerate(items):
        box[k] = item
    return box


def _run(parcels: np.ndarray, blocks: np.ndarray, *from_dask: Any) -> np.ndarray:
    (parcel,), (block,), supply = parcels, blocks, iter(from_dask)
    job = parcel.open(block.number)
    result = job.call(block.size, [next(supply) if x is _Given else x for x in block.arrays])
    leaves = [x for _, x, _ in _with_axes(0, result, "") if libraries.is_array(x)]
    for x, (shape, dtype) in zip(leaves, job.expected, strict=True):
        if not np.can_cast(x.dtype, dtype, "same_kind"):
            raise TypeError(
                f"a result is {x.dtype} for some examples, where {dtype} was expected. A Dask "
                f"array has one dtype: convert the result to {x.dtype} inside the function."
            )
        if any(m != n and not math.isnan(n) for m, n in zip(x.shape[1:], shape, strict=True)):
            raise ShapeError(
                f"a result has shape {x.shape[1:]} for each example, where {shape} was expected."
            )
    return _boxed([leaves])


def _pick(box: np.ndarray, position: int) -> Any:
    return box[0][position]


def _no_examples(x: Any, axis: int | None) -> Any:
    """An empty batch of a mapped array. A shared one gets a new first axis for that."""
    if isinstance(x, Ragged):
        return x[:0]
    shape = [0, *x.shape] if axis is None else list(x.shape)
    shape[axis or 0] = 0
    return _unset(x, shape)


def _unset(x: Any, shape: Sequence[int]) -> Any:
    """An array of the kind of the blocks of `x`. Nothing may read it."""
    like = meta_from_array(x) if isinstance(x, da.Array) else x
    return np.empty_like(like, x.dtype, "C", shape=shape) if x.ndim else np.empty(shape, x.dtype)


def _axes_for(tree: Any, axes: Iterator[int | None]) -> Any:
    """The option that maps each leaf of a tree along the next of these axes."""
    level = None if isinstance(tree, Ragged) else structure.children(tree)
    if level is None:
        return next(axes)
    labels = structure.steps(type(tree), level[1], len(level[0]))
    return Axes(type(tree).__name__, tuple(labels), tuple(_axes_for(x, axes) for x in level[0]))


def _empty_result(job: _Job, leaves: list[Leaf], arrays: list[Leaf]) -> Any:
    """The result for no examples, whose structure, dtypes and sizes the compiler works out.

    A shared Dask array has no values yet, so it is mapped too, and nothing is computed from it.
    """
    axes = (0 if axis is None and isinstance(x, da.Array) else axis for _, x, axis in leaves)
    probe = job
    if any(axis is None for _, _, axis in arrays):
        in_axes = _axes_for(job.template[0], axes)
        probe = replace(job, batched=_with_options(job.batched, in_axes=in_axes))
    try:
        with np.errstate(all="ignore"):
            return probe.call(0, [_no_examples(x, axis) for _, x, axis in arrays])
    except ValueError as error:
        if "read-only" not in str(error):
            raise
        raise TranspileError(
            "the function writes to an argument, which vmap cannot do lazily.\n"
            "Write to a copy, as in x = x.copy(), and return it."
        ) from error


def _as_it_is_now(job: _Job, examples: list[Any]) -> _Job:
    """The caller may change closures, globals and shared arguments before a task runs."""
    call = job.batched, *job.arguments(examples)
    meta = variant_for(*call)[0].entry.meta
    read = matching.reached(meta, *call)
    shared = [read[name] for step in meta["shared"] if (name := f"v{step}") in read]
    leaves = [x for _, x, _ in _with_axes(0, job.template, "")]
    snapshot = Snapshot([*read.values(), *filter(libraries.is_array, leaves)], shared)
    template = _refilled(job.template, map(snapshot.of, leaves))
    frozen = _Job(snapshot.of(job.batched), template)
    # A method keeps its module's globals, while a function now has a copy, so the paths differ.
    call = frozen.batched, *frozen.arguments(examples)
    meta = variant_for(*call)[0].entry.meta
    return replace(frozen, class_data=ClassData(meta, matching.reached(meta, *call)))


def _part(x: Any, axis: int | None, start: int, stop: int) -> Any:
    if isinstance(x, da.Array):
        return _Given
    if isinstance(x, Ragged):
        return x[start:stop].copy()
    index = [slice(None)] * x.ndim
    index[axis or 0] = slice(start, stop)
    return x[tuple(index)].copy()


def _operand(x: Any) -> Any:
    """With query planning, `blockwise` leaves its operands unplanned, and then cannot run."""
    return x.optimize() if dask.config.get("array.query-planning", None) else x


def _tasks(job: _Job, arrays: list[Leaf], chunks: tuple[int, ...], name: str) -> Any:
    """A Dask array of objects, with the list of each block's results. The batch is axis 0."""
    cuts = itertools.pairwise(itertools.accumulate(chunks, initial=0))
    blocks = [
        _Block(k, stop - start, [_part(x, axis, start, stop) for _, x, axis in arrays])
        for k, (start, stop) in enumerate(cuts)
    ]
    parcel = da.from_array(_boxed([Parcel(job)]), 1, name=f"function-{name}")
    operands = [parcel, (1,), da.from_array(_boxed(blocks), 1, name=f"blocks-{name}"), (0,)]
    labels = itertools.count(2)
    for _, x, axis in arrays:
        if isinstance(x, da.Array):
            index = [next(labels) for _ in range(x.ndim)]
            sizes: list[tuple[int, ...]] = [(n,) for n in x.shape]
            if axis is not None:
                index[axis], sizes[axis] = 0, chunks
            operands += [_operand(x.rechunk(tuple(sizes))), tuple(index)]
    options = dict(concatenate=True, align_arrays=False, adjust_chunks={0: 1}, meta=_boxed([]))
    return da.blockwise(_run, (0,), *operands, name=name, **options)


def run(g: Transformed, args: Any, kwargs: Any) -> Any:
    """The result, as Dask arrays."""
    options = _under_jit(g)._transform
    leaves = _arguments(g, options.in_axes, args, kwargs)
    chunks = _chunks(leaves, options.axis_size)
    arrays = [leaf for leaf in leaves if _is_brought(leaf)]
    template = (_Given if _is_brought(leaf) else leaf[1] for leaf in leaves)
    job = _Job(_with_options(g, out_axes=0), _refilled((args, kwargs), template))
    examples = [
        _unset(x, x.shape) if axis is None else _no_examples(x, axis) for _, x, axis in arrays
    ]
    if options.out_axes != 0:  # the tasks stack on axis 0, so only this checks them
        variant_for(g, *job.arguments(examples))
    empty = _empty_result(job, leaves, arrays)
    job = _as_it_is_now(job, examples)
    name = f"{getattr(g, '__name__', 'function').strip('<>')}_vmap-{uuid.uuid4().hex}"
    tasks = _tasks(job, arrays, chunks, name)
    has_shared = any(axis is None for _, _, axis in arrays)

    def lazy(path: str, x: Any, axis: int | None) -> Any:
        if isinstance(x, Ragged):
            cause = "the example or on a shared Dask array" if has_shared else "the example"
            raise ShapeError(
                f"the length of {path} depends on {cause}, which a Dask array cannot hold. "
                "Pad it to one length."
            )
        if not libraries.is_array(x):
            return x
        # A size that only running an example tells is 0 here, and is left unknown to Dask.
        shape = tuple(n or math.nan for n in x.shape[1:])
        position = len(job.expected)
        job.expected.append((shape, x.dtype))
        stacked = da.blockwise(
            *(_pick, tuple(range(x.ndim)), tasks, (0,), position, None),
            name=f"result_{position}_of_{name}",
            new_axes=dict(enumerate(shape, 1)),
            adjust_chunks={0: chunks},
            meta=x,
        )
        if axis is None:
            return stacked[0]
        order = list(range(1, x.ndim))
        order.insert(axis % x.ndim, 0)
        return stacked.transpose(order) if axis else stacked

    results = _with_axes(options.out_axes, empty, "the result")
    return _refilled(empty, itertools.starmap(lazy, results))


def _is_brought(leaf: Leaf) -> bool:
    """Whether each task gets its own value for it."""
    _, x, axis = leaf
    return axis is not None or isinstance(x, da.Array)
