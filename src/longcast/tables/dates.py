"""Text to times, by the table of conventions. The order of day and month is decided once for a column."""

import re
from typing import TypeAlias

import numpy as np
import numpy.typing as npt
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from longcast.errors import LongcastError
from longcast.tables import conventions
from longcast.tables.cells import AmbiguousError, Cells, Mask, blank_out, cast, cell_error, distinct, matches, plain
from longcast.tables.reading import Reading
from longcast.tables.zones import zone_with

Stamps: TypeAlias = npt.NDArray[np.datetime64]
Fields: TypeAlias = dict[str, npt.NDArray[np.float64]]  # a pattern's groups as numbers, NaN where a cell has none

CENTURY_TURN = 40  # two-digit years run from 1940 to 2039
_NAT = np.datetime64("NaT", "D")
_GROUP = r"\(\?P<(\w+)>"
_ANY_TIME = re.sub(_GROUP, "(?:", "|".join(conventions.TIMES))
_WORDS = {
    "name": conventions.MONTHS,
    "zone": conventions.ZONE_HOURS,
    "sign": {"+": 1, "-": -1},
    "half": {"a": 0, "p": 12},
    "early": {"上午": 0, "下午": 12},
}


def looks_like_time(cells: Cells) -> Mask:
    """Which cells have the shape of a time. Those that could as well be numbers do not count."""
    cells = plain(cells)
    if not matches(cells, conventions.TIME_SIGN).any():
        return np.zeros(len(cells), bool)
    return matches(_starts(cells), _ANY_TIME) & ~matches(cells, r"\d+(?:\.\d+)?")


def read_times(name: object, cells: Cells, reading: Reading) -> pd.Series:
    """Times with NaT where a cell is missing: naive, or zoned if the text has offsets."""
    if (stamps := cast(cells, pa.timestamp("us"))) is not None:
        return stamps.to_pandas()
    if (stamps := cast(cells, pa.timestamp("us", "UTC"))) is not None and (zone := _iso_zone(cells)):
        return stamps.cast(pa.timestamp("us", zone)).to_pandas()
    written, places = distinct(cells)
    values = plain(written)
    if matches(values, r"\d{4}\.0\d").any():  # a spreadsheet has cut October's 2021.10 short
        values = pc.replace_substring_regex(values, r"^(\d{4}\.1)$", r"\10")
    fields = _fields(_starts(values), conventions.TIMES)
    _check_one_period(name, values, fields)
    days = _days(name, written, fields, reading.dayfirst)
    clock = _clock(fields)
    if (bad := np.isnat(days + clock) & np.asarray(values.is_valid())).any():
        order = "" if reading.dayfirst is None else f" with dayfirst={reading.dayfirst}"
        problem = f"which is not a time{order}. Correct it, in a form such as 2024-01-31 14:30, or delete the row."
        raise cell_error(name, cells, bad[places], problem)
    stamps, offsets = days + clock, _offsets(fields, clock)
    if np.isnan(offsets).all():
        return pd.Series(stamps[places])
    if (bad := np.isnan(offsets) & ~np.isnat(stamps)).any():
        raise cell_error(name, cells, bad[places], "which has no UTC offset while other rows do. Give all or none one.")
    kinds = np.unique(offsets[~np.isnan(offsets)])
    if len(kinds) > 1 and not clock.any():  # in UTC, local midnights would fall on the day before
        return pd.Series(stamps[places])
    instants = pa.array((stamps - np.nan_to_num(offsets).astype("timedelta64[m]"))[places])
    if len(kinds) > 1:
        return instants.cast(pa.timestamp("us", zone_with(stamps, offsets) or "UTC")).to_pandas()
    minutes = int(kinds[0])
    zone = f"{'+' if minutes > 0 else '-'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}" if minutes else "UTC"
    return instants.cast(pa.timestamp("us", zone)).to_pandas()


def read_clocks(cells: Cells) -> npt.NDArray[np.timedelta64]:
    """Times of day such as 18:00, 18.00.00, 6 PM or 18:00-19:00, with NaT for anything else."""
    written, places = distinct(cells)
    fields = _fields(plain(written), (conventions.CLOCK + r"(?: ?[-~\x{2013}] ?\d\d?[:.]\d\d.*)?",))
    return np.where(np.isnan(fields["hour"]), np.timedelta64("NaT", "us"), _clock(fields))[places]


