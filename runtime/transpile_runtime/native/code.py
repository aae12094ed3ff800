"""Getting a kernel's machine code into this process, from the cache if it is there."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Mapping
from functools import cache
from types import FunctionType
from typing import Any, NamedTuple, Protocol

from transpile_runtime.native import libraries, threads

OTHER_SIZES = 2  # the status of code that was compiled for other values than it is given


class Store(Protocol):
    """Keeps object files for the kernels of one source file."""

    def read(self, key: str) -> bytes | None: ...

    def write(self, key: str, code: bytes) -> None: ...


STORES: dict[str, Store] = {}  # by the path of a source file whose text never changes
_engines: list[Any] = []  # each owns the memory of its code


class Processor(NamedTuple):
    triple: str
    name: str
    features: str

    @property
    def vector_bits(self) -> int:
        features = self.features.split(",")
        return 512 if "+avx512f" in features else 256 if "+avx" in features else 128

    def machine(self) -> Any:
        import llvmlite.binding as llvm

        target = llvm.Target.from_triple(self.triple)
        relocation = "static" if target.name.startswith("x86") else "default"
        return target.create_target_machine(
            self.name, self.features, 3, relocation, "jitdefault", jit=True
        )


@cache
def host() -> Processor:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:
        features = ""
    return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def load(kernel: FunctionType, source: str, known: Mapping[str, int]) -> int:
    """The address of the code for the kernel, given `known` values of some arguments."""
    import llvmlite
    import llvmlite.binding as llvm

    facts = kernel.__name__, known, host(), llvmlite.__version__, sys.version
    key = hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
    store = STORES.get(kernel.__code__.co_filename)
    stored = store.read(key) if store else None
    if stored is None:
        from transpile_runtime.native.compiler import compile_object
        from transpile_runtime.progress import step

        with step(f"compiling {kernel.__name__}"):
            names, code = compile_object(kernel, source, known, host())
        stored = f"{' '.join(names)}\n".encode() + code
        if store:
            store.write(key, stored)
    imported, _, code = stored.partition(b"\n")
    for name in imported.decode().split():
        llvm.add_symbol(f"transpile_{name}", threads.lasting_word(libraries.word_for(name).value))
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), host().machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _engines.append(engine)
    return int(engine.get_function_address("entry"))
