"""The container of saved models and checkpoints: one safetensors file, with JSON in its header. Never a pickle."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from longcast.disk.arrays import Arrays
from longcast.disk.files import PathLike, replacing
from longcast.disk.migrations import VERSION, migrate
from longcast.errors import LongcastError


def digest(text: str, arrays: Arrays) -> str:
    checksum = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        checksum.update(f"{name}{array.dtype}{array.size}".encode())
        checksum.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return checksum.hexdigest()


def write_archive(path: PathLike, kind: str, manifest: dict[str, Any], arrays: Arrays) -> None:
    text = json.dumps(manifest)
    header = {"longcast": kind, "version": str(VERSION), "manifest": text, "sha256": digest(text, arrays)}
    content = save({name: np.asarray(array, order="C") for name, array in arrays.items()}, header)
    with replacing(path) as draft:
        draft.write_bytes(content)


def read_archive(path: PathLike, kind: str) -> tuple[dict[str, Any], Arrays]:
    """The manifest and the arrays, brought up to the current version."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise LongcastError(f"There is no {kind} file at {path}. Check the path.")
    damaged = f"{path} is truncated, damaged or not a longcast {kind} file. Copy it again, or fit a new one."
    try:
        with safe_open(file, "numpy") as archive:
            header = archive.metadata() or {}
            if header.get("longcast") != kind or not re.fullmatch("[1-9][0-9]*", header.get("version", "")):
                raise LongcastError(damaged)
            if int(header["version"]) > VERSION:
                raise LongcastError(
                    f"{path} has format version {header['version']}, and this longcast reads up to {VERSION}. "
                    "Upgrade longcast."
                )
            arrays = {name: archive.get_tensor(name) for name in archive.keys()}  # noqa: SIM118 - it is no dict
    except (SafetensorError, OSError, TypeError) as error:
        raise LongcastError(damaged) from error
    if header.get("sha256") != digest(header.get("manifest", ""), arrays):
        raise LongcastError(damaged)
    return migrate(kind, int(header["version"]), json.loads(header["manifest"]), arrays)
