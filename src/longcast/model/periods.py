"""The stretches of time over which steps are summed.

Axes: G groups of series, H steps ahead.
"""

from dataclasses import dataclass
from numbers import Integral
from typing import Self

import numpy as np
import pandas as pd
from pandas.tseries import offsets

from longcast.data.grid import DAY, Grid
from longcast.data.panel import Origins
from longcast.data.timeline import Timeline
from longcast.errors import LongcastError
from longcast.ingest.frequency import months_in, parse_freq

Over = str | int
LONGEST = 100 * 366 * DAY


@dataclass(frozen=True)
class Period:
    """So many steps, or a period of the calendar; or, with neither, the whole horizon."""

    steps: int | None = None
    offset: pd.DateOffset | None = None

    @classmethod
    def of(cls, over: Over, grid: Grid | None = None) -> Self:
        """Checked against the grid, if that is known yet."""
        if over == "horizon":
            return cls()
        if (isinstance(over, Integral) or str(over).isdecimal()) and int(over) > 0:
            return cls(min(int(over), 2**31))  # which is longer than any horizon
        try:
            offset = parse_freq(over if isinstance(over, str) else "")
        except LongcastError:
            raise LongcastError(
                f"over={over!r} is not valid. Give 'horizon', a number of steps, or a period such as 'D', 'W', 'MS' "
                "or 'YS'."
            ) from None
        if _length(offset) > LONGEST:
            raise LongcastError(f"The period {over!r} is longer than a century. Give a shorter one.")
        if grid and grid.clock == "steps":
            raise LongcastError(f"over={over!r} needs dates, and this table counts time in integers. Give steps.")
        if grid and not grid.irregular and _length(offset) < 0.99 * grid.duration:
            raise LongcastError(
                f"over={over!r} is shorter than one of this table's {grid}. Give a longer period, or 1."
            )
        return cls(offset=offset)

    @property
    def length(self) -> float:
        """Of a calendar period, in microseconds; 0 for any other."""
        return _length(self.offset) if self.offset else 0

    def starts(self, timeline: Timeline, origins: Origins, leads: np.ndarray) -> np.ndarray:
        """`[G, lead]`: the instant at which the calendar period of each of these steps begins."""
        ticks = timeline.ticks(origins.series.repeat(len(leads)), (origins.step[:, None] + leads).ravel())
        place, distinct = pd.factorize(ticks)
        times = timeline.grid.times(distinct, timeline.like)
        return self._start(times, timeline.grid).as_unit("us").asi8[place].reshape(-1, len(leads))

    def _start(self, times: pd.DatetimeIndex, grid: Grid) -> pd.DatetimeIndex:
        offset, clock = self.offset, pd.DatetimeIndex(grid.local(times).view("M8[us]"))
        assert offset is not None
        if isinstance(offset, offsets.Tick) and _length(offset) <= DAY / 24:
            return times - (clock - clock.floor(offset))  # which keeps a repeated hour apart
        if months := months_in(offset):
            anchor = getattr(offset, "month", getattr(offset, "startingMonth", 1))
            ends = offset.rule_code.partition("-")[0].endswith("E")
            month = clock.to_numpy().astype("M8[M]").view(np.int64)
            clock = pd.DatetimeIndex((month - (month - anchor + 1 - ends) % months).view("M8[M]").astype("M8[us]"))
        elif isinstance(offset, offsets.Week):  # pandas names a week by its last day; 1970 began on a Thursday
            day = clock.asi8 // DAY
            clock = pd.DatetimeIndex(((day - (day + 2 - offset.weekday) % (7 * offset.n)) * DAY).view("M8[us]"))
        else:
            clock = clock.floor(pd.Timedelta(microseconds=_length(offset)))
        if times.tz is None:
            return clock
        summer = np.ones(len(clock), bool)
        return clock.tz_localize(grid.zone or times.tz, ambiguous=summer, nonexistent="shift_forward")


def as_times(instants: np.ndarray, like: pd.Index) -> pd.Index:
    """What `Period.starts` gives, in the unit and zone of the user's times."""
    times = pd.DatetimeIndex(instants.view("M8[us]")).as_unit(like.unit)
    return times.tz_localize("UTC").tz_convert(like.tz) if like.tz else times


def _length(offset: pd.DateOffset) -> float:
    """In microseconds."""
    if isinstance(offset, offsets.Tick):
        return offset.nanos / 1000
    return DAY * (months_in(offset) * 365.25 / 12 or offset.n * (7 if isinstance(offset, offsets.Week) else 1))
