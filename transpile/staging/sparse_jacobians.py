"""Staging sparse Jacobians: a pattern, its colours, and one derivative pass for each colour."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import transpile_runtime as rt
from transpile.api.jacobians import Hessian, Jacrev
from transpile.frontend.calling import calls
from transpile.frontend.calling.rules import inline
from transpile.frontend.model import arrays
from transpile.frontend.outside import opaque
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.values import Value, is_array
from transpile.ir import Array, Block, Op, Opaque, Operand, Type, Var, array_type, control, expect
from transpile.ir.nodes import clone
from transpile.ir.types import INT, OBJECT
from transpile.ops import python
from transpile.ops.elementwise import ADD
from transpile.ops.labels import PROBE
from transpile.ops.registry import OPS
from transpile.ops.shapes import BROADCAST_TO, RESHAPE
from transpile.staging import jacobians
from transpile.staging.differentiation import Arguments, Keywords
from transpile.staging.linear_maps import Derivatives, LinearMap, apply_to, flat_shape, size_of
from transpile.staging.staged import StagedCall, within
from transpile.transforms import linear
from transpile.transforms.activity import CUSTOM
from transpile.transforms.sparsity import finder

COLOURED, FOUND = (
    Op(f"rt.{f.__name__}", f, constant=True) for f in (rt.coloured, rt.found_and_coloured)
)
INDICES = Array(np.dtype(np.intp), 1)


class Colours(NamedTuple):
    """The variables for a `transpile_runtime.sparsity.colouring.Compression`."""

    column_colours: Var
    column_count: Var
    row_colours: Var
    row_count: Var
    places: Var
    indices: Var
    indptr: Var

    @staticmethod
    def new() -> Colours:
        kinds: tuple[Type, ...] = INDICES, INT, INDICES, INT, INDICES, OBJECT, OBJECT
        return Colours(*(Var(kind, name) for kind, name in zip(kinds, Colours._fields)))


def _find(m: Machine, block: Block, source: Operand, transposed: bool, mode: str) -> Colours:
    pattern, path = finder(block, source, selects=not transposed)
    if transposed:
        with m.into(list(pattern.nodes)) as nodes:
            flipped = opaque.call(m, python.CONSTANT_CALL, getattr, [*pattern.results, "T"], OBJECT)
        pattern = Block((), tuple(nodes), (flipped,))
    function = Var(OBJECT, "find_pattern")
    m.node(
        control.CLOSURE, [], [function], blocks=[clone(pattern.replace(params=pattern.free), {})]
    )
    return Colours(*m.node(FOUND, (function, pattern.free, m.splice(path), mode), Colours.new()))


def _seeds(
    colours: Any, start: int, count: int, shape: Any, dtype: Any, probe: Any, last: int
) -> Any:
    """For each colour, the sum of its unit vectors. If there is a `probe`, that comes `last`."""
    wanted = np.arange(start, start + count)[:, None]
    seeds = (
        colours == wanted if probe is None else np.where(wanted == last, probe, colours == wanted)
    )
    return seeds.astype(dtype).reshape((count, *shape))


def _products(m: Machine, linear_map: LinearMap, colours: Var, count: Var, tested: bool) -> Var:
    """The products for each colour end to end, and if the pattern is `tested`, the probe's."""
    (source,) = linear_map.sources
    probe = (
        m.node(PROBE, [size_of(m, [source])], [Array(np.dtype(float), 1)])[0] if tested else None
    )
    total, shape = m.emit(ADD, count, int(tested)), flat_shape(m, source)

    def vectors(start: Operand, size: Operand) -> Sequence[Var]:
        return [
            inline(m, _seeds, colours, start, size, shape, array_type(source).dtype, probe, count)
        ]

    (batch,) = apply_to(m, linear_map, total, vectors, "products")
    return m.emit(RESHAPE, batch, (-1,))


def _entries(places: Any, first: Any, rows: Any) -> Any:
    return (first if rows is None else np.concatenate([first, rows]))[places]


def _without_probe(products: Any, size: int) -> Any:
    return products[: len(products) - size], products[len(products) - size :]


def _mode(options: Jacrev, derivatives: Derivatives, symmetric: bool) -> str:
    columns = jacobians.wants_columns(options, derivatives)
    if columns is None:
        return "either"
    return "rows" if not columns else "symmetric" if symmetric else "columns"