def calendar_days(year: npt.ArrayLike, month: npt.ArrayLike, day: npt.ArrayLike) -> Stamps:
    """Dates from their parts, with NaT where there is no such date."""
    year, month, day = (np.nan_to_num(np.asarray(part, float)).clip(0, 1e4).astype(int) for part in (year, month, day))
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    real = (year > 0) & (year < 1e4) & (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    return np.where(real, days, _NAT)


def week_starts(name: object, year: np.ndarray, week: np.ndarray) -> Stamps:
    """The first days of numbered weeks, by the first numbering that has them all."""
    new_year, next_year = (calendar_days(year + ahead, 1, 1).astype(np.int64) for ahead in (0, 1))
    # Week 1 has four days of its year. An epidemiologist's week opens on Sunday, but is dated by its Monday too.
    numberings = [[day + 3 - (day - 1 + early) % 7 + early for day in (new_year, next_year)] for early in (0, 1)]
    if len(np.unique(year[week == 53])) > 1:
        numberings.append([new_year, next_year])
    for first, end in numberings:
        if (real := (week >= 1) & ((days := first + 7 * (week.astype(np.int64) - 1)) < end)).all():
            return days.astype("datetime64[D]")
    raise LongcastError(
        f"Column {name!r} has week {week[~real][0]:.0f} of {year[~real][0]:.0f}, which is not an ISO week. "
        "Correct it, or give each week as a date."
    )


def _check_one_period(name: object, values: Cells, fields: Fields) -> None:
    months = ~np.isnan(_first(fields["month"], fields["name"]))
    if sum(kind.sum() > 1 for kind in (matches(values, r"\d{4}"), ~np.isnan(fields["quarter"]), months)) > 1:
        raise LongcastError(f"Column {name!r} mixes years, quarters or months. Keep the rows of only one kind.")


def _iso_zone(cells: Cells) -> str | None:
    """The zone for ISO text with offsets, where that is plain without taking each cell apart."""
    head = cells[:200].drop_null()
    if not len(head) or not matches(head, r".*:\d\d:\d\d(?:\.\d+)?(?:Z|[-+]\d\d:\d\d)").all():
        return None
    ending = "Z" if head[0].as_py().endswith("Z") else head[0].as_py()[-6:]
    if pc.all(pc.ends_with(cells, ending)).as_py():
        return "UTC" if ending in ("Z", "+00:00") else ending
    return None


def _starts(cells: Cells) -> Cells:
    cells = pc.replace_substring_regex(cells, conventions.DATE_DASH_CLOCK, r"\1 \2")
    for interval in (conventions.INTERVAL, conventions.ISO_INTERVAL):
        cells = pc.replace_substring_regex(cells, interval, r"\1")
    return cells


def _fields(cells: Cells, patterns: tuple[str, ...]) -> Fields:
    """Read each cell by the first pattern that fits it."""
    groups = set(re.findall(_GROUP, "".join(patterns)))
    fields = {group: np.full(len(cells), np.nan) for group in groups}
    unread = np.array(cells.is_valid())
    for pattern in patterns:
        if not unread.any():
            break
        rows = np.flatnonzero(unread)
        rows = rows[matches(cells.take(rows), pattern)]
        if not len(rows):
            continue
        unread[rows] = False
        parts = pc.extract_regex(cells.take(rows), f"^(?:{pattern})$")
        for group, texts in zip(parts.type, parts.flatten(), strict=True):
            fields[group.name][rows] = _group_numbers(group.name, texts)
    return fields


def _group_numbers(group: str, texts: Cells) -> npt.NDArray[np.float64]:
    if words := _WORDS.get(group):
        return np.asarray(pa.array(words.values(), pa.float64()).take(pc.index_in(texts, pa.array(words, texts.type))))
    if group == "fraction":
        texts = pc.utf8_rpad(texts, 9, "0")
    return np.asarray(blank_out(texts, [""]).cast(pa.float64()))


def _first(*choices: npt.NDArray[np.float64] | float) -> npt.NDArray[np.float64]:
    """For each cell, the first choice that is not NaN."""
    return np.asarray(np.select([~np.isnan(choice) for choice in choices], list(choices), np.nan))


def _full_year(year: npt.NDArray[np.float64]) -> npt.NDArray[np.float64]:
    return np.where(year < 100, year + np.where(year < CENTURY_TURN, 2000, 1900), year)


def _days(name: object, written: Cells, fields: Fields, dayfirst: bool | None) -> Stamps:
    year = _full_year(fields["year"])
    month = _first(fields["month"], fields["name"], fields["quarter"] * 3 - 2, fields["semester"] * 6 - 5, 1)
    days = calendar_days(year, month, _first(fields["day"], 1))
    week = fields["week"]
    if (np.isnan(fields["day"]) & (month > 13)).sum() > max(0.3 * len(month), 2):  # 2021-26
        week = month
    if (weekly := ~np.isnan(week)).any():
        weekday = (_first(fields["weekday"], 1)[weekly] - 1).astype("timedelta64[D]")
        days[weekly] = week_starts(name, year[weekly], week[weekly]) + weekday
    short = (fields["year"] <= 31) & np.isnan(fields["day"]) & ~np.isnan(fields["name"])
    if short.sum() > 2 and (np.diff(fields["name"][short]) == 0).mean() > 0.5:  # Jan-01, Jan-02: days without a year
        days[short] = _NAT
    first, middle = fields["first"], fields["middle"]
    if not (unordered := ~np.isnan(first)).any():
        return days
    if _half_converted(days[~unordered], np.maximum(first, middle)[unordered]):
        raise LongcastError(
            f"Column {name!r} mixes real dates, all up to the 12th, with text such as "
            f"{written[int(unordered.argmax())].as_py()!r}. A spreadsheet set to another country has probably swapped "
            "day and month in the real ones. Use the original export."
        )
    by_day, by_month, by_year = (
        np.where(unordered, calendar_days(*parts), days)
        for parts in ((year, middle, first), (year, first, middle), (_full_year(first), middle, fields["year"]))
    )
    if dayfirst is not None:
        return by_day if dayfirst else by_month
    best = _better(by_day, by_month)
    if np.isnat(by_year).sum() <= min(np.isnat(by_day).sum(), np.isnat(by_month).sum()):
        rivals = (by_day, by_month) if best is None else (best,)
        if _fill(by_year) > 0.3 + max(map(_fill, rivals)):  # 21/06/28 is rare, so it must be clearly more regular
            return by_year
    if best is None:
        at = int(((by_day != by_month) & ~np.isnat(by_day) & ~np.isnat(by_month)).argmax())
        raise AmbiguousError(
            f"Column {name!r} fits both orders of day and month: {written[at].as_py()!r} is {by_day[at]} or "
            f"{by_month[at]}. Pass dayfirst=True (--dayfirst) or dayfirst=False (--monthfirst)."
        )
    return best


def _half_converted(real: Stamps, larger_parts: npt.NDArray[np.float64]) -> bool:
    """Whether only the dates that fit either order were turned into real ones, and came out scattered."""
    dates = pd.DatetimeIndex(real[~np.isnat(real)])
    if len(dates) < 2 or (dates.day > 12).any() or (larger_parts <= 12).any():
        return False
    return bool(len(np.unique(dates.month)) >= len(np.unique(dates.day)) > 0)


def _better(one: Stamps, other: Stamps) -> Stamps | None:
    """The reading that gives real dates on a regular grid, or None if both do."""
    if np.array_equal(one, other, equal_nan=True):
        return one
    impossible = int(np.isnat(one).sum()) - int(np.isnat(other).sum())
    if abs(impossible) <= len(one) // 20:  # so few may be typing errors, which must not swap all the rest
        for better, worse in ((one, other), (other, one)):
            if _fill(better) > max(2 * _fill(worse), 0.3):
                return better
    return None if impossible == 0 else one if impossible < 0 else other


def _fill(days: Stamps) -> float:
    """The share of its own grid that a reading fills. Monthly dates read the wrong way fill 12 days of each year."""
    days = np.unique(days[~np.isnat(days)])
    months = days.astype("datetime64[M]")
    gaps = np.diff(months if len(np.unique(months)) == len(days) else days).astype(float)
    if not len(gaps):
        return float(len(days))
    step = np.percentile(gaps, 25, method="lower")
    return float((gaps == step).mean() * min(1, step / gaps.mean()))


def _clock(fields: Fields) -> npt.NDArray[np.timedelta64]:
    hour, minute, second, fraction = (np.nan_to_num(fields[part]) for part in ("hour", "minute", "second", "fraction"))
    half = _first(fields["half"], fields["early"])
    hour = np.where(np.isnan(half) | (hour > 12), hour, hour % 12 + half)
    seconds = hour * 3600 + minute * 60 + second
    clock = (seconds * 1e6 + fraction // 1000).astype("timedelta64[us]")
    return np.where((seconds <= 86400) & (minute < 60) & (second < 60), clock, np.timedelta64("NaT", "us"))


def _offsets(fields: Fields, clock: npt.NDArray[np.timedelta64]) -> npt.NDArray[np.float64]:
    """Minutes ahead of UTC, with NaN where the text does not say."""
    offsets = _first(fields["sign"] * (fields["hours"] * 60 + np.nan_to_num(fields["minutes"])), fields["zone"] * 60)
    given = ~np.isnan(offsets)
    lengths = (offsets + clock / np.timedelta64(1, "m"))[given] % 1440
    if len(np.unique(offsets[given])) > 2 and len(np.unique(lengths)) == 1:  # 08:00-09:00 is an interval
        return np.full(len(offsets), np.nan)
    return np.where(np.abs(offsets) < 1440, offsets, np.nan)
