"""The backend of `jit`. See docs/jit.md for how its files fit together."""

from transpile.backend.cpu.compiler import compile_native

__all__ = ["compile_native"]
