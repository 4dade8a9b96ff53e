"""Columns of text cells, the form that every file takes before its numbers and times are read."""

import datetime as dt
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from longcast.errors import LongcastError

Cells: TypeAlias = Any  # an Arrow array of strings, chunked or not; an empty cell is null
Mask: TypeAlias = npt.NDArray[np.bool_]

MISSING = (
    *("", "na", "n/a", "n.a.", "n.a", "n/d", "n.d.", "k.a.", "nan", "nat", "<na>", "null", "(null)", "none", "nil"),
    *(
        "missing",
        "***",
        "****",
        "(blank)",
        r"\n",
        "-",
        "--",
        "---",
        "\u2013",
        "\u2014",
        "\u2014\u2014",
        ".",
        "..",
        "...",
        ":",
        "?",
    ),
    *("#n/a", "#na", "#nv", "#div/0!", "#value!", "#wert!", "#ref!", "#num!", "#name?", "#null!", "无", "空", "缺失"),
)
# Text that a spreadsheet would run. In CSV it is written behind an apostrophe, which reading takes off again.
FORMULA = r"'*\s*(?:[=@]|[-+][\d.]*[^\d.])"


class AmbiguousError(LongcastError):
    """Two readings fit, and only a setting can choose."""


def cell_error(name: object, cells: Cells, bad: Mask, problem: str) -> LongcastError:
    """Name the first bad cell of a column."""
    row = int(bad.argmax())
    value = cells[row].as_py()
    shown = "an empty cell" if value is None else repr(str(value)[:60])
    others = f" (and {bad.sum() - 1:,} more)" if bad.sum() > 1 else ""
    return LongcastError(f"Column {name!r} has {shown} in data row {row + 1:,}{others}, {problem}")


def spell(value: object) -> str | None:
    """A typed value as text that can be read in only one way."""
    if isinstance(value, str):
        return value or None
    if pd.isna(value) is True:
        return None
    if isinstance(value, dt.timedelta):  # how a workbook holds a clock of 24:00
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
        return str(int(value))
    text = str(value)
    return text + "0" if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text  # 1.234 could be a thousand


def as_cells(values: Iterable[object]) -> Cells:
    if isinstance(values, pd.Series) and pd.api.types.infer_dtype(values) == "string":
        return pa.array(values, from_pandas=True).cast(pa.large_string())
    return pa.array([spell(value) for value in values], pa.string())


def as_grid(rows: Sequence[Sequence[object]]) -> pa.Table:
    """Rows of any lengths as a table whose columns are named by position."""
    return pa.table({str(place): as_cells(column) for place, column in enumerate(zip_longest(*rows))})


def flags(condition: Cells) -> Mask:
    return np.array(condition.fill_null(False), dtype=bool)


def matches(cells: Cells, pattern: str) -> Mask:
    return flags(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def is_blank(cells: Cells) -> Mask:
    return ~flags(pc.not_equal(pc.utf8_trim_whitespace(cells), ""))


def blank_out(cells: Cells, spellings: Iterable[str]) -> Cells:
    found = flags(pc.is_in(cells, pa.array(list(spellings), cells.type)))
    # Not if_else, which garbles a slice of text in Arrow 16.
    return cells.take(pa.array(np.arange(len(cells)), mask=found)) if found.any() else cells


def take_rows(cells: Cells, rows: np.ndarray) -> Cells:
    """Some rows, in order. Arrow's own `take` would first copy every chunk into one."""
    chosen = np.zeros(len(cells), bool)
    chosen[rows] = True
    return cells.filter(chosen)


def distinct(cells: Cells) -> tuple[Cells, npt.NDArray[np.int32]]:
    """The different cells in order of appearance, and where each row's cell is among them."""
    values = pc.unique(cells)
    return values, np.asarray(pc.index_in(cells, values))


def plain(cells: Cells) -> Cells:
    """Cells as the patterns expect them: lower case, ordinary digits and spaces, and null for "missing"."""
    cells = _where_not_ascii(cells, lambda text: unicodedata.normalize("NFKC", text).replace("\u2212", "-"))
    return blank_out(pc.utf8_trim_whitespace(pc.utf8_lower(cells)), MISSING)  # ascii_lower garbles some slices


def counts_rows(cells: Cells) -> bool:
    """Whether this is the index that pandas and R save with a table."""
    numbers = cast(cells, pa.int64())
    return numbers is not None and numbers[0].as_py() in (0, 1) and bool((np.diff(np.asarray(numbers)) == 1).all())


def tidy(cells: Cells, defused: bool = True) -> Cells:
    """Text without the differences that nobody sees, which would split one id in two."""
    values = pc.unique(cells)
    tidied = _where_not_ascii(values, lambda text: unicodedata.normalize("NFC", text))
    tidied = pc.utf8_trim_whitespace(pc.utf8_trim(tidied, "\0\ufeff\u200b"))
    if defused and matches(tidied, "(?s)['=].*").any():  # ="007" is how some programs keep an id's zeros in a CSV
        tidied = pc.replace_substring_regex(tidied, '^="([^"]*)"$', r"\1")
        tidied = pc.replace_substring_regex(tidied, f"^'({FORMULA})", r"\1")
    tidied = blank_out(tidied, [""])
    return cells if tidied.equals(values) else tidied.take(pc.index_in(cells, values))


def _where_not_ascii(cells: Cells, change: Callable[[str], str]) -> Cells:
    if pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        return cells
    return pa.array([text and change(text) for text in cells.to_pylist()], cells.type)


def cast(cells: Cells, kind: pa.DataType) -> Cells | None:
    """The cells as `kind` if all are in Arrow's own spelling, which is by far the fastest way to read them."""
    try:
        if len(cells) > 1000:
            cells[:20].cast(kind)  # a failing cast is slow, so fail on a few cells where possible
        return cells.cast(kind)
    except pa.ArrowInvalid:
        return None
