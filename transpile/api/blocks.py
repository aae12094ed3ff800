"""`vmap` over Dask arrays: one task for each block of examples."""

from __future__ import annotations

import dataclasses
import itertools
import math
import operator
import uuid
from collections.abc import Iterator
from typing import Any

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from transpile import structure
from transpile.api.jit import Jit
from transpile.api.shipping import Parcel
from transpile.api.transformed import Transformed
from transpile.api.vmap import Axes, Vmap
from transpile.cache import dispatch
from transpile.errors import ShapeError, TranspileError
from transpile.frontend import libraries
from transpile.records import replace
from transpile_runtime import Ragged

Leaf = tuple[str, Any, int | None]  # its path, its value and its axis


def applies(g: Transformed, args: Any, kwargs: Any) -> bool:
    """Whether the call has Dask arrays and runs block by block."""
    if not _has_dask((args, kwargs), set()):
        return False
    inner = _under_jit(g)
    if isinstance(inner, Transformed) and not isinstance(inner._transform, Vmap):
        raise TypeError(
            f"{inner!r} was given a Dask array, which only tp.vmap takes. Map over its examples, "
            "as in tp.vmap(tp.grad(f), in_axes=(None, 0))(w, data).sum(axis=0), or "
            "compute it first."
        )
    return isinstance(inner, Transformed)


def _has_dask(tree: Any, seen: set[int]) -> bool:
    level = None if id(tree) in seen or isinstance(tree, Ragged) else structure.children(tree)
    if level is None:
        return isinstance(tree, da.Array)
    seen.add(id(tree))
    return any(_has_dask(child, seen) for child in level[0])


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
    from transpile.api.pipeline import _parameter_names

    if isinstance(in_axes, Axes) and in_axes.kind != "tuple":
        raise ValueError(f"in_axes has one entry for each argument, so it is no {in_axes.kind}")
    in_axes = in_axes.items if isinstance(in_axes, Axes) else (in_axes,) * len(args)
    if len(in_axes) != len(args):
        raise ValueError(
            f"in_axes has {len(in_axes)} entries, but the call has {len(args)} positional arguments"
        )
    names = [*_parameter_names(g, len(args)), *kwargs]
    given = zip([*in_axes, *[0] * len(kwargs)], [*args, *kwargs.values()], names)
    return [leaf for axes, tree, name in given for leaf in _with_axes(axes, tree, name)]


def _chunks(leaves: list[Leaf], axis_size: int | None) -> tuple[int, ...]:
    """The sizes of the blocks. There is a cut wherever a mapped Dask array has one."""
    sizes: list[tuple[str, Any]] = [("axis_size", axis_size)] * (axis_size is not None)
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


def _run(parcel: Parcel, number: int, size: int, *arrays: Any) -> list[Any]:
    job = parcel.open(number)
    leaves = [x for _, x, _ in _with_axes(0, job.call(size, arrays), "") if libraries.is_array(x)]
    for x, shape in zip(leaves, job.expected, strict=True):
        if any(m != n and not math.isnan(n) for m, n in zip(x.shape[1:], shape, strict=True)):
            raise ShapeError(
                f"a result has shape {x.shape[1:]} for each example, where {shape} was expected. "
                "Its shape depends on the values in a Dask array; compute that array first."
            )
    return leaves


def _stand_in(x: Any, axis: int | None) -> Any:
    """No examples of a mapped array, or arbitrary numbers for one that they share."""
    if isinstance(x, Ragged):
        return x[:0]
    like = x._meta if isinstance(x, da.Array) else x
    shape = tuple(
        0 if axis is not None and k == axis % x.ndim else n for k, n in enumerate(x.shape)
    )
    made = np.zeros_like(like, x.dtype, shape=shape) if x.ndim else np.zeros((), x.dtype)
    if isinstance(made, np.ndarray) and x.dtype.kind in "fc" and axis is None:
        made[...] = np.random.default_rng(0).uniform(0.5, 1, shape)
    return made


