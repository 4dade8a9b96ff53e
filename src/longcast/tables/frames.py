"""Whatever a user calls a table, as a pandas frame."""

import os
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import pandas as pd
import pyarrow as pa

from longcast.disk.files import PathLike
from longcast.errors import LongcastError, listing, suggestion
from longcast.tables.across import as_long
from longcast.tables.pandas_frames import from_arrow, with_plain_columns, without_missing_codes
from longcast.tables.reader import DOUBT, read
from longcast.tables.reading import Reading


class _Polars(Protocol):
    """A polars DataFrame or LazyFrame, named without importing polars."""

    def lazy(self) -> Any: ...


Row: TypeAlias = Mapping[str, Any]
Table: TypeAlias = pd.DataFrame | pd.Series | pa.Table | _Polars | PathLike | Row | Sequence[Row]


def as_frame(table: Table, reading: Reading) -> pd.DataFrame:
    """The table with its times and ids in columns. A plain pandas frame comes back as it is, so never change it."""
    if isinstance(table, pd.DataFrame):
        frame = table
    elif isinstance(table, str | os.PathLike):
        return read(table, **dict(reading))
    elif isinstance(table, pd.Series):
        frame = table.to_frame("value" if table.name is None else table.name)
    elif isinstance(table, pa.Table | pa.RecordBatch):
        frame = from_arrow(pa.table(table))
    elif type(table).__module__.startswith("polars.") and hasattr(table, "lazy"):
        wide = {name: str for name, kind in table.lazy().collect_schema().items() if str(kind).endswith("Int128")}
        frame = from_arrow(table.lazy().cast(wide).collect().to_arrow())  # Arrow has no such integers
    elif isinstance(table, Mapping):
        frame = _from_mapping(table)
    elif isinstance(table, Sequence) and all(isinstance(row, Mapping) for row in table):
        frame = pd.DataFrame(list(table))
    else:
        raise LongcastError(
            "Expected a pandas or polars frame, an Arrow table, rows as dicts or a path, "
            f"not {type(table).__name__}. Wrap it in pandas.DataFrame."
        )
    return without_missing_codes(as_long(with_plain_columns(frame), reading, [], []), reading)


def _from_mapping(cells: Row) -> pd.DataFrame:
    """One row; or columns, if any of its values is a list."""
    try:
        return pd.DataFrame(dict(cells) if any(map(pd.api.types.is_list_like, cells.values())) else [dict(cells)])
    except (ValueError, TypeError) as error:
        raise LongcastError(f"This dict makes no table: {error}. Give one row, or columns of equal length.") from None


def find_column(frame: pd.DataFrame, name: str) -> str:
    """The column that a user means: the exact name, or the only one that differs just in spaces and letter case."""
    if (name := str(name)) in frame.columns:
        return name
    alike = [column for column in frame.columns if folded(column) == folded(name)]
    if len(alike) == 1:
        return alike[0]
    hint = f"Choose from {listing(alike)}." if alike else suggestion(name, frame.columns)
    raise LongcastError(f"The table has no column {name!r}. {hint} {frame.attrs.get(DOUBT, '')}".strip())


def folded(name: str) -> str:
    """The same for texts that differ only in spaces, letter case or letter width."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
