"""Tuning the C allocator for training. That affects the whole process, so it is done only on request."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -3, -4  # from glibc's malloc.h


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Keep freed memory for the next step. glibc would hand it back each time, and faulting it in again costs a fifth.

    Afterwards the thresholds are those that glibc reaches by itself in a process that has freed a large array.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_THRESHOLD, 2**25)
    libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
    libc.mallopt(M_MMAP_MAX, 0)  # or a tensor past the threshold, which can be no higher, is mapped afresh each time
    try:
        yield
    finally:
        libc.mallopt(M_TRIM_THRESHOLD, 2**26)
        libc.mallopt(M_MMAP_MAX, 2**16)
        libc.malloc_trim(0)
