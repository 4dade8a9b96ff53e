"""Keeping freed memory for the next pass of a network, since faulting it in again costs up to a fifth of the time."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -3, -4  # from glibc's malloc.h


@cache
def expect_large_arrays() -> None:
    """Once a process has freed an array of some size, up to 32 MB, glibc keeps twice as much at hand.

    This one is never touched, so it takes no memory. It changes no setting, and under another allocator does nothing.
    """
    np.empty(2**25 - 2**16, np.uint8)


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Keep all freed memory for the next step. That affects the whole process, so it is done only on request.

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
