"""Forecasts that were made elsewhere, such as an incumbent system's, placed on a backtest's windows."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from longcast.data.timeline import labels
from longcast.errors import LongcastError, listing
from longcast.evaluation.backtest import Backtest
from longcast.ingest.periods import last_ticks, on_clock
from longcast.tables import Reading, Table, as_frame, find_column, folded, parse_numbers, parse_times

KEYS = ["series", "tick", "target"]


def on_windows_of(backtest: Backtest, table: Table, name: str) -> Backtest:
    """A backtest of the table's forecasts, and NaN where it has none. Each window takes the latest by its cutoff."""
    try:
        offered = _offered(backtest, as_frame(table, Reading()))
    except LongcastError as error:
        raise LongcastError(f"In the forecasts of {name!r}: {error}") from None
    origin, lead, target = np.nonzero(~np.isnan(backtest.truth.actual))
    (series, step), timeline = backtest.origins.take(origin), backtest.panel.timeline
    wanted = pd.DataFrame(dict(zip(KEYS, (series, timeline.ticks(series, step + lead + 1), target), strict=True)))
    wanted = wanted.astype(np.int64).assign(cutoff=timeline.ticks(series, step), place=np.arange(len(origin)))
    found = pd.merge_asof(wanted.sort_values("cutoff"), offered.sort_values("cutoff"), on="cutoff", by=KEYS)

    levels = tuple(level for level in backtest.levels if level in offered)
    values = np.full((*backtest.median.shape, len(levels)), np.nan)
    values[origin, lead, target] = found.sort_values("place")[list(levels)].to_numpy()
    values[np.isnan(values).any(axis=-1)] = np.nan
    quantiles = tuple(level for level in backtest.quantiles if level in levels)
    naive = backtest.naive_values[..., [backtest.levels.index(level) for level in levels]]
    return replace(
        backtest,
        model=name,
        values=values,
        levels=levels,
        quantiles=quantiles,
        mean=None,
        margins=None,
        learnt_mean=False,
        naive_values=naive,
    )


def _offered(backtest: Backtest, frame: pd.DataFrame) -> pd.DataFrame:
    """`KEYS`, `cutoff` and a column for each level, for the rows of the backtest's own series and targets."""
    timeline, spelling = backtest.panel.timeline, {folded(column): column for column in frame.columns}
    ids = [find_column(frame, name) for name in timeline.keys]
    time = find_column(frame, str(timeline.like.name))

    def times(column: str) -> pd.Index:
        return on_clock(pd.Index(parse_times(frame[column], Reading()), name=column), timeline)

    ticks, off_calendar = timeline.grid.ticks(times(time))
    rows = pd.DataFrame({"series": timeline.labels().get_indexer(labels(frame[ids])), "tick": ticks})
    rows["cutoff"] = last_ticks(timeline.grid, times(spelling["cutoff"])) if "cutoff" in spelling else -(2**63) + 1
    if "target" in spelling and not pd.api.types.is_numeric_dtype(frame[spelling["target"]]):
        rows["target"] = pd.Index(backtest.targets).get_indexer(frame[spelling["target"]].astype(str))
    elif len(backtest.targets) == 1:
        rows["target"] = 0
    else:
        raise LongcastError(f"Add a column 'target' that says which of {listing(backtest.targets)} each row is for.")
    rows = rows.astype(np.int64)

    columns = {round(float(name[1:]), 6): own for name, own in spelling.items() if re.fullmatch(r"q0?\.\d+", name)}
    taken = {*ids, time, *columns.values(), spelling.get("cutoff"), spelling.get("actual")}
    columns[0.5] = spelling.get("forecast") or columns.get(0.5) or _only_number(frame, taken)
    for level, column in columns.items():
        rows[level] = parse_numbers(frame[column], Reading())
    on_grid = True if off_calendar is None else ~off_calendar
    rows = rows[(rows["series"] >= 0) & (rows["target"] >= 0) & rows[0.5].notna() & on_grid]
    if (again := rows.duplicated([*KEYS, "cutoff"])).any():
        raise LongcastError(
            f"Row {again.idxmax() + 1:,} is a second forecast for {frame[time].iloc[again.idxmax()]}. "
            "Add a column 'cutoff' that says when each was made."
        )
    return rows


def _only_number(frame: pd.DataFrame, taken: set[str | None]) -> str:
    numbers = [name for name in frame.columns if name not in taken and pd.api.types.is_numeric_dtype(frame[name])]
    if len(numbers) != 1:
        raise LongcastError(f"Name the column of forecasts 'forecast'. The table has {listing(frame.columns)}.")
    return numbers[0]
