"""A stream with `aggregate`: it holds the rows of its latest steps, and combines them anew as more arrive."""

from dataclasses import replace

import numpy as np
import pandas as pd

from longcast.data.timeline import label, labels, series_name, show_time
from longcast.errors import LongcastError
from longcast.ingest.aggregate import aggregated, step_labels
from longcast.ingest.encoding import Category
from longcast.ingest.roles import Roles
from longcast.ingest.rows import number_series
from longcast.ingest.source import Layout, Source
from longcast.ingest.totals import total_rows
from longcast.online.history import SERIES, History, joined_keys
from longcast.tables import Reading, find_column, folded, parse_numbers

MOST_ROWS, FEWEST_STEPS = 50_000, 8  # to hold; the steps come first
# Marks the last of a series' rows that were let go. Its step is settled, and a sum's zeros begin after it.
SETTLED = "\x1fsettled"


def combined(history: History, frame: pd.DataFrame, keep: int) -> tuple[History, Source | None]:
    """The history with these rows held, and all the steps that its rows now make. The frame's times are parsed."""
    rows, ticks, keys = _all_rows(history, frame)
    return _holding(history, rows, ticks, keys, keep), _steps(rows, ticks, keys, history)


def holding(history: History, frame: pd.DataFrame, keep: int) -> History:
    """A first history, with the latest of the rows that made it."""
    return _holding(history, *_all_rows(history, frame), keep)


def source_of_steps(frame: pd.DataFrame, layout: Layout) -> Source:
    """Of a frame that has been read, and has one row a step already."""
    source = Source(frame, layout.replace(aggregate=None))
    source.layout = layout if source.layout.grid == layout.grid else layout.replace(grid=source.layout.grid)
    return source


def _all_rows(history: History, frame: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray, pd.DataFrame]:
    """The held rows and the new in the order of time, the tick of each, and the ids of their series."""
    layout = history.schema.layout
    new, keys = _plain(frame[~total_rows(frame, layout.roles, layout.reading)], history)
    if history.rows is not None:
        new = _in_time(new, keys, history)
        keys = joined_keys(history.rows_keys, keys[~keys.index.isin(history.rows_keys.index)])
    rows = new if history.rows is None else pd.concat([_in_zone_of(new, history.rows, layout.roles), new])
    rows = rows.sort_values(str(layout.roles.time), kind="stable", ignore_index=True)
    return rows, _ticks(rows, history), keys


def _holding(history: History, rows: pd.DataFrame, ticks: np.ndarray, keys: pd.DataFrame, keep: int) -> History:
    layout, stride = history.schema.layout, history.grid.stride
    measured = ticks[rows[list(layout.roles.target)].notna().any(axis=1)]
    latest = int(measured.max() if len(measured) else ticks.min())
    affordable = ticks[-MOST_ROWS] + stride if len(ticks) > MOST_ROWS else ticks[0]
    old = ticks < min(max(latest - keep * stride, affordable), latest - FEWEST_STEPS * stride)
    last_old = rows[old].drop_duplicates(SERIES, keep="last").assign(**{SETTLED: True})
    held = pd.concat([last_old, rows[~old]], ignore_index=True) if old.any() else rows
    return replace(history, rows=held, rows_keys=keys, open_tick=latest)


def _plain(frame: pd.DataFrame, history: History) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The columns that count, in types that every update shares; and the ids of their series, by label."""
    schema, roles = history.schema, history.schema.layout.roles
    series, keys = number_series(frame, roles.id)
    keys = keys.set_axis(labels(keys))
    columns = {SERIES: keys.index[series], SETTLED: False, str(roles.time): frame[find_column(frame, str(roles.time))]}
    texts = {each.name for each in (*schema.known, *schema.observed, *schema.static) if isinstance(each, Category)}
    optional = (*history.left_to_future, *roles.static, *filter(None, [roles.weight]))
    present = set(map(folded, frame.columns))
    for name in dict.fromkeys((*roles.target, *roles.known, *roles.observed, *optional)):
        if name in roles.id or (name in optional and folded(name) not in present):
            continue
        column = frame[find_column(frame, name)]
        if name in texts:
            columns[name] = column.astype(object).map(label, na_action="ignore").astype(object)
        else:
            columns[name] = parse_numbers(column, schema.layout.reading)
    return pd.DataFrame(columns, frame.index).reset_index(drop=True), keys


def _in_zone_of(new: pd.DataFrame, held: pd.DataFrame, roles: Roles) -> pd.DataFrame:
    times = held[time := str(roles.time)]
    zone = getattr(new[time].dtype, "tz", None)
    return held.assign(**{time: times.dt.tz_convert(zone)}) if zone and getattr(times.dtype, "tz", None) else held


def _in_time(new: pd.DataFrame, keys: pd.DataFrame, history: History) -> pd.DataFrame:
    """Without the rows that are older than any forecast reads. One for a settled step is refused."""
    assert history.rows is not None
    ticks = _ticks(new, history)
    late = ticks <= _settled(history.rows, _ticks(history.rows, history), new[SERIES])
    for row in np.flatnonzero(late):
        if (track := history.tracks.get(name := new[SERIES][row])) and ticks[row] >= track.first:
            time = show_time(new[str(history.schema.layout.roles.time)][row])
            raise LongcastError(
                f"The row of {series_name(keys.loc[[name]], 0)} at {time} comes too late: the stream no longer holds "
                "the other rows of its step. Leave it out, or drop the series and send all its rows afresh."
            )
    return new[~late]


def _steps(rows: pd.DataFrame, ticks: np.ndarray, keys: pd.DataFrame, history: History) -> Source | None:
    """Those after each series' settled step, of the series that have a value of every target by now."""
    layout, roles = history.schema.layout, history.schema.layout.roles
    assert layout.aggregate
    codes, names = pd.factorize(rows[SERIES])
    texts = [name for name in roles.inputs if name in rows and rows[name].dtype.kind == "O"]
    by_code = roles.replace(id=SERIES, categorical=texts)
    times = pd.Index(rows[str(roles.time)])
    steps = aggregated(rows.assign(**{SERIES: codes}), by_code, times, layout.freq, layout.aggregate, Reading())

    owners = pd.Series(names.take(steps.pop(SERIES).to_numpy()))
    has_values = steps[list(roles.target)].notna().groupby(owners).transform("any").all(axis=1)
    unsettled = _ticks(steps, history) > _settled(rows, ticks, owners)
    wanted = unsettled & (has_values | owners.isin(history.keys.index)).to_numpy()
    if not wanted.any():
        return None
    frame = pd.concat([keys.loc[owners].reset_index(drop=True), steps], axis=1)[wanted].reset_index(drop=True)
    return source_of_steps(frame, layout)


def _ticks(rows: pd.DataFrame, history: History) -> np.ndarray:
    """Of the step that each row falls in."""
    layout = history.schema.layout
    times = pd.Index(rows[str(layout.roles.time)])
    assert layout.freq
    return history.grid.on_clock_of(times).ticks(step_labels(times, layout.freq))[0]


def _settled(rows: pd.DataFrame, ticks: np.ndarray, series: pd.Series) -> np.ndarray:
    """The tick of each of these series' settled step, or the least there is."""
    marked = rows[SETTLED].to_numpy(bool)
    return np.append(ticks[marked], np.iinfo(np.int64).min)[pd.Index(rows[SERIES][marked]).get_indexer(series)]
