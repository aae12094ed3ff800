"""A generated module that computes with CuPy."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from transpile.backend.gpu import placement
from transpile.backend.python.module import Lower, Module
from transpile.backend.python.spelling import attribute, name
from transpile.ir import Block, Var, control
from transpile.ops.python import Named
from transpile.optimize import simplify
from transpile.transforms.batch import lower_maps
from transpile.transforms.loops import map_as_loop, replace_nodes
from transpile_runtime.gpu import functions as xp

IMPORTS = {
    "cp": "import cupy as cp",
    "np": "import numpy as np",
    "rt": "from transpile_runtime.gpu import helpers as rt",
    "xp": "from transpile_runtime.gpu import functions as xp",
    "special": "from cupyx.scipy import special",
    "gpu": "from transpile_runtime.gpu import kernels as gpu",
}


class DeviceModule(Module):
    adds_through_out = True  # `+=` would go on to assign the view to itself

    def __init__(
        self,
        lower: Lower,
        on_host: Collection[Var],
        examples: Mapping[Var, Any],
    ) -> None:
        """`examples` are the first call's inputs. They only choose which case kernels cover."""
        super().__init__(lower)
        self.on_host, self.examples = on_host, examples
        self.taken |= {*IMPORTS, "cupyx"}

    def prepare(self, block: Block, fused: bool) -> Block:
        """The program with its NumPy inputs copied over and, for `jit`, with kernels."""
        block = placement.upload(block, self.on_host)
        if fused:
            from transpile.backend.gpu.compiler import compile_kernels

            block = compile_kernels(block, self)
        return block

    def without_maps(self, block: Block) -> Block:
        if not any(node.op is control.MAP for node in block.walk()):
            return block
        return simplify(replace_nodes(lower_maps(block, self.note), map_as_loop))

    def add_function(self, title: str, block: Block, doc: str = "", first: bool = False) -> None:
        super().add_function(title, placement.place(self.without_maps(block)), doc, first)

    def add_text(self, source: str, origins: Sequence[Any] | None = None) -> None:
        self.parts.append((source, list(origins or [None] * source.count("\n"))))

    def reference(self, named: Named) -> Any:
        top, _, inner = named.module.partition(".")
        path = f"{inner}.{named.path}".strip(".")
        if top == placement.HOST:
            if inner.startswith("numpy"):
                return super().reference(Named(inner, named.path))
            self.require(f"import {inner}")
            return self._dotted(path)
        if top == "transpile_runtime":
            return self._dotted(f"rt.{named.path}")
        if top == placement.ADAPTED:
            return self._dotted(f"xp.{path.removeprefix('numpy.')}")
        if top not in ("numpy", "scipy"):
            return super().reference(named)
        if top == "numpy" and path in ("array", "errstate"):
            return self._dotted(f"xp.{path}")
        found = xp.counterpart(f"{top}.{path}".rstrip("."))
        if found is None or found is getattr(np, path, None):
            return self.reference(Named(f"{placement.HOST}.{named.module}", named.path))
        if top == "numpy" or path.startswith("special"):
            return self._dotted(f"cp.{path}" if top == "numpy" else path)
        self.require(f"import cupyx.scipy.{path.partition('.')[0]}")
        return self._dotted(f"cupyx.scipy.{path}")

    def use(self, *aliases: str) -> None:
        for alias in aliases:
            self.require(IMPORTS[alias])

    def _dotted(self, text: str) -> Any:
        first, *rest = filter(None, text.split("."))
        if first in IMPORTS:
            self.use(first)
        expression = name(first)
        for part in rest:
            expression = attribute(expression, part)
        return expression
