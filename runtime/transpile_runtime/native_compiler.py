"""From a kernel's Python functions to an object file, through Numba and LLVM."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types
from numba.core import compiler, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target

# Numba must know every intrinsic before it starts on a kernel.
from transpile_runtime import native_linalg, native_products  # noqa: F401
from transpile_runtime.native_intrinsics import PART
from transpile_runtime.native_pointers import WORD, Pointer

DATA_OFFSET = object.__basicsize__  # of the data pointer in an ndarray, which NumPy's ABI fixes


class _Pipeline(compiler.CompilerBase):
    """Kernels use so little of Python that most of Numba's passes would find nothing to do."""

    def define_pipelines(self) -> list[Any]:
        manager = PassManager("kernel")
        for step in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            typed_passes.NopythonTypeInference,
            typed_passes.IRLegalization,
            typed_passes.NativeLowering,
            typed_passes.NoPythonBackend,
        ):
            manager.add_pass(step)
        manager.finalize()
        return [manager]


class _Library(JITCodeLibrary):
    """Only links. The whole is optimised once, with its entry points."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _type(annotation: str) -> Any:
    element = getattr(types, annotation.removesuffix("*").replace("bool", "boolean"))
    return Pointer(element) if annotation.endswith("*") else element


def _compile(context: Any, library: Any, function: Callable[..., None]) -> tuple[Any, Any]:
    """Numba's description of the compiled function, and its argument types."""
    kinds = [_type(annotation) for annotation in function.__annotations__.values()]
    signature = (*[types.int64] * (function.__code__.co_argcount - len(kinds)), *kinds)
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.noalias = flags.forceinline = True
    flags.nrt = flags.enable_ssa = False
    flags.error_model = "numpy"
    compiled = compiler.compile_extra(
        cpu_target.typing_context, context, function, signature, types.none, flags, {},
        library=library, pipeline_class=_Pipeline,
    )  # fmt: skip
    return compiled.fndesc, signature


def _argument(context: Any, builder: Any, word: Any, kind: Any, is_object: bool) -> Any:
    if isinstance(kind, Pointer):
        if is_object:
            field = builder.add(word, WORD(DATA_OFFSET))
            word = builder.load(builder.inttoptr(field, WORD.as_pointer()))
        return builder.inttoptr(word, context.get_value_type(kind))
    if isinstance(kind, types.Float):
        return context.cast(builder, builder.bitcast(word, ir.DoubleType()), types.float64, kind)
    if kind == types.boolean:
        return builder.icmp_signed("!=", word, WORD(0))
    return context.cast(builder, word, types.int64, kind)


def _add_entry(
    context: Any, library: Any, number: int, function: Callable[..., None], usual: dict[str, int]
) -> None:
    """Add `entry_<number>`, which calls the function with arguments from a row of words.

    If some have their `usual` values, it calls a copy in which LLVM knows them.
    """
    description, signature = _compile(context, library, function)
    names = list(function.__annotations__)
    module = library.create_ir_module(f"entry_{number}")
    callee = context.declare_function(module, description)

    def start(name: str) -> tuple[Any, Any, list[Any]]:
        made = ir.Function(module, PART if number else ir.FunctionType(WORD, [WORD] * 2), name)
        builder = ir.IRBuilder(made.append_basic_block())
        row = builder.inttoptr(made.args[-1], WORD.as_pointer())
        return made, builder, [builder.load(builder.gep(row, [WORD(k)])) for k in range(len(names))]

    def version(label: str, known: dict[str, int]) -> Any:
        made, builder, words = start(f"{label}_{number}")
        made.attributes.add("noinline")
        args = list(made.args[:-1])
        for name, word, kind in zip(names, words, signature[len(args) :], strict=True):
            word = WORD(known[name]) if name in known else word
            args.append(_argument(context, builder, word, kind, is_object=not number))
        status, _ = context.call_conv.call_function(builder, callee, types.none, signature, args)
        builder.ret(builder.zext(status.is_error, WORD))
        return made

    entry, builder, words = start(f"entry_{number}")
    tests = [
        builder.icmp_signed("==", word, WORD(usual[name]))
        for name, word in zip(names, words, strict=True)
        if name in usual
    ]
    if tests:
        with builder.if_then(reduce(builder.and_, tests)):
            builder.ret(builder.call(version("unrolled", usual), entry.args))
    builder.ret(builder.call(version("general", {}), entry.args))
    library.add_ir_module(module)


@contextmanager
def _remembering_signatures() -> Iterator[None]:
    """Numba tries every template for each `+` and `*`, which is a third of its time on a kernel."""
    resolve = types.Function.get_call_type
    found: dict[Any, Any] = {}

    def remembered(self: Any, context: Any, args: Any, keywords: Any) -> Any:
        key = self, tuple(args)
        if keywords or key not in found:
            signature = resolve(self, context, args, keywords)
            return signature if keywords else found.setdefault(key, signature)
        return found[key]

    types.Function.get_call_type = remembered  # only the holder of Numba's lock can be compiling
    try:
        yield
    finally:
        del types.Function.get_call_type


def translate(functions: Sequence[Callable[..., None]], usual: dict[str, int]) -> Any:
    """An LLVM module with an entry point for each function."""
    context = cpu_target.target_context
    context.refresh()
    library = _Library(context.codegen(), functions[0].__name__)
    with _remembering_signatures():
        for number, function in enumerate(functions):
            _add_entry(context, library, number, function, usual)
    library.finalize()
    return library._final_module


def compile_object(
    functions: Sequence[Callable[..., None]], usual: dict[str, int], machine: Any
) -> bytes:
    with global_compiler_lock:
        module = translate(functions, usual)
        for function in module.functions:
            if not function.is_declaration and function.linkage == llvm.Linkage.external:
                if not function.name.startswith("entry_"):
                    function.linkage = "internal"
        tuning = llvm.create_pipeline_tuning_options(speed_level=3)
        tuning.loop_vectorization = tuning.slp_vectorization = True
        passes = llvm.create_pass_builder(machine, tuning)
        passes.getModulePassManager().run(module, passes)
        code: bytes = machine.emit_object(module)
        return code
