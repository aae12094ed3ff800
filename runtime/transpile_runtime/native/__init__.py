"""Compiling and calling the kernels of `jit`."""
