"""Finishing the times of a file: those in digits, those spread over several columns, and local clocks."""

import warnings

import numpy as np
import pandas as pd

from longcast.errors import LongcastWarning, listing
from longcast.tables.cells import Cells, as_cells, matches, plain
from longcast.tables.conventions import (
    CLOCK_NAME,
    HOUR_ENDING_NAME,
    MONTHS,
    PART_NAMES,
    PERIOD_NAME,
    is_named,
    names_a_time,
)
from longcast.tables.dates import calendar_days, read_clocks, week_starts
from longcast.tables.reading import Reading
from longcast.tables.times import SAMPLE, dates_in_digits, thirteenth_months, time_columns
from longcast.tables.zones import heading_zone, in_zone, most_distinct, skipped_hour

_PERIODS_A_DAY = (24, 48, 96, 144, 288)


def settle_times(frame: pd.DataFrame, reading: Reading, notes: list[str], left_out: list[str]) -> pd.DataFrame:
    names = dated(frame)
    if all(frame[name].array.isna().any() for name in names):
        names = dated(frame := join_parts(_convert_digits(frame, left_out), notes))
    for at, name in enumerate(names):
        zone = reading.timezone or heading_zone(name)
        frame = _without_drift(frame, name)
        frame = frame if at else _join_clock(frame, name, zone, notes)
        frame = _localize(frame, name, zone, reading.timezone is not None, notes, left_out) if zone else frame
    return frame


def dated(frame: pd.DataFrame) -> list[str]:
    return [name for name, dtype in frame.dtypes.items() if dtype.kind == "M"]


