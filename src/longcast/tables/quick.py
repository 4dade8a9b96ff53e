"""A clean CSV at Arrow's own speed: one row of names, then rows of data, and nothing else.

At any sign of something more, the answer is None and the careful reader starts over.
"""

import csv
import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from longcast.errors import LongcastError
from longcast.tables import limits
from longcast.tables.across import time_headings
from longcast.tables.cells import blank_out
from longcast.tables.columns import USUAL_MISSING, decimal_mark, typed_frame
from longcast.tables.conventions import names_a_time, names_an_id
from longcast.tables.delimited import text_notes
from longcast.tables.numbers import EITHER
from longcast.tables.reading import Reading

_HEAD_BYTES, _LONGEST_LINE, _ONE_THREAD_BYTES = 2**10, 2**23, 2**20
_LABEL_COLUMNS = 5  # among these, whole numbers may be ids, with a leading zero in any row
_TEXT, _NUMBERS = pa.string(), (pa.int64(), pa.float64(), pa.null())
_STAMP = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?(Z)?)?)?")
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,14})(\.\d+)?")
_LETTERED = re.compile(r"[^\d#\s][^\r\n]*(?<!\s)")


def read_clean(path: Path, reading: Reading, notes: list[str]) -> pd.DataFrame | None:
    if not path.is_file() or reading.encoding not in (None, "utf-8"):
        return None
    with path.open("rb") as file:
        head = file.readline(_LONGEST_LINE) + file.read(_HEAD_BYTES) + file.readline(_LONGEST_LINE)
    try:
        return _read_like(head.decode("utf-8-sig"), path, reading, notes)
    except (LongcastError, pa.ArrowInvalid, UnicodeError, csv.Error):
        return None


def _read_like(head: str, path: Path, reading: Reading, notes: list[str]) -> pd.DataFrame | None:
    lines = head.split("\n")
    separator = max(",\t;|", key=lines[0].count)
    names, *rows = csv.reader(lines, delimiter=separator, strict=True)
    if not (rows and _is_header(names, rows[0])) or f'{separator} "' in head:
        return None
    mark = reading.decimal or _plain_mark([cell for row in rows for cell in row], separator)
    types = {name: _type(at, name, rows, mark) for at, name in enumerate(names)}
    if (columns := _parse(path, separator, types)) is None:
        return None
    mark = mark or decimal_mark({name: columns[name] for name in names if types[name] == pa.string()}, reading, None)
    frame = typed_frame(columns, reading, mark, is_csv=True)
    key = next((name for name in names if pa.types.is_timestamp(columns[name].type)), "")  # the commonest case
    if columns[names[0]].null_count or not (
        (_LETTERED.fullmatch(key) and not columns[key].null_count) or _is_all_data(frame, rows[0])
    ):
        return None
    notes += text_notes("utf-8", separator, mark)
    return frame


def _is_all_data(frame: pd.DataFrame, first: list[str]) -> bool:
    """A title, a total or an empty row would spoil the key: the first column of times, else of numbers."""
    kinds = {name: dtype.kind for name, dtype in frame.dtypes.items()}
    keys = [name for name, kind in kinds.items() if kind == "M"]
    if not keys and (headings := list(time_headings(tuple(kinds))[1])):
        return all(kinds[name] in "if" for name in headings) and bool(frame[-1:][headings].notna().any(axis=None))
    keys = keys or [name for name, cell in zip(kinds, first, strict=True) if cell[:1].isdigit()]
    return kinds[keys[0]] in "Mif" and bool(_LETTERED.fullmatch(keys[0])) and not frame[keys[0]].array.isna().any()


def _is_header(names: list[str], first: list[str]) -> bool:
    distinct = 1 < len(set(names)) == len(names) == len(first) <= limits.COLUMNS
    tidy = all(name and name == name.strip() and name.isprintable() for name in names)
    return distinct and tidy and bool(_LETTERED.fullmatch(names[0])) and any(cell[:1].isdigit() for cell in first)


def _plain_mark(cells: list[str], separator: str) -> str | None:
    """A point where these cells leave no doubt of it. Otherwise more of them must be looked at."""
    if re.search(r"\d,\d|\d\.\d+\.\d{3}(?!\d)", " ".join(cells)):
        return None
    proofs = (cell for cell in cells if "." in cell and _NUMBER.fullmatch(cell))
    return "." if separator == "," or any(not re.fullmatch(EITHER, cell.lstrip("-")) for cell in proofs) else None


def _type(place: int, name: str, rows: list[list[str]], mark: str | None) -> pa.DataType | None:
    """What Arrow may convert a column to as it parses. None leaves it to choose between whole numbers and others."""
    if stamp := _STAMP.fullmatch(rows[0][place]):
        return pa.string() if names_an_id(name) else pa.timestamp("us", stamp[1] and "UTC")
    numbers = [_NUMBER.fullmatch(row[place]) for row in rows[:5] if place < len(row) and row[place]]
    if mark != "." or not all(numbers) or names_an_id(name) or names_a_time(name):
        return pa.string()
    if any(number and number[1] for number in numbers):
        return pa.float64()
    return pa.string() if place < _LABEL_COLUMNS else None


def _parse(path: Path, separator: str, types: dict[str, pa.DataType | None]) -> dict[str, pa.ChunkedArray] | None:
    from pyarrow import csv as arrow

    with pa.OSFile(str(path)) as file:
        blocks = {"block_size": max(2**20, 8000 * len(types)), "use_threads": file.size() > _ONE_THREAD_BYTES}
        stated = {name: kind for name, kind in types.items() if kind}
        table = arrow.read_csv(
            file,
            arrow.ReadOptions(column_names=list(types), skip_rows=1, **blocks),
            arrow.ParseOptions(delimiter=separator),
            arrow.ConvertOptions(column_types=stated, null_values=USUAL_MISSING),
        )
    columns = dict(zip(types, table.columns, strict=True))
    for name, cells in columns.items():
        if cells.type == _TEXT:
            if any(b"\n" in bytes(chunk.buffers()[2] or b"") for chunk in cells.chunks):  # a stray quote
                return None
            columns[name] = cells if pc.min(pc.binary_length(cells)).as_py() else blank_out(cells, [""])
        elif name not in stated and cells.type not in _NUMBERS:
            return None
        elif cells.type == pa.null():
            columns[name] = cells.cast(pa.float64())
    return columns
