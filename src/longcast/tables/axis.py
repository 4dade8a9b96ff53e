"""Finishing the times of a file: those in digits, those spread over several columns, and local clocks."""

import numpy as np
import pandas as pd

from longcast.errors import listing
from longcast.tables.cells import Cells, as_cells, matches, plain
from longcast.tables.conventions import CLOCK_NAME, MONTHS, PART_NAMES, QUARTER_NAME, is_named, names_a_time
from longcast.tables.dates import calendar_days, read_clocks
from longcast.tables.reading import Reading
from longcast.tables.times import SAMPLE, dates_in_digits, time_columns
from longcast.tables.zones import heading_zone, in_zone, skipped_hour


def settle_times(frame: pd.DataFrame, reading: Reading, notes: list[str], left_out: list[str]) -> pd.DataFrame:
    if all(frame[name].hasnans for name in _dated(frame)):
        frame = _join_parts(_convert_digits(frame), notes)
    if dated := _dated(frame):
        frame = _join_clock(frame, dated[0], notes)
    for name in _dated(frame):
        if zone := reading.timezone or heading_zone(name):
            frame = _localize(frame, name, zone, reading.timezone is not None, notes, left_out)
    return frame


def _dated(frame: pd.DataFrame) -> list[str]:
    return [name for name, dtype in frame.dtypes.items() if dtype.kind == "M"]


def _convert_digits(frame: pd.DataFrame) -> pd.DataFrame:
    names = [name for at, name in enumerate(frame.columns) if at < 50 or names_a_time(name)]
    for name in time_columns(frame[names]):
        if frame[name].dtype.kind == "M":
            continue
        numbers = pd.to_numeric(frame[name], errors="coerce")  # Unix nanoseconds are as long as an id
        if not numbers.hasnans and (dates := dates_in_digits(numbers)) is not None:
            return frame.assign(**{name: dates})
    return frame


def _join_parts(frame: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Columns for year, quarter or month, and perhaps day, hour and minute become one called "time"."""
    parts: dict[str, str] = {}
    for part, pattern in PART_NAMES.items():
        found = [name for name, dtype in frame.dtypes.items() if dtype.kind != "M" and is_named(name, pattern)]
        if part == "month" and not found:
            part, found = "quarter", [name for name in frame.columns if is_named(name, QUARTER_NAME)]
        if len(found) != 1:
            break
        parts[part] = found[0]
    if len(parts) < 2 or _dated(frame) or "time" in frame.columns:
        return frame
    values = {part: _part_numbers(frame[name]) for part, name in parts.items()}
    month = values["month"] if "month" in values else values["quarter"] * 3 - 2
    days = calendar_days(values["year"], month, values.get("day", 1))
    minutes = np.asarray(values.get("hour", 0) * 60 + values.get("minute", 0))
    if np.isnat(days).any() or values["year"].min() < 1000 or not ((minutes >= 0) & (minutes <= 1440)).all():
        return frame
    notes.append(f"{listing(parts.values())} joined as 'time'")
    times = pd.Series((days + minutes.astype("timedelta64[m]")).astype("datetime64[us]"), name="time")
    return pd.concat([times, frame.drop(columns=list(parts.values()))], axis=1)


def _part_numbers(column: pd.Series) -> np.ndarray:
    if column.dtype.kind not in "iuf":
        column = column.astype(str).str.lower().str.removeprefix("q").map(lambda text: MONTHS.get(text, text))
    return pd.to_numeric(column, errors="coerce").to_numpy(dtype=float, na_value=np.nan)


def is_clock(name: str, cells: Cells) -> bool:
    """Whether a column holds times of day. Without a colon, only its name tells 18.00.00 from a date."""
    sample = plain(cells[:SAMPLE]).drop_null()
    shape = r".*\d:\d\d.*" + (r"|.*\d\.00|.*[ap]m" if is_named(name, CLOCK_NAME) else "")
    return bool(len(sample) and matches(sample, shape).any() and (~np.isnat(read_clocks(sample))).mean() > 0.9)


def _join_clock(frame: pd.DataFrame, date: str, notes: list[str]) -> pd.DataFrame:
    beside = frame.columns[frame.columns.get_loc(date) + 1 :][:1]
    for name in dict.fromkeys([*(name for name in frame.columns if is_named(name, CLOCK_NAME)), *beside]):
        column, dates = frame[name], frame[date]
        if column.dtype.kind in "iuf":
            if not is_named(name, PART_NAMES["hour"] + "|hour ending") or not column.isin(range(25)).all():
                continue
            clocks = (column.to_numpy(int) - (column.min() == 1 and column.max() == 24)).astype("timedelta64[h]")
        elif column.dtype.kind == "O" and is_clock(name, as_cells(column.iloc[:SAMPLE])):
            clocks = read_clocks(as_cells(column))
        else:
            continue
        if dates.dt.tz is not None or (dates.dt.normalize() < dates).any():
            break
        joined = dates + clocks
        constant = is_named(name, CLOCK_NAME) and column.dtype.kind == "O" and (clocks == clocks[0]).all()
        if constant or joined.nunique() > dates.nunique():  # else it is a value, such as the time of sunrise
            notes.append(f"{name!r} joined to {date!r}")
            return frame.assign(**{date: joined}).drop(columns=name)
    return frame


def _localize(
    frame: pd.DataFrame, name: str, zone: str, asked: bool, notes: list[str], left_out: list[str]
) -> pd.DataFrame:
    zoned = in_zone(frame[name], zone)
    skipped = (zoned.isna() & frame[name].notna()).to_numpy()
    if skipped.any():
        # Grid operators keep an empty row for the hour that never was. A value there means another zone.
        floats = frame[skipped].select_dtypes("float")
        valued = floats.notna().any(axis=1).to_numpy() | (floats.shape[1] == 0)
        if valued.any() and asked:
            skipped = np.isin(np.arange(len(frame)), np.flatnonzero(skipped)[valued])
            raise skipped_hour(frame[name], skipped, zone)
        if valued.any():
            return frame
        left_out.append(
            f"the empty hour that the clocks skipped (from {frame[name][skipped].iloc[0]}; rows: {skipped.sum():,})"
        )
    notes.append(f"{name!r} in {zone} time")
    return frame.assign(**{name: zoned})[~skipped].reset_index(drop=True)
