"""Opening a state folder, whatever has happened to it. All that can be read is used, and all that cannot is named.

The journal counts each stream's updates and keeps a checksum of each, and every stream's file is named after it. So
the files and the journal bear witness for each other.
"""

import json
import shutil
import sqlite3
import uuid
import warnings
import zlib
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from longcast.disk.files import replacing
from longcast.errors import LongcastError
from longcast.online.stream import Stream
from longcast.serve.bodies import table

JOURNAL, VERSION, LONGEST_NAME = "journal.sqlite", 2, 100
OUT_OF_REACH = ("SQLITE_BUSY", "SQLITE_CANTOPEN", "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY")  # and not damaged
SCHEMA = f"""
    CREATE TABLE streams (name TEXT PRIMARY KEY, file TEXT NOT NULL, updates INTEGER NOT NULL);
    CREATE TABLE updates (number INTEGER PRIMARY KEY, name TEXT NOT NULL, rows TEXT NOT NULL, key TEXT, sum INTEGER);
    CREATE INDEX by_name ON updates (name);
    CREATE TABLE spare (file TEXT NOT NULL);
    CREATE TABLE losses (name TEXT PRIMARY KEY, message TEXT NOT NULL);
    PRAGMA user_version = {VERSION};
"""


class Update(NamedTuple):
    name: str
    rows: str  # JSON
    key: str | None = None

    @property
    def checksum(self) -> int:
        return zlib.crc32(self.rows.encode(), zlib.crc32(json.dumps([self.name, self.key]).encode()))

    def insert(self, database: sqlite3.Connection) -> None:
        database.execute("INSERT INTO updates (name, rows, key, sum) VALUES (?, ?, ?, ?)", (*self, self.checksum))


@dataclass
class Contents:
    """Of a journal, as far as it could be read."""

    version: int = 0
    is_sound: bool = True
    files: dict[str, str] = field(default_factory=dict)  # by the stream's name
    counts: dict[str, int] = field(default_factory=dict)  # of the updates that it should have
    updates: dict[str, list[Update]] = field(default_factory=dict)
    spare: set[str] = field(default_factory=set)
    losses: dict[str, str] = field(default_factory=dict)


def file_for(name: str) -> str:
    """A new one each time, so that the old file serves until the journal points to this one."""
    quoted = quote(name, safe="", errors="replace")
    return f"{uuid.uuid4().hex}{f'.{quoted}' * (len(quoted) <= LONGEST_NAME)}.stream"


def connect(path: Path) -> sqlite3.Connection:
    """For this process alone. There is no write-ahead log, since SQLite takes one that is cut short for a whole one."""
    database = sqlite3.connect(path, timeout=0, check_same_thread=False)
    try:
        database.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = FULL; BEGIN EXCLUSIVE; COMMIT;")
    except sqlite3.Error:
        database.close()
        raise
    return database


def recovered(folder: Path, device: str) -> tuple[dict[str, Stream], dict[str, str], dict[str, str]]:
    """By name: the streams that serve, why others cannot, and what any of them has lost."""
    journal = _read(folder / JOURNAL)
    as_read = dict(journal.files), dict(journal.counts)
    _adopt_strays(folder, journal)
    streams, set_aside = {}, {}
    for name, file in journal.files.items():
        updates = journal.updates.setdefault(name, [])
        try:
            streams[name] = Stream.load(folder / file, device=device)
        except LongcastError as error:
            cause = str(error).replace(str(folder / file), file).partition(". ")[0]
            set_aside[name] = (
                f"The stream {name!r} is set aside: {cause}. Restore the file and restart the server, or start the "
                "stream afresh with PUT."
            )
        else:
            updates[:] = [update for update in updates if _replayed(streams[name], update)]
        if (lost := journal.counts.get(name, 0) - len(updates)) > 0:
            journal.losses[name] = _loss(name, f"{lost:,} of its latest {journal.counts[name]:,} updates are lost")
    if not journal.is_sound:
        journal.losses[JOURNAL] = f"{JOURNAL} was damaged. Check that all your streams are here; then DELETE /losses."
    as_found = journal.files, {name: len(journal.updates[name]) for name in journal.files}
    if journal.version != VERSION or not journal.is_sound or as_found != as_read:
        _rewrite(folder, journal)
    return streams, set_aside, journal.losses


