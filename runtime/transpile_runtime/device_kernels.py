"""Launching CUDA kernels. Generated code calls this as `gpu`."""

from __future__ import annotations

from typing import Any

import cupy as cp

BLOCK = 256  # threads
MOST_THREADS = 1 << 18  # each takes several turns of a longer loop
MOST_SCRATCH = 1 << 26  # elements, for all threads of one launch

# NumPy's meaning of the functions that C lacks or defines otherwise.
PRELUDE = """
#define HELPER template <class A, class B> __device__ inline auto
#define inf __longlong_as_double(0x7ff0000000000000LL)
#define not_a_number __longlong_as_double(0x7ff8000000000000LL)
HELPER maximum(A a, B b) -> decltype(a + b) { return a > b || a != a ? a : b; }
HELPER minimum(A a, B b) -> decltype(a + b) { return a < b || a != a ? a : b; }
HELPER times(A a, B b) -> decltype(a + b) { return a == 0 || b == 0 ? 0 : a * b; }
HELPER over(A a, B b) -> decltype(a + b) { return a == 0 ? 0 : a / b; }
HELPER int_floor_divide(A a, B b) -> long long { return a / b - (a % b && (a < 0) != (b < 0)); }
HELPER int_remainder(A a, B b) -> long long { return a - int_floor_divide(a, b) * b; }
HELPER int_power(A a, B b) -> long long {
    unsigned long long result = 1, base = a;
    for (; b; b >>= 1, base *= base) if (b & 1) result *= base;
    return result;
}
HELPER float_remainder(A a, B b) -> A {
    A rest = fmod(a, b);
    return rest == 0 ? copysign(A(0), b) : (rest < 0) != (b < 0) ? rest + b : rest;
}
HELPER float_floor_divide(A a, B b) -> A {
    if (b == 0) return a / b;
    A rest = fmod(a, b);
    A whole = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0));
    return whole == 0 ? copysign(A(0), a / b) : floor(whole) + (whole - floor(whole) > 0.5);
}
__device__ inline void add_to(double* place, double x) { atomicAdd(place, x); }
__device__ inline void add_to(float* place, float x) { atomicAdd(place, x); }
__device__ inline void add_to(long long* place, long long x) {
    atomicAdd((unsigned long long*)place, (unsigned long long)x);
}
// Every thread of a warp must call this.
template <class T> __device__ inline void add_warp_to(T* place, T x) {
    for (int gap = warpSize / 2; gap; gap /= 2) x += __shfl_down_sync(0xffffffffu, x, gap);
    if (threadIdx.x % warpSize == 0) add_to(place, x);
}
"""


class Kernel:
    """CUDA source, which CuPy compiles at its first launch and keeps in its own cache."""

    def __init__(self, name: str, source: str) -> None:
        self.name, self.source = name, PRELUDE + source
        self.compiled = cp.RawKernel(self.source, name)

    def __call__(self, count: int, *args: Any) -> None:
        """Launch a thread for each of `count` turns of the kernel's loop, within limits."""
        self.compiled((threads(count) // BLOCK,), (BLOCK,), args)


def threads(count: int, scratch: int = 0) -> int:
    """How many to launch, if each needs so many elements of scratch memory."""
    most = min(count, MOST_THREADS, MOST_SCRATCH // max(scratch, 1))
    return max(-(-most // BLOCK), 1) * BLOCK


def dense(x: Any, dtype: Any) -> Any:
    """An array or a number in device memory, in C order."""
    return cp.ascontiguousarray(cp.asarray(x, dtype))
