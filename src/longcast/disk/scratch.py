"""Arrays that may be larger than memory, and the blocks in which they are worked through."""

import math
import mmap
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
from numpy.typing import DTypeLike

from longcast.errors import LongcastError

MAPPED_BYTES = 2**25
BLOCK = 2**18  # values; what is made from a block stays near the processor's cache


def blocks(rows: int, width: int = 1) -> Iterator[slice]:
    size = max(BLOCK // max(width, 1), 1)
    return (slice(start, min(start + size, rows)) for start in range(0, rows, size))


def empty(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> np.ndarray:
    """A large one is mapped from a file, so the system keeps in memory only what it has room for."""
    if (size := math.prod(shape) * np.dtype(dtype).itemsize) <= MAPPED_BYTES:
        return np.empty(shape, dtype)
    with nameless_file() as file:
        if size > (free := shutil.disk_usage(tempfile.gettempdir()).free):
            raise OSError(f"{size / 1e9:,.1f} GB are needed and {free / 1e9:,.1f} GB are free")
        # With the room reserved, a full disk is an error now and not a crash at some later write.
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size)
        file.truncate(size)
        return np.frombuffer(mmap.mmap(file.fileno(), size), dtype).reshape(shape)


def full(shape: tuple[int, ...], value: float, dtype: DTypeLike = np.float64) -> np.ndarray:
    (array := empty(shape, dtype)).fill(value)
    return array


@contextmanager
def nameless_file() -> Iterator[IO[bytes]]:
    """It lasts as long as it is mapped, and not even a killed process leaves it behind."""
    try:
        with tempfile.TemporaryFile() as file:
            yield file
    except OSError as error:
        raise LongcastError(
            f"Data this large is kept on disk, in {tempfile.tempdir}, which failed: {error.strerror or error}. "
            "Free some room there, or name another folder in the environment variable TMPDIR."
        ) from error
