"""Times."""

import pandas as pd

from longcast.tables.reading import Reading


def parse_times(column: pd.Series, reading: Reading) -> pd.Series:
    return column if column.dtype.kind in "Mi" else pd.to_datetime(column)


def time_columns(frame: pd.DataFrame) -> list[str]:
    names = {"time", "step", "t", "ds", "year", "date", "period"}
    return [name for name in frame if frame[name].dtype.kind == "M"] or [n for n in frame if n.lower() in names]
