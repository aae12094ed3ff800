"""What a kernel can call. Each of these emits LLVM IR in place.

A kernel *gives up* by returning early with an error status. Its caller then runs NumPy instead.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.numpy_support import as_dtype

from transpile_runtime import native_workspace as host
from transpile_runtime import simd  # noqa: F401
from transpile_runtime.native_pointers import WORD, Pointer, shaped, start_of  # noqa: F401
from transpile_runtime.simd import accumulate  # noqa: F401

STACK_ELEMENTS = 64
CHUNK_COST = 200_000  # in units of about one addition: what it takes to pay for waking a thread
PART = ir.FunctionType(WORD, [WORD] * 5)  # (work, chunk, start, stop, address of the arguments)


def unless(context: Any, builder: Any, fine: Any) -> None:
    with builder.if_then(builder.not_(fine), likely=False):
        context.call_conv.return_exc(builder)


def is_constant(builder: Any, word: Any) -> Any:
    """Whether the optimiser comes to know the value."""
    kind = ir.FunctionType(cgutils.bool_t, [WORD])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.is.constant.i64")
    return builder.call(function, [word])


def word_at(builder: Any, address: Any, position: Any) -> Any:
    return builder.load(builder.gep(builder.inttoptr(address, WORD.as_pointer()), [position]))


def _row(builder: Any, words: list[Any]) -> Any:
    """The address of these words on the stack."""
    row = cgutils.alloca_once(builder, WORD, size=max(len(words), 1))
    for k, word in enumerate(words):
        builder.store(word, builder.gep(row, [WORD(k)]))
    return builder.ptrtoint(row, WORD)


def ask(builder: Any, work: Any, request: int, number: Any, words: list[Any]) -> Any:
    """Whether Python did what was asked."""
    kind = ir.FunctionType(WORD, [WORD] * 4).as_pointer()
    callback = builder.inttoptr(word_at(builder, work, WORD(host.CALLBACK)), kind)
    status = builder.call(callback, [WORD(request), number, _row(builder, words), WORD(len(words))])
    return builder.icmp_signed("==", status, WORD(0))


def _as_word(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if isinstance(kind, Pointer):
        return builder.ptrtoint(start_of(builder, value, kind), WORD)
    if isinstance(kind, types.Float):
        return builder.bitcast(context.cast(builder, value, kind, types.float64), WORD)
    return context.cast(builder, value, kind, types.int64)


@intrinsic
def require(typing_context: Any, test: Any) -> Any:
    """Give up unless the test holds."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        unless(context, builder, args[0])

    return types.none(types.boolean), lower


@intrinsic
def index(typing_context: Any, position: Any, size: Any) -> Any:
    """A position that may count from the end, counted from the start. Gives up if it is outside."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        k, n = args
        k = builder.select(builder.icmp_signed("<", k, WORD(0)), builder.add(k, n), k)
        unless(context, builder, builder.icmp_unsigned("<", k, n))
        return k

    return types.int64(types.int64, types.int64), lower


@intrinsic
def where(typing_context: Any, test: Any, a: Any, b: Any) -> Any:
    kind = typing_context.unify_types(types.unliteral(a), types.unliteral(b))
    return kind(types.boolean, kind, kind), lambda context, builder, _, args: builder.select(*args)


def _extreme(name: str, comparison: str) -> Any:
    def resolve(typing_context: Any, a: Any, b: Any) -> Any:
        kind = typing_context.unify_types(types.unliteral(a), types.unliteral(b))

        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            x, y = args
            if not isinstance(kind, types.Float):
                compare = (
                    builder.icmp_signed if getattr(kind, "signed", 0) else builder.icmp_unsigned
                )
                return builder.select(compare(comparison, x, y), x, y)
            best = builder.select(builder.fcmp_ordered(comparison, x, y), x, y)
            return builder.select(builder.fcmp_unordered("uno", x, x), x, best)

        return kind(kind, kind), lower

    resolve.__name__ = resolve.__qualname__ = name
    return intrinsic(resolve)


maximum, minimum = _extreme("maximum", ">"), _extreme("minimum", "<")


@intrinsic
def add_product(typing_context: Any, total: Any, a: Any, b: Any) -> Any:
    """`total + a * b` for floats, in any order and with one rounding where that is faster."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        product = builder.fmul(*args[1:], flags=("contract",))
        return builder.fadd(args[0], product, flags=("reassoc", "contract"))

    return total(total, total, total), lower


