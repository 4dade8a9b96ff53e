"""Writing a file so that a failure leaves the old one whole."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from longcast.errors import LongcastError

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike) -> None:
    """Refuse a destination that cannot be written, so that no work is done for nothing."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise LongcastError(f"Cannot write {path}: it is a folder. Name a file inside it.")
    if not target.parent.is_dir():
        raise LongcastError(f"Cannot write {path}: the folder {target.parent} does not exist. Create it first.")
    if not os.access(target if target.exists() else target.parent, os.W_OK):
        raise LongcastError(f"Cannot write {path}: permission denied. Choose another place.")
    try:
        if target.is_file():  # Windows shows that another program holds a file only to one who opens it
            target.open("rb+").close()
    except OSError as error:
        raise LongcastError(
            f"Cannot write {path}: {error.strerror}. If a program such as Excel has it open, close it there."
        ) from error


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a draft path with the same extension, which takes the place of `path` once the block succeeds."""
    check_writable(path)
    target = Path(path).expanduser()
    if target.exists() and not target.is_file():  # a pipe or a device must be written to, never replaced
        yield target
        return
    target = target.resolve()  # keep a symbolic link pointing at the new file
    draft = target.with_name(f".{uuid.uuid4().hex[:8]}.{Path(path).name}")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
        _sync_folder(target.parent)
    except OSError as error:
        raise LongcastError(f"Cannot write {path}: {error.strerror or error}. The old file is unchanged.") from error
    finally:
        draft.unlink(missing_ok=True)


def _sync_folder(folder: Path) -> None:
    """So that a new name outlasts a power cut. Windows and some network disks have no such call."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
