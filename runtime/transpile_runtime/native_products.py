"""The matrix product in a kernel: loops if it is small, and otherwise the BLAS that NumPy uses.

Sharing NumPy's BLAS matters. With a second library, the idle threads of each slow the other.
"""

from __future__ import annotations

from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from transpile_runtime import native_workspace as host
from transpile_runtime.native_intrinsics import ask, is_constant, unless, word_at
from transpile_runtime.native_pointers import WORD, start_of

UNROLLED = 64  # multiplications, in a product whose sizes the optimiser knows
BY_BLAS = 128  # from here on, a direct call of BLAS is faster than loops
BY_NUMPY = 4096  # and from here on, so is a call of NumPy
ENUM = ir.IntType(32)
ROW_MAJOR, PLAIN, TRANSPOSED = ENUM(101), ENUM(111), ENUM(112)


def _start(module: Any, name: str, element: Any) -> tuple[Any, Any]:
    """A function (work, a, its two strides, b, ..., out, ..., rows, inner, columns) -> success."""
    kinds = [WORD, *[element.as_pointer(), WORD, WORD] * 3, WORD, WORD, WORD]
    function = ir.Function(module, ir.FunctionType(cgutils.bool_t, kinds), name)
    function.linkage = "linkonce_odr"
    return function, ir.IRBuilder(function.append_basic_block())


def _by_loops(module: Any, element: Any) -> Any:
    name = f"transpile_loops_{element}"
    if name in module.globals:
        return module.globals[name]
    function, builder = _start(module, name, element)
    function.attributes.add("alwaysinline")
    a, b, out, (rows, inner, columns) = (function.args[k : k + 3] for k in range(1, 13, 3))

    def place(matrix: Any, i: Any, j: Any) -> Any:
        position = builder.add(builder.mul(i, matrix[1]), builder.mul(j, matrix[2]))
        return builder.gep(matrix[0], [position], inbounds=True)

    total = builder.alloca(element)
    with cgutils.loop_nest(builder, [rows, columns], WORD) as (i, j):
        builder.store(element(0.0), total)
        with cgutils.for_range(builder, inner) as loop:
            factors = (builder.load(x) for x in (place(a, i, loop.index), place(b, loop.index, j)))
            term = builder.fmul(*factors, flags=("contract",))
            builder.store(builder.fadd(builder.load(total), term, flags=("contract",)), total)
        builder.store(builder.load(total), place(out, i, j))
    builder.ret(cgutils.true_bit)
    return function


def _layout(builder: Any, matrix: Any, rows: Any, columns: Any) -> tuple[Any, Any, Any]:
    """Whether BLAS can read the matrix, whether as transposed, and its leading dimension."""
    _, down, along = matrix
    plain = builder.icmp_signed("==", along, WORD(1))
    leading, width = builder.select(plain, down, along), builder.select(plain, columns, rows)
    tests = [
        builder.or_(plain, builder.icmp_signed("==", down, WORD(1))),
        builder.icmp_signed(">=", leading, width),
        *(builder.icmp_signed("<", n, WORD(1 << 31)) for n in (leading, rows, columns)),
    ]
    return reduce(builder.and_, tests), builder.select(plain, PLAIN, TRANSPOSED), leading


def _general(module: Any, element: Any) -> Any:
    name = f"transpile_product_{element}"
    if name in module.globals:
        return module.globals[name]
    function, builder = _start(module, name, element)
    function.attributes.add("noinline")
    work, single = function.args[0], element == ir.FloatType()
    a, b, out, (rows, inner, columns) = (function.args[k : k + 3] for k in range(1, 13, 3))
    volume = builder.mul(builder.mul(rows, inner), columns)
    gemm = word_at(builder, work, WORD(host.SGEMM if single else host.DGEMM))
    left, right = _layout(builder, a, rows, inner), _layout(builder, b, inner, columns)
    tests = [
        *(left[0], right[0], builder.icmp_signed("!=", gemm, WORD(0))),
        builder.icmp_signed(">=", volume, WORD(BY_BLAS)),
    ]
    with builder.if_then(reduce(builder.and_, tests)):
        args = [ROW_MAJOR, left[1], right[1], rows, columns, inner, element(1.0)]
        args += [a[0], left[2], b[0], right[2], element(0.0), out[0], out[1]]
        kind = ir.FunctionType(ir.VoidType(), [arg.type for arg in args])
        builder.call(builder.inttoptr(gemm, kind.as_pointer()), args)
        builder.ret(cgutils.true_bit)
    with builder.if_then(builder.icmp_signed("<", volume, WORD(BY_NUMPY))):
        builder.ret(builder.call(_by_loops(module, element), function.args))
    words = []
    for matrix, shape in ((a, (rows, inner)), (b, (inner, columns)), (out, (rows, columns))):
        words += [WORD(ord("f" if single else "d")), WORD(2), builder.ptrtoint(matrix[0], WORD)]
        words += [*shape, *(builder.mul(s, WORD(4 if single else 8)) for s in matrix[1:])]
    builder.ret(ask(builder, work, host.MULTIPLY, WORD(0), words))
    return function


@intrinsic
def matmul(typing_context: Any, work: Any, a: Any, b: Any, out: Any) -> Any:
    """`out = a @ b`. Each is a matrix, as (pointer, offset, shape, strides)."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        given, shapes = [args[0]], []
        for value, kind in zip(args[1:], (a, b, out), strict=True):
            pointer, offset, shape, strides = cgutils.unpack_tuple(builder, value, 4)
            given.append(builder.gep(start_of(builder, pointer, kind[0]), [offset]))
            given += cgutils.unpack_tuple(builder, strides)
            shapes.append(cgutils.unpack_tuple(builder, shape))
        given += [*shapes[0], shapes[1][1]]
        volume, element = reduce(builder.mul, given[-3:]), context.get_value_type(out[0].dtype)
        small = builder.icmp_unsigned("<=", volume, WORD(UNROLLED))
        with builder.if_else(builder.and_(is_constant(builder, volume), small)) as (known, other):
            with known:
                builder.call(_by_loops(builder.module, element), given)
            with other:
                unless(context, builder, builder.call(_general(builder.module, element), given))

    return types.none(types.int64, a, b, out), lower