def _zero_wins(name: str, instruction: str, count: int) -> Any:
    def resolve(typing_context: Any, a: Any, b: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            zero = args[0].type(0.0)
            tests = [builder.fcmp_ordered("==", x, zero) for x in args[:count]]
            usual = getattr(builder, instruction)(*args)
            return builder.select(builder.or_(tests[0], tests[-1]), zero, usual)

        return a(a, a), lower

    resolve.__name__ = resolve.__qualname__ = name
    return intrinsic(resolve)


times, over = _zero_wins("times", "fmul", 2), _zero_wins("over", "fdiv", 1)


def _memory(module: Any, keep: bool) -> Any:
    """The function (work, slot, bytes) -> the slot's memory, or null if there is none to be had."""
    name = "transpile_grow" if keep else "transpile_scratch"
    if name in module.globals:
        return module.globals[name]
    function = ir.Function(module, ir.FunctionType(cgutils.voidptr_t, [WORD] * 3), name)
    function.linkage = "linkonce_odr"
    if not keep:  # like malloc, so that loops vectorise without tests for overlap
        function.attributes.add("noinline")
        function.return_value.add_attribute("noalias")
    builder = ir.IRBuilder(function.append_basic_block())
    work, slot, size = function.args
    at = builder.add(builder.shl(slot, WORD(1)), WORD(host.FIRST_SLOT))
    capacity = word_at(builder, work, builder.add(at, WORD(1)))
    with builder.if_then(builder.icmp_unsigned(">=", size, capacity), likely=False):
        words = [builder.add(size, WORD(1)), WORD(int(keep))]
        with builder.if_then(builder.not_(ask(builder, work, host.ENLARGE, slot, words))):
            builder.ret(cgutils.voidptr_t(None))
    builder.ret(builder.inttoptr(word_at(builder, work, at), cgutils.voidptr_t))
    return function


def _allocator(name: str, keep: bool) -> Any:
    def resolve(typing_context: Any, work: Any, slot: Any, count: Any, dtype: Any) -> Any:
        element = dtype.instance_type

        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            work, slot, count, _ = args
            stored = context.get_data_type(element)
            unless(context, builder, builder.icmp_unsigned("<", count, WORD(1 << 56)))
            size = builder.mul(count, WORD(as_dtype(element).itemsize))

            def from_slot() -> Any:
                memory = builder.call(_memory(builder.module, keep), [work, slot, size])
                unless(context, builder, cgutils.is_not_null(builder, memory))
                return builder.bitcast(memory, stored.as_pointer())

            if keep:
                return from_slot()
            result = cgutils.alloca_once_value(
                builder, cgutils.alloca_once(builder, stored, size=STACK_ELEMENTS)
            )
            small = builder.icmp_unsigned("<=", count, WORD(STACK_ELEMENTS))
            with builder.if_then(builder.not_(builder.and_(is_constant(builder, count), small))):
                builder.store(from_slot(), result)
            return builder.load(result)

        return Pointer(element)(types.int64, types.int64, types.int64, dtype), lower

    resolve.__name__ = resolve.__qualname__ = name
    return intrinsic(resolve)


# (work, slot, count, dtype) -> room for `count` elements. Only `grow` keeps what the slot held.
scratch, grow = _allocator("scratch", keep=False), _allocator("grow", keep=True)


def _describe(context: Any, builder: Any, value: Any, kind: Any) -> list[Any]:
    """The words for a number, or for an array given as (pointer, offset, shape, strides)."""
    if not isinstance(kind, types.BaseTuple):
        code = ord(as_dtype(types.unliteral(kind)).char)
        return [WORD(code), WORD(-1), _as_word(context, builder, value, kind)]
    dtype = as_dtype(kind[0].dtype)
    pointer, offset, shape, strides = cgutils.unpack_tuple(builder, value, 4)
    rank = len(kind[2])
    return [
        *(
            WORD(ord(dtype.char)),
            WORD(rank),
            builder.ptrtoint(builder.gep(start_of(builder, pointer, kind[0]), [offset]), WORD),
        ),
        *cgutils.unpack_tuple(builder, shape, rank),
        *(
            builder.mul(s, WORD(dtype.itemsize))
            for s in cgutils.unpack_tuple(builder, strides, rank)
        ),
    ]


def _request(name: str, request: int) -> Any:
    def resolve(typing_context: Any, work: Any, number: Any, operands: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
            values = cgutils.unpack_tuple(builder, args[2], len(operands))
            pairs = zip(values, operands, strict=True)
            words = [word for pair in pairs for word in _describe(context, builder, *pair)]
            unless(context, builder, ask(builder, args[0], request, args[1], words))

        return types.none(types.int64, types.int64, operands), lower

    resolve.__name__ = resolve.__qualname__ = name
    return intrinsic(resolve)


# Each takes (work, the number of a function in the kernel's `calls`, operands).
call = _request("call", host.CALL)  # its arguments, then room for its results
measure = _request("measure", host.MEASURE)  # its arguments, then room for the results' sizes
fetch = _request("fetch", host.FETCH)  # those sizes, then room for the results
export = _request("export", host.EXPORT)  # arrays to return


@intrinsic
def chunks(typing_context: Any, work: Any, count: Any, cost: Any) -> Any:
    """Into how many pieces to cut a loop of `count` iterations that costs so much in all."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        work, count, cost = args
        pieces = builder.sdiv(cost, WORD(CHUNK_COST))
        for limit in (count, word_at(builder, work, WORD(host.MOST_CHUNKS))):
            pieces = builder.select(builder.icmp_signed("<", limit, pieces), limit, pieces)
        return builder.select(builder.icmp_signed("<", pieces, WORD(2)), WORD(1), pieces)

    return types.int64(types.int64, types.int64, types.int64), lower


@intrinsic(prefer_literal=True)
def launch(typing_context: Any, work: Any, part: Any, chunks: Any, count: Any, args: Any) -> Any:
    """Run `parts[part](work, chunk, start, stop, *args)` for each chunk of `range(count)`."""
    if not isinstance(part, types.IntegerLiteral):
        return None

    def lower(context: Any, builder: Any, signature: Any, given: Any) -> None:
        work, _, chunks, count, values = given
        pairs = zip(cgutils.unpack_tuple(builder, values, len(args)), args, strict=True)
        row = _row(builder, [_as_word(context, builder, *pair) for pair in pairs])
        name = f"entry_{part.literal_value + 1}"
        with builder.if_else(builder.icmp_signed("==", chunks, WORD(1))) as (alone, shared):
            with alone:
                entry = cgutils.get_or_insert_function(builder.module, PART, name)
                status = builder.call(entry, [work, WORD(0), WORD(0), count, row])
                unless(context, builder, builder.icmp_signed("==", status, WORD(0)))
            with shared:
                number = WORD(part.literal_value)
                unless(
                    context, builder, ask(builder, work, host.LAUNCH, number, [chunks, count, row])
                )

    return types.none(types.int64, part, types.int64, types.int64, args), lower


_LLVM = {"sqrt", "fabs", "floor", "ceil", "trunc", "rint", "copysign", "exp", "log", "pow"}


def _libm(name: str, count: int) -> Callable[..., Any]:
    def signature(*given: Any) -> Any:
        kind = types.float32 if all(t == types.float32 for t in given) else types.float64

        def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
            if name in _LLVM:
                return builder.call(declare(builder, f"llvm.{name}.f{kind.bitwidth}", args), args)
            wide = [context.cast(builder, x, kind, types.float64) for x in args]
            result = builder.call(declare(builder, name, wide), wide)
            return context.cast(builder, result, types.float64, kind)

        return kind(*[kind] * count), lower

    def declare(builder: Any, symbol: str, args: Any) -> Any:
        kind = ir.FunctionType(args[0].type, [x.type for x in args])
        return cgutils.get_or_insert_function(builder.module, kind, symbol)

    resolve: Any = (lambda _, x: signature(x)) if count == 1 else (lambda _, x, y: signature(x, y))
    resolve.__name__ = resolve.__qualname__ = name
    return intrinsic(resolve)  # type: ignore[no-any-return]


for _name in (
    "sqrt fabs floor ceil trunc rint exp exp2 expm1 log log2 log10 log1p cbrt tan sinh cosh "
    "asin acos atan asinh acosh atanh erf erfc"
).split():
    globals()[_name] = _libm(_name, 1)
for _name in ("pow", "atan2", "hypot", "fmod", "copysign", "nextafter"):
    globals()[_name] = _libm(_name, 2)
