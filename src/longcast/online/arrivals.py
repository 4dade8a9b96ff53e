"""The times of the rows that reach a stream.

A few rows say less about their times than a whole table does, so the rows before them settle the rest: which pass
through a repeated hour is meant, which step a slightly late reading belongs to, and whether a date is believable.
"""

import numpy as np
import pandas as pd

from longcast.data.grid import DAY, MINUTE, Grid, local_clock, zone_name
from longcast.data.timeline import labels, series_name, show_time
from longcast.errors import LongcastError
from longcast.ingest.lone import MANY_STEPS, NEARLY_A_YEAR
from longcast.ingest.rows import number_series
from longcast.ingest.source import Layout
from longcast.online.history import History
from longcast.tables import Table, as_frame, find_column, parse_times
from longcast.tables.zones import in_zone, zone_with

JITTER, MOST_JITTER = 0.2, 30 * MINUTE  # of a step
FEWEST_STEPS, LONG_WEEKEND, MOST_STEPS = 3, 4 * DAY, 10_000  # of a silence that needs confirming
USUAL_SILENCES = 1.5  # one that is up to so many times the longest in the first history needs none


def arrived(rows: Table, history: History, *, confirm: bool) -> pd.DataFrame:
    """The rows as a frame whose times are settled."""
    layout = history.schema.layout
    if isinstance(rows, pd.Series) and layout.roles.time in rows.index:  # one row of a frame
        rows = rows.to_dict()
    frame = as_frame(rows, layout.reading)
    if not len(frame):
        return frame  # which is refused where it is placed
    column = frame[name := find_column(frame, str(layout.roles.time))]
    times = _in_their_zone(frame, column, history)
    grid = history.grid.on_clock_of(times)
    if history.tracks and not layout.aggregate:
        times = on_steps(times, grid, np.array([track.first for track in history.tracks.values()]))
    if layout.aggregate and grid.zone and getattr(times, "tz", None):  # whose days the steps are
        times = times.tz_convert(grid.zone)
    if history.tracks and not confirm:
        _refuse_far(frame, times, grid, history)
    return with_times(frame, name, times)


def with_times(frame: pd.DataFrame, name: str, times: pd.Index) -> pd.DataFrame:
    if frame[name].dtype == times.dtype and frame[name].array.equals(times.array):
        return frame
    frame = frame.copy(deep=False)
    frame[name] = times
    return frame


