"""Local clocks, which skip an hour in spring and repeat one in autumn."""

import re
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd
import pyarrow as pa

from longcast.errors import LongcastError
from longcast.tables.cells import Mask, cell_error
from longcast.tables.conventions import HEADING_ZONES

# Many zones change their clocks alike. These are tried first, so that the one found has a familiar name.
_USUAL = (
    *("Europe/Berlin", "Europe/London", "Europe/Athens", "America/New_York", "America/Chicago", "America/Denver"),
    *("America/Los_Angeles", "America/Halifax", "Australia/Sydney", "Pacific/Auckland"),
)


def heading_zone(name: object) -> str | None:
    """The zone that a heading such as "Time (CET/CEST)" names."""
    return next((zone for label, zone in HEADING_ZONES.items() if re.search(label, str(name).lower())), None)


def zone_with(clocks: np.ndarray, offsets: np.ndarray) -> str | None:
    """A zone whose clocks showed all these times at these offsets, in minutes. It also knows the changes to come."""
    given = ~np.isnan(offsets) & ~np.isnat(clocks)
    clocks, offsets = clocks[given], offsets[given].astype("timedelta64[m]")
    instants = pd.DatetimeIndex(clocks - offsets, tz="UTC")
    if instants.min().year < 1678 or instants.max().year > 2261:
        return None

    def fits(zone: str) -> bool:
        if instants[0].to_pydatetime().astimezone(ZoneInfo(zone)).utcoffset() != offsets[0].item():
            return False
        return bool((instants.tz_convert(zone).tz_localize(None) == clocks).all())

    return next(filter(fits, _USUAL), None) or next(filter(fits, sorted(available_timezones())), None)


def in_zone(times: pd.Series, zone: str) -> pd.Series:
    """Zoned times converted, or local clocks placed in the zone, with NaT for a clock that never showed."""
    if times.dt.tz is not None:
        return times.dt.tz_convert(zone)
    if times.min().year < 1678 or times.max().year > 2261:
        raise LongcastError(f"Column {times.name!r} runs from {times.min()} to {times.max()}. Correct the year.")
    if re.search(r"(?<![a-z])utc(?![a-z]| ?[-+])", str(times.name).lower()):
        return times.dt.tz_localize("UTC").dt.tz_convert(zone)
    starts = _placed(times, zone)
    if not (starts.hasnans or (np.diff(starts.dt.tz_convert(None) - times) != np.timedelta64(0)).any()):
        return starts
    # A stamp that ends its hour is the last moment of that hour: 02:00 exists on the day that it becomes 03:00.
    moment = np.timedelta64(1, times.dt.unit)
    return most_distinct(starts, _placed(times - moment, zone) + moment)


def most_distinct(*readings: pd.Series) -> pd.Series:
    """Across a clock change, a wrong reading loses an hour or merges two. Ties go to the first."""
    return max(readings, key=lambda times: times.nunique())


def _placed(times: pd.Series, zone: str) -> pd.Series:
    daily = (times.dt.normalize() == times).all()  # some countries skip midnight itself, but never the day
    summer = np.ones(len(times), bool)
    first, second = (
        times.dt.tz_localize(zone, ambiguous=guess, nonexistent="shift_forward" if daily else "NaT")
        for guess in (summer, ~summer)
    )
    repeated = ((first != second) & first.notna()).to_numpy()
    if daily or not repeated.any():
        return first
    return first.where((first < second).to_numpy() != _second_pass(times.to_numpy(), repeated), second)


def skipped_hour(clocks: pd.Series, skipped: Mask, zone: str) -> LongcastError:
    problem = f"an hour that the clocks of {zone} skipped. Delete the row, or check timezone= (--timezone)."
    return cell_error(clocks.name, pa.array(clocks), skipped, problem)


def _second_pass(clocks: np.ndarray, repeated: Mask) -> Mask:
    """Which rows belong to the second pass through a repeated hour. Only their order can tell.

    A stretch of such rows holds one series, or several that take turns. Its neighbour shows how many rows a stamp has.
    """
    later = np.zeros(len(clocks), bool)
    newest_first = (clocks[1:] < clocks[:-1]).sum() > (clocks[1:] > clocks[:-1]).sum()
    rows = np.flatnonzero(repeated)
    for stretch in np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1):
        start, end = stretch[0], stretch[-1] + 1
        beside = clocks[max(0, start - len(stretch)) : start][::-1] if start else clocks[end : end + len(stretch)]
        usual = (beside == beside[:1]).sum() or 1
        for stamp in np.unique(clocks[stretch]):
            same = stretch[clocks[stretch] == stamp][:: -1 if newest_first else 1]
            if len(same) > 1.5 * usual:
                later[same[len(same) // 2 :]] = True
    return later