def _matrix(m: Machine, options: Jacrev, derivatives: Derivatives, symmetric: bool) -> Value:
    (x,), (y,) = derivatives.inputs, derivatives.outputs
    mode, tested = _mode(options, derivatives, symmetric), options.pattern is not None
    has_columns = derivatives.has_columns() and derivatives.has_forward_rules()
    if mode == "rows" and array_type(x).kind != "c" and array_type(y).kind != "f":
        if not has_columns:
            m.refuse(
                "a sparse Jacobian in reverse mode needs a real result, or a complex argument.",
                "Stack the real and the imaginary parts of the result.",
            )
        mode = "columns"
    # The pattern comes from forward mode where there is one, so that it is the same in every mode.
    replays = has_columns or mode != "rows"
    if replays:
        derivatives.run()
    rows = None if replays else derivatives.rows(first=True)
    shape = size_of(m, [y]), size_of(m, [x])
    if tested:
        given = opaque.reify(m, options.pattern)
        colours = Colours(*m.node(COLOURED, (given, shape, mode), Colours.new()))
    elif rows is None:
        colours = _find(m, derivatives.tangents(), x, False, mode)
    else:
        colours = _find(m, rows.block, y, True, mode)

    def by_rows(tested: bool) -> Var:
        linear_map = rows or derivatives.rows(first=False)
        return _products(m, linear_map, colours.row_colours, colours.row_count, tested)

    if mode == "rows":
        first, more = by_rows(tested), None
    else:
        columns = derivatives.columns()
        first, more = (
            _products(m, columns, colours.column_colours, colours.column_count, tested),
            None,
        )
    if tested:
        first, product = inline(m, _without_probe, first, size_of(m, [x if mode == "rows" else y]))
    if mode == "either":
        first = expect(Var, linear.fit(m, first, x, rank=False))
        (more,) = m.cond(
            m.emit(OPS[np.greater], colours.row_count, 0),
            lambda: [by_rows(False)],
            lambda: [m.emit(BROADCAST_TO, linear.fit(m, 0, x, rank=False), (0,))],
        )
    data = inline(m, _entries, colours.places, first, more)
    data.name = "data"
    kind = Opaque(_csr_array(), array_type(data).dtype)
    matrix = opaque.call(
        m, python.CALL, rt.csr, [data, colours.indices, colours.indptr, shape], kind
    )
    if tested:
        opaque.call(m, python.SINK, rt.check_pattern, [matrix, product, mode == "rows"], None)
    if m.transforms.count("derivative") <= 1:
        return matrix
    parts = [
        opaque.call(m, python.CONSTANT_CALL, np.array, [v, INDICES.dtype], INDICES)
        for v in colours[-2:]
    ]
    data.fixed = False
    values = tuple(arrays.wrap(m, v) for v in (data, *parts))
    return calls.call(m, _csr_array(), [values], {"shape": shape})


def _csr_array() -> type:
    return importlib.import_module("scipy.sparse").csr_array


def _has_true_derivatives(block: Block) -> bool:
    """Whether its Hessian is sure to be symmetric. A user's rule may say anything."""
    return not any(node.op in (*CUSTOM, control.STOP_GRADIENT) for node in block.walk())


def _not_one_array(options: Jacrev, what: str) -> TypeError:
    return TypeError(
        f"a sparse {options.suffix} needs one array of floats as the function's {what}. "
        "tp.tree.ravel makes one vector of a tree."
    )


def jacobian(
    m: Machine, options: Jacrev, function: Value, args: Arguments, kwargs: Keywords
) -> Value:
    inner: list[StagedCall] = []

    def gradient() -> Value:
        first = jacobians.first_order(options)
        with within(m, "derivative"):
            staged, originals = jacobians.stage_call(m, first, function, list(args), dict(kwargs))
            inner.append(staged)
            if len(staged.outputs) != 1 or array_type(staged.outputs[0]).rank:
                raise TypeError("a sparse hessian takes a function whose result is one number")
            return jacobians.dense(m, first, staged, originals)

    second = type(options) is Hessian
    staged, (argument,) = jacobians.stage_call(
        m, options, function, args, kwargs, gradient if second else None
    )
    if not is_array(argument):
        raise _not_one_array(options, "argument")
    if len(staged.outputs) != 1:
        raise _not_one_array(options, "result")
    symmetric = second and all(_has_true_derivatives(call.block) for call in inner)
    derivatives = Derivatives(staged, options.memory, shared=second)
    matrix = _matrix(m, options, derivatives, symmetric)
    result, aux = derivatives.rest
    if not is_array(result):
        raise _not_one_array(options, "result")
    return (matrix, aux) if options.has_aux else matrix
