"""Choosing the device, and getting the most from it."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from longcast.errors import LongcastError

# On a processor, casting costs more than bf16 saves until the matrices are large.
CPU_BF16_PARAMETERS = 1_000_000
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -3, -4  # from glibc's malloc.h


def pick_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, index = name.partition(":")
    if name == "cpu" or (kind == "cuda" and (index or "0") in map(str, range(torch.cuda.device_count()))):
        return torch.device(name)
    raise LongcastError(
        f"device={name!r} is not available: this machine has {torch.cuda.device_count()} CUDA devices. "
        "Use 'auto', 'cpu', or 'cuda' where there is one."
    )


def use_bf16(precision: str, device: torch.device, parameters: int) -> bool:
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return parameters >= CPU_BF16_PARAMETERS and torch.cpu._is_avx512_bf16_supported()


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
