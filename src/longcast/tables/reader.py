"""A file as a frame: bytes, then a grid of cells, then the table within it, then numbers and times."""

import json
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from longcast.disk.datasets import PARQUET, is_parquet
from longcast.disk.files import PathLike
from longcast.disk.packing import DAMAGE, load
from longcast.disk.text import CODE_PAGES, guess_note
from longcast.errors import LongcastError, suggestion
from longcast.tables.across import as_long
from longcast.tables.axis import dated, settle_times
from longcast.tables.cells import as_cells
from longcast.tables.columns import decimal_mark, typed_frame
from longcast.tables.delimited import read_delimited, text_notes
from longcast.tables.layout import find_table
from longcast.tables.limits import check_shape
from longcast.tables.pandas_frames import without_missing_codes
from longcast.tables.parquet import read_parquet
from longcast.tables.quick import read_clean
from longcast.tables.reading import Reading
from longcast.tables.workbook import WORKBOOKS, read_sheet

log = logging.getLogger("longcast")
DOUBT = "longcast doubt"  # in a frame's attrs: why the names of its columns may be wrong


def read(source: PathLike, **reading: Any) -> pd.DataFrame:
    """Read a CSV, TSV, xlsx, xls, JSON or Parquet file, a Parquet folder, or "-" for standard input.

    Numbers and times come back as such, in the file's row order. The settings are those of `Reading`: `sheet`,
    `encoding`, `timezone`, `dayfirst`, `decimal` and `missing`. How the file was read, and any rows left out, go to
    the "longcast" logger at level INFO.
    """
    settings = Reading(**reading)
    if not isinstance(source, str | os.PathLike):
        raise LongcastError(f"read takes a path or '-', not {type(source).__name__}.")
    label = "standard input" if source == "-" else os.fspath(source)
    notes: list[str] = []
    left_out: list[str] = []
    with naming(label):
        frame = _read_source(None if source == "-" else _local_path(label), settings, notes, left_out)
        frame = as_long(frame, settings, notes, left_out)
        kept = frame.attrs
        frame = settle_times(without_missing_codes(frame, settings), settings, notes, left_out)
    lines = [
        f"Read {label}: {_summary(frame)} ({', '.join(notes)}).",
        *[f"Left out {'; '.join(left_out)}."] * bool(left_out),
    ]
    for line in lines:
        log.info("%s", line)
    # For reports, which are sent on: the file's name, and not the folders above it.
    frame.attrs = kept | {"longcast": " ".join(lines).replace(label, Path(label).name, 1)}
    if guessed := {*notes} & {*CODE_PAGES} - {settings.encoding}:
        frame.attrs[DOUBT] = guess_note(*guessed)
    return frame


@contextmanager
def naming(label: str) -> Iterator[None]:
    """Around the reading of a file, so that whatever goes wrong names it."""
    try:
        yield
    except LongcastError as error:
        raise LongcastError(f"Cannot read {label}. {error}") from None
    except DAMAGE as error:
        cause = getattr(error, "strerror", None) or f"It is damaged or cut short ({str(error).strip()[:200]})"
        raise LongcastError(f"Cannot read {label}. {cause}.") from error


def _summary(frame: pd.DataFrame) -> str:
    """The span is there so that a wrong century or order of day and month is seen at once."""
    times = [frame[name].array for name in dated(frame)[:1]]
    span = "".join(f", from {each.min()!s:.10} to {each.max()!s:.10}" for each in times)
    return f"{len(frame):,} rows, {frame.shape[1]:,} columns{span}"


def _local_path(name: str) -> Path:
    if re.match(r"[A-Za-z][\w+]+://", name):
        raise LongcastError("Only local files are read. Download it first.")
    path = Path(name).expanduser()
    if not path.exists():
        siblings = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
        hint = suggestion(path.name, siblings)
        raise LongcastError(f"There is no such file. {hint if hint.startswith('Did') else 'Check the path.'}")
    return path


def _read_source(path: Path | None, reading: Reading, notes: list[str], left_out: list[str]) -> pd.DataFrame:
    parquet = path if path is not None and is_parquet(path) else None
    if path is not None and not parquet and (frame := read_clean(path, reading, notes)) is not None:
        return frame
    data = parquet or load(path)
    if reading.sheet is not None and not (isinstance(data, bytes) and data.startswith(WORKBOOKS)):
        notes.append("no sheets")  # the setting may be meant for another file of the same command
    if isinstance(data, Path) or data.startswith(PARQUET):
        notes.append("Parquet")
        return read_parquet(data, reading)
    if re.match(rb"(\xef\xbb\xbf)?\s*\[\s*\{", data):
        notes.append("JSON")
        return typed_frame(_records(data), reading, ".")
    if re.match(rb"(?i)(\xef\xbb\xbf)?\s*(<(\?xml|!doctype|html|table)|%PDF|\{\s*\")", data):
        raise LongcastError("It is a web page, XML, PDF or nested JSON, not a table. Save the table as CSV or xlsx.")
    if is_workbook := data.startswith(WORKBOOKS):
        grid, which = read_sheet(data, reading.sheet)
        layout = find_table(grid)
        mark = decimal_mark(layout.columns, reading, None)
        notes.append(which)
    else:
        text = read_delimited(data, reading.encoding)
        layout = find_table(text.grid, text.fields)
        mark = decimal_mark(layout.columns, reading, text.separator)
        notes += text_notes(text.encoding, text.separator, mark)
    del data  # as large as the cells, and no longer needed
    left_out += layout.left_out
    return typed_frame(layout.columns, reading, mark, is_csv=not is_workbook)


def _records(data: bytes) -> dict[str, pa.ChunkedArray]:
    records = json.loads(data)
    if not all(isinstance(record, dict) for record in records):
        raise LongcastError("JSON must be a list of objects, one for each row.")
    names = dict.fromkeys(name for record in records for name in record)
    check_shape(len(records), len(names), max(len(data) * 10, 10**7))
    return {name: pa.chunked_array([as_cells(record.get(name) for record in records)]) for name in names}
