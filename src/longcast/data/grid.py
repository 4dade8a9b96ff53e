"""The time grid: every calendar is mapped onto a line of integer ticks, so that a step is an addition."""

from typing import Annotated, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import Field

from longcast.data.cycle import Cycle
from longcast.errors import LongcastError
from longcast.settings import Settings

# The local clock is counted in microseconds, which reach any year.
SECOND = 1_000_000
MINUTE, HOUR, DAY, WEEK = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND, 604_800 * SECOND
MONDAY = 4 * DAY  # 1970-01-01 was a Thursday
RARE = 0.05  # a slot that is filled in fewer of the cycles than this is closed, with exceptions
LONGEST_MOVE = 10 * DAY  # by a holiday; a golden week between two weekends


def local_clock(times: pd.Index) -> np.ndarray:
    """Microseconds since 1970 as a clock on the wall shows them."""
    return times.tz_localize(None).as_unit("us").asi8


def zone_name(times: pd.Index) -> str | None:
    return pa.timestamp("s", times.tz).tz  # Arrow names the zones of zoneinfo, pytz and dateutil alike


def distinct(times: pd.Index) -> pd.Index:
    """An index's own `unique` would first build a table as large as itself."""
    return pd.Index(times.array.unique(), name=times.name)


class Grid(Settings):
    """
    | Clock     | A tick is                                            | Used for                     |
    | `steps`   | the integer itself                                   | undated series               |
    | `elapsed` | a nanosecond of real time                            | steps shorter than a day     |
    | `days`    | a microsecond of the local clock                     | days and weeks               |
    | `slots`   | one of the week's open `slots`                       | business days, opening hours |
    | `months`  | as `days`, with each month shrunk to its one `day`   | months, quarters and years   |
    | `cycle`   | as `days`, with each step of `cycle` shrunk to a day | twice a month, 4-4-5         |
    """

    clock: Literal["steps", "elapsed", "days", "slots", "months", "cycle"]
    stride: Annotated[int, Field(gt=0, lt=2**62)] = 1
    zone: str | None = None
    slots: tuple[int, ...] = ()  # microseconds after Monday 00:00
    exceptions: tuple[int, ...] = ()  # local clocks of the odd steps outside the slots, such as one open Sunday
    day: Annotated[int, Field(ge=1, le=31)] = 1  # 31 is the last day of any month
    irregular: bool = False  # then a step is a reading, and the stride only their typical gap
    business: bool = False  # a month's day moves off the weekend, staying in its month
    ending: bool = False  # a week is labelled by its last day
    cycle: Cycle | None = None
    moved: tuple[tuple[int, int], ...] = ()  # local clocks: where a holiday moved a step from, and to

    def ticks(self, times: pd.Index) -> tuple[np.ndarray, np.ndarray | None]:
        """Each time's tick and, on clocks that do not hold every time, which of the times they miss."""
        self._check_kind(times)
        if self.clock == "steps":
            return times.to_numpy(np.int64), None
        if self.clock == "elapsed":
            return _nanoseconds(times), None
        clock = _swapped(self.local(times), {actual: regular for regular, actual in self.moved})
        if self.clock == "days":
            return clock, None
        if self.clock == "slots":
            ticks = self.slots_before(clock)
        elif self.cycle:
            ticks = self.cycle.steps(clock // DAY) * DAY + clock % DAY
        else:
            ticks = clock.view("M8[us]").astype("M8[M]").view(np.int64) * DAY + clock % DAY
        return ticks, self.clock_at(ticks) != clock

    def times(self, ticks: np.ndarray, like: pd.Index) -> pd.Index:
        """The times of these ticks, in the unit and zone of `like`."""
        if self.clock == "steps":
            return pd.Index(ticks)
        if self.clock == "elapsed":
            times = pd.DatetimeIndex(ticks.view("M8[ns]"))
            times = times.tz_localize("UTC") if like.tz else times
        else:
            times = pd.DatetimeIndex(_swapped(self.clock_at(ticks), dict(self.moved)).view("M8[us]"))
            if like.tz:
                summer = np.ones(len(times), bool)
                times = times.tz_localize(self.zone or like.tz, ambiguous=summer, nonexistent="shift_forward")
        return (times.tz_convert(like.tz) if like.tz else times).as_unit(like.unit)

    def local(self, times: pd.Index) -> np.ndarray:
        """The local clock at these times, in the zone that the grid was found in."""
        clock = local_clock(times.tz_convert(self.zone) if times.tz and self.zone else times)
        if self.clock != "elapsed" and times.tz:
            # A step that summer time skips, such as midnight in some countries, begins an hour late on the clock.
            start, length = (self.slots[0], min(int(self.duration), DAY)) if self.slots else (0, DAY)
            late = np.flatnonzero((clock - start) % length == HOUR)
            before = (times[late] - pd.Timedelta(seconds=1)).tz_convert(self.zone or times.tz)
            skipped = late[local_clock(before) < clock[late] - HOUR]
            clock = clock.copy()
            clock[skipped] -= HOUR
        return clock

    def on_clock_of(self, times: pd.Index) -> Self:
        """A grid that was found at one fixed offset follows the times into summer time, and out of it."""
        if not (self.zone and self.zone[0] in "+-" and getattr(times, "tz", None) and len(times)):
            return self
        zone, ends = zone_name(times), times[[0, -1]]
        near = (np.abs(local_clock(ends) - local_clock(ends.tz_convert(self.zone))) <= HOUR).all()
        return self.replace(zone=zone) if near and zone not in (self.zone, "UTC") else self

    def clock_at(self, ticks: np.ndarray) -> np.ndarray:
        """The local clock at these ticks, before any holiday has moved them."""
        if self.clock == "elapsed":
            if self.zone is None:
                return ticks // 1000
            return local_clock(pd.DatetimeIndex(ticks.view("M8[ns]"), tz="UTC").tz_convert(self.zone))
        if self.clock == "slots":
            odd = np.array([*self.exceptions, 2**62])
            before = np.searchsorted(odd_ticks := self.slots_before(odd), ticks)
            week, slot = np.divmod(ticks - before, len(self.slots))
            return np.where(
                odd_ticks[before] == ticks, odd[before], MONDAY + week * WEEK + np.asarray(self.slots)[slot]
            )
        if self.cycle:
            return self.cycle.dates(ticks // DAY) * DAY + ticks % DAY
        if self.clock == "months":
            month, time_of_day = np.divmod(ticks, DAY)
            first, following = (m.view("M8[M]").astype("M8[D]").view(np.int64) for m in (month, month + 1))
            date = np.minimum(first + (self.day - 1), following - 1).view("M8[D]")
            if self.business:
                date = np.busday_offset(date, 0, roll="modifiedfollowing")
            return date.view(np.int64) * DAY + time_of_day
        return ticks

    @property
    def duration(self) -> float:
        """The usual length of a step in microseconds; 0 for undated steps."""
        if self.clock == "slots":
            return float(np.diff([*self.slots, self.slots[0] + WEEK]).min())
        if self.cycle:
            return self.cycle.days / len(self.cycle.offsets) * DAY
        return self.stride * {"steps": 0, "elapsed": 1e-3, "days": 1, "months": 365.25 / 12}[self.clock]

    @property
    def seasons(self) -> tuple[int, ...]:
        """The cycles that people's lives impose on this grid, in steps, shortest first."""
        if self.clock == "slots":
            per_day = set(np.unique(np.asarray(self.slots) // DAY, return_counts=True)[1].tolist())
            week = len(self.slots)
            cycles = [week, 52 * week] if per_day == {1} else [*per_day, week][-2 if len(per_day) == 1 else -1 :]
        elif self.cycle:
            cycles = [*self.cycle.seasons]
        elif self.clock == "months":
            cycles = [12 * DAY / self.stride]
        elif self.clock == "days":
            cycles = [WEEK / self.stride, 52 * WEEK / self.stride]
        else:
            cycles = [DAY / self.duration, WEEK / self.duration] if self.duration >= MINUTE else []
        return tuple(int(cycle) for cycle in cycles if cycle >= 2 and cycle == int(cycle))

    def __str__(self) -> str:
        if self.irregular:
            return f"irregular times, typically {self.replace(irregular=False)}"
        if self.clock == "steps":
            return "integer steps" if self.stride == 1 else f"integer steps of {self.stride}"
        if self.cycle:
            return str(self.cycle)
        if self.clock == "months":
            return f"steps of {_count(self.stride // DAY, 'month')}"
        if self.clock == "slots" and [slot // DAY for slot in self.slots] == [0, 1, 2, 3, 4]:
            return "business days"
        if self.slots and self.duration > DAY:
            return f"{_count(len(self.slots), 'day')} a week"
        units = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": MINUTE, "second": SECOND, "millisecond": 1000}
        name = next((name for name, size in units.items() if self.duration % size == 0), "millisecond")
        steps = f"steps of {_count(self.duration / units[name], name)}"
        return f"{steps}, {len(self.slots)} of them a week" if self.slots else steps

    @property
    def admits_odd_times(self) -> bool:
        return self.clock == "slots" or (self.clock != "elapsed" and self.duration >= 5 * DAY)

    def admitting(self, times: pd.Index) -> Self:
        """This grid with a place for each of a few times that its calendar lacks."""
        if not self.admits_odd_times:
            return self
        return self._with_exceptions(distinct(times)) if self.slots else self._with_moves(distinct(times))

    def _with_exceptions(self, times: pd.Index) -> Self:
        """A time at which the calendar is normally closed gets a step of its own."""
        if not (closed := np.asarray(self.ticks(times)[1])).any():
            return self
        odd = np.unique(self.local(times[closed]))
        grain = np.gcd.reduce(np.diff([*self.slots, self.slots[0] + WEEK]))
        if len(odd) > 2 + RARE * len(times) or ((odd - self.slots[0]) % grain).any():
            return self
        return self.replace(exceptions=sorted([*self.exceptions, *odd.tolist()]))

    def _with_moves(self, times: pd.Index) -> Self:
        """A date shortly before or after a step that has no row of its own is that step, moved by a holiday."""
        times = times.sort_values()
        ticks, off_calendar = self.ticks(times)
        if not (np.any(off_calendar) or np.diff(ticks % self.stride).any()):
            return self
        phase = pd.Series(ticks % self.stride).mode()[0]
        around = (ticks - (ticks - phase) % self.stride)[:, None] + np.array([-1, 0, 1]) * self.stride
        clocks = self.clock_at(around.ravel()).reshape(around.shape)
        actual = self.local(times)
        regular = clocks[np.arange(len(times)), np.abs(clocks - actual[:, None]).argmin(1)]
        moves = actual - regular
        odd = (moves != 0) & ~np.isin(actual, [to for _, to in self.moved])
        near = (moves % DAY == 0) & (np.abs(moves) < min(self.duration / 2, LONGEST_MOVE))
        if self.clock == "months":  # the 31st is another way to label a month, and not the next one come early
            near &= actual.view("M8[us]").astype("M8[M]") == regular.view("M8[us]").astype("M8[M]")
        # Three in a row are a new schedule, and two dates for one step are series with days of their own.
        passing = not (odd[2:] & odd[1:-1] & odd[:-2]).any() and odd.sum() <= 1 + len(odd) / 3
        if not (odd.any() and near.all() and passing) or len(np.unique(regular)) < len(regular):
            return self
        return self.replace(moved=sorted({*self.moved, *zip(regular[odd].tolist(), actual[odd].tolist(), strict=True)}))

    def slots_before(self, clock: np.ndarray) -> np.ndarray:
        week, within = np.divmod(clock - MONDAY, WEEK)
        return (
            week * len(self.slots)
            + np.searchsorted(self.slots, within)
            + np.searchsorted(np.array(self.exceptions, int), clock)
        )

    def _check_kind(self, times: pd.Index) -> None:
        def kind(dated: bool, zoned: bool) -> str:
            if not dated:
                return "integers"
            return "dates" if self.clock != "elapsed" else f"times {'with' if zoned else 'without'} a time zone"

        dated = isinstance(times, pd.DatetimeIndex)
        found, needed = kind(dated, dated and times.tz is not None), kind(self.clock != "steps", self.zone is not None)
        if found != needed:
            raise LongcastError(
                f"Column {times.name!r} holds {found}, but the model was fitted on {needed}. "
                "Convert the column, or fit again on times of this kind."
            )


def _swapped(clock: np.ndarray, swaps: dict[int, int]) -> np.ndarray:
    if not swaps:
        return clock
    place = pd.Index(list(swaps)).get_indexer(clock)
    return np.where(place < 0, clock, np.array(list(swaps.values()))[place])


def _nanoseconds(times: pd.Index) -> np.ndarray:
    per_unit = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}[times.unit]
    values = times.asi8
    far = np.abs(values) > 9 * 10**18 // per_unit
    if far.any():
        raise LongcastError(
            f"Column {times.name!r} holds {times[far][0]}, and steps shorter than a day must lie between "
            "the years 1685 and 2255. Correct that time."
        )
    return values * per_unit


def _count(number: float, noun: str) -> str:
    return f"{number:g} {noun}{'' if number == 1 else 's'}"
