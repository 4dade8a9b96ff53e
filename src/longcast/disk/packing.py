"""Compressed files, in and out."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from longcast.errors import LongcastError, listing

UNPACKED_BYTES = 2 * 2**30
ZIP = b"PK\x03\x04"
_UNPACKERS: dict[bytes, Callable[[io.BytesIO], Any]] = {  # by first bytes, since names lie and a pipe has none
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda packed: pa.CompressedInputStream(packed, "zstd"),
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
}
PACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", 6, file),
    ".bz2": lambda file: bz2.open(file, "wb"),  # noqa: SIM115
    ".xz": lambda file: lzma.open(file, "wb"),  # noqa: SIM115
    ".zst": lambda file: pa.CompressedOutputStream(file, "zstd"),
}
DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    pa.ArrowException,
)


def load(path: Path | None) -> bytes:
    """The content of a file, or of standard input for None. A workbook stays the archive that it is."""
    data = sys.stdin.buffer.read() if path is None else path.read_bytes()
    if data.startswith(ZIP):
        return _unzip(data)
    for magic, opener in _UNPACKERS.items():
        if data.startswith(magic):
            return _unpack(lambda: opener(io.BytesIO(data)))  # noqa: B023
    return data


@contextmanager
def opened(path: Path, packing: str, member: str) -> Iterator[IO[bytes]]:
    with path.open("wb") as file:
        if packing == ".zip":
            archive = zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED)
            with archive, archive.open(member, "w", force_zip64=True) as packed:
                yield packed
        elif packing:
            with PACKERS[packing](file) as packed:
                yield packed
        else:
            yield file


def _check_size(size: int) -> None:
    if size > UNPACKED_BYTES:
        raise LongcastError(
            f"It unpacks to more than the limit of {UNPACKED_BYTES / 2**30:g} GiB. Unpack it yourself, or use Parquet."
        )


def _unpack(open_stream: Callable[[], Any]) -> bytes:
    size = 0
    with open_stream() as stream:  # measure first, so that a refusal costs no memory
        while block := stream.read(2**22):
            _check_size(size := size + len(block))
    with open_stream() as stream:
        return stream.read()


def _unzip(data: bytes) -> bytes:
    archive = zipfile.ZipFile(io.BytesIO(data))
    _check_size(sum(member.file_size for member in archive.infolist()))
    names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
    if "xl/workbook.xml" in names:
        return data
    if len(names) != 1:
        raise LongcastError(f"It is an archive of {listing(names, 4)}, not one table. Save the table as CSV or xlsx.")
    return _unpack(lambda: archive.open(names[0]))
