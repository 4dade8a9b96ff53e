"""A frame as a file, in the format that its extension names."""

import codecs
import io
import json
import sys
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from longcast.disk.files import PathLike, check_writable, replacing
from longcast.disk.packing import PACKERS, opened
from longcast.errors import LongcastError
from longcast.tables.cells import spell
from longcast.tables.lines import lines

SHEET_ROWS, SHEET_COLUMNS = 1_048_575, 16_384
_SEPARATORS = {".csv": ",", ".txt": ",", ".tsv": "\t"}


def check_output(path: PathLike | None) -> None:
    """Refuse an unknown extension or a place that cannot be written, before any work is done."""
    if path is not None and str(path) != "-":
        check_writable(path)
        _format(Path(path))


def write(frame: pd.DataFrame, path: PathLike | None) -> None:
    """Write the frame without its index, replacing the file only once it is whole. None or "-" is CSV on stdout."""
    if path is None or str(path) == "-":
        sys.stdout.flush()
        # Bytes, so that the result is UTF-8 whatever the locale. A notebook's stdout takes only text.
        _write_delimited(frame, getattr(sys.stdout, "buffer", sys.stdout), ",")
        sys.stdout.flush()
        return
    check_output(path)
    kind, packing = _format(Path(path))
    with replacing(path) as draft, opened(draft, packing, Path(path).stem) as file:
        if kind in _SEPARATORS:
            if not packing and not _is_ascii(frame):  # without the mark, Excel takes UTF-8 for a code page
                file.write(codecs.BOM_UTF8)
            _write_delimited(frame, file, _SEPARATORS[kind])
        else:
            _WRITERS[kind](frame, file)


def write_parts(frames: Iterable[pd.DataFrame], path: PathLike | None) -> None:
    """As one table. Parquet takes them one at a time, so that the whole need not fit in memory."""
    if path is None or Path(path).suffix.lower() != ".parquet":
        write(pd.concat(frames, ignore_index=True), path)
    else:
        with replacing(path) as draft, draft.open("wb") as file:
            _write_parquet(frames, file)


def _write_parquet(frames: Iterable[pd.DataFrame], file: IO[bytes]) -> None:
    from pyarrow import parquet

    tables = (pa.Table.from_pandas(frame, preserve_index=False) for frame in frames)
    with parquet.ParquetWriter(file, (first := next(tables)).schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))


def _format(path: Path) -> tuple[str, str]:
    last, inner = path.suffix.lower(), Path(path.stem).suffix.lower()
    if last in _SEPARATORS or last in _WRITERS:
        return last, ""
    if (last in PACKERS or last == ".zip") and inner in _SEPARATORS:
        return inner, last
    if path.exists() and not path.is_file():  # a pipe or a device
        return ".csv", ""
    raise LongcastError(
        f"Cannot write {path}: its extension names no known format. "
        "Use .csv, .tsv, .parquet, .xlsx or .json; .csv and .tsv may end in .gz, .bz2, .xz, .zst or .zip."
    )


def _write_delimited(frame: pd.DataFrame, file: Any, separator: str) -> None:
    for block in lines(frame, separator):
        file.write(str(block, "utf-8") if isinstance(file, io.TextIOBase) else memoryview(block))


def _is_ascii(frame: pd.DataFrame) -> bool:
    texts = (frame[name].unique() for name, dtype in frame.dtypes.items() if dtype.kind == "O")
    return all(str(text).isascii() for text in chain(frame.columns, *texts))


def _write_workbook(frame: pd.DataFrame, file: IO[bytes]) -> None:
    import xlsxwriter

    if len(frame) > SHEET_ROWS or frame.shape[1] > SHEET_COLUMNS:
        raise LongcastError(
            f"A sheet holds {SHEET_ROWS:,} rows and {SHEET_COLUMNS:,} columns, and this table has {len(frame):,} and "
            f"{frame.shape[1]:,}. Write .csv or .parquet."
        )
    with xlsxwriter.Workbook(file, {"in_memory": True, "nan_inf_to_errors": True}) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        for place, (name, column) in enumerate(frame.items()):
            style = None
            if column.dtype.kind == "M" and column.dt.tz is None and not column.min().year < 1901:
                daily = not (column.dt.normalize() < column).any()
                style = book.add_format({"num_format": "yyyy-mm-dd" if daily else "yyyy-mm-dd hh:mm:ss"})
            sheet.set_column(place, place, max(len(str(name)) + 2, 25 if column.dtype.kind == "M" else 12))
            # A sheet has no zones and no dates before 1900, so such times are written as ISO text.
            values = _plain_values(column) if style is None else column.astype(object).where(column.notna(), None)
            for row, value in enumerate([str(name), *values]):
                # `write` would take =1+1 and {=A1} for formulas, and round a long id to 15 digits.
                if isinstance(value, str) or (isinstance(value, int) and abs(value) >= 10**15):
                    sheet.write_string(row, place, str(value))
                elif value is not None:
                    sheet.write(row, place, value, style)


def records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """The rows as JSON holds them."""
    names = [str(name) for name in frame.columns]
    rows = zip(*(_plain_values(column) for _, column in frame.items()), strict=True)
    return [dict(zip(names, row, strict=True)) for row in rows]


def _write_json(frame: pd.DataFrame, file: IO[bytes]) -> None:
    rows = (json.dumps(record, ensure_ascii=False) for record in records(frame))
    file.write(("[\n" + ",\n".join(rows) + "\n]\n").encode())


def _plain_values(column: pd.Series) -> list[Any]:
    """Numbers, text and None. Times are ISO text, with their offset if they have one."""

    def plain(value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, int | str) or (isinstance(value, float) and np.isfinite(value)):
            return value
        return value.isoformat() if isinstance(value, pd.Timestamp) else spell(value)

    if column.dtype == np.float32:  # so that 0.1 does not become 0.10000000149
        column = column.astype(str).astype(np.float64)
    return [plain(value) for value in column.tolist()]


_WRITERS: dict[str, Callable[[pd.DataFrame, IO[bytes]], None]] = {
    ".parquet": lambda frame, file: _write_parquet([frame], file),
    ".xlsx": _write_workbook,
    ".json": _write_json,
}
