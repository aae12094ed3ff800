"""Elementwise ops, on dense batches and on the rows of packed ones."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

import transpile_runtime as rt
from transpile.ir import Array, Node, Op, Operand, Var, type_of
from transpile.ir.types import promote
from transpile.ops.elementwise import CAST, TO_PYTHON, WHERE
from transpile.ops.indexing import GETITEM
from transpile.ops.python import Named
from transpile.ops.registry import OPS
from transpile.ops.shapes import RESHAPE
from transpile.transforms.batch import python_numbers
from transpile.transforms.batch.lanes import (
    ALL,
    INDICES,
    Batched,
    Level,
    Unbatchable,
    Value,
    form_of,
    type_for_one,
)
from transpile.transforms.batch.plan import Form, is_regular

if TYPE_CHECKING:
    from transpile.transforms.batch.batcher import Batcher


def unchanged(b: Batcher, node: Node) -> Value:
    """An op that returns its operand, and so works on a batch of any form."""
    value = b.compact(b.get(node.args[0]))
    var = b.builder.node(node.op, [value.var], [value.var.type])[0]
    return b.here(var, value.form, value.type, value.items)


def batch(b: Batcher, node: Node) -> list[Value]:
    arrays = [kind for kind in map(type_of, node.args) if isinstance(kind, Array)]
    if node.kwargs or not all(map(is_regular, arrays)):
        raise Unbatchable
    python_numbers.check(b, node)
    if node in b.integers.exact:
        ufunc, args = (
            Named("numpy", node.op.ufunc.__name__),
            [b.per_lane(x) for x in b.get(node.args)],
        )
        options = {"wide": True} if node.result in b.integers.wide else {}
        return [b.dense(b.call(rt.exact, INDICES, ufunc, *args, **options), node.result.type)]
    return apply(b, node.op, node.args, node.results)


def apply(b: Batcher, op: Op, args: Sequence[Operand], results: Sequence[Var]) -> list[Value]:
    shape = b.plan.facts.shape(results[0])
    kinds: list[Any] = [v.type for v in results]
    if b.plan.form(results[0]) is Form.EACH:
        raise Unbatchable
    if b.plan.form(results[0]) is not Form.PACKED:
        values = [even(b, arg, shape) for arg in args]
        return [b.dense(*pair) for pair in zip(_on_lanes(b, op, values, kinds), kinds, strict=True)]
    level = common_rows(b, args, len(shape))
    values = [by_row(b, arg, level, shape) for arg in args]
    with b.at(level):
        made = _on_lanes(b, op, values, [Array(kind.dtype, kind.rank - 1) for kind in kinds])
    return [b.packed(var, level.lengths) for var in made]


def even(b: Batcher, operand: Operand, shape: Any) -> Value:
    """The operand, shared or dense. If packed, it is broadcast to an even size of this shape."""
    value = b.get(operand)
    if form_of(value) not in (Form.PACKED, Form.EACH):
        return value
    rank = value.type.rank
    if value.form is Form.EACH or rank > len(shape) or b.plan.sizes.varies(shape[-rank]):
        raise Unbatchable
    if type(size := shape[-rank]) is not int:
        return b.convert(value, Form.DENSE)
    rows = b.call(rt.stretch, value.type, b.compact(value).var, size)
    return b.dense(b.emit(RESHAPE, rows, (b.level.size, size, *b.shape(rows, 1))))


def _leading(b: Batcher, operand: Operand, rank: int) -> Any:
    """The operand's size along the first axis of a result of this rank."""
    shape: Any = b.plan.facts.shape(operand) or ()
    return shape[0] if len(shape) == rank else 1


def common_rows(b: Batcher, operands: Sequence[Operand], rank: int) -> Level:
    """The rows of an array of this rank that the operands broadcast to."""
    by_size = {_leading(b, operand, rank): operand for operand in reversed(operands)}
    by_size.pop(1, None)
    if not by_size:
        raise Unbatchable
    lengths = [b.lengths(_packed(b, operand)) for operand in by_size.values()]
    return b.row_level(reduce(lambda m, n: b.call(rt.common_lengths, INDICES, m, n), lengths))