def on_steps(times: pd.Index, grid: Grid, known: np.ndarray) -> pd.Index:
    """A time that is a little off is moved to its step. The `known` ticks show where steps fall."""
    if grid.clock == "steps" or not isinstance(times, pd.DatetimeIndex):
        return times
    if grid.clock == "elapsed":
        unit, per_microsecond, grain, clock = "ns", 1000, grid.stride, grid.ticks(times)[0]
    else:
        grain = int(np.gcd.reduce([DAY, *np.diff(grid.slots).tolist()]))
        unit, per_microsecond, clock, known = "us", 1, grid.local(times), grid.clock_at(known)
    phases = np.unique(known % grain)
    around = np.concatenate([phases[-1:] - grain, phases, phases[:1] + grain])
    nearest = around[np.searchsorted(around[:-1] + np.diff(around) // 2, clock % grain)]
    off = clock % grain - nearest
    off[np.abs(off) > min(JITTER * grain, MOST_JITTER * per_microsecond)] = 0
    return (times - off.astype(f"m8[{unit}]")).as_unit(times.unit) if off.any() else times


def without_jitter(table: Table, layout: Layout, instants: np.ndarray) -> pd.DataFrame:
    """A first history, on the steps of the fit that saw these instants."""
    assert layout.grid
    frame, grid = as_frame(table, layout.reading), layout.grid
    times = on_steps(layout.times(frame), grid, grid.slots_before(instants) if grid.slots else instants)
    return with_times(frame, find_column(frame, str(layout.roles.time)), times)


def _in_their_zone(frame: pd.DataFrame, column: pd.Series, history: History) -> pd.Index:
    layout, grid = history.schema.layout, history.grid
    zone = layout.reading.timezone
    written = parse_times(column, layout.reading.replace(timezone=None) if zone else layout.reading)
    times = pd.Index(parse_times(written, layout.reading) if zone else written, name=layout.roles.time)
    if not isinstance(times, pd.DatetimeIndex):
        return times
    if zone and written.dt.tz is None and grid.clock == "elapsed":
        return _in_their_pass(frame, pd.DatetimeIndex(written), times, history)
    if history.tracks and times.tz and grid.zone and grid.zone[0] in "+-":
        return _across_offsets(times, history)
    return times


def _across_offsets(times: pd.DatetimeIndex, history: History) -> pd.DatetimeIndex:
    """Rows at +02:00 after rows at +01:00 are of a zone with summer time, as they would be in one table."""
    if (zone := str(zone_name(times))) == history.grid.zone or zone[0] not in "+-":
        return times
    parts = history.grid.times(np.array([history.latest]), history.like).tz_convert(history.grid.zone), times
    clocks = np.concatenate([local_clock(part) for part in parts])
    offsets = (clocks - np.concatenate([part.as_unit("us").asi8 for part in parts])) / MINUTE
    found = zone_with(clocks.view("M8[us]"), offsets)
    return times.tz_convert(found) if found else times


def _in_their_pass(frame: pd.DataFrame, clocks: pd.DatetimeIndex, times: pd.Index, history: History) -> pd.Index:
    """With each clock of the repeated autumn hour in its own pass."""
    layout = history.schema.layout
    guesses = (np.full(len(clocks), summer) for summer in (True, False))
    one, other = (clocks.tz_localize(times.tz, ambiguous=guess, nonexistent="NaT") for guess in guesses)
    if not (repeated := (one != other) & one.notna()).any():
        return times
    first, second = one.where(one < other, other), one.where(one > other, other)
    series, keys = number_series(frame, layout.roles.id)
    measured = frame[[find_column(frame, target) for target in layout.roles.target]].notna().any(axis=1).to_numpy()
    placed = pd.Series(first.where(first.notna(), times))
    for number, name in enumerate(labels(keys)):
        own = np.flatnonzero(series == number)
        if not len(hour := own[repeated[own]]):
            continue
        begins_before, ends_after = clocks[own].min() < clocks[hour].min(), clocks[hour].max() < clocks[own].max()
        twice = not layout.aggregate and clocks[hour].duplicated(keep=False).all()
        backwards = np.diff(clocks[hour].asi8) < (0 if layout.aggregate else 1)
        if twice or (begins_before and ends_after and not backwards.any()):  # as in a whole table
            placed.iloc[own] = in_zone(pd.Series(clocks[own]), str(layout.reading.timezone)).array
        elif backwards.any():
            later = hour[backwards.argmax() + 1 :]
            placed.iloc[later] = second[later]
        elif not begins_before and name in history.tracks:
            due = history.next_time(name, measured=bool(measured[hour[0]]))
            if abs(second[hour[0]] - due) < abs(first[hour[0]] - due):
                placed.iloc[hour] = second[hour]
    return pd.Index(placed, name=times.name)


def _refuse_far(frame: pd.DataFrame, times: pd.Index, grid: Grid, history: History) -> None:
    """A mistyped year would become the origin of every forecast, and push out the rows that are right."""
    ticks, latest = grid.ticks(times)[0], history.latest
    if ticks.max() <= latest + FEWEST_STEPS * grid.stride:
        return
    chain = np.append(latest, np.unique(ticks[ticks > latest]))
    steps = np.diff(chain.astype(float)) / grid.stride
    duration = np.inf if grid.clock == "steps" else np.diff(grid.clock_at(chain).astype(float))
    a_year = (steps > FEWEST_STEPS) & (duration >= NEARLY_A_YEAR) & (grid.clock != "steps")
    far = a_year | ((steps > MANY_STEPS) & (duration > LONG_WEEKEND)) | (steps > MOST_STEPS)
    if not (far := far & (steps > USUAL_SILENCES * history.longest_silence)).any():
        return
    row = int((ticks == chain[far.argmax() + 1]).argmax())
    before = grid.times(chain[far.argmax()][None], history.like)[0]
    keys = number_series(frame[row : row + 1], history.schema.layout.roles.id)[1]
    raise LongcastError(
        f"The row of {series_name(keys, 0)} at {show_time(times[row])} lies too far after the others, which end at "
        f"{show_time(before)}. Correct its time; or, if it is right, send it again with confirm=True."
    )