def _without_drift(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    """A spreadsheet that adds 1/24 to each row's time strays from the minute by milliseconds."""
    last = np.asarray(frame[name].array[-SAMPLE:])
    if last.dtype.kind != "M" or not (last > last.astype("datetime64[s]")).any():
        return frame
    rounded = frame[name].dt.round("s")
    drifted = (rounded == frame[name]).any() and not (rounded.dt.second > 0).any()  # 23:59:59.999 is meant
    return frame.assign(**{name: rounded}) if drifted else frame


def _convert_digits(frame: pd.DataFrame, left_out: list[str]) -> pd.DataFrame:
    names = [name for at, name in enumerate(frame.columns) if at < 50 or names_a_time(name)]
    for name in time_columns(frame[names]):
        if frame[name].dtype.kind == "M":
            continue
        numbers = pd.to_numeric(frame[name], errors="coerce")  # Unix nanoseconds are as long as an id
        if is_named(name, ".*(?:mm|month|monat|月份?)") and (totals := thirteenth_months(numbers)).any():
            left_out.append(f"the years' totals, given as month 13 (rows: {totals.sum():,})")
            frame, numbers = (rows[~totals].reset_index(drop=True) for rows in (frame, numbers))
        if not numbers.hasnans and (dates := dates_in_digits(numbers)) is not None:
            return frame.assign(**{name: dates})
    return frame


def join_parts(frame: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """A column of years, and those that divide them, become one called "time"."""
    found = {part: [name for name in frame.columns if is_named(name, named)] for part, named in PART_NAMES.items()}
    names = {part: each[0] for part, each in found.items() if each}
    if "year" not in names or dated(frame) or "time" in frame.columns:
        return frame
    values = {part: _part_numbers(frame[name]) for part, name in names.items()}
    values = {part: numbers for part, numbers in values.items() if (numbers % 1 == 0).all()}
    if "year" not in values or values["year"].min() < 1000:
        return frame
    used, days = _first_days(values, names)
    clock = [part for part in ("hour", "minute") if part in values and "hour" in values and "day" in used[-1]]
    minutes = np.asarray(sum(values[part] * (60 if part == "hour" else 1) for part in clock))
    if len(used) < 2 or np.isnat(days).any() or not ((minutes >= 0) & (minutes <= 1440)).all():
        return frame
    joined = [names[part] for part in used + clock]
    notes.append(f"{listing(joined)} joined as 'time'")
    times = pd.Series((days + minutes.astype("timedelta64[m]")).astype("datetime64[us]"), name="time")
    return pd.concat([times, frame.drop(columns=joined)], axis=1)


def _first_days(parts: dict[str, np.ndarray], names: dict[str, str]) -> tuple[list[str], np.ndarray]:
    """The parts that divide a year most finely, and the dates that they give."""
    year = parts["year"]
    if "month" in parts and "day" in parts and parts["day"].max() <= 31:
        return ["year", "month", "day"], calendar_days(year, parts["month"], parts["day"])
    for part in ("day of year", "day"):
        if part in parts and (part != "day" or parts[part].max() > 31):
            days = calendar_days(year, 1, 1) + (parts[part] - 1).astype("timedelta64[D]")
            return ["year", part], np.where(days < calendar_days(year + 1, 1, 1), days, np.datetime64("NaT", "D"))
    if "week" in parts and parts["week"].max() <= 54 and ("month" not in parts or parts["week"].max() > 6):
        return ["year", "week"], week_starts(names["week"], year, parts["week"])
    part = next((part for part in ("month", "quarter") if part in parts), "year")
    month = parts[part] * 3 - 2 if part == "quarter" else parts[part]
    return list(dict.fromkeys(["year", part])), calendar_days(year, month, 1)


def _part_numbers(column: pd.Series) -> np.ndarray:
    if column.dtype.kind not in "iuf":
        column = column.astype(str).str.lower().str.replace(r"^[qmw](?=\d)", "", regex=True)
        column = column.map(lambda text: MONTHS.get(text, text))
    return pd.to_numeric(column, errors="coerce").to_numpy(dtype=float, na_value=np.nan)


def is_clock(name: str, cells: Cells) -> bool:
    """Whether a column holds times of day. Without a colon, only its name tells 18.00.00 from a date."""
    sample = plain(cells[:SAMPLE]).drop_null()
    shape = r".*\d:\d\d.*" + (r"|.*\d\.00|.*[ap]m" if is_named(name, CLOCK_NAME) else "")
    return bool(len(sample) and matches(sample, shape).any() and (~np.isnat(read_clocks(sample))).mean() > 0.9)


def _join_clock(frame: pd.DataFrame, date: str, zone: str | None, notes: list[str]) -> pd.DataFrame:
    """A date and its clock, its hour or the number of its period become one column."""
    names = frame.columns.tolist()
    named = [name for name in names if is_named(name, f"{CLOCK_NAME}|{HOUR_ENDING_NAME}|{PERIOD_NAME}")]
    for name in dict.fromkeys([*named, *names[names.index(date) + 1 :][:1]]):
        clocks: np.ndarray | None
        if (column := frame[name]).dtype.kind == "O" and is_clock(name, as_cells(column.iloc[:SAMPLE])):
            clocks = read_clocks(as_cells(column))
        elif name not in named or column.dtype.kind == "M" or (clocks := _numbered_clocks(column, frame[date])) is None:
            continue
        if (dates := frame[date]).dt.tz is not None or (dates.dt.normalize() < dates).any():
            break
        joined = dates + clocks
        if zone and column.dtype.kind != "O":  # periods 1 to 50 of a long day count real time, and not the clock
            elapsed = in_zone(dates, zone) + clocks
            joined = elapsed if most_distinct(in_zone(joined, zone), elapsed) is elapsed else joined
        constant = name in named and column.dtype.kind == "O" and (clocks == clocks[0]).all()
        if constant or joined.nunique() > dates.nunique():  # else it is a value, such as the time of sunrise
            notes.append(f"{name!r} joined to {date!r}")
            return frame.assign(**{date: joined}).drop(columns=name)
    return frame


def _numbered_clocks(column: pd.Series, dates: pd.Series) -> np.ndarray | None:
    """When each numbered hour or period of a day starts. Numbers that never are 0 count from 1."""
    name, numbers = column.name, _part_numbers(column)
    if not len(numbers) or not np.isin(numbers, range(301)).all() or dates.is_unique:
        return None
    low, high = numbers.min(), numbers.max()
    if is_named(name, PERIOD_NAME):
        usual = pd.Series(numbers).groupby(dates.to_numpy()).max().mode().max() + (low == 0)
        count, first = int(usual) if usual in _PERIODS_A_DAY else 0, low > 0
    else:
        ending = is_named(name, HOUR_ENDING_NAME)
        count = 24 * (high <= 25 and (ending or is_named(name, PART_NAMES["hour"] + "|hour ?beginning")))
        first = low > 0 and not is_named(name, ".*beginning") and (ending or low == 1 or high >= 24)
        if count and first and not ending and high < 24:
            warnings.warn(
                f"Column {name!r} has neither hour 0 nor hour 24, so hour 1 could end or begin at 01:00. It is taken "
                "to end then. Call the column 'hour ending' or 'hour beginning' to say which.",
                LongcastWarning,
                stacklevel=2,
            )
    return ((numbers - first) * (1440 // count)).astype("timedelta64[m]") if count else None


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
