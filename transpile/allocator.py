"""Letting one call's temporary arrays reuse the pages of the last call's."""

import ctypes
import functools
import os

LARGEST_LESSON = (32 << 20) - (1 << 17)  # glibc learns nothing from a block of over 32 MB


@functools.cache
def keep_freed_pages() -> None:
    """Have glibc keep up to 64 MB of freed memory, where it would hand it back to the system.

    glibc keeps twice the largest block that it has seen freed. A derivative frees many arrays at
    once, so each call would fault all its pages in again, which can cost more than the arithmetic.
    Freeing one untouched block has the effect of any large array, and none if the program has set
    the thresholds itself.
    """
    try:
        if not os.confstr("CS_GNU_LIBC_VERSION"):
            return
        library = ctypes.CDLL(None)
    except (AttributeError, OSError, ValueError):
        return
    library.malloc.restype = ctypes.c_void_p
    library.free(ctypes.c_void_p(library.malloc(ctypes.c_size_t(LARGEST_LESSON))))
