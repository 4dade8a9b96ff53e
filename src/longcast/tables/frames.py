"""Any table as a pandas frame."""

import os
from typing import Any, TypeAlias

import pandas as pd

from longcast.errors import LongcastError, suggestion
from longcast.tables.reader import read
from longcast.tables.reading import Reading

Table: TypeAlias = Any


def as_frame(table: Table, reading: Reading) -> pd.DataFrame:
    if isinstance(table, str | os.PathLike):
        return read(table, **dict(reading))
    if hasattr(table, "collect") and not isinstance(table, pd.DataFrame | pd.Series):
        table = table.collect()
    if isinstance(table, pd.Series):
        table = table.to_frame(table.name or "value")
    if not isinstance(table, pd.DataFrame):
        if not hasattr(table, "to_pandas"):
            raise LongcastError(f"Expected a table or a path, not {type(table).__name__}.")
        table = table.to_pandas()
    if isinstance(table.index, pd.DatetimeIndex | pd.PeriodIndex):
        return table.rename_axis(table.index.name or "time").reset_index()
    return table.reset_index() if any(table.index.names) else table


def find_column(frame: pd.DataFrame, name: str) -> str:
    if name in frame.columns:
        return name
    alike = [column for column in frame.columns if column.strip().casefold() == str(name).strip().casefold()]
    if len(alike) == 1:
        return alike[0]
    raise LongcastError(f"The table has no column {name!r}. {suggestion(name, frame.columns)}")
