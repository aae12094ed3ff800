"""From a kernel's Python functions to an object file, through Numba and LLVM."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types
from numba.core import compiler, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target

from transpile_runtime.native_intrinsics import PART, WORD, Pointer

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


def _add_entry(context: Any, library: Any, number: int, function: Callable[..., None]) -> None:
    """Compile a function, and `entry_<number>`, which reads its arguments from a row of words."""
    kinds = [_type(annotation) for annotation in function.__annotations__.values()]
    leading = function.__code__.co_argcount - len(kinds)
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.noalias = flags.forceinline = True
    flags.nrt = flags.enable_ssa = False
    flags.error_model = "numpy"
    signature = (*[types.int64] * leading, *kinds)
    compiled = compiler.compile_extra(
        cpu_target.typing_context, context, function, signature, types.none, flags, {},
        library=library, pipeline_class=_Pipeline,
    )  # fmt: skip

    module = library.create_ir_module(f"entry_{number}")
    entry_type = PART if number else ir.FunctionType(WORD, [WORD] * 2)
    entry = ir.Function(module, entry_type, f"entry_{number}")
    entry.attributes.add("noinline")
    builder = ir.IRBuilder(entry.append_basic_block())
    row = builder.inttoptr(entry.args[-1], WORD.as_pointer())
    args = list(entry.args[:-1])
    for k, kind in enumerate(kinds):
        word = builder.load(builder.gep(row, [WORD(k)]))
        if isinstance(kind, Pointer):
            if not number:
                field = builder.add(word, WORD(DATA_OFFSET))
                word = builder.load(builder.inttoptr(field, WORD.as_pointer()))
            args.append(builder.inttoptr(word, context.get_value_type(kind)))
        elif isinstance(kind, types.Float):
            value = builder.bitcast(word, ir.DoubleType())
            args.append(context.cast(builder, value, types.float64, kind))
        else:
            args.append(context.cast(builder, word, types.int64, kind))
    callee = context.declare_function(module, compiled.fndesc)
    status, _ = context.call_conv.call_function(builder, callee, types.none, signature, args)
    builder.ret(builder.zext(status.is_error, WORD))
    library.add_ir_module(module)


def translate(functions: Sequence[Callable[..., None]]) -> Any:
    """An LLVM module with an entry point for each function."""
    with global_compiler_lock:
        context = cpu_target.target_context
        context.refresh()
        library = _Library(context.codegen(), functions[0].__name__)
        for number, function in enumerate(functions):
            _add_entry(context, library, number, function)
        library.finalize()
        return library._final_module


def compile_object(functions: Sequence[Callable[..., None]], machine: Any) -> bytes:
    with global_compiler_lock:
        module = translate(functions)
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
