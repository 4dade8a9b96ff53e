"""Delimited text as a grid of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from longcast.disk.text import as_utf8
from longcast.errors import LongcastError
from longcast.tables.cells import as_cells, as_grid, matches, plain
from longcast.tables.dates import looks_like_time
from longcast.tables.header import Fields
from longcast.tables.limits import check_shape
from longcast.tables.numbers import NUMBER

SEPARATORS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars", " ": "spaces"}
_STAMP = rb"(?<!\S)(\d+[-./]\d+[-./]\d+ \d\d?:\d\d\S*)"
_HEAD_BYTES = 2**20
_BATCH_ROWS = 50_000


@dataclass(frozen=True)
class Delimited:
    grid: pa.Table
    encoding: str
    separator: str
    fields: Fields | None  # where rows may differ in length


def text_notes(encoding: str, separator: str, decimal_mark: str | None) -> list[str]:
    return [encoding, f"separated by {SEPARATORS[separator]}"] + ["decimal commas"] * (decimal_mark == ",")


def read_delimited(data: bytes, encoding: str | None) -> Delimited:
    data, encoding = as_utf8(data, encoding)
    head = data[:_HEAD_BYTES].decode(errors="ignore")
    lines = list(islice(io.StringIO(head, newline=""), 300))
    try:
        separator = _separator(lines)
        if separator != " " and f'{separator} "' not in head and (grid := _even_rows(data, lines, separator)):
            return Delimited(grid, encoding, separator, None)
    except csv.Error as error:
        raise LongcastError(f"Its first lines are not a table: {error}. Look for a quote that is not closed.") from None
    if separator == " " and _names_whole_stamps(lines):
        data = re.sub(_STAMP, rb'"\1"', data)
    grid, lengths = _any_rows(data, separator)
    ends = np.array([len(line.rstrip()) for line in data.splitlines()] if separator == " " else [])
    return Delimited(grid, encoding, separator, Fields(lengths, separator, ends if len(ends) == len(grid) else None))


def _names_whole_stamps(lines: list[str]) -> bool:
    """Whether a date and its clock are one column, since no line has a name for each of them."""
    stamped = Counter(len(line.split()) for line in lines if re.search(_STAMP, line.encode()))
    named = {len(line.split()) for line in lines if not re.search(_STAMP, line.encode())} - {0}
    return bool(stamped and named) and stamped.most_common(1)[0][0] not in named


def _split(lines: Iterator[str] | list[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    spaced = (line.replace("\t", " ").strip().removeprefix("# ") for line in lines) if separator == " " else lines
    return csv.reader(spaced, delimiter=separator, skipinitialspace=True, strict=strict)


def _separator(lines: list[str]) -> str:
    """The separator that leaves the most numbers and times whole. Counting fields alone falls for decimal commas."""

    def merit(separator: str) -> tuple[bool, int, int]:
        rows = [row for row in _split([line[:2000] for line in lines], separator) if row]
        width, count = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
        cells = as_cells(chain.from_iterable(row[:20] for row in rows if len(row) > 1))
        typed = int((matches(plain(cells), NUMBER) | looks_like_time(cells)).sum())
        if separator == " ":  # a last resort, since times and names hold spaces too
            return False, typed if width > 1 and count >= 0.4 * len(rows) else -1, 0
        return typed > len(rows) / 10, typed, count if width > 1 else 0

    found = [separator for separator in SEPARATORS if separator == "," or separator in "".join(lines)]
    if found == [",", " "] and all("," in line for line in lines):
        return ","
    return max(found, key=merit) if len(found) > 1 else ","


def _even_rows(data: bytes, lines: list[str], separator: str) -> pa.Table | None:
    """Arrow's fast reader, for a file with one row to a line and the same number of fields in each."""
    from pyarrow import csv as arrow

    width = len(next(_split(lines, separator), []))
    check_shape(1, width)
    names = [str(place) for place in range(max(width, 1))]
    try:
        grid = arrow.read_csv(
            pa.BufferReader(data),
            arrow.ReadOptions(column_names=names, block_size=max(2**20, 2000 * width)),
            arrow.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            arrow.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
            ),
        )
    except pa.ArrowInvalid:
        return None
    # Arrow lets a stray quote swallow the rows that follow it.
    return None if b'"' in data and len(grid) != data.count(b"\n") + (not data.endswith(b"\n")) else grid


def _any_rows(data: bytes, separator: str) -> tuple[pa.Table, np.ndarray]:
    rows = _split(io.TextIOWrapper(io.BytesIO(data), "utf-8", newline=""), separator, strict=True)
    grids, lengths, width = [pa.table({})], [], 0
    try:
        while True:
            batch = []
            for row in islice(rows, _BATCH_ROWS):
                batch.append(row or [""])
                lengths.append(len(row))
            if not batch:
                return pa.concat_tables(grids, promote_options="default"), np.array(lengths)
            width = max(width, *lengths[-len(batch) :])
            check_shape(len(lengths), width, max(len(data) * 10, 10**7))  # padding must not dwarf the file
            grids.append(as_grid(batch))
    except csv.Error:
        raise LongcastError(f"Row {len(lengths) + 1:,} has a quote that is not closed properly. Correct it.") from None
