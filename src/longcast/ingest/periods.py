"""Times and calendar periods as users write them, such as "2024-06-30 10:00" and "1D", placed on a grid."""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pandas.tseries import offsets
from pandas.tseries.frequencies import to_offset
from pydantic import BeforeValidator, ValidationInfo

from longcast.data.grid import DAY, Grid, local_clock
from longcast.data.problem import MAX_HORIZON
from longcast.data.timeline import Timeline
from longcast.errors import LongcastError
from longcast.ingest.frequency import months_in, parse_freq

Time = str | int | date | np.datetime64
INSTANT = pd.Timedelta(1, "us")
EVERY_KIND_OF_DAY = "2023-01-01", "2027-01-01"  # with a leap year, and every change of the clocks


def moment(value: Any) -> str:
    """A time, or the number of an undated step, as text that can be saved."""
    text = str(value).strip()
    is_date = text[:1].isdecimal() and pd.notna(pd.to_datetime(text, format="ISO8601", errors="coerce"))
    if not (is_date or _is_integer(text)):  # pandas reads "now" too, but on the machine's clock and anew each time
        raise ValueError(f"{text!r} is not a time. Write it as 2024-06-30 or '2024-06-30 10:00'.")
    return text


def _length(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, timedelta | np.timedelta64):
        days, rest = divmod(pd.Timedelta(value), pd.Timedelta(days=1))
        value = to_offset(pd.Timedelta(value)).freqstr if rest else f"{days}D"
    if not isinstance(value, str):
        return value
    if _is_integer(value):
        return int(value)
    try:
        parse_freq(value)
    except LongcastError:
        raise ValueError(
            f"{info.field_name}={value!r} is neither a number nor a period. "
            "Give one such as 24, '12h', '1D', '2W' or 'MS'."
        ) from None
    return value


Moment = Annotated[str, BeforeValidator(moment)]
STEPS_OR_PERIOD = BeforeValidator(_length)


def times_of(moments: Sequence[str], timeline: Timeline, setting: str) -> pd.Index:
    """The times that a setting names, on the table's clock."""
    if timeline.grid.clock == "steps":
        if wrong := [text for text in moments if not _is_integer(text)]:
            raise LongcastError(f"This table counts time in integers, so {setting} cannot be the date {wrong[0]}.")
        return pd.Index([int(text) for text in moments])
    times = [pd.to_datetime([text], format="ISO8601", errors="coerce") for text in moments]
    if wrong := [text for text, time in zip(moments, times, strict=True) if time.hasnans]:
        raise LongcastError(f"{setting}={wrong[0]!r} is not a date. Write it as 2024-06-30 or '2024-06-30 10:00'.")
    first, *others = (on_clock(time, timeline) for time in times)
    return first.append(others).rename(timeline.like.name)


def on_clock(times: pd.Index, timeline: Timeline) -> pd.Index:
    """In the table's own zone. Times without a zone are read on the table's clock."""
    if not isinstance(times, pd.DatetimeIndex):
        return times
    zone = timeline.grid.zone
    return times.tz_convert(zone) if times.tz and zone else _localised(times.tz_localize(None), zone)


def last_ticks(grid: Grid, times: pd.Index) -> np.ndarray:
    """For each time, a tick that the steps up to that time reach, and that every later step passes."""
    ticks, off_calendar = grid.ticks(times)
    if off_calendar is None or not off_calendar.any():
        return ticks
    if grid.slots:
        return ticks - off_calendar
    # A month, or a step of a cycle, is one day of ticks. The time may lie before that day or after it.
    step_day, day, midnight = grid.clock_at(ticks) // DAY, grid.local(times) // DAY, ticks // DAY * DAY
    return np.select([~off_calendar, step_day < day], [ticks, midnight + DAY - 1], midnight - 1)


def times_at(grid: Grid, ticks: np.ndarray) -> pd.Index:
    """On the grid's own clock."""
    return grid.times(ticks, pd.DatetimeIndex([], tz=grid.zone).as_unit("ns" if grid.clock == "elapsed" else "us"))


