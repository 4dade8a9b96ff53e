"""Streams that outlive the server: each is a saved file, and the updates since then in an SQLite journal."""

import contextlib
import json
import logging
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from longcast.errors import LongcastError
from longcast.online.stream import Stream
from longcast.serve.bodies import ROWS_AT_ONCE, Records, table
from longcast.serve.recovery import JOURNAL, Update, connect, file_for, recovered

log = logging.getLogger("longcast")
MOST_UPDATES = 1000  # to replay at a start


class DiskError(LongcastError):
    """The state folder did not take a change, so it was not made."""


class Streams:
    """By name, in memory alone."""

    def __init__(self) -> None:
        self.open: dict[str, Stream] = {}
        self.set_aside: dict[str, str] = {}  # those that could not be opened, and why
        self.losses: dict[str, str] = {}  # those that lack rows which were acknowledged, and why

    @property
    def damaged(self) -> list[str]:
        return sorted(self.set_aside | self.losses)

    def put(self, name: str, stream: Stream) -> None:
        """A stream that begins afresh."""
        self._point(name, stream, afresh=True)

    def save(self, name: str, stream: Stream) -> None:
        """A later state of one that serves."""
        self._point(name, stream, afresh=False)

    def update(self, name: str, rows: Records, *, confirm: bool = False, key: str | None = None) -> None:
        updated = self.open[name].copy().update(table(rows), confirm=confirm, key=key)
        self._record(name, rows, key)
        self.open[name] = updated

    def delete(self, name: str) -> None:
        self._point(name, None, afresh=True)

    def clear_losses(self) -> None:
        self.losses = {}

    def close(self) -> None:
        self.open.clear()

    def _record(self, name: str, rows: Records, key: str | None) -> None:
        """Called once the stream has accepted the rows, and before anyone can see them."""

    def _point(self, name: str, stream: Stream | None, *, afresh: bool) -> None:
        if stream is None:
            self.open.pop(name, None)
        else:
            self.open[name] = stream
        if afresh:
            self.set_aside.pop(name, None)
            self.losses.pop(name, None)


class Journal(Streams):
    """Memory changes only after the disk has taken the change."""

    def __init__(self, folder: Path, device: str) -> None:
        self.folder = folder
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.open, self.set_aside, self.losses = recovered(folder, device)
            self.database = connect(folder / JOURNAL)
        except (OSError, sqlite3.Error) as error:
            remedy = "Give each server its own" if "locked" in str(error) else "Check its disk and its permissions"
            raise LongcastError(f"Cannot use the state folder {folder}: {error}. {remedy}.") from None
        for message in (*self.set_aside.values(), *self.losses.values()):
            log.warning("%s", message)
        self._tidy()

    def update(self, name: str, rows: Records, *, confirm: bool = False, key: str | None = None) -> None:
        adaptations = self.open[name].drift.adaptations
        super().update(name, rows, confirm=confirm, key=key)
        with contextlib.suppress(DiskError, sqlite3.Error):  # the journal has the rows, whatever happens here
            (count,) = self.database.execute("SELECT updates FROM streams WHERE name = ?", (name,)).fetchone()
            if count * max(len(rows) / 100, 1) >= MOST_UPDATES or self.open[name].drift.adaptations > adaptations:
                self.save(name, self.open[name])

    def clear_losses(self) -> None:
        with self._writing():
            self.database.execute("DELETE FROM losses")
        super().clear_losses()

    def close(self) -> None:
        """Save each stream's scores too, which the journal does not hold."""
        for name, stream in list(self.open.items()):
            with contextlib.suppress(DiskError):
                self.save(name, stream)
        self.database.close()

    def _record(self, name: str, rows: Records, key: str | None) -> None:
        parts = (json.dumps(rows[start : start + ROWS_AT_ONCE])[1:-1] for start in range(0, len(rows), ROWS_AT_ONCE))
        with self._writing():
            Update(name, f"[{','.join(parts)}]", key).insert(self.database)
            self.database.execute("UPDATE streams SET updates = updates + 1 WHERE name = ?", (name,))

    def _point(self, name: str, stream: Stream | None, *, afresh: bool) -> None:
        """A file is listed as spare for as long as it is not a stream's, so that any other stray file is a loss."""
        file = file_for(name)
        try:
            if stream is not None:
                with self._writing():
                    self.database.execute("INSERT INTO spare VALUES (?)", (file,))
                with self._writing():
                    stream.save(self.folder / file)
            with self._writing():
                self.database.execute("INSERT INTO spare SELECT file FROM streams WHERE name = ?", (name,))
                for part in ("streams", "updates", *["losses"] * afresh):
                    self.database.execute(f"DELETE FROM {part} WHERE name = ?", (name,))
                if stream is not None:
                    self.database.execute("DELETE FROM spare WHERE file = ?", (file,))
                    self.database.execute("INSERT INTO streams VALUES (?, ?, 0)", (name, file))
            super()._point(name, stream, afresh=afresh)
        finally:
            self._tidy()

    def _tidy(self) -> None:
        """Delete the spare files, and the drafts of a server that was killed. What fails is tried again later."""
        with contextlib.suppress(OSError, DiskError), self._writing():
            spare = {file for (file,) in self.database.execute("SELECT file FROM spare")}
            for path in (*self.folder.glob("*.stream"), *self.folder.glob(f".*.{JOURNAL}")):
                if path.name in spare or path.name.startswith("."):
                    path.unlink()
            if spare:
                self.database.execute("DELETE FROM spare")

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with self.database:
                yield
        except (sqlite3.Error, LongcastError) as error:
            cause = getattr(error.__cause__, "strerror", None) or error
            is_damaged = type(error) is sqlite3.DatabaseError
            remedy = "Restart the server, to save what it can" if is_damaged else "Check its disk, and free some space"
            raise DiskError(f"The state folder cannot be written: {cause}. {remedy}, and send this again.") from error