def _packed(b: Batcher, operand: Operand) -> Batched:
    if form_of(value := b.get(operand)) is Form.EACH:
        raise Unbatchable
    return b.convert(value, Form.PACKED)


def by_row(b: Batcher, operand: Operand, level: Level, shape: Any) -> Value:
    """The operand, as each row of an array of this shape meets it."""
    own: Any = b.plan.facts.shape(operand) or ()
    if len(own) > len(shape):
        raise Unbatchable
    if len(own) < len(shape):
        return even(b, operand, shape)
    if own[0] == 1:
        value = b.get(operand)
        if isinstance(value, Batched):
            return b.dense(b.emit(GETITEM, b.array(value), (ALL, 0)))
        return b.emit(GETITEM, value, (0,))
    value = _packed(b, operand)
    kind = Array(value.type.dtype, value.type.rank)
    same = own[0] == shape[0] and not b.plan.graph.has_placeholders
    if same or b.lengths(value) is level.lengths:
        rows = b.rows(value)
    else:
        rows = b.call(rt.stretch, kind, value.var, level.lengths)
    return Batched(rows, Form.DENSE, level, Array(kind.dtype, len(own) - 1))


def _working_dtypes(op: Op, kinds: list[Any], result: Any) -> list[Any]:
    """The dtypes that the operands would be converted to, if Python numbers."""
    numbers = [k for k in kinds[op is WHERE :] if isinstance(k, Array)]
    if op.ufunc is np.ldexp:  # its exponent stays an integer
        return [result.dtype, kinds[1].dtype]
    if all(k.weak for k in numbers):  # in Python, True + True is 2
        counts = result.kind != "b" or op is OPS[np.negative]
        wide = np.dtype(np.int64) if counts and op is not WHERE else None
        common = promote(*numbers)
        common = wide if wide is not None and common == np.bool_ else common
        floats = result.kind in "fc" and op is OPS[np.power]
        return [result.dtype if floats else common] * len(kinds)
    if op.ufunc is not None and all(k.kind in "bi" for k in numbers) and result.kind == "b":
        return [k.dtype for k in kinds]
    if op.ufunc is not None:
        python = {"i": int, "f": float, "c": complex}
        given = [python.get(k.kind, k.dtype) if k.weak else k.dtype for k in kinds]
        try:
            return list(op.ufunc.resolve_dtypes((*given, *[None] * op.ufunc.nout)))
        except TypeError:
            pass
    return [promote(*numbers)] * len(kinds)


def _on_lanes(b: Batcher, op: Op, values: Sequence[Value], results: list[Any]) -> list[Var]:
    rank, kinds = results[0].rank, [type_for_one(value) for value in values]
    if not any(isinstance(value, Batched) for value in values):
        values = [b.convert(values[0], Form.DENSE), *values[1:]]
    if op in (CAST, TO_PYTHON):
        python_numbers.check_conversion(b, values[0], results[0].dtype)
        number = b.array(values[0])
        return [b.cast(number, results[0].dtype)]
    args = []
    for k, (value, dtype) in enumerate(zip(values, _working_dtypes(op, kinds, results[0]))):
        if op is not WHERE:
            python_numbers.check_conversion(b, value, dtype)
        if isinstance(value, Batched):
            var = b.array(value)
            var = b.cast(var, dtype) if value.type.weak and not (op is WHERE and k == 0) else var
            value = b.padded(var, rank)
        args.append(value)
    assert op.infer is not None
    found = op.infer(*args)
    if (found[0] if isinstance(found, tuple) else found).rank == rank + 1:
        made = b.emit(op, *args)
    elif op.ufunc in OPS:  # the op takes only numbers
        made = b.emit(OPS[op.ufunc], *args)
    elif op.expand is not None:
        made = b.inline(op.expand, *args)
    else:
        raise Unbatchable
    made = made if isinstance(made, tuple) else (made,)
    return [b.cast(var, kind.dtype) for var, kind in zip(made, results, strict=True)]