def shifted(times: pd.Index, period: str, count: int = 1) -> pd.Index:
    """So many periods later. Hours are elapsed time, and days and anything longer keep the local clock.

    Months keep the day of the month, and from a month's last day they lead to another last day.
    """
    offset = parse_freq(period)
    try:
        return _shifted(times, offset, count)
    except (OverflowError, ValueError, NotImplementedError):  # pandas has several ways to say that it is out of range
        raise LongcastError(f"The period {period!r} leads past any date that can be held. Shorten it.") from None


def _shifted(times: pd.Index, offset: pd.DateOffset, count: int) -> pd.Index:
    if isinstance(offset, offsets.Tick) and not isinstance(offset, offsets.Day):
        return times + count * offset
    clock = times.tz_localize(None)
    if months := months_in(offset):
        later = clock + pd.DateOffset(months=months * count)
        later = later.where(~clock.is_month_end, later + offsets.MonthEnd(0))
    else:
        later = clock + count * (offsets.Day(7 * offset.n) if isinstance(offset, offsets.Week) else offset)
    return _localised(later, times.tz)


def plain_steps(length: int | str, grid: Grid) -> int | None:
    """The steps of a length that always has as many, whatever the dates; or else None."""
    if isinstance(length, int):
        return length
    if grid.clock == "steps":
        raise LongcastError(f"This table counts time in integers, so {length!r} has no length. Give a number of steps.")
    if grid.clock == "months" and (months := months_in(parse_freq(length))):
        return -(-months * DAY // grid.stride)
    return None


def steps_in(horizon: int | str, grid: Grid, first: np.ndarray) -> np.ndarray:
    """How many steps the horizon covers from each of these `first` ticks."""
    if steps := plain_steps(horizon, grid):
        return np.full(len(first), steps)
    if grid.irregular:
        raise LongcastError(f"With irregular times a step is a reading, so the horizon cannot be {horizon!r}.")
    ticks, place = np.unique(first, return_inverse=True)
    last = last_ticks(grid, shifted(times_at(grid, ticks), str(horizon)) - INSTANT)
    counts = np.maximum((last - ticks) // grid.stride + 1, 1)
    if counts.max(initial=0) > MAX_HORIZON:
        raise LongcastError(f"horizon={horizon!r} is over {MAX_HORIZON:,} {grid}. Shorten it, or use aggregate=.")
    return counts[place]


def most_steps(horizon: int | str, grid: Grid) -> int:
    """The steps of the horizon at its longest, such as the 25 hours of a day on which the clocks go back."""
    if steps := plain_steps(horizon, grid):
        return steps
    noons = pd.date_range(*EVERY_KIND_OF_DAY, freq="D") + pd.Timedelta(hours=12)
    return int(steps_in(horizon, grid, last_ticks(grid, noons.tz_localize(grid.zone))).max())


def period_numbers(times: pd.Index, period: str) -> np.ndarray:
    """Equal for the times of one calendar period, such as a month."""
    offset, clock = parse_freq(period), local_clock(times)
    if months := months_in(offset):
        return clock.view("M8[us]").astype("M8[M]").view(np.int64) // months
    if isinstance(offset, offsets.Week):  # it ends on its weekday, and 1970 began on a Thursday
        return (clock // DAY + 2 - offset.weekday) // (7 * offset.n)
    if isinstance(offset, offsets.Day | offsets.BusinessDay):
        return (clock // DAY - clock[0] // DAY) // offset.n
    return clock * 1000 // offset.nanos


def _localised(clock: pd.Index, zone: Any) -> pd.Index:
    """An hour that comes twice is its first, and one that is skipped is the next."""
    return clock.tz_localize(zone, ambiguous=np.ones(len(clock), bool), nonexistent="shift_forward")


def _is_integer(text: str) -> bool:
    return text.removeprefix("-").isdecimal()
