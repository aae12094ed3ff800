"""The backend for CuPy arrays. See docs/gpu.md for how its files fit together."""

from transpile.backend.gpu.module import DeviceModule

__all__ = ["DeviceModule"]
