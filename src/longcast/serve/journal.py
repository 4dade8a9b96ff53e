"""Streams that outlive the server: each is a saved file, and the updates since then in an SQLite journal."""

import contextlib
import json
import sqlite3
import uuid
import warnings
from pathlib import Path

import pandas as pd

from longcast.errors import LongcastError
from longcast.online.stream import Stream
from longcast.serve.bodies import Records

MOST_UPDATES = 1000  # to replay at a start
SCHEMA = """
    PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
    CREATE TABLE IF NOT EXISTS streams (name TEXT PRIMARY KEY, file TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS updates (number INTEGER PRIMARY KEY, name TEXT NOT NULL, rows TEXT NOT NULL);
    CREATE INDEX IF NOT EXISTS by_name ON updates (name);
    PRAGMA user_version = 1;
"""


class Streams:
    """By name, in memory alone."""

    def __init__(self) -> None:
        self.open: dict[str, Stream] = {}

    def put(self, name: str, stream: Stream) -> None:
        self.open[name] = stream

    def update(self, name: str, rows: Records) -> None:
        self.open[name].update(pd.DataFrame(rows))

    def delete(self, name: str) -> None:
        del self.open[name]

    def close(self) -> None:
        self.open.clear()


class Journal(Streams):
    """A call returns only once its change is on the disk."""

    def __init__(self, folder: Path, device: str) -> None:
        super().__init__()
        self.folder = folder
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.database = sqlite3.connect(folder / "journal.sqlite", timeout=0, check_same_thread=False)
            if self.database.execute("PRAGMA user_version").fetchone()[0] > 1:
                raise LongcastError(f"The state folder {folder} was written by a newer longcast. Upgrade this one.")
            self.database.executescript(SCHEMA)
        except (OSError, sqlite3.Error) as error:
            raise LongcastError(f"Cannot use the state folder {folder}: {error}. Give each server its own.") from None
        for name, file in self.database.execute("SELECT name, file FROM streams"):
            self.open[name] = Stream.load(folder / file, device=device)
        with warnings.catch_warnings(action="ignore"):
            for name, rows in self.database.execute("SELECT name, rows FROM updates ORDER BY number"):
                super().update(name, json.loads(rows))

    def put(self, name: str, stream: Stream) -> None:
        stream.save(self.folder / (file := f"{uuid.uuid4().hex}.stream"))
        self._point(name, file)
        super().put(name, stream)

    def update(self, name: str, rows: Records) -> None:
        stream = self.open[name]
        adaptations = stream.drift.adaptations
        with self.database:  # rows that the stream refuses are rolled back
            self.database.execute("INSERT INTO updates (name, rows) VALUES (?, ?)", (name, json.dumps(rows)))
            super().update(name, rows)
        (count,) = self.database.execute("SELECT count(*) FROM updates WHERE name = ?", (name,)).fetchone()
        if count * max(len(rows) / 100, 1) >= MOST_UPDATES or stream.drift.adaptations > adaptations:
            with contextlib.suppress(LongcastError):  # on a full disk the journal still holds the rows
                self.put(name, stream)

    def delete(self, name: str) -> None:
        self._point(name, None)
        super().delete(name)

    def close(self) -> None:
        """Save each stream's scores too, which the journal does not hold."""
        for name, stream in self.open.items():
            self.put(name, stream)
        self.database.close()

    def _point(self, name: str, file: str | None) -> None:
        with self.database:
            old = self.database.execute("DELETE FROM streams WHERE name = ? RETURNING file", (name,)).fetchall()
            self.database.execute("DELETE FROM updates WHERE name = ?", (name,))
            if file:
                self.database.execute("INSERT INTO streams VALUES (?, ?)", (name, file))
        for (stale,) in old:
            (self.folder / stale).unlink(missing_ok=True)
