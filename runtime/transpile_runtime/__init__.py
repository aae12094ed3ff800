"""The helpers that generated code calls, as `rt`. Private, and independent of `transpile`."""

from transpile_runtime.arrays import add_lists, broadcast_size, cast, copy, last_writes, matmul_left, matmul_right, over, position, slice_length, times, unbroadcast, zeros_like_list
from transpile_runtime.objects import as_array, expect, instance, unpack
from transpile_runtime.ragged import Ragged
