"""The arrays of a kernel: a pointer, and the sizes of all axes but the first.

They have no reference count and no negative indices, and are always in C order. One index counts
among all the elements, whatever the rank.
"""

from __future__ import annotations

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

WORD = ir.IntType(64)


class Pointer(types.Type):
    def __init__(self, dtype: Any, rank: int = 1) -> None:
        self.dtype, self.rank = dtype, rank
        super().__init__(f"pointer({dtype}, {rank})")


@register_model(Pointer)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Pointer) -> None:
        data = manager.lookup(kind.dtype).get_data_type().as_pointer()
        whole = data if kind.rank == 1 else ir.LiteralStructType([data, *[WORD] * (kind.rank - 1)])
        super().__init__(manager, kind, whole)


def start_of(builder: Any, value: Any, kind: Pointer) -> Any:
    return value if kind.rank == 1 else builder.extract_value(value, 0)


@intrinsic
def shaped(typing_context: Any, pointer: Any, row: Any) -> Any:
    """The same memory, as rows of this shape."""
    kind = Pointer(pointer.dtype, 1 + len(row))

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = builder.insert_value(context.get_value_type(kind)(ir.Undefined), args[0], 0)
        for k in range(len(row)):
            value = builder.insert_value(value, builder.extract_value(args[1], k), k + 1)
        return value

    return kind(pointer, types.UniTuple(types.int64, len(row))), lower


def _index_type(index: Any) -> Any:
    is_tuple = isinstance(index, types.BaseTuple)
    return types.UniTuple(types.int64, len(index)) if is_tuple else types.int64


@infer_global(operator.getitem)
class _Read(AbstractTemplate):
    def generic(self, args: Any, keywords: Any) -> Any:
        array, index = args
        return array.dtype(array, _index_type(index)) if isinstance(array, Pointer) else None


@infer_global(operator.setitem)
class _Write(AbstractTemplate):
    def generic(self, args: Any, keywords: Any) -> Any:
        array, index, _ = args
        if not isinstance(array, Pointer):
            return None
        return types.none(array, _index_type(index), array.dtype)


def _place(builder: Any, signature: Any, array: Any, index: Any) -> Any:
    kind, position = signature.args[0], index
    if isinstance(signature.args[1], types.BaseTuple):
        position = builder.extract_value(index, 0)
        for k in range(1, kind.rank):
            position = builder.mul(position, builder.extract_value(array, k), flags=["nsw"])
            position = builder.add(position, builder.extract_value(index, k), flags=["nsw"])
    return builder.gep(start_of(builder, array, kind), [position], inbounds=True)


@lower_builtin(operator.getitem, Pointer, types.Any)
def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return context.unpack_value(builder, signature.args[0].dtype, _place(builder, signature, *args))


@lower_builtin(operator.setitem, Pointer, types.Any, types.Any)
def _store(context: Any, builder: Any, signature: Any, args: Any) -> None:
    place = _place(builder, signature, *args[:2])
    context.pack_value(builder, signature.args[0].dtype, args[2], place)
