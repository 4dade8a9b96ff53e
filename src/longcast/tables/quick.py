"""A large, clean CSV at Arrow's own speed.

The first and last lines are read with full care. If they hold no surprise, Arrow converts the rest as it parses.
Wherever the whole turns out unlike that sample, the answer is None and the careful reader starts over.
"""

from pathlib import Path

import pandas as pd
import pyarrow as pa

from longcast.errors import LongcastError
from longcast.tables.cells import Cells, blank_out, cast
from longcast.tables.columns import USUAL_MISSING, decimal_mark, typed_frame
from longcast.tables.delimited import read_delimited
from longcast.tables.layout import find_table
from longcast.tables.reading import Reading

LARGE_BYTES = 2**23
_END_BYTES = 2**14


def read_clean(path: Path, reading: Reading, notes: list[str]) -> pd.DataFrame | None:
    if not path.is_file() or path.stat().st_size < LARGE_BYTES or reading.encoding not in (None, "utf-8"):
        return None
    with path.open("rb") as file:
        head = file.read(_END_BYTES) + file.readline(LARGE_BYTES) + file.readline(LARGE_BYTES)
        file.seek(-_END_BYTES, 2)
        sample = head + file.read().partition(b"\n")[2]
    try:
        return _read_like(sample, path, reading, notes)
    except (LongcastError, pa.ArrowInvalid):
        return None


def _read_like(sample: bytes, path: Path, reading: Reading, notes: list[str]) -> pd.DataFrame | None:
    from pyarrow import csv

    text = read_delimited(sample, "utf-8")
    layout = find_table(text.grid)
    rows = len(next(iter(layout.columns.values())))
    if text.lengths is not None or layout.left_out or (rows + 1, len(layout.columns)) != text.grid.shape:
        return None
    mark = decimal_mark(layout.columns, reading, text.separator)
    expected = typed_frame(layout.columns, reading, mark)
    types = {name: _arrow_type(cells, expected[name], mark) for name, cells in layout.columns.items()}
    with pa.OSFile(str(path)) as file:
        table = csv.read_csv(
            file,
            csv.ReadOptions(column_names=list(types), skip_rows=1, block_size=max(2**20, 2000 * len(types))),
            csv.ParseOptions(delimiter=text.separator),
            csv.ConvertOptions(column_types=types, null_values=USUAL_MISSING),
        )
    frame = typed_frame(dict(zip(types, table.columns, strict=True)), reading, mark, is_csv=True)
    # A subtotal or an empty row lacks its time or its first cell.
    if frame.iloc[:, 0].hasnans or any(frame[name].hasnans for name in types if frame[name].dtype.kind == "M"):
        return None
    alike = (frame[name].dtype.kind in expected[name].dtype.kind.replace("i", "if") for name in types)
    # A line break within text may be a stray quote that swallowed rows.
    texts = (table[name] for name in types if expected[name].dtype.kind == "O")
    if not all(alike) or any(map(_has_line_break, texts)):
        return None
    notes += text.notes(mark)
    return frame


def _arrow_type(cells: Cells, expected: pd.Series, mark: str | None) -> pa.DataType:
    """Whole numbers stay text for now: an id with leading zeros may turn up anywhere."""
    kinds = {"datetime64[us]": pa.timestamp("us"), "datetime64[us, UTC]": pa.timestamp("us", "UTC")}
    kind = (kinds | {"float64": pa.float64() if mark == "." else None}).get(str(expected.dtype))
    fits = kind and expected.notna().any() and cast(blank_out(cells, USUAL_MISSING), kind) is not None
    return kind if fits else pa.string()


def _has_line_break(cells: Cells) -> bool:
    return any(b"\n" in chunk.buffers()[2].to_pybytes() for chunk in cells.chunks if len(chunk))
