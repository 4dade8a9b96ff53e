"""Finding a model's weights in a folder or on the Hugging Face hub, and knowing them again."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from longcast.errors import LongcastError, needing

CONFIG, TENSORS = "config.json", "*.safetensors"
FILES = [CONFIG, TENSORS, f"{TENSORS}.index.json"]


class Weights(NamedTuple):
    folder: Path
    revision: str | None  # the commit, if they are from the hub

    @property
    def digest(self) -> str:
        """The SHA-256 of all its files' own."""
        paths = sorted(path for pattern in FILES for path in self.folder.glob(pattern))
        digests = (_digest(path, path.stat().st_size, path.stat().st_ctime_ns) for path in paths)
        return hashlib.sha256(b"".join(digests)).hexdigest()

    @property
    def architectures(self) -> list[str]:
        try:
            return list(json.loads((self.folder / CONFIG).read_bytes()).get("architectures") or [])
        except (ValueError, AttributeError) as error:
            raise LongcastError(f"{self.folder / CONFIG} is not a model's config. Fetch the weights again.") from error


def find_weights(name: str, revision: str | None, *, download: bool, progress: bool | None = None) -> Weights:
    """What is on this machine already is used without asking the network."""
    folder = Path(name).expanduser()
    if not folder.is_dir() and not _is_path(name):
        return _on_the_hub(name, revision, download, progress)
    # A saved model may have travelled with its weights beside it.
    for found in (folder, *([] if download else [Path(folder.name).absolute()])):
        if _is_whole(found):
            return Weights(found, None)
    raise LongcastError(
        f"There are no weights in {name!r}. The folder must hold config.json and model.safetensors. Fetch them with: "
        f"hf download NAME --local-dir {name}"
    )


def fetch_command(name: str, revision: str | None) -> str:
    return f"hf download {name}" + (f" --revision {revision}" if revision else "")


@contextmanager
def without_bars() -> Iterator[None]:
    """Those of Hugging Face's libraries, which have one switch for the whole process."""
    from transformers.utils import logging

    were_shown = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if were_shown:
            logging.enable_progress_bar()


def _on_the_hub(name: str, revision: str | None, download: bool, progress: bool | None) -> Weights:
    with needing("pretrained", "A model from the hub"):
        from huggingface_hub import snapshot_download
    cause = None
    for offline in (True, False) if download else (True,):
        try:
            with without_bars() if progress is False else nullcontext():
                found = snapshot_download(name, revision=revision, allow_patterns=FILES, local_files_only=offline)
        except Exception as error:  # its HTTP client's errors pass through, and that client differs between versions
            cause = error
            continue
        if _is_whole(folder := Path(found)):
            return Weights(folder, folder.name)
    if not download:
        raise LongcastError(
            f"The weights {name!r} are not on this machine, and loading never downloads. Fetch them with: "
            f"{fetch_command(name, revision)}"
        ) from cause
    raise LongcastError(
        f"There is no folder {name!r}, and no such weights could be fetched from the Hugging Face hub. Check the name"
        f"{', the revision' if revision else ''} and the network. Or run `{fetch_command(name, revision)} --local-dir "
        "FOLDER` on a machine that has a network, and give that folder as the weights (--weights)."
    ) from cause


def _is_path(name: str) -> bool:
    return Path(name).is_absolute() or name.startswith((".", "~")) or len(Path(name).parts) > 2


def _is_whole(folder: Path) -> bool:
    return (folder / CONFIG).is_file() and any(folder.glob(TENSORS))


@lru_cache(maxsize=64)
def _digest(path: Path, size: int, changed: int) -> bytes:
    """A file is read again only once it has changed."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