def _probe(job: _Job, arrays: list[Leaf]) -> Any:
    """The result for no examples, which has the structure, dtypes and sizes of the real one."""
    try:
        with np.errstate(all="ignore"):
            return job.call(0, [_stand_in(x, axis) for _, x, axis in arrays])
    except ValueError as error:
        if "read-only" not in str(error):
            raise
        raise TranspileError(
            "the function writes to an argument, which vmap cannot do lazily.\n"
            "Write to a copy, as in x = x.copy(), and return it."
        ) from error


def _blocks(x: Any, axis: int | None, chunks: tuple[int, ...], graph: Any, used: Any) -> list[Any]:
    """The key of an argument's part in each task. Adds to the graph, or to the arrays it uses."""
    if not isinstance(x, da.Array):
        name, ends = f"block-{uuid.uuid4().hex}", list(itertools.accumulate(chunks, initial=0))
        for k, (start, stop) in enumerate(itertools.pairwise(ends)):
            before = () if isinstance(x, Ragged) else (slice(None),) * (axis % x.ndim)  # type: ignore[operator]
            part = x[(*before, slice(start, stop))] if before else x[start:stop]
            graph[name, k] = part.copy()
        return [(name, k) for k in range(len(chunks))]
    cut = [axis is not None and k == axis % x.ndim for k in range(x.ndim)]
    used.append(x.rechunk(tuple(chunks if mapped else (n,) for mapped, n in zip(cut, x.shape))))
    return [(used[-1].name, *(k * mapped for mapped in cut)) for k in range(len(chunks))]


def run(g: Transformed, args: Any, kwargs: Any) -> Any:
    """The result, as Dask arrays."""
    options = _under_jit(g)._transform
    leaves = _arguments(g, options.in_axes, args, kwargs)
    chunks = _chunks(leaves, options.axis_size)
    arrays, shared = [], []
    for leaf in leaves:
        _, x, axis = leaf
        brought = axis is not None or isinstance(x, da.Array)
        arrays += [leaf] * brought
        # The caller may change a shared array before the result is computed.
        shared.append(_Given if brought else x.copy() if libraries.is_array(x) else x)
    job = _Job(_with_options(g, out_axes=0), _refilled((args, kwargs), iter(shared)))
    if options.out_axes != 0:  # the tasks stack on axis 0, so only this checks them
        dispatch.find(g, *job.arguments([_stand_in(x, axis) for _, x, axis in arrays]))
    empty = _probe(job, arrays)

    name = f"{getattr(g, '__name__', 'function').strip('<>')}_vmap-{uuid.uuid4().hex}"
    tasks: dict[Any, Any] = {f"function-{name}": Parcel(job)}
    used: list[da.Array] = []
    keys = [_blocks(x, axis, chunks, tasks, used) for _, x, axis in arrays]
    for k, size in enumerate(chunks):
        tasks[name, k] = (_run, f"function-{name}", k, size, *(each[k] for each in keys))
    graph = HighLevelGraph.from_collections(name, tasks, dependencies=used)

    def lazy(path: str, x: Any, axis: int | None) -> Any:
        if isinstance(x, Ragged):
            raise ShapeError(
                f"the length of {path} depends on the example, which a Dask array cannot hold. "
                "Pad it to one length."
            )
        if not libraries.is_array(x):
            return x
        # A size that only running an example tells is 0 here, and is left unknown to Dask.
        shape = tuple(n or math.nan for n in x.shape[1:])
        position, part = len(job.expected), f"result_{len(job.expected)}_of_{name}"
        job.expected.append(shape)
        layer = {
            (part, k, *[0] * len(shape)): (operator.getitem, (name, k), position)
            for k in range(len(chunks))
        }
        whole = HighLevelGraph({**graph.layers, part: layer}, {**graph.dependencies, part: {name}})
        stacked = da.Array(whole, part, (chunks, *((n,) for n in shape)), meta=x)
        return stacked[0] if axis is None else da.moveaxis(stacked, 0, axis)

    results = _with_axes(options.out_axes, empty, "the result")
    return _refilled(empty, itertools.starmap(lazy, results))