def _read(path: Path) -> Contents:
    journal = Contents()
    if not path.exists():
        return journal
    try:
        with closing(connect(path)) as database:
            _read_tables(database, journal)
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        if getattr(error, "sqlite_errorname", "").startswith(OUT_OF_REACH):
            raise
        journal.is_sound = False
    return journal


def _read_tables(database: sqlite3.Connection, journal: Contents) -> None:
    def rows(query: str, *given: str) -> list[Any]:
        found = []
        try:
            for row in database.execute(query, given):
                found.append(row)
        except sqlite3.DatabaseError:
            journal.is_sound = False
        return found

    (journal.version,) = database.execute("PRAGMA user_version").fetchone()
    if journal.version > VERSION:
        raise LongcastError("The state folder was written by a newer longcast. Upgrade this one.")
    if rows("PRAGMA integrity_check(1)") != [("ok",)] or not journal.version:
        journal.is_sound = False
    for name, file, *count in rows("SELECT * FROM streams"):  # version 1 has neither counts nor checksums
        journal.files[name], journal.updates[name] = file, []
        for _, _, text, *more in rows("SELECT * FROM updates WHERE name = ? ORDER BY number", name):
            update = Update(name, str(text), *more[:1])
            journal.updates[name] += [update] * (more[1:] in ([], [update.checksum]))
        journal.counts[name] = count[0] if count else len(journal.updates[name])
    if journal.version > 1:
        journal.spare = {file for (file,) in rows("SELECT file FROM spare")}
        journal.losses = dict(rows("SELECT name, message FROM losses"))


def _adopt_strays(folder: Path, journal: Contents) -> None:
    """A stream's file that the journal does not list has outlived the journal that did."""
    listed = {*journal.files.values(), *journal.spare}
    strays = [path for path in folder.glob("[!.]*.stream") if path.name not in listed]
    for path in sorted(strays, key=lambda path: path.stat().st_mtime, reverse=True):
        name = unquote(path.stem.partition(".")[2]) or path.name
        if name in journal.files and (folder / journal.files[name]).exists():
            name = path.name
        journal.files[name], journal.updates[name], journal.counts[name] = path.name, [], 0
        journal.losses[name] = _loss(name, "the journal no longer listed it, so all since its file was saved is lost")


def _replayed(stream: Stream, update: Update) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            stream.update(table(json.loads(update.rows)), confirm=True, key=update.key)
    except ValueError:
        return False
    return True


def _loss(name: str, what: str) -> str:
    return f"The stream {name!r} may lack rows: {what}. Send those rows again; then DELETE /losses."


def _rewrite(folder: Path, journal: Contents) -> None:
    """A sound journal takes the old one's place in one step. A damaged one is kept beside it."""
    path = folder / JOURNAL
    with replacing(path) as draft:
        with closing(sqlite3.connect(draft)) as database, database:
            database.executescript(f"PRAGMA journal_mode = OFF; {SCHEMA}")
            for name, file in journal.files.items():
                database.execute("INSERT INTO streams VALUES (?, ?, ?)", (name, file, len(journal.updates[name])))
                for update in journal.updates[name]:
                    update.insert(database)
            database.executemany("INSERT INTO spare VALUES (?)", [(file,) for file in journal.spare])
            database.executemany("INSERT INTO losses VALUES (?, ?)", journal.losses.items())
        if not journal.is_sound:
            shutil.copyfile(path, folder / f"damaged-{JOURNAL}")
        for beside in folder.glob(f"{JOURNAL}-*"):  # SQLite would apply them to the new one
            beside.unlink()
