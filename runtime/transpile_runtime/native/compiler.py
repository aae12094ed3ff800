"""From a kernel's Python functions to an object file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import lru_cache
from types import FunctionType

import llvmlite.binding as llvm
import numpy as np

from transpile_runtime.native import values
from transpile_runtime.native.assembly import Function, Module
from transpile_runtime.native.code import OTHER_SIZES, Processor
from transpile_runtime.native.primitives import Outlined
from transpile_runtime.native.translator import Translator
from transpile_runtime.native.values import ADDRESS, BOOL, INT, Complex, Number, Pointer, Value

DATA_OFFSET = object.__basicsize__  # of the data pointer in an ndarray, which NumPy's ABI fixes


def _argument(f: Function, annotation: str, words: Iterator[Value]) -> Value:
    """An array comes as its `id`."""
    dtype = np.dtype(annotation.removesuffix("*"))
    if annotation.endswith("*"):
        field = values.from_word(f, values.arithmetic(f, "+", next(words), DATA_OFFSET), ADDRESS)
        return Pointer(Number(f.compute(f"load ptr, {field}"), ADDRESS), dtype)
    if dtype.kind == "c":
        part = values.part_dtype(dtype)
        return Complex(*(values.from_word(f, next(words), part) for _ in range(2)))
    return values.from_word(f, next(words), dtype)


def translate(
    kernel: FunctionType, source: str, known: Mapping[str, int], vector_bits: int
) -> Module:
    """A module whose `entry(work, words)` calls the kernel, on the `known` values only."""
    module = Module(vector_bits)
    entry = module.define("entry", "entry", "i64", ["ptr", "ptr"])
    entry.name, entry.linkage = "entry", "external"
    work, row = (Pointer(Number(arg, ADDRESS), INT) for arg in entry.args)
    annotations = kernel.__annotations__
    words = (values.load(entry, row, k) for k in range(2 * len(annotations)))
    args = {name: _argument(entry, annotation, words) for name, annotation in annotations.items()}
    for name, value in known.items():
        differs = values.real(entry, values.compare(entry, "!=", args[name], value), BOOL)
        with entry.rarely(differs.ref):
            entry.end(f"ret i64 {OTHER_SIZES}")
    given = [work, *{**args, **known}.values()]
    translator = Translator(entry, kernel.__globals__, source)
    translator.call_outlined(translator.outline(Outlined(kernel), given), given, constants=False)
    entry.end("ret i64 0")
    return module


def optimize(assembly: str, machine: llvm.TargetMachine) -> llvm.ModuleRef:
    target = f'target triple = "{machine.triple}"\ntarget datalayout = "{machine.target_data}"\n'
    parsed = llvm.parse_assembly(target + assembly, llvm.create_context())
    parsed.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = True
    tuning.loop_interleaving = False  # but for the loops that `translator` marks
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(parsed, passes)
    return parsed


def compile_object(
    kernel: FunctionType, source: str, known: Mapping[str, int], processor: Processor
) -> tuple[list[str], bytes]:
    """The names of the library functions that the code needs, and its object file."""
    module = translate(kernel, source, known, processor.vector_bits)
    return sorted(module.imported), _object_file(module.text(), processor)


@lru_cache(maxsize=32)  # a function that is transformed again often has the same kernels
def _object_file(assembly: str, processor: Processor) -> bytes:
    machine = processor.machine()
    return machine.emit_object(optimize(assembly, machine))  # type: ignore[no-any-return]
