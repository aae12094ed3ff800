"""Getting a kernel's machine code into this process, from the cache if it is there."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Callable, Sequence
from typing import Any, Protocol


class Store(Protocol):
    """Keeps object files for the kernels of one source file."""

    def read(self, key: str) -> bytes | None: ...

    def write(self, key: str, code: bytes) -> None: ...


STORES: dict[str, Store] = {}  # by the path of a source file whose text never changes
_engines: list[Any] = []  # each owns the memory of its code


def load(functions: Sequence[Callable[..., None]], usual: dict[str, int]) -> list[int]:
    """The address of each function's entry point. `usual` has likely values of some arguments."""
    import llvmlite
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, cpu = llvm.get_process_triple(), llvm.get_host_cpu_name()
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:
        features = ""
    target = llvm.Target.from_triple(triple)
    relocation = "static" if target.name.startswith("x86") else "default"
    machine = target.create_target_machine(cpu, features, 3, relocation, "jitdefault", jit=True)

    where = functions[0].__code__
    facts = where.co_name, where.co_firstlineno, triple, cpu, features, llvmlite.__version__
    key = hashlib.sha256(repr((facts, sys.version)).encode()).hexdigest()[:16]
    store = STORES.get(where.co_filename)
    code = store.read(key) if store else None
    if code is None:
        from transpile_runtime.native_compiler import compile_object

        code = compile_object(functions, usual, machine)
        if store:
            store.write(key, code)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _engines.append(engine)
    return [engine.get_function_address(f"entry_{k}") for k in range(len(functions))]
